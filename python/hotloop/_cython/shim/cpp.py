"""What a C++ shim needs beyond a C one: precompiled headers, pieces, and one standard library.

Reading the headers is most of a run of the compiler, so they are precompiled. Instantiating
templates is most of the rest, so the wrappers that an edit adds are compiled by themselves.
"""

from __future__ import annotations

import contextlib
import hashlib
import mmap
import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from hotloop import _hotloop
from hotloop._cython.shim import cache, elf
from hotloop._cython.shim.messages import ShimError
from hotloop._cython.shim.toolchain import SYNTAX_ONLY, Purpose, Run, Toolchain

#: The first line of the preamble of a C++ shim.
_MARK = "// -*- C++ -*-"
#: The least recently used precompiled headers go when they take more than this.
_MOST_PRECOMPILED_BYTES = 1 << 30
_DEFINITION = re.compile(r"^#ifndef has_hotloop_.*?^#endif$", re.M | re.S)
#: Each file that includes `<iostream>` has one, and they count each other.
_STREAM_INITIALISER = b"_ZStL8__ioinit"


def is_cpp(preamble: Sequence[str]) -> bool:
    return preamble[0].startswith(_MARK)


def precompiled_folder() -> Path | None:
    """Where precompiled headers are kept. They are too large to be entries of the cache."""
    status = _hotloop.cache_status()
    return None if isinstance(status, str) else status[0] / "precompiled"


class CppToolchain(Toolchain):
    language = "c++"
    _VARIABLES = ("CXX", "CXXFLAGS")
    _NAMES = ("c++", "g++", "clang++")

    def compile_source(self, source: str, scratch: Path) -> Run:
        """As under setuptools, a `.c` file stays C."""
        if not source.endswith(".c"):
            return super().compile_source(source, scratch)
        flags = [it for it in self._compile_flags if not re.match(r"-std=.*\+\+|-stdlib=", it)]
        return self._compile(source, [*flags, "-x", "c"], scratch)

    def compile_shim(self, text: str, scratch: Path, purpose: Purpose) -> Run:
        # The last block has pragmas, which gcc does not precompile.
        cut = text.rindex('#line 1 "<block ')
        header, source = scratch / "hotloop-headers.h", scratch / "hotloop-shim.cpp"
        for path, part in [(header, text[:cut]), (source, text[cut:])]:
            path.write_text(part, encoding="utf-8", errors="surrogateescape")
        # Verbatim code may name a header by a path from the module's folder. Warnings are not read.
        flags = [*self.shim_flags(), "-w"]
        headers = self._precompile(header, flags, scratch)
        if headers is not None and headers.product is None:
            return headers
        is_check = purpose is Purpose.CHECK
        flags += ["-include", str(header), *[SYNTAX_ONLY] * is_check]
        run = self._compile(str(source), flags, scratch, is_read=not is_check)
        return run if headers is None else run._replace(inputs=headers.inputs)

    def _precompile(self, header: Path, flags: list[str], scratch: Path) -> Run | None:
        """Link a precompiled header beside `header`. If it goes, the compiler reads the text."""
        if (folder := precompiled_folder()) is None:
            return None
        key = "precompiled", self.key, header.read_bytes()
        kept = folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.gch"
        if (found := cache.load(key)) and kept.exists():
            run = Run(b"", "", found[1][0])
        else:
            run = self._compile(str(header), [*flags, "-x", "c++-header"], scratch, is_read=False)
            if run.product is None:
                return run
            try:
                _keep(scratch / "object.o", kept)
            except OSError:
                return None
            cache.store(key, None, [run.inputs])
        with contextlib.suppress(OSError):
            os.utime(kept)
            Path(f"{header}.gch").symlink_to(kept)
        return run


def _keep(made: Path, kept: Path) -> None:
    kept.parent.mkdir(parents=True, exist_ok=True)
    temporary = kept.with_suffix(f".{os.getpid()}.{time.time_ns()}")
    try:
        shutil.move(made, temporary)
        temporary.replace(kept)
    finally:
        temporary.unlink(missing_ok=True)
    files = [(it.stat(), it) for it in kept.parent.iterdir()]
    total = 0
    for status, path in sorted(files, key=lambda it: -it[0].st_mtime):
        total += status.st_size
        if total > _MOST_PRECOMPILED_BYTES and path != kept:
            path.unlink(missing_ok=True)


def definitions_of(texts: Iterable[str]) -> list[str]:
    """The module's own types that these wrappers define. All pieces must agree on them."""
    return sorted({it for text in texts for it in _DEFINITION.findall(text)})


def stands_alone(contents: bytes) -> bool:
    """Whether an object file can be linked beside another that was made from the same headers.

    It cannot if the headers define a function or a variable in each file that includes them.
    """

    def is_doubled(symbol: elf.Symbol) -> bool:
        if symbol.is_strong:
            return not symbol.name.startswith(b"hotloop_")
        section = symbol.section
        can_change = (
            section and section.is_writable and not section.name.startswith(b".data.rel.ro")
        )
        return bool(symbol.is_static_variable and can_change and symbol.name != _STREAM_INITIALISER)

    return not any(map(is_doubled, elf.File(contents).symbols()))


def _standard_library(names: bytes) -> str | None:
    """The one that a shared library with these dynamic names was built for."""
    if b"NSt3__1" in names or b"\0libc++.so" in names:
        return "libc++"
    return "libstdc++" if b"\0libstdc++.so" in names else None


def check_libraries(shim: bytes, linked: Iterable[str]) -> None:
    """Refuse a library of C++ functions whose standard library lays out its classes otherwise."""
    names = elf.File(shim).section(b".dynstr")
    own = _standard_library(names)
    wanted = {it for it in names.split(b"\0") if it.startswith(b"_Z")}
    for path in linked:
        if own is None or re.match(r"lib(std)?c\+\+", os.path.basename(path)):
            continue
        with open(path, "rb") as file:
            if file.read(4) != b"\x7fELF":
                continue
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
                theirs = elf.File(contents).section(b".dynstr")
        other = _standard_library(theirs)
        if other not in (None, own) and not wanted.isdisjoint(theirs.split(b"\0")):
            name = os.path.basename(path)
            message = f"{name} was built with {other}, and the C++ compiler uses {own}"
            raise ShimError(message, help=f"name a compiler that uses {other} in CXX")
