//! Arithmetic on 128-bit integers.
//!
//! Such a number is two unsigned words, the low one first. Division, powers and conversions to and
//! from floats are calls of the runtime, and all else is computed in line.

use hotloop_ir::BinaryOp::{self, Add, And, Mul, MulHigh, Or, Shl, Shr, Sub, Xor};
use hotloop_ir::{Builder, CompareOp, DType, ErrorKind, Scalar, UnaryOp, Value};
use hotloop_lower::Arithmetic;

use super::extended::{self, Part as Words};
use super::{Code, Operand, Val};
use crate::model::extended::Operation;
use crate::model::types::{Float, Type};
use crate::typed::{Expr, NumberOp};

/// Emits the operations that need no call.
struct Wide<'a> {
    builder: &'a mut Builder,
    is_signed: bool,
}

impl<'a> Wide<'a> {
    fn new(code: &'a mut Code, is_signed: bool) -> Self {
        Self { builder: &mut code.builder, is_signed }
    }

    fn constant(&mut self, number: i128) -> Words {
        [number as u64, (number >> 64) as u64].map(|word| self.builder.constant(Scalar::U64, word))
    }

    fn each(&mut self, op: BinaryOp, a: Words, b: Words) -> Words {
        [0, 1].map(|at| self.builder.binary(op, a[at], b[at]))
    }

    fn select(&mut self, condition: Value, yes: Words, no: Words) -> Words {
        [0, 1].map(|at| self.builder.select(condition, yes[at], no[at]))
    }

    /// The high word, with the sign of the whole.
    fn high(&mut self, number: Words) -> Value {
        self.builder.convert(number[1], if self.is_signed { Scalar::I64 } else { Scalar::U64 })
    }

    fn is_negative(&mut self, number: Words) -> Value {
        let high = self.high(number);
        self.builder.compare_with(CompareOp::Lt, high, 0)
    }

    fn compare(&mut self, op: CompareOp, a: Words, b: Words) -> Value {
        let (x, y) = (self.high(a), self.high(b));
        let (by_low, by_high) =
            (self.builder.compare(op, a[0], b[0]), self.builder.compare(op, x, y));
        let is_tied = self.builder.eq(x, y);
        self.builder.select(is_tied, by_low, by_high)
    }

    fn compare_with(&mut self, op: CompareOp, a: Words, b: i128) -> Value {
        let b = self.constant(b);
        self.compare(op, a, b)
    }

    /// `op` is `Add` or `Sub`.
    fn with_carry(&mut self, op: BinaryOp, a: Words, b: Words) -> Words {
        let [low, high] = self.each(op, a, b);
        let carry =
            if op == Add { self.builder.lt(low, a[0]) } else { self.builder.lt(a[0], b[0]) };
        let carry = self.builder.convert(carry, Scalar::U64);
        [low, self.builder.binary(op, high, carry)]
    }

    fn negate(&mut self, number: Words) -> Words {
        let zero = self.constant(0);
        self.with_carry(Sub, zero, number)
    }

    fn multiply(&mut self, a: Words, b: Words) -> Words {
        let [x, y] = self.each(Mul, a, [b[1], b[0]]);
        let (crossed, carried) = (self.builder.add(x, y), self.builder.binary(MulHigh, a[0], b[0]));
        [self.builder.mul(a[0], b[0]), self.builder.add(crossed, carried)]
    }

    /// The count of a shift, that less a word's width, and the reverse. The IR shifts every bit out
    /// for a count that is negative or too large, so each applies only where it should.
    fn counts(&mut self, count: Words) -> [Value; 3] {
        let count = self.builder.binary_with(And, count[0], 127);
        let width = self.builder.constant(Scalar::U64, 64);
        [count, self.builder.sub(count, width), self.builder.sub(width, count)]
    }

    fn shift_left(&mut self, number: Words, count: Words) -> Words {
        let [count, beyond, back] = self.counts(count);
        let [low, high] = self.each(Shl, number, [count; 2]);
        let (near, far) = (
            self.builder.binary(Shr, number[0], back),
            self.builder.binary(Shl, number[0], beyond),
        );
        let moved = self.builder.binary(Or, near, far);
        [low, self.builder.binary(Or, high, moved)]
    }

    /// A negative number is shifted as its complement, into which zeros move.
    fn shift_right(&mut self, number: Words, count: Words) -> Words {
        let (is_negative, ones, zeros) =
            (self.is_negative(number), self.constant(-1), self.constant(0));
        let mask = self.select(is_negative, ones, zeros);
        let (number, [count, beyond, back]) = (self.each(Xor, number, mask), self.counts(count));
        let [low, high] = self.each(Shr, number, [count; 2]);
        let (near, far) = (
            self.builder.binary(Shl, number[1], back),
            self.builder.binary(Shr, number[1], beyond),
        );
        let moved = self.builder.binary(Or, near, far);
        let low = self.builder.binary(Or, low, moved);
        self.each(Xor, [low, high], mask)
    }

    /// Turns C's quotient and remainder into Python's.
    fn floored(&mut self, [quotient, remainder]: [Words; 2], divisor: Words) -> [Words; 2] {
        let signs = self.each(Xor, remainder, divisor);
        let (differ, is_inexact) =
            (self.is_negative(signs), self.compare_with(CompareOp::Ne, remainder, 0));
        let (is_above, one) = (self.builder.and(differ, is_inexact), self.constant(1));
        let (lower, raised) =
            (self.with_carry(Sub, quotient, one), self.with_carry(Add, remainder, divisor));
        [self.select(is_above, lower, quotient), self.select(is_above, raised, remainder)]
    }
}

fn words(operand: &Operand) -> Words {
    let parts = operand.value.parts();
    [parts[0], parts[1]]
}

/// Gives the address of the result, which must be read at once.
fn call(code: &mut Code, operation: Operation, operands: [Words; 2], is_signed: bool) -> Value {
    let sign = code.builder.constant(Scalar::U64, is_signed.into());
    extended::call(code, operation, &[operands.as_flattened(), &[sign]].concat())
}

fn arithmetic(
    code: &mut Code,
    operation: Arithmetic,
    [a, b]: [Words; 2],
    is_signed: bool,
) -> Words {
    use Arithmetic::{Divide, FloorDivide, Modulo, Power, Remainder};
    let mut wide = Wide::new(code, is_signed);
    match operation {
        Arithmetic::Add => wide.with_carry(Add, a, b),
        Arithmetic::Subtract => wide.with_carry(Sub, a, b),
        Arithmetic::Multiply => wide.multiply(a, b),
        Arithmetic::And => wide.each(And, a, b),
        Arithmetic::Or => wide.each(Or, a, b),
        Arithmetic::Xor => wide.each(Xor, a, b),
        Arithmetic::ShiftLeft => wide.shift_left(a, b),
        Arithmetic::ShiftRight => wide.shift_right(a, b),
        Power => {
            let result = call(code, Operation::IntegerPower, [a, b], is_signed);
            extended::load(code, result, 0)
        }
        Divide | FloorDivide | Modulo | Remainder => {
            let results = call(code, Operation::IntegerDivide, [a, b], is_signed);
            let mut results = [0, 1].map(|at| extended::load(code, results, at));
            if matches!(operation, FloorDivide | Modulo) {
                results = Wide::new(code, is_signed).floored(results, b);
            }
            results[usize::from(matches!(operation, Modulo | Remainder))]
        }
    }
}

/// Whether `result`, which is `a operation b`, has wrapped.
fn overflows(
    code: &mut Code,
    operation: Arithmetic,
    [a, b, result]: [Words; 3],
    is_signed: bool,
) -> Value {
    let mut wide = Wide::new(code, is_signed);
    match operation {
        Arithmetic::Add | Arithmetic::Subtract => {
            let order = if operation == Arithmetic::Add { CompareOp::Lt } else { CompareOp::Gt };
            let (went_back, is_negative) = (wide.compare(order, result, a), wide.is_negative(b));
            code.builder.ne(went_back, is_negative)
        }
        Arithmetic::ShiftLeft => {
            let restored = wide.shift_right(result, b);
            let (has_lost, is_negative) =
                (wide.compare(CompareOp::Ne, restored, a), wide.is_negative(a));
            let is_long = Wide::new(code, false).compare_with(CompareOp::Ge, b, 128);
            let is_invalid = code.builder.or(is_long, is_negative);
            code.builder.or(has_lost, is_invalid)
        }
        _ => {
            let answer = call(code, Operation::ProductOverflows, [a, b], is_signed);
            let answer = code.builder.load(Scalar::U64, answer);
            code.builder.convert(answer, Scalar::Bool)
        }
    }
}

/// An operation on numbers of the type `ty`.
pub fn emit(code: &mut Code, op: NumberOp, ty: &Type, operands: &[Operand]) -> Val {
    let (number, is_signed) = (|at: usize| words(&operands[at]), ty.is_signed());
    let mut wide = Wide::new(code, is_signed);
    let result = match op {
        NumberOp::Constant(integer) => wide.constant(integer.cast_signed().into()),
        NumberOp::Negate => wide.negate(number(0)),
        NumberOp::Abs => {
            let (is_negative, negated) = (wide.is_negative(number(0)), wide.negate(number(0)));
            wide.select(is_negative, negated, number(0))
        }
        NumberOp::Unary(UnaryOp::Not) => {
            number(0).map(|word| code.builder.unary(UnaryOp::Not, word))
        }
        NumberOp::Compare(op) => return wide.compare(op, number(0), number(1)).into(),
        NumberOp::Select => wide.select(operands[0].word(), number(1), number(2)),
        NumberOp::Arithmetic(operation) | NumberOp::Shift(operation) => {
            arithmetic(code, operation, [0, 1].map(number), is_signed)
        }
        NumberOp::IntegerPower => {
            arithmetic(code, Arithmetic::Power, [0, 1].map(number), is_signed)
        }
        NumberOp::Checked(operation) => {
            let result = arithmetic(code, operation, [0, 1].map(number), is_signed);
            let has_wrapped = overflows(code, operation, [number(0), number(1), result], is_signed);
            code.fail_if(has_wrapped, ErrorKind::Overflow, "value too large");
            result
        }
        NumberOp::Divide { operation, by_zero, checks_overflow } => {
            let [is_zero, is_least, by_minus_one] = [(1, 0), (0, i128::MIN), (1, -1)]
                .map(|(at, value)| wide.compare_with(CompareOp::Eq, number(at), value));
            if let Some(message) = by_zero {
                code.fail_if(is_zero, ErrorKind::ZeroDivision, message);
            }
            if checks_overflow {
                let overflows = code.builder.and(is_least, by_minus_one);
                code.fail_if(overflows, ErrorKind::Overflow, "value too large to perform division");
            }
            arithmetic(code, operation, [0, 1].map(number), is_signed)
        }
        _ => unreachable!("the checker applies nothing else to a 128-bit integer"),
    };
    Val::Extended(result.into())
}

/// C's cast to or from a 128-bit integer.
pub fn convert(code: &mut Code, node: &Expr, operand: &Operand) -> Val {
    match (operand.expr.ty.is_int128(), node.ty.is_int128()) {
        (true, true) => operand.value.clone(),
        (true, false) => narrow(code, node, words(operand), operand.expr.ty.is_signed()),
        (false, _) => Val::Extended(widen(code, operand).into()),
    }
}

fn widen(code: &mut Code, operand: &Operand) -> Words {
    let (word, is_long_double) = (operand.word(), operand.expr.ty.is_long_double());
    let scalar = code.builder.scalar_of(word);
    if is_long_double || scalar.is_float() {
        let real = if is_long_double { words(operand) } else { extended::widen(code, word) };
        let result = call(code, Operation::ExtendedToInteger, [real; 2], true);
        return extended::load(code, result, 0);
    }
    let low =
        code.builder.convert(word, if scalar.is_signed() { Scalar::I64 } else { Scalar::U64 });
    [low, code.builder.binary_with(Shr, low, 64)].map(|it| code.builder.convert(it, Scalar::U64))
}

fn narrow(code: &mut Code, node: &Expr, number: Words, is_signed: bool) -> Val {
    let Some(dtype) = node.dtype() else {
        let result = call(code, Operation::IntegerToExtended, [number; 2], is_signed);
        let mut words = extended::load(code, result, 0).to_vec();
        if node.ty == Type::Complex(Float::Extended) {
            words.extend(Wide::new(code, is_signed).constant(0));
        }
        return Val::Extended(words);
    };
    let real = match dtype.part() {
        _ if dtype == DType::Bool => {
            Wide::new(code, is_signed).compare_with(CompareOp::Ne, number, 0)
        }
        float if float.is_float() => {
            let operation = if float == Scalar::F32 {
                Operation::IntegerToSingle
            } else {
                Operation::IntegerToDouble
            };
            let result = call(code, operation, [number; 2], is_signed);
            code.builder.load(float, result)
        }
        integer => code.builder.convert(number[0], integer),
    };
    match dtype.part_count() {
        1 => real.into(),
        _ => Val::Complex([real, code.builder.constant(dtype.part(), 0)]),
    }
}
