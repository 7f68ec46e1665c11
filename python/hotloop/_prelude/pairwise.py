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
from hotloop._prelude.arguments import is_integer
from hotloop._prelude.intrinsics import (
    cast,
    in_lanes,
    kind,
    on_stack,
    on_threads,
    out_of_line,
    piece,
    type_of,
)
from hotloop._prelude.lanes import (
    STRIP,
    fold,
    fold_columns,
    in_parts,
    reduce_either_way,
    run_of,
    shaped,
)

ACCUMULATORS = 32
BLOCK = 16 * ACCUMULATORS
#: How often the largest array can be cut into blocks.
_LEVELS = 7
#: The blocks that are worth a task for a thread.
_PART = 32
#: A total for each halving of the accumulators that can wait for its partner, and one in progress.
_WAITING = 6


def add(total: Number, x: Number) -> Number:
    return total + cast(x, type_of(total))


def summed(a: Elements, step: Value, zero: Number, axis: Const, keepdims: Const) -> Value:
    """Like `fold`, but in pairs. Integers and times have the same sum in any order."""
    if is_integer(zero) or kind(zero) == "timedelta":
        return fold(a, step, zero, axis, keepdims)
    if kind(a) != "array":
        return summed(np.asarray(a), step, zero, axis, keepdims)
    if axis is None and not keepdims:
        if a.size >= ACCUMULATORS:
            out_of_line()
            return total_by_blocks(a.size, _total_of_piece, (a.flat, step), zero)
        total = zero
        for x in a.flat:
            total = step(total, x)
        return total
    return reduce_either_way(
        a,
        lambda lane: summed(lane, step, zero, None, False),
        lambda whole, shape: _sum_columns(whole, shape, step, zero),
        type_of(zero),
        axis,
        keepdims,
    )


def _total_of_piece(terms: Value, start: int, count: int, zero: Number) -> Number:
    flat, step = terms
    return _block_total(piece(flat, start, count, BLOCK), step, zero)


@unchecked
def total_by_blocks(size: int, total_of: Value, terms: Value, zero: Number) -> Number:
    """The sum of `size` items, given `total_of(terms, start, count, zero)` for a block of them. It
    allocates nothing."""
    if size <= BLOCK:
        return total_of(terms, 0, size, zero)
    totals = on_stack((BLOCK,), type_of(zero))
    levels = on_stack((_LEVELS, ACCUMULATORS), type_of(zero))
    blocks, taken = _blocks_in(size), 0
    while True:
        count = min(blocks - taken, BLOCK)
        for part in range((count + _PART - 1) // _PART):
            on_threads()
            _total_each(
                run_of(totals, part * _PART, min(count - part * _PART, _PART)),
                (taken + part * _PART) * BLOCK,
                size,
                total_of,
                terms,
                zero,
            )
        taken += count
        total = _carry(levels, _block_total(run_of(totals, 0, count), add, zero), taken, blocks)
        if taken == blocks:
            return total


@unchecked
def _total_each(
    totals: Array, start: int, size: int, total_of: Value, terms: Value, zero: Number
) -> None:
    for i in range(len(totals)):
        first = start + i * BLOCK
        totals[i] = total_of(terms, first, min(size - first, BLOCK), zero)


@unchecked
def _block_total(items: Array, step: Value, zero: Number) -> Number:
    totals = on_stack((ACCUMULATORS,), type_of(zero))
    for k in range(ACCUMULATORS):
        in_lanes()
        totals[k] = _accumulated(items, k, step, zero)
    return joined(totals, len(items))


@unchecked
def _accumulated(items: Array, k: int, step: Value, total: Number) -> Number:
    groups = len(items) >> 5
    for group in range(groups):
        total = step(total, items[group * ACCUMULATORS + k])
    if k < len(items) & (ACCUMULATORS - 1):
        total = step(total, items[groups * ACCUMULATORS + k])
    return total


@unchecked
def joined(totals: Array, count: int) -> Number:
    """The total of a block of `count` items, from its accumulators, which it may change."""
    if count >= ACCUMULATORS:
        for k in range(4):
            in_lanes()
            totals[k] = _folded_twice(totals, k) + _folded_twice(totals, k + 4)
        return (totals[0] + totals[2]) + (totals[1] + totals[3])
    total, i = totals[0], 1
    while i < count:
        total, i = total + totals[i], i + 1
    return total


@unchecked
def _folded_twice(totals: Array, k: int) -> Number:
    return (totals[k] + totals[k + 16]) + (totals[k + 8] + totals[k + 24])


@unchecked
def _carry(levels: Array, total: Number, taken: int, size: int) -> Number:
    """Take in the total of the block that ends after `taken` of `size` items.

    It is an item of the next level, which has a row of accumulators in `levels`, and may end a
    block there in turn. After the last block the result is the whole sum.
    """
    level = 0
    while size > BLOCK and (taken % BLOCK == 0 or taken == size):
        taken, size = _blocks_in(taken), _blocks_in(size)
        place = (taken - 1) % BLOCK
        k = place % ACCUMULATORS
        levels[level, k] = total if place < ACCUMULATORS else levels[level, k] + total
        if place == BLOCK - 1 or taken == size:
            total = joined(levels[level], place + 1)
        level += 1
    return total


def _blocks_in(count: int) -> int:
    return (count - 1) // BLOCK + 1


def _sum_columns(a: Array, shape: Value, step: Value, zero: Number) -> Array:
    """Sum over the second of the three axes that `shape` gives the array."""
    if shape[1] < ACCUMULATORS:
        return fold_columns(a, shape, step, zero)
    totals = _block_totals(a, shape, step, zero)
    while totals.shape[1] > 1:
        totals = _block_totals(totals, totals.shape, add, zero)
    return shaped(totals, (shape[0], shape[2]))


@unchecked
def _block_totals(a: Array, shape: Value, step: Value, zero: Number) -> Array:
    """Replace each block of the second of three axes by its total."""
    before, length, after = shape
    blocks, strips = _blocks_in(length), (after + STRIP - 1) // STRIP
    result = np.empty((before, blocks, after), type_of(zero))

    def total_part(job: int, stop: int) -> None:
        waiting = np.empty((_WAITING, min(ACCUMULATORS * after, STRIP)), type_of(zero))
        while job < stop:
            block, first = job // strips, job % strips * STRIP
            row, width = block % blocks * BLOCK, min(after - first, STRIP)
            start = (block // blocks * length + row) * after + first
            _sum_strip(a, start, (min(length - row, BLOCK), after), width, step, waiting)
            _add_to(run_of(result, block * after + first, width), waiting[0, :width], add, True)
            job += 1

    in_parts(before * blocks * strips, min(length, BLOCK) * min(after, STRIP), total_part)
    return result


@unchecked
def _sum_strip(a: Array, start: int, shape: Value, width: int, step: Value, waiting: Array) -> None:
    """Leave in `waiting[0]` the totals of `width` columns of a block, which has this shape. The
    first of its elements is at `start`.

    An accumulator is a row of totals here. They are filled in the order 0, 16, 8, 24, 4 and so on,
    in which each meets its partners as early as it can, so `waiting` is a short stack of them.
    Narrow rows lie end to end, and several accumulators then count as one long one.
    """
    count, columns = shape
    accumulators = ACCUMULATORS if count >= ACCUMULATORS else 1
    together = 1
    while together < accumulators and 2 * together * columns <= STRIP:
        together *= 2
    accumulator = top = 0
    while True:
        for row in range(accumulator, count, accumulators):
            size, starts = min(together, count - row) * width, row == accumulator
            _add_to(waiting[top], piece(a, start + row * columns, size, STRIP), step, starts)
        half = accumulators >> 1
        while accumulator & half:
            _add_to(waiting[top - 1], waiting[top, : together * width], add, False)
            accumulator, half, top = accumulator - half, half >> 1, top - 1
        if half < together:
            break
        accumulator, top = accumulator + half, top + 1
    while half > 0:
        _add_to(waiting[0], run_of(waiting, half * width, half * width), add, False)
        half >>= 1


def _add_to(totals: Array, items: Array, step: Value, starts: bool) -> None:
    """If it `starts`, the totals count as zero. All callers share one copy of the loop, which keeps
    the optimiser's time short: an integer is not specialised for, and a branch is not inlined."""
    if len(items) > 0:
        _add_each(totals, items, step, int(starts))


@unchecked
def _add_each(totals: Array, items: Array, step: Value, starts: int) -> None:
    for k in range(len(items)):
        in_lanes()
        totals[k] = step(_unless(starts, totals[k]), items[k])


def _unless(starts: int, total: Number) -> Number:
    return cast(0, type_of(total)) if starts else total
