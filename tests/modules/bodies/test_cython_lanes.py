"""C's 32-bit sums and the checks for `None` do not keep a module's loops out of vector lanes."""

import importlib.util

import numpy as np
import pytest

from hotloop._cython import module

TEXT = """\
cimport cython
from cython.parallel cimport prange

cdef class Grid:
    cdef float[::1] values
    cdef float scale
    def __init__(self, values):
        self.values, self.scale = values, 2

def neighbours(double[::1] a, double[::1] out, int n):
    cdef int i
    for i in range(1, n - 1):
        out[i] = a[i - 1] + a[i + 1]

def shifted(float[::1] a, float[::1] out, int n, int k):
    cdef int i
    for i in range(n):
        out[i] = a[i + k] * 2 + a[i + 2] / 3

def rows(double[::1] a, double[::1] out, int height, int width):
    cdef int i, j
    for i in range(height):
        for j in range(width):
            out[i * width + j] = a[(i + 1) * width + j] - a[i * width + j]

def fields(Grid grid, float[::1] out):
    cdef int i
    for i in range(out.shape[0]):
        out[i] = grid.values[i + 1] * 3

def masked(long[::1] a):
    cdef int i
    for i in range(a.size):
        a[i] = (a[i] + 7) & 0xFFFFFFFF

@cython.boundscheck(False)
def unchecked(Grid grid, float[::1] a, float[::1] weights, float[::1] out):
    cdef int i
    for i in range(out.shape[0]):
        out[i] = a[i] + grid.values[i]
    for i in range(out.shape[0]):
        out[i] *= weights[i] if weights is not None else a[i]
    for i in prange(out.shape[0], nogil=True):
        out[i] = a[i] * 2

def carried(double[::1] a, int n):
    cdef int i
    for i in range(1, n):
        a[i] = a[i - 1] * a[i - 1] + a[i]
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    path = tmp_path_factory.mktemp("lanes") / "lanes.pyx"
    path.write_text(TEXT)
    return module.build(path, "lanes", module.Options(tier="optimized"))


def test_only_the_loop_that_carries_a_value_is_scalar(built):
    lines = {line for _, line, _ in built.report.scalar_loops}
    assert lines == {len(TEXT.splitlines()) - 1}, built.report.scalar_loops


def test_lanes_keep_the_values_and_the_checks(built):
    loaded = importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("lanes", "l.py")
    )
    module.execute(built.data, loaded)
    a, out = np.random.default_rng(0).random(200, "f"), np.zeros(100, "f")
    loaded.shifted(a, out, 100, 50)
    wide = a.astype("d")
    assert out.tolist() == (wide[50:150] * 2 + wide[2:102] / 3).astype("f").tolist()
    with pytest.raises(IndexError):
        loaded.shifted(a, out, 100, 2**31 - 1)
    with pytest.raises(AttributeError):
        loaded.fields(None, out)
    loaded.fields(None, out[:0])


def test_a_short_row_and_one_that_threads_share_give_the_same_totals(tmp_path):
    (path := tmp_path / "groups.pyx").write_text(
        "# cython: boundscheck=False, wraparound=False\n"
        "def add(double[:, ::1] totals, double[:, ::1] rows, long[::1] labels):\n"
        "    cdef Py_ssize_t i, j, label\n"
        "    for i in range(rows.shape[0]):\n"
        "        label = labels[i]\n"
        "        for j in range(rows.shape[1]):\n"
        "            totals[label, j] += rows[i, j]\n"
    )
    loaded = importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("groups", "g.py")
    )
    module.execute(module.build(path, "groups", module.Options(tier="optimized")).data, loaded)
    labels = np.array([1, 0, 1])
    for width in 0, 3, 300_000:
        rows, totals = np.random.default_rng(0).random((3, width)), np.zeros((2, width))
        loaded.add(totals, rows, labels)
        assert np.array_equal(totals, [rows[1], rows[0] + rows[2]])
