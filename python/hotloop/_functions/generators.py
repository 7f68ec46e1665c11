"""NumPy's random generators as arguments. The prelude's `random.generator` has their methods."""

from __future__ import annotations

from typing import Any

import numpy as np


class _BitGenerator:
    """Shows a generator's `bitgen_t` as an array, which keeps the generator alive."""

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        data = generator.bit_generator.ctypes.bit_generator.value, True
        self.__array_interface__ = {"version": 3, "shape": (1,), "typestr": "<u8", "data": data}


class Generator(tuple[Any]):
    """The named tuple that stands for a generator. The compiler knows it by its field."""

    _fields = ("_bitgen",)

    def __new__(cls, bitgen: Any) -> Any:
        """Called when compiled code returns one: gives the generator back."""
        while not isinstance(bitgen, _BitGenerator):
            bitgen = bitgen.base
        return bitgen.generator


def as_argument(generator: Any) -> Generator:
    return tuple.__new__(Generator, [np.asarray(_BitGenerator(generator))])
