"""Loop nests as textbooks and beginners write them, each with a maker of its arguments.

A maker takes a function that gives a random array of a shape. Each program returns its result.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

from __future__ import annotations

import math
from typing import Any

import numpy as np

NESTS: dict[str, Any] = {}


def nest(title, make):
    def register(function):
        NESTS[title] = function, make
        return function

    return register


def _dominant(random, n):
    return random(n, n) + n * np.eye(n)


def _letters(random, n):
    return (random(n) * 4).astype(np.uint8)


@nest("Matrix product, summed in place", lambda r: (r(300, 300), r(300, 300)))
def product_in_place(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


@nest("Matrix product, summed in a variable", lambda r: (r(300, 300), r(300, 300)))
def product_in_variable(a, b):
    c = np.empty((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


@nest("Matrix product, row by row", lambda r: (r(300, 300), r(300, 300)))
def product_by_rows(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


@nest("Matrix times vector", lambda r: (r(1000, 1000), r(1000)))
def matrix_vector(a, x):
    y = np.zeros(len(a))
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            y[i] += a[i, j] * x[j]
    return y


@nest("Transposed matrix times vector", lambda r: (r(1000, 1000), r(1000)))
def vector_matrix(a, x):
    y = np.zeros(a.shape[1])
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            y[j] += a[i, j] * x[i]
    return y


@nest("Gram matrix, lower triangle", lambda r: (r(300, 200),))
def gram(a):
    g = np.zeros((len(a), len(a)))
    for i in range(len(a)):
        for j in range(i + 1):
            for k in range(a.shape[1]):
                g[i, j] += a[i, k] * a[j, k]
    return g


@nest("Covariance of columns", lambda r: (r(1000, 100),))
def covariance(x):
    n, m = x.shape
    c = np.zeros((m, m))
    for i in range(m):
        for j in range(i, m):
            for k in range(n):
                c[i, j] += x[k, i] * x[k, j]
    return c


@nest("LU decomposition", lambda r: (_dominant(r, 400),))
def lu(matrix):
    a, n = matrix.copy(), len(matrix)
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return a


@nest("Cholesky decomposition", lambda r: (_dominant(r, 300),))
def cholesky(a):
    low = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= low[i, k] * low[j, k]
            low[i, j] = math.sqrt(total) if i == j else total / low[j, j]
    return low


@nest("Forward substitution of columns", lambda r: (_dominant(r, 300), r(300, 200)))
def substitution(low, b):
    x = b.copy()
    for j in range(b.shape[1]):
        for i in range(len(low)):
            for k in range(i):
                x[i, j] -= low[i, k] * x[k, j]
    return x


@nest("Transpose", lambda r: (r(1000, 1000),))
def transpose(a):
    b = np.empty((a.shape[1], a.shape[0]))
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            b[j, i] = a[i, j]
    return b


@nest("Convolution in one dimension", lambda r: (r(100_000), r(64)))
def convolve(x, h):
    y = np.zeros(len(x) - len(h) + 1)
    for i in range(len(y)):
        for k in range(len(h)):
            y[i] += x[i + k] * h[k]
    return y


@nest("Convolution of an image", lambda r: (r(500, 500), r(5, 5)))
def convolve_image(image, weights):
    out = np.zeros((image.shape[0] - len(weights) + 1, image.shape[1] - len(weights) + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for p in range(weights.shape[0]):
                for q in range(weights.shape[1]):
                    out[i, j] += image[i + p, j + q] * weights[p, q]
    return out


@nest("Autocorrelation", lambda r: (r(20_000), 200))
def autocorrelation(x, lags):
    c = np.zeros(lags)
    for lag in range(lags):
        for t in range(len(x) - lags):
            c[lag] += x[t] * x[t + lag]
    return c


@nest("Jacobi steps in two dimensions", lambda r: (r(400, 400), 20))
def jacobi(start, steps):
    u, v = start.copy(), start.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u, v = v, u
    return u


@nest("Heat in three dimensions", lambda r: (r(60, 60, 60), 10))
def heat(start, steps):
    u, v = start.copy(), start.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                for k in range(1, u.shape[2] - 1):
                    across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                    v[i, j, k] = 0.4 * u[i, j, k] + 0.1 * (across + u[i, j, k - 1] + u[i, j, k + 1])
        u, v = v, u
    return u


@nest("Gauss-Seidel steps", lambda r: (r(300, 300), 5))
def gauss_seidel(start, steps):
    u = start.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return u


@nest("Game of life", lambda r: ((r(500, 500) < 0.4).astype(np.uint8),))
def life(board):
    after = np.zeros_like(board)
    for i in range(1, board.shape[0] - 1):
        for j in range(1, board.shape[1] - 1):
            count = 0
            for p in range(-1, 2):
                for q in range(-1, 2):
                    count += board[i + p, j + q]
            after[i, j] = count == 3 or (count == 4 and board[i, j] == 1)
    return after


@nest("Nearest centre", lambda r: (r(20_000, 8), r(16, 8)))
def nearest(points, centres):
    labels = np.empty(len(points), np.int64)
    for i in range(len(points)):
        best, label = np.inf, 0
        for c in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < best:
                best, label = distance, c
        labels[i] = label
    return labels


@nest("Pairwise distances", lambda r: (r(500, 16),))
def distances(x):
    out = np.empty((len(x), len(x)))
    for i in range(len(x)):
        for j in range(len(x)):
            total = 0.0
            for d in range(x.shape[1]):
                total += (x[i, d] - x[j, d]) ** 2
            out[i, j] = math.sqrt(total)
    return out


@nest("Kernel density", lambda r: (r(2000), r(500)))
def density(samples, grid):
    out = np.zeros(len(grid))
    for i in range(len(grid)):
        for j in range(len(samples)):
            out[i] += math.exp(-50 * (grid[i] - samples[j]) ** 2)
    return out


@nest("Shortest paths", lambda r: (r(200, 200),))
def floyd_warshall(weights):
    d, n = weights.copy(), len(weights)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])
    return d


@nest("Longest common subsequence", lambda r: (_letters(r, 1000), _letters(r, 1000)))
def common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            if a[i - 1] == b[j - 1]:
                table[i, j] = table[i - 1, j - 1] + 1
            else:
                table[i, j] = max(table[i - 1, j], table[i, j - 1])
    return table


@nest("Knapsack", lambda r: ((r(200) * 50 + 1).astype(np.int64), r(200), 4000))
def knapsack(weights, values, capacity):
    best = np.zeros((len(weights) + 1, capacity + 1))
    for i in range(len(weights)):
        for room in range(capacity + 1):
            best[i + 1, room] = best[i, room]
            if room >= weights[i]:
                best[i + 1, room] = max(best[i, room], best[i, room - weights[i]] + values[i])
    return best


@nest("Forward pass of a hidden Markov model", lambda r: (r(64, 64) / 16, r(500, 64)))
def forward(moves, emissions):
    alpha = np.zeros_like(emissions)
    alpha[0] = emissions[0]
    for t in range(1, len(emissions)):
        for j in range(len(moves)):
            for i in range(len(moves)):
                alpha[t, j] += alpha[t - 1, i] * moves[i, j]
            alpha[t, j] *= emissions[t, j]
    return alpha


@nest("Bidiagonal solve along rows", lambda r: (r(700, 700), r(700, 700)))
def solve_rows(low, b):
    x = b.copy()
    for i in range(x.shape[0]):
        for j in range(1, x.shape[1]):
            x[i, j] -= low[i, j] * x[i, j - 1]
    return x


@nest("Bidiagonal solve along columns", lambda r: (r(700, 700), r(700, 700)))
def solve_columns(low, b):
    x = b.copy()
    for j in range(x.shape[1]):
        for i in range(1, x.shape[0]):
            x[i, j] -= low[i, j] * x[i - 1, j]
    return x


@nest("Moving average of each column", lambda r: (r(2000, 300),))
def moving_average(x):
    out = np.empty_like(x)
    for j in range(x.shape[1]):
        level = x[0, j]
        for i in range(x.shape[0]):
            level = 0.9 * level + 0.1 * x[i, j]
            out[i, j] = level
    return out


@nest("Centring each column", lambda r: (r(2000, 300),))
def centre(x):
    out = np.empty_like(x)
    for j in range(x.shape[1]):
        total = 0.0
        for i in range(x.shape[0]):
            total += x[i, j]
        for i in range(x.shape[0]):
            out[i, j] = x[i, j] - total / x.shape[0]
    return out


@nest("Polynomial at many points", lambda r: (r(20), r(100_000)))
def polynomial(coefficients, x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        for k in range(len(coefficients)):
            y[i] = y[i] * x[i] + coefficients[k]
    return y
