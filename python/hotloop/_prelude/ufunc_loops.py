"""Calls the C loops of ufuncs that hotloop has no code for, such as those of `scipy.special`.

A ufunc lists its loops in its C struct, which is part of NumPy's ABI. NumPy runs the loops for
numbers without the GIL, so any thread may call them. NumPy also picks the loop, while compiling,
so a result has the dtype and the bits that the ufunc itself gives.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop._functions import library
from hotloop._hotloop import CompileError
from hotloop._prelude import Array, Const, Type, Value, unchecked
from hotloop._prelude.arguments import (
    aligned,
    deliver_same_kind,
    dtype_of,
    is_number,
    shape_of,
    will_read,
)
from hotloop._prelude.intrinsics import (
    address,
    evaluate,
    is_constant,
    kind,
    layout,
    on_stack,
    unsupported,
    view,
)
from hotloop.extending import get_cython_function_address

#: How many elements one call of a loop takes. Ctrl-C is noticed between calls.
_CHUNK = 4096

_C_TYPES = {"d": "double", "f": "float", "l": "long"}

_Loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


class _UfuncObject(ctypes.Structure):
    """The start of NumPy's `PyUFuncObject`."""

    _fields_ = (
        ("header", ctypes.c_byte * object.__basicsize__),
        ("nin_nout_nargs_identity", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


def find_loop(ufunc: np.ufunc, dtypes: tuple[Any, ...]) -> tuple[Any, Any]:
    """While compiling, return the loop for these inputs and outputs, and its last argument.

    That is an address. It is returned in an array, since a constant would enter the cache's key.
    """
    offered = [tuple(map(np.dtype, codes.replace("->", ""))) for codes in ufunc.types]
    fields = _UfuncObject.from_address(id(ufunc))
    if dtypes not in offered or not (function := fields.functions[offered.index(dtypes)]):
        raise CompileError(f"the ufunc {ufunc.__name__!r} has no loop that compiled code can call")
    data = fields.data[offered.index(dtypes)] if fields.data else None
    return _Loop(function), np.array([data or 0], np.uint64)


def find_scalar_function(ufunc: np.ufunc, dtypes: tuple[Any, ...]) -> Any:
    """While compiling, return the C function that SciPy's loop for these dtypes calls, or None.

    It saves the 15 ns that a loop spends on one number. `cython_special` exports each under the
    ufunc's name, after a prefix if it has several. The last parameter is Cython's own, and is zero.
    """
    name, c_types = ufunc.__name__, [_C_TYPES.get(dtype.char) for dtype in dtypes]
    if library.loaded(f"scipy.special.{name}") is not ufunc or ufunc.nout > 1 or None in c_types:
        return None
    module = importlib.import_module("scipy.special.cython_special")
    *parameters, result = c_types
    signature = f'"{result} ({", ".join(map(str, parameters))}, int __pyx_skip_dispatch)"'
    for exported, capsule in module.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", exported) and signature in repr(capsule):
            *inputs, output = map(np.ctypeslib.as_ctypes_type, dtypes)
            prototype = ctypes.CFUNCTYPE(output, *inputs, ctypes.c_int)
            return prototype(get_cython_function_address(module.__name__, exported))
    return None


def resolve_dtypes(ufunc: np.ufunc, dtypes: tuple[Any, ...], is_literal: tuple[bool, ...]) -> Any:
    """While compiling, return the dtypes of the inputs and outputs of the loop that NumPy picks."""
    weak = {np.dtype(cls): cls for cls in (int, float, complex)}
    given = [weak.get(it, it) if literal else it for it, literal in zip(dtypes, is_literal)]
    try:
        resolved = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    except TypeError:
        resolved = None
    if resolved is None or any(dtype.char not in "?bBhHiIlLqQefdFD" for dtype in resolved):
        names = ", ".join(map(str, dtypes))
        raise CompileError(f"the ufunc {ufunc.__name__!r} has no loop for ({names})")
    return resolved


@unchecked
def run_loop(ufunc: Value, operands: Value, dimensions: Value, steps: Value) -> None:
    """Call the loop for the dtypes of these arrays. The other tuples are as in NumPy's C API."""
    loop, data = evaluate(find_loop, ufunc, tuple(operand.dtype for operand in operands))
    words = on_stack((len(operands) + len(dimensions) + len(steps),), np.int64)
    addresses = tuple(np.int64(address(operand)) for operand in operands)
    for position, word in enumerate(addresses + dimensions + steps):
        words[position] = word
    first, second = len(operands), len(operands) + len(dimensions)
    loop(address(words), address(words[first:]), address(words[second:]), data[0])


@unchecked
def _of_numbers(ufunc: Value, inputs: Value, dtypes: Value) -> Value:
    function = evaluate(find_scalar_function, ufunc, dtypes)
    if function is not None:
        return (function(*inputs, 0),)
    cells = tuple(on_stack((1,), dtype) for dtype in dtypes)
    for cell, number in zip(cells, inputs):
        cell[0] = number
    run_loop(ufunc, cells, (1,), tuple(cell.itemsize for cell in cells))
    return tuple(cell[0] for cell in cells[len(inputs) :])


def _flattened(x: Value, dtype: Type, shape: Value, size: int) -> Array:
    """An input's elements in C order, after broadcasting, as a vector that a loop can walk."""
    a = np.asarray(x, dtype)
    if a.size == 1 or size == 0:
        return view(a.copy(), 0, (size,), (0,), "A", dtype, False)
    if layout(a) == "C" and a.size == size:
        return view(aligned(a), 0, (size,), (a.itemsize,), "A", dtype, False)
    return view(np.broadcast_to(a, shape).copy(), 0, (size,), (a.itemsize,), "A", dtype, False)


def _of_arrays(ufunc: Value, inputs: Value, dtypes: Value, shape: Value) -> Value:
    results = tuple(np.empty(shape, dtype) for dtype in dtypes[len(inputs) :])
    size = results[0].size
    vectors = (
        *tuple(_flattened(x, dtype, shape, size) for x, dtype in zip(inputs, dtypes)),
        *tuple(view(result, 0, (size,), (result.itemsize,), "C") for result in results),
    )
    for vector in vectors[: len(inputs)]:
        will_read(vector)
    for start in range(0, size, _CHUNK):
        chunks = tuple(vector[start:] for vector in vectors)
        steps = tuple(vector.strides[0] for vector in vectors)
        run_loop(ufunc, chunks, (min(size - start, _CHUNK),), steps)
    return results


def apply(ufunc: Value, inputs: Value, is_literal: Const) -> Value:
    """What the ufunc gives for a tuple of numbers and arrays."""
    dtypes = evaluate(resolve_dtypes, ufunc, tuple(dtype_of(x) for x in inputs), is_literal)
    shape = np.broadcast_shapes(*tuple(shape_of(x) for x in inputs))
    if len(shape) == 0:
        results = _of_numbers(ufunc, inputs, dtypes)
    else:
        results = _of_arrays(ufunc, inputs, dtypes, shape)
    return results[0] if len(results) == 1 else results


@functools.cache
def function_for(ufunc: np.ufunc) -> Callable[..., Any]:
    """Return the library function that stands for a ufunc with no core dimensions."""
    name, nin, nout = ufunc.__name__, ufunc.nin, ufunc.nout

    # Each input has its own parameter, since a tuple of them would not show which are constants.
    def call(
        x1: Const,
        x2: Const = None,
        x3: Const = None,
        x4: Const = None,
        x5: Const = None,
        x6: Const = None,
        *,
        out: Array = None,
    ) -> Value:
        given = (x1, x2, x3, x4, x5, x6, None)
        if nin >= len(given) or given[nin - 1] is None:
            return unsupported(f"{name} takes {nin} arguments")
        target = given[nin] if out is None else out
        if target is not None and (nout > 1 or kind(target) != "array"):
            return unsupported(f"{name} takes {nin} arguments here", "use what it returns")
        is_literal = tuple(is_number(x) and is_constant(x) for x in given[:nin])
        return deliver_same_kind(apply(ufunc, given[:nin], is_literal), target)

    return call
