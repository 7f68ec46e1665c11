"""Finding a function's source, wherever it was defined."""

import importlib.util
import linecache
import os
import zipfile
import zipimport

import pytest

import hotloop as hl

CLEAN = """\
import hotloop as hl
# größe
@hl.njit(
    nogil=True)
def größe(x):
    if x > 0:
        return x + 1
    return len("é")"""


def load(path):
    spec = importlib.util.spec_from_file_location("sample", path)
    exec(
        compile(path.read_bytes(), path, "exec"),
        vars(module := importlib.util.module_from_spec(spec)),
    )
    return module


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("    ", "\t").replace("# g", "\f# g").encode(),
        f"# coding: latin-1\n{CLEAN}\n".encode("latin-1"),
    ],
    ids=["plain", "crlf and bom", "tabs", "latin-1"],
)
def test_any_form_of_file(tmp_path, data):
    (path := tmp_path / "a module.py").write_bytes(data)
    assert load(path).größe(2) == 3


def test_a_module_in_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "modules.zip", "w") as archive:
        archive.writestr("zipped.py", CLEAN)
    spec = zipimport.zipimporter(str(tmp_path / "modules.zip")).find_spec("zipped")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert module.größe(2) == 3


def test_a_notebook_cell(monkeypatch):
    name, scope = "<ipython-input-3-0123>", {}
    monkeypatch.setitem(linecache.cache, name, (len(CLEAN), None, CLEAN.splitlines(True), name))
    exec(compile(CLEAN, name, "exec"), scope)
    assert scope["größe"](2) == 3


def test_several_lambdas_on_a_line():
    made = [
        lambda x: x + 1,
        lambda x, y="lambda": x * 5,
        (lambda k: lambda x: x - k)(7),
        lambda x: 0,
    ]
    assert [hl.njit(function)(2) for function in made] == [3, 10, -5, 0]


def test_a_function_made_by_exec_says_what_to_do():
    exec(CLEAN, scope := {})
    with pytest.raises(hl.CompileError, match=r"no source.*exec.*Define it in a file"):
        scope["größe"](2)


def test_an_edited_file_is_never_mistaken_for_the_loaded_one(tmp_path):
    (path := tmp_path / "edited.py").write_text(CLEAN)
    stale, moved = load(path), load(path)
    path.write_text(CLEAN.replace("x + 1", "x + 2"))
    with pytest.raises(hl.CompileError, match="has changed since it was imported"):
        stale.größe(2)
    assert load(path).größe(2) == 4
    path.write_text("# A new first line.\n" + CLEAN)
    assert moved.größe(2) == 3
    os.remove(path)
    assert stale.größe(2) == 3
