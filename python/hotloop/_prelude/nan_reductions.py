"""Reductions that skip NaN."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Type, Value, elementwise, implements
from hotloop._prelude.arguments import (
    deliver,
    dtype_of,
    dtype_or,
    inexact,
    is_time,
    real_dtype,
    widened,
)
from hotloop._prelude.intrinsics import cast, kind, out_of_line, type_of, unsupported
from hotloop._prelude.lanes import fold, fold_columns, reduce_either_way, reduce_lanes, scan
from hotloop._prelude.masks import kept_or, mask_for
from hotloop._prelude.ordering import fmax, fmin, greatest, is_nan, least, less
from hotloop._prelude.pairwise import add, summed
from hotloop._prelude.reductions import (
    check_not_empty,
    double,
    multiply,
    squared_distance,
    start_of_sum,
    statistic,
    total_in,
)
from hotloop._prelude.scans import best_number


def _is_skipped(x: Number) -> Number:
    if is_time(x):
        unsupported("NumPy does not skip NaT in this function", "leave it out with np.isnat")
    return is_nan(x)


def _add(total: Number, x: Number) -> Number:
    return add(total, cast(0, type_of(x)) if _is_skipped(x) else x)


def _multiply(total: Number, x: Number) -> Number:
    return multiply(total, cast(1, type_of(x)) if _is_skipped(x) else x)


def _count(count: int, x: Number) -> int:
    return count + (not _is_skipped(x))


@implements("numpy.nansum")
def nansum(
    a: Elements,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Value = None,
) -> Value:
    if where is not None:
        return nansum(kept_or(a, mask_for(a, where), 0), axis, dtype, out, keepdims)
    return deliver(total_in(a, _add, dtype_or(dtype, widened(dtype_of(a))), axis, keepdims), out)


@implements("numpy.nanprod")
def nanprod(
    a: Elements,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Value = None,
) -> Value:
    if where is not None:
        return nanprod(kept_or(a, mask_for(a, where), 1), axis, dtype, out, keepdims)
    return deliver(fold(a, _multiply, start_of_sum(a, dtype, 1), axis, keepdims), out)


@implements("numpy.nancumsum")
def nancumsum(a: Elements, axis: Const = None, dtype: Type = None, out: Array = None) -> Array:
    return deliver(scan(a, _add, start_of_sum(a, dtype, 0), axis), out)


@implements("numpy.nancumprod")
def nancumprod(a: Elements, axis: Const = None, dtype: Type = None, out: Array = None) -> Array:
    return deliver(scan(a, _multiply, start_of_sum(a, dtype, 1), axis), out)


def _nan_or(number: Number, dtype: Type) -> Number:
    return cast(np.nan, dtype) if dtype.kind == "f" or dtype.kind == "c" else number


def _extreme(a: Elements, axis: Const, keepdims: Const, largest: Const) -> Value:
    check_not_empty(a, axis)
    worst = least(dtype_of(a)) if largest else greatest(dtype_of(a))
    step, start = fmax if largest else fmin, _nan_or(worst, dtype_of(a))
    if kind(a) != "array" or dtype_of(a).kind not in "iuf":
        return fold(a, step, start, axis, keepdims)
    if axis is not None or keepdims:
        return reduce_either_way(
            a,
            _largest_of_lane if largest else _smallest_of_lane,
            lambda whole, shape: fold_columns(whole, shape, step, start),
            a.dtype,
            axis,
            keepdims,
        )
    best, _ = best_number(a, largest)
    if a.dtype.kind == "f" and best == worst:
        out_of_line()
        return fold(a, step, start, None, False)
    return best


def _largest_of_lane(lane: Array) -> Number:
    return _extreme(lane, None, False, True)


def _smallest_of_lane(lane: Array) -> Number:
    return _extreme(lane, None, False, False)


@implements("numpy.nanmax")
def nanmax(a: Elements, axis: Const = None, out: Array = None, keepdims: bool = False) -> Value:
    return deliver(_extreme(a, axis, keepdims, True), out)


@implements("numpy.nanmin")
def nanmin(a: Elements, axis: Const = None, out: Array = None, keepdims: bool = False) -> Value:
    return deliver(_extreme(a, axis, keepdims, False), out)


def _first_extreme(a: Elements, largest: bool) -> int:
    """As in NumPy, NaN counts as the infinity at the other end."""
    best = least(a.dtype) if largest else greatest(a.dtype)
    found, i, has_number = 0, 0, False
    for x in a.flat:
        has_number |= not _is_skipped(x)
        if not _is_skipped(x) and (less(best, x) if largest else less(x, best)):
            best, found = x, i
        i += 1
    if not has_number:
        raise ValueError("All-NaN slice encountered")
    return found


@implements("numpy.nanargmax")
def nanargmax(a: Elements, axis: Const = None, *, keepdims: bool = False) -> Value:
    return reduce_lanes(a, lambda lane: _first_extreme(lane, True), np.int64, axis, keepdims)


@implements("numpy.nanargmin")
def nanargmin(a: Elements, axis: Const = None, *, keepdims: bool = False) -> Value:
    return reduce_lanes(a, lambda lane: _first_extreme(lane, False), np.int64, axis, keepdims)


@implements("numpy.nanmean")
def nanmean(
    a: Value,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Value = None,
) -> Value:
    if where is not None:
        floats = np.asarray(a, inexact(dtype_of(a)))
        return nanmean(kept_or(floats, mask_for(a, where), np.nan), axis, dtype, out, keepdims)
    total = total_in(a, _add, double(dtype_of(a)), axis, keepdims)
    result = total / fold(a, _count, 0, axis, keepdims)
    return deliver(statistic(result, dtype_or(dtype, inexact(dtype_of(a)))), out)


@elementwise()
def _deviation(x: Number, center: Number) -> Number:
    return 0.0 if _is_skipped(x) else squared_distance(x, center)


@implements("numpy.nanvar")
def nanvar(
    a: Value,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    ddof: Number = 0,
    keepdims: bool = False,
) -> Value:
    a = np.asarray(a)
    center = nanmean(a, axis, double(a.dtype), None, axis is not None)
    total = summed(_deviation(a, center), add, 0.0, axis, keepdims)
    freedom = fold(a, _count, 0, axis, keepdims) - ddof
    result = np.where(freedom > 0, total / freedom, np.nan)
    return deliver(statistic(result, dtype_or(dtype, real_dtype(a.dtype))), out)


@implements("numpy.nanstd")
def nanstd(
    a: Value,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    ddof: Number = 0,
    keepdims: bool = False,
) -> Value:
    return deliver(np.sqrt(nanvar(a, axis, dtype, None, ddof, keepdims)), out)
