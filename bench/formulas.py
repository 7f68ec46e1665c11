"""Formulas beside NumPy, numexpr, Numba, JAX and gcc. Every call allocates its result."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

import hotloop as hl
from bench import bandwidth, chart, rivals
from bench.catalogue import FORMULAS, Formula
from bench.measure import describe_machine, duration, mean, race, table, times

#: The size of the chart, and the most elements whose results are compared.
_MILLION = 10**6
_PEERS = ["NumPy", "numexpr", "Numba", "Numba, parallel"]
_RATIOS = ["Faster than their best", "Than JAX", "Fast math: than their best", "Than gcc"]
#: The headings of `cells`.
COLUMNS = ["hotloop", *_PEERS, *_RATIOS]


@dataclass
class _Results:
    """Those of one precision."""

    dtype: Any
    #: By formula, in the order of `_RATIOS`.
    ratios: dict[str, list[float]] = field(default_factory=dict)
    kernels: list[bandwidth.Share] = field(default_factory=list)
    reductions: list[bandwidth.Share] = field(default_factory=list)


def _check(name: str, result: Any, expected: Any) -> None:
    """Rounding differs between libraries, and a chaotic formula magnifies it at a few points."""
    tolerance = 1e4 * np.finfo(expected.dtype).eps
    agrees = np.isclose(result, expected, rtol=tolerance, atol=tolerance)
    if result.dtype != expected.dtype or agrees.mean() < 0.995:
        raise AssertionError(f"{name} gives {result!r}, and NumPy {expected!r}")


def _times(formula: Formula, dtype: Any, count: int) -> dict[str, float]:
    functions = {
        "hotloop": rivals.for_hotloop(formula),
        "NumPy": rivals.for_arrays(formula),
        "numexpr": rivals.for_numexpr(formula, dtype),
        "Numba": rivals.for_numba(formula, dtype, parallel=False),
        "fast": rivals.for_hotloop(formula, fast=True),
        "gcc": rivals.for_gcc(formula, dtype),
    }
    if hl.get_num_threads() > 1:
        functions["Numba, parallel"] = rivals.for_numba(formula, dtype, parallel=True)

    def calls_on(arrays: list[Any]) -> dict[str, Callable[[], Any]]:
        calls = {name: partial(f, *arrays) for name, f in functions.items() if f}
        return {**calls, "JAX": rivals.for_jax(formula, arrays)}

    calls = calls_on(formula.draw(dtype, min(count, _MILLION)))
    results = {name: np.asarray(call()) for name, call in calls.items()}
    for name, result in results.items():
        _check(f"{formula.name} in {name}", result, results["NumPy"])
    del results, result
    if count > _MILLION:
        calls = calls_on(formula.draw(dtype, count))
        calls["JAX"]()  # It compiles for each shape.
    # Where memory sets the pace the rivals are close, and it takes more rounds to tell them apart.
    rounds = 4 if formula.is_compute_bound or count > _MILLION else 16
    return race(calls, rounds=rounds, seconds=0.01, is_warm=True)


def _ratios(took: dict[str, float]) -> list[float]:
    best = min(took[peer] for peer in _PEERS if peer in took)
    exact, fast = took["hotloop"], took["fast"]
    return [best / exact, took["JAX"] / exact, best / fast, took["gcc"] / fast]


def cells(took: dict[str, float]) -> list[str]:
    durations = (duration(took.get(name)) for name in ["hotloop", *_PEERS])
    return [*durations, *map(times, _ratios(took))]


def _rows(formulas: Sequence[Formula], count: int, results: _Results) -> Iterator[list[str]]:
    for formula in formulas:
        took = _times(formula, results.dtype, count)
        results.ratios[formula.name] = _ratios(took)
        yield [formula.name, *cells(took)]


def _bandwidth(formulas: Sequence[Formula], count: int, both: Sequence[_Results]) -> None:
    for results in both:
        memory_bound = (formula for formula in formulas if not formula.is_compute_bound)
        results.kernels += (bandwidth.of_formula(f, results.dtype, count) for f in memory_bound)
        results.reductions += bandwidth.of_reductions(results.dtype, count)

    def speeds(each: bandwidth.Share) -> list[str]:
        return [f"{each.ours / 1e9:.1f}", f"{each.bare / 1e9:.1f}", f"{each.share:.0%}"]

    pairs = zip(*(results.kernels + results.reductions for results in both), strict=True)
    rows = ([single.name, *speeds(single), *speeds(double)] for single, double in pairs)
    header = ["Kernel", "float32", "Bare pass", "Share", "float64", "Bare pass", "Share"]
    table(f"Memory bandwidth in GB/s, {count:,} elements", header, rows)


def _summary(formulas: Sequence[Formula], results: _Results) -> dict[str, str]:
    """Return the figure for each measure."""
    every = list(results.ratios.values())
    heavy = [results.ratios[formula.name] for formula in formulas if formula.is_compute_bound]
    worst = min(results.ratios, key=lambda name: results.ratios[name][0])

    def over(rows: list[list[float]], column: int) -> str:
        return mean(row[column] for row in rows) if rows else "-"

    figures = {
        "Compute-bound formulas, over the best of NumPy, numexpr and Numba": over(heavy, 0),
        "The same with fast math": over(heavy, 2),
        "The worst of all formulas": f"{times(results.ratios[worst][0])} ({worst})",
        "All formulas, over JAX": over(every, 1),
        "All formulas with fast math, over gcc": over(every, 3),
    }
    kinds = {"Memory-bound kernels": results.kernels, "Reductions": results.reductions}
    for kind, shares in kinds.items():
        if shares:
            low, high = (pick(each.share for each in shares) for pick in (min, max))
            figures[f"{kind}, as a share of bandwidth"] = f"{low:.0%} to {high:.0%}"
    return figures


def run(options: Namespace) -> None:
    formulas = [formula for formula in FORMULAS if formula.name in (options.only or [formula.name])]
    count, both = int(options.elements), [_Results(np.float32), _Results(np.float64)]
    for results in both:
        title = f"{count:,} {results.dtype.__name__} elements"
        table(title, ["Formula", *COLUMNS], _rows(formulas, count, results))
    if count >= bandwidth.LEAST_COUNT:
        _bandwidth(formulas, count, both)

    single, double = (_summary(formulas, results) for results in both)
    rows = ([measure, single[measure], double[measure]] for measure in single)
    table("Means and extremes", ["Measure", "float32", "float64"], rows)
    if options.write:
        title = "Speed over the best of NumPy, numexpr and Numba, on a million elements"
        bars = {f.name: [results.ratios[f.name][0] for results in both] for f in formulas}
        ranked = dict(sorted(bars.items(), key=lambda bar: -sum(bar[1])))
        chart.draw("formulas.svg", (title, describe_machine()), ["float32", "float64"], ranked)
