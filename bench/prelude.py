"""NumPy's functions on a million elements, compiled and as NumPy runs them, for each dtype."""

from __future__ import annotations

import argparse
import linecache
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import hotloop as hl
from bench.measure import mean, race, table, times

_DTYPES = {"d": np.float64, "f": np.float32, "l": np.int64, "i": np.int32, "B": np.uint8}

#: By the codes of the dtypes that they take. `a` and `b` are vectors, `m` is a square matrix,
#: `mask` picks a third of `a`, `k` has places in it, and `edges` are a hundred sorted values.
CALLS = {
    "dfliB": """
        a.sum(); m.sum(0); m.sum(1); a.mean(); a.var(); m.std(0); a.prod(); a.cumsum(); m.cumsum(0)
        a.max(); m.max(0); m.min(1); a.argmin(); m.argmax(0); m.argmax(1); np.ptp(a)
        a.all(); (a > 200).any(); (m > 200).any(0); np.count_nonzero(a); np.array_equal(a, a[:])
        np.sort(a); np.sort(m); np.argsort(a); np.partition(a, 1000); np.argpartition(a, 1000)
        np.median(a); np.percentile(a, 30); np.unique(a); np.isin(a, edges)
        np.searchsorted(edges, a); np.digitize(a, edges); np.histogram(a, 50)
        a[k]; a[mask]; np.take(m, k[:1000] % 1000, 1); np.nonzero(mask); np.where(mask, a, b)
        a.copy(); a.astype(np.float32); m.T.copy(); a[::-1].copy(); np.zeros_like(a)
        np.concatenate((a, b)); np.stack((a, b), 1); np.tile(a, 2); np.repeat(a, 2)
        np.roll(m, 3, 1)
        np.tril(m); np.diff(a); np.outer(a[:1000], b[:1000]); np.dot(a, b); np.convolve(a, b[:9])
        a + b; a / b; a // b; a % b; a**2; a > b; np.abs(a); np.maximum(a, b); np.clip(a, 9, 99)
    """,
    "df": """
        np.nansum(a); np.nanmean(a); np.nanmax(a); np.nanmin(m, 1); np.nanargmax(a); np.nanstd(a)
        np.linalg.norm(a); np.linalg.norm(m, axis=1); m @ a[:1000]; m[:300] @ m; np.cov(m[:300])
        np.einsum('ij,ij->i', m, m); np.interp(a, edges, edges); np.gradient(a); np.trapezoid(a)
        np.polyval(edges[:5], a); np.isclose(a, b); np.nan_to_num(a); np.round(a, 2); np.floor(a)
        np.sqrt(a); np.exp(-a); np.log(a); np.sin(a); np.tanh(a); np.arctan2(a, b); a**1.5
    """,
    "liB": "np.bincount(a); a & b; a >> 2; np.gcd(a, b)",
    "d": "np.arange(len(a)); np.linspace(0, 1, len(a)); np.eye(1000); np.fft.rfft(a[:2**19])",
}


def _function(call: str) -> Callable[..., Any]:
    source, file = f"lambda a, b, m, mask, k, edges: {call}\n", f"<{call}>"
    linecache.cache[file] = (0, None, [source], file)
    return eval(compile(source, file, "eval"), {"np": np})  # type: ignore[no-any-return]


def _arguments(dtype: Any) -> tuple[Any, ...]:
    rng, size = np.random.default_rng(0), 10**6
    top = 10**6 if dtype in (np.int64, np.int32) else 199
    a, b = (1 + top * rng.random((2, size))).astype(dtype)
    places = rng.integers(0, size, size)
    return a, b, a.reshape(1000, -1), rng.random(size) < 1 / 3, places, np.sort(a[:100])


def _speeds(wanted: list[str] | None) -> Iterator[list[str]]:
    arguments = {code: _arguments(dtype) for code, dtype in _DTYPES.items()}
    ratios: dict[str, list[float]] = {code: [] for code in _DTYPES}
    for codes, calls in CALLS.items():
        for call in filter(None, map(str.strip, re.split("[;\n]", calls))):
            if wanted and not set(wanted) & set(re.findall(r"\w+", call)):
                continue
            function = _function(call)
            rivals: dict[str, Any] = {"hotloop": hl.njit(function).optimize(), "numpy": function}
            for code in codes:
                each = {name: partial(it, *arguments[code]) for name, it in rivals.items()}
                best = race(each, rounds=3, seconds=0.004, settle=0)
                ratios[code].append(best["numpy"] / best["hotloop"])
            yield [f"`{call}`", *(times(ratios[it][-1]) if it in codes else "-" for it in _DTYPES)]
    yield ["Mean", *(mean(own) if own else "-" for own in ratios.values())]


def run(options: argparse.Namespace) -> None:
    header = ["Call", *(dtype.__name__ for dtype in _DTYPES.values())]
    with np.errstate(all="ignore"):
        table("NumPy's functions: speed over NumPy's own", header, _speeds(options.program))
