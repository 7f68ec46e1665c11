"""The methods that change the case of a text."""

from __future__ import annotations

from hotloop import _hotloop
from hotloop._prelude import Value, implements
from hotloop._prelude.intrinsics import call_routine, type_of
from hotloop._prelude.text import is_bytes

# In the order of `Conversion`, in the extension's function/text/casing.rs.
_CASEFOLD, _LOWER, _TITLE, _UPPER, _CAPITALIZE, _SWAPCASE = range(6)

_hotloop.load_case_tables()


def _converted(text: Value, conversion: int) -> Value:
    return call_routine("hotloop_convert_case", type_of(text), text, conversion, is_bytes(text))


@implements("str.casefold")
def casefold(self: Value) -> Value:
    return _converted(self, _CASEFOLD)


@implements("str.lower", "bytes.lower")
def lower(self: Value) -> Value:
    return _converted(self, _LOWER)


@implements("str.title", "bytes.title")
def title(self: Value) -> Value:
    return _converted(self, _TITLE)


@implements("str.upper", "bytes.upper")
def upper(self: Value) -> Value:
    return _converted(self, _UPPER)


@implements("str.capitalize", "bytes.capitalize")
def capitalize(self: Value) -> Value:
    return _converted(self, _CAPITALIZE)


@implements("str.swapcase", "bytes.swapcase")
def swapcase(self: Value) -> Value:
    return _converted(self, _SWAPCASE)
