"""Finds the hottest day at each of many weather stations, in more data than a cluster can hold.

The readings are made up chunk by chunk, where a real program would open a Zarr store. A ufunc, a
generalised ufunc and a reduction kernel each take a Dask array and give one, so no worker ever has
more than a few chunks. It needs `pip install "dask[array,distributed]"`.
"""

from __future__ import annotations

import argparse
import math
import time
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client

import hotloop as hl

WORKERS = 2
HOURS = 24 * 365
STATIONS_PER_CHUNK = 128


@hl.vectorize
def feels_like(celsius: float, humidity: float) -> float:
    vapour = humidity * 6.105 * math.exp(17.27 * celsius / (237.7 + celsius))
    return celsius + 0.33 * vapour - 4.0


@hl.guvectorize(["void(float64[:], int64, float64[:])"], "(hours),()->()")
def hottest_spell(series: Any, hours: int, out: Any) -> None:
    total = series[:hours].sum()
    best = total
    for hour in range(hours, len(series)):
        total += series[hour] - series[hour - hours]
        best = max(best, total)
    out[0] = best / hours


mean = hl.ReductionKernel(
    "T x", "T y", "x", "a + b", "y = a / (_in_ind.size() / _out_ind.size())", "0", "mean"
)


def readings(stations: Any) -> Any:
    """Return a year of hourly temperatures for each station."""
    hours = np.arange(HOURS)
    weather = 12 - 10 * np.cos(2 * np.pi * hours / HOURS) - 4 * np.cos(2 * np.pi * hours / 24)
    return weather + 8 * np.sin(stations)[:, None]


def with_numpy(stations: Any) -> Any:
    celsius = readings(stations)
    felt = celsius + 0.33 * 0.6 * 6.105 * np.exp(17.27 * celsius / (237.7 + celsius)) - 4.0
    return np.lib.stride_tricks.sliding_window_view(felt, 24, axis=1).mean(axis=2).max(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=int, default=512, help="megabytes for each worker")
    parser.add_argument("--times", type=float, default=8, help="the data, in all workers' memory")
    options = parser.parse_args()
    limit = options.memory * 10**6
    stations = da.arange(
        int(options.times * WORKERS * limit / 8 / HOURS), chunks=STATIONS_PER_CHUNK
    )
    celsius = stations.map_blocks(
        readings, new_axis=1, chunks=(stations.chunks[0], HOURS), dtype=float
    )
    print(f"{celsius.nbytes / 1e9:.1f} GB of readings; {WORKERS} workers of {options.memory} MB")

    hottest = hottest_spell(feels_like(celsius, 0.6), 24)
    cluster = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": limit}
    with Client(**cluster, host="127.0.0.1", dashboard_address=None):
        began = time.perf_counter()
        average, first = da.compute(mean(hottest), hottest[:5])
        took = time.perf_counter() - began
    print(f"The hottest day felt like {average:.2f} °C at the average station ({took:.1f} s)")
    np.testing.assert_allclose(first, with_numpy(np.arange(5)))
    print("A sample of stations agrees with NumPy")


if __name__ == "__main__":
    main()
