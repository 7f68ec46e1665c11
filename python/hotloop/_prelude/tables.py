"""The hash table behind dicts and sets, and `hash`.

`_entries` holds (code, key, value) in order of insertion; the first `_used` have been filled, and a
removed one has code 0. `_slots` has a power of two of places, each 0 if never used or else one more
than an entry's index, and then one cell for `pop` and `popitem`. Integers are their own codes, and
probing brings in a code's high bits, as in CPython.
"""

from __future__ import annotations

import math

import numpy as np

from hotloop import types
from hotloop._functions.types import Struct, StructKind
from hotloop._prelude import Number, Value, implements
from hotloop._prelude.arguments import is_integer, is_kept, is_text, is_time
from hotloop._prelude.intrinsics import (
    bitcast,
    call_routine,
    cast,
    cells,
    evaluate,
    identity,
    item_types,
    kind,
    type_of,
    unsupported,
    zero,
)

_LIVE = -(1 << 63)
_MODULUS = (1 << 61) - 1
_HASH_OF_NONE = hash(None)
#: Those of xxHash, less 2**64 where they do not fit `int64`.
_PRIME_1, _PRIME_2, _PRIME_5 = -7046029288634856825, -4417276706812531889, 2870177450012600261


def _mixed(state: int, lane: int) -> Number:
    total = state + lane * _PRIME_2
    return (total << 31 | np.int64(np.uint64(total) >> 33)) * _PRIME_1


def _code(key: Value) -> Number:
    if is_integer(key) or is_time(key):
        return np.int64(key)
    if is_text(key):
        return ord(key) if len(key) == 1 else call_routine("hotloop_text_hash", int, key)
    if kind(key) == "float":
        bits = bitcast(np.float64(key) + 0.0, np.int64)
        return _mixed(0, bits ^ bits >> 32)
    if kind(key) == "complex":
        return _code((key.real, key.imag))
    if key is None:
        return 0
    if kind(key) == "struct":
        return _mixed(0, hash(key))
    if kind(key) == "function":
        advice = "use a number or a string, such as an enum member's value"
        return unsupported(f"{type_of(key)} cannot be a key in compiled code", advice)
    if kind(key) != "tuple":
        return unsupported(f"{type_of(key)} is not hashable")
    state = _PRIME_5
    for item in key:
        state = _mixed(state, _code(item))
    return state


def _next_slot(slot: int, rest: Number, mask: int) -> Value:
    return (5 * slot + 1 + np.int64(rest >> 5)) & mask, rest >> 5


def find(self: Value, key: Value) -> int:
    """The index of the key's entry, or -1."""
    if self._size == 0:
        return -1
    # By way of `type_of`, a number can stand for a member of an enum.
    wanted = cast(key, type_of(zero(item_types(self)[0])))
    if not is_kept(wanted, key):
        return -1
    code, mask = _code(wanted) | _LIVE, len(self._slots) - 2
    slot, rest = code & mask, np.uint64(code)
    while self._slots[slot] != 0:
        index = self._slots[slot] - 1
        if self._entries[index][0] == code and self._entries[index][1] == wanted:
            return index
        slot, rest = _next_slot(slot, rest, mask)
    return -1


def _has_copy(described: types.Type) -> bool:
    """Whether a key of this type is or holds an instance of a plain class."""
    if isinstance(described, types.BaseTuple):
        return any(map(_has_copy, described))
    copied = StructKind.REFLECTED, StructKind.FROZEN
    return isinstance(described, Struct) and described._kind in copied


def existing(self: Value, key: Value) -> int:
    """The index of the key's entry, which must exist."""
    index = find(self, key)
    if index < 0:
        # The copy of an object cannot be handed to the interpreter during a call.
        if evaluate(_has_copy, type_of(key)):
            raise KeyError
        raise KeyError(key)
    return index


def _link(self: Value, code: int, index: int) -> None:
    mask = len(self._slots) - 2
    slot, rest = code & mask, np.uint64(code)
    while self._slots[slot] != 0:
        slot, rest = _next_slot(slot, rest, mask)
    self._slots[slot] = index + 1


def _rebuild(self: Value) -> None:
    """Make room, and drop removed entries. At most half of the slots are ever used."""
    capacity = 8
    while capacity < 2 * self._size:
        capacity *= 2
    old, used = self._entries, 0
    slots, entries = cells(np.int64, 2 * capacity + 1), cells(item_types(old)[0], capacity)
    self._slots, self._entries = slots, entries
    for index in range(self._used):
        if old[index][0] != 0:
            entries[used] = old[index]
            _link(self, old[index][0], used)
            used += 1
    self._used = used


def insert_new(self: Value, key: Value, value: Value) -> None:
    """Add a key that the table does not have."""
    if self._used == len(self._entries):
        _rebuild(self)
    stored = cast(key, item_types(self)[0])
    code = _code(stored) | _LIVE
    self._entries[self._used] = code, stored, value
    _link(self, code, self._used)
    self._used += 1
    self._size += 1


def remove_at(self: Value, index: int) -> None:
    blank = zero(item_types(self._entries)[0])
    self._entries[index] = blank
    self._size -= 1


@implements("dict.__contains__", "set.__contains__")
def contains(self: Value, key: Value) -> bool:
    return find(self, key) >= 0


@implements("dict.clear", "set.clear")
def clear(self: Value) -> None:
    self._size = self._used = 0
    _rebuild(self)


@implements("builtins.hash")
def builtin_hash(x: Value) -> Number:
    """Python's own value."""
    if kind(x) == "tuple":
        state = _PRIME_5
        for item in x:
            state = _mixed(state, hash(item))
        state += len(x) ^ _PRIME_5 ^ 3527539
        return 1546275796 if state == -1 else state
    if kind(x) == "complex":
        result = builtin_hash(x.real) + 1000003 * builtin_hash(x.imag)
    elif kind(x) == "float":
        result = _hash_float(np.float64(x))
    elif is_integer(x):
        magnitude = np.int64(np.uint64(abs(x + 0)) % np.uint64(_MODULUS))
        result = -magnitude if x < 0 else magnitude
    elif kind(x) == "timedelta" and type_of(x) == np.timedelta64:
        raise ValueError("Can't hash generic timedelta64")
    elif kind(x) == "struct":
        result = identity(x) >> 6
    elif is_text(x):
        result = call_routine("hotloop_python_hash", int, x)
    else:
        result = _HASH_OF_NONE if x is None else _code(x)
    return -2 if result == -1 else result


def _hash_float(x: float) -> Number:
    if not math.isfinite(x):
        return 0 if x != x else int(math.copysign(314159, x))
    fraction, exponent = math.frexp(abs(x))
    digits, shift = int(fraction * 2.0**53), (exponent - 53) % 61
    # Modulo 2**61 - 1, a product with a power of two is a rotation.
    magnitude = (digits << shift & _MODULUS) | digits >> (61 - shift)
    return -magnitude if x < 0 else magnitude
