"""The public names, such as `numpy.linalg.solve`, by which the compiler knows library functions."""

from __future__ import annotations

import importlib
import sys
from typing import Any

#: A function that several of these export gets its name from the first.
_MODULES = (
    *("builtins", "math", "cmath", "operator", "heapq", "bisect", "random"),
    *("numpy", "numpy.linalg", "numpy.random", "numpy.lib.stride_tricks", "numpy.exceptions"),
    *("numpy.fft", "numpy.polynomial.polynomial", "scipy.special", "functools"),
    *("hotloop", "hotloop.typed", "hotloop.extending"),
)
#: The objects of NumPy that are indexed and not called. They have no `__name__`.
_INDEXED = "mgrid", "ogrid", "r_", "c_", "s_"
_INTRINSICS = "hotloop._prelude.intrinsics"


def name_of(value: Any) -> str | None:
    """Return the library name of a function or a class, however it was imported."""
    name = getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    if getattr(value, "__module__", None) == _INTRINSICS:
        return f"intrinsic.{name}"
    for module in _MODULES:
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is value:
            return f"{module}.{name}"
    # A method of a library's class or ufunc, as in `empty_list = List.empty_list`.
    owner = getattr(value, "__self__", None)
    if callable(owner) and (owner_name := name_of(owner)):
        return f"{owner_name}.{name}"
    return None


def name_of_indexed(value: Any) -> str | None:
    """Return the library name of an object such as `numpy.mgrid`."""
    return next((f"numpy.{name}" for name in _INDEXED if loaded(f"numpy.{name}") is value), None)


def loaded(name: str) -> Any:
    """Return the member of a module that a library name stands for, or None. It imports nothing."""
    module, _, member = name.rpartition(".")
    return getattr(sys.modules.get(module), "__dict__", {}).get(member)


def value_of(name: str) -> Any:
    """Return what a library name stands for."""
    first, *rest = name.split(".")
    value = importlib.import_module(_INTRINSICS if first == "intrinsic" else first)
    for attribute in rest:
        value = getattr(value, attribute)
    return value
