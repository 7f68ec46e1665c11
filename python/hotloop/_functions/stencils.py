"""`stencil`: a kernel that is applied around each element of an array."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import update_wrapper
from typing import Any, overload

from hotloop._functions.definition import Definition
from hotloop._functions.dispatcher import Dispatcher
from hotloop._functions.locks import cached
from hotloop.errors import NumbaValueError

Function = Callable[..., Any]

_OPTIONS = frozenset(["cval", "neighborhood", "standard_indexing"])


class Stencil:
    """A kernel with its options. Python and compiled functions can both call it."""

    def __init__(self, definition: Definition, options: dict[str, Any]) -> None:
        update_wrapper(self, definition.function)
        self._definition, self.options = definition, options
        self.neighborhood = options.get("neighborhood")
        pairs = None if self.neighborhood is None else tuple(map(_pair, self.neighborhood))
        standard = options.get("standard_indexing", ())
        names = (standard,) if isinstance(standard, str) else tuple(standard)
        definition.stencil = pairs, options.get("cval"), names

    @cached
    def _compiled(self) -> Dispatcher:
        def apply(*args: Any, out: Any = None) -> Any:
            return self(*args, out=out)

        definition = Definition(apply)
        definition.is_library = True
        return Dispatcher(definition)

    def __call__(self, *args: Any, out: Any = None) -> Any:
        return self._compiled(*args, out=out)

    def __repr__(self) -> str:
        return f"<hotloop stencil {self._definition.function.__qualname__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        from hotloop._functions import pickling

        return pickling.importable_name(self) or (Stencil, (self._definition, self.options))


def _pair(bounds: Any) -> tuple[Any, ...]:
    if not isinstance(bounds, Iterable) or len(pair := tuple(bounds)) != 2:
        raise NumbaValueError("a neighborhood has a pair for each axis, as in ((-1, 1),)")
    return pair


@overload
def stencil(func_or_mode: str = "constant", **options: Any) -> Callable[[Function], Stencil]: ...
@overload
def stencil(func_or_mode: Function, **options: Any) -> Stencil: ...
def stencil(func_or_mode: Any = "constant", **options: Any) -> Any:
    """Make a function of arrays from a kernel whose indices are offsets from each element.

    The border, where the kernel would reach outside, is `cval` or zero. If an offset is not a
    constant, `neighborhood` gives the least and the greatest for each axis. `standard_indexing`
    names the parameters that are indexed as usual.

    >>> @stencil
    ... def smooth(a):
    ...     return (a[-1] + a[0] + a[1]) / 3
    """
    if unknown := options.keys() - _OPTIONS:
        raise NumbaValueError(f"unknown stencil option {min(unknown)!r}")
    if not isinstance(func_or_mode, str):
        return Stencil(Definition(func_or_mode), options)
    if func_or_mode != "constant":
        raise NumbaValueError(f"the only mode of a stencil is 'constant', not {func_or_mode!r}")
    return lambda function: Stencil(Definition(function), options)
