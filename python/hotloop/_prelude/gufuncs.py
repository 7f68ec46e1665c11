"""The loop that runs when a compiled function calls a generalised ufunc."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop._prelude import Const, Value
from hotloop._prelude.intrinsics import kind, unsupported


def loop_over(body: Any, cores: list[list[str]], is_view: list[bool]) -> Callable[..., None]:
    """Return a function that calls `body` for each position along the axes that are not `cores`.

    `is_view` says which parameters get an array even if they have no core dimensions.
    """
    count, ndims, views = len(cores), tuple(map(len, cores)), tuple(map(int, is_view))
    names = [name for core in cores for name in core]
    # For each core axis, a fixed length, or else the first axis that has the same name.
    fixed = tuple(int(name) if name.isdigit() else -1 for name in names)
    firsts = tuple(map(names.index, names))

    def gufunc(*args: Value) -> None:
        if len(args) != count:
            unsupported(
                f"this gufunc takes {count} arguments here, since its outputs must be given"
            )
        lengths = _core_lengths(args, ndims)
        for axis in range(len(lengths)):
            if lengths[axis] != (lengths[firsts[axis]] if fixed[axis] < 0 else fixed[axis]):
                raise ValueError("the core dimensions of a gufunc's arguments do not match")
        shape = np.broadcast_shapes(*tuple(_loop_shape(args[k], ndims[k]) for k in range(count)))
        for index in np.ndindex(shape):
            body(*tuple(_part(args[k], ndims[k], views[k], index) for k in range(count)))

    return gufunc


def _shape(x: Value) -> Value:
    return x.shape if kind(x) == "array" else ()


def _loop_shape(x: Value, core: Const) -> Value:
    return _shape(x)[: len(_shape(x)) - core]


def _core_lengths(args: Value, ndims: Const) -> Value:
    if len(args) == 0:
        return ()
    shape = _shape(args[0])
    if len(shape) < ndims[0]:
        unsupported(f"an argument of this gufunc needs at least {ndims[0]} dimensions")
    return shape[len(shape) - ndims[0] :] + _core_lengths(args[1:], ndims[1:])


def _part(x: Value, core: Const, is_view: Const, index: Value) -> Value:
    if kind(x) != "array":
        return np.full(1, x) if is_view else x
    own = x.ndim - core
    at = tuple(0 if x.shape[k] == 1 else index[len(index) - own + k] for k in range(own))
    return x[(*at, None)] if is_view and core == 0 else x[at]
