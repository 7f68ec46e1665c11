"""Runs the suites, and prints their tables as Markdown under a line that names the hardware."""

from __future__ import annotations

import argparse
import importlib
import os
import platform
from importlib import metadata

SUITES = [
    "startup",
    "launch",
    "formulas",
    "reductions",
    "functions",
    "threads",
    "neighbours",
    "memory",
    "cython",
    "cython_large",
    "cuda",
]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench")
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}")
    chosen = parser.parse_args().suites or SUITES
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"unknown suite: {', '.join(unknown)}")
    os.environ["HOTLOOP_CACHE_DIR"] = "off"
    from hotloop import _hotloop, get_num_threads

    model, isa, _ = _hotloop.describe_cpu()
    versions = ", ".join(
        f"{name} {metadata.version(name)}" for name in ["numpy", "numexpr", "numba"]
    )
    print(
        f"{model}, {get_num_threads()} threads, {isa}; "
        f"Python {platform.python_version()}, {versions}"
    )
    for name in chosen:
        importlib.import_module(f"bench.{name}").run()


main()
