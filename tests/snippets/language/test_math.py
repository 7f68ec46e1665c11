"""The math functions as users call them: against NumPy's tables, C's special values and mpmath."""

import csv
import itertools
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import hotloop as hl
from support import on_x86_64

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "tools"))

import accuracy_complex
from accuracy_reference import (
    FUNCTIONS,
    PRECISIONS,
    Floats,
    Function,
    Precision,
    arguments_for,
    errors,
    exact_values,
    kernel,
)

TABLES = Path(np.__file__).parent / "_core/tests/data"
TABULATED = sorted(path.stem.split("-")[-1] for path in TABLES.glob("umath-validation-set-*.csv"))
INF, NAN = math.inf, math.nan

each_precision = pytest.mark.parametrize("precision", PRECISIONS)


def c_name(numpy_name: str) -> str:
    return numpy_name.replace("arc", "a").replace("power", "pow")


def special_values(precision: Precision) -> Floats:
    limits = np.finfo(precision)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 2.5, 3, limits.max, INF, NAN]
    values = np.array(sizes, precision)
    return np.concatenate([values, -values])


def assert_identical(got: Floats, expected: Floats) -> None:
    """Equal, with the same signs of zero. Any NaN is as good as another."""
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


def assert_close(got: Floats, expected: Floats, ulps: int) -> None:
    """Identical where a zero, an infinity or a NaN is expected, and near elsewhere."""
    special = (expected == 0) | ~np.isfinite(expected)
    assert_identical(got[special], expected[special])
    np.testing.assert_array_max_ulp(got[~special], expected[~special], ulps)


def test_numpy_ships_its_tables() -> None:
    assert len(TABULATED) >= 20


@each_precision
@pytest.mark.parametrize("name", TABULATED)
def test_numpy_validation_table(name: str, precision: Precision) -> None:
    lines = (TABLES / f"umath-validation-set-{name}.csv").read_text().splitlines()
    rows = [row for row in csv.reader(lines) if row[:1] == [f"np.{precision.__name__}"]]
    unsigned = f"u{np.dtype(precision).itemsize}"
    x, expected = (
        np.array([int(row[column], 16) for row in rows], unsigned).view(precision)
        for column in (1, 2)
    )
    got = kernel(c_name(name), 1)(x)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(expected))
    np.testing.assert_array_max_ulp(got, expected, min(int(row[3]) for row in rows))


@on_x86_64
def test_numpy_validation_tables_hold_without_fma() -> None:
    """SSE4 has no FMA, so it takes other formulas. The instruction set is fixed for a process."""
    test = f"{__file__}::{test_numpy_validation_table.__name__}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    environment = os.environ | {"HOTLOOP_ISA": "sse4"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


@each_precision
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_samples_are_within_the_bounds(function: Function, precision: Precision) -> None:
    arguments = arguments_for(function, precision, 100)
    exact = exact_values(function, arguments)
    for fast in (False, True):
        results = kernel(function.name, function.arity, fast)(*arguments)
        error = errors(function, arguments[0], results, exact)
        worst = [argument[error.argmax()] for argument in arguments]
        assert error.max() <= function.bound_for(precision, fast), f"at {worst}, {fast=}"


@pytest.mark.parametrize("name", ["exp2", "expm1", "log1p"])
def test_complex_samples_are_within_the_bound(name: str) -> None:
    """Other tests compare complex functions with NumPy's, which are too rough for these."""
    (function,) = (each for each in accuracy_complex.FUNCTIONS if each.name == name)
    assert max(accuracy_complex.worst_errors(function, 100)) <= accuracy_complex.BOUND


@each_precision
@pytest.mark.parametrize("name", [*TABULATED, "arctan2", "hypot", "power"])
def test_special_values_are_those_of_c(name: str, precision: Precision) -> None:
    ufunc = getattr(np, name)
    grids = np.meshgrid(*[special_values(precision)] * ufunc.nin)
    arguments = [grid.ravel() for grid in grids]
    with np.errstate(all="ignore"):
        # The long double loops call the C library itself.
        expected = ufunc(*(argument.astype(np.longdouble) for argument in arguments))
        expected = expected.astype(precision)
    for fast in (False, True):
        assert_close(kernel(c_name(name), ufunc.nin, fast)(*arguments), expected, 8)


SPECIAL_VALUES = {
    "erf": [(0.0, 0.0), (-0.0, -0.0), (INF, 1), (-INF, -1)],
    "erfc": [(0, 1), (INF, 0), (-INF, 2), (1e30, 0)],
    "erfcx": [(0, 1), (INF, 0), (-INF, INF), (-30, INF)],
    "normcdf": [(0, 0.5), (INF, 1), (-INF, 0)],
    "erfinv": [(0.0, 0.0), (-0.0, -0.0), (1, INF), (-1, -INF), (1.5, NAN), (-INF, NAN)],
    "erfcinv": [(0, INF), (1, 0), (2, -INF), (-0.5, NAN), (2.5, NAN)],
    "normcdfinv": [(0, -INF), (0.5, 0), (1, INF), (-0.5, NAN), (1.5, NAN)],
    "lgamma": [(1, 0), (2, 0), (0, INF), (-3, INF), (INF, INF), (-INF, INF)],
    "tgamma": [(0.0, INF), (-0.0, -INF), (-3, NAN), (-INF, NAN), (INF, INF), (-200.5, -0.0)],
    "sinpi": [(-0.0, -0.0), (1, 0), (-1, -0.0), (0.5, 1), (1e30, 0), (INF, NAN)],
    "cospi": [(0, 1), (0.5, 0), (-1.5, 0), (1, -1), (1e30, 1), (INF, NAN)],
    "exp10": [(0, 1), (3, 1000), (-INF, 0), (INF, INF), (400, INF)],
    "rsqrt": [(0.0, INF), (-0.0, -INF), (4, 0.5), (INF, 0), (-1, NAN)],
    "round": [(0.5, 1), (-0.5, -1), (2.5, 3), (-0.25, -0.0), (8388609, 8388609), (INF, INF)],
    "logb": [(0, -INF), (-INF, INF), (0.75, -1), (-8, 3), (2.0**-140, -140)],
    "cyl_bessel_i0": [(0, 1), (-INF, INF), (1000, INF)],
    "cyl_bessel_i1": [(-0.0, -0.0), (-INF, -INF), (1000, INF)],
}


@each_precision
@pytest.mark.parametrize("name", SPECIAL_VALUES)
def test_special_values_of_functions_that_numpy_lacks(name: str, precision: Precision) -> None:
    x, expected = np.array([*SPECIAL_VALUES[name], (NAN, NAN)], precision).T
    assert_identical(kernel(name, 1)(x), expected)


@each_precision
@pytest.mark.parametrize("name", ["fmod", "remainder", "nextafter", "fmin", "fmax"])
def test_exact_functions_are_exact(name: str, precision: Precision) -> None:
    random = np.random.default_rng(0)
    spread = random.normal(size=60) * np.exp2(random.integers(-30, 30, 60))
    values = np.concatenate([special_values(precision), spread.astype(precision)])
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))

    def remainder(a: float, b: float) -> float:
        return NAN if math.isinf(a) or b == 0 else math.remainder(a, b)

    reference: Any = np.vectorize(remainder) if name == "remainder" else getattr(np, name)
    with np.errstate(all="ignore"):
        expected = reference(x, y).astype(precision)
    # C leaves open which of two zeros is the lesser.
    compare = np.testing.assert_array_equal if name in ("fmin", "fmax") else assert_identical
    compare(kernel(name, 2)(x, y), expected)


@each_precision
def test_representable_results_are_exact(precision: Precision) -> None:
    limit = 2 ** (np.finfo(precision).nmant + 1)
    pairs = itertools.product(range(-40, 41), range(54))
    x, y, power = np.array([(b, n, b**n) for b, n in pairs if abs(b**n) < limit], precision).T
    assert_identical(kernel("pow", 2)(x, y), power)
    n = np.arange(1, 11).astype(precision)
    tens = np.array([10**k for k in range(1, 11)], precision)
    assert_identical(kernel("log10", 1)(tens), n)
    assert_identical(kernel("exp10", 1)(n), tens)
    assert_identical(kernel("log2", 1)(kernel("exp2", 1)(n)), n)
    assert_identical(kernel("cbrt", 1)(n * n * n), n)
    assert_identical(kernel("tgamma", 1)(n + 1), np.cumprod(n))


@each_precision
@pytest.mark.parametrize("exponent", [-7.5, -2, -1, -0.5, 0, 0.5, 1.5, 2, 3, 4, 5, 31, 2.25])
def test_constant_exponents(exponent: float, precision: Precision) -> None:
    spread = np.random.default_rng(0).uniform(-9, 9, 200).astype(precision)
    x = np.concatenate([special_values(precision), spread])
    got = hl.ElementwiseKernel("T x", "T y", f"y = pow(x, (T){exponent})").optimize()(x)
    with np.errstate(all="ignore"):
        exponents = np.full(x.size, exponent, np.longdouble)
        assert_close(got, np.power(x.astype(np.longdouble), exponents).astype(precision), 2)


@each_precision
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_a_result_does_not_depend_on_its_neighbours(
    function: Function, precision: Precision
) -> None:
    """One special value sends its whole vector through a branch, which must spare the others."""
    call = kernel(function.name, function.arity)
    specials = special_values(precision)
    arguments = [
        np.random.default_rng(0).permutation(np.concatenate([argument, specials]))
        for argument in arguments_for(function, precision, 100)
    ]
    alone = call(*(np.repeat(argument, 64) for argument in arguments))[::64]
    assert_identical(call(*arguments), alone)
