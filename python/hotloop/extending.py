"""Teaches compiled code functions that are not decorated with `njit`, and classes of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from hotloop._functions import overloads as _overloads
from hotloop._functions.classes import models
from hotloop._functions.classes.hints import as_numba_type
from hotloop._functions.classes.lowered_attributes import (
    AttributeTemplate,
    infer_getattr,
    lower_getattr,
    lower_setattr,
)
from hotloop._functions.classes.models import (
    NativeValue,
    box,
    lower_builtin,
    make_attribute_wrapper,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)
from hotloop._functions.definition import JITABLE as _JITABLE
from hotloop._functions.definition import Definition as _Definition
from hotloop._functions.definition import check_options as _check_options
from hotloop._functions.dispatcher import Dispatcher as _Dispatcher
from hotloop._functions.intrinsic import intrinsic
from hotloop._functions.literals import SentryLiteralArgs, sentry_literal_args

__all__ = [
    "AttributeTemplate",
    "NativeValue",
    "SentryLiteralArgs",
    "as_numba_type",
    "box",
    "get_cython_function_address",
    "infer_getattr",
    "intrinsic",
    "is_jitted",
    "lower_builtin",
    "lower_getattr",
    "lower_setattr",
    "make_attribute_wrapper",
    "models",
    "overload",
    "overload_attribute",
    "overload_method",
    "register_jitable",
    "register_model",
    "sentry_literal_args",
    "to_fixed_tuple",
    "tuple_setitem",
    "type_callable",
    "typeof_impl",
    "unbox",
]

_Options = Mapping[str, Any] | None
_Function = TypeVar("_Function", bound=Callable[..., Any])


def overload(
    func: Any, jit_options: _Options = None, *, prefer_literal: bool = False, **_hints: Any
) -> Callable[[_Function], _Function]:
    """Say what a call of `func` means in compiled code.

    The decorated function takes the types of the arguments. It returns a function to compile for
    them, or None. If that fails it is asked again, with a `types.Literal` for each constant; with
    `prefer_literal` that comes first. Numba's other keywords, such as `inline`, change nothing.
    """
    return _registrar(_overloads.add_function, func, jit_options, prefer_literal)


def overload_method(
    typ: Any,
    attr: str,
    jit_options: _Options = None,
    *,
    prefer_literal: bool = False,
    **_hints: Any,
) -> Callable[[_Function], _Function]:
    """Like `overload`, for a method of the values whose type is a `typ`, such as `types.Array`."""
    return _registrar(_overloads.add_member, f"method.{attr}", jit_options, prefer_literal, typ)


def overload_attribute(
    typ: Any,
    attr: str,
    jit_options: _Options = None,
    *,
    prefer_literal: bool = False,
    **_hints: Any,
) -> Callable[[_Function], _Function]:
    """Like `overload_method`, for an attribute."""
    return _registrar(_overloads.add_member, f"attribute.{attr}", jit_options, prefer_literal, typ)


def _registrar(
    add: Callable[..., None],
    target: Any,
    options: _Options,
    prefer_literal: bool,
    receiver: Any = None,
) -> Callable[[_Function], _Function]:
    _check_options(options or {})

    def register(choose: _Function) -> _Function:
        add(target, _overloads.Overload(choose, options or {}, receiver, prefer_literal))
        return choose

    return register


def register_jitable(function: Any = None, /, **options: Any) -> Any:
    """Let compiled code call a function that stays a plain one for the interpreter."""
    _check_options(options)
    if function is None:
        return lambda function: register_jitable(function, **options)
    _JITABLE[function] = _Definition(function, (), options)
    return function


def is_jitted(function: object) -> bool:
    """Return whether `function` was made by `njit` or `jit`."""
    return isinstance(function, _Dispatcher)


def tuple_setitem(tup: tuple[Any, ...], idx: int, val: Any) -> tuple[Any, ...]:
    """Return a copy of a tuple with one item replaced. In compiled code it keeps its type."""
    items = list(tup)
    items[idx] = val
    return tuple(items)


def to_fixed_tuple(array: Any, length: int) -> tuple[Any, ...]:
    """Return the first elements of a vector as a tuple. In compiled code `length` is a constant."""
    return tuple(array[k] for k in range(length))


def get_cython_function_address(module_name: str, function_name: str) -> int:
    """Return the address of a C function that an extension module exports to Cython."""
    import ctypes
    import importlib

    capsule = importlib.import_module(module_name).__pyx_capi__.get(function_name)
    if capsule is None:
        raise ValueError(f"{module_name} exports no C function {function_name!r}")
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return int(pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature))
