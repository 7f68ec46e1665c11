"""`python -m conformance.numba_own_tests [-v] [WORD...]`: the tests in Numba's wheel, on hotloop.

Words choose areas, and then tests whose names contain them. A test is left out if it uses Numba's
compiler, or skips itself. The exit status is 1 if under 90% of the others pass in some area.
"""

from __future__ import annotations

import argparse
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

from conformance import numba_outcomes, packages
from conformance.numba_suites import Runner, Suite, Tests
from conformance.numba_test_support import WORDING

_TARGET = 0.9

#: The files of each area, in `numba/tests`.
AREAS = {
    "strings": ["test_unicode.py", "test_unicode_array.py"],
    "dates": ["test_npdatetime.py"],
    "classes": ["test_jitclasses.py", "test_struct_ref.py"],
    "generators": ["test_generators.py"],
    "stencils": ["test_stencils.py"],
}
#: Those that they import.
_IMPORTED = ["annotation_usecases.py"]
#: A class whose tests all come from Numba's compiler, and which cannot even be defined without it.
_DATA_MODEL_TESTS = re.compile(r"^class \w+\(test_factory\(\)\):\n( .*\n)+", re.MULTILINE)


def _folder() -> Path:
    """Return a folder with the package `numba_tests`, from which Numba cannot be imported."""
    wheel = packages.numba()
    package = wheel.with_name(f"{wheel.name}-tests") / "numba_tests"
    package.mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").touch()
    for name in [*_IMPORTED, *(name for names in AREAS.values() for name in names)]:
        text = (wheel / "numba" / "tests" / name).read_text(encoding="utf-8")
        (package / name).write_text(_DATA_MODEL_TESTS.sub("", text), encoding="utf-8")
    return package.parent


def _report(area: str, words: list[str], verbose: bool) -> bool:
    """Run an area's tests, print what does not pass, and return whether enough do."""
    files = [f"numba_tests/{name}" for name in AREAS[area]]
    # Only methods of a `TestCase` are tests, as for Numba's own runner.
    arguments = ["-p", "conformance.numba_test_support", "-o", "python_functions=", *files]
    suite = Tests(f"numba-{area}", Suite(_folder, arguments), _folder())
    numba_outcomes.forget(suite.log(Runner.HOTLOOP), keep=None)
    outcomes = suite.run(Runner.HOTLOOP, *(f"--word={word}" for word in words))
    others = defaultdict(list)
    for test, (outcome, message) in outcomes.items():
        if outcome != numba_outcomes.PASSED:
            shown = message[:2000] if verbose else message.strip().partition("\n")[0][:200]
            others[outcome, shown].append(test.partition("::")[2] or test)
    left_out = sum(len(tests) for key, tests in others.items() if key[0] == numba_outcomes.SKIPPED)
    failed = sum(map(len, others.values())) - left_out
    reworded = sum(len(tests) for (_, message), tests in others.items() if WORDING in message)
    passed = len(outcomes) - left_out - failed
    share = passed / max(passed + failed, 1)
    print(
        f"{area}: {passed} tests pass ({share:.1%}) and {failed} fail, {reworded} of them only by "
        f"a message's wording; {left_out} more are left out"
    )
    for (outcome, message), tests in sorted(others.items(), key=lambda item: -len(item[1])):
        print(
            f"  {len(tests):4} {outcome}, such as {tests[0]}\n{textwrap.indent(message, ' ' * 7)}"
        )
    return share >= _TARGET


def main() -> int:
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help=f"such as {', '.join(AREAS)}")
    parser.add_argument("-v", "--verbose", action="store_true", help="show whole messages")
    options = parser.parse_args()
    words = [word for word in options.words if word not in AREAS]
    areas = [area for area in AREAS if area in options.words] or AREAS
    enough = [_report(area, words, options.verbose) for area in areas]
    return int(not all(enough))


if __name__ == "__main__":
    sys.exit(main())
