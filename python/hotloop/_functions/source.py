"""Finds the text that a function was compiled from, and its place in that text.

No date, file name or cache is trusted. A place counts only if the text that the compiler would
read there gives the function's own code object (see `bytecode`). If there is no such place, the
`decompiler` writes a text.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import decode_source
from itertools import accumulate, chain
from types import CodeType, FunctionType
from typing import Any

from hotloop._functions import bytecode
from hotloop._hotloop import CompileError, SourceText


class Version:
    """One text that a file has had, which all the functions that come from it share."""

    def __init__(self, file: str, text: str, lines: Sequence[tuple[int, int]] = ()) -> None:
        """`lines` gives bytes of a decompiled text the lines that they stand for in the file."""
        self.file, self.text, self.data = file, text, text.encode()
        self.shared = SourceText(_printable(file), text, lines)
        self.is_decompiled = bool(lines)
        #: The byte at which each line starts.
        self.starts = list(accumulate(map(len, self.data.splitlines(keepends=True)), initial=0))

    def own_places(self, code: CodeType) -> list[int]:
        """Return the bytes at which the code may start, on the line that it names."""
        if not 0 < code.co_firstlineno < len(self.starts):
            return []
        start, end = self.starts[code.co_firstlineno - 1 : code.co_firstlineno + 1]
        line = self.data[start:end]
        if code.co_name == "<lambda>":
            return [start + found.start() for found in re.finditer(rb"\blambda\b", line)]
        # Most functions come this way, and compiling a pattern would delay their first result.
        words = line.lstrip()
        starts_here = words[:1] == b"@" or words.split(None, 1)[:1] in ([b"def"], [b"async"])
        return [end - len(words)] if starts_here else []

    def other_places(self, code: CodeType) -> list[int]:
        """Return the bytes to which an edit may have moved the code, nearest first."""
        name = re.escape(code.co_name.encode())
        pattern = rb"\b(lambda)\b" if code.co_name == "<lambda>" else rb"(?m)^\s*(def +%s)\b" % name
        before = self.starts[min(code.co_firstlineno, len(self.starts)) - 1]
        places = [found.start(1) for found in re.finditer(pattern, self.data)]
        return sorted(places, key=lambda place: abs(place - before))

    def indent_at(self, offset: int) -> str:
        line = self.data[self.data.rfind(b"\n", 0, offset) + 1 : offset]
        return line.rpartition(b"\f")[2].decode()


class Source:
    """Where a function is written, and how Python compiled it."""

    def __init__(self, version: Version, offset: int, code: CodeType, level: int) -> None:
        self.version, self.shared, self.offset = version, version.shared, offset
        #: The value of `__debug__`.
        self.is_debug = level == 0
        self.has_asserts = self.is_debug or bytecode.has_rewritten_asserts(code)


#: The texts that each file has been seen with, oldest first. Functions outlive edits.
_VERSIONS: dict[str, dict[str, Version]] = {}

#: The names of files that are not valid UTF-8, by the names that messages give them.
_REAL_NAMES: dict[str, str] = {}


def find(function: FunctionType, is_library: bool = False) -> Source:
    """The bytecode of hotloop's library never runs, so for that the function's name is check
    enough, and a first result need not wait for dozens of comparisons."""
    code, versions, refusal = function.__code__, [], None

    def own_places() -> Iterator[tuple[Version, int]]:
        for version in _versions(code, function.__globals__):
            if version not in versions:
                versions.append(version)
                yield from ((version, offset) for offset in version.own_places(code))

    other_places = ((it, offset) for it in versions for offset in it.other_places(code))
    for version, offset in chain(own_places(), other_places):
        try:
            text = version.shared.function_at(offset)
        except CompileError as error:
            # The word `lambda` may also stand in a string or a comment.
            if code.co_name != "<lambda>" or version.own_places(code) == [offset]:
                refusal = refusal or error
            continue
        if is_library and f"def {code.co_name}(" in text:
            return Source(version, offset, code, sys.flags.optimize)
        level = bytecode.optimization_level(function, text, version.indent_at(offset), version.text)
        if level is not None:
            return Source(version, offset, code, level)
    from hotloop._functions import decompiler

    try:
        text, lines = decompiler.decompile(code)
    except decompiler.Unrecoverable as error:
        raise refusal or _not_found(function, str(error), error.line) from None
    # What is left of `assert` and `__debug__` in bytecode holds at every level of `-O`.
    return Source(Version(code.co_filename, text, lines), 0, code, 0)


def remember(file: str, text: str) -> Version:
    """Offer a text to the functions that name this file."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    known = _VERSIONS.setdefault(file, {})
    return known.get(text) or known.setdefault(text, Version(file, text))


def _versions(code: CodeType, namespace: dict[str, Any]) -> Iterator[Version]:
    """Yield each text that the code may come from, and first those that cost nothing to get."""
    yield from reversed([*_VERSIONS.get(code.co_filename, {}).values()])
    for text in _texts(code, namespace):
        with suppress(UnicodeEncodeError):
            yield remember(code.co_filename, text)


def _texts(code: CodeType, namespace: dict[str, Any]) -> Iterator[str]:
    import linecache

    file = code.co_filename
    # A module's loader can read its file where `open` cannot, as in a zip archive.
    for read in _read, getattr(namespace.get("__loader__"), "get_data", None):
        if read is not None:
            with suppress(OSError, ValueError, SyntaxError):
                yield decode_source(read(file))
    if file == "<string>":
        yield from (
            argument for argument in sys.orig_argv if "def" in argument or "lambda" in argument
        )
    # From 3.13 on, Python keeps what was typed at its prompt, by code and not by name.
    typed: Any = getattr(linecache, "_getlines_from_code", lambda code: [])
    for lines in linecache.getlines(file, namespace), typed(code):
        if lines:
            # Some notebooks store their lines without the endings.
            yield "".join(line if line.endswith("\n") else line + "\n" for line in lines)


def _read(file: str) -> bytes:
    # Reading a pipe or a terminal again would wait for more input.
    if not os.path.isfile(file):
        raise FileNotFoundError(file)
    with open(file, "rb") as stream:
        return stream.read()


def _printable(file: str) -> str:
    name = file.encode(errors="backslashreplace").decode()
    if name != file:
        _REAL_NAMES[name] = file
    return name


def _not_found(function: FunctionType, reason: str, line: int | None) -> CompileError:
    code = function.__code__
    return CompileError(
        f"{function.__name__} cannot be compiled, because it has no source and {reason} "
        f"({_printable(code.co_filename)}, line {line or code.co_firstlineno}). Define it in a "
        "file or a notebook, or if its file has changed since it was imported, reload the module"
    )


def locate(file: str, text: str) -> tuple[bytes, str]:
    """Return the path and the name of the function that a traceback gives for the last line."""
    path, lines = os.fsencode(_REAL_NAMES.get(file, file)), text.split("\n")
    depth = len(lines[-1]) + 1
    for line in reversed(lines):
        words = line.lstrip()
        if words[:1] not in ("", "#", ")") and len(line) - len(words) < depth:
            depth = len(line) - len(words)
            if words.startswith("def "):
                return path, words[4:].partition("(")[0].strip()
    return path, "<lambda>"
