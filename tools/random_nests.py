"""Runs random nests for a given time, and counts the transformations that they reach.

Each program is compiled as a function, and every fifth also in a Cython module. Its calls must give
the bits, the exception and the earlier stores of the undecorated function, on one to four threads.
"""

import argparse
import collections
import re
import sys
import tempfile
import time
from pathlib import Path

import hotloop as hl

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/functions/language"))
from nest_calls import as_module, compare, outcome, plain  # type: ignore[import-not-found]
from nest_generator import Program  # type: ignore[import-not-found]

#: The iterations of each call. The last is long enough for threads.
CALLS = [1500] * 4 + [6000] * 3 + [100_000]


def check(seed: int, counts: collections.Counter[str]) -> None:
    program = Program(seed)
    compiled = hl.njit(plain(program)).optimize()
    counts.update(f"calls: {ending}" for ending in compare(compiled, program, seed, CALLS))

    def note_remarks(*arguments: object) -> tuple[()]:
        lines = str(compiled.explain(*arguments)).splitlines()[4:]
        remarks = {re.split(r"[,:]| of \d", line)[0].strip() for line in lines if ": " in line}
        counts.update(f"programs: {remark}" for remark in remarks)
        return ()

    outcome(note_remarks, program, seed, 100)
    if seed % 5 == 0:
        with tempfile.TemporaryDirectory() as folder:
            [function], _ = as_module([program], Path(folder))
        counts["calls in modules"] += len(compare(function, program, seed, CALLS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1000, help="that of the first program")
    options = parser.parse_args()
    counts: collections.Counter[str] = collections.Counter()
    seed, deadline = options.seed, time.monotonic() + 60 * options.minutes
    while time.monotonic() < deadline:
        try:
            check(seed, counts)
        except Exception as error:
            counts["failures"] += 1
            print(f"seed {seed} fails: {type(error).__name__}: {error}", flush=True)
        seed += 1
    print(f"{seed - options.seed} programs, from seed {options.seed}")
    for name, count in sorted(counts.items()):
        print(f"{count:7} {name}")
    return int(counts["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
