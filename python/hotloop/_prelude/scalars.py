"""The rest of `math`, the builtins that take numbers, and the methods of numbers."""

from __future__ import annotations

import math

import numpy as np

from hotloop._prelude import Number, Type, Value, implements
from hotloop._prelude.arguments import as_index, is_integer, is_time
from hotloop._prelude.intrinsics import (
    bitcast,
    cast,
    kind,
    leading_zeros,
    mul_high,
    type_of,
    unsupported,
)


@implements("math.gcd")
def gcd(*integers: Number) -> Number:
    result = 0
    for n in integers:
        result = np.gcd(result, as_index(n))
    return result


@implements("math.lcm")
def lcm(*integers: Number) -> Number:
    result = 1
    for n in integers:
        result = np.lcm(result, as_index(n))
    return result


def _magnitude(n: Number) -> Number:
    """The absolute value of any integer, as `uint64`."""
    return np.uint64(n if kind(n) == "uint" else abs(as_index(n)))


@implements("math.isqrt")
def isqrt(n: Number) -> Number:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    square = _magnitude(n)
    root = np.uint64(min(math.sqrt(square), 4294967295.0))
    return np.int64(root) - (root * root > square)


def _checked_product(a: int, b: int) -> int:
    if mul_high(a, b) != 0 or a * b < 0:
        raise OverflowError("the result does not fit in 64 bits")
    return a * b


@implements("math.perm")
def perm(n: int, k: Value = None) -> int:
    count = as_index(n if k is None else k)
    if n < 0 or count < 0:
        raise ValueError("the arguments must be non-negative integers")
    result = int(count <= n)
    for i in range(count * result):
        result = _checked_product(result, as_index(n) - i)
    return result


@implements("math.factorial")
def factorial(n: int) -> int:
    return perm(n)


@implements("math.comb")
def comb(n: int, k: int) -> int:
    total, count = as_index(n), as_index(k)
    if total < 0 or count < 0:
        raise ValueError("the arguments must be non-negative integers")
    result = int(count <= total)
    for i in range(min(count, total - count)):
        # Dividing first keeps every step within the result.
        shared = np.gcd(result, i + 1)
        result = _checked_product(result // shared, (total - i) // ((i + 1) // shared))
    return result


@implements("math.isclose", "cmath.isclose")
def isclose(a: Number, b: Number, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Number:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if a == b or np.isinf(a) or np.isinf(b):
        return a == b
    return abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)


@implements("math.prod")
def prod(iterable: Value, *, start: Number = 1) -> Number:
    total = start
    for x in iterable:
        total = total * x
    return total


@implements("math.dist")
def dist(p: Value, q: Value) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    total = 0.0
    for i in range(len(p)):
        total = math.hypot(total, np.float64(p[i]) - q[i])
    return total


@implements("math.fsum")
def fsum(iterable: Value) -> float:
    """Shewchuk's method: the exact sum is kept as floats that do not overlap."""
    partials, special = [0.0], 0.0
    for item in iterable:
        x, kept = np.float64(item), 0
        if not math.isfinite(x):
            special += x
            continue
        for i in range(len(partials)):
            x, error = _two_sum(x, partials[i])
            if error != 0:
                partials[kept] = error
                kept += 1
        if not math.isfinite(x):
            raise OverflowError("intermediate overflow in fsum")
        del partials[kept:]
        partials.append(x)
    total, error = partials.pop(), 0.0
    while len(partials) > 0 and error == 0:
        total, error = _two_sum(total, partials.pop())
    # What is left breaks a tie in the last rounding.
    is_tie = total + 2 * error - total == 2 * error
    if len(partials) > 0 and is_tie and (error < 0) == (partials[-1] < 0):
        total += 2 * error
    return total if special == 0 else special


def _two_sum(a: float, b: float) -> Value:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@implements("builtins.divmod")
def builtin_divmod(x: Value, y: Value) -> Value:
    """The compiler divides two numbers itself, by the caller's error model."""
    return x // y, x % y


def _product_modulo(a: Number, b: Number, modulus: Number) -> Number:
    """All are `uint64`, and both factors are below a modulus of at most 2**63."""
    if mul_high(a, b) == 0:
        return a * b % modulus
    total = np.uint64(0)
    while b != 0:
        total = (total + a * (b & 1)) % modulus
        a, b = (a + a) % modulus, b >> 1
    return total


def _inverse_modulo(value: Number, modulus: Number) -> Number:
    a, b, x, y = value, modulus, 1, 0
    while b != 0:
        a, b, x, y = b, a % b, y, x - a // b * y
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return x % modulus


@implements("builtins.pow")
def builtin_pow(base: Number, exp: Number, mod: Number = None) -> Number:
    """The compiler sends a call with two arguments to `**`."""
    if mod is None:
        return base**exp
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    if not -(2**63) < mod < 2**63:
        raise OverflowError("the modulus does not fit in 63 bits")
    size = abs(as_index(mod))
    rest = as_index(base % cast(size, np.uint64) if kind(base) == "uint" else base % size)
    square = np.uint64(_inverse_modulo(rest, size) if exp < 0 else rest)
    modulus, count = np.uint64(size), _magnitude(exp)
    power = np.uint64(1) % modulus
    while count != 0:
        if count & 1:
            power = _product_modulo(power, square, modulus)
        square, count = _product_modulo(square, square, modulus), count >> 1
    return np.int64(power) % as_index(mod)


@implements("builtins.round")
def builtin_round(number: Number, ndigits: Value = None) -> Number:
    if kind(number) == "bool":
        return builtin_round(int(number), ndigits)
    if is_integer(number):
        return +number if ndigits is None or ndigits >= 0 else _round_integer(number, -ndigits)
    if ndigits is None:
        return np.int64(np.rint(number))
    if ndigits < -308:
        return cast(0.0 * number, type_of(number))
    # As in Numba and NumPy, the product is rounded first, so 2.675 is a tie and gives 2.68. Only
    # powers up to 1e22 are exact, so a larger one is split in two.
    x, count = np.float64(number), as_index(ndigits)
    scale = _power_by_squaring(count - 22 if count > 22 else abs(count))
    rest = 1e22 if count > 22 else 1.0
    scaled = x * scale * rest if count >= 0 else x / scale
    nearest = np.float64(np.rint(cast(scaled, type_of(number))))
    if not np.isfinite(nearest):
        return number
    return cast(nearest / rest / scale if count >= 0 else nearest * scale, type_of(number))


def _power_by_squaring(exponent: int) -> float:
    """A power of ten, with the roundings of Numba's `10.0 ** exponent`."""
    power, square = 1.0, 10.0
    while exponent != 0:
        power = power * square if exponent & 1 else power
        square, exponent = square * square, exponent >> 1
    return power


def _round_integer(number: Number, zeros: int) -> Number:
    if zeros > 18:
        return cast(0, type_of(number))
    unit = 10**zeros
    quotient, twice_rest = number // unit, 2 * (number % unit)
    up = twice_rest > unit or (twice_rest == unit and quotient % 2 == 1)
    return cast((quotient + up) * unit, type_of(number))


@implements("number.item")
def item(x: Number) -> Number:
    return x


@implements("number.astype")
def astype(x: Number, dtype: Type) -> Number:
    return cast(
        np.int64(x) if is_time(x) and np.dtype(dtype).kind not in "Mm" else x, np.dtype(dtype)
    )


@implements("number.view")
def reinterpreted(x: Number, dtype: Type) -> Number:
    if np.dtype(dtype).itemsize != np.dtype(type_of(x)).itemsize:
        unsupported("a number can be viewed only as a dtype of the same size")
    return bitcast(x, np.dtype(dtype))


@implements("number.is_integer")
def is_whole(x: Number) -> Number:
    return is_integer(x) or x - np.floor(x) == 0


@implements("number.bit_length")
def bit_length(x: Number) -> Number:
    return 64 - np.int64(leading_zeros(_magnitude(x)))


@implements("number.bit_count")
def bit_count(x: Number) -> Number:
    return np.int64(np.bitwise_count(x))
