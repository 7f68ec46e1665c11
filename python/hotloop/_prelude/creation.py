"""New arrays: filled, counted, copied, or built from nested sequences."""

from __future__ import annotations

import math

import numpy as np

from hotloop._prelude import (
    Array,
    Const,
    Elements,
    Iterable,
    Number,
    Type,
    Value,
    implements,
    unchecked,
)
from hotloop._prelude.arguments import (
    as_index,
    c_strides,
    check_fits,
    dtype_of,
    dtype_or,
    inexact,
    is_integer,
    is_number,
    is_text,
    is_time,
    shape_of,
)
from hotloop._prelude.intrinsics import byte_array, cast, kind, layout, type_of, unsupported, view
from hotloop._prelude.iterators import take


def memory_of(a: Array) -> Array:
    """The elements of a contiguous array, in the order in which they lie."""
    if a.ndim == 1:
        return a
    return view(a, 0, (a.size,), (a.itemsize,), "C")


@implements("numpy.ndarray")
def ndarray(shape: Value, dtype: Type = None, *, order: Value = None) -> Array:
    return np.empty(shape, dtype, order)


@implements("numpy.zeros")
def zeros(shape: Value, dtype: Type = None, order: str = "C") -> Array:
    a = np.empty(shape, dtype_or(dtype, np.float64), order)
    if a.dtype.kind in "VSU":
        view(a, 0, (a.nbytes,), (1,), "C", np.uint8)[...] = 0
    else:
        a[...] = 0
    return a


@implements("numpy.ones")
def ones(shape: Value, dtype: Type = None, order: str = "C") -> Array:
    a = np.empty(shape, dtype_or(dtype, np.float64), order)
    a[...] = 1
    return a


@implements("numpy.full")
def full(shape: Value, fill_value: Value, dtype: Type = None, order: str = "C") -> Array:
    a = np.empty(shape, dtype_of(fill_value) if dtype is None else np.dtype(dtype), order)
    a[...] = fill_value if is_number(fill_value) or is_text(fill_value) else np.asarray(fill_value)
    return a


def _order_like(a: Elements, order: str) -> Const:
    if order == "C" or order == "F":
        return order
    if order != "K" and order != "A":
        unsupported('`order` must be "C", "F", "A" or "K"')
    if kind(a) == "array" and layout(a) == "F":
        return "F"
    return "C"


def _shape_like(a: Elements, shape: Value) -> Value:
    if shape is not None:
        return shape
    if kind(a) == "array":
        return a.shape
    return shape_of(a)


@implements("numpy.empty_like")
def empty_like(a: Elements, dtype: Type = None, order: str = "K", *, shape: Value = None) -> Array:
    return np.empty(_shape_like(a, shape), dtype_or(dtype, dtype_of(a)), _order_like(a, order))


@implements("numpy.zeros_like")
def zeros_like(a: Elements, dtype: Type = None, order: str = "K", *, shape: Value = None) -> Array:
    return zeros(_shape_like(a, shape), dtype_or(dtype, dtype_of(a)), _order_like(a, order))


@implements("numpy.ones_like")
def ones_like(a: Elements, dtype: Type = None, order: str = "K", *, shape: Value = None) -> Array:
    return ones(_shape_like(a, shape), dtype_or(dtype, dtype_of(a)), _order_like(a, order))


@implements("numpy.full_like")
def full_like(
    a: Elements, fill_value: Value, dtype: Type = None, order: str = "K", *, shape: Value = None
) -> Array:
    dtype = dtype_or(dtype, dtype_of(a))
    return full(_shape_like(a, shape), fill_value, dtype, _order_like(a, order))


@implements("ndarray.astype", "numpy.astype")
@unchecked
def astype(a: Elements, dtype: Type, order: str = "K", *, copy: bool = True) -> Array:
    if not copy and a.dtype == np.dtype(dtype) and order == "K":
        return a
    if a.dtype.kind + np.dtype(dtype).kind in ("Mm", "mM"):
        unsupported(f"{a.dtype} cannot be converted to {np.dtype(dtype)}", "go by way of int64")
    result = np.empty(a.shape, dtype, _order_like(a, order))
    if a.dtype.kind in "biufc" and result.dtype.kind in ("bc" if a.dtype.kind == "c" else "biufc"):
        result[...] = a
        return result
    flat = memory_of(result)
    i = 0
    for x in (a.T if layout(result) == "F" else a).flat:
        if a.dtype.kind == "c" and result.dtype.kind != "c" and result.dtype.kind != "b":
            flat[i] = x.real
        elif a.dtype.kind in "Mm" and result.dtype.kind != a.dtype.kind:
            flat[i] = np.int64(x) if result.dtype.kind not in "SU" else str(x)
        elif a.dtype.kind in "SU" and result.dtype.kind in "iuf":
            flat[i] = float(x) if result.dtype.kind == "f" else int(x)
        else:
            flat[i] = x
        i += 1
    return result


@implements("ndarray.copy")
def copy_method(a: Elements, order: str = "C") -> Array:
    return astype(a, a.dtype, order)


@implements("record.copy")
def copy_record(record: Value) -> Value:
    return array(record)[()]


@implements("numpy.copy")
def copy(a: Elements, order: str = "K") -> Array:
    return array(a, None, order=order)


@unchecked
def _store(a: Array, items: Value) -> None:
    if len(items) != len(a):
        raise ValueError("the sequences of an array must all have the same length")
    i = 0
    for item in items:
        if a.ndim == 1:
            a[i] = item
        else:
            _store(a[i], item)
        i += 1


@implements("numpy.array")
def array(
    object: Elements, dtype: Type = None, *, copy: Value = True, order: str = "K", ndmin: Const = 0
) -> Array:
    dtype = dtype_of(object) if dtype is None else np.dtype(dtype)
    if kind(object) == "array":
        if copy is None or not copy:
            a = asarray(object, dtype, order)
        else:
            a = astype(object, dtype, order)
    else:
        a = np.empty(shape_of(object), dtype, _order_like(object, order))
        if a.ndim == 0:
            a[()] = object
        else:
            _store(a, object)
    if a.ndim < ndmin:
        return a.reshape((1,) * (ndmin - a.ndim) + a.shape)
    return a


@implements("numpy.asarray", "numpy.asanyarray")
def asarray(a: Value, dtype: Type = None, order: Value = None) -> Array:
    if order is not None and order == "C":
        return ascontiguousarray(a, dtype)
    if order is not None and order == "F":
        return asfortranarray(a, dtype)
    if kind(a) == "array" and (dtype is None or a.dtype == np.dtype(dtype)):
        return a
    return array(a, dtype)


@implements("numpy.ascontiguousarray")
def ascontiguousarray(a: Value, dtype: Type = None) -> Array:
    if kind(a) != "array" or a.ndim == 0 or a.dtype != dtype_or(dtype, a.dtype):
        return array(a, dtype, order="C", ndmin=1)
    if layout(a) == "C":
        return a
    # A view of a read-only array would make the type of the copy read-only too.
    if a.flags.writeable and a.flags.c_contiguous:
        return view(a, 0, a.shape, c_strides(a.shape, a.itemsize), "C")
    return astype(a, a.dtype, "C")


@implements("numpy.asfortranarray")
def asfortranarray(a: Value, dtype: Type = None) -> Array:
    return ascontiguousarray(asarray(a).T, dtype).T


@implements("numpy.arange")
def arange(
    start: Number = 0, stop: Number = None, step: Number = None, dtype: Type = None
) -> Array:
    stride = 1 if step is None else step
    return _arange(0, start, stride, dtype) if stop is None else _arange(start, stop, stride, dtype)


def _arange_of_times(start: Value, stop: Value, step: Value, dtype: Type) -> Array:
    """As in NumPy, the bounds and the step are first converted to the unit of the result."""
    dtype = dtype_or(dtype, type_of(stop - (stop - start) + step))
    first, last = cast(start, dtype), cast(stop, dtype)
    stride = cast(step, type_of(last - first))
    if first != first or last != last or stride != stride:
        raise ValueError("arange: cannot use NaT (not-a-time) datetime values")
    if np.int64(stride) == 0:
        raise ValueError("arange: step cannot be zero")
    return np.arange(np.int64(first), np.int64(last), np.int64(stride)).view(dtype)


@unchecked
def _arange(start: Number, stop: Number, step: Number, dtype: Type) -> Array:
    if is_time(stop):
        return _arange_of_times(start, stop, step, dtype)
    if kind(start + stop + step) == "complex":
        unsupported("`arange` takes real numbers")
    if step == 0:
        raise ZeroDivisionError("the step of `arange` is zero")
    if is_integer(start) and is_integer(stop) and is_integer(step):
        first, stride = as_index(start), as_index(step)
        a = np.empty(len(range(first, as_index(stop), stride)), dtype_or(dtype, np.int64))
    else:
        length = np.ceil((np.float64(stop) - np.float64(start)) / np.float64(step))
        if not abs(length) < 2.0**63:
            raise ValueError("`arange` cannot compute the length")
        a = np.empty(max(int(length), 0), dtype_or(dtype, np.float64))
        # NumPy takes the step from the first two elements, as they are after rounding.
        first = a.dtype.type(start)
        stride = a.dtype.type(np.float64(start) + np.float64(step)) - first
    for i in range(a.size):
        a[i] = first + i * stride
    return a


@implements("numpy.linspace")
@unchecked
def linspace(
    start: Number,
    stop: Number,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Type = None,
) -> Value:
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    wide = np.result_type(dtype_of(start), dtype_of(stop), np.float64)
    first, last = wide.type(start), wide.type(stop)
    a = np.empty((num, *np.broadcast_shapes(shape_of(first), shape_of(last))), wide)
    intervals = len(a) - 1 if endpoint else len(a)
    step = (last - first) / max(intervals, 1)
    for i in range(len(a)):
        a[i] = i * step + first
    if endpoint and num > 1:
        a[len(a) - 1] = last
    if dtype is not None:
        a = astype(np.floor(a) if np.dtype(dtype).kind in ("i", "u") else a, dtype)
    if retstep:
        return a, step if intervals > 0 else step * math.nan
    return a


@implements("numpy.logspace")
def logspace(
    start: Number,
    stop: Number,
    num: int = 50,
    endpoint: bool = True,
    base: Number = 10.0,
    dtype: Type = None,
) -> Array:
    return asarray(np.power(base, linspace(start, stop, num, endpoint)), dtype)


@implements("numpy.geomspace")
def geomspace(
    start: Number, stop: Number, num: int = 50, endpoint: bool = True, dtype: Type = None
) -> Array:
    if start == 0 or stop == 0:
        raise ValueError("Geometric sequence cannot include zero")
    wide = inexact(np.result_type(dtype_of(start), dtype_of(stop), np.float64))
    sign = np.sign(wide.type(start))
    a = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    if num > 0:
        a[0] = start
    if num > 1 and endpoint:
        a[-1] = stop
    return asarray(a, dtype)


@implements("numpy.fromiter")
def fromiter(iter: Iterable, dtype: Type, count: int = -1) -> Array:
    items = list(iter) if count < 0 else take(iter, count)
    if count > len(items):
        raise ValueError("iterator too short")
    check_fits(items, np.dtype(dtype))
    return array(items, dtype)


@implements("numpy.frombuffer")
def frombuffer(buffer: Array, dtype: Type = None, count: int = -1, offset: int = 0) -> Array:
    buffer = byte_array(buffer)
    if not buffer.flags.c_contiguous:
        raise ValueError("the buffer is not contiguous")
    dtype = dtype_or(dtype, np.float64)
    available = buffer.nbytes - offset
    if offset < 0 or available < 0:
        raise ValueError("offset must be non-negative and no greater than buffer length")
    if count < 0 and available % dtype.itemsize != 0:
        raise ValueError("buffer size must be a multiple of element size")
    if count > available // dtype.itemsize:
        raise ValueError("buffer is smaller than requested size")
    length = available // dtype.itemsize if count < 0 else count
    return view(buffer, offset, (length,), (dtype.itemsize,), "C", dtype)


@implements("numpy.asarray_chkfinite")
def asarray_chkfinite(a: Value, dtype: Type = None) -> Array:
    result = asarray(a, dtype)
    if not np.all(np.isfinite(result)):
        raise ValueError("array must not contain infs or NaNs")
    return result
