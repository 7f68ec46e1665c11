"""Leaves equal keys, and the two sides of a selected element, in the order that Numba does.

NumPy leaves those orders open, but programs that were tested with Numba come to depend on them,
as when they take the first few of several equally near neighbours. They follow from one rule for
splitting a range: the median of its ends and its middle waits at its end, while two scans that stop
at equal keys meet. Where that rule would take quadratic time, the rest of the range is sorted.
"""

from __future__ import annotations

from hotloop._prelude import Array, Value
from hotloop._prelude.ordering import before
from hotloop._prelude.sorts import merged_order

#: A range of no more keys is sorted by insertion, which keeps equal ones as they are.
_SHORT = 15
#: No range is split more often, unless its keys were chosen to defeat the rule.
_MOST_SPLITS = 200


def _swap(keys: Array, order: Value, i: int, j: int) -> None:
    """`order` moves with the keys, unless it is `None`."""
    keys[i], keys[j] = keys[j], keys[i]
    if order is not None:
        order[i], order[j] = order[j], order[i]


def _split(keys: Array, order: Value, first: int, last: int) -> int:
    """Return the place of the pivot."""
    middle = (first + last) // 2
    for left, right in (first, middle), (middle, last), (first, middle):
        if before(keys[right], keys[left]):
            _swap(keys, order, left, right)
    _swap(keys, order, middle, last)
    pivot, rising, falling = keys[last], first, last - 1
    while True:
        while rising < last and before(keys[rising], pivot):
            rising += 1
        while falling >= first and before(pivot, keys[falling]):
            falling -= 1
        if rising >= falling:
            _swap(keys, order, rising, last)
            return rising
        _swap(keys, order, rising, falling)
        rising, falling = rising + 1, falling - 1


def _finish(keys: Array, order: Value, first: int, last: int) -> None:
    """Sort a range, and keep equal keys as they are."""
    if last - first < _SHORT:
        for place in range(first + 1, last + 1):
            while place > first and before(keys[place], keys[place - 1]):
                _swap(keys, order, place - 1, place)
                place -= 1
        return
    part = keys[first : last + 1]
    moved = merged_order(len(part), lambda i, j: before(part[i], part[j]))
    part[:] = part[moved]
    if order is not None:
        order[first : last + 1] = order[first : last + 1][moved]


def sort_by_pivots(keys: Array, order: Array) -> None:
    waiting = [(0, len(keys) - 1, 0)]
    while waiting:
        first, last, splits = waiting.pop()
        while last - first >= _SHORT and splits < _MOST_SPLITS:
            place, splits = _split(keys, order, first, last), splits + 1
            waiting.append((place + 1, last, splits))
            last = place - 1
        _finish(keys, order, first, last)


def select_by_pivots(keys: Array, order: Value, places: Array) -> None:
    """Bring the right key to each of `places`, which are distinct and ascend."""
    start = 0
    for wanted in places:
        first, last, start = start, len(keys) - 1, wanted
        for _ in range(_MOST_SPLITS):
            place = _split(keys, order, first, last)
            if place == wanted:
                break
            first, last = (place + 1, last) if place < wanted else (first, place - 1)
        else:
            _finish(keys, order, first, last)
