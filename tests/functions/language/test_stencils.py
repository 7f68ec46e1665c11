"""Stencils give what sums of shifted slices give in NumPy, and `pndindex` what a loop does."""

import pickle

import numpy as np
import pytest

import hotloop as hl

GRID = np.random.default_rng(0).normal(size=(37, 45))
WEIGHTS = np.array([0.5, 2.0])


@hl.stencil
def cross(a):
    up = -1
    return 0.25 * (a[0, 1] + a[1, 0] + a[0, -2] + a[up, 0])


def crossed(a, border=0.0):
    out = np.full(a.shape, border)
    out[1:-1, 2:-1] = 0.25 * (a[1:-1, 3:] + a[2:, 2:-1] + a[1:-1, :-3] + a[:-2, 2:-1])
    return out


@hl.stencil(neighborhood=[(-2, 0)], cval=np.nan, standard_indexing=("weights",))
def trailing(a, b, weights, scale):
    return scale * (a[-2:1].sum() * weights[0] + b[-1] * weights[-1]) + len(a)


def test_a_call_from_python():
    np.testing.assert_array_equal(cross(GRID), crossed(GRID))
    np.testing.assert_array_equal(cross(GRID[:2, :2].copy()), np.zeros((2, 2)))
    out = np.full(GRID.shape, 7.0)
    assert cross(GRID, out=out) is out
    np.testing.assert_array_equal(out, crossed(GRID, 7.0))
    with pytest.raises(ValueError, match="smaller"):
        cross(GRID, out=out[:5])
    assert pickle.loads(pickle.dumps(cross)) is cross


def test_the_options():
    a, b = GRID[0, :9], GRID[1]
    expected = np.full(9, np.nan)
    expected[2:] = 3 * ((a[:-2] + a[1:-1] + a[2:]) * 0.5 + b[1:8] * 2.0) + 9
    np.testing.assert_array_equal(trailing(a, b, WEIGHTS, 3), expected)
    with pytest.raises(ValueError, match="smaller"):
        trailing(b, a, WEIGHTS, 3)


def test_calls_in_a_parallel_function():
    @hl.njit(parallel=True)
    def several(a, width):
        def window(row):
            total = 0.0
            for k in range(-width, width + 1):
                total += row[k]
            return total

        sums = hl.stencil(window, neighborhood=((-width, width),), cval=-1)(a[0])
        total, products = 0, np.zeros(a.shape, np.int64)
        for i, j in hl.pndindex(a.shape):
            if j == 3:
                continue
            total += i - j
            products[i, j] = i * j
        return cross(a), sums, total, products

    for function in several, several.optimize():
        smooth, sums, total, products = function(GRID, 2)
        np.testing.assert_array_equal(smooth, crossed(GRID))
        np.testing.assert_allclose(sums, [-1, -1, *np.convolve(GRID[0], [1] * 5, "valid"), -1, -1])
        i, j = np.indices(GRID.shape)
        assert total == (i - j)[j != 3].sum()
        np.testing.assert_array_equal(products, i * j * (j != 3))


def test_a_decorated_inner_function():
    @hl.njit
    def steps(a, scale):
        @hl.stencil(cval=9)
        def step(row):
            return scale * (row[1] - row[0])

        return step(a), hl.stencil(lambda row: row[-1])(a)

    np.testing.assert_array_equal(steps(np.array([1, 2, 4]), 2), [[2, 4, 9], [0, 1, 2]])


def test_a_dropped_branch_widens_the_border():
    is_wide = False
    kernel = hl.stencil(lambda a: a[2] if is_wide else a[-1] > a[0])
    assert kernel(np.array([3, 2, 1, 0, -1])).tolist() == [False, True, True, False, False]


def test_inside_a_gufunc():
    peaks = hl.stencil(lambda x: (x[0] > x[-1]) & (x[0] >= x[1]))

    @hl.guvectorize(["void(float64[:], bool_[:])"], "(n)->(n)")
    def mark(x, y):
        y[:] = peaks(x)

    expected = (GRID[:, 1:-1] > GRID[:, :-2]) & (GRID[:, 1:-1] >= GRID[:, 2:])
    np.testing.assert_array_equal(mark(GRID), np.pad(expected, ((0, 0), (1, 1))))


def writes(a):
    a[0] = 1
    return a[1]


def renames(a):
    b = a
    return a[0] + b[1]


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (writes, {}, "cannot assign to its arguments"),
        (renames, {}, "renames it"),
        (lambda a: a[len(a) // 2], {}, "not a constant integer"),
        (lambda a: a[0, 1], {}, "an offset for each of the 1 axes"),
        (lambda a: a[0:2], {"neighborhood": ((0, 1),)}, "must return a number"),
        (lambda a: a[0], {"neighborhood": ((0, 1), (0, 1))}, "a pair for each"),
        (lambda a: a[0], {"cval": 1j}, "cval cannot be converted"),
        (lambda a: a[0], {"standard_indexing": "b"}, "no parameter"),
        (lambda a: a[0], {"mode": "wrap"}, "unknown stencil option"),
    ],
)
def test_refusals(kernel, options, message):
    with pytest.raises(hl.CompileError, match=message) as raised:
        hl.stencil(kernel, **options)(WEIGHTS)
    assert "_functions" not in str(raised.value)
