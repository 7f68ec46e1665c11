"""Programs as people write them for Numba, each with a maker of its arguments.

``bench.functions`` runs this file once for each library, with that library's two names in place.
A maker takes a generator and a size, which is 1 for timing loops and tiny for timing first results.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from hotloop import njit, prange

PROGRAMS: dict[str, Any] = {}


def program(title, make, is_math=False):
    def register(function):
        PROGRAMS[title] = function, make, is_math
        return function

    return register


def _count(full, size):
    return max(8, int(full * size))


@program("edit distance", lambda rng, size: tuple(rng.integers(0, 4, (2, _count(800, size)))))
@njit
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a) + 1):
        table[i, 0] = i
    for j in range(len(b) + 1):
        table[0, j] = j
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            change = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(
                table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + change
            )
    return table[-1, -1]


@program(
    "knapsack",
    lambda rng, size: (*rng.integers(1, 100, (2, _count(400, size))), _count(5000, size)),
)
@njit
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, np.int64)
    for item in range(len(weights)):
        for room in range(capacity, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[capacity]


@program("heat stencil", lambda rng, size: (rng.random((_count(200, size),) * 2), 50))
@njit
def heat(grid, steps):
    old, new = grid.copy(), grid.copy()
    for _ in range(steps):
        for i in range(1, old.shape[0] - 1):
            for j in range(1, old.shape[1] - 1):
                new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])
        old, new = new, old
    return old


@program(
    "n-body", lambda rng, size: (rng.random((_count(600, size), 3)), rng.random(_count(600, size)))
)
@njit
def accelerations(position, mass):
    result = np.zeros((len(mass), 3))
    for i in range(len(mass)):
        for j in range(len(mass)):
            if i != j:
                dx = position[j, 0] - position[i, 0]
                dy = position[j, 1] - position[i, 1]
                dz = position[j, 2] - position[i, 2]
                square = dx * dx + dy * dy + dz * dz + 1e-4
                pull = mass[j] / (square * math.sqrt(square))
                result[i, 0] += pull * dx
                result[i, 1] += pull * dy
                result[i, 2] += pull * dz
    return result


@program("histogram", lambda rng, size: (rng.normal(size=_count(500_000, size)), -3.0, 3.0, 200))
@njit
def histogram(samples, low, high, bins):
    counts = np.zeros(bins, np.int64)
    scale = bins / (high - low)
    for sample in samples:
        if low <= sample < high:
            counts[int((sample - low) * scale)] += 1
    return counts


def _sparse(rng, size):
    rows = _count(20_000, size)
    starts = np.concatenate([[0], np.cumsum(rng.integers(5, 30, rows))]).astype(np.int32)
    columns = rng.integers(0, rows, starts[-1]).astype(np.int32)
    return starts, columns, rng.random(starts[-1]), rng.random(rows)


@program("sparse product", _sparse)
@njit
def sparse_product(starts, columns, entries, vector):
    result = np.empty(len(starts) - 1)
    for row in range(len(result)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += entries[k] * vector[columns[k]]
        result[row] = total
    return result


@njit
def sift_down(heap, root, end):
    while 2 * root + 1 < end:
        child = 2 * root + 1
        if child + 1 < end and heap[child] < heap[child + 1]:
            child += 1
        if heap[root] >= heap[child]:
            return
        heap[root], heap[child] = heap[child], heap[root]
        root = child


@program("heapsort", lambda rng, size: (rng.random(_count(20_000, size)),))
@njit
def heapsort(items):
    heap = items.copy()
    for root in range(len(heap) // 2 - 1, -1, -1):
        sift_down(heap, root, len(heap))
    for end in range(len(heap) - 1, 0, -1):
        heap[0], heap[end] = heap[end], heap[0]
        sift_down(heap, 0, end)
    return heap


@program("recurrence", lambda rng, size: (rng.normal(size=_count(100_000, size)), 0.05, 0.1, 0.85))
@njit
def variances(returns, omega, alpha, beta):
    result = np.empty(len(returns))
    result[0] = omega
    for t in range(1, len(returns)):
        result[t] = omega + alpha * returns[t - 1] ** 2 + beta * result[t - 1]
    return result


@program("pairwise distances", lambda rng, size: (rng.random((_count(400, size), 8)),))
@njit
def distances(points):
    count, dimensions = points.shape
    result = np.empty((count, count))
    for i in range(count):
        for j in range(count):
            square = 0.0
            for k in range(dimensions):
                difference = points[i, k] - points[j, k]
                square += difference * difference
            result[i, j] = math.sqrt(square)
    return result


@program("Monte Carlo", lambda rng, size: (_count(200_000, size),))
@njit
def quarter_circle(throws):
    np.random.seed(1)
    hits = 0
    for _ in range(throws):
        x, y = np.random.random(), np.random.random()
        if x * x + y * y < 1.0:
            hits += 1
    return 4.0 * hits / throws


@program("Mandelbrot", lambda rng, size: (_count(200, size), 100))
@njit
def mandelbrot(side, limit):
    image = np.empty((side, side), np.int64)
    for row in range(side):
        for column in range(side):
            c = complex(3.0 * column / side - 2.0, 3.0 * row / side - 1.5)
            z, turns = 0j, 0
            while turns < limit and z.real * z.real + z.imag * z.imag <= 4.0:
                z = z * z + c
                turns += 1
            image[row, column] = turns
    return image


@program("recursion", lambda rng, size: (_count(27, size),))
@njit
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@program("array expressions", lambda rng, size: tuple(rng.random((2, _count(50_000, size)))))
@njit
def standardised(a, b):
    mixed = 2.0 * a + a * b - 1.0
    centred = mixed - mixed.mean()
    return centred / np.sqrt(np.sum(centred * centred) / len(a))


@program("prange", lambda rng, size: (rng.random((_count(1000, size), 1000)), rng.random(1000)))
@njit(parallel=True)
def residual(matrix, vector):
    total = 0.0
    for i in prange(matrix.shape[0]):
        row = 0.0
        for j in range(matrix.shape[1]):
            row += matrix[i, j] * vector[j]
        total += (row - 1.0) ** 2
    return total


@njit
def normal_below(x):
    return 0.5 * (1.0 + math.erf(x / math.sqrt(2.0)))


@program(
    "Black-Scholes",
    lambda rng, size: (*rng.uniform(0.5, 2, (3, _count(50_000, size))), 0.02, 0.3),
    is_math=True,
)
@njit
def call_prices(spot, strike, years, rate, volatility):
    prices = np.empty(len(spot))
    for i in range(len(spot)):
        spread = volatility * math.sqrt(years[i])
        d = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        prices[i] = spot[i] * normal_below(d) - discounted * normal_below(d - spread)
    return prices


@program(
    "kernel density",
    lambda rng, size: (*rng.normal(size=(2, _count(500, size))), 0.3),
    is_math=True,
)
@njit
def density(points, samples, width):
    result = np.empty(len(points))
    for i in range(len(points)):
        total = 0.0
        for sample in samples:
            total += math.exp(-0.5 * ((points[i] - sample) / width) ** 2)
        result[i] = total / (len(samples) * width * math.sqrt(2 * math.pi))
    return result


@program("haversine", lambda rng, size: tuple(rng.random((2, _count(50_000, size)))), is_math=True)
@njit
def haversine(latitude, longitude):
    across = np.cos(latitude) * np.cos(0.7) * np.sin((longitude - 0.2) / 2) ** 2
    return 12742.0 * np.arcsin(np.sqrt(np.sin((latitude - 0.7) / 2) ** 2 + across))
