"""The LLVM types that Numba gives to values, and how LLVM lays types out in memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir

from hotloop._functions import types
from hotloop._hotloop import CompileError

BIT, BYTE, INDEX = ir.IntType(1), ir.IntType(8), ir.IntType(64)
BYTE_POINTER = BYTE.as_pointer()

_FLOATS = {16: ir.HalfType(), 32: ir.FloatType(), 64: ir.DoubleType()}
_DTYPES = {
    **{"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64},
    **{"half": np.float16, "float": np.float32, "double": np.float64},
}


class Opaque(ir.Type):  # type: ignore[misc]
    """The type of a value whose parts are hotloop's own business, such as an array or a list."""

    def __init__(self, described: types.Type) -> None:
        self.described = described

    def _to_string(self) -> str:
        return str(self.described)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Opaque) and self.described == other.described

    def __hash__(self) -> int:
        return hash(self.described)


def plain(described: Any) -> Any:
    """Return the type that a literal's value has, and any other type as it is."""
    return getattr(described, "literal_type", described)


def of_value(described: types.Type) -> Any:
    match described := plain(described):
        case types.Boolean():
            return BIT
        case types.Integer():
            return ir.IntType(described.bitwidth)
        case types.Float() if described.name != "bfloat16":
            return _FLOATS[described.bitwidth]
        case types.Complex():
            return ir.LiteralStructType([of_value(described.underlying_float)] * 2)
        case types.NoneType():
            return BYTE_POINTER
        case types.CPointer(dtype=target):
            return BYTE_POINTER if target == types.none else of_data(target).as_pointer()
        case types.UniTuple() | types.NamedUniTuple():
            return ir.ArrayType(of_value(described.dtype), described.count)
        case types.BaseTuple():
            return ir.LiteralStructType(map(of_value, described))
    return Opaque(described)


def of_data(described: types.Type) -> Any:
    """Return the type of an array's element."""
    if isinstance(described, types.Record):
        return ir.ArrayType(BYTE, described.size)
    return BYTE if isinstance(described, types.Boolean) else of_value(described)


def dtype_of(scalar: Any) -> Any:
    """LLVM's integers have no sign. In the text, they are signed."""
    if str(scalar) not in _DTYPES:
        raise CompileError(f"hotloop has no arithmetic on LLVM's type {scalar}")
    return _DTYPES[str(scalar)]


def is_aggregate(of: Any) -> bool:
    return isinstance(of, ir.ArrayType | ir.BaseStructType)


def size_of(of: Any) -> int:
    if isinstance(of, ir.BaseStructType):
        return offsets_in(of)[-1]
    if isinstance(of, ir.ArrayType | ir.VectorType):
        return int(of.count * size_of(of.element))
    if isinstance(of, Opaque):
        raise CompileError(f"a value of type {of} cannot be put in raw memory")
    return 8 if isinstance(of, ir.PointerType) else int(np.dtype(dtype_of(of)).itemsize)


def _alignment_of(of: Any) -> int:
    if isinstance(of, ir.BaseStructType):
        return 1 if of.packed else max(map(_alignment_of, of.elements), default=1)
    return _alignment_of(of.element) if isinstance(of, ir.ArrayType) else size_of(of)


def offsets_in(aggregate: Any) -> list[int]:
    """Return where each member starts, and then where the whole ends."""
    offsets, end = [], 0
    for member in aggregate.elements:
        end += 0 if getattr(aggregate, "packed", False) else -end % _alignment_of(member)
        offsets.append(end)
        end += size_of(member)
    return [*offsets, end + -end % _alignment_of(aggregate)]
