"""The rarer needs of a loaded module, which are simpler in Python than in Rust."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Coroutine, Generator
from types import CellType, FunctionType, MethodType
from typing import Any

_COMPARISONS = ["__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__"]
_NO_SUBSCRIPT = "not supported by {0.__module__}.{0.__name__}"
#: A class that has one method of a pair has the other too, which raises with this message.
_SHARING_A_SLOT = [
    {"__set__": "__set__", "__delete__": "__delete__"},
    {
        "__setitem__": f"Subscript assignment {_NO_SUBSCRIPT}",
        "__delitem__": f"Subscript deletion {_NO_SUBSCRIPT}",
    },
]


class _OpenEnum(enum.IntEnum):
    """An enum that takes any integer, as a C enum does. One that is no member has no name."""

    @classmethod
    def _missing_(cls, value: Any) -> Any:
        made: Any = int.__new__(cls, value)
        made._name_, made._value_ = None, value
        return cls._value2member_map_.setdefault(value, made)

    def __repr__(self) -> str:
        if self._value_ in (member._value_ for member in type(self)):
            return super().__repr__()
        return f"<{type(self).__name__}: {self._value_!r}>"


def make_enum(
    name: str, members: list[tuple[str, int]], is_scoped: bool, module: str, doc: str | None
) -> Any:
    """Return the class of a `cpdef enum`."""
    base: Any = enum.IntEnum if is_scoped else _OpenEnum
    made = base(name, members, module=module)
    if doc is not None:
        made.__doc__ = doc
    return made


def _comparison(rich: Callable[..., Any], code: int) -> Callable[[Any, Any], Any]:
    return lambda self, other: rich(self, other, code)


def _unsupported(message: str) -> Callable[..., None]:
    def method(self: object, *_: object) -> None:
        raise NotImplementedError(message.format(type(self)))

    return method


def add_implied_methods(namespace: dict[str, Any], owner: type) -> None:
    """Make the special methods of a `cdef class` what Python's slots expect."""
    if rich := namespace.pop("__richcmp__", None):
        for code, name in enumerate(_COMPARISONS):
            namespace.setdefault(name, _comparison(rich, code))
    for old, name in [("__nonzero__", "__bool__"), ("__long__", "__int__")]:
        if old in namespace:
            namespace.setdefault(name, namespace.pop(old))
    for pair in _SHARING_A_SLOT:
        for name, message in pair.items():
            if pair.keys() & namespace.keys() and not hasattr(owner, name):
                namespace.setdefault(name, _unsupported(message))
    for name in ["__pow__", "__rpow__", "__ipow__", "__get__"]:
        method: Any = namespace.get(name)
        if hasattr(method, "__code__") and method.__code__.co_argcount == 3:
            method.__defaults__ = method.__defaults__ or (None,)
    for name in ["__init_subclass__", "__class_getitem__"]:
        if name in namespace and not isinstance(namespace[name], classmethod):
            namespace[name] = classmethod(namespace[name])


def _derived(known: Any, is_negated: bool, when_equal: bool | None, equal: Any) -> Any:
    """Return a comparison that is `known` or its negation, except that equals give `when_equal`."""

    def compare(self: object, other: object) -> Any:
        if (result := known(self, other)) is NotImplemented:
            return result
        result = bool(result) != is_negated
        if when_equal is None or result == when_equal:
            return result
        is_equal = equal(self, other)
        return is_equal if is_equal is NotImplemented else is_equal == when_equal

    return compare


def add_ordering(owner: type) -> None:
    """Obey `total_ordering`. It does nothing without both an ordering and an equality."""
    own = {
        name: getattr(owner, name)
        for name in _COMPARISONS
        if getattr(owner, name) is not getattr(object, name)
    }
    orders = ["__lt__", "__le__", "__gt__", "__ge__"]
    source = next((name for name in orders if name in own), None)
    equality = own.get("__eq__", own.get("__ne__"))
    if source is None or equality is None:
        return

    def equal(self: object, other: object) -> Any:
        result = equality(self, other)
        return result if result is NotImplemented else bool(result) == ("__eq__" in own)

    for name in set(orders) - set(own):
        is_negated = (name in orders[:2]) != (source in orders[:2])
        admits_equal = name in orders[1::2]
        is_exact = admits_equal == ((source in orders[1::2]) != is_negated)
        when_equal = None if is_exact else admits_equal
        setattr(owner, name, _derived(own[source], is_negated, when_equal, equal))


def reading_old_states(set_state: Any, arguments_for: Callable[[Any, Any], tuple[Any, ...]]) -> Any:
    """Wrap a class's own `__setstate__`, so that it gets Cython's state from an old pickle too."""

    @functools.wraps(set_state)
    def wrapper(self: object, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not (args := arguments_for(self, args[0])):
            return None
        return set_state(self, *args, **kwargs)

    return wrapper


class IterableCoroutine(Coroutine[Any, Any, Any]):
    """A coroutine that `yield from` and `for` take too, as `iterable_coroutine` asks."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._coroutine.__await__()

    def __iter__(self) -> IterableCoroutine:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)


def old_dict_iterable(mapping: Any, method: str) -> Any:
    """Return `mapping.iteritems()` or its like, which in a loop works on a `dict` too."""
    return getattr(mapping, method.removeprefix("iter") if type(mapping) is dict else method)()


def joined_list(parts: list[list[Any]]) -> list[Any]:
    """Return `[*part for part in parts]`."""
    return [item for part in parts for item in part]


def joined_set(parts: list[set[Any]]) -> set[Any]:
    """Return `{*part for part in parts}`."""
    return {item for part in parts for item in part}


def joined_dict(parts: list[dict[Any, Any]]) -> dict[Any, Any]:
    """Return `{**part for part in parts}`."""
    return {key: value for part in parts for key, value in part.items()}


def is_in_package(name: str, package: str) -> bool:
    """Return whether `name` can be imported from `package`."""
    try:
        __import__(f"{package}.{name}")
    except ImportError:
        return False
    return True


def enable_gil(module: str) -> None:
    """Make a free-threaded Python treat `module` as it does an extension that needs the GIL."""
    from importlib.machinery import ExtensionFileLoader, ModuleSpec

    from hotloop import _hotloop

    loader = ExtensionFileLoader(f"{module}._needs_gil", _hotloop.__file__)
    loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))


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


def enclose(closure: FunctionType, /, **cells: CellType) -> FunctionType:
    """Return a copy of a function in which these free variables have these cells."""
    own = dict(zip(closure.__code__.co_freevars, closure.__closure__ or (), strict=True))
    return FunctionType(
        closure.__code__, closure.__globals__, closure=tuple((own | cells).values())
    )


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
