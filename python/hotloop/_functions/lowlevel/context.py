"""The contexts that Numba hands to an intrinsic's typer and to its `codegen`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from types import SimpleNamespace
from typing import Any, NoReturn

from llvmlite import ir

from hotloop._functions import types
from hotloop._functions.classes.structs import model_fields
from hotloop._functions.definition import Definition
from hotloop._functions.lowlevel import cgutils, representation
from hotloop._functions.lowlevel.representation import BIT, BYTE_POINTER, of_data, of_value, plain
from hotloop._hotloop import CompileError, infer, typeof
from hotloop._prelude import intrinsics
from hotloop._prelude.intrinsics import cast
from hotloop.types import boolean, intp, uintp


class Primitive(ir.Function):  # type: ignore[misc]
    """Stands for an expression of compiled code. In the template, `{0}`, `{1}` and so on are the
    arguments, and `{name}` is one of the constants."""

    template: str
    signature: types.Signature
    constants: dict[str, Any]
    may_write: bool


def evaluate(
    builder: Any,
    template: str,
    signature: types.Signature,
    arguments: Sequence[Any] = (),
    may_write: bool = False,
    **constants: Any,
) -> Any:
    """Append a call of a new `Primitive`."""
    result, *taken = map(of_value, (signature.return_type or types.none, *signature.args))
    name = builder.module.get_unique_name("hotloop")
    callee = Primitive(builder.module, ir.FunctionType(result, taken), name)
    callee.template, callee.signature = template, signature
    callee.constants, callee.may_write = constants, may_write
    return builder.call(callee, arguments)


class _Partial:
    """One of Numba's objects, of which hotloop has only some members."""

    _label = "context"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise CompileError(f"hotloop does not have {self._label}.{name}")


class TypingContext(_Partial):
    _label = "typingctx"
    resolve_value_type = resolve_value_type_prefer_literal = staticmethod(typeof)

    def unify_pairs(self, first: types.Type, second: types.Type) -> Any:
        return _result_of(lambda which, one, other: one if which else other, boolean, first, second)

    def unify_types(self, *typelist: types.Type) -> Any:
        """Return the type of a variable that is given all of these, or None if there is none."""
        return reduce(lambda one, other: one and self.unify_pairs(one, other), typelist)

    def can_convert(self, fromty: types.Type, toty: types.Type) -> bool:
        """As in Numba, a conversion counts though it may lose digits."""
        to = plain(toty)
        return _result_of(lambda value: cast(value, to), fromty) is not None


def _result_of(function: Callable[..., Any], *arguments: types.Type) -> Any:
    """Return the type that a function gives for these, or None if it cannot be compiled."""
    try:
        return infer(Definition(function), types.Signature(None, map(plain, arguments)))
    except CompileError:
        return None


class _Parts(_Partial):
    """The members of a value by name, as Numba's struct proxies show them."""

    def __init__(self, builder: Any, described: Any, value: Any) -> None:
        vars(self).update(_builder=builder, _type=described, _value=value, _label=str(described))

    def _getvalue(self) -> Any:
        return self._value


class _ArrayParts(_Parts):
    def __getattr__(self, name: str) -> Any:
        extents = types.UniTuple(intp, self._type.ndim)
        members = {
            "data": ("{0}", types.CPointer(self._type.dtype)),
            "shape": ("{0}.shape", extents),
            "strides": ("{0}.strides", extents),
            "nitems": ("{0}.size", intp),
            "itemsize": ("{0}.itemsize", intp),
        }
        if name not in members:
            super().__getattr__(name)
        template, result = members[name]
        return evaluate(
            self._builder, template, types.Signature(result, [self._type]), [self._value]
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise CompileError(f"hotloop cannot set an array's {name}; use carray, or a view")


class _StructParts(_Parts):
    """Each member lies on the stack, so that it can be set in a branch."""

    def __init__(self, builder: Any, described: Any, value: Any, fields: dict[str, Any]) -> None:
        super().__init__(builder, described, value)
        members = types.Tuple(list(fields.values()))
        slots = {name: cgutils.alloca_once(builder, of_value(it)) for name, it in fields.items()}
        vars(self).update(_slots=slots, _members=members)
        if value is not None and not isinstance(described, types.Complex):
            value = evaluate(
                builder, "struct_members({0})", types.Signature(members, [described]), [value]
            )
        for position, name in enumerate(fields if value is not None else ()):
            setattr(self, name, builder.extract_value(value, position))

    def _get_ptr_by_name(self, name: str) -> Any:
        return self._slots.get(name) or super().__getattr__(name)

    def __getattr__(self, name: str) -> Any:
        return self._builder.load(self._get_ptr_by_name(name))

    def __setattr__(self, name: str, value: Any) -> None:
        slot = self._get_ptr_by_name(name)
        given, wanted = (getattr(it, "described", None) for it in (value.type, slot.allocated_type))
        if isinstance(given, types.Array) and isinstance(wanted, types.Array) and given != wanted:
            value = _retyped(self._builder, value, given, wanted)
        self._builder.store(value, slot)

    def _getvalue(self) -> Any:
        builder, described = self._builder, self._type
        values = [builder.load(slot) for slot in self._slots.values()]
        if isinstance(described, types.Complex):
            return cgutils.pack_struct(builder, values)
        template = f"new_struct({{of}}, {_placeholders(values)})"
        return evaluate(
            builder, template, types.Signature(described, self._members), values, of=described
        )


def _retyped(builder: Any, array: Any, given: types.Array, wanted: types.Array) -> Any:
    """In Numba an array has one LLVM type, whatever its layout and whether it can be written."""
    same = f"{{view}}({{0}}, 0, {{0}}.shape, {{0}}.strides, '{given.layout}', writable=True)"
    template = "cast({0}, {to})" if given.mutable else f"cast({same}, {{to}})"
    signature = types.Signature(wanted, [given])
    return evaluate(builder, template, signature, [array], view=intrinsics.view, to=wanted)


def _placeholders(arguments: Sequence[Any]) -> str:
    return ", ".join(f"{{{position}}}" for position in range(len(arguments)))


def _do_nothing(*arguments: Any) -> None:
    """The compiler counts the references of every value, so `codegen` need not."""


class Context(_Partial):
    address_size = 64
    enable_boundscheck = False
    enable_nrt = True
    nrt = SimpleNamespace(incref=_do_nothing, decref=_do_nothing)
    typing_context = TypingContext()

    get_value_type = get_argument_type = get_return_type = staticmethod(of_value)
    get_data_type = staticmethod(of_data)
    get_abi_sizeof = staticmethod(representation.size_of)

    def get_dummy_type(self) -> Any:
        return BYTE_POINTER

    def get_dummy_value(self) -> Any:
        return BYTE_POINTER(None)

    def get_constant(self, ty: types.Type, value: Any) -> Any:
        if isinstance(ty := plain(ty), types.Complex):
            return of_value(ty)([complex(value).real, complex(value).imag])
        if not isinstance(ty, types.Scalar):
            raise CompileError(f"a constant of type {ty} needs get_constant_generic")
        return of_value(ty)(float(value) if isinstance(ty, types.Float) else int(value))

    def get_constant_generic(self, builder: Any, ty: types.Type, value: Any) -> Any:
        if isinstance(ty := plain(ty), types.Scalar):
            return self.get_constant(ty, value)
        template = "{value}" if isinstance(ty, types.Static) else "cast({value}, {to})"
        return evaluate(builder, template, types.Signature(ty, []), value=value, to=ty)

    def get_constant_null(self, ty: types.Type) -> Any:
        return of_value(ty)(None)

    get_constant_undef = get_constant_null

    def cast(self, builder: Any, val: Any, fromty: types.Type, toty: types.Type) -> Any:
        given, wanted = plain(fromty), plain(toty)
        if given == wanted:
            return val
        if isinstance(wanted, types.CPointer):
            if isinstance(given, types.Integer):
                return builder.inttoptr(self.cast(builder, val, given, uintp), of_value(wanted))
            pointer = (
                self.make_helper(builder, given, val).data
                if isinstance(given, types.Array)
                else val
            )
            return builder.bitcast(pointer, of_value(wanted))
        if isinstance(given, types.CPointer) and isinstance(wanted, types.Integer):
            return builder.ptrtoint(val, of_value(wanted))
        template = "{to}({0})" if isinstance(wanted, types.Scalar) else "cast({0}, {to})"
        return evaluate(builder, template, types.Signature(wanted, [given]), [val], to=wanted)

    def is_true(self, builder: Any, typ: types.Type, val: Any) -> Any:
        return evaluate(builder, "bool({0})", types.Signature(boolean, [typ]), [val])

    def make_tuple(self, builder: Any, typ: types.Type, values: Sequence[Any]) -> Any:
        return cgutils.make_anonymous_struct(builder, values, of_value(typ))

    def make_helper(self, builder: Any, typ: Any, value: Any = None) -> Any:
        if isinstance(typ, types.Complex):
            parts = dict.fromkeys(["real", "imag"], typ.underlying_float)
            return _StructParts(builder, typ, value, parts)
        if (fields := model_fields(typ)) is not None:
            return _StructParts(builder, typ, value, fields)
        if isinstance(typ, types.Array) and value is not None:
            return _ArrayParts(builder, typ, value)
        raise CompileError(f"hotloop cannot make or take apart {typ} in low-level code")

    make_complex = make_helper

    def make_array(self, typ: types.Array) -> Callable[..., Any]:
        return lambda context, builder, value=None: self.make_helper(builder, typ, value)

    def get_value_as_data(self, builder: Any, ty: types.Type, value: Any) -> Any:
        return builder.zext(value, of_data(ty)) if value.type == BIT else value

    def get_data_as_value(self, builder: Any, ty: types.Type, value: Any) -> Any:
        return builder.icmp_unsigned("!=", value, value.type(0)) if ty == boolean else value

    def pack_value(
        self, builder: Any, ty: types.Type, value: Any, ptr: Any, align: Any = None
    ) -> None:
        builder.store(self.get_value_as_data(builder, ty, value), ptr)

    def unpack_value(self, builder: Any, ty: types.Type, ptr: Any, align: Any = None) -> Any:
        return self.get_data_as_value(builder, ty, builder.load(ptr))

    def get_function(self, fn: Any, sig: types.Signature) -> Callable[..., Any]:
        def call(builder: Any, args: Sequence[Any]) -> Any:
            template = f"{{function}}({_placeholders(args)})"
            if sig.return_type != types.none:
                template = f"cast({template}, {{to}})"
            return evaluate(builder, template, sig, args, True, function=fn, to=sig.return_type)

        return call

    def compile_internal(
        self, builder: Any, impl: Any, sig: types.Signature, args: Sequence[Any], locals: Any = None
    ) -> Any:
        return self.get_function(Definition(impl, (), {"locals": locals}), sig)(builder, args)
