"""Finding one text in another."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Const, Value, implements
from hotloop._prelude.arguments import is_integer
from hotloop._prelude.intrinsics import call_routine, kind
from hotloop._prelude.text import alike, index_or, is_bytes, position_of

_EACH_BYTE = bytes(range(256))


def _needle(text: Value, sub: Value) -> Value:
    """What to look for. In bytes that may be given as a number."""
    if not (is_bytes(text) and is_integer(sub)):
        return alike(text, sub, "substring")
    if not 0 <= sub < 256:
        raise ValueError("byte must be in range(0, 256)")
    return _EACH_BYTE[np.int64(sub) :][:1]


def _bounds(text: Value, start: Value, end: Value) -> Value:
    """Those of a slice, but `start` may lie past `end`. Not even an empty text is found then."""
    if start is None and end is None:
        return 0, len(text)
    first, last = index_or(start, 0), min(index_or(end, len(text)), len(text))
    return (
        max(first + len(text), 0) if first < 0 else first,
        max(last + len(text), 0) if last < 0 else last,
    )


def _find(text: Value, sub: Value, start: Value, end: Value, is_backward: Const) -> int:
    first, last = _bounds(text, start, end)
    found = position_of(text[first:last], _needle(text, sub), is_backward)
    return first + found if found >= 0 and first <= last else -1


def _required(text: Value, position: int) -> int:
    if position < 0:
        raise ValueError("subsection not found" if is_bytes(text) else "substring not found")
    return position


@implements("str.__contains__", "bytes.__contains__")
def contains(self: Value, sub: Value) -> bool:
    return position_of(self, _needle(self, sub), False) >= 0


@implements("str.find", "bytes.find")
def find(self: Value, sub: Value, start: Value = None, end: Value = None) -> int:
    return _find(self, sub, start, end, False)


@implements("str.rfind", "bytes.rfind")
def rfind(self: Value, sub: Value, start: Value = None, end: Value = None) -> int:
    return _find(self, sub, start, end, True)


@implements("str.index", "bytes.index")
def index(self: Value, sub: Value, start: Value = None, end: Value = None) -> int:
    return _required(self, _find(self, sub, start, end, False))


@implements("str.rindex", "bytes.rindex")
def rindex(self: Value, sub: Value, start: Value = None, end: Value = None) -> int:
    return _required(self, _find(self, sub, start, end, True))


@implements("str.count", "bytes.count")
def count(self: Value, sub: Value, start: Value = None, end: Value = None) -> int:
    first, last = _bounds(self, start, end)
    found = call_routine("hotloop_text_count", int, self[first:last], _needle(self, sub))
    return found if first <= last else 0


def _has_end(text: Value, ends: Value, start: Value, end: Value, is_last: Const) -> bool:
    first, last = _bounds(text, start, end)
    for one in ends if kind(ends) == "tuple" else (ends,):
        wanted = alike(text, one)
        at = last - len(wanted) if is_last else first
        if last - first >= len(wanted) and text[at : at + len(wanted)] == wanted:
            return True
    return False


@implements("str.startswith", "bytes.startswith")
def startswith(self: Value, prefix: Value, start: Value = None, end: Value = None) -> bool:
    return _has_end(self, prefix, start, end, False)


@implements("str.endswith", "bytes.endswith")
def endswith(self: Value, suffix: Value, start: Value = None, end: Value = None) -> bool:
    return _has_end(self, suffix, start, end, True)


@implements("str.removeprefix", "bytes.removeprefix")
def removeprefix(self: Value, prefix: Value) -> Value:
    return self[len(prefix) :] if startswith(self, alike(self, prefix)) else self


@implements("str.removesuffix", "bytes.removesuffix")
def removesuffix(self: Value, suffix: Value) -> Value:
    return self[: len(self) - len(suffix)] if endswith(self, alike(self, suffix)) else self
