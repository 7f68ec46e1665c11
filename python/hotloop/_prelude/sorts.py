"""Sorting and selection algorithms. None is quadratic, and none leaves its array on any data.

The inner loops of quicksort move every element whatever a comparison says, and use the outcome
only to advance an index: on shuffled data a branch would be mispredicted every second time.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Number, Value, unchecked
from hotloop._prelude.arguments import is_aligned, is_time, will_write
from hotloop._prelude.intrinsics import bitcast, evaluate, kind, leading_zeros, sort_with
from hotloop._prelude.ordering import is_nan, less
from hotloop._prelude.vector_sort import find_vector_sort

#: Runs up to this length are sorted by insertion.
_SHORT = 12
#: A selection in a stretch this long takes its pivot from a sample.
_LONG, _SAMPLE = 1 << 15, 128
_LARGEST = (1 << 63) - 1


@unchecked
def move_nans_last(a: Array) -> int:
    """Return how many elements are not NaN."""
    stop, has_nan = len(a), False
    for x in a:
        has_nan |= is_nan(x)
    for i in range(len(a) - 1 if has_nan else -1, -1, -1):
        if is_nan(a[i]):
            stop -= 1
            a[i], a[stop] = a[stop], a[i]
    return stop


@unchecked
def _insertion_sort(a: Array, start: int, stop: int) -> None:
    for i in range(start + 1, stop):
        x = a[i]
        for j in range(i, start, -1):
            previous = a[j - 1]
            out_of_order = less(x, previous)
            a[j] = previous if out_of_order else x
            x = x if out_of_order else previous
        a[start] = x


@unchecked
def _heap_sort(a: Array, start: int, stop: int) -> None:
    length = stop - start
    # The first third of the rounds build the heap, and the rest empty it.
    for round in range(length + length // 2 - 1, 0, -1):
        node, size = max(round - length, 0), min(round, length)
        if round < length:
            a[start], a[start + round] = a[start + round], a[start]
        while 2 * node + 1 < size:
            child = 2 * node + 1
            if child + 1 < size and less(a[start + child], a[start + child + 1]):
                child += 1
            if not less(a[start + node], a[start + child]):
                break
            a[start + node], a[start + child] = a[start + child], a[start + node]
            node = child


@unchecked
def _median_of_three(a: Array, i: int, step: int) -> int:
    j, k = i + step, i + 2 * step
    rises = less(a[i], a[j])
    if rises != less(a[i], a[k]):
        return i
    return j if rises == less(a[j], a[k]) else k


def _middling(a: Array, start: int, stop: int) -> int:
    return _median_of_three(a, start + (stop - start) // 8, 3 * (stop - start) // 8)


@unchecked
def _just_past(a: Array, start: int, stop: int, k: Number) -> Number:
    """The index of an element whose place is likely a little nearer to the middle than `k`. A
    partition around it leaves `k` in the shorter part, near its end (Floyd and Rivest)."""
    step = (stop - start) // _SAMPLE
    for i in range(_SAMPLE):
        a[start + i], a[start + i * step] = a[start + i * step], a[start + i]
    _insertion_sort(a, start, start + _SAMPLE)
    rank = (k - start) // step
    return start + (rank + _SAMPLE // 16 if rank < _SAMPLE // 2 else rank - _SAMPLE // 16)


@unchecked
def _partition(a: Array, start: int, stop: int, chosen: int) -> Value:
    """Put the pivot in its place, and return where the smaller elements end and the larger begin.

    The element before `start`, if any, is no larger than those after it. A pivot equal to it is
    the smallest here, and all its copies are set aside at once.
    """
    pivot = a[chosen]
    a[chosen] = a[start]
    split = start + 1
    repeated = start > 0 and not less(a[start - 1], pivot)
    if repeated:
        for i in range(start + 1, stop):
            x = a[i]
            a[i] = a[split]
            a[split] = x
            split += not less(pivot, x)
    else:
        for i in range(start + 1, stop):
            x = a[i]
            a[i] = a[split]
            a[split] = x
            split += less(x, pivot)
    a[start] = a[split - 1]
    a[split - 1] = pivot
    return start if repeated else split - 1, split


def _depth_limit(length: int) -> Number:
    return 3 * (64 - leading_zeros(length))


def _quicksort(a: Array, start: int, stop: int, depth: int) -> None:
    while stop - start > _SHORT:
        if depth == 0:
            _heap_sort(a, start, stop)
            return
        depth -= 1
        smaller, larger = _partition(a, start, stop, _middling(a, start, stop))
        _quicksort(a, start, smaller, depth)
        start = larger
    _insertion_sort(a, start, stop)


@unchecked
def sort_in_place(a: Array) -> None:
    """For a contiguous vector."""
    stop = move_nans_last(a)
    ascending = 1
    while ascending < stop and not less(a[ascending], a[ascending - 1]):
        ascending += 1
    if ascending >= stop:
        return
    in_lanes = evaluate(find_vector_sort, a.dtype)
    if in_lanes is None:
        _quicksort(a, 0, stop, _depth_limit(stop))
    elif stop <= _SHORT:
        _insertion_sort(a, 0, stop)
    elif is_aligned(a):
        will_write(a[:stop])
        sort_with(in_lanes, a, stop)
    else:
        _heap_sort(a, 0, stop)


def select(a: Array, start: int, stop: int, k: Number) -> None:
    """Partition a stretch without NaN around its element `k`. Nothing before it may be larger."""
    depth = _depth_limit(stop - start)
    while stop - start > _SHORT and depth > 0:
        depth -= 1
        chosen = (
            _middling(a, start, stop)
            if stop - start < _LONG
            else _just_past(a, start, stop, np.int64(k))
        )
        smaller, larger = _partition(a, start, stop, chosen)
        if k < smaller:
            stop = smaller
        elif k >= larger:
            start = larger
        else:
            return
    if stop - start > _SHORT:
        _heap_sort(a, start, stop)
    else:
        _insertion_sort(a, start, stop)


def _rank(x: Number) -> Number:
    """An `int64` that has the place of this real number or time in the order."""
    if is_time(x):
        # NaT is the least count, and wraps around to the end.
        return np.int64(x) - 1
    if kind(x) != "float":
        return np.int64(x) ^ ~_LARGEST if kind(x) == "uint" else np.int64(x)
    bits = bitcast(np.float64(x) + 0.0, np.int64)
    return bits ^ (bits >> 63 & _LARGEST) if x == x else _LARGEST


@unchecked
def sort_indices(line: Array, order: Array) -> None:
    """Order indices by their real elements, and those of equal elements by themselves.

    Each index is sorted with the leading bits of its element's rank above it, in one integer.
    Where those bits are equal and others were cut off, the same is done with that run.
    """
    low, high = _LARGEST, ~_LARGEST
    for i in order:
        low, high = min(low, _rank(line[i])), max(high, _rank(line[i]))
    width = 64 - leading_zeros(len(line))
    cut = max(width + 1 - leading_zeros(high - low), 0)
    for k in range(len(order)):
        order[k] |= np.int64(np.uint64(_rank(line[order[k]]) - low) >> np.uint64(cut)) << width
    sort_in_place(order)
    start = 0
    for k in range(len(order)):
        ends_run = k + 1 == len(order) or order[k + 1] >> width != order[k] >> width
        order[k] &= (1 << width) - 1
        if ends_run:
            if cut > 0 and 0 < k - start < len(order) - 1:
                sort_indices(line, order[start : k + 1])
            start = k + 1


@unchecked
def merged_order(length: int, before: Value) -> Array:
    """The stable order of any items, given whether one index's comes before another's."""
    order, spare = np.arange(length), np.empty(length, np.int64)
    width = 1
    while width < length:
        for start in range(0, length, 2 * width):
            middle, stop = min(start + width, length), min(start + 2 * width, length)
            left, right = start, middle
            for i in range(start, stop):
                if left == middle or (right < stop and before(order[right], order[left])):
                    spare[i] = order[right]
                    right += 1
                else:
                    spare[i] = order[left]
                    left += 1
        order, spare = spare, order
        width *= 2
    return order
