"""`np.fft`, by the loops of pocketfft that NumPy's own functions call."""

from __future__ import annotations

import numpy as np
from numpy.fft import _pocketfft_umath as pocketfft  # type: ignore[attr-defined]

from hotloop._prelude import Array, Const, Number, Type, Value, implements, unchecked
from hotloop._prelude.arguments import (
    aligned,
    as_index,
    checked_axis,
    deliver_same_kind,
    inexact,
    real_dtype,
    will_read,
    will_write,
)
from hotloop._prelude.intrinsics import kind, on_stack, tuple_set, unsupported, view
from hotloop._prelude.lanes import blocks
from hotloop._prelude.ufunc_loops import run_loop

#: A loop that runs out of memory returns without a word. So this signalling NaN, which arithmetic
#: cannot give, is put where the loop writes last.
_UNWRITTEN = 0x7FF4_A5C3_7FA5_C3E1


def _real(dtype: Type) -> Type:
    return np.result_type(real_dtype(inexact(dtype)), np.float32)


def _complex(dtype: Type) -> Type:
    return np.result_type(_real(dtype), np.complex64)


def _divisor(n: int, norm: Value, is_forward: Const) -> float:
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if norm is None or norm == "backward":
        return 1.0 if is_forward else n
    if norm == "forward":
        return n if is_forward else 1.0
    if norm != "ortho":
        raise ValueError('Invalid norm value; should be "backward", "ortho" or "forward".')
    return np.sqrt(n)


@unchecked
def _transform(
    ufunc: Value, a: Array, axis: int, length: int, dtype: Type, divisor: float
) -> Array:
    """Transform each lane along an axis into one of this length. The loop pads or cuts a lane."""
    result = np.empty(tuple_set(a.shape, axis, length), dtype)
    if result.size == 0:
        return result
    factor = on_stack((1,), real_dtype(dtype))
    factor[0] = 1 / factor.dtype.type(divisor)
    sources, targets = aligned(blocks(a, axis)), blocks(result, axis)
    # A call takes a row of lanes, and plans once for all of them. So the longer axis is the row.
    if len(sources) > sources.shape[2]:
        _transform_rows(ufunc, sources.T, factor, targets.T)
    else:
        _transform_rows(ufunc, sources, factor, targets)
    return result


@unchecked
def _transform_rows(ufunc: Value, sources: Array, factor: Array, targets: Array) -> None:
    dimensions = sources.shape[2], sources.shape[1], targets.shape[1]
    steps = sources.strides[2], 0, targets.strides[2], sources.strides[1], targets.strides[1]
    for i in range(len(sources)):
        end = targets[i, targets.shape[1] - 1, targets.shape[2] - 1 :]
        mark = view(end, 0, (), (), "C", np.uint32 if end.itemsize == 4 else np.uint64)
        unwritten = mark.dtype.type(_UNWRITTEN)
        mark[()] = unwritten
        will_read(sources[i])
        will_write(targets[i])
        run_loop(ufunc, (sources[i], factor, targets[i]), dimensions, steps)
        if mark[()] == unwritten:
            raise MemoryError("there is no room for a Fourier transform")


def _signal(a: Value) -> Array:
    if np.ndim(a) == 0:
        return unsupported("a Fourier transform takes an array of at least one dimension")
    return np.asarray(a)


def _of_complex(ufunc: Value, a: Array, n: Value, axis: int, norm: Value, forward: Const) -> Array:
    along, dtype = checked_axis(axis, a.ndim), _complex(a.dtype)
    points = a.shape[along] if n is None else as_index(n)
    divisor = _divisor(points, norm, forward)
    return _transform(ufunc, np.asarray(a, dtype), along, points, dtype, divisor)


def _from_real(a: Array, n: Value, axis: int, norm: Value, is_forward: Const) -> Array:
    if a.dtype.kind == "c":
        return unsupported("this transform takes real numbers", "pass a.real, or use np.fft.fft")
    along, real = checked_axis(axis, a.ndim), np.asarray(a, _real(a.dtype))
    points = a.shape[along] if n is None else as_index(n)
    divisor, dtype = _divisor(points, norm, is_forward), _complex(a.dtype)
    if points % 2 == 0:
        return _transform(pocketfft.rfft_n_even, real, along, points // 2 + 1, dtype, divisor)
    return _transform(pocketfft.rfft_n_odd, real, along, points // 2 + 1, dtype, divisor)


def _to_real(a: Array, n: Value, axis: int, norm: Value, is_forward: Const) -> Array:
    along, spectrum = checked_axis(axis, a.ndim), np.asarray(a, _complex(a.dtype))
    points = 2 * (a.shape[along] - 1) if n is None else as_index(n)
    divisor = _divisor(points, norm, is_forward)
    if a.shape[along] == 0:
        # The loop reads a first element whether or not there is one.
        return np.zeros(tuple_set(a.shape, along, points), _real(a.dtype))
    return _transform(pocketfft.irfft, spectrum, along, points, _real(a.dtype), divisor)


@implements("numpy.fft.fft")
def fft(a: Value, n: Value = None, axis: int = -1, norm: Value = None, out: Array = None) -> Array:
    return deliver_same_kind(_of_complex(pocketfft.fft, _signal(a), n, axis, norm, True), out)


@implements("numpy.fft.ifft")
def ifft(a: Value, n: Value = None, axis: int = -1, norm: Value = None, out: Array = None) -> Array:
    return deliver_same_kind(_of_complex(pocketfft.ifft, _signal(a), n, axis, norm, False), out)


@implements("numpy.fft.rfft")
def rfft(a: Value, n: Value = None, axis: int = -1, norm: Value = None, out: Array = None) -> Array:
    return deliver_same_kind(_from_real(_signal(a), n, axis, norm, True), out)


@implements("numpy.fft.irfft")
def irfft(
    a: Value, n: Value = None, axis: int = -1, norm: Value = None, out: Array = None
) -> Array:
    return deliver_same_kind(_to_real(_signal(a), n, axis, norm, False), out)


@implements("numpy.fft.hfft")
def hfft(a: Value, n: Value = None, axis: int = -1, norm: Value = None, out: Array = None) -> Array:
    return deliver_same_kind(_to_real(np.conj(_signal(a)), n, axis, norm, True), out)


@implements("numpy.fft.ihfft")
def ihfft(
    a: Value, n: Value = None, axis: int = -1, norm: Value = None, out: Array = None
) -> Array:
    return deliver_same_kind(np.conj(_from_real(_signal(a), n, axis, norm, False)), out)


def _vector_of(items: Value) -> Array:
    return np.atleast_1d(np.asarray(items, np.int64))


def _axes_and_points(a: Array, s: Value, axes: Value) -> Value:
    """The axes of a transform in several dimensions, and the number of points along each."""
    if axes is None:
        along = np.arange(-(a.ndim if s is None else len(s)), 0)
    else:
        along = _vector_of(axes)
    points = np.full(len(along), -1) if s is None else _vector_of(s).copy()
    if len(points) != len(along):
        raise ValueError("Shape and axes have different lengths.")
    if len(along) == 0:
        raise ValueError("a Fourier transform needs an axis")
    for k in range(len(along)):
        if points[k] == -1:
            points[k] = a.shape[checked_axis(along[k], a.ndim)]
    return along, points


def _in_turn(transform: Value, a: Array, axes: Array, points: Array, norm: Value) -> Array:
    result = np.ascontiguousarray(a, _complex(a.dtype))
    for k in range(len(axes)):
        result = transform(result, points[k], axes[k], norm)
    return result


@implements("numpy.fft.fftn")
def fftn(
    a: Value, s: Value = None, axes: Value = None, norm: Value = None, out: Array = None
) -> Array:
    along, points = _axes_and_points(_signal(a), s, axes)
    return deliver_same_kind(_in_turn(fft, _signal(a), along[::-1], points[::-1], norm), out)


@implements("numpy.fft.ifftn")
def ifftn(
    a: Value, s: Value = None, axes: Value = None, norm: Value = None, out: Array = None
) -> Array:
    along, points = _axes_and_points(_signal(a), s, axes)
    return deliver_same_kind(_in_turn(ifft, _signal(a), along[::-1], points[::-1], norm), out)


@implements("numpy.fft.rfftn")
def rfftn(
    a: Value, s: Value = None, axes: Value = None, norm: Value = None, out: Array = None
) -> Array:
    along, points = _axes_and_points(_signal(a), s, axes)
    half = rfft(a, points[-1], along[-1], norm)
    return deliver_same_kind(_in_turn(fft, half, along[-2::-1], points[-2::-1], norm), out)


@implements("numpy.fft.irfftn")
def irfftn(
    a: Value, s: Value = None, axes: Value = None, norm: Value = None, out: Array = None
) -> Array:
    along, points = _axes_and_points(_signal(a), s, axes)
    half = _in_turn(ifft, _signal(a), along[:-1], points[:-1], norm)
    return irfft(half, None if s is None else points[-1], along[-1], norm, out)


@implements("numpy.fft.fft2")
def fft2(
    a: Value, s: Value = None, axes: Value = (-2, -1), norm: Value = None, out: Array = None
) -> Array:
    return fftn(a, s, axes, norm, out)


@implements("numpy.fft.ifft2")
def ifft2(
    a: Value, s: Value = None, axes: Value = (-2, -1), norm: Value = None, out: Array = None
) -> Array:
    return ifftn(a, s, axes, norm, out)


@implements("numpy.fft.rfft2")
def rfft2(
    a: Value, s: Value = None, axes: Value = (-2, -1), norm: Value = None, out: Array = None
) -> Array:
    return rfftn(a, s, axes, norm, out)


@implements("numpy.fft.irfft2")
def irfft2(
    a: Value, s: Value = None, axes: Value = (-2, -1), norm: Value = None, out: Array = None
) -> Array:
    return irfftn(a, s, axes, norm, out)


def _spacing(n: int, d: Number) -> Number:
    if n * d == 0:
        raise ZeroDivisionError("float division by zero")
    return 1.0 / (as_index(n) * d)


@implements("numpy.fft.fftfreq")
def fftfreq(n: int, d: Number = 1.0) -> Array:
    steps = np.indices((n,))[0]
    return np.where(steps < (n + 1) // 2, steps, steps - n) * np.float64(_spacing(n, d))


@implements("numpy.fft.rfftfreq")
def rfftfreq(n: int, d: Number = 1.0) -> Array:
    return np.arange(n // 2 + 1) * np.float64(_spacing(n, d))


def _rolled_by_half(x: Array, axes: Value, sign: int) -> Array:
    along = tuple(k for k in range(x.ndim)) if axes is None else axes
    if kind(along) != "tuple":
        return np.roll(x, sign * (x.shape[along] // 2), along)
    return np.roll(x, tuple(sign * (x.shape[k] // 2) for k in along), along)


@implements("numpy.fft.fftshift")
def fftshift(x: Value, axes: Value = None) -> Array:
    return _rolled_by_half(np.asarray(x), axes, 1)


@implements("numpy.fft.ifftshift")
def ifftshift(x: Value, axes: Value = None) -> Array:
    return _rolled_by_half(np.asarray(x), axes, -1)
