"""Values as strings, and strings as numbers.

The interpreter formats what the runtime does not: arrays, containers, complex numbers, times,
and narrow floats, whose shortest digits and notation depend on the version of NumPy.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Const, Number, Type, Value, implements
from hotloop._prelude.arguments import as_index, is_integer
from hotloop._prelude.intrinsics import (
    call_python,
    call_routine,
    common_type,
    kind,
    type_of,
    unsupported,
)
from hotloop._prelude.text import alike, is_bytes


def optional(of: Type) -> Type:
    return common_type(of, type_of(None))


def _magnitude(n: Number) -> Number:
    return np.uint64(abs(n + 0))


def _is_simple(x: Value) -> Const:
    return is_integer(x) or kind(x) in ("none", "str", "bytes") or type_of(x) == np.float64


def _native(x: Value, spec: str) -> Value:
    """`format` of a number or a string, or None if the runtime does not know this `spec`."""
    if kind(x) == "str":
        return call_routine("hotloop_text_format_string", optional(str), x, spec)
    if kind(x) == "float":
        return call_routine("hotloop_text_format_float", optional(str), x, spec)
    return call_routine("hotloop_text_format_integer", optional(str), _magnitude(x), x < 0, spec)


def _quoted(text: Value, is_ascii: Const) -> str:
    quoted = call_routine("hotloop_quoted", str, text, is_ascii or is_bytes(text))
    return "b" + quoted if is_bytes(text) else quoted


@implements("str._of")
def string_of(x: Value) -> str:
    if not _is_simple(x):
        return call_python("builtins.str", str, x)
    if kind(x) == "str":
        return x
    if kind(x) == "bytes":
        return _quoted(x, True)
    if kind(x) == "bool":
        return "True" if x else "False"
    if is_integer(x):
        return call_routine("hotloop_text_decimal", str, _magnitude(x), x < 0)
    return "None" if x is None else alike("", _native(x, ""))


@implements("str._repr")
def repr_of(x: Value) -> str:
    if not _is_simple(x):
        return call_python("builtins.repr", str, x)
    return _quoted(x, False) if kind(x) == "str" else string_of(x)


@implements("str._ascii")
def ascii_of(x: Value) -> str:
    if not _is_simple(x):
        return call_python("builtins.ascii", str, x)
    return _quoted(x, True) if kind(x) == "str" else string_of(x)


@implements("builtins.format")
def builtin_format(value: Value, format_spec: str = "", /) -> str:
    if alike("", format_spec) == "":
        if _is_simple(value):
            return string_of(value)
    elif is_integer(value) or kind(value) in ("float", "str"):
        formatted = _native(value, format_spec)
        if formatted is not None:
            return alike("", formatted)
    return call_python("builtins.format", str, value, format_spec)


def _in_base(n: Number, spec: Const) -> str:
    if not is_integer(n):
        unsupported(f"expected an integer, not {type_of(n)}")
    return alike("", _native(n, spec))


@implements("builtins.bin")
def builtin_bin(number: Number, /) -> str:
    return _in_base(number, "#b")


@implements("builtins.oct")
def builtin_oct(number: Number, /) -> str:
    return _in_base(number, "#o")


@implements("builtins.hex")
def builtin_hex(number: Number, /) -> str:
    return _in_base(number, "#x")


@implements("builtins.chr")
def builtin_chr(i: Number, /) -> str:
    if not 0 <= as_index(i) < 0x110000:
        raise ValueError("chr() arg not in range(0x110000)")
    return call_routine("hotloop_text_character", str, i)


@implements("builtins.int")
def parse_integer(text: Value, /, base: Const = 10) -> int:
    """The compiler converts numbers itself."""
    if kind(text) not in ("str", "bytes"):
        unsupported(f"int() takes a base only with a string, not with {type_of(text)}")
    if as_index(base) != 0 and not 2 <= base <= 36:
        raise ValueError("int() base must be >= 2 and <= 36, or 0")
    result = optional(type_of((0, 0)))
    parsed = call_routine("hotloop_parse_integer", result, text, base, is_bytes(text))
    if parsed is None:
        raise ValueError(f"invalid literal for int() with base {base}: {text!r}")
    if parsed[1]:
        raise OverflowError(f"{text!r} does not fit in int64")
    return parsed[0]


@implements("builtins.float")
def parse_float(text: Value, /) -> float:
    """The compiler converts numbers itself."""
    parsed = call_routine("hotloop_parse_float", optional(float), text, is_bytes(text))
    if parsed is None:
        raise ValueError(f"could not convert string to float: {text!r}")
    return np.float64(parsed)


@implements("str._as_element")
def as_element(x: Value, to: Type) -> Value:
    """What NumPy stores in an array of strings or of bytes."""
    if kind(x) == "bytes":
        return x.decode("ascii")
    if not _is_simple(x) and kind(x) != "float":
        unsupported(
            f"{type_of(x)} cannot be stored in an array of strings", "convert it with str()"
        )
    return string_of(x) if to is str else string_of(x).encode("ascii")
