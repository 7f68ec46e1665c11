"""The methods of ufuncs of two arguments. Their default axis is the first.

The commonest are other names for NumPy's reductions. `method_of` makes all the others.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop._hotloop import CompileError
from hotloop._prelude import Array, Const, Elements, Number, Type, Value, implements
from hotloop._prelude.arguments import as_index, checked_axis, dtype_of, dtype_or
from hotloop._prelude.indexing import update_at
from hotloop._prelude.intrinsics import cast, evaluate, kind, tuple_set, type_of
from hotloop._prelude.lanes import blocks, lane_length, reduce_lanes, scan
from hotloop._prelude.ordering import greatest, least, maximum, minimum


@implements("numpy.add.reduce")
def add_reduce(
    array: Elements,
    axis: Value = 0,
    dtype: Type = None,
    *,
    keepdims: bool = False,
    where: Value = None,
) -> Value:
    return np.sum(array, axis, dtype, keepdims=keepdims, where=where)


@implements("numpy.multiply.reduce")
def multiply_reduce(
    array: Elements,
    axis: Value = 0,
    dtype: Type = None,
    *,
    keepdims: bool = False,
    where: Value = None,
) -> Value:
    return np.prod(array, axis, dtype, keepdims=keepdims, where=where)


@implements("numpy.maximum.reduce")
def maximum_reduce(array: Elements, axis: Value = 0, *, keepdims: bool = False) -> Value:
    return np.max(array, axis, keepdims=keepdims)


@implements("numpy.minimum.reduce")
def minimum_reduce(array: Elements, axis: Value = 0, *, keepdims: bool = False) -> Value:
    return np.min(array, axis, keepdims=keepdims)


@implements("numpy.logical_and.reduce")
def and_reduce(
    array: Elements, axis: Value = 0, *, keepdims: bool = False, where: Value = None
) -> Value:
    return np.all(array, axis, keepdims=keepdims, where=where)


@implements("numpy.logical_or.reduce")
def or_reduce(
    array: Elements, axis: Value = 0, *, keepdims: bool = False, where: Value = None
) -> Value:
    return np.any(array, axis, keepdims=keepdims, where=where)


@implements("numpy.add.accumulate")
def add_accumulate(array: Elements, axis: int = 0, dtype: Type = None) -> Array:
    return np.cumsum(array, axis, dtype)


@implements("numpy.multiply.accumulate")
def multiply_accumulate(array: Elements, axis: int = 0, dtype: Type = None) -> Array:
    return np.cumprod(array, axis, dtype)


@implements("numpy.maximum.accumulate")
def maximum_accumulate(array: Elements, axis: int = 0) -> Array:
    return scan(array, maximum, least(dtype_of(array)), axis)


@implements("numpy.minimum.accumulate")
def minimum_accumulate(array: Elements, axis: int = 0) -> Array:
    return scan(array, minimum, greatest(dtype_of(array)), axis)


def _folding(ufunc: np.ufunc, dtype: Any, has_several_axes: bool) -> tuple[Any, Any]:
    """While compiling, return the dtype in which NumPy reduces, and the identity or None."""
    try:
        folded = ufunc.reduce(np.ones((1, 1), dtype), None if has_several_axes else 0).dtype
    except (TypeError, ValueError) as error:
        raise CompileError(f"{ufunc.__name__} cannot reduce {dtype} in this way: {error}") from None
    return folded, None if ufunc.identity is None else ufunc.reduce(np.ones(0, dtype))


def _folded_dtype(ufunc: Value, a: Array, dtype: Type) -> Type:
    return dtype_or(dtype, evaluate(_folding, ufunc, a.dtype, False)[0])


def _step(ufunc: Value, total: Number, x: Number) -> Number:
    return cast(ufunc(total, cast(x, type_of(total))), type_of(total))


def _fold(ufunc: Value, lane: Array, start: Number, dtype: Type) -> Number:
    """Without a `start`, the lane has elements, and the first takes its place."""
    total, is_first = cast(0 if start is None else start, dtype), start is None
    for x in lane.flat:
        total, is_first = cast(x, dtype) if is_first else _step(ufunc, total, x), False
    return total


def _reduce(
    ufunc: Value, a: Array, axis: Value, dtype: Type, keepdims: Const, initial: Number
) -> Value:
    has_several_axes = a.ndim > 1 and (axis is None or (kind(axis) == "tuple" and len(axis) > 1))
    wanted = _folded_dtype(ufunc, a, dtype)
    start = evaluate(_folding, ufunc, wanted, has_several_axes)[1] if initial is None else initial
    if start is None and lane_length(a, axis) == 0:
        raise ValueError("zero-size array to a reduction that has no identity")
    return reduce_lanes(a, lambda lane: _fold(ufunc, lane, start, wanted), wanted, axis, keepdims)


def _accumulate(ufunc: Value, a: Array, axis: int, dtype: Type) -> Array:
    result = a.astype(_folded_dtype(ufunc, a, dtype), "C")
    lanes = blocks(result, checked_axis(axis, a.ndim))
    for i, k, j in np.ndindex(len(lanes), max(lanes.shape[1] - 1, 0), lanes.shape[2]):
        lanes[i, k + 1, j] = _step(ufunc, lanes[i, k, j], lanes[i, k + 1, j])
    return result


def _reduce_runs(ufunc: Value, a: Array, starts: Array, axis: int, dtype: Type) -> Array:
    along, wanted = checked_axis(axis, a.ndim), _folded_dtype(ufunc, a, dtype)
    for start in starts:
        if not 0 <= as_index(start) < a.shape[along]:
            raise IndexError(f"index {start} is out of bounds in reduceat")
    result = np.empty(tuple_set(a.shape, along, len(starts)), wanted)
    lanes, totals = blocks(a, along), blocks(result, along)
    for i, k, j in np.ndindex(totals.shape):
        start = np.int64(starts[k])
        stop = np.int64(starts[k + 1]) if k + 1 < len(starts) else a.shape[along]
        run = lanes[i, start : max(stop, start + 1), j]
        is_sum = ufunc is np.add
        totals[i, k, j] = np.sum(run, None, wanted) if is_sum else _fold(ufunc, run, None, wanted)
    return result


@functools.cache
def method_of(ufunc: np.ufunc, name: str) -> Callable[..., Any] | None:
    """Return the library function that stands for a method of a ufunc of two arguments."""

    def reduce(
        array: Value,
        axis: Value = 0,
        dtype: Type = None,
        *,
        keepdims: bool = False,
        initial: Number = None,
    ) -> Value:
        return _reduce(ufunc, np.asarray(array), axis, dtype, keepdims, initial)

    def accumulate(array: Value, axis: int = 0, dtype: Type = None) -> Array:
        return _accumulate(ufunc, np.asarray(array), axis, dtype)

    def reduceat(array: Value, indices: Value, axis: int = 0, dtype: Type = None) -> Array:
        return _reduce_runs(ufunc, np.asarray(array), np.asarray(indices), axis, dtype)

    def outer(a: Value, b: Value) -> Array:
        return ufunc(np.asarray(a)[(...,) + (None,) * np.ndim(b)], np.asarray(b))

    def at(a: Array, indices: Value, b: Value) -> None:
        update_at(ufunc, a, indices, b)

    methods: list[Callable[..., Any]] = [reduce, accumulate, reduceat, outer, at]
    return next((method for method in methods if method.__name__ == name), None)
