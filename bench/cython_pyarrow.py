"""PyArrow's conversions and small operations, with hotloop's build of `pyarrow.lib`."""

from __future__ import annotations

import os
from pathlib import Path
from unittest import mock

from bench import shipped
from conformance import packages, pyarrow_modules

_SETUP = """
import numpy as np, pyarrow as pa
random, count = np.random.default_rng(0), 10_000
reals = random.normal(size=count)
integers = random.integers(0, 1000, count).tolist()
words = [f"word{it}" for it in integers]
rows = [{"number": a, "word": b} for a, b in zip(integers[:1000], words)]
numbers, strings, records = map(pa.array, [integers, words, rows])
lists = pa.array([integers[at : at + 5] for at in range(1000)])
table = pa.table({"number": numbers, "word": strings})
"""
_CASES = {
    "From a list of integers": "pa.array(integers).null_count",
    "From a list of strings": "pa.array(words).null_count",
    "From NumPy": "pa.array(reals).null_count",
    "Rows to a table": "pa.Table.from_pylist(rows).num_rows",
    "Integers to a list": "numbers.to_pylist()",
    "Strings to a list": "strings.to_pylist()",
    "Structs to a list": "records.to_pylist()",
    "Lists to a list": "lists.to_pylist()",
    "A table to a dict": "table.to_pydict()",
    "To NumPy": "numbers.to_numpy()",
    "One element": "numbers[5].as_py()",
    "A slice": "len(numbers[5:50])",
    "A schema": "pa.schema([('a', pa.int32()), ('b', pa.string())]).names",
}


def _with_lib(suffix: str) -> Path:
    site = packages.linked_copy(pyarrow_modules.wheel(), suffix)
    assert not pyarrow_modules.build(site, ["lib"], "optimized")
    return site


def run() -> None:
    title = pyarrow_modules.PYARROW.replace("==", " ")
    # The wrappers of C++ are not inlined, so a build with clang would be the same.
    with mock.patch.dict(os.environ, HOTLOOP_CLANG="off"):
        shipped.compare(title, pyarrow_modules.wheel(), _with_lib, _SETUP, _CASES)
