"""Finds NumPy's sort for a dtype, where that runs in vector lanes and so beats the library's own.

A dtype lists its functions in a C struct, which is part of NumPy's ABI. NumPy runs a sort of
numbers without the GIL, so any thread may call it.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

#: The position of `PyDataType_GetArrFuncs` in NumPy's table of functions.
_GET_FUNCTIONS = 365
#: The position of the default sort in `PyArray_ArrFuncs`, after 21 casts and 12 other functions.
_SORT = 33

_Addresses = ctypes.POINTER(ctypes.c_void_p)
_Sort = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_void_p)


@functools.cache
def find_vector_sort(dtype: np.dtype[Any]) -> Any:
    """While compiling, return a function of a vector's address, its length and null, or None."""
    if dtype.kind not in "iuf" or dtype.itemsize not in (4, 8) or np.__version__[:2] != "2.":
        return None
    from numpy._core import _multiarray_umath as core  # type: ignore[attr-defined]

    if not core.__cpu_features__.get("AVX2"):
        return None
    open_capsule = ctypes.PYFUNCTYPE(_Addresses, ctypes.py_object, ctypes.c_char_p)
    table = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(core._ARRAY_API, None)
    functions = ctypes.PYFUNCTYPE(_Addresses, ctypes.py_object)(table[_GET_FUNCTIONS])(dtype)
    return _Sort(functions[_SORT]) if functions[_SORT] else None
