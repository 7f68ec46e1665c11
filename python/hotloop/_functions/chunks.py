"""Numba's chunk size for `prange` loops, which each thread has for itself.

In Numba it asks for iterations to be handed out as threads become free. hotloop always does that,
and sizes its tasks by their time, so the number is only kept for whoever reads it back.
"""

from __future__ import annotations

import operator
from _thread import _local
from collections.abc import Iterator
from contextlib import contextmanager


class _ThisThread(_local):
    size = 0


_THIS_THREAD = _ThisThread()


def get_parallel_chunksize() -> int:
    return _THIS_THREAD.size


def set_parallel_chunksize(n: int) -> int:
    """Set this thread's chunk size, and return the one that it replaces."""
    if (size := operator.index(n)) < 0:
        raise ValueError("chunksize must be greater than or equal to zero")
    previous, _THIS_THREAD.size = _THIS_THREAD.size, size
    return previous


@contextmanager
def parallel_chunksize(n: int) -> Iterator[None]:
    """Set this thread's chunk size inside a ``with`` block."""
    previous = set_parallel_chunksize(n)
    try:
        yield
    finally:
        set_parallel_chunksize(previous)
