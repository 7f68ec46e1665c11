"""Runs the tests' generators of random programs for a given time, one batch of seeds at a time.

Each batch is a process, so a crash or a hang ends only that batch. Its output is kept in the log
folder, under the command that repeats it.
"""

import argparse
import itertools
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ISAS = ["native", "avx2", "sse4"]
#: A batch that uses this much CPU time is taken to hang.
HANG_SECONDS = 300


@dataclass
class Generator:
    name: str
    command: list[str]
    batch: int
    programs: int = 0
    failed_batches: int = 0
    cpu_seconds: float = 0.0


def rust_test(crate: str, test: str, folder: Path) -> str:
    """A copy of a test's executable, which later builds leave alone."""
    copy = folder / test
    if not copy.exists():
        build = ["cargo", "test", "--no-run", "--profile=quick", "--message-format=json"]
        output = subprocess.check_output([*build, "-p", crate, "--test", test], cwd=ROOT)
        paths = (json.loads(line).get("executable") for line in output.splitlines())
        shutil.copy(next(filter(None, paths)), copy)
    return str(copy)


def generators(folder: Path) -> list[Generator]:
    passes = rust_test("hotloop-passes", "pipeline", folder)
    driver = rust_test("hotloop-driver", "launch", folder)
    # The tests' conftest would drop the settings of tier and instruction set.
    pytest = [sys.executable, "-m", "pytest", "-q", "--noconftest", "--tb=short"]
    return [
        Generator("Python loops", [*pytest, "tests/functions/language/test_random_loops.py"], 60),
        Generator("C snippets", [driver, "same_bits::"], 40),
        Generator("IR of serial loops", [passes, "serial::random"], 500),
        Generator(
            "Python control flow", [*pytest, "tests/functions/language/test_random_programs.py"], 10
        ),
        Generator(
            "Array statements", [*pytest, "tests/functions/language/test_random_arrays.py"], 10
        ),
        Generator("IR of kernels", [passes, "random::"], 300),
    ]


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_batch(generator: Generator, first_seed: int, isa: str, folder: Path) -> None:
    variables = {
        "HOTLOOP_TEST_FIRST_SEED": str(first_seed + generator.programs),
        "HOTLOOP_TEST_SEEDS": str(generator.batch),
        "HOTLOOP_TEST_PYTHON": sys.executable,
        "HOTLOOP_TEST_OPTIMIZER": str(ROOT / "python/hotloop/_optimizer.py"),
        "HOTLOOP_TIER": "baseline",
        "HOTLOOP_ISA": isa,
        "HOTLOOP_CACHE_DIR": "off",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    before = children_cpu_seconds()
    done = subprocess.run(
        generator.command,
        cwd=ROOT,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (HANG_SECONDS, HANG_SECONDS)),
    )
    generator.cpu_seconds += children_cpu_seconds() - before
    if done.returncode != 0:
        generator.failed_batches += 1
        log = folder / f"{generator.name} {first_seed + generator.programs}.log".replace(" ", "_")
        command = shlex.join([*map("=".join, variables.items()), *generator.command])
        log.write_bytes(command.encode() + b"\n" + done.stdout)
        print(f"failed: {log}", flush=True)
    generator.programs += generator.batch


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=int(time.time()), help="the first seed")
    parser.add_argument("--logs", type=Path, help="default: a new folder under build/random")
    arguments = parser.parse_args()
    folder = (arguments.logs or ROOT / f"build/random/{time.time_ns()}").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    every = generators(folder)
    print(f"first seed {arguments.seed}", flush=True)
    end = time.monotonic() + 60 * arguments.minutes
    for isa, generator in itertools.cycle(itertools.product(ISAS, every)):
        if time.monotonic() > end:
            break
        run_batch(generator, arguments.seed, isa, folder)
    for generator in every:
        print(
            f"{generator.name}: {generator.programs} programs, {generator.cpu_seconds:.0f} s of"
            f" CPU, {generator.failed_batches} batches failed"
        )
    return any(generator.failed_batches for generator in every)


if __name__ == "__main__":
    sys.exit(main())
