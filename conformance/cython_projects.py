"""`python -m conformance.cython_projects [NAME...]`: whole projects that use C headers.

Each is built from its sdist with no file edited, and runs its own tests beside the wheel that it
ships. The exit status is 1 if, for any project, fewer than 99% of the tests that pass with that
wheel pass with our build. C libraries come from conda-forge, so `micromamba` must be installed.
"""

from __future__ import annotations

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from conformance import numba_outcomes, packages

_TARGET = 0.99
_ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = ["libflint=3.5", "yaml"]
FLINT, PANDAS = "python-flint==0.9.0", "pandas==3.1.2"
_BUILD_TOOLS = ["meson", "meson-python", "ninja", "packaging", "pyproject-metadata", "versioneer"]

#: A slice of pandas' tests that reaches each of its modules.
_PANDAS_TESTS = """
    libs tslibs scalar test_algos.py test_take.py internals indexes/test_engines.py
    indexes/interval/test_interval_tree.py groupby/test_libgroupby.py reshape/test_pivot.py
    arrays/sparse/test_libsparse.py arrays/test_ndarray_backed.py arithmetic/test_object.py
    util/test_hashing.py util/test_assert_almost_equal.py dtypes/test_inference.py
    tseries/offsets/test_ticks.py tseries/offsets/test_business_day.py io/sas/test_byteswap.py
    io/parser/test_textreader.py io/parser/test_c_parser_only.py io/formats/test_to_csv.py
    window/test_base_indexer.py indexing/test_scalar.py
"""


@dataclass(frozen=True)
class _Project:
    requirement: str
    #: Builds the sdist, and gives the folder from which the result is imported.
    build: Callable[[Build], Path]
    #: Paths in that folder. One that is not there is taken from the sdist.
    tests: Sequence[str]


@dataclass(frozen=True)
class Build:
    sdist: Path
    #: A copy of the unpacked wheel.
    site: Path
    tier: str

    def run(self, *command: str | Path, check: bool = True) -> None:
        tools, libraries = packages.wheel("build-tools", _BUILD_TOOLS), packages.conda(LIBRARIES)
        folders = [tools / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        environment = os.environ | {
            "PATH": os.pathsep.join(map(str, folders)),
            "PYTHONPATH": str(tools),
            "PKG_CONFIG_PATH": str(libraries / "lib/pkgconfig"),
            "CYTHON": "hotloop-cython",
            "HOTLOOP_CYTHON_TIER": self.tier,
        }
        done = subprocess.run(
            command, cwd=self.sdist, env=environment, capture_output=True, text=True, check=False
        )
        if check and done.returncode != 0:
            sys.exit(f"{self.sdist.name} does not build:\n{(done.stdout + done.stderr)[-3000:]}")

    def set_up_meson(self) -> Path:
        """Return a new folder for `ninja` to build in."""
        folder = self.site.with_name(f"{self.site.name}-meson")
        shutil.rmtree(folder, ignore_errors=True)
        native = self.site / "native.ini"
        native.write_text(f"[binaries]\npython = '{sys.executable}'\n")
        self.run("meson", "setup", folder, f"--native-file={native}", "--wrap-mode=nodownload")
        return folder

    def with_hotloop(self, source: str, *flags: str) -> Path:
        (binary,) = self.site.glob(source.replace(".pyx", ".*.so"))
        binary.unlink()
        options = [f"--tier={self.tier}", f"--output={self.site}", *flags]
        self.run(sys.executable, "-m", "hotloop", "build", *options, source)
        return self.site


def _msgpack(build: Build) -> Path:
    return build.with_hotloop("msgpack/_cmsgpack.pyx", "-I.")


def _pyyaml(build: Build) -> Path:
    libraries = packages.conda(LIBRARIES)
    flags = ["-lyaml", f"-I{libraries / 'include'}", f"-L{libraries / 'lib'}"]
    return build.with_hotloop("yaml/_yaml.pyx", *flags)


def _flint(build: Build) -> Path:
    shutil.rmtree(build.site)
    # Its check would refuse Cython 3.3 too.
    settings = ["-Csetup-args=-Dflint_version_check=false", "-Csetup-args=-Dadd_flint_rpath=true"]
    options = ["--no-build-isolation", "--no-deps", "--no-cache-dir", f"--target={build.site}"]
    build.run(sys.executable, "-m", "pip", "install", *options, *settings, ".")
    return build.site


def _pandas(build: Build) -> Path:
    """One module is C++, so `pip` would fail. Its binary stays, and the helpers that it shares."""
    folder = build.set_up_meson()
    build.run("ninja", "-C", folder, "-k0", check=False)
    for binary in build.site.glob("pandas/_libs/**/*.so"):
        ours = folder / binary.relative_to(build.site)
        if binary.name.startswith("_cyutility."):
            continue
        if not ours.exists():
            print(f"  does not build: {binary.relative_to(build.site)}")
        else:
            binary.unlink()
            shutil.copy(ours, binary)
    return build.site


_PROJECTS = {
    "msgpack": _Project("msgpack==1.2.1", _msgpack, ["test"]),
    "pyyaml": _Project("pyyaml==6.0.3", _pyyaml, ["tests"]),
    "flint": _Project(FLINT, _flint, ["flint/test"]),
    "pandas": _Project(PANDAS, _pandas, [f"pandas/tests/{it}" for it in _PANDAS_TESTS.split()]),
}


def run_tests(site: Path, arguments: Sequence[str]) -> numba_outcomes.Outcomes:
    """Return the outcome and the message of each test. After a crash, the others still run."""
    (log := site / "outcomes.log").unlink(missing_ok=True)
    options = ["-p", "conformance.numba_outcomes", f"--outcomes={log}", "-c", os.devnull]
    options += [f"--rootdir={site}", "-p", "no:cacheprovider", "--timeout=600", "--tb=no"]
    # A built module must need no compiler.
    environment = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{_ROOT}"}
    environment |= {"CC": "false", "CXX": "false"}
    outcomes: numba_outcomes.Outcomes = {}
    while True:
        command = [sys.executable, "-m", "pytest", *options, *arguments]
        done = subprocess.run(command, cwd=site, env=environment, capture_output=True, check=False)
        before, outcomes = outcomes, numba_outcomes.read(log)
        if done.returncode >= 0 or len(outcomes) == len(before):
            # A test may have its own path as a parameter.
            return {test.replace(str(site), ""): it for test, it in outcomes.items()}


def compare(theirs: numba_outcomes.Outcomes, ours: numba_outcomes.Outcomes, target: float) -> bool:
    """Print what passes only with the wheel. Return whether the share `target` passes with ours."""
    passing = [test for test, (kind, _) in theirs.items() if kind == numba_outcomes.PASSED]
    failed = {test: ours.get(test, ("", "it did not run")) for test in passing}
    failed = {test: it for test, it in failed.items() if it[0] != numba_outcomes.PASSED}
    print(
        f"  {len(passing) - len(failed)} of the {len(passing)} tests that pass with its wheel pass"
    )
    reasons = {why.partition("\n")[0][:200] or kind: test for test, (kind, why) in failed.items()}
    for why, test in list(reasons.items())[:20]:
        print(f"    {test}\n{textwrap.indent(why, ' ' * 8)}")
    return bool(passing) and len(failed) <= (1 - target) * len(passing)


def _check(project: _Project, tier: str) -> bool:
    shipped = packages.wheel(project.requirement, [project.requirement])
    sdist, start = packages.sdist(project.requirement), time.perf_counter()
    site = project.build(Build(sdist, packages.linked_copy(shipped, "hotloop"), tier))
    print(f"{project.requirement}: built in {time.perf_counter() - start:.1f} s", flush=True)
    for folder, path in itertools.product([shipped, site], project.tests):
        if not (folder / path).exists():
            shutil.copytree(sdist / path, folder / path)
    return compare(run_tests(shipped, project.tests), run_tests(site, project.tests), _TARGET)


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.cython_projects", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(_PROJECTS))
    parser.add_argument("--tier", choices=["baseline", "optimized"], default="optimized")
    options = parser.parse_args()
    if unknown := set(options.names) - set(_PROJECTS):
        parser.error(f"there is no project {min(unknown)!r}")
    results = [_check(_PROJECTS[name], options.tier) for name in options.names or _PROJECTS]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
