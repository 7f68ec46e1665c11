"""`long double`, against NumPy's, which is C's."""

import types
from pathlib import Path

import numpy as np
import pytest

from hotloop._cython import module

SOURCE = Path(__file__).with_name("cython_extended") / "extended.pyx"
ONE = np.longdouble(1)


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def built(request):
    data = module.build(SOURCE, "extended", module.Options(tier=request.param)).data
    module.execute(data, made := types.ModuleType("extended"))
    return made


@np.errstate(all="ignore")
def test_real_arithmetic(built):
    values = [ONE / 3, -ONE / 7, ONE + ONE / 2**63, ONE, ONE * 1e300 * 1e300, ONE * np.nan]
    a, b = (it.ravel() for it in np.meshgrid(values, values))
    built.reals(a, b, out := np.zeros((a.size, 12), np.longdouble))
    order = (a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * np.isfinite(a)
    expected = [a + b, a - b, a * b, a / b, a % b, -abs(a), np.where(b > a, b, a), abs(a) ** 0.5]
    expected += [a * 0.1 + np.arange(a.size), a.astype("f"), np.frexp(a)[0], order]
    np.testing.assert_array_equal(out.T, expected)


def test_complex_arithmetic(built):
    z, w = values = np.array([1 + 2j, 3 - 5j], np.clongdouble) / 3
    quotient = built.complexes(values, out := np.zeros(5, np.clongdouble))
    mixed = w.imag + z.imag * 1j
    np.testing.assert_array_equal(out, [z * w, z - w.conjugate(), abs(z), z.imag + 2j, mixed])
    assert quotient == pytest.approx(complex(mixed / w), 1e-15)


def test_all_64_bits_of_an_integer_survive(built):
    assert built.integers(2**64 - 1, -(2**63)) == (2**64 - 2, 1 - 2**63, 0, True)


def test_calls_to_and_from_c(built):
    assert built.through_c(out := np.zeros(5, np.longdouble)) == (0.5 - 1j, 16, 32)
    third = ONE / 3
    assert list(out) == [2 * third + 1 / third, third / 3, third / 7, third, third / 2]


def test_an_exception_passes_through(built):
    assert built.reciprocal(-1) == -1
    with pytest.raises(ZeroDivisionError):
        built.reciprocal(0)


def test_a_fused_reduction(built):
    values = [1, 2.0**-60]
    assert built.total(np.array(values, np.longdouble)) == (2.0**-60, "long double")
    assert built.total(np.array(values)) == (0, "double")


def test_an_undeclared_variable_is_a_python_float(built):
    assert built.undeclared(1) == (False, True)
