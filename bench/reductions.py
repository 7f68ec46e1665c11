"""Large sums along every axis, beside NumPy's."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import hotloop as hl
from bench.measure import duration, race, table, times

_CASES: list[tuple[tuple[int, ...], list[int | tuple[int, ...] | None]]] = [
    ((4_000_000,), [None]),
    ((2000, 2000), [None, 0, 1]),
    ((1_000_000, 4), [None, 0, 1]),
    ((4, 1_000_000), [0, 1]),
    ((40, 100_000), [0]),
    ((100_000, 40), [0, 1]),
    ((160, 160, 160), [0, 1, 2, (0, 2)]),
]


def _rows() -> Iterator[list[object]]:
    total = hl.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0").optimize()

    def alone(call: partial[object]) -> None:
        with hl.num_threads(1):
            call()

    for shape, axes in _CASES:
        for axis in axes:
            row: list[object] = [shape, axis]
            for dtype in ("f4", "f8"):
                x = np.random.default_rng(0).random(shape).astype(dtype)
                ours = partial(total, x, axis=axis)
                np.testing.assert_allclose(ours(), x.sum(axis, "f8"), rtol=1e-6)
                took = race(
                    {"all": ours, "one": partial(alone, ours), "NumPy": partial(x.sum, axis)},
                    rounds=5,
                )
                row += [
                    duration(took["all"]),
                    *(times(took["NumPy"] / took[k]) for k in ("all", "one")),
                ]
            yield row


def run() -> None:
    ratios = ["Faster than NumPy", "On one thread"]
    table("Sums", ["Shape", "Axis", "float32", *ratios, "float64", *ratios], _rows())
