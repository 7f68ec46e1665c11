"""Functions that are compiled for the values of some arguments. `infer/literals.rs` finds which."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any

from hotloop._functions import source, types
from hotloop._functions.definition import Definition
from hotloop._functions.dispatcher import Dispatcher
from hotloop._functions.markers import literally
from hotloop.errors import ForceLiteralArg

if TYPE_CHECKING:
    import inspect


def for_values(
    dispatcher: Dispatcher, values: tuple[Any, ...], keywords: tuple[str, ...] | None
) -> Dispatcher:
    """Return the copy of a function that is compiled for a call. The last values have keywords."""
    import numpy as np

    definition, count = dispatcher._definition, len(values) - len(keywords or ())
    names = definition.parameters.names[: min(count, definition.parameters.positional)]
    given = definition.defaults | dict(zip(names, values, strict=False))
    given |= zip(keywords or (), values[count:], strict=True)
    needed = {name: given[name] for name in definition.needed_literals}
    # Another call may pass a value of a type that has no literals.
    kinds = str, int, np.integer, np.bool_
    literals = {name: value for name, value in needed.items() if isinstance(value, kinds)}
    key = tuple((name, type(value), value) for name, value in literals.items())
    if key not in definition.by_value:
        copy = Definition(definition.function, (), definition.options)
        copy.snapshots, copy.literals = definition.snapshots, {**definition.literals, **literals}
        definition.by_value.setdefault(key, Dispatcher(copy))
    found: Dispatcher = definition.by_value[key]
    return found.optimize() if dispatcher._is_optimized else found


def values_by_parameter(
    function: FunctionType, positional: Iterable[types.Type], named: Mapping[str, types.Type]
) -> dict[str, Any]:
    """Return the value of each parameter that gets an argument of a literal type."""
    code = function.__code__
    given = dict(zip(code.co_varnames[: code.co_argcount], positional, strict=False)) | dict(named)
    return {name: it.literal_value for name, it in given.items() if isinstance(it, types.Literal)}


def requester(count: int, keywords: Iterable[str], requested: Iterable[str | int]) -> Any:
    """Return a function with such parameters, which only asks for the values of some."""
    parameters = ", ".join([*(f"_{position}" for position in range(count)), *keywords])
    names = (f"_{it}" if isinstance(it, int) else it for it in requested)
    calls = "".join(f"literally({name}), " for name in names)
    text = f"def constants({parameters}):\n    return {calls}\n"
    namespace: dict[str, Any] = {"literally": literally}
    source.remember("<an overload's request>", text)
    exec(compile(text, "<an overload's request>", "exec"), namespace)
    return namespace["constants"]


def sentry_literal_args(
    pysig: inspect.Signature, literal_args: Iterable[str], args: Any, kwargs: Mapping[str, Any]
) -> None:
    """In an overload, ask for literal types for the parameters with these names."""
    bound = pysig.bind(*args, **kwargs).arguments
    given = [name for name in literal_args if isinstance(bound.get(name), types.Type)]
    if plain := [name for name in given if not isinstance(bound[name], types.Literal)]:
        raise ForceLiteralArg(map(list(pysig.parameters).index, plain))


class SentryLiteralArgs:
    """The same, written as `SentryLiteralArgs(names).for_function(overload).bind(*types)`."""

    def __init__(self, literal_args: Iterable[str], pysig: Any = None) -> None:
        self.literal_args, self.pysig = tuple(literal_args), pysig

    def for_function(self, func: Callable[..., Any]) -> SentryLiteralArgs:
        import inspect

        return self.for_pysig(inspect.signature(func))

    def for_pysig(self, pysig: inspect.Signature) -> SentryLiteralArgs:
        return SentryLiteralArgs(self.literal_args, pysig)

    def bind(self, *args: Any, **kwargs: Any) -> None:
        sentry_literal_args(self.pysig, self.literal_args, args, kwargs)
