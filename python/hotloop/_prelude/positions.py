"""The positions of extremes along an axis whose lanes lie side by side."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Value, unchecked
from hotloop._prelude.intrinsics import in_lanes, on_stack, piece
from hotloop._prelude.lanes import STRIP, in_parts, run_of
from hotloop._prelude.ordering import greatest, is_nan, least


def largest_in_columns(a: Array, shape: Value) -> Array:
    return _first_extremes(a, shape, True)


def smallest_in_columns(a: Array, shape: Value) -> Array:
    return _first_extremes(a, shape, False)


@unchecked
def _first_extremes(a: Array, shape: Value, largest: Const) -> Array:
    """Along the second of the three axes that `shape` gives the array. The first NaN wins."""
    before, length, after = shape
    result, strips = np.empty((before, after), np.int64), (after + STRIP - 1) // STRIP
    together = max(STRIP // max(after, 1), 1)

    def search_part(job: int, stop: int) -> None:
        bests = on_stack((STRIP,), a.dtype)
        while job < stop:
            i, first, row = job // strips, job % strips * STRIP, 0
            found = run_of(result, i * after + first, min(after - first, STRIP))
            for j in range(len(found)):
                in_lanes()
                found[j], bests[j] = 0, least(a.dtype) if largest else greatest(a.dtype)
            while row < length:
                start, count = (i * length + row) * after + first, min(together, length - row)
                _search_rows(piece(a, start, count * len(found)), row, count, bests, found, largest)
                row += count
            job += 1

    in_parts(before * strips, length * min(after, STRIP), search_part)
    return result


@unchecked
def _search_rows(
    items: Array, first: int, count: int, bests: Array, found: Array, largest: Const
) -> None:
    for row in range(count):
        line = run_of(items, row * len(found), len(found))
        for j in range(len(found)):
            in_lanes()
            _take_if_better(line, j, first + row, bests, found, largest)


@unchecked
def _take_if_better(
    line: Array, j: int, row: int, bests: Array, found: Array, largest: Const
) -> None:
    x, best, place = line[j], bests[j], found[j]
    is_kept = (x <= best if largest else x >= best) | is_nan(best)
    bests[j], found[j] = best if is_kept else x, place if is_kept else row
