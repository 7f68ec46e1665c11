"""The instructions of a stack machine that is the same for every version of Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

_Node = TypeVar("_Node")


class Unrecoverable(Exception):
    """The code cannot be turned into text. The reason completes "because ..."."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


class Op(Enum):
    """The comments give the argument, and then what is taken from the stack."""

    # The stack
    NOP = auto()
    POP = auto()
    COPY = auto()  # depth
    SWAP = auto()  # depth
    NULL = auto()  # pushes the empty slot of a call
    # Variables
    CONSTANT = auto()  # value
    LOAD = auto()  # Variable
    STORE = auto()  # Variable
    DELETE = auto()  # Variable
    SAVE = auto()  # Variable, which a comprehension hides until it is stored again
    IMPORT = auto()  # the module, the names that it binds, and whether it takes attributes for them
    # Attributes and items
    LOAD_ATTRIBUTE = auto()  # name
    STORE_ATTRIBUTE = auto()  # name
    DELETE_ATTRIBUTE = auto()  # name
    LOAD_ITEM = auto()  # 1 for an index, or 2 for the bounds of a slice
    STORE_ITEM = auto()  # the same
    DELETE_ITEM = auto()  # the same
    UNPACK = auto()  # the number of targets, and the position of the starred one or None
    # Operators, whose arguments are classes of `ast`
    NOT = auto()
    UNARY = auto()
    BINARY = auto()
    IN_PLACE = auto()
    COMPARE = auto()
    CHAIN = auto()  # a comparison that keeps its right operand, and goes to `target` if false
    # Displays
    BUILD = auto()  # the class of `ast`, and the number of operands
    BUILD_KEYED = auto()  # the number of values, above which is the tuple of keys
    ADD = auto()  # the depth of the display, and 1 for an item or 2 for a key and a value
    EXTEND = auto()  # whether a repeated key is an error, as among a call's keywords
    TO_TUPLE = auto()
    CONVERT = auto()  # the letter after `!` in an f-string
    FORMAT = auto()  # whether there is a format specification
    # Functions
    CALL = auto()  # the number of arguments, and whether a tuple of keywords is above them
    CALL_STARRED = auto()  # whether the keywords have a slot
    FUNCTION = auto()
    SET_PART = auto()  # FunctionPart
    YIELD = auto()
    YIELD_FROM = auto()
    # Control
    BRANCH = auto()  # pops, and goes to `next` if true and to `target` if false
    KEEP = auto()  # a truth. A value that has it goes to `target`; any other is popped.
    FOR = auto()  # the slots that its iterator takes. `target` is its END_FOR.
    END_FOR = auto()
    RETURN = auto()
    RAISE = auto()  # the number of operands
    ASSERTION = auto()  # pushes the class that `assert` raises
    # Exceptions
    WITH = auto()  # the slots that its exit takes. `regions` points `target` after the statement.
    CATCH = auto()  # starts a handler
    MATCH = auto()
    END_CATCH = auto()
    EXIT_WITH = auto()  # calls `__exit__` for an exception
    RERAISE = auto()  # 0 at the end of a `finally` clause, or of the last `except` clause
    # Only `regions` makes these. `target` is the handler.
    TRY = auto()
    FINALLY = auto()
    LEAVE = auto()
    UNKNOWN = auto()  # what the user wrote, in words


#: These cannot raise, so their handler does not matter.
SILENT = frozenset(
    [Op.NOP, Op.POP, Op.COPY, Op.SWAP, Op.NULL, Op.CONSTANT, Op.STORE, Op.RETURN, Op.END_FOR]
)


class Scope(Enum):
    LOCAL = auto()
    FREE = auto()
    GLOBAL = auto()


class Variable(NamedTuple):
    scope: Scope
    name: str


class FunctionPart(Enum):
    """The values are CPython's flags."""

    DEFAULTS = 1
    KEYWORD_DEFAULTS = 2
    ANNOTATIONS = 4
    CLOSURE = 8


class Origin(NamedTuple):
    """Where an instruction comes from. Tuples that come later in the source compare as greater."""

    line: int
    offset: int
    #: Its lines and columns, which the copies that Python makes of it share.
    span: Any


class Instruction:
    __slots__ = ("argument", "handler", "next", "op", "origin", "target")

    def __init__(self, op: Op, argument: Any, origin: Origin) -> None:
        self.op, self.argument, self.origin = op, argument, origin
        #: Each is an instruction, or None if the op has no such edge.
        self.next: Any = None
        self.target: Any = None
        self.handler: Any = None

    def become(self, op: Op, argument: Any, next: Any, target: Any = None) -> None:
        self.op, self.argument, self.next, self.target = op, argument, next, target

    def sibling(self, op: Op, argument: Any, next: Any, target: Any = None) -> Instruction:
        """Return a new instruction with this one's origin and handler."""
        made = Instruction(op, argument, self.origin)
        made.next, made.target, made.handler = next, target, self.handler
        return made

    def edges(self) -> list[Instruction]:
        return [it for it in (self.next, self.target, self.handler) if it is not None]

    def after(self, *pattern: Op | tuple[Op, Any]) -> Any:
        """Return what follows the pattern if it starts here, and else None. An item of the pattern
        is an op, or an op with its argument."""
        at: Any = self
        for wanted in pattern:
            if at is None or wanted not in (at.op, (at.op, at.argument)):
                return None
            at = at.next
        return at


def reverse_postorder(entry: _Node, edges: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """Return the nodes that `entry` reaches, so that only the edges that close loops go backwards.
    What an earlier edge of a node leads to comes before what only a later one leads to."""

    def backwards(node: _Node) -> Iterator[_Node]:
        return reversed(list(edges(node)))

    order, seen, path = [], {entry}, [(entry, backwards(entry))]
    while path:
        for node in path[-1][1]:
            if node not in seen:
                seen.add(node)
                path.append((node, backwards(node)))
                break
        else:
            order.append(path.pop()[0])
    return order[::-1]


def reachable(entry: Instruction) -> list[Instruction]:
    return reverse_postorder(entry, Instruction.edges)


def key_of(value: Any) -> Any:
    """Return what tells an argument from all others. Equality confuses 1 with 1.0, 0.0 with -0.0,
    and NaN with nothing."""
    if type(value) in (tuple, frozenset):
        return type(value)(map(key_of, value))
    return type(value), repr(value) if isinstance(value, float | complex | slice) else value
