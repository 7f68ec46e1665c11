"""The questions that libraries put to Numba's typing context, answered by compiling a call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from hotloop import types
from hotloop._functions.definition import Definition
from hotloop._functions.dispatcher import Dispatcher
from hotloop._functions.host import freeze, value_of
from hotloop._functions.types import Static
from hotloop._hotloop import typeof


class TypingContext:
    def resolve_value_type(self, value: Any) -> Any:
        frozen, is_type = freeze(value)
        return frozen if is_type else typeof(frozen)

    def resolve_argument_type(self, value: Any) -> Any:
        return typeof(value)

    def resolve_function_type(
        self, func: Any, args: Sequence[types.Type], kws: Mapping[str, types.Type]
    ) -> types.Signature:
        """Return the signature of a call of a function, or of a value of a function's type."""
        given = (*args, *kws.values())
        names = [f"_{position}" for position in range(len(given))]
        passed = [*names[: len(args)], *map("{}={}".format, kws, names[len(args) :])]
        namespace = {"function": value_of(func) if isinstance(func, Static) else func}
        call = eval(f"lambda {', '.join(names)}: function({', '.join(passed)})", namespace)
        return Dispatcher(Definition(call, [given])).nopython_signatures[0]

    def refresh(self) -> None:
        """Change nothing, since an overload counts as soon as it is registered."""


cpu_target = SimpleNamespace(typing_context=TypingContext())
