"""Views that repeat, reverse or reinterpret an array's memory."""

from __future__ import annotations

import numpy as np

from hotloop import config
from hotloop._prelude import Array, Const, Number, Type, Value, implements
from hotloop._prelude.arguments import as_offset, as_tuple, c_strides, checked_axes, checked_axis
from hotloop._prelude.intrinsics import (
    address,
    allocation,
    kind,
    layout,
    tuple_set,
    unsupported,
    view,
)


def _check_extents(shape: Value) -> None:
    estimate = 1.0
    for extent in shape:
        if extent < 0:
            raise ValueError("negative dimensions are not allowed")
        estimate *= max(extent, 1)
    if estimate >= 2.0**63:
        raise ValueError("array is too big")


def _common_extent(first: int, second: int) -> int:
    if first != second and first != 1 and second != 1:
        raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
    return second if first == 1 else first


@implements("numpy.broadcast_shapes")
def broadcast_shapes(*args: Value) -> Value:
    if len(args) == 0:
        return ()
    first = as_tuple(args[0])
    _check_extents(first)
    if len(args) == 1:
        return first
    rest = broadcast_shapes(*args[1:])
    left = (1,) * (len(rest) - len(first)) + first
    right = (1,) * (len(first) - len(rest)) + rest
    return tuple(_common_extent(left[k], right[k]) for k in range(len(left)))


def _stretched(extent: int, stride: int, wanted: int) -> int:
    if extent != wanted and extent != 1:
        raise ValueError(f"could not broadcast an axis of length {extent} to length {wanted}")
    return stride if extent == wanted else 0


@implements("numpy.broadcast_to")
def broadcast_to(array: Value, shape: Value) -> Array:
    a, wanted = np.asarray(array), as_tuple(shape)
    extra = len(wanted) - a.ndim
    if extra < 0:
        return unsupported("cannot broadcast an array to fewer dimensions")
    _check_extents(wanted)
    own = tuple(_stretched(a.shape[k], a.strides[k], wanted[extra + k]) for k in range(a.ndim))
    return view(a, 0, wanted, (0,) * extra + own, "A", a.dtype, False)


@implements("numpy.broadcast_arrays")
def broadcast_arrays(*args: Value) -> Value:
    shape = broadcast_shapes(*tuple(np.shape(a) for a in args))
    return tuple(broadcast_to(a, shape) for a in args)


@implements("numpy.flip")
def flip(m: Value, axis: Value = None) -> Array:
    a = np.asarray(m)
    if axis is None:
        return a[(slice(None, None, -1),) * a.ndim]
    offset, strides = 0, a.strides
    for k in checked_axes(axis, a.ndim):
        offset += max(a.shape[k] - 1, 0) * strides[k]
        strides = tuple_set(strides, k, -strides[k])
    return view(a, offset, a.shape, strides, "A")


@implements("numpy.flipud")
def flipud(m: Value) -> Array:
    return np.asarray(m)[::-1]


@implements("numpy.fliplr")
def fliplr(m: Value) -> Array:
    return np.asarray(m)[:, ::-1]


@implements("numpy.rot90")
def rot90(m: Array, k: int = 1, axes: Value = (0, 1)) -> Array:
    first, second = checked_axes(axes, m.ndim)
    if k % 4 == 1:
        return np.swapaxes(flip(m, second), first, second)
    if k % 4 == 2:
        return flip(m, axes)
    if k % 4 == 3:
        return flip(np.swapaxes(m, first, second), second)
    return m


@implements("numpy.diagonal")
def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    if np.ndim(a) < 2:
        return unsupported("a diagonal needs an array of at least two dimensions")
    b = np.moveaxis(np.asarray(a), (axis1, axis2), (-2, -1))
    corner = b[..., max(-as_offset(offset), 0) :, max(as_offset(offset), 0) :]
    shape = (*corner.shape[:-2], min(corner.shape[-2], corner.shape[-1]))
    strides = (*corner.strides[:-2], corner.strides[-2] + corner.strides[-1])
    return view(corner, 0, shape, strides, "A", b.dtype, False)


@implements("ndarray.view")
def reinterpreted(a: Array, dtype: Type = None) -> Array:
    if dtype is None:
        return a
    itemsize = np.dtype(dtype).itemsize
    if itemsize == a.itemsize:
        return view(a, 0, a.shape, a.strides, layout(a), np.dtype(dtype))
    if a.ndim == 0:
        raise ValueError("the dtype of a 0-d array can change only to one of the same size")
    if a.strides[-1] != a.itemsize and a.shape[-1] != 1 and a.size != 0:
        raise ValueError("to change to a dtype of another size, the last axis must be contiguous")
    length = a.shape[-1] * a.itemsize
    if length % itemsize != 0:
        raise ValueError("the size of the new dtype must divide the bytes of the last axis")
    shape, strides = (*a.shape[:-1], length // itemsize), (*a.strides[:-1], itemsize)
    return view(a, 0, shape, strides, "C" if layout(a) == "C" else "A", np.dtype(dtype))


@implements("numpy.lib.stride_tricks.as_strided")
def as_strided(
    x: Array, shape: Value = None, strides: Value = None, *, writeable: Const = True
) -> Array:
    if strides is None:
        if shape is None:
            return x
        return as_strided(x, shape, c_strides(as_tuple(shape), x.itemsize), writeable=writeable)
    extents, steps = as_tuple(x.shape if shape is None else shape), as_tuple(strides)
    if len(extents) != len(steps):
        return unsupported("`shape` and `strides` must have the same length")
    _check_extents(extents)
    if config.BOUNDSCHECK is None or config.BOUNDSCHECK:
        _check_within(view(x, 0, extents, steps, "A"), x)
    if writeable:
        return view(x, 0, extents, steps, "A")
    return view(x, 0, extents, steps, "A", x.dtype, False)


def _check_within(strided: Array, x: Array) -> None:
    """What lies around `x` is known only if compiled code has allocated it."""
    if strided.size == 0:
        return
    low, high = _bounds(strided[..., None])
    first, last = allocation(x)
    if first == last and x.size > 0:
        first, last = _bounds(x[..., None])
    # The estimate shows whether the exact bounds have wrapped around.
    estimate = 0.0
    for k in range(strided.ndim):
        estimate += abs(np.float64(strided.shape[k] - 1) * strided.strides[k])
    if estimate >= 2.0**62 or low < first or high > last:
        raise ValueError(
            "as_strided would reach outside the memory of its array: "
            "pass it the whole array, and slice the result"
        )


@implements("numpy.lib.stride_tricks.sliding_window_view")
def sliding_window_view(
    x: Array, window_shape: Value, axis: Value = None, *, writeable: Const = False
) -> Array:
    windows = as_tuple(window_shape)
    if axis is None:
        axes = tuple(k for k in range(x.ndim))
    else:
        axes = tuple(checked_axis(k, x.ndim) for k in as_tuple(axis))
    if len(axes) != len(windows):
        return unsupported("`window_shape` must have one item for each axis")
    shape = x.shape
    for k in range(len(axes)):
        if windows[k] > shape[axes[k]]:
            raise ValueError("window shape cannot be larger than input array shape")
        shape = tuple_set(shape, axes[k], shape[axes[k]] - windows[k] + 1)
    strides = x.strides + tuple(x.strides[k] for k in axes)
    return as_strided(x, shape + windows, strides, writeable=writeable)


def _bounds(a: Array) -> Value:
    low = high = np.int64(address(a))
    for k in range(a.ndim):
        reach = (a.shape[k] - 1) * a.strides[k]
        low += min(reach, 0)
        high += max(reach, 0)
    return low, high + a.itemsize


@implements("numpy.may_share_memory")
def may_share_memory(a: Value, b: Value) -> Number:
    if kind(a) != "array" or kind(b) != "array":
        return False
    a_low, a_high = _bounds(a[..., None])
    b_low, b_high = _bounds(b[..., None])
    return a_low < b_high and b_low < a_high and a.size > 0 and b.size > 0
