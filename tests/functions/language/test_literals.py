"""Overloads see literal types, and `literally` compiles for each value, as Numba's manual says."""

import numpy as np
import pytest

import hotloop as hl
from hotloop import types
from hotloop.extending import SentryLiteralArgs, overload


def seen(value): ...


def seen_eagerly(value): ...


def describe(value):
    text = repr(value.literal_value) if isinstance(value, types.Literal) else "plain"
    return lambda value: text


overload(seen)(describe)
overload(seen_eagerly, prefer_literal=True)(describe)


def field(record, name): ...


@overload(field)
def compile_field(record, name):
    return lambda record, name: record[name]


def signed(x, how): ...


@overload(signed)
def compile_signed(x, how):
    if isinstance(how, types.StringLiteral):
        return (lambda x, how: -x) if how.literal_value == "negate" else (lambda x, how: x)
    return None


def ones(n): ...


@overload(ones)
def compile_ones(n):
    if not isinstance(n, types.IntegerLiteral):
        return lambda n: hl.literally(n)
    result = (1,) * n.literal_value
    return lambda n: result


def twos(*, n): ...


@overload(twos)
def compile_twos(n):
    SentryLiteralArgs(["n"]).for_function(compile_twos).bind(n)
    result = (2,) * n.literal_value
    return lambda n: result


def test_which_types_an_overload_sees():
    passed_on = hl.njit(lambda x, how: (signed(x, how), seen_eagerly(how)))

    @hl.njit
    def calls(x, records):
        plain = seen(3), seen_eagerly(x)
        literal = seen_eagerly(3), seen_eagerly(True), seen_eagerly("a")
        return plain, literal, field(records[0], "f1"), passed_on(x, "negate"), passed_on(x, "keep")

    assert calls(5, np.array([(1, 2.5)], "i4, f8")) == (
        ("plain", "plain"),
        ("3", "True", "'a'"),
        2.5,
        (-5, "'negate'"),
        (5, "'keep'"),
    )
    with pytest.raises(hl.CompileError, match="no overload"):
        passed_on(5, "negate")


def test_a_function_is_compiled_for_each_value_that_it_needs():
    inner = hl.njit(lambda n, m: ones(n) + twos(n=m))
    outer = hl.njit(lambda first, second=1: inner(first, second))
    assert outer(2) == (1, 1, 2)
    assert outer(second=2, first=np.int32(1)) == (1, 2, 2)
    assert outer(2) == (1, 1, 2)
    assert outer.signatures[0] == (types.literal(2), types.literal(1))
    assert "first" in str(outer.explain(3))
    assert hl.njit(lambda: inner(1, 1) + ones(3))() == (1, 2, 1, 1, 1)


def test_a_value_that_cannot_be_known():
    for function in hl.njit(lambda n: ones(n + 1)), hl.njit("(int64,)")(lambda n: hl.literally(n)):
        with pytest.raises(hl.CompileError, match="known when compiling"):
            function(1)
