"""Translates a function's basic blocks to a graph of statements, which is then nested."""

from __future__ import annotations

import ast
import textwrap
from itertools import count
from typing import Any

from llvmlite import ir

from hotloop._functions import types
from hotloop._functions.decompiler import structure
from hotloop._functions.decompiler.flow import Edge, Kind, Nesting, Node
from hotloop._functions.decompiler.instructions import Origin, Unrecoverable, reverse_postorder
from hotloop._functions.lowlevel.cgutils import CountedLoop
from hotloop._functions.lowlevel.instructions import Translator, Usage
from hotloop._functions.lowlevel.writer import Writer, name_of
from hotloop._hotloop import CompileError


def translate(function: Any, arguments: list[Any], result: types.Type, writer: Writer) -> str:
    """Return the indented body of the function."""
    start = _Blocks(function, arguments, result, writer).graph()
    try:
        body = ast.unparse(ast.Module(structure.statements(start), []))
    except Unrecoverable as error:
        raise CompileError(str(error)) from None
    return textwrap.indent("\n".join([*writer.prologue, body]), "    ")


def _successors(block: Any) -> list[Any]:
    last = block.terminator
    if last is None or isinstance(last, ir.IndirectBranch | ir.InvokeInstr):
        raise CompileError(f"its block {block.name} does not end in a branch to known blocks")
    if isinstance(last, ir.SwitchInstr):
        return [*(target for _, target in last.cases), last.default]
    return [it for it in last.operands if isinstance(it, ir.Block)]


def _phis(block: Any) -> list[Any]:
    return [it for it in block.instructions if isinstance(it, ir.PhiInstr)]


class _Blocks:
    def __init__(self, function: Any, arguments: list[Any], result: types.Type, writer: Writer):
        usage = Usage(function)
        self._order = reverse_postorder(function.entry_basic_block, _successors)
        self._result, self._writer = result, writer
        self._translator = Translator(writer, usage)
        self._translator.values.update(zip(function.args, arguments, strict=True))
        #: The loops of `for_range` that can be `for` statements, which the vectoriser takes.
        self._counted = {
            block: block.counted_loop
            for block in self._order
            if hasattr(block, "counted_loop") and _can_be_for(block, block.counted_loop, usage)
        }
        self._firsts: dict[Any, Node] = {}
        #: The edges that lead to each block.
        self._jumps: list[tuple[Edge, Any]] = []
        self._lines = count()
        self._nesting: Nesting = ()

    def graph(self) -> Node:
        for block in self._order:
            for phi in _phis(block):
                self._translator.values[phi] = self._writer.declare(phi.type)
        start = self._node(Kind.START, None, None)
        self._jumps.append((start.edges[0], self._order[0]))
        for rank, block in enumerate(self._order):
            around = [head for head in self._order[:rank] if head in self._counted]
            self._nesting = tuple(
                (self._firsts[head], 0) for head in around if block in self._counted[head].body
            )
            if block in self._counted:
                self._count(block, self._counted[block])
            else:
                is_head = any(block in _successors(later) for later in self._order[rank:])
                self._firsts[block] = self._node(
                    Kind.WHILE if is_head else Kind.STATEMENT, ast.Pass()
                )
                self._block(block, self._firsts[block].edges[0])
        for edge, block in self._jumps:
            edge.lead_to(self._firsts[block])
        return start

    def _node(self, kind: Kind, tree: Any, after: Edge | None = None, edges: int = 1) -> Node:
        node = Node(kind, tree, Origin(next(self._lines), 0, None), self._nesting, edges)
        if after is not None:
            after.lead_to(node)
        return node

    def _flush(self, edge: Edge) -> Edge:
        """Put the statements that have been written after an edge, and return the edge after."""
        for tree in ast.parse("\n".join(self._writer.take())).body:
            edge = self._node(Kind.STATEMENT, tree, edge).edges[0]
        return edge

    def _count(self, head: Any, loop: CountedLoop) -> None:
        index, start, stop = map(self._translator.value, (loop.index, loop.start, loop.stop))
        self._translator.values[loop.index] = f"{name_of(loop.index.type)}({index})"
        tree = ast.parse(f"for {index} in range({start}, {stop}): pass").body[0]
        node = self._firsts[head] = self._node(Kind.FOR, tree, edges=2)
        self._jumps += zip(node.edges, _successors(head), strict=True)

    def _block(self, block: Any, edge: Edge) -> None:
        *body, last = block.instructions
        for it in body:
            if not isinstance(it, ir.PhiInstr):
                self._translator.translate(it)
        value, (*cases, otherwise) = self._translator.value, _successors(block) or [None]
        if isinstance(last, ir.SwitchInstr):
            tests = [f"{value(last.value)} == {value(case)}" for case, _ in last.cases]
        else:
            tests = [value(last.operands[0])] if cases else []
        if otherwise is None:
            ending = "raise SystemError('low-level code has reached its `unreachable`')"
            if isinstance(last, ir.Ret):
                ending = f"return {self._writer.pack(value(last.return_value), self._result)}"
            self._node(Kind.STATEMENT, ast.parse(ending).body[0], self._flush(edge), edges=0)
            return
        edge = self._flush(edge)
        for test, target in zip(tests, cases, strict=True):
            taken, edge = self._node(Kind.TEST, ast.parse(test, mode="eval").body, edge, 2).edges
            self._jump(taken, block, target)
        self._jump(edge, block, otherwise)

    def _jump(self, edge: Edge, source: Any, target: Any) -> None:
        """The phis of a block take their values all at once."""
        phis, writer = [] if target in self._counted else _phis(target), self._writer
        given = [next(it for it, block in phi.incomings if block is source) for phi in phis]
        values = [writer.copy(self._translator.value(it), it.type) for it in given]
        for phi, value in zip(phis, values, strict=True):
            writer.assign(self._translator.values[phi], value, phi.type)
        self._jumps.append((self._flush(edge), target))


def _can_be_for(head: Any, loop: CountedLoop, usage: Usage) -> bool:
    """It must have no phi of the user's, and its index must be read only inside. A loop over
    vectors stays a `while`, so that the vectoriser takes their lanes and not its iterations."""
    inside = {head, *loop.body}
    if any(isinstance(it.type, ir.VectorType) for block in inside for it in block.instructions):
        return False
    has_phis = _phis(head) != [loop.index] or any(map(_phis, _successors(head)))
    return not has_phis and all(it.parent in inside for it in usage.users[loop.index])
