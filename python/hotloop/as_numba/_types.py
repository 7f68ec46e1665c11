"""More of `numba.types`: the classes that overloads test for, and the type of a generator."""

from __future__ import annotations

import numpy as np

from hotloop import types
from hotloop._functions.types import Library, Static
from hotloop._hotloop import typeof

__all__ = [
    "Callable",
    "Dummy",
    "Function",
    "Hashable",
    "NumPyRandomGeneratorType",
    "Sized",
    "npy_rng",
]


class _Kind(type):
    """A class that hotloop's hierarchy lacks, whose instances are those of some other classes."""

    members: tuple[type, ...]

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.members)


class Callable(metaclass=_Kind):
    members = types.Dispatcher, types.DTypeSpec, types.FunctionType, Library


class Hashable(metaclass=_Kind):
    members = types.Boolean, types.Number, types.UnicodeType, types.BaseTuple, Static


class Sized(metaclass=_Kind):
    members = types.Sequence, types.Set, types.DictType, types.UnicodeType


class Dummy(types.Type):
    """A base for a library's types whose values hold nothing, with an `OpaqueModel`."""


Function = Library

npy_rng = typeof(np.random.default_rng(0))


class _OfGenerators(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return bool(instance == npy_rng)

    def __call__(cls, _name: str) -> object:
        return npy_rng


class NumPyRandomGeneratorType(metaclass=_OfGenerators):
    pass
