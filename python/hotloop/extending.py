"""Teaches compiled code functions that are not decorated with `njit`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from hotloop._functions import overloads as _overloads
from hotloop._functions.definition import Definition as _Definition
from hotloop._functions.definition import check_options as _check_options
from hotloop._functions.dispatcher import Dispatcher as _Dispatcher

__all__ = ["is_jitted", "overload", "overload_method", "register_jitable"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def overload(
    func: Any, jit_options: Mapping[str, Any] | None = None, **_hints: Any
) -> Callable[[_Function], _Function]:
    """Say what a call of `func` means in compiled code.

    The decorated function takes the types of the arguments. It returns a function to compile for
    them, or None. Numba's other keywords, such as `inline` and `strict`, change nothing.
    """
    _check_options(jit_options or {})

    def register(choose: _Function) -> _Function:
        _overloads.add_function(func, _overloads.Overload(choose, jit_options or {}))
        return choose

    return register


def overload_method(
    typ: Any, attr: str, jit_options: Mapping[str, Any] | None = None, **_hints: Any
) -> Callable[[_Function], _Function]:
    """Like `overload`, for a method of the values whose type is a `typ`, such as `types.Array`."""
    _check_options(jit_options or {})

    def register(choose: _Function) -> _Function:
        _overloads.add_method(attr, _overloads.Overload(choose, jit_options or {}, typ))
        return choose

    return register


def register_jitable(function: Any = None, /, **options: Any) -> Any:
    """Let compiled code call a function that stays a plain one for the interpreter."""
    _check_options(options)
    if function is None:
        return lambda function: register_jitable(function, **options)
    _overloads.JITABLE[function] = _Definition(function, (), options)
    return function


def is_jitted(function: object) -> bool:
    """Return whether `function` was made by `njit` or `jit`."""
    return isinstance(function, _Dispatcher)
