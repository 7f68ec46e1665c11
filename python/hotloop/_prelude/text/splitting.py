"""Cutting a text into pieces, which are views of it."""

from __future__ import annotations

from hotloop._prelude import Const, Value, implements
from hotloop._prelude.arguments import is_integer
from hotloop._prelude.intrinsics import new_list, type_of, unsupported
from hotloop._prelude.text import alike, as_count, code_at, is_bytes, position_of

#: Unicode has had these for every version of Python 3.
_RARER_SPACES = (0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)
_RARER_LINE_BREAKS = (0x0B, 0x0C, 0x1C, 0x1D, 0x1E, 0x85, 0x2028, 0x2029)


def _is_space(text: Value, position: int) -> bool:
    code = code_at(text, position)
    if code <= 0x20:
        return code == 0x20 or 0x09 <= code <= 0x0D or (code >= 0x1C and not is_bytes(text))
    if code < 0x80 or is_bytes(text):
        return False
    return 0x2000 <= code <= 0x200A or code in _RARER_SPACES


def _is_among(text: Value, position: int, chars: Value) -> bool:
    if chars is None:
        return _is_space(text, position)
    return text[position : position + 1] in alike(text, chars)


@implements("str.lstrip", "bytes.lstrip")
def lstrip(self: Value, chars: Value = None) -> Value:
    start = 0
    while start < len(self) and _is_among(self, start, chars):
        start += 1
    return self[start:]


@implements("str.rstrip", "bytes.rstrip")
def rstrip(self: Value, chars: Value = None) -> Value:
    end = len(self)
    while end > 0 and _is_among(self, end - 1, chars):
        end -= 1
    return self[:end]


@implements("str.strip", "bytes.strip")
def strip(self: Value, chars: Value = None) -> Value:
    return rstrip(lstrip(self, chars), chars)


def _separator(text: Value, sep: Value) -> Value:
    if len(alike(text, sep, "separator")) == 0:
        raise ValueError("empty separator")
    return alike(text, sep)


@implements("str.partition", "bytes.partition")
def partition(self: Value, sep: Value) -> Value:
    start = position_of(self, _separator(self, sep), False)
    start, end = (start, start + len(sep)) if start >= 0 else (len(self), len(self))
    return self[:start], self[start:end], self[end:]


@implements("str.rpartition", "bytes.rpartition")
def rpartition(self: Value, sep: Value) -> Value:
    start = position_of(self, _separator(self, sep), True)
    start, end = (start, start + len(sep)) if start >= 0 else (0, 0)
    return self[:start], self[start:end], self[end:]


def _words(text: Value, splits: int, is_backward: Const) -> Value:
    """The runs of other characters than space, in the order in which they are found."""
    words, start, size = new_list(type_of(text)), -1, len(text)
    for at in range(size):
        is_space = _is_space(text, size - 1 - at if is_backward else at)
        if is_space and start >= 0:
            words.append(text[size - at : size - start] if is_backward else text[start:at])
            start = -1
        elif not is_space and start < 0:
            start = at
            if len(words) == splits:
                break
    if start >= 0:
        words.append(text[: size - start] if is_backward else text[start:])
    return words


def _pieces(text: Value, sep: Value, splits: int, is_backward: Const) -> Value:
    if sep is None:
        return _words(text, splits, is_backward)
    pieces, separator = new_list(type_of(text)), _separator(text, sep)
    start, end = 0, len(text)
    while len(pieces) != splits:
        found = position_of(text[start:end], separator, is_backward)
        if found < 0:
            break
        if is_backward:
            pieces.append(text[found + len(separator) : end])
            end = found
        else:
            pieces.append(text[start : start + found])
            start += found + len(separator)
    pieces.append(text[start:end])
    return pieces


@implements("str.split", "bytes.split")
def split(self: Value, sep: Value = None, maxsplit: int = -1) -> Value:
    return _pieces(self, sep, as_count(maxsplit, "maxsplit"), False)


@implements("str.rsplit", "bytes.rsplit")
def rsplit(self: Value, sep: Value = None, maxsplit: int = -1) -> Value:
    pieces = _pieces(self, sep, as_count(maxsplit, "maxsplit"), True)
    pieces.reverse()
    return pieces


@implements("str.splitlines", "bytes.splitlines")
def splitlines(self: Value, keepends: bool = False) -> Value:
    if not is_integer(keepends):
        unsupported(f"`keepends` must be a bool, not {type_of(keepends)}")
    lines = new_list(type_of(self))
    start = position = 0
    while position < len(self):
        code, end = code_at(self, position), position
        position += 1
        if 0x20 <= code < 0x80:
            continue
        if code == 0x0D and position < len(self) and code_at(self, position) == 0x0A:
            position += 1
        if code in (0x0A, 0x0D) or (not is_bytes(self) and code in _RARER_LINE_BREAKS):
            lines.append(self[start : position if keepends else end])
            start = position
    if start < len(self):
        lines.append(self[start:])
    return lines
