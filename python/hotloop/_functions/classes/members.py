"""The functions behind the members of classes: those that users wrote, and those written here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from types import FunctionType, MethodType
from typing import Any

from hotloop._functions import source, types
from hotloop._functions.definition import Definition, find_definition
from hotloop._prelude import intrinsics

#: The roles in which the compiler asks for a member.
ATTRIBUTE, SETTER, METHOD, STATIC = "Attribute", "Setter", "Method", "Static"

_INTRINSICS = "initialize_field", "new_struct", "struct_members", "unsupported"


def write_function(
    title: str, parameters: Iterable[str], body: Iterable[str], **names: Any
) -> FunctionType:
    """Make a function of some lines, which see `names` and the intrinsics as globals.

    Those and the function's own variables should start with an underscore, so that they differ from
    the user's keywords. `title` is the function's name in messages.
    """
    name = title if title.isidentifier() else "function"
    text = f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {it}\n" for it in body)
    file = f"<generated for {title}>"
    source.remember(file, text)
    namespace = {f"_{it}": getattr(intrinsics, it) for it in _INTRINSICS} | names
    exec(compile(text, file, "exec", dont_inherit=True), namespace)
    function: FunctionType = namespace.pop(name)
    return function


def constant(value: Any) -> Definition:
    """Return a function that takes anything and gives `value`."""
    return _truth(value) if isinstance(value, bool) else _constant(value)


def _constant(value: Any) -> Definition:
    return Definition(write_function("constant", ["*_given"], ["return _value"], _value=value))


_truth = cache(_constant)


def write_constructor(
    described: types.Struct, count: int, keywords: tuple[str, ...], defaults: Mapping[int, Any] = {}
) -> FunctionType:
    """Make the function for a call of a class, with `count` positional arguments and `keywords`.

    `defaults` has the values that some fields have before `__init__` runs, by their positions.
    """
    positional = [f"_{number}" for number in range(count)]
    arguments = ", ".join([*positional, *(f"{name}={name}" for name in keywords)])
    body = ["_self = _new_struct(_type)"]
    body += [f"_initialize_field(_self, {at}, _default{at})" for at in defaults]
    if arguments or described._member(METHOD, "__init__", (described,)):
        body += [
            f"if _self.__init__({arguments}) is not None:",
            "    _unsupported('__init__ cannot return a value')",
        ]
    names = {f"_default{at}": value for at, value in defaults.items()}
    parameters = [*positional, *keywords]
    return write_function(
        described._title, parameters, [*body, "return _self"], _type=described, **names
    )


def write_setter(name: str) -> FunctionType:
    return write_function(f"set_{name}", ["_self", "_value"], [f"_self.{name} = _value"])


def class_members(cls: type) -> dict[str, Any]:
    """Return what the bodies of a class and its bases define."""
    return {name: it for base in cls.__mro__[-2::-1] for name, it in vars(base).items()}


def function_in_role(member: Any, role: str) -> Any:
    """Return the function, if any, that an entry of a class's body has for a role."""
    if isinstance(member, property):
        return {ATTRIBUTE: member.fget, SETTER: member.fset}.get(role)
    if isinstance(member, staticmethod):
        return member.__func__ if role == STATIC else None
    return member if role == METHOD and is_function(member) else None


def is_function(member: Any) -> bool:
    return isinstance(member, FunctionType) or find_definition(member) is not None


@cache
def compilable(function: Any) -> Any:
    """Return what compiled code calls for a method, which need not be decorated."""
    if isinstance(function, MethodType):
        names = {"_method": compilable(function.__func__), "_class": function.__self__}
        body = ["return _method(_class, *_given)"]
        return Definition(write_function(function.__name__, ["*_given"], body, **names))
    return function if find_definition(function) else Definition(function)
