"""Functions of a declared signature in containers, and functions as short-lived arguments."""

import gc
import weakref

import numpy as np
import pytest

import hotloop as hl
from hotloop._hotloop import live_blocks
from hotloop.typed import Dict, List

ON_ARRAYS = hl.types.FunctionType(hl.float64[::1](hl.float64[::1]))


def test_a_list_of_cfuncs_takes_ones_that_are_made_after_its_reader_was_compiled():
    def times(k):
        return hl.cfunc("f8(f8)")(lambda x: x * k)

    call = hl.njit(lambda functions, k: functions[k](10))
    functions = List([first := times(2)])
    assert call(functions, 0) == 20
    functions.append(times(3))
    assert (call(functions, 1), functions[0], len(call.signatures)) == (30, first, 1)
    with pytest.raises(hl.CompileError, match="does not have the signature"):
        functions.append(hl.cfunc("f4(f4)")(lambda x: x))


def test_results_and_exceptions_cross_a_call_of_a_function_value():
    @hl.njit
    def tail(a):
        if len(a) == 1:
            raise KeyError(a * 2)
        return a[1:] + 1

    @hl.njit
    def endless(a):
        functions = List.empty_list(ON_ARRAYS)
        functions.append(endless)
        return functions[0](a)

    @hl.njit
    def run(table, a):
        try:
            while True:
                a = table[1](a)
        except KeyError:
            return a, table[1] is tail, table[1] == endless

    table = Dict.empty(hl.int64, ON_ARRAYS)
    table[1] = tail
    before = live_blocks()
    assert run(table, np.zeros(4)) == ([3], True, False)
    with pytest.raises(RecursionError):
        endless(np.zeros(1))
    gc.collect()
    assert live_blocks() == before


def test_a_field_holds_any_function_of_its_signature():
    @hl.experimental.jitclass([("step", hl.types.FunctionType(hl.int64(hl.int64)))])
    class Walk:
        def __init__(self, step):
            self.step = step

        def twice(self, x):
            return self.step(self.step(x))

    walk = Walk(double := hl.njit(lambda x: 2 * x))
    assert (walk.twice(3), walk.step) == (12, double)
    walk.step = hl.njit(lambda x: x - 1)
    assert walk.twice(3) == 1
    with pytest.raises(hl.CompileError, match="with njit or cfunc"):
        walk.step = abs


def test_a_function_that_has_been_passed_many_others_does_not_keep_the_next():
    def adder(k):
        return hl.njit(lambda x: x + k)

    apply = hl.njit(lambda f, x: f(x))
    assert all(apply(adder(k), 1) == k + 1 for k in range(70))
    last = adder(0.5)
    alive = weakref.ref(last)
    assert [apply(last, 1), apply(last, x=2)] == [1.5, 2.5]
    del last
    gc.collect()
    assert alive() is None


def test_compiled_code_calls_a_c_function_that_is_given_by_its_address_or_its_name():
    cube = hl.cfunc("f8(f8)")(lambda x: x**3)

    class Cube(hl.types.WrapperAddressProtocol):
        def __wrapper_address__(self):
            return cube.address

        def signature(self):
            return hl.float64(hl.float64)

    magnitude = hl.types.ExternalFunction("labs", hl.int64(hl.int64))
    apply = hl.njit(lambda function, x: function(magnitude(x)))
    assert apply(Cube(), -2) == 8.0
    with pytest.raises(hl.CompileError, match="no C function 'no such name'"):
        apply(hl.types.ExternalFunction("no such name", hl.int64(hl.int64)), 1)


def test_a_leaf_in_its_callers_context_gives_results_and_exceptions():
    @hl.njit
    def halves(a, k):
        if k % 3 == 0:
            raise KeyError(a * k)
        return a[:k], a.sum() / (k % 7)

    @hl.njit
    def run(functions, a):
        total = 0.0
        for k in range(1, 30):
            try:
                part, share = functions[0](a * 2, k)
                total += len(part) + share
            except (KeyError, ZeroDivisionError):
                total -= 1
        return total

    array, a = hl.float64[::1], np.arange(9.0)
    result = hl.types.Tuple([array, hl.float64])
    functions = List.empty_list(hl.types.FunctionType(result(array, hl.int64)))
    functions.append(halves.optimize())
    expected, before = run.py_func([halves], a), live_blocks()
    assert run(functions, a) == expected
    with pytest.raises(KeyError):
        hl.njit(lambda functions, a: functions[0](a, 3))(functions, a)
    gc.collect()
    assert live_blocks() == before
