"""Turns the bytecode of Python 3.11 to 3.15 into a graph of instructions.

This is the only stage that knows the versions. It splits superinstructions, gives one spelling to
what the versions spell differently, and drops what cannot matter to a function's behaviour.
"""

from __future__ import annotations

import ast
import dis
import sys
from itertools import pairwise
from types import CodeType
from typing import Any

from hotloop._functions.decompiler.instructions import (
    FunctionPart,
    Instruction,
    Op,
    Origin,
    Scope,
    Variable,
)

_Steps = list[tuple[Op, Any]]

_VERSION = sys.version_info[:2]
_ITERATOR_SLOTS = 2 if _VERSION >= (3, 15) else 1
_EXIT_SLOTS = 2 if _VERSION >= (3, 14) else 1
#: How many instructions at the target of FOR_ITER only remove the iterator.
_END_FOR_LENGTH = {(3, 11): 0, (3, 12): 1}.get(_VERSION, 2)
#: The flag of SET_FUNCTION_ATTRIBUTE for the function that evaluates annotations on demand.
_ANNOTATE = 16

_JUMPS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_IGNORED = {
    *("NOP", "RESUME", "EXTENDED_ARG", "NOT_TAKEN", "PRECALL", "MAKE_CELL", "COPY_FREE_VARS"),
    # What follows each of these implies it.
    *("TO_BOOL", "GET_ITER", "GET_YIELD_FROM_ITER", "END_SEND", "KW_NAMES"),
}
_ENDS = {Op.RETURN, Op.RAISE, Op.RERAISE, Op.UNKNOWN}

#: The instructions whose argument plays no part. An intrinsic is under its own name.
_FIXED: dict[str, _Steps] = {
    "POP_TOP": [(Op.POP, None)],
    "POP_ITER": [(Op.POP, None)] * _ITERATOR_SLOTS,
    "PUSH_NULL": [(Op.NULL, None)],
    "RETURN_GENERATOR": [(Op.CONSTANT, None)],
    "RETURN_VALUE": [(Op.RETURN, None)],
    "UNARY_NOT": [(Op.NOT, None)],
    "UNARY_NEGATIVE": [(Op.UNARY, ast.USub)],
    "UNARY_INVERT": [(Op.UNARY, ast.Invert)],
    "UNARY_POSITIVE": [(Op.UNARY, ast.UAdd)],
    "BINARY_SUBSCR": [(Op.LOAD_ITEM, 1)],
    "BINARY_SLICE": [(Op.LOAD_ITEM, 2)],
    "STORE_SUBSCR": [(Op.STORE_ITEM, 1)],
    "STORE_SLICE": [(Op.STORE_ITEM, 2)],
    "DELETE_SUBSCR": [(Op.DELETE_ITEM, 1)],
    "LIST_EXTEND": [(Op.EXTEND, False)],
    "SET_UPDATE": [(Op.EXTEND, False)],
    "DICT_UPDATE": [(Op.EXTEND, False)],
    "DICT_MERGE": [(Op.EXTEND, True)],
    "LIST_TO_TUPLE": [(Op.TO_TUPLE, None)],
    "FORMAT_SIMPLE": [(Op.FORMAT, False)],
    "FORMAT_WITH_SPEC": [(Op.FORMAT, True)],
    "YIELD_VALUE": [(Op.YIELD, None)],
    "LOAD_ASSERTION_ERROR": [(Op.ASSERTION, None)],
    "BEFORE_WITH": [(Op.WITH, _EXIT_SLOTS)],
    "PUSH_EXC_INFO": [(Op.CATCH, None)],
    "CHECK_EXC_MATCH": [(Op.MATCH, None)],
    "POP_EXCEPT": [(Op.END_CATCH, None)],
    "WITH_EXCEPT_START": [(Op.EXIT_WITH, None)],
}
_INTRINSICS = {5: "UNARY_POSITIVE", 6: "LIST_TO_TUPLE"}

#: Those that hand on the value of their argument.
_PLAIN = {
    "COPY": Op.COPY,
    "SWAP": Op.SWAP,
    "LOAD_CONST": Op.CONSTANT,
    "LOAD_SMALL_INT": Op.CONSTANT,
    "STORE_ATTR": Op.STORE_ATTRIBUTE,
    "DELETE_ATTR": Op.DELETE_ATTRIBUTE,
    "BUILD_CONST_KEY_MAP": Op.BUILD_KEYED,
    "RAISE_VARARGS": Op.RAISE,
    "RERAISE": Op.RERAISE,
}

#: The ops of those that name variables, one for each name.
_VARIABLES = {
    **dict.fromkeys(["LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW"], (Op.LOAD,)),
    **dict.fromkeys(["LOAD_DEREF", "LOAD_CLOSURE", "LOAD_GLOBAL"], (Op.LOAD,)),
    **dict.fromkeys(["STORE_FAST", "STORE_DEREF", "STORE_GLOBAL"], (Op.STORE,)),
    **dict.fromkeys(["DELETE_FAST", "DELETE_DEREF", "DELETE_GLOBAL"], (Op.DELETE,)),
    "LOAD_FAST_AND_CLEAR": (Op.SAVE,),
    "LOAD_FAST_LOAD_FAST": (Op.LOAD, Op.LOAD),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": (Op.LOAD, Op.LOAD),
    "STORE_FAST_LOAD_FAST": (Op.STORE, Op.LOAD),
    "STORE_FAST_STORE_FAST": (Op.STORE, Op.STORE),
}

_DISPLAYS = {
    "BUILD_TUPLE": ast.Tuple,
    "BUILD_LIST": ast.List,
    "BUILD_SET": ast.Set,
    "BUILD_SLICE": ast.Slice,
    "BUILD_STRING": ast.JoinedStr,
}
_OPERATORS = {
    **{"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "//": ast.FloorDiv, "%": ast.Mod},
    **{"**": ast.Pow, "@": ast.MatMult, "<<": ast.LShift, ">>": ast.RShift},
    **{"&": ast.BitAnd, "|": ast.BitOr, "^": ast.BitXor},
}
_COMPARISONS = {
    **{"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE},
    **{"==": ast.Eq, "!=": ast.NotEq},
}
_CONVERSIONS = " sra"

#: What the user wrote, for instructions that compiled code has no use for.
_REFUSED = {
    "IMPORT_NAME": "an import into a global or a nonlocal name",
    "LOAD_BUILD_CLASS": "a class",
    "LOAD_SUPER_ATTR": "super()",
    "CHECK_EG_MATCH": "except*",
    **dict.fromkeys(["MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"], "a match statement"),
    **dict.fromkeys(["BUILD_INTERPOLATION", "BUILD_TEMPLATE"], "a t-string"),
}

#: How a `with` statement starts from 3.14 on.
_WITH = ["COPY", "LOAD_SPECIAL", "SWAP", "SWAP", "LOAD_SPECIAL", "CALL"]
#: From 3.14 on, this tests whether `all`, `tuple` or the like is the builtin, to inline its call.
_IS_BUILTIN = ["COPY", "LOAD_COMMON_CONSTANT", "IS_OP", "POP_JUMP_IF_FALSE"]


def read(code: CodeType) -> Instruction:
    """Return the first instruction. A jump is a NOP whose `next` is the jump's target."""
    return _Reader(code).graph()


class _Reader:
    def __init__(self, code: CodeType) -> None:
        self._code, self._raw = code, list(dis.get_instructions(code))
        self._indices = {raw.offset: index for index, raw in enumerate(self._raw)}
        #: The first instruction that each one of the bytecode becomes.
        self._heads: list[Instruction] = []
        line = code.co_firstlineno
        for raw in self._raw:
            line = (raw.positions and raw.positions.lineno) or line
            self._heads.append(Instruction(Op.NOP, None, Origin(line, raw.offset, raw.positions)))

    def graph(self) -> Instruction:
        self._set_handlers()
        for index in range(len(self._raw)):
            self._translate(index)
        return self._heads[0]

    def _set_handlers(self) -> None:
        handlers: dict[int, int | None] = {}
        for entry in dis.Bytecode(self._code).exception_entries:  # type: ignore[attr-defined]
            for offset in range(entry.start, entry.end, 2):
                if offset in self._indices:
                    handlers[self._indices[offset]] = self._indices[entry.target]
        for index, (raw, head) in enumerate(zip(self._raw, self._heads, strict=True)):
            # Python leaves a test out of the table if it has reversed or threaded its jump.
            is_test = raw.opname.startswith(("POP_JUMP", "TO_BOOL")) or (raw.opname, raw.arg) == (
                "COPY",
                1,
            )
            if is_test and index not in handlers:
                before = index - 1 - (self._raw[index - 1].opname == "EXTENDED_ARG")
                handlers[index] = handlers.get(before)
            handler = handlers.get(index)
            for _ in self._raw:
                if handler is None or not self._is_implied(handler):
                    break
                handler = handlers.get(handler)
            head.handler = None if handler is None else self._heads[handler]

    def _is_implied(self, handler: int) -> bool:
        """Whether it is the handler of a generator, a `yield from` or an inlined comprehension."""
        return self._raw[handler].opname in ("CALL_INTRINSIC_1", "CLEANUP_THROW", "SWAP", "POP_TOP")

    def _starts(self, index: int, names: list[str]) -> int | None:
        """Return the index of the last of these instructions, if they start at `index`."""
        for name in names:
            while index < len(self._raw) and self._raw[index].opname == "EXTENDED_ARG":
                index += 1
            if index == len(self._raw) or self._raw[index].opname != name:
                return None
            index += 1
        return index - 1

    def _target(self, index: int, skipped: int = 0) -> Instruction:
        return self._heads[self._indices[self._raw[index].argval] + skipped]

    def _translate(self, index: int) -> None:
        raw, head = self._raw[index], self._heads[index]
        name = raw.opname.replace("_FORWARD_IF", "_IF").replace("_BACKWARD_IF", "_IF")
        following = self._heads[index + 1] if index + 1 < len(self._heads) else None
        if name in _JUMPS:
            head.next = self._target(index)
        elif name.startswith("POP_JUMP_IF_"):
            edges = [following, self._target(index)]
            if name in ("POP_JUMP_IF_TRUE", "POP_JUMP_IF_NONE"):
                edges.reverse()
            is_none: _Steps = [(Op.CONSTANT, None), (Op.COMPARE, ast.Is)]
            _fill(head, [*(is_none if name.endswith("NONE") else []), (Op.BRANCH, None)], *edges)
        elif name in ("JUMP_IF_TRUE_OR_POP", "JUMP_IF_FALSE_OR_POP"):
            head.become(Op.KEEP, "TRUE" in name, following, self._target(index))
        elif name == "FOR_ITER":
            end = head.sibling(Op.END_FOR, None, self._target(index, _END_FOR_LENGTH))
            head.become(Op.FOR, _ITERATOR_SLOTS, following, end)
        elif name == "SEND":
            _fill(head, [(Op.POP, None), (Op.YIELD_FROM, None)], self._target(index))
        elif name == "COPY" and (last := self._starts(index, _WITH)):
            head.become(Op.WITH, _EXIT_SLOTS, self._heads[last + 1])
        elif name == "COPY" and (last := self._builtin_test(index)):
            head.next = self._target(last)
        elif name == "IMPORT_NAME" and (found := self._import(index)):
            head.become(Op.IMPORT, (raw.argval, *found[1:]), self._heads[found[0] + 1])
        elif last := self._annotator(index):
            _fill(head, [(Op.POP, None)] if raw.argval.co_freevars else [], self._heads[last + 1])
        else:
            _fill(head, self._steps(index), following)
            # If a tool has put all on one line, this can join two statements across a `try`.
            is_joined = _VARIABLES.get(name, ())[1:] == (Op.LOAD,)
            if is_joined and self._raw[index + 1].opname not in ("RETURN_VALUE", "SWAP"):
                head.next.handler = self._heads[index + 1].handler

    def _builtin_test(self, index: int) -> int | None:
        last = self._starts(index, _IS_BUILTIN)
        return last if last and callable(_common_constant(self._raw[index + 1])) else None

    def _import(self, index: int) -> tuple[int, tuple[str, ...], bool] | None:
        """Return the end of the import that starts here, the local names that it binds, and whether
        those are attributes of the module."""
        names: list[str] = []
        has_attributes = False
        for at in range(index + 1, len(self._raw)):
            raw = self._raw[at]
            is_local = raw.argval not in self._code.co_freevars
            if raw.opname in ("STORE_FAST", "STORE_DEREF") and is_local:
                names.append(raw.argval)
            elif raw.opname not in ("IMPORT_FROM", "SWAP", "POP_TOP", "EXTENDED_ARG"):
                break
            has_attributes |= raw.opname == "IMPORT_FROM"
            if names and (raw.opname == "POP_TOP" or not has_attributes):
                return at, tuple(names), has_attributes
        return None

    def _annotator(self, index: int) -> int | None:
        """Return the end of the instructions that make an `__annotate__` function from its code,
        if they start here. They are left out, and the tuple of its closure is popped."""
        raw = self._raw[index]
        is_code = isinstance(raw.argval, CodeType) and _VERSION >= (3, 14)
        if is_code and raw.argval.co_name == "__annotate__":
            closure = ["SET_FUNCTION_ATTRIBUTE"] if raw.argval.co_freevars else []
            return self._starts(index, ["LOAD_CONST", "MAKE_FUNCTION", *closure])
        return None

    def _steps(self, index: int) -> _Steps:
        raw = self._raw[index]
        name, number, value = raw.opname, raw.arg or 0, raw.argval
        if name == "CALL_INTRINSIC_1":
            name = _INTRINSICS.get(number, name)
        if name in _IGNORED:
            return []
        if name in _FIXED:
            return _FIXED[name]
        if name in _PLAIN:
            return [(_PLAIN[name], value)]
        if name in _DISPLAYS:
            return [(Op.BUILD, (_DISPLAYS[name], number))]
        if name in _VARIABLES:
            return self._variable_steps(raw)
        match name:
            case "RETURN_CONST":
                return [(Op.CONSTANT, value), (Op.RETURN, None)]
            case "LOAD_COMMON_CONSTANT":
                value = _common_constant(raw)
                return [(Op.ASSERTION, None) if value is AssertionError else (Op.CONSTANT, value)]
            case "LOAD_ATTR" | "LOAD_METHOD":
                is_method = name == "LOAD_METHOD" or (_VERSION >= (3, 12) and number & 1)
                return [(Op.LOAD_ATTRIBUTE, value), *([(Op.NULL, None)] if is_method else [])]
            case "BINARY_OP" if raw.argrepr == "[]":
                return [(Op.LOAD_ITEM, 1)]
            case "BINARY_OP":
                symbol = raw.argrepr.removesuffix("=")
                return [(Op.BINARY if symbol == raw.argrepr else Op.IN_PLACE, _OPERATORS[symbol])]
            case "COMPARE_OP":
                return [(Op.COMPARE, _COMPARISONS[value])]
            case "IS_OP":
                return [(Op.COMPARE, ast.IsNot if number else ast.Is)]
            case "CONTAINS_OP":
                return [(Op.COMPARE, ast.NotIn if number else ast.In)]
            case "BUILD_MAP":
                return [(Op.BUILD, (ast.Dict, 2 * number))]
            case "LIST_APPEND" | "SET_ADD" | "MAP_ADD":
                return [(Op.ADD, (number, 2 if name == "MAP_ADD" else 1))]
            case "UNPACK_SEQUENCE":
                return [(Op.UNPACK, (number, None))]
            case "UNPACK_EX":
                after, before = divmod(number, 256)
                return [(Op.UNPACK, (before + 1 + after, before))]
            case "CONVERT_VALUE":
                return [(Op.CONVERT, _CONVERSIONS[number])]
            case "FORMAT_VALUE":
                return _format_steps(_CONVERSIONS[number & 3].strip(), bool(number & 4))
            case "CALL" | "CALL_KW":
                names = self._keyword_names(index)
                return [*names, (Op.CALL, (number, bool(names) or name == "CALL_KW"))]
            case "CALL_FUNCTION_EX":
                return [(Op.CALL_STARRED, _VERSION >= (3, 14) or bool(number & 1))]
            case "MAKE_FUNCTION":
                parts = [part for part in reversed(FunctionPart) if number & part.value]
                return [(Op.FUNCTION, None), *((Op.SET_PART, part) for part in parts)]
            case "SET_FUNCTION_ATTRIBUTE":
                return [] if number == _ANNOTATE else [(Op.SET_PART, FunctionPart(number))]
        return [(Op.UNKNOWN, _REFUSED.get(name, f"the instruction {name}"))]

    def _variable_steps(self, raw: dis.Instruction) -> _Steps:
        steps: _Steps = []
        names = raw.argval if isinstance(raw.argval, tuple) else [raw.argval]
        for op, name in zip(_VARIABLES[raw.opname], names, strict=True):
            is_free = raw.opname.endswith("_DEREF") and name in self._code.co_freevars
            scope = Scope.FREE if is_free else Scope.LOCAL
            steps.append((op, Variable(Scope.GLOBAL if "GLOBAL" in raw.opname else scope, name)))
        if raw.opname == "LOAD_GLOBAL" and (raw.arg or 0) & 1:
            steps.insert(1 if _VERSION >= (3, 13) else 0, (Op.NULL, None))
        return steps

    def _keyword_names(self, call: int) -> _Steps:
        """Before 3.13, an instruction before the call names its keywords."""
        for index in range(call - 1, -1, -1):
            raw = self._raw[index]
            if raw.opname == "KW_NAMES":
                return [(Op.CONSTANT, self._code.co_consts[raw.arg or 0])]
            if raw.opname not in ("PRECALL", "EXTENDED_ARG"):
                break
        return []


def _common_constant(raw: dis.Instruction) -> Any:
    return dis._common_constants[raw.arg]  # type: ignore[attr-defined]


def _format_steps(conversion: str, has_specification: bool) -> _Steps:
    """Before 3.13, one instruction converts and formats, when the specification is above."""
    swap: _Steps = [(Op.SWAP, 2)] if has_specification else []
    convert: _Steps = [*swap, (Op.CONVERT, conversion), *swap] if conversion else []
    return [*convert, (Op.FORMAT, has_specification)]


def _fill(head: Instruction, steps: _Steps, next: Any, target: Any = None) -> None:
    """Make `head` the first of a line of instructions, whose last has these edges."""
    line = [head, *(head.sibling(op, argument, None) for op, argument in steps[1:])]
    if steps:
        head.op, head.argument = steps[0]
    for earlier, later in pairwise(line):
        earlier.next = later
    if line[-1].op not in _ENDS:
        line[-1].next, line[-1].target = next, target
