"""Texts that are made of others."""

from __future__ import annotations

from hotloop._prelude import Const, Value, implements
from hotloop._prelude.intrinsics import call_routine, kind, text_width, type_of
from hotloop._prelude.text import alike, as_count, code_at, every_nth, is_bytes

_LONGEST = (1 << 63) - 1


def _extended(first: Value, length: int, width: int) -> Value:
    """A text that starts with `first`. The caller writes the rest with `_put`."""
    return call_routine("hotloop_text_extend", type_of(first), first, length, width)


def _put(target: Value, position: int, piece: Value) -> int:
    call_routine("hotloop_text_copy_into", None, target, position, piece)
    return position + len(piece)


@implements("str._followed_by", "bytes._followed_by")
def followed_by(first: Value, *pieces: Value) -> Value:
    length, width = len(first), 1
    for piece in pieces:
        length, width = length + len(piece), max(width, text_width(piece))
    result, position = _extended(first, length, width), len(first)
    for piece in pieces:
        position = _put(result, position, piece)
    return result


@implements("str.join", "bytes.join")
def join(self: Value, iterable: Value) -> Value:
    pieces = iterable if kind(iterable) in ("tuple", "list", "str") else list(iterable)
    length, width = 0, text_width(self)
    for piece in pieces:
        length, width = length + len(alike(self, piece)), max(width, text_width(alike(self, piece)))
    length += len(self) * max(len(pieces) - 1, 0)
    result, position, is_first = _extended(self[:0], length, width), 0, True
    for piece in pieces:
        if not is_first and len(self) > 0:
            position = _put(result, position, self)
        position, is_first = _put(result, position, alike(self, piece)), False
    return result


@implements("str.__mul__", "bytes.__mul__")
def repeated(self: Value, count: int) -> Value:
    return call_routine("hotloop_text_repeat", type_of(self), self, max(count, 0))


@implements("str._stepped", "bytes._stepped")
def stepped(self: Value, start: int, step: int, count: int) -> Value:
    """The `count` code points that a slice with a step picks."""
    last = start + (count - 1) * step
    return every_nth(self[min(start, last) : max(start, last) + 1] if count > 0 else self[:0], step)


@implements("str.replace", "bytes.replace")
def replace(self: Value, old: Value, new: Value, count: int = -1) -> Value:
    pair, limit = (
        (alike(self, old), alike(self, new)),
        _LONGEST if count < 0 else as_count(count, "count"),
    )
    return call_routine("hotloop_text_replace", type_of(self), self, *pair, limit)


def _of_type(text: Value, string: Const, data: Const) -> Value:
    return data if is_bytes(text) else string


def _padded(self: Value, before: int, width: int, fillchar: Value) -> Value:
    fill = _of_type(self, " ", b" ") if fillchar is None else alike(self, fillchar, "fillchar")
    if len(fill) != 1:
        raise ValueError("The fill character must be exactly one character long")
    if as_count(width, "width") <= len(self):
        return self
    return followed_by(fill * before, self, fill * (as_count(width, "width") - len(self) - before))


@implements("str.ljust", "bytes.ljust")
def ljust(self: Value, width: int, fillchar: Value = None) -> Value:
    return _padded(self, 0, width, fillchar)


@implements("str.rjust", "bytes.rjust")
def rjust(self: Value, width: int, fillchar: Value = None) -> Value:
    return _padded(self, as_count(width, "width") - len(self), width, fillchar)


@implements("str.center", "bytes.center")
def center(self: Value, width: int, fillchar: Value = None) -> Value:
    missing = as_count(width, "width") - len(self)
    return _padded(self, missing // 2 + (missing & as_count(width, "width") & 1), width, fillchar)


@implements("str.zfill", "bytes.zfill")
def zfill(self: Value, width: int) -> Value:
    if as_count(width, "width") <= len(self):
        return self
    sign = int(len(self) > 0 and code_at(self, 0) in (ord("+"), ord("-")))
    zeros = _of_type(self, "0", b"0") * (as_count(width, "width") - len(self))
    return followed_by(self[:sign], zeros, self[sign:])


@implements("str.expandtabs", "bytes.expandtabs")
def expandtabs(self: Value, tabsize: int = 8) -> Value:
    result, size = self[:0], as_count(tabsize, "tabsize")
    done = column = 0
    for position in range(len(self)):
        code = code_at(self, position)
        if code == ord("\t"):
            count = size - column % size if size > 0 else 0
            result = followed_by(result, self[done:position], _of_type(self, " ", b" ") * count)
            done, column = position + 1, column + count
        else:
            column = 0 if code in (ord("\n"), ord("\r")) else column + 1
    return result + self[done:]
