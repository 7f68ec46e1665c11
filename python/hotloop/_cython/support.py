"""The rarer needs of a loaded module, which are simpler in Python than in Rust."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any

_COMPARISONS = ["__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__"]


def make_enum(name: str, members: list[tuple[str, int]], module: str) -> Any:
    """Return the class of a `cpdef enum`."""
    # Flags cannot be negative.
    base: Any = enum.IntFlag if all(value >= 0 for _, value in members) else enum.IntEnum
    made = base(name, members, module=module)
    # Otherwise iterating would skip zero, and values with more than one bit.
    made._member_names_ = list({member.name: None for member in made.__members__.values()})
    return made


def _comparison(rich: Callable[..., Any], code: int) -> Callable[[Any, Any], Any]:
    return lambda self, other: rich(self, other, code)


def add_implied_methods(namespace: dict[str, Any]) -> None:
    """Make the special methods of a `cdef class` what Python's slots expect."""
    if rich := namespace.pop("__richcmp__", None):
        for code, name in enumerate(_COMPARISONS):
            namespace.setdefault(name, _comparison(rich, code))
    if "__eq__" in namespace:
        namespace.setdefault("__hash__", None)
    if truth := namespace.get("__bool__", namespace.get("__nonzero__")):
        namespace["__bool__"] = functools.wraps(truth)(lambda self: bool(truth(self)))
    for power in filter(None, map(namespace.get, ["__pow__", "__rpow__", "__ipow__"])):
        if power.__code__.co_argcount == 3 and not power.__defaults__:
            power.__defaults__ = (None,)
    for name in ["__init_subclass__", "__class_getitem__"]:
        if name in namespace and not isinstance(namespace[name], classmethod):
            namespace[name] = classmethod(namespace[name])


class BoundFused:
    """A fused method of one object. Unlike Python's bound methods, it can be indexed."""

    def __init__(self, function: Any, receiver: object) -> None:
        self.__func__ = function
        self.__self__ = receiver
        self.__doc__ = function.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getitem__(self, types: object) -> BoundFused:
        return BoundFused(self.__func__[types], self.__self__)

    def __getattr__(self, name: str) -> Any:
        if name == "__signature__":
            import inspect
            import types

            return inspect.signature(types.MethodType(self.__func__, self.__self__))
        return getattr(self.__func__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__func__.__name__)
