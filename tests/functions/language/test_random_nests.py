"""Random nests, optimised, against the undecorated function: bits, exceptions and earlier stores.

`tools/random_nests.py` runs many more, and counts the transformations that they reach.
"""

import re

import numpy as np
import pytest
from nest_calls import as_module, compare, plain
from nest_generator import FAMILIES, Program
from oracle import seeds

import hotloop as hl


@pytest.mark.parametrize("seed", seeds(len(FAMILIES)))
def test_random_nest(seed):
    program = Program(seed)
    compare(hl.njit(plain(program)).optimize(), program, seed, [3000] * 5 + [20_000])


def test_random_nests_in_a_module(tmp_path):
    programs = {seed: Program(seed) for seed in range(3)}
    functions, report = as_module(programs.values(), tmp_path)
    assert any(text.startswith("on threads") for _, _, text in report.nests)
    for compiled, (seed, program) in zip(functions, programs.items(), strict=True):
        compare(compiled, program, seed, [3000] * 4)


def test_a_window_whose_bounds_wrap_around_is_not_taken_for_an_interior(tmp_path):
    program = Program(0)
    program.lines = ["    cdef int r = p + n", "    for i in range(m):", "        t = 0"]
    program.lines += ["        for j in range(max(0, i - r), min(m, i + r + 1)): t += w[j]"]
    program.lines += ["        v[i] = t"]
    program.layout, program.pick = "strided", lambda *options: options[0]
    [function], report = as_module([program], tmp_path)
    assert any(text.startswith("split") for _, _, text in report.nests)
    matrix, w = np.ones((1, 1)), np.arange(200.0)
    others = np.ones((1, 1), np.int32), np.ones(1, np.uint8)
    for radius in 0, 3, 150, 2**31 - 100, -(2**31):
        function(matrix, matrix, matrix, v := np.ones(200), w, *others, 0, 200, 0, radius)
        i, r = np.arange(200, dtype=np.int32), np.int32(radius)
        bounds = zip(np.maximum(i - r, 0), np.clip(i + r + 1, 0, 200), strict=True)
        assert v.tolist() == [w[start:end].sum() for start, end in bounds]


def test_explain_says_what_became_of_each_nest():
    @hl.njit
    def nests(a, b, c, index):
        for i in range(a.shape[0]):
            for k in range(a.shape[1]):
                for j in range(b.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]
        for i in range(1, a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] += a[i - 1, j] * a[i, j - 1]
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                b[index[i], j] += a[i, j]

    text = str(nests.explain(*np.ones((3, 3, 3)), np.ones(3, int)))
    first = nests.py_func.__code__.co_firstlineno
    found = re.findall(r"^  ((?:on|in|as|tiled) ?\w+|left as).*, line (\d+)$", text, re.MULTILINE)
    assert [(int(line) - first, words) for words, line in found] == [
        (2, "on threads"),
        (3, "interchanged"),
        (2, "tiled for"),
        (6, "on one"),
        (6, "as a"),
        (9, "left as"),
    ]


def test_the_interior_of_a_grid_runs_in_lanes():
    def edges(a, b, w):
        n = len(a)
        for i in range(n):
            b[i] = a[(i + 1) % n] - a[i - 1]
        for i in range(n):
            for k in range(-w, w + 1):
                b[i] += a[min(max(i + k, 0), n - 1)]
        for i in range(n):
            for k in range(max(0, i - w), min(n, i + w + 1)):
                b[i] += a[k]

    compiled = hl.njit(edges).optimize()
    for length in 0, 1, 4, 5, 700:
        a, ours, theirs = np.random.default_rng(0).random((3, length))
        compiled(a, ours, 2), edges(a, theirs, 2)
        assert ours.tolist() == theirs.tolist()
    text = str(compiled.explain(a, ours, 2))
    assert (text.count("split into"), text.count("in lanes with its inner loops")) == (3, 2)
    assert "left scalar" not in text


def test_the_loops_of_a_snippet_with_core_dimensions_run_in_lanes():
    kernel = hl.ElementwiseKernel(
        "T(n) a, int64 count",
        "T(n) doubled, T total",
        "int i = 0; total = 0;"
        "for (int k = 0; k < count; k++) doubled[k] = 2 * a[k];"
        "for (; i < count; i++) { if (a[i] > 0.999) break; total += a[i]; }"
        "total += i;",
    ).optimize()
    a = np.random.default_rng(0).random((37, 101))
    doubled, total = kernel(a, 101)
    ends = [np.argmax(np.append(row, 1) > 0.999) for row in a]
    assert doubled.tolist() == (2 * a).tolist()
    assert total.tolist() == [
        np.cumsum([0, *row[:i], i])[-1] for row, i in zip(a, ends, strict=True)
    ]
    assert "vector width: 1 " not in str(kernel.explain(a, 101))
    with pytest.raises(IndexError):
        kernel(a, 2**40)
