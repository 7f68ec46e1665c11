"""A graph of statements, and the rules that fold its tests into `and`, `or` and `if else`."""

from __future__ import annotations

import ast
from enum import Enum, auto
from typing import Any

from hotloop._functions.decompiler.expressions import both, either, negation, truth_of
from hotloop._functions.decompiler.instructions import Origin


class Kind(Enum):
    """The comments give a node's `tree`, and then where its edges lead."""

    START = auto()  # nothing; the first node
    STATEMENT = auto()  # a statement; the next node, unless it returns or raises
    TEST = auto()  # an expression; if true, and if false
    WHILE = auto()  # nothing; the first node of a loop that is no `for`, which leads back here
    FOR = auto()  # an `ast.For`; the body, and what follows the last item
    WITH = auto()  # an `ast.withitem`; the body, and what follows the statement
    TRY = auto()  # nothing; the body, and the first CLAUSE
    CLAUSE = auto()  # an `ast.ExceptHandler`; its body, and the next CLAUSE or RERAISE
    FINALLY = auto()  # nothing; the body, and the clause
    RERAISE = auto()  # nothing; none. It ends a `finally` clause, or a line of `except` clauses.
    ITEM = auto()  # what a comprehension adds; its innermost loop
    VALUE = (
        auto()
    )  # an expression; none. It stands for the top of the stack while tests are folded.


#: The statements around a node, outermost first. Each is a node, with the edge that enters it.
Nesting = tuple[tuple["Node", int], ...]


class Edge:
    __slots__ = ("source", "target")

    def __init__(self, source: Node) -> None:
        self.source = source
        #: A node, or None until that is made.
        self.target: Any = None

    def lead_to(self, target: Node | None) -> None:
        if self.target is not None:
            self.target.incoming.remove(self)
        self.target = target
        if target is not None:
            target.incoming.append(self)


class Node:
    __slots__ = ("edges", "incoming", "kept", "kind", "nesting", "origin", "tree")

    def __init__(self, kind: Kind, tree: Any, origin: Origin, nesting: Nesting, edges: int) -> None:
        self.kind, self.tree, self.origin, self.nesting = kind, tree, origin, nesting
        self.edges = [Edge(self) for _ in range(edges)]
        self.incoming: list[Edge] = []
        #: For a test that is an operand of `and` or `or`, the truth with which it is the result.
        self.kept: bool | None = None

    def successors(self) -> list[Node]:
        return [edge.target for edge in self.edges if edge.target is not None]

    def edge_if(self, truth: bool) -> Edge:
        return self.edges[not truth]

    def detach(self) -> None:
        for edge in self.edges:
            edge.lead_to(None)


def fold_tests(tests: list[Node]) -> None:
    """Fold these tests with what follows them, as far as possible. Later ones should come first.

    A test whose branches both end in values becomes a VALUE itself.
    """
    while [test for test in tests if test.kind is Kind.TEST and test.incoming and _fold(test)]:
        pass


def _fold(test: Node) -> bool:
    if test.kept is not None:
        return _fold_operand(test, test.kept)
    return _fold_choice(test) or _fold_condition(test, True) or _fold_condition(test, False)


def _only_after(test: Node, truth: bool) -> Any:
    """Return the test or value that this edge alone leads to, if there is one."""
    node = test.edge_if(truth).target
    if node is None or node is test or node.kind not in (Kind.TEST, Kind.VALUE):
        return None
    return node if len(node.incoming) == 1 and node.nesting == test.nesting else None


def _absorb(test: Node, tree: ast.expr, last: Node, *others: Node) -> bool:
    """Make `test` stand for itself and the nodes after it, and end as `last` does."""
    targets = [edge.target for edge in last.edges]
    for node in test, last, *others:
        node.detach()
    test.kind, test.tree, test.kept = last.kind, tree, last.kept
    test.edges = test.edges[: len(targets)]
    for edge, target in zip(test.edges, targets, strict=True):
        edge.lead_to(target)
    return True


def _is_linked(node: Node) -> bool:
    return all(edge.target is not None for edge in node.edges)


def _fold_operand(test: Node, truth: bool) -> bool:
    """`a or b` is a kept test of `a`, and then the value `b` or a kept test of it."""
    rest, result = _only_after(test, not truth), test.edge_if(truth).target
    if rest is None or result is None or not _is_linked(rest):
        return False
    if rest.kind is Kind.TEST and (rest.kept != truth or rest.edge_if(truth).target is not result):
        return False
    return _absorb(test, (either if truth else both)(test.tree, rest.tree), rest)


def _fold_condition(test: Node, truth: bool) -> bool:
    """Fold two tests in a row, if the second can go where the first otherwise goes."""
    second, shared = _only_after(test, truth), test.edge_if(not truth).target
    if second is None or second.kind is not Kind.TEST or shared is None or not _is_linked(second):
        return False
    for outcome, join in (False, both), (True, either):
        if second.edge_if(outcome).target is shared and second.kept != outcome:
            first = test.tree if truth != outcome else negation(test.tree)
            return _absorb(test, join(first, second.tree), second)
    return False


def _fold_choice(test: Node) -> bool:
    """Fold a test whose branches are two values, or two tests that go to the same places."""
    one, other = _only_after(test, True), _only_after(test, False)
    if one is None or other is None or not _is_linked(one) or not _is_linked(other):
        return False
    for kept, value in (one, other), (other, one):
        # Python does not test a constant that is an operand of `and` or `or`.
        if kept.kept is not None and value.kind is Kind.VALUE and truth_of(value.tree) == kept.kept:
            return _absorb(test, ast.IfExp(test.tree, one.tree, other.tree), kept, value)
    if (one.kind, one.kept) != (other.kind, other.kept):
        return False
    if one.successors() == other.successors():
        return _absorb(test, ast.IfExp(test.tree, one.tree, other.tree), one, other)
    if one.kept is None and one.successors() == other.successors()[::-1]:
        return _absorb(test, ast.IfExp(test.tree, one.tree, negation(other.tree)), one, other)
    return False
