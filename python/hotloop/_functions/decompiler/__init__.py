"""Recovers a function's text from its code object, for functions that have no source.

| Module | Job |
|---|---|
| `reader` | Turns bytecode into a graph of `instructions`. It alone knows Python's versions. |
| `normal_form` | Removes the differences that the optimiser of bytecode makes |
| `copies` | Merges the blocks that Python has copied |
| `regions` | Marks where `try` starts and ends, and removes the copies of `finally` clauses |
| `execution` | Runs the graph on `paths` with stacks of trees, which gives a `flow` of statements |
| `structure` | Nests that graph as `if`, `while` and the other statements |
| `definitions` | Takes a function through those stages, and adds its parameters |
| `comparison` | Says whether two code objects do the same |

The text is compiled again and compared with the code object, so a fault in any stage after
`normal_form` gives a refusal, and never another function. Nothing here needs the extension.
"""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any, NamedTuple

from hotloop._functions.decompiler import comparison, definitions
from hotloop._functions.decompiler.instructions import Unrecoverable

__all__ = ["Decompiled", "Unrecoverable", "decompile"]

_FILE = "<hotloop: checking a decompiled function>"


class Decompiled(NamedTuple):
    #: One `def` or `lambda`.
    text: str
    #: Bytes of the text in ascending order, each with the line that the code object gives to the
    #: text from there on.
    lines: list[tuple[int, int]]


def decompile(code: CodeType) -> Decompiled:
    """Return a text that compiles to this code, or raise `Unrecoverable`."""
    with suppress(Unrecoverable):
        return _attempt(code, is_cautious=True)
    return _attempt(code, is_cautious=False)


def _attempt(code: CodeType, is_cautious: bool) -> Decompiled:
    try:
        tree = definitions.outermost(code, is_cautious)
        text = ast.unparse(tree)
        warnings.filterwarnings("ignore", module=_FILE)
        parsed = ast.parse(text, _FILE).body[0]
        twin = _compile(parsed, code.co_freevars)
        comparison.require_same(code, twin)
        return Decompiled(text, _line_table(tree, parsed, text))
    except (RecursionError, MemoryError):
        raise Unrecoverable("it is nested too deeply") from None
    except (SyntaxError, ValueError, TypeError, LookupError, AttributeError) as error:
        # Bytecode that Python did not write can break any assumption of any stage.
        raise Unrecoverable("its bytecode is not that of any Python statement") from error


def _compile(definition: ast.stmt, free_variables: tuple[str, ...]) -> CodeType:
    module = ast.parse(f"def _({', '.join(free_variables)}): pass")
    outer: Any = module.body[0]
    outer.body = [definition]
    if isinstance(definition, ast.FunctionDef) and definition.name not in free_variables:
        outer.body.insert(0, ast.copy_location(ast.Global([definition.name]), definition))
    code: CodeType = compile(module, _FILE, "exec", dont_inherit=True, optimize=0)
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code


def _line_table(tree: ast.AST, parsed: ast.AST, text: str) -> list[tuple[int, int]]:
    starts = [0]
    for line in text.encode().split(b"\n"):
        starts.append(starts[-1] + len(line) + 1)
    # Where several nodes start at one byte, the innermost comes last and wins.
    lines = {starts[row - 1] + column: line for row, column, line in _lines(tree, parsed)}
    return sorted(lines.items())


def _lines(tree: ast.AST, parsed: ast.AST) -> Iterator[tuple[int, int, int]]:
    """Yield the row and column of each node in the text, with its line in the code object."""
    pending = [(tree, parsed)]
    while pending:
        original, reread = pending.pop()
        if type(original) is type(reread):
            if isinstance(reread, ast.stmt | ast.expr) and (line := getattr(original, "lineno", 0)):
                yield reread.lineno, reread.col_offset, line
            if not isinstance(original, ast.JoinedStr):
                pending += zip(*map(ast.iter_child_nodes, (original, reread)), strict=False)
