"""Sums of floats, by the tree of reduction kernels (crates/driver/src/kernel_loop/reduce).

The items are cut into blocks of 512. A block of fewer than 32 is added from the left. In a longer
one, item `j` goes to accumulator `j % 32`, and the accumulators are folded in halves. The blocks'
totals are then summed in the same way.

The tree depends on the number of items alone, and the items of several axes are taken in C order,
so the layout of an array cannot change a bit of its sum. The accumulators are independent of each
other, which lets them run in vector lanes.

Throughout, `step(total, x)` adds the term for the element `x`, and `zero` has the total's type.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Value, unchecked
from hotloop._prelude.arguments import checked_axis, is_integer
from hotloop._prelude.intrinsics import (
    cast,
    element,
    is_expression,
    kind,
    layout,
    merged_shape,
    on_stack,
    out_of_line,
    type_of,
    view,
)
from hotloop._prelude.lanes import fold, fold_blocks, over_blocks, reduce_lanes, shaped

_ACCUMULATORS = 32
_BLOCK = 16 * _ACCUMULATORS
#: How often the largest array can be cut into blocks.
_LEVELS = 7
#: How many columns are summed side by side. Their totals stay in the first cache.
_STRIP = 1024
#: A total for each halving of the accumulators that can wait for its partner, and one in progress.
_WAITING = 6


def add(total: Number, x: Number) -> Number:
    return total + cast(x, type_of(total))


def summed(a: Elements, step: Value, zero: Number, axis: Value, keepdims: Const) -> Value:
    """Like `fold`, but in pairs. Integers and times have the same sum in any order."""
    if is_integer(zero) or kind(zero) == "timedelta":
        return fold(a, step, zero, axis, keepdims)
    if kind(a) != "array":
        return summed(np.asarray(a), step, zero, axis, keepdims)
    if axis is None and not keepdims:
        if a.size >= _ACCUMULATORS:
            out_of_line()
            return _long_total(a, step, zero)
        total = zero
        for x in a.flat:
            total = step(total, x)
        return total
    if axis is None or kind(axis) == "tuple" or a.ndim < 2:
        return reduce_lanes(
            a, lambda lane: summed(lane, step, zero, None, False), type_of(zero), axis, keepdims
        )
    along = checked_axis(axis, a.ndim)
    return over_blocks(a, lambda blocks: _sum_blocks(blocks, step, zero), along, keepdims)


@unchecked
def _long_total(a: Elements, step: Value, zero: Number) -> Number:
    """Allocates nothing: elements that do not lie in order are put on the stack block by block."""
    levels = on_stack((_LEVELS, _ACCUMULATORS), type_of(zero))
    size, total, taken = a.size, zero, 0
    if layout(a) == "C" and not is_expression(a):
        flat = shaped(a, (size,))
        while taken < size:
            count = min(size - taken, _BLOCK)
            taken += count
            total = _block_total(_run(flat, taken - count, count), step, zero)
            total = total if size <= _BLOCK else _carry(levels, total, taken, size)
        return total
    block, filled, shape = on_stack((_BLOCK,), a.dtype), 0, merged_shape(a)
    for row in np.ndindex(shape[:-1]):
        column = 0
        while column < shape[-1]:
            count = min(shape[-1] - column, _BLOCK - filled)
            for k in range(count):
                block[filled + k] = element(a, (*row, column + k))
            column, filled, taken = column + count, filled + count, taken + count
            if filled == _BLOCK or taken == size:
                total, filled = _block_total(_run(block, 0, filled), step, zero), 0
                total = total if size <= _BLOCK else _carry(levels, total, taken, size)
    return total


def _run(a: Array, start: int, count: int) -> Array:
    """Neighbouring elements of a contiguous array. The caller knows that they exist."""
    return view(a, start * a.itemsize, (count,), (a.itemsize,), "C")


@unchecked
def _block_total(items: Array, step: Value, zero: Number) -> Number:
    totals = on_stack((_ACCUMULATORS,), type_of(zero))
    groups, rest = len(items) >> 5, len(items) & (_ACCUMULATORS - 1)
    for k in range(_ACCUMULATORS):
        total = zero
        for group in range(groups):
            total = step(total, items[group * _ACCUMULATORS + k])
        if k < rest:
            total = step(total, items[groups * _ACCUMULATORS + k])
        totals[k] = total
    return _joined(totals, len(items))


@unchecked
def _joined(totals: Array, count: int) -> Number:
    """The total of a block of `count` items, from its accumulators."""
    if count >= _ACCUMULATORS:
        return _halved(tuple(totals[k] for k in range(_ACCUMULATORS)))
    total, k = totals[0], 1
    while k < count:
        total, k = total + totals[k], k + 1
    return total


def _halved(totals: Value) -> Number:
    half = len(totals) // 2
    if half == 0:
        return totals[0]
    return _halved(tuple(totals[k] + totals[k + half] for k in range(half)))


@unchecked
def _carry(levels: Array, total: Number, taken: int, size: int) -> Number:
    """Take in the total of the block that ends after `taken` of `size` items.

    It is an item of the next level, which has a row of accumulators in `levels`, and may end a
    block there in turn. After the last block the result is the whole sum.
    """
    level = 0
    while size > _BLOCK and (taken % _BLOCK == 0 or taken == size):
        taken, size = _blocks_in(taken), _blocks_in(size)
        place = (taken - 1) % _BLOCK
        k = place % _ACCUMULATORS
        levels[level, k] = total if place < _ACCUMULATORS else levels[level, k] + total
        if place == _BLOCK - 1 or taken == size:
            total = _joined(levels[level], place + 1)
        level += 1
    return total


def _blocks_in(count: int) -> int:
    return (count - 1) // _BLOCK + 1


def _sum_blocks(a: Array, step: Value, zero: Number) -> Array:
    """Sum over the second of three axes."""
    if a.shape[1] < _ACCUMULATORS:
        return fold_blocks(a, step, zero)
    totals = _block_totals(a, step, zero)
    while totals.shape[1] > 1:
        totals = _block_totals(totals, add, zero)
    return shaped(totals, (len(a), a.shape[2]))


@unchecked
def _block_totals(a: Array, step: Value, zero: Number) -> Array:
    """Replace each block of the second of three axes by its total."""
    before, length, after = a.shape
    result = np.empty((before, _blocks_in(length), after), type_of(zero))
    waiting = np.empty((_WAITING, min(_ACCUMULATORS * after, _STRIP)), type_of(zero))
    for i in range(before if after > 0 else 0):
        for block in range(result.shape[1]):
            rows = a[i, block * _BLOCK : (block + 1) * _BLOCK]
            if after == 1:
                result[i, block, 0] = _block_total(_run(rows, 0, len(rows)), step, zero)
                continue
            for first in range(0, after, _STRIP):
                width = min(after - first, _STRIP)
                _sum_columns(rows, first, width, step, waiting)
                _add_to(result[i, block, first:], _run(waiting, 0, width), add, True)
    return result


@unchecked
def _sum_columns(rows: Array, first: int, width: int, step: Value, waiting: Array) -> None:
    """Leave the totals of `width` columns of a block, from `first` on, in `waiting[0]`.

    An accumulator is a row of totals here. They are filled in the order 0, 16, 8, 24, 4 and so on,
    in which each meets its partners as early as it can, so `waiting` is a short stack of them.
    Narrow rows lie end to end, and several accumulators then count as one long one.
    """
    count, columns = rows.shape
    accumulators = _ACCUMULATORS if count >= _ACCUMULATORS else 1
    together = 1
    while together < accumulators and 2 * together * columns <= _STRIP:
        together *= 2
    accumulator = top = 0
    while True:
        for row in range(accumulator, count, accumulators):
            items = _run(rows, row * columns + first, min(together, count - row) * width)
            _add_to(waiting[top], items, step, row == accumulator)
        half = accumulators >> 1
        while accumulator & half:
            _add_to(waiting[top - 1], waiting[top, : together * width], add, False)
            accumulator, half, top = accumulator - half, half >> 1, top - 1
        if half < together:
            break
        accumulator, top = accumulator + half, top + 1
    while half > 0:
        _add_to(waiting[0], _run(waiting, half * width, half * width), add, False)
        half >>= 1


def _add_to(totals: Array, items: Array, step: Value, starts: bool) -> None:
    """If it `starts`, the totals count as zero. All callers share one copy of the loop, which keeps
    the optimiser's time short: an integer is not specialised for, and a branch is not inlined."""
    if len(items) > 0:
        _add_each(totals, items, step, int(starts))


@unchecked
def _add_each(totals: Array, items: Array, step: Value, starts: int) -> None:
    for k in range(len(items)):
        so_far = totals[k]
        totals[k] = step(cast(0, totals.dtype) if starts else so_far, items[k])
