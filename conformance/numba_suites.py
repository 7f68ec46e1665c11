"""`python -m conformance.numba_suites [-v] [WORD...]`: other projects' tests, run on hotloop.

Each suite first runs with Numba, once, and only the tests that pass there count. Words choose the
suites or tests whose names contain them. The exit status is 1 if under 90% of a suite passes.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from conformance import numba_outcomes, packages

_TARGET = 0.9
_SECONDS_PER_TEST = 600
_ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Suite:
    name: str
    #: Downloads the package, and returns the folder from which it is imported and tested.
    folder: Callable[[], Path]
    #: For pytest, in that folder.
    arguments: list[str]


SUITES = [
    Suite("numbagg", packages.numbagg, ["numbagg"]),
    Suite("quantecon", packages.quantecon, ["-c", os.devnull, "quantecon"]),
]


def _run(suite: Suite, log: Path, python: list[str], *options: str) -> dict[str, tuple[str, str]]:
    """Run pytest until it gets to the end, starting it again after each test that kills it."""
    folder = suite.folder()
    paths = [str(folder), str(_ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    command = [*python, "-m", "pytest", "-p", "conformance.numba_outcomes", *options]
    command += [f"--outcomes={log}", f"--rootdir={folder}", "--continue-on-collection-errors"]
    command += [f"--timeout={_SECONDS_PER_TEST}", "--timeout-method=thread", "--tb=line"]
    log.unlink(missing_ok=True)
    outcomes: dict[str, tuple[str, str]] = {}
    while True:
        finished = subprocess.run(
            [*command, *suite.arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            capture_output=True,
            text=True,
            check=False,
        )
        before, outcomes = len(outcomes), numba_outcomes.read(log)
        if not outcomes:
            sys.exit(f"no test of {suite.name} ran:\n{(finished.stdout + finished.stderr)[-4000:]}")
        last, _ = next(reversed(outcomes.values()))
        if len(outcomes) == before or (finished.returncode >= 0 and last != numba_outcomes.CRASHED):
            return outcomes


def _passing_with_numba(suite: Suite) -> list[str]:
    kept = suite.folder() / "numba-passes.txt"
    if not kept.exists():
        print(f"Running the tests of {suite.name} with Numba", flush=True)
        outcomes = _run(suite, kept.with_name("numba.log"), [sys.executable])
        passed = [test for test, (outcome, _) in outcomes.items() if outcome == "passed"]
        kept.write_text("\n".join(passed))
    return kept.read_text().splitlines()


def _report(suite: Suite, tests: list[str], verbose: bool) -> bool:
    """Run these tests on hotloop, print what fails, and return whether enough pass."""
    only = suite.folder() / "chosen.txt"
    only.write_text("\n".join(tests))
    log = only.with_name("hotloop.log")
    outcomes = _run(suite, log, [sys.executable, "-m", "hotloop", "run"], f"--only={only}")
    failures = defaultdict(list)
    for test in tests:
        outcome, message = outcomes.get(test, (numba_outcomes.FAILED, "was not collected"))
        if outcome != numba_outcomes.PASSED:
            shown = message[:2000] if verbose else message.strip().partition("\n")[0][:200]
            failures[shown or outcome].append(test)
    passed = len(tests) - sum(map(len, failures.values()))
    share = passed / len(tests)
    print(f"\n{suite.name}: {passed} of the {len(tests)} tests that pass with Numba ({share:.1%})")
    for message, failed in sorted(failures.items(), key=lambda item: -len(item[1])):
        print(f"  {len(failed):4} fail, such as {failed[0]}\n{textwrap.indent(message, ' ' * 7)}")
    return share >= _TARGET


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.numba_suites", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("-v", "--verbose", action="store_true", help="show whole messages")
    options = parser.parse_args()
    named = [suite for suite in SUITES if suite.name in options.words]
    words = set(options.words) - {suite.name for suite in named}
    enough = True
    for suite in named or SUITES:
        tests = _passing_with_numba(suite)
        if chosen := [test for test in tests if not words or any(word in test for word in words)]:
            enough &= _report(suite, chosen, options.verbose)
    return int(not enough)


if __name__ == "__main__":
    sys.exit(main())
