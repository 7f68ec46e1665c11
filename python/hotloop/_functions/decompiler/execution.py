"""Runs a graph of instructions once, on trees in place of values, and gives a graph of statements.

An instruction runs after all that can come before it, apart from the ends of loops. Every branch
makes a TEST node. Where paths meet with different values on top, their tests are taken out of the
graph again and become one expression, and so does the loop of a comprehension.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from hotloop._functions.decompiler import expressions
from hotloop._functions.decompiler.evaluation import evaluate
from hotloop._functions.decompiler.flow import Kind, Nesting, Node, fold_tests
from hotloop._functions.decompiler.instructions import (
    Instruction,
    Op,
    Unrecoverable,
    reverse_postorder,
)
from hotloop._functions.decompiler.paths import Hole, Marker, Path, Pending, join

#: Paths that cannot be joined double at each branch. Python's own code has a few at most.
_MAX_PATHS = 4096


def run(entry: Instruction, define: Callable[[CodeType], ast.AST]) -> Node:
    """Return the START node. `define` gives the tree of an inner function from its code."""
    start = Node(Kind.START, None, entry.origin, (), 1)
    _Execution(entry, define).run(Path(start.edges.copy(), [], (), entry.origin))
    _fold_from(start)
    return start


def _fold_from(first: Node) -> None:
    fold_tests(reverse_postorder(first, Node.successors)[::-1])


def _successors(it: Instruction) -> list[Instruction]:
    """Where a chain of comparisons goes early, it also goes from its last link."""
    return [edge for edge in (it.next, None if it.op is Op.CHAIN else it.target) if edge]


class _Execution:
    def __init__(self, entry: Instruction, define: Callable[[CodeType], ast.AST]) -> None:
        self._order, self._define = reverse_postorder(entry, _successors), define
        self._waiting: dict[Instruction, list[Path]] = defaultdict(list)
        #: The nodes of the instructions that start loops.
        self._heads: dict[Instruction, Node] = {}
        self._reraises: dict[Nesting, Node] = {}

    def run(self, first: Path) -> None:
        ranks = {it: rank for rank, it in enumerate(self._order)}
        heads = {to for it in self._order for to in _successors(it) if ranks[to] <= ranks[it]}
        self._waiting[self._order[0]].append(first)
        for it in self._order:
            paths = join(self._waiting.pop(it))
            if len(paths) > _MAX_PATHS:
                raise Unrecoverable("its branches are not those of any statement", it.origin.line)
            for path in paths:
                path.origin = it.origin
                if it in heads and it.op is not Op.FOR:
                    self._heads[it] = path.emit(Kind.WHILE)
                for following, onward in zip(_successors(it), self._step(path, it), strict=True):
                    if following in self._heads:
                        onward.lead_to(self._heads[following])
                    else:
                        self._waiting[following].append(onward)

    def _step(self, path: Path, it: Instruction) -> list[Path]:
        """Return the path to each successor."""
        match it.op:
            case Op.BRANCH:
                return _branch(path)
            case Op.KEEP:
                test = path.emit(Kind.TEST, path.pop(), edges=2)
                test.kept = it.argument
                kept = path.fork(test.edge_if(it.argument), Marker.KEPT)
                return [path.fork(test.edge_if(not it.argument)), kept]
            case Op.FOR:
                tree = ast.For(ast.Name("_"), path.pop(), [], [], lineno=it.origin.line)
                loop = self._heads[it] = path.emit(Kind.FOR, tree, edges=2)
                state = Marker.FRAME, *[Marker.PADDING] * (it.argument - 1)
                item = Hole(partial(setattr, tree, "target"))
                return [
                    path.fork(loop.edges[0], *state, item, enters=True),
                    path.fork(loop.edges[1]),
                ]
            case Op.END_FOR:
                # Only the loop of a comprehension has a value under its iterator.
                if path.stack and isinstance(path.stack[-1], ast.expr):
                    _end_comprehension(path)
            case Op.WITH:
                node = path.emit(Kind.WITH, ast.withitem(path.pop(), None), edges=2)
                state = Marker.EXIT, *[Marker.PADDING] * (it.argument - 1)
                item = Hole(partial(setattr, node.tree, "optional_vars"))
                return [
                    path.fork(node.edges[0], *state, item, enters=True),
                    path.fork(node.edges[1]),
                ]
            case Op.TRY | Op.FINALLY:
                node = path.emit(Kind.TRY if it.op is Op.TRY else Kind.FINALLY, edges=2)
                return [path.fork(edge, enters=True) for edge in node.edges]
            case Op.RETURN | Op.RAISE:
                path.emit(Kind.STATEMENT, _last_statement(path, it), edges=0)
                return []
            case Op.RERAISE:
                end = Node(Kind.RERAISE, None, it.origin, path.nesting, 0)
                path.lead_to(self._reraises.setdefault(path.nesting, end))
                return []
            case _:
                evaluate(path, it, self._define)
        return [path]


def _branch(path: Path) -> list[Path]:
    if not isinstance(path.stack[-1], Pending):
        return [path.fork(edge) for edge in path.emit(Kind.TEST, path.pop(), edges=2).edges]
    clause = path.emit(Kind.CLAUSE, path.stack.pop().tree, edges=2)
    caught, other = map(path.fork, clause.edges)
    caught.stack[-1] = Hole(lambda name: setattr(clause.tree, "name", name and name.id))
    return [caught, other]


def _last_statement(path: Path, it: Instruction) -> Any:
    if it.op is Op.RETURN:
        value = path.pop()
        return ast.Return(None if expressions.is_none(value) else value)
    if it.argument and isinstance(path.stack[-1], Pending):
        return path.stack.pop().tree
    exception, cause, *_ = *path.pop_many(it.argument), None, None
    return ast.Raise(exception, cause)


def _end_comprehension(path: Path) -> None:
    """Replace a loop that has just ended, and the empty display that it fills, by an expression."""
    loop = path.edges[0].source
    path.edges = [edge for edge in loop.incoming if (loop, 0) not in edge.source.nesting]
    for edge in path.edges:
        edge.lead_to(None)
    _fold_from(loop)
    item, generators = clauses_of(loop)
    kind = {ast.List: ast.ListComp, ast.Set: ast.SetComp, ast.Dict: ast.DictComp}[type(path.pop())]
    path.push(kind(*item, generators))


def clauses_of(loop: Node) -> tuple[list[Any], list[ast.comprehension]]:
    """Return what the loop of a comprehension adds or yields, and its `for` and `if` clauses."""
    generators: list[ast.comprehension] = []
    node = loop
    for _ in reverse_postorder(loop, Node.successors):
        truth = True
        match node.kind, node.tree:
            case Kind.FOR, ast.For(target, iterable):
                generators.append(ast.comprehension(target, iterable, [], 0))
                loop = node
            case Kind.TEST, test:
                truth = node.edge_if(False).target is loop
                generators[-1].ifs.append(test if truth else expressions.negation(test))
            case Kind.STATEMENT, ast.Assign([target], value):
                # Python turns a loop over one item into an assignment.
                generators.append(ast.comprehension(target, ast.List([value]), [], 0))
            case Kind.STATEMENT, ast.Expr(ast.Yield(value)):
                return [value], generators
            case Kind.ITEM, item:
                return item, generators
            case _:
                break
        node = node.edge_if(truth).target
    raise Unrecoverable("its bytecode is not that of any comprehension", node.origin.line)
