"""Pickles compiled functions: by name where another process can import them, and else by value.

A function by value is its source, its code, and the globals and closure variables that it names.
Those are set after the function is made, so that it may refer to itself.
"""

from __future__ import annotations

import builtins
import importlib
import marshal
import sys
from collections.abc import Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from hotloop._functions import bytecode, snapshots, source
from hotloop._functions.definition import JITABLE, Definition
from hotloop._functions.dispatcher import COPIED_ATTRIBUTES, Dispatcher, dispatcher_for
from hotloop._hotloop import CompileError

_FORMAT = 1

#: The functions loaded most recently. A worker gets one with every task, and compiles it once.
_LOADED: dict[bytes, Dispatcher] = {}
_MAX_LOADED = 128


def importable_name(value: Any) -> str | None:
    """Return the name that `pickle` can find `value` by, in any process."""
    name, found = getattr(value, "__qualname__", ""), sys.modules.get(value.__module__)
    for attribute in name.split("."):
        found = getattr(found, attribute, None)
    return name if found is value and value.__module__ != "__main__" else None


class _Call:
    """Pickles as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def reduce_definition(definition: Definition) -> tuple[Any, ...]:
    return _make_definition, (_outline(definition),), _surroundings(definition), None, None, _fill


def reduce_dispatcher(dispatcher: Dispatcher) -> tuple[Any, ...]:
    definition = dispatcher._definition
    arguments = _outline(definition), definition.identity, dispatcher._is_optimized
    return _make_dispatcher, arguments, _surroundings(definition), None, None, _fill


def _outline(definition: Definition) -> dict[str, Any]:
    function = definition.function
    try:
        version, offset = definition.source.version, definition.source.offset
        place = None if version.is_decompiled else (version.file, version.text, offset)
    except CompileError:
        place = None
    return {
        "format": _FORMAT,
        "python": sys.implementation.cache_tag,
        "code": marshal.dumps(function.__code__),
        "source": place,
        "attributes": {name: getattr(function, name) for name in COPIED_ATTRIBUTES},
        "definition": (definition.given_signatures, definition.options, definition.elementwise),
        "loops": definition.loops,
    }


def _names(code: CodeType) -> Iterator[str]:
    """Yield the globals that the code may read. The other names that it holds are attributes."""
    import dis

    for inner in bytecode.nested(code):
        yield from (it.argval for it in dis.get_instructions(inner) if it.opname == "LOAD_GLOBAL")


def _surroundings(definition: Definition) -> tuple[Any, ...]:
    function, code = definition.function, definition.function.__code__
    declared = definition.snapshots.declared
    read = declared.get if declared else partial(snapshots.read, function)
    named = {name for name in _names(code) if name in function.__globals__}
    namespace = {name: _portable(value) for name in sorted(named) for value in read(name)}
    cells = {
        at: _portable(value) for at, name in enumerate(code.co_freevars) for value in read(name)
    }
    return namespace, cells, function.__defaults__, function.__kwdefaults__


def _portable(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _Call(importlib.import_module, value.__name__)
    is_jitable = isinstance(value, FunctionType) and value in JITABLE
    if is_jitable and not importable_name(value):
        return _Call(_make_jitable, JITABLE[value])
    return value


def _make_definition(outline: dict[str, Any]) -> Definition:
    name = outline["attributes"]["__name__"]
    if outline["format"] > _FORMAT:
        raise ValueError(f"{name} was pickled by a newer hotloop; upgrade to load it")
    if outline["python"] != sys.implementation.cache_tag:
        raise ValueError(f"{name} was pickled by {outline['python']}, and loads only there")
    code = marshal.loads(outline["code"])
    namespace = {"__name__": outline["attributes"]["__module__"], "__builtins__": builtins}
    closure = tuple(CellType() for _ in code.co_freevars)
    function = FunctionType(code, namespace, closure=closure)
    for attribute, value in outline["attributes"].items():
        setattr(function, attribute, value)
    if outline["source"] is not None:
        source.remember(code.co_filename, outline["source"][1])
    definition = Definition(function, *outline["definition"])
    definition.loops = outline.get("loops", ())
    return definition


def _make_dispatcher(outline: dict[str, Any], identity: bytes, is_optimized: bool) -> Dispatcher:
    dispatcher = _LOADED.pop(identity, None) or dispatcher_for(_make_definition(outline))
    _LOADED[identity] = dispatcher
    for oldest in list(_LOADED)[:-_MAX_LOADED]:
        _LOADED.pop(oldest, None)
    return dispatcher.optimize() if is_optimized else dispatcher


def _make_jitable(definition: Definition) -> FunctionType:
    JITABLE[definition.function] = definition
    return definition.function


def _fill(target: Definition | Dispatcher, surroundings: tuple[Any, ...]) -> None:
    function: Any = target.function if isinstance(target, Definition) else target.py_func
    namespace, cells, function.__defaults__, function.__kwdefaults__ = surroundings
    function.__globals__.update(namespace)
    for position, value in cells.items():
        (function.__closure__ or ())[position].cell_contents = value
    if isinstance(target, Dispatcher) and target._definition.snapshots.declared is None:
        target._definition.declare(target)
