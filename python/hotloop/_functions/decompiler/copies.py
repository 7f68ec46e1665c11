"""Undoes Python's copying of the tests of `while` loops, and of short blocks that return.

Instructions are merged if they come from one place in the source and have the same future. What the
user wrote twice must stay apart: the two may work on different types, which merging would join.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from hotloop._functions.decompiler.instructions import Instruction, Op, key_of, reachable

#: These end a statement, so they are no part of a test that comes later.
_STATEMENT_ENDS = frozenset(
    [
        *(Op.POP, Op.STORE, Op.STORE_ATTRIBUTE, Op.STORE_ITEM, Op.END_CATCH, Op.FOR, Op.END_FOR),
        *(Op.DELETE, Op.DELETE_ATTRIBUTE, Op.DELETE_ITEM, Op.IMPORT),
    ]
)


def merge(entry: Instruction, is_lambda: bool, is_cautious: bool) -> Instruction:
    """With `is_cautious`, if places cannot be trusted, only tests and returns are merged."""
    everything = reachable(entry)
    is_limited = is_cautious and not _has_exact_places(everything)
    alike: dict[Any, list[Instruction]] = defaultdict(list)
    for it in _tests_and_returns(everything) if is_limited else everything:
        span = None if is_lambda and it.op is Op.RETURN else it.origin.span
        alike[it.op, key_of(it.argument), span].append(it)
    leaders = _leaders(list(alike.values()))
    for it in everything:
        it.next, it.target, it.handler = _future(it, leaders)
    return leaders.get(entry, entry)


def _future(it: Instruction, leaders: dict[Instruction, Instruction]) -> tuple[Any, ...]:
    return tuple(leaders.get(edge, edge) for edge in (it.next, it.target, it.handler))


def _leaders(groups: list[list[Instruction]]) -> dict[Instruction, Instruction]:
    """Split the groups until the members of each have one future, as when an automaton is
    minimised, and return the first of its group for each instruction."""
    groups = [group for group in reversed(groups) if len(group) > 1]
    leaders = {it: group[0] for group in groups for it in group}
    while True:
        parts: list[list[Instruction]] = []
        for group in groups:
            futures = defaultdict(list)
            for it in group:
                futures[_future(it, leaders)].append(it)
            leaders.update((it, part[0]) for part in futures.values() for it in part)
            parts += futures.values()
        if len(parts) == len(groups):
            return leaders
        groups = [part for part in parts if len(part) > 1]


def _has_exact_places(everything: list[Instruction]) -> bool:
    """A tree that a tool has made gives many names one place, which is not as wide as they are."""
    loads = [(it.origin.span, it.argument.name) for it in everything if it.op is Op.LOAD]
    exact = [
        name for span, name in loads if span.end_col_offset == (span.col_offset or 0) + len(name)
    ]
    return 2 * len(exact) >= len(loads)


def _tests_and_returns(everything: list[Instruction]) -> list[Instruction]:
    tests = {it for it in everything if it.op is Op.BRANCH}
    for it in reversed(everything):
        if it.next in tests and it.op not in _STATEMENT_ENDS:
            tests.add(it)
    return [
        it
        for it in everything
        if it in tests or it.op is Op.RETURN or (it.op is Op.CONSTANT and it.next.op is Op.RETURN)
    ]
