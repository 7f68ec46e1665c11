"""Arrays as sets."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Number, Value, implements, unchecked
from hotloop._prelude.arguments import checked_axis, dtype_of
from hotloop._prelude.lanes import rows
from hotloop._prelude.ordering import before


def _starts(ordered: Array) -> Array:
    """Which elements of a sorted array differ from the one before. NaNs count as equal."""
    starts = np.ones(len(ordered), np.bool_)
    for i in range(1, len(ordered)):
        starts[i] = before(ordered[i - 1], ordered[i])
    return starts


def _is_byte(a: Array) -> Const:
    return a.dtype.kind in "iu" and a.dtype.itemsize == 1


@unchecked
def _bytes_in(flat: Array) -> Array:
    """For each pattern of eight bits, whether an element has it."""
    seen = np.zeros(256, np.bool_)
    for x in flat:
        seen[np.uint8(x)] = True
    return seen


def _as_ranks(a: Array, axis: int) -> Array:
    """For each slice along an axis, a number that is ordered as the slices are."""
    slices = rows(np.moveaxis(a, axis, 0), tuple(k for k in range(1, a.ndim)))
    order = np.lexsort(slices.T[::-1]) if slices.size > 0 else np.arange(len(slices))
    ranks = np.zeros(len(slices), np.int64)
    for k in range(1, len(order)):
        ranks[order[k]] = ranks[order[k - 1]] + np.any(slices[order[k]] != slices[order[k - 1]])
    return ranks


@implements("numpy.unique")
def unique(
    ar: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Value = None,
) -> Value:
    if axis is not None and np.ndim(ar) > 1:
        found = unique(_as_ranks(np.asarray(ar), axis), True, return_inverse, return_counts)
        result = np.take(ar, found[1], axis), *found[1 if return_index else 2 :]
        return result[0] if len(result) == 1 else result
    if axis is not None:
        checked_axis(axis, 1)
    flat = np.ravel(ar)
    if _is_byte(flat) and not (return_index or return_inverse or return_counts):
        every = np.arange(256).astype(flat.dtype)
        return np.sort(every[_bytes_in(flat)])
    order: Array = np.argsort(flat) if return_index or return_inverse else None
    ordered = np.sort(flat) if order is None else flat[order]
    starts = _starts(ordered)
    result = (ordered[starts],)
    if return_index:
        result = (*result, order[starts])
    if return_inverse:
        inverse = np.empty(len(flat), np.int64)
        inverse[order] = np.cumsum(starts) - 1
        result = (*result, inverse.reshape(np.shape(ar)))
    if return_counts:
        places = np.append(np.flatnonzero(starts), len(flat))
        result = (*result, places[1:] - places[:-1])
    return result[0] if len(result) == 1 else result


@implements("numpy.isin")
def isin(
    element: Value, test_elements: Value, assume_unique: bool = False, invert: bool = False
) -> Array:
    values, known = np.asarray(element), np.sort(np.ravel(test_elements))
    result = np.empty(values.shape, np.bool_)
    flat, i = result.ravel(), 0
    if _fits_int64(values) and _fits_int64(known) and len(known) > 0:
        low, high = np.int64(known[0]), np.int64(known[-1])
        if 0 <= high - low < 4 * (values.size + len(known)):
            _look_up(values, known, low, high, invert, flat)
            return result
    for x in values.flat:
        k = np.searchsorted(known, x)
        flat[i] = (k < len(known) and known[k] == x) != invert
        i += 1
    return result


def _fits_int64(a: Array) -> Const:
    return a.dtype.kind == "i" or (a.dtype.kind == "u" and a.dtype.itemsize < 8)


@unchecked
def _look_up(
    values: Array, known: Array, low: Number, high: Number, invert: bool, flat: Array
) -> None:
    """`isin` by a table of the integers from `low` to `high`. Its last entry serves all others."""
    table, i = np.full(high - low + 2, invert), 0
    for x in known:
        table[np.int64(x) - low] = not invert
    for x in values.flat:
        flat[i] = table[min(np.uint64(np.int64(x) - low), np.uint64(len(table) - 1))]
        i += 1


@implements("numpy.in1d")
def in1d(ar1: Value, ar2: Value, assume_unique: bool = False, invert: bool = False) -> Array:
    return isin(np.ravel(ar1), ar2, assume_unique, invert)


@implements("numpy.union1d")
def union1d(ar1: Value, ar2: Value) -> Array:
    return unique(np.append(ar1, ar2))


@implements("numpy.intersect1d")
def intersect1d(ar1: Value, ar2: Value, assume_unique: bool = False) -> Array:
    both = np.sort(np.append(unique(ar1), unique(ar2)))
    return both[1:][both[1:] == both[:-1]]


@implements("numpy.setdiff1d")
def setdiff1d(ar1: Value, ar2: Value, assume_unique: bool = False) -> Array:
    first = np.ravel(ar1) if assume_unique else unique(ar1)
    return first[isin(first, ar2, invert=True)]


@implements("numpy.setxor1d")
def setxor1d(ar1: Value, ar2: Value, assume_unique: bool = False) -> Array:
    dtype = np.result_type(dtype_of(ar1), dtype_of(ar2))
    first, second = np.asarray(ar1, dtype), np.asarray(ar2, dtype)
    return np.sort(np.append(setdiff1d(first, second), setdiff1d(second, first)))
