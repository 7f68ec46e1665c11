"""Types that say which value an argument has: literals, members of enums, and a default."""

from __future__ import annotations

from typing import Any

from hotloop._functions.types.base import Type, UnicodeType
from hotloop._functions.types.dtypes import Boolean, Integer, from_dtype


class Omitted(Type, parameters=("_passed_as",)):
    """In a signature, an argument left at its default. That is passed like any other value."""

    def __init__(self, value: Any) -> None:
        from hotloop._hotloop import typeof

        self.value = value
        self._passed_as: Type = typeof(value)
        super().__init__(f"omitted(default={value!r})")

    @property
    def _identity(self) -> Any:
        return self._passed_as._identity

    def __setstate__(self, state: dict[str, Any]) -> None:
        Omitted.__init__(self, state["value"])


class IntEnumMember(Type, parameters=("instance_class",)):
    """Any member of one subclass of `IntEnum`."""

    def __init__(self, cls: type[int], dtype: Type | None = None) -> None:
        self.instance_class, self.dtype = cls, dtype or Integer("int64")
        super().__init__(f"IntEnum<{self.dtype}>({cls.__name__})")


class Literal(Type, parameters=("literal_type", "literal_value")):
    """The type of one constant, as an overload may see it. Its values have `literal_type`."""

    def __init__(self, value: Any) -> None:
        self.literal_value = value
        self.literal_type = (
            UnicodeType() if isinstance(value, str) else from_dtype(_dtype_of(value))
        )
        self.name = f"Literal[{type(value).__name__}]({value})"

    def cast_python_value(self, value: Any) -> Any:
        return self.literal_type.cast_python_value(value)


def _dtype_of(number: int) -> str:
    return "bool" if isinstance(number, bool) else "int64" if number < 2**63 else "uint64"


class IntegerLiteral(Literal, Integer):
    @property
    def bitwidth(self) -> int:
        return 64

    @property
    def signed(self) -> bool:
        return bool(self.literal_value < 2**63)


class BooleanLiteral(Literal, Boolean):
    pass


class StringLiteral(Literal):
    pass


def maybe_literal(value: Any) -> Literal | None:
    """Return the literal type of a value, or None if it can have none."""
    classes: dict[type, type[Literal]] = {
        bool: BooleanLiteral,
        int: IntegerLiteral,
        str: StringLiteral,
    }
    return classes[type(value)](value) if type(value) in classes else None


def literal(value: Any) -> Literal:
    from hotloop._hotloop import CompileError

    if (described := maybe_literal(value)) is None:
        raise CompileError(f"{type(value).__name__} has no literal type")
    return described


def unliteral(described: Type) -> Type:
    return described.literal_type if isinstance(described, Literal) else described
