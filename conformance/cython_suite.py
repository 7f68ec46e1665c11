"""`python -m conformance.cython_suite [--failed] [-v] [WORD...]`: Cython's own tests.

It builds each file of Cython's `run`, `memoryview` and `buffers` suites that is not C++, and runs
its doctests or unit tests in a child process. Words choose the files whose names contain them. The
outcomes stay on disk, and the summary covers them all. The exit status is 1 if under 90% pass.
"""

from __future__ import annotations

import argparse
import doctest
import enum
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

from conformance import packages
from hotloop import CompileError
from hotloop._cython import jobs, module
from hotloop._cython.options import Options

_TARGET = 0.9
_SUITES = ["run", "memoryview", "buffers"]
_SECONDS_FOR_A_FILE = 60
_SETTING = re.compile(r"#\s*(mode|tag|distutils)\s*:(.*)")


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


@dataclass(frozen=True)
class _Case:
    source: Path
    #: What the comments at the top of the file tell Cython's test runner.
    settings: frozenset[str]

    @classmethod
    def read(cls, source: Path) -> _Case:
        found = map(_SETTING.match, source.read_text("latin-1").splitlines()[:20])
        words = [word for it in found if it for word in it[2].replace(" ", "").split(",")]
        return cls(source, frozenset(words))

    @property
    def name(self) -> str:
        return f"{self.source.parent.name}/{self.source.name}"

    @property
    def is_cpp(self) -> bool:
        return bool(self.settings & {"cpp", "language=c++"})

    @property
    def language_levels(self) -> list[str]:
        return ["2", "3"] if "all_language_levels" in self.settings else ["2"]


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def _run_tests(case: _Case) -> _Outcome:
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


def _build_and_run(case: _Case, level: str, folder: Path, tier: str) -> _Outcome:
    suite = case.source.parent
    includes = (suite, suite.with_name("testsupport"), Path(np.get_include()))
    directives = {"language_level": level, "autotestdict": "False"}
    if "allow_unknown_names" in case.settings or case.source.stem.startswith("test_"):
        directives["error_on_unknown_names"] = "False"
    options = Options(includes, directives, tier)
    job = jobs.plan(case.source, options, folder, case.source.stem)
    try:
        module.write(module.build(job.source, job.name, job.options), job.folder, job.stem)
    except CompileError as error:
        message = str(error).partition("\n")[0].rpartition("error: ")[2]
        return _Outcome(Verdict.REFUSED, re.sub(r"`[^`]*`", "`_`", message), str(error))
    if case.settings & {"compile", "error"}:
        return _Outcome(Verdict.PASSED)
    try:
        return _run_tests(case)
    except Exception:
        report = traceback.format_exc()
        return _Outcome(Verdict.FAILED, f"on import: {_last_line(report)}", report)


def _child(case: _Case, level: str, folder: Path, tier: str, parent: Connection) -> None:
    os.chdir(folder)
    sys.path[:0] = [str(folder)]
    with (folder / "output").open("wb") as output:
        os.dup2(output.fileno(), sys.stdout.fileno())
        os.dup2(output.fileno(), sys.stderr.fileno())
    parent.send(_build_and_run(case, level, folder, tier))


def _try_level(case: _Case, level: str, tier: str) -> _Outcome:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder, receiver:
        child = context.Process(target=_child, args=(case, level, Path(folder), tier, sender))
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


def _try(case: _Case, tier: str) -> _Outcome:
    outcomes = (_try_level(case, level, tier) for level in case.language_levels)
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
    parser.add_argument("--failed", action="store_true", help="skip what passed the last time")
    parser.add_argument("--tier", choices=["baseline", "optimized"], default="baseline")
    parser.add_argument("-v", "--verbose", action="store_true", help="show whole messages")
    options = parser.parse_args()
    sources = packages.cython_sources()
    store = sources.with_name(f"{sources.name}-{options.tier}.json")
    outcomes = _load(store)
    files = [it for suite in _SUITES for it in sorted((sources / "tests" / suite).iterdir())]
    cases = [_Case.read(it) for it in files if it.suffix in (".py", ".pyx")]
    for case in cases:
        if case.is_cpp or not any(word in case.name for word in options.words or [""]):
            continue
        if options.failed and outcomes.get(case.name) == _Outcome(Verdict.PASSED):
            continue
        outcomes[case.name] = outcome = _try(case, options.tier)
        if options.verbose and outcome.verdict != Verdict.PASSED:
            print(f"{case.name} {outcome.verdict}: {outcome.cause}\n{outcome.details}", flush=True)
        _store(store, outcomes)
    return int(_summarise(outcomes) < _TARGET)


if __name__ == "__main__":
    sys.exit(main())
