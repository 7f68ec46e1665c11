"""Builds one source with Cython and gcc, or with hotloop, and measures the whole command."""

from __future__ import annotations

import contextlib
import importlib.util
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

BUILDERS = ["Cython", "baseline", "optimized"]


@dataclass(frozen=True)
class Build:
    seconds: float
    #: The most bytes that the command's processes held at once.
    memory: int
    #: Bytes of output, stripped.
    size: int
    #: What `import` finds.
    path: Path


def _resident(pid: int) -> int:
    """The memory of a process and its descendants."""
    total = 0
    with contextlib.suppress(OSError):
        total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_resident, map(int, children.read_text().split())))
    return total


def _measure(*commands: list[str | Path]) -> tuple[float, int]:
    start, peak = time.perf_counter(), 0
    for command in commands:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, _resident(process.pid))
            time.sleep(0.005)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def build(builder: str, source: Path, output: Path) -> Build:
    """`builder` is one of `BUILDERS`. Each builds into its own folder of `output`."""
    folder = output / builder
    folder.mkdir(parents=True, exist_ok=True)
    if builder == "Cython":
        c_file, library = folder / f"{source.stem}.c", folder / f"{source.stem}.so"
        headers = f"-I{sysconfig.get_path('include')}"
        seconds, memory = _measure(
            [sys.executable, "-m", "cython", "-3", source, "-o", c_file],
            ["gcc", "-O2", "-w", "-s", "-shared", "-fPIC", headers, c_file, "-o", library, "-lm"],
        )
        return Build(seconds, memory, library.stat().st_size, library)
    command = [sys.executable, "-m", "hotloop", "build", "--force", "--tier", builder, "-o"]
    seconds, memory = _measure([*command, folder, source])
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
    return f"{size / 1e6:.3g} MB"


def against_cython(builds: dict[str, Build]) -> Iterator[tuple[str, Build, float]]:
    """Each builder's name and build, and how many times sooner than Cython's that was done."""
    for builder, built in builds.items():
        name = "Cython, gcc -O2" if builder == "Cython" else f"hotloop, {builder}"
        yield name, built, builds["Cython"].seconds / built.seconds
