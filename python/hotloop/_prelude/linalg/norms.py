"""Norms and condition numbers. Only those that need singular values need SciPy."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Value, elementwise, implements
from hotloop._prelude.arguments import real_dtype
from hotloop._prelude.intrinsics import cast, kind, out_of_line, type_of, unsupported
from hotloop._prelude.lanes import fold, reduce_lanes, reduced_shape
from hotloop._prelude.linalg.stacks import each_matrix
from hotloop._prelude.pairwise import summed
from hotloop._prelude.reductions import double

#: A sum of squares outside this range has overflowed, or may have lost terms to underflow.
_SAFE_LOW, _SAFE_HIGH = 1e-280, 1e300


@elementwise()
def _magnitude(x: Number) -> Number:
    return abs(np.complex128(x) if kind(x) == "complex" else np.float64(x))


def _add_square(total: float, element: Number) -> float:
    x = cast(element, double(type_of(element)))
    return total + (x.real * x.real + x.imag * x.imag if kind(x) == "complex" else x * x)


def _add_length(total: float, element: Number) -> float:
    return np.hypot(total, _magnitude(element))


def _euclidean(a: Elements) -> float:
    total = summed(a, _add_square, 0.0, None, False)
    if total < _SAFE_LOW or total > _SAFE_HIGH:
        out_of_line()
        return fold(a, _add_length, 0.0, None, False)
    return np.sqrt(total)


def _vector_norm(a: Array, order: Number) -> Number:
    if order is None or order == 2:
        return _euclidean(a)
    if order == np.inf:
        return np.max(_magnitude(a), initial=0.0)
    if order == -np.inf:
        return np.min(_magnitude(a))
    if order == 0:
        return np.count_nonzero(a)
    if order == 1:
        return np.sum(_magnitude(a))
    return np.sum(_magnitude(a) ** order) ** (1 / order)


def _matrix_norm(a: Array, order: Const) -> Number:
    if order is None or (kind(order) == "str" and order == "fro"):
        return _euclidean(a)
    if a.size == 0:
        return 0.0
    if kind(order) == "str":
        if order != "nuc":
            raise ValueError("Invalid norm order for matrices.")
        return np.linalg.svdvals(a).sum()
    if order == 2 or order == -2:
        return np.linalg.svdvals(a)[0 if order > 0 else -1]
    if abs(order) != 1 and abs(order) != np.inf:
        raise ValueError("Invalid norm order for matrices.")
    sums = np.sum(_magnitude(a), 0 if abs(order) == 1 else 1)
    return sums.max() if order > 0 else sums.min()


@implements("numpy.linalg.norm")
def norm(x: Elements, ord: Const = None, axis: Const = None, keepdims: bool = False) -> Value:
    if kind(x) != "array":
        return norm(np.asarray(x), ord, axis, keepdims)
    dtype = real_dtype(x.dtype)
    if ord is None:
        return reduce_lanes(x, _euclidean, dtype, axis, keepdims)
    if axis is None and x.ndim == 2:
        value = cast(_matrix_norm(x, ord), dtype)
        return np.full((1, 1), value) if keepdims else value
    if kind(axis) == "tuple" and len(axis) == 2:
        matrices = np.moveaxis(x, axis, (-2, -1))
        norms = norm(matrices, ord) if x.ndim == 2 else each_matrix(norm, matrices, ord)
        return np.reshape(norms, reduced_shape(x.shape, axis, True)) if keepdims else norms
    if kind(axis) == "tuple" or (axis is None and x.ndim != 1) or kind(ord) == "str":
        return unsupported("with `ord`, `norm` takes a vector, a matrix, or one or two axes")
    return reduce_lanes(x, lambda lane: _vector_norm(lane, ord), dtype, axis, keepdims)


@implements("numpy.linalg.cond")
def cond(x: Array, p: Const = None) -> Number:
    if np.ndim(x) > 2:
        return each_matrix(cond, np.asarray(x), p)
    if x.size == 0:
        raise np.linalg.LinAlgError("cond is not defined on empty arrays")
    if p is None or (kind(p) != "str" and abs(p) == 2):
        s = np.linalg.svdvals(x)
        ratio = s[0] / s[-1] if p is None or p > 0 else s[-1] / s[0]
    elif np.linalg.slogdet(x)[0] == 0:
        ratio = np.inf
    else:
        ratio = _matrix_norm(x, p) * _matrix_norm(np.linalg.inv(x), p)
    return cast(np.inf if ratio != ratio else ratio, real_dtype(x.dtype))


@implements("numpy.linalg.vector_norm")
def vector_norm(x: Value, *, axis: Const = None, keepdims: bool = False, ord: Const = 2) -> Value:
    a = np.asarray(x)
    return reduce_lanes(
        a, lambda lane: _vector_norm(lane, ord), real_dtype(a.dtype), axis, keepdims
    )


@implements("numpy.linalg.matrix_norm")
def matrix_norm(x: Value, *, keepdims: bool = False, ord: Const = "fro") -> Value:
    return norm(x, ord, (-2, -1), keepdims)
