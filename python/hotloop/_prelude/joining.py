"""Joining, splitting, repeating and padding arrays."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Type, Value, implements, unchecked
from hotloop._prelude.arguments import (
    as_index,
    as_tuple,
    check_cast,
    check_fits,
    checked_axis,
    dtype_of,
    dtype_or,
    is_integer,
    is_number,
    shape_of,
)
from hotloop._prelude.intrinsics import kind, layout, tuple_set, unsupported, view
from hotloop._prelude.lanes import blocks


def _section(a: Array, axis: int, start: int, length: int) -> Array:
    """A part of one axis. The caller has checked that it exists."""
    shape = tuple_set(a.shape, axis, length)
    return view(a, start * a.strides[axis], shape, a.strides, layout(a) if a.ndim == 1 else "A")


@unchecked
def _copy(target: Array, source: Array) -> None:
    """Between arrays of one shape that do not overlap."""
    if source.ndim == 2 and source.shape[1] == 1:
        _copy(target[:, 0], source[:, 0])
        return
    for i in range(len(source)):
        if source.ndim == 1:
            target[i] = source[i]
        else:
            _copy(target[i], source[i])


def _each(arrays: Value, convert: Value) -> Value:
    if kind(arrays) == "tuple":
        return tuple(convert(a) for a in arrays)
    return [convert(a) for a in arrays]


@implements("numpy.concatenate", "numpy.concat")
def concatenate(arrays: Value, axis: Value = 0, out: Array = None, *, dtype: Type = None) -> Array:
    if axis is None:
        return concatenate(_each(arrays, np.ravel), 0, out, dtype=dtype)
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    first = shape_of(arrays[0])
    if len(first) == 0:
        return unsupported("zero-dimensional arrays cannot be concatenated")
    along, total = checked_axis(axis, len(first)), 0
    for a in arrays:
        shape = shape_of(a)
        if len(shape) != len(first):
            unsupported("all the input arrays must have the same number of dimensions")
        if len(shape) > 1 and tuple_set(shape, along, first[along]) != first:
            raise ValueError(f"cannot join shapes {first} and {shape} along axis {along}")
        total += shape[along]
        if total < 0:
            raise ValueError("array is too big")
        if dtype is not None:
            check_cast(dtype_of(a), np.dtype(dtype))
    if out is not None:
        return _join_into(out, arrays, along, tuple_set(first, along, total))
    result = np.empty(tuple_set(first, along, total), dtype_or(dtype, dtype_of(arrays)))
    start = 0
    for a in arrays:
        part = np.asarray(a)
        _copy(_section(result, along, start, part.shape[along]), part)
        start += part.shape[along]
    return result


def _join_into(out: Array, arrays: Value, axis: int, shape: Value) -> Array:
    """As in NumPy, each part is read after those before it have been written."""
    if out.ndim != len(shape) or out.shape != shape:
        raise ValueError("`out` does not have the shape of the result")
    start = 0
    for a in arrays:
        part = np.asarray(a)
        check_cast(part.dtype, out.dtype)
        _section(out, axis, start, part.shape[axis])[...] = part
        start += part.shape[axis]
    return out


@implements("numpy.stack")
def stack(arrays: Value, axis: int = 0, out: Array = None, *, dtype: Type = None) -> Array:
    return concatenate(_each(arrays, lambda a: np.expand_dims(a, axis)), axis, out, dtype=dtype)


@implements("numpy.hstack")
def hstack(tup: Value, *, dtype: Type = None) -> Array:
    arrays = _each(tup, np.atleast_1d)
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1, dtype=dtype)


@implements("numpy.vstack", "numpy.row_stack")
def vstack(tup: Value, *, dtype: Type = None) -> Array:
    return concatenate(_each(tup, np.atleast_2d), 0, dtype=dtype)


@implements("numpy.dstack")
def dstack(tup: Value) -> Array:
    return concatenate(_each(tup, np.atleast_3d), 2)


def _as_columns(a: Value) -> Array:
    return np.atleast_2d(a).T if np.ndim(a) < 2 else np.asarray(a)


@implements("numpy.column_stack")
def column_stack(tup: Value) -> Array:
    return concatenate(_each(tup, _as_columns), 1)


@implements("numpy.append")
def append(arr: Value, values: Value, axis: Value = None) -> Array:
    return concatenate((arr, values), axis)


def _between(a: Array, axis: int, start: int, stop: int) -> Array:
    """A part of one axis, with the rules of a slice."""
    extent = a.shape[axis]
    first = max(start + extent, 0) if start < 0 else min(start, extent)
    last = max(stop + extent, 0) if stop < 0 else min(stop, extent)
    return _section(a, axis, first, max(last - first, 0))


@implements("numpy.array_split")
def array_split(ary: Array, indices_or_sections: Value, axis: int = 0) -> Value:
    ary = np.asarray(ary)
    along = checked_axis(axis, ary.ndim)
    if is_integer(indices_or_sections):
        count = as_index(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = ary.shape[along] // count, ary.shape[along] % count
        cuts = [k * each + min(k, extra) for k in range(count)]
    else:
        cuts = [0] + [as_index(cut) for cut in indices_or_sections]
    cuts.append(ary.shape[along])
    return [_between(ary, along, cuts[k], cuts[k + 1]) for k in range(len(cuts) - 1)]


@implements("numpy.split")
def split(ary: Array, indices_or_sections: Value, axis: int = 0) -> Value:
    parts = array_split(ary, indices_or_sections, axis)
    if is_integer(indices_or_sections) and np.shape(ary)[axis] % len(parts) != 0:
        raise ValueError("array split does not result in an equal division")
    return parts


@implements("numpy.vsplit")
def vsplit(ary: Array, indices_or_sections: Value) -> Value:
    return split(ary, indices_or_sections, 0)


@implements("numpy.hsplit")
def hsplit(ary: Array, indices_or_sections: Value) -> Value:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements("numpy.dsplit")
def dsplit(ary: Array, indices_or_sections: Value) -> Value:
    return split(ary, indices_or_sections, 2)


def _positions(obj: Value, extent: int) -> Array:
    if kind(obj) == "slice":
        return np.arange(extent)[obj]
    if dtype_of(obj).kind == "b":
        return np.flatnonzero(obj)
    return np.ravel(obj)


@implements("numpy.delete")
def delete(arr: Value, obj: Value, axis: Value = None) -> Array:
    if axis is None:
        return delete(np.ravel(arr), obj, 0)
    extent = arr.shape[checked_axis(axis, arr.ndim)]
    if kind(obj) != "slice" and dtype_of(obj).kind == "b" and np.shape(obj) != (extent,):
        raise ValueError("a mask for `delete` must be as long as the axis")
    kept = np.ones(extent, np.bool_)
    for i in _positions(obj, extent):
        kept[i] = False
    return np.compress(kept, arr, axis)


@implements("numpy.insert")
def insert(arr: Value, obj: Value, values: Value, axis: Value = None) -> Array:
    if axis is None:
        return insert(np.ravel(arr), obj, values, 0)
    along = checked_axis(axis, arr.ndim)
    extent = arr.shape[along]
    given = _positions(obj, extent)
    places = np.empty(len(given), np.int64)
    for k, place in enumerate(given):
        if place < -extent or place > extent:
            raise IndexError(f"index {place} is out of bounds for axis {along} with size {extent}")
        places[k] = as_index(place) + extent if place < 0 else as_index(place)
    check_fits(values, arr.dtype)
    new = np.array(values, arr.dtype, ndmin=arr.ndim)
    if is_number(obj):
        new = np.moveaxis(new, 0, along)
    if places.size == 1:
        places = np.full(new.shape[along], places[0])
    new = np.broadcast_to(new, tuple_set(arr.shape, along, places.size))
    # A new item goes before the old one at its place, and after earlier new ones there.
    order = np.argsort(concatenate((places, np.arange(extent))))
    return np.take(concatenate((new, arr), along), order, along)


@implements("numpy.repeat")
def repeat(a: Value, repeats: Value, axis: Value = None) -> Array:
    if axis is None:
        return repeat(np.ravel(a), repeats, 0)
    along = checked_axis(axis, a.ndim)
    source = blocks(a, along)
    counts = np.broadcast_to(repeats, source.shape[1])
    total = 0
    for count in counts:
        total += as_index(count)
        if count < 0 or total < 0:
            raise ValueError("repeats may not contain negative values")
    result = np.empty(tuple_set(a.shape, along, total), a.dtype)
    _repeat_rows(source, counts, result.ravel())
    return result


@unchecked
def _repeat_rows(source: Array, counts: Array, flat: Array) -> None:
    i = 0
    for block in source:
        for k in range(len(block)):
            stop = i + as_index(counts[k]) * block.shape[1]
            while block.shape[1] == 1 and i < stop:
                flat[i] = block[k, 0]
                i += 1
            while i < stop:
                for x in block[k]:
                    flat[i] = x
                    i += 1


def _interleaved(first: Value, second: Value) -> Value:
    if len(first) == 0:
        return ()
    return (first[0], second[0], *_interleaved(first[1:], second[1:]))


@implements("numpy.tile")
def tile(A: Value, reps: Value) -> Array:
    a = np.array(A, copy=False, ndmin=len(as_tuple(reps)))
    counts = (1,) * (a.ndim - len(as_tuple(reps))) + as_tuple(reps)
    strides = _interleaved((0,) * a.ndim, a.strides)
    tiles = view(a, 0, _interleaved(counts, a.shape), strides, "A").copy()
    return tiles.reshape(tuple(counts[k] * a.shape[k] for k in range(a.ndim)))


@implements("numpy.resize")
def resize(a: Value, new_shape: Value) -> Array:
    source = np.ravel(a)
    result = np.zeros(new_shape, source.dtype)
    flat = result.ravel()
    for i in range(flat.size if source.size > 0 else 0):
        flat[i] = source[i % source.size]
    return result


@implements("numpy.roll")
def roll(a: Value, shift: Value, axis: Value = None) -> Array:
    a = np.asarray(a)
    if axis is None:
        return roll(a.ravel(), np.sum(shift), 0).reshape(a.shape)
    if kind(shift) == "tuple" or kind(axis) == "tuple":
        shifts, axes = np.broadcast_arrays(shift, axis)
        rolled = a.copy()
        for k in range(len(axes)):
            rolled = roll(rolled, shifts[k], axes[k])
        return rolled
    along = checked_axis(axis, a.ndim)
    extent = a.shape[along]
    moved = as_index(shift) % max(extent, 1)
    result = np.empty(a.shape, a.dtype)
    _copy(_section(result, along, moved, extent - moved), _section(a, along, 0, extent - moved))
    _copy(_section(result, along, 0, moved), _section(a, along, extent - moved, moved))
    return result


def _source_of(i: int, extent: int, mode: Const) -> Value:
    """The index that padding copies to position `i`."""
    if mode == "edge":
        return min(max(i, 0), extent - 1)
    if mode == "wrap":
        return i % extent
    if mode == "reflect":
        period = max(2 * extent - 2, 1)
        return min(i % period, period - i % period)
    if mode == "symmetric":
        return min(i % (2 * extent), 2 * extent - 1 - i % (2 * extent))
    return unsupported('`mode` must be "constant", "edge", "wrap", "reflect" or "symmetric"')


@implements("numpy.pad")
def pad(
    array: Value, pad_width: Value, mode: str = "constant", *, constant_values: Value = 0
) -> Array:
    result = np.array(array, order="C")
    widths = np.broadcast_to(pad_width, (result.ndim, 2))
    values = np.broadcast_to(constant_values, (result.ndim, 2))
    for axis in range(result.ndim):
        before, after = as_index(widths[axis, 0]), as_index(widths[axis, 1])
        extent = result.shape[axis]
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
        if mode == "constant":
            if values.dtype.kind == "f":
                check_fits((values[axis, 0], values[axis, 1]), result.dtype)
            head = np.full(tuple_set(result.shape, axis, before), values[axis, 0], result.dtype)
            tail = np.full(tuple_set(result.shape, axis, after), values[axis, 1], result.dtype)
            result = concatenate((head, result, tail), axis)
        elif before + after > 0:
            if extent == 0:
                raise ValueError(f"can't extend empty axis {axis} except with a constant")
            sources = [_source_of(i, extent, mode) for i in range(-before, extent + after)]
            result = np.take(result, sources, axis)
    return result


@implements("numpy.trim_zeros")
def trim_zeros(filt: Value, trim: str = "fb") -> Value:
    if trim not in ("f", "b", "fb", "bf", "F", "B", "FB", "BF"):
        raise ValueError("unexpected character(s) in `trim`")
    start, stop = 0, len(filt)
    while trim not in ("b", "B") and start < stop and not filt[start]:
        start += 1
    while trim not in ("f", "F") and start < stop and not filt[stop - 1]:
        stop -= 1
    return filt[start:stop]
