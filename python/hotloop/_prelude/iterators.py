"""`map`, `filter` and `next`, and what the compiler does with an iterator of unknown length."""

from __future__ import annotations

from hotloop._prelude import Iterable, Value, implements
from hotloop._prelude.intrinsics import item_type, new_list


@implements("builtins.map")
def builtin_map(function: Value, iterable: Iterable, *others: Value) -> Value:
    if len(others) == 0:
        for item in iterable:
            yield function(item)
    else:
        for items in zip(iterable, *others):
            yield function(*items)


@implements("builtins.filter")
def builtin_filter(function: Value, iterable: Iterable) -> Value:
    for item in iterable:
        if item if function is None else function(item):
            yield item


@implements("iterator._map_rows")
def map_rows(function: Value, rows: Value, taken: Value) -> Value:
    """`rows` has the arguments of each call. If it starts again, it skips those `taken` so far."""
    for number, row in enumerate(rows):
        if number == taken[0]:
            taken[0] += 1
            yield function(*row)


@implements("iterator._filter_rows")
def filter_rows(function: Value, rows: Value, taken: Value) -> Value:
    for number, (item,) in enumerate(rows):
        if number == taken[0]:
            taken[0] += 1
            if item if function is None else function(item):
                yield item


@implements("builtins.next")
def builtin_next(iterator: Iterable, *default: Value) -> Value:
    for item in iterator:
        return item
    if len(default) == 0:
        raise StopIteration
    return default[0]


@implements("iterator._contains")
def contains(iterable: Iterable, wanted: Value) -> bool:
    for item in iterable:
        if item == wanted:
            return True
    return False


@implements("iterator._take")
def take(iterable: Iterable, count: int) -> Value:
    """A list of the first items, which consumes no others."""
    items = new_list(item_type(iterable))
    if count > 0:
        for item in iterable:
            items.append(item)
            if len(items) == count:
                break
    return items
