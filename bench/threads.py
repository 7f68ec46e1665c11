"""What the pool costs and gains: the default against one thread, and its wake-up against OpenMP."""

from __future__ import annotations

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import hotloop as hl
from bench.measure import duration, table, times

_OPERATIONS = {"copy and add": "y = x + 1", "math": "y = exp(-x) * sin(x) + log(x)"}

#: Long enough for the workers to fall asleep between calls.
_PAUSE_SECONDS = 300e-6

_OPENMP = r"""
#include <omp.h>
#include <stdio.h>
int main(void) {
    for (int round = 0; round < 200; round++) {
        double start = omp_get_wtime();
        for (int call = 0; call < 1000; call++) {
            #pragma omp parallel for
            for (int task = 0; task < omp_get_max_threads(); task++) __asm__ volatile("");
        }
        printf("%g\n", (omp_get_wtime() - start) / 1000);
    }
}
"""


def _typical(call: Callable[[], object], calls: int, pause: float) -> float:
    """Return the median time of a call."""
    took = []
    for _ in range(calls):
        resume = time.perf_counter() + pause
        while (start := time.perf_counter()) < resume:
            pass
        call()
        took.append(time.perf_counter() - start)
    return float(np.median(took))


def _gain(call: Callable[[], object], calls: int, pause: float) -> str:
    best = {1: float("inf"), hl.get_num_threads(): float("inf")}
    for _ in range(7):
        for threads in best:
            with hl.num_threads(threads):
                best[threads] = min(best[threads], _typical(call, calls, pause))
    return times(best[1] / best[hl.get_num_threads()])


def _scaling() -> Iterator[list[str]]:
    kernels = [hl.ElementwiseKernel("T x", "T y", code).optimize() for code in _OPERATIONS.values()]
    for count in [100, 1000, 10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6, 10**7]:
        x, y = np.linspace(1, 2, count), np.empty(count)
        calls = min(100, 5 * 10**7 // count)
        gains = (
            _gain(partial(k, x, y), calls, pause) for k in kernels for pause in (0, _PAUSE_SECONDS)
        )
        yield [f"{count:,}", *gains]


def _wake() -> list[str]:
    example = "cargo run --quiet --release -p hotloop-rt --example wake"
    rows = dict(line.partition(":")[::2] for line in subprocess.getoutput(example).splitlines())
    ours = float(rows["spinning pool, every thread joins"]) * 1e-9
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "openmp")
        subprocess.run(
            ["gcc", "-O2", "-fopenmp", "-xc", "-", "-o", program],
            input=_OPENMP,
            text=True,
            check=True,
        )
        theirs = float(np.median([float(x) for x in subprocess.check_output(program).split()]))
    floor = float(rows.get("a word to another core and back", 0)) * 1e-9
    return [duration(ours), duration(theirs), times(theirs / ours), duration(floor or None)]


def run() -> None:
    header = [f"{name}, {pace}" for name in _OPERATIONS for pace in ("back to back", "pool asleep")]
    table("Speed of the default over one thread (float64)", ["Elements", *header], _scaling())
    table(
        "An empty parallel call on a spinning pool",
        ["hotloop", "gcc's OpenMP", "Faster", "A word to another core and back"],
        [_wake()],
    )
