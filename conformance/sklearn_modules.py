"""`python -m conformance.sklearn_modules [-v] [WORD...]`: scikit-learn on modules that we build.

It builds the `.pyx` files in scikit-learn's wheel, puts the results in place of its binaries, runs
its own tests, and times some loops against the binaries. Words choose modules to test. The exit
status is 1 if fewer than 20 modules pass, or if a chosen one does not.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from conformance import numba_outcomes, packages
from hotloop import CompileError
from hotloop._cython import module

_TARGET = 20
_SECONDS_PER_TEST = 600
_ROOT = Path(__file__).resolve().parent.parent

_BOOSTING = "ensemble/_hist_gradient_boosting"
_K_MEANS = ["cluster/tests/test_k_means.py"]
_HDBSCAN = ["cluster/tests/test_hdbscan.py"]
_SEARCHES = ["search", "search_underflow", "search_neighbors", "perplexity_stability"]
_LOSS = ["_loss/tests/test_loss.py"]
_SAG, _SGD = ["linear_model/tests/test_sag.py"], ["linear_model/tests/test_sgd.py"]

#: Each module, with tests that reach it. The others use C++ or C headers, or share a `cdef class`
#: with a module that does.
_MODULES = {
    "_isotonic": ["tests/test_isotonic.py"],
    "_loss/_loss": _LOSS,
    "cluster/_hdbscan/_reachability": ["cluster/_hdbscan/tests/test_reachibility.py", *_HDBSCAN],
    "cluster/_hdbscan/_tree": _HDBSCAN,
    "cluster/_k_means_common": _K_MEANS,
    "cluster/_k_means_minibatch": _K_MEANS,
    "datasets/_svmlight_format_fast": ["datasets/tests/test_svmlight_format.py"],
    "decomposition/_cdnmf_fast": ["decomposition/tests/test_nmf.py"],
    "decomposition/_online_lda_fast": ["decomposition/tests/test_online_lda.py"],
    f"{_BOOSTING}/_binning": [f"{_BOOSTING}/tests/test_binning.py"],
    f"{_BOOSTING}/_gradient_boosting": [f"{_BOOSTING}/tests/test_warm_start.py"],
    f"{_BOOSTING}/_predictor": [f"{_BOOSTING}/tests/test_predictor.py"],
    f"{_BOOSTING}/common": [f"{_BOOSTING}/tests/test_grower.py"],
    f"{_BOOSTING}/histogram": [f"{_BOOSTING}/tests/test_histogram.py"],
    f"{_BOOSTING}/splitting": [f"{_BOOSTING}/tests/test_splitting.py"],
    "linear_model/_cd_fast": ["linear_model/tests/test_sparse_coordinate_descent.py"],
    "linear_model/_sag_fast": _SAG,
    "linear_model/_sgd_fast": _SGD,
    "manifold/_utils": [f"manifold/tests/test_t_sne.py::test_binary_{it}" for it in _SEARCHES],
    "metrics/_pairwise_fast": ["metrics/tests/test_pairwise.py"],
    "metrics/cluster/_expected_mutual_info_fast": ["metrics/cluster/tests/test_supervised.py"],
    "utils/_bitset": ["utils/tests/test_bitset.py"],
    "utils/_cython_blas": ["utils/tests/test_cython_blas.py"],
    "utils/_isfinite": ["utils/tests/test_validation.py"],
    "utils/_random": ["utils/tests/test_random.py"],
    "utils/_seq_dataset": ["utils/tests/test_seq_dataset.py"],
    "utils/_sorting": ["utils/tests/test_sorting.py"],
    "utils/_typedefs": ["utils/tests/test_typedefs.py"],
    "utils/_weight_vector": ["utils/tests/test_weight_vector.py", *_SGD],
    "utils/arrayfuncs": ["utils/tests/test_arrayfuncs.py"],
    "utils/sparsefuncs_fast": ["utils/tests/test_sparsefuncs.py"],
}

#: The binaries that remain cimport some names that only Cython exports, such as functions of
#: memoryviews. For those alone, the end of a loader offers what the binary that it replaced has.
_SERVE_BINARIES = """
_own_capsules = globals().pop("__pyx_capi__", {})

def __getattr__(name):
    if name != "__pyx_capi__":
        raise AttributeError(name)
    from importlib.machinery import ExtensionFileLoader
    from importlib.util import module_from_spec, spec_from_loader

    loader = ExtensionFileLoader(__name__, __file__.removesuffix(".py") + ".replaced")
    binary = module_from_spec(spec_from_loader(__name__, loader))
    loader.exec_module(binary)
    return getattr(binary, "__pyx_capi__", {}) | _own_capsules
"""


def _replace(folder: Path, name: str, tier: str) -> str | None:
    """Build one module in place of its binary, or return why that cannot be done."""
    source = folder / "sklearn" / f"{name}.pyx"
    options = module.Options(directives=packages.SCIKIT_LEARN_DIRECTIVES, tier=tier)
    try:
        built = module.build(source, "sklearn." + name.replace("/", "."), options)
    except (CompileError, SystemError) as error:
        return str(error)
    loader = module.write(built, source.parent, source.stem)
    loader.write_text(loader.read_text() + _SERVE_BINARIES)
    (binary,) = source.parent.glob(f"{source.stem}.*.so")
    binary.rename(source.with_suffix(".replaced"))
    return None


def _python(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    paths = [str(folder), str(_ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


def _test(folder: Path, file: str) -> tuple[int, dict[str, str]]:
    """Return how many tests of a file pass, and the message of each that fails."""
    log = folder / "outcomes.log"
    log.unlink(missing_ok=True)
    options = ["-p", "conformance.numba_outcomes", f"--outcomes={log}", "-c", os.devnull]
    options += [f"--rootdir={folder}", f"--timeout={_SECONDS_PER_TEST}", "--timeout-method=thread"]
    finished = _python(folder, "-m", "pytest", *options, "--tb=line", f"sklearn/{file}")
    outcomes = numba_outcomes.read(log)
    failing = (numba_outcomes.FAILED, numba_outcomes.CRASHED)
    failed = {test: why or kind for test, (kind, why) in outcomes.items() if kind in failing}
    if finished.returncode != 0 and not failed:
        failed[file] = (finished.stdout + finished.stderr)[-2000:]
    return sum(kind == numba_outcomes.PASSED for kind, _ in outcomes.values()), failed


def _compare_speed(original: Path, copy: Path) -> None:
    seconds: dict[Path, dict[str, float]] = {original: {}, copy: {}}
    for folder in [original, copy] * 2:
        finished = _python(folder, "-m", "conformance.sklearn_loops")
        if finished.returncode != 0:
            sys.exit(f"the loops failed in {folder}:\n{finished.stderr[-2000:]}")
        for name, taken in json.loads(finished.stdout).items():
            seconds[folder][name] = min(taken, seconds[folder].get(name, taken))
    print(f"\n{'One thread, CPU time in ms':40} {'binary':>8} {'hotloop':>8} {'speed':>7}")
    ratios = {name: taken / seconds[copy][name] for name, taken in seconds[original].items()}
    for name, ratio in ratios.items():
        theirs, ours = 1000 * seconds[original][name], 1000 * seconds[copy][name]
        print(f"{name:40} {theirs:8.2f} {ours:8.2f} {ratio:6.2f}x")
    print(f"{'geometric mean':58} {statistics.geometric_mean(ratios.values()):6.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.sklearn_modules", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("-v", "--verbose", action="store_true", help="show whole messages")
    parser.add_argument("--tier", choices=["baseline", "optimized"], default="optimized")
    parser.add_argument("--only", choices=["tests", "speed"])
    options = parser.parse_args()
    chosen = [name for name in _MODULES if any(word in name for word in options.words or [""])]
    original = packages.scikit_learn()
    copy = packages.scikit_learn_sources("hotloop")
    start = time.perf_counter()
    # All are built, since some cimport what only we can share with them.
    refused = {name: why for name in _MODULES if (why := _replace(copy, name, options.tier))}
    taken = time.perf_counter() - start
    print(f"{packages.SCIKIT_LEARN}: built {len(_MODULES) - len(refused)} modules in {taken:.1f} s")
    for name, why in refused.items():
        print(f"  does not compile: {name}\n{textwrap.indent(why, ' ' * 6)}")

    results: dict[str, tuple[int, dict[str, str]]] = {}
    passing = 0
    for name in [it for it in chosen if it not in refused and options.only != "speed"]:
        results |= {file: _test(copy, file) for file in _MODULES[name] if file not in results}
        passed = sum(results[file][0] for file in _MODULES[name])
        failed = {test: why for file in _MODULES[name] for test, why in results[file][1].items()}
        print(f"  {name:55} {passed:5} passed {len(failed):4} failed", flush=True)
        for why, test in list({why: test for test, why in failed.items()}.items())[:5]:
            shown = why[:2000] if options.verbose else why.strip().partition("\n")[0][:200]
            print(f"    {test}\n{textwrap.indent(shown, ' ' * 8)}")
        passing += passed > 0 and not failed
    if results:
        total = sum(passed for passed, _ in results.values())
        print(f"{passing} of {len(chosen)} modules pass; {total} tests passed")
    if options.only == "speed" or not (options.only or options.words):
        _compare_speed(original, copy)
    return int(options.only != "speed" and passing < (len(chosen) if options.words else _TARGET))


if __name__ == "__main__":
    sys.exit(main())
