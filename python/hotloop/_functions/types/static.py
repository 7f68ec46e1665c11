"""The types of objects that are known when code is compiled, such as functions and classes."""

from __future__ import annotations

from typing import Any, ClassVar

from hotloop._functions.types.base import Type


class Static(Type):
    """The type of one particular object, which is known when code is compiled."""

    #: What its `repr` starts with.
    _label: ClassVar[str]

    def __init__(self, value: Any) -> None:
        self._value = value
        super().__init__(f"{self._label}({getattr(value, '__name__', '')})")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of version 1 has a label in place of these subclasses.
        for subclass in Library, TupleClass, ExceptionClass, Opaque:
            if subclass._label == state.get("_kind"):
                self.__class__ = subclass
        vars(self).update(state)


class Dispatcher(Static, parameters=("_value",)):
    """A compiled function."""

    _label = "function"

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        super().__init__(dispatcher)


class DTypeSpec(Static, parameters=("dtype",)):
    """A dtype, a NumPy scalar class or a type object. Compiled code does not tell them apart."""

    _label = "class"

    def __init__(self, dtype: Type) -> None:
        self.dtype = self.instance_type = dtype
        super().__init__(dtype)
        self.name = f"{self._label}({dtype})"


class Library(Static, parameters=("_value",)):
    """A library's function or class. The value is its public name, such as `numpy.linalg.solve`."""

    _label = "library"


class TupleClass(Static, parameters=("_value",)):
    _label = "tuple class"


class ExceptionClass(Static, parameters=("_value",)):
    _label = "exception"


class EllipsisType(Static, parameters=()):
    _label = "ellipsis"


class Opaque(Static, parameters=("_value",)):
    """Any other object, such as a module."""

    _label = "object"

    @property
    def _identity(self) -> Any:
        # An arbitrary object may have no hash, and an `==` of its own.
        return Opaque, id(self._value)
