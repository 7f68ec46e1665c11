"""Builds the trees of expressions from their operands."""

from __future__ import annotations

import ast
import math
from typing import Any

from hotloop._functions.decompiler.instructions import Unrecoverable, key_of

_OPPOSITES: dict[type, type] = {
    **{ast.Is: ast.IsNot, ast.IsNot: ast.Is},
    **{ast.In: ast.NotIn, ast.NotIn: ast.In},
}

#: Python builds a list or a set of this many constants or more from one constant.
_FOLDED_DISPLAY = 3
#: A call or a display with more operands than this gathers them as they come.
_MOST_ON_STACK = 30


def constant(value: Any) -> Any:
    """Return an expression that Python folds to this constant."""
    if type(value) is tuple:
        return ast.Tuple([constant(item) for item in value])
    if type(value) is frozenset:
        return ast.Set([constant(item) for item in value])
    if type(value) is slice:
        step = [] if value.step is None else [value.step]
        return slice_of(*map(constant, (value.start, value.stop, *step)))
    if type(value) is complex:
        return _complex(value)
    if type(value) is float and math.isnan(value):
        nan = ast.BinOp(ast.Constant(math.inf), ast.Sub(), ast.Constant(math.inf))
        has_its_sign = math.copysign(1, value) == math.copysign(1, math.inf - math.inf)
        return nan if has_its_sign else ast.UnaryOp(ast.USub(), nan)
    if type(value) in (int, float) and (value < 0 or repr(value) == "-0.0"):
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    if value is None or value is Ellipsis or type(value) in (bool, int, float, str, bytes):
        return ast.Constant(value)
    raise Unrecoverable(f"it has a constant of type {type(value).__name__!r}")


def _complex(value: complex) -> ast.expr:
    """A literal is imaginary and positive. The signs of zeros depend on how the rest is written."""
    real, imaginary = value.real, complex(0, abs(value.imag))
    literal = ast.Constant(imaginary)
    spellings: list[tuple[complex, ast.expr]] = [
        (imaginary, literal),
        (-imaginary, ast.UnaryOp(ast.USub(), literal)),
        (real + imaginary, ast.BinOp(constant(real), ast.Add(), literal)),
        (real - imaginary, ast.BinOp(constant(real), ast.Sub(), literal)),
        (
            -(-real + imaginary),
            ast.UnaryOp(ast.USub(), ast.BinOp(constant(-real), ast.Add(), literal)),
        ),
    ]
    for folded, tree in spellings:
        if key_of(folded) == key_of(value):
            return tree
    raise Unrecoverable(f"it has the constant {value}")


def is_constant(tree: Any) -> bool:
    match tree:
        case ast.Tuple(items) | ast.Set(items):
            return all(map(is_constant, items))
        case ast.UnaryOp(_, operand):
            return is_constant(operand)
        case ast.BinOp(left, _, right):
            return is_constant(left) and is_constant(right)
    return isinstance(tree, ast.Constant)


def truth_of(tree: Any) -> bool | None:
    """Return the truth of a literal, and None for anything else."""
    if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
        return truth_of(tree.operand)
    return bool(tree.value) if isinstance(tree, ast.Constant) else None


def is_none(tree: Any) -> bool:
    return isinstance(tree, ast.Constant) and tree.value is None


def slice_of(*bounds: Any) -> ast.Slice:
    """A step that is None is written out, since the bytecode then has three operands."""
    lower, upper, *step = bounds
    return ast.Slice(*(None if is_none(it) else it for it in (lower, upper)), *step or [None])


def display(kind: Any, operands: list[Any]) -> Any:
    if kind is ast.Slice:
        return slice_of(*operands)
    if kind is ast.Dict:
        return ast.Dict(operands[::2], operands[1::2])
    if kind is ast.JoinedStr:
        return ast.JoinedStr([part for operand in operands for part in _parts_of_text(operand)])
    return kind(operands)


def _parts_of_text(text: Any) -> list[ast.expr]:
    return text.values if isinstance(text, ast.JoinedStr) else [text]


def formatted(value: Any, specification: Any = None) -> ast.JoinedStr:
    """Return the f-string of one value, which is a `FormattedValue` if it has been converted."""
    is_converted = isinstance(value, ast.FormattedValue)
    value, conversion = (value.value, value.conversion) if is_converted else (value, -1)
    specification = specification and ast.JoinedStr(_parts_of_text(specification))
    return ast.JoinedStr([ast.FormattedValue(value, conversion, specification)])


def with_item(whole: Any, *item: Any) -> Any:
    """Return a display with one more item, or one more key and value."""
    if isinstance(whole, ast.Dict):
        return ast.Dict([*whole.keys, item[0]], [*whole.values, item[1]])
    return type(whole)([*whole.elts, *item])


def extended(whole: Any, more: Any, is_keywords: bool) -> Any:
    """Return a display with all the items of another expression."""
    if isinstance(whole, ast.Dict):
        # After `**`, and in a long display, Python builds a run of items and merges that.
        may_follow = whole.keys[-1:] == [None] or 2 * len(whole.keys) > _MOST_ON_STACK
        is_run = may_follow and isinstance(more, ast.Dict) and more.keys and None not in more.keys
        if is_run and (not is_keywords or all(map(_is_keyword, more.keys))):
            return ast.Dict([*whole.keys, *more.keys], [*whole.values, *more.values])
        return with_item(whole, None, more)
    is_folded = isinstance(more, ast.Tuple | ast.Set) and is_constant(more)
    if is_folded and not whole.elts and len(more.elts) >= _FOLDED_DISPLAY:
        return type(whole)(more.elts)
    return with_item(whole, ast.Starred(more))


def _is_keyword(key: Any) -> bool:
    return isinstance(key, ast.Constant) and isinstance(key.value, str) and key.value.isidentifier()


def call(function: Any, arguments: list[Any], names: list[str]) -> ast.Call:
    split = len(arguments) - len(names)
    return ast.Call(function, arguments[:split], list(map(ast.keyword, names, arguments[split:])))


def starred_call(function: Any, positional: Any, keywords: Any) -> ast.Call:
    """`positional` is the expression of all positional arguments, and `keywords` a dict or None."""
    entries = zip(keywords.keys, keywords.values, strict=True) if keywords else ()
    named = [ast.keyword(key and key.value, value) for key, value in entries]
    items = positional.elts if isinstance(positional, ast.Tuple) else None
    # With no star anywhere, the call would have been a plain one.
    has_star = any(it.arg is None for it in named) or any(
        isinstance(it, ast.Starred) for it in items or ()
    )
    if items is None or not (has_star or len(items) + 2 * len(named) > _MOST_ON_STACK):
        items = [ast.Starred(positional)]
    return ast.Call(function, items, named)


def logical_not(tree: Any) -> ast.expr:
    """Return `not tree`, as a value."""
    if isinstance(tree, ast.Compare) and len(tree.ops) == 1 and type(tree.ops[0]) in _OPPOSITES:
        return ast.Compare(tree.left, [_OPPOSITES[type(tree.ops[0])]()], tree.comparators)
    return ast.UnaryOp(ast.Not(), tree)


def negation(test: Any) -> Any:
    """Return a test with the opposite truth, and with few uses of `not`."""
    if _is_negated(test) and isinstance(test, ast.UnaryOp):
        return test.operand
    if isinstance(test, ast.BoolOp) and any(map(_is_negated, test.values)):
        op = ast.And() if isinstance(test.op, ast.Or) else ast.Or()
        return ast.BoolOp(op, list(map(negation, test.values)))
    return logical_not(test)


def _is_negated(test: Any) -> bool:
    return isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)


def both(left: Any, right: Any) -> ast.expr:
    return _joined(ast.And, left, right)


def either(left: Any, right: Any) -> ast.expr:
    return _joined(ast.Or, left, right)


def _joined(op: type[ast.boolop], *operands: Any) -> ast.expr:
    values: list[ast.expr] = []
    for it in operands:
        values += it.values if isinstance(it, ast.BoolOp) and isinstance(it.op, op) else [it]
    return ast.BoolOp(op(), values)
