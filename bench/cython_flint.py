"""Small operations of python-flint. `MODULES` picks some of its modules.

hotloop builds all the modules, and optimises only those that are timed. They
call the FLINT that the wheel holds, so the library is the same on both sides.
"""

from __future__ import annotations

import functools
import sys
from pathlib import Path

from bench import shipped
from conformance import packages
from conformance.cython_projects import FLINT, LIBRARIES, Build

_SETUP = """
from flint import arb, fmpq, fmpz, fmpz_poly, nmod
a, b, big = fmpz(12345), fmpz(678), fmpz(3) ** 200
p, q = fmpq(3, 7), fmpq(5, 11)
m, n = nmod(12345, 65537), nmod(678, 65537)
coefficients = list(range(20))
f, g = fmpz_poly(coefficients), fmpz_poly([1, 2, 3])
x, y = arb(1.5), arb(2).sqrt()
"""
_CASES = {
    "fmpz": ["fmpz(12345)", "a + b", "a * 3", "a // b", "a < b", "int(a)", "big * big"],
    "fmpq": ["fmpq(3, 7)", "p + q", "p * q", "p == q"],
    "nmod": ["m + n", "m * n", "m ** 5"],
    "fmpz_poly": ["fmpz_poly(coefficients)", "f + g", "f * g", "f[3]", "f.coeffs()"],
    "arb": ["x + y", "x * y", "x.sqrt()"],
}


def run() -> None:
    names, wheel = shipped.chosen(_CASES), packages.wheel(FLINT, [FLINT])
    cases = {f"{name}: `{it}`": it for name in names for it in _CASES[name]}
    whole = packages.linked_copy(wheel, "baseline")
    for binary in whole.glob("flint/**/*.so"):
        binary.unlink()
    _build(whole, "baseline", ["flint"])
    replace = functools.partial(_with_optimised, whole, names)
    shipped.compare(FLINT.replace("==", " "), wheel, replace, _SETUP, cases)


def _with_optimised(whole: Path, names: list[str], suffix: str) -> Path:
    site = packages.linked_copy(whole, suffix)
    _build(site, "optimized", [f"flint/types/{name}.pyx" for name in names])
    return site


def _build(site: Path, tier: str, sources: list[str]) -> None:
    flags = [f"--tier={tier}", f"--output={site}", f"-I{packages.conda(LIBRARIES) / 'include'}"]
    flags += [f"-S{it}" for it in sorted(site.glob("python_flint.libs/*"))]
    build = Build(packages.sdist(FLINT) / "src", site, tier)
    build.run(sys.executable, "-m", "hotloop", "build", *flags, *sources)
