"""Mutable structs whose type derives from `types.StructRef`, and whose methods are overloads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from hotloop import types
from hotloop._functions import overloads as _overloads
from hotloop._functions.classes import members as _members
from hotloop._functions.classes.stored import Storable as _Storable
from hotloop._functions.definition import JITABLE as _JITABLE
from hotloop._functions.definition import Definition as _Definition
from hotloop._functions.dispatcher import Dispatcher as _Dispatcher
from hotloop._prelude.intrinsics import new_struct as _new_struct

__all__ = [
    "StructRefProxy",
    "define_attributes",
    "define_boxing",
    "define_constructor",
    "define_proxy",
    "new",
    "register",
]

_Class = TypeVar("_Class", bound=type[types.StructRef])

#: The compiled function that calls each class of proxies.
_CONSTRUCTORS: dict[type, _Dispatcher] = {}


class StructRefProxy(_Storable):
    """The base of the objects that refer to a struct. It has no attributes for the fields."""

    __slots__ = ()

    def __new__(cls, *args: Any) -> Any:
        """Call the class in compiled code, as `define_constructor` or an overload says."""
        if cls not in _CONSTRUCTORS:
            body = ["return _class(*_given)"]
            function = _members.write_function(cls.__name__, ["*_given"], body, _class=cls)
            _CONSTRUCTORS[cls] = _Dispatcher(_Definition(function))
        return _CONSTRUCTORS[cls](*args)

    @property
    def _type(self) -> Any:
        return self._numba_type_


def register(struct_type: _Class) -> _Class:
    """Check a subclass of `types.StructRef`, and return it. hotloop needs no more than that."""
    if struct_type is types.StructRef:
        raise ValueError("cannot register StructRef itself; derive a class from it")
    return struct_type


define_attributes = register


def define_boxing(struct_type: type[types.StructRef], obj_class: type[StructRefProxy]) -> None:
    """Say which subclass of `StructRefProxy` stands for such structs in the interpreter."""
    if not issubclass(obj_class, StructRefProxy):
        raise TypeError(f"{obj_class.__name__} must derive from StructRefProxy")
    register(struct_type)._proxy_class = obj_class


def define_constructor(
    py_class: type, struct_typeclass: type[types.StructRef], fields: Sequence[str]
) -> None:
    """Let compiled code call `py_class` with a value for each field, which gives that its type."""
    names = list(fields)

    def choose(*positional: types.Type, **named: types.Type) -> Any:
        given = dict(zip(names, positional, strict=False)) | named
        if len(positional) + len(named) != len(names) or given.keys() != set(names):
            return None
        described = struct_typeclass([(name, given[name]) for name in names])
        body = [f"_self.{name} = {name}" for name in names]
        body = ["_self = _new_struct(_type)", *body, "return _self"]
        return _members.write_function(py_class.__name__, names, body, _type=described)

    _overloads.add_function(py_class, _overloads.Overload(choose, {}))


def define_proxy(
    py_class: type[StructRefProxy], struct_typeclass: type[types.StructRef], fields: Sequence[str]
) -> None:
    """Do both `define_constructor` and `define_boxing`."""
    define_constructor(py_class, struct_typeclass, fields)
    define_boxing(struct_typeclass, py_class)


def new(struct_type: types.StructRef) -> Any:
    """In compiled code, make a struct whose fields have no values yet."""
    return _new_struct(struct_type)


_JITABLE[new] = _Definition(new)
