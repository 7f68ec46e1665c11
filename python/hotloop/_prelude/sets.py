"""The methods and operators of sets.

Iteration follows the slots, so small integers come in ascending order, as they do in CPython.
"""

from __future__ import annotations

from hotloop._prelude import Iterable, Value, implements
from hotloop._prelude.arguments import as_item
from hotloop._prelude.intrinsics import item_types, kind, new_like, new_set
from hotloop._prelude.tables import clear, contains, existing, find, insert_new, remove_at


@implements("set.add")
def add(self: Value, item: Value) -> None:
    stored = as_item(self, item)
    if not contains(self, stored):
        insert_new(self, stored, None)


@implements("set.discard")
def discard(self: Value, item: Value) -> None:
    index = find(self, item)
    if index >= 0:
        remove_at(self, index)


@implements("set.remove")
def remove(self: Value, item: Value) -> None:
    remove_at(self, existing(self, item))


def _is_live(self: Value, slot: int) -> Value:
    return self._slots[slot] != 0 and self._entries[self._slots[slot] - 1][0] != 0


@implements("set.pop")
def pop(self: Value) -> Value:
    if self._size == 0:
        raise KeyError("pop from an empty set")
    # The last slot remembers where the previous search ended.
    count = len(self._slots) - 1
    slot = self._slots[count] & (count - 1)
    while not _is_live(self, slot):
        slot = (slot + 1) & (count - 1)
    self._slots[count] = slot
    item = self._entries[self._slots[slot] - 1][1]
    remove_at(self, self._slots[slot] - 1)
    return item


@implements("iterator._over_set")
def walk(self: Value, used: int) -> Value:
    """As in Numba, a loop may remove items. Adding one could move the others, and so raises."""
    slot = -1
    while True:
        if self._used != used:
            raise RuntimeError("Set changed size during iteration")
        slot += 1
        if slot >= len(self._slots) - 1:
            return
        if _is_live(self, slot):
            yield self._entries[self._slots[slot] - 1][1]


@implements("builtins.set", "builtins.frozenset")
def set_of(iterable: Iterable) -> Value:
    if kind(iterable) == "array" and iterable.ndim == 1:
        return _updated(new_set(iterable.dtype), iterable)
    items = iterable if kind(iterable) == "list" else list(iterable)
    return _updated(new_set(item_types(items)[0]), items)


def _as_set(iterable: Value) -> Value:
    return iterable if kind(iterable) == "set" else set_of(iterable)


@implements("set.copy")
def copy(self: Value) -> Value:
    return _updated(new_like(self), self)


@implements("set.update")
def update(self: Value, *others: Value) -> None:
    for other in others:
        for item in other:
            add(self, item)


@implements("set.__ior__")
def _updated(self: Value, other: Value) -> Value:
    update(self, other)
    return self


@implements("set.union", "set.__or__")
def union(self: Value, *others: Value) -> Value:
    result = copy(self)
    update(result, *others)
    return result


def _filtered(self: Value, other: Value, inside: bool) -> Value:
    result = new_like(self)
    for item in self:
        if contains(other, item) == inside:
            insert_new(result, item, None)
    return result


@implements("set.intersection", "set.__and__")
def intersection(self: Value, other: Value) -> Value:
    return _filtered(self, _as_set(other), True)


@implements("set.difference", "set.__sub__")
def difference(self: Value, other: Value) -> Value:
    return _filtered(self, _as_set(other), False)


@implements("set.symmetric_difference", "set.__xor__")
def symmetric_difference(self: Value, other: Value) -> Value:
    return _updated(difference(self, other), difference(_as_set(other), self))


@implements("set.__iand__")
def _intersected(self: Value, other: Value) -> Value:
    return _subtracted(self, difference(self, other))


@implements("set.__isub__")
def _subtracted(self: Value, other: Value) -> Value:
    for item in other:
        discard(self, item)
    return self


@implements("set.__ixor__")
def _toggled(self: Value, other: Value) -> Value:
    result = symmetric_difference(self, other)
    clear(self)
    return _updated(self, result)


@implements("set.intersection_update")
def intersection_update(self: Value, other: Value) -> None:
    _intersected(self, other)


@implements("set.difference_update")
def difference_update(self: Value, other: Value) -> None:
    _subtracted(self, other)


@implements("set.symmetric_difference_update")
def symmetric_difference_update(self: Value, other: Value) -> None:
    _toggled(self, other)


@implements("set.issuperset", "set.__ge__")
def issuperset(self: Value, other: Value) -> bool:
    for item in other:
        if not contains(self, item):
            return False
    return True


@implements("set.issubset", "set.__le__")
def issubset(self: Value, other: Value) -> bool:
    return issuperset(_as_set(other), self)


@implements("set.isdisjoint")
def isdisjoint(self: Value, other: Value) -> bool:
    return len(intersection(self, other)) == 0


@implements("set.__eq__")
def equal(self: Value, other: Value) -> bool:
    return len(self) == len(other) and issuperset(self, other)


@implements("set.__lt__")
def is_proper_subset(self: Value, other: Value) -> bool:
    return len(self) < len(other) and issuperset(other, self)


@implements("set.__gt__")
def is_proper_superset(self: Value, other: Value) -> bool:
    return is_proper_subset(other, self)
