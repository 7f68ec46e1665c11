"""The values of a function's globals and closure variables at one moment."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from hotloop._functions import bytecode

#: As in Numba, a contiguous array up to this size is copied, and a larger one is read where it is.
_COPIED_BYTES = 10**6


def read(function: FunctionType, name: str) -> tuple[Any, ...]:
    """Return a tuple of the value that a function sees under a name now, or an empty one."""
    if name in function.__code__.co_freevars:
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        with suppress(ValueError):
            return (cell.cell_contents,)
        return ()
    for namespace in function.__globals__, vars(builtins):
        if name in namespace:
            return (_resolved(namespace[name]),)
    return ()


def _resolved(value: Any) -> Any:
    """From Python 3.15 on, reading a global may complete a lazy import."""
    if sys.version_info >= (3, 15):
        from types import LazyImportType

        if isinstance(value, LazyImportType):
            return value.resolve()
    return value


def detached(value: Any) -> Any:
    """Return the value, with a copy of each part that its owner could still change in place."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray):
        return value.copy("K") if value.flags.forc and value.nbytes <= _COPIED_BYTES else value
    if numpy and isinstance(value, numpy.void):
        return value.copy()
    if type(value) is list:
        return list(map(detached, value))
    if isinstance(value, tuple) and (type(value) is tuple or hasattr(value, "_make")):
        return tuple.__new__(type(value), map(detached, value))
    return value


def _is_same(one: Any, other: Any) -> bool:
    """Compare two detached values. Equal numbers may be taken to differ, which only costs time."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, tuple | list):
        return len(one) == len(other) and all(map(_is_same, one, other))
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(one, numpy.ndarray | numpy.void) and one.nbytes <= _COPIED_BYTES:
        layout = (one.dtype, one.shape, one.strides) == (other.dtype, other.shape, other.strides)
        return bool(layout and one.tobytes() == other.tobytes())
    return False


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _members(item)
    else:
        yield value


class Snapshot:
    """What each name in a function's code meant at one moment, also as an attribute of a module.

    A name that was not defined then is read when it is first asked for.
    """

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        codes = bytecode.nested(function.__code__)
        #: Those of its globals and of the attributes that it reads, which code does not tell apart.
        self.names = {name for code in codes for name in code.co_names}
        #: A global is under its name, and an attribute under its name and its owner's identity.
        self.values: dict[str | tuple[str, int], Any] = {}
        #: The snapshots of the callees that Numba inlines, and so reads with each caller.
        self.inlined: dict[Any, Snapshot] = {}
        #: The snapshots of the other callees, by function and by a hash of the argument types.
        self.callees: dict[tuple[Any, int], Snapshot] = {}
        #: The functions that have been made of its `objmode` blocks.
        self.blocks: dict[Any, Any] = {}
        self._owners: dict[int, Any] = {}
        for name in (*function.__code__.co_freevars, *(self.names & function.__globals__.keys())):
            # A lazy import that fails is reported when its name is compiled.
            with suppress(ImportError):
                for value in self.get(name):
                    self._add_attributes(value)

    def _add_attributes(self, value: Any) -> None:
        for module in _members(value):
            if issubclass(type(module), ModuleType) and id(module) not in self._owners:
                self._owners[id(module)] = module
                # Not `getattr`, which would import the lazy submodules that it is asked about.
                attributes = object.__getattribute__(module, "__dict__")
                for name in self.names & attributes.keys():
                    self.values[name, id(module)] = detached(attributes[name])
                    self._add_attributes(attributes[name])

    def get(self, name: str) -> tuple[Any, ...]:
        """Return a tuple of the value of a global or a closure's variable, or an empty one."""
        if name not in self.values:
            if not (found := read(self.function, name)):
                return ()
            self.values[name] = detached(*found)
        return (self.values[name],)

    def attribute(self, owner: Any, name: str) -> Any:
        if (name, id(owner)) not in self.values:
            self.values[name, id(owner)] = detached(getattr(owner, name))
            self._owners[id(owner)] = owner
        return _resolved(self.values[name, id(owner)])

    def members(self) -> Iterator[Any]:
        """Yield each value, or its items if it is a tuple. Its callees are among them."""
        return _members(list(self.values.values()))

    def is_same(self, later: Snapshot) -> bool:
        """Whether code would find in this snapshot all that a later one holds."""
        return all(
            key in self.values and _is_same(self.values[key], value)
            for key, value in later.values.items()
        ) and all(
            callee in self.inlined and self.inlined[callee].is_same(snapshot)
            for callee, snapshot in later.inlined.items()
        )


class Snapshots:
    """All the snapshots of one function. `variants` takes them and chooses among them."""

    def __init__(self) -> None:
        #: That of each compiled variant, by a hash of its argument types.
        self.compiled: dict[int, Snapshot] = {}
        #: The one taken when it was decorated with signatures.
        self.declared: Snapshot | None = None
        #: The functions with signatures that can reach it, and the snapshot taken for them.
        self.callers: WeakSet[Any] = WeakSet()
        self.reserved: Snapshot | None = None
