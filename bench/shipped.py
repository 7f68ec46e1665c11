"""Times a project's operations with its shipped binaries, and with hotloop's in their place."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from unittest import mock

from bench.measure import duration, in_process, mean, table, times
from hotloop._cython.shim.inlining import find_clang

_ROUNDS = 3
_SCRIPT = """
import timeit, zlib
{setup}
for statement in {statements!r}:
    timer, count = timeit.Timer(statement, globals=globals()), 1
    while timer.timeit(count) < 0.005:
        count *= 4
    print(min(timer.repeat(5, count)) / count, zlib.crc32(repr(eval(statement)).encode()))
"""


def chosen(modules: Mapping[str, object]) -> list[str]:
    """The modules that `MODULES` names, or else all."""
    names = os.environ.get("MODULES", "").split() or list(modules)
    if unknown := set(names) - set(modules):
        raise SystemExit(f"MODULES can name only {', '.join(modules)}, and not {min(unknown)}")
    return names


@contextlib.contextmanager
def _clang(is_used: bool) -> Iterator[None]:
    with mock.patch.dict(os.environ, {} if is_used else {"HOTLOOP_CLANG": "off"}):
        yield


def compare(
    title: str, shipped: Path, build: Callable[[str], Path], setup: str, cases: Mapping[str, str]
) -> None:
    """`build` gives a copy of the folder `shipped` under a suffix, with hotloop's modules in it."""
    sites = {"Shipped": shipped}
    for name, has_clang in {"With clang": True, "Without": False}.items():
        if not has_clang or find_clang():
            with _clang(has_clang):
                sites[name] = build("inlined" if has_clang else "called")
    script = _SCRIPT.format(setup=setup, statements=list(cases.values()))
    best = {name: [float("inf")] * len(cases) for name in sites}
    results = set()
    for _ in range(_ROUNDS):
        for name, site in sites.items():
            numbers = in_process(script, PYTHONPATH=str(site))
            best[name] = [*map(min, best[name], numbers[::2])]
            results.add(tuple(numbers[1::2]))
    assert len(results) == 1, "the builds give different results"
    theirs = best.pop("Shipped")
    ratios = [[a / b for a, b in zip(ours, theirs, strict=True)] for ours in best.values()]
    rows = [
        [case, duration(seconds), *map(times, row)]
        for case, seconds, *row in zip(cases, theirs, *ratios, strict=True)
    ]
    rows.append(["Geometric mean", "", *map(mean, ratios)])
    table(f"{title}: hotloop's time over the shipped binaries'", ["Operation", *sites], rows)
