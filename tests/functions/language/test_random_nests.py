"""Random nests whose inner loops store, optimised against the undecorated function, bit for bit.

The arrays may be one, overlap, or be transposed or reversed, and an index may be out of range in
the middle. Nests that are long enough for threads have Numba as their oracle.
"""

import random

import numba
import numpy as np
import pytest
from oracle import seeds

import hotloop as hl


def program(seed):
    choice = random.Random(seed).choice

    def index(names, usual):
        name = choice([usual] * 6 + names)
        return choice([name] * 9 + [f"{name} - 1", f"{name} + 1", f"{name} + p", "p"])

    def element(array, names):
        return f"{array}[{index(names, choice(rows))}, {index(names, column)}]"

    def statement(names):
        value = f"{element(choice('abc'), names)} * 0.5 + {choice(['t', element('c', names)])}"
        target = choice([element("a", names)] * 4 + [f"v[{index(names, column)}]", "t"])
        return f"{target} {choice(['=', '+=', '-='])} {value}"

    column = choice("iij")
    rows = ["j" if column == "i" else "i"]
    lines = ["def nest(a, b, c, v, n, m, p):", " for i in range(1, n):", "  t = v[i]"]
    lines += [f"  for j in range({choice(['1, m', '1, m', '1, i', 'i, m', 'm - 1, 0, -1'])}):"]
    lines += [f"   {statement(['i', 'j'])}" for _ in range(choice([1, 1, 2]))]
    if choice([False, True]):
        rows.append("k")
        lines += [f"   for k in range({choice(['p', 'j % 4', 'min(j, 3)'])}):"]
        lines += [f"    {statement(['i', 'j', 'k'])}"]
    lines += [choice(["  v[i] = t", "  pass"])]
    exec(source := "\n".join(lines), names := {})
    return names["nest"], source


def outcome(function, seed, sizes):
    rng = np.random.default_rng(seed)
    (n, m), p = rng.choice(sizes, 2), rng.integers(4)
    side = max(n, m) + rng.choice([4, 4, 4, 0])
    memory = rng.uniform(-1, 1, (4, side + 1, side))
    flat = memory.ravel()
    starts = [0, rng.choice([0, 1, side, memory[0].size, memory[0].size]), 2 * memory[0].size]
    a, b, c = (flat[start:][: side * side].reshape(side, side) for start in starts)
    # The layout is one of the types, so it depends on the program alone.
    a = [a, a, a, a.T, a[::-1]][seed[0] % 5]
    try:
        with np.errstate(all="ignore"):
            function(a, b, c, memory[rng.choice([3, 3, 3, 0]), 2], n, m, p)
    except IndexError:
        return IndexError, memory
    return None, memory


@pytest.mark.parametrize("seed", seeds(3))
def test_random_nest(seed):
    function, source = program(seed)
    compiled, checked = hl.njit(function).optimize(), numba.njit(boundscheck=True)(function)
    for call in range(16):
        oracle, sizes = (function, [1, 2, 5, 17, 21]) if call < 8 else (checked, [33, 330, 400])
        actual, expected = (outcome(it, [seed, call], sizes) for it in (compiled, oracle))
        np.testing.assert_equal(actual, expected, f"call {call}\n{source}")


def test_explain_names_a_nest_that_may_use_threads_and_no_other():
    @hl.njit
    def scans(a):
        for i in range(a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] += a[i, j - 1]
        for i in range(1, a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] += a[i - 1, j] * a[i, j - 1]

    listed = [it for it in str(scans.explain(np.ones((3, 3)))).splitlines() if "on threads" in it]
    assert len(listed) == 1
    assert listed[0].endswith(f"line {scans.py_func.__code__.co_firstlineno + 2}")
