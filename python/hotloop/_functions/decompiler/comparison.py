"""Checks that two code objects do the same, by walking their graphs in step.

Their bytes would differ for no good reason: Python lays out and copies blocks by their lines.
"""

from __future__ import annotations

from types import CodeType
from typing import Any

from hotloop._functions.decompiler import normal_form
from hotloop._functions.decompiler.instructions import SILENT, Op, Unrecoverable, key_of

#: The flags for `*args`, `**kwargs`, generators and coroutines.
_KINDS_OF_CALL = 0x04 | 0x08 | 0x20 | 0x80 | 0x200


def require_same(original: CodeType, twin: CodeType) -> None:
    reason = "the text recovered from its bytecode does not compile to the same code"
    if _interface(original) != _interface(twin):
        raise Unrecoverable(reason, original.co_firstlineno)
    pending, seen = [(normal_form.graph_of(original), normal_form.graph_of(twin))], set()
    while pending:
        one, other = pair = tuple(map(_skip_nulls, pending.pop()))
        if pair in seen or one is other is None:
            continue
        seen.add(pair)
        if one is None or other is None or one.op is not other.op:
            raise Unrecoverable(reason, one and one.origin.line)
        if isinstance(one.argument, CodeType) and isinstance(other.argument, CodeType):
            require_same(one.argument, other.argument)
        elif key_of(one.argument) != key_of(other.argument):
            raise Unrecoverable(reason, one.origin.line)
        pending += [(one.next, other.next), (one.target, other.target)]
        if one.op not in SILENT:
            pending.append((one.handler, other.handler))


def _skip_nulls(instruction: Any) -> Any:
    """Where a call's empty slot lies depends on what the function's module imports."""
    while instruction is not None and instruction.op is Op.NULL:
        instruction = instruction.next
    return instruction


def _interface(code: CodeType) -> tuple[Any, ...]:
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    starred = (code.co_flags & 0x0C).bit_count()
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
    return code.co_flags & _KINDS_OF_CALL, counts, names
