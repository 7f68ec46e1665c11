"""The context `c` for which a data model's `box` and `unbox` functions generate their code.

That code is built once for each type. The interpreter then runs it for each conversion, so its
calls of `c.pyapi` act on real objects.
"""

from __future__ import annotations

import builtins
import importlib
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir

from hotloop._functions.classes import models
from hotloop._functions.lowlevel import context, interpreter
from hotloop._functions.lowlevel.representation import of_value
from hotloop._hotloop import CompileError
from hotloop.types import (
    Array,
    BaseAnonymousTuple,
    Boolean,
    Complex,
    Float,
    Integer,
    Optional,
    Signature,
    Type,
    boolean,
    float64,
    int32,
    int64,
    none,
    pyobject,
)


def _set(target: Any, name: str, value: Any) -> int:
    setattr(target, name, value)
    return 0


def _raise(exception: Any, *arguments: Any) -> None:
    if isinstance(exception, str):
        exception = getattr(builtins, exception.removeprefix("PyExc_"))
    raise exception(*arguments)


#: The functions of `c.pyapi` that are one call: their names, that call, and its result's type.
_CALLS: list[tuple[str, Callable[..., Any], Type]] = [
    ("object_getattr object_getattr_string", getattr, pyobject),
    ("object_setattr object_setattr_string", _set, int32),
    ("object_getitem tuple_getitem list_getitem", operator.getitem, pyobject),
    ("object_istrue", bool, int32),
    ("object_str string_from_constant_string", str, pyobject),
    ("object_type", type, pyobject),
    ("list_size tuple_size", len, int64),
    ("import_module import_module_noblock", importlib.import_module, pyobject),
    ("make_none borrow_none", lambda: None, pyobject),
    ("serialize_object unserialize", lambda value: value, pyobject),
    ("bool_from_bool bool_from_long", bool, pyobject),
    ("float_from_double number_float", float, pyobject),
    ("float_as_double", float, float64),
    ("long_from_long long_from_longlong long_from_signed_int long_from_ssize_t", int, pyobject),
    ("number_long", int, pyobject),
    ("long_as_longlong number_as_ssize_t", operator.index, int64),
    ("err_set_string err_set_none err_set_object", _raise, none),
]
_CALLS_BY_NAME = {name: call for names, *call in _CALLS for name in names.split()}


def _apply(builder: Any, function: Any, result: Type, *operands: Any) -> Any:
    """Append a call of a Python function. An operand is a value of the builder's, or any object."""
    values: list[Any] = []
    texts: list[str] = []
    constants: dict[str, Any] = {}
    for operand in operands:
        if isinstance(operand, ir.Value):
            is_object = of_value(pyobject) == operand.type
            texts.append(f"{{{len(values)}}}[0]" if is_object else f"{{{len(values)}}}")
            values.append(operand)
        else:
            constants[name := f"constant{len(constants)}"] = operand
            texts.append(f"{{{name}}}")
    template = f"({{function}}({', '.join(texts)}){',' * (result == pyobject)})"
    of = ir.FunctionType(of_value(result), [value.type for value in values])
    callee = context.Primitive(builder.module, of, builder.module.get_unique_name("python"))
    callee.template, callee.constants = template, constants | {"function": function}
    return builder.call(callee, values)


class _PythonApi:
    def __init__(self, builder: Any) -> None:
        self._builder, self.pyobj = builder, of_value(pyobject)

    def __getattr__(self, name: str) -> Any:
        if name not in _CALLS_BY_NAME:
            raise CompileError(f"hotloop does not have c.pyapi.{name}")
        function, result = _CALLS_BY_NAME[name]
        return lambda *operands: _apply(self._builder, function, result, *operands)  # type: ignore[arg-type]

    def _object(self, function: Any, *operands: Any) -> Any:
        return _apply(self._builder, function, pyobject, *operands)

    def incref(self, obj: Any) -> None:
        """The interpreter counts the references itself."""

    decref = incref

    def get_null_object(self) -> Any:
        return self.pyobj(None)

    def tuple_pack(self, items: Iterable[Any]) -> Any:
        return self._object(lambda *items: items, *items)

    def list_pack(self, items: Iterable[Any]) -> Any:
        return self._object(list, self.tuple_pack(items))

    def dict_pack(self, keyvalues: Iterable[tuple[str, Any]]) -> Any:
        return self._object(dict, self.tuple_pack(map(self.tuple_pack, keyvalues)))

    def call(self, callee: Any, args: Any = None, kws: Any = None) -> Any:
        return self._object(lambda it, args, kws: it(*args or (), **kws or {}), callee, args, kws)

    def call_function_objargs(self, callee: Any, objargs: Iterable[Any]) -> Any:
        return self._object(operator.call, callee, *objargs)

    def call_method(self, callee: Any, method: str, objargs: Iterable[Any] = ()) -> Any:
        return self.call_function_objargs(self._object(getattr, callee, method), objargs)

    def c_api_error(self) -> Any:
        return context.evaluate(self._builder, interpreter.HAS_ERROR, Signature(boolean, []))

    def err_occurred(self) -> Any:
        error = self._object(lambda: Exception)
        return self._builder.select(self.c_api_error(), error, self.get_null_object())

    def err_clear(self) -> None:
        context.evaluate(self._builder, interpreter.CLEAR_ERROR, Signature(none, []))


_NUMBERS = (Boolean, bool), (Integer, int), (Float, float), (Complex, complex)


def _unboxed(described: Type, value: Any) -> Any:
    """Convert as Numba does. The extension checks whatever is left as it is."""
    for cls, convert in _NUMBERS:
        if isinstance(described, cls):
            return convert(value)
    if isinstance(described, Array) and described.mutable and isinstance(value, np.ndarray):
        return _writable(value)
    if isinstance(described, Optional):
        return None if value is None else _unboxed(described.type, value)
    if isinstance(described, BaseAnonymousTuple):
        return tuple(_unboxed(*pair) for pair in zip(described, value, strict=True))
    return value if models.fields_of(described) is None else models.to_members(described, value)


def _writable(array: Any) -> Any:
    """Numba ignores the flag. Memory that really is read-only is copied."""
    if array.flags.writeable:
        return array
    view = array.view()
    try:
        view.flags.writeable = True
    except ValueError:
        return array.copy("K")
    return view


def _boxed(described: Type, value: Any) -> Any:
    return value if models.fields_of(described) is None else models.to_object(described, value)


class _Context:
    def __init__(self, builder: Any) -> None:
        self.builder, self.context, self.pyapi = builder, context.Context(), _PythonApi(builder)

    def __getattr__(self, name: str) -> Any:
        raise CompileError(f"hotloop does not have c.{name}")

    def box(self, typ: Type, val: Any) -> Any:
        return _apply(self.builder, _boxed, pyobject, typ, val)

    def unbox(self, typ: Type, obj: Any) -> models.NativeValue:
        value = _apply(self.builder, _unboxed, typ, typ, obj)
        return models.NativeValue(value, self.pyapi.c_api_error())


def record(function: Any, described: Type, taken: Type) -> interpreter.Program:
    """Return the code of a `box` or an `unbox` function, whose value has the type `taken`."""
    of = ir.FunctionType(ir.VoidType(), [of_value(taken)])
    code = ir.Function(ir.Module(), of, "conversion")
    builder = ir.IRBuilder(code.append_basic_block())
    result = function(described, code.args[0], _Context(builder))
    if isinstance(result, models.NativeValue):
        with builder.if_then(result.is_error or ir.IntType(1)(0)):
            _apply(builder, _raise, none, TypeError, f"{function.__name__} reported an error")
        result = result.value
    builder.ret(result)
    return interpreter.Program(code)
