"""Measures the weights of the loop optimiser's cost model, and prints them beside those in use.

They are the fields of `Costs` in `crates/ir/src/target`, in thirds of a cycle. Each is the
difference between two loops that hotloop compiles. Run it on an idle machine, and set `HOTLOOP_ISA`
to measure another instruction set.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

import re
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import hotloop as hl

TARGETS = Path(__file__).resolve().parent.parent / "crates/ir/src/target/x86_64.rs"
STEPS = 200_000
#: Few enough for the first cache, with their outputs.
ITEMS = 512
#: How often a kernel repeats its operation for each element.
REPEATS = 400


def seconds(function, *arguments):
    function.optimize()(*arguments)
    times = []
    for _ in range(15):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


@hl.njit
def integer_chain(x, a, steps):
    for _ in range(steps):
        x = (x + a) ^ steps
    return x


@hl.njit
def float_chain(x, a, steps):
    for _ in range(steps):
        x = x * a + a
    return x


@hl.njit(error_model="numpy")
def division_chain(x, a, steps):
    for _ in range(steps):
        x = a / x
    return x


@hl.njit
def branches(flags, counts, totals):
    for flag in flags:
        if flag:
            counts[flag] += 1
        else:
            totals[flag] = 0.5


@hl.njit
def walk(items, stride):
    """Reads the first of every `stride` items, then the ninth, and so on: one from each line."""
    x = 0
    for first in range(0, stride, 8):
        for at in range(first, len(items), stride):
            x = (x + items[at]) ^ first
    return x


def kernel_seconds(step, dtype="int64", table=None):
    """The time of one step for one element, in a kernel, which always runs in lanes."""
    code = f"T x = a; for (int k = 0; k < {REPEATS}; k++) {{ {step}; }} y = x;"
    kernel = hl.ElementwiseKernel("T a, T b, raw T table", "T y", code, "step")
    a = np.arange(ITEMS).astype(dtype)
    return seconds(kernel, a, a[::-1].copy(), a if table is None else table) / ITEMS / REPEATS


def measure() -> Iterator[tuple[str, float]]:
    """Each weight in seconds. An operation on integers takes one cycle."""
    yield "integer_latency", seconds(integer_chain, 1, 3, STEPS) / STEPS / 2
    yield "float_latency", seconds(float_chain, 1.0, 0.5, STEPS) / STEPS / 2
    yield "division_latency", seconds(division_chain, 1.7, 2.3, STEPS) / STEPS

    flags, outputs = (
        np.random.default_rng(0).integers(2, size=STEPS),
        (np.zeros(2, int), np.zeros(2)),
    )
    random, regular = (seconds(branches, it, *outputs) for it in (flags, np.arange(STEPS) % 2))
    yield "unpredictable_branch", (random - regular) / STEPS

    items = np.ones(1 << 19, int)
    across, along = (seconds(walk, items, stride) for stride in (1000, 1))
    yield "distant_line", (8 * across - along) / len(items)

    table, plain = np.arange(8 * ITEMS), kernel_seconds("x = (x ^ k) + b")
    yield "strided_lane", kernel_seconds("x += table[7 * i + k]", table=table) - plain
    yield "gathered_lane", kernel_seconds("x += table[(b ^ k) & 511]", table=table) - plain

    explained = str(hl.ElementwiseKernel("T a", "T y", "y = a * a", "square").explain(np.ones(9)))
    lanes = int(re.findall(r"(\d+) lanes", explained)[0])
    yield "long_multiplication", lanes * (kernel_seconds("x ^= (b + k) * a") - plain)
    yield "long_arithmetic_shift", lanes * (kernel_seconds("x += (b ^ k) >> 3") - plain)
    yield "float_to_long", lanes * (kernel_seconds("x += (long long)((double)b * k)") - plain)
    yield "long_to_float", lanes * (kernel_seconds("x += (T)((long long)b ^ k)", "float64") - plain)


def main() -> None:
    in_use = dict(reversed(re.findall(r"(\w+): (\d+\.\d+),", TARGETS.read_text())))
    with hl.num_threads(1):
        weights = dict(measure())
    third = weights["integer_latency"] / 3
    print(f"A cycle takes {3e9 * third:.2f} ns.\n\n{'Weight':24}{'Measured':>9}{'In use':>9}")
    for name, weight in weights.items():
        print(f"{name:24}{weight / third:9.1f}{in_use[name]:>9}")


if __name__ == "__main__":
    main()
