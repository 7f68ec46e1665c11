"""What low-level code takes from Numba's own lowering of arrays, to reach one element."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from hotloop import types
from hotloop._functions.lowlevel import cgutils
from hotloop._hotloop import CompileError


def make_array(array_type: types.Array) -> Any:
    return cgutils.create_struct_proxy(array_type)


def get_array_index_type(ary: Any, idx: Any) -> Any:
    """Return the types of the index and of the result, or None unless integers pick an element."""
    indices = list(idx) if isinstance(idx, types.BaseTuple) else [idx]
    is_element = isinstance(ary, types.Array) and _pick_element(ary, indices)
    return SimpleNamespace(index=idx, result=ary.dtype, advanced=False) if is_element else None


def _pick_element(array: types.Array, indices: Sequence[types.Type]) -> bool:
    return len(indices) == array.ndim and all(isinstance(it, types.Integer) for it in indices)


def normalize_indices(context: Any, builder: Any, index_types: Any, indices: Any) -> Any:
    pairs = zip(indices, index_types, strict=True)
    values = [context.cast(builder, value, given, types.intp) for value, given in pairs]
    return [types.intp] * len(values), values


def basic_indexing(
    context: Any,
    builder: Any,
    aryty: types.Array,
    ary: Any,
    index_types: Any,
    indices: Any,
    boundscheck: Any = None,
) -> Any:
    """Return the element's pointer, with the shape and the strides of a view that has no axes."""
    if not _pick_element(aryty, index_types):
        raise CompileError("hotloop has basic_indexing only for one element")
    pointer = cgutils.get_item_pointer(context, builder, aryty, ary, indices, True, boundscheck)
    return pointer, [], []
