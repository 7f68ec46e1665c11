"""Compiles a shim's wrappers once more, with clang, to bitcode that the optimised tier inlines.

This only makes calls cheaper. So if anything goes wrong, the module calls its wrappers.
"""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import struct
import subprocess
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hotloop._cython.shim.extraction import Shared, extract
from hotloop._cython.shim.toolchain import Toolchain, scratch_folder

#: The function of a shim that gives the names and the addresses of what the bitcode shares with it.
TABLE = "hotloop_shim_symbols"
#: The function that the runtime calls once, as it loads a shim.
_START = "hotloop_shim_start"

#: LLVM reads the bitcode of any version up to its own.
_NAMES = ["clang", *(f"clang-{version}" for version in range(22, 13, -1))]
#: These say nothing about what the code means.
_IDLE_FLAG = re.compile(
    r"-W(?!p,).*|-g.*|-flto.*|-f(?:diagnostics|sanitize|cf-protection|no-plt).*"
)
#: gcc fuses no operations on plain x86-64, and leaves these functions to the C library.
_FLAGS = [
    *("-O2", "-w", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-fno-stack-protector"),
    *("-ffp-contract=off", "-fmath-errno", "-Xclang", "-disable-llvm-passes"),
    *(f"-fno-builtin-{name}{end}" for name in ("fmax", "fmin", "pow") for end in ("", "f")),
]
#: Vectors are left to the shim's own compiler. A table of addresses cannot be loaded with a module.
_OPTIMISING_FLAGS = ["-O2", "-fno-vectorize", "-fno-unroll-loops", "-mllvm", "-switch-to-lookup=0"]
#: With these the compilers round differently, and the bitcode would not suit every CPU.
_GUARD = "#if defined __AVX__ || defined __FAST_MATH__\n#error\n#endif\n"
#: The words of gcc's that glibc uses. For any other compiler it has this line.
_OWN_FLOAT = "typedef float _Float32;"
_GCC_WORDS = [
    *("-D_Float32=float", "-D_Float64=double", "-D_Float32x=double", "-D_Float64x=long double"),
    *("-D_Float128=__float128", "-D__malloc__(...)=__malloc__"),
]
#: A compiler's own headers, which no other can read.
_PRIVATE_FOLDER = re.compile(r".*/(?:gcc|clang)/.*/include(?:-fixed)?")


class Inlining(NamedTuple):
    bitcode: bytes
    #: The C that defines `TABLE`.
    table: str
    #: Whether that must follow the shim's own text.
    names_statics: bool


def find_clang() -> str | None:
    """The program that `HOTLOOP_CLANG` names, or else one on the path."""
    chosen = os.environ.get("HOTLOOP_CLANG")
    names = [] if chosen == "off" else [chosen] if chosen else _NAMES
    return next(filter(None, map(shutil.which, names)), None)


def prepare(
    clang: str, toolchain: Toolchain, shim: str, compiled: bytes, wrappers: Collection[str]
) -> Inlining | None:
    """`compiled` is the object file that the toolchain has made of the text `shim`."""
    if (text := _unoptimised(clang, toolchain, shim)) is None:
        return None
    symbols, process = _global_symbols(compiled), ctypes.CDLL(None)
    found = extract(
        text.decode(errors="surrogateescape"),
        set(wrappers) - {_START},
        lambda name: name in symbols or hasattr(process, name),
    )
    if found is None:
        return None
    if (bitcode := _run(clang, [*_OPTIMISING_FLAGS, "-c", "-x", "ir"], found.text)) is None:
        return None
    # The others are functions of libc that the shim's compiler has found no need to call.
    shared = [it for it in found.shared if it.is_static or it.name in symbols]
    return Inlining(bitcode, _table(shared), any(it.is_static for it in shared))


def _unoptimised(clang: str, toolchain: Toolchain, shim: str) -> bytes | None:
    """clang is given C as the shim's own compiler has expanded it, so no `#if` goes another way."""
    flags = [it for it in toolchain.shim_flags() if not _IDLE_FLAG.fullmatch(it)]
    with scratch_folder() as scratch:
        if (text := toolchain.preprocess(_GUARD + shim, scratch)) is None:
            return None
        if toolchain.language == "c":
            flags = [it for it in flags if it.startswith(("-f", "-m", "-std"))]
            flags += ["-undef", "-nostdinc", *_GCC_WORDS * (_OWN_FLOAT not in text)]
        else:
            # What the C++ library says to gcc is beyond clang, which reads the same files itself.
            text, folders = shim, toolchain.search_path(scratch)
            # It would search a folder last if it were given both ways.
            folders = [it for it in folders if not {it, f"-I{it}"} & set(flags)]
            folders = [it for it in folders if not _PRIVATE_FOLDER.fullmatch(it)]
            flags += ["-nostdlibinc", *(f"-idirafter{it}" for it in folders)]
    return _run(clang, [*flags, *_FLAGS, "-S", "-x", toolchain.language], text)


def _run(clang: str, flags: Sequence[str], text: str) -> bytes | None:
    command = [clang, *flags, "-", "-emit-llvm", "-o", "-"]
    try:
        source = text.encode(errors="surrogateescape")
        done = subprocess.run(command, input=source, capture_output=True, check=False)
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None


def _global_symbols(elf: bytes) -> set[str]:
    """The names that an object file defines for others, or needs from them."""
    symbol_table, local = 2, 0
    start, count = struct.unpack_from("<Q12xH", elf, 0x28)
    sections = [struct.unpack_from("<4xI16xQQI", elf, start + 64 * at) for at in range(count)]
    names = set()
    for _, offset, size, link in (it for it in sections if it[0] == symbol_table):
        for name, info in struct.iter_unpack("<IB19x", elf[offset : offset + size]):
            if info >> 4 != local:
                first = sections[link][1] + name
                names.add(os.fsdecode(elf[first : elf.index(b"\0", first)]))
    return names


def _table(shared: Sequence[Shared]) -> str:
    """An external symbol is declared anew, since its name in C may be another, or a builtin's."""
    lines, rows = ["#ifdef __cplusplus", 'extern "C" {', "#endif"], []
    for at, (name, is_function, is_static) in enumerate(shared):
        own = name if is_static else f"hotloop_symbol_{at}"
        declarator = f"void {own}(void)" if is_function else f"char {own}[]"
        lines.append(f"#undef {name}" if is_static else f'extern {declarator} __asm__("{name}");')
        rows.append(f'    "{name}", (const void *)&{own},')
    lines += ["static const void *const hotloop_symbols[] = {", *rows, "    0};"]
    lines.append('__attribute__((visibility("default")))')
    lines.append(f"const void *{TABLE}(void) {{ return hotloop_symbols; }}")
    return "\n".join([*lines, "#ifdef __cplusplus", "}", "#endif", ""])
