"""The options that ``hotloop build`` and ``%%hotloop`` share. Importing this costs nothing."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hotloop._cython.module import Options


def _directives(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return {name.strip(): value.strip() for name, _, value in pairs}


def add_flags(parser: argparse.ArgumentParser) -> None:
    for short, long, kind, metavar, text in [
        ("-I", "--include-dir", Path, "DIR", "look here too for .pxd and included files"),
        ("-X", "--directive", _directives, "NAME=VALUE", "set a compiler directive"),
        ("-l", "--library", str, "NAME", "look in this shared library for extern functions"),
        ("-L", "--library-dir", Path, "DIR", "look here too for shared libraries"),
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
    parser.add_argument(
        "--tier",
        choices=["baseline", "optimized"],
        default="optimized",
        help="baseline builds fastest, optimized (the default) runs fastest",
    )
    parser.add_argument(
        "-a",
        "--report",
        action="store_true",
        help="show times, sizes and the lines that need Python",
    )
    # Habits from Cython's commands. Both are how things are anyway.
    parser.add_argument("-3", "-i", "--inplace", action="store_true", help=argparse.SUPPRESS)


def options_from(flags: argparse.Namespace) -> Options:
    from hotloop._cython.module import Options

    return Options(
        include_dirs=tuple(flags.include_dir),
        directives={name: value for group in flags.directive for name, value in group.items()},
        tier=flags.tier,
        libraries=tuple(flags.library),
        library_dirs=tuple(flags.library_dir),
    )
