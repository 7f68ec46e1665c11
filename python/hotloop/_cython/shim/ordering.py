"""Finds the functions of clang's LLVM text whose result may depend on the order of arguments.

C leaves that order open. gcc evaluates the last argument first, and clang the first.

    pair(next_number(), next_number())

The text must not have been optimised. Each value is then used within its own full expression, and
every local variable is memory from an `alloca`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

_INSTRUCTION = re.compile(r"^  (?:(%[\w.]+) = )?(?:tail )?(\w+) (.*)", re.M)
_VALUE = re.compile(r"%[\w.]+")
_CALLEE = re.compile(r"([@%][-\w$.]+)\((.*)")
_ADDRESS = re.compile(r"([@%][-\w$.]+)(?:\)*, align|, !|$)")
#: These functions of the C library, and LLVM's own, write to no memory that a later one could read.
_HARMLESS = re.compile(r"@(?:llvm\.(?!mem).*|str(?:n?cmp|len)|memcmp)")
_ADDRESSING = ("getelementptr", "bitcast")


class _Function:
    def __init__(self, text: str) -> None:
        self._instructions: list[tuple[str, str, str]] = _INSTRUCTION.findall(text)
        #: The addresses that lie within its local variables.
        self._locals: set[str] = set()
        for result, operation, operands in self._instructions:
            is_within = operation in _ADDRESSING and self._has_local(operands)
            if operation == "alloca" or is_within:
                self._locals.add(result)

    def _has_local(self, operands: str) -> bool:
        return not self._locals.isdisjoint(_VALUE.findall(operands))

    def _is_local(self, operands: str) -> bool:
        """Whether a load or a store with these operands reaches a local variable."""
        address = _ADDRESS.search(operands)
        return address is not None and address[1] in self._locals

    def _writes(self, operation: str, operands: str, pure: set[str]) -> bool:
        if operation == "store":
            return not self._is_local(operands)
        if operation not in ("call", "invoke"):
            return operation in ("atomicrmw", "cmpxchg")
        if (call := _CALLEE.search(operands)) is None:
            return "sideeffect" in operands or "memory" in operands
        if call[1].startswith("@llvm.mem"):
            return not self._has_local(call[2].partition(",")[0])
        return call[1][1:] not in pure and not _HARMLESS.fullmatch(call[1])

    def is_pure(self, pure: set[str]) -> bool:
        return not any(self._writes(*it[1:], pure) for it in self._instructions)

    def depends_on_order(self, pure: set[str]) -> bool:
        """Whether one argument of a call comes from a write, and another from shared memory."""
        #: For each value, whether a write took part in it. One that only locals made is missing.
        sources: dict[str, bool] = {}
        for result, operation, operands in self._instructions:
            is_call = operation in ("call", "invoke")
            given = [sources[it] for it in set(_VALUE.findall(operands)) if it in sources]
            if is_call and len(given) > 1 and any(given):
                return True
            reads = is_call or (operation == "load" and not self._is_local(operands))
            if result and (given or reads):
                sources[result] = any(given) or self._writes(operation, operands, pure)
        return False


def order_dependent(definitions: Mapping[str, str]) -> set[str]:
    """`definitions` has the text of each function that is defined."""
    functions = {name: _Function(text) for name, text in definitions.items()}
    pure = set(functions)
    while writing := {name for name in pure if not functions[name].is_pure(pure)}:
        pure -= writing
    return {name for name, function in functions.items() if function.depends_on_order(pure)}
