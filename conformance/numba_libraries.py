"""`python -m conformance.numba_libraries [WORD...]`: libraries written for Numba, on `hotloop run`.

Each library runs a task from `numba_tasks`, whose results must be Numba's, and then its own tests.
Words choose the libraries, and any other word the tests whose names contain it. It exits with 1
if a task fails or under 98% of a library's tests pass.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib.metadata
import inspect
import pickle
import statistics
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from conformance import numba_suites, numba_tasks, packages
from conformance.numba_suites import Runner, Suite
from conformance.numba_tasks import Outcome

_TARGET = 0.98


@dataclass(frozen=True)
class Library:
    name: str
    #: Downloads the library, and returns the folder from which it is imported.
    folder: Callable[[], Path]
    #: None if no tests are published with it.
    suite: Suite | None
    #: The error allowed in a float, relative to the largest in its array.
    tolerance: float = 1e-9


def _library(name: str, suite: Suite | None, tolerance: float = 1e-9) -> Library:
    return Library(name, packages.numba_libraries, suite, tolerance)


def _in_sdist(requirement: str, paths: str, every: int = 1) -> Suite:
    return Suite(lambda: packages.tests_of(requirement), paths.split(), every)


def _in_wheel(paths: str, every: int = 1) -> Suite:
    return Suite(packages.numba_libraries, paths.split(), every)


def _site_packages() -> Path:
    return Path(str(importlib.metadata.distribution("pandas").locate_file("")))


_PANDAS_FILES = """window/test_numba window/test_online apply/test_numba groupby/test_numba
    groupby/aggregate/test_numba groupby/transform/test_numba"""
_PANDAS = Suite(_site_packages, [f"pandas/tests/{name}.py" for name in _PANDAS_FILES.split()], 4)
_NUMBAGG = Suite(packages.numbagg, ["--benchmark-disable", "--doctest-modules", "numbagg"])

LIBRARIES = [
    _library("galois", _in_sdist(packages.GALOIS, "tests/fields tests/polys tests/codes", 16)),
    _library("stumpy", _in_sdist(packages.STUMPY, "tests", 16), 1e-6),
    _library("resampy", _in_sdist(packages.RESAMPY, "tests/test_core.py tests/test_filters.py")),
    _library("librosa", _in_sdist(packages.LIBROSA, "tests", 16), 1e-5),
    _library("datashader", _in_wheel("datashader/tests", 16)),
    _library("pandas", _PANDAS),
    _library("sparse", _in_wheel("sparse/numba_backend/tests", 16)),
    Library("numbagg", packages.numbagg, _NUMBAGG),
    Library("quantecon", packages.quantecon, Suite(packages.quantecon, ["quantecon"])),
    # These two are random searches under `fastmath`, so their tasks return measures of quality.
    _library("pynndescent", _in_sdist(packages.PYNNDESCENT, "pynndescent/tests", 16), 0.01),
    _library("umap", None, 0.01),
]


def _run_task(
    library: Library, runner: Runner, runs: int, output: Path, module: str = numba_tasks.__name__
) -> str | None:
    """Run it with empty caches, and return the end of what it printed if it fails."""
    with tempfile.TemporaryDirectory() as cache:
        environment = numba_suites.environment(library.folder())
        environment |= {"NUMBA_CACHE_DIR": f"{cache}/numba", "HOTLOOP_CACHE_DIR": f"{cache}/own"}
        command = [*runner.value, "-m", module, library.name, str(runs), str(output)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    print(done.stdout, end="", flush=True)
    return (done.stderr[-3000:] or f"exit status {done.returncode}") if done.returncode else None


def _with_numba(library: Library, options: argparse.Namespace) -> Outcome:
    """Numba takes minutes, so its outcome is kept until the task's text changes."""
    text = inspect.getsource(getattr(numba_tasks, library.name))
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    kept = packages.records() / f"{library.name}-{digest}.pickle"
    if options.again or not kept.exists():
        print(f"Running the task of {library.name} with Numba", flush=True)
        if failure := _run_task(library, Runner.NUMBA, options.runs, kept):
            sys.exit(f"it fails with Numba:\n{failure}")
    return Outcome(*pickle.loads(kept.read_bytes()))


def _difference(ours: Outcome, theirs: Outcome, tolerance: float) -> str | None:
    for name, wanted in theirs.results.items():
        got = ours.results[name]
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        allowed = tolerance * scale if wanted.dtype.kind in "fc" else 0
        if not (same := np.isclose(got, wanted, rtol=0, atol=allowed, equal_nan=True)).all():
            return f"{name} has {got[~same].flat[0]} in place of {wanted[~same].flat[0]}"
    return None


def _check_task(library: Library, options: argparse.Namespace) -> tuple[Outcome, Outcome] | None:
    """Print how the task does, and return hotloop's outcome and Numba's if they agree."""
    output = packages.records() / f"{library.name}-hotloop.pickle"
    if not (failure := _run_task(library, Runner.HOTLOOP, options.runs, output)):
        ours, theirs = Outcome(*pickle.loads(output.read_bytes())), _with_numba(library, options)
        if not (failure := _difference(ours, theirs, library.tolerance)):
            how = "is within the tolerance of" if _difference(ours, theirs, 0) else "equals"
            print(f"{library.name}: the task's result {how} Numba's", flush=True)
            return ours, theirs
    print(f"{library.name}: the task FAILS\n{textwrap.indent(failure, '    ')}", flush=True)
    return None


def _check_without_source(library: Library) -> bool:
    """Whether the task gives the same bits when its functions are decompiled."""
    outcomes, failure = [], None
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "outcome.pickle")
        for module in numba_tasks.__name__, "conformance.without_source":
            if failure := _run_task(library, Runner.HOTLOOP, 1, output, module):
                break
            outcomes.append(Outcome(*pickle.loads(output.read_bytes())))
    failure = failure or _difference(outcomes[1], outcomes[0], 0)
    verdict = f"FAILS\n{textwrap.indent(failure, '    ')}" if failure else "gives the same results"
    print(f"{library.name}: without source the task {verdict}", flush=True)
    return failure is None


def _print_times(outcomes: dict[str, tuple[Outcome, Outcome]]) -> None:
    """Print a table in Markdown, with each time in seconds as hotloop's and then Numba's."""
    print("\n| Library | Import | First result | Times sooner | Warm | Times faster |")
    print("|---" * 6 + "|")
    sooner, faster = [], []
    for name, (ours, theirs) in outcomes.items():
        sooner.append(theirs.first / ours.first)
        row = f"| {name} | {ours.setup:.1f} / {theirs.setup:.1f} "
        row += f"| {ours.first:.2f} / {theirs.first:.2f} | {sooner[-1]:.1f} "
        if ours.warm and theirs.warm:
            faster.append(theirs.warm / ours.warm)
            row += f"| {ours.warm:.3f} / {theirs.warm:.3f} | {faster[-1]:.2f} "
        print(f"{row}|")
    means = (statistics.geometric_mean(ratios or [1]) for ratios in (sooner, faster))
    print("| Geometric mean | | | {:.1f} | | {:.2f} |".format(*means))


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m conformance.numba_libraries", description=__doc__
    )
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("-v", "--verbose", action="store_true", help="show whole messages")
    parser.add_argument("--only", choices=["tasks", "tests"])
    parser.add_argument("--runs", type=int, default=6, help="how often each task runs at least")
    parser.add_argument("--again", action="store_true", help="time Numba's tasks afresh")
    parser.add_argument("--failed", action="store_true", help="run only tests that last failed")
    parser.add_argument("--every", type=int, metavar="N", help="run one test in N of each suite")
    parser.add_argument(
        "--without-source", action="store_true", help="only compare tasks with and without source"
    )
    options = parser.parse_args()
    named = [library for library in LIBRARIES if library.name in options.words]
    if options.without_source:
        agreeing = [_check_without_source(library) for library in named or LIBRARIES]
        return int(not all(agreeing))
    words = set(options.words) - {library.name for library in named}
    is_good, outcomes = True, {}
    for library in named or LIBRARIES:
        if options.only != "tests":
            if pair := _check_task(library, options):
                outcomes[library.name] = pair
            is_good &= pair is not None
        if options.only != "tasks" and library.suite:
            suite = replace(library.suite, every=options.every or library.suite.every)
            tests = numba_suites.Tests(library.name, suite, library.folder())
            is_good &= tests.check(words, options.failed, options.verbose) >= _TARGET
    if outcomes:
        _print_times(outcomes)
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())
