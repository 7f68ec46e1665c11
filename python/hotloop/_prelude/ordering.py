"""The order of numbers in NumPy: complex ones by their parts, and NaN after everything."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Number, Type, elementwise
from hotloop._prelude.arguments import is_integer
from hotloop._prelude.intrinsics import cast, kind, type_of


def is_nan(x: Number) -> Number:
    return x != x if kind(x) == "float" or kind(x) == "complex" else False


def less(a: Number, b: Number) -> Number:
    """For numbers that are not NaN."""
    if kind(a) == "complex" or kind(b) == "complex":
        return a.real < b.real or (a.real == b.real and a.imag < b.imag)
    return a < b


def before(a: Number, b: Number) -> Number:
    """The order of a sorted array."""
    if kind(a) == "complex" or kind(b) == "complex":
        return not is_nan(a) and (is_nan(b) or less(a, b))
    if kind(a) == "float" or kind(b) == "float":
        return (not a >= b) & (a == a)
    return a < b


def greatest(dtype: Type) -> Number:
    if dtype.kind == "b":
        return True
    if dtype.kind == "c":
        return cast(complex(np.inf, np.inf), dtype)
    return cast(np.inf if dtype.kind == "f" else np.iinfo(dtype).max, dtype)


def least(dtype: Type) -> Number:
    if dtype.kind == "b":
        return False
    if dtype.kind == "c":
        return cast(complex(-np.inf, -np.inf), dtype)
    return cast(-np.inf if dtype.kind == "f" else np.iinfo(dtype).min, dtype)


def promoted(a: Number, b: Number) -> Number:
    """Both numbers in the type that NumPy gives their result."""
    dtype = np.result_type(type_of(a), type_of(b))
    return cast(a, dtype), cast(b, dtype)


@elementwise("numpy.maximum")
def maximum(x1: Number, x2: Number) -> Number:
    a, b = promoted(x1, x2)
    return a if less(b, a) | is_nan(a) else b


@elementwise("numpy.minimum")
def minimum(x1: Number, x2: Number) -> Number:
    a, b = promoted(x1, x2)
    return a if less(a, b) | is_nan(a) else b


@elementwise("cmath.fmax")
def fmax(x1: Number, x2: Number) -> Number:
    a, b = promoted(x1, x2)
    return b if less(a, b) | is_nan(a) else a


@elementwise("cmath.fmin")
def fmin(x1: Number, x2: Number) -> Number:
    a, b = promoted(x1, x2)
    return b if less(b, a) | is_nan(a) else a


@elementwise("numpy.clip")
def clip(a: Number, a_min: Number = None, a_max: Number = None) -> Number:
    x = a if a_min is None else maximum(a, a_min)
    x = x if a_max is None else minimum(x, a_max)
    # The bounds do not widen the result, unless they are floats and `a` is an integer.
    return cast(x, type_of(a)) if is_integer(x) == is_integer(a) else x


@elementwise("ndarray.clip")
def clip_method(a: Number, min: Number = None, max: Number = None) -> Number:
    return clip(a, min, max)
