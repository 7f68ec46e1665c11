"""Changes of shape and of the order of axes. They give views wherever NumPy does."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Value, implements
from hotloop._prelude.arguments import (
    as_tuple,
    c_strides,
    checked_axes,
    checked_axis,
    dtype_of,
    is_number,
    is_text,
    is_time,
    shape_of,
    with_inserted,
    without,
)
from hotloop._prelude.intrinsics import (
    element_views,
    kind,
    layout,
    new_list,
    tuple_set,
    unsupported,
    view,
)


@implements("numpy.shape")
def shape(a: Elements) -> Value:
    return shape_of(a)


@implements("numpy.ndim")
def ndim(a: Elements) -> Const:
    return len(shape_of(a))


@implements("numpy.size")
def size(a: Elements, axis: Value = None) -> Number:
    if axis is not None:
        return shape_of(a)[checked_axis(axis, ndim(a))]
    return a.size if kind(a) == "array" else np.asarray(a).size


@implements("numpy.isscalar")
def isscalar(element: Elements) -> Const:
    return is_number(element) or is_text(element) or is_time(element)


@implements("numpy.iscomplexobj")
def iscomplexobj(x: Elements) -> Const:
    return dtype_of(x).kind == "c"


@implements("numpy.isrealobj")
def isrealobj(x: Elements) -> Const:
    return dtype_of(x).kind != "c"


@implements("numpy.real")
def real(val: Value) -> Value:
    return val.real if is_number(val) else np.asarray(val).real


@implements("numpy.imag")
def imag(val: Value) -> Value:
    return val.imag if is_number(val) else np.asarray(val).imag


def _resolved(shape: Value, size: int) -> Value:
    """The shape with its unknown extent worked out."""
    if len(shape) == 0:
        if size != 1:
            raise ValueError(f"cannot reshape array of size {size} into shape ()")
        return shape
    known, estimate, unknown = 1, 1.0, -1
    for k in range(len(shape)):
        if shape[k] >= 0:
            known *= shape[k]
            estimate *= max(shape[k], 1)
        elif unknown < 0:
            unknown = k
        else:
            raise ValueError("can only specify one unknown dimension")
    # The estimate shows whether the exact product has wrapped around.
    fits = known == size if unknown < 0 else known > 0 and size % known == 0
    if not fits or estimate >= 2.0**63:
        raise ValueError(f"cannot reshape array of size {size} into shape {shape}")
    return shape if unknown < 0 else tuple_set(shape, unknown, size // known)


def _restrided(a: Array, shape: Value) -> Value:
    """Whether the elements can take this shape without moving, and the strides if so."""
    strides = c_strides(shape, a.itemsize)
    if a.size <= 1:
        return True, strides
    # From the last axis, each new extent is cut from a run of evenly spaced elements.
    old, run, stride = a.ndim - 1, 1, a.itemsize
    for new in range(len(shape) - 1, -1, -1):
        while run % shape[new] != 0:
            if run == 1:
                stride = a.strides[old]
            elif a.shape[old] != 1 and a.strides[old] != stride * run:
                return False, strides
            run *= a.shape[old]
            old -= 1
        strides = tuple_set(strides, new, stride)
        stride *= shape[new]
        run //= shape[new]
    return True, strides


def _is_fortran(a: Array, order: str) -> Const:
    if order != "C" and order != "F" and order != "A" and order != "K":
        unsupported('`order` must be "C", "F", "A" or "K"')
    if order == "A" and layout(a) == "A" and a.ndim > 1:
        return a.flags.f_contiguous
    return order == "F" or (order != "C" and layout(a) == "F")


def _in_order(a: Array, order: str) -> Array:
    """A view whose C order is the given order of the array. "K" goes by the size of the strides."""
    if order != "K" or layout(a) != "A" or a.ndim < 2:
        return a.T if _is_fortran(a, order) else a
    axes = tuple(k for k in range(a.ndim))
    for axis in range(a.ndim):
        place = 0
        for other in range(a.ndim):
            gap = abs(a.strides[other]) - abs(a.strides[axis])
            place += gap > 0 or (gap == 0 and other < axis)
        axes = tuple_set(axes, place, axis)
    return permuted(a, axes)


@implements("numpy.reshape")
def reshape(a: Value, shape: Value, order: str = "C") -> Array:
    if kind(a) != "array":
        return reshape(np.asarray(a), shape, order)
    if _is_fortran(a, order):
        return reshape(a.T, as_tuple(shape)[::-1]).T
    extents = _resolved(as_tuple(shape), a.size)
    if layout(a) == "C" or a.ndim == 0 or len(extents) == 0:
        return view(a, 0, extents, c_strides(extents, a.itemsize), "C")
    in_place, strides = _restrided(a, extents)
    if in_place:
        return view(a, 0, extents, strides, "A")
    return view(a.copy(), 0, extents, c_strides(extents, a.itemsize), "A")


@implements("ndarray.reshape")
def reshape_method(a: Array, *shape: Value, order: str = "C") -> Array:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@implements("numpy.ravel")
def ravel(a: Value, order: str = "C") -> Array:
    if kind(a) == "array" and order != "C":
        return ravel(_in_order(a, order))
    whole = a if kind(a) == "array" and layout(a) == "C" else np.ascontiguousarray(a)
    return view(whole, 0, (whole.size,), (whole.itemsize,), "C")


@implements("ndarray.flatten")
def flatten(a: Array, order: str = "C") -> Array:
    return ravel(_in_order(a, order).copy())


def permuted(a: Array, axes: Value) -> Array:
    """A view with the axes in another order, which the caller has checked."""
    if a.ndim < 2:
        return a
    return view(a, 0, tuple(a.shape[k] for k in axes), tuple(a.strides[k] for k in axes), "A")


@implements("numpy.transpose", "numpy.permute_dims")
def transpose(a: Value, axes: Value = None) -> Array:
    a = np.asarray(a)
    if axes is None:
        return a.T
    if len(as_tuple(axes)) != a.ndim:
        raise ValueError("axes don't match array")
    return permuted(a, checked_axes(axes, a.ndim))


@implements("ndarray.transpose")
def transpose_method(a: Array, *axes: Value) -> Array:
    if len(axes) == 0:
        return a.T
    return transpose(a, axes[0] if len(axes) == 1 else axes)


@implements("numpy.swapaxes")
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    first, second = checked_axis(axis1, a.ndim), checked_axis(axis2, a.ndim)
    axes = tuple(k for k in range(a.ndim))
    return permuted(a, tuple_set(tuple_set(axes, first, second), second, first))


@implements("numpy.moveaxis")
def moveaxis(a: Array, source: Value, destination: Value) -> Array:
    sources, places = checked_axes(source, a.ndim), checked_axes(destination, a.ndim)
    if len(sources) != len(places):
        raise ValueError("`source` and `destination` must have the same number of elements")
    if a.ndim < 2:
        return a
    axes = (-1,) * a.ndim
    for k in range(len(sources)):
        axes = tuple_set(axes, places[k], sources[k])
    place = 0
    for axis in range(a.ndim):
        if axis not in sources:
            while axes[place] >= 0:
                place += 1
            axes = tuple_set(axes, place, axis)
    return permuted(a, axes)


@implements("numpy.rollaxis")
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    source = checked_axis(axis, a.ndim)
    place = a.ndim if start == a.ndim else checked_axis(start, a.ndim)
    return moveaxis(a, source, place - 1 if source < place else place)


def _with_axis(a: Array, axis: int) -> Array:
    shape = with_inserted(a.shape, axis, 1)
    if layout(a) == "C":
        return view(a, 0, shape, c_strides(shape, a.itemsize), "C")
    if layout(a) == "F":
        return _with_axis(a.T, a.ndim - axis).T
    return view(a, 0, shape, with_inserted(a.strides, axis, 0), "A")


@implements("numpy.expand_dims")
def expand_dims(a: Value, axis: Value) -> Array:
    a = np.asarray(a)
    axes = checked_axes(axis, a.ndim + len(as_tuple(axis)))
    if len(axes) == 0:
        return a
    if len(axes) == 1:
        return _with_axis(a, axes[0])
    last = max(axes)
    return _with_axis(expand_dims(a, without(axes, axes.index(last))), last)


@implements("numpy.squeeze")
def squeeze(a: Array, axis: Value = None) -> Array:
    if axis is None:
        return unsupported(
            "without `axis`, the number of dimensions that `squeeze` gives depends on the data",
            "pass `axis`, or use `ravel` or `reshape`",
        )
    axes = checked_axes(axis, a.ndim)
    if len(axes) == 0:
        return a
    last = max(axes)
    if a.shape[last] != 1:
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    smaller = view(a, 0, without(a.shape, last), without(a.strides, last), layout(a))
    return squeeze(smaller, without(axes, axes.index(last)))


def _at_least(a: Value, ndim: Const) -> Array:
    a = np.asarray(a)
    if a.ndim >= ndim:
        return a
    return _at_least(_with_axis(a, 2 if a.ndim == 2 else 0), ndim)


def _each_at_least(arrays: Value, ndim: Const) -> Value:
    if len(arrays) == 1:
        return _at_least(arrays[0], ndim)
    return tuple(_at_least(a, ndim) for a in arrays)


@implements("numpy.atleast_1d")
def atleast_1d(*arrays: Value) -> Value:
    return _each_at_least(arrays, 1)


@implements("numpy.atleast_2d")
def atleast_2d(*arrays: Value) -> Value:
    return _each_at_least(arrays, 2)


@implements("numpy.atleast_3d")
def atleast_3d(*arrays: Value) -> Value:
    return _each_at_least(arrays, 3)


@implements("ndarray.item")
def item(a: Array, *index: Value) -> Number:
    if len(index) > 1:
        return a[index]
    if len(index) == 1:
        return a[index[0]] if kind(index[0]) == "tuple" else ravel(a)[index[0]]
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return a[(0,) * a.ndim]


@implements("ndarray.tolist")
def tolist(a: Array) -> Value:
    if a.ndim == 0:
        return a[()]
    if a.ndim > 1:
        return [tolist(row) for row in a]
    # Python's numbers have 64 bits.
    is_wide = a.dtype.kind in ("b", "V") or a.dtype == np.uint64
    items = new_list(a.dtype if is_wide else np.result_type(a.dtype, np.int64))
    items.extend(a)
    return items


@implements("ndarray.fill")
def fill(a: Array, value: Number) -> None:
    a[...] = value


@implements("numpy.nditer")
def nditer(op: Value) -> Value:
    """As in Numba, the order is C's unless more of the arrays are in Fortran order."""
    arrays = tuple(np.asarray(a) for a in (op if kind(op) == "tuple" else (op,)))
    if len(arrays) > 1:
        extents = np.broadcast_shapes(*tuple(a.shape for a in arrays))
        stretched = tuple(
            view(a, 0, extents, np.broadcast_to(a, extents).strides, "A") for a in arrays
        )
    else:
        stretched = arrays
    return element_views(*tuple(a.T if _fortran_lead(arrays) > 0 else a for a in stretched))


def _fortran_lead(arrays: Value) -> Const:
    """How many more of the arrays are in Fortran order than in C order. A vector is in both."""
    if len(arrays) == 0:
        return 0
    vote = 0 if arrays[0].ndim < 2 else (layout(arrays[0]) == "F") - (layout(arrays[0]) == "C")
    return vote + _fortran_lead(arrays[1:])
