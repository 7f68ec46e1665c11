"""Finds the routines of BLAS and LAPACK.

NumPy's wheels and SciPy's each bundle an OpenBLAS, whose threads spin for tens of milliseconds
after a call. Calls that alternate between the two can take ten times as long for that. Most
programs call NumPy's between their compiled functions, so those use NumPy's too if it has one.
"""

from __future__ import annotations

import ctypes
import importlib
import re
from typing import Any, NamedTuple

import numpy as np

from hotloop._hotloop import CompileError
from hotloop.extending import get_cython_function_address

_NUMPY = "numpy.linalg._umath_linalg"


class Library(NamedTuple):
    #: The extension modules that export the routines, or that are linked with them.
    blas: str
    lapack: str
    #: What a routine's symbol has around its name.
    prefix: str
    suffix: str
    integer: Any


def find_library() -> Library:
    bundled = Library(_NUMPY, _NUMPY, "scipy_", "_64_", np.int64)
    if _linked(_NUMPY, f"{bundled.prefix}dgemm{bundled.suffix}"):
        return bundled
    return Library("scipy.linalg.cython_blas", "scipy.linalg.cython_lapack", "", "", np.int32)


def _linked(module: str, symbol: str) -> int | None:
    try:
        function = ctypes.CDLL(importlib.import_module(module).__file__)[symbol]
    except (ImportError, OSError, AttributeError):
        return None
    return ctypes.cast(function, ctypes.c_void_p).value


def routine_address(module: str, symbol: str) -> int:
    if module == _NUMPY:
        if not (address := _linked(module, symbol)):
            raise CompileError(f"NumPy's OpenBLAS has no routine {symbol}")
        return address
    package = module.partition(".")[0]
    try:
        capsule = importlib.import_module(module).__pyx_capi__[symbol]
    except ImportError:
        raise CompileError(f"this needs {module}; run: pip install {package}") from None
    # A capsule shows its C signature. Each routine takes a size, which the prelude gives as an int.
    if not re.search(r"(\(|, )int \*", repr(capsule)):
        raise CompileError(
            f"{module} was built with 64-bit integers (ILP64), and hotloop calls it with 32-bit "
            f"ones; install the usual build: pip install --force-reinstall {package}"
        )
    return get_cython_function_address(module, symbol)
