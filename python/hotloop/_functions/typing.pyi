# For type checkers: a compiled function keeps the signature of the function that it was made from.

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, Protocol, TypeAlias, TypeVar

from hotloop._functions.dispatcher import Dispatcher
from hotloop.types import Signature, Type

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

Signatures: TypeAlias = str | Signature | tuple[Type, ...] | list[Any] | None

class Compiled(Dispatcher, Generic[Parameters, Result]):
    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...

class Decorator(Protocol):
    def __call__(
        self, function: Callable[Parameters, Result], /
    ) -> Compiled[Parameters, Result]: ...
