"""What each instruction that has one successor does to a path."""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import CodeType
from typing import Any

from hotloop._functions.decompiler import expressions
from hotloop._functions.decompiler.flow import Kind
from hotloop._functions.decompiler.instructions import FunctionPart, Instruction, Op, Unrecoverable
from hotloop._functions.decompiler.paths import Hole, Marker, Path, Pending, unfilled


def evaluate(path: Path, it: Instruction, define: Callable[[CodeType], ast.AST]) -> None:
    """`define` gives the tree of an inner function or a comprehension from its code."""
    stack, argument = path.stack, it.argument
    match it.op:
        case Op.NOP:
            pass
        case Op.POP | Op.END_CATCH:
            _pop(path)
        case Op.COPY:
            stack.append(Marker.COPY if argument == 1 else stack[-argument])
        case Op.SWAP:
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        case Op.NULL:
            stack.append(Marker.NULL)
        case Op.SAVE:
            stack.append(Marker.SAVED)
        case Op.CONSTANT if isinstance(argument, CodeType):
            stack.append(argument)
        case Op.LOAD | Op.LOAD_ATTRIBUTE | Op.LOAD_ITEM:
            path.push(_place(path, it))
        case Op.STORE | Op.STORE_ATTRIBUTE | Op.STORE_ITEM:
            path.store(_place(path, it))
        case Op.DELETE | Op.DELETE_ATTRIBUTE | Op.DELETE_ITEM:
            path.emit(Kind.STATEMENT, ast.Delete([_place(path, it)]))
        case Op.IMPORT:
            path.emit(Kind.STATEMENT, _import(path, *argument))
        case Op.UNPACK:
            targets, holes = unfilled(*argument)
            path.store(targets)
            stack += reversed(holes)
        case Op.IN_PLACE:
            place, value = path.pop_many(2)
            stack.append(Pending(ast.AugAssign(place, argument(), value)))
        case Op.CHAIN:
            stack.append(Pending(_comparison(path, argument)))
        case Op.ADD if argument[0] > 1:
            path.emit(Kind.ITEM, path.pop_many(argument[1]))
        case Op.CALL:
            _call(path, *argument)
        case Op.FUNCTION:
            _push_function(path, define(stack.pop()))
        case Op.SET_PART:
            function = stack.pop()
            _set_part(getattr(function, "tree", function), argument, path.pop())
            stack.append(function)
        case Op.ASSERTION:
            stack.append(Pending(ast.Assert(ast.Constant(False), None)))
        case Op.CATCH:
            stack += Marker.FRAME, Marker.EXCEPTION
        case Op.MATCH:
            stack.append(Pending(ast.ExceptHandler(path.pop(), None, [])))
        case Op.LEAVE:
            path.leave()
        case _:
            path.push(_expression(path, it))


def _expression(path: Path, it: Instruction) -> Any:
    argument = it.argument
    match it.op:
        case Op.CONSTANT:
            return expressions.constant(argument)
        case Op.NOT:
            return expressions.logical_not(path.pop())
        case Op.UNARY:
            return ast.UnaryOp(argument(), path.pop())
        case Op.BINARY:
            left, right = path.pop_many(2)
            return ast.BinOp(left, argument(), right)
        case Op.COMPARE:
            return _comparison(path, argument)
        case Op.BUILD:
            return expressions.display(argument[0], path.pop_many(argument[1]))
        case Op.BUILD_KEYED:
            return ast.Dict(path.pop().elts, path.pop_many(argument))
        case Op.ADD:
            return expressions.with_item(*path.pop_many(1 + argument[1]))
        case Op.EXTEND:
            whole, more = path.pop_many(2)
            return expressions.extended(whole, more, argument)
        case Op.TO_TUPLE:
            return ast.Tuple(path.pop().elts)
        case Op.CONVERT:
            return ast.FormattedValue(path.pop(), ord(argument), None)
        case Op.FORMAT:
            return expressions.formatted(*path.pop_many(1 + argument))
        case Op.CALL_STARRED:
            function, positional, *keywords = _without_nulls(path, 3 + argument)
            return expressions.starred_call(function, positional, keywords[0] if keywords else None)
        case Op.YIELD:
            return ast.Yield(path.pop())
        case Op.YIELD_FROM:
            return ast.YieldFrom(path.pop())
    raise Unrecoverable("its bytecode is not that of any expression", it.origin.line)


def _place(path: Path, it: Instruction) -> ast.expr:
    if it.op in (Op.LOAD, Op.STORE, Op.DELETE):
        return ast.Name(it.argument.name)
    if isinstance(it.argument, str):
        return ast.Attribute(path.pop(), it.argument)
    whole, *index = path.pop_many(1 + it.argument)
    return ast.Subscript(whole, index[0] if it.argument == 1 else expressions.slice_of(*index))


def _import(path: Path, module: str, bound: tuple[str, ...], has_attributes: bool) -> ast.stmt:
    level, wanted = path.pop_many(2)
    if isinstance(wanted, ast.Tuple):
        names: list[Any] = wanted.elts
        aliases = [ast.alias(it.value, name) for it, name in zip(names, bound, strict=True)]
        return ast.ImportFrom(module or None, aliases, level.value)
    is_renamed = has_attributes or bound[0] != module.partition(".")[0]
    return ast.Import([ast.alias(module, bound[0] if is_renamed else None)])


def _pop(path: Path) -> None:
    top = path.stack[-1]
    is_value = isinstance(top, ast.expr)
    if isinstance(top, Hole) or (is_value and path.operands()[1:]):
        path.store(None)
        return
    path.stack.pop()
    if is_value:
        path.emit(Kind.STATEMENT, ast.Expr(top))
    elif top is Marker.FRAME:
        path.leave()
    elif top is Marker.EXCEPTION:
        path.emit(Kind.CLAUSE, ast.ExceptHandler(None, None, []))


def _comparison(path: Path, op: Any) -> ast.Compare:
    right = path.pop()
    if isinstance(path.stack[-1], Pending):
        chain = path.stack.pop().tree
        return ast.Compare(chain.left, [*chain.ops, op()], [*chain.comparators, right])
    return ast.Compare(path.pop(), [op()], [right])


def _without_nulls(path: Path, number: int) -> list[Any]:
    slots = path.stack[-number:]
    del path.stack[-number:]
    return [slot for slot in slots if slot is not Marker.NULL]


def _call(path: Path, number: int, has_keywords: bool) -> None:
    """The calls that Python adds itself have an argument where the others have an empty slot."""
    names = [name.value for name in path.pop().elts] if has_keywords else []
    function, *arguments = _without_nulls(path, number + 2)
    if function is Marker.EXIT:
        path.leave()
        path.stack.append(Marker.PADDING)
    elif isinstance(function, Pending) and isinstance(function.tree, ast.Assert):
        path.stack.append(Pending(ast.Assert(function.tree.test, arguments[0])))
    elif isinstance(function, Pending):
        function.tree.generators[0].iter = arguments[0]
        path.push(function.tree)
    elif arguments and isinstance(arguments[0], Pending):
        arguments[0].tree.decorator_list.insert(0, function)
        path.stack.append(arguments[0])
    else:
        path.push(expressions.call(function, arguments, names))


def _push_function(path: Path, tree: ast.AST) -> None:
    """A `def` waits for its store, and a comprehension for the call that gives its iterable."""
    if isinstance(tree, ast.Lambda):
        path.push(tree)
    else:
        path.stack.append(Pending(tree))


def _set_part(function: Any, part: FunctionPart, value: Any) -> None:
    if part is FunctionPart.DEFAULTS:
        function.args.defaults = value.elts
    elif part is FunctionPart.KEYWORD_DEFAULTS:
        given = {key.value: it for key, it in zip(value.keys, value.values, strict=True)}
        function.args.kw_defaults = [given.get(it.arg) for it in function.args.kwonlyargs]
    elif part is FunctionPart.ANNOTATIONS:
        given = {key.value: it for key, it in zip(value.elts[::2], value.elts[1::2], strict=True)}
        function.returns = given.get("return")
        for parameter in ast.iter_child_nodes(function.args):
            if isinstance(parameter, ast.arg):
                parameter.annotation = given.get(parameter.arg)
