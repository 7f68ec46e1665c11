"""Functions that mean something to the compiler, and how they behave in the interpreter."""

from __future__ import annotations

from typing import TypeVar

_Value = TypeVar("_Value")


def prange(*bounds: int) -> range:
    """Like `range`. With `parallel=True`, its iterations may run on several threads."""
    return range(*bounds)


def get_thread_id() -> int:
    """Return a number below `get_num_threads()` that no other thread of this `prange` has."""
    return 0


def literal_unroll(items: _Value) -> _Value:
    """Mark a tuple whose items differ in type, for a loop. hotloop unrolls such a loop anyway."""
    return items


def literally(value: _Value) -> _Value:
    """Return `value`. In Numba this asks for code that is compiled for each value."""
    return value
