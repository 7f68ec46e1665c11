"""The order of numbers in NumPy: complex ones by their parts, and NaN or NaT after everything."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Number, Type, elementwise
from hotloop._prelude.arguments import is_integer, is_time
from hotloop._prelude.intrinsics import cast, kind, type_of, unsupported


def is_nan(x: Number) -> Number:
    return x != x if kind(x) == "float" or kind(x) == "complex" or is_time(x) else False


def less(a: Number, b: Number) -> Number:
    """For numbers that are not NaN."""
    if kind(a) == "complex" or kind(b) == "complex":
        return a.real < b.real or (a.real == b.real and a.imag < b.imag)
    return a < b


def before(a: Number, b: Number) -> Number:
    """The order of a sorted array."""
    if kind(a) == "complex" or kind(b) == "complex":
        return not is_nan(a) and (is_nan(b) or less(a, b))
    if kind(a) == "float" or kind(b) == "float" or is_time(a):
        return (not a >= b) & (a == a)
    return a < b


def greatest(dtype: Type) -> Number:
    if dtype.kind == "b":
        return True
    if dtype.kind in "SU":
        unsupported("an array of strings has no min or max", "use the builtin")
    if dtype.kind == "M" or dtype.kind == "m":
        return cast((1 << 63) - 1, dtype)
    if dtype.kind == "c":
        return cast(complex(np.inf, np.inf), dtype)
    return cast(np.inf if dtype.kind == "f" else np.iinfo(dtype).max, dtype)


def least(dtype: Type) -> Number:
    if dtype.kind == "b":
        return False
    if dtype.kind in "SU":
        unsupported("an array of strings has no min or max", "use the builtin")
    if dtype.kind == "M" or dtype.kind == "m":
        return cast(1 - (1 << 63), dtype)
    if dtype.kind == "c":
        return cast(complex(-np.inf, -np.inf), dtype)
    return cast(-np.inf if dtype.kind == "f" else np.iinfo(dtype).min, dtype)


def promoted(a: Number, b: Number) -> Number:
    """Both numbers in the type of a ufunc's result. As in Numba, an integer widens no float."""
    if is_integer(a) != is_integer(b):
        dtype = type_of(b) if is_integer(a) else type_of(a)
    else:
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


@elementwise("complex.fmax")
def fmax(x1: Number, x2: Number) -> Number:
    a, b = promoted(x1, x2)
    return b if less(a, b) | is_nan(a) else a


@elementwise("complex.fmin")
def fmin(x1: Number, x2: Number) -> Number:
    a, b = promoted(x1, x2)
    return b if less(b, a) | is_nan(a) else a


@elementwise("numpy.clip")
def clip(a: Number, a_min: Number = None, a_max: Number = None) -> Number:
    """The compiler has converted `a` for any bound that is an array, or that is a float when `a` is
    an integer. Other bounds do not widen the result."""
    x, dtype = a, np.dtype(type_of(a))
    if a_min is not None:
        low = _bound(a_min, dtype, True)
        x = low if less(x, low) | is_nan(low) else x
    if a_max is not None:
        high = _bound(a_max, dtype, False)
        x = high if less(high, x) | is_nan(high) else x
    return x


def _bound(bound: Number, dtype: Type, is_lower: bool) -> Number:
    """A bound beyond the integers of the dtype has no effect, or raises if none can meet it."""
    if dtype.kind in "fcMm":
        return cast(bound, dtype)
    is_below, is_above = bound < least(dtype), bound > greatest(dtype)
    if is_above if is_lower else is_below:
        raise OverflowError(f"the bound {bound} is out of bounds for {dtype.name}")
    return least(dtype) if is_below else greatest(dtype) if is_above else cast(bound, dtype)
