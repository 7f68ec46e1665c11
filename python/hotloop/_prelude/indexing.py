"""Indexing by arrays of integers and by masks, and the functions that find and convert indices."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import (
    Array,
    Const,
    Elements,
    Number,
    Value,
    elementwise,
    implements,
    unchecked,
)
from hotloop._prelude.arguments import (
    as_index,
    as_tuple,
    check_cast,
    check_fits,
    checked_axis,
    deliver,
    dtype_of,
    is_integer,
    is_number,
    product,
    scalar_if_0d,
)
from hotloop._prelude.intrinsics import (
    address,
    cast,
    kind,
    layout,
    out_of_line,
    tuple_set,
    type_of,
    unsupported,
    view,
)
from hotloop._prelude.lanes import blocks, shaped


def _position(index: Number, extent: int) -> Number:
    i = np.int64(index) if kind(index) == "uint" else as_index(index)
    if kind(index) == "int" and i < 0:
        i += extent
    if np.uint64(i) >= np.uint64(extent):
        raise IndexError(f"index {index} is out of bounds for an axis with size {extent}")
    return i


@elementwise()
def _byte_offset(index: Number, extent: int, stride: int) -> Number:
    return _position(index, extent) * stride


def _byte_offsets(a: Array, indices: Value) -> Array:
    """Where each selected part of the array starts."""
    last = len(indices) - 1
    if last == 0:
        return _byte_offset(indices[0], a.shape[0], a.strides[0])
    earlier, index = _byte_offsets(a, indices[:-1]), indices[-1]
    for first, second in zip((*np.shape(earlier)[::-1], 1), (*np.shape(index)[::-1], 1)):
        if first != second and first != 1 and second != 1:
            raise IndexError("shape mismatch: indexing arrays could not be broadcast together")
    return earlier + _byte_offset(index, a.shape[last], a.strides[last])


def _part(a: Array, offset: int, indexed: Const) -> Array:
    return view(a, offset, a.shape[indexed:], a.strides[indexed:], "A")


def _check_positions(places: Array, extent: int) -> None:
    has_stray = False
    for place in places.flat:
        has_stray |= np.uint64(_wrapped(place, extent)) >= np.uint64(extent)
    if has_stray:
        out_of_line()
        _check_each(places, extent)


def _check_each(places: Array, extent: int) -> None:
    for place in places.flat:
        _position(place, extent)


def _wrapped(index: Number, extent: int) -> Number:
    i = np.int64(index)
    return i + extent if kind(index) == "int" and i < 0 else i


@elementwise()
@unchecked
def _item_at(place: Number, flat: Value) -> Number:
    """The place has been checked, but another thread may have changed it since."""
    return flat[min(np.uint64(_wrapped(place, len(flat))), np.uint64(len(flat) - 1))]


@implements("ndarray._gather")
@unchecked
def gather(a: Array, indices: Value) -> Array:
    count = len(indices)
    if a.ndim == 1 and a.dtype.kind in "biufc" and layout(indices[0]) != "F":
        # With the check apart, the loop cannot fail, and so can be fused with what reads it.
        _check_positions(indices[0], len(a))
        return _item_at(indices[0], a.flat)
    places = indices[0] if count == 1 else np.asarray(_byte_offsets(a, indices))
    result = np.empty(places.shape + a.shape[count:], a.dtype)
    flat, i = shaped(result, (result.size,)), 0
    for place in places.flat:
        if a.ndim == 1:
            flat[i] = a[_position(place, len(a))]
            i += 1
        else:
            part = a[_position(place, len(a))] if count == 1 else _part(a, place, count)
            for x in part.flat:
                flat[i] = x
                i += 1
    return result


def _spread(values: Value, shape: Value, target: Array) -> Array:
    """The values to assign, in C order, where assigning them cannot change them."""
    source = np.asarray(values)
    if source.ndim > len(shape):
        return _spread(np.squeeze(source, 0), shape, target)
    spread = np.broadcast_to(source, shape)
    if np.may_share_memory(source, target):
        return spread.flatten()
    return spread.ravel()


@unchecked
def _assign(part: Array, values: Value, start: int) -> None:
    """Fill a part of an array with a number, or with values from this position on."""
    if is_number(values):
        part[...] = values
    elif part.ndim == 0:
        part[()] = values[start]
    else:
        for i in range(len(part)):
            if part.ndim == 1:
                part[i] = values[start + i]
            else:
                _assign(part[i], values, start + i * part[i].size)


@implements("ndarray._scatter")
@unchecked
def scatter(a: Array, indices: Value, values: Value) -> None:
    count = len(indices)
    if a.ndim == 1:
        places = np.ravel(indices[0].copy() if np.may_share_memory(indices[0], a) else indices[0])
        source = values if is_number(values) else _spread(values, indices[0].shape, a)
        # As in NumPy, nothing is written unless every index is in bounds.
        for place in places:
            _position(place, len(a))
        for k in range(len(places)):
            i = np.int64(places[k])
            a[i + len(a) if i < 0 else i] = source if is_number(source) else source[k]
        return
    offsets = np.asarray(_byte_offsets(a, indices))
    source = values if is_number(values) else _spread(values, offsets.shape + a.shape[count:], a)
    start, step = 0, product(a.shape[count:])
    for offset in offsets.flat:
        _assign(_part(a, offset, count), source, start)
        start += step


def _check_mask(a: Array, mask: Elements) -> None:
    if mask.shape != a.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} cannot index an array of shape {a.shape}")


def _count(mask: Array) -> int:
    count = 0
    for x in mask.flat:
        count += bool(x)
    return count


@implements("ndarray._compress")
@unchecked
def masked(a: Array, mask: Array) -> Array:
    _check_mask(a, mask)
    if mask.ndim < a.ndim:
        return gather(a, nonzero(mask))
    flags = shaped(mask, (mask.size,))
    count = _count(flags)
    # Each element is stored, and kept or overwritten, since a branch would be mispredicted.
    result = np.empty(count + 1, a.dtype)
    i = k = 0
    for x in a.flat:
        result[min(i, count)] = x
        i += flags[k]
        k += 1
    return result[:count]


@implements("ndarray._place")
def assign_masked(a: Array, mask: Array, values: Value) -> None:
    _check_mask(a, mask)
    scatter(a, nonzero(mask), values)


def _row_length(a: Array, b: Array) -> int:
    """How many elements the last axes have, as far as they are evenly spaced in both arrays."""
    length, steps = 1, (0, 0)
    for axis in range(a.ndim - 1, -1, -1):
        strides = a.strides[axis], b.strides[axis]
        if length == 1:
            steps = strides
        elif a.shape[axis] > 1 and strides != (steps[0] * length, steps[1] * length):
            break
        length *= a.shape[axis]
    return length


@implements("ndarray._place_in_runs")
def assign_in_runs(a: Array, mask: Array, values: Value) -> None:
    """For a mask that overlaps its array. As NumPy does, this finds a run of true elements within a
    row, assigns to those, and only then reads on."""
    is_one = np.size(values) == 1
    source = np.array(values).ravel() if is_one else _spread(values, (_count(mask),), a).copy()
    width, start, taken = _row_length(a, mask), 0, 0
    while start < a.size:
        stop, end = start, (start // width + 1) * width
        while stop < end and mask[_unraveled(stop, a.shape)]:
            stop += 1
        for k in range(start, stop):
            if taken == len(source):
                raise ValueError("the assignment has changed its own mask; use a copy of the mask")
            a[_unraveled(k, a.shape)] = source[taken]
            taken += not is_one
        start = max(stop, start + 1)


@implements("numpy.flatnonzero")
@unchecked
def flatnonzero(a: Value) -> Array:
    a = np.asarray(a)
    count = _count(a)
    result = np.empty(count + 1, np.int64)
    i = k = 0
    for x in a.flat:
        result[min(i, count)] = k
        i += bool(x)
        k += 1
    return result[:count]


@implements("numpy.nonzero")
def nonzero(a: Value) -> Value:
    a = np.asarray(a)
    if a.ndim == 0:
        return unsupported("`nonzero` needs at least one dimension", "use `np.atleast_1d`")
    return _unraveled(flatnonzero(a), a.shape)


def _unraveled(flat: Value, shape: Value) -> Value:
    if len(shape) == 1:
        return (flat,)
    quotient = flat // shape[-1]
    return (*_unraveled(quotient, shape[:-1]), flat - quotient * shape[-1])


@implements("numpy.argwhere")
def argwhere(a: Value) -> Array:
    if np.ndim(a) == 0:
        return np.empty((flatnonzero(a).size, 0), np.int64)
    return np.stack(nonzero(a), 1)


@implements("numpy.unravel_index")
def unravel_index(indices: Value, shape: Value, order: str = "C") -> Value:
    extents = as_tuple(shape)
    if order == "F":
        return unravel_index(indices, extents[::-1])[::-1]
    flat = as_index(indices) if is_number(indices) else np.array(indices, np.int64)
    if np.any((flat < 0) | (flat >= product(extents))):
        raise ValueError(f"an index is out of bounds for array with size {product(extents)}")
    return _unraveled(flat, extents)


@elementwise()
def _coordinate(index: Number, extent: int) -> Number:
    if index < 0 or index >= extent:
        raise ValueError("invalid entry in coordinates array")
    return as_index(index)


@implements("numpy.ravel_multi_index")
def ravel_multi_index(multi_index: Value, dims: Value, *, order: str = "C") -> Value:
    if order == "F":
        return ravel_multi_index(multi_index[::-1], dims[::-1])
    if len(multi_index) != len(dims):
        raise ValueError("there must be one index for each dimension")
    last = _coordinate(multi_index[-1], dims[-1])
    if len(dims) == 1:
        return last
    return ravel_multi_index(multi_index[:-1], dims[:-1]) * dims[-1] + last


@elementwise("numpy.where")
def where(condition: Number, x: Number, y: Number) -> Number:
    """The compiler sends a call with one argument to `nonzero`."""
    dtype = np.result_type(type_of(x), type_of(y))
    return cast(x, dtype) if condition else cast(y, dtype)


@implements("numpy.select")
def select(condlist: Value, choicelist: Value, default: Value = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if len(condlist) == 0:
        raise ValueError("select with an empty condition list is not possible")
    if is_integer(default) and dtype_of(choicelist).kind in ("f", "c"):
        return select(condlist, choicelist, cast(default, dtype_of(choicelist)))
    if kind(condlist) == "tuple" and kind(choicelist) == "tuple":
        if len(condlist) > 1:
            default = select(condlist[1:], choicelist[1:], default)
        return where(condlist[0], choicelist[0], default)
    result = where(condlist[-1], choicelist[-1], default)
    for k in range(len(condlist) - 2, -1, -1):
        result = where(condlist[k], choicelist[k], result)
    return result


def _position_by(mode: Const, index: Number, extent: int) -> Number:
    if mode == "raise":
        return _position(index, extent)
    if mode != "wrap" and mode != "clip":
        unsupported('`mode` must be "raise", "wrap" or "clip"')
    if extent == 0:
        raise IndexError("cannot index an empty axis")
    return as_index(index) % extent if mode == "wrap" else min(max(as_index(index), 0), extent - 1)


@implements("numpy.take")
@unchecked
def take(
    a: Value, indices: Value, axis: Value = None, out: Array = None, mode: str = "raise"
) -> Value:
    if axis is None:
        return take(np.ravel(a), indices, 0, out, mode)
    a, places = np.asarray(a), np.asarray(indices)
    along = checked_axis(axis, a.ndim)
    result = np.empty(_spliced(a.shape, along, places.shape), a.dtype)
    flat, i = shaped(result, (result.size,)), 0
    if a.ndim == 1:
        for index in places.flat:
            flat[i] = a[_position_by(mode, index, len(a))]
            i += 1
        return deliver(scalar_if_0d(result), out)
    # Each position serves every block, so it is checked once.
    if a.ndim == 2 and layout(a) != "C":
        source = a[None] if along == 0 else a[:, :, None]
    else:
        source = blocks(a, along)
    positions = np.empty(places.size, np.uint64)
    if len(source) > 0:
        for j, index in enumerate(places.flat):
            positions[j] = _position_by(mode, index, source.shape[1])
    for block in source:
        if source.shape[2] == 1:
            for k in positions:
                flat[i] = block[k, 0]
                i += 1
        else:
            for k in positions:
                for x in block[k]:
                    flat[i] = x
                    i += 1
    return deliver(scalar_if_0d(result), out)


@implements("ndarray._gather_along")
def gather_along(a: Array, places: Array, axis: Const) -> Array:
    """Unlike `take`, indexing checks positions even where there is nothing to take."""
    if a.size == 0:
        for index in places.flat:
            _position(index, a.shape[axis])
    return take(a, places, axis)


def _spliced(shape: Value, axis: int, inner: Value) -> Value:
    """The shape with one axis replaced by any number of others."""
    result = (0,) * (len(shape) + len(inner) - 1)
    if len(result) > 0:
        joined = shape + inner
        for k in range(len(result)):
            if k < axis:
                source = k
            elif k < axis + len(inner):
                source = len(shape) + k - axis
            else:
                source = k - len(inner) + 1
            result = tuple_set(result, k, joined[source])
    return result


@implements("numpy.put")
def put(a: Array, ind: Value, v: Value, mode: str = "raise") -> None:
    check_fits(v, a.dtype)
    places, values = np.array(ind).ravel(), np.array(v).ravel()
    for k in range(places.size if values.size > 0 else 0):
        a[_unraveled(_position_by(mode, places[k], a.size), a.shape)] = values[k % values.size]


def _check_size(a: Array, mask: Value) -> None:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")


@implements("numpy.place")
def place(arr: Array, mask: Value, vals: Value) -> None:
    """As in NumPy, contiguous arguments are read where they lie, even if they overlap `arr`."""
    _check_size(arr, mask)
    check_fits(vals, arr.dtype)
    flags, values = np.asarray(mask, np.bool_).ravel(), np.asarray(vals, arr.dtype).ravel()
    if layout(arr) != "C" and not arr.flags.c_contiguous:
        flags, values = flags.copy(), values.copy()
    taken = 0
    for k in range(arr.size):
        if flags[k]:
            if values.size == 0:
                raise ValueError("Cannot insert from an empty array!")
            arr[_unraveled(k, arr.shape)] = values[taken]
            taken = taken + 1 if taken + 1 < values.size else 0


@implements("numpy.putmask")
def putmask(a: Array, mask: Value, values: Value) -> None:
    _check_size(a, mask)
    places = flatnonzero(mask)
    check_fits(values, a.dtype)
    if np.size(values) > 0:
        put(a, places, take(values, places, mode="wrap"))


def _is_displaced(mask: Array, a: Array) -> bool:
    """Whether the mask may overlap the array, unless it is the same or another column."""
    spread = np.broadcast_to(mask, a.shape)
    gap = abs(np.int64(address(spread)) - np.int64(address(a)))
    is_clear = spread.strides == a.strides
    for stride in a.strides:
        is_clear &= gap < max(abs(stride), 1)
    return np.may_share_memory(mask, a) and not is_clear


@implements("numpy.copyto")
def copyto(dst: Array, src: Value, *, where: Value = None) -> None:
    # A Python integer suits any integer dtype that holds it.
    if is_integer(src) and dst.dtype.kind in ("i", "u"):
        check_fits(src, dst.dtype)
    else:
        check_cast(dtype_of(src), dst.dtype)
    source = cast(src, dst.dtype) if is_number(src) else np.asarray(src, dst.dtype)
    if kind(where) == "array" and dst.dtype.kind == "b" and _is_displaced(where, dst):
        # NumPy's result then depends on the order in which it happens to visit the elements.
        raise ValueError("`where` overlaps the destination; pass a copy of it")
    dst[...] = source if where is None else np.where(where, source, dst)


@implements("numpy.compress")
def compress(condition: Value, a: Value, axis: Value = None, out: Array = None) -> Array:
    return take(a, flatnonzero(condition), axis, out)


@implements("ndarray.compress")
def compress_method(a: Array, condition: Value, axis: Value = None, out: Array = None) -> Array:
    return compress(condition, a, axis, out)


@implements("numpy.extract")
def extract(condition: Value, arr: Value) -> Array:
    return compress(condition, arr)


def _grid_along(a: Array, indices: Array, axis: int) -> Value:
    """Index arrays that take `indices` on one axis and every position on the others."""
    if indices.ndim != a.ndim:
        unsupported("`indices` and `arr` must have the same number of dimensions")
    if indices.dtype.kind not in ("i", "u"):
        unsupported("`indices` must be an array of integers")
    along = checked_axis(axis, a.ndim)
    ones = (1,) * a.ndim
    return tuple(
        np.ascontiguousarray(indices, np.int64)
        if k == along
        else np.arange(a.shape[k]).reshape(tuple_set(ones, k, a.shape[k]))
        for k in range(a.ndim)
    )


@implements("numpy.take_along_axis")
def take_along_axis(arr: Array, indices: Array, axis: Value = -1) -> Array:
    if axis is None:
        return take_along_axis(arr.ravel(), indices, 0)
    return gather(arr, _grid_along(arr, indices, axis))


@implements("numpy.put_along_axis")
def put_along_axis(arr: Array, indices: Array, values: Value, axis: int) -> None:
    check_fits(values, arr.dtype)
    scatter(arr, _grid_along(arr, indices, axis), values)


def update_at(ufunc: Value, a: Array, indices: Value, b: Value) -> None:
    """`ufunc.at`: like `a[indices] = ufunc(a[indices], b)`, but an index counts each time."""
    arrays = tuple(np.asarray(i) for i in (indices if kind(indices) == "tuple" else (indices,)))
    offsets = np.asarray(_byte_offsets(a, arrays))
    shape = a.shape[len(arrays) :]
    values = _spread(b, offsets.shape + shape, a).reshape((offsets.size, *shape))
    for k, offset in enumerate(offsets.ravel()):
        part = _part(a, offset, len(arrays))
        part[...] = ufunc(part, values[k])
