"""The attributes and products of SciPy's CSR and CSC matrices (see `classes/sparse.py`)."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Type, Value
from hotloop._prelude.intrinsics import cast, kind, struct_members, unsupported


def data(matrix: Value) -> Array:
    return struct_members(matrix)[0]


def indices(matrix: Value) -> Array:
    return struct_members(matrix)[1]


def indptr(matrix: Value) -> Array:
    return struct_members(matrix)[2]


def shape(matrix: Value) -> Value:
    return struct_members(matrix)[3]


def nnz(matrix: Value) -> Number:
    return np.int64(matrix.indptr[-1])


def dtype(matrix: Value) -> Type:
    return matrix.data.dtype


def ndim(matrix: Value) -> Const:
    return len(matrix.shape)


def _zeros_for_product(matrix: Value, x: Array) -> Array:
    if kind(x) != "array" or x.ndim != 1 or len(matrix.shape) != 2:
        return unsupported("compiled code multiplies a sparse matrix only by a vector")
    if len(x) != matrix.shape[1]:
        raise ValueError(f"a matrix of shape {matrix.shape} cannot multiply {len(x)} elements")
    return np.zeros(matrix.shape[0], np.result_type(matrix.data, x))


def by_rows(matrix: Value, x: Array) -> Array:
    y = _zeros_for_product(matrix, x)
    for row in range(len(y)):
        total = y[row]
        for k in range(matrix.indptr[row], matrix.indptr[row + 1]):
            term = cast(matrix.data[k], y.dtype) * cast(x[matrix.indices[k]], y.dtype)
            total = cast(total + term, y.dtype)
        y[row] = total
    return y


def by_columns(matrix: Value, x: Array) -> Array:
    y = _zeros_for_product(matrix, x)
    for column in range(len(x)):
        for k in range(matrix.indptr[column], matrix.indptr[column + 1]):
            y[matrix.indices[k]] += cast(matrix.data[k], y.dtype) * cast(x[column], y.dtype)
    return y
