"""Memory-bound kernels and reductions, as a share of the speed of a bare pass over their memory.

The bare pass is a loop from gcc on the same threads and the same arrays, so that it meets the same
level of cache and the same page faults. It adds a kernel's inputs into a new array, or ORs together
the words that a reduction reads.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import hotloop as hl
from bench import rivals
from bench.catalogue import Formula
from bench.measure import race

#: Below this many elements a call's own cost hides that of memory.
LEAST_COUNT = 100_000
_COLUMNS = 1000

_READ = """
    extern "C" long run(long bytes, const long* a, const long* b) {
        long all = 0;
        #pragma omp parallel for reduction(|: all)
        for (long i = 0; i < bytes / 8; i++) all |= b ? a[i] | b[i] : a[i];
        return all;
    }"""


class Share(NamedTuple):
    name: str
    #: Bytes read and written in a second.
    ours: float
    bare: float

    @property
    def share(self) -> float:
        return self.ours / self.bare


def _compare(name: str, moved: int, ours: Callable[[], Any], bare: Callable[[], Any]) -> Share:
    took = race({"ours": ours, "bare": bare}, rounds=16, seconds=0.015)
    return Share(name, moved / took["ours"], moved / took["bare"])


def of_formula(formula: Formula, dtype: Any, count: int) -> Share:
    arrays = formula.draw(dtype, count)
    bare = Formula("bare", formula.inputs, f"y = {' + '.join(formula.inputs)} + 1")
    functions = rivals.for_hotloop(formula), rivals.for_gcc(bare, dtype)
    moved = arrays[0].nbytes * (len(arrays) + 1)
    return _compare(formula.name, moved, *(partial(each, *arrays) for each in functions))


@cache
def _reader() -> Any:
    read = rivals.gcc_function(_READ)
    read.argtypes = [ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    return read


def of_reductions(dtype: Any, count: int) -> Iterator[Share]:
    def reduction(inputs: str, each: str, both: str = "a + b", finish: str = "y = a") -> Any:
        return hl.ReductionKernel(inputs, "T y", each, both, finish, "0").optimize()

    random = np.random.default_rng(0)
    x, w = (random.random((count // _COLUMNS, _COLUMNS), dtype) for _ in range(2))
    total, norm = reduction("T x", "x"), reduction("T x", "x * x", finish="y = sqrt(a)")
    cases = {
        "sum": (partial(total, x), x.sum(dtype="f8")),
        f"sums of rows of {_COLUMNS}": (partial(total, x, axis=1), x.sum(1, "f8")),
        f"sums of {_COLUMNS} columns": (partial(total, x, axis=0), x.sum(0, "f8")),
        "maximum": (partial(reduction("T x", "x", "max(a, b)"), x), x.max()),
        "norm": (partial(norm, x), np.sqrt((x * x).sum(dtype="f8"))),
        "dot product": (partial(reduction("T x, T w", "x * w"), x, w), (x * w).sum(dtype="f8")),
    }
    shares = []
    for name, (call, expected) in cases.items():
        np.testing.assert_allclose(call(), expected, rtol=1e-5, err_msg=name)
        second = w.ctypes.data if len(call.args) == 2 else None
        bare = partial(_reader(), x.nbytes, x.ctypes.data, second)
        shares.append((second, _compare(name, x.nbytes * len(call.args), call, bare)))
    # Cases that read the same memory have one bare pass, whose threads at times share a core.
    for memory, each in shares:
        yield each._replace(bare=max(other.bare for read, other in shares if read == memory))
