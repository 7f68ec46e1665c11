"""QR, singular values and eigenvalues, and what is computed from them."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Value, implements
from hotloop._prelude.arguments import dtype_of, inexact, real_dtype
from hotloop._prelude.intrinsics import unsupported
from hotloop._prelude.linalg import (
    INTEGER,
    check_finite,
    fortran_int,
    lapack_with_work,
    leading,
    square_workspace,
    workspace,
)
from hotloop._prelude.linalg.stacks import each_matrix


def _is_complex(a: Array) -> Const:
    return a.dtype.kind == "c"


def _check_converged(info: int) -> None:
    if info != 0:
        raise np.linalg.LinAlgError("the decomposition did not converge")


@implements("numpy.linalg.qr")
def qr(a: Value, mode: str = "reduced") -> Value:
    if np.ndim(a) > 2:
        return each_matrix(qr, np.asarray(a), mode)
    if mode != "reduced" and mode != "complete" and mode != "r":
        unsupported('`mode` must be "reduced", "complete" or "r"')
    matrix = workspace(a)
    m, n = matrix.shape
    rank, dtype = min(m, n), matrix.dtype
    scales = np.empty(rank, dtype)
    if rank > 0:
        sizes = fortran_int(m), fortran_int(n)
        lapack_with_work(dtype, "geqrf", (*sizes, matrix, leading(matrix), scales), ())
    width = m if mode == "complete" else rank
    r = np.triu(matrix[:width])
    if mode == "r":
        return r
    q = np.eye(width, m, 0, dtype).T
    q[:, :rank] = matrix[:, :rank]
    if rank > 0:
        arguments = fortran_int(m), fortran_int(width), fortran_int(rank), q, leading(q), scales
        lapack_with_work(dtype, "ungqr" if _is_complex(q) else "orgqr", arguments, ())
    return q, r


@implements("numpy.linalg.svd")
def svd(a: Value, full_matrices: bool = True, compute_uv: bool = True) -> Value:
    if np.ndim(a) > 2:
        return each_matrix(svd, np.asarray(a), full_matrices, compute_uv)
    matrix = workspace(a)
    check_finite(matrix)
    m, n = matrix.shape
    rank, dtype = min(m, n), matrix.dtype
    if not compute_uv:
        letter, columns, rows = 78, 0, 0  # N
    else:
        letter, columns, rows = (65, m, n) if full_matrices else (83, rank, rank)  # A or S
    u, vh = np.eye(columns, m, 0, dtype).T, np.eye(n, rows, 0, dtype).T
    s = np.empty(rank, real_dtype(dtype))
    if rank > 0:
        given = np.uint8(letter), fortran_int(m), fortran_int(n), matrix, leading(matrix)
        scratch = (np.empty(8 * rank, INTEGER),)
        if _is_complex(matrix):
            size = rank * (5 * rank + 2 * max(m, n) + 7) if compute_uv else 7 * rank
            scratch = np.empty(size, s.dtype), *scratch
        results = s, u, leading(u), vh, leading(vh)
        _check_converged(lapack_with_work(dtype, "gesdd", given + results, scratch))
    if compute_uv:
        return u, s, vh
    return s


@implements("numpy.linalg.svdvals")
def svdvals(x: Value) -> Array:
    return svd(x, False, False)


@implements("numpy.linalg.pinv")
def pinv(a: Value, rcond: Number = 1e-15) -> Array:
    if np.ndim(a) > 2:
        return each_matrix(pinv, np.asarray(a), rcond)
    u, s, vh = svd(a, False)
    for i in range(len(s)):
        u[:, i] *= 1 / s[i] if s[i] > rcond * s[0] else 0
    return np.conj(vh.T @ u.T)


@implements("numpy.linalg.matrix_rank")
def matrix_rank(A: Value, tol: Number = None) -> Number:
    if np.ndim(A) > 2:
        return each_matrix(matrix_rank, np.asarray(A), tol)
    if np.ndim(A) < 2:
        return int(np.any(A))
    s = svdvals(A)
    if len(s) == 0:
        return 0
    return np.sum(s > (s[0] * max(np.shape(A)) * np.finfo(s.dtype).eps if tol is None else tol))


@implements("numpy.linalg.lstsq")
def lstsq(a: Value, b: Value, rcond: Number = None) -> Value:
    dtype = np.result_type(inexact(dtype_of(a)), inexact(dtype_of(b)))
    matrix, sides = workspace(a, dtype), np.asarray(b, dtype)
    if len(sides) != len(matrix):
        raise np.linalg.LinAlgError("Incompatible dimensions")
    check_finite(sides)
    # Numba's default, which is LAPACK's: the precision of the dtype.
    cutoff = np.finfo(real_dtype(dtype)).eps if rcond is None or rcond < 0 else rcond
    u, s, vh = svd(matrix, False)
    rank = np.sum(s > cutoff * s[0]) if len(s) > 0 else 0
    projected = np.conj(u[:, :rank]).T @ sides
    x = np.conj(vh[:rank]).T @ (projected.T / s[:rank]).T
    residuals = np.atleast_1d(np.sum(np.abs(sides - np.asarray(a, dtype) @ x) ** 2, 0))
    is_overdetermined = rank == matrix.shape[1] and len(matrix) > rank
    return x, residuals if is_overdetermined else residuals[:0], rank, s


def _symmetric(a: Value, UPLO: str, vectors: Const) -> Value:
    if np.ndim(a) > 2:
        return each_matrix(_symmetric, np.asarray(a), UPLO, vectors)
    if UPLO not in ("L", "U", "l", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    matrix = square_workspace(a)
    check_finite(matrix)
    n = len(matrix)
    values = np.empty(n, real_dtype(matrix.dtype))
    if n > 0:
        letters = np.uint8(86 if vectors else 78), np.uint8(76 if UPLO in ("L", "l") else 85)
        given = *letters, fortran_int(n), matrix, leading(matrix), values
        scratch = np.empty(3 + 5 * n, INTEGER), fortran_int(3 + 5 * n)
        if _is_complex(matrix):
            size = 1 + 5 * n + 2 * n * n
            scratch = np.empty(size, values.dtype), fortran_int(size), *scratch
        name = "heevd" if _is_complex(matrix) else "syevd"
        _check_converged(lapack_with_work(matrix.dtype, name, given, scratch))
    return values, matrix


@implements("numpy.linalg.eigh")
def eigh(a: Value, UPLO: str = "L") -> Value:
    return _symmetric(a, UPLO, True)


@implements("numpy.linalg.eigvalsh")
def eigvalsh(a: Value, UPLO: str = "L") -> Array:
    return _symmetric(a, UPLO, False)[0]


def _general(a: Value, vectors: Const) -> Value:
    if np.ndim(a) > 2:
        return each_matrix(_general, np.asarray(a), vectors)
    matrix = square_workspace(a)
    check_finite(matrix)
    n, dtype = len(matrix), matrix.dtype
    values, right = np.empty(n, dtype), np.empty((n if vectors else 0, n), dtype).T
    if n == 0:
        return values, right
    given = np.uint8(78), np.uint8(86 if vectors else 78), fortran_int(n), matrix, leading(matrix)
    sides = right, INTEGER(1), right, leading(right)
    if _is_complex(matrix):
        scratch = (np.empty(2 * n, real_dtype(dtype)),)
        _check_converged(lapack_with_work(dtype, "geev", (*given, values, *sides), scratch))
    else:
        imaginary = np.empty(n, dtype)
        _check_converged(lapack_with_work(dtype, "geev", (*given, values, imaginary, *sides), ()))
        if np.any(imaginary):
            raise ValueError("the eigenvalues are complex, so the matrix needs a complex dtype")
    return values, right


@implements("numpy.linalg.eig")
def eig(a: Value) -> Value:
    return _general(a, True)


@implements("numpy.linalg.eigvals")
def eigvals(a: Value) -> Array:
    return _general(a, False)[0]
