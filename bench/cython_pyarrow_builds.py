"""Builds `pyarrow.lib` from nothing, and after edits. `BUILDERS` picks among the builders."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from bench.cython_builds import BUILDERS, measure, megabytes
from bench.measure import duration, table, times
from conformance import packages, pyarrow_modules

Command = list[str | Path]

_EDITED = "pyarrow/memory.pxi"
_STATEMENT = "        return self.pool.bytes_allocated()\n"
#: What each edit puts before that statement. The second calls a method that no other code does.
_EDITS = ["assert self is not NotImplemented", "c_string(b'unused').shrink_to_fit()"]
_IMPORT = "import pyarrow; assert pyarrow.default_memory_pool().bytes_allocated() >= 0"


class _Figures(NamedTuple):
    #: CPU time.
    from_nothing: float
    memory: int
    #: From each edit until a new process has imported the package.
    after_edits: list[float]


def _commands(builder: str, site: Path) -> list[Command]:
    """Each runs in `site`, and builds in place."""
    if builder != "Cython":
        return [[*pyarrow_modules.command(site, ["lib"], builder)]]
    source, translated = "pyarrow/lib.pyx", "pyarrow/lib.cpp"
    directives = "-Xembedsignature=True,show_performance_hints=False"
    folders = ["pyarrow/include", sysconfig.get_path("include"), np.get_include()]
    flags = ["-O2", "-fwrapv", "-DNDEBUG", "-w", "-std=c++20", "-shared", "-fPIC"]
    flags += [f"-I{it}" for it in folders]
    linking: Command = ["-Wl,--as-needed,-rpath,$ORIGIN", *pyarrow_modules.libraries(site)]
    return [
        [sys.executable, "-m", "cython", "-3", "--cplus", directives, source],
        ["g++", *flags, translated, *linking, "-o", "pyarrow/lib.so"],
    ]


def _after_edit(commands: list[Command], statement: str) -> float:
    text = (path := Path(_EDITED)).read_text()
    assert _STATEMENT in text
    # The file is a link to the wheel's.
    path.unlink()
    path.write_text(text.replace(_STATEMENT, f"        {statement}\n{_STATEMENT}", 1))
    start = time.perf_counter()
    for command in commands:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    subprocess.run([sys.executable, "-c", _IMPORT], check=True)
    return time.perf_counter() - start


def _measure(builder: str) -> _Figures:
    site = packages.linked_copy(pyarrow_modules.wheel(), "bench")
    pyarrow_modules.binaries(site)["lib"].unlink()
    commands = _commands(builder, site)
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, HOTLOOP_CACHE_DIR=cache),
        contextlib.chdir(site),
    ):
        seconds, memory = measure(*commands)
        if builder == "Cython":
            # It does the same work after any edit.
            return _Figures(seconds, memory, [_after_edit(commands, _EDITS[0])] * len(_EDITS))
        return _Figures(seconds, memory, [_after_edit(commands, it) for it in _EDITS])


def _rows() -> Iterator[list[str]]:
    theirs = None
    for builder in os.environ.get("BUILDERS", "").split() or BUILDERS:
        figures = _measure(builder)
        spans = [figures.from_nothing, *figures.after_edits]
        theirs = spans if builder == "Cython" else theirs
        row = [builder, megabytes(figures.memory)]
        for at, seconds in enumerate(spans):
            row += [duration(seconds), times(theirs[at] / seconds) if theirs else "-"]
        yield row


def run() -> None:
    spans = ["CPU time from nothing", "Importable after an edit", "With a new C++ method"]
    table(
        f"Building `pyarrow.lib` of {pyarrow_modules.PYARROW.replace('==', ' ')}",
        ["Builder", "Memory", *(it for span in spans for it in (span, "Sooner"))],
        _rows(),
    )
