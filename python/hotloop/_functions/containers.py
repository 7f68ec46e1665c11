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
