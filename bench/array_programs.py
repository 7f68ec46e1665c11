"""Programs in whole-array NumPy, as their fields write them, each with a maker of its arguments.

A maker takes a function that gives a random array of a shape. No program changes its arguments.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Program(NamedTuple):
    title: str
    function: Callable[..., Any]
    make: Callable[..., tuple[Any, ...]]
    #: Whether most of NumPy's time goes to BLAS, which every library calls alike.
    is_blas: bool


PROGRAMS: list[Program] = []


def program(title, make, is_blas=False):
    def register(function):
        PROGRAMS.append(Program(title, function, make, is_blas))
        return function

    return register


def _single(a):
    return a.astype(np.float32)


def _integers(a, limit):
    return (a * limit).astype(np.int64)


@program("Heat in a plate", lambda r: (r(400, 400), 40))
def heat(start, steps):
    u = start.copy()
    for _ in range(steps):
        flow = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += 0.1 * flow
    return u


@program("Sound in a room", lambda r: (r(64, 64, 64), r(64, 64, 64), 10))
def sound(first, speed, steps):
    old, now = first.copy(), first.copy()
    for _ in range(steps):
        middle = now[1:-1, 1:-1, 1:-1]
        along = now[2:, 1:-1, 1:-1] + now[:-2, 1:-1, 1:-1] - 2.0 * middle
        across = now[1:-1, 2:, 1:-1] + now[1:-1, :-2, 1:-1] - 2.0 * middle
        up = now[1:-1, 1:-1, 2:] + now[1:-1, 1:-1, :-2] - 2.0 * middle
        push = 0.1 * speed[1:-1, 1:-1, 1:-1] * (along + across + up)
        old[1:-1, 1:-1, 1:-1] = 2.0 * middle - old[1:-1, 1:-1, 1:-1] + push
        old, now = now, old
    return now


@program("Electromagnetic field", lambda r: (r(300, 400), 30))
def field(start, steps):
    ez, hx, hy = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for _ in range(steps):
        hx[:, :-1] -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy[:-1, :] += 0.5 * (ez[1:, :] - ez[:-1, :])
        curl = (hy[1:, 1:] - hy[:-1, 1:]) - (hx[1:, 1:] - hx[1:, :-1])
        ez[1:, 1:] += 0.5 * curl
    return ez


@program("Shock tube", lambda r: (1 + r(100_000), r(100_000) / 10, 2 + r(100_000), 10))
def shock_tube(density, momentum, energy, steps):
    rho, m, e = density.copy(), momentum.copy(), energy.copy()
    for _ in range(steps):
        u = m / rho
        p = 0.4 * (e - 0.5 * m * u)
        fastest = np.max(np.abs(u) + np.sqrt(1.4 * p / rho))
        k = 0.2 / fastest
        push, work = m * u + p, (e + p) * u
        rho[1:-1] = 0.5 * (rho[2:] + rho[:-2]) - k * (m[2:] - m[:-2])
        m[1:-1] = 0.5 * (m[2:] + m[:-2]) - k * (push[2:] - push[:-2])
        e[1:-1] = 0.5 * (e[2:] + e[:-2]) - k * (work[2:] - work[:-2])
    return e


def _laplacian(z):
    return z[2:, 1:-1] + z[:-2, 1:-1] + z[1:-1, 2:] + z[1:-1, :-2] - 4.0 * z[1:-1, 1:-1]


@program("Reaction and diffusion", lambda r: (r(256, 256), r(256, 256) / 4, 40))
def reaction(first, second, steps):
    a, b = first.copy(), second.copy()
    for _ in range(steps):
        u, v = a[1:-1, 1:-1], b[1:-1, 1:-1]
        spread_u, spread_v = _laplacian(a), _laplacian(b)
        meeting = u * v * v
        a[1:-1, 1:-1] += 0.16 * spread_u - meeting + 0.06 * (1.0 - u)
        b[1:-1, 1:-1] += 0.08 * spread_v + meeting - 0.122 * v
    return b


@program("Game of life", lambda r: ((r(600, 600) < 0.3).astype(np.uint8), 20))
def life(start, steps):
    z = start.copy()
    for _ in range(steps):
        rows = z[:-2] + z[1:-1] + z[2:]
        n = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
        born = n == 3
        stays = (n == 4) & (z[1:-1, 1:-1] == 1)
        z[1:-1, 1:-1] = born | stays
    return z


@program("Escape times, by masks", lambda r: (3 * r(200_000) - 2 + 1j * r(200_000), 30))
def escape(c, steps):
    z, count = np.zeros_like(c), np.zeros(len(c), np.int64)
    for n in range(steps):
        inside = z.real * z.real + z.imag * z.imag < 4.0
        count[inside] = n
        z[inside] = z[inside] * z[inside] + c[inside]
    return count


@program("Gravity between all pairs", lambda r: (r(500), r(500), r(500), r(500)))
def gravity(x, y, z, mass):
    dx = x[None, :] - x[:, None]
    dy = y[None, :] - y[:, None]
    dz = z[None, :] - z[:, None]
    squared = dx * dx + dy * dy + dz * dz + 0.01
    pull = mass[None, :] / (squared * np.sqrt(squared))
    return np.sum(dx * pull, axis=1) + np.sum(dy * pull, axis=1) + np.sum(dz * pull, axis=1)


def _lorenz(s):
    return np.array([10.0 * (s[1] - s[0]), s[0] * (28.0 - s[2]) - s[1], s[0] * s[1] - 2.5 * s[2]])


@program("Runge-Kutta on three numbers", lambda r: (r(3), 1e-4, 5000))
def runge_kutta(start, h, steps):
    s = start.copy()
    for _ in range(steps):
        k1 = _lorenz(s)
        k2 = _lorenz(s + 0.5 * h * k1)
        k3 = _lorenz(s + 0.5 * h * k2)
        k4 = _lorenz(s + h * k3)
        s = s + h / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
    return s


@program("Kalman filter", lambda r: (r(4, 4) / 4, r(4), r(5000)))
def kalman(move, sense, readings):
    x, p, noise = np.zeros(4), np.eye(4), 0.01 * np.eye(4)
    for reading in readings:
        x = np.dot(move, x)
        p = np.dot(np.dot(move, p), move.T) + noise
        spread = np.dot(p, sense)
        gain = spread / (np.dot(sense, spread) + 0.1)
        x = x + gain * (reading - np.dot(sense, x))
        p = p - np.outer(gain, spread)
    return x


def _normal_share(x):
    t = 1.0 / (1.0 + 0.2316419 * np.abs(x))
    series = t * (0.3193815 + t * (-0.3565638 + t * (1.781478 + t * (-1.821256 + t * 1.330274))))
    tail = 0.3989423 * np.exp(-0.5 * x * x) * series
    return np.where(x > 0, 1.0 - tail, tail)


@program("Prices of options", lambda r: (50 + r(500_000), 50 + r(500_000), 0.1 + r(500_000)))
def options(spot, strike, years):
    spread = 0.3 * np.sqrt(years)
    d1 = (np.log(spot / strike) + 0.065 * years) / spread
    d2 = d1 - spread
    discounted = strike * np.exp(-0.02 * years)
    return spot * _normal_share(d1) - discounted * _normal_share(d2)


@program("American option on a tree", lambda r: (100.0, 2000))
def binomial(strike, steps):
    up = np.exp(0.3 / np.sqrt(steps))
    price = 100.0 * up ** (2.0 * np.arange(steps + 1) - steps)
    value = np.maximum(strike - price, 0.0)
    for _ in range(steps):
        price = price[:-1] * up
        held = 0.4999 * (value[1:] + value[:-1])
        value = np.maximum(held, strike - price)
    return value


@program("Distances on the globe", lambda r: (r(700), r(700)))
def globe(latitude, longitude):
    north = np.sin(0.5 * (latitude[:, None] - latitude[None, :]))
    east = np.sin(0.5 * (longitude[:, None] - longitude[None, :]))
    scale = np.cos(latitude)
    half = north**2 + scale[:, None] * scale[None, :] * east**2
    return 12742.0 * np.arcsin(np.sqrt(half))


@program("Softmax of rows", lambda r: (_single(r(2000, 512)),))
def softmax(x):
    shifted = x - np.max(x, axis=1)[:, None]
    weights = np.exp(shifted)
    return weights / np.sum(weights, axis=1)[:, None]


@program("Layer norm and activation", lambda r: (r(2000, 400), r(400), r(400)))
def layer_norm(x, gain, bias):
    centred = x - np.mean(x, axis=1)[:, None]
    variance = np.mean(centred * centred, axis=1)
    y = centred / np.sqrt(variance + 1e-5)[:, None] * gain + bias
    return 0.5 * y * (1.0 + np.tanh(0.7978846 * (y + 0.044715 * y * y * y)))


@program("Adam's steps", lambda r: (r(300_000), r(300_000), 10))
def adam(start, target, steps):
    w, m, v = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for step in range(1, steps + 1):
        g = 2.0 * (w - target)
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v + 0.001 * g * g
        mean = m / (1.0 - 0.9**step)
        square = v / (1.0 - 0.999**step)
        w -= 0.01 * mean / (np.sqrt(square) + 1e-8)
    return w


@program("Nearest centres", lambda r: (r(5000, 16), r(20, 16)))
def nearest(points, centres):
    offsets = points[:, None, :] - centres[None, :, :]
    distances = np.sum(offsets * offsets, axis=2)
    return np.argmin(distances, axis=1)


@program("Density by Gaussian kernels", lambda r: (r(2000), r(600), 0.05))
def density(samples, grid, width):
    z = (grid[:, None] - samples[None, :]) / width
    bumps = np.exp(-0.5 * z * z)
    return np.sum(bumps, axis=1) / (len(samples) * width * 2.5066283)


@program("Scores of columns, clipped", lambda r: (r(5000, 200),))
def scores(table):
    centred = table - np.mean(table, axis=0)
    spread = np.sqrt(np.mean(centred**2, axis=0))
    z = centred / spread
    z[z > 1.5] = 1.5
    z[z < -1.5] = -1.5
    return z


@program("Corners in an image", lambda r: (_single(r(1000, 1000)),))
def corners(image):
    dx = image[1:-1, 2:] - image[1:-1, :-2]
    dy = image[2:, 1:-1] - image[:-2, 1:-1]
    xx, yy, xy = dx * dx, dy * dy, dx * dy
    a = xx[:-1, :-1] + xx[1:, :-1] + xx[:-1, 1:] + xx[1:, 1:]
    b = yy[:-1, :-1] + yy[1:, :-1] + yy[:-1, 1:] + yy[1:, 1:]
    c = xy[:-1, :-1] + xy[1:, :-1] + xy[:-1, 1:] + xy[1:, 1:]
    trace = a + b
    return a * b - c * c - trace * trace / 16


@program("Grey levels and gamma", lambda r: ((r(800, 1000, 3) * 255).astype(np.uint8),))
def grey(image):
    red, green, blue = image[:, :, 0] / 255.0, image[:, :, 1] / 255.0, image[:, :, 2] / 255.0
    light = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    shown = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.clip(shown * 255.0, 0.0, 255.0)


@program("Filter of a signal, tap by tap", lambda r: (r(200_000), r(32)))
def taps(signal, weights):
    count = len(signal) - len(weights) + 1
    out = np.zeros(count)
    for k in range(len(weights)):
        out += weights[k] * signal[k : k + count]
    return out


def _sparse(r, rows, each):
    return r(rows * each), _integers(r(rows * each), rows), np.arange(rows + 1) * each, r(rows)


@program("Sparse matrix times vector", lambda r: _sparse(r, 20_000, 24))
def sparse(values, columns, starts, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        picked = columns[starts[i] : starts[i + 1]]
        y[i] = np.dot(values[starts[i] : starts[i + 1]], x[picked])
    return y


@program("Table look-up with interpolation", lambda r: (r(4096), r(1_000_000)))
def look_up(table, x):
    place = x * (len(table) - 1)
    below = place.astype(np.int64)
    share = place - below
    return (1.0 - share) * table[below] + share * table[below + 1]


@program("Means in rings", lambda r: (r(200_000), r(200_000), 20))
def rings(radius, brightness, count):
    means = np.zeros(count)
    for k in range(count):
        within = (radius >= k / count) & (radius < (k + 1) / count)
        means[k] = np.mean(brightness[within])
    return means


@program("Shortest paths between all pairs", lambda r: (r(250, 250),))
def shortest_paths(lengths):
    d = lengths.copy()
    for k in range(len(d)):
        d = np.minimum(d, d[:, k][:, None] + d[k, :][None, :])
    return d


@program("Cholesky factor, by rows", lambda r: (r(200, 200) + 200 * np.eye(200),))
def cholesky(matrix):
    a = matrix.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - np.dot(a[i, :j], a[j, :j])) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return a


@program("Orthogonal columns", lambda r: (r(200, 120),))
def orthogonal(matrix):
    q = matrix.copy()
    for k in range(q.shape[1]):
        q[:, k] /= np.sqrt(np.dot(q[:, k], q[:, k]))
        for j in range(k + 1, q.shape[1]):
            q[:, j] -= np.dot(q[:, k], q[:, j]) * q[:, k]
    return q


@program("Logistic regression", lambda r: (r(4000, 200), np.round(r(4000)), 20), is_blas=True)
def logistic(x, labels, steps):
    w = np.zeros(x.shape[1])
    for _ in range(steps):
        chance = 1.0 / (1.0 + np.exp(-np.dot(x, w)))
        w -= 0.1 * np.dot(chance - labels, x) / len(x)
    return w


@program("Two layers of a network", lambda r: (r(512, 400), r(400, 600), r(600, 100)), is_blas=True)
def network(x, first, second):
    hidden = np.maximum(np.dot(x - 0.5, first), 0.0)
    out = np.dot(hidden, second) / 1000.0
    return out - np.max(out, axis=1)[:, None]
