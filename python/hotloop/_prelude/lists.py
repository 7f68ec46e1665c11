"""The methods and operators of `list` and `typed.List`, and the methods of tuples.

A list has `_size` items at the start of the cells `_items`. The cells after them are zero. A
variable that holds the cells costs a counted reference, so the short operations do without.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Iterable, Value, implements
from hotloop._prelude.arguments import as_index, as_item, is_integer
from hotloop._prelude.intrinsics import (
    cells,
    common_type,
    is_typed_list,
    item_types,
    kind,
    new_like,
    new_list,
    new_typed_list,
    type_of,
    unsupported,
    zero,
)

#: More items than this cannot be counted in bytes.
_LONGEST = 1 << 56


def _grow(self: Value, capacity: int) -> None:
    old = self._items
    new = cells(item_types(self)[0], max(capacity, 2 * len(old), 4))
    for i in range(self._size):
        new[i] = old[i]
    self._items = new


def _reserve(self: Value, capacity: int) -> None:
    if capacity > len(self._items):
        _grow(self, capacity)


def _truncate(self: Value, size: int) -> None:
    blank = zero(item_types(self)[0])
    for i in range(size, self._size):
        self._items[i] = blank
    self._size = size


def _position(self: Value, index: int) -> int:
    if kind(index) == "tuple":
        unsupported("a list takes one index", "write `rows[i][j]`, or convert it with np.array")
    i: int = np.int64(index) if kind(index) == "uint" else as_index(index)
    if kind(index) != "uint" and i < 0:
        i += self._size
    if i < 0 or i >= self._size:
        raise IndexError("list index out of range")
    return i


def _clamp(index: Value, default: int, size: int, low: int) -> Value:
    if index is None:
        return default
    return max(index + size, low) if index < 0 else min(index, size + low)


def _positions(self: Value, part: slice) -> range:
    size = self._size
    step = 1 if part.step is None else part.step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if step > 0:
        return range(_clamp(part.start, 0, size, 0), _clamp(part.stop, size, size, 0), step)
    return range(_clamp(part.start, size - 1, size, -1), _clamp(part.stop, -1, size, -1), step)


def _check_item(self: Value, item: Value) -> None:
    """A `typed.List` converts what is put in it, as Numba's does."""
    if type_of(item) != item_types(self)[0] and not is_typed_list(self):
        as_item(self, item)


@implements("list.append")
def append(self: Value, item: Value) -> None:
    _check_item(self, item)
    size = self._size
    if size == len(self._items):
        _grow(self, size + 1)
    self._items[size] = item
    self._size = size + 1


@implements("list.__getitem__")
def get_item(self: Value, index: Value) -> Value:
    if kind(index) != "slice":
        position = _position(self, index)
        return self._items[position]
    positions = _positions(self, index)
    result = new_like(self)
    _reserve(result, len(positions))
    for i in positions:
        append(result, self._items[i])
    return result


@implements("list.__setitem__")
def set_item(self: Value, index: Value, item: Value) -> None:
    if kind(index) != "slice":
        position = _position(self, index)
        self._items[position] = item
        return
    positions = _positions(self, index)
    new = new_like(self)
    extend(new, item)
    if len(new) == len(positions):
        for k, i in enumerate(positions):
            self._items[i] = new._items[k]
    elif positions.step == 1:
        extend(new, self[max(positions.start, positions.stop) :])
        _truncate(self, positions.start)
        extend(self, new)
    else:
        raise ValueError(f"cannot assign {len(new)} items to an extended slice of {len(positions)}")


@implements("list.__delitem__")
def delete_item(self: Value, index: Value) -> None:
    items = self._items
    if kind(index) != "slice":
        for i in range(_position(self, index) + 1, self._size):
            items[i - 1] = items[i]
        _truncate(self, self._size - 1)
        return
    positions = _positions(self, index)
    count, step = len(positions), abs(positions.step)
    if count > 0:
        first = min(positions.start, positions.start + (count - 1) * positions.step)
        kept = first
        for i in range(first, self._size):
            if (i - first) % step != 0 or (i - first) // step >= count:
                items[kept] = items[i]
                kept += 1
        _truncate(self, kept)


@implements("list.pop")
def pop(self: Value, index: Value = None) -> Value:
    if self._size == 0:
        raise IndexError("pop from empty list")
    if index is not None:
        item = get_item(self, index)
        delete_item(self, index)
        return item
    last = self._size - 1
    item = self._items[last]
    blank = zero(item_types(self)[0])
    self._items[last] = blank
    self._size = last
    return item


@implements("list.insert")
def insert(self: Value, index: int, item: Value) -> None:
    _check_item(self, item)
    position = _clamp(as_index(index), 0, self._size, 0)
    _reserve(self, self._size + 1)
    items = self._items
    for i in range(self._size, position, -1):
        items[i] = items[i - 1]
    items[position] = item
    self._size += 1


@implements("list.extend")
def extend(self: Value, iterable: Iterable) -> None:
    if kind(iterable) == "list":
        # The length is read once, since a list may be extended by itself.
        count = iterable._size
        _reserve(self, self._size + count)
        for i in range(count):
            append(self, iterable._items[i])
    else:
        for item in iterable:
            append(self, item)


@implements("list.clear")
def clear(self: Value) -> None:
    _truncate(self, 0)


@implements("list.copy")
def copy(self: Value) -> Value:
    result = new_like(self)
    extend(result, self)
    return result


@implements("list.reverse")
def reverse(self: Value) -> None:
    items, last = self._items, self._size - 1
    for i in range(self._size // 2):
        items[i], items[last - i] = items[last - i], items[i]


@implements("list.__contains__")
def contains(self: Value, item: Value) -> bool:
    return _find(self, item, 0, len(self)) >= 0


def _find(self: Value, item: Value, start: int, stop: int) -> int:
    i = 0
    for candidate in self:
        if start <= i < stop and candidate == item:
            return i
        i += 1
    return -1


@implements("list.index", "tuple.index")
def index_of(self: Value, item: Value, start: Value = None, stop: Value = None) -> int:
    size = len(self)
    i = _find(self, item, _clamp(start, 0, size, 0), _clamp(stop, size, size, 0))
    if i < 0:
        raise ValueError("the item is not in the sequence")
    return i


@implements("list.count", "tuple.count")
def count(self: Value, item: Value) -> int:
    total = 0
    for candidate in self:
        if candidate == item:
            total += 1
    return total


@implements("list.remove")
def remove(self: Value, item: Value) -> None:
    delete_item(self, index_of(self, item))


@implements("list.__add__")
def add(self: Value, other: Value) -> Value:
    result = new_like(self, common_type(item_types(self)[0], item_types(other)[0]))
    _reserve(result, len(self) + len(other))
    extend(result, self)
    extend(result, other)
    return result


@implements("list.__iadd__")
def add_in_place(self: Value, other: Value) -> Value:
    extend(self, other)
    return self


@implements("list.__imul__")
def repeat_in_place(self: Value, times: int) -> Value:
    if not is_integer(times):
        unsupported(
            f"`*` repeats a list, so it takes an integer, not {type_of(times)}",
            "to multiply each item, convert it with np.array",
        )
    size = self._size
    if times <= 0:
        clear(self)
    elif size > 0:
        if times > _LONGEST // size:
            raise MemoryError("the list would be too long")
        total = size * as_index(times)
        _reserve(self, total)
        items = self._items
        for i in range(size, total):
            items[i] = items[i - size]
        self._size = total
    return self


@implements("list.__mul__", "list.__rmul__")
def repeat(self: Value, times: int) -> Value:
    # Returning this variable, and not the call's result, tells the compiler that the list is new.
    result = copy(self)
    repeat_in_place(result, times)
    return result


def _first_difference(self: Value, other: Value) -> int:
    common = min(len(self), len(other))
    for i in range(common):
        if self._items[i] != other._items[i]:
            return i
    return -1


@implements("list.__eq__")
def equal(self: Value, other: Value) -> bool:
    return len(self) == len(other) and _first_difference(self, other) < 0


@implements("list.__lt__")
def less(self: Value, other: Value) -> Value:
    i = _first_difference(self, other)
    return len(self) < len(other) if i < 0 else self._items[i] < other._items[i]


@implements("list.__le__")
def less_equal(self: Value, other: Value) -> Value:
    return less(self, other) or equal(self, other)


@implements("list.__gt__")
def greater(self: Value, other: Value) -> Value:
    return less(other, self)


@implements("list.__ge__")
def greater_equal(self: Value, other: Value) -> Value:
    return less_equal(other, self)


@implements("builtins.list")
def list_of(iterable: Iterable) -> Value:
    if kind(iterable) == "tuple":
        result = new_list(common_type(*tuple(type_of(item) for item in iterable)))
        extend(result, iterable)
        return result
    return [item for item in iterable]


@implements("hotloop.typed.List")
def typed_list_of(iterable: Value) -> Value:
    items = list_of(iterable)
    result = new_typed_list(item_types(items)[0])
    result._items = items._items
    result._size = items._size
    return result
