"""The import hook that makes the modules of `_table`. Their members are found when first used."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from hotloop.as_numba import _table


def _lacks(name: str) -> str:
    return (
        f"{name} is not available: `import numba` gives hotloop here, which has Numba's public "
        "API but not the internals of its compiler; code that needs them must run on Numba itself"
    )


class Alias(ModuleType):
    """One of Numba's modules. Each member is the very object that the table names."""

    def __getattr__(self, name: str) -> Any:
        if f"{self.__name__}.{name}" in _table.MODULES:
            return importlib.import_module(f"{self.__name__}.{name}")
        if name == "__all__":
            return [it for it in self._members() if not it.startswith("_")]
        for row in reversed(_table.MODULES[self.__name__]):
            if (found := row.find(name)) is not None:
                return vars(self).setdefault(name, found[0])
        raise AttributeError(_lacks(f"{self.__name__}.{name}"))

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *self._members()})

    def _members(self) -> list[str]:
        return [name for row in _table.MODULES[self.__name__] for name in row.members()]


class Importer:
    """The finder and the loader of `numba` and of all below it."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "numba":
            return None
        # A name that Numba has never had, or has dropped, is missing in the usual way.
        if name not in _table.MODULES and name.count(".") == 1 and name not in _table.INTERNAL:
            return None
        spec = ModuleSpec(name, cls, origin=_table.__file__, is_package=True)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        # `from numba.core import x` comes here too if `x` is no member. Python would replace an
        # error that had the `name` attribute with its own, which says less.
        if spec.name not in _table.MODULES:
            raise ModuleNotFoundError(_lacks(spec.name))
        return Alias(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        for row in _table.MODULES[module.__name__]:
            if row.names == _table.ITSELF:
                sys.modules[module.__name__] = importlib.import_module(row.home)
                return
