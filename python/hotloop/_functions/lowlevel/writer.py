"""The text of a function as it is written, and the forms that LLVM's values have in it.

| LLVM's value | Is |
|---|---|
| A number, or a value of an `Opaque` type | An expression that has no effects, as a string |
| A pointer | A `Pointer` |
| An array or a struct | A list of its members |
| A vector | A `Vector` |
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from hotloop._functions import types
from hotloop._functions.foreign import pointee
from hotloop._functions.lowlevel import representation
from hotloop._functions.lowlevel.representation import dtype_of, is_aggregate, offsets_in, size_of
from hotloop._hotloop import CompileError
from hotloop._prelude import intrinsics

#: The dtypes have these names in the text.
_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
#: The variable of a loop over a vector's lanes.
LANE = "lane"


class Pointer(NamedTuple):
    """It stays relative to an array, so that the compiler knows what is written and keeps that
    alive. An address from elsewhere is made an array by `at_address`."""

    base: str
    offset: str = "0"

    def plus(self, offset: object) -> Pointer:
        return self if offset == 0 else Pointer(self.base, f"({self.offset} + {offset})")

    def view(self, dtype: str, shape: object = (), strides: object = ()) -> str:
        return f"view({self.base}, {self.offset}, {shape}, {strides}, 'C', {dtype}, True)"

    @property
    def address(self) -> str:
        return f"(int64(address({self.base})) + {self.offset})"


class Vector(NamedTuple):
    """It is computed where it is used, by a loop over its lanes which the vectoriser then takes."""

    #: Gives the expression of a lane from that of its number.
    lane: Callable[[str], str]
    #: Where the lanes lie, if they are in memory that does not change.
    memory: Pointer | None = None


def name_of(scalar: Any) -> str:
    """Return the name in the text of the dtype for one of LLVM's types."""
    return str(np.dtype(dtype_of(scalar)).name)


def vector_at(memory: Pointer, of: Any) -> Vector:
    dtype, size = name_of(of.element), size_of(of.element)
    return Vector(lambda lane: f"{memory.plus(f'{lane} * {size}').view(dtype)}[()]", memory)


class Writer:
    def __init__(self) -> None:
        self.globals: dict[str, Any] = {**vars(intrinsics), "np": np, "__name__": "<low-level>"}
        self.globals |= {name: np.dtype(name).type for name in _DTYPES.split()}
        #: The statements that come before all others.
        self.prologue: list[str] = []
        self._statements: list[str] = []
        self._numbers = count()

    def write(self, statement: str) -> None:
        self._statements.append(statement)

    def take(self) -> list[str]:
        """Return the statements written since the last call."""
        statements, self._statements = self._statements, []
        return statements

    def new_name(self) -> str:
        return f"_v{next(self._numbers)}"

    def let(self, expression: str) -> str:
        self.write(f"{(name := self.new_name())} = {expression}")
        return name

    def refer(self, value: Any) -> str:
        """Return the name of a new global that has this value."""
        self.globals[name := self.new_name()] = value
        return name

    def for_lanes(self, of: Any, statement: str) -> None:
        self.write(f"for {LANE} in range({of.count}): {statement}")

    def scratch(self, size: int, escapes: bool = False) -> Pointer:
        """Return memory that lasts for the whole call, or with `escapes` as long as it is used."""
        allocate, name = "np.empty" if escapes else "on_stack", self.new_name()
        self.prologue.append(f"{name} = {allocate}(({-(-size // 8)},), uint64)")
        return Pointer(name)

    def at_address(self, address: str) -> Pointer:
        return Pointer(self.let(f"at_address(uint64({address}))"))

    def constant(self, value: Any, of: Any) -> Any:
        """`value` is None for zero."""
        value = None if value is ir.Undefined else value
        if isinstance(value, ir.Constant):
            return self.constant(value.constant, value.type)
        if isinstance(value, str):
            raise CompileError(f"hotloop cannot evaluate the constant expression {value}")
        if isinstance(of, representation.Opaque):
            return f"zero({self.refer(of.described)})"
        if isinstance(of, ir.PointerType):
            return self.at_address("0")
        if is_aggregate(of):
            return list(map(self.constant, value or [None] * len(of.elements), of.elements))
        if isinstance(of, ir.VectorType):
            lanes = [self.constant(it, of.element) for it in value or [None]]
            table = f"({', '.join(lanes)},)"
            return Vector(lambda lane: lanes[0] if len(set(lanes)) == 1 else f"{table}[{lane}]")
        if isinstance(of, ir.IntType):
            half = 1 << of.width - 1
            return f"{name_of(of)}({(int(value or 0) + half) % (2 * half) - half})"
        bits = np.array(0 if value is None else value, dtype_of(of)).view(f"i{size_of(of)}")
        return f"bitcast({bits.dtype.name}({bits}), {name_of(of)})"

    def load(self, memory: Pointer, of: Any, is_constant: bool = False) -> Any:
        """`is_constant` promises that nothing writes to the memory."""
        if is_aggregate(of):
            members = zip(offsets_in(of), of.elements, strict=False)
            return [self.load(memory.plus(offset), member) for offset, member in members]
        if isinstance(of, ir.VectorType):
            return vector_at(memory, of) if is_constant else self.copy(vector_at(memory, of), of)
        if isinstance(of, ir.PointerType):
            return self.at_address(f"{memory.view('uint64')}[()]")
        return self.let(f"{memory.view(name_of(of))}[()]")

    def store(self, value: Any, memory: Pointer, of: Any) -> None:
        if is_aggregate(of):
            for part, offset, member in zip(value, offsets_in(of), of.elements, strict=False):
                self.store(part, memory.plus(offset), member)
        elif isinstance(of, ir.VectorType):
            self.for_lanes(of, f"{vector_at(memory, of).lane(LANE)} = {value.lane(LANE)}")
        elif isinstance(of, ir.PointerType):
            self.write(f"{memory.view('int64')}[()] = {value.address}")
        else:
            self.write(f"{memory.view(name_of(of))}[()] = {value}")

    def declare(self, of: Any) -> Any:
        """Return variables for a value of this type, which `assign` can set again and again."""
        if is_aggregate(of):
            return list(map(self.declare, of.elements))
        if isinstance(of, ir.VectorType):
            return vector_at(self.scratch(size_of(of)), of)
        is_pointer = isinstance(of, ir.PointerType)
        return Pointer(self.new_name(), self.new_name()) if is_pointer else self.new_name()

    def assign(self, variables: Any, value: Any, of: Any) -> None:
        if is_aggregate(of):
            for variable, part, member in zip(variables, value, of.elements, strict=True):
                self.assign(variable, part, member)
        elif isinstance(of, ir.VectorType):
            self.store(value, variables.memory, of)
        elif isinstance(of, ir.PointerType):
            self.write(f"{variables.base} = {Pointer(value.base).view('uint8')}")
            self.write(f"{variables.offset} = int64({value.offset})")
        else:
            self.write(f"{variables} = {value}")

    def copy(self, value: Any, of: Any) -> Any:
        """Return the value as it is here, whatever changes later."""
        self.assign(variables := self.declare(of), value, of)
        return variables

    def unpack(self, expression: str, described: types.Type) -> Any:
        """Return LLVM's form of a variable of compiled code."""
        match described := representation.plain(described):
            case types.Integer() if not described.signed:
                return f"int{described.bitwidth}({expression})"
            case types.Complex():
                return [f"{expression}.real", f"{expression}.imag"]
            case types.NoneType():
                return Pointer("at_address(uint64(0))")
            case types.CPointer():
                return Pointer(expression)
            case types.BaseTuple():
                return [self.unpack(f"{expression}[{at}]", it) for at, it in enumerate(described)]
        return expression

    def pack(self, value: Any, described: types.Type) -> str:
        """Return the expression of compiled code for a value in LLVM's form."""
        match described := representation.plain(described):
            case types.Boolean() | types.Integer() | types.Float():
                return f"{described.name}({value})"
            case types.Complex():
                return f"np.{described.name}(complex({value[0]}, {value[1]}))"
            case types.NoneType():
                return "None"
            case types.CPointer():
                element = pointee(described)
                size = types.as_dtype(element).itemsize
                return str(value.view(self.refer(element), (((1 << 63) - 1) // size,), (size,)))
            case types.BaseTuple():
                members = "".join(f"{it}, " for it in map(self.pack, value, described))
                cls = described.instance_class
                return f"{self.refer(cls) if cls else ''}({members})"
        return str(value)
