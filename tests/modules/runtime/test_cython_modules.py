"""Wrappers, classes and cimports against Cython's build; declarations; and the data file."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import pytest
from cython_modules.run_cases import CASES

from cython_oracle import cython_build
from hotloop import CompileError
from hotloop._cython import module
from support import on_x86_64

SOURCES = Path(__file__).with_name("cython_modules")
NAMES = ["shapes", "calls"]


def python(folder, *arguments, **variables):
    path = os.pathsep.join([str(folder), *sys.path])
    environment = os.environ | {"PYTHONPATH": path} | variables
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def outcomes(folder):
    finished = python(folder, SOURCES / "run_cases.py")
    assert finished.stdout, finished.stderr
    results = list(map(json.loads, finished.stdout.splitlines()))
    return dict(zip(CASES, results + [finished.stderr or "died"] * len(CASES), strict=False))


@pytest.fixture(scope="module")
def expected(pytestconfig):
    return outcomes(cython_build(pytestconfig, SOURCES, NAMES))


def build(source, folder=None, tier="baseline", **options):
    built = module.build(source, source.stem, module.Options(tier=tier, **options))
    module.write(built, folder or source.parent, source.stem)


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def actual(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    for name in NAMES:
        build(SOURCES / f"{name}.pyx", folder, request.param)
    return outcomes(folder)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[:50])
def test_as_in_cython(expected, actual, case):
    assert actual[case] == expected[case]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write


def load(source, **options):
    loaded = types.ModuleType(source.stem)
    built = module.build(source, source.stem, module.Options(tier="baseline", **options))
    module.execute(built.data, loaded, built.root)
    return loaded


EXTERN = "cdef extern from 'mine.h':\n    "


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("from libcpp.vector cimport vector\ncdef vector[int] v", "needs C\\+\\+", 2),
        (EXTERN + "cdef cppclass A:\n        pass\ncdef A a", "needs C\\+\\+", 4),
        (EXTERN + "int risky(int) except +\ndef f(): risky(1)", "needs C\\+\\+", 3),
        ("cimport nowhere.at_all", "cannot find `nowhere/at_all.pxd`", 1),
        ("from libc.math cimport nothing\nnothing()", "does not declare `nothing`", 2),
        ("from cpython.ref cimport Py_No\nPy_No()", "does not declare `Py_No`", 2),
        ("include 'bad.pyx'", "includes itself", 1),
        ("# cython: boundscheck=maybe", "True or False", 1),
        ("cimport cython\n@cython.boundcheck(False)\ncdef f(): pass", "no directive", 2),
        ("cdef Nothing x", "`Nothing` is not a type", 1),
        ("cdef int x[2**40]", "array's size", 1),
        ("n = 1\ncdef int x[n]", "not a constant", 2),
        ("cdef struct A:\n    A inner", "size of `A`", 2),
        ("cdef int f(int x)", "declared and not defined", 1),
        ("cdef f(): pass\ncdef f(): pass", "declared twice", 2),
        ("def f(int *p): pass", "`int \\*` cannot be converted", 1),
        ("def f(double *p): pass", "use a memoryview", 1),
        ("if True:\n    cdef int x", "not allowed here", 2),
        ("cdef class A(A): pass", "defined before", 1),
        ("cdef class A(bool): pass", "cannot derive", 1),
        ("cdef class A(tuple):\n cdef int x", "varies in size", 1),
        (
            "cdef class A:\n cdef f(a): pass\ncdef class B(A):\n cdef int f(a): pass",
            "differs",
            4,
        ),
        ("cdef double[::1, ::1] x", "contiguous", 1),
        ("import numpy as np\ncdef np.ndarray x", "`cimport` `np` too", 2),
        ("cimport numpy as np\ncdef np.float64 x", "its C type is `np.float64_t`", 2),
        ("from math cimport sqrt", "C's own is `libc.math`", 1),
        ("def f(int n):\n cdef int a[n]", "size is fixed", 2),
        ("int i = 0", "starts with `cdef`", 1),
        ("cdef int i; i = 0", "start a new line", 1),
        ("def int f(): pass", "have a result type", 1),
    ],
)
def test_what_cannot_be_declared(write, text, message, line):
    with pytest.raises(CompileError, match=message) as raised:
        load(write("bad.pyx", text + "\n"))
    assert f"bad.pyx:{line}:" in str(raised.value)


def test_an_unknown_directive_in_a_comment_is_a_warning(write):
    with pytest.warns(RuntimeWarning, match="no directive `boundcheck`"):
        assert load(write("typo.pyx", "# cython: boundcheck=False\nx = 1\n")).x == 1


def test_standard_integers_have_their_size_in_any_header(write):
    text = EXTERN + "ctypedef int uint64_t\nx = sizeof(uint64_t)\n"
    assert load(write("sizes.pyx", text)).x == 8


def test_a_cimported_file_may_hold_what_we_cannot_compile(write):
    write(
        "mixed.pxd",
        "from libcpp.vector cimport vector\nctypedef vector[int] many\nctypedef int one\n",
    )
    assert load(write("fine.pyx", "from mixed cimport one\nx = sizeof(one)\n")).x == 4
    with pytest.raises(CompileError, match="`vector` needs C"):
        load(write("bad.pyx", "from mixed cimport many\ncdef many x\n"))


def test_modules_may_cimport_each_other(write, tmp_path):
    for name, other, base in [("even", "odd", True), ("odd", "even", False)]:
        write(f"{name}.pxd", "cpdef bint test(int n)\n")
        body = f"return {other}.test(n - 1) if n else {base}"
        write(f"{name}.pyx", f"cimport {other}\ncpdef bint test(int n): {body}\n")
    for name in "even", "odd":
        build(tmp_path / f"{name}.pyx")
    assert python(tmp_path, "-c", "import odd; print(odd.test(7))").stdout == "True\n"


@pytest.mark.parametrize(
    "text", ["cdef class A:\n    cdef {} x\n", "cdef {} f({} x){}\n"], ids=["class", "function"]
)
def test_a_module_that_is_out_of_step_is_refused(write, tmp_path, text):
    def provide(kind):
        write("base.pxd", text.format(kind, kind, ""))
        is_class = "class" in text
        build(
            write(
                "base.pyx", "cdef class A: pass" if is_class else text.format(kind, kind, ": pass")
            )
        )

    provide("int")
    use = "base.A()" if "class" in text else "base.f(1)"
    build(write("user.pyx", f"cimport base\nx = {use}\n"))
    assert python(tmp_path, "-c", "import user").returncode == 0
    provide("double")
    assert "again" in python(tmp_path, "-c", "import user").stderr.splitlines()[-1]


@on_x86_64
def test_elsewhere_a_module_builds_itself_again_from_the_sources_it_carries(write, tmp_path):
    part = write("part.pxi", "cdef double half(double x):\n    return 1 / x\n")
    source = write(
        "moved.pyx", "include 'part.pxi'\ndef f(double x):\n    return half(x)  # here\n"
    )
    build(source)
    part.unlink(), source.unlink()
    cache = tmp_path / "cache"
    elsewhere = {"HOTLOOP_ISA": "sse4", "HOTLOOP_CACHE_DIR": str(cache)}
    script = "import moved, sys, traceback; sys.excepthook = traceback.print_exception; "
    for _ in range(2):
        finished = python(tmp_path, "-c", script + "print(moved.f(2)); moved.f(0)", **elsewhere)
        assert finished.stdout == "0.5\n"
        assert "# here" in finished.stderr
        assert any(path.is_file() for path in cache.rglob("*"))


def test_a_damaged_data_file_is_an_import_error(write):
    data = module.build(write("one.pyx", "x = 1\n"), "one", module.Options()).data
    middle = len(data) // 2
    for damaged in b"", data[:middle], data[:middle] + b"\xff\xfe" + data[middle + 2 :]:
        with pytest.raises(ImportError, match="damaged"):
            module.execute(damaged, types.ModuleType("one"))


def test_a_module_that_an_earlier_version_built_still_imports(write, tmp_path):
    """The data file is one that was written then, and must never be replaced."""
    shutil.copy(SOURCES / "earlier.hotloop", tmp_path)
    loader = "from hotloop._cython.loader import load as __hotloop__\n\n__hotloop__(globals())\n"
    write("earlier.py", loader)
    script = "import earlier, pickle; print(pickle.loads(earlier.PICKLED).doubled(['a', 1]))"
    finished = python(tmp_path, "-c", script, HOTLOOP_CACHE_DIR="off")
    assert finished.stdout == "['aa', 2, 2.5]\n", finished.stderr
