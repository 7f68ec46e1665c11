"""Answers the extension's questions about nominal types: their kinds, fields and members."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from hotloop._functions import types
from hotloop._functions.types import StructKind
from hotloop._hotloop import CompileError, Instance

#: The compiler tells nominal types apart by identity, so equal ones must be one object.
_CANONICAL: dict[types.Type, types.Type] = {}


def canonical(described: types.Type) -> types.Type:
    return _CANONICAL.setdefault(described, described)


def _models() -> Any:
    """The registry of data models, or None while nothing can have been registered."""
    return sys.modules.get(f"{__package__}.models")


def model_fields(described: types.Type) -> dict[str, types.Type] | None:
    """Return the members of a type that has a data model."""
    return _models().fields_of(described) if _models() else None


def struct_type(described: Any) -> tuple[types.Type, str, StructKind] | None:
    """Return the one object for a nominal type, its name in messages, and its kind."""
    if isinstance(described, types.Struct):
        return canonical(described), described._title, described._kind
    if isinstance(described, types.Type) and model_fields(described) is not None:
        return canonical(described), described.name, StructKind.INLINE
    return None


def struct_fields(described: types.Type) -> list[tuple[str, types.Type]]:
    if isinstance(described, types.Struct):
        return list(described._field_types().items())
    return list((model_fields(described) or {}).items())


def box(described: types.Type, members: tuple[Any, ...]) -> Any:
    """Return the object for an inline struct, or for a `pyobject`, which has one member or none."""
    if isinstance(described, types.Struct) and hasattr(described, "_to_object"):
        return described._to_object(members)
    from hotloop._functions.classes import models

    return models.to_object(described, members)


def adapt(value: Any) -> Any:
    """Return what the extension should read for an object that has a data model, or else None.

    SciPy's sparse matrices have one of hotloop's, unless a library has registered its own.
    """
    adapted = _models().adapt(value) if _models() else None
    is_sparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    if adapted is None and is_sparse and is_sparse(value):
        from hotloop._functions.classes import sparse

        return sparse.adapt(value)
    return adapted


def member(
    role: str, name: str, positional: tuple[types.Type, ...], named: Mapping[str, types.Type]
) -> Any:
    """Return the function that a struct's own class gives for a question of the compiler."""
    owner = positional[0]
    if isinstance(owner, types.DTypeSpec) and role == "Constructor":
        cls = _class_of(owner.dtype)
        return constructor(cls, positional[1:], named) if is_constructible(cls) else None
    if (role, name) == ("Attribute", "__class__"):
        return _class_getter(owner)
    if role == "Inherited":
        return _inherited(owner, positional[1], name)
    if role != "Overload":
        return owner._member(role, name, positional) if isinstance(owner, types.Struct) else None
    if name == "builtins.isinstance" and isinstance(positional[-1], types.Opaque):
        return _instance_check(owner, positional[-1]._value)
    return None


def _class_of(described: types.Type) -> Any:
    """Return the class that users know a struct's instances by, if any."""
    if isinstance(described, types.ClassInstanceType):
        return described.class_type.python_class
    return getattr(described, "_proxy_class", None) or vars(described).get("_python_class")


@cache
def _class_getter(described: types.Type) -> Any:
    from hotloop._functions.classes import members

    return _class_of(described) and members.constant(_class_of(described))


@cache
def _inherited(described: Any, after: Any, name: str) -> Any:
    from hotloop._functions.classes import dataclass_methods, members

    bases = getattr(_class_of(described), "__mro__", ())
    later = bases[bases.index(after._value) + 1 :] if after._value in bases else ()
    base = next((base for base in later if name in vars(base)), None)
    if base is None or base is object:
        return members.constant(None) if base and name == "__init__" else None
    if dataclass_methods.is_generated(base, name):
        function = dataclass_methods.write(base, name, list(described._field_types()))
    else:
        function = members.function_in_role(vars(base)[name], members.METHOD)
    return function and members.compilable(function)


def _instance_check(described: types.Type, cls: Any) -> Any:
    from hotloop._functions.classes import hints, members, plain

    if not isinstance(cls, type):
        return None
    if (registered := hints.as_numba_type.try_infer(cls)) is not None:
        return members.constant(described == registered)
    if (own := _class_of(described)) is not None:
        return members.constant(issubclass(own, cls))
    # Numbers, arrays and containers are instances of no class that compiled code has structs for.
    is_known = issubclass(cls, Instance) or plain.is_supported(cls)
    return members.constant(False) if is_known and model_fields(described) is None else None


@cache
def replacer(described: types.Type, changed: tuple[str, ...]) -> Any:
    """Return the function for `dataclasses.replace` with these keywords."""
    from hotloop._functions.classes import dataclass_methods, members

    if not hasattr(cls := _class_of(described), "__dataclass_fields__"):
        raise CompileError(f"replace takes an instance of a dataclass, not {described}")
    return members.compilable(dataclass_methods.write_replace(cls, changed))


def is_constructible(cls: Any) -> bool:
    """Whether compiled code can call a class that has no overload."""
    from hotloop._functions.classes import plain

    is_jitted = isinstance(getattr(cls, "class_type", None), types.ClassType)
    return is_jitted or plain.is_supported(cls)


def constructor(
    cls: Any, positional: tuple[types.Type, ...], named: Mapping[str, types.Type]
) -> Any:
    from hotloop._functions.classes import plain

    if isinstance(getattr(cls, "class_type", None), types.ClassType):
        return cls.class_type.constructor(len(positional), tuple(named))
    if plain.is_supported(cls):
        return plain.constructor(cls, positional, tuple(named.items()))
    raise CompileError(f"compiled code cannot make an instance of {cls.__name__}")
