"""`axis=`, `axes=` and `keepdims=`, which say where a call's core dimensions are.

The launcher wants them last, so arguments are transposed on the way in and results on the way out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from hotloop._kernel import Arguments, Kernel, Keywords, is_on_gpu, unchanged

Axes = tuple[int, ...]


def adapt(
    kernel: Kernel, args: Arguments, kwargs: Keywords
) -> tuple[Arguments, Keywords, Callable[[Any], Any]]:
    """Return a call with core dimensions last, and what puts those of its results back."""
    kwargs = dict(kwargs)
    axis, axes = kwargs.pop("axis", None), kwargs.pop("axes", None)
    keepdims = kwargs.pop("keepdims", False)
    if axis is None and axes is None and not keepdims:
        return args, kwargs, unchanged
    nin, entries = kernel.nin, _core_axes(kernel, axis, axes, keepdims)
    if kwargs.get("out") is not None and len(args) == nin:
        out = kwargs.pop("out")
        args += out if isinstance(out, tuple) else (out,)
    moved = [_move(arg, own, _last(own)) for arg, own in zip(args, entries, strict=False)]
    if keepdims:
        moved[nin:] = (_drop(kernel, out, len(entries[nin])) for out in moved[nin:])

    def restore_one(result: Any, number: int) -> Any:
        if number < len(args) and args[number] is not None:
            return args[number]
        own = entries[number]
        return _move(result[(..., *[None] * len(own))] if keepdims else result, _last(own), own)

    def restore(results: Any) -> Any:
        if isinstance(results, tuple):
            return tuple(map(restore_one, results, range(nin, len(entries))))
        return None if results is None else restore_one(results, nin)

    return (*moved, *args[len(entries) :]), kwargs, restore


def _core_axes(kernel: Kernel, axis: Any, axes: Any, keepdims: bool) -> list[Axes]:
    """Return, for each parameter, the axes that are its core dimensions or are kept for them."""
    name, nin, ndims = kernel.name, kernel.nin, [len(core or ()) for core in kernel._cores]
    if not any(ndims):
        raise TypeError(f"{name}: 'axis', 'axes' and 'keepdims' need core dimensions")
    has_scalar_outputs = not any(ndims[nin:])
    if keepdims:
        if not has_scalar_outputs or len(set(ndims[:nin]) - {0}) > 1:
            raise TypeError(
                f"{name}: 'keepdims' needs outputs without core dimensions, "
                "and inputs with equally many"
            )
        ndims[nin:] = [max(ndims)] * kernel.nout
    if axis is not None:
        if axes is not None:
            raise TypeError(f"{name}: cannot specify both 'axis' and 'axes'")
        if max(ndims) > 1:
            raise TypeError(f"{name}: 'axis' is for single core dimensions; use 'axes'")
        return [(operator.index(axis),) * ndim for ndim in ndims]
    last = [tuple(range(-ndim, 0)) for ndim in ndims]
    if axes is None:
        return last
    if not isinstance(axes, list):
        raise TypeError(f"{name}: 'axes' must be a list")
    if len(axes) == nin and has_scalar_outputs:
        axes = [*axes, *last[nin:]]
    entries = [entry if isinstance(entry, tuple | list) else (entry,) for entry in axes]
    if [len(entry) for entry in entries] != ndims:
        raise ValueError(
            f"{name}: 'axes' needs an entry for each parameter, of the lengths {ndims}"
        )
    return [tuple(map(operator.index, entry)) for entry in entries]


def _last(axes: Axes) -> Axes:
    return tuple(range(-len(axes), 0))


def _drop(kernel: Kernel, out: Any, count: int) -> Any:
    """Return a given output without the last axes, which `keepdims` asks it to have."""
    if not hasattr(out, "shape"):
        return out
    if tuple(out.shape[-count:]) != (1,) * count:
        raise ValueError(
            f"{kernel.name}: with 'keepdims', the kept axes of 'out' must have length 1"
        )
    return out[(..., *[0] * count)]


def _move(array: Any, source: Axes, destination: Axes) -> Any:
    if source == destination:
        return array
    if not isinstance(array, np.ndarray) and is_on_gpu(array):
        from hotloop._cuda.libraries import move_axes

        return move_axes(array, source, destination)
    if isinstance(array, np.generic) or not hasattr(array, "transpose"):
        return array
    return array.transpose(_permutation(array.ndim, source, destination))


@lru_cache(maxsize=256)
def _permutation(ndim: int, source: Axes, destination: Axes) -> Axes:
    source, destination = (normalize_axis_tuple(axes, ndim) for axes in (source, destination))
    others = (axis for axis in range(ndim) if axis not in source)
    placed = dict(zip(destination, source, strict=True))
    return tuple(placed[axis] if axis in placed else next(others) for axis in range(ndim))
