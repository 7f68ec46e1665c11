"""Finds the text that a function was compiled from, and its place in that text.

A file that has not changed since hotloop was imported is trusted. Any other text must compile to
the function's own code, so that an edit is never mistaken for the function that Python loaded.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from types import CodeType, FunctionType
from typing import Any

from hotloop import _startup
from hotloop._hotloop import CompileError

#: The texts that each file has been seen with, oldest first, by its size and time of change.
_FILES: dict[str, dict[tuple[int, int], str]] = {}

#: `ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT`, which a notebook's cell may need.
_ONLY_TREE, _TOP_LEVEL_AWAIT = 0x400, 0x2000


def find(function: FunctionType) -> tuple[str, str, int]:
    """Return the file's name, its text, and the byte at which the function starts."""
    code = function.__code__
    file, has_text = code.co_filename, False
    for text, is_trusted in _texts(code, function.__globals__):
        has_text = True
        twin = code if is_trusted else _twin(code, text)
        if twin is not None and (offset := _offset(twin, text)) is not None:
            return file, text, offset
    if has_text and os.path.isfile(file):
        raise CompileError(
            f"{function.__name__} cannot be compiled, because {file} has changed since it was "
            "imported; reload the module or restart Python"
        )
    raise CompileError(
        f"{function.__name__} cannot be compiled, because it has no source: it comes from {file}, "
        "as do functions made by exec(), piped to Python or typed at its prompt before 3.13, and "
        "hotloop reads source, not bytecode. Define it in a file or a notebook, or put its text in "
        "linecache.cache"
    )


def _texts(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """Yield each text that the code may come from, and whether it surely does."""
    file = code.co_filename
    try:
        status = os.stat(file)
        versions = _FILES.setdefault(file, {})
        if (version := (status.st_size, status.st_mtime_ns)) not in versions:
            with open(file, "rb") as stream:
                versions[version] = _decode(stream.read())
    except (OSError, ValueError, SyntaxError):
        pass
    for (_, changed), text in reversed(_FILES.get(file, {}).items()):
        yield text, changed < _startup.IMPORTED_AT_NS and len(_FILES[file]) == 1
    if file == "<string>":
        yield from ((_normal(argument), False) for argument in sys.orig_argv if "(" in argument)
    import linecache

    # From 3.13 on, Python keeps what was typed at its prompt, by code and not by name.
    typed: Any = getattr(linecache, "_getlines_from_code", lambda code: [])
    if lines := linecache.getlines(file, namespace) or typed(code):
        # Some notebooks store their lines without the endings.
        text = "".join(line if line.endswith("\n") else line + "\n" for line in lines)
        yield _normal(text), file not in _FILES and file != "<string>"


def _decode(data: bytes) -> str:
    if any(b"coding" in line for line in data.split(b"\n", 2)[:2]):
        from importlib.util import decode_source

        return _normal(decode_source(data))
    return _normal(data.decode())


def _normal(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@lru_cache(maxsize=16)
def _compile(text: str, file: str, flags: int = 0) -> Any:
    import warnings

    # Python gave these warnings when it first compiled the text.
    with warnings.catch_warnings(action="ignore"):
        try:
            return compile(text, file, "exec", flags | _TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError):
            return None


def _twin(code: CodeType, text: str) -> CodeType | None:
    """Return the code in `text` that does what `code` does, wherever an edit has moved it."""
    namesakes, essence = _by_name(text, code.co_filename).get(code.co_qualname, ()), _essence(code)
    twins = [other for other in namesakes if _essence(other) == essence]
    return min(twins, key=lambda twin: abs(twin.co_firstlineno - code.co_firstlineno), default=None)


@lru_cache(maxsize=16)
def _by_name(text: str, file: str) -> dict[str, list[CodeType]]:
    module = _compile(text, file)
    codes: dict[str, list[CodeType]] = {}
    for code in _nested(module) if module else ():
        codes.setdefault(code.co_qualname, []).append(code)
    return codes


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _essence(code: CodeType) -> tuple[Any, ...]:
    constants = [
        _essence(value) if isinstance(value, CodeType) else (type(value), repr(value))
        for value in code.co_consts
    ]
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


@lru_cache(maxsize=64)
def _lines(text: str) -> tuple[bytes, list[int]]:
    """Return the text's bytes, and where each line starts in them."""
    data = text.encode()
    return data, list(accumulate(map(len, data.splitlines(keepends=True)), initial=0))


def _offset(code: CodeType, text: str) -> int | None:
    data, starts = _lines(text)
    if not 0 < code.co_firstlineno < len(starts):
        return None
    start, end = starts[code.co_firstlineno - 1 : code.co_firstlineno + 1]
    if code.co_name == "<lambda>":
        column = _lambda_column(code, text, data[start:end])
        return None if column is None else start + column
    line = data[start:end].lstrip()
    return end - len(line) if line.startswith((b"@", b"def", b"async")) else None


def _lambda_column(code: CodeType, text: str, line: bytes) -> int | None:
    if line.count(b"lambda") == 1:
        return line.index(b"lambda")
    import ast

    tree = _compile(text, code.co_filename, _ONLY_TREE)
    places = [
        ((first, column), (last, end))
        for first, last, column, end in code.co_positions()
        if column is not None and (first, column) != (last, end)
    ]
    bodies = {
        node.col_offset: ((it.lineno, it.col_offset), (it.end_lineno, it.end_col_offset))
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        for it in [node.body]
    }
    if len(bodies) > 1 and not places:
        raise CompileError(
            f"{code.co_filename}, line {code.co_firstlineno} has several lambdas, and this Python "
            "keeps no columns to tell them apart; give each its own line"
        )
    # A lambda's instructions lie in its body, and so in the body of any lambda around it.
    around = [
        column
        for column, (start, end) in bodies.items()
        if all(start <= first and last <= end for first, last in places)
    ]
    return max(around, default=None)


def function_at(text: str, number: int) -> str:
    """Return the name of the function that a line belongs to, for a traceback."""
    lines = text.split("\n")[:number]
    depth = len(lines[-1]) + 1
    for line in reversed(lines):
        words = line.lstrip()
        if words[:1] not in ("", "#", ")") and len(line) - len(words) < depth:
            depth = len(line) - len(words)
            if words.startswith("def "):
                return words[4:].partition("(")[0].strip()
    return "<lambda>"
