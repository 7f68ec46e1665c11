"""`np.einsum`, as one nest with a loop for each label, or as a product of pairs of operands."""

from __future__ import annotations

import numpy as np

from hotloop._prelude import Array, Const, Elements, Number, Type, Value, implements, unchecked
from hotloop._prelude.arguments import deliver, dtype_or, product, scalar_if_0d
from hotloop._prelude.einsum_subscripts import (
    as_matrices,
    is_view,
    loop_order,
    next_pair,
    numbered,
    parse,
)
from hotloop._prelude.intrinsics import (
    cast,
    evaluate,
    is_constant,
    kind,
    tuple_set,
    unsupported,
    view,
)
from hotloop._prelude.lanes import shaped


def _extents(arrays: Value, loops: Const, count: Const) -> Value:
    """The length of each of `count` loops. `loops` says which one walks each axis of each array."""
    extents = (1,) * count
    for a, own in zip(arrays, loops):
        for loop, extent in zip(own, a.shape):
            is_broadcast = extent == extents[loop] or extent == 1 or extents[loop] == 1
            if not is_broadcast or extent != a.shape[own.index(loop)]:
                raise ValueError("axes with the same subscript have different lengths in einsum")
            extents = tuple_set(extents, loop, extents[loop] if extent == 1 else extent)
    return extents


def _by_loops(a: Array, own: Const, extents: Value) -> Array:
    """A view with an axis for each loop. It repeats along the loops that `a` has no axis for, and
    is a diagonal along those that it has several for."""
    strides = (0,) * len(extents)
    for loop, extent, stride in zip(own, a.shape, a.strides):
        strides = tuple_set(strides, loop, strides[loop] + (0 if extent == 1 else stride))
    return view(a, 0, extents, strides, "A")


def _rearranged(a: Array, labels: Const, output: Const) -> Array:
    loops = evaluate(numbered, (labels,), output)
    return _by_loops(a, loops[0], _extents((a,), loops, len(output)))


def _sum_of_products(first: Elements, rest: Value, dtype: Type) -> Number:
    if len(rest) == 0:
        return np.sum(first, None, dtype)
    return _sum_of_products(first * rest[0], rest[1:], dtype)


@unchecked
def _product_at(factors: Value, position: int, dtype: Type) -> Number:
    last = factors[-1][position] if kind(factors[-1]) == "array" else factors[-1]
    if len(factors) == 1:
        return last
    return cast(_product_at(factors[:-1], position, dtype) * last, dtype)


@unchecked
def _in_one_nest(arrays: Value, inputs: Const, output: Const) -> Array:
    order, dtype = evaluate(loop_order, inputs, output), arrays[0].dtype
    loops, kept = evaluate(numbered, inputs, order), evaluate(numbered, (output,), order)[0]
    extents, inner = _extents(arrays, loops, len(order)), len(order) - 1
    result = np.zeros(tuple(extents[loop] for loop in kept), dtype)
    totals = _by_loops(result, kept, extents)
    views = tuple(_by_loops(a, own, extents) for a, own in zip(arrays, loops))
    for outer in np.ndindex(extents[:-1]):
        # Each factor is a row along the innermost loop, or a number if it is the same throughout.
        factors = tuple(
            it[outer] if inner in own else it[(*outer, 0)] for it, own in zip(views, loops)
        )
        if inner in kept:
            row = totals[(*outer, ...)]
            for k in range(extents[-1]):
                row[k] += _product_at(factors, k, dtype)
        else:
            totals[(*outer, 0)] += _sum_of_products(factors[0], factors[1:], dtype)
    return result


def _as_stack(a: Array, own: Const, extents: Value, groups: Const) -> Array:
    """The array in three dimensions, each of which merges a group of loops."""
    whole, loops = _by_loops(a, own, extents), groups[0] + groups[1] + groups[2]
    shape, strides = tuple(extents[k] for k in loops), tuple(whole.strides[k] for k in loops)
    merged = tuple(product(tuple(extents[k] for k in group)) for group in groups)
    return shaped(view(whole, 0, shape, strides, "A"), merged)


def _of_pair(pair: Value, inputs: Const, output: Const) -> Array:
    groups = evaluate(as_matrices, inputs, output)
    if groups is None:
        return _in_one_nest(pair, inputs, output)
    order = groups[0] + groups[1] + groups[2] + groups[3]
    stack, rows, summed, columns = evaluate(numbered, groups, order)
    loops = evaluate(numbered, inputs, order)
    extents = _extents(pair, loops, len(order))
    left = _as_stack(pair[0], loops[0], extents, (stack, rows, summed))
    right = _as_stack(pair[1], loops[1], extents, (stack, summed, columns))
    result = shaped(left @ right, tuple(extents[k] for k in stack + rows + columns))
    return np.ascontiguousarray(_rearranged(result, groups[0] + groups[1] + groups[3], output))


def _in_pairs(arrays: Value, inputs: Const, output: Const) -> Array:
    if len(arrays) == 2:
        return _of_pair(arrays, inputs, output)
    (i, j), others, labels = evaluate(next_pair, inputs, output)
    both = _of_pair((arrays[i], arrays[j]), (inputs[i], inputs[j]), labels)
    rest, their_labels = tuple(arrays[k] for k in others), tuple(inputs[k] for k in others)
    return _in_pairs((both, *rest), (labels, *their_labels), output)


@implements("numpy.einsum")
def einsum(
    subscripts: Const,
    *operands: Value,
    out: Array = None,
    dtype: Type = None,
    optimize: Const = False,
) -> Value:
    if kind(subscripts) != "str" or not is_constant(subscripts) or len(operands) == 0:
        return unsupported("einsum takes a constant string of subscripts, and then the operands")
    given = tuple(np.asarray(operand) for operand in operands)
    inputs, output = evaluate(parse, subscripts, tuple(a.ndim for a in given))
    if evaluate(is_view, inputs, output) and out is None:
        return scalar_if_0d(_rearranged(given[0], inputs[0], output))
    common = np.result_type(*given) if out is None else np.result_type(out, *given)
    wanted = dtype_or(dtype, common)
    if not np.can_cast(np.result_type(*given), wanted) or (
        out is not None and not np.can_cast(wanted, out.dtype)
    ):
        return unsupported("einsum casts only where nothing is lost", "convert with astype")
    arrays = tuple(np.asarray(a, wanted) for a in given)
    if len(arrays) > 1 and optimize:
        return deliver(scalar_if_0d(_in_pairs(arrays, inputs, output)), out)
    return deliver(scalar_if_0d(_in_one_nest(arrays, inputs, output)), out)
