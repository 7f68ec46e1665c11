"""`scipy.special`: the functions that can run in vector lanes, and those that are not ufuncs.

Every other ufunc of that module, and each of these for a complex number, is SciPy's own loop (see
`ufunc_loops`).
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from hotloop._functions.types import Library
from hotloop._prelude import Array, Const, Elements, Number, Value, elementwise, implements
from hotloop._prelude.arguments import dtype_of, inexact, is_integer, scalar_if_0d
from hotloop._prelude.intrinsics import cast, evaluate, type_of, unsupported
from hotloop._prelude.ufunc_loops import apply, resolve_dtypes

# The compiler knows these by their names in C, though Python's `math` lacks them.
_erfcx: Value = Library("math.erfcx")
_erfinv: Value = Library("math.erfinv")
_erfcinv: Value = Library("math.erfcinv")
_normcdf: Value = Library("math.normcdf")
_normcdfinv: Value = Library("math.normcdfinv")
_bessel_i0: Value = Library("math.cyl_bessel_i0")
_bessel_i1: Value = Library("math.cyl_bessel_i1")
_exp10: Value = Library("math.exp10")


def _by_formula(ufunc: Value, formula: Value, *inputs: Number) -> Number:
    """What the ufunc gives, by a formula if that is real."""
    is_literal = (False,) * len(inputs)
    dtype = evaluate(resolve_dtypes, ufunc, tuple(dtype_of(x) for x in inputs), is_literal)[-1]
    if dtype.kind == "c":
        return apply(ufunc, inputs, is_literal)
    return cast(formula(*tuple(cast(x, dtype) for x in inputs)), dtype)


def _logit(p: Number) -> Number:
    # Near a half, the quotient is near 1 and its logarithm would lose digits.
    if 0.3 <= p <= 0.65:
        return 2 * np.arctanh(2 * p - 1)
    return np.log(np.divide(p, 1 - p))


def _times(x: Number, y: Number, logarithm: Number) -> Number:
    return cast(0, type_of(x)) if x == 0 and y == y else x * logarithm


def _entropy(x: Number) -> Number:
    return -np.inf if x < 0 else 0.0 if x == 0 else -x * np.log(x)


@elementwise("scipy.special.erf")
def erf(x: Number) -> Number:
    return _by_formula(special.erf, math.erf, x)


@elementwise("scipy.special.erfc")
def erfc(x: Number) -> Number:
    return _by_formula(special.erfc, math.erfc, x)


@elementwise("scipy.special.erfcx")
def erfcx(x: Number) -> Number:
    return _by_formula(special.erfcx, _erfcx, x)


@elementwise("scipy.special.erfinv")
def erfinv(x: Number) -> Number:
    return _by_formula(special.erfinv, _erfinv, x)


@elementwise("scipy.special.erfcinv")
def erfcinv(x: Number) -> Number:
    return _by_formula(special.erfcinv, _erfcinv, x)


@elementwise("scipy.special.ndtr")
def ndtr(x: Number) -> Number:
    return _by_formula(special.ndtr, _normcdf, x)


@elementwise("scipy.special.ndtri")
def ndtri(x: Number) -> Number:
    return _by_formula(special.ndtri, _normcdfinv, x)


@elementwise("scipy.special.gamma")
def gamma(x: Number) -> Number:
    return _by_formula(special.gamma, math.gamma, x)


@elementwise("scipy.special.gammaln")
def gammaln(x: Number) -> Number:
    return _by_formula(special.gammaln, lambda x: x if x == -np.inf else math.lgamma(x), x)


@elementwise("scipy.special.i0")
def i0(x: Number) -> Number:
    return _by_formula(special.i0, lambda x: np.nan if np.isinf(x) else _bessel_i0(x), x)


@elementwise("scipy.special.i1")
def i1(x: Number) -> Number:
    return _by_formula(special.i1, lambda x: np.nan if np.isinf(x) else _bessel_i1(x), x)


@elementwise("scipy.special.cbrt")
def cbrt(x: Number) -> Number:
    return _by_formula(special.cbrt, np.cbrt, x)


@elementwise("scipy.special.exp2")
def exp2(x: Number) -> Number:
    return _by_formula(special.exp2, np.exp2, x)


@elementwise("scipy.special.exp10")
def exp10(x: Number) -> Number:
    return _by_formula(special.exp10, _exp10, x)


@elementwise("scipy.special.expm1")
def expm1(x: Number) -> Number:
    return _by_formula(special.expm1, np.expm1, x)


@elementwise("scipy.special.log1p")
def log1p(x: Number) -> Number:
    return _by_formula(special.log1p, np.log1p, x)


@elementwise("scipy.special.expit")
def expit(x: Number) -> Number:
    return _by_formula(special.expit, lambda x: 1 / (1 + np.exp(-x)), x)


@elementwise("scipy.special.logit")
def logit(x: Number) -> Number:
    return _by_formula(special.logit, _logit, x)


@elementwise("scipy.special.log_expit")
def log_expit(x: Number) -> Number:
    return _by_formula(special.log_expit, lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))), x)


@elementwise("scipy.special.entr")
def entr(x: Number) -> Number:
    return _by_formula(special.entr, _entropy, x)


@elementwise("scipy.special.xlogy")
def xlogy(x: Number, y: Number) -> Number:
    return _by_formula(special.xlogy, lambda x, y: _times(x, y, np.log(y)), x, y)


@elementwise("scipy.special.xlog1py")
def xlog1py(x: Number, y: Number) -> Number:
    return _by_formula(special.xlog1py, lambda x, y: _times(x, y, np.log1p(y)), x, y)


@elementwise()
def _float_factorial(n: Number) -> Number:
    return 0.0 if n < 0 else apply(special.gamma, (np.float64(n) + 1,), (False,))


@elementwise()
def _exact_factorial(n: Number) -> Number:
    return 0 if n < 0 else math.factorial(n)


@implements("scipy.special.factorial")
def factorial(n: Value, exact: Const = False) -> Value:
    return _exact_factorial(n) if exact else _float_factorial(n)


@implements("scipy.special.comb")
def comb(N: Value, k: Value, *, exact: Const = False, repetition: Const = False) -> Value:
    n = N + k - 1 if repetition else N
    if exact:
        if not is_integer(N) or not is_integer(k):
            return unsupported("with `exact=True`, `comb` takes two integers")
        count = math.comb(n, k) if 0 <= k <= n else 0
        return 1 if repetition and k == 0 and N >= 0 else count
    counts = np.where((k <= n) & (n >= 0) & (k >= 0), special.binom(n, k), 0)
    return np.where((k == 0) & (N >= 0), 1, counts) if repetition else counts


@implements("scipy.special.zeta")
def zeta(x: Const, q: Const = None) -> Value:
    return _ufuncs._riemann_zeta(x) if q is None else _ufuncs._zeta(x, q)


@implements("scipy.special.polygamma")
def polygamma(n: Value, x: Value) -> Value:
    order = np.add(n, 1.0)
    derivative = np.power(-1.0, order) * special.gamma(order) * _ufuncs._zeta(order, x)
    return np.where(np.equal(n, 0), special.psi(x), derivative)


@implements("scipy.special.lambertw")
def lambertw(z: Value, k: Value = 0, tol: Const = 1e-8) -> Value:
    return _ufuncs._lambertw(z, k, tol)


def _floats(a: Value) -> Array:
    if dtype_of(a).kind == "c":
        return unsupported("this function takes real numbers in compiled code")
    return np.asarray(a, inexact(dtype_of(a)))


@elementwise()
def _finite_or_zero(x: Number) -> Number:
    return x if np.isfinite(x) else 0


def _largest(a: Elements, axis: Value) -> Value:
    """The maximum of each lane, in a form that broadcasts against the array."""
    return np.max(a, axis, keepdims=axis is not None, initial=-np.inf)


@implements("scipy.special.logsumexp")
def logsumexp(a: Value, axis: Value = None, b: Value = None, keepdims: Const = False) -> Value:
    if b is None:
        x = np.atleast_1d(_floats(a))
        return _logsumexp(x, x.dtype.type(1), axis, keepdims)
    x, weights = np.broadcast_arrays(np.atleast_1d(_floats(a)), np.asarray(b))
    return _logsumexp(np.where(weights == 0, -np.inf, x), weights, axis, keepdims)


def _logsumexp(x: Array, weights: Value, axis: Value, keepdims: Const) -> Value:
    """The largest terms are summed apart, so that `log1p` keeps the digits of the small ones."""
    shift = _finite_or_zero(_largest(x, axis))
    top = np.sum((x == shift) * weights, axis, keepdims=axis is not None)
    rest = np.where(x == shift, 0, np.exp(x - shift)) * weights
    others = np.sum(rest, axis, keepdims=axis is not None)
    result = np.where(top == 1, np.log1p(others), np.log(top + others)) + shift
    if axis is None:
        return np.full((1,) * x.ndim, result) if keepdims else result
    return result if keepdims else scalar_if_0d(np.squeeze(result, axis))


@implements("scipy.special.softmax")
def softmax(x: Value, axis: Value = None) -> Array:
    a = _floats(x)
    powers = np.exp(a - _largest(a, axis))
    powers /= np.sum(powers, axis, keepdims=axis is not None)
    return powers


@implements("scipy.special.log_softmax")
def log_softmax(x: Value, axis: Value = None) -> Array:
    a = _floats(x)
    shifted = a - _finite_or_zero(_largest(a, axis))
    shifted -= np.log(np.sum(np.exp(shifted), axis, keepdims=axis is not None))
    return shifted
