"""The types of numbers, and the conversions between types and NumPy's dtypes."""

from __future__ import annotations

from typing import Any

from hotloop._functions import types
from hotloop._functions.types.base import Hashable, Type, UnicodeType
from hotloop._functions.types.static import DTypeSpec


class Scalar(Hashable, parameters=("name",)):
    """A type that NumPy has under the same name."""

    def cast_python_value(self, value: Any) -> Any:
        import numpy

        return numpy.dtype(self.name).type(value)


class Boolean(Scalar):
    def cast_python_value(self, value: Any) -> bool:
        return bool(value)


class Number(Scalar):
    @property
    def bitwidth(self) -> int:
        return int("".join(filter(str.isdigit, self.name)))

    def __lt__(self, other: Number) -> bool:
        return self.bitwidth < other.bitwidth


class Integer(Number):
    @classmethod
    def from_bitwidth(cls, bitwidth: int, signed: bool = True) -> Integer:
        return cls(f"{'int' if signed else 'uint'}{bitwidth}")

    @property
    def signed(self) -> bool:
        return not self.name.startswith("u")

    @property
    def minval(self) -> int:
        return -(1 << self.bitwidth - 1) if self.signed else 0

    @property
    def maxval(self) -> int:
        return (1 << self.bitwidth - self.signed) - 1


class Float(Number):
    pass


class Complex(Number):
    @property
    def underlying_float(self) -> Float:
        return Float(f"float{self.bitwidth // 2}")


#: For each of NumPy's kinds of number, its class and the sizes that compiled code has.
_NUMBERS: dict[str, tuple[type[Scalar], tuple[int, ...]]] = {
    "b": (Boolean, (1,)),
    "i": (Integer, (1, 2, 4, 8)),
    "u": (Integer, (1, 2, 4, 8)),
    "f": (Float, (2, 4, 8)),
    "c": (Complex, (8, 16)),
}


_INSTEAD_OF_KINDS = {
    "Mm": "convert it with astype to a unit that is no multiple",
    "O": "convert the array to numbers with astype",
    "STU": "give it a length, as in 'U10', or use a list of str",
}


def from_dtype(dtype: Any) -> Type:
    """Return the type of the elements that a NumPy dtype describes."""
    import numpy

    dtype = numpy.dtype(dtype)
    if dtype.isnative and dtype.names is not None:
        return types.Record(dtype)
    if dtype.isnative and dtype.kind in "SU" and dtype.itemsize > 0:
        size = dtype.itemsize
        return types.CharSeq(size) if dtype.kind == "S" else types.UnicodeCharSeq(size // 4)
    if dtype.isnative and dtype.kind in "Mm" and (unit := numpy.datetime_data(dtype))[1] == 1:
        time = types.NPDatetime if dtype.kind == "M" else types.NPTimedelta
        return time(unit[0].replace("generic", ""))
    # NumPy gives bfloat16, which another package defines, no kind of its own.
    cls, sizes = _NUMBERS.get(dtype.kind, (Float, (2,) if dtype.name == "bfloat16" else ()))
    if dtype.isnative and dtype.itemsize in sizes:
        return cls(dtype.name)
    from hotloop._hotloop import CompileError

    advice = "".join(f"; {it}" for kinds, it in _INSTEAD_OF_KINDS.items() if dtype.kind in kinds)
    raise CompileError(f"compiled code cannot work on the dtype {dtype}{advice}")


def as_dtype(described: Type) -> Any:
    """Return the NumPy dtype of the type of an array's elements."""
    import numpy

    if isinstance(described, DTypeSpec):
        described = described.dtype
    described = getattr(described, "literal_type", described)
    if isinstance(described, Scalar):
        return numpy.dtype(described.name)
    if isinstance(described, types.Record):
        return described.dtype
    if isinstance(described, types.IntEnumMember):
        return as_dtype(described.dtype)
    raise TypeError(f"{described!r} has no NumPy dtype")


def as_type(described: Any) -> Type:
    """Accept a dtype or one of Python's classes where a type is wanted."""
    if isinstance(described, Type):
        return described
    if described is str or described is bytes:
        return UnicodeType() if described is str else types.Bytes()
    return from_dtype(described)
