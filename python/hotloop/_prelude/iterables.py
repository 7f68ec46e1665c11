"""The builtins that take an iterable, `heapq` and `bisect`."""

from __future__ import annotations

from hotloop._prelude import Const, Iterable, Value, implements
from hotloop._prelude.intrinsics import item_type, kind, zero

_EMPTY = "the iterable argument of `min` or `max` is empty"


@implements("builtins.sum")
def builtin_sum(iterable: Iterable, start: Value = 0) -> Value:
    if kind(iterable) != "tuple" and _holds_arrays(iterable) and kind(start) != "array":
        items = iterable if kind(iterable) in ("list", "array") else list(iterable)
        if len(items) == 0:
            raise ValueError("the sum of no arrays has no shape")
        return builtin_sum(items[1:], start + items[0])
    total = start
    for item in iterable:
        total = total + item
    return total


def _holds_arrays(iterable: Iterable) -> Const:
    return kind(zero(item_type(iterable))) == "array"


@implements("builtins.any")
def builtin_any(iterable: Value) -> bool:
    for item in iterable:
        if item:
            return True
    return False


@implements("builtins.all")
def builtin_all(iterable: Value) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


def _extreme_so_far(iterable: Iterable, key: Value, default: Value, largest: Const) -> Value:
    has_items = False
    for item in iterable:
        item_key = item if key is None else key(item)
        if not has_items:
            best, best_key, has_items = item, item_key, True
        elif item_key > best_key if largest else item_key < best_key:
            best, best_key = item, item_key
    if has_items:
        return best
    if default is None:
        raise ValueError(_EMPTY)
    return default


def _extreme(items: Iterable, key: Value, default: Value, largest: Const) -> Value:
    if kind(items) not in ("tuple", "list", "array"):
        return _extreme_so_far(items, key, default, largest)
    if len(items) == 0:
        if default is None:
            raise ValueError(_EMPTY)
        return default
    best = items[0]
    if key is None:
        for item in items:
            best = item if (item > best if largest else item < best) else best
        return best
    best_key = key(best)
    for item in items[1:]:
        item_key = key(item)
        if item_key > best_key if largest else item_key < best_key:
            best, best_key = item, item_key
    return best


@implements("builtins.max")
def builtin_max(
    first: Iterable, /, *others: Value, key: Value = None, default: Value = None
) -> Value:
    return _extreme(first if len(others) == 0 else (first, *others), key, default, True)


@implements("builtins.min")
def builtin_min(
    first: Iterable, /, *others: Value, key: Value = None, default: Value = None
) -> Value:
    return _extreme(first if len(others) == 0 else (first, *others), key, default, False)


@implements("functools.reduce")
def reduce(function: Value, iterable: Iterable, initial: Value = None) -> Value:
    if initial is None:
        items = list(iterable)
        if len(items) == 0:
            raise TypeError("reduce() of empty iterable with no initial value")
        return reduce(function, items[1:], items[0])
    total = initial
    for item in iterable:
        total = function(total, item)
    return total


def _rise(heap: Value, top: int, position: int, item: Value) -> None:
    while position > top and item < heap._items[(position - 1) >> 1]:
        heap._items[position] = heap._items[(position - 1) >> 1]
        position = (position - 1) >> 1
    heap._items[position] = item


def _sink(heap: Value, top: int, item: Value) -> None:
    """Move the hole at `top` down to a leaf and let the item rise from there, as CPython does."""
    size, position = heap._size, top
    while 2 * position + 1 < size:
        child = 2 * position + 1
        if child + 1 < size:
            child += not heap._items[child] < heap._items[child + 1]
        heap._items[position] = heap._items[child]
        position = child
    _rise(heap, top, position, item)


@implements("heapq.heappush")
def heappush(heap: Value, item: Value) -> None:
    heap.append(item)
    stored = heap._items[heap._size - 1]
    _rise(heap, 0, heap._size - 1, stored)


@implements("heapq.heappop")
def heappop(heap: Value) -> Value:
    last = heap.pop()
    return last if len(heap) == 0 else heapreplace(heap, last)


@implements("heapq.heapreplace")
def heapreplace(heap: Value, item: Value) -> Value:
    smallest = heap[0]
    _sink(heap, 0, item)
    return smallest


@implements("heapq.heappushpop")
def heappushpop(heap: Value, item: Value) -> Value:
    return heapreplace(heap, item) if len(heap) > 0 and heap[0] < item else item


@implements("heapq.heapify")
def heapify(heap: Value) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


@implements("heapq.nsmallest")
def nsmallest(n: int, iterable: Value, key: Value = None) -> Value:
    return sorted(iterable, key=key)[: max(n, 0)]


@implements("heapq.nlargest")
def nlargest(n: int, iterable: Value, key: Value = None) -> Value:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _bisect(a: Value, x: Value, lo: int, hi: Value, key: Value, right: Const) -> int:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    low, high = int(lo), len(a) if hi is None else int(hi)
    while low < high:
        middle = (low + high) >> 1
        item = a[middle] if key is None else key(a[middle])
        if not x < item if right else item < x:
            low = middle + 1
        else:
            high = middle
    return low


@implements("bisect.bisect_left")
def bisect_left(a: Value, x: Value, lo: int = 0, hi: Value = None, *, key: Value = None) -> int:
    return _bisect(a, x, lo, hi, key, False)


@implements("bisect.bisect_right")
def bisect_right(a: Value, x: Value, lo: int = 0, hi: Value = None, *, key: Value = None) -> int:
    return _bisect(a, x, lo, hi, key, True)


@implements("bisect.insort_left")
def insort_left(a: Value, x: Value) -> None:
    a.insert(bisect_left(a, x), x)


@implements("bisect.insort_right")
def insort_right(a: Value, x: Value) -> None:
    a.insert(bisect_right(a, x), x)
