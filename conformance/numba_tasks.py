# mypy: disable-error-code="import-not-found, import-untyped"
"""`python -m conformance.numba_tasks LIBRARY RUNS OUTPUT`: a realistic task for a library.

Nothing here knows of hotloop, so the same task runs on Numba and under `hotloop run`. Each imports
its library and makes its data, and returns the work to time. That returns arrays by name,
or functions that judge a result afterwards, so that only the library's work is timed.
"""

from __future__ import annotations

import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

Results = dict[str, Any]
Work = Callable[[], Results]

#: The later runs of a task take at least this long together.
_WARM_SECONDS = 4


def _random() -> np.random.Generator:
    return np.random.default_rng(2027)


def _clusters(count: int, features: int) -> Any:
    random = _random()
    centres = random.normal(size=(10, features)) * 3
    points = centres[random.integers(10, size=count)] + random.normal(size=(count, features))
    return points.astype(np.float32)


def _recall(queries: Any, points: Any, found: Any) -> float:
    """The share of each query's true nearest neighbours that are among those found."""
    from scipy.spatial.distance import cdist

    nearest = np.argsort(cdist(queries[:200], points), axis=1)[:, : found.shape[1]]
    return float(np.mean([np.isin(row, found[i]) for i, row in enumerate(nearest)]))


def galois() -> Work:
    import galois

    def work() -> Results:
        results = {}
        for order in 2**8, 31:
            field = galois.GF(order)
            a, b = field.Random((150, 150), seed=1), field.Random((150, 150), seed=2)
            results[f"product {order}"] = a @ b + a * b
            results[f"inverse {order}"] = np.linalg.inv(a[:40, :40])
        code = galois.ReedSolomon(255, 223)
        words = code.encode(code.field.Random((30, 223), seed=3))
        words[:, 5:15] += code.field.Random((30, 10), seed=4)
        return results | {"decoded": code.decode(words)}

    return work


def stumpy() -> Work:
    import stumpy

    series = _random().normal(size=6000).cumsum()

    def work() -> Results:
        profile = stumpy.stump(series, 100)
        matches = stumpy.match(series[500:600], series, max_matches=5)
        return {"profile": profile.astype(float), "matches": matches[1:].astype(float)}

    return work


def resampy() -> Work:
    import resampy

    sound = _random().normal(size=(2, 88200))
    return lambda: {
        "down": resampy.resample(sound, 44100, 16000),
        "up": resampy.resample(sound[0], 44100, 48000, filter="kaiser_fast", parallel=True),
    }


def librosa() -> Work:
    import librosa

    clicks = librosa.clicks(times=np.arange(0, 10, 0.5), length=220500)
    sound = clicks + librosa.chirp(fmin=110, fmax=880, length=220500) / 4
    sound = (sound + _random().normal(size=len(sound)) / 100).astype(np.float32)

    def work() -> Results:
        features = librosa.feature.mfcc(y=sound)
        tempo, beats = librosa.beat.beat_track(y=sound)
        return {
            "features": features,
            "tempo": tempo,
            "beats": beats,
            "onsets": librosa.onset.onset_detect(y=sound),
            "crossings": librosa.feature.zero_crossing_rate(sound),
            "pitch": librosa.pyin(sound[:44100], fmin=80, fmax=1000)[0],
            "alignment": librosa.sequence.dtw(features, features[:, ::-1])[1],
            "inverse": librosa.istft(librosa.stft(sound)),
        }

    return work


def datashader() -> Work:
    import datashader as ds
    import pandas as pd

    random = _random()
    frame = pd.DataFrame(random.normal(size=(2_000_000, 3)), columns=["x", "y", "value"])
    walk = frame[:100_000].cumsum()
    canvas = ds.Canvas(400, 400)

    def work() -> Results:
        counts = canvas.points(frame, "x", "y")
        return {
            "counts": counts,
            "means": canvas.points(frame, "x", "y", ds.mean("value")),
            "line": canvas.line(walk, "x", "y", ds.max("value"), line_width=1),
            "image": ds.tf.spread(ds.tf.shade(counts), px=2),
        }

    return work


def pandas() -> Work:
    import pandas as pd

    random = _random()
    frame = pd.DataFrame(random.normal(size=(200_000, 4)), columns=list("abcd"))
    groups = frame.groupby(random.integers(1000, size=len(frame)))
    window = frame.rolling(50)

    def spread(values: Any) -> Any:
        return values.max() - values.min()

    def centred(values: Any, index: Any) -> Any:
        return values - values.mean()

    def scaled(row: Any) -> Any:
        return row * row["a"]

    return lambda: {
        "rolling mean": window.mean(engine="numba"),
        "rolling max": window.max(engine="numba"),
        "rolling apply": window.apply(spread, raw=True, engine="numba"),
        "ewm": frame[:500].ewm(span=20).mean(engine="numba"),
        "group variance": groups.var(engine="numba"),
        "group transform": groups.transform(centred, engine="numba"),
        "rows": frame[:200].apply(scaled, axis=1, engine="numba"),
    }


def sparse() -> Work:
    import sparse

    a = sparse.random((2000, 2000), density=0.005, random_state=1)
    b = sparse.random((2000, 2000), density=0.005, random_state=2)
    cube = sparse.random((200, 200, 200), density=0.01, random_state=3)
    dense = _random().normal(size=(2000, 50))
    return lambda: {
        "product": (a @ b).sum(axis=0).todense(),
        "with dense": a.asformat("gcxs") @ dense,
        "elementwise": (a * b + a).max(axis=1).todense(),
        "slices": cube[10:150:3, :, 7].todense(),
        "tensor": sparse.tensordot(cube, cube, axes=([0, 1], [0, 1])).todense(),
    }


def numbagg() -> Work:
    import numbagg

    random = _random()
    values = random.normal(size=(20, 100_000))
    values[values > 2] = np.nan
    labels = random.integers(50, size=values.shape[1])
    return lambda: {
        "move_std": numbagg.move_std(values, window=30, min_count=5),
        "move_exp": numbagg.move_exp_nanmean(values, alpha=0.1),
        "group_mean": numbagg.group_nanmean(values, labels, axis=-1),
        "ffill": numbagg.ffill(values),
        "nanvar": numbagg.nanvar(values, axis=1),
        "nanargmax": numbagg.nanargmax(values, axis=1),
    }


def quantecon() -> Work:
    import quantecon as qe

    random = _random()
    chain = qe.tauchen(300, 0.9, 0.1)
    problem = qe.markov.random_discrete_dp(200, 10, 0.95, random_state=1)
    game = qe.game_theory.random_game((6, 6), random_state=2)
    costs, limits = random.random(150), random.random((100, 150))
    return lambda: {
        "path": chain.simulate_indices(500_000, init=0, random_state=0),
        "stationary": qe.gth_solve(chain.P),
        "values": problem.solve("value_iteration").v,
        "optimum": qe.optimize.linprog_simplex(costs, A_ub=limits, b_ub=np.ones(100)).x,
        "equilibrium": qe.game_theory.lemke_howson(game),
        "by vertices": qe.game_theory.vertex_enumeration(game),
        "by supports": qe.game_theory.support_enumeration(game),
    }


def pynndescent() -> Work:
    import pynndescent

    points, queries = np.split(_clusters(9000, 30), [8000])

    def work() -> Results:
        index = pynndescent.NNDescent(points, n_neighbors=20, random_state=0)
        graph, found = index.neighbor_graph[0], index.query(queries, k=10)[0]
        return {
            "recall of the graph": lambda: _recall(points, points, graph),
            "recall of queries": lambda: _recall(queries, points, found),
        }

    return work


def umap() -> Work:
    import umap
    from sklearn.manifold import trustworthiness

    # With over 4,096 points it finds neighbours through pynndescent.
    points = _clusters(4200, 30)

    def work() -> Results:
        embedding = umap.UMAP(n_epochs=100, random_state=0).fit_transform(points)
        sample = points[:800], embedding[:800]
        return {"trustworthiness": lambda: trustworthiness(*sample, n_neighbors=15)}

    return work


@dataclass(frozen=True)
class Outcome:
    """A task's results, and its times in seconds."""

    results: dict[str, Any]
    setup: float
    first: float
    #: The best of the later runs, if there were any.
    warm: float | None


def _timed(action: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def _best_time(work: Work, runs: int) -> float | None:
    """A short task runs more often, so that a compiler in the background has time to finish."""
    times: list[float] = []
    while runs and (len(times) < runs or sum(times) < _WARM_SECONDS):
        times.append(_timed(work)[1])
    return min(times, default=None)


def main(library: str, runs: str, output: str) -> None:
    work, setup = _timed(globals()[library])
    results, first = _timed(work)
    warm = _best_time(work, int(runs) - 1)
    values = {
        name: value() if isinstance(value, FunctionType) else value
        for name, value in results.items()
    }
    arrays = {name: np.array(np.asarray(value)) for name, value in values.items()}
    Path(output).write_bytes(pickle.dumps((arrays, setup, first, warm)))


if __name__ == "__main__":
    main(*sys.argv[1:])
