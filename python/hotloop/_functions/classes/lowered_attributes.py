"""Attributes in Numba's low-level style: a template gives the type, and a function the code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from hotloop import types
from hotloop._functions import overloads
from hotloop._hotloop import CompileError

_Registered = TypeVar("_Registered", bound=Callable[..., Any])


class AttributeTemplate:
    """Gives the attributes of the types that `key` stands for their own types. A subclass has a
    method `resolve_NAME(typ)` for each, or `generic_resolve(typ, name)` for all."""

    #: A type, or a class of types.
    key: ClassVar[Any]

    def __init__(self, context: Any) -> None:
        self.context = context

    def resolve(self, typ: types.Type, name: str) -> types.Type | None:
        specific = getattr(self, f"resolve_{name}", None)
        return specific(typ) if specific else self.generic_resolve(typ, name)

    def generic_resolve(self, typ: types.Type, name: str) -> types.Type | None:
        return None


_TEMPLATES: list[type[AttributeTemplate]] = []


def infer_getattr(template: type[AttributeTemplate]) -> type[AttributeTemplate]:
    """Decorate a subclass of `AttributeTemplate`."""
    _TEMPLATES.append(template)
    return template


def _type_of(owner: types.Type, name: str) -> types.Type:
    from hotloop._functions import lowlevel

    for template in _TEMPLATES:
        key = template.key
        if isinstance(owner, key) if isinstance(key, type) else owner == key:
            found = template(lowlevel.TypingContext()).resolve(owner, name)
            if found is not None:
                return found
    raise CompileError(f"the attribute {name!r} of {owner} has code, but no infer_getattr types it")


def lower_getattr(ty: Any, attr: str) -> Callable[[_Registered], _Registered]:
    """Decorate the function `(context, builder, typ, value)` that generates an attribute's read."""

    def register(codegen: _Registered) -> _Registered:
        def choose(owner: types.Type) -> Any:
            from hotloop._functions import lowlevel

            def read(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
                return codegen(context, builder, owner, *arguments)

            return lowlevel.record(read, types.Signature(_type_of(owner, attr), [owner]), attr)

        overloads.add_member(f"attribute.{attr}", overloads.Overload(choose, {}, ty))
        return codegen

    return register


def lower_setattr(ty: Any, attr: str) -> Callable[[_Registered], _Registered]:
    """Decorate the function `(context, builder, sig, args)` that generates an assignment to one."""

    def register(codegen: _Registered) -> _Registered:
        def choose(owner: types.Type, value: types.Type) -> Any:
            from hotloop._functions import lowlevel

            signature = types.Signature(types.none, [owner, _type_of(owner, attr)])
            given = [lowlevel.Argument("_0", owner), lowlevel.Argument("_1", value)]
            return lowlevel.record(codegen, signature, attr, given)

        overloads.add_member(f"setter.{attr}", overloads.Overload(choose, {}, ty))
        return codegen

    return register
