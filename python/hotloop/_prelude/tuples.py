"""Functions that make tuples, whose length is part of their type."""

from __future__ import annotations

from hotloop._prelude import Array, Const, Value, implements
from hotloop._prelude.arguments import as_index
from hotloop._prelude.intrinsics import cast, is_constant, kind, tuple_set, type_of, unsupported


@implements("hotloop.extending.tuple_setitem")
def tuple_setitem(tup: Value, idx: Const, val: Value) -> Value:
    if kind(tup) != "tuple" or len(tup) == 0:
        return unsupported(f"tuple_setitem takes a tuple that has items, not {type_of(tup)}")
    index = as_index(idx)
    return cast(tuple_set(tup, index, cast(val, type_of(tup[index]))), type_of(tup))


@implements("hotloop.extending.to_fixed_tuple")
def to_fixed_tuple(array: Array, length: Const) -> Value:
    if kind(array) != "array" or array.ndim != 1 or not is_constant(length):
        return unsupported("to_fixed_tuple takes a vector and a constant length")
    return tuple(array[k] for k in range(length))
