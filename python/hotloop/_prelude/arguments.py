"""Checks and conversions of the arguments that many functions share: axes, shapes and dtypes."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Type, Value
from hotloop._prelude.intrinsics import item_types, kind, tuple_set, type_of, unsupported, zero


def is_number(x: Value) -> Const:
    return is_integer(x) or kind(x) == "float" or kind(x) == "complex"


def is_integer(x: Value) -> Const:
    return kind(x) == "int" or kind(x) == "uint" or kind(x) == "bool"


def as_index(x: Value) -> Number:
    if not is_integer(x):
        unsupported(f"expected an integer, not {type_of(x)}")
    return np.int64(x)


def as_tuple(x: Value) -> Value:
    """An integer or a tuple of integers, as a tuple of `int64`."""
    if kind(x) == "tuple":
        return tuple(as_index(item) for item in x)
    return (as_index(x),)


def checked_axis(axis: Value, ndim: int) -> Number:
    index = as_index(axis)
    if index < -ndim or index >= ndim:
        raise np.exceptions.AxisError(index, ndim)
    return index + ndim if index < 0 else index


def checked_axes(axes: Value, ndim: int) -> Value:
    checked = tuple(checked_axis(axis, ndim) for axis in as_tuple(axes))
    if len(checked) > 1:
        seen = 0
        for axis in checked:
            if seen >> axis & 1:
                raise ValueError("repeated axis")
            seen |= 1 << axis
    return checked


def product(extents: Value) -> Number:
    total = 1
    for extent in extents:
        total *= extent
    return total


def without(items: Value, index: int) -> Value:
    """A tuple less one item, whose position need not be constant."""
    return tuple(items[k] if k < index else items[k + 1] for k in range(len(items) - 1))


def with_inserted(items: Value, index: int, item: int) -> Value:
    if len(items) == 0:
        return (item,)
    longer = (*items, item)
    shifted = tuple(longer[k] if k < index else longer[k - 1] for k in range(len(longer)))
    return tuple_set(shifted, index, item)


def dtype_of(x: Elements) -> Type:
    """The dtype that `np.array(x)` has."""
    if kind(x) == "array":
        return x.dtype
    if is_number(x) or kind(x) == "record":
        return np.dtype(type_of(x))
    if kind(x) == "range":
        return np.dtype(np.int64)
    if kind(x) == "list":
        return dtype_of(zero(item_types(x)[0]))
    if kind(x) != "tuple":
        return unsupported(f"cannot make an array from {type_of(x)}")
    if len(x) == 0:
        return np.dtype(np.float64)
    if dtype_of(x[0]).kind == "V":
        return dtype_of(x[0])
    return np.result_type(*tuple(dtype_of(item) for item in x))


def shape_of(x: Elements) -> Value:
    """The shape that `np.array(x)` has, going by the first item at each depth."""
    if kind(x) == "array":
        return x.shape
    if kind(x) == "range":
        return (len(x),)
    if kind(x) == "tuple":
        if len(x) == 0:
            return (0,)
        return (len(x), *shape_of(x[0]))
    if kind(x) != "list":
        return ()
    if is_number(zero(item_types(x)[0])):
        return (len(x),)
    if len(x) == 0:
        return (0, *zero(type_of(shape_of(x[0]))))
    return (len(x), *shape_of(x[0]))


def c_strides(shape: Value, itemsize: int) -> Value:
    if len(shape) == 0:
        return ()
    if len(shape) == 1:
        return (itemsize,)
    return (*c_strides(shape[:-1], itemsize * shape[-1]), itemsize)


def dtype_or(dtype: Type, default: Type) -> Type:
    if dtype is None:
        return np.dtype(default)
    return np.dtype(dtype)


def inexact(dtype: Type) -> Type:
    """The dtype of a mean: integers give `float64`."""
    if dtype.kind == "f" or dtype.kind == "c":
        return dtype
    return np.dtype(np.float64)


def real_dtype(dtype: Type) -> Type:
    """The dtype of a variance or a norm."""
    if dtype == np.float32 or dtype == np.complex64:
        return np.dtype(np.float32)
    return np.dtype(np.float64)


def widened(dtype: Type) -> Type:
    """The dtype of a sum: integers give 64 bits."""
    if dtype.kind == "u":
        return np.dtype(np.uint64)
    if dtype.kind == "i" or dtype.kind == "b":
        return np.dtype(np.int64)
    return dtype


def scalar_if_0d(a: Array) -> Value:
    if a.ndim == 0:
        return a[()]
    return a


def deliver(result: Value, out: Array) -> Value:
    """The result, or `out` with the result in it."""
    if out is None:
        return result
    if out.shape != np.shape(result):
        raise ValueError("`out` does not have the shape of the result")
    out[...] = result
    return out
