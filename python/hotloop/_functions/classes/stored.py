"""Pickles and copies shared structs, and pickles the classes that `jitclass` makes.

An instance is its type and a dict of the fields that have values. A class goes by its name if the
loading process has it, and otherwise by value, as a compiled function does.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any, Self
from weakref import WeakValueDictionary

from hotloop._hotloop import Instance

_FORMAT = 1

#: The types of decorated classes, by what their pickles have in common in any process.
CLASS_TYPES: WeakValueDictionary[bytes, Any] = WeakValueDictionary()

#: For each struct that is being pickled, the one object by which the pickler knows it.
_REPRESENTATIVES: WeakValueDictionary[int, Storable] = WeakValueDictionary()


class Storable(Instance):
    """An object for a shared struct, which can be pickled and copied."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        first = _REPRESENTATIVES.setdefault(self._identity(), self)
        if first is not self:
            return _same, (first,)
        described = self._numba_type_
        class_type = getattr(described, "class_type", None)
        owner = described if class_type is None else class_type.python_class
        return _allocate, (_FORMAT, owner), self._values()

    def _values(self) -> dict[str, Any]:
        values = {}
        for position, name in enumerate(self._numba_type_._field_types()):
            try:
                values[name] = self._read(position)
            except AttributeError:
                continue
        return values

    def __setstate__(self, values: dict[str, Any]) -> None:
        names = list(self._numba_type_._field_types())
        for name, value in values.items():
            if name not in names:
                title = self._numba_type_._title
                raise ValueError(f"this pickle has the field {name!r}, which {title} does not")
            self._initialize(names.index(name), value)

    def __copy__(self) -> Self:
        copy: Self = Instance._allocate(self._numba_type_)
        Storable.__setstate__(copy, self._values())
        return copy


def _same(instance: Storable) -> Storable:
    return instance


def _check_format(version: int) -> None:
    if version > _FORMAT:
        raise ValueError("this object was pickled by a newer hotloop; upgrade to load it")


def _allocate(version: int, owner: Any) -> Any:
    _check_format(version)
    is_class = hasattr(owner, "class_type")
    return Instance._allocate(owner.class_type.instance_type if is_class else owner)


def _named(module: Any, qualname: str) -> Any:
    for attribute in qualname.split("."):
        module = getattr(module, attribute, None)
    return module


def _has_name(class_type: Any) -> bool:
    found = _named(sys.modules.get(class_type.module), class_type.qualname)
    return isinstance(found, type) and vars(found).get("class_type") is class_type


def reduce_class(cls: Any) -> Any:
    if _has_name(cls.class_type):
        return cls.__qualname__
    return getattr, (cls.class_type, "python_class")


def reduce_class_type(class_type: Any) -> tuple[Any, ...]:
    names = class_type.class_name, class_type.module, class_type.qualname
    if _has_name(class_type) and class_type.module != "__main__":
        return _import_class_type, (_FORMAT, *names[1:])
    # A method may refer to its class, so the members come after the class exists.
    state = class_type.struct, class_type.functions, class_type.class_doc
    outline = _FORMAT, class_type.identity, names, _has_name(class_type)
    return _make_class_type, outline, state, None, None, _fill_class_type


def _import_class_type(version: int, module: str, qualname: str) -> Any:
    _check_format(version)
    cls = _named(importlib.import_module(module), qualname)
    if not hasattr(cls, "class_type"):
        raise ValueError(f"this pickle needs the jitclass {module}.{qualname}, which is missing")
    return cls.class_type


def _make_class_type(
    version: int, identity: bytes, names: tuple[str, str, str], had_name: bool
) -> Any:
    from hotloop._functions.classes.jitted import ClassType

    _check_format(version)
    namesake = _named(sys.modules.get(names[1]), names[2]) if had_name else None
    known = CLASS_TYPES.get(identity) or getattr(namesake, "class_type", None)
    return known or ClassType(*names, identity)


def _fill_class_type(class_type: Any, state: tuple[Any, ...]) -> None:
    if not hasattr(class_type, "struct"):
        class_type.fill(*state)
