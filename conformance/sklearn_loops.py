"""Times typed loops of whichever scikit-learn is importable, and prints the seconds as JSON."""

from __future__ import annotations

import json
import time
import timeit
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import hotloop

_Case = tuple[str, Callable[[], object]]
_REPEATS = 5


def _numerical(random: np.random.Generator) -> Iterator[_Case]:
    from sklearn._isotonic import _inplace_contiguous_isotonic_regression as isotonic
    from sklearn._loss._loss import CyHalfBinomialLoss, CyHalfSquaredError
    from sklearn.cluster._hdbscan._reachability import _dense_mutual_reachability_graph
    from sklearn.decomposition._cdnmf_fast import _update_cdnmf_fast
    from sklearn.decomposition._online_lda_fast import _dirichlet_expectation_2d
    from sklearn.manifold._utils import _binary_search_perplexity
    from sklearn.metrics._pairwise_fast import _chi2_kernel_fast
    from sklearn.metrics.cluster._expected_mutual_info_fast import expected_mutual_information
    from sklearn.utils._isfinite import cy_isfinite

    long, out = random.random(500_000), np.empty(500_000)
    square, tall = random.random((600, 600)) + 0.1, random.random((4000, 40))
    gram, order, table = tall.T @ tall, np.arange(40), random.integers(0, 30, (25, 25))
    distances, kernel, rows = square[:200].astype(np.float32), np.empty((400, 400)), tall[:400]
    yield "_isotonic", lambda: isotonic(long.copy(), np.ones_like(long))
    yield "_loss, binomial", lambda: CyHalfBinomialLoss().loss(long, long, None, out)
    yield "_loss, squared", lambda: CyHalfSquaredError().gradient(long, long, long, out)
    yield "_reachability", lambda: _dense_mutual_reachability_graph(square.copy(), 5)
    yield "_cdnmf_fast", lambda: _update_cdnmf_fast(tall.copy(), gram, tall, order)
    yield "_online_lda_fast", lambda: _dirichlet_expectation_2d(square)
    yield "manifold._utils", lambda: _binary_search_perplexity(distances, 30, 0)
    yield "_pairwise_fast", lambda: _chi2_kernel_fast(rows, rows, kernel)
    yield "_expected_mutual_info_fast", lambda: expected_mutual_information(table, int(table.sum()))
    yield "_isfinite", lambda: cy_isfinite(long)


def _sparse(random: np.random.Generator) -> Iterator[_Case]:
    from sklearn.linear_model import Lasso, LogisticRegression, SGDClassifier
    from sklearn.metrics._pairwise_fast import _sparse_manhattan
    from sklearn.utils.sparsefuncs_fast import csr_mean_variance_axis0, csr_row_norms

    matrix = sparse.random_array((20_000, 500), density=0.05, format="csr", rng=random)
    columns, few, out = matrix.tocsc(), matrix[:250], np.empty((250, 250))
    target = matrix @ random.standard_normal(500)
    parts = few.data, few.indices, few.indptr
    descent = SGDClassifier(max_iter=5, tol=None, random_state=0)
    averaged = LogisticRegression(solver="sag", max_iter=3, random_state=0)
    yield "sparsefuncs_fast, variance", lambda: csr_mean_variance_axis0(matrix)
    yield "sparsefuncs_fast, norms", lambda: csr_row_norms(matrix)
    yield "_pairwise_fast, sparse", lambda: _sparse_manhattan(*parts, *parts, out)
    yield "_cd_fast", lambda: Lasso(1e-4, tol=0, max_iter=20).fit(columns, target)
    yield "_sgd_fast", lambda: descent.fit(matrix, target > 0)
    yield "_sag_fast", lambda: averaged.fit(matrix, target > 0)


def _estimators(random: np.random.Generator) -> Iterator[_Case]:
    from sklearn.ensemble import HistGradientBoostingRegressor

    samples = random.random((20_000, 20))
    target = np.sin(samples @ random.standard_normal(20))
    boosted = HistGradientBoostingRegressor(max_iter=10, early_stopping=False).fit(samples, target)
    yield "_hist_gradient_boosting, fit", lambda: boosted.fit(samples, target)
    yield "_hist_gradient_boosting, predict", lambda: boosted.predict(samples)


def _trees(random: np.random.Generator) -> Iterator[_Case]:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

    samples = random.random((10_000, 10), np.float32)
    target = np.sin(samples @ random.standard_normal(10) * 3)
    labels, queries = np.digitize(target, [-0.5, 0, 0.5]), random.random((100_000, 10), np.float32)
    fitted = DecisionTreeRegressor(random_state=0).fit(samples, target)
    best_first = DecisionTreeRegressor(max_leaf_nodes=1000, random_state=0)
    yield "tree, regressor", lambda: DecisionTreeRegressor(random_state=0).fit(samples, target)
    yield "tree, classifier", lambda: DecisionTreeClassifier(random_state=0).fit(samples, labels)
    yield "tree, best first", lambda: best_first.fit(samples, target)
    yield "tree, random splits", lambda: ExtraTreeRegressor(random_state=0).fit(samples, target)
    yield "tree, predict", lambda: fitted.predict(queries)


def _neighbours(random: np.random.Generator) -> Iterator[_Case]:
    from sklearn.neighbors import BallTree, KDTree, NearestNeighbors

    points, queries = random.random((30_000, 5)), random.random((1000, 5))
    boxes, balls = KDTree(points), BallTree(points)
    euclidean = NearestNeighbors(algorithm="brute").fit(points[:10_000])
    manhattan = NearestNeighbors(algorithm="brute", p=1).fit(points[:5000])
    yield "neighbours, KDTree", lambda: KDTree(points)
    yield "neighbours, KDTree.query", lambda: boxes.query(queries, 10)
    yield "neighbours, KDTree.query_radius", lambda: boxes.query_radius(queries, 0.2)
    yield "neighbours, BallTree.query", lambda: balls.query(queries, 10)
    yield "neighbours, brute force", lambda: euclidean.kneighbors(queries)
    yield "neighbours, brute force, Manhattan", lambda: manhattan.kneighbors(queries)
    yield "neighbours, brute force, radius", lambda: euclidean.radius_neighbors(queries, 0.3)


def main() -> None:
    random = np.random.default_rng(0)
    groups = _numerical, _sparse, _estimators, _trees, _neighbours
    cases = [case for group in groups for case in group(random)]
    hotloop.set_num_threads(1)
    with threadpool_limits(1):
        seconds = {
            name: min(timeit.repeat(run, timer=time.thread_time, repeat=_REPEATS, number=1))
            for name, run in cases
        }
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
