"""Writes the methods that `dataclass` generates again, in the subset that hotloop compiles."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from hotloop._functions.classes import members

_COMPARISONS = {"__eq__": "==", "__lt__": "<", "__le__": "<=", "__gt__": ">", "__ge__": ">="}
_DISPLAYS = {list: "[]", dict: "{}", set: "set()"}


class _Factory:
    """The default of a parameter whose field has a `default_factory`."""


def _owner(cls: type, name: str) -> Any:
    return next(base for base in cls.__mro__ if name in vars(base))


def is_generated(cls: type, name: str) -> bool:
    """Whether `dataclass` wrote this member of the class."""
    owner = _owner(cls, name)
    member = vars(owner)[name]
    if "__dataclass_fields__" not in vars(owner) or not isinstance(member, FunctionType):
        return False
    code = getattr(member, "__wrapped__", member).__code__
    is_helper = member.__globals__.get("__name__") == "dataclasses"
    return (
        is_helper or code.co_qualname.startswith("__create_fn__") or code.co_filename == "<string>"
    )


def write(cls: type, name: str, stored: list[str]) -> FunctionType | None:
    """Return a generated method for a struct with the fields `stored`, if it can have it."""
    import dataclasses

    owner = _owner(cls, name)
    if name == "__init__":
        return _write_init(cls, owner, stored)
    if name == "__repr__":
        shown = (f"{it.name}={{_self.{it.name}!r}}" for it in dataclasses.fields(owner) if it.repr)
        body = [f"return f'{{_title}}({', '.join(shown)})'"]
        return members.write_function(name, ["_self"], body, _title=cls.__qualname__)
    fields = [
        field.name
        for field in dataclasses.fields(owner)
        if (field.compare if name != "__hash__" or field.hash is None else field.hash)
    ]
    own, other = (f"({''.join(f'{it}.{one}, ' for one in fields)})" for it in ("_self", "_other"))
    if name == "__hash__":
        return members.write_function(name, ["_self"], [f"return hash({own})"])
    if name not in _COMPARISONS:
        return None
    body = [
        "if type(_other) is not type(_self):",
        "    return NotImplemented",
        f"return {own} {_COMPARISONS[name]} {other}",
    ]
    return members.write_function(name, ["_self", "_other"], body)


def write_replace(cls: Any, changed: tuple[str, ...]) -> FunctionType:
    """Return what `dataclasses.replace` does with these keywords: it calls the class."""
    import dataclasses

    values = {it.name: f"_self.{it.name}" for it in dataclasses.fields(cls) if it.init}
    values |= {name: name for name in changed}
    arguments = ", ".join(f"{name}={value}" for name, value in values.items())
    body = [f"return _class({arguments})"]
    return members.write_function("replace", ["_self", *changed], body, _class=cls)


def _write_init(cls: type, owner: Any, stored: list[str]) -> FunctionType:
    import dataclasses
    import inspect

    real, missing = dataclasses.fields(owner), dataclasses.MISSING
    signature = list(inspect.signature(vars(owner)["__init__"]).parameters.values())[1:]
    names: dict[str, Any] = {"_factory": _Factory}
    parameters, body = ["_self"], []
    for parameter in signature:
        name, field = parameter.name, owner.__dataclass_fields__[parameter.name]
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        default = "_factory" if field.default_factory is not missing else f"_default_{name}"
        parameters.append(name if parameter.default is parameter.empty else f"{name}={default}")
    for field in owner.__dataclass_fields__.values():
        names[f"_default_{field.name}"] = field.default

    def assign(name: str, value: str) -> str:
        if name not in stored:
            return f"_self.{name} = {value}"
        return f"_initialize_field(_self, {stored.index(name)}, {value})"

    for field in real:
        name = field.name
        factory: Any = field.default_factory
        if factory is not missing:
            is_plain = isinstance(factory, FunctionType)
            names[f"_make_{name}"] = members.compilable(factory) if is_plain else factory
            made = assign(name, _DISPLAYS.get(factory, f"_make_{name}()"))
            given = [f"if {name} is _factory:", f"    {made}", "else:", f"    {assign(name, name)}"]
            body += given if field.init else [made]
        elif field.init or field.default is not missing:
            body.append(assign(name, name if field.init else f"_default_{name}"))
    if hasattr(cls, "__post_init__"):
        passed_on = [it.name for it in signature if it.name not in {one.name for one in real}]
        body.append(f"_self.__post_init__({', '.join(passed_on)})")
    return members.write_function(f"{cls.__name__}_init", parameters, body or ["pass"], **names)
