"""Diagonal and triangular matrices, and grids of coordinates."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Type, Value, implements
from hotloop._prelude.arguments import (
    as_index,
    as_offset,
    as_tuple,
    check_fits,
    dtype_or,
    is_integer,
    widened,
)
from hotloop._prelude.intrinsics import tuple_set, unsupported, view


@implements("numpy.eye")
def eye(N: int, M: Value = None, k: int = 0, dtype: Type = None, order: str = "C") -> Array:
    k = as_offset(k)
    a = np.zeros((N, N if M is None else M), dtype, order)
    for i in range(max(-k, 0), min(a.shape[0], a.shape[1] - k)):
        a[i, i + k] = 1
    return a


@implements("numpy.identity")
def identity(n: int, dtype: Type = None) -> Array:
    return eye(n, n, 0, dtype)


@implements("numpy.diagflat")
def diagflat(v: Value, k: int = 0) -> Array:
    values, k = np.ravel(v), as_offset(k)
    a = np.zeros((values.size + abs(k),) * 2, values.dtype)
    for i in range(values.size):
        a[i + max(-k, 0), i + max(k, 0)] = values[i]
    return a


@implements("numpy.diag")
def diag(v: Value, k: int = 0) -> Array:
    if np.ndim(v) == 1:
        return diagflat(v, k)
    if np.ndim(v) != 2:
        return unsupported("`diag` takes an array of one or two dimensions")
    return np.diagonal(v, k).copy()


@implements("numpy.trace")
def trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Type = None) -> Value:
    line = np.diagonal(a, offset, axis1, axis2)
    return np.sum(line, None if line.ndim == 1 else -1, dtype)


@implements("numpy.fill_diagonal")
def fill_diagonal(a: Array, val: Value, wrap: bool = False) -> None:
    if a.ndim < 2:
        unsupported("`fill_diagonal` takes an array of at least two dimensions")
    if a.ndim > 2 and min(a.shape) != max(a.shape):
        raise ValueError("All dimensions of input must be of equal length")
    check_fits(val, a.dtype)
    values, count = np.array(val).ravel(), 0
    period = a.shape[1] + 1
    for row in range(len(a) if wrap and values.size > 0 else min(a.shape) * (values.size > 0)):
        if row % period < a.shape[1]:
            a[(row,) + (row % period,) * (a.ndim - 1)] = values[count % values.size]
            count += 1


@implements("numpy.tri")
def tri(N: int, M: Value = None, k: int = 0, dtype: Type = None) -> Array:
    a = np.zeros((max(N, 0), max(N if M is None else M, 0)), dtype)
    for i in range(len(a)):
        a[i, : max(i + as_offset(k) + 1, 0)] = 1
    return a


def _square_copy(m: Value) -> Array:
    a = np.asarray(m)
    return (np.broadcast_to(a, a.shape * 2) if a.ndim == 1 else a).copy()


@implements("numpy.tril")
def tril(m: Value, k: int = 0) -> Array:
    a = _square_copy(m)
    for i in range(a.shape[-2]):
        a[..., i, max(i + as_offset(k) + 1, 0) :] = 0
    return a


@implements("numpy.triu")
def triu(m: Value, k: int = 0) -> Array:
    a = _square_copy(m)
    for i in range(a.shape[-2]):
        a[..., i, : max(i + as_offset(k), 0)] = 0
    return a


@implements("numpy.tril_indices")
def tril_indices(n: int, k: int = 0, m: Value = None) -> Value:
    return np.nonzero(tri(n, m, k, np.bool_))


@implements("numpy.triu_indices")
def triu_indices(n: int, k: int = 0, m: Value = None) -> Value:
    return np.nonzero(~tri(n, m, as_offset(k) - 1, np.bool_))


@implements("numpy.tril_indices_from")
def tril_indices_from(arr: Array, k: int = 0) -> Value:
    rows, columns = arr.shape
    return tril_indices(rows, k, columns)


@implements("numpy.triu_indices_from")
def triu_indices_from(arr: Array, k: int = 0) -> Value:
    rows, columns = arr.shape
    return triu_indices(rows, k, columns)


@implements("numpy.diag_indices")
def diag_indices(n: int, ndim: Const = 2) -> Value:
    return (np.arange(n),) * ndim


@implements("numpy.diag_indices_from")
def diag_indices_from(arr: Array) -> Value:
    if arr.ndim < 2 or arr.shape != (len(arr),) * arr.ndim:
        raise ValueError("the array must have two or more dimensions, all of one length")
    return diag_indices(len(arr), arr.ndim)


@implements("numpy.matrix_transpose", "numpy.linalg.matrix_transpose")
def matrix_transpose(x: Value) -> Array:
    return np.swapaxes(x, -1, -2)


@implements("numpy.vander")
def vander(x: Value, N: Value = None, increasing: bool = False) -> Array:
    values = np.asarray(x)
    columns = len(values) if N is None else N
    a = np.ones((len(values), columns), np.result_type(widened(values.dtype), np.int64))
    for i in range(len(a)):
        powers = a[i] if increasing else a[i, ::-1]
        for j in range(1, len(powers)):
            powers[j] = powers[j - 1] * values[i]
    return a


def _coordinates(line: Array, shape: Value, axis: int, sparse: Const) -> Array:
    """A grid whose values change along one axis only."""
    extents = tuple_set((1,) * len(shape), axis, line.size) if sparse else shape
    return view(line, 0, extents, tuple_set((0,) * len(shape), axis, line.itemsize), "A").copy()


@implements("numpy.meshgrid")
def meshgrid(*xi: Value, sparse: bool = False, indexing: str = "xy") -> Value:
    if indexing != "xy" and indexing != "ij":
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    lines = tuple(np.ravel(x) for x in xi)
    swaps = indexing == "xy" and len(lines) > 1
    axes = tuple(1 - k if swaps and k < 2 else k for k in range(len(lines)))
    sizes = tuple(line.size for line in lines)
    shape = tuple(sizes[k] for k in axes)
    return tuple(_coordinates(lines[k], shape, axes[k], sparse) for k in range(len(lines)))


@implements("numpy.ix_")
def open_grid(*args: Value) -> Value:
    lines = tuple(np.flatnonzero(x) if np.asarray(x).dtype.kind == "b" else x for x in args)
    return meshgrid(*lines, sparse=True, indexing="ij")


@implements("numpy.indices")
def indices(dimensions: Value, dtype: Type = None) -> Array:
    shape = as_tuple(dimensions)
    grid = np.empty((len(shape), *shape), dtype_or(dtype, np.int64))
    for k in range(len(shape)):
        grid[k] = _coordinates(np.arange(shape[k]), shape, k, True)
    return grid


def _window(length: int) -> Array:
    """Points from -1 to 1, or the middle one alone."""
    count = as_index(length) if is_integer(length) else length
    return np.arange(1 - count, count, 2) / max(count - 1, 1)


@implements("numpy.bartlett")
def bartlett(M: int) -> Array:
    return 1 - np.abs(_window(M))


@implements("numpy.hanning")
def hanning(M: int) -> Array:
    return 0.5 + 0.5 * np.cos(np.pi * _window(M))


@implements("numpy.hamming")
def hamming(M: int) -> Array:
    return 0.54 + 0.46 * np.cos(np.pi * _window(M))


@implements("numpy.blackman")
def blackman(M: int) -> Array:
    angles = np.pi * _window(M)
    return 0.42 + 0.5 * np.cos(angles) + 0.08 * np.cos(2 * angles)


@implements("numpy.kaiser")
def kaiser(M: int, beta: Number) -> Array:
    return np.i0(beta * np.sqrt(1 - _window(M) ** 2)) / np.i0(np.float64(beta))
