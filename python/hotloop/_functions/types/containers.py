"""The types of tuples, lists, sets and dicts, and of bytes, ranges and slices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from hotloop._functions.types.base import Buffer, Hashable, IterableType, Sequence, Type
from hotloop._functions.types.dtypes import Integer, as_type


class BaseTuple(Sequence, Hashable, parameters=("instance_class", "types")):
    def __init__(self, types: Iterable[Type], cls: Any = None) -> None:
        self.types, self.instance_class = tuple(types), cls
        self.count = len(self.types)
        name = getattr(cls, "__name__", "Tuple")
        super().__init__(f"{name}({', '.join(map(str, self.types))})")

    def __getitem__(self, position: Any) -> Any:
        return self.types[position]

    def __iter__(self) -> Iterator[Type]:
        return iter(self.types)

    def __len__(self) -> int:
        return self.count

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return BaseTuple.from_types, (self.types, self.instance_class)

    @staticmethod
    def from_types(types: Iterable[Type], cls: Any = None) -> BaseTuple:
        types = tuple(types)
        if len(set(types)) != 1:
            return NamedTuple(types, cls) if cls else Tuple(types)
        return NamedUniTuple(types[0], len(types), cls) if cls else UniTuple(types[0], len(types))


class BaseAnonymousTuple(BaseTuple):
    pass


class BaseNamedTuple(BaseTuple):
    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.instance_class._fields)


class Tuple(BaseAnonymousTuple):
    def __new__(cls, types: tuple[Type, ...] | list[Type]) -> Any:
        return UniTuple(types[0], len(types)) if len(set(types)) == 1 else super().__new__(cls)


class UniTuple(BaseAnonymousTuple):
    def __init__(self, dtype: Type, count: int) -> None:
        self.dtype = dtype
        super().__init__([dtype] * count)
        self.name = f"UniTuple({dtype} x {count})"


class NamedTuple(BaseNamedTuple):
    pass


class NamedUniTuple(BaseNamedTuple):
    def __init__(self, dtype: Type, count: int, cls: Any) -> None:
        self.dtype = dtype
        super().__init__([dtype] * count, cls)


def from_key(_kind: str, cls: Any, types: tuple[Type, ...]) -> Type:
    """Load a tuple's type from a pickle of version 1, which names this function."""
    return BaseTuple.from_types(types, cls)


class ListAsTuple(tuple[Any, ...]):
    """A global list, which compiled code holds as a named tuple of this class and cannot change.

    Calling the class is how such a tuple leaves compiled code, so that gives a list again.
    """

    _fields = ()
    _make = list

    def __new__(cls, *items: Any) -> Any:
        return list(items)


class GeneratorAsTuple(tuple[Any, ...]):
    """The base of the named tuple that compiled code sees in place of a random generator."""


class List(Sequence, parameters=("dtype",)):
    """A Python `list`, which is copied on its way into compiled code and out."""

    def __init__(self, dtype: Type, reflected: bool = False) -> None:
        self.dtype, self.reflected = dtype, reflected
        super().__init__(f"list({dtype})")


class Set(IterableType, parameters=("dtype",)):
    def __init__(self, dtype: Type, reflected: bool = False) -> None:
        self.dtype, self.reflected = dtype, reflected
        super().__init__(f"set({dtype})")


class ListType(Sequence, parameters=("dtype",)):
    """A `typed.List`."""

    def __init__(self, itemty: Type) -> None:
        self.dtype = self.item_type = item = as_type(itemty)
        super().__init__(f"ListType[{item}]")


class DictType(IterableType, parameters=("key_type", "value_type")):
    """A `typed.Dict`."""

    def __init__(self, keyty: Type, valty: Type) -> None:
        self.key_type, self.value_type = pair = as_type(keyty), as_type(valty)
        super().__init__("DictType[{},{}]".format(*pair))


class Bytes(Buffer, parameters=()):
    """`bytes`. The arguments are those of Numba's class, and say nothing more."""

    dtype, ndim, layout, mutable = Integer("uint8"), 1, "C", False

    def __init__(self, dtype: Any = None, ndim: int = 1, layout: str = "C", readonly: bool = True):
        super().__init__("bytes")


class RangeType(IterableType, parameters=()):
    def __init__(self) -> None:
        super().__init__("range")


class SliceType(Type, parameters=("_bounds",)):
    def __init__(self, bounds: tuple[Type, ...]) -> None:
        self._bounds = bounds
        super().__init__("slice")

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_key" in state:  # A pickle of version 1.
            state["_bounds"] = state.pop("_key")[1]
        vars(self).update(state)
