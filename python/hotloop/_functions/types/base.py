"""The root of the hierarchy, signatures, and the types that nearly every function has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, ClassVar, overload

from hotloop._functions import types


class Type:
    """The type of a value in compiled code. One of no family goes by its class and `key`."""

    _family: ClassVar[type | None] = None
    #: What `==` and `hash` look at.
    _identity: Any = property(attrgetter("__class__", "key"))

    def __init_subclass__(cls, parameters: tuple[str, ...] | None = None, **rest: Any) -> None:
        super().__init_subclass__(**rest)
        if parameters is not None:
            cls._family = cls
            if "_identity" not in vars(cls):
                cls._identity = property(attrgetter("_family", *parameters))

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def key(self) -> Any:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return self.name

    @overload
    def __call__(self, *arguments: Type) -> Signature: ...
    @overload
    def __call__(self, value: complex, /) -> Any: ...
    def __call__(self, *arguments: Any) -> Any:
        """With types, make a signature that returns this type. With a value, convert it."""
        if len(arguments) == 1 and not isinstance(arguments[0], Type):
            return self.cast_python_value(arguments[0])
        return Signature(self, arguments)

    def __getitem__(self, axes: Any) -> Array:
        """Make an array type, as in `float64[:, ::1]`."""
        axes = axes if isinstance(axes, tuple | list) else (axes,)
        if not all(isinstance(axis, slice) for axis in axes):
            raise KeyError(f"an array type is written with slices, as in {self}[:, ::1]")
        is_c, is_f = (bool(axes) and axes[end].step == 1 for end in (-1, 0))
        return Array(self, len(axes), "C" if is_c else "F" if is_f else "A")

    def __iter__(self) -> Iterator[Type]:
        # Without this, `__getitem__` would make every type look like a sequence.
        raise TypeError(f"the type {self} is not iterable")

    def cast_python_value(self, value: Any) -> Any:
        raise TypeError(f"a Python value cannot be converted to {self}")


class Signature:
    """The types of a function's arguments and, if it is known, of its result."""

    def __init__(self, return_type: Type | None, args: Iterable[Type]) -> None:
        self.return_type, self.args = return_type, tuple(args)
        for part in (return_type or none, *self.args):
            if not isinstance(part, Type):
                raise TypeError(f"a signature is made of types, and {part!r} is not one")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Signature) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.return_type, self.args))

    def __repr__(self) -> str:
        return f"{self.args} -> {self.return_type}"

    def as_type(self) -> types.FunctionType:
        return types.FunctionType(self)


class Hashable(Type):
    pass


class NoneType(Type, parameters=()):
    def __init__(self, name: str = "none") -> None:
        super().__init__(name)


none = NoneType()


class UnicodeType(Hashable, parameters=()):
    def __init__(self, name: str = "unicode_type") -> None:
        super().__init__(name)


class Optional(Type, parameters=("type",)):
    """A value of `type`, or None."""

    def __init__(self, type: Type) -> None:
        self.type: Type = type.type if isinstance(type, Optional) else type
        super().__init__(f"OptionalType({self.type})")


class IterableType(Type):
    pass


class Sequence(IterableType):
    pass


class ArrayCompatible(Type):
    pass


class Buffer(IterableType, ArrayCompatible):
    pass


class Array(Buffer, parameters=("dtype", "ndim", "layout", "mutable")):
    """`layout` is "C", "F" or, for any strides, "A"."""

    def __init__(
        self, dtype: Type, ndim: int, layout: str, readonly: bool = False, aligned: bool = True
    ) -> None:
        if layout not in ("C", "F", "A"):
            raise ValueError(f"an array's layout is 'C', 'F' or 'A', not {layout!r}")
        if not 0 <= ndim <= 64:
            raise ValueError(f"an array cannot have {ndim} dimensions")
        self.dtype, self.ndim, self.layout = dtype, ndim, layout
        self.mutable, self.aligned = not readonly, aligned
        name = f"{'readonly ' * bool(readonly)}array({dtype}, {ndim}d, {layout})"
        super().__init__(name)

    @property
    def is_c_contig(self) -> bool:
        return self.layout == "C" or (self.ndim <= 1 and self.layout == "F")

    @property
    def is_f_contig(self) -> bool:
        return self.layout == "F" or (self.ndim <= 1 and self.layout == "C")

    @property
    def is_contig(self) -> bool:
        return self.layout != "A"

    def copy(self, **changes: Any) -> Array:
        """Return this type with another `dtype`, `ndim`, `layout` or `readonly`."""
        fields: dict[str, Any] = {"dtype": self.dtype, "ndim": self.ndim, "layout": self.layout}
        fields["readonly"] = not self.mutable
        return Array(**fields | {name: it for name, it in changes.items() if it is not None})
