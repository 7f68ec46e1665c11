"""When globals and closure cells are read. Each program runs with Numba and with hotloop."""

import ctypes
import pickle
import types

import numba
import numpy as np
import pytest

import hotloop as hl

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


@program
def each_decorator_with_a_signature_reads_at_once(nb):
    def scale(x, out):
        out[0] = x * k

    k, made = 2, []
    made.append(nb.njit("i8(i8)")(lambda x: x * k))
    k = 3
    made.append(nb.vectorize(["i8(i8)"])(lambda x: x * k))
    k = 4
    made.append(nb.guvectorize(["void(i8, i8[:])"], "()->()")(scale))
    k = 5
    callback = nb.cfunc("i8(i8)")(lambda x: x * k)
    k = 6
    return [int(f(1)) for f in made], ctypes.CFUNCTYPE(*[ctypes.c_int64] * 2)(callback.address)(1)


@program
def arrays_and_attributes_of_modules_are_read_at_once_too(nb):
    settings = types.ModuleType("settings")
    settings.inner = types.ModuleType("inner")
    settings.inner.offset, table, pair = 1, np.arange(4), (np.ones(2), 2)
    strided = np.arange(4)[::2]
    f = nb.njit("f8(i8)")(lambda i: table[i] + settings.inner.offset + pair[0][i] + strided[i])
    settings.inner.offset, table[:], pair[0][:], strided[:] = 10, 100, 1000, 10000
    return f(1)


@program
def each_variant_reads_once_whoever_calls_it(nb):
    k = 1
    g = nb.njit(lambda x: x + k)
    early, late = nb.njit(lambda x: g(x)), nb.njit(lambda x: g(x))
    results = [g(0)]
    k = 2
    results += early(0), early(0.0)
    k = 3
    return results, g(0.0), late(0.0), late(0), g(0j)


@program
def a_signature_fixes_the_variants_of_its_callees_and_no_others(nb):
    k = 1
    inner = nb.njit(lambda x: x + k)
    middle = nb.njit(lambda x: inner(x))
    first = nb.njit("i8(i8)")(lambda x: middle(x))
    k = 2
    second = nb.njit("f8(f8)")(lambda x: middle(x) + 10 * middle(int(x)))
    k = 3
    return inner(0j), inner(0.0), second(0.0), first(0), inner(0)


@program
def an_inlined_callee_is_read_with_each_caller(nb):
    k = 1
    g = nb.njit(inline="always")(lambda x: x + k)
    first = nb.njit("i8(i8)")(lambda x: g(x))
    k = 2
    second = nb.njit(lambda x: g(x))
    return second(0), first(0)


@program
def recompiling_a_callee_leaves_its_callers_alone(nb):
    k = 1
    g = nb.njit(lambda x: x + k)
    f = nb.njit("i8(i8)")(lambda x: g(x))
    k = 2
    g.recompile()
    results = f(0), g(0)
    f.recompile()
    return results, f(0)


@program
def overloads_and_jitable_functions_are_read_with_their_caller(nb):
    k = 1

    def shifted(x):
        raise NotImplementedError

    nb.extending.overload(shifted)(lambda x: lambda x: x + k)
    jitable = nb.extending.register_jitable(lambda x: x + 10 * k)
    first, second = nb.njit("i8(i8)")(lambda x: shifted(x)), nb.njit("i8(i8)")(lambda x: jitable(x))
    k = 2
    return first(0), second(0)


@pytest.mark.parametrize("run", PROGRAMS)
def test_the_values_are_numbas(run):
    assert run(hl) == run(numba)


def test_a_global_can_be_mended_after_a_failed_compilation():
    k = object()
    f = hl.njit(lambda x: x + k)
    with pytest.raises(hl.CompileError):
        f(1)
    k = 2
    assert f(1) == 3


def test_a_redefined_function_recurses_into_itself():
    for step in 1, 2:

        @hl.njit("i8(i8)")
        def count(n):
            return step + count(n - 1) if n else 0  # noqa: B023

    assert count(3) == 6


def test_a_pickle_has_the_values_of_the_decoration():
    copies = [pickle.dumps(f) for f in [hl.njit("i8(i8)")(lambda x: x * k) for k in (2, 3)]]  # noqa: B023
    assert [pickle.loads(copy)(1) for copy in copies] == [2, 3]


def test_decorating_with_a_signature_compiles_nothing():
    g = hl.njit(lambda x: x)
    f = hl.njit("i8(i8)")(lambda x: g(x))
    assert "source" not in vars(f._definition) | vars(g._definition)


def test_a_global_tuple_of_numbers_may_be_longer_than_any_other():
    table = tuple(range(70_000, 0, -1))
    assert hl.njit(lambda at: table[at])(-3) == 3
