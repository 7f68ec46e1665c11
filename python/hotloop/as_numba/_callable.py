"""Functions of Numba's that compiled code calls, and that hotloop lacks under its own name."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from hotloop import _threads, config, objmode, types
from hotloop.extending import overload, register_jitable


def set_num_threads(n: int) -> None:
    """Set the count of the calling thread alone. Code sizes its buffers by the upper limit."""
    if not 1 <= operator.index(n) <= config.NUMBA_NUM_THREADS:
        raise ValueError(f"The number of threads must be between 1 and {config.NUMBA_NUM_THREADS}")
    _threads.set_for_this_thread(n)


@overload(set_num_threads)
def _set_num_threads(n: types.Type) -> Any:
    def in_the_interpreter(n: int) -> None:
        with objmode():
            set_num_threads(n)

    return in_the_interpreter


def nonoptional(value: Any) -> Any:
    """Return an optional's value. Compiled code raises TypeError if it is None."""
    return value


@overload(nonoptional)
def _nonoptional(value: types.Type) -> Any:
    present = value.type if isinstance(value, types.Optional) else value
    return present(value), lambda value: value


@register_jitable
def cross2d(a: Any, b: Any) -> Any:
    """The cross product of vectors in a plane, which lie along the last axis."""
    left, right = np.asarray(a), np.asarray(b)
    if left.shape[-1] != 2 or right.shape[-1] != 2:
        raise ValueError("cross2d takes vectors of two elements")
    return np.asarray(left[..., 0] * right[..., 1] - left[..., 1] * right[..., 0])
