//! Arithmetic on C numbers.
//!
//! A soft complex number is nearly always real, so each operation on one tests for that and then
//! does what it would do to a `double`.

use hotloop_ir::{self as ir, BinaryOp, CompareOp, DType, ErrorKind, Routine, Scalar, Value};
use hotloop_lower::floats::{compare_size_with_infinity, sign_bit};
use hotloop_lower::{Arithmetic, Number, integer_power};

use super::{Code, Operand, Val};
use crate::emit::value::words;
use crate::model::types::Type;
use crate::typed::{Expr, NumberOp};

const IS_DEFINED: &str = "the checker has found that the type has the operation";

pub fn emit(code: &mut Code, op: NumberOp, node: &Expr, operands: &[Operand]) -> Val {
    match operands.iter().map(|it| &it.expr.ty).chain([&node.ty]).find(|ty| ty.is_extended()) {
        Some(ty) if ty.is_int128() => return super::int128::emit(code, op, ty, operands),
        Some(_) => return super::extended::emit(code, op, node, operands),
        None => {}
    }
    let (builder, word, number) =
        (&mut code.builder, |at: usize| operands[at].word(), |at: usize| operands[at].number());
    match op {
        NumberOp::Constant(bits) => {
            builder.constant(node.dtype().map_or(Scalar::Ptr, DType::part), bits).into()
        }
        NumberOp::Complex => Val::Complex([word(0), word(1)]),
        NumberOp::Part(part) => operands[0].value.parts()[part].into(),
        NumberOp::Negate => number(0).negate(builder).into(),
        NumberOp::Abs => number(0).abs(builder).into(),
        NumberOp::Unary(op) => builder.unary(op, word(0)).into(),
        NumberOp::Binary(op) => builder.binary(op, word(0), word(1)).into(),
        NumberOp::Math(function) => builder.math(function, &words(operands)).into(),
        NumberOp::IsInfinite => compare_size_with_infinity(builder, CompareOp::Eq, word(0)).into(),
        NumberOp::IsFinite => compare_size_with_infinity(builder, CompareOp::Lt, word(0)).into(),
        NumberOp::SignBit => sign_bit(builder, word(0)).into(),
        NumberOp::Arithmetic(operation) => {
            arithmetic(code, operation, &node.ty, number(0), number(1)).into()
        }
        NumberOp::Checked(operation) => {
            let result = operation.apply(builder, number(0), number(1)).expect(IS_DEFINED);
            check_overflow(code, operation, word(0), word(1), result.real);
            result.into()
        }
        NumberOp::Shift(operation) => {
            // C leaves a long shift undefined. gcc folds a constant one, and x86-64 masks any
            // other.
            let mut count = number(1);
            if builder.constant_of(count.real).is_none() {
                let mask = count.dtype.part().bits() - 1;
                count.real = builder.binary_with(BinaryOp::And, count.real, mask.into());
            }
            operation.apply(builder, number(0), count).expect(IS_DEFINED).into()
        }
        NumberOp::Divide { operation, by_zero, checks_overflow } => {
            if let Some(message) = by_zero {
                let is_zero = number(1).is_zero(builder);
                code.fail_if(is_zero, ErrorKind::ZeroDivision, message);
            }
            if checks_overflow {
                check_quotient(code, word(0), word(1));
            }
            arithmetic(code, operation, &node.ty, number(0), number(1)).into()
        }
        NumberOp::IntegerPower => {
            integer_power(builder, number(0), word(1)).expect(IS_DEFINED).into()
        }
        NumberOp::Power => power(code, &node.ty, number(0), number(1)).into(),
        NumberOp::Compare(op) => match (operands[0].expr.dtype(), operands[1].expr.dtype()) {
            (Some(a), Some(b)) if a == b => number(0).compare(builder, op, number(1)),
            (Some(_), Some(_)) => number(0).compare_integers(builder, op, number(1)),
            _ => builder.compare(op, word(0), word(1)),
        }
        .into(),
        NumberOp::Select => builder.select(word(0), word(1), word(2)).into(),
        NumberOp::Max => builder.max(word(0), word(1)).into(),
    }
}

fn arithmetic(code: &mut Code, operation: Arithmetic, ty: &Type, a: Number, b: Number) -> Number {
    let plain = |code: &mut Code, a, b| operation.apply(&mut code.builder, a, b).expect(IS_DEFINED);
    if *ty == Type::SoftComplex && matches!(operation, Arithmetic::Multiply | Arithmetic::Divide) {
        let real =
            plain(code, Number::real(DType::Float64, a.real), Number::real(DType::Float64, b.real));
        let is_complex = has_imaginary(code, [a, b]);
        return unless_complex(code, real.real, is_complex, |code| plain(code, a, b));
    }
    code.indices.combine(&mut code.builder, operation, a, b).unwrap_or_else(|| plain(code, a, b))
}

/// Fails where the processor would trap: on the least integer divided by -1.
fn check_quotient(code: &mut Code, a: Value, b: Value) {
    let by_minus_one = code.builder.compare_with(CompareOp::Eq, b, -1);
    if code.builder.constant_of(by_minus_one) != Some(0) {
        let is_least =
            code.builder.compare_with(CompareOp::Eq, a, code.builder.scalar_of(a).range().0 as i64);
        let overflows = code.builder.and(is_least, by_minus_one);
        code.fail_if(overflows, ErrorKind::Overflow, "value too large to perform division");
    }
}

/// Fails if `result`, which is `a op b`, has wrapped.
fn check_overflow(code: &mut Code, op: Arithmetic, a: Value, b: Value, result: Value) {
    let builder = &mut code.builder;
    let scalar = builder.scalar_of(a);
    let overflows = match op {
        Arithmetic::Add | Arithmetic::Subtract => {
            // Adding what is not negative gives no less, unless it wrapped.
            let order = if op == Arithmetic::Add { CompareOp::Lt } else { CompareOp::Gt };
            let (went_back, is_negative) =
                (builder.compare(order, result, a), builder.compare_with(CompareOp::Lt, b, 0));
            builder.ne(went_back, is_negative)
        }
        Arithmetic::Multiply => {
            let high = builder.binary(BinaryOp::MulHigh, a, b);
            let sign = builder.binary_with(BinaryOp::Shr, result, scalar.bits().into());
            builder.ne(high, sign)
        }
        Arithmetic::ShiftLeft => {
            // Cython counts a negative number, and any count outside the type, as an overflow.
            let restored = builder.binary(BinaryOp::Shr, result, b);
            let count = builder.convert(b, scalar.unsigned());
            let is_long = builder.compare_with(CompareOp::Ge, count, scalar.bits().into());
            let is_negative = builder.compare_with(CompareOp::Lt, a, 0);
            let (has_lost, is_invalid) =
                (builder.ne(restored, a), builder.or(is_long, is_negative));
            builder.or(has_lost, is_invalid)
        }
        _ => return,
    };
    code.fail_if(overflows, ErrorKind::Overflow, "value too large");
}

fn power(code: &mut Code, ty: &Type, a: Number, b: Number) -> Number {
    let real_power = |code: &mut Code| {
        let routine = if a.dtype.part() == Scalar::F32 { Routine::Powf } else { Routine::Pow };
        code.builder.routine_result(routine, &[a.real, b.real])
    };
    let complex_power = |code: &mut Code| {
        let wide = [a, b].map(|it| it.convert(&mut code.builder, DType::Complex128));
        let address = code.word_array(0, &wide.map(Number::parts).concat());
        code.builder.call_routine(Routine::ComplexPower, &[address]);
        Number::load(&mut code.builder, DType::Complex128, address)
            .convert(&mut code.builder, a.dtype)
    };
    match ty {
        Type::SoftComplex => {
            let zero = code.builder.float(Scalar::F64, 0.0);
            let whole = code.builder.unary(ir::UnaryOp::Floor, b.real);
            let (is_negative, is_fraction) =
                (code.builder.lt(a.real, zero), code.builder.lt(whole, b.real));
            let (is_root, has_imaginary) =
                (code.builder.and(is_negative, is_fraction), has_imaginary(code, [a, b]));
            let (is_complex, real) = (code.builder.or(is_root, has_imaginary), real_power(code));
            unless_complex(code, real, is_complex, complex_power)
        }
        Type::Complex(_) => complex_power(code),
        _ => Number::real(a.dtype, real_power(code)),
    }
}

pub fn has_imaginary<const N: usize>(code: &mut Code, numbers: [Number; N]) -> Value {
    let no = code.builder.bool(false);
    numbers.into_iter().filter_map(|number| number.imaginary).fold(no, |any, part| {
        let is_set = code.builder.convert(part, Scalar::Bool);
        code.builder.or(any, is_set)
    })
}

/// `real` as a complex number, or in the rare case what `complex` computes.
fn unless_complex(
    code: &mut Code,
    real: Value,
    is_complex: Value,
    complex: impl FnOnce(&mut Code) -> Number,
) -> Number {
    let zero = code.builder.float(Scalar::F64, 0.0);
    let locals = [real, zero].map(|part| code.builder.var(part));
    code.when(is_complex, |code| {
        code.builder.push(ir::Stmt::Rare);
        locals
            .iter()
            .zip(complex(code).parts())
            .for_each(|(local, part)| code.builder.set(*local, part));
    });
    Number::new(DType::Complex128, &locals.map(|local| code.builder.get(local)))
}
