//! Every operation at every type, on the values where instructions and definitions part ways.

use hotloop_ir::{
    AtomicOp, BinaryOp, CompareOp, Expr, Scalar, ShortFloat, Stmt, Table, Type, UnaryOp, Value,
};

use crate::harness::Kernel;

fn data_types() -> impl Iterator<Item = Scalar> {
    Scalar::ALL.iter().copied().filter(|scalar| *scalar != Scalar::Ptr)
}

fn scramble(seed: usize) -> u64 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(23)
}

/// 64 values. The integers start with 32 that are small, so that whole vectors of them occur.
fn edges(scalar: Scalar) -> Vec<u64> {
    let mut values: Vec<u64> = if scalar.is_float() {
        let mut sizes = vec![0.0, 0.5, 1.0, 1.5, 2.5, 127.9, 255.5, 65519.9, 65520.0, 1e-40, 3e-8];
        sizes.extend([
            1.0 + 2f64.powi(-11) + 2f64.powi(-40),
            5e-324,
            1e300,
            f64::INFINITY,
            f64::NAN,
        ]);
        sizes.extend([7, 15, 31, 32, 52, 63, 64].map(|exponent| 2f64.powi(exponent)));
        let below = [31, 32, 63, 64].map(|exponent| scalar.float_bits(2f64.powi(exponent)) - 1);
        let sizes = sizes.into_iter().map(|size| scalar.float_bits(size)).chain(below);
        sizes.flat_map(|bits| [bits, bits | 1 << (scalar.bits() - 1)]).collect()
    } else {
        let mut values = vec![0, 1, 2, 3, 5, 7, 8, 10, 15, 16, 31, 32, 33, 63, 64, 65, 127, 128];
        values.extend([255, 256, 32767, 65535, (1 << 24) + 1, (1 << 32) - 1, (1 << 50) - 1]);
        values.extend([1 << 49, 1_000_000_007, 999_999_999_999, 49, 6, 9, 100]);
        let (least, greatest) = scalar.range();
        values.extend([least, least + 1, greatest, greatest - 1, -1, -2, -7, -64, -(1 << 50)]);
        values.extend([1 << 50, (1 << 53) + 1, (1 << 62) + (1 << 38) + 1, -(1 << 53) - 3]);
        values.into_iter().map(|value| value as u64).collect()
    };
    values.extend((values.len()..64).map(scramble));
    // In memory, any byte is a `bool`.
    values.into_iter().map(|bits| scalar.unsigned().truncate(bits)).collect()
}

fn input(kernel: &mut Kernel, ty: Type, index: Value, item: impl Fn(usize) -> u64) -> Value {
    let address = kernel.array("input", ty.scalar, index, item);
    kernel.builder.emit(ty, Expr::Load { address, mask: None })
}

fn record(kernel: &mut Kernel, index: Value, ty: Type, expr: Expr) {
    let name = format!("{ty} = {expr:?}");
    let value = kernel.builder.emit(ty, expr);
    kernel.output(&name, index, value);
}

fn arithmetic(scalar: Scalar, lanes: u32) {
    let (ty, edges) = (Type::new(scalar, lanes), edges(scalar));
    Kernel::new(64 * 64).check(lanes, |kernel, index| {
        let a = input(kernel, ty, index, |at| edges[at % 64]);
        let b = input(kernel, ty, index, |at| edges[at / 64]);
        let c = input(kernel, ty, index, |at| edges[scramble(at) as usize % 64]);
        for op in BinaryOp::ALL.iter().filter(|op| op.accepts(scalar)) {
            record(kernel, index, ty, Expr::Binary(*op, a, b));
        }
        for op in CompareOp::ALL {
            record(kernel, index, ty.with_scalar(Scalar::Bool), Expr::Compare(*op, a, b));
        }
        let less = kernel.builder.lt(a, b);
        record(kernel, index, ty, Expr::Select(less, a, b));
        record(kernel, index, ty, Expr::Select(less, c, a));
        if scalar.is_float() {
            record(kernel, index, ty, Expr::Fma(a, b, c));
            let product = kernel.builder.mul(a, b);
            record(kernel, index, ty, Expr::Binary(BinaryOp::Add, product, c));
        }
    });
    Kernel::new(64).check(lanes, |kernel, index| {
        let a = input(kernel, ty, index, |at| edges[at]);
        for op in UnaryOp::ALL.iter().filter(|op| op.accepts(scalar)) {
            record(kernel, index, ty, Expr::Unary(*op, a));
        }
        for to in data_types().filter(|to| *to != scalar) {
            record(kernel, index, ty.with_scalar(to), Expr::Convert(a));
            if to.bits() == scalar.bits() {
                record(kernel, index, ty.with_scalar(to), Expr::Bitcast(a));
            }
        }
        for to in [Scalar::I32, Scalar::I64].into_iter().filter(|_| scalar.is_float()) {
            record(kernel, index, ty.with_scalar(to), Expr::ConvertOrLeast(a));
        }
        for format in ShortFloat::ALL.iter().filter(|_| scalar.is_float()) {
            record(kernel, index, ty.with_scalar(Scalar::U16), Expr::Narrow(*format, a));
        }
        for constant in [0, -1, 7, 64].into_iter().filter(|_| scalar.is_integer()) {
            let b = kernel.builder.int(ty, constant);
            for op in [BinaryOp::Div, BinaryOp::Rem, BinaryOp::Shl, BinaryOp::Shr] {
                record(kernel, index, ty, Expr::Binary(op, a, b));
            }
        }
    });
}

#[test]
fn scalar_arithmetic() {
    data_types().for_each(|scalar| arithmetic(scalar, 1));
}

#[test]
fn vector_arithmetic() {
    data_types().for_each(|scalar| arithmetic(scalar, 16));
}

#[test]
fn vectors_narrower_than_a_register() {
    [Scalar::Bool, Scalar::I8, Scalar::F32].into_iter().for_each(|scalar| arithmetic(scalar, 2));
}

#[test]
fn every_short_float_and_the_ties_beside_it() {
    for lanes in [1, 32] {
        Kernel::new(1 << 16).check(lanes, |kernel, index| {
            let ty = Type::new(Scalar::U16, lanes);
            let short = input(kernel, ty, index, |at| at as u64);
            for (format, tie) in [(ShortFloat::Half, 1 << 12), (ShortFloat::Brain, 1 << 15)] {
                let b = &mut kernel.builder;
                let single = b.emit(ty.with_scalar(Scalar::F32), Expr::Widen(format, short));
                let bits = b.bitcast(single, Scalar::U32);
                let between = b.binary_with(BinaryOp::Or, bits, tie);
                let between = b.bitcast(between, Scalar::F32);
                kernel.output("widened", index, single);
                record(kernel, index, ty, Expr::Narrow(format, between));
            }
        });
    }
}

#[test]
fn masked_and_scattered_access() {
    let shapes = [
        (Scalar::Bool, 16),
        (Scalar::U8, 128),
        (Scalar::I16, 8),
        (Scalar::F32, 16),
        (Scalar::F64, 4),
    ];
    for (scalar, lanes) in shapes {
        Kernel::new(512).check(lanes, |kernel, index| {
            let ty = Type::new(scalar, lanes);
            // None, all, and then some.
            let active = |at: usize| if at < 256 { at as u64 / 128 } else { scramble(at) >> 63 };
            let mask = Some(input(kernel, ty.with_scalar(Scalar::Bool), index, active));
            let value = input(kernel, ty, index, scramble);
            let anywhere = |at| scramble(at) >> 57;
            let scattered = input(kernel, ty.with_scalar(Scalar::I64), index, anywhere);
            for (place, mask) in [(index, mask), (scattered, mask), (scattered, None)] {
                let address = kernel.array("source", scalar, place, |at| scramble(at * 3));
                record(kernel, index, ty, Expr::Load { address, mask });
                let address = kernel.array("target", scalar, place, |_| 0x55);
                kernel.builder.push(Stmt::Store {
                    address,
                    value,
                    mask,
                    origin: Default::default(),
                });
            }
        });
    }
}

#[test]
fn lookups() {
    for (scalar, lanes) in [Scalar::F32, Scalar::U64, Scalar::I8]
        .into_iter()
        .flat_map(|scalar| [1, 4, 32].map(|lanes| (scalar, lanes)))
    {
        Kernel::new(256).check(lanes, |kernel, index| {
            for (size, by) in (0..9).zip([Scalar::U32, Scalar::U64, Scalar::U8].iter().cycle()) {
                let entries = (0..1 << size).map(|at| scalar.truncate(scramble(at))).collect();
                let table = kernel.module.add_table(Table { scalar, entries });
                let at = input(kernel, Type::new(*by, lanes), index, scramble);
                record(kernel, index, Type::new(scalar, lanes), Expr::Lookup(table, at));
            }
        });
    }
}

#[test]
fn operations_across_lanes() {
    let shapes = [(Scalar::Bool, 256), (Scalar::I8, 2), (Scalar::U32, 32), (Scalar::I64, 8)];
    for (scalar, lanes) in shapes {
        Kernel::new(1024).check(lanes, |kernel, index| {
            let ty = Type::new(scalar, lanes);
            let a = input(kernel, ty, index, |at| if at % 401 == 400 { 1 } else { 0 });
            let b = input(kernel, ty, index, |at| scramble(at) & 0x103);
            let picks = (0..lanes).map(|lane| scramble(lane as usize) as u32 % (2 * lanes));
            record(kernel, index, ty, Expr::Shuffle(a, b, picks.collect()));
            let last = kernel.builder.emit(scalar, Expr::Shuffle(a, b, vec![2 * lanes - 1]));
            record(kernel, index, ty, Expr::Splat(last));
            record(kernel, index, ty.with_scalar(Scalar::U16), Expr::Iota);
            let mask = kernel.builder.convert(a, Scalar::Bool);
            record(kernel, index, Scalar::Bool.into(), Expr::Any(mask));
        });
    }
}

#[test]
fn atomics() {
    Kernel::new(64).check(1, |kernel, index| {
        for scalar in data_types() {
            let edges = edges(scalar);
            for &op in AtomicOp::ALL.iter().filter(|op| op.accepts(scalar)) {
                let operand =
                    |step| input(kernel, scalar.into(), index, |at| edges[at * step % 64]);
                let operands = (3..3 + op.arity()).map(operand).collect();
                let before = input(kernel, scalar.into(), index, |at| edges[at]);
                let b = &mut kernel.builder;
                let (address, result) = (b.slot(8), b.function.new_value(scalar));
                b.store(address, before);
                b.push(Stmt::Atomic { result, op, address, operands });
                kernel.output(&format!("{scalar} before {op}"), index, result);
                record(kernel, index, scalar.into(), Expr::Load { address, mask: None });
            }
        }
    });
}
