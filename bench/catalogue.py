"""The formulas of the benchmark, each written once in a small subset of Python.

A formula assigns names and ends by assigning ``y``. It may use arithmetic, one comparison inside
``where``, and NumPy's function names. `bench.rivals` turns it into code for each library.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Formula:
    name: str
    #: The range that each input is drawn from.
    inputs: dict[str, tuple[float, float]]
    code: str
    #: Statements that run this many times before `code`, after those of `start`.
    repeats: int = 0
    start: str = ""
    step: str = ""
    #: An element leaves the loop early once this is false.
    proceed: str = ""
    is_compute_bound: bool = True

    def draw(self, dtype: Any, count: int) -> list[Any]:
        """Return an array for each input."""
        import numpy as np

        random = np.random.default_rng(0)
        return [random.uniform(*bounds, count).astype(dtype) for bounds in self.inputs.values()]


_X = {"x": (-4.0, 4.0)}
_UNIT = (0.0, 1.0)
_ANGLE = (-1.5, 1.5)

FORMULAS = [
    Formula("swish or sine", _X, "y = where(x > 0, x / (1 + exp(-1.5 * x)), sin(x) * 1.5)"),
    Formula("damped wave", {"a": (0.1, 5.0), "b": (-9.0, 9.0)}, "y = exp(-a) * sin(b) + log(a)"),
    Formula(
        "Black-Scholes",
        {"s": (10.0, 50.0), "k": (10.0, 50.0), "t": (0.5, 2.0)},
        "w = 0.3 * sqrt(t); d = (log(s / k) + 0.065 * t) / w; p = 1 + erf(d * 0.7071067811865476);"
        "q = 1 + erf((d - w) * 0.7071067811865476); y = 0.5 * (s * p - k * exp(-0.02 * t) * q)",
    ),
    Formula(
        "haversine",
        dict.fromkeys("abcd", _ANGLE),
        "h = sin((c - a) / 2) ** 2 + cos(a) * cos(c) * sin((d - b) / 2) ** 2;"
        "y = 12742 * arcsin(sqrt(h))",
    ),
    Formula(
        "bearing",
        dict.fromkeys("abc", _ANGLE),
        "y = arctan2(sin(c) * cos(b), cos(a) * sin(b) - sin(a) * cos(b) * cos(c))",
    ),
    Formula("GELU", _X, "y = 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)))"),
    Formula("softplus", _X, "y = where(x > 0, x, 0) + log1p(exp(-abs(x)))"),
    Formula("ELU", _X, "y = where(x > 0, x, expm1(x))"),
    Formula("Mish", _X, "y = x * tanh(log1p(exp(x)))"),
    Formula(
        "cross-entropy", {"p": (0.01, 0.99), "t": _UNIT}, "y = -t * log(p) - (1 - t) * log(1 - p)"
    ),
    Formula("Gaussian", {**_X, "s": (0.5, 2.0)}, "y = exp(-0.5 * (x / s) ** 2) / (2.50662827 * s)"),
    Formula(
        "Box-Muller", {"u": (0.01, 1.0), "v": _UNIT}, "y = sqrt(-2 * log(u)) * cos(6.2832 * v)"
    ),
    Formula(
        "Planck's law",
        {"w": (0.3, 3.0), "t": (3.0, 9.0)},
        "y = 1.19 / w**5 / expm1(14.39 / (w * t))",
    ),
    Formula(
        "sRGB to linear",
        {"c": _UNIT},
        "y = where(c > 0.04045, ((c + 0.055) / 1.055) ** 2.4, c / 12.92)",
    ),
    Formula("Hill equation", {"c": (0.1, 9.0), "n": (0.5, 4.0)}, "p = c**n; y = p / (1 + p)"),
    Formula(
        "Magnus dew point",
        {"t": (0.0, 40.0), "h": (0.1, 1.0)},
        "g = log(h) + 17.62 * t / (243.12 + t); y = 243.12 * g / (17.62 - g)",
    ),
    Formula("Mercator", {"a": (-1.4, 1.4)}, "y = 6371 * log(tan(0.785398163 + a / 2))"),
    Formula(
        "Lennard-Jones",
        {"r": (0.9, 3.0)},
        "q = 1 / (r * r); s = q * q * q; y = where(r < 2.5, 4 * s * (s - 1), 0)",
    ),
    Formula(
        "Kepler's equation",
        {"m": (0.0, 6.0), "e": (0.0, 0.6)},
        "y = a",
        repeats=4,
        start="a = m",
        step="a = a - (a - e * sin(a) - m) / (1 - e * cos(a))",
    ),
    Formula(
        "Mandelbrot",
        {"a": (-2.0, 0.6), "b": (-1.2, 1.2)},
        "y = n",
        repeats=50,
        start="p = a; q = b; n = a - a",
        step="t = p * p - q * q + a; q = 2 * p * q + b; p = t; n = n + 1",
        proceed="p * p + q * q < 4",
    ),
    Formula(
        "Adam update",
        {"p": _UNIT, "m": _UNIT, "v": _UNIT},
        "y = p - 0.001 * m / (sqrt(v) + 1e-8)",
        is_compute_bound=False,
    ),
    Formula(
        "luma",
        dict.fromkeys("rgb", _UNIT),
        "y = 0.299 * r + 0.587 * g + 0.114 * b",
        is_compute_bound=False,
    ),
    Formula("leaky ReLU", _X, "y = where(x > 0, x, 0.01 * x)", is_compute_bound=False),
]
