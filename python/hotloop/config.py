"""Settings under the names that they have in `numba.config`, for code that reads or sets them."""

import os as _os
import typing as _typing

from hotloop import _hotloop


def _switch(*variables: str) -> bool | None:
    """Return what the first of these environment variables that is set says."""
    for variable in variables:
        if value := _os.environ.get(variable, "").strip():
            if value.isdecimal():
                return bool(int(value))
            import warnings

            message = f'ignoring {variable}="{value}": expected 1 or 0'
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return None


#: While it is true, `njit` and `jit` return the plain function.
DISABLE_JIT = bool(_switch("HOTLOOP_DISABLE_JIT", "NUMBA_DISABLE_JIT"))
#: Unless it is None, it takes the place of `boundscheck` in the functions that are compiled next.
BOUNDSCHECK = _switch("NUMBA_BOUNDSCHECK")

# These describe hotloop in Numba's terms. Assigning to one changes nothing.
CACHE_DIR = ""
CPU_FEATURES = None
CPU_NAME = None
DEBUG = DEBUGINFO_DEFAULT = DEVELOPER_MODE = 0
DISABLE_CUDA = ENABLE_CUDASIM = 0
IS_32BITS = False
MACHINE_BITS = 64
OPT = 3
THREADING_LAYER = "default"
THREADING_LAYER_PRIORITY = ["tbb", "omp", "workqueue"]
USING_SVML = False

#: The number of CPUs that the process may run on.
NUMBA_DEFAULT_NUM_THREADS = len(_os.sched_getaffinity(0))
#: The count that `HOTLOOP_NUM_THREADS` or `NUMBA_NUM_THREADS` gives, or else that number. A call
#: uses no more unless `set_num_threads` asks for it, so code sizes its buffers by this.
NUMBA_NUM_THREADS: int


def _thread_limit(name: str) -> int:
    """The runtime reads all its settings at once, so that waits until this one is asked for."""
    if name != "NUMBA_NUM_THREADS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    count, source = _hotloop.default_num_threads()
    is_given = source in ("HOTLOOP_NUM_THREADS", "NUMBA_NUM_THREADS")
    limit = globals()[name] = count if is_given else max(count, NUMBA_DEFAULT_NUM_THREADS)
    return limit


# A type checker would take it to mean that every name exists.
if not _typing.TYPE_CHECKING:
    __getattr__ = _thread_limit
