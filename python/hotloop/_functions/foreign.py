"""Between compiled code and C: ctypes functions that it calls, and `cfunc`s that C calls."""

from __future__ import annotations

import ctypes
import enum
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from hotloop._functions import types
from hotloop._functions.definition import Definition, check_options
from hotloop._functions.dispatcher import Dispatcher
from hotloop._functions.locks import cached
from hotloop._hotloop import CompileError
from hotloop.types import parse_signature, uint8, uint64


class Kind(enum.IntEnum):
    """What a call of a C function must hold while it runs."""

    PLAIN = 0
    #: The random generator that is its first argument. The prelude marks such functions.
    GENERATOR = 1
    #: The GIL.
    PYTHON = 2


def type_of(function: Any) -> types.Foreign | None:
    """Return the static type of a ctypes function, or None for anything else."""
    if not isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return None
    if function.argtypes is None:
        raise CompileError("compiled code can call a ctypes function only if its argtypes are set")
    parameters = tuple(map(_passed_as, function.argtypes))
    result = None if function.restype is None else _passed_as(function.restype)
    is_python = function._flags_ & ctypes._FUNCFLAG_PYTHONAPI  # type: ignore[attr-defined]
    kind = Kind.PYTHON if is_python else getattr(function, "_hotloop_kind", Kind.PLAIN)
    address = ctypes.cast(function, ctypes.c_void_p).value
    return types.Foreign(address, parameters, result, int(kind))


def type_of_wrapper(wrapper: types.WrapperAddressProtocol) -> types.Foreign:
    signature = parse_signature(wrapper.signature())
    parts = [*signature.args, *{signature.return_type or types.none} - {types.none}]
    passed = [uint64 if isinstance(part, types.CPointer) else part for part in parts]
    for part in passed:
        if not isinstance(part, types.Boolean | types.Integer | types.Float):
            raise CompileError(f"compiled code cannot pass {part} to or from a C function")
    result = passed.pop() if len(passed) > len(signature.args) else None
    if not (address := wrapper.__wrapper_address__()):
        raise CompileError(f"the address of this {type(wrapper).__name__} is null")
    return types.Foreign(address, tuple(passed), result, int(Kind.PLAIN))


def address_of(symbol: str) -> int:
    binding = sys.modules.get("llvmlite.binding")
    address = binding and binding.address_of_symbol(symbol)
    if not address and (function := getattr(ctypes.CDLL(None), symbol, None)):
        address = ctypes.cast(function, ctypes.c_void_p).value
    if not address:
        raise CompileError(f"no C function {symbol!r} has been loaded")
    return int(address)


def _passed_as(c_type: Any) -> types.Type:
    code = getattr(c_type, "_type_", None)
    if code == "P" or (isinstance(c_type, type) and issubclass(c_type, ctypes._Pointer)):
        return uint64
    if not isinstance(code, str) or code not in "?bBhHiIlLqQfd":
        raise CompileError(f"compiled code cannot pass {c_type} to or from a C function")
    return types.from_dtype(code)


class CFunc:
    """A function with an address that C can call. It is compiled when that is first asked for."""

    def __init__(
        self, function: Callable[..., Any], signature: Any, options: dict[str, Any]
    ) -> None:
        self._signature = parse_signature(signature)
        if self._signature.return_type is None:
            raise TypeError(f"a cfunc's signature needs a result type, and {signature!r} has none")
        inside = types.Signature(self._signature.return_type, map(_inside, self._signature.args))
        self._definition = Definition(function, [inside], options)
        self._compiled = Dispatcher(self._definition)
        self._definition.declare(self._compiled)
        vars(self).update(vars(self._compiled))

    @cached
    def address(self) -> int:
        """The address of the C function, which stays valid until the process ends."""
        return self._compiled._export(self._definition.signatures[0])

    @cached
    def ctypes(self) -> Any:
        """The C function as a ctypes object, which `scipy.LowLevelCallable` takes."""
        address, parts = self.address, (self._signature.return_type, *self._signature.args)
        return ctypes.CFUNCTYPE(*map(_c_type, parts))(address)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._definition.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<hotloop C function {self._compiled.__qualname__}>"


def _inside(parameter: types.Type) -> types.Type:
    """Compiled code sees a pointer as an array that has no end."""
    if isinstance(parameter, types.Array):
        raise TypeError(f"a cfunc cannot take {parameter}; take a types.CPointer and use carray")
    if not isinstance(parameter, types.CPointer):
        return parameter
    return types.Array(pointee(parameter), 1, "C")


def pointee(pointer: types.CPointer) -> types.Type:
    """Return the element type of the array that compiled code sees in place of a pointer."""
    if isinstance(pointer.dtype, types.CPointer):
        return uint64
    return uint8 if pointer.dtype == types.none else pointer.dtype


def _c_type(part: Any) -> Any:
    if isinstance(part, types.CPointer):
        is_opaque = isinstance(part.dtype, types.NoneType | types.Record | types.Complex)
        return ctypes.c_void_p if is_opaque else ctypes.POINTER(_c_type(part.dtype))
    return None if part == types.none else np.ctypeslib.as_ctypes_type(types.as_dtype(part))


def cfunc(sig: Any, **options: Any) -> Callable[[Callable[..., Any]], CFunc]:
    """Compile a function for one signature, as a callback for C. It takes `jit`'s options."""
    if isinstance(sig, FunctionType):
        raise TypeError("cfunc needs a signature, as in @cfunc('float64(float64)')")
    check_options(options)
    return lambda function: CFunc(function, sig, options)


def carray(ptr: Any, shape: Any, dtype: Any = None) -> Any:
    """Return the array in C order that lies at a pointer. A `void *` needs `dtype`."""
    return _array_at(ptr, shape, dtype, "C")


def farray(ptr: Any, shape: Any, dtype: Any = None) -> Any:
    """Like `carray`, in Fortran order."""
    return _array_at(ptr, shape, dtype, "F")


def _array_at(pointer: Any, shape: Any, dtype: Any, order: Any) -> Any:
    if dtype is None and not isinstance(pointer, ctypes._Pointer):
        raise TypeError("a pointer without a type needs the dtype argument")
    dtype = np.dtype(pointer._type_ if dtype is None else dtype)
    memory = ctypes.c_char * (int(np.prod(shape)) * dtype.itemsize)
    buffer = ctypes.cast(pointer, ctypes.POINTER(memory)).contents
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)
