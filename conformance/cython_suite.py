"""`python -m conformance.cython_suite [--cpp] [--failed] [-v] [WORD...]`: Cython's own tests.

It builds each file of Cython's `run`, `memoryview` and `buffers` suites that Cython's runner builds
as C, and runs its doctests or unit tests in a child process. Words choose the files whose names
contain them. The outcomes stay on disk, and the summary covers them all. The exit status is 1 if
under 90% pass. With `--cpp` it takes the files that are only C++, of which 85% must pass.
"""

from __future__ import annotations

import argparse
import dataclasses
import doctest
import enum
import gc
import importlib
import json
import multiprocessing
import os
import re
import sys
import tempfile
import textwrap
import traceback
import unittest
from collections import Counter, defaultdict
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from conformance import cython_runner, packages
from conformance.cython_runner import Case, Variant
from hotloop import CompileError
from hotloop._cython import jobs, module
from hotloop._cython.options import Options

_TARGET, _TARGET_FOR_CPP = 0.9, 0.85
_SECONDS_FOR_A_FILE = 60


class Verdict(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    REFUSED = "refused"


@dataclass(frozen=True)
class _Outcome:
    verdict: Verdict
    #: One line, by which outcomes are grouped.
    cause: str = ""
    details: str = ""


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def _run_tests(case: Case) -> _Outcome:
    imported = importlib.import_module(case.source.stem)
    if case.source.stem.startswith("test_"):
        suite = unittest.defaultTestLoader.loadTestsFromModule(imported)
    else:
        suite = doctest.DocTestSuite(imported)
        if not suite.countTestCases() and re.search(rb"(?m)^\s*>>> ", case.source.read_bytes()):
            return _Outcome(Verdict.FAILED, "no doctest was found")
    suite.run(result := unittest.TestResult())
    if reports := [report for _, report in result.errors + result.failures]:
        return _Outcome(Verdict.FAILED, "a test fails", "\n".join(reports))
    return _Outcome(Verdict.PASSED)


def _options(case: Case, variant: Variant, tier: str) -> Options:
    suite, numpy = case.source.parent, Path(np.get_include())
    directives = {"language_level": variant.language_level, "autotestdict": "False"}
    if "allow_unknown_names" in case.tags:
        directives["error_on_unknown_names"] = "False"
    includes = (suite, suite.with_name("testsupport"), numpy)
    flags = ["-std=c++20"] if "cpp20" in case.tags else []
    options = Options(
        includes, directives, tier, extra_compile_args=flags, is_cpp="cpp" in case.tags
    )
    if "numpy" not in case.tags:
        return options
    folders = (numpy.parent / "lib", numpy.parents[1] / "random" / "lib")
    return dataclasses.replace(options, libraries=("npymath", "m"), library_dirs=folders)


def _source_of(case: Case, variant: Variant, folder: Path) -> Path:
    """Put the files that belong to a case into its folder, and return the one to build."""
    for related in case.source.parent.glob(f"{case.source.stem}_*.*"):
        (folder / related.name).symlink_to(related)
    if variant.text == case.source.read_bytes():
        return case.source
    (source := folder / "source" / case.source.name).parent.mkdir()
    source.write_bytes(variant.text)
    return source


def _build_and_run(case: Case, variant: Variant, folder: Path, tier: str) -> _Outcome:
    source = _source_of(case, variant, folder)
    job = jobs.plan(source, _options(case, variant, tier), folder, source.stem)
    try:
        module.write(module.build(job.source, job.name, job.options), job.folder, job.stem)
    except CompileError as error:
        lines = {int(it) for it in re.findall(r":(\d+):\d+: error: ", str(error))}
        if case.mode == "error" and lines == case.lines_with_errors:
            return _Outcome(Verdict.PASSED)
        message = str(error).partition("\n")[0].rpartition("error: ")[2]
        return _Outcome(Verdict.REFUSED, re.sub(r"`[^`]*`", "`_`", message), str(error))
    if case.mode == "error":
        return _Outcome(Verdict.FAILED, "its errors are not reported")
    if case.mode == "compile":
        return _Outcome(Verdict.PASSED)
    try:
        return _run_tests(case)
    except Exception:
        report = traceback.format_exc()
        return _Outcome(Verdict.FAILED, f"on import: {_last_line(report)}", report)


def _child(case: Case, variant: Variant, folder: Path, tier: str, parent: Connection) -> None:
    os.chdir(folder)
    sys.path[:0] = [str(folder)]
    with (folder / "output").open("wb") as output:
        os.dup2(output.fileno(), sys.stdout.fileno())
        os.dup2(output.fileno(), sys.stderr.fileno())
    parent.send(_build_and_run(case, variant, folder, tier))


def _try_variant(case: Case, variant: Variant, tier: str) -> _Outcome:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, receiver:
        child = context.Process(target=_child, args=(case, variant, Path(folder), tier, sender))
        child.start()
        sender.close()
        try:
            if not receiver.poll(_SECONDS_FOR_A_FILE):
                return _Outcome(Verdict.CRASHED, "it hangs")
            outcome: _Outcome = receiver.recv()
        except EOFError:
            child.join()
            output = Path(folder, "output").read_text(errors="replace")
            return _Outcome(Verdict.CRASHED, f"exit status {child.exitcode}", output)
        finally:
            child.kill()
            child.join()
        return outcome


def _try(case: Case, tier: str) -> _Outcome:
    outcomes = (_try_variant(case, variant, tier) for variant in case.variants)
    return next((it for it in outcomes if it.verdict != Verdict.PASSED), _Outcome(Verdict.PASSED))


def _load(path: Path) -> dict[str, _Outcome]:
    stored = json.loads(path.read_text()) if path.exists() else {}
    return {name: _Outcome(Verdict(verdict), *rest) for name, (verdict, *rest) in stored.items()}


def _store(path: Path, outcomes: dict[str, _Outcome]) -> None:
    rows = {name: [it.verdict, it.cause, it.details] for name, it in outcomes.items()}
    path.write_text(json.dumps(rows))


def _summarise(outcomes: dict[str, _Outcome]) -> float:
    """Print the causes, most frequent first, and return the share of the files that pass."""
    groups = defaultdict(list)
    for name, outcome in sorted(outcomes.items()):
        if outcome.verdict != Verdict.PASSED:
            groups[outcome.verdict, outcome.cause].append(Path(name).stem)
    for (verdict, cause), names in sorted(groups.items(), key=lambda it: (it[0][0], -len(it[1]))):
        print(f"{len(names):4} {verdict}: {cause}")
        print(
            textwrap.fill(" ".join(names), 100, initial_indent=" " * 7, subsequent_indent=" " * 7)
        )
    counts = Counter(outcome.verdict for outcome in outcomes.values())
    share = counts[Verdict.PASSED] / max(len(outcomes), 1)
    listed = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)
    print(f"{packages.CYTHON}: of {len(outcomes)} files, {listed} ({share:.1%} pass)")
    return share


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.cython_suite", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--cpp", action="store_true", help="take the files that are only C++")
    parser.add_argument("--failed", action="store_true", help="skip what passed the last time")
    parser.add_argument("--tier", choices=["baseline", "optimized"], default="baseline")
    parser.add_argument("-v", "--verbose", action="store_true", help="show whole messages")
    options = parser.parse_args()
    sources = packages.cython_sources()
    store = sources.with_name(f"{sources.name}-{options.tier}{'-cpp' * options.cpp}.json")
    cases, skipped = cython_runner.cases(sources, is_cpp=options.cpp)
    print(f"Cython's runner skips {len(skipped)} files here: {' '.join(skipped)}", flush=True)
    stored = _load(store)
    outcomes = {case.name: stored[case.name] for case in cases if case.name in stored}
    # Otherwise each collection in a child would copy the pages of all that is imported.
    gc.freeze()
    for case in cases:
        if not any(word in case.name for word in options.words or [""]):
            continue
        if options.failed and outcomes.get(case.name) == _Outcome(Verdict.PASSED):
            continue
        outcomes[case.name] = outcome = _try(case, options.tier)
        if options.verbose and outcome.verdict != Verdict.PASSED:
            print(f"{case.name} {outcome.verdict}: {outcome.cause}\n{outcome.details}", flush=True)
        _store(store, outcomes)
    return int(_summarise(outcomes) < (_TARGET_FOR_CPP if options.cpp else _TARGET))


if __name__ == "__main__":
    sys.exit(main())
