"""Nests a graph of statements as `if`, `while`, `for`, `try` and `with`.

Each node knows the `for`, `try` and `with` statements around it, so those are seen from outside as
single nodes with several exits. What is left to find is where the branches of an `if` meet, and
where `break` leaves a `while`. If no statement can say a jump, the code at its target is repeated.
"""

from __future__ import annotations

import ast
import heapq
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from hotloop._functions.decompiler.expressions import is_constant, negation
from hotloop._functions.decompiler.flow import Kind, Nesting, Node
from hotloop._functions.decompiler.instructions import Unrecoverable, reverse_postorder

#: How many times longer than the graph repetition may make the statements.
_MAX_GROWTH = 20

#: The edges of each kind of node that enter its statement.
_BLOCKS = {Kind.FOR: [0], Kind.WITH: [0], Kind.TRY: [0, 1], Kind.FINALLY: [0, 1]}

_Block = list[ast.stmt]


class _Place(NamedTuple):
    """Where a block stands, and the nodes that it can go to without holding them."""

    nesting: Nesting = ()
    #: What the block's end leads to.
    after: Node | None = None
    continue_to: Node | None = None
    break_to: Node | None = None

    def inside(self, statement: Node, block: int, after: Node | None) -> _Place:
        return self._replace(nesting=(*self.nesting, (statement, block)), after=after)

    def holds(self, node: Node) -> bool:
        is_target = node in (self.after, self.continue_to, self.break_to)
        return not is_target and node.nesting == self.nesting


def statements(start: Node) -> _Block:
    return _Writer(_Graph(start)).block(start.successors()[0], _Place())[0]


def _is_plain_return(node: Node) -> bool:
    """Python leaves the statements around such a `return` first, so it can stand in any of them."""
    tree = node.tree
    return isinstance(tree, ast.Return) and (tree.value is None or is_constant(tree.value))


def _tangled(node: Node) -> Unrecoverable:
    return Unrecoverable("its jumps are not those of any statement", node.origin.line)


class _Graph:
    """Answers questions about the shape of the graph."""

    def __init__(self, start: Node) -> None:
        self.order = reverse_postorder(start, Node.successors)
        self._ranks = {node: rank for rank, node in enumerate(self.order)}
        #: For each block of a statement, the nodes outside it that it leads to.
        self._exits: dict[tuple[Node, int], dict[Node, None]] = defaultdict(dict)
        for node in self.order:
            for number, target in enumerate(node.successors()):
                entered = [(node, number)] if number in _BLOCKS.get(node.kind, ()) else []
                for block in *node.nesting, *entered:
                    if block not in target.nesting and target is not block[0]:
                        self._exits[block][target] = None

    def exits(self, statement: Node, block: int) -> list[Node]:
        return list(self._exits[statement, block])

    def _following(self, node: Node) -> list[Node]:
        """Return where control can go after a whole statement."""
        blocks = _BLOCKS.get(node.kind, [])
        exits = [it for block in blocks for it in self._exits[node, block]]
        return [*exits, *node.successors()[len(blocks) :]]

    def _ahead(self, node: Node, place: _Place) -> list[Node]:
        """The same, without going round a loop that lies in the block."""
        rank = self._ranks[node]
        return [it for it in self._following(node) if self._ranks[it] > rank or not place.holds(it)]

    def meeting(self, test: Node, place: _Place) -> Node | None:
        """Return the first node of the block that both branches of a test can reach."""
        sides: dict[Node, int] = {}
        queue: list[int] = []
        waiting = [0, 0, 0, 0]

        def visit(node: Node, side: int) -> None:
            if place.holds(node):
                if node not in sides:
                    heapq.heappush(queue, self._ranks[node])
                waiting[sides.get(node, 0)] -= 1
                sides[node] = sides.get(node, 0) | side
                waiting[sides[node]] += 1

        for side, node in enumerate(test.successors(), 1):
            visit(node, side)
        while waiting[3] or (waiting[1] and waiting[2]):
            node = self.order[heapq.heappop(queue)]
            if sides[node] == 3:
                return node
            waiting[sides[node]] -= 1
            for following in self._ahead(node, place):
                visit(following, sides[node])
        return None

    def cycle(self, head: Node) -> set[Node]:
        """Return the nodes of a `while` loop from which it can go round again."""
        rank = self._ranks[head]
        pending = [edge.source for edge in head.incoming if self._ranks[edge.source] >= rank]
        members = {head}
        while pending:
            if (node := pending.pop()) not in members:
                members.add(node)
                pending += [edge.source for edge in node.incoming]
        return members

    def ways_out(self, cycle: set[Node], place: _Place) -> list[tuple[Node, Node]]:
        """Return the statements of a loop that leave it, each with where it goes."""
        own = sorted(
            (it for it in cycle if it.nesting == place.nesting), key=self._ranks.__getitem__
        )
        return [(node, to) for node in own for to in self._following(node) if to not in cycle]

    def bottleneck(self, starts: list[Node], place: _Place) -> Node | None:
        """Return the first node on all paths from `starts` out of the block, if there is one.

        Paths that return or raise need not pass it. If all do, the last one written is the way out.
        """
        ahead, pending = {}, list(starts)
        while pending:
            if (node := pending.pop()) not in ahead:
                ahead[node] = self._ahead(node, place) if place.holds(node) else []
                pending += ahead[node]
        ends = [node for node in ahead if not ahead[node]]
        live = {it for it in ends if not place.holds(it) and not _is_plain_return(it)}
        live = live or set(sorted(ends, key=lambda node: node.origin[:2])[-1:])
        for node in sorted(ahead, key=self._ranks.__getitem__, reverse=True):
            if not live.isdisjoint(ahead[node]):
                live.add(node)
        front = live.intersection(starts)
        while len(front) > 1:
            if not (inner := [node for node in front if ahead[node]]):
                return None
            front.remove(node := min(inner, key=self._ranks.__getitem__))
            front |= live.intersection(ahead[node])
        return front.pop() if front else None


class _Writer:
    """The methods for statements append to a block, and return the node that comes next."""

    def __init__(self, graph: _Graph) -> None:
        self._graph, self._budget = graph, _MAX_GROWTH * len(graph.order)

    def block(self, node: Node | None, place: _Place) -> tuple[_Block, bool]:
        """Return the statements from a node on, and whether control can reach their end."""
        block: _Block = []
        while node is not None and node is not place.after:
            self._budget -= 1
            if node is place.continue_to or node is place.break_to:
                block.append(ast.Continue() if node is place.continue_to else ast.Break())
                return block, False
            if self._budget < 0 or not (node.nesting == place.nesting or _is_plain_return(node)):
                raise _tangled(node)
            first, line = len(block), node.origin.line
            node = self._statement(node, place, block)
            block[first].lineno = line
        return block, node is not None

    def _body(self, node: Node, place: _Place) -> _Block:
        return self.block(node, place)[0] or [ast.Pass()]

    def _statement(self, node: Node, place: _Place, block: _Block) -> Node | None:
        match node.kind:
            case Kind.STATEMENT:
                block.append(node.tree)
                return next(iter(node.successors()), None)
            case Kind.TEST:
                return self._if(node, place, block)
            case Kind.WHILE:
                return self._while(node, place, block)
            case Kind.FOR:
                return self._for(node, place, block)
            case Kind.WITH:
                return self._with(node, place, block)
            case Kind.TRY:
                return self._try(node, place, block)
            case Kind.FINALLY:
                return self._finally(node, place, block)
        raise _tangled(node)

    def _if(self, node: Node, place: _Place, block: _Block) -> Node | None:
        meeting = self._graph.meeting(node, place)
        inner = place._replace(after=meeting or place.after)

        def precedence(branch: Node) -> Any:
            is_jump = not inner.holds(branch) or isinstance(branch.tree, ast.Assert)
            return branch is inner.after, not is_jump, branch.origin[:2]

        first, second = sorted(node.successors(), key=precedence)
        test = node.tree if first is node.edge_if(True).target else negation(node.tree)
        body, goes_on = self.block(first, inner)
        match body:
            case [ast.Assert(ast.Constant(False), message)]:
                block.append(ast.Assert(negation(test), message))
            case _ if not goes_on:
                block.append(ast.If(test, body, []))
            case _:
                block.append(ast.If(test, body or [ast.Pass()], self.block(second, inner)[0]))
                return inner.after
        return second

    def _while(self, head: Node, place: _Place, block: _Block) -> Node | None:
        graph, first = self._graph, head.successors()[0]
        cycle = graph.cycle(head)
        ways_out = graph.ways_out(cycle, place)
        exits = [to for _, to in ways_out]
        # The loop around may have taken a `raise` in this one for its own way out.
        after = graph.bottleneck(exits, place) or graph.bottleneck(
            exits, place._replace(break_to=None)
        )
        test: Any = ast.Constant(True)
        otherwise = after
        if first.kind is Kind.TEST and first in cycle and not cycle.issuperset(first.successors()):
            truth = first.edge_if(True).target in cycle
            test = first.tree if truth else negation(first.tree)
            # Only an `else` clause can jump to several places in the loops around.
            breaks = [to for source, to in ways_out if source is not first]
            first, otherwise = first.edge_if(truth).target, first.edge_if(not truth).target
            after = after or graph.bottleneck(breaks, place) or otherwise
        body = self._body(first, _Place(place.nesting, head, head, after))
        block.append(ast.While(test, body, self.block(otherwise, place._replace(after=after))[0]))
        return after

    def _for(self, loop: Node, place: _Place, block: _Block) -> Node | None:
        first, otherwise = loop.successors()
        after = _needed(self._graph.exits(loop, 0), _Place()) or otherwise
        body = self._body(first, _Place((*place.nesting, (loop, 0)), loop, loop, after))
        orelse = self.block(otherwise, place._replace(after=after))[0]
        block.append(ast.For(loop.tree.target, loop.tree.iter, body, orelse))
        return after

    def _with(self, node: Node, place: _Place, block: _Block) -> Node | None:
        first, after = node.successors()
        after = _needed(self._graph.exits(node, 0), place) or after
        block.append(ast.With([node.tree], self._body(first, place.inside(node, 0, after))))
        return after

    def _try(self, node: Node, place: _Place, block: _Block) -> Node | None:
        first, clause = node.successors()
        from_body, from_clauses = self._graph.exits(node, 0), self._graph.exits(node, 1)
        otherwise = _needed(from_body, place)
        after = _needed(from_clauses, place) or otherwise
        after = after or _preferred(from_body + from_clauses, place)
        body, handlers = self._body(first, place.inside(node, 0, otherwise or after)), []
        while clause.kind is Kind.CLAUSE:
            first, *others = clause.successors()
            handler = self._body(first, place.inside(node, 1, after))
            handlers.append(ast.ExceptHandler(clause.tree.type, clause.tree.name, handler))
            clause = others[0] if others else node
        orelse = self.block(otherwise, place._replace(after=after))[0]
        block.append(ast.Try(body, handlers, orelse, []))
        return after

    def _finally(self, node: Node, place: _Place, block: _Block) -> Node | None:
        first, cleanup = node.successors()
        exits = self._graph.exits(node, 0)
        after = _needed(exits, place) or _preferred(exits, place)
        inside = place.inside(node, 1, None)
        ends = (it for it in self._graph.order if it.kind is Kind.RERAISE)
        end = next((it for it in ends if it.nesting == inside.nesting), None)
        body = self._body(first, place.inside(node, 0, after))
        block.append(ast.Try(body, [], [], self._body(cleanup, inside._replace(after=end))))
        return after


def _needed(exits: Iterable[Node], place: _Place) -> Node | None:
    """Return the exit of a block that no `break`, `continue` or `return` in it can stand for."""
    jumps = place.continue_to, place.break_to
    return next((it for it in exits if it not in jumps and not _is_plain_return(it)), None)


def _preferred(exits: list[Node], place: _Place) -> Node | None:
    """Return the exit that reads best as the end of a statement, where any would do."""
    if place.after in exits:
        return place.after
    return max(filter(place.holds, exits), key=lambda node: node.origin[:2], default=None)
