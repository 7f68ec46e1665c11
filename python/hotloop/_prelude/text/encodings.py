"""Between strings and bytes.

The runtime has UTF-8, Latin-1 and ASCII. Another codec, and input that is not valid, go to the
interpreter, which also has the error handlers.
"""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Value, implements
from hotloop._prelude.arguments import as_index, is_integer
from hotloop._prelude.intrinsics import borrowed_bytes, call_python, call_routine, kind, unsupported
from hotloop._prelude.text import alike, every_nth
from hotloop._prelude.text.formatting import optional


def _codec(encoding: str) -> Const:
    """How many code points the codec has, or 0 if the runtime does not have it."""
    if encoding in ("utf-8", "utf8", "utf_8", "UTF-8", "UTF8"):
        return 0x110000
    if encoding in ("latin-1", "latin1", "latin_1", "iso-8859-1"):
        return 0x100
    return 0x80 if encoding in ("ascii", "ASCII") else 0


@implements("str.encode")
def encode(self: str, encoding: str = "utf-8", errors: str = "strict") -> bytes:
    if _codec(encoding) != 0:
        encoded = call_routine("hotloop_text_encode", optional(bytes), self, _codec(encoding))
        if encoded is not None:
            return alike(b"", encoded)
    return call_python("builtins.str.encode", bytes, self, encoding, errors)


@implements("bytes.decode", "ndarray.decode")
def decode(self: Value, encoding: str = "utf-8", errors: str = "strict") -> str:
    """A `bytearray` is an array in compiled code."""
    data = bytes(self)
    if _codec(encoding) != 0:
        decoded = call_routine("hotloop_text_decode", optional(str), data, _codec(encoding))
        if decoded is not None:
            return alike("", decoded)
    return call_python("builtins.bytes.decode", str, data, encoding, errors)


@implements("builtins.str")
def decoded_string(object: Value, encoding: str = "utf-8", errors: str = "strict") -> str:
    """The compiler takes a call with one argument itself."""
    if kind(object) not in ("bytes", "array"):
        unsupported("str() takes an encoding only with bytes")
    return decode(object, encoding, errors)


@implements("ndarray.tobytes")
def tobytes(a: Array) -> bytes:
    return every_nth(borrowed_bytes(np.ascontiguousarray(a).reshape(-1).view(np.uint8)), 1)


@implements("builtins.bytes")
def builtin_bytes(source: Value, encoding: Value = None, errors: str = "strict") -> bytes:
    if (kind(source) == "str") != (encoding is not None):
        unsupported("bytes() takes an encoding with a string, and only then")
    if kind(source) == "str":
        return encode(source, encoding, errors)
    if kind(source) == "bytes":
        return source
    if kind(source) == "array":
        return tobytes(source)
    if is_integer(source):
        if source < 0:
            raise ValueError("negative count")
        return b"\0" * source
    codes = np.array([as_index(code) for code in source])
    if np.any((codes < 0) | (codes > 255)):
        raise ValueError("bytes must be in range(0, 256)")
    return tobytes(codes.astype(np.uint8))


@implements("bytes.hex")
def hexadecimal(self: bytes) -> str:
    digits = np.empty(2 * len(self), np.uint8)
    for position, byte in enumerate(self):
        digits[2 * position] = b"0123456789abcdef"[byte >> 4]
        digits[2 * position + 1] = b"0123456789abcdef"[byte & 15]
    return decode(digits, "latin-1")
