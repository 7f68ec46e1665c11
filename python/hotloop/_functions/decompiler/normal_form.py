"""Rewrites a graph so that it does not depend on how Python's optimiser treated the code.

That optimiser threads jumps, reorders stores and copies blocks, in ways that depend on the version
and even on line numbers. Each rule here keeps the behaviour, if testing a value's truth twice gives
the same answer. A rule changes only the first instruction of its pattern, since other paths may
lead into the rest.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import CodeType
from typing import Any

from hotloop._functions.decompiler import reader
from hotloop._functions.decompiler.instructions import (
    FunctionPart,
    Instruction,
    Op,
    Scope,
    Unrecoverable,
    Variable,
    reachable,
)

_POSITIVE = {ast.IsNot: ast.Is, ast.NotIn: ast.In}


def graph_of(code: CodeType) -> Instruction:
    entry = _skip_nops(reader.read(code))
    for instruction in reachable(entry):
        if instruction.op is Op.UNKNOWN:
            raise Unrecoverable(f"it has {instruction.argument}", instruction.origin.line)
    # An idiom must be seen whole, before a later rule takes a part of it.
    for rule in _recognise_unbinding, _recognise_keep, _recognise_chain, _simplify:
        while [it for it in reachable(entry) if rule(it)]:
            entry = _skip_nops(entry)
    return entry


def _skip_nops(entry: Instruction) -> Instruction:
    """Make all edges lead past NOPs. A loop of them, from `while True: pass`, keeps one."""

    def skip(at: Any) -> Any:
        passed: dict[Instruction, None] = {}
        while at is not None and at.op is Op.NOP and at not in passed:
            passed[at], at = None, at.next
        for nop in passed:
            nop.next = at
        return at

    for it in reachable(entry):
        it.next, it.target, it.handler = skip(it.next), skip(it.target), skip(it.handler)
    first: Instruction = skip(entry)
    return first


def _recognise_unbinding(it: Instruction) -> bool:
    """An `except` clause unbinds its name as it ends, which the store of that name implies."""
    store = it.after(Op.END_CATCH, (Op.CONSTANT, None))
    rest = store and store.after(Op.STORE, (Op.DELETE, store.argument))
    it.next = rest or it.next
    return rest is not None


def _recognise_keep(it: Instruction) -> bool:
    """`and` and `or` copy their left operand, test the copy, and pop the operand to go on."""
    if not it.after((Op.COPY, 1), Op.BRANCH):
        return False
    if_true, if_false = it.next.next, it.next.target
    # If both edges pop, the value is unused and either reading is right.
    if if_true.op is Op.POP:
        it.become(Op.KEEP, False, if_true.next, if_false)
    elif if_false.op is Op.POP:
        it.become(Op.KEEP, True, if_false.next, if_true)
    return it.op is Op.KEEP


def _recognise_chain(it: Instruction) -> bool:
    """`a < b < c` keeps `b` under the first result, and removes it if that is false."""
    test = it.after((Op.SWAP, 2), (Op.COPY, 2), Op.COMPARE)
    if test is None or test.op not in (Op.BRANCH, Op.KEEP):
        return False
    cleanup = test.target
    if test.op is Op.BRANCH:
        if_false = cleanup.after(Op.POP)
    elif rest := cleanup.after((Op.SWAP, 2), Op.POP):
        if_false = it.sibling(Op.CONSTANT, False, rest)
    else:
        # The swap has been done by exchanging the pop with the user of the result.
        rest = cleanup.sibling(cleanup.op, cleanup.argument, cleanup.next.after(Op.POP))
        if_false = rest.next and it.sibling(Op.CONSTANT, False, rest)
    if if_false is not None:
        it.become(Op.CHAIN, it.next.next.argument, test.next, if_false)
    return if_false is not None


def _simplify(it: Instruction) -> bool:
    rule = _RULES.get(it.op)
    before = it.op, it.next, it.target
    if rule is not None:
        rule(it)
    return before != (it.op, it.next, it.target)


def _constant(it: Instruction) -> None:
    user = it.next
    if user.op is Op.POP:
        it.become(Op.NOP, None, user.next)
    elif user.op is Op.SWAP:
        _delay_constant(it)
    elif user.op is Op.BRANCH:
        it.become(Op.NOP, None, user.next if it.argument else user.target)
    elif user.op is Op.KEEP and bool(it.argument) == user.argument:
        it.next = user.target
    elif user.op is Op.KEEP:
        it.become(Op.NOP, None, user.next)


def _delay_constant(it: Instruction) -> None:
    """`return 1` leaves its loops and handlers first. So does `return -1`, but only before 3.14."""
    leaving, at = _line(it.next.next, it.next.argument - 1, Op.POP, Op.END_CATCH)
    if leaving:
        at = leaving[-1].sibling(Op.CONSTANT, it.argument, at)
        at.origin = it.origin
        it.become(Op.NOP, None, _copied(leaving, at))


def _line(at: Instruction, length: int, *ops: Op) -> tuple[list[Instruction], Instruction]:
    """Return this many instructions if all have these ops, or else none, and what follows them."""
    line: list[Instruction] = []
    while len(line) < length and at.op in ops:
        line.append(at)
        at = at.next
    return line if len(line) == length else [], at


def _copied(line: list[Instruction], next: Instruction) -> Instruction:
    for step in reversed(line):
        next = step.sibling(step.op, step.argument, next)
    return next


def _keep(it: Instruction) -> None:
    """The kept value's truth is known, so a later test of it is decided."""
    user, truth = it.target, it.argument
    if user.op is Op.KEEP and user.argument == truth:
        it.target = user.target
    elif user.op in (Op.KEEP, Op.BRANCH, Op.POP):
        decided = user.target if user.op is Op.BRANCH and not truth else user.next
        it.become(Op.BRANCH, None, *((decided, it.next) if truth else (it.next, decided)))


def _not(it: Instruction) -> None:
    if it.next.op is Op.BRANCH:
        it.become(Op.BRANCH, None, it.next.target, it.next.next)
    elif it.next.op is Op.NOT and it.next.next.op is Op.NOT:
        it.next = it.next.next.next


def _compare(it: Instruction) -> None:
    if it.argument in _POSITIVE:
        it.become(Op.COMPARE, _POSITIVE[it.argument], it.sibling(Op.NOT, None, it.next))
    elif it.argument in _POSITIVE.values() and (rest := it.next.after(Op.NOT, Op.NOT)):
        it.next = rest


def _copy(it: Instruction) -> None:
    if rest := it.after((Op.COPY, 1), Op.POP):
        it.become(Op.NOP, None, rest)


def _load(it: Instruction) -> None:
    """Drop the tuple of a function's closure. Its code names the same variables."""
    count, at = 0, it
    while at.op is Op.LOAD and at.argument.scope is not Scope.GLOBAL:
        count, at = count + 1, at.next
    user = at.after((Op.BUILD, (ast.Tuple, count)))
    if user and user.op is Op.POP:
        it.become(Op.NOP, None, user.next)
    elif user and (
        rest := user.after(Op.CONSTANT, Op.FUNCTION, (Op.SET_PART, FunctionPart.CLOSURE))
    ):
        it.become(
            Op.NOP,
            None,
            user.sibling(Op.CONSTANT, user.argument, user.sibling(Op.FUNCTION, None, rest)),
        )


def _store(it: Instruction) -> None:
    """A store that the next one overwrites is a pop."""
    if it.next.after((Op.STORE, it.argument)):
        it.become(Op.POP, None, it.next)


def _swap(it: Instruction) -> None:
    """In place of a swap before a line of stores and pops, exchange two of those."""
    line, at = _line(it.next, it.argument, Op.STORE, Op.POP)
    names = [step.argument for step in line if isinstance(step.argument, Variable)]
    if line and len(set(names)) == len(names):
        line[0], line[-1] = line[-1], line[0]
        it.become(Op.NOP, None, _copied(line, at))


_RULES: dict[Op, Callable[[Instruction], None]] = {
    Op.CONSTANT: _constant,
    Op.KEEP: _keep,
    Op.NOT: _not,
    Op.COMPARE: _compare,
    Op.COPY: _copy,
    Op.LOAD: _load,
    Op.STORE: _store,
    Op.SWAP: _swap,
}
