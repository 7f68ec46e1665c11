"""Arithmetic on scalars: its values, and the types that Numba gives it."""

import cmath
import itertools
import math
import operator

import numpy as np
import pytest
from oracle import Programs

import hotloop as hl

program = Programs()
INTEGERS = [-7, -2, 0, 1, 3, 8]
FLOATS = [-7.5, -2.0, 0.0, 0.1, 3.0, math.inf]


@program(*itertools.product(INTEGERS, INTEGERS))
def integer_division(a, b):
    return a // 4, a % 4, a // 3, a % 3, a % -3, a / b, a // b, a % b


@program(*itertools.product(FLOATS[:-1], FLOATS))
def float_division(a, b):
    return a / b, a // b, a % b, math.copysign(1, a % b), math.copysign(1, a // b)


@program(*itertools.product(INTEGERS, [0, 1, 5]))
def bits_and_powers(a, b):
    return a << b, a >> b, a & b, a | b, a ^ b, ~a, -a, abs(a), a**b, a**3, 1.5**a, 2.0**-b


@program(*itertools.product([1 + 2j, -3.5 + 0.5j], [2 - 1j, 0.5 + 4j, 0j]))
def complex_numbers(a, b):
    return a + b, a * b - 1, abs(a), a**2, a.conjugate(), cmath.exp(a), a == b, a / b, 1j * a.imag


@program((2.5,), (0.75,), (3,))
def math_functions(x):
    rounded = math.floor(-x), math.ceil(x), math.trunc(-x), int(-x), round(x)
    tests = math.isnan(x), math.isinf(x), math.isfinite(x)
    return rounded, tests, math.log(x, 3), math.hypot(x, 1, 2), math.gamma(x), x**0.5, pow(x, 2)


@program((1.0, math.nan), (math.nan, 1.0), (2, 1.5))
def min_and_max(a, b):
    return min(a, b), max(a, b), max(a, 0, b), operator.sub(a, b), float("inf")


@program((np.uint8(1),), (np.int8(-128),), (np.uint32(0),))
def unary_operators_keep_to_the_width(a):
    return ~a, -a, +a


@program((np.uint64(2**63 + 1), -1), (np.uint64(5), 5))
def unsigned_against_signed(a, b):
    return a > b, a == b, b <= a, a + 1, a // 2, a & 0xFFFFFFFFFFFFFFFE


@program((3,))
def literals_alone_have_python_s_arithmetic(n):
    small = n * 2**-53, 10**-3, n * (1 / 2**64), 1.0 / (1 << 200), (-2) ** -1
    return small, (1 << 64) - 1, 1 << 63, 2**64 // 3, -(2**63), 10**30 % 7, ~5 >> 1, 7 // -2


test_programs = program.test()


def test_the_smallest_integer_divided_by_minus_one_wraps():
    divide = hl.njit(lambda a, b: (a // b, a % b))
    assert divide(-(2**63), -1) == (-(2**63), 0)


def test_the_numpy_error_model_does_not_raise():
    divide = hl.njit(error_model="numpy")(lambda a, b: (a / b, a // b))
    assert divide(1.0, 0.0) == (math.inf, math.inf)
    assert divide(1, 0) == (math.inf, 0)


def test_narrow_integers_widen():
    blend = hl.njit(lambda a, b: ((a + b) * 2 - 1100, a * b, -np.int8(a)))
    assert blend(np.uint8(200), np.uint8(250)) == (-200, 50000, 56)


def type_name(function, *arguments):
    compiled = hl.njit(function)
    return hl.njit(lambda *given: np.full(1, compiled(*given)))(*arguments).dtype.name


def accumulate(x):
    total = 0.0
    total += x
    return total


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x * 0.5 + 1, "float32"),
        (lambda x: x**2 / (2 * math.pi), "float32"),
        (lambda x: max(x, 0.0) if x > 0 else -1.0, "float32"),
        (lambda x: math.exp(x), "float32"),
        (lambda x: x * 1j, "complex64"),
        (lambda x: x * np.float64(0.5), "float64"),
        (lambda x: x * len((1, 2)), "float64"),
        (accumulate, "float64"),
    ],
)
def test_a_literal_takes_the_float_type_of_the_other_operand(function, expected):
    assert type_name(function, np.float32(3)) == expected


def test_integers_never_become_floats():
    assert type_name(lambda a, b: a + b, np.uint64(1), 1) == "int64"
    assert type_name(lambda a, b: a if b else -1, np.uint64(1), 1) == "int64"
    assert hl.njit(lambda a, b: max(a, 0) if b else 0)(np.uint64(2**64 - 1), 1) == 2**64 - 1
    big = hl.njit(lambda a, b: a + b)(np.array([2**63 + 1], np.uint64), 1)
    assert (big.dtype, big[0]) == (np.uint64, 2**63 + 2)


def test_locals_fix_a_variable_s_type():
    @hl.njit(locals={"total": hl.float32})
    def third():
        total = 1 / 3
        return total

    assert third() == float(np.float32(1 / 3))
