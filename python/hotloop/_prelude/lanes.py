"""Work along an axis. A *lane* is the run of elements that differ only in their index on it.

Arrays of every rank are brought to two or three dimensions first, so each loop is written once. A
reduction takes its array in pieces, so that an expression is computed a few rows at a time.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Type, Value, unchecked
from hotloop._prelude.arguments import (
    as_tuple,
    c_strides,
    checked_axes,
    checked_axis,
    product,
    scalar_if_0d,
    shape_of,
    without,
)
from hotloop._prelude.intrinsics import (
    cast,
    in_lanes,
    is_constant,
    kind,
    layout,
    on_threads,
    piece,
    tuple_set,
    type_of,
    unsupported,
    view,
)

#: The elements in a piece, which should fit the first cache.
_PIECE = 2048
#: The elements that are worth a task for a thread.
_PART = 8 * _PIECE
#: How many columns are reduced side by side. Their totals stay in the first cache.
STRIP = 1024


def shaped(a: Array, shape: Value) -> Array:
    """The elements in C order under another shape, which the caller knows to have their number."""
    whole = a if layout(a) == "C" else np.ascontiguousarray(a)
    return view(whole, 0, shape, c_strides(shape, a.itemsize), "C")


def run_of(a: Array, start: int, count: int) -> Array:
    """Neighbouring elements of a contiguous array. The caller knows that they exist."""
    return view(a, start * a.itemsize, (count,), (a.itemsize,), "C")


def _block_shape(shape: Value, axis: int) -> Value:
    before = after = 1
    for k in range(len(shape)):
        if k < axis:
            before *= shape[k]
        elif k > axis:
            after *= shape[k]
    return before, shape[axis], after


def blocks(a: Array, axis: int) -> Array:
    """The array in three dimensions: the axes before this one, this one, and those after it."""
    return shaped(a, _block_shape(a.shape, axis))


def in_parts(count: int, size: int, work: Value) -> None:
    """Call `work(start, stop)` in any order, to cover `count` jobs of `size` elements."""
    each = max(_PART // max(size, 1), 1)
    for part in range((count + each - 1) // each):
        on_threads()
        work(part * each, min(part * each + each, count))


def lane_length(a: Elements, axis: Value) -> Number:
    shape = shape_of(a)
    if axis is None:
        return product(shape)
    return product(tuple(shape[k] for k in checked_axes(axis, len(shape))))


def reduced_shape(shape: Value, axis: Value, keepdims: Const) -> Value:
    if axis is None:
        return (1,) * len(shape) if keepdims else ()
    if len(as_tuple(axis)) > len(shape):
        return unsupported("there are more axes to reduce than the array has")
    axes = checked_axes(axis, len(shape))
    if len(axes) == 0:
        return shape
    if len(axes) == 1:
        return tuple_set(shape, axes[0], 1) if keepdims else without(shape, axes[0])
    last = max(axes)
    rest = without(axes, axes.index(last))
    return reduced_shape(reduced_shape(shape, last, keepdims), rest, keepdims)


def rows(a: Array, axis: Value) -> Array:
    """A matrix with one contiguous row for each lane. Several axes are merged in C order."""
    shape = product(reduced_shape(a.shape, axis, True)), lane_length(a, axis)
    if axis is None or a.ndim < 2 or len(as_tuple(axis)) == 0:
        return shaped(a, shape)
    axes = checked_axes(axis, a.ndim)
    places = tuple(a.ndim - 1 - _count_above(axes, k) for k in axes)
    return shaped(np.moveaxis(a, axes, places), shape)


def _count_above(axes: Value, axis: int) -> int:
    count = 0
    for other in axes:
        count += other > axis
    return count


def from_rows(matrix: Array, shape: Value, axis: int) -> Array:
    """The inverse of `rows`, for an array that had this shape. Rows may have changed in length."""
    along = checked_axis(axis, len(shape))
    moved = shaped(matrix, (*without(shape, along), matrix.shape[1]))
    return moved if moved.ndim == 1 else np.ascontiguousarray(np.moveaxis(moved, -1, along))


def _is_last(axis: Const, ndim: Const) -> Const:
    """Whether the compiler knows that this is the last axis."""
    is_known = kind(axis) == "int" and is_constant(axis) and ndim > 0
    return is_known and (axis == -1 or axis == ndim - 1)


def reduce_lanes(a: Elements, function: Value, dtype: Type, axis: Const, keepdims: Const) -> Value:
    """Apply a function that takes the elements of one lane and gives a number."""
    if kind(a) != "array":
        return reduce_lanes(np.asarray(a), function, dtype, axis, keepdims)
    if axis is None and not keepdims:
        return cast(function(a), dtype)
    if _is_last(axis, a.ndim):
        shape = (*a.shape[:-1], 1) if keepdims else a.shape[:-1]
        result = _reduce_rows(a, function, dtype, product(shape), a.shape[-1])
    else:
        lanes, shape = rows(a, axis), reduced_shape(a.shape, axis, keepdims)
        result = _reduce_rows(lanes, function, dtype, len(lanes), lanes.shape[1])
    return scalar_if_0d(shaped(result, shape))


def _reduce_rows(a: Array, function: Value, dtype: Type, count: int, length: int) -> Array:
    """For an array whose elements, in C order, are `count` lanes."""
    result, together = np.empty(count, dtype), max(_PIECE // max(length, 1), 1)

    def reduce_part(row: int, stop: int) -> None:
        while row < stop:
            totals = run_of(result, row, min(together, stop - row))
            _reduce_each(piece(a, row * length, len(totals) * length), length, function, totals)
            row += together

    in_parts(count, length, reduce_part)
    return result


@unchecked
def _reduce_each(items: Array, length: int, function: Value, totals: Array) -> None:
    for i in range(len(totals)):
        totals[i] = function(run_of(items, i * length, length))


def fold(a: Elements, step: Value, initial: Number, axis: Const, keepdims: Const) -> Value:
    """Combine each lane from the left, in the type of `initial`, whatever the layout."""
    if kind(a) != "array":
        return fold(np.asarray(a), step, initial, axis, keepdims)
    if axis is None and not keepdims:
        total = initial
        for x in a.flat:
            total = cast(step(total, x), type_of(initial))
        return total
    return reduce_either_way(
        a,
        lambda lane: fold(lane, step, initial, None, False),
        lambda whole, shape: fold_columns(whole, shape, step, initial),
        type_of(initial),
        axis,
        keepdims,
    )


def reduce_either_way(
    a: Array, of_lane: Value, of_columns: Value, dtype: Type, axis: Const, keepdims: Const
) -> Value:
    """Like `reduce_lanes` with `of_lane`. If the lanes lie side by side, `of_columns` does the same
    job: it takes the array and the shape of its `blocks`, and reduces the second axis."""
    if axis is None or kind(axis) == "tuple" or a.ndim < 2:
        return reduce_lanes(a, of_lane, dtype, axis, keepdims)
    along = checked_axis(axis, a.ndim)
    if layout(a) == "F":
        flipped = reduce_either_way(a.T, of_lane, of_columns, dtype, ~np.int64(axis), keepdims)
        return np.ascontiguousarray(flipped.T)
    if _is_last(axis, a.ndim):
        return reduce_lanes(a, of_lane, dtype, axis, keepdims)
    before, length, after = _block_shape(a.shape, along)
    shape = tuple_set(a.shape, along, 1) if keepdims else without(a.shape, along)
    if not is_constant(axis) and after == 1:
        return shaped(_reduce_rows(a, of_lane, dtype, before, length), shape)
    return shaped(of_columns(a, (before, length, after)), shape)


@unchecked
def fold_columns(a: Array, shape: Value, step: Value, initial: Number) -> Array:
    before, length, after = shape
    result = np.empty((before, after), type_of(initial))
    strips, together = (after + STRIP - 1) // STRIP, 1 if after > STRIP else _PIECE // max(after, 1)

    def fold_part(job: int, stop: int) -> None:
        while job < stop:
            i, first = job // strips, job % strips * STRIP
            totals, row = run_of(result, i * after + first, min(after - first, STRIP)), 0
            totals[:] = initial
            while row < length:
                start, count = (i * length + row) * after + first, min(together, length - row)
                _fold_rows(totals, piece(a, start, count * len(totals)), count, step)
                row += count
            job += 1

    in_parts(before * strips, length * min(after, STRIP), fold_part)
    return result


@unchecked
def _fold_rows(totals: Array, items: Array, count: int, step: Value) -> None:
    for row in range(count):
        line = run_of(items, row * len(totals), len(totals))
        for j in range(len(totals)):
            in_lanes()
            totals[j] = step(totals[j], line[j])


@unchecked
def scan(a: Elements, step: Value, initial: Number, axis: Value) -> Array:
    """Like `fold`, but keep every partial result."""
    if kind(a) != "array":
        return scan(np.asarray(a), step, initial, axis)
    if axis is not None and a.ndim > 1:
        scanned = _scan_blocks(blocks(a, checked_axis(axis, a.ndim)), step, initial)
        return shaped(scanned, a.shape)
    if axis is not None:
        checked_axis(axis, 1)
    result = np.empty(a.size, type_of(initial))
    total, i = initial, 0
    for x in a.flat:
        total = cast(step(total, x), type_of(initial))
        result[i] = total
        i += 1
    return result


@unchecked
def _scan_blocks(a: Array, step: Value, initial: Number) -> Array:
    before, length, after = a.shape
    result = np.empty(a.shape, type_of(initial))
    for i in range(before if length > 0 else 0):
        for j in range(after):
            result[i, 0, j] = step(initial, a[i, 0, j])
        for k in range(1, length):
            for j in range(after):
                result[i, k, j] = step(result[i, k - 1, j], a[i, k, j])
    return result
