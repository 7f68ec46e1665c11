"""`jitclass`: classes whose instances are structs that compiled code and the interpreter share.

The decorator returns a subclass of the user's class, which constructs and recognises instances. In
the interpreter an instance is an object of a second class, whose attributes go to the struct.
"""

from __future__ import annotations

import copyreg
import os
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any

from hotloop import config, types
from hotloop._functions.classes import hints, members, stored
from hotloop._functions.classes.members import ATTRIBUTE, METHOD, SETTER, STATIC
from hotloop._functions.definition import Definition, find_definition
from hotloop._functions.dispatcher import Dispatcher
from hotloop._functions.locks import cached
from hotloop._functions.types import Opaque
from hotloop._hotloop import CompileError, FieldDescriptor, Instance

#: What Python and `dataclass` put in the body of a class.
_BOOKKEEPING = """
    __abstractmethods__ __annotate_func__ __annotations__ __annotations_cache__ __class_getitem__
    __dataclass_fields__ __dataclass_params__ __dict__ __doc__ __firstlineno__ __init_subclass__
    __match_args__ __module__ __orig_bases__ __parameters__ __replace__ __slots__
    __static_attributes__ __type_params__ __weakref__ _abc_impl _is_protocol
""".split()  # noqa: SIM905

#: Special methods that would have to run where compiled code calls nothing.
_UNSUPPORTED = """
    __del__ __delattr__ __enter__ __exit__ __getattr__ __getattribute__ __new__ __setattr__
""".split()  # noqa: SIM905

_Spec = Mapping[str, types.Type] | Iterable[tuple[str, types.Type]] | None


class ClassType(types.ClassType, Opaque):
    """All that hotloop knows of a decorated class. `fill` gives it its members."""

    instance_type: InstanceType

    def __init__(self, name: str, module: str, qualname: str, identity: bytes) -> None:
        self.class_name, self.module, self.qualname, self.identity = (
            name,
            module,
            qualname,
            identity,
        )
        # Compiled code sees it as an object, so that it can read `instance_type`.
        self._value, self.name = self, f"jitclass.{name}#{id(self):x}"
        self.instance_type = InstanceType(self)
        self.functions: dict[tuple[str, str], Any] = {}
        self.class_doc: str | None = None
        self._constructors: dict[tuple[int, tuple[str, ...]], Dispatcher] = {}
        stored.CLASS_TYPES[identity] = self

    def fill(
        self, struct: dict[str, types.Type], functions: dict[tuple[str, str], Any], doc: str | None
    ) -> None:
        """`functions` has a compiled function for each pair of a role and a name."""
        self.struct, self.functions, self.class_doc = struct, functions, doc
        self.python_class.__doc__ = doc
        for name, function in self.jit_static_methods.items():
            setattr(self.python_class, name, staticmethod(function))

    def _in_role(self, role: str) -> dict[str, Any]:
        return {name: it for (its_role, name), it in self.functions.items() if its_role == role}

    @property
    def jit_methods(self) -> dict[str, Any]:
        return self._in_role(METHOD)

    @property
    def jit_static_methods(self) -> dict[str, Any]:
        return self._in_role(STATIC)

    @property
    def jit_props(self) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        for role, key in (ATTRIBUTE, "get"), (SETTER, "set"):
            for name, function in self._in_role(role).items():
                found.setdefault(name, {})[key] = function
        return found

    @property
    def methods(self) -> dict[str, FunctionType]:
        return {name: function.py_func for name, function in self.jit_methods.items()}

    def constructor(self, count: int, keywords: tuple[str, ...]) -> Dispatcher:
        """Return the function for calls of the class that have these arguments."""
        if (count, keywords) not in self._constructors:
            if not all(map(str.isidentifier, keywords)):
                raise TypeError(f"{self.class_name} got an unexpected keyword argument")
            function = members.write_constructor(self.instance_type, count, keywords)
            self._constructors[count, keywords] = Dispatcher(Definition(function))
        return self._constructors[count, keywords]

    def make_class(self, base: type) -> JitClassType:
        body = {"class_type": self, "__module__": self.module, "__qualname__": self.qualname}
        return JitClassType(self.class_name, (base,), body)

    @cached
    def python_class(self) -> Any:
        """What the decorator returned. A class that was pickled by value gets one when asked."""
        return self.make_class(object)

    def __reduce__(self) -> tuple[Any, ...]:
        return stored.reduce_class_type(self)


class InstanceType(types.ClassInstanceType):
    def __init__(self, class_type: ClassType) -> None:
        self.class_type, self._title = class_type, class_type.class_name
        super().__init__(f"instance.{class_type.name}")

    def __getattr__(self, name: str) -> Any:
        if name not in ("struct", "methods", "jit_methods", "jit_props", "jit_static_methods"):
            raise AttributeError(f"the type of a jitclass instance has no attribute {name!r}")
        return getattr(self.class_type, name)

    @property
    def classname(self) -> str:
        return self._title

    def _field_types(self) -> Mapping[str, types.Type]:
        struct: dict[str, types.Type] = self.class_type.struct
        return struct

    def _member(self, role: str, name: str, arguments: tuple[types.Type, ...]) -> Any:
        functions = self.class_type.functions
        if name == "__hash__" and (role, name) not in functions and (role, "__eq__") in functions:
            raise CompileError(f"{self._title} is not hashable, since it has only __eq__")
        return functions.get((role, name))

    @cached
    def _python_class(self) -> type:
        known = self.class_type
        body: dict[str, Any] = {"__slots__": (), "__module__": known.module}
        body |= {"__qualname__": known.qualname, "__doc__": known.class_doc}
        for position, name in enumerate(known.struct):
            body[name] = FieldDescriptor(position, _setter(name))
        for name, pair in known.jit_props.items():
            body[name] = property(pair.get("get"), pair.get("set"))
        body |= {name: staticmethod(it) for name, it in known.jit_static_methods.items()}
        body |= known.jit_methods
        body.pop("__init__", None)
        return type(known.class_name, (_Object,), body)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.class_type, "instance_type")


def _setter(name: str) -> Any:
    """Return a function that assigns to a field. It compiles nothing before its first call."""
    compiled: list[Dispatcher] = []

    def assign(instance: Any, value: Any) -> None:
        if not compiled:
            compiled.append(Dispatcher(Definition(members.write_setter(name))))
        compiled[0](instance, value)

    return assign


class _Object(stored.Storable):
    """The base of the classes of instances. Several objects may refer to one struct."""

    __slots__ = ()

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError(f"make a {cls.__name__} by calling the class that jitclass returned")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Instance) and other._identity() == self._identity():
            return True
        return NotImplemented

    def __hash__(self) -> int:
        return self._identity() >> 6


class JitClassType(type):
    """The class of what `jitclass` returns."""

    class_type: ClassType

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> JitClassType:
        if any(isinstance(base, JitClassType) for base in bases):
            raise _advised(
                TypeError("cannot subclass from a jitclass"), "derive from the undecorated class"
            )
        return super().__new__(cls, name, bases, body)

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls.class_type.constructor(len(arguments), tuple(keywords))(*arguments, **keywords)

    def __instancecheck__(cls, instance: object) -> bool:
        return type(instance) is cls.class_type.instance_type._python_class


copyreg.pickle(JitClassType, stored.reduce_class)


def jitclass(cls_or_spec: Any = None, spec: _Spec = None) -> Any:
    """Compile a class's methods, and keep its instances' fields in a struct.

    `spec` gives the fields' types, as a dict or as pairs. The class's annotations give the others.

    >>> @jitclass([("values", float64[:])])
    ... class Window:
    ...     count: int
    ...
    ...     def __init__(self, size):
    ...         self.values, self.count = np.zeros(size), 0
    """
    if not isinstance(cls_or_spec, type):
        given = spec if cls_or_spec is None else cls_or_spec
        return lambda cls: jitclass(cls, given)
    cls = cls_or_spec
    if config.DISABLE_JIT:
        return cls
    if isinstance(cls, JitClassType):
        raise TypeError(f"{cls.__name__} is a jitclass already")
    class_type = ClassType(cls.__name__, cls.__module__, cls.__qualname__, os.urandom(16))
    struct = _fields(cls, spec, class_type.instance_type)
    vars(class_type)["python_class"] = class_type.make_class(cls)
    class_type.fill(struct, _functions(cls, struct), cls.__doc__)
    return class_type.python_class


def _fields(cls: type, spec: _Spec, own: InstanceType) -> dict[str, types.Type]:
    fields = dict(spec or ())
    for name, described in fields.items():
        if not isinstance(name, str):
            raise TypeError(f"spec keys should be strings, got {name!r}")
        if not isinstance(described, types.Type):
            raise TypeError(
                f"spec values should be Numba type instances, and that of {name!r} is {described!r}"
            )
    fields = {_mangled(cls, name): described for name, described in fields.items()}
    # A class that stands for the decorated one lets `Node | None` be evaluated inside `Node`.
    stand_in = type(cls.__name__, (), {"class_type": own.class_type})
    for name, annotation in hints.type_hints(cls, stand_in).items():
        if name not in fields and not hints.is_class_variable(annotation):
            fields[name] = hints.as_numba_type(annotation)
    return fields


def _mangled(cls: type, name: str) -> str:
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{cls.__name__.lstrip('_')}{name}" if is_private else name


def _functions(cls: type, fields: dict[str, types.Type]) -> dict[tuple[str, str], Any]:
    from hotloop._functions.classes import dataclass_methods

    found: dict[tuple[str, str], Any] = {}
    for name, member in members.class_members(cls).items():
        if name in _BOOKKEEPING or (name == "__hash__" and member is None):
            continue
        if dataclass_methods.is_generated(cls, name):
            if function := dataclass_methods.write(cls, name, list(fields)):
                found[METHOD, name] = Dispatcher(Definition(function))
            continue
        roles = ATTRIBUTE, SETTER, METHOD, STATIC
        own = {role: it for role in roles if (it := members.function_in_role(member, role))}
        _check_member(cls, name, member, is_field=name in fields, is_function=bool(own))
        for role, function in own.items():
            is_compiled = isinstance(function, Dispatcher)
            definition = find_definition(function) or Definition(function)
            found[role, name] = function if is_compiled else Dispatcher(definition)
    return found


def _advised(error: Exception, advice: str) -> Exception:
    """Programs compare these messages with Numba's, so the advice is a note."""
    error.add_note(advice)
    return error


def _check_member(cls: type, name: str, member: Any, *, is_field: bool, is_function: bool) -> None:
    if is_function and is_field:
        advice = "give the field another name than the method or the property"
        raise _advised(NameError(f"name shadowing: {name}"), advice)
    if name in _UNSUPPORTED:
        raise TypeError(f"Method {name!r} is not supported.")
    if isinstance(member, property) and member.fdel is not None:
        raise TypeError(f"deleter is not supported: {name}")
    is_default = is_field and hasattr(cls, "__dataclass_fields__")
    if not is_function and not is_default:
        advice = "make it a global, a property or a field that __init__ sets"
        raise _advised(TypeError(f"class members are not yet supported: {name}"), advice)
