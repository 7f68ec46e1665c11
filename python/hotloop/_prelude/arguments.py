"""Checks and conversions of the arguments that many functions share: axes, shapes and dtypes."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Type, Value
from hotloop._prelude.intrinsics import (
    address,
    call_routine,
    cast,
    item_types,
    kind,
    out_of_line,
    tuple_set,
    type_of,
    unsupported,
    zero,
)


def is_number(x: Value) -> Const:
    return is_integer(x) or kind(x) == "float" or kind(x) == "complex"


def is_integer(x: Value) -> Const:
    return kind(x) == "int" or kind(x) == "uint" or kind(x) == "bool"


def is_time(x: Value) -> Const:
    return kind(x) == "datetime" or kind(x) == "timedelta"


def is_text(x: Value) -> Const:
    return kind(x) == "str" or kind(x) == "bytes"


def as_index(x: Value) -> Number:
    if not is_integer(x):
        unsupported(f"expected an integer, not {type_of(x)}")
    if kind(x) == "uint" and np.int64(x) < 0:
        raise OverflowError(f"{x} does not fit in int64")
    return np.int64(x)


def as_offset(k: Value) -> Number:
    """The number of a diagonal, kept near enough that adding an index to it cannot overflow."""
    return min(max(as_index(k), -(1 << 62)), 1 << 62)


def check_fits(values: Value, dtype: Type) -> None:
    """Raise if an integer dtype cannot hold a number, or one in a sequence, less its fraction.

    As in NumPy, the elements of an array are cast whatever they are.
    """
    if kind(values) == "array" or (dtype.kind != "i" and dtype.kind != "u"):
        return
    if not is_number(values):
        for item in values:
            check_fits(item, dtype)
    elif values != values:
        raise ValueError("cannot convert float NaN to integer")
    elif cast(values, dtype) != np.trunc(values):
        raise OverflowError(f"{values} is out of bounds for {dtype.name}")


def is_kept(converted: Value, given: Value) -> Value:
    """Whether each integer or time in a converted value or tuple is the one that was given."""
    if type_of(converted) == type_of(given):
        return True
    if kind(converted) == "tuple" and kind(given) == "tuple":
        is_first_same = is_kept(converted[0], given[0])
        return is_first_same and is_kept(converted[1:], given[1:])
    if is_time(converted) and is_time(given):
        return converted == given or np.isnat(given)
    return not is_integer(converted) or converted == given


def as_item(container: Value, item: Value) -> Value:
    """An item or a key to store. Floats are rounded, but an integer or a time must not change."""
    converted = cast(item, item_types(container)[0])
    if not is_kept(converted, item):
        raise OverflowError(f"{item} does not fit the {item_types(container)[0]} of this container")
    return converted


def check_cast(source: Type, target: Type) -> None:
    if not np.can_cast(source, target, "same_kind"):
        unsupported(f"this function does not cast {source} to {target}", "convert it with astype")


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
    if is_number(x) or is_time(x) or kind(x) == "record":
        return np.dtype(type_of(x))
    if kind(x) == "range":
        return np.dtype(np.int64)
    if kind(x) == "list":
        return dtype_of(zero(item_types(x)[0]))
    if is_text(x):
        advice = "np.frombuffer(data, np.uint8) gives the numbers" if kind(x) == "bytes" else ""
        return unsupported(f"an array of {type_of(x)} needs a dtype with a length", advice)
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
    if dtype.kind in "fcm":
        return dtype
    return np.dtype(np.float64)


def real_dtype(dtype: Type) -> Type:
    """The dtype of a variance or a norm."""
    if dtype == np.complex64:
        return np.dtype(np.float32)
    return dtype if dtype.kind == "f" else np.dtype(np.float64)


def widened(dtype: Type) -> Type:
    """The dtype of a sum: integers give 64 bits."""
    if dtype.kind == "u":
        return np.dtype(np.uint64)
    if dtype.kind == "i" or dtype.kind == "b":
        return np.dtype(np.int64)
    return dtype


def is_aligned(a: Array) -> bool:
    """C code may crash unless an element's address is a multiple of its parts' size."""
    return np.int64(address(a)) & (a.real.itemsize - 1) == 0


def aligned(a: Array) -> Array:
    if is_aligned(a):
        return a
    out_of_line()
    return a.copy()


def scalar_if_0d(a: Array) -> Value:
    if a.ndim == 0:
        return a[()]
    return a


def _describe(a: Array, routine: Const) -> None:
    if a.ndim == 1:
        call_routine(routine, None, np.int64(address(a)), a.itemsize, len(a), a.strides[0], 1, 0)
    else:
        rows, columns = (a.shape[0], a.strides[0]), (a.shape[1], a.strides[1])
        call_routine(routine, None, np.int64(address(a)), a.itemsize, *rows, *columns)


def will_read(a: Array) -> None:
    """Say that C will read a vector or a matrix, so that a `prange` loop does not race for it."""
    _describe(a, "hotloop_will_read")


def will_write(a: Array) -> None:
    _describe(a, "hotloop_will_write")


def deliver_same_kind(result: Value, out: Array) -> Value:
    """Like `deliver`, where NumPy will not drop a fraction or a sign."""
    if out is not None:
        check_cast(dtype_of(result), out.dtype)
    return deliver(result, out)


def deliver(result: Value, out: Array) -> Value:
    """The result, or `out` with the result in it."""
    if out is None:
        return result
    if out.shape != np.shape(result):
        raise ValueError("`out` does not have the shape of the result")
    out[...] = result
    return out
