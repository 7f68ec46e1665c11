"""Compile time and memory for several shapes of program, at a usual size and at ten times it."""

from __future__ import annotations

import os
import runpy
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.measure import duration, in_process, table, times

#: For each shape, its usual number of units, and unit `k` as C and as Python. Unit `k` may use what
#: unit `j`, the one before, defined. A part after `||` stands outside the function.
SHAPES = {
    "Arithmetic": (200, "y = y * x + {k};", "y = y * x + {k}"),
    "Variables": (
        30,
        "double v{k} = v{j} + x; if (x > {k}) v{k} = a[{k} % n]; y += v{k};",
        "v{k} = v{j} + x\nif x > {k}: v{k} = a[{k} % n]\ny += v{k}",
    ),
    "`elif` ladder": (30, "else if (x == {k}) y = a[{k} % n];", "elif x == {k}: y = a[{k} % n]"),
    "Integer cases": (30, "else if (n == {k}) y = a[{k} % n];", "elif n == {k}: y = a[{k} % n]"),
    "Loops": (
        10,
        "for (int k = 0; k < n; k++) y += a[k] * {k};",
        "for k in range(n): y += a[k] * {k}",
    ),
    "Functions": (
        30,
        "y = g{k}(y, x);||double g{k}(double p, double q) {{ return p > {k} ? q : p * q; }}",
        "y = g{k}(y, x)||@njit\ndef g{k}(p, q): return q if p > {k} else p * q",
    ),
    "Array expressions": (5, "", "b{k} = a * x + {k}\ny += b{k}[{k} % n]"),
}
LANGUAGES = ["C", "Python", "Cython"]


def _units(template: str, count: int) -> tuple[str, str]:
    parts = [template.format(k=k + 1, j=k).partition("||") for k in range(count)]
    return "\n".join(part[0] for part in parts), "\n".join(part[2] for part in parts)


def _compiler(language: str, shape: str, count: int, folder: Path) -> Callable[[], object]:
    """Return what compiles the program in the tier that the settings name."""
    import numpy as np

    import hotloop as hl
    from hotloop._cython import module

    _, as_c, as_python = SHAPES[shape]
    body, outside = _units(as_c if language == "C" else as_python, count)
    arguments = np.ones(4), 0.5, 4
    if language == "C":
        operation = f"double v0 = 0; y = 1; if (x < 0) y = 0;\n{body}"
        parameters = "raw float64 a, float64 x, int32 n"
        kernel = hl.ElementwiseKernel(parameters, "float64 y", operation, preamble=outside)
        return lambda: kernel(arguments[0], np.full(100, 0.5), 4)
    body = f"v0 = 0.0\ny = 1.0\nif x < 0: y = 0.0\n{body}\nreturn y".replace("\n", "\n    ")
    path = folder / f"program{count}.py"
    if language == "Python":
        path.write_text(f"{outside}\n@njit\ndef f(a, x, n):\n    {body}\n")
        function = runpy.run_path(str(path), {"njit": hl.njit})["f"]
        return lambda: function(*arguments)
    outside = outside.replace("@njit\ndef", "cdef double").replace("(p, q)", "(double p, double q)")
    path = path.with_suffix(".pyx")
    path.write_text(f"{outside}\ndef f(double[::1] a, double x, int n):\n    {body}\n")
    options = module.Options(directives={"infer_types": "True"}, tier=os.environ["HOTLOOP_TIER"])
    return lambda: module.build(path, path.stem, options)


def _peak() -> int:
    """In KiB. That of `getrusage` would start at the parent's."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def measure(language: str, shape: str, count: int) -> None:
    """Print the seconds that compiling takes, and the KiB that it adds to this process's peak."""
    with tempfile.TemporaryDirectory() as folder:
        # The smallest program pays for the imports and for starting LLVM.
        _compiler(language, shape, 1, Path(folder))()
        compile_program = _compiler(language, shape, count, Path(folder))
        Path("/proc/self/clear_refs").write_text("5")
        before, start = _peak(), time.perf_counter()
        compile_program()
        print(time.perf_counter() - start)
        print(_peak() - before)


def _rows() -> Iterator[list[str]]:
    for language in LANGUAGES:
        for shape, (usual, as_c, _) in SHAPES.items():
            if not as_c and language != "Python":
                continue
            row = [language, shape, str(usual)]
            for tier in ["baseline", "optimized"]:
                script = f"from bench.growth import measure; measure({language!r}, {shape!r}, %d)"
                (small, _), (large, memory) = (
                    in_process(script % count, HOTLOOP_TIER=tier) for count in (usual, 10 * usual)
                )
                row += [duration(small), duration(large), times(large / small)]
            yield [*row, f"{memory / 1024:.0f} MiB"]


def run() -> None:
    tiers = [it for tier in ("Baseline", "Optimized") for it in (tier, "Ten times", "Growth")]
    header = ["Language", "Shape", "Units", *tiers, "Memory at ten times"]
    table("Compile time at a usual size and at ten times it", header, _rows())
