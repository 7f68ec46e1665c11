"""The ``%%hotloop`` cell magic: the cell is a Cython module, whose names join the notebook's."""

from __future__ import annotations

import argparse
import dataclasses
import hashlib
import os
import shlex
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from hotloop._cython import module
from hotloop._cython.extras import annotate
from hotloop._cython.flags import add_flags, options_from
from hotloop._cython.jobs import plan
from hotloop._cython.report import describe


def register(shell: Any) -> None:
    def hotloop(line: str, cell: str) -> None:
        """Build the cell as Cython and import its names. `%%hotloop --help` lists the options."""
        shell.push(_run(line, cell))

    shell.register_magic_function(hotloop, "cell")


def _from_here(options: module.Options) -> module.Options:
    """The cell's own folder is gone by the time it runs, so no path may start there."""
    return dataclasses.replace(
        options,
        include_dirs=[it.absolute() for it in (*options.include_dirs, Path())],
        library_dirs=[it.absolute() for it in options.library_dirs],
        runtime_library_dirs=[*map(os.path.abspath, options.runtime_library_dirs)],
    )


def _display(built: module.Built) -> None:
    from IPython import display

    listing, main = annotate(built)
    shown: Any = display
    shown.display_html(listing.fragment(main), raw=True)


def _run(line: str, cell: str) -> dict[str, object]:
    parser = argparse.ArgumentParser("%%hotloop")
    add_flags(parser)
    try:
        flags = parser.parse_args(shlex.split(line))
    except SystemExit:
        # The parser has said why.
        return {}
    options = options_from(flags)
    name = "_hotloop_cell_" + hashlib.sha256(f"{line}\n{cell}".encode()).hexdigest()[:16]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, f"{name}.pyx")
        source.write_text(cell, encoding="utf-8")
        options = _from_here(plan(source, options, None).options)
        built = module.build(source, name, options, extras=module.Extras(listing=flags.annotate))
        if flags.report or flags.annotate:
            print(describe(built))
    if flags.annotate:
        _display(built)
    loaded = sys.modules[name] = ModuleType(name)
    try:
        module.execute(built.data, loaded, built.root)
    except BaseException:
        del sys.modules[name]
        raise
    names = vars(loaded)
    exported = names.get("__all__", [name for name in names if not name.startswith("__")])
    return {name: names[name] for name in exported}
