"""Builds one module, and writes it as a loader and a data file."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from hotloop import _hotloop

# The text never varies, so replacing the data file replaces the module in one step.
_FIRST_LINE = b"# Built by hotloop. The module is in the .hotloop file of the same name.\n"
_LOADER = _FIRST_LINE + (
    b"from hotloop._hotloop import cython_load as __hotloop__\n\n__hotloop__(globals())\n"
)
_DATA_MAGIC = b"hotloop"

#: Libraries that are in every process, or whose `.so` file is only a script for the linker.
_ALWAYS_THERE = {"c", "m", "dl", "rt", "pthread", "gomp", "omp", "npymath"}

_Recipe = tuple[str, str, list[str], list[tuple[str, str]], list[list[str]], bool]


@dataclass(frozen=True)
class Options:
    include_dirs: Sequence[Path] = ()
    directives: Mapping[str, str] = field(default_factory=dict)
    tier: str = "optimized"
    libraries: Sequence[str] = ()
    library_dirs: Sequence[Path] = ()


@dataclass(frozen=True)
class Report:
    #: Seconds.
    phases: dict[str, float]
    #: Bytes of machine code.
    functions: dict[str, int]
    #: Bytes.
    tables: dict[str, int]
    #: File, line, and "object" or "gil".
    touches: list[tuple[str, int, str]]


@dataclass(frozen=True)
class Built:
    data: bytes
    dependencies: list[Path]
    report: Report


def _library_names(name: str, folders: Sequence[Path]) -> list[str]:
    """The paths and names under which a library may be found, here or on another machine."""
    file = f"lib{name}.so"
    paths = [os.path.abspath(folder / file) for folder in folders]
    if any(map(os.path.exists, paths)):
        return [*paths, file]
    from ctypes.util import find_library

    # Without its development package, a library has only a name with a version.
    return [*paths, *dict.fromkeys([find_library(name) or file, file])]


def _recipe(source: Path, name: str, options: Options) -> _Recipe:
    folders: list[str | Path] = [*options.include_dirs, source.parent, *sys.path]
    search = list(dict.fromkeys(os.path.abspath(it) for it in folders if os.path.isdir(it or ".")))
    directives = sorted((key, str(value)) for key, value in options.directives.items())
    named = [it for it in options.libraries if it not in _ALWAYS_THERE]
    libraries = [_library_names(it, options.library_dirs) for it in named]
    return name, os.path.abspath(source), search, directives, libraries, options.tier != "baseline"


def build(source: Path, name: str, options: Options) -> Built:
    """Compile `source` as the module `name`, or raise `CompileError`."""
    data, dependencies, report = _hotloop.cython_build(_recipe(source, name, options))
    functions: dict[str, int] = {}
    for symbol, size in report["functions"]:
        # The specialisations of a function differ only in a number at the end.
        function = symbol.rpartition(".")[0]
        functions[function] = functions.get(function, 0) + size
    phases, tables = dict(report["phases"]), dict(report["tables"])
    return Built(data, dependencies, Report(phases, functions, tables, report["touches"]))


def _start_of(path: Path, size: int) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except FileNotFoundError:
        return None


def _replace(path: Path, contents: bytes) -> None:
    temporary = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        temporary.write_bytes(contents)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write(built: Built, folder: Path, stem: str) -> Path:
    """Write the module into `folder`, and return the path of its loader."""
    loader, data = folder / f"{stem}.py", folder / f"{stem}.hotloop"
    for path, start in [(loader, _FIRST_LINE), (data, _DATA_MAGIC)]:
        found = _start_of(path, len(start))
        if found == start:
            # Our loader vouches for the data file beside it, however that is damaged.
            break
        if found is not None:
            raise FileExistsError(f"{path} was not written by hotloop, so it is left alone")
    _replace(data, built.data)
    if _start_of(loader, len(_LOADER) + 1) != _LOADER:
        _replace(loader, _LOADER)
    return loader


def is_current(folder: Path, stem: str, source: Path, name: str, options: Options) -> bool:
    """Whether `build` and `write` would change nothing."""
    try:
        loader, data = ((folder / f"{stem}{it}").read_bytes() for it in (".py", ".hotloop"))
    except OSError:
        return False
    return loader == _LOADER and _hotloop.cython_is_current(data, _recipe(source, name, options))


def execute(data: bytes, module: ModuleType) -> None:
    """Run a built module's top level in `module`."""
    _hotloop.cython_execute(data, module.__dict__)
