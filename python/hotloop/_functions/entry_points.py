"""Loads the extensions that packages declare for Numba, while `import numba` gives hotloop.

Numba loads them all before it first compiles. Looking for them takes longer than a small first
compilation, so a package's are loaded only when compiled code meets one of its classes.
"""

from __future__ import annotations

import sys
import warnings
from functools import cache
from typing import Any

_LOADED: set[str] = {"hotloop", "numpy", "__main__"}


def load_for(cls: type) -> None:
    package = str(cls.__module__).partition(".")[0]
    is_aliased = type(sys.modules.get("numba")).__module__.startswith("hotloop.")
    if not is_aliased or package in _LOADED or package in sys.stdlib_module_names:
        return
    _LOADED.add(package)
    for entry in _declared():
        if entry.module.partition(".")[0] == package:
            try:
                entry.load()()
            except Exception as error:
                message = f"the Numba extension {entry.value} failed to load: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)


@cache
def _declared() -> list[Any]:
    from importlib.metadata import entry_points

    return list(entry_points(group="numba_extensions", name="init"))
