"""Products of vectors and matrices.

Large matrices of floats go to BLAS, uncopied if they are contiguous along either axis. A product of
two vectors is a pairwise sum, which takes less time than the call of BLAS if they are short, and
needs neither vector in memory.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Type, Value, implements, unchecked
from hotloop._prelude.arguments import (
    aligned,
    deliver_same_kind,
    is_aligned,
    is_number,
    product,
    scalar_if_0d,
    will_read,
    will_write,
)
from hotloop._prelude.intrinsics import (
    address,
    cast,
    in_lanes,
    kind,
    layout,
    on_stack,
    out_of_line,
    piece,
    unsupported,
)
from hotloop._prelude.lanes import run_of, shaped
from hotloop._prelude.linalg import INTEGER, blas, fortran_int
from hotloop._prelude.pairwise import ACCUMULATORS, BLOCK, joined, total_by_blocks

#: A product with up to this many multiplications takes less time than the call of BLAS.
_FEW_PRODUCTS = 160


def _has_blas(dtype: Type) -> Const:
    return dtype.kind == "f" or dtype.kind == "c"


def _leading(a: Array) -> int:
    """The distance between a matrix's columns, in elements, or zero if BLAS cannot walk them."""
    step = a.strides[1] // a.itemsize if a.shape[1] > 1 else len(a)
    is_even = a.shape[1] == 1 or step * a.itemsize == a.strides[1]
    has_columns = (a.strides[0] == a.itemsize or len(a) == 1) and len(a) <= step < 1 << 31
    return step if is_even and has_columns and is_aligned(a) else 0


def _by_columns(a: Array) -> Value:
    """A matrix that BLAS can walk, the distance between its columns, and the letter that tells BLAS
    how to get `a` from it. It must not be empty."""
    if step := _leading(a):
        return a, INTEGER(step), np.uint8(78)  # N
    if step := _leading(a.T):
        return a.T, INTEGER(step), np.uint8(84)  # T
    out_of_line()
    return a.copy().T, fortran_int(a.shape[1]), np.uint8(84)


def _stepped(x: Array) -> Value:
    """A vector that BLAS can walk, and its step in elements."""
    if layout(x) == "C":
        return aligned(x), INTEGER(1)
    if 0 < x.strides[0] < 1 << 31 and x.strides[0] % x.itemsize == 0 and is_aligned(x):
        return x, INTEGER(x.strides[0] // x.itemsize)
    return x.copy(), INTEGER(1)


def _vector_vector(a: Array, b: Array) -> Number:
    if a.dtype.kind == "c":
        return np.sum(a * b)
    total = cast(0, a.dtype)
    if a.dtype.kind == "f" and len(a) >= ACCUMULATORS:
        out_of_line()
        return total_by_blocks(len(a), _block_product, (a, b), total)
    for x in (a * b).flat:
        total = cast(total + x, a.dtype)
    return total


def _block_product(vectors: Value, start: int, count: int, zero: Number) -> Number:
    a, b = vectors
    return _product_in_memory(
        piece(a, start, count, BLOCK) if layout(a) == "C" else a[start : start + count],
        piece(b, start, count, BLOCK) if layout(b) == "C" else b[start : start + count],
        zero,
    )


@unchecked
def _product_in_memory(a: Array, b: Array, zero: Number) -> Number:
    if a.strides[0] != a.itemsize or b.strides[0] != b.itemsize:
        return _strided_product(a, b, zero)
    totals = on_stack((ACCUMULATORS,), a.dtype)
    x, y = run_of(a, 0, len(a)), run_of(b, 0, len(a))
    for k in range(ACCUMULATORS):
        in_lanes()
        totals[k] = _lane_product(x, y, k, zero)
    return joined(totals, ACCUMULATORS)


@unchecked
def _lane_product(a: Array, b: Array, k: int, total: Number) -> Number:
    groups = len(a) >> 5
    for group in range(groups):
        total += a[group * ACCUMULATORS + k] * b[group * ACCUMULATORS + k]
    if k < len(a) & (ACCUMULATORS - 1):
        total += a[groups * ACCUMULATORS + k] * b[groups * ACCUMULATORS + k]
    return total


@unchecked
def _strided_product(a: Array, b: Array, zero: Number) -> Number:
    """Four totals hide the latency of an addition."""
    first, second, third, fourth, i = zero, zero, zero, zero, 0
    while i + 4 <= len(a):
        first, second = first + a[i] * b[i], second + a[i + 1] * b[i + 1]
        third, fourth = third + a[i + 2] * b[i + 2], fourth + a[i + 3] * b[i + 3]
        i += 4
    while i < len(a):
        first, i = first + a[i] * b[i], i + 1
    return (first + second) + (third + fourth)


@unchecked
def _short_product(a: Array, b: Array, result: Array) -> None:
    """One loop covers both axes of the result, since this is not worth the optimiser's time."""
    i = j = 0
    while i < len(result) and result.shape[1] > 0:
        total = cast(0, a.dtype)
        for k in range(len(b)):
            total += a[i, k] * b[k, j]
        result[i, j] = total
        i, j = (i, j + 1) if j + 1 < result.shape[1] else (i + 1, 0)


def _matrix_vector(a: Array, x: Array) -> Array:
    result = np.empty(len(a), a.dtype)
    if not _has_blas(a.dtype):
        for i in range(len(a)):
            result[i] = _vector_vector(a[i], x)
    elif a.size <= _FEW_PRODUCTS:
        _short_product(a, x[:, None], result[:, None])
    else:
        matrix, step, letter = _by_columns(a)
        sizes = fortran_int(matrix.shape[0]), fortran_int(matrix.shape[1])
        scaled = cast(1, a.dtype), matrix, step, *_stepped(x)
        # Some builds of BLAS multiply the old elements by zero, which leaves a NaN.
        result[:] = 0
        will_read(a)
        will_read(x)
        blas(a.dtype, "gemv", None, letter, *sizes, *scaled, cast(0, a.dtype), result, INTEGER(1))
    return result


@unchecked
def _matrix_matrix(a: Array, b: Array, result: Array) -> None:
    """`result` is in C order, so BLAS is asked for its transpose."""
    if _has_blas(a.dtype) and a.size * b.shape[1] <= _FEW_PRODUCTS:
        _short_product(a, b, result)
    elif _has_blas(a.dtype):
        left, left_step, left_letter = _by_columns(b.T)
        right, right_step, right_letter = _by_columns(a.T)
        sizes = fortran_int(b.shape[1]), fortran_int(len(a)), fortran_int(len(b))
        factors = cast(1, a.dtype), left, left_step, right, right_step
        target = cast(0, a.dtype), result, sizes[0]
        will_read(a)
        will_read(b)
        will_write(result)
        if address(a) == address(b) and a.shape == b.T.shape and a.strides == b.T.strides:
            # The product is symmetric, so half of it is computed.
            lower = np.uint8(76)  # L
            blas(a.dtype, "syrk", None, lower, left_letter, *sizes[1:], *factors[:3], *target)
            for i in range(len(a)):
                for j in range(i):
                    result[i, j] = result[j, i]
        else:
            blas(a.dtype, "gemm", None, left_letter, right_letter, *sizes, *factors, *target)
    else:
        result[...] = 0
        for i in range(len(a)):
            for k in range(len(b)):
                for j in range(b.shape[1]):
                    result[i, j] += a[i, k] * b[k, j]


def _stacked(a: Array, b: Array, result: Array) -> None:
    if result.ndim == 2:
        _matrix_matrix(a, b, result)
    else:
        for i in range(len(result)):
            _stacked(_layer(a, i, result.ndim), _layer(b, i, result.ndim), result[i])


def _layer(a: Array, i: int, ndim: Const) -> Array:
    return a if a.ndim < ndim else a[min(i, len(a) - 1)]


@implements("numpy.matmul", "numpy.linalg.matmul")
def matmul(x1: Value, x2: Value, out: Array = None) -> Value:
    a, b = np.asarray(x1), np.asarray(x2)
    if a.ndim == 0 or b.ndim == 0:
        return unsupported("`@` does not take scalars", "use `*`")
    dtype = np.result_type(a.dtype, b.dtype)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    if a.shape[-1] != b.shape[0 if b.ndim == 1 else -2]:
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned for a matrix product")
    if a.ndim == 1 and b.ndim == 1:
        return deliver_same_kind(_vector_vector(a, b), out)
    if a.ndim == 2 and b.ndim == 1:
        return deliver_same_kind(_matrix_vector(a, b), out)
    if a.ndim == 1 and b.ndim == 2:
        return deliver_same_kind(_matrix_vector(b.T, a), out)
    if a.ndim == 1:
        return deliver_same_kind(matmul(a[None], b)[..., 0, :], out)
    if b.ndim == 1:
        return deliver_same_kind(matmul(a, b[:, None])[..., 0], out)
    shape = a.shape[-2], b.shape[-1]
    if a.ndim > 2 or b.ndim > 2:
        shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + shape
    if out is not None and layout(out) == "C" and out.dtype == dtype:
        overlaps = np.may_share_memory(out, a) or np.may_share_memory(out, b)
        if out.shape == shape and not overlaps and is_aligned(out):
            _stacked(a, b, out)
            return out
    result = np.empty(shape, dtype)
    _stacked(a, b, result)
    return deliver_same_kind(result, out)


def _contracted(a: Array, b: Array, count: Const) -> Value:
    """Sum products over the last `count` axes of `a` and the first of `b`."""
    outer, inner = a.shape[: a.ndim - count], a.shape[a.ndim - count :]
    if inner != b.shape[:count]:
        raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned for a product")
    left = shaped(a, (product(outer), product(inner)))
    right = shaped(b, (product(inner), product(b.shape[count:])))
    return shaped(matmul(left, right), outer + b.shape[count:])


@implements("numpy.dot")
def dot(a: Value, b: Value, out: Array = None) -> Value:
    if is_number(a) or is_number(b):
        return deliver_same_kind(a * b, out)
    if np.ndim(b) <= 2:
        return matmul(a, b, out)
    return deliver_same_kind(_contracted(np.asarray(a), np.moveaxis(b, -2, 0), 1), out)


@implements("numpy.vdot")
def vdot(a: Value, b: Value) -> Number:
    left = np.ravel(a)
    return matmul(np.conj(left) if left.dtype.kind == "c" else left, np.ravel(b))


@implements("numpy.inner")
def inner(a: Value, b: Value) -> Value:
    return dot(a, b) if np.ndim(b) < 2 else _contracted(np.asarray(a), np.moveaxis(b, -1, 0), 1)


@implements("numpy.tensordot")
def tensordot(a: Array, b: Array, axes: Const = 2) -> Value:
    if is_number(axes):
        return scalar_if_0d(_contracted(a, b, axes))
    count = 1 if is_number(axes[0]) else len(axes[0])
    left = np.moveaxis(a, axes[0], tuple(k - count for k in range(count)))
    return tensordot(left, np.moveaxis(b, axes[1], tuple(k for k in range(count))), count)


@implements("numpy.vecdot", "numpy.linalg.vecdot")
def vecdot(x1: Value, x2: Value, *, axis: int = -1) -> Value:
    a, b = np.moveaxis(np.asarray(x1), axis, -1), np.moveaxis(np.asarray(x2), axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vectors of lengths {a.shape[-1]} and {b.shape[-1]} have no dot product")
    return np.einsum("...i,...i", np.conj(a) if a.dtype.kind == "c" else a, b)


@implements("numpy.matvec")
def matvec(x1: Value, x2: Value) -> Array:
    return matmul(x1, np.asarray(x2)[..., None])[..., 0]


@implements("numpy.vecmat")
def vecmat(x1: Value, x2: Value) -> Array:
    return matmul(np.conj(x1)[..., None, :], x2)[..., 0, :]


@implements("numpy.linalg.multi_dot")
def multi_dot(arrays: Value) -> Value:
    """From the left, or from the right if the last is a vector, which is then cheaper."""
    if kind(arrays) != "tuple" or len(arrays) < 2:
        return unsupported("multi_dot takes a list of two or more arrays that is written out")
    if len(arrays) == 2:
        return dot(*arrays)
    if np.ndim(arrays[-1]) == 1:
        return multi_dot((*arrays[:-2], dot(*arrays[-2:])))
    return multi_dot((dot(*arrays[:2]), *arrays[2:]))
