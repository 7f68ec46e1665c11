"""What a call of a stencil does before its loops, which the compiler writes."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Type, Value, implements, unchecked
from hotloop._prelude.arguments import as_offset, is_number
from hotloop._prelude.intrinsics import kind, unsupported
from hotloop._prelude.lanes import blocks


@implements("hotloop.stencil._frame")
def frame(
    first: Array, others: Value, neighborhood: Const, cval: Number, dtype: Type, out: Array
) -> Value:
    """The output with its border filled, and where the loop over each axis starts and stops."""
    if kind(neighborhood) != "tuple" or len(neighborhood) != first.ndim:
        unsupported(f"the neighborhood needs a pair for each of the array's {first.ndim} axes")
    if cval is not None and (
        not is_number(cval) or (kind(cval) == "complex" and dtype.kind != "c")
    ):
        unsupported(f"cval cannot be converted to {dtype}, which the kernel returns")
    for other in others:
        if not _covers(other, first):
            raise ValueError("an argument of a stencil is smaller than the first along some axis")
    starts = tuple(max(-as_offset(low), 0) for low, _ in neighborhood)
    stops = tuple(n - max(as_offset(pair[1]), 0) for n, pair in zip(first.shape, neighborhood))
    if out is None:
        result = np.empty(first.shape, dtype)
        for axis in range(first.ndim):
            _fill_ends(blocks(result, axis), starts[axis], stops[axis], 0 if cval is None else cval)
        return result, starts, stops
    if out.ndim != first.ndim:
        unsupported(f"`out` must have {first.ndim} dimensions, as the first argument has")
    if not _covers(out, first):
        raise ValueError("`out` is smaller than the first argument of a stencil along some axis")
    if cval is not None:
        out[...] = cval
    return out, starts, stops


def _covers(a: Array, first: Array) -> bool:
    covers = True
    for own, wanted in zip(a.shape, first.shape):
        covers &= own >= wanted
    return covers


@unchecked
def _fill_ends(a: Array, start: int, stop: int, value: Number) -> None:
    """Fill all but the run from `start` to `stop` on the second of three axes."""
    before, length, after = a.shape
    inside = max(stop - start, 0)
    for i in range(before):
        for count in range(length - inside):
            k = count if count < start else count + inside
            for j in range(after):
                a[i, k, j] = value
