"""Numba's `@intrinsic`: a function whose code is written with LLVM's builder."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from hotloop._functions import types
from hotloop._functions.definition import Definition
from hotloop._functions.overloads import Overload
from hotloop._hotloop import CompileError


class Intrinsic(Overload):
    """`typer` takes a typing context and the types of the arguments. It returns None, or a
    signature and a function `codegen(context, builder, signature, arguments)`."""

    __name__: str

    def __init__(self, typer: Callable[..., Any]) -> None:
        functools.update_wrapper(self, typer, updated=())
        super().__init__(self._lower, {})
        self._typer = typer

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{self!r} can be called only from compiled code")

    def __repr__(self) -> str:
        return f"<intrinsic {self.__name__}>"

    def _set_uuid(self, _uuid: str) -> None:
        """Change nothing. Libraries call it to keep a key of Numba's cache the same in each run."""

    def __reduce__(self) -> Any:
        from hotloop._functions.pickling import importable_name

        return importable_name(self) or (Intrinsic, (self._typer,))

    def _lower(self, *positional: types.Type, **named: types.Type) -> Definition | None:
        import inspect

        from hotloop._functions import lowlevel

        context, own = lowlevel.TypingContext(), inspect.signature(self._typer)
        try:
            own.bind(context, *positional, **named)
        except TypeError as error:
            raise CompileError(f"{self.__name__} does not take these arguments: {error}") from None
        for reading in _readings(positional):
            if (answer := self._typer(context, *reading, **named)) is not None:
                break
        else:
            return None
        signature, codegen = answer
        # The compiled function takes the arguments as they are given.
        given = [lowlevel.Argument(f"_{at}", it) for at, it in enumerate(positional)]
        keywords = {name: lowlevel.Argument(name, it) for name, it in named.items()}
        bound = own.bind(context, *given, **keywords)
        bound.apply_defaults()
        _, *arguments = bound.arguments.values()
        parameters = [*given, *keywords.values()]
        return lowlevel.record(codegen, signature, self.__name__, parameters, arguments)


def _readings(arguments: tuple[types.Type, ...]) -> Iterator[tuple[types.Type, ...]]:
    """Compiled code holds a pointer as an array, so a typer that wants one must be asked again."""

    def as_pointer(it: types.Type) -> types.Type:
        if isinstance(it, types.Array) and (it.ndim, it.layout) == (1, "C"):
            return types.CPointer(types.none if it.dtype.name == "uint8" else it.dtype)
        return it

    yield from dict.fromkeys([arguments, tuple(map(as_pointer, arguments))])


def intrinsic(function: Any = None, /, **hints: Any) -> Any:
    """Define a function for compiled code by the instructions that LLVM's builder would make.

    Numba's keywords, such as `prefer_literal`, change nothing.
    """
    return intrinsic if function is None else Intrinsic(function)
