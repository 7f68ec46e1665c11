"""Turns the handlers of instructions into explicit entries and exits.

In bytecode, nothing marks the start of a `try`: each instruction in it names the handler. Python
also copies a `finally` clause to every way out of its statement. This stage puts TRY or FINALLY on
the edges that enter a protected region, and LEAVE on those that leave it, in place of that copy.
"""

from __future__ import annotations

from typing import Any

from hotloop._functions.decompiler.instructions import (
    Instruction,
    Op,
    Unrecoverable,
    key_of,
    reachable,
    reverse_postorder,
)


def mark(entry: Instruction) -> Instruction:
    """Return the entry of a graph in which only `next` and `target` count."""
    everything = reachable(entry)
    regions = _Regions(everything)
    edges = {}
    for it in everything:
        if it.op is Op.WITH:
            edges[it] = regions.edge(it, it.next), regions.after_with(it)
        else:
            edges[it] = regions.edge(it, it.next), regions.edge(it, it.target)
    first: Instruction = regions.enter([], entry)
    for it, (next, target) in edges.items():
        it.next, it.target = next, target
    return first


class _Regions:
    """A region is known by its handler, which is a CATCH. The handler of that instruction is a
    stub that covers the clauses, and the stub's own handler is that of the region around."""

    def __init__(self, everything: list[Instruction]) -> None:
        self._kinds: dict[Instruction, Op] = {}
        for it in everything:
            if it.op is Op.CATCH and it.next.op is not Op.EXIT_WITH:
                self._kinds[it] = Op.TRY if _is_except(it) else Op.FINALLY
        self._entries: dict[tuple[Instruction, Instruction], Instruction] = {}
        self._limit = len(everything)

    def _around(self, instruction: Instruction) -> list[Instruction]:
        """Return the regions that hold an instruction, outermost first."""
        regions, handler = [], instruction.handler
        for _ in range(self._limit):
            if handler is None:
                break
            if handler in self._kinds:
                regions.append(handler)
            handler = handler.handler
        return regions[::-1]

    def edge(self, source: Instruction, target: Any) -> Any:
        """Return what the edge should lead to instead."""
        if target is None or target.handler is source.handler:
            return target
        inside, left = self._around(source), 0
        while inside and inside[-1] not in self._around(target):
            if self._kinds[region := inside.pop()] is Op.FINALLY:
                target = _after_copy(region, target)
            left += 1
        target = self.enter(inside, target)
        for _ in range(left):
            target = source.sibling(Op.LEAVE, None, target)
        return target

    def enter(self, inside: list[Instruction], target: Instruction) -> Instruction:
        for region in reversed(self._around(target)[len(inside) :]):
            if (region, target) not in self._entries:
                entry = target.sibling(self._kinds[region], None, target, region)
                self._entries[region, target] = entry
            target = self._entries[region, target]
        return target

    def after_with(self, start: Instruction) -> Any:
        """Return where a `with` goes on if it swallows an exception."""
        swallowing = start.next.handler.after(Op.CATCH, Op.EXIT_WITH, Op.BRANCH)
        last = swallowing.after(Op.POP, Op.END_CATCH, *[Op.POP] * start.argument)
        return self.edge(last, last.next)


def _is_except(handler: Instruction) -> bool:
    """An `except` clause drops the exception at once, or after it has matched the class."""
    clauses = reverse_postorder(handler, lambda it: filter(None, (it.next, it.target)))
    return handler.next.op is Op.POP or any(it.op is Op.MATCH for it in clauses)


def _after_copy(handler: Instruction, copy: Instruction) -> Instruction:
    """Return what follows a copy of a `finally` clause, by walking it beside the handler."""
    pending, seen, after = [(handler.next, copy)], set(), None
    while pending:
        own, other = pair = pending.pop()
        if pair in seen:
            continue
        seen.add(pair)
        if (own.op, own.argument) == (Op.RERAISE, 0) and own.handler is handler.handler:
            after = after or other
        elif own.op is not other.op or key_of(own.argument) != key_of(other.argument):
            after = None
            break
        else:
            edges = [(own.next, other.next), (own.target, other.target)]
            if own.handler is not handler.handler:
                edges.append((own.handler, other.handler))
            pending += [edge for edge in edges if None not in edge]
    if after is None:
        reason = "it has a finally clause that returns, breaks, continues or always raises"
        raise Unrecoverable(reason, handler.next.origin.line)
    return after
