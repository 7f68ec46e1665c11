"""Polynomials. `np.poly*` take the highest power first, and `np.polynomial` the lowest."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Value, implements
from hotloop._prelude.arguments import dtype_of, inexact, is_number
from hotloop._prelude.intrinsics import cast, unsupported
from hotloop._prelude.numerics import common_vectors


@implements("numpy.polyval")
def polyval(p: Value, x: Value) -> Value:
    coefficients = np.asarray(p)
    at = x if is_number(x) else np.asarray(x)
    zero = cast(0, coefficients.dtype)
    y = zero * cast(0, np.asarray(at).dtype) if is_number(at) else np.zeros_like(at) + zero
    for coefficient in coefficients:
        y = y * at + coefficient
    return y


@implements("numpy.polynomial.polynomial.polyval")
def polyval_ascending(x: Value, c: Value) -> Value:
    return polyval(_descending(c), x)


@implements("numpy.polyadd")
def polyadd(a1: Value, a2: Value) -> Array:
    first, second = common_vectors(a1, a2)
    result = np.zeros(max(len(first), len(second)), first.dtype)
    result[len(result) - len(first) :] = first
    result[len(result) - len(second) :] += second
    return result


@implements("numpy.polysub")
def polysub(a1: Value, a2: Value) -> Array:
    return polyadd(a1, -np.asarray(a2))


@implements("numpy.polyder")
def polyder(p: Value, m: int = 1) -> Array:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    result = np.array(p, np.result_type(dtype_of(p), np.int64))
    for _ in range(min(m, len(result))):
        result = result[:-1] * np.arange(len(result) - 1, 0, -1)
    return result


@implements("numpy.polyfit")
def polyfit(x: Value, y: Value, deg: int) -> Array:
    if deg < 0:
        raise ValueError("expected deg >= 0")
    powers = np.vander(np.asarray(x, np.float64), deg + 1)
    scale = np.sqrt(np.sum(powers * powers, 0))
    solution = np.linalg.lstsq(powers / scale, np.asarray(y), len(x) * np.finfo(np.float64).eps)[0]
    return (solution.T / scale).T


@implements("numpy.roots")
def roots(p: Value) -> Array:
    given = np.trim_zeros(np.asarray(p), "f")
    coefficients = np.trim_zeros(given, "b").astype(inexact(given.dtype))
    degree = max(len(coefficients) - 1, 0)
    result = np.zeros(max(len(given) - 1, 0), coefficients.dtype)
    if degree > 0:
        companion = np.eye(degree, degree, -1, coefficients.dtype)
        companion[0] = -coefficients[1:] / coefficients[0]
        result[:degree] = np.linalg.eigvals(companion)
    return result


@implements("numpy.polymul")
def polymul(a1: Value, a2: Value) -> Array:
    return np.convolve(_trimmed(np.atleast_1d(a1)), _trimmed(np.atleast_1d(a2)))


@implements("numpy.polyint")
def polyint(p: Value, m: int = 1) -> Array:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    result = np.asarray(p) * np.ones(len(p))
    for _ in range(m):
        result = np.append(result / np.arange(len(result), 0, -1), 0.0)
    return result


def _trimmed(p: Array) -> Array:
    """Without leading zeros, unless a zero is all that there is."""
    if len(p) == 0:
        raise ValueError("Coefficient array is empty")
    return p[len(p) - max(len(np.trim_zeros(p, "f")), 1) :]


def _descending(c: Value) -> Array:
    coefficients = np.atleast_1d(c)
    return _trimmed(coefficients[::-1].astype(inexact(coefficients.dtype)))


def _ascending(p: Array) -> Array:
    return _trimmed(p)[::-1].copy()


@implements("numpy.polynomial.polynomial.polyadd")
def polyadd_ascending(c1: Value, c2: Value) -> Array:
    return _ascending(polyadd(_descending(c1), _descending(c2)))


@implements("numpy.polynomial.polynomial.polysub")
def polysub_ascending(c1: Value, c2: Value) -> Array:
    return _ascending(polysub(_descending(c1), _descending(c2)))


@implements("numpy.polynomial.polynomial.polymul")
def polymul_ascending(c1: Value, c2: Value) -> Array:
    return _ascending(polymul(_descending(c1), _descending(c2)))


@implements("numpy.polynomial.polynomial.polyint")
def polyint_ascending(c: Value, m: int = 1) -> Array:
    return polyint(np.atleast_1d(c)[::-1], m)[::-1].copy()


@implements("numpy.polynomial.polynomial.polydiv")
def polydiv_ascending(c1: Value, c2: Value) -> Value:
    rest, divisor = common_vectors(_descending(c1), _descending(c2))
    if divisor[0] == 0:
        raise ZeroDivisionError("division by the zero polynomial")
    quotient = np.zeros(max(len(rest) - len(divisor) + 1, 1), rest.dtype)
    for i in range(len(rest) - len(divisor) + 1):
        quotient[i] = rest[i] / divisor[0]
        rest[i : i + len(divisor)] -= quotient[i] * divisor
        rest[i] = 0
    return _ascending(quotient), _ascending(rest)


@implements("numpy.poly")
def poly(seq_of_zeros: Value) -> Array:
    zeros = np.asarray(seq_of_zeros)
    if zeros.ndim != 1 or zeros.dtype.kind == "c":
        return unsupported("`poly` takes a vector of real roots in compiled code")
    coefficients = np.zeros(len(zeros) + 1, inexact(zeros.dtype))
    coefficients[0] = 1
    for zero in zeros:
        coefficients[1:] -= zero * coefficients[:-1]
    return coefficients
