"""Differences, integrals, convolutions, covariances, and products of vectors."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Value, implements, unchecked
from hotloop._prelude.arguments import checked_axis, deliver_same_kind, inexact, is_number
from hotloop._prelude.intrinsics import cast, tuple_set, type_of, unsupported, zero
from hotloop._prelude.lanes import blocks, from_rows, rows, shaped


def _edge(a: Array, extra: Value, axis: int) -> Array:
    return np.full(tuple_set(a.shape, axis, 1), extra) if is_number(extra) else np.asarray(extra)


@unchecked
def _differences(a: Array, axis: int) -> Array:
    source = blocks(a, axis)
    before, length, after = source.shape
    dtype = type_of(zero(a.dtype) - zero(a.dtype)) if a.dtype.kind == "M" else a.dtype
    result = np.empty(tuple_set(a.shape, axis, max(length - 1, 0)), dtype)
    old, new = (
        shaped(source, (before, length * after)),
        shaped(result, (before, result.shape[axis] * after)),
    )
    for i in range(before):
        for k in range(new.shape[1]):
            later, earlier = old[i, k + after], old[i, k]
            new[i, k] = later != earlier if a.dtype.kind == "b" else later - earlier
    return result


@implements("numpy.diff")
def diff(
    a: Value, n: Const = 1, axis: int = -1, prepend: Value = None, append: Value = None
) -> Array:
    a = np.asarray(a)
    along = checked_axis(axis, a.ndim)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if prepend is not None:
        a = np.concatenate((_edge(a, prepend, along), a), along)
    if append is not None:
        a = np.concatenate((a, _edge(a, append, along)), along)
    result = a.copy() if n == 0 else _differences(a, along)
    for _ in range(min(n, a.shape[along]) - 1):
        result = _differences(result, along)
    return result


@implements("numpy.ediff1d")
def ediff1d(ary: Value, to_end: Value = None, to_begin: Value = None) -> Array:
    result = _differences(np.ravel(ary), 0)
    if to_begin is not None:
        result = np.concatenate((to_begin, result), None, dtype=result.dtype)
    if to_end is not None:
        result = np.concatenate((result, to_end), None, dtype=result.dtype)
    return result


def _axis_last(a: Array, axis: int) -> Array:
    checked_axis(axis, a.ndim)
    return a if a.ndim == 1 else np.moveaxis(a, axis, -1)


@implements("numpy.trapezoid", "numpy.trapz")
def trapezoid(y: Value, x: Value = None, dx: Number = 1.0, axis: int = -1) -> Value:
    values = _axis_last(np.asarray(y), axis)
    if x is None:
        widths = dx
    else:
        widths = diff(x) if np.ndim(x) == 1 else _axis_last(diff(x, 1, axis), axis)
    areas = widths * (values[..., 1:] + values[..., :-1]) / 2.0
    return np.sum(areas, None if values.ndim == 1 else -1)


def _gradient_along(a: Array, spacing: Value, axis: int) -> Array:
    f = rows(np.asarray(a, inexact(a.dtype)), axis)
    if f.shape[1] < 2:
        raise ValueError("a gradient needs at least two elements along the axis")
    result = np.empty(f.shape, f.dtype)
    if is_number(spacing):
        first = last = spacing
        result[:, 1:-1] = (f[:, 2:] - f[:, :-2]) / (2.0 * spacing)
    else:
        if len(spacing) != f.shape[1]:
            raise ValueError("distances must match the length of the corresponding dimension")
        steps = diff(np.asarray(spacing, np.float64))
        first, last, left, right = steps[0], steps[-1], steps[:-1], steps[1:]
        behind, ahead = (f[:, 1:-1] - f[:, :-2]) / left, (f[:, 2:] - f[:, 1:-1]) / right
        result[:, 1:-1] = (behind * right + ahead * left) / (left + right)
    result[:, 0] = (f[:, 1] - f[:, 0]) / first
    result[:, -1] = (f[:, -1] - f[:, -2]) / last
    return from_rows(result, a.shape, axis)


@implements("numpy.gradient")
def gradient(f: Value, *spacings: Value, axis: Value = None) -> Value:
    a = np.asarray(f)
    if axis is not None or a.ndim == 1:
        return _gradient_along(a, (*spacings, 1.0)[0], 0 if axis is None else axis)
    each = spacings if len(spacings) == a.ndim else (*spacings, 1.0)[:1] * a.ndim
    return tuple(_gradient_along(a, each[k], k) for k in range(a.ndim))


@implements("numpy.unwrap")
def unwrap(p: Value, discont: Number = None, axis: int = -1, period: Number = 2 * np.pi) -> Array:
    a = np.asarray(p)
    result = rows(a, axis).astype(inexact(a.dtype))
    half = period / 2
    for lane in result:
        correction = previous = 0.0
        for i in range(len(lane)):
            step, previous = lane[i] - previous, lane[i]
            if i > 0 and not abs(step) < (half if discont is None else discont):
                wrapped = (step + half) % period - half
                correction += (half if wrapped == -half and step > 0 else wrapped) - step
            lane[i] += correction
    return from_rows(result, a.shape, axis)


@unchecked
def _convolved(a: Array, v: Array, mode: str, mirrored: bool) -> Array:
    """`mirrored` takes the middle of the result from its other end, as `correlate` may."""
    longer, shorter = max(len(a), len(v)), min(len(a), len(v))
    if shorter == 0:
        raise ValueError("the arrays cannot be empty")
    if mode == "full":
        first, count = 0, longer + shorter - 1
    elif mode == "same":
        first, count = shorter // 2 if mirrored else (shorter - 1) // 2, longer
    elif mode == "valid":
        first, count = shorter - 1, longer - shorter + 1
    else:
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    signal, kernel = (a, v) if len(a) >= len(v) else (v, a)
    result = np.zeros(count, a.dtype)
    # One weight at a time over a block that stays in cache: the inner loop carries no sum.
    for block in range(0, count, 1024):
        for j in range(shorter - 1, -1, -1):
            weight, shift = kernel[j], first - j
            for i in range(max(block, -shift), min(block + 1024, count, longer - shift)):
                result[i] += signal[i + shift] * weight
    return result


def common_vectors(a: Value, v: Value) -> Value:
    if np.ndim(a) > 1 or np.ndim(v) > 1:
        unsupported("this function takes arrays of one dimension")
    dtype = np.result_type(np.asarray(a).dtype, np.asarray(v).dtype)
    return np.ascontiguousarray(a, dtype), np.ascontiguousarray(v, dtype)


@implements("numpy.convolve")
def convolve(a: Value, v: Value, mode: str = "full") -> Array:
    first, second = common_vectors(a, v)
    return _convolved(first, second, mode, False)


@implements("numpy.correlate")
def correlate(a: Value, v: Value, mode: str = "valid") -> Array:
    first, second = common_vectors(a, v)
    return _convolved(first, np.conj(second[::-1]), mode, len(second) > len(first))


def _variables(m: Value, rowvar: bool) -> Array:
    a = np.atleast_2d(m)
    a = np.asarray(a, np.result_type(a.dtype, np.float64))
    return (a if rowvar or np.ndim(m) < 2 else a.T).copy()


@implements("numpy.cov")
def cov(
    m: Value, y: Value = None, rowvar: bool = True, bias: bool = False, ddof: Value = None
) -> Value:
    x = _variables(m, rowvar)
    if ddof is not None and ddof != np.trunc(ddof):
        raise ValueError("ddof must be integer")
    if np.ndim(m) == 2 and y is None and rowvar and len(x) == 1:
        # Numba raises the same class. NumPy's result has no dimensions, which the type cannot say.
        raise RuntimeError("one variable gives a number, not a matrix: pass it as a vector, m[0]")
    if y is not None:
        x = np.concatenate((x, _variables(y, rowvar or len(np.atleast_2d(y)) == 1)))
    x -= np.mean(x, 1, keepdims=True)
    freedom = max(x.shape[1] - ((0 if bias else 1) if ddof is None else ddof), 0)
    result = (x @ (np.conj(x) if x.dtype.kind == "c" else x).T) / freedom
    return result.reshape(()) if np.ndim(m) < 2 and y is None else result


@implements("numpy.corrcoef")
def corrcoef(x: Value, y: Value = None, rowvar: bool = True) -> Value:
    c = cov(x, y, rowvar)
    if c.ndim == 0:
        return c / c
    deviations = np.sqrt(np.diag(c).real)
    result = c / deviations[:, None] / deviations
    np.clip(result.real, -1, 1, result.real)
    if c.dtype.kind == "c":
        np.clip(result.imag, -1, 1, result.imag)
    return result


def _third(a: Array) -> Value:
    return a[..., 2] if a.shape[-1] == 3 else np.zeros(a.shape[:-1], a.dtype)


@implements("numpy.cross", "numpy.linalg.cross")
def cross(a: Value, b: Value) -> Array:
    u, v = np.asarray(a), np.asarray(b)
    if not (2 <= u.shape[-1] <= 3 and 2 <= v.shape[-1] <= 3):
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    if u.shape[-1] == 2 and v.shape[-1] == 2:
        raise ValueError("`cross` needs a vector of length 3: write a[0] * b[1] - a[1] * b[0]")
    dtype = np.result_type(u.dtype, v.dtype)
    if u.ndim == 1 and v.ndim == 1:
        u2 = u[2] if len(u) == 3 else cast(0, u.dtype)
        v2 = v[2] if len(v) == 3 else cast(0, v.dtype)
        return np.array(
            (u[1] * v2 - u2 * v[1], u2 * v[0] - u[0] * v2, u[0] * v[1] - u[1] * v[0]), dtype
        )
    result = np.empty((*np.broadcast_shapes(u.shape[:-1], v.shape[:-1]), 3), dtype)
    result[..., 0] = u[..., 1] * _third(v) - _third(u) * v[..., 1]
    result[..., 1] = _third(u) * v[..., 0] - u[..., 0] * _third(v)
    result[..., 2] = u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]
    return result


@implements("numpy.outer", "numpy.linalg.outer")
def outer(a: Value, b: Value, out: Array = None) -> Array:
    return deliver_same_kind(np.ravel(a)[:, None] * np.ravel(b), out)


def _spaced(a: Array, ndim: Const, odd: Const) -> Array:
    """The array with an axis of length 1 before, or after, each of `ndim` axes."""
    shape = (1,) * (ndim - a.ndim) + a.shape
    return shaped(a, tuple(shape[k // 2] if k % 2 == odd else 1 for k in range(2 * ndim)))


@implements("numpy.kron")
def kron(a: Value, b: Value) -> Array:
    if is_number(a) or is_number(b):
        return a * b
    left, right = np.asarray(a), np.asarray(b)
    ndim = left.ndim if left.ndim > right.ndim else right.ndim
    pairs = _spaced(left, ndim, 0) * _spaced(right, ndim, 1)
    return shaped(pairs, tuple(pairs.shape[2 * k] * pairs.shape[2 * k + 1] for k in range(ndim)))
