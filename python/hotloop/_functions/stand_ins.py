"""Lets the code that is compiled for a function argument die with that argument.

A function is compiled anew for each function that it is passed, and keeps that code for as long as
it lives. A program that makes a closure for each call would grow for ever. So once a function has
many variants, further ones belong to a *stand-in*: a copy of it that the argument owns.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from hotloop._functions.definition import Definition
from hotloop._functions.dispatcher import Dispatcher


def find(function: Dispatcher, epoch: int, arguments: Iterable[Any]) -> Dispatcher | None:
    """Return the stand-in that should take a call, if any. `recompile` starts a new epoch."""
    own = function._definition
    passed = [argument._definition for argument in _functions(arguments)]
    if not passed or own.signatures:
        return None
    # The one that was made last is likely to be dropped first.
    stand_ins = max(passed, key=lambda definition: definition.serial_number).stand_ins
    if (function, epoch) not in stand_ins:
        copy = Dispatcher(Definition(own.function, (), own.options, own.elementwise))
        stand_ins.setdefault((function, epoch), copy)
    stand_in: Dispatcher = stand_ins[function, epoch]
    return stand_in.optimize() if function._is_optimized else stand_in


def _functions(values: Iterable[Any]) -> Iterator[Dispatcher]:
    for value in values:
        if isinstance(value, Dispatcher):
            yield value
        elif isinstance(value, tuple):
            yield from _functions(value)
