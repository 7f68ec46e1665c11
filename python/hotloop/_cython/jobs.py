"""What to build: the sources among some paths, their modules' names, and where those go."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hotloop._cython.options import Options, is_package, lines_of

_IMPORTS_CYTHON = re.compile(r"\s*(import|from)\s+cython\b")


@dataclass(frozen=True)
class Job:
    """One module to build."""

    source: Path
    name: str
    folder: Path
    options: Options

    @property
    def stem(self) -> str:
        return "__init__" if self.source.stem == "__init__" else self.name.rpartition(".")[2]

    @property
    def loader(self) -> Path:
        return self.folder / f"{self.stem}.py"

    @property
    def data(self) -> Path:
        return self.folder / f"{self.stem}.hotloop"


def module_name(source: Path) -> str:
    """Return the dotted name that the packages around a file give it."""
    parts = [] if source.stem == "__init__" else [source.stem]
    for folder in Path(os.path.abspath(source)).parents:
        if not is_package(folder):
            break
        parts.insert(0, folder.name)
    if not parts or not parts[-1].isidentifier():
        raise ValueError(f"{source}: a module's file must be named like a Python identifier")
    return ".".join(parts)


def plan(source: Path, options: Options, output: Path | None, name: str | None = None) -> Job:
    """Return the job that builds `source` beside itself, or into its package under `output`."""
    name = name or module_name(source)
    if not all(part and os.sep not in part for part in name.split(".")):
        raise ValueError(f"{source}: {name!r} is not the name of a module")
    packages = name.split(".")[: None if source.stem == "__init__" else -1]
    folder = source.parent if output is None else output.joinpath(*packages)
    job = Job(source, name, folder, options.with_comments(source))
    if job.loader.resolve() == source.resolve():
        raise ValueError(f"{source} would be replaced by its own build: give -o another folder")
    return job


def plan_all(paths: Iterable[Path], options: Options, output: Path | None) -> list[Job]:
    """Return a job for each file named, and for each Cython source in the folders named."""
    options = dataclasses.replace(options, output=output)
    jobs: dict[Path, Job] = {}
    for path in paths:
        if path.is_dir():
            sources = list(_sources_in(path, output))
        elif not path.exists():
            raise ValueError(f"{path} does not exist")
        elif path.suffix in (".pyx", ".py"):
            sources = [path]
        else:
            raise ValueError(f"{path} is neither a .pyx nor a .py file")
        if not sources:
            raise ValueError(f"there is nothing to build in {path}")
        for source in sources:
            job = plan(source, options, output)
            first = jobs.setdefault(job.loader.resolve(), job)
            if not first.source.samefile(source):
                raise ValueError(f"{first.source} and {source} would both become {job.loader}")
    return list(jobs.values())


def _sources_in(top: Path, output: Path | None) -> Iterator[Path]:
    def is_searched(folder: Path) -> bool:
        is_output = output is not None and folder.resolve() == output.resolve()
        return not (is_output or folder.name.startswith(".") or (folder / "pyvenv.cfg").exists())

    for parent, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if is_searched(Path(parent, name)))
        for name in sorted(name for name in files if not name.startswith(".")):
            path = Path(parent, name)
            if path.suffix == ".pyx" or (output is not None and _is_pure_python_mode(path)):
                yield path


def _is_pure_python_mode(path: Path) -> bool:
    if path.suffix != ".py" or path.stem in ("__init__", "__main__", "setup"):
        return False
    if path.with_suffix(".pyx").exists():
        return False
    return path.with_suffix(".pxd").exists() or any(map(_IMPORTS_CYTHON.match, lines_of(path)))
