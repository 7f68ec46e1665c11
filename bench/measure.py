"""Timing and tables.

Machines are noisy, so rivals take turns and each keeps its best round: a disturbance then costs
them alike, and only ratios within one row mean much.
"""

from __future__ import annotations

import os
import platform
import statistics
import subprocess
import sys
import textwrap
import time
import timeit
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any

#: Between rivals, so that one's spinning threads have gone to sleep before the next starts.
_SETTLE_SECONDS = 0.02
#: A call this long averages out disturbances by itself, so it keeps the better of its first two.
_LONG_SECONDS = 0.3


def describe_machine() -> str:
    from hotloop import _hotloop, get_num_threads

    (model, isa, _), threads = _hotloop.describe_cpu(), get_num_threads()
    names = ["numpy", "numexpr", "numba", "jax", "pythran", "cython"]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    return (
        f"{model}, {threads} thread{'s' * (threads > 1)}, {isa}; "
        f"Python {platform.python_version()}, {versions}"
    )


def race(
    rivals: Mapping[str, Callable[[], object] | str],
    names: dict[str, Any] | None = None,
    rounds: int = 7,
    seconds: float = 0.02,
    settle: float = _SETTLE_SECONDS,
    is_warm: bool = False,
) -> dict[str, float]:
    """Return the seconds that one call of each takes. A string is a statement over `names`.

    With `is_warm`, nothing is left to compile, and a long call is made only once.
    """
    timers = {name: timeit.Timer(call, globals=names) for name, call in rivals.items()}
    counts, best = {}, dict.fromkeys(timers, float("inf"))
    for name, timer in timers.items():
        first, count = timer.timeit(1), 1
        if is_warm and first > _LONG_SECONDS:
            best[name] = first
            continue
        while (took := timer.timeit(count)) < seconds / 4:
            count *= 4
        if min(first, took / count) > _LONG_SECONDS:
            best[name] = min(first, took)
        else:
            counts[name] = max(1, round(count * seconds / took))
    for _ in range(rounds):
        for name, count in counts.items():
            time.sleep(settle)
            best[name] = min(best[name], timers[name].timeit(count) / count)
    return best


def in_process(script: str, **variables: str) -> list[float]:
    """Return the numbers that a script prints in a new interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    return [float(word) for word in output.split()]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    scale, unit = next(
        pair
        for pair in [(1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")]
        if seconds * pair[0] >= 1 or pair[1] == "ns"
    )
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"


def mean(ratios: Iterable[float]) -> str:
    return times(statistics.geometric_mean(ratios))


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [_line(self.header), "|" + "---|" * len(self.header), *map(_line, self.rows)]
        return (f"### {self.title}\n\n" if self.title else "") + "\n".join(lines) + "\n"


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


#: Every table that has been printed.
PRINTED: list[Table] = []


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it has been measured."""
    PRINTED.append(printed := Table(title, header, []))
    print(f"\n{printed}", end="")
    for row in rows:
        printed.rows.append([*map(str, row)])
        print(_line(printed.rows[-1]), flush=True)
