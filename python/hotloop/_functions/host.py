"""Answers the questions of the extension: what names mean, and what unusual values are.

The extension calls these functions by name, and each is off the path of a plain warm call.
"""

from __future__ import annotations

import collections
import enum
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from hotloop import _prelude
from hotloop._functions import bytecode, library, overloads, snapshots, source, types, variants
from hotloop._functions.definition import Definition, find_definition
from hotloop._functions.snapshots import Snapshot
from hotloop._hotloop import CompileError

element_type = types.from_dtype
library_value = library.value_of
numpy_dtype = np.dtype
locate = source.locate
keep_globals = variants.keep
is_overloaded = overloads.is_overloaded
overload_for = overloads.find

_NUMBERS = (int, float, complex, np.bool_, np.integer, np.inexact)
#: The flag of the classes that are written in C.
_IMMUTABLE_TYPE = 1 << 8

_PRELUDE_DEFINITIONS: dict[FunctionType, Definition] = {}
_TUPLE_CLASSES: dict[type, Any] = {}


def definition_of(function: Any) -> Definition:
    definition = _find_definition(function)
    if definition is None:
        raise CompileError(f"{describe(function)} is not a compiled function")
    return definition


def _find_definition(value: Any) -> Definition | None:
    if not isinstance(value, FunctionType) or not str(value.__module__).startswith(
        _prelude.__name__
    ):
        return find_definition(value)
    if value not in _PRELUDE_DEFINITIONS:
        options = _prelude.options_of(value)
        definition = Definition(value, (), options, options.get("elementwise", False))
        definition.is_library, definition.wraparound = True, options.get("wraparound", True)
        _PRELUDE_DEFINITIONS[value] = definition
    return _PRELUDE_DEFINITIONS[value]


def globals_of(function: Any, types_hash: int, caller: Any, used: variants.Used) -> Snapshot:
    """Return the globals of a variant of a user's function. A library function is its own."""
    caller = caller if isinstance(caller, Snapshot) else None
    return variants.choose(definition_of(function), types_hash, caller, used)


def look_up(globals_: Any, name: str) -> tuple[Any, ...]:
    """Return a tuple of the value that a function sees under a name, or an empty one."""
    if not isinstance(globals_, Snapshot):
        found = snapshots.read(definition_of(globals_).function, name)
    elif name == "__debug__":
        found = (source.find(globals_.function).is_debug,)
    else:
        found = globals_.get(bytecode.mangled(globals_.function.__code__, name))
    return tuple(_readable(name, value) for value in found)


def _readable(name: str, value: Any) -> Any:
    if type(value) in (dict, set):
        raise CompileError(
            f"compiled code cannot read the global {type(value).__name__} {name!r}; "
            "pass a typed.Dict as an argument, or use a tuple or an array"
        )
    if type(value) is list:
        return tuple.__new__(types.ListAsTuple, (_readable(name, item) for item in value))
    return value


def attribute(globals_: Any, owner: types.Static, name: str) -> tuple[Any, ...]:
    """Return a tuple of an attribute's value, or an empty one. A field gives its default."""
    if isinstance(owner, types.TupleClass) and name in owner._value._fields:
        defaults = owner._value._field_defaults
        return (defaults[name],) if name in defaults else ()
    candidates = [value_of(owner), *([owner.dtype] if isinstance(owner, types.DTypeSpec) else [])]
    # A library's attributes do not change, and some of its objects are made anew each time.
    is_frozen = isinstance(globals_, Snapshot) and isinstance(owner, types.Opaque)
    for candidate in candidates:
        try:
            value = globals_.attribute(candidate, name) if is_frozen else getattr(candidate, name)
        except AttributeError:
            continue
        # The name that leads to a method is the only one that it has.
        is_method = isinstance(owner, types.Library) and callable(value)
        if is_method and isinstance(_static(value), types.Opaque):
            return (types.Library(f"{owner._value}.{name}"),)
        if isinstance(candidate, type) and callable(value):
            from hotloop._functions.classes import plain

            value = plain.class_attribute(candidate, value)
        return (value,)
    return ()


def mangled(function: Any, name: str) -> str:
    return bytecode.mangled(definition_of(function).function.__code__, name)


def __getattr__(name: str) -> Any:
    """The questions about buffers and structs, whose modules most programs never need."""
    if name in ("BufferArray", "find_buffer"):
        from hotloop._functions import buffers

        return globals().setdefault(name, getattr(buffers, name))
    if name not in ("box", "struct_fields", "struct_type"):
        raise AttributeError(name)
    from hotloop._functions.classes import structs

    return globals().setdefault(name, getattr(structs, name))


def value_of(described: types.Static) -> Any:
    """Return the object that a static type stands for."""
    if isinstance(described, types.DTypeSpec):
        try:
            return types.as_dtype(described)
        except TypeError:
            return described.dtype
    if isinstance(described, types.Library):
        return library.value_of(described._value)
    return described._value


def freeze(value: Any) -> tuple[Any, bool]:
    """Return a global as the extension should read it, and whether that is a static type."""
    frozen = _frozen(value)
    return frozen, isinstance(frozen, types.Type)


def _frozen(value: Any) -> Any:
    if value is None or isinstance(value, (*_NUMBERS, np.datetime64, str, bytes, range, slice)):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(_tuple_class(type(value)), map(_frozen, value))
    if isinstance(value, np.void) and value.dtype.names:
        return value.copy()
    if isinstance(value, np.ndarray):
        array = native(value).view()
        array.flags.writeable = False
        return array
    return _static(value)


def _tuple_class(cls: Any) -> Any:
    """The named tuples of C code, such as `sys.float_info`, get a class of the usual kind."""
    names = getattr(cls, "__match_args__", ())
    if hasattr(cls, "_make") or len(names) != getattr(cls, "n_sequence_fields", None):
        return cls if hasattr(cls, "_make") else tuple
    return _TUPLE_CLASSES.setdefault(cls, collections.namedtuple(cls.__name__, names))


def _static(value: Any) -> Any:
    if isinstance(value, types.Type):
        return value if isinstance(value, types.Static) else types.DTypeSpec(value)
    if value is Ellipsis:
        return types.EllipsisType(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        try:
            if isinstance(value, np.dtype) or value in np.sctypeDict.values():
                return types.DTypeSpec(types.from_dtype(value))
        except CompileError:
            pass
    if isinstance(value, type) and issubclass(value, BaseException):
        return types.ExceptionClass(value)
    if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
        return types.TupleClass(value)
    if name := library.name_of(value) if callable(value) else library.name_of_indexed(value):
        return types.Library(name)
    if _find_definition(value) is not None:
        return types.Dispatcher(value)
    if isinstance(value, type):
        _load_extensions(value)
    if _has_address(value):
        from hotloop._functions import foreign

        return foreign.type_of_wrapper(value)
    if "ctypes" in sys.modules and callable(value):
        from hotloop._functions import foreign

        return foreign.type_of(value) or types.Opaque(value)
    return types.Opaque(value)


def _has_address(value: Any) -> bool:
    return hasattr(type(value), "__wrapper_address__")


def adapt(value: Any) -> Any:
    """Return an argument that the extension cannot read, as an array, a tuple or a static type."""
    if _has_address(value):
        return _static(value)
    if "numpy.random" in sys.modules and isinstance(value, np.random.Generator):
        from hotloop._functions import generators

        return generators.as_argument(value)
    if (instance := _as_instance(value)) is not None:
        return instance
    if not isinstance(value, np.generic):
        from hotloop._functions import buffers

        try:
            return buffers.as_array(value) if not callable(value) else _static(value)
        except (TypeError, ValueError):
            pass
    if isinstance(value, np.dtype | enum.Enum | ModuleType) or value is Ellipsis:
        return _static(value)
    raise CompileError(f"a compiled function cannot take {describe(value)}; {_instead_of(value)}")


def integer_type(cls: type[int]) -> types.Type:
    """Return the type of the instances of a subclass of `int`."""
    return types.IntEnumMember(cls) if issubclass(cls, enum.IntEnum) else types.Integer("int64")


def _load_extensions(cls: type) -> None:
    if "numba" in sys.modules:
        from hotloop._functions import entry_points

        entry_points.load_for(cls)


def _as_instance(value: Any) -> Any:
    """Return an object of a class that compiled code has a struct for, with its type."""
    if isinstance(value, type | FunctionType | np.dtype) or find_definition(value):
        return None
    from hotloop._functions.classes import structs

    _load_extensions(type(value))
    # Buffers and builtin functions come this way too, and should not wait for an import.
    if (unboxed := structs.adapt(value)) is not None or type(value).__flags__ & _IMMUTABLE_TYPE:
        return unboxed
    from hotloop._functions.classes import plain

    is_plain = plain.is_copied(type(value)) and not is_overloaded(types.Opaque(value))
    return plain.adapt(value) if is_plain else None


def declared_type(function: Any, described: types.Type) -> types.Type:
    """Return what `typeof` gives for a function: a `cfunc` has the type of its signature."""
    foreign = sys.modules.get("hotloop._functions.foreign")
    if foreign and isinstance(function, foreign.CFunc):
        return types.FunctionType(function._definition.signatures[0])
    return described


def check_signature(function: Any, described: types.FunctionType) -> None:
    """Raise unless `function` can be a value of this type."""
    definition, wanted = find_definition(function), described.signature.args
    if definition is None:
        raise TypeError(f"only a decorated function can be a {described}, not {describe(function)}")
    offered = [signature.args for signature in definition.signatures]
    if len(definition.parameters.names) != len(wanted) or (offered and wanted not in offered):
        raise TypeError(f"{describe(function)} does not have the signature of {described}")


def generator_locks(values: list[Any]) -> list[Any]:
    from hotloop._functions import generators

    return generators.locks_in(values)


def _instead_of(argument: Any) -> str:
    if isinstance(argument, dict):
        return "pass a hotloop.typed.Dict"
    if hasattr(argument, "__array__") and not isinstance(argument, np.generic):
        return "pass numpy.asarray() of it"
    if hasattr(argument, "__next__"):
        return (
            "an iterator cannot come from Python, so make it in compiled code or pass list() of it"
        )
    if hasattr(argument, "__iter__") and not hasattr(argument, "shape"):
        return "pass list() of it"
    return "pass the numbers and arrays that it holds, or a named tuple of them"


def native(array: Any) -> Any:
    """Return the array, or a copy if it has the other byte order. Alignment does not matter."""
    if array.dtype.isnative:
        return array
    copy = array.astype(array.dtype.newbyteorder("="))
    copy.flags.writeable = array.flags.writeable
    return copy


def write_back(copies: list[tuple[Any, Any]], passed: list[Any]) -> None:
    """Write what a call has changed in its `native` copies, or nothing if they should be one.

    `passed` has the objects whose memory the call was given.
    """
    changes = [
        (original, copy, native(original).view(raw) != copy.view(raw))
        for original, copy in copies
        for raw in [f"V{copy.itemsize}"]
    ]
    others = [*(it for it, _ in copies), *(it for it in passed if isinstance(it, np.ndarray))]
    for original in (original for original, _, is_changed in changes if is_changed.any()):
        if any(other is not original and np.shares_memory(other, original) for other in others):
            raise ValueError(
                "a compiled function wrote to memory where a big-endian array overlaps another "
                "argument; convert their base with astype(dtype.newbyteorder('=')) first"
            )
    for original, copy, is_changed in changes:
        if copy.flags.writeable:
            np.copyto(original, copy, where=is_changed)


def prelude_function(callee: types.Static) -> Any:
    """Return the prelude's function for a name, or the one it makes for a ufunc or its method."""
    value = callee._value
    if isinstance(callee, types.Library):
        if function := _prelude.find(value):
            return function
        owner, _, method = value.rpartition(".")
        if _is_plain_ufunc(ufunc := library.loaded(owner)) and (ufunc.nin, ufunc.nout) == (2, 1):
            from hotloop._prelude import ufunc_methods

            return ufunc_methods.method_of(ufunc, method)
        value = library.loaded(value)
    if _is_plain_ufunc(value):
        from hotloop._prelude import ufunc_loops

        return ufunc_loops.function_for(value)
    return None


def _is_plain_ufunc(value: Any) -> bool:
    return isinstance(value, np.ufunc) and value.signature is None


def describe(value: Any) -> str:
    name = getattr(value, "__name__", None) if callable(value) else None
    if isinstance(value, ModuleType):
        return f"the module {value.__name__!r}"
    if isinstance(name, str):
        return f"the {'class' if isinstance(value, type) else 'function'} {name!r}"
    return f"an object of type {type(value).__name__!r}"


def exported(module: str, name: str) -> int:
    """Return the address of a routine of BLAS or LAPACK."""
    from hotloop._functions.fortran import routine_address

    return routine_address(module, name)


def new_container(is_dict: bool) -> Any:
    from hotloop import typed

    cls = typed.Dict if is_dict else typed.List
    return cls.__new__(cls)


def set_to_container(items: set[Any]) -> Any:
    from hotloop._functions import containers

    return containers.from_set(items)


def container_to_set(container: Any) -> set[Any]:
    from hotloop._functions import containers

    return set(containers.items(container))


def lists_to_dict(keys: Any, values: Any) -> Any:
    from hotloop._functions import containers

    return containers.from_lists(keys, values)


def update_from_container(target: set[Any] | dict[Any, Any], container: Any) -> None:
    from hotloop._functions import containers

    if isinstance(target, dict):
        containers.update_dict(target, container)
    else:
        containers.update_set(target, container)
