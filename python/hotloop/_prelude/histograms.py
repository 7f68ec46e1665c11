"""Histograms in several dimensions."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Value, implements
from hotloop._prelude.arguments import is_integer
from hotloop._prelude.intrinsics import kind, tuple_set


def _edges(values: Array, bins: Value, limits: Value) -> Array:
    if is_integer(bins):
        return np.histogram_bin_edges(values.astype(np.float64), bins, limits)
    edges = np.array(bins, np.float64)
    if len(edges) < 2 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("the edges of the bins must be at least two, and increasing")
    return edges


def _counts(columns: Value, edges: Value, density: Const, weights: Value) -> Array:
    counts = np.zeros(tuple(len(it) - 1 for it in edges))
    for column in columns if weights is None else (*columns, weights):
        if len(column) != len(columns[0]):
            raise ValueError("the coordinates and the weights must have the same length")
    for i in range(len(columns[0])):
        index, is_inside = counts.shape, True
        for axis, (column, own) in enumerate(zip(columns, edges)):
            # The last bin includes its right edge.
            place = np.searchsorted(own, column[i], "right") - 1 - (column[i] == own[-1])
            is_inside &= 0 <= place < len(own) - 1
            index = tuple_set(index, axis, place)
        if is_inside:
            counts[index] += 1 if weights is None else weights[i]
    if density:
        total = counts.sum()
        for axis, own in enumerate(edges):
            counts /= np.diff(own).reshape(tuple_set((1,) * counts.ndim, axis, len(own) - 1))
        counts /= total
    return counts


@implements("numpy.histogram2d")
def histogram2d(
    x: Value,
    y: Value,
    bins: Value = 10,
    range: Value = None,
    density: Const = None,
    weights: Value = None,
) -> Value:
    first, second = np.asarray(x), np.asarray(y)
    across, down = (None, None) if range is None else (range[0], range[1])
    may_be_pair = not is_integer(bins) and kind(bins[0]) != "float"
    if may_be_pair and (np.ndim(bins[0]) > 0 or len(bins) == 2):
        edges = _edges(first, bins[0], across), _edges(second, bins[1], down)
    else:
        edges = _edges(first, bins, across), _edges(second, bins, down)
    return _counts((first, second), edges, density, weights), *edges
