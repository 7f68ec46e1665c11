"""Loops over the instances of users' classes, by Python's two protocols."""

from __future__ import annotations

from hotloop._prelude import Value, implements


@implements("iterator._by_next")
def by_next(iterator: Value) -> Value:
    while True:
        try:
            item = next(iterator)
        except StopIteration:
            return
        yield item


@implements("iterator._by_index")
def by_index(sequence: Value) -> Value:
    position = 0
    while True:
        try:
            item = sequence[position]
        except IndexError:
            return
        yield item
        position += 1
