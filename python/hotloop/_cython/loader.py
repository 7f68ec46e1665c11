"""What a built module's ``NAME.py`` calls. Those files outlive this version, so `load` must stay.

Every import of a built module comes through here, so nothing else is imported.
"""

from __future__ import annotations

from hotloop import _hotloop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _CarriedSource:
    """A loader's `get_source`, which tracebacks ask when the source file is gone."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __call__(self, name: str) -> str | None:
        with open(self._path, "rb") as file:
            return _hotloop.cython_source(file.read())


def load(namespace: dict[str, Any]) -> None:
    """Run the data file that lies beside the module with these globals."""
    path = namespace["__file__"].rpartition(".")[0] + ".hotloop"
    importer = namespace.get("__loader__")
    try:
        if importer is not None and hasattr(importer, "get_data"):
            data = importer.get_data(path)
        else:
            with open(path, "rb") as file:
                data = file.read()
    except OSError as error:
        name = namespace["__name__"]
        raise ImportError(f"cannot load {name}: {error}", name=name) from None
    if importer is not None and type(importer).__name__ == "SourceFileLoader":
        importer.get_source = _CarriedSource(path)
    _hotloop.cython_execute(data, namespace)


def _reduce(self: object) -> tuple[Any, ...]:
    import copyreg

    state = _hotloop.cython_get_fields(self), getattr(self, "__dict__", None)
    return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]


def _set_state(self: object, state: tuple[dict[str, Any], dict[str, Any] | None]) -> None:
    fields, attributes = state
    _hotloop.cython_set_fields(self, fields)
    if attributes:
        self.__dict__.update(attributes)


#: The `__reduce__` and `__setstate__` of every `cdef class` that has none of its own.
PICKLING = _reduce, _set_state
