"""Keeps compilation safe among threads, across `fork` and at exit."""

from __future__ import annotations

import atexit
import os
from _thread import RLock
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")

#: Held while a function is compiled. That imports modules, whose locks a child would never see
#: released, so `fork` waits for it.
COMPILING = RLock()
os.register_at_fork(
    before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release
)


class _StopsCompiling:
    """At exit Python ends a daemon thread by unwinding its stack, and aborts if the compiler is on
    that. So the lock is taken for good when `atexit` drops this, after its last callback has run.
    """

    def __del__(self) -> None:
        COMPILING.acquire(timeout=1)


atexit.register(id, _StopsCompiling())


class cached(Generic[_Value]):
    """`functools.cached_property` without the lock that it has in Python 3.11."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
