"""Numba's way to give a class of its user's a type: a data model, and functions that box and unbox.

A data model that is a struct of members becomes an inline struct. The interpreter holds one as the
tuple of its members, which `boxing` converts from and to the user's objects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, singledispatch
from typing import Any, TypeVar

from hotloop import types
from hotloop._functions import overloads
from hotloop._functions.classes import members, structs
from hotloop._hotloop import CompileError, Typed, typeof

_Registered = TypeVar("_Registered", bound=Callable[..., Any])

# By the class of the type.
_MODELS: dict[type, Callable[..., Any]] = {}
_BOXERS: dict[type, Callable[..., Any]] = {}
_UNBOXERS: dict[type, Callable[..., Any]] = {}

#: For each function, the implementations that `lower_builtin` has, with the types that each takes.
_LOWERINGS: dict[Any, list[tuple[tuple[Any, ...], Callable[..., Any]]]] = {}


class NativeValue:
    """What an `unbox` function returns: a value, and a bit that says whether it failed."""

    def __init__(self, value: Any, is_error: Any = None, cleanup: Any = None) -> None:
        self.value, self.is_error, self.cleanup = value, is_error, cleanup


class StructModel:
    """The base of data models that are a struct. `members` are pairs of a name and a type."""

    def __init__(self, dmm: Any, fe_type: types.Type, members: Iterable[tuple[str, Any]]) -> None:
        self.fe_type, self._members = fe_type, dict(members)


class OpaqueModel(StructModel):
    """A value that compiled code only passes on: a Python object, or nothing."""

    def __init__(self, dmm: Any, fe_type: types.Type) -> None:
        super().__init__(dmm, fe_type, [("object", types.pyobject)])


def _registrar(
    registry: dict[type, Callable[..., Any]], typeclass: type
) -> Callable[[_Registered], _Registered]:
    def register(function: _Registered) -> _Registered:
        registry[typeclass] = function
        return function

    return register


def _find(registry: dict[type, Callable[..., Any]], described: types.Type) -> Any:
    return next((registry[base] for base in type(described).__mro__ if base in registry), None)


def register_model(typeclass: type) -> Callable[[_Registered], _Registered]:
    """Decorate the subclass of `models.StructModel` that gives the members of such types."""
    return _registrar(_MODELS, typeclass)


def box(typeclass: type) -> Callable[[_Registered], _Registered]:
    """Decorate the function `(typ, val, c)` that makes a Python object of such a value."""
    return _registrar(_BOXERS, typeclass)


def unbox(typeclass: type) -> Callable[[_Registered], _Registered]:
    """Decorate the function `(typ, obj, c)` that gives the `NativeValue` for a Python object."""
    return _registrar(_UNBOXERS, typeclass)


@singledispatch
def typeof_impl(val: Any, c: Any) -> Any:
    """Return a value's type. `typeof_impl.register(cls)` decorates the function for a class."""
    return typeof(val)


def fields_of(described: types.Type) -> dict[str, types.Type] | None:
    return _model_of(described)._members if _find(_MODELS, described) else None


@cache
def _model_of(described: types.Type) -> StructModel:
    model = _find(_MODELS, described)(None, described)
    if not isinstance(model, StructModel):
        raise CompileError(f"the data model of {described} must be a StructModel or an OpaqueModel")
    return model


def make_attribute_wrapper(typeclass: type, struct_attr: str, python_attr: str) -> None:
    """Let compiled code read the member `struct_attr` as the attribute `python_attr`."""

    def choose(described: types.Type) -> Any:
        names = list(fields_of(described) or ())
        if struct_attr not in names:
            raise CompileError(f"the data model of {described} has no member {struct_attr!r}")
        body = [f"return _struct_members(_self)[{names.index(struct_attr)}]"]
        return members.write_function(python_attr, ["_self"], body)

    overloads.add_member(f"attribute.{python_attr}", overloads.Overload(choose, {}, typeclass))


def adapt(value: Any) -> Typed | None:
    """Return an argument's type and members, if its class has a type with a data model."""
    find_type = typeof_impl.dispatch(type(value))
    is_registered = find_type is not typeof_impl.dispatch(object)
    described = find_type(value, None) if is_registered else getattr(value, "_numba_type_", None)
    if not isinstance(described, types.Type) or fields_of(described) is None:
        return None
    described = structs.canonical(described)
    return Typed(described, to_members(described, value), False)


def _is_opaque(described: types.Type) -> bool:
    return isinstance(_model_of(described), OpaqueModel)


def to_members(described: types.Type, value: Any) -> Any:
    found = _conversion(described, is_boxing=False).run((value,))
    return (found or (),) if _is_opaque(described) else found


def to_object(described: types.Type, found: tuple[Any, ...]) -> Any:
    if described != types.pyobject:
        taken = found[0] if _is_opaque(described) else found
        found = _conversion(described, is_boxing=True).run(taken)
    if not found:
        raise TypeError(f"{described} gave a null object as it left compiled code")
    return found[0]


@cache
def _conversion(described: types.Type, *, is_boxing: bool) -> Any:
    from hotloop._functions.classes import boxing

    function = _find(_BOXERS if is_boxing else _UNBOXERS, described)
    if function is None:
        way, name = ("leave", "box") if is_boxing else ("enter", "unbox")
        raise TypeError(f"{described} cannot {way} compiled code, since it has no {name} function")
    takes_struct = is_boxing and not _is_opaque(described)
    return boxing.record(function, described, described if takes_struct else types.pyobject)


def type_callable(func: Any) -> Callable[[_Registered], _Registered]:
    """Decorate a function that takes a context and returns a *typer*, which takes the types of a
    call's arguments and returns that of the result. `lower_builtin` gives the code."""

    def register(make_typer: _Registered) -> _Registered:
        def choose(*positional: types.Type, **named: types.Type) -> Any:
            return _lowered(func, make_typer(_typing_context()), positional, named)

        overloads.add_function(func, overloads.Overload(choose, {}))
        return make_typer

    return register


def _typing_context() -> Any:
    from hotloop._functions import lowlevel

    return lowlevel.TypingContext()


def lower_builtin(func: Any, *argtys: Any) -> Callable[[_Registered], _Registered]:
    """Decorate the function `(context, builder, sig, args)` that generates a call's code. Each of
    `argtys` is a type, a class of types, or `types.Any`."""

    def register(codegen: _Registered) -> _Registered:
        _LOWERINGS.setdefault(func, []).append((argtys, codegen))
        return codegen

    return register


def lower_constant(typeclass: type) -> Callable[[_Registered], _Registered]:
    """Accept a function that is never called: compiled code reads a global's own attributes."""
    return lambda codegen: codegen


def _accepts(pattern: Any, described: types.Type) -> bool:
    if isinstance(pattern, type):
        return isinstance(described, pattern)
    return pattern is types.Any or pattern == described


def _lowered(
    function: Any, typer: Any, positional: tuple[types.Type, ...], named: dict[str, types.Type]
) -> Any:
    import inspect

    from hotloop._functions import lowlevel

    try:
        bound = inspect.signature(typer).bind(*positional, **named)
    except TypeError:
        return None
    result = typer(*positional, **named)
    if result is None:
        return None
    is_signature = isinstance(result, types.Signature)
    signature = result if is_signature else types.Signature(result, bound.args)
    title = getattr(function, "__name__", "function")
    fitting = [
        (patterns, codegen)
        for patterns, codegen in reversed(_LOWERINGS.get(function, []))
        if len(patterns) == len(signature.args) and all(map(_accepts, patterns, signature.args))
    ]
    if not fitting:
        raise CompileError(f"{title} has a type for {signature.args}, but no lower_builtin")
    _, codegen = max(fitting, key=lambda it: sum(map(_specificity, it[0])))
    recorded = lowlevel.record(codegen, signature, title)
    numbered = [f"_{number}" for number in range(len(positional))]
    arguments = [*numbered, *(name for name in bound.arguments if name in named)]
    body = [f"return _recorded({', '.join(arguments)})"]
    return members.write_function(title, [*numbered, *named], body, _recorded=recorded)


def _specificity(pattern: Any) -> int:
    return 0 if pattern is types.Any else 1 if isinstance(pattern, type) else 2
