"""Lets ``import`` find ``.pyx`` files, and builds each when it is first imported or has changed."""

from __future__ import annotations

import contextlib as _contextlib
import dataclasses as _dataclasses
import importlib.util as _util
import os as _os
import sys as _sys
import typing as _typing
from pathlib import Path as _Path

from hotloop._cython import jobs as _jobs
from hotloop._cython import module as _module

if _typing.TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

__all__ = ["install", "uninstall"]


class _Importer:
    def __init__(self, options: _module.Options) -> None:
        self._options = options

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for folder in _sys.path if path is None else path:
            source = _os.path.join(folder, name.rpartition(".")[2] + ".pyx")
            if _os.path.isfile(source):
                loader = _typing.cast("_typing.Any", self)
                return _util.spec_from_file_location(name, _os.path.abspath(source), loader=loader)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = _Path(str(module.__file__))
        job = _jobs.plan(source, self._options, None, module.__name__)
        job = _dataclasses.replace(job, folder=source.parent / "__pycache__")
        if _module.is_current(job.folder, job.stem, source, job.name, job.options):
            data = job.data.read_bytes()
        else:
            built = _module.build(source, job.name, job.options)
            data = built.data
            # As with bytecode, a folder that cannot be written only costs time.
            with _contextlib.suppress(OSError):
                job.folder.mkdir(parents=True, exist_ok=True)
                _module.write(built, job.folder, job.stem)
        _module.execute(data, module, _module.root_of(source, job.name))


def install(
    *,
    include_dirs: Iterable[str | _os.PathLike[str]] = (),
    compiler_directives: Mapping[str, object] | None = None,
    tier: _typing.Literal["baseline", "optimized"] = "optimized",
    trust_declarations: bool = False,
    language_level: int | str | None = None,
    setup_args: Mapping[str, _typing.Any] | None = None,
    build_dir: object = None,
    build_in_temp: object = None,
    inplace: object = None,
    reload_support: object = None,
) -> None:
    """Make ``.pyx`` files importable, where Python finds no other module of their name.

    Builds are kept in ``__pycache__``. `setup_args` may give ``include_dirs`` too. The arguments
    after it are those of Cython's function, and have no effect.
    """
    more = (setup_args or {}).get("include_dirs", ())
    folders = [*include_dirs, *([more] if isinstance(more, str) else more)]
    directives = {name: str(value) for name, value in (compiler_directives or {}).items()}
    if language_level is not None:
        directives["language_level"] = str(language_level)
    paths = tuple(_Path(it).absolute() for it in folders)
    options = _module.Options(paths, directives, tier, trust_declarations=trust_declarations)
    uninstall()
    _sys.meta_path.append(_Importer(options))


def uninstall() -> None:
    """Undo `install`. Modules that are imported already stay."""
    _sys.meta_path[:] = [finder for finder in _sys.meta_path if not isinstance(finder, _Importer)]
