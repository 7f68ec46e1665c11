"""The methods that ask what sort of characters a text has."""

from __future__ import annotations

from hotloop._prelude import Value, implements
from hotloop._prelude.intrinsics import call_python, call_routine
from hotloop._prelude.text import is_bytes

# In the order of `Property`, in the extension's function/text/properties.rs.
_ALNUM, _ALPHA, _ASCII, _DECIMAL, _DIGIT, _LOWER, _NUMERIC, _PRINTABLE, _SPACE, _TITLE, _UPPER = (
    range(11)
)


def _has(text: Value, which: int) -> bool:
    return call_routine("hotloop_has_property", bool, text, which, is_bytes(text))


@implements("str.isalnum", "bytes.isalnum")
def isalnum(self: Value) -> bool:
    return _has(self, _ALNUM)


@implements("str.isalpha", "bytes.isalpha")
def isalpha(self: Value) -> bool:
    return _has(self, _ALPHA)


@implements("str.isascii", "bytes.isascii")
def isascii(self: Value) -> bool:
    return _has(self, _ASCII)


@implements("str.isdecimal")
def isdecimal(self: Value) -> bool:
    return _has(self, _DECIMAL)


@implements("str.isdigit", "bytes.isdigit")
def isdigit(self: Value) -> bool:
    return _has(self, _DIGIT)


@implements("str.islower", "bytes.islower")
def islower(self: Value) -> bool:
    return _has(self, _LOWER)


@implements("str.isnumeric")
def isnumeric(self: Value) -> bool:
    return _has(self, _NUMERIC)


@implements("str.isprintable")
def isprintable(self: Value) -> bool:
    return _has(self, _PRINTABLE)


@implements("str.isspace", "bytes.isspace")
def isspace(self: Value) -> bool:
    return _has(self, _SPACE)


@implements("str.istitle", "bytes.istitle")
def istitle(self: Value) -> bool:
    return _has(self, _TITLE)


@implements("str.isupper", "bytes.isupper")
def isupper(self: Value) -> bool:
    return _has(self, _UPPER)


@implements("str.isidentifier")
def isidentifier(self: Value) -> bool:
    """CPython exports no table of the letters beyond ASCII that a name may have."""
    if not isascii(self):
        return call_python("builtins.str.isidentifier", bool, self)
    return isalnum(self.replace("_", "a")) and not isdigit(self[:1])
