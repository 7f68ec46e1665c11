"""The rarer needs of a loaded module, which are simpler in Python than in Rust."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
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

            return inspect.signature(MethodType(self.__func__, self.__self__))
        return getattr(self.__func__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__func__.__name__)


def enclose(island: FunctionType, /, **cells: CellType) -> FunctionType:
    """Return a copy of a function in which these free variables have these cells."""
    own = dict(zip(island.__code__.co_freevars, island.__closure__ or (), strict=True))
    return FunctionType(island.__code__, island.__globals__, closure=tuple((own | cells).values()))


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]


class StarClauses:
    """Deals an exception out to the `except*` clauses of one statement."""

    def __init__(self, caught: BaseException) -> None:
        self._caught = caught
        self._rest: BaseException | None = caught
        self._taken: BaseException | None = None
        self._kept: list[BaseException] = []
        self._raised: list[BaseException] = []

    def take(self, classes: Any) -> BaseException | None:
        """Return the group that the next clause handles, if it handles any."""
        listed = classes if isinstance(classes, tuple) else (classes,)
        if any(issubclass(it, BaseExceptionGroup) for it in listed):
            raise TypeError("catching ExceptionGroups with except* is not allowed")
        rest, self._taken = self._rest, None
        if isinstance(rest, BaseExceptionGroup):
            self._taken, self._rest = rest.split(classes)
        elif rest is not None and isinstance(rest, classes):
            self._taken, self._rest = BaseExceptionGroup("", (rest,)), None
        return self._taken

    def fail(self, error: BaseException) -> None:
        """Record what the latest clause raised."""
        is_again = error is self._taken and isinstance(self._caught, BaseExceptionGroup)
        (self._kept if is_again else self._raised).append(error)

    def outcome(self) -> BaseException | None:
        """Return what the statement raises."""
        left = self._rest
        if self._kept and isinstance(self._caught, BaseExceptionGroup):
            parts = self._kept if left is None else [*self._kept, left]
            kept = {id(leaf) for part in parts for leaf in _leaves(part)}
            left = self._caught.subgroup(lambda error: id(error) in kept)
        errors = self._raised if left is None else [*self._raised, left]
        return BaseExceptionGroup("", errors) if len(errors) > 1 else next(iter(errors), None)


class SharedName(str):
    """The `__doc__` or `__module__` of a class whose instances have a descriptor of that name.

    Python reads a class's `__module__` straight from its dictionary, so this must be the text too.
    """

    _own: str | None
    _descriptor: Any

    def __new__(cls, own: str | None, descriptor: Any) -> SharedName:
        made = super().__new__(cls, own or "")
        made._own, made._descriptor = own, descriptor
        return made

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._own if instance is None else self._descriptor.__get__(instance, owner)

    def __set__(self, instance: object, value: object) -> None:
        self._descriptor.__set__(instance, value)

    def __delete__(self, instance: object) -> None:
        self._descriptor.__delete__(instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self._own,)
