"""Extremes and searches over all the elements of an array, written so that they run in lanes.

A reduction runs in lanes at full speed, whatever the data. So a long array is taken in
blocks: a reduction tells whether a block matters, and only then is it searched.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Value, unchecked
from hotloop._prelude.intrinsics import (
    cast,
    in_lanes,
    is_expression,
    layout,
    on_stack,
    on_threads,
    out_of_line,
    piece,
)
from hotloop._prelude.lanes import run_of
from hotloop._prelude.ordering import greatest, is_nan, least, less

#: The elements in a block, which should fit the first cache.
_BLOCK = 4096
#: The blocks that are worth a task for a thread, and those whose results are kept at once.
_PART, _BLOCKS = 32, 1024
#: The length from which an array is taken in blocks.
_LONG, _LONG_OF_FLOATS = 2 * _PART * _BLOCK, 2048
#: The elements of an expression that are computed together, on the stack.
_PIECE = 2048
#: An array of this length or less is searched directly.
_SHORT = 64
#: The bytes of the floats that are compared side by side.
_GROUP_BYTES = 128


def _is_better(x: Number, best: Number, largest: Const) -> Number:
    return less(best, x) if largest else less(x, best)


def _is_plain(a: Elements) -> Const:
    return not is_expression(a) and layout(a) == "C" and a.dtype.kind in "iuf"


def best_number(a: Elements, largest: Const) -> Value:
    """The largest or smallest element that is not NaN, and whether any is NaN."""
    if _is_plain(a) and a.size >= (_LONG_OF_FLOATS if a.dtype.kind == "f" else _LONG):
        out_of_line()
        best, has_nan, _ = _best_of_blocks(run_of(a, 0, a.size), largest)
        return best, has_nan
    return _best_in(a, largest)


def _best_in(a: Elements, largest: Const) -> Value:
    best, has_nan = least(a.dtype) if largest else greatest(a.dtype), False
    for x in a.flat:
        if a.dtype.kind in "fcMm":
            has_nan |= is_nan(x)
        best = x if _is_better(x, best, largest) else best
    return best, has_nan


@unchecked
def _best_of_block(block: Array, largest: Const) -> Value:
    """Like `_best_in`, but floats are taken in any order. That can only change a zero's sign."""
    if block.dtype.kind != "f":
        return _best_in(block, largest)
    group = _GROUP_BYTES // block.itemsize
    bests, nans = on_stack((group,), block.dtype), on_stack((group,), block.dtype)
    for k in range(group):
        in_lanes()
        bests[k], nans[k] = _best_of_lane(block, k, largest)
    best, has_nan = _best_in(bests, largest)[0], _has_truth(nans, True)
    return block[_first_of(block, best)] if best == 0 else best, has_nan


def _better(x: Number, best: Number, largest: Const) -> Number:
    return x if _is_better(x, best, largest) else best


@unchecked
def _best_of_lane(block: Array, k: int, largest: Const) -> Value:
    """Takes element `k` of each group. The truth has the block's dtype, to fill as few lanes."""
    best, has_nan = least(block.dtype) if largest else greatest(block.dtype), False
    size = _GROUP_BYTES // block.itemsize
    groups = len(block) // size
    for group in range(groups):
        x = block[group * size + k]
        best, has_nan = _better(x, best, largest), has_nan | is_nan(x)
    if k < len(block) % size:
        x = block[groups * size + k]
        best, has_nan = _better(x, best, largest), has_nan | is_nan(x)
    return best, cast(has_nan, block.dtype)


@unchecked
def _best_of_blocks(flat: Array, largest: Const) -> Value:
    """Like `best_number`, on threads. It also gives the start of the first block that has a NaN,
    or else of the first that has the best number."""
    bests, nans = on_stack((_BLOCKS,), flat.dtype), on_stack((_BLOCKS,), np.bool_)
    best, has_nan, found = least(flat.dtype) if largest else greatest(flat.dtype), False, 0
    for start in range(0, len(flat), _BLOCKS * _BLOCK):
        rest = run_of(flat, start, min(len(flat) - start, _BLOCKS * _BLOCK))
        count = (len(rest) + _BLOCK - 1) // _BLOCK
        for part in range((count + _PART - 1) // _PART):
            on_threads()
            _best_of_each(
                rest, part * _PART, min(part * _PART + _PART, count), largest, bests, nans
            )
        for i in range(count):
            is_better = _is_better(bests[i], best, largest)
            found = start + i * _BLOCK if not has_nan and (is_better or nans[i]) else found
            best, has_nan = bests[i] if is_better else best, has_nan | nans[i]
    return best, has_nan, found


@unchecked
def _best_of_each(
    flat: Array, first: int, stop: int, largest: Const, bests: Array, nans: Array
) -> None:
    for i in range(first, stop):
        block = run_of(flat, i * _BLOCK, min(len(flat) - i * _BLOCK, _BLOCK))
        bests[i], nans[i] = _best_of_block(block, largest)


def first_extreme(a: Elements, largest: Const) -> int:
    """The position of the first NaN, or else of the first largest or smallest element."""
    if _is_plain(a) and a.size > _SHORT:
        out_of_line()
        return _first_extreme_in_blocks(a.reshape(-1), largest)
    if not is_expression(a) and layout(a) == "A" and a.dtype.kind == "f":
        return _first_extreme_of_column(a, largest)
    best = least(a.dtype) if largest else greatest(a.dtype)
    found = i = 0
    for x in a.flat:
        if is_nan(x):
            return i
        if _is_better(x, best, largest):
            best, found = x, i
        i += 1
    return found


def _first_extreme_of_column(a: Array, largest: Const) -> int:
    """The loop never ends early, so a loop over neighbouring columns can run it in lanes."""
    best, found, i, last_nan = least(a.dtype) if largest else greatest(a.dtype), 0, 0, -1
    for x in a.flat:
        if is_nan(x):
            last_nan = i
        if _is_better(x, best, largest):
            best, found = x, i
        i += 1
    if last_nan >= 0:
        out_of_line()
        return _first_nan(a)
    return found


def _first_nan(a: Array) -> int:
    for i, x in enumerate(a.flat):
        if is_nan(x):
            return i
    return a.size


def _first_extreme_in_blocks(flat: Array, largest: Const) -> int:
    if len(flat) <= _BLOCK:
        best, has_nan = _best_of_block(flat, largest)
        found = 0
    else:
        best, has_nan, found = _best_of_blocks(flat, largest)
    block = run_of(flat, found, min(len(flat) - found, _BLOCK))
    while has_nan and found + 1 < len(flat) and not is_nan(flat[found]):
        found += 1
    return found if has_nan else found + _first_of(block, best)


@unchecked
def _first_of(block: Array, wanted: Number) -> int:
    for i in range(len(block)):
        if block[i] == wanted:
            return i
    return 0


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
        if _has_truth(piece(flat, start, min(size, length - start), _PIECE), truth):
            return True
        start, size = start + size, min(2 * size, _PIECE)
    return False


def _has_truth(block: Array, truth: Const) -> bool:
    found = False
    for x in block:
        found |= bool(x) == truth
    return found
