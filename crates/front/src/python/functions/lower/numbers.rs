//! Operations on scalars, with Numba's rules for their types.

use hotloop_ir::{
    BinaryOp, CompareOp, DType, DTypeKind, ErrorKind, MathFn, Scalar, UnaryOp as Primitive, Value,
};

use super::Lowering;
use super::values::{Strength, Term};
use crate::floats::compare_size_with_infinity;
use crate::python::core::{Arithmetic, Number, integer_power};
use crate::python::functions::Handle;
use crate::python::functions::error::{Result, refuse};
use crate::python::functions::rules::{self, computable, is_integral};
use crate::python::syntax::ast::{Operator, UnaryOp};

/// Beyond these exponents, the rounding errors of repeated squaring would add up. A ufunc keeps to
/// the accuracy of `pow`, while an operator on scalars squares as far as Numba does.
const MAX_SQUARED_BY_UFUNC: u128 = 4;
const MAX_SQUARED: u128 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rules {
    /// Python's operators and `math`: integers widen to 64 bits, and division by zero may raise.
    Python,
    /// Ufuncs: small types stay small, and nothing raises.
    NumPy,
}

/// A function of scalars that can be applied to each element of arrays.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Binary(Operator),
    Compare(CompareOp),
    Unary(UnaryOp),
    Abs,
    Real(Real),
    Cast(DType),
    Call(Handle),
}

/// A function of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Real {
    Math(MathFn),
    Primitive(Primitive),
    CopySign,
    IsNan,
    IsInf,
    IsFinite,
}

impl Real {
    pub fn arity(self) -> usize {
        match self {
            Self::Math(function) => function.arity(),
            Self::CopySign => 2,
            _ => 1,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Math(function) => function.name(),
            Self::Primitive(op) => op.name(),
            Self::CopySign => "copysign",
            Self::IsNan => "isnan",
            Self::IsInf => "isinf",
            Self::IsFinite => "isfinite",
        }
    }
}

fn arithmetic(op: Operator) -> Option<Arithmetic> {
    Some(match op {
        Operator::Add => Arithmetic::Add,
        Operator::Sub => Arithmetic::Subtract,
        Operator::Mult => Arithmetic::Multiply,
        Operator::Div => Arithmetic::Divide,
        Operator::FloorDiv => Arithmetic::FloorDivide,
        Operator::Mod => Arithmetic::Modulo,
        Operator::Pow => Arithmetic::Power,
        Operator::LShift => Arithmetic::ShiftLeft,
        Operator::RShift => Arithmetic::ShiftRight,
        Operator::BitOr => Arithmetic::Or,
        Operator::BitXor => Arithmetic::Xor,
        Operator::BitAnd => Arithmetic::And,
        Operator::MatMult => return None,
    })
}

impl Lowering<'_, '_> {
    pub(super) fn operate(
        &mut self,
        operation: &Operation,
        mut operands: Vec<Term>,
        rules: Rules,
    ) -> Result<Term> {
        if let Operation::Call(function) = operation {
            return self.call_scalar(*function, operands.into());
        }
        self.adapt_literals(&mut operands);
        let is_literal = operands.iter().all(Term::is_literal);
        let numbers = operands.iter().map(|operand| self.as_number(operand.clone(), "an operand"));
        let numbers = numbers.collect::<Result<Vec<_>>>()?;
        let numbers: Vec<_> =
            numbers.iter().map(|n| n.convert(&mut self.builder, computable(n.dtype))).collect();
        let result = match (operation, &numbers[..]) {
            (Operation::Binary(op), [a, b]) => {
                let dtype = self.binary_dtype(*op, &operands, [a.dtype, b.dtype], rules);
                let mut result = self.arithmetic(*op, [*a, *b], dtype, rules)?;
                let is_narrow = |term: &Term| {
                    term.strength == Strength::Widened || term.dtype() != Some(DType::UInt64)
                };
                if dtype == DType::UInt64
                    && rules == Rules::Python
                    && operands.iter().all(is_narrow)
                {
                    result.strength = Strength::Widened;
                }
                result
            }
            (Operation::Compare(op), [a, b]) => Term::bool(self.compare_numbers(*op, *a, *b)),
            (Operation::Unary(op), [a]) => self.unary_number(*op, *a, rules)?.into(),
            (Operation::Abs, [a]) if a.dtype == DType::Bool && rules == Rules::Python => {
                a.convert(&mut self.builder, DType::Int64).into()
            }
            (Operation::Abs, [a]) => a.abs(&mut self.builder).into(),
            (Operation::Cast(dtype), [a]) => {
                return Ok(a.convert(&mut self.builder, *dtype).into());
            }
            (Operation::Real(function), _) if numbers.len() == function.arity() => {
                return Ok(self
                    .real(*function, &numbers, rules)?
                    .literal_if(is_literal && rules == Rules::Python));
            }
            _ => refuse!(self, "this function does not take {} arguments", numbers.len()),
        };
        Ok(result.literal_if(is_literal))
    }

    fn binary_dtype(
        &self,
        op: Operator,
        operands: &[Term],
        [a, b]: [DType; 2],
        rules: Rules,
    ) -> DType {
        let is_bitwise = matches!(op, Operator::BitAnd | Operator::BitOr | Operator::BitXor);
        let are_integers = is_integral(a) && is_integral(b);
        if rules == Rules::NumPy {
            return match rules::ufunc_operands(a, b) {
                _ if op == Operator::Div && are_integers => {
                    rules::ufunc_float(a).promote(rules::ufunc_float(b))
                }
                DType::Bool if !is_bitwise && !matches!(op, Operator::Add | Operator::Mult) => {
                    DType::Int8
                }
                dtype => dtype,
            };
        }
        // A literal would otherwise make a `uint64` signed, and a large one negative.
        let keeps_unsigned = |wide: &Term, literal: &Term| {
            wide.dtype() == Some(DType::UInt64)
                && (wide.strength != Strength::Widened || self.options().is_library)
                && literal.is_literal()
                && self.constant_int(literal).is_some_and(|value| value >= 0)
        };
        match op {
            Operator::Div if are_integers => DType::Float64,
            Operator::LShift | Operator::RShift if are_integers => rules::scalar_operands(a, a),
            Operator::Pow if a.kind() == DTypeKind::Float && is_integral(b) => a,
            _ if is_bitwise && a == DType::Bool && b == DType::Bool => a,
            _ if keeps_unsigned(&operands[0], &operands[1])
                || keeps_unsigned(&operands[1], &operands[0]) =>
            {
                DType::UInt64
            }
            _ => rules::scalar_operands(a, b),
        }
    }

    fn arithmetic(
        &mut self,
        op: Operator,
        [a, b]: [Number; 2],
        dtype: DType,
        rules: Rules,
    ) -> Result<Term> {
        let (x, y) = (a.convert(&mut self.builder, dtype), b.convert(&mut self.builder, dtype));
        if rules == Rules::Python && self.options().checks_division {
            let message = match op {
                Operator::Div => Some("division by zero"),
                Operator::FloorDiv => Some("integer division by zero"),
                Operator::Mod => Some("integer modulo by zero"),
                _ => None,
            };
            if let Some(message) = message {
                let message = if is_integral(dtype) {
                    message
                } else {
                    message.trim_start_matches("integer ")
                };
                let is_zero = y.is_zero(&mut self.builder);
                self.fail_if(is_zero, ErrorKind::ZeroDivision, message, &[]);
            }
        }
        let op_in_dtype = match (op, dtype) {
            (Operator::Pow, _) if !is_integral(dtype) => return self.power(x, b, rules),
            (Operator::Add, DType::Bool) => Some(Arithmetic::Or),
            (Operator::Mult, DType::Bool) => Some(Arithmetic::And),
            _ => arithmetic(op),
        };
        match op_in_dtype.and_then(|op| op.apply(&mut self.builder, x, y)) {
            Some(result) => Ok(result.into()),
            None => {
                let message =
                    format!("{} is not defined for {} and {}", op.symbol(), a.dtype, b.dtype);
                Err(self.error(message).help(match op {
                    Operator::BitXor => "a power is written **",
                    Operator::BitAnd | Operator::BitOr => {
                        "put each comparison in parentheses, as in (a > 0) & (a < 1)"
                    }
                    _ if dtype.kind() == DTypeKind::Complex => "use .real or abs()",
                    _ => "convert it with int()",
                }))
            }
        }
    }

    /// A power of a float or a complex number.
    fn power(&mut self, base: Number, exponent: Number, rules: Rules) -> Result<Term> {
        let general = |this: &mut Self| {
            let exponent = exponent.convert(&mut this.builder, base.dtype);
            match base.imaginary {
                Some(_) => {
                    this.call_library("cmath.pow", vec![base.into(), exponent.into()].into())
                }
                None => Ok(Number::real(
                    base.dtype,
                    this.builder.math(MathFn::Pow, &[base.real, exponent.real]),
                )
                .into()),
            }
        };
        let squared = |this: &mut Self, count: Value| {
            Ok(integer_power(&mut this.builder, base, count).unwrap_or(base).into())
        };
        let limit = if rules == Rules::NumPy { MAX_SQUARED_BY_UFUNC } else { MAX_SQUARED };
        let scalar = exponent.dtype.part();
        match self.builder.constant_of(exponent.real).filter(|_| exponent.imaginary.is_none()) {
            Some(bits) => {
                let value = if scalar.is_float() {
                    scalar.to_float(bits)
                } else {
                    scalar.to_integer(bits) as f64
                };
                let limit = if scalar.is_float() { MAX_SQUARED_BY_UFUNC } else { limit };
                if value.fract() != 0.0 || value.abs() > limit as f64 {
                    return general(self);
                }
                let count = self.builder.index(value as i64);
                squared(self, count)
            }
            None if is_integral(exponent.dtype) && rules == Rules::Python => {
                let count = self.builder.convert(exponent.real, Scalar::I64);
                let shifted = self.builder.binary_with(BinaryOp::Add, count, limit as i64);
                let shifted = self.builder.convert(shifted, Scalar::U64);
                let is_small = self.builder.compare_with(CompareOp::Le, shifted, 2 * limit as i64);
                self.choose(is_small, |this| squared(this, count), general)
            }
            None => general(self),
        }
    }

    pub(super) fn compare_numbers(&mut self, op: CompareOp, a: Number, b: Number) -> Value {
        if is_integral(a.dtype)
            && is_integral(b.dtype)
            && (a.dtype != b.dtype || a.dtype == DType::Bool)
        {
            return a.compare_integers(&mut self.builder, op, b);
        }
        let dtype = computable(a.dtype.promote(b.dtype));
        let (a, b) = (a.convert(&mut self.builder, dtype), b.convert(&mut self.builder, dtype));
        a.compare(&mut self.builder, op, b)
    }

    fn unary_number(&mut self, op: UnaryOp, a: Number, rules: Rules) -> Result<Number> {
        let dtype = match (op, a.dtype) {
            (UnaryOp::Invert, DType::Bool) => DType::Bool,
            _ if rules == Rules::Python => rules::scalar_operands(a.dtype, a.dtype),
            (_, DType::Bool) => DType::Int8,
            (_, dtype) => dtype,
        };
        // An integer is widened afterwards, so that `~` and `-` of an unsigned one keep to its bits.
        let a = if a.dtype == DType::Bool { a.convert(&mut self.builder, dtype) } else { a };
        let result = match op {
            UnaryOp::UAdd => a,
            UnaryOp::USub => a.negate(&mut self.builder),
            _ if is_integral(dtype) => Number::real(a.dtype, self.builder.not(a.real)),
            _ => refuse!(self, "~ is not defined for {dtype}"),
        };
        Ok(result.convert(&mut self.builder, dtype))
    }

    fn real(&mut self, function: Real, numbers: &[Number], rules: Rules) -> Result<Term> {
        if numbers.iter().any(|number| number.imaginary.is_some()) {
            if rules == Rules::Python {
                refuse!(self, "math takes no complex numbers"; "use cmath or NumPy");
            }
            let arguments: Vec<_> = numbers.iter().map(|number| Term::from(*number)).collect();
            return self.call_library(&format!("cmath.{}", function.name()), arguments.into());
        }
        let (first, last) = (numbers[0], numbers[numbers.len() - 1]);
        let rounds = matches!(
            function,
            Real::Primitive(Primitive::Floor | Primitive::Ceil | Primitive::Trunc)
        );
        if is_integral(first.dtype) && is_integral(last.dtype) {
            let exact = match function {
                _ if rounds && rules == Rules::NumPy => Some(first.into()),
                _ if rounds => Some(self.unary_number(UnaryOp::UAdd, first, rules)?.into()),
                Real::IsNan | Real::IsInf | Real::IsFinite => {
                    Some(self.bool(function == Real::IsFinite))
                }
                Real::Math(which @ (MathFn::Fmin | MathFn::Fmax)) => {
                    Some(self.extreme(which == MathFn::Fmax, vec![first.into(), last.into()])?)
                }
                Real::Math(MathFn::Fmod) if rules == Rules::NumPy => {
                    let [a, b] = [first, last].map(|n| {
                        n.convert(&mut self.builder, rules::promote(first.dtype, last.dtype))
                    });
                    Arithmetic::Remainder.apply(&mut self.builder, a, b).map(Term::from)
                }
                _ => None,
            };
            if let Some(exact) = exact {
                return Ok(exact);
            }
        }
        let dtype = match (function, rules) {
            (Real::Math(MathFn::Ldexp), _) if !is_integral(first.dtype) => first.dtype,
            (_, Rules::NumPy) => rules::ufunc_float(rules::ufunc_operands(first.dtype, last.dtype)),
            _ if is_integral(first.dtype) && is_integral(last.dtype) => DType::Float64,
            _ => first.dtype.promote(last.dtype),
        };
        let values: Vec<_> =
            numbers.iter().map(|number| number.convert(&mut self.builder, dtype).real).collect();
        let x = values[0];
        let value = match function {
            Real::Math(function) => self.builder.math(function, &values),
            Real::Primitive(op) => self.builder.unary(op, x),
            Real::CopySign => self.builder.binary(BinaryOp::CopySign, x, values[1]),
            Real::IsNan => return Ok(Term::bool(self.builder.ne(x, x))),
            Real::IsInf | Real::IsFinite => {
                let op = if function == Real::IsInf { CompareOp::Eq } else { CompareOp::Lt };
                return Ok(Term::bool(compare_size_with_infinity(&mut self.builder, op, x)));
            }
        };
        let result = Number::real(dtype, value);
        Ok(if rounds && rules == Rules::Python {
            result.convert(&mut self.builder, DType::Int64)
        } else {
            result
        }
        .into())
    }

    /// Python's `max` or `min` of several values: a later one wins only if it compares so.
    pub(super) fn extreme(&mut self, is_max: bool, mut items: Vec<Term>) -> Result<Term> {
        self.adapt_literals(&mut items);
        let op = if is_max { CompareOp::Gt } else { CompareOp::Lt };
        let mut items = items.into_iter();
        let Some(mut best) = items.next() else { refuse!(self, "an empty tuple has no extreme") };
        for item in items {
            let (item, so_far) = (self.scalar(item), self.scalar(best));
            let wins = self.compare(op, item.clone(), so_far.clone())?;
            let wins = self.truth(wins)?;
            best = self.select_term(wins, item, so_far)?;
        }
        Ok(best)
    }
}
