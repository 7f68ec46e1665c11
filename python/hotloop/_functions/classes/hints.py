"""Turns annotations into types, for the fields of classes."""

from __future__ import annotations

import typing
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any

from hotloop import types
from hotloop._hotloop import CompileError

Resolver = Callable[[Any], types.Type | None]

BUILTINS: dict[Any, types.Type] = {
    bool: types.boolean,
    int: types.int64,
    float: types.float64,
    complex: types.complex128,
    str: types.unicode_type,
    None: types.none,
    NoneType: types.none,
}


def without_none(annotation: Any) -> Any:
    """Return the `T` of `T | None`, or else None."""
    arguments = typing.get_args(annotation)
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    if is_union and len(arguments) == 2 and NoneType in arguments:
        return arguments[arguments[0] is NoneType]
    return None


def generic_type(
    annotation: Any, resolve: Resolver, containers: dict[type, Callable[..., types.Type | None]]
) -> types.Type | None:
    """Return the type for an optional, a tuple or one of `containers`, if `resolve` knows what is
    in it."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    make = containers.get(origin)
    if (present := without_none(annotation)) is not None:
        make, arguments = types.Optional, (present,)
    elif origin is tuple and Ellipsis not in arguments:
        make = lambda *items: types.BaseTuple.from_types(items)  # noqa: E731
    if make is None or not arguments:
        return None
    inner = [resolve(argument) for argument in arguments]
    return None if any(it is None for it in inner) else make(*inner)


class TypeRegistry:
    """Gives the type for an annotation of a `jitclass`. A list or a dict there is a typed one."""

    def __init__(self) -> None:
        self.known: dict[Any, types.Type] = dict(BUILTINS)
        self._functions: list[Resolver] = []

    def register(self, func_or_py_type: Any, numba_type: types.Type | None = None) -> Any:
        """Give a class its type, or add a function that returns an annotation's type or None."""
        if numba_type is None:
            self._functions.append(func_or_py_type)
        else:
            self.known[func_or_py_type] = numba_type
        return func_or_py_type

    def try_infer(self, annotation: Any) -> types.Type | None:
        if isinstance(annotation, types.Type):
            return annotation
        if isinstance(class_type := getattr(annotation, "class_type", None), types.ClassType):
            return class_type.instance_type
        containers: dict[type, Any] = {list: types.ListType, dict: types.DictType, set: types.Set}
        found = self.known.get(annotation) or generic_type(annotation, self.try_infer, containers)
        for function in self._functions:
            found = found or function(annotation)
        return found

    def infer(self, annotation: Any) -> types.Type:
        found = self.try_infer(annotation)
        if not isinstance(found, types.Type):
            raise CompileError(
                f"the annotation {annotation!r} does not give a type; write one such as int, "
                "list[float] or hotloop.float64[:]"
            )
        return found

    __call__ = infer


as_numba_type = TypeRegistry()


def type_hints(cls: type, own: Any = None) -> dict[str, Any]:
    """Return the annotations of a class and its bases. The class's own name in them means `own`.

    One that cannot be evaluated is `Any`.
    """
    import inspect
    import sys

    hints: dict[str, Any] = {}
    for base in cls.__mro__[-2::-1]:
        module = getattr(sys.modules.get(base.__module__), "__dict__", {})
        names = {base.__name__: own if base is cls and own is not None else base}
        # From 3.14 on an annotation is evaluated when it is read, and may name what comes later.
        lenient: dict[str, Any] = {"format": 3} if sys.version_info >= (3, 14) else {}
        for name, annotation in inspect.get_annotations(base, **lenient).items():
            holder = type("holder", (), {"__annotations__": {name: annotation}})
            try:
                hints[name] = typing.get_type_hints(holder, module, names)[name]
            except (NameError, AttributeError, TypeError, SyntaxError):
                hints[name] = Any
    return hints


def is_class_variable(annotation: Any) -> bool:
    return typing.ClassVar in (annotation, typing.get_origin(annotation))
