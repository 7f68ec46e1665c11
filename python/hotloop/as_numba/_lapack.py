"""Numba's wrapper of LAPACK's solver, which libraries call to solve in place without raising."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop import types
from hotloop._functions.fortran import routine_address
from hotloop.extending import register_jitable

_MODULE = "scipy.linalg.cython_lapack"
_LETTERS = {types.float32: "s", types.float64: "d", types.complex64: "c", types.complex128: "z"}


@functools.cache
def _solver(dtype: Any) -> Callable[..., Any]:
    address = routine_address(_MODULE, f"{_LETTERS[dtype]}gesv")
    gesv = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(address)

    def solve(_kind: int, n: int, nrhs: int, a: Any, lda: int, ipiv: Any, b: Any, ldb: int) -> Any:
        integers = np.array((n, nrhs, lda, ldb, 0), np.int32)
        at = integers.ctypes.data
        gesv(at, at + 4, a, at + 8, ipiv, b, at + 12, at + 16)
        return integers[4]

    return register_jitable(solve)  # type: ignore[no-any-return]


class Lapack:
    numba_xgesv = staticmethod(_solver)
