"""A compiler and runtime for fast loops: C snippets, Numba-style functions and Cython modules.

    njit, prange, vectorize, guvectorize, cfunc          Python functions, as with Numba
    `hotloop run`, as_numba.install                      Libraries written for Numba, unchanged
    ElementwiseKernel, ReductionKernel, create_ufunc     C snippets, as with CuPy
    pyximport.install, build.cythonize, `hotloop build`  Cython modules, with no C compiler

Each kernel and function compiles at its first call, and ``.explain(*args)`` says how it would run.
"""

import sys as _sys
import typing as _typing

from hotloop import _startup
from hotloop._hotloop import CompileError, __version__
from hotloop._threads import get_num_threads, num_threads, set_num_threads

if _typing.TYPE_CHECKING:
    from hotloop._lazy_names import *  # noqa: F403

#: Modules, and names that are imported from each when they are first used.
_LAZY_NAMES = {
    "_cuda": "RawKernel synchronize",
    "_elementwise": "ElementwiseKernel",
    "_functions.chunks": "get_parallel_chunksize parallel_chunksize set_parallel_chunksize",
    "_functions.dispatcher": "jit jit_module njit",
    "_functions.foreign": "carray cfunc farray",
    "_functions.markers": "get_thread_id literal_unroll literally pndindex prange",
    "_functions.objmode": "objmode",
    "_functions.stencils": "stencil",
    "_hotloop": "typeof",
    "_reduction": "ReductionKernel",
    "_ufunc": "create_ufunc",
    "_vectorize": "guvectorize vectorize",
    "errors": "NumbaDeprecationWarning NumbaError NumbaPendingDeprecationWarning "
    "NumbaPerformanceWarning NumbaWarning TypingError",
    "types": "b1 bool_ boolean byte c8 c16 char complex64 complex128 deferred_type double f4 f8 "
    "float32 float64 float_ from_dtype i1 i2 i4 i8 int8 int16 int32 int64 int_ intc intp long_ "
    "longlong none optional short size_t ssize_t u1 u2 u4 u8 uchar uint uint8 uint16 uint32 uint64 "
    "uintc uintp ulong ulonglong ushort void",
}
_LAZY_MODULES = (
    "as_numba",
    "build",
    "config",
    "errors",
    "experimental",
    "extending",
    "pyximport",
    "typed",
    "types",
)
_HOMES = {name: module for module, names in _LAZY_NAMES.items() for name in names.split()}

__all__ = ["CompileError", "__version__", "get_num_threads", "num_threads", "set_num_threads"]
__all__.extend(_HOMES)


#: What to use for the names that people bring along from other libraries.
_INSTEAD = {
    "array asarray empty ones zeros": "hotloop has no arrays of its own; use NumPy's or CuPy's",
    "cuda": "kernels and ufuncs run on a GPU when their arrays are there",
    "cythonize": "it is hotloop.build.cythonize",
    "jitclass": "it is hotloop.experimental.jitclass",
    "fuse": "decorate a function of numbers with vectorize",
    "RawModule": "make a RawKernel for each of its kernels",
}


def _import_name(name: str) -> _typing.Any:
    if name not in _HOMES and name not in _LAZY_MODULES:
        advice = "".join(f": {it}" for names, it in _INSTEAD.items() if name in names.split())
        raise AttributeError(f"module 'hotloop' has no attribute {name!r}{advice}")
    __import__(home := f"hotloop.{_HOMES.get(name, name)}")
    module = _sys.modules[home]
    return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


# A type checker would take it to mean that every name exists.
if not _typing.TYPE_CHECKING:
    __getattr__ = _import_name


def load_ipython_extension(shell: _typing.Any) -> None:
    """Add the ``%%hotloop`` cell magic. ``%load_ext hotloop`` calls this."""
    from hotloop._cython import magic

    magic.register(shell)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_LAZY_MODULES})


_startup.configure()
