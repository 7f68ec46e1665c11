"""A pytest plugin under which `import numba` gives hotloop.

The packages under test also import private parts of Numba. Those get empty stand-ins, so a test
that needs one to work fails.
"""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

import hotloop

_PUBLIC_MODULES = ["types", "typed", "extending"]

#: The empty classes of each private module. A module with none is there only to be imported.
_PRIVATE = {
    "config": [],
    "core": [],
    "core.types": ["Type"],
    "np": [],
    "np.linalg": ["_LAPACK"],
    "np.ufunc": [],
    "np.ufunc.gufunc": ["GUFunc"],
}


def _add(name: str, module: ModuleType) -> None:
    sys.modules[f"numba.{name}"] = module
    parent, _, leaf = f"numba.{name}".rpartition(".")
    setattr(sys.modules[parent], leaf, module)


def _public(name: str) -> Any:
    return getattr(hotloop, name)


def install() -> None:
    numba = sys.modules["numba"] = ModuleType("numba")
    vars(numba).update(__path__=[], __getattr__=_public, objmode=type("objmode", (), {}))
    for name in _PUBLIC_MODULES:
        _add(name, importlib.import_module(f"hotloop.{name}"))
    for name, classes in _PRIVATE.items():
        module = ModuleType(f"numba.{name}")
        vars(module).update({empty: type(empty, (), {}) for empty in classes}, __path__=[])
        _add(name, module)


install()
