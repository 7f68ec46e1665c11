//! `**` and `np.power` on scalars.

use hotloop_ir::{CompareOp, DType, ErrorKind, MathFn};
use hotloop_lower::Arithmetic;

use crate::Type;
use crate::infer::context::Context;
use crate::infer::error::Result;
use crate::infer::operations::branches::choose;
use crate::infer::operations::convert::convert;
use crate::infer::operations::numbers::{Rules, checks_division, in_double_precision};
use crate::rules::{is_integral, part_dtype};
use crate::typed::{Number, Operand, Pure, Word};

/// Beyond these exponents, the rounding errors of repeated squaring would add up. A ufunc keeps to
/// the accuracy of `pow`, while an operator on scalars squares as far as Numba does.
const MAX_SQUARED_BY_UFUNC: i64 = 4;

const MAX_SQUARED: i64 = 1 << 16;

/// As far as Python squares a complex number.
const MAX_SQUARED_COMPLEX: i64 = 100;

const ZERO_TO_NEGATIVE: &str = "zero cannot be raised to a negative power";

/// `base` has the dtype of the result, and `exponent` its own.
pub fn power(cx: &mut Context, base: Number, exponent: Number, rules: Rules) -> Result<Operand> {
    if is_integral(base.dtype) {
        return Ok(power_of_integer(cx, base, exponent, rules).into());
    }
    // As in Numba, a real power with a float exponent gives infinity, and never raises.
    let raises =
        checks_division(cx, rules) && (is_integral(exponent.dtype) || base.imaginary.is_some());
    let scalar = exponent.dtype.part();
    let is_exact = rules == Rules::Python && !scalar.is_float();
    // A `float32` would round a large exponent, and with it the sign of the power.
    let wide = if is_exact { base.dtype.promote(DType::Float64) } else { base.dtype };
    let general = |cx: &mut Context| {
        let wide = cx.builder.cast(base, wide);
        let power = general_power(cx, wide, exponent, raises)?;
        convert(cx, power, &Type::Number(base.dtype))
    };
    let squared = |cx: &mut Context, count| Ok(squared_power(cx, base, count, raises).into());
    let limit = match (is_exact, base.imaginary) {
        (false, _) => MAX_SQUARED_BY_UFUNC,
        (true, None) => MAX_SQUARED,
        (true, Some(_)) => MAX_SQUARED_COMPLEX,
    };
    match exponent.real.bits().filter(|_| exponent.imaginary.is_none()) {
        Some(bits) => {
            let value = match scalar.is_float() {
                true => scalar.to_float(bits),
                false => scalar.to_integer(bits) as f64,
            };
            if value.fract() != 0.0 || value.abs() > limit as f64 {
                return general(cx);
            }
            let count = Word::int(value as i64);
            squared(cx, count)
        }
        None if is_exact => {
            let count = cx.builder.cast(exponent, DType::Int64).real;
            let least = if scalar.is_signed() { -limit } else { 0 };
            let shifted = cx.builder.sub(count, Word::int(least));
            let shifted = cx.builder.cast(Number::real(DType::Int64, shifted), DType::UInt64);
            let is_small = cx.builder.compare_with(CompareOp::Le, shifted, limit - least);
            choose(cx, is_small, |cx| squared(cx, count), general)
        }
        None => general(cx),
    }
}

/// A negative power is a fraction, which the result's type cannot hold, unless the base is 1 or -1.
fn power_of_integer(cx: &mut Context, base: Number, exponent: Number, rules: Rules) -> Number {
    let count = if exponent.dtype == DType::Bool {
        cx.builder.cast(exponent, DType::UInt8)
    } else {
        exponent
    };
    if count.dtype.part().is_signed()
        && let is_negative = cx.builder.compare_with(CompareOp::Lt, count, 0)
        && is_negative != Word::ZERO
    {
        if rules == Rules::Python {
            refuse_zero_base(cx, base, is_negative);
        }
        let size = cx.builder.numeric(Pure::Abs, &[base], base.dtype);
        let is_not_unit = cx.builder.compare_with(CompareOp::Ne, size, 1);
        let is_fraction = cx.builder.and(is_negative, is_not_unit);
        let message = "Integers to negative integer powers are not allowed: \
            make the base a float, as in 10.0 ** n";
        cx.fail_if(is_fraction, ErrorKind::Value, message, &[]);
    }
    cx.builder.numeric(Pure::IntegerPower, &[base, count], base.dtype)
}

fn refuse_zero_base(cx: &mut Context, base: Number, is_negative: Word) {
    let is_zero = cx.builder.is_zero(base);
    let divides_by_zero = cx.builder.and(is_negative, is_zero);
    cx.fail_if(divides_by_zero, ErrorKind::ZeroDivision, ZERO_TO_NEGATIVE, &[]);
}

/// A power of a float or a complex number by repeated squaring. `count` is an `i64`.
fn squared_power(cx: &mut Context, base: Number, count: Word, raises: bool) -> Number {
    // Numba computes every other power of a `complex64` in double precision.
    if base.dtype == DType::Complex64 && count.bits() != Some(2) {
        let wide = cx.builder.cast(base, DType::Complex128);
        let power = squared_power(cx, wide, count, raises);
        return cx.builder.cast(power, base.dtype);
    }
    let size = cx.builder.numeric(Pure::Abs, &[Number::real(DType::Int64, count)], DType::Int64);
    let size = cx.builder.cast(size, DType::UInt64);
    let power = cx.builder.numeric(Pure::IntegerPower, &[base, size], base.dtype);
    let is_negative = cx.builder.compare(CompareOp::Lt, count, Word::ZERO);
    if is_negative.bits() == Some(0) {
        return power;
    } else if raises {
        refuse_zero_base(cx, power, is_negative);
    }
    let (one, divide) = (Number::constant(base.dtype, 1), Pure::Arithmetic(Arithmetic::Divide));
    let inverse = cx.builder.numeric(divide, &[one, power], base.dtype);
    cx.builder.numeric(
        Pure::Select,
        &[Number::real(DType::Bool, is_negative), inverse, power],
        base.dtype,
    )
}

fn general_power(
    cx: &mut Context,
    base: Number,
    exponent: Number,
    raises: bool,
) -> Result<Operand> {
    let exponent = cx.builder.cast(exponent, base.dtype);
    if raises {
        let real = Number::real(part_dtype(base.dtype), exponent.real);
        let is_negative = cx.builder.compare_with(CompareOp::Lt, real, 0);
        refuse_zero_base(cx, base, is_negative);
    }
    if base.imaginary.is_some() {
        return Ok(in_double_precision(cx, Pure::ComplexPower, &[base, exponent]));
    }
    Ok(cx.builder.numeric(Pure::Math(MathFn::Pow), &[base, exponent], base.dtype).into())
}
