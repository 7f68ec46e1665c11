"""Reads the sections and the symbols of an object file or a shared library."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_IS_WRITABLE = 1
_LOCAL, _GLOBAL = 0, 1
_OBJECT, _THREAD_LOCAL = 1, 6


class Section(NamedTuple):
    name: bytes
    is_writable: bool
    start: int
    end: int


class Symbol(NamedTuple):
    name: bytes
    #: None if another file defines it.
    section: Section | None
    #: No other file may define it too.
    is_strong: bool
    is_static_variable: bool


class File:
    """Anything but a file of 64-bit ELF has no sections."""

    def __init__(self, contents: bytes | mmap.mmap) -> None:
        self._contents = contents
        self._sections: list[Section] = []
        if contents[:5] != b"\x7fELF\x02":
            return
        (table,) = struct.unpack_from("<Q", contents, 0x28)
        count, names = struct.unpack_from("<HH", contents, 0x3C)
        # Numbers that are too large for the file's header are in that of the first section.
        first = _SECTION.unpack_from(contents, table) if table else (0,) * 10
        count, names = count or first[5], first[6] if names == 0xFFFF else names
        rows = [_SECTION.unpack_from(contents, table + _SECTION.size * at) for at in range(count)]
        for name, _, flags, _, start, size, *_ in rows:
            text = self._string(rows[names][4] + name)
            self._sections.append(Section(text, bool(flags & _IS_WRITABLE), start, start + size))

    def _string(self, start: int) -> bytes:
        return self._contents[start : self._contents.find(b"\0", start)]

    def section(self, name: bytes) -> bytes:
        found = (self._contents[it.start : it.end] for it in self._sections if it.name == name)
        return next(found, b"")

    def symbols(self) -> Iterator[Symbol]:
        names = self.section(b".strtab")
        for start, kind, _, index, _, _ in _SYMBOL.iter_unpack(self.section(b".symtab")):
            section = self._sections[index] if 0 < index < len(self._sections) else None
            is_variable = kind >> 4 == _LOCAL and kind & 15 in (_OBJECT, _THREAD_LOCAL)
            name = names[start : names.find(b"\0", start)]
            yield Symbol(name, section, kind >> 4 == _GLOBAL and index != 0, is_variable)
