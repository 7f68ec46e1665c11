"""Programs whose value depends on how Numba types them, with Numba as the oracle."""

import numpy as np
import pytest
from numba_oracle import load, numba_answers

import hotloop as hl

SOURCE = """
import numpy as np

def bytes_(a, b):
    c = a.copy()
    c += a * b
    return (a + b) / 2, (a + a) // 2, a * b + a, (a - b) // 2, a + b > 255, (a + b) >> 1, c

def shorts(a, b):
    d = a - b
    return np.sqrt(a * a + b * b), (a - b) ** 2, d * 2, -a + b, np.maximum(a - b, b) // 3

def mixed(a, b):
    return a + b, a / b, b * b * 1.0

def carried(a, b):
    pair, items, table = (a[0] - b[0], 1), [a[0] - b[0]], {0: a[0] - b[0]}
    d, last = a[0], 0
    for _ in range(2):
        last = d // 2
        d = a[0] - b[0]
    return pair[0] // 2, items[0] // 2, table[0] // 2, last

def appended(n):
    items = [1]
    items.append(n / 2)
    return items[0], items[1]
"""
CALLS = {
    "bytes_": [(np.uint8([200, 3]), np.uint8([100, 200]))],
    "shorts": [(np.int16([300, 30000]), np.int16([400, -30000]))],
    "mixed": [(np.float32([2, 3]), np.int32([16777217, 100000]))],
    "carried": [(np.uint8([3]), np.uint8([200]))],
    "appended": [(3,)],
}


@pytest.mark.parametrize("name", CALLS)
def test_as_in_numba(pytestconfig, name):
    path, answers = numba_answers(pytestconfig, SOURCE, CALLS)
    compiled = hl.njit(getattr(load(path), name))
    for got, expected in zip(compiled(*CALLS[name][0]), answers[name][1][0], strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def float_in_a_list(n):
    ids = [0] * n
    ids[0] = 2**53 + 1
    ids[1] = n / 2
    return ids[0]


def float_in_a_dict(n):
    table = {0: 2**53 + 1}
    table[1] = n / 2
    return table[0]


def stored_closure(k):
    stored = [lambda x: x + k]
    k = 2
    return stored[0](1)


def closures_of_a_loop(n):
    stored = []
    for i in range(n):
        stored.append(lambda: i)  # noqa: B023
    return stored[0]()


def closures_of_a_comprehension(n):
    return [lambda: i for i in range(n)][0]()  # noqa: B023, RUF015


def closures_of_a_tuple(n):
    return tuple(lambda: i for i in range(2))[0]()  # noqa: B023, RUF015


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (float_in_a_list, r"list\[int64\] cannot hold float64"),
        (float_in_a_dict, "start the dict with a float"),
    ],
)
def test_what_would_change_a_value_is_refused(function, message):
    with pytest.raises(hl.CompileError, match=message):
        hl.njit(function)(3)


@pytest.mark.parametrize(
    "function",
    [stored_closure, closures_of_a_tuple, closures_of_a_loop, closures_of_a_comprehension],
)
def test_a_stored_closure_sees_the_last_value(function):
    assert hl.njit(function)(3) == function(3)


@hl.njit
def catches_itself(n):
    if n == 0:
        return 0
    try:
        catches_itself(n - 1)
    except KeyError:
        return n
    raise KeyError(n)


def test_a_handler_catches_what_its_function_raises_further_down():
    assert catches_itself(2) == 2
