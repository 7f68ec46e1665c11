"""Applies a function of one matrix to each matrix on the last two axes of an array."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Value
from hotloop._prelude.arguments import dtype_of, product, shape_of
from hotloop._prelude.intrinsics import kind
from hotloop._prelude.lanes import shaped


def each_matrix(function: Value, a: Array, first: Const = None, second: Const = None) -> Value:
    """Stack what the function gives for each matrix and the options: numbers, arrays or tuples."""
    count = product(a.shape[:-2])
    matrices = shaped(a, (count, *a.shape[-2:]))
    # Even an empty stack needs one result, for its shape.
    sample = matrices[0].copy() if count > 0 else np.eye(a.shape[-2], a.shape[-1], 0, a.dtype)
    result = _call(function, sample, first, second)
    stacks = tuple(np.empty((count, *shape_of(it)), dtype_of(it)) for it in _as_tuple(result))
    for i in range(count):
        if i > 0:
            result = _call(function, matrices[i], first, second)
        for stack, item in zip(stacks, _as_tuple(result)):
            stack[i] = item
    whole = tuple(shaped(stack, a.shape[:-2] + stack.shape[1:]) for stack in stacks)
    return whole if kind(result) == "tuple" else whole[0]


def _call(function: Value, matrix: Array, first: Const, second: Const) -> Value:
    """Each option has a parameter of its own, so that it stays a constant if it is one."""
    if second is not None:
        return function(matrix, first, second)
    return function(matrix) if first is None else function(matrix, first)


def _as_tuple(result: Value) -> Value:
    return result if kind(result) == "tuple" else (result,)
