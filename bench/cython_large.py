"""The builds that keep Cython and gcc busy for minutes. `UNITS` sets the generated one's size."""

from __future__ import annotations

import importlib.util
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.cython import build_tables
from bench.cython_builds import BUILDERS, against_cython, build, megabytes, time_import
from bench.measure import duration, table, times

# The package imports the module by its name, and finds the build first.
_IMPORT = """
import time
import hotloop, Cython.Compiler
Cython.Compiler.__path__.insert(0, {folder!r})
import Cython.Compiler.Nodes, Cython.Compiler.PyrexTypes
start = time.perf_counter()
from Cython.Compiler import ExprNodes
print(time.perf_counter() - start)
assert ExprNodes.__file__.startswith({folder!r}) and ExprNodes.NameNode(None, name="x").is_name
"""


def _rows(source: Path, folder: Path) -> Iterator[list[str]]:
    builds = {builder: build(builder, source, folder) for builder in BUILDERS}
    for name, built, sooner in against_cython(builds):
        (importing,) = time_import(_IMPORT, built)
        sizes = map(megabytes, [built.memory, built.size])
        yield [name, duration(built.seconds), times(sooner), *sizes, duration(importing)]


def run() -> None:
    build_tables(int(os.environ.get("UNITS", "250")))
    spec = importlib.util.find_spec("Cython.Compiler.ExprNodes")
    assert spec is not None
    source = Path(str(spec.origin)).with_name("ExprNodes.py")
    lines = source.read_bytes().count(b"\n")
    with tempfile.TemporaryDirectory() as folder:
        table(
            f"Building Cython's own ExprNodes.py, {lines:,} lines",
            ["Builder", "CPU time", "Sooner", "Memory", "Output", "Import"],
            _rows(source, Path(folder)),
        )
