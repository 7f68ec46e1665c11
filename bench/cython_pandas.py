"""pandas' hash tables, group-bys and parsers, built by its meson files. `MODULES` picks some."""

from __future__ import annotations

import functools
import shutil
from pathlib import Path

from bench import shipped
from conformance import packages
from conformance.cython_projects import PANDAS, Build

_SETUP = """
import io, numpy as np, pandas as pd
from pandas._libs import hashtable
random, count = np.random.default_rng(0), 200_000
few, many = random.integers(0, 1000, count), random.integers(0, 2**40, count)
reals = random.normal(size=count)
words = np.array([f"word{it}" for it in few], object)
positions = hashtable.Int64HashTable(count)
positions.map_locations(many)
groups = pd.DataFrame({"x": reals, "y": few * 0.5}).groupby(few)
groups.sum()
def text(column):
    return pd.DataFrame({"a": column, "b": column[::-1]})[:50_000].to_csv(index=False).encode()
integers, floats, strings = map(text, [many, reals, words])
def read(data, **options): return pd.read_csv(io.BytesIO(data), **options)
"""
_CASES = {
    "hashtable": {
        "`unique`, few integers": "pd.unique(few)",
        "`unique`, floats": "pd.unique(reals)",
        "`factorize`, integers": "pd.factorize(many)",
        "`factorize`, strings": "pd.factorize(words)",
        "`lookup`": "positions.lookup(many)",
        "`isin`": "hashtable.ismember(many, few)",
        "`duplicated`": "hashtable.duplicated(few)",
        "`value_counts`": "hashtable.value_count(few, True)",
        "`value_counts`, objects": "hashtable.value_count(words, True)",
    },
    "groupby": {
        f"Group-by `{name}`": f"groups.{name}()"
        for name in ["sum", "mean", "var", "max", "first", "cumsum", "median"]
    },
    "parsers": {
        "`read_csv`, integers": "read(integers)",
        "`read_csv`, floats": "read(floats)",
        "`read_csv`, strings": "read(strings, dtype=object)",
        "`read_csv`, categories": "read(strings, dtype='category')",
    },
}


def run() -> None:
    names, wheel = shipped.chosen(_CASES), packages.wheel(PANDAS, [PANDAS])
    build = Build(packages.sdist(PANDAS), packages.linked_copy(wheel, "bench"), "optimized")
    cases = {label: it for name in names for label, it in _CASES[name].items()}
    replace = functools.partial(_with_modules, build, build.set_up_meson(), wheel, names)
    needs = packages.wheel("pandas-needs", ["python-dateutil", "six"])
    setup = f"import sys; sys.path.append({str(needs)!r})\n{_SETUP}"
    shipped.compare(PANDAS.replace("==", " "), wheel, replace, setup, cases)


def _with_modules(build: Build, folder: Path, wheel: Path, names: list[str], suffix: str) -> Path:
    site = packages.linked_copy(wheel, suffix)
    for name in names:
        (binary,) = site.glob(f"pandas/_libs/{name}.*.so")
        target = binary.relative_to(site)
        # Ninja does not know that clang decides what this file is.
        (folder / f"{target}.p/{name}.pyx.c").unlink(missing_ok=True)
        build.run("ninja", "-C", folder, target)
        binary.unlink()
        shutil.copy(folder / target, binary)
    return site
