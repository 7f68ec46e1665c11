"""`reduce`, `accumulate` and `outer` of the commonest ufuncs. Their default axis is the first."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Elements, Type, Value, implements
from hotloop._prelude.arguments import dtype_of
from hotloop._prelude.lanes import scan
from hotloop._prelude.ordering import greatest, least, maximum, minimum


@implements("numpy.add.reduce")
def add_reduce(
    array: Elements, axis: Value = 0, dtype: Type = None, *, keepdims: bool = False
) -> Value:
    return np.sum(array, axis, dtype, keepdims=keepdims)


@implements("numpy.multiply.reduce")
def multiply_reduce(
    array: Elements, axis: Value = 0, dtype: Type = None, *, keepdims: bool = False
) -> Value:
    return np.prod(array, axis, dtype, keepdims=keepdims)


@implements("numpy.maximum.reduce")
def maximum_reduce(array: Elements, axis: Value = 0, *, keepdims: bool = False) -> Value:
    return np.max(array, axis, keepdims=keepdims)


@implements("numpy.minimum.reduce")
def minimum_reduce(array: Elements, axis: Value = 0, *, keepdims: bool = False) -> Value:
    return np.min(array, axis, keepdims=keepdims)


@implements("numpy.logical_and.reduce")
def and_reduce(array: Elements, axis: Value = 0, *, keepdims: bool = False) -> Value:
    return np.all(array, axis, keepdims=keepdims)


@implements("numpy.logical_or.reduce")
def or_reduce(array: Elements, axis: Value = 0, *, keepdims: bool = False) -> Value:
    return np.any(array, axis, keepdims=keepdims)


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


def _against(a: Value, b: Value) -> Array:
    """`a`, with a new axis at its end for each of `b`."""
    return np.asarray(a)[(...,) + (None,) * np.ndim(b)]


@implements("numpy.add.outer")
def add_outer(a: Value, b: Value) -> Array:
    return _against(a, b) + np.asarray(b)


@implements("numpy.subtract.outer")
def subtract_outer(a: Value, b: Value) -> Array:
    return _against(a, b) - np.asarray(b)


@implements("numpy.multiply.outer")
def multiply_outer(a: Value, b: Value) -> Array:
    return _against(a, b) * np.asarray(b)
