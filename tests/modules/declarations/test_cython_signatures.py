"""What a module cimports must have the type that its `.pxd` file gave, whoever built the other."""

import ctypes
import subprocess
import sys
import types
from pathlib import Path

import pytest

import hotloop as hl
from cython_oracle import cython_module
from hotloop._cython import module
from hotloop._functions import fortran

SOURCES = Path(__file__).with_name("cython_exports")

USER = """
from library cimport *

cdef int whole(real x) noexcept:
    return <int>x

cdef int negated(int x) noexcept:
    return -x

def use():
    cdef real x = 4
    cdef Pair pair = Pair(5, 2)
    nothing()
    return (scale, table[1][2], names, twice(&x, 2), apply(whole, negated, &pair, GREEN),
            turn(1j, 3), label(1, True))
"""


def load(source):
    built = module.build(source, source.stem, module.Options(tier="baseline"))
    module.execute(built.data, loaded := types.ModuleType(source.stem))
    return loaded


@pytest.fixture(scope="module", params=["cython", "hotloop"])
def library(request, pytestconfig):
    if request.param == "hotloop":
        return load(SOURCES / "library.pyx")
    return cython_module(pytestconfig, SOURCES, "library")


@pytest.fixture
def load_user(library, tmp_path, monkeypatch):
    def load_user(old="", new=""):
        declarations = (SOURCES / "library.pxd").read_text()
        assert old in declarations
        (tmp_path / "library.pxd").write_text(declarations.replace(old, new))
        (tmp_path / "user.pyx").write_text(USER)
        return load(tmp_path / "user.pyx")

    monkeypatch.setitem(sys.modules, "library", library)
    return load_user


def test_what_agrees_is_imported(load_user):
    assert load_user().use() == (1.5, 7, ["a"], 8.0, 4, 6j, "1!")


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("cdef real scale", "cdef float scale", "scale"),
        ("table[2][3]", "table[2][4]", "table"),
        ("cdef list names", "cdef char *names", "names"),
        ("cdef real twice", "cdef float twice", "twice"),
        ("unsigned long long times", "unsigned int times", "twice"),
        ("Pair *pair", "void *pair", "apply"),
        ("int (*g)(int) noexcept", "void *g", "apply"),
        ("int64_t n", "int n", "turn"),
        (", wide m=*", "", "turn"),
        ("cpdef str label", "cdef str label", "label"),
        ("nothing()", "nothing(int unused=*)", "nothing"),
    ],
)
def test_what_differs_is_a_type_error(load_user, old, new, name):
    with pytest.raises(TypeError, match=f"library.{name} has wrong signature"):
        load_user(old, new)


@pytest.fixture
def wide_blas(monkeypatch):
    """SciPy's `cython_blas` as a build with 64-bit integers names its routines."""
    from scipy.linalg import cython_blas

    pointer, name = ctypes.c_void_p, ctypes.c_char_p
    new = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, name, pointer)
    new = new(("PyCapsule_New", ctypes.pythonapi))
    names = {
        routine: repr(capsule).split('"')[1].replace("int *", "int64_t *").encode()
        for routine, capsule in cython_blas.__pyx_capi__.items()
    }
    for routine, text in names.items():
        monkeypatch.setitem(cython_blas.__pyx_capi__, routine, new(1, text, None))
    yield
    del names


def test_a_module_for_32_bit_blas_refuses_a_64_bit_one(wide_blas, tmp_path):
    text = "from scipy.linalg.cython_blas cimport ddot\ncdef void *address = <void *>ddot\n"
    (tmp_path / "user.pyx").write_text(text)
    with pytest.raises(TypeError, match=r"ddot has wrong signature.*int64_t"):
        load(tmp_path / "user.pyx")


def test_functions_refuse_a_64_bit_blas(wide_blas):
    with pytest.raises(hl.CompileError, match="ILP64"):
        fortran.routine_address("scipy.linalg.cython_blas", "cgemm")


def test_functions_use_scipys_blas_if_numpy_bundles_none():
    script = """if True:
        import sys, numpy as np, hotloop as hl
        from hotloop._functions import fortran
        fortran._linked = lambda module, symbol: None
        a = np.random.default_rng(0).random((100, 100))
        f = hl.njit(lambda a: np.linalg.solve(a, a @ a))
        np.testing.assert_allclose(f(a), a, atol=1e-8)
        assert "scipy.linalg.cython_lapack" in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
