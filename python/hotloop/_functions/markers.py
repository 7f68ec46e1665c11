"""Functions that mean something to the compiler, and how they behave in the interpreter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def prange(*bounds: int) -> range:
    """Like `range`. With `parallel=True`, its iterations may run on several threads."""
    return range(*bounds)


def pndindex(*shape: Any) -> Iterator[tuple[int, ...]]:
    """Like `np.ndindex`. With `parallel=True`, its first axis may be shared among threads."""
    import numpy

    return numpy.ndindex(*shape)


def get_thread_id() -> int:
    """Return a number below `get_num_threads()` that no other thread of this `prange` has."""
    return 0


def literal_unroll(items: _Value) -> _Value:
    """Mark a tuple whose items differ in type, for a loop. hotloop unrolls such a loop anyway."""
    return items


def literally(value: _Value) -> _Value:
    """Return `value`. Compiled code is compiled anew for each value that it has."""
    return value
