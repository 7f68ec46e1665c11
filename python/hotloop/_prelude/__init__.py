"""The library that compiled functions call: NumPy, builtins, containers, `math` and `random`.

It is written in the subset of Python that hotloop compiles, and the interpreter never runs it. A
branch on a constant, such as `a.ndim == 1` or `kind(x) == "tuple"`, is decided before its body is
typed, so one function serves every type. `np.sum` in this code means the library's own.
Literals are weak here, as in NumPy: `x * 0.5` stays `float32`, and `n + 1` stays `uint64`.

To add a function, decorate it with `implements`, give it a case in tests/functions/prelude/, and
run tools/prelude_index.py.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from hotloop._prelude.index import NAMES_BY_MODULE

#: The function is compiled anew for each value of this argument, if that is constant.
Const: TypeAlias = Any
#: An array, or an array expression that `for x in a.flat` walks without storing it.
Elements: TypeAlias = Any
#: An iterable that is consumed at most once, so that a generator needs no frame.
Iterable: TypeAlias = Any

# The compiler ignores these.
Array: TypeAlias = Any
Number: TypeAlias = Any
Type: TypeAlias = Any
Value: TypeAlias = Any

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MODULES = {name: module for module, names in NAMES_BY_MODULE.items() for name in names}
_FUNCTIONS: dict[str, Callable[..., Any]] = {}
_OPTIONS: dict[Callable[..., Any], dict[str, bool]] = {}


def find(name: str) -> Callable[..., Any] | None:
    """Return the function for a name such as `numpy.linalg.solve` or `list.append`."""
    if name not in _MODULES:
        return None
    importlib.import_module(f"{__name__}.{_MODULES[name]}")
    return _FUNCTIONS[name]


def options_of(function: Callable[..., Any]) -> dict[str, bool]:
    """Return those of `boundscheck`, `wraparound` and `elementwise` that the function sets."""
    return _OPTIONS.get(function, {})


def implements(*names: str, **options: bool) -> Callable[[_Function], _Function]:
    """Give a function its library names and its options."""

    def register(function: _Function) -> _Function:
        _FUNCTIONS.update(dict.fromkeys(names, function))
        _OPTIONS.setdefault(function, {}).update(options)
        return function

    return register


def elementwise(*names: str) -> Callable[[_Function], _Function]:
    """Like `implements`, for a function of scalars that the compiler lifts to arrays."""
    return implements(*names, elementwise=True)


def unchecked(function: _Function) -> _Function:
    """Mark a function whose indices are in bounds and not negative, whatever the data."""
    return implements(boundscheck=False, wraparound=False)(function)
