"""Lists and dicts that compiled code and the interpreter share, with no copying in between."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, MutableMapping, MutableSequence
from itertools import repeat
from typing import Any, Self

from hotloop import _hotloop, types
from hotloop._functions import containers as _compiled

__all__ = ["Dict", "List"]

_PICKLE_FORMAT = 1


class _Container(_hotloop.Container):
    """One that was made empty takes its types from the first thing that is put in it."""

    @property
    def _numba_type_(self) -> Any:
        return _hotloop.typeof(self)

    def __len__(self) -> int:
        return self._size()

    def _snapshot(self) -> list[Any]:
        """Its items or its keys."""
        return _compiled.items(self) if self else []

    def __contains__(self, item: object) -> bool:
        return bool(self) and _compiled.contains(self, item)

    def clear(self) -> None:
        if self:
            _compiled.clear(self)

    def copy(self) -> Self:
        return _compiled.copy(self) if self._typed else type(self)()

    def __repr__(self) -> str:
        return f"{self._numba_type_ if self._typed else type(self).__name__}({self})"

    def __reduce__(self) -> tuple[Any, ...]:
        contents = list(self.items()) if isinstance(self, Dict) else self._snapshot()
        described = self._numba_type_ if self._typed else None
        return type(self), (), (_PICKLE_FORMAT, described, contents)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] > _PICKLE_FORMAT:
            raise ValueError("this container was pickled by a newer hotloop; upgrade to load it")
        if state[1] is not None:
            self._create(state[1])
        self._fill(state[2])

    def _fill(self, contents: Any) -> None:
        raise NotImplementedError


class List(_Container, MutableSequence[Any]):
    """A list whose items have one type."""

    def __init__(self, iterable: Iterable[Any] = (), /, *, lsttype: Any = None) -> None:
        if lsttype is not None:
            self._create(types.ListType(lsttype.item_type))
        self.extend(iterable)

    @classmethod
    def empty_list(cls, item_type: Any, allocated: int = 0) -> Self:
        """Return an empty list for items of a type. `allocated` is only a hint."""
        self = cls()
        self._create(types.ListType(item_type))
        return self

    @property
    def _dtype(self) -> Any:
        return self._numba_type_.dtype

    def __iter__(self) -> Iterator[Any]:
        """As in Numba, the length is read at the start, and each item when its turn comes."""
        return map(_compiled.get_item, repeat(self), range(len(self)))

    def _accept(self, item: Any) -> None:
        if not self._typed:
            self._create(types.ListType(_hotloop.typeof(item)))

    def _position(self, index: Any) -> int:
        if not -len(self) <= (position := operator.index(index)) < len(self):
            raise IndexError("list index out of range")
        return position

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return _compiled.get_item(self, self._position(index))
        return _compiled.get_item(self, index) if self._typed else List()

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            self._edit(lambda items: items.__setitem__(index, value))
        else:
            _compiled.set_item(self, self._position(index), value)

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice):
            self._edit(lambda items: items.__delitem__(index))
        else:
            _compiled.delete_item(self, self._position(index))

    def _edit(self, change: Callable[[list[Any]], None]) -> None:
        """Apply a method of `list`. If an item does not fit, nothing has changed."""
        change(items := self._snapshot())
        edited = List.empty_list(self._dtype) if self._typed else List()
        edited.extend(items)
        self.clear()
        self.extend(edited)

    def append(self, value: Any) -> None:
        self._accept(value)
        _compiled.append(self, value)

    def insert(self, index: int, value: Any) -> None:
        self._accept(value)
        _compiled.insert(self, operator.index(index), value)

    def extend(self, values: Iterable[Any]) -> None:
        items = list(values)
        kinds = set(map(type, items))
        if kinds in ({float}, {bool}, {str}) or (kinds == {int} and max(items) < 1 << 63):
            self._accept(items[0])
            _compiled.extend(self, items)
        else:
            for item in items:
                self.append(item)

    def _fill(self, contents: Any) -> None:
        self.extend(contents)

    def sort(self, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> None:
        self._edit(lambda items: items.sort(key=key, reverse=reverse))

    def _compare(self, other: object, comparison: Callable[[Any, Any], Any]) -> Any:
        is_list = isinstance(other, List | list)
        return comparison(self._snapshot(), list(other)) if is_list else NotImplemented  # type: ignore[call-overload]

    def __eq__(self, other: object) -> Any:
        return self._compare(other, operator.eq)

    def __lt__(self, other: object) -> Any:
        return self._compare(other, operator.lt)

    def __le__(self, other: object) -> Any:
        return self._compare(other, operator.le)

    def __gt__(self, other: object) -> Any:
        return self._compare(other, operator.gt)

    def __ge__(self, other: object) -> Any:
        return self._compare(other, operator.ge)

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self))}]"


class Dict(_Container, MutableMapping[Any, Any]):
    """A dict whose keys have one type, and whose values have one type."""

    def __init__(self, items: Any = (), /, *, dcttype: Any = None) -> None:
        if dcttype is not None:
            self._create(types.DictType(dcttype.key_type, dcttype.value_type))
        self.update(items)

    @classmethod
    def empty(cls, key_type: Any, value_type: Any, n_keys: int = 0) -> Self:
        """Return an empty dict for keys and values of these types. `n_keys` is only a hint."""
        self = cls()
        self._create(types.DictType(key_type, value_type))
        return self

    def __iter__(self) -> Iterator[Any]:
        return iter(self._snapshot())

    def __getitem__(self, key: Any) -> Any:
        if not self:
            raise KeyError(key)
        return _compiled.get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._typed:
            self._create(types.DictType(_hotloop.typeof(key), _hotloop.typeof(value)))
        _compiled.set_item(self, key, value)

    def __delitem__(self, key: Any) -> None:
        if not self:
            raise KeyError(key)
        _compiled.delete_item(self, key)

    def popitem(self) -> Any:
        if not self:
            raise KeyError("popitem(): dictionary is empty")
        return _compiled.popitem(self)

    def _fill(self, contents: Any) -> None:
        self.update(contents)

    def __str__(self) -> str:
        return "{" + ", ".join(f"{key}: {value}" for key, value in self.items()) + "}"
