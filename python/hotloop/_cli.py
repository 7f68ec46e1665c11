"""The ``hotloop`` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from hotloop import _hotloop, config
from hotloop._cuda.explain import describe_gpus, describe_nvrtc
from hotloop._cython.flags import add_flags, options_from
from hotloop.as_numba import _launch


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    # What follows this word is for Python to read.
    if argv[:1] == ["run"]:
        return _launch.run(argv[1:])
    parser = argparse.ArgumentParser(
        "hotloop",
        description="Runs programs written for Numba, builds Cython modules, "
        "and shows how hotloop is set up.",
        epilog="Functions and snippets need no command: they compile when they are called.",
    )
    parser.add_argument("--version", action="version", version=f"hotloop {_hotloop.__version__}")
    commands = parser.add_subparsers(dest="command", title="commands")
    commands.add_parser("run", help="run a script or a module, with `import numba` giving hotloop")
    commands.add_parser("info", help="show the CPU, threads, tiers, GPU, cache and settings")
    cache = commands.add_parser("cache", help="show or clear the disk cache")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    build = commands.add_parser(
        "build",
        help="build Cython modules",
        description="Writes NAME.py and NAME.hotloop beside each NAME.pyx; then: import NAME",
    )
    build.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a source or a folder")
    build.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="build into packages under this folder"
    )
    add_flags(build)
    build.add_argument("--stubs", action="store_true", help="write NAME.pyi for type checkers")
    build.add_argument("-j", "--jobs", type=_count, metavar="N", help="modules to build at once")
    build.add_argument("-f", "--force", action="store_true", help="build even what is up to date")
    build.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return 2
    if arguments.command == "build":
        return _build(arguments)
    if arguments.command == "info":
        print(_info())
    elif arguments.action == "show":
        print(_cache())
    else:
        try:
            print(f"removed {_hotloop.clear_cache()} entries")
            _clear_precompiled_headers()
        except OSError as error:
            print(f"hotloop: cannot clear the cache: {error}", file=sys.stderr)
            return 1
    return 0


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")
    return int(text)


def _build(flags: argparse.Namespace) -> int:
    from hotloop._cython import builder, jobs

    try:
        planned = jobs.plan_all(flags.paths, options_from(flags), flags.output)
    except (OSError, ValueError) as error:
        print(f"hotloop: {error}", file=sys.stderr)
        return 2
    try:
        failures = builder.build_all(
            planned,
            force=flags.force,
            workers=flags.jobs,
            quiet=flags.quiet,
            report=flags.report or flags.annotate,
            annotate=flags.annotate,
            stubs=flags.stubs,
        )
    except BrokenPipeError:
        # The reader has gone, and Python would flush what is left at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    if failures and len(planned) > 1:
        print(f"hotloop: {failures} of {len(planned)} modules failed", file=sys.stderr)
    return 1 if failures else 0


def _clear_precompiled_headers() -> None:
    from hotloop._cython.shim import cpp

    if folder := cpp.precompiled_folder():
        for path in folder.glob("*.gch"):
            path.unlink(missing_ok=True)


def _info() -> str:
    model, isa, bits = _hotloop.describe_cpu()
    threads, source = _hotloop.default_num_threads()
    rows = {
        "hotloop": f"{_hotloop.__version__} on Python {sys.version.split()[0]}{sys.abiflags}",
        "CPU": f"{model}; using {isa} ({bits}-bit vectors)",
        "threads": f"{threads}, from {source}",
        "tiers": f"baseline: Cranelift; optimized: {_optimizer()}",
        "njit": "disabled, so functions run in the interpreter"
        if config.DISABLE_JIT
        else "enabled",
        "GPU": describe_gpus(),
        "NVRTC": describe_nvrtc(),
        "cache": _cache(),
    }
    settings = [
        f"  {name}={value}{'' if is_set else ' (default)'}"
        for name, value, is_set in _hotloop.describe_settings()
    ]
    return "\n".join(
        [*(f"{key + ':':<9}{value}" for key, value in rows.items()), "settings:", *settings]
    )


def _optimizer() -> str:
    from importlib import metadata

    try:
        return f"LLVM through llvmlite {metadata.version('llvmlite')}"
    except metadata.PackageNotFoundError:
        return "unavailable, since llvmlite is not installed"


def _cache() -> str:
    status = _hotloop.cache_status()
    if isinstance(status, str):
        return f"off: {status}"
    folder, entries, size, cap = status
    return f"{folder}: {entries} entries, {size / 2**20:.1f} of {cap / 2**20:.0f} MiB"
