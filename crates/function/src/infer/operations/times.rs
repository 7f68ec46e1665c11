//! Operations on `datetime64` and `timedelta64`, by NumPy's rules.
//!
//! Both operands are converted to the finer of their units, and their counts are then combined as
//! integers that wrap. NaT goes through arithmetic and comparisons as NaN does.

use hotloop_ir::{CompareOp, DType, MathFn};
use hotloop_lower::Arithmetic;
use hotloop_syntax::ast::{Operator, UnaryOp};

use crate::formula::{Operation, Real};
use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::calls::Arguments;
use crate::infer::operations::convert::{as_index, as_scalar, convert, force};
use crate::infer::operations::interpreter::call_python;
use crate::infer::operations::library::{call_library, take_arguments};
use crate::rules::is_integral;
use crate::typed::{Number, Operand, Pure, Word};
use crate::{TimeKind, TimeType, TimeUnit, Type};

const NAT: Word = Word::Constant(1 << 63);

/// An operand that is a date or a span of time.
#[derive(Clone, Copy)]
struct Time {
    ty: TimeType,
    count: Word,
}

impl From<Time> for Operand {
    fn from(time: Time) -> Self {
        Self::new(Type::Time(time.ty), vec![time.count])
    }
}

impl Time {
    /// An integer is a span in the unit of whatever it meets.
    fn of(cx: &mut Context, operand: &Operand) -> Option<Self> {
        Some(match operand.ty {
            Type::Time(ty) => Self { ty, count: operand.words[0] },
            _ => {
                let integer = operand.number().filter(|number| is_integral(number.dtype))?;
                let count = cx.builder.cast(integer, DType::Int64).real;
                Self { ty: TimeType::timedelta(TimeUnit::Generic), count }
            }
        })
    }

    fn is_span(self) -> bool {
        self.ty.kind == TimeKind::Timedelta
    }

    /// Its count in another unit, rounded down. It means nothing for NaT.
    fn count_in(self, cx: &mut Context, unit: TimeUnit) -> Result<Word> {
        let (from, count) = (self.ty.unit, self.count);
        let in_unit = |unit, count| Self { ty: TimeType { unit, ..self.ty }, count };
        if !self.is_span()
            && from != TimeUnit::Generic
            && from.follows_calendar() != unit.follows_calendar()
        {
            let (function, start, end) = match from.follows_calendar() {
                true => ("datetime64._first_day", TimeUnit::Month, TimeUnit::Day),
                false => ("datetime64._month", TimeUnit::Day, TimeUnit::Month),
            };
            let count = Operand::int(self.count_in(cx, start)?);
            let count = call_library(cx, function, [count].into())?.words[0];
            return in_unit(end, count).count_in(cx, unit);
        }
        let Some([numerator, denominator]) = from.ratio(unit) else {
            refuse!(
                cx,
                "the units of {} and {} are too far apart",
                self.ty,
                in_unit(unit, count).ty
            );
        };
        let scaled =
            if numerator == 1 { count } else { cx.builder.mul(count, Word::int(numerator)) };
        Ok(match denominator {
            1 => scaled,
            _ => cx.builder.arithmetic(Arithmetic::FloorDivide, scaled, Word::int(denominator)),
        })
    }

    fn is_nat(self, cx: &mut Context) -> Word {
        cx.builder.compare(CompareOp::Eq, self.count, NAT)
    }
}

/// Two times in one unit.
struct Pair {
    unit: TimeUnit,
    counts: [Word; 2],
    has_nat: Word,
}

impl Pair {
    fn new(cx: &mut Context, a: Time, b: Time) -> Result<Self> {
        let Some(unit) = a.ty.common_unit(b.ty) else {
            refuse!(cx, "{} and {} have no common unit, since months differ in length", a.ty, b.ty;
                "convert one of them with astype"
            );
        };
        let (counts, are_nat) =
            ([a.count_in(cx, unit)?, b.count_in(cx, unit)?], [a.is_nat(cx), b.is_nat(cx)]);
        Ok(Self { unit, counts, has_nat: cx.builder.or(are_nat[0], are_nat[1]) })
    }

    /// `op` of the counts, or `otherwise` where either is NaT or there is a division by zero.
    fn combine(&self, cx: &mut Context, op: Arithmetic, otherwise: Word) -> Word {
        let ([a, b], mut is_invalid) = (self.counts, self.has_nat);
        if !matches!(op, Arithmetic::Add | Arithmetic::Subtract) {
            let is_zero = cx.builder.compare(CompareOp::Eq, b, Word::ZERO);
            is_invalid = cx.builder.or(is_invalid, is_zero);
        }
        let result = cx.builder.arithmetic(op, a, b);
        cx.builder.select(is_invalid, otherwise, result)
    }

    fn time(&self, cx: &mut Context, op: Arithmetic, kind: TimeKind) -> Operand {
        Time { ty: TimeType { kind, unit: self.unit }, count: self.combine(cx, op, NAT) }.into()
    }

    fn ratio(&self, cx: &mut Context) -> Operand {
        let [a, b] = self.counts.map(|count| as_float(cx, count));
        let ratio =
            cx.builder.numeric(Pure::Arithmetic(Arithmetic::Divide), &[a, b], DType::Float64);
        let choices = [Number::real(DType::Bool, self.has_nat), Number::float(f64::NAN), ratio];
        cx.builder.numeric(Pure::Select, &choices, DType::Float64).into()
    }

    fn compare(&self, cx: &mut Context, op: CompareOp) -> Word {
        let holds = cx.builder.compare(op, self.counts[0], self.counts[1]);
        if op == CompareOp::Ne {
            return cx.builder.or(holds, self.has_nat);
        }
        let are_times = cx.builder.not(self.has_nat);
        cx.builder.and(holds, are_times)
    }
}

fn as_float(cx: &mut Context, count: Word) -> Number {
    cx.builder.cast(Number::real(DType::Int64, count), DType::Float64)
}

/// Converts a time or an integer as an assignment to an array does.
pub fn convert_time(cx: &mut Context, operand: &Operand, to: TimeType) -> Result<Operand> {
    let time = Time::of(cx, operand).ok_or(Error::Consequent)?;
    let mut count = time.count_in(cx, to.unit)?;
    if count != time.count {
        let is_nat = time.is_nat(cx);
        count = cx.builder.select(is_nat, NAT, count);
    }
    Ok(Time { ty: to, count }.into())
}

/// `np.datetime64(value, unit)` or `np.timedelta64(value, unit)`, or a call of such a dtype.
pub fn construct_time(
    cx: &mut Context,
    mut ty: TimeType,
    mut arguments: Arguments,
) -> Result<Operand> {
    let [value, unit] = take_arguments(cx, &mut arguments, ["value", "unit"], 1)?;
    let (value, class) =
        (force(cx, value)?, format!("numpy.{}", TimeType { unit: TimeUnit::Generic, ..ty }));
    let value = as_scalar(cx, value);
    if unit.ty != Type::None {
        let Some(unit) = unit.constant_text().and_then(|name| TimeUnit::from_name(&name)) else {
            refuse!(cx, "a unit must be a constant string, such as \"D\" or \"ns\"");
        };
        ty.unit = unit;
    }
    let has_unit = ty.unit != TimeUnit::Generic;
    let given =
        [vec![value.clone()], Vec::from_iter(has_unit.then(|| Operand::string(ty.unit.name())))]
            .concat();
    let is_fixed = |text: &str| !["now", "today"].contains(&&*text.trim().to_lowercase());
    match (&value.ty, value.constant_text()) {
        (_, Some(text)) if is_fixed(&text) => {
            let constants = Vec::from_iter(given.iter().filter_map(Operand::as_constant));
            Ok(Operand::from(&cx.ask(|host| host.evaluate(&class, &constants))?))
        }
        (Type::Str | Type::Bytes, _) if has_unit => {
            call_python(cx, &class, &given, &Type::Time(ty))
        }
        (Type::Time(own), _) if !has_unit && own.kind == ty.kind => Ok(value),
        _ if !has_unit && (ty.kind == TimeKind::Datetime || value.ty.is_text()) => {
            refuse!(cx, "this {ty} needs a unit"; "give it one, as in np.{ty}(value, \"s\")")
        }
        _ => convert(cx, value, &Type::Time(ty)),
    }
}

/// `int(time)`, which Python has only for the times that the module `datetime` cannot hold.
pub fn time_as_int(cx: &mut Context, ty: TimeType, count: Word) -> Result<Operand> {
    let is_count = ty.unit > TimeUnit::Microsecond
        || (ty.kind == TimeKind::Timedelta && ty.unit <= TimeUnit::Month);
    if !is_count {
        refuse!(cx, "int() cannot take {ty}"; "np.int64() gives the number of its units");
    }
    Ok(Operand::int(count))
}

/// A span times a number, or divided by one. The result is cut toward zero.
fn scale(cx: &mut Context, op: Arithmetic, span: Time, factor: &Operand) -> Result<Operand> {
    let count = if factor.dtype().is_some_and(is_integral) {
        let counts = [span.count, as_index(cx, factor.clone(), "a factor")?];
        let (unit, has_nat) = (span.ty.unit, span.is_nat(cx));
        match op {
            Arithmetic::Divide => {
                return Ok(Pair { unit, counts, has_nat }.time(cx, op, span.ty.kind));
            }
            _ => cx.builder.mul(counts[0], counts[1]),
        }
    } else {
        let factor =
            convert(cx, factor.clone(), &Type::FLOAT)?.number().ok_or(Error::Consequent)?;
        let operands = [as_float(cx, span.count), factor];
        let scaled = cx.builder.numeric(Pure::Arithmetic(op), &operands, DType::Float64);
        // NaN and what is out of range give the least `int64`, which is NaT.
        cx.builder.cast(scaled, DType::Int64).real
    };
    let is_nat = span.is_nat(cx);
    Ok(Time { count: cx.builder.select(is_nat, NAT, count), ..span }.into())
}

fn binary(
    cx: &mut Context,
    op: Operator,
    left: &Operand,
    right: &Operand,
) -> Result<Option<Operand>> {
    use TimeKind::{Datetime, Timedelta};
    let (a, b) = (Time::of(cx, left), Time::of(cx, right));
    match (op, a.filter(|a| a.is_span()), right.ty.is_number()) {
        (Operator::Mult, ..) if left.ty.is_number() => return binary(cx, op, right, left),
        (Operator::Mult, Some(a), true) => {
            return scale(cx, Arithmetic::Multiply, a, right).map(Some);
        }
        (Operator::Div | Operator::FloorDiv, Some(a), true) => {
            return scale(cx, Arithmetic::Divide, a, right).map(Some);
        }
        _ => {}
    }
    let Some((a, b)) = a.zip(b) else { return Ok(None) };
    let are_spans = left.ty.is_number() == right.ty.is_number() && a.is_span() && b.is_span();
    let (op, kind) = match (op, a.ty.kind, b.ty.kind) {
        (Operator::Add, kind, Timedelta) | (Operator::Add, Timedelta, kind) => {
            (Arithmetic::Add, kind)
        }
        (Operator::Sub, kind, Timedelta) => (Arithmetic::Subtract, kind),
        (Operator::Sub, Datetime, Datetime) => (Arithmetic::Subtract, Timedelta),
        (Operator::Mod, ..) if are_spans => (Arithmetic::Modulo, Timedelta),
        (Operator::Div, ..) if are_spans => return Ok(Some(Pair::new(cx, a, b)?.ratio(cx))),
        (Operator::FloorDiv, ..) if are_spans => {
            let quotient = Pair::new(cx, a, b)?.combine(cx, Arithmetic::FloorDivide, Word::ZERO);
            return Ok(Some(Operand::int(quotient)));
        }
        _ => return Ok(None),
    };
    Ok(Some(Pair::new(cx, a, b)?.time(cx, op, kind)))
}

fn unary(cx: &mut Context, operation: Operation, time: Time) -> Option<Operand> {
    let number = Number::real(DType::Int64, time.count);
    let op = match operation {
        Operation::Cast(dtype) => return Some(cx.builder.cast(number, dtype).into()),
        Operation::Real(Real::IsNan) => return Some(Operand::bool(time.is_nat(cx))),
        Operation::Real(Real::IsInf) => return Some(Operand::bool(false)),
        Operation::Real(Real::IsFinite) => {
            return Some(Operand::bool(cx.builder.compare(CompareOp::Ne, time.count, NAT)));
        }
        _ if !time.is_span() => return None,
        Operation::Unary(UnaryOp::UAdd) => return Some(time.into()),
        // Both wrap, and so leave NaT as it is.
        Operation::Unary(UnaryOp::USub) => Pure::Negate,
        Operation::Abs => Pure::Abs,
        _ => return None,
    };
    Some(Time { count: cx.builder.numeric(op, &[number], DType::Int64).real, ..time }.into())
}

/// Applies an operation to scalars, of which at least one is a time.
pub fn operate_on_times(
    cx: &mut Context,
    operation: Operation,
    operands: Vec<Operand>,
) -> Result<Operand> {
    let operands = Vec::from_iter(operands.into_iter().map(|operand| as_scalar(cx, operand)));
    let times = Vec::from_iter(operands.iter().map(|operand| Time::of(cx, operand)));
    let result = match (operation, &operands[..], &times[..]) {
        (Operation::Binary(op), [left, right], _) => binary(cx, op, left, right)?,
        (Operation::Compare(op), _, &[Some(a), Some(b)]) if a.ty.kind == b.ty.kind => {
            Some(Operand::bool(Pair::new(cx, a, b)?.compare(cx, op)))
        }
        (Operation::Real(Real::Math(function @ (MathFn::Fmin | MathFn::Fmax))), ..) => Some(
            call_library(cx, &format!("complex.{}", function.name()), operands.clone().into())?,
        ),
        (_, _, &[Some(only)]) => unary(cx, operation, only),
        _ => None,
    };
    let name = if let Operation::Binary(op) = operation { op.symbol() } else { "this operation" };
    let types = Vec::from_iter(operands.iter().map(|operand| operand.ty.to_string()));
    result.ok_or_else(|| cx.error(format!("{name} is not defined for {}", types.join(" and "))))
}
