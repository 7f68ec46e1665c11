"""Special methods, pickles, annotations and directives of definitions, against Cython's build."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cython_definitions.run_cases import CASES, MODULES

from cython_oracle import cython_build
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_definitions")


def python(folder, *arguments, given=None):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    command = [sys.executable, *arguments]
    finished = subprocess.run(command, env=environment, input=given, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def build(folder, name, source, tier="baseline"):
    built = module.build(source, name, module.Options(tier=tier))
    module.write(built, folder, name.rpartition(".")[2])


def outcomes(folder):
    lines = python(folder, SOURCES / "run_cases.py").splitlines()
    return dict(zip(CASES, map(json.loads, lines), strict=True))


@pytest.fixture(scope="module")
def theirs(pytestconfig):
    return cython_build(pytestconfig, SOURCES, MODULES)


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def ours(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    for name in MODULES:
        build(folder, name, SOURCES / f"{name}.pyx", request.param)
    return folder


@pytest.fixture(scope="module")
def expected(theirs):
    return outcomes(theirs)


@pytest.fixture(scope="module")
def actual(ours):
    return outcomes(ours)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[:50])
def test_as_in_cython(expected, actual, case):
    assert actual[case] == expected[case]


def test_pickles_go_both_ways(theirs, ours):
    for writer, reader in (theirs, ours), (ours, theirs):
        written = python(writer, SOURCES / "pickles.py", "write")
        python(reader, SOURCES / "pickles.py", "read", given=written)


def test_a_pickle_that_an_earlier_version_wrote_is_read(ours):
    """hotloop 0.1 wrote the file, which must never be replaced."""
    written = (SOURCES / "earlier_pickle.hex").read_text()
    python(ours, SOURCES / "pickles.py", "read", given=written)


@pytest.fixture
def run(tmp_path):
    """Builds the module `package.case` from these files, and prints an expression about it."""
    folder = tmp_path / "package"
    folder.mkdir()

    def run(script, **files):
        for name, text in {"__init___py": "", **files}.items():
            (folder / ".".join(name.rsplit("_", 1))).write_text(text + "\n")
        build(folder, "package.case", folder / "case.pyx")
        return python(tmp_path, "-c", f"from package import case\n{script}").strip()

    return run


def test_annotations_in_a_pxd_file_give_types_except_in_a_prototype(run):
    other = "cdef inline half(x: float):\n    y: list = [x / 2]\n    return y"
    own = "cdef class B:\n    cdef inline int get(self, a: A):\n        return a.v\n"
    own += "cdef class A:\n    cdef int v\ncdef twice(x: float)"
    text = "from package.other cimport half\ncdef class B: pass\ncdef class A: pass\n"
    text += "cdef twice(x): return 2 * x\nx = B().get(A()), half(3), twice(1)"
    assert run("print(case.x)", other_pxd=other, case_pxd=own, case_pyx=text) == "(0, [1.5], 2)"


def test_a_class_that_only_the_pxd_file_has_is_in_the_module(run):
    files = {"case_pxd": "cdef class Unused:\n    pass", "case_pyx": "def f(Unused x): return x"}
    assert run("print(hasattr(case, 'Unused'), case.f(None))", **files) == "True None"


@pytest.mark.parametrize(("value", "result"), [(True, "1 2"), (False, "2 2")])
def test_auto_cpdef_binds_calls_early(run, value, result):
    text = f"# cython: auto_cpdef={value}\ndef plain(x): return 1\ndef starred(*x): return 1\n"
    text += "def caller(): return plain(0), starred(0)"
    script = "case.plain = case.starred = lambda x: 2; print(*case.caller())"
    assert run(script, case_pyx=text) == result


@pytest.mark.parametrize(
    ("header", "result"),
    [
        ("# cython: py2_import=True", "package.string package.string package.string"),
        ("# cython: language_level=2", "package.string package.string package.string"),
        ("# cython: language_level=2\nfrom __future__ import absolute_import", "string " * 3),
        ("", "string " * 3),
    ],
)
def test_old_imports_look_in_the_package_first(run, header, result):
    text = f"{header}\nimport os.path, string\nfrom string import __name__ as name\n"
    text += "def f(int n):\n    import string as inner\n    return inner.__name__"
    script = "print(case.string.__name__, case.name, case.f(0)); assert case.os.__name__ == 'os'"
    assert run(script, case_pyx=text, string_py="") == result.strip()


def test_an_object_that_its_dealloc_stores_is_not_freed(run):
    text = "kept = []\ncdef class A:\n    cdef public object item\n"
    text += "    def __dealloc__(self): kept.append(self)"
    script = "a = case.A(); a.item = [1]; del a; b = case.A(); print(case.kept[0].item)"
    assert run(script, case_pyx=text) == "[1]"


def test_a_definition_can_assign_a_declared_global(run):
    text = "cimport cython\ncython.declare(A=object)\nclass A: pass\ndef f(): return A.__name__"
    assert run("print(case.f(), hasattr(case, 'A'))", case_pyx=text) == "A False"


@pytest.mark.parametrize("line", ["cimport numpy", "from numpy cimport ndarray"])
def test_a_module_that_cimports_numpy_refuses_numpy_1(run, tmp_path, line):
    run("", case_pyx=line)
    script = "import hotloop, numpy; numpy.__version__ = '1.26.4'\n"
    script += "try: import package.case\nexcept ImportError as error: print(error)"
    assert "NumPy 2 or later" in python(tmp_path, "-c", script)
