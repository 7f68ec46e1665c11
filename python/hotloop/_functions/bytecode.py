"""Checks that the text of a function compiles to a given code object.

Only the function is compiled, since a large file takes far longer. Its bytecode depends on a few
things around it, which are put back: the variables of enclosing functions, the class that mangles
its private names, the names that its module imports, `-O`, and pytest's rewriting of `assert`.
"""

from __future__ import annotations
import __future__

import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

#: The name under which text is compiled again. Python has given its warnings once already.
#: It is short, since the filter that silences them compiles it as a pattern.
_FILE = "<hotloop>"

#: Flags of code objects. The second are those for `*args`, `**kwargs`, generators and coroutines.
_IS_FUNCTION, _KINDS_OF_CALL = 0x01, 0x04 | 0x08 | 0x20 | 0x80 | 0x200
_FUTURE = __future__.annotations.compiler_flag

#: The global under which pytest's rewritten code finds the module that rewrote it.
_REWRITER = "@pytest_ar"


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yield the code, and that of all the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def class_of(code: CodeType) -> str | None:
    """Return the name of the innermost class around the code."""
    scopes = pairwise(code.co_qualname.split("."))
    classes = [name for name, inner in scopes if name.isidentifier() and inner != "<locals>"]
    return classes[-1] if classes else None


def mangled(code: CodeType, name: str) -> str:
    """Return what a name in the code's text becomes: `__x` in the class `C` is `_C__x`."""
    if name.startswith("__") and not name.endswith("__") and (owner := class_of(code)):
        return f"_{owner.lstrip('_')}{name}" if owner.strip("_") else name
    return name


def has_rewritten_asserts(code: CodeType) -> bool:
    return any(_REWRITER in inner.co_names for inner in nested(code))


def optimization_level(function: FunctionType, text: str, indent: str, file: str) -> int | None:
    """Return the level of `-O` at which `text` gives the function's code, or None if at none.

    `indent` stands before the text's first line, and `file` is the whole text around it.
    """
    code, namespace = function.__code__, function.__globals__
    expected, (body, depth) = _essence(code), _in_its_scopes(code, text, indent)
    warnings.filterwarnings("ignore", module=_FILE)
    for imported in _possible_imports(code, namespace, file):
        module = f"import {', '.join(imported)}\n{body}" if imported else f"\n{body}"
        module = "\n" * (code.co_firstlineno - 2 - depth) + module
        for level in sorted(range(3), key=lambda level: level != sys.flags.optimize):
            try:
                twin = _compile(module, code, namespace, level)
            except (SyntaxError, ValueError):
                return None
            if _essence(_innermost(twin, depth)) == expected:
                return level
    return None


def _in_its_scopes(code: CodeType, text: str, indent: str) -> tuple[str, int]:
    """Return a statement that defines the function, and the number of scopes around it there."""
    headers = []
    if owner := class_of(code):
        headers.append(f"class {owner}:")
    if variables := [name for name in code.co_freevars if name != "__class__"]:
        headers.append(f"def _({', '.join(variables)}):")
    depth = len(headers)
    if text.startswith("lambda"):
        text, indent = f"({text})", " " * depth
    elif indent and not headers:
        headers.append("if 1:")
    # The body keeps its indentation, which a string in it may depend on.
    lines = [indent[:level] + header for level, header in enumerate(headers)]
    return "\n".join([*lines, indent + text, ""]), depth


def _possible_imports(
    code: CodeType, namespace: dict[str, Any], file: str
) -> Iterator[Iterable[str]]:
    """`a.b()` has other bytecode if the module imports `a`. The cheap guesses come first."""
    names = {name for inner in nested(code) for name in inner.co_names if name.isidentifier()}
    yield [name for name in names if type(namespace.get(name)) is ModuleType]
    # A notebook compiles each statement of a cell on its own.
    yield []
    yield _imports(file)


@lru_cache(maxsize=16)
def _imports(file: str) -> list[str]:
    import symtable

    try:
        symbols = symtable.symtable(file, _FILE, "exec").get_symbols()
    except (SyntaxError, ValueError):
        return []
    return [symbol.get_name() for symbol in symbols if symbol.is_imported()]


def _compile(module: str, like: CodeType, namespace: dict[str, Any], level: int) -> CodeType:
    source: Any = module
    if has_rewritten_asserts(like) and _REWRITER in namespace:
        import ast

        source, config = (
            ast.parse(module, _FILE),
            getattr(namespace.get("__loader__"), "config", None),
        )
        namespace[_REWRITER].rewrite_asserts(source, module.encode(), like.co_filename, config)
    flags = like.co_flags & _FUTURE
    code: CodeType = compile(source, _FILE, "exec", flags, dont_inherit=True, optimize=level)
    return code


def _innermost(code: CodeType, depth: int) -> CodeType:
    """A function's code comes after that of the lambdas among its decorators and defaults."""
    code = [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]
    if code.co_name.startswith("<generic parameters"):
        return _innermost(code, depth)
    return _innermost(code, depth - 1) if depth else code


def _essence(value: Any) -> Any:
    """Return what decides the behaviour of a constant or of code, without names and positions."""
    if isinstance(value, tuple | frozenset):
        return type(value)(map(_essence, value))
    if not isinstance(value, CodeType):
        # Equality would confuse 0.0 with -0.0, and tell NaN from NaN.
        return type(value), repr(value) if isinstance(value, float | complex | slice) else value
    if not value.co_flags & _IS_FUNCTION:
        # The body of a class holds its position, and the compiler refuses it anyway.
        return None
    return (
        (value.co_code, value.co_exceptiontable, value.co_flags & _KINDS_OF_CALL),
        (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount),
        (value.co_names, value.co_varnames, value.co_cellvars, value.co_freevars),
        _essence(value.co_consts),
    )
