"""Arrays at the pointers that a `cfunc` takes, which it sees as arrays with no end."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Type, Value, implements
from hotloop._prelude.arguments import c_strides
from hotloop._prelude.intrinsics import kind, view


@implements("hotloop.carray")
def carray(ptr: Array, shape: Value, dtype: Type = None) -> Array:
    extents = _extents(shape)
    element = ptr.dtype if dtype is None else np.dtype(dtype)
    return view(ptr, 0, extents, c_strides(extents, element.itemsize), "C", element)


@implements("hotloop.farray")
def farray(ptr: Array, shape: Value, dtype: Type = None) -> Array:
    return carray(ptr, _extents(shape)[::-1], dtype).T


def _extents(shape: Value) -> Value:
    if kind(shape) == "tuple":
        return tuple(int(extent) for extent in shape)
    return (int(shape),)
