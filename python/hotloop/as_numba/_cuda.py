"""`numba.cuda` as it is on a machine with no GPU.

Libraries import it, define their kernels and ask `is_available()`, and then take their CPU path.
Anything that needs a device raises `CudaSupportError`, as it does in Numba without a driver.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NoReturn


class CudaSupportError(ImportError):
    pass


class CudaAPIError(Exception):
    """Never raised, since no call reaches a driver."""


class DeviceNDArray:
    """No array is one. Libraries test their arguments with `isinstance`."""


def refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise CudaSupportError(
        "`import numba` gives hotloop here, whose numba.cuda has no GPU; use the library's CPU "
        "path, or run it on Numba itself"
    )


def is_available() -> bool:
    return False


detect = is_available


def cuda_error() -> str:
    return "hotloop's numba.cuda has no GPU"


def is_cuda_array(value: Any) -> bool:
    return hasattr(value, "__cuda_array_interface__")


class _Kernel:
    """What `jit` makes. It can be stored and passed around, but not launched."""

    def __init__(self, function: Any) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function

    __call__ = __getitem__ = forall = specialize = refuse


def jit(func_or_sig: Any = None, *_args: Any, **_options: Any) -> Any:
    return _Kernel(func_or_sig) if hasattr(func_or_sig, "__code__") else _Kernel


reduce = _Kernel


class _Gpus:
    def __iter__(self) -> Iterator[Any]:
        refuse()

    __len__ = __getitem__ = refuse
    current = lst = property(refuse)


gpus = _Gpus()


class _NeedsDevice:
    """A function or a namespace, such as `atomic`, that a library may name while it is imported."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> _NeedsDevice:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _NeedsDevice(f"{self.__name__}.{name}"))  # type: ignore[no-any-return]

    __call__ = refuse


_ON_THE_HOST = """as_cuda_array close current_context default_stream device_array device_array_like
    event event_elapsed_time external_stream from_cuda_array_interface get_current_device
    list_devices managed_array mapped_array pinned pinned_array select_device stream synchronize
    to_device"""
_IN_A_KERNEL = """atomic blockDim blockIdx const grid gridDim gridsize laneid libdevice local shared
    syncthreads syncwarp threadIdx threadfence threadfence_block warpsize"""
_NEED_A_DEVICE = {name: _NeedsDevice(name) for name in f"{_ON_THE_HOST} {_IN_A_KERNEL}".split()}
globals().update(_NEED_A_DEVICE)

__all__ = [
    "CudaSupportError",
    "cuda_error",
    "detect",
    "gpus",
    "is_available",
    "is_cuda_array",
    "jit",
    "reduce",
]
__all__.extend(_NEED_A_DEVICE)
