"""Helpers for LLVM's builder, with the names and parameters of `numba.core.cgutils`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir

from hotloop._hotloop import CompileError

_NAMES = """Loop alloca_once alloca_once_value as_bool_bit bool_t create_struct_proxy
    early_exit_if early_exit_if_null false_bit false_byte for_range for_range_slice gep
    gep_inbounds get_item_pointer get_item_pointer2 get_null_value get_or_insert_function
    if_likely if_unlikely if_zero ifnot increment_index int32_t int8_t intp_t is_neg_int
    is_not_null is_not_scalar_zero is_null is_scalar_neg is_scalar_zero is_true loop_nest
    make_anonymous_struct memset pack_array pack_struct pointer_add raw_memcpy raw_memmove
    terminate true_bit true_byte unpack_tuple voidptr_t"""
__all__ = _NAMES.split()

bool_t, int8_t, int32_t, intp_t = map(ir.IntType, (1, 8, 32, 64))
voidptr_t = int8_t.as_pointer()
true_bit, false_bit, true_byte, false_byte = bool_t(1), bool_t(0), int8_t(1), int8_t(0)


def get_or_insert_function(module: Any, fnty: Any, name: str) -> Any:
    return module.globals.get(name) or ir.Function(module, fnty, name)


def create_struct_proxy(fe_type: Any, kind: str = "value") -> Callable[..., Any]:
    return lambda context, builder, value=None: context.make_helper(builder, fe_type, value)


# The stack


def alloca_once(
    builder: Any, ty: Any, size: Any = None, name: str = "", zfill: bool = False
) -> Any:
    """Return stack space that lasts for the whole function, and starts as zero."""
    with builder.goto_entry_block():
        slot = builder.alloca(ty, size, name)
        builder.store(ty(None), slot)
    if zfill:
        builder.store(ty(None), slot)
    return slot


def alloca_once_value(builder: Any, value: Any, name: str = "", zfill: bool = False) -> Any:
    builder.store(value, slot := alloca_once(builder, value.type, name=name))
    return slot


# Tuples


def _packed(builder: Any, of: Any, values: Sequence[Any]) -> Any:
    whole = of(None)
    for position, value in enumerate(values):
        whole = builder.insert_value(whole, value, position)
    return whole


def pack_array(builder: Any, values: Sequence[Any], ty: Any = None) -> Any:
    return _packed(builder, ir.ArrayType(ty or values[0].type, len(values)), values)


def make_anonymous_struct(builder: Any, values: Sequence[Any], struct_type: Any = None) -> Any:
    return _packed(builder, struct_type or ir.LiteralStructType(it.type for it in values), values)


pack_struct = make_anonymous_struct


def unpack_tuple(builder: Any, tup: Any, count: int | None = None) -> list[Any]:
    count = len(tup.type.elements) if count is None else count
    return [builder.extract_value(tup, position) for position in range(count)]


# Conditions


def get_null_value(ltype: Any) -> Any:
    return ltype(None)


def _against_zero(relation: str, builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.FloatType | ir.DoubleType):
        compare = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if relation == "<" else builder.icmp_unsigned
    return compare(relation, value, value.type(None))


is_null = is_scalar_zero = partial(_against_zero, "==")
is_not_null = is_not_scalar_zero = is_true = as_bool_bit = partial(_against_zero, "!=")
is_scalar_neg = is_neg_int = partial(_against_zero, "<")


def if_likely(builder: Any, pred: Any) -> Any:
    return builder.if_then(pred, likely=True)


def if_unlikely(builder: Any, pred: Any) -> Any:
    return builder.if_then(pred, likely=False)


def if_zero(builder: Any, value: Any, likely: bool = False) -> Any:
    return builder.if_then(is_scalar_zero(builder, value), likely=likely)


def ifnot(builder: Any, pred: Any) -> Any:
    return builder.if_then(builder.not_(pred))


@contextmanager
def early_exit_if(builder: Any, stack: ExitStack, cond: Any) -> Iterator[None]:
    """The block runs if the condition holds, and otherwise all up to the end of `stack` does."""
    then, otherwise = stack.enter_context(builder.if_else(cond, likely=False))
    with then:
        yield
    stack.enter_context(otherwise)


def early_exit_if_null(builder: Any, stack: ExitStack, obj: Any) -> Any:
    return early_exit_if(builder, stack, is_null(builder, obj))


# Loops


class Loop(NamedTuple):
    index: Any
    do_break: Callable[[], Any]


class CountedLoop(NamedTuple):
    """What `for_range` notes on the first block of its loop."""

    index: Any
    start: Any
    stop: Any
    body: list[Any]


def terminate(builder: Any, bbend: Any) -> None:
    if not builder.block.is_terminated:
        builder.branch(bbend)


def increment_index(builder: Any, val: Any) -> Any:
    return builder.add(val, val.type(1))


@contextmanager
def _loop(builder: Any, starts: list[Any], steps: list[Any], relation: str, stop: Any) -> Any:
    """Yield the block after a loop, and its counters. The first is compared with `stop`."""
    before = builder.block
    head, end, body = (builder.append_basic_block(name) for name in ("loop", "end", "body"))
    builder.branch(head)
    builder.position_at_end(head)
    counters = [builder.phi(start.type) for start in starts]
    builder.cbranch(builder.icmp_signed(relation, counters[0], stop), body, end)
    builder.position_at_end(body)
    yield end, counters
    for counter, start, step in zip(counters, starts, steps, strict=True):
        counter.add_incoming(start, before)
        if not builder.block.is_terminated:
            counter.add_incoming(builder.add(counter, step), builder.block)
    terminate(builder, head)
    builder.position_at_end(end)


@contextmanager
def for_range(builder: Any, count: Any, start: Any = None, intp: Any = None) -> Iterator[Loop]:
    intp = intp or count.type
    start, blocks = start or intp(0), builder.function.blocks
    with _loop(builder, [start], [intp(1)], "<", count) as (end, [index]):
        first = len(blocks) - 1
        yield Loop(index, lambda: builder.branch(end))
    index.parent.counted_loop = CountedLoop(index, start, count, blocks[first:])


@contextmanager
def for_range_slice(
    builder: Any, start: Any, stop: Any, step: Any, intp: Any = None, inc: bool = True
) -> Iterator[tuple[Any, Any]]:
    """Yield the index, and the number of iterations so far."""
    intp = intp or start.type
    with _loop(builder, [start, intp(0)], [step, intp(1)], "<" if inc else ">", stop) as (_, both):
        yield both[0], both[1]


@contextmanager
def loop_nest(builder: Any, shape: Sequence[Any], intp: Any, order: str = "C") -> Iterator[Any]:
    direction = 1 if order == "C" else -1
    with ExitStack() as stack:
        loops = [
            stack.enter_context(for_range(builder, it, intp=intp)) for it in shape[::direction]
        ]
        yield tuple(loop.index for loop in loops)[::direction]


# Pointers


def gep(builder: Any, ptr: Any, *inds: Any, **hints: Any) -> Any:
    return builder.gep(ptr, [int32_t(it) if isinstance(it, int) else it for it in inds])


gep_inbounds = gep


def pointer_add(builder: Any, ptr: Any, offset: Any, return_type: Any = None) -> Any:
    """The offset is in bytes."""
    offset = intp_t(offset) if isinstance(offset, int) else offset
    moved = builder.gep(builder.bitcast(ptr, voidptr_t), [offset])
    return builder.bitcast(moved, return_type or ptr.type)


def get_item_pointer(
    context: Any, builder: Any, aryty: Any, ary: Any, inds: Sequence[Any], *rest: Any, **named: Any
) -> Any:
    shape, strides = (unpack_tuple(builder, it) for it in (ary.shape, ary.strides))
    return get_item_pointer2(
        context, builder, ary.data, shape, strides, aryty.layout, inds, *rest, **named
    )


def get_item_pointer2(
    context: Any,
    builder: Any,
    data: Any,
    shape: Sequence[Any],
    strides: Sequence[Any],
    layout: str,
    inds: Sequence[Any],
    wraparound: bool = False,
    boundscheck: bool = False,
) -> Any:
    if boundscheck:
        raise CompileError("hotloop does not have get_item_pointer(..., boundscheck=True)")
    for index, extent, stride in zip(inds, shape, strides, strict=False):
        if wraparound:
            index = builder.select(is_neg_int(builder, index), builder.add(index, extent), index)
        data = pointer_add(builder, data, builder.mul(index, stride))
    return data


def _on_bytes(name: str, builder: Any, target: Any, source: Any, size: Any) -> None:
    arguments = [builder.bitcast(target, voidptr_t), source, size, false_bit]
    of = ir.FunctionType(ir.VoidType(), [it.type for it in arguments])
    builder.call(get_or_insert_function(builder.module, of, f"llvm.{name}.{size.type}"), arguments)


def memset(builder: Any, ptr: Any, size: Any, value: Any) -> None:
    _on_bytes("memset", builder, ptr, int8_t(value) if isinstance(value, int) else value, size)


def raw_memmove(
    builder: Any, dst: Any, src: Any, count: Any, itemsize: Any, align: int = 1
) -> None:
    size = builder.mul(count, count.type(itemsize) if isinstance(itemsize, int) else itemsize)
    _on_bytes("memmove", builder, dst, builder.bitcast(src, voidptr_t), size)


raw_memcpy = raw_memmove
