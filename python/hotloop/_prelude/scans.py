"""Extremes and searches over all the elements of an array, written so that they run in lanes.

A loop that can end early, or that tracks a position, stays scalar. So a long array is taken in
blocks: a reduction tells whether a block matters, and only then is it searched.
"""

from __future__ import annotations

from hotloop._prelude import Array, Const, Elements, Number, Value
from hotloop._prelude.intrinsics import is_expression, layout, out_of_line
from hotloop._prelude.ordering import greatest, is_nan, least, less

#: The elements in a block, which should fit the first cache. An array of one is searched directly.
_BLOCK = 1024


def _is_better(x: Number, best: Number, largest: Const) -> Number:
    return less(best, x) if largest else less(x, best)


def best_number(a: Elements, largest: Const) -> Value:
    """The largest or smallest element that is not NaN, and whether any is NaN."""
    best, has_nan = least(a.dtype) if largest else greatest(a.dtype), False
    for x in a.flat:
        if a.dtype.kind in "fcMm":
            has_nan |= is_nan(x)
        best = x if _is_better(x, best, largest) else best
    return best, has_nan


def first_extreme(a: Elements, largest: Const) -> int:
    """The position of the first NaN, or else of the first largest or smallest element."""
    flat, start = a.flat, 0
    if not is_expression(a) and layout(a) == "C" and a.dtype.kind in "iuf":
        flat = a.reshape(-1)
        if len(flat) > _BLOCK:
            out_of_line()
            start = _block_of_extreme(flat, largest)
        flat = flat[start : start + _BLOCK]
    best = least(a.dtype) if largest else greatest(a.dtype)
    found = i = start
    for x in flat:
        if is_nan(x):
            return i
        if _is_better(x, best, largest):
            best, found = x, i
        i += 1
    return found


def _block_of_extreme(flat: Array, largest: Const) -> int:
    best, found = flat[0], 0
    for start in range(0, len(flat), _BLOCK):
        own, has_nan = best_number(flat[start : start + _BLOCK], largest)
        if has_nan:
            return start
        if _is_better(own, best, largest):
            best, found = own, start
    return found


def has_truth(a: Elements, truth: Const) -> bool:
    """Whether some element is true, or whether some is false."""
    if not is_expression(a) and layout(a) == "C" and a.dtype.kind in "biuf" and a.size > _BLOCK:
        out_of_line()
        return _has_truth_in_blocks(a.reshape(-1), truth)
    for x in a.flat:
        if bool(x) == truth:
            return True
    return False


def _has_truth_in_blocks(flat: Array, truth: Const) -> bool:
    # The blocks grow, so that an answer near the start stays cheap.
    start, size = 0, 64
    while start < len(flat):
        found = False
        for x in flat[start : start + size]:
            found |= bool(x) == truth
        if found:
            return True
        start, size = start + size, min(2 * size, 8 * _BLOCK)
    return False
