"""Arrays as sets."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Value, implements
from hotloop._prelude.arguments import checked_axis, dtype_of
from hotloop._prelude.lanes import rows
from hotloop._prelude.ordering import before


def _starts(ordered: Array) -> Array:
    """Which elements of a sorted array differ from the one before. NaNs count as equal."""
    starts = np.ones(len(ordered), np.bool_)
    for i in range(1, len(ordered)):
        starts[i] = before(ordered[i - 1], ordered[i])
    return starts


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
    for x in values.flat:
        k = np.searchsorted(known, x)
        flat[i] = (k < len(known) and known[k] == x) != invert
        i += 1
    return result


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
