"""Arrays of bits, packed into bytes."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Value, implements
from hotloop._prelude.arguments import as_index
from hotloop._prelude.intrinsics import unsupported
from hotloop._prelude.lanes import from_rows, rows


def _flip(bitorder: str) -> int:
    """What turns a bit's place in a byte into its shift, by exclusive or."""
    if bitorder != "big" and bitorder != "little":
        raise ValueError("bitorder must be 'big' or 'little'")
    return 7 if bitorder == "big" else 0


@implements("numpy.packbits")
def packbits(a: Value, axis: Value = None, bitorder: str = "big") -> Array:
    array, flip = np.atleast_1d(np.asarray(a)), _flip(bitorder)
    if array.dtype.kind not in ("b", "i", "u"):
        unsupported("packbits takes integers or booleans")
    bits = rows(array, axis)
    packed = np.zeros((len(bits), (bits.shape[1] + 7) >> 3), np.uint8)
    for i in range(len(bits)):
        for k in range(bits.shape[1]):
            packed[i, k >> 3] |= int(bits[i, k] != 0) << (k & 7 ^ flip)
    return packed[0] if axis is None else from_rows(packed, array.shape, axis)


@implements("numpy.unpackbits")
def unpackbits(a: Array, axis: Value = None, count: Value = None, bitorder: str = "big") -> Array:
    array, flip = np.atleast_1d(np.asarray(a)), _flip(bitorder)
    if array.dtype != np.uint8:
        unsupported("unpackbits takes an array of uint8")
    packed = rows(array, axis)
    available = 8 * packed.shape[1]
    wanted = available if count is None else as_index(count)
    bits = np.zeros((len(packed), wanted if wanted >= 0 else available + wanted), np.uint8)
    for i in range(len(bits)):
        for k in range(min(bits.shape[1], available)):
            bits[i, k] = packed[i, k >> 3] >> (k & 7 ^ flip) & 1
    return bits[0] if axis is None else from_rows(bits, array.shape, axis)
