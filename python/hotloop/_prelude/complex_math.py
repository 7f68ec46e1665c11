"""`cmath`, and those of NumPy's functions of complex numbers that are no elementary functions.

The compiler finds the latter as `complex.NAME`. Like `math`, `cmath` overflows to infinity, as in
Numba. Where Numba would give a NaN that was not in the argument, it raises Python's exception.
"""

from __future__ import annotations

import math

import numpy as np

from hotloop._prelude import Number, Value, elementwise
from hotloop._prelude.intrinsics import type_of


def _complex(z: Number) -> Number:
    if np.dtype(type_of(z)) == np.complex64:
        return z
    return np.complex128(z)


@elementwise("cmath.isnan", "complex.isnan")
def isnan(z: Number) -> bool:
    return math.isnan(z.real) or math.isnan(z.imag)


@elementwise("cmath.isinf", "complex.isinf")
def isinf(z: Number) -> bool:
    return math.isinf(z.real) or math.isinf(z.imag)


@elementwise("cmath.isfinite", "complex.isfinite")
def isfinite(z: Number) -> bool:
    return math.isfinite(z.real) and math.isfinite(z.imag)


@elementwise("complex.rint")
def rint(z: Number) -> Number:
    return type_of(z)(complex(np.rint(z.real), np.rint(z.imag)))


@elementwise("cmath.phase")
def phase(z: Number) -> float:
    return math.atan2(z.imag, z.real)


@elementwise("cmath.polar")
def polar(z: Number) -> Value:
    return math.hypot(z.real, z.imag), phase(z)


def _checked(result: Number, z: Number) -> Number:
    if isnan(result) and not isnan(z):
        raise ValueError("math domain error")
    # Numba multiplies the zero by infinity.
    if isinf(result) and isfinite(z) and (result.real == 0 or result.imag == 0):
        raise OverflowError("math range error")
    return result


def _times(magnitude: float, factor: float) -> float:
    """A product in which zero wins over infinity and NaN."""
    if magnitude == 0 and factor != factor:
        return magnitude
    return factor * math.copysign(1.0, magnitude) if factor == 0 else magnitude * factor


@elementwise("cmath.rect")
def rect(r: float, phi: float) -> Number:
    length, angle = np.float64(r), np.float64(phi)
    # With no angle, an infinite length keeps to the real part.
    cosine = 1.0 if math.isinf(length) and not math.isfinite(angle) else math.cos(angle)
    result = complex(_times(length, cosine), _times(length, math.sin(angle)))
    return _checked(result, complex(r, phi))


@elementwise("cmath.log")
def log(z: Number, base: Number = None) -> Number:
    if base is None:
        return np.log(_complex(z))
    if base == 1:
        raise ZeroDivisionError("complex division by zero")
    return np.log(_complex(z)) / np.log(_complex(base))


@elementwise("cmath.log10")
def log10(z: Number) -> Number:
    return np.log10(_complex(z))


@elementwise("cmath.sqrt")
def sqrt(z: Number) -> Number:
    return np.sqrt(_complex(z))


@elementwise("cmath.asin")
def asin(z: Number) -> Number:
    return np.arcsin(_complex(z))


@elementwise("cmath.acos")
def acos(z: Number) -> Number:
    return np.arccos(_complex(z))


@elementwise("cmath.atan")
def atan(z: Number) -> Number:
    return np.arctan(_complex(z))


@elementwise("cmath.asinh")
def asinh(z: Number) -> Number:
    return np.arcsinh(_complex(z))


@elementwise("cmath.acosh")
def acosh(z: Number) -> Number:
    return np.arccosh(_complex(z))


@elementwise("cmath.atanh")
def atanh(z: Number) -> Number:
    return np.arctanh(_complex(z))


@elementwise("cmath.exp")
def exp(z: Number) -> Number:
    return _checked(np.exp(_complex(z)), z)


@elementwise("cmath.sin")
def sin(z: Number) -> Number:
    return _checked(np.sin(_complex(z)), z)


@elementwise("cmath.cos")
def cos(z: Number) -> Number:
    return _checked(np.cos(_complex(z)), z)


@elementwise("cmath.tan")
def tan(z: Number) -> Number:
    return _checked(np.tan(_complex(z)), z)


@elementwise("cmath.sinh")
def sinh(z: Number) -> Number:
    return _checked(np.sinh(_complex(z)), z)


@elementwise("cmath.cosh")
def cosh(z: Number) -> Number:
    return _checked(np.cosh(_complex(z)), z)


@elementwise("cmath.tanh")
def tanh(z: Number) -> Number:
    return _checked(np.tanh(_complex(z)), z)
