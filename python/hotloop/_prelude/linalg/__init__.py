"""Calls of BLAS and LAPACK. Their matrices are in Fortran order."""

from __future__ import annotations

import numpy as np

from hotloop._functions.fortran import find_library
from hotloop._prelude import Array, Const, Number, Type, Value
from hotloop._prelude.arguments import inexact
from hotloop._prelude.intrinsics import call_exported, unsupported

_BLAS, _LAPACK, _PREFIX, _SUFFIX, INTEGER = find_library()


def _letter(dtype: Type) -> Const:
    if dtype == np.float32:
        return "s"
    if dtype == np.float64:
        return "d"
    if dtype == np.complex64:
        return "c"
    if dtype != np.complex128:
        unsupported(f"linear algebra does not take {dtype}")
    return "z"


def _symbol(dtype: Type, name: Const) -> Const:
    return _PREFIX + _letter(dtype) + name + _SUFFIX


def fortran_int(n: int) -> Number:
    if n > 0x7FFFFFFF:
        raise ValueError("the array is too large for BLAS and LAPACK")
    return INTEGER(n)


def leading(a: Array) -> Number:
    """The distance between the columns of a matrix in Fortran order."""
    return fortran_int(max(len(a), 1))


def blas(dtype: Type, name: Const, result: Type, *arguments: Value) -> Value:
    return call_exported(_BLAS, _symbol(dtype, name), result, *arguments)


def lapack(dtype: Type, name: Const, *arguments: Value) -> Number:
    """Return the routine's `info`."""
    info = np.zeros(1, INTEGER)
    call_exported(_LAPACK, _symbol(dtype, name), None, *arguments, info)
    return info[0]


def lapack_with_work(dtype: Type, name: Const, before: Value, after: Value) -> Number:
    """For a routine whose `work` and `lwork` come between these arguments: it names their size."""
    wanted = np.zeros(1, dtype)
    lapack(dtype, name, *before, wanted, INTEGER(-1), *after)
    # In single precision, the size may have been rounded down.
    work = np.empty(int(wanted[0].real * (1 + 1e-6)) + 1, dtype)
    return lapack(dtype, name, *before, work, fortran_int(len(work)), *after)


def workspace(a: Value, dtype: Type = None) -> Array:
    """A copy of a matrix, for LAPACK to overwrite."""
    matrix = np.asarray(a)
    if matrix.ndim != 2:
        unsupported("this function takes a matrix, which has two dimensions")
    return matrix.astype(inexact(matrix.dtype) if dtype is None else dtype, "F")


def square_workspace(a: Value, dtype: Type = None) -> Array:
    matrix = workspace(a, dtype)
    if matrix.shape[0] != matrix.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return matrix


def check_finite(a: Array) -> None:
    """Some routines never return if they are given infinity or NaN."""
    for x in a.flat:
        if x - x != 0:
            raise np.linalg.LinAlgError("Array must not contain infs or NaNs")
