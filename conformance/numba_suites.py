"""Runs a library's own tests under `hotloop run`.

A test that fails there counts only if it passes with Numba. Numba takes hours over some suites, so
it runs only those tests, and its outcomes are kept.
"""

from __future__ import annotations

import enum
import os
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from conformance import numba_outcomes, packages
from conformance.numba_outcomes import CRASHED, FAILED, PASSED

_SECONDS_PER_TEST = 600
_ROOT = Path(__file__).resolve().parent.parent


class Runner(enum.Enum):
    """The command that starts Python."""

    NUMBA = (sys.executable,)
    HOTLOOP = (sys.executable, "-m", "hotloop", "run")


@dataclass(frozen=True)
class Suite:
    #: Downloads the tests, and returns the folder in which pytest runs.
    folder: Callable[[], Path]
    #: For pytest.
    arguments: list[str]
    #: A long suite is cut to one test in this many, chosen by a checksum of their names.
    every: int = 1


def environment(library: Path) -> dict[str, str]:
    paths = [str(library), str(_ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


@dataclass(frozen=True)
class Tests:
    name: str
    suite: Suite
    #: The folder from which the library is imported.
    library: Path

    def check(self, words: Iterable[str], only_failed: bool, verbose: bool) -> float:
        """Run the tests, print what fails, and return the share that passes."""
        log = self.log(Runner.HOTLOOP)
        numba_outcomes.forget(log, keep=PASSED if only_failed else None)
        ours = self.run(Runner.HOTLOOP, *(f"--word={word}" for word in words))
        passing = [test for test, (outcome, _) in ours.items() if outcome == PASSED]
        failing = self._passing_with_numba(ours.keys() - passing)
        by_message = defaultdict(list)
        for test in sorted(failing):
            outcome, message = ours[test]
            shown = message[:2000] if verbose else message.strip().partition("\n")[0][:200]
            by_message[shown or outcome].append(test)
        counted = len(passing) + len(failing)
        share = len(passing) / max(counted, 1)
        print(
            f"{self.name}: {len(passing)} of {counted} tests pass ({share:.1%}); "
            f"{len(ours) - counted} more fail or are skipped with Numba too",
            flush=True,
        )
        for message, tests in sorted(by_message.items(), key=lambda item: -len(item[1])):
            print(f"  {len(tests):4} fail, such as {tests[0]}\n{textwrap.indent(message, ' ' * 7)}")
        return share

    def _passing_with_numba(self, tests: set[str]) -> set[str]:
        theirs = numba_outcomes.read(self.log(Runner.NUMBA))
        if unknown := tests - theirs.keys():
            print(f"Running {len(unknown)} tests of {self.name} with Numba", flush=True)
            only = self.log(Runner.NUMBA).with_suffix(".txt")
            only.write_text("\n".join(unknown))
            theirs = self.run(Runner.NUMBA, f"--only={only}")
        return {test for test in tests if theirs.get(test, (FAILED, ""))[0] == PASSED}

    def log(self, runner: Runner) -> Path:
        return packages.records() / f"{self.name}-{runner.name.lower()}.log"

    def run(self, runner: Runner, *options: str) -> numba_outcomes.Outcomes:
        """Run pytest until it gets to the end, starting it again after each test that kills it."""
        folder, log = self.suite.folder(), self.log(runner)
        # A project's own settings ask for plugins, such as those for coverage and for pictures.
        command = [*runner.value, "-m", "pytest", "-c", os.devnull, "-p", "no:cacheprovider"]
        command += ["-p", numba_outcomes.__name__, f"--outcomes={log}", *options]
        command += [f"--every={self.suite.every}", f"--rootdir={folder}", "--tb=line"]
        command += [f"--timeout={_SECONDS_PER_TEST}", "--timeout-method=thread"]
        command += ["--continue-on-collection-errors", *self.suite.arguments]
        outcomes = numba_outcomes.read(log)
        while True:
            done = subprocess.run(
                command,
                cwd=folder,
                env=environment(self.library),
                capture_output=True,
                text=True,
                check=False,
            )
            before, outcomes = len(outcomes), numba_outcomes.read(log)
            if not outcomes:
                sys.exit(f"no test of {self.name} ran:\n{(done.stdout + done.stderr)[-4000:]}")
            last, _ = next(reversed(outcomes.values()))
            if len(outcomes) == before or (done.returncode >= 0 and last != CRASHED):
                return outcomes
