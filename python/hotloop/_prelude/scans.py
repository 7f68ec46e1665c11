"""Extremes and searches over all the elements of an array, written so that they run in lanes.

A loop that can end early, or that tracks a position, stays scalar. So a long array is taken in
blocks: a reduction tells whether a block matters, and only then is it searched.
"""

from __future__ import annotations

from hotloop._prelude import Array, Const, Elements, Number, Value, unchecked
from hotloop._prelude.intrinsics import is_expression, layout, out_of_line, piece
from hotloop._prelude.ordering import greatest, is_nan, least, less

#: The elements in a block, which should fit the first cache.
_BLOCK = 1024
#: An array of this length or less is searched directly.
_SHORT = 64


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
    if not is_expression(a) and layout(a) == "C" and a.dtype.kind in "iuf" and a.size > _SHORT:
        out_of_line()
        return _first_extreme_in_blocks(a.reshape(-1), largest)
    best = least(a.dtype) if largest else greatest(a.dtype)
    found = i = 0
    for x in a.flat:
        if is_nan(x):
            return i
        if _is_better(x, best, largest):
            best, found = x, i
        i += 1
    return found


def _first_extreme_in_blocks(flat: Array, largest: Const) -> int:
    best, found, has_nan = flat[0], 0, False
    for start in range(0, len(flat), _BLOCK):
        own, has_nan = best_number(flat[start : start + _BLOCK], largest)
        if has_nan or _is_better(own, best, largest):
            best, found = own, start
        if has_nan:
            break
    return found + _first_of(flat[found : found + _BLOCK], best, has_nan)


@unchecked
def _first_of(block: Array, best: Number, has_nan: bool) -> int:
    """The position of the first NaN if there is one, or else of the first copy of `best`."""
    start = 0
    while start + _SHORT < len(block):
        is_here = False
        for x in block[start : start + _SHORT]:
            is_here |= is_nan(x) | ((x == best) & (not has_nan))
        if is_here:
            break
        start += _SHORT
    while start + 1 < len(block) and not (
        is_nan(block[start]) or (block[start] == best and not has_nan)
    ):
        start += 1
    return start


def has_truth(a: Elements, truth: Const) -> bool:
    """Whether some element is true, or whether some is false."""
    if a.dtype.kind in "biuf" and a.size > _SHORT:
        out_of_line()
        return _has_truth_in_blocks(a.flat, a.size, truth)
    for x in a.flat:
        if bool(x) == truth:
            return True
    return False


def _has_truth_in_blocks(flat: Value, length: int, truth: Const) -> bool:
    # The blocks grow, so that an answer near the start stays cheap.
    start, size = 0, _SHORT
    while start < length:
        if _has_truth(piece(flat, start, min(size, length - start), 2 * _BLOCK), truth):
            return True
        start, size = start + size, min(2 * size, 2 * _BLOCK)
    return False


def _has_truth(block: Array, truth: Const) -> bool:
    found = False
    for x in block:
        found |= bool(x) == truth
    return found
