"""The methods of dicts, which keep the order of insertion."""

from __future__ import annotations

from hotloop._prelude import Const, Iterable, Value, implements
from hotloop._prelude.arguments import as_item
from hotloop._prelude.intrinsics import (
    item_types,
    kind,
    new_dict,
    new_like,
    type_of,
    zero,
)
from hotloop._prelude.tables import existing, find, insert_new, remove_at


@implements("dict.__getitem__")
def get_item(self: Value, key: Value) -> Value:
    index = existing(self, key)
    return self._entries[index][2]


@implements("dict.__setitem__")
def set_item(self: Value, key: Value, value: Value) -> None:
    stored = as_item(self, key)
    index = find(self, stored)
    if index < 0:
        insert_new(self, stored, value)
    else:
        self._entries[index] = self._entries[index][0], self._entries[index][1], value


@implements("dict.__delitem__")
def delete_item(self: Value, key: Value) -> None:
    remove_at(self, existing(self, key))


@implements("dict.get")
def get(self: Value, key: Value, default: Value = None) -> Value:
    index = find(self, key)
    return default if index < 0 else self._entries[index][2]


@implements("dict.setdefault")
def setdefault(self: Value, key: Value, default: Value) -> Value:
    stored = as_item(self, key)
    index = find(self, stored)
    if index < 0:
        insert_new(self, stored, default)
        index = self._used - 1
    return self._entries[index][2]


@implements("dict.pop")
def pop(self: Value, key: Value, *default: Value) -> Value:
    index = existing(self, key) if len(default) == 0 else find(self, key)
    if len(default) > 0 and index < 0:
        return default[0]
    value = self._entries[index][2]
    remove_at(self, index)
    return value


@implements("dict.popitem")
def popitem(self: Value) -> Value:
    if self._size == 0:
        raise KeyError("popitem(): dictionary is empty")
    # The last slot remembers a run of removed entries, lest emptying a dict be quadratic.
    index, memory = self._used - 1, len(self._slots) - 1
    if self._slots[memory] >> 32 == self._used:
        index = self._slots[memory] & 0xFFFFFFFF
    while self._entries[index][0] == 0:
        index -= 1
    self._slots[memory] = self._used << 32 | index if self._used < 1 << 31 else 0
    _, key, value = self._entries[index]
    remove_at(self, index)
    return key, value


@implements("iterator._over_dict")
def walk(self: Value, size: int, view: Const) -> Value:
    """Each entry is read when its turn comes, so a loop sees the values that it has changed."""
    index = -1
    while True:
        if self._size != size:
            raise RuntimeError("dictionary changed size during iteration")
        index += 1
        if index >= self._used:
            return
        if self._entries[index][0] == 0:
            continue
        if view == "items":
            yield self._entries[index][1:]
        else:
            yield self._entries[index][1 if view == "keys" else 2]


@implements("dict.update")
def update(self: Value, other: Iterable) -> None:
    for key, value in other.items() if kind(other) == "dict" else other:
        set_item(self, key, value)


@implements("dict.copy")
def copy(self: Value) -> Value:
    result = new_like(self)
    update(result, self)
    return result


@implements("dict.__or__")
def merged(self: Value, other: Value) -> Value:
    result = copy(self)
    update(result, other)
    return result


@implements("dict.__eq__")
def equal(self: Value, other: Value) -> bool:
    if len(self) != len(other):
        return False
    for key, value in self.items():
        index = find(other, key)
        if index < 0 or other._entries[index][2] != value:
            return False
    return True


@implements("builtins.dict", "hotloop.typed.Dict")
def dict_of(iterable: Iterable) -> Value:
    if kind(iterable) == "dict":
        return copy(iterable)
    pairs = list(iterable)
    key, value = zero(item_types(pairs)[0])
    result = new_dict(type_of(key), type_of(value))
    update(result, pairs)
    return result
