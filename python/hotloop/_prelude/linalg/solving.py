"""Linear systems, inverses and determinants, by LU and Cholesky factors."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Type, Value, implements
from hotloop._prelude.arguments import dtype_of, inexact, real_dtype
from hotloop._prelude.intrinsics import cast, unsupported
from hotloop._prelude.linalg import (
    INTEGER,
    check_finite,
    fortran_int,
    lapack,
    leading,
    square_workspace,
)
from hotloop._prelude.linalg.stacks import each_matrix


def _solve_in_place(a: Array, b: Array, columns: int) -> None:
    check_finite(a)
    pivots = np.empty(len(a), INTEGER)
    sizes = fortran_int(len(a)), fortran_int(columns)
    if b.size > 0 and lapack(a.dtype, "gesv", *sizes, a, leading(a), pivots, b, leading(b)) != 0:
        raise np.linalg.LinAlgError("Singular matrix")


def _solve_each(a: Array, b: Array, dtype: Type) -> Array:
    """As in NumPy, `b` is a vector only if it has one dimension."""
    stack, sides = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), b.shape[-2:]
    matrices, given = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + sides)
    x = np.empty(stack + sides, dtype)
    for index in np.ndindex(stack):
        x[index] = solve(matrices[index], given[index])
    return x


@implements("numpy.linalg.solve")
def solve(a: Value, b: Value) -> Array:
    dtype = np.result_type(inexact(dtype_of(a)), inexact(dtype_of(b)))
    if np.ndim(a) > 2 or np.ndim(b) > 2:
        return _solve_each(np.asarray(a), np.asarray(b), dtype)
    matrix, x = square_workspace(a, dtype), np.array(b, dtype, order="F")
    if x.ndim != 1 and x.ndim != 2:
        unsupported("the right-hand side must be a vector or a matrix")
    if len(x) != len(matrix):
        raise np.linalg.LinAlgError("Incompatible array sizes, system is not dimensionally valid.")
    _solve_in_place(matrix, x, 1 if x.ndim == 1 else x.shape[1])
    return x


@implements("numpy.linalg.inv")
def inv(a: Value) -> Array:
    if np.ndim(a) > 2:
        return each_matrix(inv, np.asarray(a))
    matrix = square_workspace(a)
    x = np.eye(len(matrix), dtype=matrix.dtype).T
    _solve_in_place(matrix, x, len(matrix))
    return np.ascontiguousarray(x)


@implements("numpy.linalg.slogdet")
def slogdet(a: Value) -> Value:
    if np.ndim(a) > 2:
        return each_matrix(slogdet, np.asarray(a))
    matrix = square_workspace(a)
    n, pivots = fortran_int(len(matrix)), np.empty(len(matrix), INTEGER)
    sign, logarithm = cast(1, matrix.dtype), 0.0
    if n > 0 and lapack(matrix.dtype, "getrf", n, n, matrix, n, pivots) != 0:
        return cast(0, matrix.dtype), cast(-np.inf, real_dtype(matrix.dtype))
    for i in range(n):
        sign *= np.sign(matrix[i, i] if pivots[i] == i + 1 else -matrix[i, i])
        logarithm += np.log(abs(matrix[i, i]))
    return sign, cast(logarithm, real_dtype(matrix.dtype))


@implements("numpy.linalg.det")
def det(a: Value) -> Value:
    sign, logarithm = slogdet(a)
    determinant = sign * np.exp(np.float64(logarithm))
    return determinant if np.ndim(a) == 2 else determinant.astype(sign.dtype)


@implements("numpy.linalg.cholesky")
def cholesky(a: Value, *, upper: bool = False) -> Array:
    if np.ndim(a) > 2:
        return each_matrix(lambda it, upper: cholesky(it, upper=upper), np.asarray(a), upper)
    matrix = square_workspace(a)
    n, letter = fortran_int(len(matrix)), np.uint8(85 if upper else 76)  # U or L
    if n > 0 and lapack(matrix.dtype, "potrf", letter, n, matrix, n) != 0:
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return np.triu(matrix) if upper else np.tril(matrix)


@implements("numpy.linalg.matrix_power")
def matrix_power(a: Array, n: int) -> Array:
    if np.ndim(a) > 2:
        return each_matrix(matrix_power, np.asarray(a), n)
    power = np.ascontiguousarray(square_workspace(a, a.dtype))
    if n < 0:
        if a.dtype != inexact(a.dtype):
            raise ValueError("a negative power needs a matrix of floats")
        power = inv(power)
    remaining = np.uint64(abs(n))
    if remaining == 0:
        return np.eye(len(power), dtype=a.dtype)
    while remaining % 2 == 0:
        power, remaining = power @ power, remaining >> 1
    result = power
    while remaining > 1:
        power, remaining = power @ power, remaining >> 1
        if remaining % 2 == 1:
            result = result @ power
    return result
