"""Sorting and selection algorithms. None is quadratic, and none leaves its array on any data.

Their inner loops move every element whatever a comparison says, and use the outcome only to
advance an index: on shuffled data a branch would be mispredicted every second time.
"""

from __future__ import annotations

from hotloop._prelude import Array, Number, Value, unchecked
from hotloop._prelude.intrinsics import leading_zeros
from hotloop._prelude.ordering import is_nan, less

#: Runs up to this length are sorted by insertion.
_SHORT = 12


@unchecked
def move_nans_last(a: Array) -> int:
    """Return how many elements are not NaN."""
    stop = len(a)
    for i in range(len(a) - 1, -1, -1):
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


@unchecked
def _partition(a: Array, start: int, stop: int) -> Value:
    """Put a pivot in its place, and return where the smaller elements end and the larger begin.

    The element before `start`, if any, is no larger than those after it. A pivot equal to it is
    the smallest here, and all its copies are set aside at once.
    """
    chosen = _median_of_three(a, start + (stop - start) // 8, 3 * (stop - start) // 8)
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
        smaller, larger = _partition(a, start, stop)
        _quicksort(a, start, smaller, depth)
        start = larger
    _insertion_sort(a, start, stop)


@unchecked
def sort_in_place(a: Array) -> None:
    stop = move_nans_last(a)
    ascending = 1
    while ascending < stop and not less(a[ascending], a[ascending - 1]):
        ascending += 1
    if ascending < stop:
        _quicksort(a, 0, stop, _depth_limit(stop))


def select(a: Array, start: int, stop: int, k: Number) -> None:
    """Partition a stretch without NaN around its element `k`. Nothing before it may be larger."""
    depth = _depth_limit(stop - start)
    while stop - start > _SHORT and depth > 0:
        depth -= 1
        smaller, larger = _partition(a, start, stop)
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


@unchecked
def merge_sort(
    keys: Value, order: Value, spare_keys: Value, spare_order: Value, before: Value
) -> Value:
    """Return the stable order of the keys. All four are arrays or cells of one length, used up."""
    length = len(keys)
    for i in range(length):
        key, j = keys[i], i
        while j & 3 != 0 and before(key, keys[j - 1]):
            keys[j], order[j] = keys[j - 1], order[j - 1]
            j -= 1
        keys[j], order[j] = key, i
    width = 4
    while width < length:
        for start in range(0, length, 2 * width):
            middle, stop = min(start + width, length), min(start + 2 * width, length)
            left, right, i = start, middle, start
            if middle < stop and before(keys[middle], keys[middle - 1]):
                while left < middle and right < stop:
                    from_right = before(keys[right], keys[left])
                    source = right if from_right else left
                    spare_keys[i], spare_order[i] = keys[source], order[source]
                    right += from_right
                    left += not from_right
                    i += 1
            for source in range(left, middle):
                spare_keys[i], spare_order[i] = keys[source], order[source]
                i += 1
            for source in range(right, stop):
                spare_keys[source], spare_order[source] = keys[source], order[source]
        keys, spare_keys = spare_keys, keys
        order, spare_order = spare_order, order
        width *= 2
    return order
