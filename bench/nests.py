"""Plain loop nests beside Numba's, both at their default settings and with no `prange`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numba
import numpy as np

import hotloop as hl
from bench.measure import duration, mean, race, table, times
from bench.nest_programs import NESTS


def _speeds() -> Iterator[list[str]]:
    rng, ratios = np.random.default_rng(0), []
    for title, (function, make) in NESTS.items():
        arguments = make(lambda *shape: rng.random(shape))
        rivals = {
            "hotloop": partial(hl.njit(function).optimize(), *arguments),
            "numba": partial(numba.njit(function), *arguments),
        }
        actual, expected = (call() for call in rivals.values())
        np.testing.assert_allclose(actual, expected, 1e-12, err_msg=title)
        best = race(rivals, rounds=5)
        ratios.append(best["numba"] / best["hotloop"])
        yield [title, *map(duration, best.values()), times(ratios[-1])]
    yield ["Mean", "", "", mean(ratios)]


def run() -> None:
    table("Loop nests", ["Program", "hotloop", "Numba", "Faster"], _speeds())
