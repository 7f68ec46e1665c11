"""One way through the code so far, with a stack that holds trees in place of values."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import count
from typing import Any

from hotloop._functions.decompiler.flow import Edge, Kind, Nesting, Node, fold_tests
from hotloop._functions.decompiler.instructions import Origin, Unrecoverable

_TICKS = count()


class Marker(Enum):
    """Slots of the stack that stand for no expression."""

    NULL = auto()
    #: The state of a statement, such as a loop's iterator. Popping it leaves the statement.
    FRAME = auto()
    #: The same for a `with`, which is left by calling it.
    EXIT = auto()
    #: A further slot of such a state, or a result that is ignored.
    PADDING = auto()
    #: The value that a variable had before a comprehension.
    SAVED = auto()
    #: The value below, once more.
    COPY = auto()
    #: The operand of `and` or `or` that the path has just tested.
    KEPT = auto()
    EXCEPTION = auto()


@dataclass(eq=False)
class Hole:
    """A value whose statement is known, and whose target is the next thing stored to."""

    #: It takes the target, or None if the value is popped.
    fill: Callable[[Any], None]


@dataclass(eq=False)
class Pending:
    """A tree that is not whole yet, such as an augmented assignment before its store."""

    tree: Any


class Path:
    def __init__(self, edges: list[Edge], stack: list[Any], nesting: Nesting, origin: Origin):
        #: The edges that will lead to its next node.
        self.edges = edges
        self.stack, self.nesting = stack, nesting
        #: That of the instruction which is running.
        self.origin = origin

    def fork(self, edge: Edge, *more: Any, enters: bool = False) -> Path:
        """Return the path along an edge of the latest node, which may enter that statement."""
        entered = ((edge.source, edge.source.edges.index(edge)),) if enters else ()
        return Path([edge], [*self.stack, *more], self.nesting + entered, self.origin)

    def lead_to(self, node: Node) -> None:
        for edge in self.edges:
            edge.lead_to(node)

    def emit(self, kind: Kind, tree: Any = None, edges: int = 1) -> Node:
        node = Node(kind, tree, self.origin, self.nesting, edges)
        self.lead_to(node)
        self.edges = node.edges[:1]
        return node

    def leave(self) -> None:
        """Leave the innermost statement, unless a value is on its way out to be returned: then the
        `return` belongs where the value was computed."""
        if not any(isinstance(it, ast.expr) or it is Marker.KEPT for it in self.stack):
            self.nesting = self.nesting[:-1]

    def push(self, tree: Any) -> None:
        """Push an expression that has just been evaluated."""
        tree.lineno, tree.tick = self.origin.line, next(_TICKS)
        self.stack.append(tree)

    def pop(self) -> Any:
        """Pop an expression."""
        tree = self.stack.pop()
        tree = self.stack[-1] if tree is Marker.COPY else tree
        if not isinstance(tree, ast.expr):
            raise Unrecoverable("its bytecode is not that of any expression", self.origin.line)
        return tree

    def pop_many(self, number: int) -> list[Any]:
        return [self.pop() for _ in range(number)][::-1]

    def operands(self) -> list[int]:
        """Return the positions of the expressions that the present statement has evaluated."""
        positions = []
        for position in reversed(range(len(self.stack))):
            if isinstance(self.stack[position], ast.expr):
                positions.append(position)
            elif self.stack[position] is not Marker.SAVED:
                break
        return positions

    def store(self, target: Any) -> None:
        """Assign the top of the stack."""
        if isinstance(self.stack[-1], ast.expr) and len(self.operands()) > 1:
            self._assign_together()
        value = self.stack.pop()
        if isinstance(value, Hole):
            value.fill(target)
        elif value is Marker.COPY:
            self.push(ast.NamedExpr(target, self.pop()))
        elif isinstance(value, Pending):
            self.emit(Kind.STATEMENT, value.tree)
        elif value is not Marker.SAVED:
            self._assign(target, value)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        """`a = b = v` is compiled as `b = (a := v)` would be, whatever the targets."""
        targets = [target]
        while isinstance(value, ast.NamedExpr):
            targets.insert(0, value.target)
            value = value.value
        self.emit(Kind.STATEMENT, ast.Assign(targets, value, lineno=self.origin.line))

    def _assign_together(self) -> None:
        """`a, b = x, y` makes no tuple, and may store in any order."""
        positions = sorted(self.operands(), key=lambda position: self.stack[position].tick)
        targets, holes = unfilled(len(positions))
        self._assign(targets, ast.Tuple([self.stack[position] for position in positions]))
        for position, hole in zip(positions, holes, strict=True):
            self.stack[position] = hole


def unfilled(number: int, star: int | None = None) -> tuple[ast.Tuple, list[Hole]]:
    """Return a tuple of targets, and the holes that fill it."""
    targets, given = ast.Tuple([]), dict[int, Any]()

    def fill(position: int, target: Any) -> None:
        given[position] = target
        # Python pops in place of a store that the next one overwrites.
        if len(given) == number:
            for at in reversed(range(number)):
                given[at] = given[at] or given[at + 1]
                targets.elts.insert(0, ast.Starred(given[at]) if at == star else given[at])

    return targets, [Hole(partial(fill, position)) for position in range(number)]


def join(paths: list[Path]) -> list[Path]:
    """Return as few paths as possible for these, which have come to one instruction.

    Paths with the same stack are one. Those that differ only in their top come from an `and`, an
    `or` or an `if else`. Any others go on separately.
    """
    if len(paths) == 1:
        return paths
    by_stack: dict[Any, Path] = {}
    for path in paths:
        first = by_stack.setdefault((path.nesting, *map(id, path.stack)), path)
        if first is not path:
            first.edges += path.edges
    by_base: dict[Any, list[Path]] = {}
    for key, path in by_stack.items():
        has_value = path.stack and (
            isinstance(path.stack[-1], ast.expr) or path.stack[-1] is Marker.KEPT
        )
        by_base.setdefault((key[:-1] if has_value else path), []).append(path)
    return [it for same in by_base.values() for it in (_fold(same) if same[1:] else same)]


def _fold(paths: list[Path]) -> list[Path]:
    base, nesting, origin = paths[0].stack[:-1], paths[0].nesting, paths[0].origin
    result, ends = Node(Kind.START, Marker.KEPT, origin, nesting, 0), []
    for path in paths:
        if path.stack[-1] is Marker.KEPT:
            path.lead_to(result)
        else:
            ends.append(path.emit(Kind.VALUE, path.stack[-1], edges=0))
    tests = _tests_before([result, *ends])
    fold_tests(tests)
    folded = []
    for node in result, *ends, *(test for test in tests if test.kind is Kind.VALUE):
        if edges := list(node.incoming):
            for edge in edges:
                edge.lead_to(None)
            folded.append(path := Path(edges, base.copy(), nesting, node.origin))
            if node in tests:
                path.push(node.tree)
            else:
                path.stack.append(node.tree)
    return folded


def _tests_before(ends: list[Node]) -> list[Node]:
    """Return the tests from which only tests lead to these nodes, nearest first."""
    found, seen = list(ends), set(ends)
    for node in found:
        for source in (edge.source for edge in node.incoming):
            if source.kind is Kind.TEST and source not in seen:
                seen.add(source)
                found.append(source)
    return found[len(ends) :]
