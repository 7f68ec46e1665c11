"""Keeps compilation safe among threads and across `fork`."""

from __future__ import annotations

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


class cached(Generic[_Value]):
    """`functools.cached_property` without the lock that it has in Python 3.11."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
