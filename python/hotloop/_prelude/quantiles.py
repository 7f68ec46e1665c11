"""Medians and quantiles, by selection."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Value, implements
from hotloop._prelude.arguments import deliver, inexact, is_number, scalar_if_0d
from hotloop._prelude.intrinsics import cast, unsupported
from hotloop._prelude.lanes import reduce_lanes, reduced_shape, rows, shaped
from hotloop._prelude.sorts import move_nans_last, select, sort_in_place

_METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def _usable(values: Array, skips_nan: Const) -> int:
    """How many values count, once they are moved to the front. With none the result is NaN."""
    count = move_nans_last(values)
    return count if skips_nan or count == len(values) else 0


def _median(lane: Array, skips_nan: Const) -> Number:
    values = lane.flatten()
    count = _usable(values, skips_nan)
    if count == 0:
        return cast(-(1 << 63), values.dtype) if values.dtype.kind == "m" else np.nan
    half = count // 2
    select(values, 0, count, half)
    # Two `float32` are added as such, as in Numba and NumPy.
    upper = cast(values[half], inexact(values.dtype))
    middle = upper if count % 2 == 1 else values[:half].max() + upper
    if values.dtype.kind == "m":
        return middle / (2 - count % 2)
    return middle * np.float64(1 if count % 2 == 1 else 0.5)


def _medians(a: Value, axis: Value, keepdims: Const, skips_nan: Const) -> Value:
    a = np.asarray(a)
    is_double = axis is None and a.dtype.kind != "m"
    dtype = np.result_type(a.dtype, np.float64) if is_double else inexact(a.dtype)
    return reduce_lanes(a, lambda lane: _median(lane, skips_nan), dtype, axis, keepdims)


@implements("numpy.median")
def median(a: Value, axis: Value = None, out: Array = None, *, keepdims: bool = False) -> Value:
    return deliver(_medians(a, axis, keepdims, False), out)


@implements("numpy.nanmedian")
def nanmedian(a: Value, axis: Value = None, out: Array = None, *, keepdims: bool = False) -> Value:
    return deliver(_medians(a, axis, keepdims, True), out)


def _between(low: float, high: float, fraction: float) -> float:
    """NumPy's formula, which gives NaN beside an infinity."""
    if fraction < 0.5:
        return low + (high - low) * fraction
    return high - (high - low) * (1 - fraction)


def _picks(method: str) -> Const:
    """Whether the result is one of the elements."""
    return method == "lower" or method == "higher" or method == "nearest"


def _rank(fraction: float, count: int, method: str) -> Number:
    exact = fraction * (count - 1)
    if method == "lower":
        return np.floor(exact)
    if method == "higher":
        return np.ceil(exact)
    if method == "nearest":
        return np.rint(exact)
    return (np.floor(exact) + np.ceil(exact)) / 2 if method == "midpoint" else exact


def _lane_quantiles(
    lane: Array, fractions: Array, method: str, skips_nan: Const, out: Array
) -> None:
    values = lane.astype(np.float64 if out.dtype.kind == "f" else out.dtype)
    count = _usable(values, skips_nan)
    many = len(fractions) > 4
    if many:
        sort_in_place(values)
    for i, fraction in enumerate(fractions):
        if count == 0:
            if out.dtype.kind != "f":
                raise IndexError("an empty array of integers has no element to pick")
            out[i] = np.nan
            continue
        rank = _rank(fraction, count, method)
        k = int(rank)
        if not many:
            select(values, 0, count, k)
        last = min(k + 2, count) if many else count
        high = values[k + 1 : last].min() if k + 1 < count else values[k]
        # As in Numba, the least element may be infinite.
        if _picks(method) or count == 1 or (rank == 0 and np.isfinite(high)):
            out[i] = values[k]
        else:
            out[i] = _between(values[k], high, rank - k)


def _quantiles(
    a: Value, q: Value, axis: Value, method: str, keepdims: Const, skips_nan: Const
) -> Value:
    a, fractions = np.asarray(a), np.ravel(q)
    if a.dtype.kind in "cMmSU":
        unsupported("quantiles need real numbers")
    if method not in _METHODS:
        raise ValueError(f"`method` must be one of {_METHODS}")
    for fraction in fractions:
        if not 0 <= fraction <= 1:
            raise ValueError("quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    lanes = rows(a, axis)
    is_weak = axis is not None and is_number(q) and a.dtype.kind == "f"
    dtype = a.dtype if _picks(method) or is_weak else np.dtype(np.float64)
    result = np.empty((len(fractions), len(lanes)), dtype)
    for i in range(len(lanes)):
        _lane_quantiles(lanes[i], fractions, method, skips_nan, result[:, i])
    return scalar_if_0d(shaped(result, np.shape(q) + reduced_shape(a.shape, axis, keepdims)))


def _fractions(q: Value, whole: int) -> Value:
    return np.float64(q) / whole if is_number(q) else np.asarray(q, np.float64) / whole


@implements("numpy.quantile")
def quantile(
    a: Value, q: Value, axis: Value = None, *, method: str = "linear", keepdims: bool = False
) -> Value:
    return _quantiles(a, _fractions(q, 1), axis, method, keepdims, False)


@implements("numpy.nanquantile")
def nanquantile(
    a: Value, q: Value, axis: Value = None, *, method: str = "linear", keepdims: bool = False
) -> Value:
    return _quantiles(a, _fractions(q, 1), axis, method, keepdims, True)


@implements("numpy.percentile")
def percentile(
    a: Value, q: Value, axis: Value = None, *, method: str = "linear", keepdims: bool = False
) -> Value:
    return _quantiles(a, _fractions(q, 100), axis, method, keepdims, False)


@implements("numpy.nanpercentile")
def nanpercentile(
    a: Value, q: Value, axis: Value = None, *, method: str = "linear", keepdims: bool = False
) -> Value:
    return _quantiles(a, _fractions(q, 100), axis, method, keepdims, True)
