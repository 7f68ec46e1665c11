"""The paths that only long arrays take agree with NumPy, wherever the element that matters lies."""

import numpy as np
import pytest

import hotloop as hl


def assert_same(function, compiled, *arguments):
    for actual, expected in zip(compiled(*arguments), function(*arguments), strict=True):
        np.testing.assert_array_equal(actual, expected)


def searches(a, m):
    extremes = a.argmax(), m.argmin(1), m.argmax(0), m.max(0), np.nanmin(m, 1)
    return *extremes, (a > 9).any(), (m > 9).any(0), a[::2].all()


def test_searches_find_the_first_of_several():
    compiled, rng = hl.njit(searches).optimize(), np.random.default_rng(0)
    for place in 0, 63, 64, 65, 1023, 1024, 2047, 2990, 2999:
        for odd in np.nan, 10.0, 0.0:
            a = rng.integers(1, 9, 3000).astype(float)
            a[[place, rng.integers(place, 3000)]] = odd
            assert_same(searches, compiled, a, a.reshape(10, 300))


def down_columns(m, cube):
    return m.argmin(0), cube.argmax(1), (-cube).argmin(0), m.T.copy(), m[:, :40] + m[:40].T[:300]


def test_columns_and_transposes_beyond_one_strip_or_tile():
    compiled, rng = hl.njit(down_columns).optimize(), np.random.default_rng(0)
    for width in 300, 1025:
        m = rng.integers(0, 200, (300, width), np.uint8)
        assert_same(down_columns, compiled, m, rng.integers(-3, 3, (3, 500, 5)))


def extremes(a):
    return a.argmin(), a.min(), np.nanmin(a)


def test_extremes_on_threads():
    compiled, rng = hl.njit(extremes).optimize(), np.random.default_rng(0)
    whole = rng.random(4_300_000, np.float32)
    for place in 0, 4095, 4096, 131_072, 4_194_304, 4_299_999:
        for odd in np.nan, -1.0:
            a = whole.copy()
            a[[place, rng.integers(place, len(a))]] = odd
            a[-2] = -1.0
            assert_same(extremes, compiled, a)


def test_the_first_zero_is_the_extreme_of_zeros_of_both_signs():
    compiled = hl.njit(lambda a: (a.min(), (-a).max())).optimize()
    for first, second in (5, 32), (4095, 4097), (4100, 4990), (4990, 4999):
        for zero in 0.0, -0.0:
            a = np.ones(5000)
            a[first], a[second] = zero, -zero
            assert np.signbit(compiled(a)).tolist() == np.signbit([zero, -zero]).tolist()


def histograms(a, bins):
    return *np.histogram(a, bins), np.histogram(a, bins, (a[0], a[0] + 0.7), weights=a * 0 + 2)[0]


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_values_beside_the_edges_of_a_histogram(offset):
    compiled = hl.njit(histograms)
    for bins in 1, 7, 1000:
        edges = np.linspace(offset, offset + 0.7, bins + 1)
        inside = offset + np.random.default_rng(0).random(150_000) * 0.7
        near = np.nextafter(edges[1:], -np.inf), np.nextafter(edges[:-1], np.inf)
        assert_same(histograms, compiled, np.concatenate((edges, inside, *near)), bins)


def test_selection_from_a_sample():
    compiled, rng = hl.njit(lambda a, k: np.partition(a, k)), np.random.default_rng(0)
    for a in rng.integers(0, 10**9, 70_001), rng.integers(0, 3, 70_001), np.arange(70_001):
        for k in 0, 1000, 35_000, 70_000:
            result, ordered = compiled(a, k), np.sort(a)
            assert result[: k + 1].max() == ordered[k] == result[k] == result[k:].min()
            np.testing.assert_array_equal(np.sort(result), ordered)


def sets(a, known):
    return np.isin(a, known), np.isin(a, known, invert=True), np.unique(a.astype(np.int8))


def test_sets_of_integers_by_a_table():
    compiled, limits = hl.njit(sets), np.iinfo(np.int64)
    a = np.array([*range(-200, 200, 3), limits.min, limits.min + 1, limits.max])
    for known in [-5, 1, 7], [limits.min, limits.min + 2], [limits.max], [limits.min, limits.max]:
        assert_same(sets, compiled, a, np.array(known))


def products(a, b):
    return a[1:40, 3:33] @ b[5:35, :20], a[:30, :40].T @ b[:30, 7], a[::2, ::2] @ b[:30, ::-1]


def test_blas_reads_views():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 60, 60)).astype(float)
    assert_same(products, hl.njit(products), a, b)


def test_a_temporary_that_is_only_read_is_not_stored():
    # Neither array could be allocated, since each would take 512 PiB.
    def any_apart(x, y):
        d = x[:, None] - y
        squares = d * d
        return np.any(squares > 0.5)

    x = np.broadcast_to(1.0, 1 << 28)
    assert hl.njit(any_apart)(x, np.broadcast_to(3.0, 1 << 28))
