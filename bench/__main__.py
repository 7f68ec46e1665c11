"""Runs the suites, and prints their tables as Markdown under a line that names the hardware."""

from __future__ import annotations

import argparse
import importlib
import os
import sys

from bench import publish
from bench.catalogue import FORMULAS
from bench.measure import PRINTED, describe_machine

#: Those that run by default, and that the manual has tables of.
RECORDED = [
    *("startup", "launch", "functions", "nests", "arrays", "formulas"),
    *("cython", "threads", "neighbours"),
]
SUITES = [
    *RECORDED,
    *("prelude", "rows", "reductions", "memory", "growth", "cuda"),
    *("cython_large", "cython_pandas", "cython_flint", "cython_flint_builds"),
    *("cython_pyarrow", "cython_pyarrow_builds"),
]

#: What each library reads as it starts. JAX follows the affinity mask.
_ONE_THREAD = dict.fromkeys(["NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS", "OMP_NUM_THREADS"], "1")
_AVX2 = {
    "HOTLOOP_ISA": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench")
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--one-thread", action="store_true", help="keep every library to one core")
    parser.add_argument("--avx2", action="store_true", help="keep every library from AVX-512")
    parser.add_argument("--write", action="store_true", help="put a whole run into the manual")
    formulas = parser.add_argument_group("the formulas suite")
    formulas.add_argument("--elements", type=float, default=1e6, help="a million by default")
    formulas.add_argument("--only", action="append", metavar="NAME", help="one formula; repeatable")
    arrays = parser.add_argument_group("the arrays and prelude suites")
    peers = ["numpy", "numba", "pythran", "jax"]
    arrays.add_argument("--peer", action="append", choices=peers, help="all by default; repeatable")
    arrays.add_argument(
        "--program", action="append", metavar="NAME", help="one function; repeatable"
    )
    options = parser.parse_args()
    if options.write and sys.argv[1:] != ["--write"]:
        parser.error("--write takes no suite and no other option, since the manual shows one run")
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite: {', '.join(unknown)}")
    if unknown := set(options.only or ()) - {formula.name for formula in FORMULAS}:
        parser.error(f"unknown formula: {', '.join(unknown)}")
    if not 1 <= options.elements < 1e12:
        parser.error("--elements must be a positive number of elements")
    return options


def main() -> None:
    options = _options()
    os.environ["HOTLOOP_CACHE_DIR"] = "off"
    # An installed package has its bytecode, so the checkout's imports are timed with theirs.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if options.one_thread:
        os.environ.update(_ONE_THREAD)
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    if options.avx2:
        os.environ.update(_AVX2)
    print(describe_machine())
    results = {}
    for name in options.suites or RECORDED:
        first = len(PRINTED)
        takes_options = name in ("formulas", "arrays", "prelude")
        importlib.import_module(f"bench.{name}").run(*([options] if takes_options else []))
        results[name] = PRINTED[first:]
    if options.write:
        publish.write(describe_machine(), results)


main()
