"""`python -m conformance.meson_projects [NAME [WORD...]]`: scikit-learn, SciPy and `numpy.random`.

Each project's own meson build runs with `hotloop-cython`, with no file edited, but makes only the
Cython modules. Those take the place of the binaries in its wheel, and the tests that reach each
one run there. Words choose the modules to test. The exit status is 1 if a module does not build, or
fails a test that passes with the wheel. SciPy's build asks for a Fortran compiler, which comes from
conda-forge, so `micromamba` must be installed.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from conformance import meson_project_tests, numba_outcomes, packages
from conformance.numba_outcomes import PASSED, Outcomes

_ROOT = Path(__file__).resolve().parent.parent
_BUILD_TOOLS = ["meson", "ninja", "pybind11"]

#: The rule in `build.ninja` that translates a module, with its binary and the suffix of its C file.
_TRANSLATION = re.compile(r"^build (\S+\.so)\.p/\S+\.(c|cpp): \S+ \S+\.pyx\b", re.MULTILINE)


@dataclass(frozen=True)
class _Project:
    requirement: str
    #: Gives the folder of its unpacked wheel.
    wheel: Callable[[], Path]
    #: For each module, the paths in that folder of some tests that reach it.
    tests: Mapping[str, Sequence[str]]
    #: One of those tests in this many is run.
    every: int = 1
    options: Sequence[str] = ()
    #: A module that prints the seconds that some calls take.
    loops: str | None = None
    #: Gives the variables that its build needs, for a wheel and a folder for further files.
    environment: Callable[[Path, Path], dict[str, str]] = lambda _wheel, _folder: {}


def _scipy_environment(wheel: Path, folder: Path) -> dict[str, str]:
    """The modules link with the BLAS that the rest of the wheel uses."""
    (library,) = wheel.glob("scipy.libs/libscipy_openblas*.so")
    description = f"""\
        Name: scipy-openblas
        Description: The library in SciPy's wheel
        Version: 0.3
        Cflags: -DBLAS_SYMBOL_PREFIX=scipy_
        Libs: {library} -Wl,-rpath,{library.parent}
    """
    (folder / "scipy-openblas.pc").write_text(textwrap.dedent(description))
    (fortran,) = packages.conda(["gfortran_impl_linux-64"]).glob("bin/*-gfortran")
    return {"PKG_CONFIG_PATH": str(folder), "FC": str(fortran)}


def _wheel_of(requirement: str) -> Callable[[], Path]:
    return lambda: packages.wheel(requirement, [requirement])


_PROJECTS = {
    "numpy": _Project(
        packages.NUMPY,
        _wheel_of(packages.NUMPY),
        meson_project_tests.NUMPY,
        every=2,
        options=["-Dblas=none", "-Dlapack=none", "-Ddisable-optimization=true"],
    ),
    "sklearn": _Project(
        packages.SCIKIT_LEARN,
        packages.scikit_learn,
        meson_project_tests.SCIKIT_LEARN,
        every=4,
        loops="conformance.sklearn_loops",
    ),
    "scipy": _Project(
        packages.SCIPY,
        _wheel_of(packages.SCIPY),
        meson_project_tests.SCIPY,
        every=6,
        options=["-Duse-pythran=false"],
        environment=_scipy_environment,
    ),
}


class _Build:
    """The folder in which meson builds a project."""

    def __init__(self, project: _Project, tier: str) -> None:
        self._project, self._tier, wheel = project, tier, project.wheel()
        self._sdist = packages.sdist(project.requirement)
        self.folder = wheel.with_name(f"{wheel.name}-meson-{tier}")
        self._inputs = self.folder.with_name(f"{self.folder.name}-inputs")
        self._inputs.mkdir(exist_ok=True)
        tools = packages.wheel("meson-tools", _BUILD_TOOLS)
        programs = [tools / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        self._environment = os.environ | project.environment(wheel, self._inputs)
        self._environment |= {
            "PATH": os.pathsep.join(map(str, programs)),
            "PYTHONPATH": str(tools),
            "CYTHON": "hotloop-cython",
            "HOTLOOP_CYTHON_TIER": tier,
        }

    def _run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self._sdist,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    def configure(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        (native := self._inputs / "native.ini").write_text(
            f"[binaries]\npython = '{sys.executable}'\n"
        )
        # NumPy builds only with its own fork of meson.
        fork = self._sdist / "vendored-meson/meson/meson.py"
        meson: list[str | Path] = [sys.executable, fork] if fork.exists() else ["meson"]
        kind = "plain" if self._tier == "baseline" else "release"
        options = [f"--native-file={native}", "--wrap-mode=nodownload", f"--buildtype={kind}"]
        done = self._run(*meson, "setup", self.folder, *options, *self._project.options)
        if done.returncode != 0:
            sys.exit(f"{self._sdist.name} cannot be configured:\n{done.stdout[-3000:]}")

    def modules(self, language: str | None) -> dict[str, str]:
        """The path of each Cython module's binary, by its dotted name. `None` is any language."""
        rules = _TRANSLATION.findall((self.folder / "build.ninja").read_text())
        binaries = sorted(binary for binary, suffix in rules if language in (None, suffix))
        return {it.partition(".")[0].replace("/", "."): it for it in binaries}

    def make(self, binary: str) -> str | None:
        """Build one module, or return why that cannot be done."""
        done = self._run("ninja", "--quiet", "-C", self.folder, binary)
        # The first lines name the target and the command.
        return "".join(done.stdout.splitlines(keepends=True)[2:]) if done.returncode else None


def _test(site: Path, paths: Sequence[str], *options: str) -> Outcomes:
    """Return the outcome and the message of each test. After a crash, the others still run."""
    (log := site / "outcomes.log").unlink(missing_ok=True)
    options += "-p", "conformance.numba_outcomes", f"--outcomes={log}", "-c", os.devnull
    options += f"--rootdir={site}", "-p", "no:cacheprovider", "--timeout=600", "--tb=no"
    # A built module must need no compiler.
    environment = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{_ROOT}", "CC": "false"}
    outcomes: Outcomes = {}
    while True:
        command = [sys.executable, "-m", "pytest", *options, "--continue-on-collection-errors"]
        done = subprocess.run(
            [*command, *paths], cwd=site, env=environment, capture_output=True, check=False
        )
        before, outcomes = outcomes, numba_outcomes.read(log)
        if not outcomes:
            sys.exit(f"no test ran:\n{(done.stdout + done.stderr).decode()[-3000:]}")
        if done.returncode >= 0 or len(outcomes) == len(before):
            return outcomes


def _failures(project: _Project, outcomes: Outcomes) -> dict[str, str]:
    """The message of each test that failed, unless it does not pass with the wheel either."""
    failing = numba_outcomes.FAILED, numba_outcomes.CRASHED
    failed = {test: why or kind for test, (kind, why) in outcomes.items() if kind in failing}
    if not failed:
        return {}
    wheel = packages.linked_copy(project.wheel(), "shipped")
    (listed := wheel / "failed.txt").write_text("\n".join(failed))
    theirs = _test(wheel, sorted({test.partition("::")[0] for test in failed}), f"--only={listed}")
    return {test: why for test, why in failed.items() if theirs.get(test, [""])[0] == PASSED}


def _compare_speed(loops: str, wheel: Path, site: Path) -> None:
    seconds: dict[Path, dict[str, float]] = {wheel: {}, site: {}}
    for folder in [wheel, site] * 2:
        environment = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{_ROOT}"}
        printed = subprocess.check_output([sys.executable, "-m", loops], env=environment)
        for name, taken in json.loads(printed).items():
            seconds[folder][name] = min(taken, seconds[folder].get(name, taken))
    print(f"\n{'One thread, CPU time in ms':40} {'binary':>8} {'hotloop':>8} {'speed':>7}")
    ratios = {name: taken / seconds[site][name] for name, taken in seconds[wheel].items()}
    for name, ratio in ratios.items():
        theirs, ours = 1000 * seconds[wheel][name], 1000 * seconds[site][name]
        print(f"{name:40} {theirs:8.2f} {ours:8.2f} {ratio:6.2f}x")
    print(f"{'geometric mean':58} {statistics.geometric_mean(ratios.values()):6.2f}x")


def _show(heading: str, message: str, options: argparse.Namespace) -> None:
    shown = message[:3000] if options.verbose else message.strip().partition("\n")[0][:200]
    print(f"    {heading}\n{textwrap.indent(shown, ' ' * 8)}", flush=True)


def _replace_modules(project: _Project, options: argparse.Namespace) -> tuple[Path, list[str], int]:
    """Return a copy of the wheel, the modules of ours in it, and how many were tried."""
    build, start = _Build(project, options.tier), time.perf_counter()
    if not (options.keep and (build.folder / "build.ninja").exists()):
        build.configure()
    site, built = packages.linked_copy(project.wheel(), "hotloop"), []
    # A project can also have modules that it builds only in place of something else.
    modules = build.modules(options.language)
    modules = {name: binary for name, binary in modules.items() if (site / binary).exists()}
    for name, binary in modules.items():
        if why := build.make(binary):
            _show(f"does not build: {name}", why, options)
        else:
            (site / binary).unlink()
            shutil.copy(build.folder / binary, site / binary)
            built.append(name)
    taken = time.perf_counter() - start
    print(f"{project.requirement}: built {len(built)} of {len(modules)} modules in {taken:.0f} s")
    return site, built, len(modules)


def _check(project: _Project, options: argparse.Namespace) -> bool:
    site, built, tried = _replace_modules(project, options)
    is_whole_run = options.tier == "optimized" and not (options.only or options.words)
    if project.loops and (is_whole_run or options.only == "speed"):
        _compare_speed(project.loops, project.wheel(), site)
    if options.only:
        return len(built) == tried
    chosen = [name for name in built if any(word in name for word in options.words or [""])]
    paths = {name: tuple(project.tests.get(name, ())) for name in chosen}
    outcomes: Outcomes = {}
    # A slice can miss a module with few tests, which then runs all of them.
    for every in dict.fromkeys([options.every or project.every, 1]):
        ran = [test for test, (kind, _) in outcomes.items() if kind != numba_outcomes.SKIPPED]
        missed = [own for own in paths.values() if not any(it.startswith(own) for it in ran)]
        if left := sorted({path for own in missed for path in own}):
            outcomes |= _test(site, left, f"--every={every}")
    failed, passing = _failures(project, outcomes), 0
    passed = [test for test, (kind, _) in outcomes.items() if kind == PASSED]
    for name, own in paths.items():
        count = sum(test.startswith(own) for test in passed)
        files = tuple(path.partition("::")[0] for path in own)
        bad = [test for test in failed if test.startswith(own) or test in files]
        print(f"  {name:70} {count:5} passed {len(bad):4} failed")
        passing += count > 0 and not bad
    for why, test in list({why: test for test, why in failed.items()}.items())[:30]:
        _show(test, why, options)
    print(f"  {passing} of {len(chosen)} modules pass")
    print(f"  {len(passed)} of the {len(passed) + len(failed)} tests that pass with its wheel pass")
    return len(built) == tried and passing == len(chosen)


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.meson_projects", description=__doc__)
    parser.add_argument("name", nargs="?", choices=_PROJECTS)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("-v", "--verbose", action="store_true", help="show whole messages")
    parser.add_argument("--tier", choices=["baseline", "optimized"], default="optimized")
    parser.add_argument("--language", choices=["c", "cpp"], help="build only such modules")
    parser.add_argument("--every", type=int, help="run one test in this many")
    parser.add_argument("--keep", action="store_true", help="keep what an earlier run has built")
    parser.add_argument("--only", choices=["build", "speed"])
    options = parser.parse_args()
    names = [options.name] if options.name else _PROJECTS
    results = [_check(_PROJECTS[name], options) for name in names]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
