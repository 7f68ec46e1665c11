"""What cannot be compiled gets a short error at the user's line."""

import numpy as np
import pytest

import hotloop as hl
from hotloop import prange

RAMP = np.arange(4.0)
RECORDS = np.zeros(2, [("count", "i4"), ("point", "f8", 2)])
NAMES = {"a": 1}
CASES = []


def refused(message):
    """The line marked `# here` is the one that the error must show."""

    def add(function):
        CASES.append(pytest.param(function, message, id=function.__name__))
        return function

    return add


def undecorated(x):
    return x


@refused("an index must be an integer, not float64")
def float_index(a):
    return a[len(a) / 2]  # here


@refused("cannot hold")
def float_in_one_of_two_integer_dicts(a):
    d = {1: 0}
    if a[0]:
        d = {2: 0}
    d[3] = 1.5  # here
    return d[3]


@refused("cannot hold")
def float_in_one_of_two_integer_sets(a):
    s = {1} if a[0] else {2}
    s.add(1.5)  # here
    return len(s)


@refused("cannot hold")
def float_in_a_set_that_the_library_made(a):
    s = set(range(3))
    s.add(1.5)  # here
    return len(s)


@refused("expected a dtype, not a value of int64")
def extent_in_place_of_a_dtype(a):
    return np.zeros(len(a), len(a))  # here


@refused("read-only")
def write_to_a_global_record(a):
    for record in RECORDS:
        record["point"][0] = a[0]  # here


@refused("cannot read the global dict 'NAMES'")
def global_dict(a):
    return NAMES["a"]  # here


@refused("does not fit in 64 bits")
def literals_that_overflow(a):
    return len(a) % 2**64  # here


@refused("has 1 dimensions, but 2 indices")
def too_many_indices(a):
    return a[0, 0]  # here


@refused(r"'x' is float64\[::1\] on one path to here and int64 on another")
def two_types(a):
    if a[0] > 0:  # noqa: SIM108
        x = a
    else:
        x = 1
    return x  # here


@refused("this returns float64, but another path returns")
def two_results(a):
    if a[0] > 0:
        return a
    return 1.0  # here


@refused("cannot call the function 'undecorated'")
def plain_function(a):
    return undecorated(a)  # here


@refused("the name 'missing' is not defined")
def unknown_name(a):
    return missing  # here  # noqa: F821


@refused("numpy.savetxt cannot be compiled")
def unknown_function(a):
    np.savetxt("file", a)  # here


@refused("has no method 'tofile'")
def unknown_method(a):
    a.tofile("file")  # here


@refused("read-only")
def global_array(a):
    RAMP[0] = a[0]  # here


@refused("does not fit in int64")
def float_into_integers(a):
    counts = np.zeros(4, np.int64)
    counts += a  # here


@refused("nothing says what this list holds")
def untyped_list(a):
    items = []  # here
    return items[0].shape[0]


@refused("must have one type")
def mixed_list(a):
    return [a, 1]  # here


@refused("cannot yield inside a try statement with finally")
def generator_with_cleanup(a):
    try:  # here
        yield a[0]
    finally:
        a[0] = 0


@refused("cannot assign to the outer variable 'CASES'")
def assigned_global(a):
    global CASES  # here
    CASES = 1


@refused("nothing says what this list holds")
def list_in_itself(a):
    items = []  # here
    items.append(items)


@refused("'last' would get its value from another iteration")
def last_value(a):
    last = 0.0
    for i in prange(len(a)):
        last = a[i]
    return last  # here


@refused("cannot change its size in place")
def append_to_an_array(a):
    a.append(1.0)  # here


@refused("cannot change its size in place")
def resize_in_place(a):
    a.resize(2)  # here


@refused(r"list\[str\] cannot hold int64")
def two_types_appended(a):
    items = ["a"]
    items.append(1)  # here


@refused("'shape' is an attribute")
def attribute_called(a):
    return a.shape(0)  # here


@refused("'sum' is a method")
def method_not_called(a):
    return a.sum  # here


@refused(r"- is not defined for list\[int64\] and int64")
def arithmetic_on_a_list(a):
    return [1, 2] - 1  # here


@refused("put each comparison in parentheses")
def mask_without_parentheses(a):
    return a[a > 0 & a < 1]  # here


@refused("in hotloop's")
def bad_argument_of_the_library(a):
    return np.sum(a, axis=1.5)  # here


@pytest.mark.parametrize(("function", "message"), CASES)
def test_refusal(function, message):
    with pytest.raises(hl.CompileError, match=message) as caught:
        hl.njit(parallel=True)(function)(RAMP.copy())
    text = str(caught.value)
    assert "# here" in text
    assert "test_refusals.py" in text
    assert len(text.splitlines()) <= 10


@hl.njit
def innermost(a):
    return a.shape + 1.5


@hl.njit
def middle(a):
    return innermost(a[::2])


@hl.njit
def outermost(a):
    return middle(a)


def test_an_error_three_calls_deep_shows_the_chain():
    with pytest.raises(hl.CompileError) as caught:
        outermost(RAMP)
    lines = str(caught.value).splitlines()
    assert "+ is not defined for (int64,) and float64" in lines[0]
    assert any("a.shape + 1.5" in line for line in lines)
    assert "innermost(float64[:]) is called from" in lines[-2]
    assert "middle(float64[::1]) is called from" in lines[-1]
    assert len(lines) <= 10


@hl.njit
def endless(n):
    return endless(n - 1)


@hl.njit
def nesting(x):
    return nesting((x,))


def test_a_read_only_record_is_not_written():
    def count(record):
        record["count"] += 1

    records = np.frombuffer(RECORDS.tobytes(), RECORDS.dtype)
    with pytest.raises(hl.CompileError, match="read-only"):
        hl.njit(count)(records[0])


def test_recursion_that_cannot_be_typed():
    with pytest.raises(hl.CompileError, match="depends only on what endless returns"):
        endless(1)
    with pytest.raises(hl.CompileError, match="is called with new types"):
        nesting(1)
