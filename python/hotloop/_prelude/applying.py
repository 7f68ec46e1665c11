"""Functions that take a function, or that pick among several arrays."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Type, Value, implements
from hotloop._prelude.arguments import (
    as_index,
    as_tuple,
    checked_axis,
    deliver,
    dtype_of,
    dtype_or,
    is_number,
    scalar_if_0d,
    shape_of,
    without,
)
from hotloop._prelude.intrinsics import kind, unsupported
from hotloop._prelude.lanes import shaped


@implements("numpy.apply_along_axis")
def apply_along_axis(func1d: Value, axis: int, arr: Value, *args: Value) -> Array:
    a = np.asarray(arr)
    along = checked_axis(axis, a.ndim)
    lanes, others = np.moveaxis(a, along, -1), without(a.shape, along)
    if 0 in others:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = func1d(lanes[(0,) * len(others)], *args)
    results, is_first = np.empty(others + shape_of(first), dtype_of(first)), True
    for index in np.ndindex(others):
        results[index] = first if is_first else func1d(lanes[index], *args)
        is_first = False
    own = tuple(k for k in range(results.ndim - len(others)))
    if len(own) == 0:
        return results
    return np.moveaxis(results, tuple(len(others) + k for k in own), tuple(along + k for k in own))


@implements("numpy.fromfunction")
def fromfunction(function: Value, shape: Value, *, dtype: Type = None) -> Value:
    indices = np.indices(as_tuple(shape)).astype(dtype_or(dtype, np.float64))
    return function(*tuple(indices[k] for k in range(indices.ndim - 1)))


@implements("numpy.piecewise")
def piecewise(x: Array, condlist: Value, funclist: Value, *args: Value) -> Array:
    if kind(x) != "array" or x.ndim == 0 or kind(funclist) != "tuple":
        return unsupported("piecewise takes an array, and a list of functions that is written out")
    is_one = kind(condlist) == "array" and condlist.ndim == x.ndim
    conditions = np.asarray(condlist[None] if is_one else condlist, np.bool_)
    if not 0 <= len(funclist) - len(conditions) <= 1:
        raise ValueError("piecewise needs a function for each condition, and at most one more")
    y = np.zeros_like(x)
    for k, piece in enumerate(funclist):
        mask = conditions[k] if k < len(conditions) else ~np.any(conditions, 0)
        if is_number(piece):
            y[mask] = piece
        elif np.any(mask):
            y[mask] = piece(x[mask], *args)
    return y


def _stacked(choices: Value) -> Array:
    if kind(choices) != "tuple":
        return np.asarray(choices)
    return np.stack(np.broadcast_arrays(*choices))


@implements("numpy.choose")
def choose(a: Value, choices: Value, out: Array = None, mode: str = "raise") -> Value:
    if mode != "raise" and mode != "wrap" and mode != "clip":
        raise ValueError("mode must be 'raise', 'wrap' or 'clip'")
    stack = _stacked(choices)
    count, shape = len(stack), np.broadcast_shapes(shape_of(a), stack.shape[1:])
    if count == 0:
        raise ValueError("choose needs at least one choice")
    picks = np.broadcast_to(a, shape)
    padded = shaped(stack, (count, *(1,) * (len(shape) + 1 - stack.ndim), *stack.shape[1:]))
    options, result = np.broadcast_to(padded, (count, *shape)), np.empty(shape, stack.dtype)
    for index in np.ndindex(shape):
        pick = as_index(picks[index])
        if mode == "raise" and not 0 <= pick < count:
            raise ValueError("invalid entry in choice array")
        pick = pick % count if mode == "wrap" else min(max(pick, 0), count - 1)
        result[index] = options[(pick, *index)]
    return deliver(scalar_if_0d(result), out)


def _depth(blocks: Value) -> Value:
    return 1 + _depth(blocks[0]) if kind(blocks) == "tuple" else 0


def _rank(blocks: Value) -> Value:
    if kind(blocks) == "list":
        return unsupported("np.block takes lists that are written out in the call")
    if kind(blocks) != "tuple":
        return np.ndim(blocks)
    return max((0, *tuple(_rank(block) for block in blocks)))


def _joined(blocks: Value, ones: Value) -> Array:
    """`ones` has an item for each dimension of the result."""
    if kind(blocks) == "tuple":
        return np.concatenate(tuple(_joined(block, ones) for block in blocks), -_depth(blocks))
    a = np.array(blocks)
    return a.reshape(ones[a.ndim :] + a.shape)


@implements("numpy.block")
def block(arrays: Value) -> Array:
    return _joined(arrays, (1,) * max(_depth(arrays), _rank(arrays)))
