"""Leaves equal keys, and the two sides of a selected element, in the order that Numba does.

NumPy leaves those orders open, but programs that were tested with Numba come to depend on them,
as when they take the first few of several equally near neighbours. They follow from one rule for
splitting a range: the median of its ends and its middle waits at its end, while two scans that stop
at equal keys meet. Where that rule would take quadratic time, the rest of the range is sorted.

A scan would mispredict a branch at every second key. So each first lists the places where it stops
in a block of keys, and the two lists then give the same swaps (BlockQuicksort).

`before` says whether one key comes before another.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Value, unchecked
from hotloop._prelude.intrinsics import on_stack
from hotloop._prelude.sorts import merged_order

#: A range of no more keys is sorted by insertion, which keeps equal ones as they are.
_SHORT = 15
#: No range is split more often, unless its keys were chosen to defeat the rule.
_MOST_SPLITS = 200
#: The keys that a scan looks at in one go.
_BLOCK = 128


@unchecked
def _swap(keys: Array, order: Value, i: int, j: int) -> None:
    """`order` moves with the keys, unless it is `None`."""
    keys[i], keys[j] = keys[j], keys[i]
    if order is not None:
        order[i], order[j] = order[j], order[i]


@unchecked
def _list_stops(
    keys: Array, before: Value, start: int, count: int, step: Const, pivot: Number, stops: Array
) -> int:
    """Return how many places a scan stops at, which goes from `start` by a `step` of 1 or -1."""
    found = 0
    for k in range(count):
        key = keys[start + k * step]
        stops[found] = start + k * step
        found += not (before(key, pivot) if step == 1 else before(pivot, key))
    return found


@unchecked
def _split(keys: Array, before: Value, order: Value, first: int, last: int) -> int:
    """Return the place of the pivot."""
    middle = (first + last) // 2
    for left, right in (first, middle), (middle, last), (first, middle):
        _swap(keys, order, left, right if before(keys[right], keys[left]) else left)
    _swap(keys, order, middle, last)
    pivot, rising, falling = keys[last], first, last - 1
    lefts, rights = on_stack((2 * _BLOCK + 1,), np.int64), on_stack((2 * _BLOCK + 1,), np.int64)
    # The stops from `i` and from `j` on still wait for a partner.
    i = j = left_count = right_count = 0
    while falling - rising >= _BLOCK:
        if i == left_count:
            i, left_count = 0, _list_stops(keys, before, rising, _BLOCK, 1, pivot, lefts)
            rising += _BLOCK
        else:
            j, right_count = 0, _list_stops(keys, before, falling, _BLOCK, -1, pivot, rights)
            falling -= _BLOCK
        pairs = min(left_count - i, right_count - j)
        for k in range(pairs):
            _swap(keys, order, lefts[i + k], rights[j + k])
        i, j = i + pairs, j + pairs
    # Both scans list all that is left, since either may cross most of it.
    rising, falling = (
        lefts[i] if i < left_count else rising,
        rights[j] if j < right_count else falling,
    )
    count, end, k = falling - rising + 1, falling + 1, 0
    lefts[_list_stops(keys, before, rising, count, 1, pivot, lefts)] = end
    rights[_list_stops(keys, before, falling, count, -1, pivot, rights)] = -1
    while lefts[k] < rights[k]:
        _swap(keys, order, lefts[k], rights[k])
        end, k = rights[k], k + 1
    place = min(lefts[k], end)
    _swap(keys, order, place, last)
    return place


@unchecked
def _insert_each(keys: Array, before: Value, order: Value, first: int, last: int) -> None:
    for start in range(first + 1, last + 1):
        key, place, index = keys[start], start, 0 if order is None else order[start]
        while place > first and before(key, keys[place - 1]):
            keys[place] = keys[place - 1]
            if order is not None:
                order[place] = order[place - 1]
            place -= 1
        keys[place] = key
        if order is not None:
            order[place] = index


def _finish(keys: Array, before: Value, order: Value, first: int, last: int) -> None:
    """Sort a range, and keep equal keys as they are."""
    if last - first < _SHORT:
        _insert_each(keys, before, order, first, last)
        return
    part = keys[first : last + 1]
    moved = merged_order(len(part), lambda i, j: before(part[i], part[j]))
    part[:] = part[moved]
    if order is not None:
        order[first : last + 1] = order[first : last + 1][moved]


def sort_by_pivots(keys: Array, before: Value, order: Array) -> None:
    waiting = [(0, len(keys) - 1, 0)]
    while waiting:
        first, last, splits = waiting.pop()
        while last - first >= _SHORT and splits < _MOST_SPLITS:
            place, splits = _split(keys, before, order, first, last), splits + 1
            waiting.append((place + 1, last, splits))
            last = place - 1
        _finish(keys, before, order, first, last)


def select_by_pivots(keys: Array, before: Value, order: Value, places: Array) -> None:
    """Bring the right key to each of `places`, which are distinct and ascend."""
    start = 0
    for wanted in places:
        first, last, start = start, len(keys) - 1, wanted
        for _ in range(_MOST_SPLITS):
            place = _split(keys, before, order, first, last)
            if place == wanted:
                break
            first, last = (place + 1, last) if place < wanted else (first, place - 1)
        else:
            _finish(keys, before, order, first, last)
