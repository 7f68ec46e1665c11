"""Gives the tree of a whole function, lambda or comprehension."""

from __future__ import annotations

import ast
import keyword
from functools import partial
from types import CodeType
from typing import Any

from hotloop._functions.decompiler import copies, execution, normal_form, regions, structure
from hotloop._functions.decompiler.flow import Kind
from hotloop._functions.decompiler.instructions import (
    Instruction,
    Op,
    Scope,
    Unrecoverable,
    reachable,
)

#: Flags of code objects.
_HAS_REST, _HAS_KEYWORDS, _IS_GENERATOR, _IS_ASYNC = 0x04, 0x08, 0x20, 0x80 | 0x200

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


def outermost(code: CodeType, is_cautious: bool) -> ast.stmt:
    """The defaults of this function are not in its code, so its tree has none. `copies` says
    what `is_cautious` means."""
    tree = _definition(code, frozenset(), is_cautious)
    return tree if isinstance(tree, ast.stmt) else ast.Expr(tree, lineno=code.co_firstlineno)


def _definition(code: CodeType, enclosing: frozenset[str], is_cautious: bool) -> Any:
    """`enclosing` has the variables of the functions around this one."""
    if code.co_flags & _IS_ASYNC:
        raise Unrecoverable("it is asynchronous", code.co_firstlineno)
    is_lambda = code.co_name == "<lambda>"
    entry = copies.merge(normal_form.graph_of(code), is_lambda, is_cautious)
    declarations = _declarations(code, reachable(entry), enclosing)
    variables = enclosing.union(code.co_varnames, code.co_cellvars, code.co_freevars)
    define = partial(_definition, enclosing=variables, is_cautious=is_cautious)
    start = execution.run(regions.mark(entry), define)
    if code.co_name in _COMPREHENSIONS:
        first = start.successors()[0]
        if first.kind is not Kind.FOR:
            return first.tree.value
        (item,), generators = execution.clauses_of(first)
        return ast.GeneratorExp(item, generators)
    body = structure.statements(start)
    if is_lambda:
        return ast.Lambda(_parameters(code), _as_expression(body))
    if isinstance(body[-1], ast.Return) and body[-1].value is None:
        body.pop()
    is_name = code.co_name.isidentifier() and not keyword.iskeyword(code.co_name)
    tree: Any = ast.parse(f"def {code.co_name if is_name else '_'}(): pass").body[0]
    tree.args, tree.body = _parameters(code), [*declarations, *body] or [ast.Pass()]
    tree.lineno = code.co_firstlineno
    return tree


def _parameters(code: CodeType) -> ast.arguments:
    names = (ast.arg(name, None) for name in code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    named = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest, keywords = (
        next(names) if code.co_flags & it else None for it in (_HAS_REST, _HAS_KEYWORDS)
    )
    only, either = positional[: code.co_posonlyargcount], positional[code.co_posonlyargcount :]
    return ast.arguments(only, either, rest, named, [None] * len(named), keywords, [])


def _declarations(
    code: CodeType, instructions: list[Instruction], enclosing: frozenset[str]
) -> list[ast.stmt]:
    """Return what gives each variable its scope, and the function its kind."""
    read = {it.argument for it in instructions if it.op is Op.LOAD}
    written = {it.argument for it in instructions if it.op in (Op.STORE, Op.DELETE)}
    outer = written | {it for it in read if it.scope is Scope.GLOBAL and it.name in enclosing}
    lines = [
        f"{statement} {variable.name}"
        for scope, statement in [(Scope.GLOBAL, "global"), (Scope.FREE, "nonlocal")]
        for variable in outer
        if variable.scope is scope
    ]
    # Python drops code that cannot run, but not what that code has declared.
    given = {it.arg for it in ast.walk(_parameters(code)) if isinstance(it, ast.arg)}
    unbound = {it.name for it in read if it.scope is Scope.LOCAL}.union(code.co_cellvars)
    unbound -= given.union(it.name for it in written)
    lines += [f"if False: {name} = None" for name in unbound if name.isidentifier()]
    yields = any(it.op in (Op.YIELD, Op.YIELD_FROM) for it in instructions)
    if code.co_flags & _IS_GENERATOR and not yields:
        lines.append("if False: yield")
    module = ast.parse("\n".join(sorted(lines)))
    for node in ast.walk(module):
        node.lineno = code.co_firstlineno  # type: ignore[attr-defined]
    return module.body


def _as_expression(body: list[ast.stmt]) -> ast.expr:
    match body:
        case [ast.Return(value)]:
            return value or ast.Constant(None)
        case [ast.If(test, if_true, if_false), *rest]:
            return ast.IfExp(test, _as_expression(if_true), _as_expression(if_false or rest))
    raise Unrecoverable("its bytecode is not that of any lambda")
