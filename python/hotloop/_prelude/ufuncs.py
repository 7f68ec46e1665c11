"""NumPy's elementwise functions, other than the operators and those of the math library."""

from __future__ import annotations

import math

import numpy as np

from hotloop._prelude import Array, Elements, Number, Value, elementwise, implements
from hotloop._prelude.arguments import inexact, is_integer
from hotloop._prelude.intrinsics import bitcast, cast, kind, type_of, unsupported
from hotloop._prelude.ordering import promoted

_LOG_2 = math.log(2)
_LOG2_E = math.log2(math.e)
_RADIANS_PER_DEGREE = math.pi / 180
_DEGREES_PER_RADIAN = 180 / math.pi


def as_float(x: Number) -> Number:
    return cast(x, inexact(np.dtype(type_of(x))))


def _loop_float(x: Number) -> Number:
    """As a ufunc of floats takes it: integers of up to 16 bits get the `float32` loop."""
    is_small = is_integer(x) and np.dtype(type_of(x)).itemsize <= 2
    return np.float32(x) if is_small else as_float(x)


def _same_type(result: Number, x: Number) -> Number:
    return cast(result, type_of(x))


@elementwise("numpy.sign")
def sign(x: Number) -> Number:
    if kind(x) == "complex":
        return x if x == 0 else x / abs(x)
    if kind(x) == "timedelta":
        return cast(np.sign(np.int64(x)), type_of(x))
    if kind(x) == "float" and x != x:
        return x
    return _same_type(np.int32(x > 0) - np.int32(x < 0), x)


@elementwise("numpy.signbit")
def signbit(x: Number) -> Number:
    return bitcast(np.float64(x), np.int64) < 0


@elementwise("numpy.square")
def square(x: Number) -> Number:
    return _same_type(x * x, x)


@elementwise("numpy.reciprocal")
def reciprocal(x: Number) -> Number:
    if is_integer(x):
        return x if abs(x) == 1 else _same_type(0, x)
    return _same_type(1 / x, x)


@elementwise("numpy.float_power")
def float_power(x1: Number, x2: Number) -> Number:
    dtype = np.result_type(type_of(x1), type_of(x2), np.float64)
    return cast(x1, dtype) ** cast(x2, dtype)


@elementwise("numpy.logical_and")
def logical_and(x1: Number, x2: Number) -> bool:
    return bool(x1) & bool(x2)


@elementwise("numpy.logical_or")
def logical_or(x1: Number, x2: Number) -> bool:
    return bool(x1) | bool(x2)


@elementwise("numpy.logical_xor")
def logical_xor(x1: Number, x2: Number) -> bool:
    return bool(x1) != bool(x2)


@elementwise("numpy.logical_not")
def logical_not(x: Number) -> bool:
    return not x


@elementwise("numpy.round", "numpy.around")
def around(a: Number, decimals: Number = None) -> Number:
    if kind(a) == "complex":
        return _same_type(complex(around(a.real, decimals), around(a.imag, decimals)), a)
    if decimals is None:
        return a if is_integer(a) else np.rint(a)
    if is_integer(a) and decimals >= 0:
        return a
    x = as_float(a)
    scale = _same_type(_power_of_ten(abs(int(decimals))), x)
    rounded = np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale
    return _same_type(rounded, a) if np.isfinite(rounded) else a


def _power_of_ten(exponent: int) -> float:
    """Exact as far as a `float64` allows, which `pow` need not be."""
    power = 1.0
    for _ in range(min(exponent, 400)):
        power *= 10
    return power


@elementwise("numpy.fix")
def fix(x: Number) -> Number:
    return x if is_integer(x) else np.trunc(x)


@elementwise("math.radians")
def radians(x: Number) -> Number:
    return as_float(x) * _same_type(_RADIANS_PER_DEGREE, as_float(x))


@elementwise("math.degrees")
def degrees(x: Number) -> Number:
    return as_float(x) * _same_type(_DEGREES_PER_RADIAN, as_float(x))


@elementwise("numpy.deg2rad", "numpy.radians")
def deg2rad(x: Number) -> Number:
    return radians(_loop_float(x))


@elementwise("numpy.rad2deg", "numpy.degrees")
def rad2deg(x: Number) -> Number:
    return degrees(_loop_float(x))


@elementwise("numpy.logaddexp")
def logaddexp(x1: Number, x2: Number) -> Number:
    a, b = promoted(_loop_float(x1), _loop_float(x2))
    excess = np.log1p(np.exp(-abs(a - b)))
    return (a if a > b else b) + (_same_type(_LOG_2, a) if a == b else excess)


@elementwise("numpy.logaddexp2")
def logaddexp2(x1: Number, x2: Number) -> Number:
    a, b = promoted(_loop_float(x1), _loop_float(x2))
    excess = _same_type(_LOG2_E, a) * np.log1p(np.exp2(-abs(a - b)))
    return (a if a > b else b) + (_same_type(1, a) if a == b else excess)


@elementwise("numpy.isclose")
def isclose(
    a: Number, b: Number, rtol: Number = None, atol: Number = None, equal_nan: Number = False
) -> Number:
    x, y = as_float(a), as_float(b)
    bound = (1e-8 if atol is None else atol) + (1e-5 if rtol is None else rtol) * abs(y)
    close = (abs(x - y) <= bound) & np.isfinite(y)
    return close | (x == y) | (bool(equal_nan) & (x != x) & (y != y))


@implements("numpy.allclose")
def allclose(
    a: Value, b: Value, rtol: Number = 1e-5, atol: Number = 1e-8, equal_nan: bool = False
) -> Number:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements("numpy.array_equal")
def array_equal(a1: Value, a2: Value, equal_nan: bool = False) -> Number:
    a, b = np.asarray(a1), np.asarray(a2)
    if a.ndim != b.ndim or a.shape != b.shape:
        return False
    if equal_nan:
        return np.all((a == b) | ((a != a) & (b != b)))
    return np.all(a == b)


@elementwise("numpy.isposinf")
def isposinf(x: Number) -> Number:
    return x == np.inf


@elementwise("numpy.isneginf")
def isneginf(x: Number) -> Number:
    return x == -np.inf


@elementwise("numpy.isreal")
def isreal(x: Number) -> Number:
    return x.imag == 0


@elementwise("numpy.iscomplex")
def iscomplex(x: Number) -> Number:
    return x.imag != 0


@elementwise()
def _finite(x: Number, nan: Number, posinf: Number, neginf: Number) -> Number:
    if kind(x) == "complex":
        parts = _finite(x.real, nan, posinf, neginf), _finite(x.imag, nan, posinf, neginf)
        return _same_type(complex(*parts), x)
    if kind(x) != "float":
        return x
    if x == np.inf:
        return _same_type(np.finfo(type_of(x)).max if posinf is None else posinf, x)
    if x == -np.inf:
        return _same_type(np.finfo(type_of(x)).min if neginf is None else neginf, x)
    return _same_type(nan, x) if x != x else x


@implements("numpy.nan_to_num")
def nan_to_num(
    x: Elements, copy: bool = True, nan: Number = 0.0, posinf: Number = None, neginf: Number = None
) -> Value:
    if copy or kind(x) != "array":
        return _finite(x, nan, posinf, neginf)
    x[...] = _finite(x, nan, posinf, neginf)
    return x


@elementwise("numpy.conjugate", "numpy.conj")
def conjugate(x: Number) -> Number:
    return _same_type(complex(x.real, -x.imag), x) if kind(x) == "complex" else x


@elementwise("numpy.angle")
def angle(z: Number, deg: Number = False) -> Number:
    phase = np.arctan2(_loop_float(z).imag, _loop_float(z).real)
    return degrees(phase) if deg else phase


@elementwise("numpy.sinc")
def sinc(x: Number) -> Number:
    y = as_float(x) * _same_type(np.pi, as_float(x))
    return _same_type(1, y) if y == 0 else np.sin(y) / y


@elementwise("numpy.heaviside")
def heaviside(x1: Number, x2: Number) -> Number:
    x, at_zero = promoted(_loop_float(x1), _loop_float(x2))
    if x != x:
        return x
    return at_zero if x == 0 else _same_type(x > 0, x)


@elementwise("numpy.spacing")
def spacing(x: Number) -> Number:
    y = _loop_float(x)
    if np.isinf(y):
        return _same_type(np.nan, y)
    return np.nextafter(y, _same_type(-np.inf if y < 0 else np.inf, y)) - y


@elementwise("numpy.gcd")
def gcd(x1: Number, x2: Number) -> Number:
    first, second = promoted(x1, x2)
    if not is_integer(first):
        unsupported("`gcd` and `lcm` take integers")
    a, b = np.uint64(abs(first)), np.uint64(abs(second))
    while b != 0:
        a, b = b, a % b
    return _same_type(a, first)


@elementwise("numpy.lcm")
def lcm(x1: Number, x2: Number) -> Number:
    divisor = gcd(x1, x2)
    return divisor if divisor == 0 else _same_type(abs(x1 // divisor * x2), divisor)


@elementwise("numpy.bitwise_count")
def bitwise_count(x: Number) -> Number:
    bits = np.uint64(abs(x + 0))
    bits -= bits >> 1 & 0x5555555555555555
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333)
    return np.uint8(((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56)


@implements("numpy.divmod")
def floor_divmod(x1: Value, x2: Value) -> Value:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@elementwise()
def _fraction(x: Number) -> Number:
    return np.copysign(_same_type(0, x) if np.isinf(x) else x - np.trunc(x), x)


@implements("numpy.modf")
def modf(x: Array) -> Value:
    y = _floats(x)
    return _fraction(y), np.trunc(y)


@elementwise()
def _floats(x: Number) -> Number:
    return _loop_float(x)


@implements("math.modf")
def math_modf(x: Number) -> Value:
    return modf(as_float(x))


@elementwise()
def _exponent(x: Number) -> Number:
    y = np.float64(x)
    if y == 0 or not np.isfinite(y):
        return np.int32(0)
    # Scaling makes a subnormal number normal.
    tiny = abs(y) < 1e-300
    bits = bitcast(y * 18014398509481984.0 if tiny else y, np.int64)
    return np.int32((bits >> 52 & 0x7FF) - (1076 if tiny else 1022))


@implements("numpy.frexp", "math.frexp")
def frexp(x: Array) -> Value:
    exponent = _exponent(x)
    return np.ldexp(x, -exponent), exponent
