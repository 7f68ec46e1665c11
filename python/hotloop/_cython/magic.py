"""The ``%%hotloop`` cell magic: the cell is a Cython module, whose names join the notebook's."""

from __future__ import annotations

import argparse
import dataclasses
import hashlib
import linecache
import shlex
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from hotloop._cython import module
from hotloop._cython.flags import add_flags, options_from
from hotloop._cython.jobs import plan
from hotloop._cython.report import describe


def register(shell: Any) -> None:
    def hotloop(line: str, cell: str) -> None:
        """Build the cell as Cython and import its names. `%%hotloop --help` lists the options."""
        shell.push(_run(line, cell))

    shell.register_magic_function(hotloop, "cell")


def _run(line: str, cell: str) -> dict[str, object]:
    parser = argparse.ArgumentParser("%%hotloop")
    add_flags(parser)
    try:
        flags = parser.parse_args(shlex.split(line))
    except SystemExit:
        # The parser has said why.
        return {}
    options = options_from(flags)
    options = dataclasses.replace(options, include_dirs=(*options.include_dirs, Path.cwd()))
    name = "_hotloop_cell_" + hashlib.sha256(f"{line}\n{cell}".encode()).hexdigest()[:16]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, f"{name}.pyx")
        source.write_text(cell, encoding="utf-8")
        built = module.build(source, name, plan(source, options, None).options)
    # Tracebacks show the cell's lines although its file is gone.
    linecache.cache[str(source)] = (len(cell), None, cell.splitlines(keepends=True), str(source))
    if flags.report:
        print(describe(built))
    loaded = sys.modules[name] = ModuleType(name)
    try:
        module.execute(built.data, loaded)
    except BaseException:
        del sys.modules[name]
        raise
    names = vars(loaded)
    exported = names.get("__all__", [name for name in names if not name.startswith("__")])
    return {name: names[name] for name in exported}
