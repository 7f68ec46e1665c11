"""A `bytearray`, a `memoryview` or another buffer is an array while compiled code has it."""

from __future__ import annotations

from typing import Any

import numpy as np


class BufferArray(np.ndarray[Any, Any]):
    """An array of the memory of `source`."""

    source: Any = None


def as_array(source: Any) -> BufferArray:
    array = np.asarray(memoryview(source)).view(BufferArray)
    array.source = source
    return array


def find_buffer(
    owners: list[Any], address: int, shape: list[int], strides: list[int], dtype: np.dtype[Any]
) -> Any:
    """Return the buffer that has these elements, or its own slice of them. Else return `None`."""
    arrays = [it for it in owners if isinstance(it, BufferArray) and it.source is not None]
    arrays = [it for it in arrays if it.dtype == dtype and len(shape) == it.ndim]
    for array in arrays:
        if (array.ctypes.data, list(array.shape), list(array.strides)) == (address, shape, strides):
            return array.source
    for array in arrays:
        if shape and (rows := _rows(array, address, shape, strides)) is not None:
            return array.source[rows]
    return None


def _rows(array: BufferArray, address: int, shape: list[int], strides: list[int]) -> slice | None:
    """The slice of the first axis that gives these elements, if there is one."""
    stride, count = array.strides[0], shape[0]
    if stride == 0 or (list(array.shape[1:]), list(array.strides[1:])) != (shape[1:], strides[1:]):
        return None
    first, rest = divmod(address - array.ctypes.data, stride)
    if count == 0:
        return slice(0) if -1 <= first <= len(array) else None
    step, gap = divmod(strides[0], stride) if count > 1 else (1, 0)
    stop = first + count * step
    if rest or gap or step == 0 or not (0 <= first < len(array) and 0 <= stop - step < len(array)):
        return None
    return slice(first, stop if stop >= 0 else None, step)
