"""Sorting and partitioning arrays and lists. NaN goes last."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Value, implements
from hotloop._prelude.arguments import as_index, is_number, is_text
from hotloop._prelude.intrinsics import item_types, layout, zero
from hotloop._prelude.lanes import from_rows, rows
from hotloop._prelude.ordering import before
from hotloop._prelude.pivoting import select_by_pivots, sort_by_pivots
from hotloop._prelude.sorts import merged_order, sort_in_place, sort_indices
from hotloop._prelude.text import abbreviation

#: One part in so many of a line is searched for equal keys first.
_PARTS = 32


def _is_stable(kind: Value, stable: Value) -> Const:
    if kind is None:
        return stable is not None and stable
    if kind not in ("quicksort", "heapsort", "mergesort", "stable"):
        raise ValueError("sort kind must be 'quicksort', 'heapsort', 'mergesort' or 'stable'")
    return kind == "mergesort" or kind == "stable"


def _order_of_texts(texts: Value, reverse: bool) -> Array:
    """Most comparisons are decided by the abbreviations, which lie together in the cache."""
    items, keys = texts._items, np.array([abbreviation(text) for text in texts])

    def is_less(i: int, j: int) -> Value:
        return items[i] < items[j] if keys[i] == keys[j] else keys[i] < keys[j]

    return merged_order(len(texts), lambda i, j: is_less(j, i) if reverse else is_less(i, j))


def _stable_order(line: Array) -> Array:
    if line.dtype.kind in "SU":
        return _order_of_texts(list(line), False)
    if line.dtype.kind == "c":
        return merged_order(len(line), lambda i, j: before(line[i], line[j]))
    order = np.arange(len(line))
    sort_indices(line, order)
    return order


def _quick_order(line: Array) -> Array:
    """The stable order is sooner found, and it is the only one unless some keys are equal. A small
    part of a long line shows that early."""
    count = len(line) // _PARTS if len(line) >= _PARTS**2 else len(line)
    while True:
        order, is_strict = _stable_order(line[:count]), True
        for i in range(1, count):
            is_strict &= before(line[order[i - 1]], line[order[i]])
        if not is_strict:
            order = np.arange(len(line))
            sort_by_pivots(line.copy(), before, order)
        if len(order) == len(line):
            return order
        count = len(line)


def _map_lanes(a: Array, function: Value, dtype: Value, axis: Value) -> Array:
    """Apply a function that gives a new array as long as its lane."""
    if axis is None:
        return function(a.ravel())
    if a.ndim == 1:
        if axis != 0 and axis != -1:
            raise np.exceptions.AxisError(axis, 1)
        return function(a)
    lanes = rows(a, axis)
    result = np.empty(lanes.shape, dtype)
    for i in range(len(lanes)):
        result[i] = function(lanes[i])
    return from_rows(result, a.shape, axis)


def _sorted_copy(line: Array) -> Array:
    result = line.copy()
    sort_in_place(result)
    return result


@implements("numpy.sort")
def sort(a: Value, axis: Value = -1, kind: Value = None, *, stable: Value = None) -> Array:
    a = np.asarray(a)
    # Only zeros of either sign, and NaN, can be equal and yet told apart. Strings are slow to move.
    if (_is_stable(kind, stable) and a.dtype.kind in ("f", "c")) or a.dtype.kind in "SU":
        return _map_lanes(a, lambda line: line[_stable_order(line)], a.dtype, axis)
    return _map_lanes(a, _sorted_copy, a.dtype, axis)


@implements("ndarray.sort")
def sort_method(a: Array, axis: Value = None, kind: Value = None, *, stable: Value = None) -> None:
    if a.ndim == 1 and layout(a) == "C" and axis is None and kind is None and stable is None:
        sort_in_place(a)
    else:
        a[...] = sort(a, -1 if axis is None else axis, kind, stable=stable)


@implements("numpy.argsort")
def argsort(a: Value, axis: Value = -1, kind: Value = None, *, stable: Value = None) -> Array:
    a = np.asarray(a)
    if _is_stable(kind, stable) or a.dtype.kind in "SU":
        return _map_lanes(a, _stable_order, np.int64, axis)
    return _map_lanes(a, _quick_order, np.int64, axis)


@implements("numpy.lexsort")
def lexsort(keys: Value) -> Array:
    order = np.arange(len(keys[0]))
    for key in keys:
        if len(key) != len(order):
            raise ValueError("all keys need to be the same shape")
        order = order[_stable_order(np.asarray(key)[order])]
    return order


def _partitioned(line: Array, kth: Value, order: Value = None) -> Array:
    if len(line) == 0:
        return line.copy()
    given = np.ravel(kth)
    places = np.empty(len(given), np.int64)
    for i, k in enumerate(given):
        if k < -len(line) or k >= len(line):
            raise ValueError(f"kth(={k}) out of bounds ({len(line)})")
        places[i] = as_index(k) % len(line)
    result = line.copy()
    select_by_pivots(result, before, order, places if np.ndim(kth) == 0 else np.unique(places))
    return result


@implements("numpy.partition")
def partition(a: Value, kth: Value, axis: Value = -1) -> Array:
    a = np.asarray(a)
    return _map_lanes(a, lambda line: _partitioned(line, kth), a.dtype, axis)


@implements("ndarray.partition")
def partition_method(a: Array, kth: Value, axis: int = -1) -> None:
    a[...] = partition(a, kth, axis)


def _partition_order(line: Array, kth: Value) -> Array:
    order = np.arange(len(line))
    _partitioned(line, kth, order)
    return order


@implements("numpy.argpartition")
def argpartition(a: Value, kth: Value, axis: Value = -1) -> Array:
    return _map_lanes(np.asarray(a), lambda line: _partition_order(line, kth), np.int64, axis)


def _order_of_list(keys: Value, reverse: bool) -> Array:
    (held,) = item_types(keys)
    if is_text(zero(held)):
        return _order_of_texts(keys, reverse)
    # No dtype holds integers that may be either `uint64` or negative.
    if not is_number(zero(held)) or np.dtype(held) != held:
        items = keys._items
        return merged_order(
            len(keys), lambda i, j: items[j] < items[i] if reverse else items[i] < items[j]
        )
    line = np.array(keys)
    if line.dtype.kind == "f" and np.isnan(line).any():
        # A list compares by `<`, so where its items end up depends on the algorithm. This one is
        # Numba's.
        order = np.arange(len(line))
        sort_by_pivots(-line if reverse else line, lambda a, b: a < b, order)
        return order
    return len(line) - 1 - _stable_order(line[::-1])[::-1] if reverse else _stable_order(line)


@implements("list.sort")
def sort_list(self: Value, key: Value = None, reverse: bool = False) -> None:
    # The key function may change the list, so the work is done on a copy.
    items = self.copy()
    order = _order_of_list(items if key is None else [key(item) for item in items], reverse)
    if len(self) != len(items):
        raise ValueError("list modified during sort")
    for i, source in enumerate(order):
        self._items[i] = items._items[source]


@implements("builtins.sorted")
def sorted_list(iterable: Value, key: Value = None, reverse: bool = False) -> Value:
    items = list(iterable)
    sort_list(items, key, reverse)
    return items
