"""The keyword `where`, which picks the elements that a ufunc writes or that a reduction takes."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Value, elementwise, implements
from hotloop._prelude.arguments import dtype_of, shape_of
from hotloop._prelude.intrinsics import cast, type_of, unsupported


@elementwise()
def kept_or(x: Number, is_kept: Number, otherwise: Number) -> Number:
    return x if is_kept else cast(otherwise, type_of(x))


@elementwise()
def _replaced(old: Number, is_replaced: Number, new: Number) -> Number:
    return cast(new, type_of(old)) if is_replaced else old


def _check(where: Elements) -> None:
    if dtype_of(where).kind != "b":
        unsupported("`where` takes booleans", "write a comparison, as in `where=x != 0`")


def mask_for(a: Elements, where: Value) -> Array:
    """The mask of a reduction, in the shape of its array."""
    _check(where)
    return np.broadcast_to(where, shape_of(a))


def count_kept(a: Elements, where: Value, axis: Value, keepdims: Const) -> Value:
    return np.count_nonzero(mask_for(a, where), axis, keepdims=keepdims)


@implements("ndarray._deliver_where")
def deliver_where(result: Elements, where: Elements, out: Array) -> Value:
    """Without `out`, NumPy leaves the other elements unset. They are zero here."""
    _check(where)
    if out is None:
        return kept_or(result, where, 0)
    out[...] = _replaced(out, where, result)
    return out
