"""Keeps what the compiler has made for as long as the files that it read stay the same."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import marshal
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from hotloop import _hotloop

#: A file that changed this soon before a run can change again and keep its times.
_RACY_NANOSECONDS = 2_000_000_000
#: A larger file is a library, and is known only by its times.
_MOST_HASHED_BYTES = 4 << 20
_HAS_INCLUDE = re.compile(rb"""__has_include(?:_next)?\s*\(\s*[<"]([^>"\n\0]+)[>"]""")


class Inputs(NamedTuple):
    """What a run of the compiler depended on."""

    #: For each file, its status if that can be relied on, and the hash of its contents.
    files: dict[str, tuple[tuple[int, ...] | None, bytes | None]]
    #: The folders that were searched.
    folders: tuple[str, ...]
    #: What those hold under the names of the files. A new one could hide a file that was read.
    rivals: list[str]
    #: Where a header that `__has_include` asks for could be, and is not.
    absent: list[str]

    def are_unchanged(self) -> bool:
        try:
            is_same = all(
                status == _status(os.stat(path))
                or (digest is not None and digest == _hash(_read(path)))
                for path, (status, digest) in self.files.items()
            )
        except OSError:
            return False
        is_same = is_same and not any(map(os.path.exists, self.absent))
        return is_same and self.rivals == _rivals(self.folders, self.files)


def observe(
    paths: Iterable[str], folders: Sequence[str], start: int, written: Iterable[str] = ()
) -> Inputs:
    """Describe the files that were read by a run which began at the time `start`.

    It has also read the temporary files `written`, whose contents are part of the key.
    """
    sought = {name for path in written for name in _examine(path)[1]}
    files: dict[str, tuple[tuple[int, ...] | None, bytes | None]] = {}
    for path in {os.path.join(os.getcwd(), path) for path in paths}:
        # Nothing matches this, so a file that changed during the run makes the next build run too.
        files[path] = None, None
        with contextlib.suppress(OSError):
            before = os.stat(path)
            is_settled = before.st_ctime_ns < start - _RACY_NANOSECONDS
            digest, names = (
                _examine_settled(path, _status(before)) if is_settled else _examine(path)
            )
            sought.update(names)
            status = os.stat(path)
            if not start < status.st_ctime_ns <= time.time_ns():
                is_old = status.st_ctime_ns < start - _RACY_NANOSECONDS
                files[path] = _status(status) if is_old or digest is None else None, digest
    # The system's folders of headers are among those of the files.
    places = {*folders, *map(os.path.dirname, files)}
    candidates = (os.path.join(it, os.fsdecode(name)) for it in places for name in sought)
    absent = []
    for path in sorted(candidates):
        if os.path.isfile(path):
            files.setdefault(path, (_status(os.stat(path)), None))
        elif not os.path.exists(path):
            absent.append(path)
    return Inputs(files, tuple(folders), _rivals(folders, files), absent)


def _examine(path: str) -> tuple[bytes | None, list[bytes]]:
    """A file's hash, and the headers that it asks for with `__has_include`."""
    digest = _hash(contents := _read(path))
    return digest, _HAS_INCLUDE.findall(contents) if digest else []


@functools.lru_cache(maxsize=1 << 14)
def _examine_settled(path: str, _status: tuple[int, ...]) -> tuple[bytes | None, list[bytes]]:
    """The modules of a project read the same headers, each several times."""
    return _examine(path)


def _status(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_MOST_HASHED_BYTES + 1)


def _hash(contents: bytes) -> bytes | None:
    return hashlib.sha256(contents).digest() if len(contents) <= _MOST_HASHED_BYTES else None


def _rivals(folders: Sequence[str], paths: Iterable[str]) -> list[str]:
    names = {name for path in paths for name in path.split(os.sep)}
    names |= {name.removesuffix(".a") + ".so" for name in names if name.endswith(".a")}

    def search(folder: str, depth: int) -> Iterator[str]:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in (it for it in entries if it.name in names):
                if not entry.is_dir():
                    yield entry.path
                elif depth:
                    yield from search(entry.path, depth - 1)

    return sorted(path for folder in folders for path in search(folder, 4))


def load(key: object) -> tuple[Any, list[Inputs]] | None:
    """What was stored under `key`, with its inputs, unless one of those has changed."""
    if (entry := _hotloop.cython_cache_load(ascii(key))) is None:
        return None
    value, stored = marshal.loads(entry)
    inputs = [Inputs(*it) for it in stored]
    return (value, inputs) if all(it.are_unchanged() for it in inputs) else None


def store(key: object, value: object, inputs: Sequence[Inputs]) -> None:
    entry: Any = value, [tuple(it) for it in inputs]
    _hotloop.cython_cache_store(ascii(key), marshal.dumps(entry))
