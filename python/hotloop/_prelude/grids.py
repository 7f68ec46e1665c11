"""The objects of NumPy that are indexed and not called: `mgrid`, `ogrid`, `r_`, `c_` and `s_`.

Their slices may have bounds that are floats, and an imaginary step, which is a number of points.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Number, Type, Value, implements
from hotloop._prelude.arguments import dtype_of
from hotloop._prelude.intrinsics import kind, unsupported


def _bounds(axis: Value) -> Value:
    if kind(axis) != "slice" or axis.stop is None:
        return unsupported("a grid is written with slices that have an end, as in [0:1:0.25]")
    return 0 if axis.start is None else axis.start, axis.stop, 1 if axis.step is None else axis.step


def _dtype(axes: Value) -> Type:
    return np.result_type(*tuple(dtype_of(tuple(it.real for it in _bounds(k))) for k in axes))


def _points(axis: Value, dtype: Type) -> Array:
    start, stop, step = _bounds(axis)
    if kind(step) == "complex":
        count = int(abs(step))
        return _spaced(count, start, (stop - start) / max(count - 1, 1), dtype)
    if step == 0:
        raise ZeroDivisionError("the step of a grid is zero")
    length = np.ceil((stop - start) / step)
    if not abs(length) < 2.0**63:
        raise ValueError("the length of a grid's axis cannot be computed")
    return _spaced(int(length), start, step, dtype)


def _spaced(count: int, start: Number, step: Number, dtype: Type) -> Array:
    return np.arange(count, dtype=dtype) * dtype.type(step) + dtype.type(start)


def _one_axis(axis: Value) -> Array:
    start, stop, step = _bounds(axis)
    return (
        _points(axis, _dtype((axis,))) if kind(step) == "complex" else np.arange(start, stop, step)
    )


@implements("numpy.ogrid.__getitem__")
def ogrid(key: Value) -> Value:
    if kind(key) != "tuple":
        return _one_axis(key)
    axes, ndim = tuple(_points(axis, _dtype(key)) for axis in key), len(key)
    return tuple(axes[k].reshape((1,) * k + (-1,) + (1,) * (ndim - 1 - k)) for k in range(ndim))


@implements("numpy.mgrid.__getitem__")
def mgrid(key: Value) -> Array:
    if kind(key) != "tuple":
        return _one_axis(key)
    axes = ogrid(key)
    grid = np.empty((len(axes), *tuple(axis.size for axis in axes)), _dtype(key))
    for k, axis in enumerate(axes):
        grid[k] = axis
    return grid


def _piece(item: Value) -> Array:
    if kind(item) == "str":
        return unsupported("`r_` and `c_` take no strings in compiled code", "use np.concatenate")
    if kind(item) != "slice":
        return np.atleast_1d(np.asarray(item))
    start, stop, step = _bounds(item)
    if kind(step) == "complex":
        return np.linspace(start, stop, int(abs(step)))
    return np.arange(start, stop, step)


def _pieces(key: Value) -> Value:
    return tuple(_piece(item) for item in key) if kind(key) == "tuple" else (_piece(key),)


@implements("numpy.r_.__getitem__")
def rows(key: Value) -> Array:
    return np.concatenate(_pieces(key))


@implements("numpy.c_.__getitem__")
def columns(key: Value) -> Array:
    return np.concatenate(tuple(a[:, None] if a.ndim == 1 else a for a in _pieces(key)), -1)


@implements("numpy.s_.__getitem__")
def index(key: Value) -> Value:
    if kind(key) == "tuple":
        return tuple(index(item) for item in key)
    return slice(key.start, key.stop, key.step) if kind(key) == "slice" else key
