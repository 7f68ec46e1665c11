"""Translates calls: of the context's primitives, of LLVM's intrinsics and of C functions."""

from __future__ import annotations

import ctypes
import re
import sys
from typing import Any

import numpy as np
from llvmlite import ir

from hotloop._functions import types
from hotloop._functions.lowlevel import operations
from hotloop._functions.lowlevel.context import Primitive
from hotloop._functions.lowlevel.representation import dtype_of, is_aggregate
from hotloop._functions.lowlevel.writer import LANE, Pointer, Writer
from hotloop._hotloop import CompileError

#: These only inform LLVM's optimiser.
_HINTS = frozenset(["assume", "donothing", "lifetime.start", "lifetime.end"])


def intrinsic_name(callee: Any) -> str | None:
    """Return the name of one of LLVM's intrinsics, without the suffixes that give its types."""
    name = callee.name if isinstance(callee, ir.Function) else ""
    found = re.fullmatch(r"llvm\.(.+?)(\.(v?\d*[ifp]\d+\w*|\d+))*", name)
    return found[1] if found else None


def may_write(call: Any) -> bool:
    if isinstance(call.callee, Primitive):
        return call.callee.may_write
    return intrinsic_name(call.callee) in (None, "memcpy", "memmove", "memset")


def translate(call: Any, operands: list[Any], writer: Writer) -> Any:
    """Return the result. What works lane by lane is left to the caller."""
    callee, name = call.callee, intrinsic_name(call.callee)
    if isinstance(callee, Primitive):
        arguments = map(writer.pack, operands, callee.signature.args)
        constants = {name: writer.refer(it) for name, it in callee.constants.items()}
        result = writer.let(callee.template.format(*arguments, **constants))
        return writer.unpack(result, callee.signature.return_type or types.none)
    if name is None:
        return _call_c(call, _address_of(callee), operands, writer)
    if name in ("memcpy", "memmove", "memset"):
        _change_bytes(name, *operands[:3], writer=writer)
    elif name == "prefetch":
        writer.write(f"prefetch({operands[0].view('uint8')})")
    elif (kind := name.removesuffix(".with.overflow")) in operations.WITH_OVERFLOW:
        of, (operation, test) = call.args[0].type, operations.WITH_OVERFLOW[kind]
        result = writer.let(
            operations.expression(operations.INSTRUCTIONS[operation], operands, of, of)
        )
        return [result, writer.let(operations.expression(test, [*operands, result], of, of))]
    elif (kind := name.removeprefix("vector.reduce.")) != name and kind in operations.REDUCTIONS:
        return _reduce(kind, call.args[-1].type, operands, writer)
    elif name not in _HINTS:
        raise CompileError(f"hotloop does not have LLVM's intrinsic {callee.name}")
    return None


def _reduce(kind: str, of: Any, operands: list[Any], writer: Writer) -> str:
    """A sum or a product of floats has a start. Elsewhere the first lane may count twice."""
    *start, vector = operands
    identity = {"add": 0, "xor": 0, "mul": 1}.get(kind)
    first = vector.lane("0") if identity is None else writer.constant(identity, of.element)
    total = writer.let(start[0] if start else first)
    template, operands = operations.REDUCTIONS[kind], [total, vector.lane(LANE)]
    writer.for_lanes(
        of, f"{total} = {operations.expression(template, operands, of.element, of.element)}"
    )
    return total


def _change_bytes(name: str, target: Pointer, source: Any, size: str, *, writer: Writer) -> None:
    def bytes_at(pointer: Pointer) -> str:
        return pointer.view("uint8", f"(int64({size}),)", (1,))

    writer.write(
        f"{bytes_at(target)}[:] = {f'uint8({source})' if name == 'memset' else bytes_at(source)}"
    )


def _address_of(callee: Any) -> int:
    if isinstance(callee, ir.InlineAsm):
        raise CompileError("hotloop does not have inline assembly")
    while isinstance(callee, ir.CastInstr):
        callee = callee.operands[0]
    if isinstance(callee, ir.Constant) and isinstance(callee.constant, int):
        return callee.constant
    if not isinstance(callee, ir.Function) or callee.blocks:
        raise CompileError("hotloop can call a C function only by its name or a constant address")
    # The user may have told llvmlite where the function is.
    binding: Any = sys.modules.get("llvmlite.binding")
    address = binding and binding.address_of_symbol(callee.name)
    loaded: Any = getattr(ctypes.CDLL(None), callee.name, None)
    if not (address := address or ctypes.cast(loaded, ctypes.c_void_p).value):
        raise CompileError(f"no library that is loaded has the C function {callee.name}")
    return int(address)


def _call_c(call: Any, address: int, operands: list[Any], writer: Writer) -> Any:
    if call.callee.function_type.var_arg:
        raise CompileError("hotloop cannot call a C function that takes any number of arguments")
    function = ctypes.CFUNCTYPE(*(_c_type(it.type) for it in (call, *call.args)))(address)
    arguments = [f"uint64({it.address})" if isinstance(it, Pointer) else it for it in operands]
    result = writer.let(f"{writer.refer(function)}({', '.join(arguments)})")
    return writer.at_address(result) if isinstance(call.type, ir.PointerType) else result


def _c_type(of: Any) -> Any:
    if isinstance(of, ir.VoidType | ir.PointerType):
        return None if isinstance(of, ir.VoidType) else ctypes.c_void_p
    if is_aggregate(of) or isinstance(of, ir.VectorType | ir.HalfType):
        raise CompileError(f"hotloop cannot pass {of} to or from a C function")
    return np.ctypeslib.as_ctypes_type(dtype_of(of))
