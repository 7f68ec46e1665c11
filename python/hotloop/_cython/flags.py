"""The options that ``hotloop build`` and ``%%hotloop`` share. Importing this costs nothing."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hotloop._cython.options import Options


def settings_of(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return {name.strip(): value.strip() for name, _, value in pairs}


def add_flags(parser: argparse.ArgumentParser) -> None:
    for short, long, kind, metavar, text in [
        ("-I", "--include-dir", Path, "DIR", "look here too for .pxd files, includes and headers"),
        ("-X", "--directive", settings_of, "NAME=VALUE", "set a compiler directive"),
        ("-l", "--library", str, "NAME", "take extern functions from this library"),
        ("-L", "--library-dir", Path, "DIR", "look here too for libraries"),
        ("-R", "--runtime-library-dir", str, "DIR", "look here for libraries when imported"),
        ("-S", "--source", Path, "FILE", "link this C file, object file or static library"),
        ("-D", "--define", str, "NAME[=VALUE]", "define a macro for the C compiler"),
        ("-U", "--undefine", str, "NAME", "undefine one"),
        ("-c", "--compile-arg", str, "ARG", "give the C compiler this, as in -c=-std=c11"),
        ("-k", "--link-arg", str, "ARG", "give the linker this"),
    ]:
        parser.add_argument(
            short,
            long,
            type=kind,  # type: ignore[arg-type]
            metavar=metavar,
            action="append",
            default=[],
            help=text,
        )
    parser.add_argument("-+", "--cplus", action="store_true", help="the modules are C++")
    parser.add_argument(
        "--trust-declarations",
        action="store_true",
        help="believe `cdef extern` declarations, and so need no C compiler and no headers",
    )
    parser.add_argument(
        "--tier",
        choices=["baseline", "optimized"],
        default="optimized",
        help="baseline builds fastest, optimized (the default) runs fastest",
    )
    parser.add_argument(
        "--report", action="store_true", help="show times, sizes and the lines that need Python"
    )
    parser.add_argument(
        "-a",
        "--annotate",
        action="store_true",
        help="show that report, and a page with what each line became, as NAME.html",
    )
    # Habits from Cython's commands. Both are how things are anyway.
    parser.add_argument("-3", "-i", "--inplace", action="store_true", help=argparse.SUPPRESS)


def options_from(flags: argparse.Namespace) -> Options:
    from hotloop._cython.options import Options, is_shared_library

    is_built = {it: it.suffix in (".a", ".o") or is_shared_library(it) for it in flags.source}
    return Options(
        include_dirs=tuple(flags.include_dir),
        directives={name: value for group in flags.directive for name, value in group.items()},
        tier=flags.tier,
        libraries=tuple(flags.library),
        library_dirs=tuple(flags.library_dir),
        runtime_library_dirs=tuple(flags.runtime_library_dir),
        sources=tuple(path for path in flags.source if not is_built[path]),
        extra_objects=tuple(path for path in flags.source if is_built[path]),
        define_macros=tuple(flags.define),
        undef_macros=tuple(flags.undefine),
        extra_compile_args=tuple(flags.compile_arg),
        extra_link_args=tuple(flags.link_arg),
        trust_declarations=flags.trust_declarations,
        is_cpp=flags.cplus,
    )
