"""Builds one source with Cython and gcc, or with hotloop, and measures the whole command."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from bench.measure import in_process

BUILDERS = ["Cython", "baseline", "optimized"]
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Build:
    #: CPU time, of all the command's processes and threads.
    seconds: float
    #: The most bytes that the command's processes held at once.
    memory: int
    #: Bytes of output, stripped.
    size: int
    #: What `import` finds.
    path: Path


def _children(pid: int) -> set[int]:
    with contextlib.suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return {int(child) for path in lists for child in path.read_text().split()}
    return set()


def _resident(pid: int) -> int:
    """The memory of a process and its descendants."""
    with contextlib.suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096
        return own + sum(map(_resident, _children(pid)))
    return 0


def measure(*commands: list[str | Path]) -> tuple[float, int]:
    """The CPU seconds and the peak memory of the commands, with every process that they start."""
    # hotloop's optimiser leaves its parent, and so becomes our child.
    adopt_orphans = functools.partial(ctypes.CDLL(None).prctl, _PR_SET_CHILD_SUBREAPER)
    adopt_orphans(1)
    earlier, seconds, peak = _children(os.getpid()), 0.0, 0
    for command in commands:
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        first = os.posix_spawnp(command[0], tuple(command), os.environ, file_actions=quiet)
        while running := _children(os.getpid()) - earlier:
            peak = max(peak, sum(map(_resident, running)))
            time.sleep(0.005)
            for ended, status, usage in (os.wait4(pid, os.WNOHANG) for pid in running):
                seconds += usage.ru_utime + usage.ru_stime if ended else 0
                if ended == first and status:
                    raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    adopt_orphans(0)
    return seconds, peak


def time_import(script: str, built: Build) -> list[float]:
    """What `script` prints about the module's folder: a time, of which this is the median of seven
    processes, and any other numbers. Bytecode is cached, as it is after a first import."""
    with tempfile.TemporaryDirectory() as cache:
        variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        text = script.format(folder=str(built.path.parent))
        runs = [in_process(text, **variables) for _ in range(8)][1:]
    return [statistics.median(run[0] for run in runs), *runs[0][1:]]


def build(builder: str, source: Path, output: Path) -> Build:
    """`builder` is one of `BUILDERS`. Each builds into its own folder of `output`."""
    folder = output / builder
    folder.mkdir(parents=True, exist_ok=True)
    if builder == "Cython":
        c_file, library = folder / f"{source.stem}.c", folder / f"{source.stem}.so"
        headers = f"-I{sysconfig.get_path('include')}"
        seconds, memory = measure(
            [sys.executable, "-m", "cython", "-3", source, "-o", c_file],
            ["gcc", "-O2", "-w", "-s", "-shared", "-fPIC", headers, c_file, "-o", library, "-lm"],
        )
        return Build(seconds, memory, library.stat().st_size, library)
    command = [sys.executable, "-m", "hotloop", "build", "--force", "--tier", builder, "-o"]
    seconds, memory = measure([*command, folder, source])
    (loader,) = folder.rglob(f"{source.stem}.py")
    size = loader.stat().st_size + loader.with_suffix(".hotloop").stat().st_size
    return Build(seconds, memory, size, loader)


def load(path: Path, name: str | None = None) -> ModuleType:
    """Import a module from its file, and leave `sys.modules` alone."""
    spec = importlib.util.spec_from_file_location(name or path.stem, path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def megabytes(size: int) -> str:
    return f"{float(f'{size / 1e6:.3g}'):g} MB"


def against_cython(builds: dict[str, Build]) -> Iterator[tuple[str, Build, float]]:
    """Each builder's name and build, and how many times sooner than Cython's that was done."""
    for builder, built in builds.items():
        name = "Cython, gcc -O2" if builder == "Cython" else f"hotloop, {builder}"
        yield name, built, builds["Cython"].seconds / built.seconds
