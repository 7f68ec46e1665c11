"""`@intrinsic`, against what LLVM's reference says of each instruction, computed by Python."""

import ctypes
import math
import pickle

import numpy as np
import pytest
from llvmlite import ir

import hotloop as hl
from hotloop import types
from hotloop._functions.lowlevel import TypingContext, arrayobj, bits, cgutils
from hotloop.extending import intrinsic

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))


def both_tiers(function, **options):
    return hl.njit(**options)(function), hl.njit(**options)(function).optimize()


def call(builder, name, result, *arguments):
    of = ir.FunctionType(result, [it.type for it in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, of, name), arguments)


def item_pointer(context, builder, ty, value, *indices):
    array = context.make_array(ty)(context, builder, value)
    return cgutils.get_item_pointer(context, builder, ty, array, indices, wraparound=True)


def signed(value, bits=16):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


#: What the builder does with two `i16`, and what Python does with them as unsigned numbers.
INTEGERS = [
    (lambda b, x, y: b.add(b.mul(x, y), b.sub(x, y)), lambda x, y: x * y + x - y),
    (lambda b, x, y: b.udiv(x, b.or_(y, I16(1))), lambda x, y: x // (y | 1)),
    (lambda b, x, y: b.sdiv(x, I16(-7)), lambda x, y: int(signed(x) / -7)),
    (lambda b, x, y: b.srem(x, I16(7)), lambda x, y: int(math.fmod(signed(x), 7))),
    (lambda b, x, y: b.lshr(x, b.and_(y, I16(15))), lambda x, y: x >> (y & 15)),
    (lambda b, x, y: b.ashr(b.not_(x), I16(3)), lambda x, y: ~signed(x) >> 3),
    (lambda b, x, y: b.ctpop(x), lambda x, y: x.bit_count()),
    (lambda b, x, y: b.ctlz(x, cgutils.false_bit), lambda x, y: 16 - x.bit_length()),
    (lambda b, x, y: b.cttz(x, cgutils.false_bit), lambda x, y: (~x & x - 1 & 0xFFFF).bit_count()),
    (lambda b, x, y: b.bswap(x), lambda x, y: x >> 8 | x << 8),
    (lambda b, x, y: b.zext(b.trunc(x, I8), I16), lambda x, y: x & 255),
    (lambda b, x, y: b.sext(b.trunc(x, I8), I16), lambda x, y: signed(x, 8)),
    (lambda b, x, y: b.sext(b.icmp_unsigned("<", x, y), I16), lambda x, y: -(x < y)),
    (lambda b, x, y: b.select(b.icmp_signed("<", x, y), x, y), lambda x, y: min(x, y, key=signed)),
    (lambda b, x, y: b.zext(b.trunc(x, cgutils.bool_t), I16), lambda x, y: x & 1),
    (lambda b, x, y: call(b, "llvm.umax.i16", I16, x, y), max),
    (
        lambda b, x, y: call(b, "llvm.fshl.i16", I16, x, y, y),
        lambda x, y: (x << 16 | y) << y % 16 >> 16,
    ),
    (
        lambda b, x, y: b.zext(b.extract_value(b.smul_with_overflow(x, y), 1), I16),
        lambda x, y: signed(x) * signed(y) != signed(x * y),
    ),
    (
        lambda b, x, y: b.fptosi(b.fdiv(b.uitofp(x, ir.FloatType()), ir.FloatType()(4)), I16),
        lambda x, y: x // 4,
    ),
]


def test_integers_have_no_sign_of_their_own():
    @intrinsic
    def everything(typingctx, x, operation):
        def codegen(context, builder, sig, args):
            results = [build(builder, *args) for build, _ in INTEGERS]
            return context.make_tuple(builder, sig.return_type, results)

        return types.UniTuple(types.uint16, len(INTEGERS))(types.uint16, types.int16), codegen

    edges = [0, 1, 16, 200, 0x7FFF, 0x8000, 0xFFFF, 0xA5C4]
    for compiled in both_tiers(lambda x, y: everything(x, operation=y)):
        for x in edges:
            for y in edges:
                assert compiled(x, y) == tuple(right(x, y) & 0xFFFF for _, right in INTEGERS)


def test_floats_and_their_bits():
    @intrinsic
    def compare(typingctx, bits, y):
        def codegen(context, builder, sig, args):
            x = builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())
            tests = [builder.fcmp_ordered, builder.fcmp_unordered]
            found = [test(relation, x, args[1]) for relation in ("<", "==", "!=") for test in tests]
            parts = [builder.bitcast(x, I32), cgutils.pack_array(builder, found)]
            return context.make_tuple(builder, sig.return_type, parts)

        result = types.Tuple([types.uint32, types.UniTuple(types.boolean, 6)])
        return result(bits, types.float32), codegen

    compiled = hl.njit(lambda bits, y: compare(bits, y))
    for x in np.array([0.5, -0.0, np.inf, 6e-8], np.float16):
        for y in 0.5, math.nan:
            expected = x < y, not x >= y, x == y, not (x < y or x > y), x < y or x > y, x != y
            assert compiled(x.view(np.uint16), y) == (np.float32(x).view(np.uint32), expected)


@intrinsic
def fetch_add(typingctx, counters, index, value=1):
    def codegen(context, builder, sig, args):
        pointer = item_pointer(context, builder, sig.args[0], args[0], args[1])
        far = builder.bitcast(builder.gep(pointer, [I64(1 << 40)]), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), far, I32(0), I32(3), I32(1))
        return builder.atomic_rmw("add", pointer, args[2], "monotonic")

    return counters.dtype(counters, types.intp, counters.dtype), codegen


def test_atomics_in_a_parallel_loop():
    def tickets(counters, out):
        for i in hl.prange(len(out)):
            out[i] = fetch_add(counters, -1)
            fetch_add(counters, 0, 2)

    for compiled in both_tiers(tickets, parallel=True):
        compiled(counters := np.zeros(6, np.int64)[::2], out := np.empty(200_000, np.int64))
        assert counters.tolist() == [400_000, 0, 200_000]
        assert (np.sort(out) == np.arange(200_000)).all()


def test_loops_branches_and_the_stack():
    @intrinsic
    def scan(typingctx, a, limit):
        def codegen(context, builder, sig, args):
            array = context.make_array(sig.args[0])(context, builder, args[0])
            total, seen = cgutils.alloca_once(builder, I64), cgutils.alloca_once(builder, I64, 2)
            cursor = cgutils.alloca_once_value(builder, array.data)
            with cgutils.for_range(builder, array.nitems) as loop:
                item = builder.load(pointer := builder.load(cursor))
                builder.store(builder.gep(pointer, [I32(1)]), cursor)
                with builder.if_then(builder.icmp_signed(">", item, args[1])):
                    loop.do_break()
                with cgutils.for_range_slice(builder, item, I64(0), I64(-2), inc=False) as (at, _):
                    builder.store(builder.add(builder.load(total), at), total)
                with builder.if_else(builder.trunc(item, cgutils.bool_t)) as (odd, even):
                    with odd:
                        one = builder.block
                    with even:
                        builder.store(loop.index, pointer)
                        other = builder.block
                sign = builder.phi(I64)
                sign.add_incoming(I64(1), one)
                sign.add_incoming(I64(-1), other)
                builder.store(builder.add(builder.load(seen), sign), seen)
            return cgutils.pack_array(builder, [builder.load(total), builder.load(seen)])

        return types.UniTuple(types.int64, 2)(a, limit), codegen

    for compiled in both_tiers(lambda a, limit: scan(a, limit)):
        assert compiled(a := np.array([3, 6, 5, 7, 99, 2]), 50) == (4 + 12 + 9 + 16, 2)
        assert a.tolist() == [3, 1, 5, 7, 99, 2]


def test_vectors():
    bytes_, words = ir.VectorType(I8, 64), ir.VectorType(I32, 16)

    @intrinsic
    def dots(typingctx, codes, weights):
        def codegen(context, builder, sig, args):
            def chunk(which, offset):
                pointer = item_pointer(context, builder, sig.args[which], args[which], offset)
                return builder.load(builder.bitcast(pointer, bytes_.as_pointer()), align=1)

            wide, sums = ir.VectorType(I32, 64), cgutils.alloca_once(builder, words)
            total, halves = cgutils.alloca_once(builder, I32), ir.VectorType(I16, 32)
            with cgutils.for_range(builder, I64(3)) as loop:
                x, y = (chunk(which, builder.shl(loop.index, I64(6))) for which in (0, 1))
                high = builder.bitcast(builder.lshr(builder.bitcast(x, halves), halves(4)), bytes_)
                high = builder.zext(builder.and_(high, bytes_([15] * 64)), wide)
                products = builder.mul(high, builder.sext(y, wide))
                part = call(builder, "llvm.vector.reduce.add.v64i32", I32, products)
                builder.store(builder.add(builder.load(total), part), total)
                operands = builder.load(sums), builder.bitcast(x, words), builder.bitcast(y, words)
                builder.store(call(builder, "llvm.x86.avx512.vpdpbusd.512", words, *operands), sums)
            lanes = builder.load(sums)
            turned = builder.shuffle_vector(lanes, lanes, words([*range(1, 17)]))
            whole = call(builder, "llvm.vector.reduce.add.v16i32", I32, turned)
            last = builder.extract_element(turned, I32(15))
            return cgutils.pack_array(builder, [builder.load(total), whole, last])

        return types.UniTuple(types.int32, 3)(codes, weights), codegen

    codes, weights = np.random.default_rng(1).integers(256, size=(2, 192), dtype=np.uint8)
    x, y = codes.astype(int), weights.view(np.int8).astype(int)
    expected = (x >> 4) @ y, x @ y, (x * y).reshape(3, 64)[:, :4].sum()
    for compiled in both_tiers(lambda a, b: dots(a, b)):
        assert compiled(codes, weights.view(np.int8)) == expected


def test_addresses_and_c_functions():
    @intrinsic
    def as_pointer(typingctx, address):
        def codegen(context, builder, sig, args):
            return builder.inttoptr(args[0], cgutils.voidptr_t)

        return types.voidptr(address), codegen

    @intrinsic
    def boxed(typingctx, value):
        def codegen(context, builder, sig, args):
            return cgutils.alloca_once_value(builder, args[0])

        return types.CPointer(value)(value), codegen

    @intrinsic
    def split(typingctx, pointer):
        def codegen(context, builder, sig, args):
            x, exponent = builder.load(args[0]), cgutils.alloca_once(builder, I32)
            mantissa = call(builder, "frexp", x.type, x, exponent)
            less = types.float64(types.float64, types.int32)
            operands = [mantissa, builder.load(exponent)]
            return context.compile_internal(builder, lambda a, b: a - b, less, operands)

        return (pointer.dtype(pointer), codegen) if isinstance(pointer, types.CPointer) else None

    @hl.njit
    def use(address):
        hl.carray(as_pointer(address), 3, np.float64)[2] = split(boxed(24.0))

    use(ctypes.addressof(memory := (ctypes.c_double * 3)()))
    assert list(memory) == [0, 0, 0.75 - 5]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda c, b, x: call(b, "llvm.readcyclecounter", I64), "intrinsic llvm.readcyclecounter"),
        (lambda c, b, x: b.fence("seq_cst"), "the instruction fence"),
        (lambda c, b, x: b.asm(ir.FunctionType(I64, []), "", "=r", [], True), "inline assembly"),
        (lambda c, b, x: b.zext(x, ir.IntType(128)), "no arithmetic on LLVM's type i128"),
        (lambda c, b, x: c.get_python_api(b), "does not have context.get_python_api"),
        (lambda c, b, x: call(b, "no_such_function", I64), "has the C function no_such_function"),
        (lambda c, b, x: b.add(x, I32(1)), "it raised ValueError"),
    ],
)
def test_other_operations_are_refused_by_name(build, reason):
    @intrinsic
    def low(typingctx, x):
        def codegen(context, builder, sig, args):
            build(context, builder, args[0])
            return args[0]

        return x(x), codegen

    with pytest.raises(hl.CompileError, match=rf"(?s)code of low.*{reason}.*lambda x: low\(x\)"):
        hl.njit(lambda x: low(x))(1)


def test_the_helpers_for_types_elements_and_bits():
    typing = TypingContext()
    assert typing.unify_types(types.float32, types.int8, types.complex64) == types.complex64
    assert typing.unify_types(types.float32, types.int8[:], types.int8) is None
    assert typing.can_convert(types.float64, types.int8)
    assert not typing.can_convert(types.int8[:], types.int8)

    @intrinsic
    def conjugate_at(typingctx, a, at):
        def codegen(context, builder, sig, args):
            array = arrayobj.make_array(a)(context, builder, args[0])
            index = arrayobj.normalize_indices(
                context, builder, at, cgutils.unpack_tuple(builder, args[1])
            )
            pointer, _, _ = arrayobj.basic_indexing(context, builder, a, array, *index)
            number = context.make_helper(builder, a.dtype, builder.load(pointer))
            number.imag = builder.fneg(number.imag)
            builder.store(number._getvalue(), pointer)
            return number._getvalue()

        return arrayobj.get_array_index_type(a, at).result(a, at), codegen

    @hl.njit
    def use(a, x):
        return conjugate_at(a, (x, -1)), bits.leading_zeros(x), bits.trailing_zeros(x)

    a = np.arange(6, dtype=np.complex64).reshape(3, 2) * (1 + 2j)
    assert use(a, np.uint8(2)) == (5 - 10j, 6, 1)
    assert a[2].tolist() == [4 + 8j, 5 - 10j]


def test_an_intrinsic_in_the_interpreter():
    with pytest.raises(NotImplementedError, match="only from compiled code"):
        fetch_add(np.zeros(1), 0)
    assert pickle.loads(pickle.dumps(fetch_add)) is fetch_add


def test_a_read_only_array_can_be_read_where_the_signature_has_a_writable_one():
    @intrinsic
    def first(_, a):
        def codegen(context, builder, signature, arguments):
            array = context.make_array(signature.args[0])(context, builder, arguments[0])
            return builder.load(array.data)

        return types.int64(types.int64[::1]), codegen

    a = np.array([7])
    a.flags.writeable = False
    assert hl.njit(lambda a: first(a))(a) == 7
