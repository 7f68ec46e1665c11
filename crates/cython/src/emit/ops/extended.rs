//! Arithmetic on `long double`s, real and complex.
//!
//! Each part of such a number is two words, as it lies in memory. Its sign is changed in place, and
//! all else is a call of the runtime.

use std::cmp::Ordering::{Equal, Greater, Less};

use hotloop_ir::{BinaryOp, CompareOp, DType, ErrorKind, Routine, Scalar, UnaryOp, Value};
use hotloop_lower::{Arithmetic, Number};

use super::{Code, Operand, Val};
use crate::model::extended::{Operation, SIGN, order};
use crate::model::types::Type;
use crate::typed::{Expr, NumberOp};

/// One real number.
pub(super) type Part = [Value; 2];

/// The runtime may read four numbers.
const ROOM: u32 = 8;

fn parts(value: &Val) -> Vec<Part> {
    value.parts().as_chunks().0.to_vec()
}

fn joined(parts: Vec<Part>) -> Val {
    Val::Extended(parts.concat())
}

fn zero(code: &mut Code) -> Part {
    [code.builder.constant(Scalar::U64, 0); 2]
}

/// Gives the address of the result, which must be read at once.
pub(super) fn call(code: &mut Code, operation: Operation, words: &[Value]) -> Value {
    let values = code.scratch(ROOM);
    code.store_words(values, words);
    let operation = code.builder.int(Scalar::U32, operation as i64);
    code.builder.call_routine(Routine::ComputeExtended, &[operation, values]);
    values
}

pub(super) fn load(code: &mut Code, address: Value, position: u32) -> Part {
    [0, 8].map(|offset| code.load_at(Scalar::U64, address, 16 * position + offset))
}

fn real(code: &mut Code, operation: Operation, words: &[Value]) -> Part {
    let result = call(code, operation, words);
    load(code, result, 0)
}

fn complex(code: &mut Code, operation: Operation, words: &[Value]) -> Vec<Part> {
    let result = call(code, operation, words);
    vec![load(code, result, 0), load(code, result, 1)]
}

fn compare_parts(code: &mut Code, op: CompareOp, a: Part, b: Part) -> Value {
    let outcomes: &[_] = match op {
        CompareOp::Lt => &[Some(Less)],
        CompareOp::Le => &[Some(Less), Some(Equal)],
        CompareOp::Eq => &[Some(Equal)],
        CompareOp::Ne => &[Some(Less), Some(Greater), None],
        CompareOp::Gt => &[Some(Greater)],
        CompareOp::Ge => &[Some(Greater), Some(Equal)],
    };
    let mask: u64 = outcomes.iter().copied().map(order).sum();
    let result = call(code, Operation::Compare, &[a, b].concat());
    let outcome = code.builder.load(Scalar::U64, result);
    let matched = code.builder.binary_with(BinaryOp::And, outcome, mask as i64);
    code.builder.convert(matched, Scalar::Bool)
}

/// Complex numbers are equal if both parts are, and differ if either does.
fn compare(code: &mut Code, op: CompareOp, a: &[Part], b: &[Part]) -> Value {
    let first = compare_parts(code, op, a[0], b[0]);
    let ([_, a], [_, b]) = (a, b) else { return first };
    let second = compare_parts(code, op, *a, *b);
    let join = if op == CompareOp::Ne { BinaryOp::Or } else { BinaryOp::And };
    code.builder.binary(join, first, second)
}

fn compare_with_zero(code: &mut Code, op: CompareOp, number: &[Part]) -> Value {
    let zero = zero(code);
    compare(code, op, number, &[zero; 2][..number.len()])
}

fn arithmetic(code: &mut Code, operation: Arithmetic, a: &[Part], b: &[Part]) -> Vec<Part> {
    let words = [a.concat(), b.concat()].concat();
    let each = match (operation, a.len()) {
        (Arithmetic::Multiply, 2) => return complex(code, Operation::ComplexMultiply, &words),
        (Arithmetic::Divide, 2) => return complex(code, Operation::ComplexDivide, &words),
        (Arithmetic::Power, 2) => return complex(code, Operation::ComplexPower, &words),
        (Arithmetic::Add, _) => Operation::Add,
        (Arithmetic::Subtract, _) => Operation::Subtract,
        (Arithmetic::Multiply, _) => Operation::Multiply,
        (Arithmetic::Divide, _) => Operation::Divide,
        (Arithmetic::Remainder, _) => Operation::Remainder,
        (Arithmetic::Modulo, _) => Operation::Modulo,
        (Arithmetic::Power, _) => Operation::Power,
        _ => unreachable!("the checker has found that the type has the operation"),
    };
    a.iter().zip(b).map(|(a, b)| real(code, each, &[*a, *b].concat())).collect()
}

/// An operation whose result or whose operands are `long double`s.
pub fn emit(code: &mut Code, op: NumberOp, node: &Expr, operands: &[Operand]) -> Val {
    let number = |at: usize| parts(&operands[at].value);
    let change_sign = |code: &mut Code, op, mask, [low, high]: Part| {
        [low, code.builder.binary_with(op, high, mask)]
    };
    joined(match op {
        NumberOp::Constant(integer) => {
            let integer = code.builder.constant(Scalar::I64, integer);
            let part = widen(code, integer);
            completed(code, vec![part], &node.ty)
        }
        NumberOp::Complex => [number(0), number(1)].concat(),
        NumberOp::Part(part) => vec![number(0)[part]],
        NumberOp::Negate => number(0)
            .into_iter()
            .map(|it| change_sign(code, BinaryOp::Xor, SIGN as i64, it))
            .collect(),
        NumberOp::Abs => vec![match number(0)[..] {
            [only] => change_sign(code, BinaryOp::And, !SIGN as i64, only),
            ref both => real(code, Operation::Hypotenuse, &both.concat()),
        }],
        NumberOp::Unary(UnaryOp::Floor) => vec![real(code, Operation::Floor, &number(0)[0])],
        NumberOp::Unary(UnaryOp::Trunc) => vec![real(code, Operation::Truncate, &number(0)[0])],
        NumberOp::Arithmetic(operation) => arithmetic(code, operation, &number(0), &number(1)),
        NumberOp::Power => arithmetic(code, Arithmetic::Power, &number(0), &number(1)),
        NumberOp::Divide { operation, by_zero, .. } => {
            if let Some(message) = by_zero {
                let is_zero = compare_with_zero(code, CompareOp::Eq, &number(1));
                code.fail_if(is_zero, ErrorKind::ZeroDivision, message);
            }
            arithmetic(code, operation, &number(0), &number(1))
        }
        NumberOp::Compare(op) => return compare(code, op, &number(0), &number(1)).into(),
        NumberOp::Select => {
            let pairs = operands[1].value.parts().into_iter().zip(operands[2].value.parts());
            let select = |(yes, no)| code.builder.select(operands[0].word(), yes, no);
            return Val::Extended(pairs.map(select).collect());
        }
        _ => unreachable!("the checker applies nothing else to a `long double`"),
    })
}

/// A real number of the IR, exactly.
pub(super) fn widen(code: &mut Code, number: Value) -> Part {
    let (operation, wide) = match code.builder.scalar_of(number) {
        scalar if scalar.is_float() => (Operation::FromDouble, Scalar::F64),
        Scalar::U64 => (Operation::FromUnsigned, Scalar::U64),
        _ => (Operation::FromSigned, Scalar::I64),
    };
    let number = code.builder.convert(number, wide);
    real(code, operation, &[number])
}

fn narrow(code: &mut Code, part: Part, to: Scalar) -> Value {
    let (operation, wide) = match to {
        Scalar::F32 => (Operation::ToSingle, to),
        Scalar::F64 => (Operation::ToDouble, to),
        Scalar::U64 => (Operation::ToUnsigned, to),
        _ => (Operation::ToSigned, Scalar::I64),
    };
    let result = call(code, operation, &part);
    let number = code.builder.load(wide, result);
    code.builder.convert(number, to)
}

/// Adds or drops the imaginary part, to suit `ty`.
fn completed(code: &mut Code, mut parts: Vec<Part>, ty: &Type) -> Vec<Part> {
    parts.resize(if ty.is_real() { 1 } else { 2 }, zero(code));
    parts
}

/// C's cast to or from a `long double`.
pub fn convert(code: &mut Code, node: &Expr, operand: &Operand) -> Val {
    let given = match operand.expr.ty.is_extended() {
        true => parts(&operand.value),
        false => operand.value.parts().into_iter().map(|part| widen(code, part)).collect(),
    };
    match node.dtype() {
        None => joined(completed(code, given, &node.ty)),
        Some(DType::Bool) => compare_with_zero(code, CompareOp::Ne, &given).into(),
        Some(dtype) => {
            let given = completed(code, given, &node.ty);
            let parts = Vec::from_iter(given.into_iter().map(|it| narrow(code, it, dtype.part())));
            Number::new(dtype, &parts).into()
        }
    }
}
