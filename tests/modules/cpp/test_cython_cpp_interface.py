"""What a C++ module shares with other modules and with its headers, beside Cython's build."""

import shutil
import sys
import types
from pathlib import Path
from unittest import mock

import pytest

from cython_oracle import cython_module
from hotloop._cython import module
from hotloop._cython.shim import cache
from hotloop._cython.shim.toolchain import Toolchain

SOURCES = Path(__file__).with_name("cython_cpp_interface")


def load(source):
    options = module.Options(tier="baseline", extra_compile_args=("-O0",))
    built = module.build(source, source.stem, options)
    module.execute(built.data, loaded := types.ModuleType(source.stem))
    return loaded


@pytest.fixture(scope="module")
def exporters(pytestconfig):
    theirs = cython_module(pytestconfig, SOURCES, "exporter")
    return {"hotloop": load(SOURCES / "exporter.pyx"), "cython": theirs}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A copy that tests may edit. They share its shim through a cache in memory."""
    kept = {}
    store = types.SimpleNamespace(cython_cache_load=kept.get, cython_cache_store=kept.__setitem__)
    with mock.patch.object(cache, "_hotloop", store):
        yield Path(shutil.copytree(SOURCES, tmp_path_factory.mktemp("cpp") / "sources"))


def edit(sources, name, old="", new=""):
    text = (SOURCES / name).read_text()
    assert old in text
    (sources / name).write_text(text.replace(old, new))


def test_capsules_have_cythons_names(exporters):
    ours, theirs = (
        {name: repr(capsule).split('"')[1] for name, capsule in it.__pyx_capi__.items()}
        for it in exporters.values()
    )
    assert ours == theirs


def test_loose_declarations_mean_what_they_do_in_cython(exporters):
    assert exporters["hotloop"].loose() == exporters["cython"].loose()


@pytest.mark.parametrize("builder", ["hotloop", "cython"])
def test_classes_pass_between_modules(exporters, builder, sources, monkeypatch):
    monkeypatch.setitem(sys.modules, "exporter", exporters[builder])
    edit(sources, "exporter.pxd")
    assert load(sources / "importer.pyx").use() == (14, (b"abc", 3), 1, b"er")
    edit(sources, "exporter.pxd", "pair[int, Shape *]", "pair[int, Square *]")
    with pytest.raises(TypeError, match=r"exporter\.measure has wrong signature"):
        load(sources / "importer.pyx")


def test_an_edit_compiles_only_the_wrappers_that_it_adds(exporters, sources, monkeypatch):
    monkeypatch.setitem(sys.modules, "exporter", exporters["hotloop"])
    edit(sources, "exporter.pxd")
    load(sources / "importer.pyx")
    compiled, run = [], Toolchain._run

    def record(self, arguments, output):
        texts = (Path(it).read_text() for it in map(str, arguments) if it.endswith(".cpp"))
        compiled.extend(text.count("HOTLOOP_EXPORT int") for text in texts)
        return run(self, arguments, output)

    monkeypatch.setattr(Toolchain, "_run", record)
    edit(sources, "importer.pyx", "square(7)", "square(4 + 4)")
    assert (load(sources / "importer.pyx").use()[0], compiled) == (16, [])
    edit(sources, "importer.pyx", "    return", "    inner.text.pop_back()\n    return")
    assert (load(sources / "importer.pyx").use()[3], sum(compiled)) == (b"e", 1)
