"""The methods of a ufunc, as views of their arguments for the one launcher.

A fold is a serial launch whose output is also its first input. Where many folds run side by side,
it is instead one ordinary launch for each step, which uses lanes and threads. The functions
that resolve types, axes and indices also serve `hotloop._cuda.folds`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from hotloop._interop.arrays import is_masked, plain
from hotloop._kernel import Kernel, Keywords
from hotloop._ufunc import Ufunc

Array = NDArray[Any]
Shape = tuple[int, ...]

#: This many folds side by side pay for a call from Python at each step.
_MANY_FOLDS = 128
#: Folds along the densest axis are better run one after another, unless they are this short.
_FEW_STEPS = 16


def reduce(
    ufunc: Ufunc,
    array: Any,
    axis: int | tuple[int, ...] | None = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = ...,
    where: Any = True,
) -> Any:
    array, out, dtype = _prepare(ufunc, "reduce", array, out, dtype)
    mask = None if where is True else np.broadcast_to(np.asarray(where, bool), array.shape)
    axes, initial = plan_reduction(ufunc, array.shape, axis, initial, mask is not None)
    if (tree := tree_for(ufunc, dtype, initial)) is not None:
        start = first_total(ufunc, initial, dtype)
        total = tree(array, mask is None or mask, start, initial is not None, axis=axes)
        if ufunc.identity is not None and _may_have_other_zero(ufunc, total, array, initial):
            folded = _reduce_from_left(ufunc, array, axes, dtype, initial, mask)
            total = np.where(total == folded, folded, total)
    else:
        total = _reduce_from_left(ufunc, array, axes, dtype, initial, mask)
    result = _deliver(ufunc, np.expand_dims(total, axes) if keepdims else total, out)
    return result[()] if out is None else result


def plan_reduction(
    ufunc: Ufunc, shape: Shape, axis: int | Shape | None, initial: Any, has_mask: bool
) -> tuple[list[int], Any]:
    """Return the axes to reduce, and the value to start from if there is one."""
    # As in NumPy, a 0-d array may be reduced along axis 0 or -1.
    every = axis is None or (not shape and axis in (0, -1))
    axes = sorted(
        range(len(shape)) if every or axis is None else normalize_axis_tuple(axis, len(shape))
    )
    initial = ufunc.identity if initial is ... else initial
    if initial is None and has_mask:
        raise ValueError(f"'{ufunc.name}' has no identity, so 'where' needs 'initial'")
    if initial is None and any(shape[number] == 0 for number in axes):
        raise ValueError(
            f"zero-size array to reduction operation {ufunc.name} which has no identity"
        )
    return axes, initial


def first_total(ufunc: Kernel, initial: Any, dtype: np.dtype[Any]) -> Any:
    """Return `initial` as a `dtype`, which may round a float but must not cut it."""
    start, number = np.zeros((), dtype), np.asarray(0 if initial is None else initial).item()
    start[...] = number
    if dtype.kind in "iu" and start.item() != number:
        raise TypeError(
            f"{ufunc.name}.reduce: the initial value {number} would lose its fraction as {dtype}; "
            "pass dtype="
        )
    return start[()]


def tree_for(ufunc: Ufunc, dtype: np.dtype[Any], initial: Any) -> Kernel | None:
    """Joining partial results also needs a loop that takes two of `dtype` and gives it back."""
    sample = np.empty(0, dtype)
    loop = ufunc._resolve((sample, sample), {"dtype": dtype, "casting": "unsafe"})
    return ufunc._tree(loop[0], initial is not None) if set(loop) == {dtype.name} else None


def _may_have_other_zero(ufunc: Ufunc, total: Array, array: Array, initial: Any) -> bool:
    """Whether a tree and the fold from the left may differ in the sign of a zero."""
    if total.dtype.kind != "f" or total.all():
        return False
    if initial is not None:
        if np.signbit(initial) and initial == 0:
            return True
        # The order decides only which zero a function chooses. A sum or a product chooses none.
        if ufunc(total.dtype.type(2), total.dtype.type(3)) in (5, 6):
            return False
    return bool((np.signbit(array) & (array == 0)).any())


def _reduce_from_left(
    ufunc: Kernel, array: Array, axes: list[int], dtype: Any, initial: Any, mask: Array | None
) -> Array:
    kept = [extent for number, extent in enumerate(array.shape) if number not in axes]
    steps = math.prod(array.shape[number] for number in axes)

    def by_step(x: Array) -> Array:
        return np.moveaxis(x, axes, range(len(axes))).reshape(steps, *kept)

    items, total = by_step(array), np.empty(kept, dtype)
    if initial is not None:
        total[...] = first_total(ufunc, initial, dtype)
    else:
        total[...], items = items[0], items[1:]
    totals = as_strided(total, items.shape, (0, *total.strides))
    _fold(ufunc, totals, items, totals, None if mask is None else by_step(mask))
    return total


def accumulate(
    ufunc: Kernel, array: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Array:
    array, out, dtype = _prepare(ufunc, "accumulate", array, out, dtype)
    if array.ndim == 0:
        raise TypeError("cannot accumulate on a scalar")
    result = np.empty_like(array, dtype)
    items, totals = (np.moveaxis(x, normalize_axis_index(axis, x.ndim), 0) for x in (array, result))
    totals[:1] = items[:1]
    _fold(ufunc, totals[:-1], items[1:], totals[1:], None)
    return _deliver(ufunc, result, out)


def reduceat(
    ufunc: Kernel, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> Array:
    array, out, dtype = _prepare(ufunc, "reduceat", array, out, dtype)
    if array.ndim == 0:
        raise TypeError("cannot reduceat on a scalar")
    axis = normalize_axis_index(axis, array.ndim)
    items, starts = np.moveaxis(array, axis, 0), slice_starts(ufunc, indices, array.shape[axis])
    # Each slice starts as its first item, and then takes in the others in order.
    totals = items[starts].astype(dtype)
    others = np.maximum(np.diff(starts, append=len(items)) - 1, 0)
    slices = np.repeat(np.arange(len(starts)), others)
    positions = np.arange(len(slices)) + (starts + 1 - (np.cumsum(others) - others))[slices]
    _apply_at(ufunc, totals, slices, (items[positions],), {"dtype": dtype})
    return _deliver(ufunc, np.moveaxis(totals, 0, axis), out)


def slice_starts(ufunc: Kernel, indices: Any, length: int) -> Array:
    starts = np.asarray(indices)
    starts = starts.astype(np.intp, casting="same_kind" if starts.size else "unsafe")
    if starts.ndim != 1:
        raise ValueError(f"{ufunc.name}.reduceat: indices must have one dimension")
    for start in starts[(starts < 0) | (starts >= length)][:1]:
        raise IndexError(f"index {start} out-of-bounds in {ufunc.name}.reduceat [0, {length})")
    return starts


def check_outer(ufunc: Kernel) -> None:
    if ufunc.nin != 2:
        raise ValueError("outer product only supported for binary functions")


def outer(ufunc: Kernel, a: Any, b: Any, **keywords: Any) -> Any:
    check_outer(ufunc)
    a, b = (x if is_masked(x) else _on_host(ufunc, "outer", x) for x in (a, b))
    return ufunc(a[(..., *[None] * b.ndim)], b, **keywords)


def at(ufunc: Kernel, a: Any, indices: Any, b: Any = None) -> None:
    if ufunc.nin > 2 or ufunc.nout != 1:
        raise ValueError(f"{ufunc.name}.at needs a ufunc with one or two inputs and one output")
    if (b is None) != (ufunc.nin == 1):
        raise ValueError(
            f"{ufunc.name}.at: second operand {'needed' if b is None else 'not taken'}"
        )
    if not isinstance(a, np.ndarray):
        raise TypeError(f"{ufunc.name}.at: first operand must be an array")
    a = _on_host(ufunc, "at", a)
    others = () if b is None else (b if np.isscalar(b) else _on_host(ufunc, "at", b),)
    ufunc._resolve((a, *others), {})
    _apply_at(ufunc, a, indices, others, {})


def _apply_at(
    ufunc: Kernel, a: Array, indices: Any, others: tuple[Any, ...], keywords: Keywords
) -> None:
    # NumPy's own indexing checks the indices, and picks the byte offsets along each axis.
    along = np.ix_(*(np.arange(n) * stride for n, stride in zip(a.shape, a.strides, strict=True)))
    picked = (np.broadcast_to(offsets, a.shape)[indices] for offsets in along or [np.intp(0)])
    offsets = np.asarray(sum(picked, np.intp(0)))
    others = tuple(b.copy() if np.may_share_memory(a, b) else b for b in others)
    origin = as_strided(a, offsets.shape, (0,) * offsets.ndim)
    ufunc._launch((origin, *others, origin), keywords | {"casting": "unsafe"}, offsets=offsets)


def _on_host(ufunc: Kernel, method: str, array: Any) -> Array:
    if is_masked(array):
        raise TypeError(
            f"{ufunc.name}.{method} cannot carry the mask of a masked array; "
            "pass its .filled() or .data"
        )
    return np.asarray(plain(array))


def _prepare(
    ufunc: Kernel, method: str, array: Any, out: Any, dtype: Any
) -> tuple[Array, Array | None, np.dtype[Any]]:
    """Return the array, the output if one is given, and the type to fold in."""
    array = _on_host(ufunc, method, array)
    (out,) = out if isinstance(out, tuple) else (out,)
    if out is not None and not isinstance(out, np.ndarray):
        raise TypeError(f"{ufunc.name}.{method}: 'out' must be an array")
    if out is not None:
        _on_host(ufunc, method, out)
    return array, out, fold_type(ufunc, method, array.dtype, getattr(out, "dtype", None), dtype)


def fold_type(
    ufunc: Kernel, method: str, items: np.dtype[Any], out: np.dtype[Any] | None, dtype: Any
) -> np.dtype[Any]:
    """Return the type to fold in, given those of the array and the output, and `dtype=`."""
    if ufunc.nin != 2 or ufunc.nout != 1:
        raise ValueError(f"{method} only supported for binary functions with one output")
    array = np.empty(0, items)
    first = array if out is None or dtype is not None else np.empty(0, out)
    total, _, result = ufunc._resolve((first, array), {"dtype": dtype, "casting": "unsafe"})
    if total != result and dtype is None:
        # As for a division of integers: the next step starts from the first one's result.
        total, _, result = ufunc._resolve((np.empty(0, result), array), {})
    if total != result:
        raise TypeError(f"{ufunc.name}.{method} needs a loop that gives {total} back, not {result}")
    return np.dtype(result)


def _fold(ufunc: Kernel, before: Array, items: Array, after: Array, mask: Array | None) -> None:
    """Compute ``after[k] = ufunc(before[k], items[k])`` for each `k` in turn."""
    keywords: Keywords = {"dtype": after.dtype, "casting": "unsafe"}
    steps, folds = len(items), math.prod(items.shape[1:])
    is_densest = abs(items.strides[0]) == min(map(abs, items.strides))
    if folds >= _MANY_FOLDS and (steps < _FEW_STEPS or not is_densest):
        for k in range(steps):
            ufunc(before[k], items[k], after[k], where=mask is None or mask[k], **keywords)
        return
    if mask is not None:
        keywords["where"] = np.moveaxis(mask, 0, -1)
    ufunc._launch(
        tuple(np.moveaxis(x, 0, -1) for x in (before, items, after)), keywords, serial=True
    )


def check_shape(ufunc: Kernel, result: Shape, out: Shape) -> None:
    if out != result:
        raise ValueError(f"{ufunc.name}: 'out' has shape {out}, but must have {result}")


def _deliver(ufunc: Kernel, result: Array, out: Array | None) -> Array:
    if out is None:
        return result
    check_shape(ufunc, result.shape, out.shape)
    np.copyto(out, result, casting="unsafe")
    return out
