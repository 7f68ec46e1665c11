"""Writes the statements for each instruction that does not end a block."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from llvmlite import ir

from hotloop._functions.lowlevel import calls, operations
from hotloop._functions.lowlevel.representation import (
    BIT,
    INDEX,
    is_aggregate,
    offsets_in,
    size_of,
)
from hotloop._functions.lowlevel.writer import LANE, Pointer, Vector, Writer, name_of, vector_at
from hotloop._hotloop import CompileError

_WRITES = ir.StoreInstr | ir.StoreAtomicInstr | ir.AtomicRMW | ir.CmpXchg


class Usage:
    """What the whole function does with each value."""

    def __init__(self, function: Any) -> None:
        everything = [it for block in function.blocks for it in block.instructions]
        self.users: dict[Any, list[Any]] = defaultdict(list)
        for it in everything:
            is_phi = isinstance(it, ir.PhiInstr)
            for operand in [value for value, _ in it.incomings] if is_phi else it.operands:
                if isinstance(operand, ir.Instruction):
                    self.users[operand].append(it)
        self.returns_pointer = _has_pointer(function.function_type.return_type)
        #: Whether it may write to anything but its own stack.
        self._writes = any(
            calls.may_write(it) if isinstance(it, ir.CallInstr) else not _is_on_stack(_target(it))
            for it in everything
            if isinstance(it, ir.CallInstr | _WRITES)
        )

    def is_variable(self, slot: Any) -> bool:
        """Whether it is stack space that is only loaded and stored whole."""
        if not isinstance(slot, ir.AllocaInstr) or slot.operands:
            return False
        users = self.users[slot]
        if not all(isinstance(it, ir.LoadInstr | ir.StoreInstr) for it in users):
            return False
        moved = [it if isinstance(it, ir.LoadInstr) else it.operands[0] for it in users]
        return all(it is not slot and it.type == slot.allocated_type for it in moved)

    def is_constant(self, pointer: Any) -> bool:
        """Whether what it points to stays the same during the call."""
        is_outside = isinstance(_origin(pointer), ir.Argument | ir.CallInstr)
        return is_outside and not self._writes


def _has_pointer(of: Any) -> bool:
    return isinstance(of, ir.PointerType) or (
        is_aggregate(of) and any(map(_has_pointer, of.elements))
    )


def _target(write: Any) -> Any:
    return write.operands[isinstance(write, ir.StoreInstr | ir.StoreAtomicInstr)]


def _origin(pointer: Any) -> Any:
    while getattr(pointer, "opname", None) in ("getelementptr", "bitcast"):
        pointer = pointer.operands[0]
    return pointer


def _is_on_stack(pointer: Any) -> bool:
    return isinstance(_origin(pointer), ir.AllocaInstr)


class Translator:
    def __init__(self, writer: Writer, usage: Usage) -> None:
        self._writer, self._usage = writer, usage
        #: The form of each argument and result. Stack space that is a variable has that instead.
        self.values: dict[Any, Any] = {}

    def value(self, operand: Any) -> Any:
        if isinstance(operand, ir.Constant):
            return self._writer.constant(operand.constant, operand.type)
        if isinstance(operand, ir.GlobalValue):
            raise CompileError(
                f"hotloop does not have LLVM's global variables, such as {operand.name}"
            )
        return self.values[operand]

    def translate(self, it: Any) -> None:
        result = self._result(it)
        # Each use of a vector computes its lanes again, unless they are in memory.
        if isinstance(result, Vector) and result.memory is None and self._usage.users[it][1:]:
            result = self._writer.copy(result, it.type)
        self.values[it] = result

    def _result(self, it: Any) -> Any:
        writer = self._writer
        operands = list(map(self.value, it.args if isinstance(it, ir.CallInstr) else it.operands))
        match it:
            case ir.CallInstr() if (
                name := calls.intrinsic_name(it.callee)
            ) in operations.INTRINSICS:
                return self._lane_by_lane(
                    operations.INTRINSICS[name or ""], it.args, operands, it.type
                )
            case ir.CallInstr():
                return calls.translate(it, operands, writer)
            case ir.AllocaInstr():
                return self._allocate(it, operands)
            case ir.LoadInstr() if self._usage.is_variable(it.operands[0]):
                return writer.copy(operands[0], it.type)
            case ir.LoadInstr():
                return writer.load(operands[0], it.type, self._usage.is_constant(it.operands[0]))
            case ir.StoreInstr() if self._usage.is_variable(it.operands[1]):
                return writer.assign(operands[1], operands[0], it.operands[0].type)
            case ir.StoreInstr():
                return writer.store(operands[0], operands[1], it.operands[0].type)
            case ir.GEPInstr():
                return _element_pointer(it, operands, writer)
            case ir.LoadAtomicInstr() | ir.StoreAtomicInstr() | ir.AtomicRMW() | ir.CmpXchg():
                return _atomic(it, operands, writer)
            case ir.ExtractValue():
                return _member(operands[0], it.indices)
            case ir.InsertValue():
                return _with_member(operands[0], it.indices, operands[1])
            case ir.ExtractElement() | ir.InsertElement() | ir.ShuffleVector():
                return _move_lanes(it, operands, writer)
            case ir.CastInstr() if it.opname in ("bitcast", "ptrtoint", "inttoptr"):
                return self._reinterpret(operands[0], it.operands[0].type, it.type)
            case ir.ICMPInstr() if isinstance(operands[0], Pointer):
                addresses, template = [each.address for each in operands], _template(it)
                return writer.let(operations.expression(template, addresses, INDEX, BIT))
            case ir.SelectInstr() if it.cond.type == BIT:
                return _select(*operands, of=it.type, writer=writer)
        return self._lane_by_lane(_template(it), it.operands, operands, it.type)

    def _lane_by_lane(self, template: str, given: list[Any], operands: list[Any], of: Any) -> Any:
        def at(lane: str) -> str:
            scalars = [it.lane(lane) if isinstance(it, Vector) else it for it in operands]
            return operations.expression(template, scalars, _scalar(given[0].type), _scalar(of))

        # This also refuses a type that has no arithmetic, before any lane is asked for.
        first = at("0")
        return Vector(at) if isinstance(of, ir.VectorType) else self._writer.let(first)

    def _allocate(self, it: Any, count: list[str]) -> Any:
        writer, of = self._writer, it.allocated_type
        if self._usage.is_variable(it):
            return writer.copy(writer.constant(None, of), of)
        if not count or isinstance(it.operands[0], ir.Constant):
            number = it.operands[0].constant if count else 1
            return writer.scratch(number * size_of(of), self._usage.returns_pointer)
        return Pointer(writer.let(f"np.empty(int64({count[0]}) * {size_of(of)}, uint8)"))

    def _reinterpret(self, value: Any, given: Any, wanted: Any) -> Any:
        writer = self._writer
        if isinstance(given, ir.PointerType):
            is_pointer = isinstance(wanted, ir.PointerType)
            return value if is_pointer else writer.let(f"{name_of(wanted)}({value.address})")
        if isinstance(wanted, ir.PointerType):
            return writer.at_address(f"{operations.unsigned(given)}({value})")
        if isinstance(given, ir.VectorType) and given.element == BIT:
            mask = writer.let("int64(0)")
            writer.for_lanes(given, f"{mask} |= int64({value.lane(LANE)}) << {LANE}")
            return writer.let(f"{name_of(wanted)}({mask})")
        if BIT in (_scalar(given), _scalar(wanted)) or size_of(given) != size_of(wanted):
            raise CompileError(f"hotloop has no bitcast from {given} to {wanted}")
        if not isinstance(given, ir.VectorType) and not isinstance(wanted, ir.VectorType):
            return writer.let(f"bitcast({value}, {name_of(wanted)})")
        if (memory := getattr(value, "memory", None)) is None:
            writer.store(value, memory := writer.scratch(size_of(given)), given)
        return writer.load(memory, wanted, is_constant=True)


def _scalar(of: Any) -> Any:
    return of.element if isinstance(of, ir.VectorType) else of


def _template(it: Any) -> Any:
    if isinstance(it, ir.CompareInstr):
        is_float = isinstance(it, ir.FCMPInstr)
        return (operations.FLOAT_COMPARISONS if is_float else operations.INTEGER_COMPARISONS)[it.op]
    first = it.operands[0].type if it.operands else None
    return operations.instruction(it.opname, _scalar(first), _scalar(it.type))


def _select(condition: str, one: Any, other: Any, *, of: Any, writer: Writer) -> Any:
    if is_aggregate(of):
        parts = zip(one, other, of.elements, strict=True)
        return [_select(condition, a, b, of=member, writer=writer) for a, b, member in parts]
    if isinstance(one, Vector):
        return Vector(lambda lane: f"({one.lane(lane)} if {condition} else {other.lane(lane)})")
    if isinstance(one, Pointer):
        pairs = zip(writer.copy(one, of), writer.copy(other, of), strict=True)
        return Pointer(*(writer.let(f"{a} if {condition} else {b}") for a, b in pairs))
    return writer.let(f"{one} if {condition} else {other}")


def _member(aggregate: Any, path: list[int]) -> Any:
    return _member(aggregate[path[0]], path[1:]) if path else aggregate


def _with_member(aggregate: Any, path: list[int], member: Any) -> Any:
    if not path:
        return member
    changed = _with_member(aggregate[path[0]], path[1:], member)
    return [*aggregate[: path[0]], changed, *aggregate[path[0] + 1 :]]


def _element_pointer(it: Any, operands: list[Any], writer: Writer) -> Pointer:
    pointer, *indices = operands
    of = ir.ArrayType(getattr(it, "source_etype", None) or it.pointer.type.pointee, 0)
    for given, index in zip(it.indices, indices, strict=True):
        if isinstance(of, ir.BaseStructType):
            pointer, of = pointer.plus(offsets_in(of)[given.constant]), of.elements[given.constant]
        else:
            pointer, of = pointer.plus(f"int64({index}) * {size_of(of.element)}"), of.element
    return Pointer(pointer.base, writer.let(pointer.offset))


def _atomic(it: Any, operands: list[Any], writer: Writer) -> Any:
    """Every ordering is met by the strongest, which is the only one that hotloop has."""
    if isinstance(it, ir.CmpXchg):
        memory, expected, new = operands
        cell = memory.view(name_of(it.operands[1].type))
        old = writer.let(f"atomic('compare_exchange', {cell}, {expected}, {new})")
        return [old, writer.let(f"{old} == {expected}")]
    if isinstance(it, ir.LoadAtomicInstr):
        name, memory, value, of = "or", operands[0], writer.constant(None, it.type), it.type
    elif isinstance(it, ir.StoreAtomicInstr):
        name, memory, value, of = "xchg", operands[1], operands[0], it.operands[0].type
    else:
        name, memory, value, of = it.operation, operands[0], operands[1], it.type
    if name in ("sub", "fsub"):
        name, value = name.replace("sub", "add"), f"operation('neg', {value})"
    ours, is_unsigned = operations.look_up(operations.ATOMICS, name, f"the atomic operation {name}")
    dtype = operations.unsigned(of) if is_unsigned or name in ("or", "xchg") else name_of(of)
    old = f"atomic('{ours}', {memory.view(dtype)}, bitcast({value}, {dtype}))"
    return writer.let(f"bitcast({old}, {name_of(of)})")


def _move_lanes(it: Any, operands: list[Any], writer: Writer) -> Any:
    vector, of = operands[0], it.operands[0].type

    def position(index: str) -> str:
        """LLVM gives poison past the end, which any lane can stand for."""
        return f"(int64({index}) % {of.count})"

    if isinstance(it, ir.ExtractElement):
        return writer.let(vector.lane(position(operands[1])))
    if isinstance(it, ir.InsertElement):
        changed = writer.copy(vector, of)
        writer.write(f"{changed.lane(position(operands[2]))} = {operands[1]}")
        return changed
    picked = [divmod(index.constant, of.count) for index in it.operands[2].constant]
    lanes = [operands[side].lane(str(lane)) for side, lane in picked]
    if len(set(lanes)) == 1:
        everywhere = writer.let(lanes[0])
        return Vector(lambda lane: everywhere)
    shuffled = vector_at(writer.scratch(size_of(it.type)), it.type)
    for number, lane in enumerate(lanes):
        writer.write(f"{shuffled.lane(str(number))} = {lane}")
    return shuffled
