"""Builds python-flint from nothing, and after an edit. `BUILDERS` and `MODULES` pick parts."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from bench import shipped
from bench.cython_builds import measure
from bench.measure import duration, in_process, table, times
from conformance import packages
from conformance.cython_projects import FLINT, LIBRARIES
from hotloop._cython.shim.inlining import find_clang

#: The tier of each of hotloop's builders, and whether clang is hidden from it.
_BUILDERS = {
    "Cython": None,
    "baseline": ("baseline", True),
    "optimized": ("optimized", True),
    "clang": ("optimized", False),
}
_IMPORT = (
    "import time; start = time.perf_counter(); import flint; print(time.perf_counter() - start)"
)

Command = list[str | Path]


def _commands(builder: str, sources: list[Path]) -> list[Command]:
    """Each builds in place."""
    prefix = packages.conda(LIBRARIES)
    libraries = [f"-I{prefix / 'include'}", f"-L{prefix / 'lib'}", "-lflint", "-lmpfr", "-lgmp"]
    if settings := _BUILDERS[builder]:
        command = [sys.executable, "-m", "hotloop", "build", "-Xembedsignature=True", *libraries]
        return [[*command, f"--tier={settings[0]}", *sources]]
    cython = [sys.executable, "-m", "cython", "-3", "-Xembedsignature=True"]
    gcc = ["gcc", "-O2", "-w", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    libraries.append(f"-Wl,-rpath,{prefix / 'lib'}")
    commands: list[Command] = []
    for it in sources:
        commands.append([*cython, it])
        commands.append([*gcc, it.with_suffix(".c"), *libraries, "-o", it.with_suffix(".so")])
    return commands


def _measure(
    builder: str, modules: list[Path], scratch: Path, is_whole: bool
) -> list[float | None]:
    """The CPU time of all modules, the time of the largest after an edit, and that of an import."""
    sources = [scratch / it for it in modules]
    whole, _ = measure(*_commands(builder, sources))
    largest = max(sources, key=lambda it: it.stat().st_size)
    text = largest.read_text()
    # The last statement of the file gets another before it.
    start = text.rindex("\n        return ")
    largest.write_text(f"{text[:start]}\n        assert self is not NotImplemented{text[start:]}")
    began = time.perf_counter()
    for command in _commands(builder, [largest]):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    edit = time.perf_counter() - began
    return [whole, edit, in_process(_IMPORT, PYTHONPATH=str(scratch))[0] if is_whole else None]


def _rows(source: Path, modules: list[Path], is_whole: bool) -> Iterator[list[str]]:
    theirs = None
    for builder in os.environ.get("BUILDERS", "").split() or _BUILDERS:
        if builder == "clang" and not find_clang():
            continue
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ):
            shutil.copytree(source / "flint", Path(folder, "flint"))
            os.environ["HOTLOOP_CACHE_DIR"] = os.path.join(folder, "cache")
            if (_BUILDERS[builder] or (None, False))[1]:
                os.environ["HOTLOOP_CLANG"] = "off"
            whole, *others = _measure(builder, modules, Path(folder), is_whole)
        theirs = whole if builder == "Cython" else theirs
        sooner = times(theirs / whole) if theirs and whole else "-"
        yield [builder, duration(whole), sooner, *map(duration, others)]


def run() -> None:
    source = packages.sdist(FLINT) / "src"
    every = {it.stem: it.relative_to(source) for it in sorted(source.rglob("*.pyx"))}
    modules = [every[name] for name in shipped.chosen(every)]
    table(
        f"Building {len(modules)} of the {len(every)} modules of {FLINT.replace('==', ' ')}",
        ["Builder", "CPU time from nothing", "Sooner", "Largest module after an edit", "Import"],
        _rows(source, modules, len(modules) == len(every)),
    )
