"""The methods that ask what sort of characters a text has."""

from __future__ import annotations

from hotloop._prelude import Const, Value, implements, unchecked
from hotloop._prelude.intrinsics import call_python, call_routine
from hotloop._prelude.text import is_bytes

# In the order of `Property`, in the extension's function/text/properties.rs.
_NAMES = "alnum alpha ascii decimal digit lower numeric printable space title upper"
_ALNUM, _ALPHA, _ASCII, _DECIMAL, _DIGIT, _LOWER, _NUMERIC, _PRINTABLE, _SPACE, _TITLE, _UPPER = (
    range(11)
)
_METHODS = [getattr(str, f"is{name}") for name in _NAMES.split()]
#: For each character of ASCII, a code point with a bit for each property that it has.
_OF_ASCII = "".join(
    chr(sum(has(chr(code)) << bit for bit, has in enumerate(_METHODS))) for code in range(128)
)


@unchecked
def _has(text: Value, which: Const) -> bool:
    if not is_bytes(text) and len(text) == 1 and ord(text) < 128:
        return ord(_OF_ASCII[ord(text)]) >> which & 1 != 0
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
