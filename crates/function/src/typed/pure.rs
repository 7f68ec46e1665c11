//! The operations whose result depends on the words of their operands alone.
//!
//! Each is defined once, as a few instructions of the IR. Emission appends those, and constant
//! folding evaluates them, so a folded result has the bits that the compiled code would give.

use hotloop_ir::{
    BinaryOp, Builder, CompareOp, DType, Expr, MathFn, Scalar, UnaryOp, Value as Part,
};
use hotloop_lower::floats::compare_size_with_infinity;
use hotloop_lower::{
    Arithmetic, ComplexDivision, EitherSign, Elementary, Number, Range, Slice, View, complex_power,
    integer_power,
};

use super::{Operand, Word};
use crate::Type;
use crate::rules::is_integral;

/// Operands have one type unless a comment says otherwise. *Exact* operations also take integers
/// of [either sign](crate::Internal::EitherSign).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pure {
    /// To the type of the result, as an explicit cast does, so that integers wrap. Exact.
    Cast,
    /// Exact, but for powers and C's division.
    Arithmetic(Arithmetic),
    /// Also of two integers of any dtypes. Exact.
    Compare(CompareOp),
    /// Exact.
    Negate,
    /// `~` of an integer, and `not` of a `bool`. Exact.
    Invert,
    /// Exact.
    Abs,
    /// Of any base but `bool`, with an exponent of any integer dtype.
    IntegerPower,
    Unary(UnaryOp),
    Binary(BinaryOp),
    Math(MathFn),
    /// Of a complex number.
    Elementary(Elementary),
    ComplexPower,
    Fma,
    Bitcast,
    /// Compares the size of a float with infinity.
    CompareWithInfinity(CompareOp),
    /// Whether an integer of either sign is too large for an `int64`.
    ExceedsInt64,
    /// `condition, a, b`, of any type.
    Select,
    /// Whether two values have the same words.
    Identical,
    /// The number of items in a range.
    Length,
    /// `slice, length`: the range of the positions that it picks.
    Indices,
    /// `position, length`: whether it is negative or too large.
    IsOutside,
}

/// An operand as IR values.
pub type Parts<'a> = (&'a Type, Vec<Part>);

fn number((ty, parts): &Parts) -> Number {
    Number::new(ty.dtype().unwrap_or(DType::Int64), parts)
}

impl Pure {
    /// The words of the result, if those of the operands are all constant and the IR can fold it.
    pub(super) fn fold(self, operands: &[Operand], result: &Type) -> Option<Vec<Word>> {
        if operands.iter().flat_map(|operand| &operand.words).any(|word| word.bits().is_none()) {
            return None;
        }
        let builder = &mut Builder::new("");
        let mut constants = Vec::new();
        for Operand { ty, words, .. } in operands {
            let words = ty.scalars().into_iter().zip(words.iter().filter_map(|word| word.bits()));
            constants.push((ty, words.map(|(ty, bits)| builder.constant(ty, bits)).collect()));
        }
        let parts = self.apply(builder, &constants, result);
        parts.into_iter().map(|part| builder.constant_of(part).map(Word::Constant)).collect()
    }

    pub fn apply(self, builder: &mut Builder, operands: &[Parts], result: &Type) -> Vec<Part> {
        let (first, last) = (&operands[0], &operands[operands.len() - 1]);
        if first.0.is_either_sign() && self != Self::Identical {
            let [a, b] = [first, last].map(|it| EitherSign { bits: it.1[0], is_negative: it.1[1] });
            return self.apply_exactly(builder, a, b, result);
        }
        let words: Vec<_> = operands.iter().flat_map(|operand| &operand.1).copied().collect();
        let parts = |result: Option<Number>| result.expect("inference checks the dtype").parts();
        vec![match self {
            Self::Cast => match result.dtype() {
                Some(dtype) => return number(first).convert(builder, dtype).parts(),
                None => {
                    let EitherSign { bits, is_negative } = EitherSign::new(builder, number(first));
                    return vec![bits, is_negative];
                }
            },
            Self::Arithmetic(op) => return parts(op.apply(builder, number(first), number(last))),
            Self::Compare(op) => match [first, last].map(number) {
                [a, b] if a.dtype != b.dtype || a.dtype == DType::Bool => {
                    a.compare_integers(builder, op, b)
                }
                [a, b] => a.compare(builder, op, b),
            },
            Self::Negate => return number(first).negate(builder).parts(),
            Self::Invert => builder.not(words[0]),
            Self::Abs => number(first).abs(builder).real,
            Self::IntegerPower => return parts(integer_power(builder, number(first), last.1[0])),
            Self::Unary(op) => builder.unary(op, words[0]),
            Self::Binary(op) => builder.binary(op, words[0], words[1]),
            Self::Math(function) => builder.math(function, &words),
            Self::Elementary(function) => {
                return function.apply(builder, [words[0], words[1]]).into();
            }
            Self::ComplexPower => {
                let operands = [0, 2].map(|at| [words[at], words[at + 1]]);
                return complex_power(builder, ComplexDivision::Direct, operands).into();
            }
            Self::Fma => {
                builder.emit(builder.type_of(words[0]), Expr::Fma(words[0], words[1], words[2]))
            }
            Self::Bitcast => builder.bitcast(words[0], result.scalars()[0]),
            Self::CompareWithInfinity(op) => compare_size_with_infinity(builder, op, words[0]),
            Self::ExceedsInt64 => builder.bool(false),
            Self::Select => {
                let pick = |(&a, &b)| if a == b { a } else { builder.select(words[0], a, b) };
                return operands[1].1.iter().zip(&last.1).map(pick).collect();
            }
            Self::Identical => first.1.iter().zip(&last.1).fold(builder.bool(true), |all, pair| {
                let is_equal = builder.eq(*pair.0, *pair.1);
                builder.and(all, is_equal)
            }),
            Self::Length => range_of(&words).count(builder),
            Self::Indices => {
                let range = slice_of(builder, first).resolve(builder, last.1[0]);
                return vec![range.start, range.stop, range.step];
            }
            Self::IsOutside => View::is_outside(builder, words[0], words[1]),
        }]
    }

    fn apply_exactly(
        self,
        builder: &mut Builder,
        a: EitherSign,
        b: EitherSign,
        result: &Type,
    ) -> Vec<Part> {
        let exact = match (self, result.dtype()) {
            (Self::Cast, Some(to)) => {
                let wide = match is_integral(to) {
                    true => Number::real(DType::UInt64, a.bits),
                    false => Number::real(DType::Float64, a.to_float(builder, Scalar::F64)),
                };
                return wide.convert(builder, to).parts();
            }
            (Self::Compare(op), _) => return vec![a.compare(builder, op, b)],
            (Self::Abs, _) => return vec![a.magnitude(builder)],
            (Self::ExceedsInt64, _) => return vec![a.exceeds_int64(builder)],
            (Self::Negate, _) => Some(a.negate(builder)),
            (Self::Invert, _) => Some(a.invert(builder)),
            (Self::Arithmetic(op), _) => a.apply(builder, op, b),
            _ => None,
        };
        let exact = exact.expect("inference applies only exact operations to either sign");
        vec![exact.bits, exact.is_negative]
    }
}

pub fn range_of(parts: &[Part]) -> Range {
    Range { start: parts[0], stop: parts[1], step: parts[2] }
}

/// A slice whose bounds are each `None` or an `int64`.
pub fn slice_of(builder: &Builder, (ty, parts): &Parts) -> Slice {
    let mut parts = parts.iter().copied();
    let [start, stop, step] =
        [0, 1, 2].map(|at| (ty.members()[at] != Type::None).then(|| parts.next()).flatten());
    Slice { start, stop, step: step.filter(|step| builder.constant_of(*step) != Some(1)) }
}
