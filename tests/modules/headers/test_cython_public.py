"""C code that uses a module's `public` and `api` declarations, through their headers."""

import subprocess
import sys
import sysconfig

import pytest

from hotloop import CompileError
from hotloop._cython import extension, module

MODULE = """
# distutils: sources = linked.c
cdef extern from *:
    '''double linked(PyObject *);'''
    double linked(object)

ctypedef public long count_t

cdef public enum Colour:
    RED = 3, GREEN

cdef public struct Point:
    double x, y, z[GREEN]

cdef public api class Cell [object CellObject, type CellType]:
    cdef public int number
    cdef int method(self):
        return 0

cdef public count_t calls = 10
cdef api double scale = 0.5

cdef public api double norm "point_norm"(Point point, Colour colour):
    global calls
    calls += 1
    return point.x + point.z[3] + colour

def run():
    cell = Cell()
    cell.number = 100
    return linked(cell), calls, GREEN
"""

LINKED = """
#include "fast.h"
double linked(PyObject *cell) {
    struct Point point = {1, 0, {0, 0, 0, 20}};
    count_t *counter = &calls;
    *counter *= 2;
    int number = PyObject_TypeCheck(cell, &CellType) * ((struct CellObject *)cell)->number;
    return number + point_norm(point, GREEN);
}
"""

IMPORTER = """
#include "fast_api.h"
double imported(PyObject *cell) {
    struct Point point = {1, 0, {0, 0, 0, 20}};
    return import_fast() < 0 ? -1 : scale * norm(point, RED) + PyObject_TypeCheck(cell, &CellType);
}
"""

CHECK = """
import ctypes, fast
imported = ctypes.PyDLL("./importer.so").imported
imported.restype = ctypes.c_double
print(*fast.run(), imported(ctypes.py_object(fast.Cell())), fast.RED)
"""


def gcc(*arguments):
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(["gcc", *flags, *arguments], check=True)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in {"fast.pyx": MODULE, "linked.c": LINKED, "importer.c": IMPORTER}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("command", ["hotloop build", "hotloop-cython"])
def test_c_calls_the_module(folder, monkeypatch, command):
    if command == "hotloop build":
        build = [sys.executable, "-m", "hotloop", "build", "--tier=baseline", "fast.pyx"]
        subprocess.run(build, check=True)
    else:
        monkeypatch.setenv("HOTLOOP_CYTHON_TIER", "baseline")
        assert extension.main(["fast.pyx"]) == 0
        gcc("fast.c", "linked.c", "-o", "fast.so")
    gcc("importer.c", "-o", "importer.so")
    done = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert done.stdout + done.stderr == "125.0 21 4 13.0 3\n"


def test_a_header_of_the_user_is_left_alone(folder):
    (folder / "fast.h").write_text("int mine;\n")
    with pytest.raises(CompileError, match=r"fast\.h was not generated"):
        module.build(folder / "fast.pyx", "fast", module.Options(), headers=folder / "fast")
    assert (folder / "fast.h").read_text() == "int mine;\n"
