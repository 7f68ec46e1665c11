"""Sums, extremes, means and truth tests, of a whole array or along axes.

Floats are summed in pairs, and all else is combined from the left. Both take the elements in C
order, so no result depends on the layout.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Type, Value, elementwise, implements
from hotloop._prelude.arguments import (
    check_fits,
    deliver,
    dtype_of,
    dtype_or,
    inexact,
    is_integer,
    real_dtype,
    widened,
)
from hotloop._prelude.intrinsics import cast, kind, out_of_line, type_of, unsupported
from hotloop._prelude.lanes import (
    fold,
    fold_columns,
    lane_length,
    reduce_either_way,
    reduce_lanes,
    scan,
)
from hotloop._prelude.masks import count_kept, kept_or, mask_for
from hotloop._prelude.ordering import greatest, is_nan, least, maximum, minimum
from hotloop._prelude.pairwise import add, summed
from hotloop._prelude.positions import largest_in_columns, smallest_in_columns
from hotloop._prelude.scans import best_number, first_extreme, has_truth


def multiply(total: Number, x: Number) -> Number:
    return total * cast(x, type_of(total))


def start_of_sum(a: Elements, dtype: Type, value: Number) -> Number:
    total = dtype_or(dtype, widened(dtype_of(a)))
    check_fits(value, total)
    return cast(value, total)


def converted(result: Value, dtype: Type) -> Value:
    return np.asarray(result, dtype) if kind(result) == "array" else cast(result, dtype)


def _computable(dtype: Type) -> Type:
    """16-bit floats are summed as `float32`, as in NumPy."""
    return np.dtype(np.float32) if dtype.kind == "f" and dtype.itemsize < 4 else dtype


def total_in(a: Elements, step: Value, dtype: Type, axis: Const, keepdims: Const) -> Value:
    return converted(summed(a, step, cast(0, _computable(dtype)), axis, keepdims), dtype)


@implements("numpy.sum")
def sum(
    a: Elements,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Number = None,
    where: Value = None,
) -> Value:
    if where is not None:
        return sum(kept_or(a, mask_for(a, where), 0), axis, dtype, out, keepdims, initial)
    total = total_in(a, add, dtype_or(dtype, widened(dtype_of(a))), axis, keepdims)
    if initial is not None:
        total = converted(start_of_sum(a, dtype, initial) + total, dtype_of(total))
    return deliver(total, out)


@implements("numpy.prod")
def prod(
    a: Elements,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Number = 1,
    where: Value = None,
) -> Value:
    if where is not None:
        return prod(kept_or(a, mask_for(a, where), 1), axis, dtype, out, keepdims, initial)
    return deliver(fold(a, multiply, start_of_sum(a, dtype, initial), axis, keepdims), out)


@implements("numpy.cumsum")
def cumsum(a: Elements, axis: Const = None, dtype: Type = None, out: Array = None) -> Array:
    return deliver(scan(a, add, start_of_sum(a, dtype, 0), axis), out)


@implements("numpy.cumprod")
def cumprod(a: Elements, axis: Const = None, dtype: Type = None, out: Array = None) -> Array:
    return deliver(scan(a, multiply, start_of_sum(a, dtype, 1), axis), out)


def check_not_empty(a: Elements, axis: Const) -> None:
    if lane_length(a, axis) == 0:
        raise ValueError("zero-size array to a reduction that has no identity")


def _extreme(a: Elements, axis: Const, keepdims: Const, initial: Number, largest: Const) -> Value:
    if initial is None:
        check_not_empty(a, axis)
        start = least(dtype_of(a)) if largest else greatest(dtype_of(a))
    else:
        check_fits(initial, dtype_of(a))
        start = cast(initial, dtype_of(a))
    step = maximum if largest else minimum
    if kind(a) != "array" or initial is not None:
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
    best, has_nan = best_number(a, largest)
    if has_nan:
        out_of_line()
        for x in a.flat:
            if is_nan(x):
                return x
    return best


def _extreme_of_lane(lane: Array, step: Value, start: Number, largest: Const) -> Number:
    """What `fold` gives. Only NaN and the zeros of either sign depend on the order."""
    if lane.dtype.kind in "biuf":
        best, has_nan = best_number(lane, largest)
        if lane.dtype.kind != "f" or not (has_nan or best == 0):
            return best
    return fold(lane, step, start, None, False)


def _largest_of_lane(lane: Array) -> Number:
    return _extreme_of_lane(lane, maximum, least(lane.dtype), True)


def _smallest_of_lane(lane: Array) -> Number:
    return _extreme_of_lane(lane, minimum, greatest(lane.dtype), False)


def _needed(initial: Number) -> Number:
    if initial is None:
        return unsupported("with `where`, a maximum or a minimum needs `initial`")
    return initial


@implements("numpy.max", "numpy.amax")
def amax(
    a: Elements,
    axis: Const = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Number = None,
    where: Value = None,
) -> Value:
    if where is not None:
        return amax(kept_or(a, mask_for(a, where), _needed(initial)), axis, out, keepdims, initial)
    return deliver(_extreme(a, axis, keepdims, initial, True), out)


@implements("numpy.min", "numpy.amin")
def amin(
    a: Elements,
    axis: Const = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Number = None,
    where: Value = None,
) -> Value:
    if where is not None:
        return amin(kept_or(a, mask_for(a, where), _needed(initial)), axis, out, keepdims, initial)
    return deliver(_extreme(a, axis, keepdims, initial, False), out)


@implements("numpy.ptp")
def ptp(a: Value, axis: Const = None, out: Array = None, keepdims: bool = False) -> Value:
    return deliver(np.subtract(amax(a, axis, None, keepdims), amin(a, axis, None, keepdims)), out)


def _first_largest(a: Elements) -> int:
    return first_extreme(a, True)


def _first_smallest(a: Elements) -> int:
    return first_extreme(a, False)


def _positions(a: Elements, axis: Const, keepdims: Const, largest: Const) -> Value:
    of_lane = _first_largest if largest else _first_smallest
    if kind(a) != "array" or axis is None or a.dtype.kind not in "biuf":
        return reduce_lanes(a, of_lane, np.int64, axis, keepdims)
    of_columns = largest_in_columns if largest else smallest_in_columns
    return reduce_either_way(a, of_lane, of_columns, np.int64, axis, keepdims)


@implements("numpy.argmax")
def argmax(a: Elements, axis: Const = None, out: Array = None, *, keepdims: bool = False) -> Value:
    if lane_length(a, axis) == 0:
        raise ValueError("attempt to get argmax of an empty sequence")
    return deliver(_positions(a, axis, keepdims, True), out)


@implements("numpy.argmin")
def argmin(a: Elements, axis: Const = None, out: Array = None, *, keepdims: bool = False) -> Value:
    if lane_length(a, axis) == 0:
        raise ValueError("attempt to get argmin of an empty sequence")
    return deliver(_positions(a, axis, keepdims, False), out)


def _or(found: Number, x: Number) -> Number:
    return found | bool(x)


def _and(holds: Number, x: Number) -> Number:
    return holds & bool(x)


def _truths(
    a: Elements, of_lane: Value, step: Value, start: Const, axis: Const, keepdims: Const
) -> Value:
    if kind(a) != "array" or axis is None:
        return reduce_lanes(a, of_lane, np.bool_, axis, keepdims)
    return reduce_either_way(
        a,
        of_lane,
        lambda whole, shape: fold_columns(whole, shape, step, start),
        np.bool_,
        axis,
        keepdims,
    )


def _has_true(a: Elements) -> bool:
    return has_truth(a, True)


def _has_no_false(a: Elements) -> bool:
    return not has_truth(a, False)


@implements("numpy.any")
def any_true(
    a: Elements,
    axis: Const = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Value = None,
) -> Value:
    if where is not None:
        return any_true(kept_or(a, mask_for(a, where), False), axis, out, keepdims)
    return deliver(_truths(a, _has_true, _or, False, axis, keepdims), out)


@implements("numpy.all")
def all_true(
    a: Elements,
    axis: Const = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Value = None,
) -> Value:
    if where is not None:
        return all_true(kept_or(a, mask_for(a, where), True), axis, out, keepdims)
    return deliver(_truths(a, _has_no_false, _and, True, axis, keepdims), out)


@implements("ndarray.__contains__")
def contains(a: Elements, value: Value) -> bool:
    is_weak = is_integer(value) and a.dtype.kind == "f"
    return _has_true(a == (cast(value, a.dtype) if is_weak else value))


def _count_true(count: int, x: Number) -> Number:
    return count + bool(x)


@implements("numpy.count_nonzero")
def count_nonzero(a: Elements, axis: Const = None, *, keepdims: bool = False) -> Value:
    return fold(a, _count_true, 0, axis, keepdims)


def double(dtype: Type) -> Type:
    """The dtype in which moments are summed."""
    return np.result_type(dtype, np.float64)


def statistic(result: Value, dtype: Type) -> Value:
    """Arrays take NumPy's dtype. A single number stays in double precision, as in Numba."""
    return np.asarray(result, dtype) if kind(result) == "array" else result


def _count(a: Elements, where: Value, axis: Const, keepdims: Const) -> Value:
    return lane_length(a, axis) if where is None else count_kept(a, where, axis, keepdims)


@implements("numpy.mean")
def mean(
    a: Elements,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Value = None,
) -> Value:
    dtype = dtype_or(dtype, inexact(dtype_of(a)))
    total = sum(a, axis, _computable(dtype), None, keepdims, None, where)
    return deliver(converted(total / np.float64(_count(a, where, axis, keepdims)), dtype), out)


@elementwise()
def squared_distance(x: Number, center: Number) -> Number:
    d = x - center
    return d.real * d.real + d.imag * d.imag if kind(d) == "complex" else d * d


def _center_dtype(a: Array, dtype: Type) -> Type:
    return np.result_type(inexact(a.dtype), dtype_or(dtype, a.dtype))


@implements("numpy.var")
def var(
    a: Value,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    ddof: Number = 0,
    keepdims: bool = False,
    *,
    where: Value = None,
) -> Value:
    a = np.asarray(a)
    center = mean(
        a, axis, _computable(_center_dtype(a, dtype)), None, axis is not None, where=where
    )
    total = sum(squared_distance(a, center), axis, np.float64, None, keepdims, None, where)
    result = total / np.maximum(_count(a, where, axis, keepdims) - ddof, 0)
    return deliver(statistic(result, dtype_or(dtype, real_dtype(a.dtype))), out)


@implements("numpy.std")
def std(
    a: Value,
    axis: Const = None,
    dtype: Type = None,
    out: Array = None,
    ddof: Number = 0,
    keepdims: bool = False,
    *,
    where: Value = None,
) -> Value:
    return deliver(np.sqrt(var(a, axis, dtype, None, ddof, keepdims, where=where)), out)


@implements("numpy.average")
def average(
    a: Value,
    axis: Const = None,
    weights: Value = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Value:
    a = np.asarray(a)
    if weights is None:
        result = mean(a, axis, None, None, keepdims)
        scale = converted(np.isnan(result) * 0 + lane_length(a, axis), inexact(a.dtype))
    else:
        spread = _weights_for(a, np.asarray(weights), axis)
        dtype = inexact(np.result_type(a.dtype, spread.dtype))
        scale = sum(spread, axis, dtype, None, keepdims)
        if any_true(scale == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = sum(np.asarray(a, dtype) * spread, axis, dtype, None, keepdims) / scale
    if returned:
        return result, scale
    return result


def _weights_for(a: Array, weights: Array, axis: Const) -> Array:
    if weights.ndim == a.ndim:
        if weights.shape != a.shape:
            raise TypeError("`a` and `weights` must have the same shape, or `weights` one axis")
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != (lane_length(a, axis),):
        raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
    return np.moveaxis(np.broadcast_to(weights, np.moveaxis(a, axis, -1).shape), -1, axis)
