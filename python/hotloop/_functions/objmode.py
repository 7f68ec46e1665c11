"""`objmode`: a block of a compiled function that the interpreter runs.

The compiler finds which variables go in and out. `function_of` makes a function of the block:

    with objmode(y="float64"):      =>      def f(x):
        y = slow(x)                             y = slow(x)
                                                return (y,)
"""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, Self

from hotloop import types

if TYPE_CHECKING:
    from hotloop._functions.snapshots import Snapshot


class _ObjectMode:
    """Makes the interpreter run a `with` block of a compiled function.

    The keywords give the type of each variable that the block assigns and that is used after it.

    >>> @njit
    ... def stamped(x):
    ...     with objmode(now="float64"):
    ...         now = time.time()
    ...     return x, now
    """

    __name__ = "objmode"

    def __call__(self, **outputs: Any) -> Self:
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def __reduce__(self) -> str:
        return "objmode"


objmode = _ObjectMode()


def function_of(
    globals_: Snapshot,
    statement: tuple[str, str, int],
    inputs: tuple[tuple[str, bool], ...],
    outputs: tuple[tuple[str, types.Type], ...],
) -> Callable[..., tuple[Any, ...]]:
    """Return the function for a `with` statement, given its text, its indentation and its line.

    Beside each input is whether it may have no value. It then comes in a tuple, or as None.
    """
    key = statement, inputs, outputs
    if key not in globals_.blocks:
        body = _compile(globals_.function, statement, inputs, [name for name, _ in outputs])
        wanted = [described for _, described in outputs]
        globals_.blocks[key] = lambda *values: tuple(map(_converted, body(*values), wanted))
    function: Callable[..., tuple[Any, ...]] = globals_.blocks[key]
    return function


def _compile(
    outer: FunctionType,
    statement: tuple[str, str, int],
    inputs: tuple[tuple[str, bool], ...],
    outputs: list[str],
) -> FunctionType:
    """As in Numba, the block reads the function's globals and closure variables when it runs."""
    import ast

    (text, indent, line), cells = statement, outer.__code__.co_freevars
    lines = [f"def _({', '.join(cells)}):", f" def _({', '.join(name for name, _ in inputs)}):"]
    for name in (name for name, may_be_unbound in inputs if may_be_unbound):
        lines += [f"  if {name} is None: del {name}", f"  else: {name} = {name}[0]"]
    lines.append(f"  return ({''.join(name + ', ' for name in outputs)})")
    tree: Any = ast.parse("\n".join(lines))
    for node in ast.walk(tree):
        vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    block: Any = ast.parse(f"if 1:\n{indent}{text}")
    tree.body[0].body[0].body[-1:-1] = ast.increment_lineno(block, line - 2).body[0].body[0].body
    code = _inner(_inner(compile(tree, outer.__code__.co_filename, "exec", dont_inherit=True)))
    closure = tuple((outer.__closure__ or ())[cells.index(name)] for name in code.co_freevars)
    code = code.replace(co_name=outer.__name__, co_qualname=outer.__qualname__)
    return FunctionType(code, outer.__globals__, closure=closure)


def _inner(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def _converted(value: Any, wanted: types.Type) -> Any:
    """Convert a number as Numba does, by Python's `int`, `float` and so on."""
    if isinstance(wanted, types.Optional) and value is not None:
        return _converted(value, wanted.type)
    if isinstance(wanted, types.BaseAnonymousTuple) and len(value) == len(wanted):
        return tuple(map(_converted, value, wanted.types))
    if isinstance(wanted, types.Array) and wanted.mutable:
        # Libraries hand out read-only arrays, and a type such as "float64[:]" is writable.
        is_read_only = not getattr(getattr(value, "flags", None), "writeable", True)
        return value.copy("K") if is_read_only else value
    return _NUMBERS.get(type(wanted), lambda same: same)(value)


_NUMBERS: dict[type, Callable[[Any], Any]] = {
    types.Boolean: bool,
    types.Integer: int,
    types.Float: float,
    types.Complex: complex,
}


def copy_back(copies: list[tuple[Any, Any]]) -> None:
    """Write what a block has changed in the copies that it got of arrays with no owner."""
    changes = [
        (original, copy, original.view(raw) != copy.view(raw))
        for original, copy in copies
        for raw in [f"V{copy.itemsize}"]
    ]
    for original, copy, is_changed in changes:
        original[is_changed] = copy[is_changed]
