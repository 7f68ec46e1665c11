"""`np.random`: continuous distributions. Each uses up random numbers as `RandomState` does."""

from __future__ import annotations

import math

import numpy as np

from hotloop._prelude import Array, Const, Number, Value, implements
from hotloop._prelude.arguments import as_tuple
from hotloop._prelude.random import NUMPY, draw, gauss, require, unit


def _exponential(scale: float = 1.0) -> float:
    require(not scale < 0, "scale < 0")
    return scale * -math.log(1 - unit())


@implements("numpy.random.standard_exponential")
def standard_exponential(size: Value = None) -> Value:
    return draw(size, np.float64, _exponential)


@implements("numpy.random.exponential")
def exponential(scale: Value = 1.0, size: Value = None) -> Value:
    return draw(size, np.float64, _exponential, scale)


def _standard_gamma(shape: float) -> float:
    require(not shape < 0, "shape < 0")
    if shape == 0:
        return 0.0
    if shape == 1:
        return _exponential()
    if shape < 1:
        while True:
            u, v = unit(), _exponential()
            y = 0.0 if u <= 1 - shape else -math.log((1 - u) / shape)
            x = math.pow(u if u <= 1 - shape else 1 - shape + shape * y, 1 / shape)
            if x <= v + y:
                return x
    # Marsaglia and Tsang's method.
    b = shape - 1 / 3
    c = 1 / math.sqrt(9 * b)
    while True:
        x = gauss()
        v = 1 + c * x
        if not v <= 0:
            v, u = v * v * v, unit()
            is_sure = u < 1 - 0.0331 * (x * x) * (x * x)
            if is_sure or math.log(u) < 0.5 * x * x + b * (1 - v + math.log(v)):
                return b * v


def _gamma(shape: float, scale: float = 1.0) -> float:
    require(not scale < 0, "scale < 0")
    return scale * _standard_gamma(np.float64(shape))


@implements("numpy.random.standard_gamma")
def standard_gamma(shape: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _gamma, shape)


@implements("numpy.random.gamma")
def gamma(shape: Value, scale: Value = 1.0, size: Value = None) -> Value:
    return draw(size, np.float64, _gamma, shape, scale)


def _beta(a: float, b: float) -> float:
    require(a > 0 and b > 0, "a and b must be positive")
    if a > 1 or b > 1:
        x = _gamma(a)
        return x / (x + _gamma(b))
    # Jöhnk's method.
    while True:
        u, v = unit(), unit()
        x, y = math.pow(u, 1 / a), math.pow(v, 1 / b)
        if 0 < x + y <= 1:
            return x / (x + y)
        if x + y == 0:
            return 1 / (1 + math.exp(math.log(v) / b - math.log(u) / a))


@implements("numpy.random.beta")
def beta(a: Value, b: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _beta, a, b)


def _chisquare(df: float) -> float:
    require(not df <= 0, "df <= 0")
    return 2 * _gamma(df / 2)


@implements("numpy.random.chisquare")
def chisquare(df: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _chisquare, df)


def _noncentral_chisquare(df: float, nonc: float) -> Number:
    require(not (df <= 0 or nonc < 0), "df <= 0 or nonc < 0")
    if nonc == 0:
        return _chisquare(df)
    if df <= 1:
        return _chisquare(df + 2 * np.random.poisson(nonc / 2))
    central = _chisquare(df - 1)
    shifted = gauss() + math.sqrt(nonc)
    return central + shifted * shifted


@implements("numpy.random.noncentral_chisquare")
def noncentral_chisquare(df: Value, nonc: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _noncentral_chisquare, df, nonc)


def _f(dfnum: float, dfden: float) -> float:
    return _chisquare(dfnum) * dfden / (_chisquare(dfden) * dfnum)


@implements("numpy.random.f")
def f(dfnum: Value, dfden: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _f, dfnum, dfden)


def _noncentral_f(dfnum: float, dfden: float, nonc: float) -> Number:
    return _noncentral_chisquare(dfnum, nonc) * dfden / (_chisquare(dfden) * dfnum)


@implements("numpy.random.noncentral_f")
def noncentral_f(dfnum: Value, dfden: Value, nonc: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _noncentral_f, dfnum, dfden, nonc)


def _standard_t(df: float) -> Number:
    require(not df <= 0, "df <= 0")
    return math.sqrt(df / 2) * gauss() / math.sqrt(_gamma(df / 2))


@implements("numpy.random.standard_t")
def standard_t(df: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _standard_t, df)


def _standard_cauchy() -> Number:
    return gauss() / gauss()


@implements("numpy.random.standard_cauchy")
def standard_cauchy(size: Value = None) -> Value:
    return draw(size, np.float64, _standard_cauchy)


def _lognormal(mean: float, sigma: float) -> float:
    require(not sigma < 0, "sigma < 0")
    return math.exp(mean + sigma * gauss())


@implements("numpy.random.lognormal")
def lognormal(mean: Value = 0.0, sigma: Value = 1.0, size: Value = None) -> Value:
    return draw(size, np.float64, _lognormal, mean, sigma)


def _pareto(a: float) -> float:
    require(not a <= 0, "a <= 0")
    return math.exp(_exponential() / a) - 1


@implements("numpy.random.pareto")
def pareto(a: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _pareto, a)


def _weibull(a: float) -> float:
    require(not a < 0, "a < 0")
    return 0.0 if a == 0 else math.pow(_exponential(), 1 / a)


@implements("numpy.random.weibull")
def weibull(a: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _weibull, a)


def _power(a: float) -> float:
    require(not a <= 0, "a <= 0")
    return math.pow(1 - math.exp(-_exponential()), 1 / a)


@implements("numpy.random.power")
def power(a: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _power, a)


def _open_unit(scale: float) -> Number:
    """Uniform in (0, 1), for a distribution with this scale."""
    require(not scale < 0, "scale < 0")
    u = unit()
    while u == 0:
        u = unit()
    return u


def _laplace(loc: float, scale: float) -> float:
    u = _open_unit(scale)
    return loc - scale * math.log(2 - u - u) if u >= 0.5 else loc + scale * math.log(u + u)


@implements("numpy.random.laplace")
def laplace(loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
    return draw(size, np.float64, _laplace, loc, scale)


def _gumbel(loc: float, scale: float) -> float:
    return loc - scale * math.log(-math.log(1 - _open_unit(scale)))


@implements("numpy.random.gumbel")
def gumbel(loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
    return draw(size, np.float64, _gumbel, loc, scale)


def _logistic(loc: float, scale: float) -> float:
    u = _open_unit(scale)
    return loc + scale * math.log(u / (1 - u))


@implements("numpy.random.logistic")
def logistic(loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
    return draw(size, np.float64, _logistic, loc, scale)


def _rayleigh(scale: float) -> float:
    require(not scale < 0, "scale < 0")
    return scale * math.sqrt(-2 * math.log1p(-unit()))


@implements("numpy.random.rayleigh")
def rayleigh(scale: Value = 1.0, size: Value = None) -> Value:
    return draw(size, np.float64, _rayleigh, scale)


def _wald(mean: float, scale: float) -> Number:
    require(not (mean <= 0 or scale <= 0), "mean <= 0 or scale <= 0")
    y = gauss()
    y = mean * y * y
    x = mean + mean / (2 * scale) * (y - math.sqrt(4 * scale * y + y * y))
    return x if unit() <= mean / (mean + x) else mean * mean / x


@implements("numpy.random.wald")
def wald(mean: Value, scale: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _wald, mean, scale)


def _triangular(left: float, mode: float, right: float) -> float:
    require(
        left <= mode <= right and left < right, "left <= mode <= right and left < right must hold"
    )
    base, u = np.float64(right) - left, unit()
    if u <= (mode - left) / base:
        return left + math.sqrt(u * ((mode - left) * base))
    return right - math.sqrt((1 - u) * ((right - mode) * base))


@implements("numpy.random.triangular")
def triangular(left: Value, mode: Value, right: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _triangular, left, mode, right)


def von_mises_angle(generator: Const, kappa: float) -> float:
    """Best and Fisher's method, for a mean of zero."""
    if kappa < 1e-5:
        s = 1 / kappa + kappa
    else:
        r = 1 + math.sqrt(1 + 4 * kappa * kappa)
        rho = (r - math.sqrt(2 * r)) / (2 * kappa)
        s = (1 + rho * rho) / (2 * rho)
    if not s > 1:
        return 0.0
    while True:
        z = math.cos(math.pi * unit(generator))
        w = (1 + s * z) / (s + z)
        y, v = kappa * (s - w), unit(generator)
        if y * (2 - y) - v >= 0 or math.log(y / v) + 1 - y >= 0:
            return -math.acos(w) if unit(generator) < 0.5 else math.acos(w)


def _vonmises(mu: float, kappa: float) -> Number:
    require(kappa >= 0, "kappa < 0 or kappa is NaN")
    if kappa < 1e-8:
        return math.pi * (2 * unit() - 1)
    angle = von_mises_angle(NUMPY, np.float64(kappa)) + mu
    wrapped = (abs(angle) + math.pi) % math.tau - math.pi
    return -wrapped if angle < 0 else wrapped


@implements("numpy.random.vonmises")
def vonmises(mu: Value, kappa: Value, size: Value = None) -> Value:
    return draw(size, np.float64, _vonmises, mu, kappa)


@implements("numpy.random.dirichlet")
def dirichlet(alpha: Value, size: Value = None) -> Array:
    shapes = np.asarray(alpha, np.float64)
    require(np.all(shapes > 0), "alpha <= 0")
    result = standard_gamma(shapes, (*(() if size is None else as_tuple(size)), len(shapes)))
    result *= 1 / np.sum(result, -1, keepdims=True)
    return result


@implements("numpy.random.multivariate_normal")
def multivariate_normal(mean: Value, cov: Value, size: Value = None) -> Array:
    center = np.asarray(mean)
    require(np.shape(cov) == (len(center), len(center)), "mean and cov must have same length")
    x = np.random.standard_normal((*(() if size is None else as_tuple(size)), len(center)))
    _, s, vh = np.linalg.svd(np.asarray(cov, np.float64))
    return x @ (np.sqrt(s)[:, None] * vh) + center
