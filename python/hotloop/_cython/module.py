"""Builds one module, and writes it as a loader and a data file."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from hotloop import CompileError, _hotloop
from hotloop._cython.options import Options as Options
from hotloop._cython.options import declaration_files, path_from, places_of

if TYPE_CHECKING:
    from hotloop._cython.shim.builder import Builder

# The text never varies, so replacing the data file replaces the module in one step.
_FIRST_LINE = b"# Built by hotloop. The module is in the .hotloop file of the same name.\n"
_LOADER = _FIRST_LINE + (
    b"from hotloop._hotloop import cython_load as __hotloop__\n\n__hotloop__(globals())\n"
)
_DATA_MAGIC = b"hotloop"

#: Libraries that are in every process, or whose `.so` file is only a script for the linker.
_ALWAYS_THERE = {"c", "m", "dl", "rt", "pthread", "gomp", "omp", "npymath"}
#: In Cython's build these change the module's own types, which have the platform's layout here.
_LAYOUT_FLAGS = {"-funsigned-char", "-fno-signed-char", "-fpack-struct"}


@dataclass(frozen=True)
class Report:
    #: Seconds.
    phases: dict[str, float]
    #: Bytes of machine code.
    functions: dict[str, int]
    #: Bytes.
    tables: dict[str, int]
    #: File, line, and "object" or "gil".
    python_uses: list[tuple[str, int, str]]
    #: File, line, and why the optimized tier keeps the loop out of lanes.
    scalar_loops: list[tuple[str, int, str]]
    #: File, line, and what that tier does to a loop of a nest.
    nests: list[tuple[str, int, str]]


@dataclass(frozen=True)
class Extras:
    """What a build makes besides the module, for its author to read."""

    listing: bool = False
    stubs: bool = False


_NO_EXTRAS = Extras()


@dataclass(frozen=True)
class Built:
    data: bytes
    #: What its paths are relative to.
    root: Path
    #: The Cython files that were read.
    files: list[Path]
    report: Report
    #: These two are there if `Extras` asks for them. `hotloop._listing` takes the first.
    listing: dict[str, Any] | None
    stubs: str | None


@dataclass(frozen=True)
class _CCode:
    """What a build knows of the C around the module."""

    #: Further C files are linked even if no name in them is used, since they can have constructors.
    has_files: bool
    #: A build system links the shim, with C that may use the module's `public` names.
    is_linked_later: bool = False
    #: The path of the header for those names, without its suffix.
    headers: Path | None = None


@dataclass(frozen=True)
class _Recipe:
    """What to build. Only the paths that are relative to `root` are stored."""

    name: str
    root: Path
    path: Path
    #: The search path, and where each folder is from `root` if it moves with that.
    folders: list[tuple[str, str | None]]
    directives: list[tuple[str, str]]
    #: Those in which trusted declarations are looked up. A shim is linked with its own.
    libraries: list[list[str]]
    is_optimised: bool
    #: `DEF` statements, after any comment that makes the module C++.
    constants: str
    #: Gives what builds the module's shim, unless declarations are trusted.
    shim_builder: Callable[[], Builder] | None
    c_code: _CCode


def root_of(source: Path, name: str) -> Path:
    """Return the folder of the module's top-level package, or its own if it lies outside that."""
    folder = Path(os.path.abspath(source)).parent
    packages = tuple(name.split(".")[: None if source.stem == "__init__" else -1])
    is_in_package = packages and folder.parts[-len(packages) :] == packages
    return folder.parents[len(packages) - 1] if is_in_package else folder


def _library_names(name: str, options: Options, root: Path) -> list[str]:
    """The paths and names under which a library may be found, here or on another machine."""
    file = f"lib{name}.so"
    folders = [it for folder in options.library_dirs for it in places_of(folder, options, root)]
    paths = [os.path.join(folder, file) for folder in folders]
    if any((folder / file).exists() for folder in options.library_dirs):
        return [*paths, file]
    from ctypes.util import find_library

    # Without its development package, a library has only a name with a version.
    return [*paths, *dict.fromkeys([find_library(name) or file, file])]


def _shim_builder(source: Path, root: Path, options: Options) -> Builder:
    from hotloop._cython.shim.builder import Builder

    return Builder(source, root, options)


def _recipe(source: Path, name: str, options: Options) -> _Recipe:
    root, source = root_of(source, name), Path(os.path.abspath(source))
    own = [root, *options.include_dirs, source.parent]
    folders = {os.path.abspath(it): path_from(root, it) for it in own}
    for folder in filter(os.path.isdir, map(os.path.abspath, sys.path)):
        folders.setdefault(folder, None)
    is_trusting = options.trust_declarations
    if is_trusting:
        # The libraries are opened before the compiler has found any file.
        for file in declaration_files(source, [*map(Path, folders)]):
            options = options.with_comments(file)
    named = [it for it in options.libraries if is_trusting and it not in _ALWAYS_THERE]
    return _Recipe(
        name,
        root,
        source.relative_to(root),
        list(folders.items()),
        sorted((key, str(value)) for key, value in options.directives.items()),
        [_library_names(it, options, root) for it in named],
        options.tier != "baseline",
        "# distutils: language = c++\n" * options.is_cpp
        + "".join(f"DEF {key} = {value!r}\n" for key, value in options.compile_time_env.items()),
        None if is_trusting else functools.cache(lambda: _shim_builder(source, root, options)),
        _CCode(not is_trusting and bool(options.sources or options.extra_objects)),
    )


def build(
    source: Path,
    name: str,
    options: Options,
    builder: Builder | None = None,
    *,
    headers: Path | None = None,
    extras: Extras = _NO_EXTRAS,
) -> Built:
    """Compile `source` as the module `name`, or raise `CompileError`.

    `builder` makes its shim for a build system. If it has `public` or `api` names, their headers
    are written to `headers`, with ``.h`` and ``_api.h`` added.
    """
    flags = [*os.environ.get("CFLAGS", "").split(), *options.extra_compile_args]
    if refused := _LAYOUT_FLAGS.intersection(flag.partition("=")[0] for flag in flags):
        message = f"the flag {min(refused)} is not supported, since it changes C's types"
        raise CompileError(f"{source}: {message}; write `unsigned char` or `packed struct`")
    recipe = _recipe(source, name, options)
    c_code = _CCode(recipe.c_code.has_files, builder is not None, headers)
    recipe = dataclasses.replace(recipe, c_code=c_code)
    if builder is not None:
        recipe = dataclasses.replace(recipe, shim_builder=lambda: builder)
    data, report = _hotloop.cython_build(recipe, extras.listing, extras.stubs)
    if recipe.shim_builder and _hotloop.cython_has_shim(data):
        recipe.shim_builder().remember(data)
    functions: dict[str, int] = {}
    for symbol, size in report["functions"]:
        # The specialisations of a function differ only in a number at the end.
        function = symbol.rpartition(".")[0]
        functions[function] = functions.get(function, 0) + size
    phases, tables = dict(report["phases"]), dict(report["tables"])
    lines = report["python_uses"], report["scalar_loops"], report["nests"]
    figures = Report(phases, functions, tables, *lines)
    return Built(data, recipe.root, report["files"], figures, report["listing"], report["stubs"])


def _start_of(path: Path, size: int) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except FileNotFoundError:
        return None


def replace(path: Path, contents: bytes) -> None:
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
    replace(data, built.data)
    if _start_of(loader, len(_LOADER) + 1) != _LOADER:
        replace(loader, _LOADER)
    return loader


def is_current(folder: Path, stem: str, source: Path, name: str, options: Options) -> bool:
    """Whether `build` and `write` would change nothing."""
    try:
        loader, data = ((folder / f"{stem}{it}").read_bytes() for it in (".py", ".hotloop"))
    except OSError:
        return False
    recipe = _recipe(source, name, options)
    if loader != _LOADER or not _hotloop.cython_is_current(data, recipe):
        return False
    if recipe.shim_builder and (recipe.c_code.has_files or _hotloop.cython_has_shim(data)):
        return recipe.shim_builder().is_current(data)
    return True


def execute(data: bytes, module: ModuleType, root: Path | None = None) -> None:
    """Run a built module's top level in `module`. `root` is by default the current folder."""
    _hotloop.cython_execute(data, module.__dict__, root or Path(os.curdir))
