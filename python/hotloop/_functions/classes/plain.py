"""Dataclasses, and other classes with annotated fields, which need no decorator of hotloop's.

An object is copied into a struct for one call (see `instances.rs` in the extension). A field's
annotation gives its type. Where that does not say enough, as `np.ndarray` does not, the field is
*open*: it has the type of its value, so one class may have several types.
"""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from hotloop import types
from hotloop._functions.classes import dataclass_methods, hints, members
from hotloop._functions.classes.members import ATTRIBUTE, METHOD, SETTER, STATIC
from hotloop._functions.definition import Definition
from hotloop._functions.locks import cached
from hotloop._functions.types import Struct, StructKind
from hotloop._hotloop import CompileError, Typed, infer, typeof

#: The type of each open field that has one, by its class and its name.
_Bindings = frozenset[tuple[tuple[type, str], types.Type]]

#: The flag of a class that Python code has made.
_HEAP_TYPE = 1 << 9


def is_supported(cls: Any) -> bool:
    """Whether the class has annotated fields, and nothing that a copy of them would bypass."""
    if not isinstance(cls, type) or members.class_members(cls).get("__new__"):
        return False
    # Type objects have annotations too, and they stand for the functions and dtypes in a tuple.
    if issubclass(cls, types.Type):
        return False
    bases = cls.__mro__[:-1]
    if not all(base.__flags__ & _HEAP_TYPE for base in bases):
        return False
    hooks = "__getattribute__", "__setattr__", "__del__"
    for name in (name for name in hooks if any(name in vars(base) for base in bases)):
        if not dataclass_methods.is_generated(cls, name):
            return False
    if hasattr(cls, "__dataclass_fields__"):
        return True
    return not hasattr(cls, "__array__") and bool(hints.type_hints(cls))


class _Plan:
    """What a class says of its fields."""

    def __init__(self, cls: type) -> None:
        self.cls, self.members = cls, members.class_members(cls)
        annotated = hints.type_hints(cls)
        self.constants = {name for name, it in annotated.items() if hints.is_class_variable(it)}
        if hasattr(cls, "__dataclass_fields__"):
            import dataclasses

            self.constants |= cls.__dataclass_fields__.keys()
            self.constants -= {field.name for field in dataclasses.fields(cls)}
        # An instance may have a value of its own for any attribute that its class has.
        shared = [name for name, it in self.members.items() if _is_data(name, it)]
        if not cls.__dictoffset__:
            self.constants.update(shared)
        names = dict.fromkeys([*annotated, *self._assigned_names(), *shared])
        #: The annotation of each field.
        self.fields = {
            name: annotated.get(name, Any)
            for name in names
            if name not in self.constants and not isinstance(self.members.get(name), property)
        }
        #: Why an open field had no type in some instance.
        self.problems: dict[str, str] = {}

    def _assigned_names(self) -> Iterator[str]:
        """Yield the attributes of `self` that the constructor assigns to."""
        import dis
        from itertools import pairwise

        for base in self.cls.__mro__:
            for function in (vars(base).get(name) for name in ("__init__", "__post_init__")):
                if isinstance(function, FunctionType) and function.__code__.co_argcount:
                    own = function.__code__.co_varnames[0]
                    for load, store in pairwise(dis.get_instructions(function)):
                        loaded = load.argval if isinstance(load.argval, tuple) else (load.argval,)
                        if store.opname == "STORE_ATTR" and loaded[-1:] == (own,):
                            yield store.argval

    @cached
    def reached(self) -> set[type]:
        """The classes that its annotations lead to."""
        found: set[type] = set()
        pending = list(self.fields.values())
        while pending:
            annotation = pending.pop()
            pending += typing.get_args(annotation)
            if is_supported(annotation) and annotation not in found:
                found.add(annotation)
                pending += _plan(annotation).fields.values()
        return found

    @cached
    def group(self) -> list[_Plan]:
        """Those of the classes that lead to each other, which share their bindings. It is first."""
        others = (_plan(cls) for cls in self.reached - {self.cls})
        return [self, *(other for other in others if self.cls in other.reached)]

    @cached
    def open_fields(self) -> list[str]:
        return [name for name, it in self.fields.items() if self.declared(it, frozenset()) is None]

    @cached
    def is_closed(self) -> bool:
        return not any(plan.open_fields for plan in self.group)

    def declared(self, annotation: Any, bindings: _Bindings) -> types.Type | None:
        """Return the type that an annotation gives a field, or None if that is open."""
        if isinstance(annotation, types.Type):
            return annotation
        if is_supported(annotation):
            if (plan := _plan(annotation)) in self.group:
                return _type_for(annotation, bindings)
            is_certain = plan.is_closed and not annotation.__subclasses__()
            return _type_for(annotation, frozenset()) if is_certain else None
        if isinstance(annotation, type) and annotation in np.sctypeDict.values():
            is_number = issubclass(annotation, np.number | np.bool_)
            return types.from_dtype(annotation) if is_number else None
        if isinstance(annotation, type):
            return hints.as_numba_type.try_infer(annotation)
        resolve = lambda inner: self.declared(inner, bindings)  # noqa: E731
        return hints.generic_type(annotation, resolve, {list: types.List, dict: _dict_type})

    def bound(self, name: str, found: types.Type) -> tuple[tuple[type, str], types.Type]:
        """Return the binding for an open field whose value has the type `found`."""
        is_optional = hints.without_none(self.fields[name]) is not None
        widened = types.Optional(found) if is_optional and found != types.none else found
        return (self.cls, name), widened


def _is_data(name: str, member: Any) -> bool:
    is_special = name.startswith("__") or name.startswith("_abc_") or name == "_is_protocol"
    return not is_special and not hasattr(member, "__get__")


_plan: Callable[[type], _Plan] = cache(_Plan)


class _InstanceType(Struct):
    """The type of the instances of a class whose open fields have certain types."""

    def __init__(self, cls: type, bindings: _Bindings) -> None:
        self._python_class, self._bindings, self._plan = cls, bindings, _plan(cls)
        own = sorted((name, it.name) for (owner, name), it in bindings if owner is cls)
        self._title = cls.__name__
        if getattr(getattr(cls, "__dataclass_params__", None), "frozen", False):
            self._kind = StructKind.FROZEN
        else:
            self._kind = StructKind.REFLECTED
        super().__init__(f"{cls.__name__}({', '.join(f'{name}: {it}' for name, it in own)})")
        #: The types of what has been assigned to the open fields that it lacks.
        self._wanted: dict[str, types.Type] = {}
        self._functions: dict[tuple[str, str], Any] = {}

    @property
    def key(self) -> Any:
        return self._python_class, self._bindings

    def _field_types(self) -> Mapping[str, types.Type]:
        plan, bound = self._plan, dict(self._bindings)
        found = {
            name: bound.get((plan.cls, name)) or plan.declared(annotation, self._bindings)
            for name, annotation in plan.fields.items()
        }
        return {name: it for name, it in found.items() if it is not None}

    @cached
    def _names(self) -> tuple[str, ...]:
        import sys

        return tuple(map(sys.intern, self._field_types()))

    @cached
    def _hideable_methods(self) -> frozenset[str]:
        """The methods that an instance's own attribute would hide: all but special ones."""
        plan = self._plan
        return frozenset(
            name
            for name, it in plan.members.items()
            if plan.cls.__dictoffset__ and name not in plan.fields and not name.startswith("__")
            if members.is_function(it) or isinstance(it, staticmethod | classmethod)
        )

    def _member(self, role: str, name: str, arguments: tuple[types.Type, ...]) -> Any:
        if name in self._plan.fields:
            if role == SETTER:
                self._wanted.setdefault(name, arguments[1])
            problem = self._plan.problems.get(name, "it has no value")
            raise CompileError(
                f"the field {name!r} of {self._title} has no type in compiled code: {problem}"
            )
        if (role, name) not in self._functions:
            self._functions[role, name] = self._find_member(role, name)
        return self._functions[role, name]

    def _find_member(self, role: str, name: str) -> Any:
        cls = self._python_class
        if name not in self._plan.members:
            return None
        member = self._plan.members[name]
        if name in self._plan.constants:
            return members.constant(member) if role == ATTRIBUTE else None
        if name == "__hash__" and member is None:
            raise CompileError(f"{self._title} is not hashable")
        if isinstance(member, cached_property):
            raise CompileError(
                f"{name!r} of {self._title} is a cached_property, which compiled code cannot use; "
                "make it a property, or a field that the constructor assigns"
            )
        if role == METHOD and dataclass_methods.is_generated(cls, name):
            function = dataclass_methods.write(cls, name, list(self._names))
        elif role == STATIC and isinstance(member, classmethod):
            function = getattr(cls, name)
        else:
            function = members.function_in_role(member, role)
        return function and members.compilable(function)

    def __reduce__(self) -> tuple[Any, ...]:
        return _type_for, (self._python_class, self._bindings)


_type_for: Callable[[type, _Bindings], _InstanceType] = cache(_InstanceType)


def adapt(value: Any) -> Typed:
    """Return an instance of a class that `is_supported`, with its type."""
    plan = _plan(type(value))
    return Typed(_type_of(value, ()), value, plan.is_closed)


def _type_of(value: Any, around: tuple[int, ...]) -> types.Type:
    """Like `typeof`, but it reads one item of a list. `around` has the objects that lead here."""
    if id(value) in around:
        raise CompileError("it leads back to its own object, which its annotation does not say")
    cls, around = type(value), (*around, id(value))
    if cls is list and value:
        return types.List(_type_of(value[0], around))
    if cls is dict and value:
        return _type_of_dict(value, around)
    if cls is tuple:
        return types.BaseTuple.from_types(_type_of(item, around) for item in value)
    if not is_copied(cls):
        found: types.Type = typeof(value)
        return found
    bindings = []
    for plan, sample in _samples(_plan(cls), value).items():
        for name in plan.open_fields:
            try:
                bindings.append(plan.bound(name, _type_of(getattr(sample, name), around)))
            except (AttributeError, CompileError, OverflowError, TypeError) as error:
                plan.problems[name] = str(error)
    return _type_for(cls, frozenset(bindings))


def _type_of_dict(entries: dict[Any, Any], around: tuple[int, ...]) -> types.Type:
    """It looks at every entry, since a dict of settings often mixes types and is never used."""
    columns = entries.keys(), entries.values()
    keys, values = ({_type_of(item, around) for item in column} for column in columns)
    if len(keys) > 1 or len(values) > 1:
        raise CompileError("a dict must have one type of key and one of value")
    if (found := _dict_type(*keys, *values)) is None:
        raise CompileError("a dict cannot hold Python's lists, sets, dicts or objects")
    return found


def _dict_type(key: types.Type, value: types.Type) -> types.Type | None:
    """Its copy is a typed dict, which cannot hold other copies."""
    return None if _has_copies(key) or _has_copies(value) else types.DictType(key, value)


def _has_copies(described: types.Type) -> bool:
    if isinstance(described, types.BaseTuple):
        return any(map(_has_copies, described))
    if isinstance(described, types.Optional):
        return _has_copies(described.type)
    return isinstance(described, types.List | types.Set | types.DictType | _InstanceType)


is_copied: Callable[[type], bool] = cache(is_supported)


def _samples(plan: _Plan, first: Any) -> dict[_Plan, Any]:
    """Return the nearest object of each class in the group that has open fields."""
    found, pending, seen = {plan: first}, [first], {id(first)}
    wanted = {other.cls: other for other in plan.group[1:] if other.open_fields}
    group = {other.cls: other for other in plan.group}
    for value in pending:
        if type(value) in wanted:
            found[wanted.pop(type(value))] = value
        if not wanted:
            break
        names = group[type(value)].fields if type(value) in group else ()
        inner = (
            value if isinstance(value, list | tuple) else [getattr(value, it, 0) for it in names]
        )
        pending += [item for item in inner if id(item) not in seen]
        seen.update(map(id, inner))
    return found


@cache
def constructor(
    cls: type, positional: tuple[types.Type, ...], named: tuple[tuple[str, types.Type], ...]
) -> Definition:
    """Return the function for a call of a class. An open field gets the type of what the
    constructor first assigns to it, which type inference reports by asking for a setter."""
    plan, keywords = _plan(cls), tuple(name for name, _ in named)
    signature = types.Signature(None, [*positional, *(it for _, it in named)])
    # A dataclass's own constructor gives its fields their defaults.
    own = getattr(cls, "__dataclass_fields__", {})
    shared = {name: it for name, it in plan.members.items() if _is_data(name, it)}
    defaults = {name: it for name, it in shared.items() if name in plan.fields and name not in own}
    bindings = {plan.bound(it, typeof(defaults[it])) for it in plan.open_fields if it in defaults}
    while True:
        described = _type_for(cls, frozenset(bindings))
        by_position = {described._names.index(name): it for name, it in sorted(defaults.items())}
        function = members.write_constructor(described, len(positional), keywords, by_position)
        if len(described._names) == len(plan.fields):
            return Definition(function)
        described._wanted.clear()
        try:
            infer(Definition(function), signature)
        except CompileError:
            bindings |= {plan.bound(*wanted) for wanted in described._wanted.items()}
        if not described._wanted:
            return Definition(function)


def class_attribute(cls: type, value: Any) -> Any:
    """Return a function or a class method that is named through its class, as one to compile."""
    is_method = isinstance(value, FunctionType) or (
        isinstance(value, MethodType) and isinstance(value.__func__, FunctionType)
    )
    return members.compilable(value) if is_method and is_supported(cls) else value
