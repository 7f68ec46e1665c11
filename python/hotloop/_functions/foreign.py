"""C functions: those of ctypes, which compiled code may call."""

from __future__ import annotations

import ctypes
from typing import Any

from hotloop._functions import types
from hotloop._hotloop import CompileError


def type_of(function: Any) -> types.Static | None:
    """Return the static type of a ctypes function, or None for anything else."""
    if not isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return None
    if function.argtypes is None:
        raise CompileError("compiled code can call a ctypes function only if its argtypes are set")
    parameters = tuple(map(_dtype_name, function.argtypes))
    result = None if function.restype is None else _dtype_name(function.restype)
    return types.Static("foreign", ctypes.cast(function, ctypes.c_void_p).value, parameters, result)


def _dtype_name(c_type: Any) -> str:
    code = getattr(c_type, "_type_", None)
    if code == "P" or (isinstance(c_type, type) and issubclass(c_type, ctypes._Pointer)):
        return "uint64"
    if not isinstance(code, str) or code not in "?bBhHiIlLqQfd":
        raise CompileError(f"compiled code cannot pass {c_type} to or from a C function")
    return types.from_dtype(code).name
