"""The compiled functions through which the interpreter works on compiled containers."""

from __future__ import annotations

from typing import Any

from hotloop import _hotloop, types
from hotloop._functions.dispatcher import njit
from hotloop._hotloop import CompileError


def from_set(members: set[Any]) -> _hotloop.Container:
    if not members:
        raise CompileError("an empty set has no item type, so a compiled function cannot take it")
    container, listed = _hotloop.Container(), list(members)
    container._create(types.Set(_hotloop.typeof(listed[0])))
    add_all(container, listed)
    return container


def update_set(target: set[Any], container: Any) -> None:
    members = set(items(container))
    target.difference_update(target - members)
    target.update(members)


def from_lists(keys: Any, values: Any) -> Any:
    from hotloop.typed import Dict

    container = Dict.empty(_hotloop.typeof(keys).dtype, _hotloop.typeof(values).dtype)
    set_items(container, keys, values)
    return container


def update_dict(target: dict[Any, Any], container: Any) -> None:
    """An entry that has only been converted, as a 1 in a `dict[str, float]` is, stays as it was."""
    originals = {key: (key, value) for key, value in target.items()}
    entries = []
    for key, value in pairs(container):
        old_key, old = originals.get(key, (key, value))
        entries.append((old_key, old if _is_conversion(old, value) else value))
    target.clear()
    target.update(entries)


def _is_conversion(old: Any, new: Any) -> bool:
    if isinstance(new, tuple):
        return isinstance(old, tuple) and all(map(_is_conversion, old, new))
    if not isinstance(new, int | float | complex):
        return old is new or (isinstance(new, str | bytes) and old == new)
    # Unlike `==`, the text tells the two zeros apart, and finds a NaN the same as another.
    return old is not None and repr(type(new)(old)) == repr(new)


@njit
def set_items(container: Any, keys: Any, values: Any) -> None:
    for position in range(len(keys)):
        container[keys[position]] = values[position]


@njit
def pairs(container: Any) -> Any:
    return list(container.items())


@njit
def add_all(container: Any, members: Any) -> None:
    for member in members:
        container.add(member)


@njit
def items(container: Any) -> Any:
    return [item for item in container]  # noqa: C416


@njit
def get_item(container: Any, key: Any) -> Any:
    return container[key]


@njit
def set_item(container: Any, key: Any, value: Any) -> None:
    container[key] = value


@njit
def delete_item(container: Any, key: Any) -> None:
    del container[key]


@njit
def contains(container: Any, item: Any) -> bool:
    return item in container


@njit
def clear(container: Any) -> None:
    container.clear()


@njit
def copy(container: Any) -> Any:
    return container.copy()


@njit
def append(container: Any, item: Any) -> None:
    container.append(item)


@njit
def extend(container: Any, more: Any) -> None:
    for position in range(len(more)):
        container.append(more[position])


@njit
def insert(container: Any, position: int, item: Any) -> None:
    container.insert(position, item)


@njit
def popitem(container: Any) -> Any:
    return container.popitem()
