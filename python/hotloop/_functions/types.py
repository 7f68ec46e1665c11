"""The classes of type objects, with Numba's names and hierarchy.

The compiler's own `Type` is the model, and these classes show it to users. A class that declares
`parameters` starts a *family*, which has its subclasses too. Two types are equal when they are of
one family and those attributes are equal. The extension converts both ways, in `function/types.rs`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from operator import attrgetter
from typing import Any, ClassVar, overload

__all__ = [
    "Array",
    "ArrayCompatible",
    "BaseAnonymousTuple",
    "BaseNamedTuple",
    "BaseTuple",
    "Boolean",
    "BooleanLiteral",
    "Buffer",
    "Bytes",
    "CPointer",
    "CharSeq",
    "ClassInstanceType",
    "ClassType",
    "Complex",
    "DTypeSpec",
    "DeferredType",
    "DictType",
    "Dispatcher",
    "Float",
    "FunctionType",
    "Hashable",
    "Integer",
    "IntegerLiteral",
    "IterableType",
    "List",
    "ListType",
    "Literal",
    "NPDatetime",
    "NPTimedelta",
    "NamedTuple",
    "NamedUniTuple",
    "NoneType",
    "Number",
    "Omitted",
    "Optional",
    "PyObject",
    "RangeType",
    "Record",
    "Sequence",
    "Set",
    "Signature",
    "SliceType",
    "StringLiteral",
    "StructRef",
    "Tuple",
    "Type",
    "UniTuple",
    "UnicodeCharSeq",
    "UnicodeType",
    "as_dtype",
    "from_dtype",
    "literal",
    "maybe_literal",
    "unliteral",
]


class Type:
    """The type of a value in compiled code. One of no family goes by its class and `key`."""

    _family: ClassVar[type | None] = None
    #: What `==` and `hash` look at.
    _identity: Any = property(attrgetter("__class__", "key"))

    def __init_subclass__(cls, parameters: tuple[str, ...] | None = None, **rest: Any) -> None:
        super().__init_subclass__(**rest)
        if parameters is not None:
            cls._family = cls
            if "_identity" not in vars(cls):
                cls._identity = property(attrgetter("_family", *parameters))

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def key(self) -> Any:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return self.name

    @overload
    def __call__(self, *arguments: Type) -> Signature: ...
    @overload
    def __call__(self, value: complex, /) -> Any: ...
    def __call__(self, *arguments: Any) -> Any:
        """With types, make a signature that returns this type. With a value, convert it."""
        if len(arguments) == 1 and not isinstance(arguments[0], Type):
            return self.cast_python_value(arguments[0])
        return Signature(self, arguments)

    def __getitem__(self, axes: Any) -> Array:
        """Make an array type, as in `float64[:, ::1]`."""
        axes = axes if isinstance(axes, tuple | list) else (axes,)
        if not all(isinstance(axis, slice) for axis in axes):
            raise KeyError(f"an array type is written with slices, as in {self}[:, ::1]")
        is_c, is_f = (bool(axes) and axes[end].step == 1 for end in (-1, 0))
        return Array(self, len(axes), "C" if is_c else "F" if is_f else "A")

    def __iter__(self) -> Iterator[Type]:
        # Without this, `__getitem__` would make every type look like a sequence.
        raise TypeError(f"the type {self} is not iterable")

    def cast_python_value(self, value: Any) -> Any:
        raise TypeError(f"a Python value cannot be converted to {self}")


class Signature:
    """The types of a function's arguments and, if it is known, of its result."""

    def __init__(self, return_type: Type | None, args: Iterable[Type]) -> None:
        self.return_type, self.args = return_type, tuple(args)
        for part in (return_type or none, *self.args):
            if not isinstance(part, Type):
                raise TypeError(f"a signature is made of types, and {part!r} is not one")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Signature) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.return_type, self.args))

    def __repr__(self) -> str:
        return f"{self.args} -> {self.return_type}"

    def as_type(self) -> FunctionType:
        return FunctionType(self)


class Hashable(Type):
    pass


class Scalar(Hashable, parameters=("name",)):
    """A type that NumPy has under the same name."""

    def cast_python_value(self, value: Any) -> Any:
        import numpy

        return numpy.dtype(self.name).type(value)


class Boolean(Scalar):
    def cast_python_value(self, value: Any) -> bool:
        return bool(value)


class Number(Scalar):
    @property
    def bitwidth(self) -> int:
        return int("".join(filter(str.isdigit, self.name)))

    def __lt__(self, other: Number) -> bool:
        return self.bitwidth < other.bitwidth


class Integer(Number):
    @classmethod
    def from_bitwidth(cls, bitwidth: int, signed: bool = True) -> Integer:
        return cls(f"{'int' if signed else 'uint'}{bitwidth}")

    @property
    def signed(self) -> bool:
        return not self.name.startswith("u")

    @property
    def minval(self) -> int:
        return -(1 << self.bitwidth - 1) if self.signed else 0

    @property
    def maxval(self) -> int:
        return (1 << self.bitwidth - self.signed) - 1


class Float(Number):
    pass


class Complex(Number):
    @property
    def underlying_float(self) -> Float:
        return Float(f"float{self.bitwidth // 2}")


class _Time(Scalar):
    """`unit` is NumPy's name for one, as in "ns", or "" for a time that takes any."""

    type_name: ClassVar[str]

    def __init__(self, unit: str = "") -> None:
        self.unit = unit
        super().__init__(f"{self.type_name}[{unit}]" if unit else self.type_name)

    def cast_python_value(self, value: Any) -> Any:
        return as_dtype(self).type(value, *[self.unit] * bool(self.unit))


class NPDatetime(_Time, parameters=("unit",)):
    type_name = "datetime64"


class NPTimedelta(_Time, parameters=("unit",)):
    type_name = "timedelta64"


class CharSeq(Scalar, parameters=("count",)):
    """The dtype `S`. A value that is read from such an array is `bytes`."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"S{count}")


class UnicodeCharSeq(Scalar, parameters=("count",)):
    """The dtype `U`. A value that is read from such an array is a `str`."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"U{count}")


class NoneType(Type, parameters=()):
    def __init__(self, name: str = "none") -> None:
        super().__init__(name)


class UnicodeType(Hashable, parameters=()):
    def __init__(self, name: str = "unicode_type") -> None:
        super().__init__(name)


class Optional(Type, parameters=("type",)):
    """A value of `type`, or None."""

    def __init__(self, type: Type) -> None:
        self.type: Type = type.type if isinstance(type, Optional) else type
        super().__init__(f"OptionalType({self.type})")


class IterableType(Type):
    pass


class Sequence(IterableType):
    pass


class ArrayCompatible(Type):
    pass


class Buffer(IterableType, ArrayCompatible):
    pass


class Bytes(Buffer, parameters=()):
    """`bytes`. The arguments are those of Numba's class, and say nothing more."""

    dtype, ndim, layout, mutable = Integer("uint8"), 1, "C", False

    def __init__(self, dtype: Any = None, ndim: int = 1, layout: str = "C", readonly: bool = True):
        super().__init__("bytes")


class Array(Buffer, parameters=("dtype", "ndim", "layout", "mutable")):
    """`layout` is "C", "F" or, for any strides, "A"."""

    def __init__(
        self, dtype: Type, ndim: int, layout: str, readonly: bool = False, aligned: bool = True
    ) -> None:
        if layout not in ("C", "F", "A"):
            raise ValueError(f"an array's layout is 'C', 'F' or 'A', not {layout!r}")
        if not 0 <= ndim <= 64:
            raise ValueError(f"an array cannot have {ndim} dimensions")
        self.dtype, self.ndim, self.layout = dtype, ndim, layout
        self.mutable, self.aligned = not readonly, aligned
        name = f"{'readonly ' * bool(readonly)}array({dtype}, {ndim}d, {layout})"
        super().__init__(name)

    @property
    def is_c_contig(self) -> bool:
        return self.layout == "C" or (self.ndim <= 1 and self.layout == "F")

    @property
    def is_f_contig(self) -> bool:
        return self.layout == "F" or (self.ndim <= 1 and self.layout == "C")

    @property
    def is_contig(self) -> bool:
        return self.layout != "A"

    def copy(self, **changes: Any) -> Array:
        """Return this type with another `dtype`, `ndim`, `layout` or `readonly`."""
        fields: dict[str, Any] = {"dtype": self.dtype, "ndim": self.ndim, "layout": self.layout}
        fields["readonly"] = not self.mutable
        return Array(**fields | {name: it for name, it in changes.items() if it is not None})


class Record(Type, parameters=("dtype",)):
    """An element of a structured array. `from_dtype` makes these."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype = _RECORD_DTYPES.setdefault(dtype, dtype)
        self.size: int = dtype.itemsize
        fields = [(name, *dtype.fields[name][:2]) for name in dtype.names]
        #: Each field's name, offset, element type and shape.
        self._fields = [(name, at, from_dtype(of.base), of.shape) for name, of, at in fields]
        self.members = [
            (name, Array(of, len(shape), "C") if shape else of)
            for name, _, of, shape in self._fields
        ]
        self.fields = dict(self.members)
        names = ", ".join(f"{name}: {of}" for name, of in self.members)
        super().__init__(f"Record({names})")

    @classmethod
    def make_c_struct(cls, name_types: Iterable[tuple[str, Type]]) -> Record:
        """Return the record with these fields, padded as a C compiler would."""
        import numpy

        return cls(numpy.dtype([(name, as_dtype(of)) for name, of in name_types], align=True))

    def typeof(self, field: str) -> Type:
        return self.fields[field]

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self.dtype,)


#: The compiler tells dtypes apart by identity, so equal ones must be one object.
_RECORD_DTYPES: dict[Any, Any] = {}


class BaseTuple(Sequence, Hashable, parameters=("instance_class", "types")):
    def __init__(self, types: Iterable[Type], cls: Any = None) -> None:
        self.types, self.instance_class = tuple(types), cls
        self.count = len(self.types)
        name = getattr(cls, "__name__", "Tuple")
        super().__init__(f"{name}({', '.join(map(str, self.types))})")

    def __getitem__(self, position: Any) -> Any:
        return self.types[position]

    def __iter__(self) -> Iterator[Type]:
        return iter(self.types)

    def __len__(self) -> int:
        return self.count

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return BaseTuple.from_types, (self.types, self.instance_class)

    @staticmethod
    def from_types(types: Iterable[Type], cls: Any = None) -> BaseTuple:
        types = tuple(types)
        if len(set(types)) != 1:
            return NamedTuple(types, cls) if cls else Tuple(types)
        return NamedUniTuple(types[0], len(types), cls) if cls else UniTuple(types[0], len(types))


class BaseAnonymousTuple(BaseTuple):
    pass


class BaseNamedTuple(BaseTuple):
    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.instance_class._fields)


class Tuple(BaseAnonymousTuple):
    def __new__(cls, types: tuple[Type, ...] | list[Type]) -> Any:
        return UniTuple(types[0], len(types)) if len(set(types)) == 1 else super().__new__(cls)


class UniTuple(BaseAnonymousTuple):
    def __init__(self, dtype: Type, count: int) -> None:
        self.dtype = dtype
        super().__init__([dtype] * count)
        self.name = f"UniTuple({dtype} x {count})"


class NamedTuple(BaseNamedTuple):
    pass


class NamedUniTuple(BaseNamedTuple):
    def __init__(self, dtype: Type, count: int, cls: Any) -> None:
        self.dtype = dtype
        super().__init__([dtype] * count, cls)


class ListAsTuple(tuple[Any, ...]):
    """The base of the named tuple that compiled code sees in place of a global list."""


class GeneratorAsTuple(tuple[Any, ...]):
    """The base of the named tuple that compiled code sees in place of a random generator."""


class List(Sequence, parameters=("dtype",)):
    """A Python `list`, which is copied on its way into compiled code and out."""

    def __init__(self, dtype: Type, reflected: bool = False) -> None:
        self.dtype, self.reflected = dtype, reflected
        super().__init__(f"list({dtype})")


class Set(IterableType, parameters=("dtype",)):
    def __init__(self, dtype: Type, reflected: bool = False) -> None:
        self.dtype, self.reflected = dtype, reflected
        super().__init__(f"set({dtype})")


class ListType(Sequence, parameters=("dtype",)):
    """A `typed.List`."""

    def __init__(self, itemty: Type) -> None:
        self.dtype = self.item_type = item = as_type(itemty)
        super().__init__(f"ListType[{item}]")


class DictType(IterableType, parameters=("key_type", "value_type")):
    """A `typed.Dict`."""

    def __init__(self, keyty: Type, valty: Type) -> None:
        self.key_type, self.value_type = pair = as_type(keyty), as_type(valty)
        super().__init__("DictType[{},{}]".format(*pair))


class RangeType(IterableType, parameters=()):
    def __init__(self) -> None:
        super().__init__("range")


class SliceType(Type, parameters=("_bounds",)):
    def __init__(self, bounds: tuple[Type, ...]) -> None:
        self._bounds = bounds
        super().__init__("slice")

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_key" in state:  # A pickle of version 1.
            state["_bounds"] = state.pop("_key")[1]
        vars(self).update(state)


class StructKind(IntEnum):
    """How a struct is held. The compiler's `StructKind` describes each."""

    SHARED, REFLECTED, FROZEN, INLINE, OBJECT = range(5)


class Struct(Type):
    """A nominal type with fields. `hotloop._functions.classes` has most of its subclasses."""

    _kind = StructKind.SHARED
    #: Its name in messages.
    _title: str

    def _field_types(self) -> Mapping[str, Type]:
        return {}

    def _member(self, role: str, name: str, arguments: tuple[Type, ...]) -> Any:
        """Return the function, if any, that its class has for a method, a property or the like."""
        return None


class ClassType(Type):
    """The `class_type` of a `jitclass`."""

    instance_type: ClassInstanceType
    python_class: Any


class ClassInstanceType(Struct):
    """An instance of a `jitclass`."""

    class_type: Any


class StructRef(Struct):
    """A mutable struct, given pairs of a name and a type. Users derive a class for each purpose."""

    _proxy_class: ClassVar[Any] = None

    def __init__(self, fields: Iterable[tuple[str, Type]]) -> None:
        self._fields = _checked_fields(self.preprocess_fields(_checked_fields(fields)))
        # A type can be among its own fields only if `preprocess_fields` has named it.
        self._compared = vars(self).get("name", self._fields)
        self._title = type(self).__name__
        super().__init__(f"{type(self).__qualname__}{self._fields}")

    def preprocess_fields(self, fields: tuple[tuple[str, Type], ...]) -> Iterable[tuple[str, Type]]:
        """Return the fields that it is to have. A subclass may override this."""
        return fields

    @property
    def key(self) -> Any:
        return vars(self).get("_compared", id(self))

    @property
    def field_dict(self) -> dict[str, Type]:
        return dict(self._fields)

    def _field_types(self) -> Mapping[str, Type]:
        return self.field_dict

    @property
    def _python_class(self) -> Any:
        if self._proxy_class is None:
            raise TypeError(
                f"{self._title} cannot leave compiled code; call structref.define_boxing"
            )
        return self._proxy_class


def _checked_fields(fields: Iterable[tuple[str, Type]]) -> tuple[tuple[str, Type], ...]:
    pairs = tuple((name, described) for name, described in fields)
    for name, described in pairs:
        if not isinstance(name, str) or not isinstance(described, Type):
            raise ValueError(f"a field is a name and a type, not {name!r} and {described!r}")
    return pairs


class DeferredType(Type, parameters=()):
    """Stands for a type that `define` gives later, so that a field can lead to its own class."""

    def __init__(self) -> None:
        self._defined: Type | None = None
        super().__init__(f"DeferredType#{id(self):x}")

    @property
    def _identity(self) -> Any:
        return DeferredType, id(self)

    def define(self, typ: Type) -> None:
        if self._defined is not None:
            raise TypeError("this deferred type has been defined already")
        if not isinstance(typ, Type) or (self.name in typ.name and not isinstance(typ, Struct)):
            raise TypeError(f"a deferred type cannot be defined as {typ!r}; give it a class's type")
        self._defined = typ

    def get(self) -> Type:
        from hotloop._hotloop import CompileError

        if self._defined is None:
            raise CompileError("a deferred type is used before its define() has been called")
        return self._defined


class PyObject(Struct):
    """A Python object, which a data model may hold and compiled code can only pass on."""

    _kind, _title = StructKind.OBJECT, "pyobject"


class Static(Type):
    """The type of one particular object, which is known when code is compiled."""

    #: What its `repr` starts with.
    _label: ClassVar[str]

    def __init__(self, value: Any) -> None:
        self._value = value
        super().__init__(f"{self._label}({getattr(value, '__name__', '')})")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of version 1 has a label in place of these subclasses.
        for subclass in Library, TupleClass, ExceptionClass, Opaque:
            if subclass._label == state.get("_kind"):
                self.__class__ = subclass
        vars(self).update(state)


class Dispatcher(Static, parameters=("_value",)):
    """A compiled function."""

    _label = "function"

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        super().__init__(dispatcher)


class DTypeSpec(Static, parameters=("dtype",)):
    """A dtype, a NumPy scalar class or a type object. Compiled code does not tell them apart."""

    _label = "class"

    def __init__(self, dtype: Type) -> None:
        self.dtype = self.instance_type = dtype
        super().__init__(dtype)
        self.name = f"{self._label}({dtype})"


class Library(Static, parameters=("_value",)):
    """A library's function or class. The value is its public name, such as `numpy.linalg.solve`."""

    _label = "library"


class TupleClass(Static, parameters=("_value",)):
    _label = "tuple class"


class ExceptionClass(Static, parameters=("_value",)):
    _label = "exception"


class EllipsisType(Static, parameters=()):
    _label = "ellipsis"


class Foreign(Static, parameters=("_value", "args", "return_type", "kind")):
    """A C function. The value is its address, and `kind` is a `foreign.Kind`."""

    _label = "foreign"

    def __init__(
        self, address: int | None, args: tuple[Type, ...], return_type: Type | None, kind: int
    ) -> None:
        self.args, self.return_type, self.kind = args, return_type, kind
        super().__init__(address)


class Opaque(Static, parameters=("_value",)):
    """Any other object, such as a module."""

    _label = "object"

    @property
    def _identity(self) -> Any:
        # An arbitrary object may have no hash, and an `==` of its own.
        return Opaque, id(self._value)


class FunctionType(Type, parameters=("signature",)):
    """In a signature, any compiled function. The code is compiled for each one that is passed."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        super().__init__(f"FunctionType[{signature}]")


class CPointer(Type, parameters=("dtype",)):
    """A parameter of a `cfunc`, which can be indexed or passed to `carray`."""

    def __init__(self, dtype: Type) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}*")


class Omitted(Type, parameters=("_passed_as",)):
    """In a signature, an argument left at its default. That is passed like any other value."""

    def __init__(self, value: Any) -> None:
        from hotloop._hotloop import typeof

        self.value = value
        self._passed_as: Type = typeof(value)
        super().__init__(f"omitted(default={value!r})")

    @property
    def _identity(self) -> Any:
        return self._passed_as._identity

    def __setstate__(self, state: dict[str, Any]) -> None:
        Omitted.__init__(self, state["value"])


class Literal(Type, parameters=("literal_type", "literal_value")):
    """The type of one constant, as an overload may see it. Its values have `literal_type`."""

    def __init__(self, value: Any) -> None:
        self.literal_value = value
        self.literal_type = (
            UnicodeType() if isinstance(value, str) else from_dtype(_dtype_of(value))
        )
        self.name = f"Literal[{type(value).__name__}]({value})"

    def cast_python_value(self, value: Any) -> Any:
        return self.literal_type.cast_python_value(value)


def _dtype_of(number: int) -> str:
    return "bool" if isinstance(number, bool) else "int64" if number < 2**63 else "uint64"


class IntegerLiteral(Literal, Integer):
    @property
    def bitwidth(self) -> int:
        return 64

    @property
    def signed(self) -> bool:
        return bool(self.literal_value < 2**63)


class BooleanLiteral(Literal, Boolean):
    pass


class StringLiteral(Literal):
    pass


def maybe_literal(value: Any) -> Literal | None:
    """Return the literal type of a value, or None if it can have none."""
    classes: dict[type, type[Literal]] = {
        bool: BooleanLiteral,
        int: IntegerLiteral,
        str: StringLiteral,
    }
    return classes[type(value)](value) if type(value) in classes else None


def literal(value: Any) -> Literal:
    from hotloop._hotloop import CompileError

    if (described := maybe_literal(value)) is None:
        raise CompileError(f"{type(value).__name__} has no literal type")
    return described


def unliteral(described: Type) -> Type:
    return described.literal_type if isinstance(described, Literal) else described


none = NoneType()

#: For each of NumPy's kinds of number, its class and the sizes that compiled code has.
_NUMBERS: dict[str, tuple[type[Scalar], tuple[int, ...]]] = {
    "b": (Boolean, (1,)),
    "i": (Integer, (1, 2, 4, 8)),
    "u": (Integer, (1, 2, 4, 8)),
    "f": (Float, (2, 4, 8)),
    "c": (Complex, (8, 16)),
}

_INSTEAD_OF_KINDS = {
    "Mm": "convert it with astype to a unit that is no multiple",
    "O": "convert the array to numbers with astype",
    "STU": "give it a length, as in 'U10', or use a list of str",
}


def from_dtype(dtype: Any) -> Type:
    """Return the type of the elements that a NumPy dtype describes."""
    import numpy

    dtype = numpy.dtype(dtype)
    if dtype.isnative and dtype.names is not None:
        return Record(dtype)
    if dtype.isnative and dtype.kind in "SU" and dtype.itemsize > 0:
        return CharSeq(dtype.itemsize) if dtype.kind == "S" else UnicodeCharSeq(dtype.itemsize // 4)
    if dtype.isnative and dtype.kind in "Mm" and (unit := numpy.datetime_data(dtype))[1] == 1:
        return (NPDatetime if dtype.kind == "M" else NPTimedelta)(unit[0].replace("generic", ""))
    # NumPy gives bfloat16, which another package defines, no kind of its own.
    cls, sizes = _NUMBERS.get(dtype.kind, (Float, (2,) if dtype.name == "bfloat16" else ()))
    if dtype.isnative and dtype.itemsize in sizes:
        return cls(dtype.name)
    from hotloop._hotloop import CompileError

    advice = "".join(f"; {it}" for kinds, it in _INSTEAD_OF_KINDS.items() if dtype.kind in kinds)
    raise CompileError(f"compiled code cannot work on the dtype {dtype}{advice}")


def as_dtype(described: Type) -> Any:
    """Return the NumPy dtype of the type of an array's elements."""
    import numpy

    described = described.dtype if isinstance(described, DTypeSpec) else unliteral(described)
    if isinstance(described, Scalar | Record):
        return described.dtype if isinstance(described, Record) else numpy.dtype(described.name)
    raise TypeError(f"{described!r} has no NumPy dtype")


def as_type(described: Any) -> Type:
    """Accept a dtype or one of Python's classes where a type is wanted."""
    if isinstance(described, Type):
        return described
    if described is str or described is bytes:
        return UnicodeType() if described is str else Bytes()
    return from_dtype(described)


def from_key(_kind: str, cls: Any, types: tuple[Type, ...]) -> Type:
    """Load a tuple's type from a pickle of version 1, which names this function."""
    return BaseTuple.from_types(types, cls)
