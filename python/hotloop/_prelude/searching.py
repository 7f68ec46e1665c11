"""Binary search, and what is built on it: bins, histograms and interpolation."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Number, Value, implements, unchecked
from hotloop._prelude.arguments import as_index, is_integer, is_number, is_text, is_time
from hotloop._prelude.intrinsics import in_lanes, kind, on_stack, on_threads, unsupported
from hotloop._prelude.lanes import run_of
from hotloop._prelude.ordering import before, greatest, is_nan, least, less
from hotloop._prelude.reductions import double

#: A value within this share of a bin's width from an edge is compared with the edge itself.
_MARGIN = 2.0**-20
#: The values whose bins are found together.
_BLOCK = 512
#: The values that are worth a task for a thread.
_PART = 32 * _BLOCK


def _precedes(y: Number, x: Number, right: bool) -> Number:
    """Whether `x` would be inserted after `y`."""
    return not before(x, y) if right else before(y, x)


@unchecked
def _search(a: Array, x: Number, right: bool) -> int:
    """The number of steps does not depend on the data, and a step needs no branch."""
    base, length = 0, len(a)
    if length == 0:
        return 0
    while length > 1:
        half = length >> 1
        base = base + half if _precedes(a[base + half - 1], x, right) else base
        length -= half
    return base + _precedes(a[base], x, right)


@unchecked
def _search_near(a: Array, x: Number, right: bool, guess: int) -> int:
    """Neighbours in an array of values often have the same place."""
    if 0 < guess < len(a) and _precedes(a[guess - 1], x, right) > _precedes(a[guess], x, right):
        return guess
    return _search(a, x, right)


@unchecked
def _places(a: Array, values: Value, right: bool) -> Value:
    if is_number(values) or is_text(values) or is_time(values):
        return _search(a, values, right)
    array = np.asarray(values)
    result = np.empty(array.shape, np.int64)
    flat, i, place = result.ravel(), 0, 0
    for x in array.flat:
        flat[i] = place = _search_near(a, x, right, place)
        i += 1
    return result


@implements("numpy.searchsorted")
def searchsorted(a: Value, v: Value, side: str = "left", sorter: Array = None) -> Value:
    if side != "left" and side != "right":
        raise ValueError("search side must be 'left' or 'right'")
    if kind(a) != "array" or sorter is not None:
        return searchsorted(np.asarray(a) if sorter is None else np.take(a, sorter), v, side)
    if a.ndim != 1:
        unsupported("`searchsorted` searches an array of one dimension")
    return _places(a, v, side == "right")


@implements("numpy.digitize")
def digitize(x: Value, bins: Value, right: bool = False) -> Value:
    if np.iscomplexobj(x):
        unsupported("`digitize` takes real numbers")
    edges = np.asarray(bins)
    rises = falls = False
    for i in range(1, len(edges)):
        rises |= before(edges[i - 1], edges[i])
        falls |= before(edges[i], edges[i - 1])
    if rises and falls:
        raise ValueError("bins must be monotonically increasing or decreasing")
    return (
        len(edges) - _places(edges[::-1], x, not right) if falls else _places(edges, x, not right)
    )


@implements("numpy.bincount")
def bincount(x: Value, weights: Value = None, minlength: int = 0) -> Array:
    values = np.asarray(x)
    if values.ndim != 1 or values.dtype.kind not in ("i", "u", "b"):
        unsupported("`bincount` takes integers in one dimension")
    if minlength < 0:
        raise ValueError("'minlength' must not be negative")
    low, high = 0, -1
    for value in values:
        low, high = min(low, as_index(value)), max(high, as_index(value))
    if low < 0:
        raise ValueError("'list' argument must have no negative elements")
    if weights is not None and len(weights) != len(values):
        raise ValueError("The weights and list don't have the same length.")
    counts = np.zeros(max(high + 1, minlength), np.int64 if weights is None else np.float64)
    for i in range(len(values)):
        counts[as_index(values[i])] += 1 if weights is None else weights[i]
    return counts


@implements("numpy.histogram_bin_edges")
def histogram_bin_edges(a: Value, bins: Value = 10, range: Value = None) -> Array:
    if not is_integer(bins):
        edges = np.asarray(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if range is not None:
        low, high = np.float64(range[0]), np.float64(range[1])
    elif np.size(a) == 0:
        low, high = 0.0, 1.0
    else:
        low, high = _bounds(np.asarray(a))
    if low > high:
        raise ValueError("max must be larger than min in range parameter.")
    if not np.isfinite(high - low):
        raise ValueError(f"range of [{low}, {high}] is not finite")
    if low == high:
        low, high = low - 0.5, high + 0.5
    return np.linspace(low, high, bins + 1)


@unchecked
def _bin_of(x: Number, edges: Array, scale: Number) -> int:
    """For a value within the edges. `scale` is the number of equal bins in a unit, or None."""
    last = len(edges) - 2
    if scale is None:
        return min(max(_search(edges, x, True) - 1, 0), last)
    # The estimate can be one off, since the edges were rounded.
    i = min(max(int((x - edges[0]) * scale), 0), last)
    if i > 0 and x < edges[i]:
        return i - 1
    return i + 1 if i < last and x >= edges[i + 1] else i


def _bounds(a: Array) -> Value:
    """The smallest and the largest element as floats. Both are NaN if any element is."""
    low, high, has_nan = greatest(a.dtype), least(a.dtype), False
    for x in a.flat:
        has_nan |= is_nan(x)
        low = x if less(x, low) else low
        high = x if less(high, x) else high
    return (np.nan, np.nan) if has_nan else (np.float64(low), np.float64(high))


def _clear_bin(x: Number, low: float, scale: float, bins: float) -> Number:
    """The bin of a value that is well inside one, or else -1."""
    position = (x - low) * scale
    place = np.floor(position)
    is_clear = (abs(position - place - 0.5) < 0.5 - _MARGIN) & (place >= 0) & (place < bins)
    return np.int32(place if is_clear else -1.0)


@unchecked
def _count_into(counts: Array, values: Array, amounts: Array, edges: Array, scale: Number) -> None:
    """The bins of a block are found in lanes where they are clear, and then counted one by one."""
    low, high, places = edges[0], edges[len(counts)], on_stack((_BLOCK,), np.int32)
    for start in range(0, values.size, _BLOCK):
        block = run_of(values, start, min(values.size - start, _BLOCK))
        if scale is not None:
            # Rounding moves an edge by far less than the margin, unless the bins are very narrow.
            bins = np.float64(len(counts) if max(abs(low), abs(high)) * scale < 1 << 28 else 0)
            for i in range(len(block)):
                in_lanes()
                places[i] = _clear_bin(block[i], low, scale, bins)
        for i in range(len(block)):
            amount = 1 if amounts is None else amounts[start + i]
            if scale is not None and places[i] >= 0:
                counts[np.uint32(places[i])] += amount
            elif low <= block[i] <= high:
                counts[_bin_of(block[i], edges, scale)] += amount


@unchecked
def _count_in_parts(counts: Array, values: Array, edges: Array, scale: Number) -> None:
    """Each part has counts of its own, so that threads can share the work."""
    each = max(_PART, 64 * len(counts))
    own = np.zeros(((values.size + each - 1) // each, len(counts)), counts.dtype)
    for part in range(len(own)):
        on_threads()
        _count_into(
            own[part],
            run_of(values, part * each, min(values.size - part * each, each)),
            None,
            edges,
            scale,
        )
    for row in own:
        for i in range(len(counts)):
            counts[i] += row[i]


@implements("numpy.histogram")
def histogram(
    a: Value, bins: Value = 10, range: Value = None, density: Value = None, weights: Value = None
) -> Value:
    values = np.asarray(a)
    edges = histogram_bin_edges(values, bins, range)
    if weights is not None and np.shape(weights) != values.shape:
        raise ValueError("weights should have the same shape as a.")
    amounts = None if weights is None else np.ravel(weights)
    dtype = np.dtype(np.int64) if amounts is None else amounts.dtype
    # Weights are added one by one, for which `float32` has too few digits.
    counts = np.zeros(len(edges) - 1, double(dtype) if dtype.kind in ("f", "c") else dtype)
    scale = len(counts) / (edges[-1] - edges[0]) if is_integer(bins) else None
    if len(counts) > 0:
        if amounts is None:
            _count_in_parts(counts, np.ascontiguousarray(values), edges, scale)
        else:
            _count_into(counts, np.ascontiguousarray(values), amounts, edges, scale)
    if density is not None and density:
        return counts / (edges[1:] - edges[:-1]) / counts.sum(), edges
    return np.asarray(counts, dtype), edges


@unchecked
def _interpolate(x: float, xp: Array, fp: Array, j: int, left: Number, right: Number) -> Number:
    """`j` is the last point that is not beyond `x`, or -1."""
    last = len(xp) - 1
    if x != x and last > 0:
        return x
    if j < 0:
        return left
    if j == last:
        return right if x > xp[last] else fp[last]
    if x == xp[j]:
        return fp[j]
    slope = (fp[j + 1] - fp[j]) / (xp[j + 1] - xp[j])
    y = slope * (x - xp[j]) + fp[j]
    if y != y:
        y = slope * (x - xp[j + 1]) + fp[j + 1]
    return fp[j] if y != y and fp[j] == fp[j + 1] else y


@implements("numpy.interp")
@unchecked
def interp(x: Value, xp: Value, fp: Value, left: Number = None, right: Number = None) -> Value:
    if np.iscomplexobj(x) or np.iscomplexobj(xp):
        unsupported("`interp` takes real positions")
    points, values = np.asarray(xp, np.float64), np.asarray(fp)
    values = np.asarray(values, np.result_type(values.dtype, np.float64))
    if len(points) != len(values):
        raise ValueError("fp and xp are not of the same length.")
    if len(points) == 0:
        raise ValueError("array of sample points is empty")
    below = values[0] if left is None else values.dtype.type(left)
    above = values[len(values) - 1] if right is None else values.dtype.type(right)
    if is_number(x):
        return _interpolate(
            np.float64(x), points, values, _search(points, x, True) - 1, below, above
        )
    wanted = np.asarray(x)
    result = np.empty(wanted.shape, values.dtype)
    flat, i, j = result.ravel(), 0, -1
    for at in wanted.flat:
        j = _search_near(points, at, True, j + 1) - 1
        flat[i] = _interpolate(np.float64(at), points, values, j, below, above)
        i += 1
    return result
