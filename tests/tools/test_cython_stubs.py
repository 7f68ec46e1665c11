"""`hotloop build --stubs` writes a file by which mypy checks a module's callers."""

import re
import subprocess
import sys

SOURCE = '''\
"""Shapes."""
from collections.abc import Sequence
import os

LIMIT = 10
cdef int hidden = 3

ctypedef fused real:
    float
    int

cpdef enum Colour:
    RED
    GREEN

cdef class Shape:
    cdef public double size
    cdef readonly str name
    cdef int secret
    cdef readonly object list
    cdef public list items

    property old:
        def __get__(self):
            return 1

    def __add__(self, other):
        return self

    def __iadd__(self, int other):
        return self

    def __cinit__(self, double size, str name=None):
        self.size, self.name = size, name

    cpdef (int, double) parts(self, bint rounds=False):
        return 1, self.size

    cdef int inner(self):
        return 0

    @property
    def area(self) -> float:
        return self.size

    @area.setter
    def area(self, double value):
        self.size = value

    @staticmethod
    def unit():
        return Shape(1)

    def __eq__(self, Shape other):
        return self.size == other.size

cdef class Square(Shape):
    pass

if os.name == "nt":
    def either(a):
        pass
else:
    def either(a, b):
        pass

def mix(real a, const double[:] weights, /, *shapes, Colour colour=RED, **rest):
    def local():
        pass
    return a

def longest(names: Sequence[str], where: os.PathLike, *, char *mark=b"") -> str | None:
    return max(names, default=None)

cpdef Colour first(list[Shape] shapes):
    return RED
'''

USE = """\
import shapes
square = shapes.Square(2, name="a")
reveal_type(square.parts())
reveal_type(square.area)
reveal_type(shapes.longest(["a"], "."))
reveal_type(shapes.first([square]))
reveal_type(shapes.LIMIT)
shapes.mix(1.5, memoryview(b""), square, colour=shapes.GREEN)
square.area = square.size = 3
shapes.either(square.old, square.items[0])
square.name = "b"  # wrong
square.secret  # wrong
square.inner()  # wrong
shapes.hidden  # wrong
shapes.local  # wrong
shapes.Square("wide")  # wrong
shapes.mix("a", b"")  # wrong
"""


def test_mypy_accepts_the_stubs_and_finds_a_callers_mistakes(tmp_path):
    (tmp_path / "shapes.pyx").write_text(SOURCE)
    (tmp_path / "use.py").write_text(USE)
    build = ["hotloop", "build", "-q", "--stubs", "--tier=baseline", "shapes.pyx"]
    subprocess.run([sys.executable, "-m", *build], cwd=tmp_path, check=True)
    check = [sys.executable, "-m", "mypy", "--strict", "--no-site-packages", "use.py"]
    check += ["--ignore-missing-imports"]
    text = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = [("use.py", str(n)) for n, line in enumerate(USE.splitlines(), 1) if "# wrong" in line]
    assert re.findall(r"^(\S+):(\d+): error", text, re.M) == wrong, text
    assert re.findall('Revealed type is "(.*)"', text.replace("builtins.", "")) == [
        "tuple[int, float]",
        "float",
        "str | None",
        "shapes.Colour",
        "int",
    ]
