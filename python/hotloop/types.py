"""Type objects, under Numba's names: for signatures, `locals`, typed containers and overloads."""

from __future__ import annotations

from typing import Any as _Any

from hotloop._functions.types import *  # noqa: F403
from hotloop._functions.types import (
    Boolean,
    Complex,
    CPointer,
    DeferredType,
    DTypeSpec,
    Float,
    Integer,
    NoneType,
    Optional,
    PyObject,
    Signature,
    Type,
    UnicodeType,
)

DType = NumberClass = TypeRef = DTypeSpec
optional = Optional
deferred_type = DeferredType
#: In the patterns of `lower_builtin`, and in place of a type that is given later.
Any = Type("any")
pyobject = PyObject("pyobject")

void = none = NoneType()
unicode_type = string = UnicodeType()
boolean = bool_ = bool = b1 = Boolean("bool")
int8 = char = i1 = Integer("int8")
int16 = short = i2 = Integer("int16")
int32 = intc = i4 = Integer("int32")
int64 = intp = int_ = long_ = longlong = ssize_t = i8 = Integer("int64")
uint8 = byte = uchar = u1 = Integer("uint8")
uint16 = ushort = u2 = Integer("uint16")
uint32 = uintc = u4 = Integer("uint32")
uint64 = uintp = uint = ulong = ulonglong = size_t = u8 = Integer("uint64")
float16 = Float("float16")
float32 = f4 = Float("float32")
float64 = double = float_ = f8 = Float("float64")
complex64 = c8 = Complex("complex64")
complex128 = c16 = Complex("complex128")
voidptr = CPointer(void)

signed_domain = frozenset([int8, int16, int32, int64])
unsigned_domain = frozenset([uint8, uint16, uint32, uint64])
integer_domain = signed_domain | unsigned_domain
real_domain = frozenset([float32, float64])
complex_domain = frozenset([complex64, complex128])
number_domain = integer_domain | real_domain | complex_domain


def _evaluate(text: str) -> _Any:
    """Evaluate an expression that can reach the public names of this module, and nothing else."""
    code = compile(text.strip(), "<signature>", "eval")
    for name in code.co_names:
        if name.startswith("_") or name not in globals():
            raise NameError(f"name {name!r} is not defined")
    if any(isinstance(constant, type(code)) for constant in code.co_consts):
        raise SyntaxError("it may only name types")
    return eval(code, {"__builtins__": {}}, dict(globals()))


def parse_type(text: str) -> Type:
    """Read a type such as `"float64[:]"`."""
    try:
        return Signature(None, [_evaluate(text)]).args[0]
    except (NameError, SyntaxError, KeyError, TypeError):
        raise TypeError(f"{text!r} is not a type; write one as in 'float64[:]'") from None


def parse_signature(signature: _Any) -> Signature:
    """Read `"float64(int64)"`, `"(int64,)"`, `float64(int64)` or `(int64,)`."""
    parsed = signature
    if isinstance(signature, str):
        try:
            parsed = _evaluate(signature)
        except (NameError, SyntaxError, KeyError) as error:
            advice = "write NumPy's names, as in 'float64(float64[:], int64)'"
            raise TypeError(f"cannot read the signature {signature!r}: {error}; {advice}") from None
    if isinstance(parsed, tuple):
        return Signature(None, parsed)
    if not isinstance(parsed, Signature):
        example = "'float64(int64)', or '(int64,)' for the arguments alone"
        raise TypeError(f"{signature!r} is not a signature; write {example}")
    return parsed


def signature_list(signatures: _Any) -> list[_Any]:
    """Return none, one or several signatures as a list, without reading them."""
    if signatures is None:
        return []
    return list(signatures) if isinstance(signatures, list) else [signatures]
