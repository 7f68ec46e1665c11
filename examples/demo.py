"""Prices options with the Black-Scholes formula, in NumPy and in one kernel.

An argument gives their number, which is otherwise four million.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import hotloop as hl

# The normal distribution is Abramowitz and Stegun's 26.2.17, since NumPy has no erf.
PREAMBLE = """
T normal(T d) {
    T k = 1 / (1 + 0.2316419 * abs(d));
    T series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937
             + k * (-1.821255978 + k * 1.330274429))));
    T tail = 0.3989422804014327 * exp(-0.5 * d * d) * series;
    return d > 0 ? 1 - tail : tail;
}
"""

with_hotloop = hl.ElementwiseKernel(
    "T spot, T strike, T years, T rate, T volatility",
    "T price",
    """
    T spread = volatility * sqrt(years);
    T d = (log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread;
    price = spot * normal(d) - strike * exp(-rate * years) * normal(d - spread);
    """,
    "black_scholes",
    preamble=PREAMBLE,
)


def normal(d: Any) -> Any:
    k = 1 / (1 + 0.2316419 * abs(d))
    series = k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    )
    tail = 0.3989422804014327 * np.exp(-0.5 * d * d) * series
    return np.where(d > 0, 1 - tail, tail)


def with_numpy(spot: Any, strike: Any, years: Any, rate: float, volatility: float) -> Any:
    spread = volatility * np.sqrt(years)
    d = (np.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    return spot * normal(d) - strike * np.exp(-rate * years) * normal(d - spread)


def milliseconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 4_000_000
    spot, strike, years = (
        np.random.default_rng(0).uniform([10, 10, 0.5], [50, 50, 2], (count, 3)).T.copy()
    )
    arguments = spot, strike, years, 0.02, 0.3
    first = milliseconds(with_hotloop, spot[:100], strike[:100], years[:100], 0.02, 0.3)
    print(f"first result, on 100 options: {first:.1f} ms")
    difference = np.abs(with_hotloop(*arguments) - with_numpy(*arguments)).max()
    ours, theirs = (
        min(milliseconds(f, *arguments) for _ in range(5)) for f in (with_hotloop, with_numpy)
    )
    print(
        f"{len(spot):,} options: NumPy {theirs:.1f} ms, hotloop {ours:.1f} ms, "
        f"{theirs / ours:.1f} times faster"
    )
    print(f"largest difference in price: {difference:.1e}\n")
    print(with_hotloop.explain(*arguments))


if __name__ == "__main__":
    main()
