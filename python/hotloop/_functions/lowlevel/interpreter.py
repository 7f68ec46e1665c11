"""Runs a function of `llvmlite.ir` on Python's own objects, for `box` and `unbox`.

A number, an array or a container is its own value, and an aggregate or an inline struct is a tuple.
A `pyobject` is a tuple of the object, or an empty one for NULL. As in Python's C API, a call that
fails gives zero and leaves its exception pending.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hotloop._functions import types
from hotloop._functions.lowlevel.context import Primitive
from hotloop._functions.lowlevel.representation import BIT, Opaque
from hotloop._hotloop import CompileError

#: The templates of the primitives that read and clear the pending exception.
HAS_ERROR, CLEAR_ERROR = "has_error()", "clear_error()"

#: What the intrinsics in a primitive's template do to such values.
_INTRINSICS = {
    "cast": lambda value, to: value,
    "new_struct": lambda of, *members: members,
    "struct_members": lambda members: members,
}

_RELATIONS = {"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sle": operator.le}
_RELATIONS |= {"sgt": operator.gt, "sge": operator.ge}
_ON_BITS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}

#: The position of the pending exception among the values of a run.
_ERROR = 0


def _same(value: Any) -> Any:
    return value


def _zero(of: Any) -> Any:
    if isinstance(of, Opaque):
        return None if isinstance(of.described, types.Optional) else ()
    if isinstance(of, ir.ArrayType | ir.BaseStructType):
        return tuple(map(_zero, of.elements))
    return None if isinstance(of, ir.PointerType) else 0


def _constant(value: Any) -> Any:
    if value.constant is None:
        return _zero(value.type)
    if isinstance(value.constant, list):
        return tuple(map(_constant, value.constant))
    return bool(value.constant) if value.type == BIT else value.constant


def _expression(primitive: Primitive) -> Callable[..., Any]:
    parameters = [f"_{at}" for at in range(len(primitive.args))]
    text = primitive.template.format(*parameters, **{name: name for name in primitive.constants})
    namespace = _INTRINSICS | primitive.constants
    function: Callable[..., Any] = eval(f"lambda {', '.join(parameters)}: {text}", namespace)
    return function


class Program:
    """A function of one parameter, as lists of calls over a list of values."""

    def __init__(self, function: Any) -> None:
        #: What each value starts as, and gets if its call fails.
        self._initial: list[Any] = [None]
        self._positions: dict[int, int] = {}
        self._parameter = self._position(function.args[0])
        numbers = {id(block): number for number, block in enumerate(function.blocks)}
        #: Each block's steps, the value that it tests or returns, and where it goes if that is true
        #: and if it is false. A step is a function, its operands, and its result.
        self._blocks = []
        for block in function.blocks:
            *body, last = block.instructions
            steps = [self._step(it) for it in body if not isinstance(it, ir.AllocaInstr)]
            targets = [numbers[id(it)] for it in last.operands if isinstance(it, ir.Block)]
            tested = BIT(1) if len(targets) == 1 else last.operands[0]
            self._blocks.append((steps, self._position(tested), targets))

    def _position(self, value: Any) -> int:
        """A slot on the stack is the value that it holds."""
        if isinstance(value, ir.Constant):
            self._initial.append(_constant(value))
            return len(self._initial) - 1
        if id(value) not in self._positions:
            self._initial.append(_zero(value.type))
        return self._positions.setdefault(id(value), len(self._initial) - 1)

    def _step(self, it: Any) -> tuple[Callable[..., Any], list[int], int]:
        if isinstance(it, ir.StoreInstr) and isinstance(it.operands[1], ir.AllocaInstr):
            return _same, [self._position(it.operands[0])], self._position(it.operands[1])
        template = getattr(getattr(it, "callee", None), "template", None)
        if template == HAS_ERROR:
            return (lambda error: error is not None), [_ERROR], self._position(it)
        if template == CLEAR_ERROR:
            return (lambda: None), [], _ERROR
        operands = it.operands if template is None else it.args
        return _function_of(it), list(map(self._position, operands)), self._position(it)

    def run(self, argument: Any) -> Any:
        values, number = self._initial.copy(), 0
        values[self._parameter] = argument
        while True:
            steps, tested, targets = self._blocks[number]
            for function, operands, result in steps:
                try:
                    values[result] = function(*[values[operand] for operand in operands])
                except Exception as error:
                    values[result] = self._initial[result]
                    values[_ERROR] = error if values[_ERROR] is None else values[_ERROR]
            if not targets:
                break
            number = targets[0 if values[tested] else -1]
        if values[_ERROR] is not None:
            raise values.pop(_ERROR)
        return values[tested]


def _function_of(it: Any) -> Callable[..., Any]:
    """Return what an instruction computes from its operands."""
    match it:
        case ir.CallInstr(callee=Primitive() as primitive):
            return _expression(primitive)
        case ir.LoadInstr(operands=[ir.AllocaInstr()]) | ir.CastInstr(opname="sext" | "fpext"):
            return _same
        case ir.ExtractValue(indices=[position]):
            return operator.itemgetter(position)
        case ir.InsertValue(indices=[position]):
            return lambda whole, item: (*whole[:position], item, *whole[position + 1 :])
        case ir.SelectInstr():
            return lambda holds, then, otherwise: then if holds else otherwise
        case ir.ICMPInstr(op="eq" | "ne") if isinstance(it.operands[0].type, Opaque):
            return lambda *pair: _RELATIONS[it.op](*([*map(id, held)] for held in pair))
        case ir.ICMPInstr() if it.op in _RELATIONS:
            return _RELATIONS[it.op]
        case ir.Instruction() if it.opname in _ON_BITS and it.type == BIT:
            return _ON_BITS[it.opname]
    raise CompileError(f"hotloop does not have LLVM's {it.opname} in a box or unbox function")
