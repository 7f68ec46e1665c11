"""The text of ``hotloop build --report``."""

from __future__ import annotations

import linecache
from collections.abc import Mapping

from hotloop._cython.module import Built

_NEEDS = {"object": "objects", "gil": "GIL"}


def describe(built: Built) -> str:
    report = built.report
    milliseconds = {phase: f"{seconds * 1e3:.1f} ms" for phase, seconds in report.phases.items()}
    lines: dict[tuple[str, int], set[str]] = {}
    for file, line, need in report.python_uses:
        lines.setdefault((file, line), set()).add(_NEEDS[need])
    uses = [
        f"  {file}:{line}: {', '.join(sorted(what))}: {linecache.getline(file, line).strip()}"
        for (file, line), what in sorted(lines.items())
    ]
    sections = {
        "Time per phase": _columns(milliseconds),
        "Bytes per function": _largest_first(report.functions),
        f"Bytes per table, of {len(built.data):,} in the data file": _largest_first(report.tables),
        "Nests": [f"  {file}:{line}: {text}" for file, line, text in dict.fromkeys(report.nests)],
        "Innermost loops that stay out of vector lanes": [
            f"  {file}:{line}: {reason}" for file, line, reason in sorted(set(report.scalar_loops))
        ],
        "Lines of typed functions that touch Python objects or the GIL": uses,
    }
    return "\n".join("\n".join([title, *(rows or ["  none"])]) for title, rows in sections.items())


def _largest_first(sizes: Mapping[str, int]) -> list[str]:
    ordered = sorted(sizes.items(), key=lambda item: -item[1])
    return _columns({name: f"{size:,}" for name, size in ordered})


def _columns(rows: Mapping[str, str]) -> list[str]:
    return [f"  {amount:>10}  {name}" for name, amount in rows.items()]
