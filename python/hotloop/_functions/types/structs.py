"""Nominal types, which have fields."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, ClassVar

from hotloop._functions.types.base import Type


class StructKind(IntEnum):
    """How a struct is held. The compiler's `StructKind` describes each."""

    SHARED, REFLECTED, FROZEN, INLINE, OBJECT = range(5)


class Struct(Type):
    """A nominal type with fields. `hotloop._functions.classes` has most of its subclasses."""

    _kind = StructKind.SHARED
    #: Its name in messages.
    _title: str

    def _field_types(self) -> Mapping[str, Type]:
        return {}

    def _member(self, role: str, name: str, arguments: tuple[Type, ...]) -> Any:
        """Return the function, if any, that its class has for a method, a property or the like."""
        return None


class ClassType(Type):
    """The `class_type` of a `jitclass`."""

    instance_type: ClassInstanceType
    python_class: Any


class ClassInstanceType(Struct):
    """An instance of a `jitclass`."""

    class_type: Any


class StructRef(Struct):
    """A mutable struct, given pairs of a name and a type. Users derive a class for each purpose."""

    _proxy_class: ClassVar[Any] = None

    def __init__(self, fields: Iterable[tuple[str, Type]]) -> None:
        self._fields = _checked_fields(self.preprocess_fields(_checked_fields(fields)))
        # A type can be among its own fields only if `preprocess_fields` has named it.
        self._compared = vars(self).get("name", self._fields)
        self._title = type(self).__name__
        super().__init__(f"{type(self).__qualname__}{self._fields}")

    def preprocess_fields(self, fields: tuple[tuple[str, Type], ...]) -> Iterable[tuple[str, Type]]:
        """Return the fields that it is to have. A subclass may override this."""
        return fields

    @property
    def key(self) -> Any:
        return vars(self).get("_compared", id(self))

    @property
    def field_dict(self) -> dict[str, Type]:
        return dict(self._fields)

    def _field_types(self) -> Mapping[str, Type]:
        return self.field_dict

    @property
    def _python_class(self) -> Any:
        if self._proxy_class is None:
            raise TypeError(
                f"{self._title} cannot leave compiled code; call structref.define_boxing"
            )
        return self._proxy_class


def _checked_fields(fields: Iterable[tuple[str, Type]]) -> tuple[tuple[str, Type], ...]:
    pairs = tuple((name, described) for name, described in fields)
    for name, described in pairs:
        if not isinstance(name, str):
            raise ValueError(f"expecting a str for field name, not {name!r}")
        if not isinstance(described, Type):
            raise ValueError(f"expecting a Numba Type for field type, not {described!r}")
    return pairs


class DeferredType(Type, parameters=()):
    """Stands for a type that `define` gives later, so that a field can lead to its own class."""

    def __init__(self) -> None:
        self._defined: Type | None = None
        super().__init__(f"DeferredType#{id(self):x}")

    @property
    def _identity(self) -> Any:
        return DeferredType, id(self)

    def define(self, typ: Type) -> None:
        if self._defined is not None:
            raise TypeError("this deferred type has been defined already")
        if not isinstance(typ, Type) or (self.name in typ.name and not isinstance(typ, Struct)):
            raise TypeError(f"a deferred type cannot be defined as {typ!r}; give it a class's type")
        self._defined = typ

    def get(self) -> Type:
        from hotloop._hotloop import CompileError

        if self._defined is None:
            raise CompileError("a deferred type is used before its define() has been called")
        return self._defined


class PyObject(Struct):
    """A Python object, which a data model may hold and compiled code can only pass on."""

    _kind, _title = StructKind.OBJECT, "pyobject"
