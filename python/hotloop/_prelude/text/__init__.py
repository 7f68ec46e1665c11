"""Strings and bytes, which share their methods. *Text* means either.

A slice is a view, and costs nothing. What loops over characters is mostly a routine of the runtime,
which takes no time to compile and is as fast in the baseline tier as in the optimised one.
"""

from __future__ import annotations

from hotloop._prelude import Const, Value
from hotloop._prelude.arguments import as_index, is_integer
from hotloop._prelude.intrinsics import call_routine, cast, kind, type_of, unsupported


def is_bytes(text: Value) -> Const:
    return kind(text) == "bytes"


def alike(text: Value, other: Value, role: Const = "argument") -> Value:
    """An argument that must be of the same type as `text`. `role` names it in an error."""
    if kind(other) != kind(text) and kind(other) != "optional":
        wanted = "Bytes" if is_bytes(text) else "a UnicodeType"
        unsupported(f"The {role} must be {wanted}, not {type_of(other)}")
    return cast(other, type_of(text))


def index_or(index: Value, default: int) -> int:
    if index is None:
        return default
    # Arithmetic takes the value out of an optional.
    given = index + 0 if kind(index) == "optional" else index
    if not is_integer(given):
        unsupported(f"The slice indices must be an Integer or None, not {type_of(given)}")
    return as_index(given)


def as_count(count: Value, role: Const) -> int:
    if not is_integer(count):
        unsupported(f"The {role} must be an Integer, not {type_of(count)}")
    return as_index(count)


def code_at(text: Value, position: int) -> int:
    return int(text[position]) if is_bytes(text) else ord(text[position])


def position_of(text: Value, part: Value, is_backward: bool) -> int:
    return call_routine("hotloop_text_find", int, text, part, is_backward)


def every_nth(text: Value, step: int) -> Value:
    return call_routine("hotloop_text_every_nth", type_of(text), text, step)


def abbreviation(text: Value) -> int:
    """An integer made of the first characters. A text that comes earlier has no larger one."""
    packed = 0
    for position in range(min(len(text), 7)):
        code = min(code_at(text, position), 255)
        packed |= code << 8 * (6 - position)
        if code == 255:
            # It stands for many characters, so those after it decide nothing.
            break
    return packed
