"""Puts the results of one run into the manual: between the markers of the page of benchmarks."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.measure import Table

DOCS = Path(__file__).resolve().parents[1] / "docs"

#: The summary's rows: what is compared, and then the suite, and how the title, the row and the
#: column of its figure start.
_SUMMARY = {
    "Import and first result of a function, over Numba": ("functions", "Import", "Mean", "Sooner"),
    "A warm call of a function, over Numba": ("functions", "A warm", "", "Faster"),
    "A warm call of a ufunc, over NumPy": ("launch", "A warm", "ufunc", "Faster"),
    "Varied functions, over Numba": ("functions", "Functions", "Mean of", "Faster"),
    "Functions of mostly math, over Numba": ("functions", "Functions", "Mean where", "Faster"),
    "Textbook loop nests, over Numba": ("nests", "Loop nests", "Mean", "Faster"),
    "Whole-array programs, over NumPy": ("arrays", "Whole", "Mean where", "Over NumPy"),
    "Whole-array programs, over Pythran": ("arrays", "Whole", "Mean where", "Over Pythran"),
    "Compute-bound formulas in float64, over the best of NumPy, numexpr and Numba": (
        "formulas",
        "Means",
        "Compute-bound",
        "float64",
    ),
    "An optimized build of a module, over Cython": ("cython", "Building a", "hotloop, o", "Sooner"),
    "A baseline build of a module, over Cython": ("cython", "Building a", "hotloop, b", "Sooner"),
}


def _figure(tables: Sequence[Table], title: str, row: str, column: str) -> str:
    table = next(it for it in tables if it.title.startswith(title))
    position = next(at for at, name in enumerate(table.header) if name.startswith(column))
    return next(it for it in table.rows if it[0].startswith(row))[position]


def write(machine: str, results: Mapping[str, Sequence[Table]]) -> None:
    """Replace the machine, the summary and the tables of each suite."""
    rows = [[what, _figure(results[suite], *place)] for what, (suite, *place) in _SUMMARY.items()]
    parts = {suite: "\n".join(map(str, tables)) for suite, tables in results.items()}
    parts["summary"] = str(Table("", ["Speed of hotloop", "Ratio"], rows))
    parts["machine"] = f"{machine}.\n"
    page = DOCS / "benchmarks.md"
    text = re.sub(
        r"(<!-- (\w+): begin -->\n).*?(?=<!-- \2: end -->)",
        lambda found: f"{found[1]}\n{parts[found[2]]}\n",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    page.write_text(text, encoding="utf-8")
