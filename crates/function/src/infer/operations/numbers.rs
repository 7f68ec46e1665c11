//! Operations on scalars, with Numba's rules for their types.

use hotloop_ir::{BinaryOp, CompareOp, DType, DTypeKind, ErrorKind, MathFn};
use hotloop_lower::{Arithmetic, Elementary};
use hotloop_syntax::ast::{Operator, UnaryOp};

use crate::Type;
use crate::formula::{Operation, Real};
use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::branches::select_either;
use crate::infer::operations::convert::{adapt_literals, as_number, convert, truth, unwrapped};
use crate::infer::operations::invoke::call_scalar;
use crate::infer::operations::library::call_library;
use crate::infer::operations::mixed_signs::{divide_mixed_signs, narrow_extreme, operate_exactly};
use crate::infer::operations::operators::compare;
use crate::infer::operations::powers::power;
use crate::infer::operations::text::{compare_texts, is_text};
use crate::infer::operations::times::operate_on_times;
use crate::rules::{
    computable, has_operator, is_integral, part_dtype, scalar_operands, scalar_operator,
    ufunc_float, ufunc_operands, ufunc_operator,
};
use crate::typed::{Number, Operand, Pure, Strength, Word};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rules {
    /// Python's operators and `math`: integers widen to 64 bits, and division by zero may raise.
    Python,
    /// Ufuncs: small types stay small, and nothing raises.
    NumPy,
    /// Operators inside a fused array expression: Python's types, with NumPy's errors.
    Fused,
}

pub fn arithmetic_of(op: Operator) -> Option<Arithmetic> {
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

pub fn operate(
    cx: &mut Context,
    operation: Operation,
    mut operands: Vec<Operand>,
    rules: Rules,
) -> Result<Operand> {
    if let Operation::Call(function) = operation {
        return call_scalar(cx, function, operands.into());
    }
    if operands.iter().any(|operand| matches!(operand.ty, Type::Time(_))) {
        return operate_on_times(cx, operation, operands);
    } else if let (Operation::Compare(op), [a, b]) = (operation, &operands[..])
        && is_text(a)
        && is_text(b)
    {
        return compare_texts(cx, op, a.clone(), b.clone());
    }
    if let Some(exact) = operate_exactly(cx, operation, &mut operands, rules)? {
        return Ok(exact);
    }
    adapt_literals(cx, &mut operands);
    let is_literal = operands.iter().all(Operand::is_literal);
    let numbers = operands.iter().map(|operand| as_number(cx, operand.clone(), "an operand"));
    let numbers = numbers.collect::<Result<Vec<_>>>()?;
    let numbers: Vec<_> =
        numbers.iter().map(|n| cx.builder.cast(*n, computable(n.dtype))).collect();
    let result = match (operation, &numbers[..]) {
        (Operation::Binary(op), [a, b]) => binary_numbers(cx, op, &operands, [*a, *b], rules)?,
        (Operation::Compare(op), [a, b]) => Operand::bool(compare_numbers(cx, op, *a, *b)),
        (Operation::Unary(op), [a]) => unary_number(cx, op, *a, rules)?.into(),
        (Operation::Abs, [a]) if a.dtype == DType::Bool && rules == Rules::Python => {
            cx.builder.cast(*a, DType::Int64).into()
        }
        (Operation::Abs, [a]) => cx.builder.numeric(Pure::Abs, &[*a], part_dtype(a.dtype)).into(),
        (Operation::Cast(dtype), [a]) => {
            return Ok(cx.builder.cast(*a, dtype).into());
        }
        (Operation::Real(function), _) if numbers.len() == function.arity() => {
            return Ok(real_function(cx, function, &numbers, rules)?
                .literal_if(is_literal && rules == Rules::Python));
        }
        _ => refuse!(cx, "this function does not take {} arguments", numbers.len()),
    };
    Ok(result.literal_if(is_literal))
}

fn binary_numbers(
    cx: &mut Context,
    op: Operator,
    operands: &[Operand],
    [a, b]: [Number; 2],
    rules: Rules,
) -> Result<Operand> {
    let dtype = match rules {
        Rules::NumPy => ufunc_operator(op, a.dtype, b.dtype),
        Rules::Fused => scalar_operator(op, a.dtype, b.dtype),
        Rules::Python => operator_dtype(cx, op, operands, [a.dtype, b.dtype]),
    };
    check_divisor(cx, op, b, rules);
    let has_long = operands.iter().any(|operand| {
        operand.dtype() == Some(DType::UInt64) && operand.strength != Strength::Widened
    });
    if matches!(op, Operator::FloorDiv | Operator::Mod) && (dtype == DType::Int64 && has_long) {
        return divide_mixed_signs(cx, op, a, b);
    }
    let mut result = arithmetic_in(cx, op, [a, b], dtype, rules)?;
    if dtype == DType::UInt64 && rules != Rules::NumPy && !has_long {
        result.strength = Strength::Widened;
    }
    Ok(result)
}

/// The dtype in which one of Python's operators computes on two scalars.
fn operator_dtype(cx: &Context, op: Operator, operands: &[Operand], [a, b]: [DType; 2]) -> DType {
    let literal = |operand: &Operand| operand.constant_int().filter(|_| operand.is_literal());
    let is_natural = |operand: &Operand| literal(operand).is_some_and(|value| value >= 0);
    // The prelude's literals are weak, as NumPy's are.
    let keeps_unsigned = cx.is_library()
        && [a, b].contains(&DType::UInt64)
        && operands
            .iter()
            .any(|operand| operand.ty != Type::Number(DType::UInt64) && is_natural(operand));
    match scalar_operator(op, a, b) {
        // Numba's integer would be 0, where Python gives a fraction.
        DType::Int64 if op == Operator::Pow && literal(&operands[1]).is_some_and(|it| it < 0) => {
            DType::Float64
        }
        DType::Int64 if keeps_unsigned && !matches!(op, Operator::LShift | Operator::RShift) => {
            DType::UInt64
        }
        dtype => dtype,
    }
}

/// Whether dividing by zero raises. The prelude follows NumPy, whoever calls it.
pub fn checks_division(cx: &Context, rules: Rules) -> bool {
    rules == Rules::Python && cx.mode().checks_division && !cx.is_library()
}

/// Fails if `op` divides, and the error model has it raise for this divisor.
pub fn check_divisor(cx: &mut Context, op: Operator, divisor: Number, rules: Rules) {
    let message = match (op, is_integral(divisor.dtype)) {
        (Operator::Div, _) | (Operator::FloorDiv, false) => "division by zero",
        (Operator::FloorDiv, true) => "integer division by zero",
        (Operator::Mod, false) => "modulo by zero",
        (Operator::Mod, true) => "integer modulo by zero",
        _ => return,
    };
    if checks_division(cx, rules) {
        let is_zero = cx.builder.is_zero(divisor);
        cx.fail_if(is_zero, ErrorKind::ZeroDivision, message, &[]);
    }
}

fn unary_number(cx: &mut Context, op: UnaryOp, a: Number, rules: Rules) -> Result<Number> {
    let dtype = match (op, a.dtype) {
        (UnaryOp::Invert, DType::Bool) => DType::Bool,
        _ if rules != Rules::NumPy => scalar_operands(a.dtype, a.dtype),
        (_, DType::Bool) => DType::Int8,
        (_, dtype) => dtype,
    };
    // An integer is widened afterwards, so that `~` and `-` of an unsigned one keep to its bits.
    let a = if a.dtype == DType::Bool { cx.builder.cast(a, dtype) } else { a };
    let result = match op {
        UnaryOp::UAdd => a,
        UnaryOp::USub => cx.builder.numeric(Pure::Negate, &[a], a.dtype),
        _ if is_integral(dtype) => cx.builder.numeric(Pure::Invert, &[a], a.dtype),
        _ => refuse!(cx, "~ is not defined for {dtype}"),
    };
    Ok(cx.builder.cast(result, dtype))
}

/// A function of complex numbers, whose result has their common dtype.
pub fn in_double_precision(cx: &mut Context, op: Pure, numbers: &[Number]) -> Operand {
    let dtype = numbers.iter().fold(DType::Complex64, |all, one| all.promote(one.dtype));
    let wide = Vec::from_iter(numbers.iter().map(|it| cx.builder.cast(*it, DType::Complex128)));
    let result = cx.builder.numeric(op, &wide, DType::Complex128);
    cx.builder.cast(result, dtype).into()
}

fn real_function(
    cx: &mut Context,
    function: Real,
    numbers: &[Number],
    rules: Rules,
) -> Result<Operand> {
    if numbers.iter().any(|number| number.imaginary.is_some()) {
        if rules == Rules::Python {
            refuse!(cx, "math takes no complex numbers"; "use cmath or NumPy");
        }
        if let Some(elementary) = Elementary::named(function.name()) {
            return Ok(in_double_precision(cx, Pure::Elementary(elementary), numbers));
        }
        if function == Real::Math(MathFn::Pow) {
            return Ok(in_double_precision(cx, Pure::ComplexPower, numbers));
        }
        let arguments: Vec<_> = numbers.iter().map(|number| Operand::from(*number)).collect();
        return call_library(cx, &format!("complex.{}", function.name()), arguments.into());
    }
    let (first, last) = (numbers[0], numbers[numbers.len() - 1]);
    let rounds = function.rounds();
    if is_integral(first.dtype) && is_integral(last.dtype) {
        let exact = match function {
            _ if rounds && rules == Rules::NumPy => Some(first.into()),
            _ if rounds => Some(unary_number(cx, UnaryOp::UAdd, first, rules)?.into()),
            Real::IsNan | Real::IsInf | Real::IsFinite => {
                Some(Operand::bool(function == Real::IsFinite))
            }
            Real::Math(which @ (MathFn::Fmin | MathFn::Fmax)) => {
                let best = extreme(cx, which == MathFn::Fmax, vec![first.into(), last.into()])?;
                Some(convert(cx, best, &Type::Number(first.dtype.promote(last.dtype)))?)
            }
            Real::Math(MathFn::Fmod)
                if rules == Rules::NumPy && first.dtype.promote(last.dtype) != DType::Bool =>
            {
                let [a, b] =
                    [first, last].map(|n| cx.builder.cast(n, first.dtype.promote(last.dtype)));
                Some(
                    cx.builder
                        .numeric(Pure::Arithmetic(Arithmetic::Remainder), &[a, b], a.dtype)
                        .into(),
                )
            }
            _ => None,
        };
        if let Some(exact) = exact {
            return Ok(exact);
        }
    }
    let dtype = match (function, rules) {
        (Real::Math(MathFn::Ldexp), _) if !is_integral(first.dtype) => first.dtype,
        (_, Rules::NumPy) => ufunc_float(ufunc_operands(first.dtype, last.dtype)),
        _ if is_integral(first.dtype) && is_integral(last.dtype) => DType::Float64,
        // Numba's `math.pow` has a case for an integer exponent, in double precision.
        (Real::Math(MathFn::Pow), _) if last.dtype.part().is_integer() => DType::Float64,
        _ => scalar_operands(first.dtype, last.dtype),
    };
    let mut values: Vec<_> = numbers.iter().map(|number| cx.builder.cast(*number, dtype)).collect();
    let (op, dtype) = match function {
        Real::Math(function) => (Pure::Math(function), dtype),
        Real::Primitive(op) => (Pure::Unary(op), dtype),
        Real::CopySign => (Pure::Binary(BinaryOp::CopySign), dtype),
        Real::IsNan => {
            values.push(values[0]);
            (Pure::Compare(CompareOp::Ne), DType::Bool)
        }
        Real::IsInf => (Pure::CompareWithInfinity(CompareOp::Eq), DType::Bool),
        Real::IsFinite => (Pure::CompareWithInfinity(CompareOp::Lt), DType::Bool),
    };
    let result = cx.builder.numeric(op, &values, dtype);
    Ok(cx
        .builder
        .cast(result, if rounds && rules == Rules::Python { DType::Int64 } else { dtype })
        .into())
}

/// Python's `max` or `min` of several values: a later one wins only if it compares so.
pub fn extreme(cx: &mut Context, is_max: bool, mut items: Vec<Operand>) -> Result<Operand> {
    adapt_literals(cx, &mut items);
    let op = if is_max { CompareOp::Gt } else { CompareOp::Lt };
    let mut items = items.into_iter();
    let Some(mut best) = items.next() else { refuse!(cx, "an empty tuple has no extreme") };
    for item in items {
        let (item, so_far) = (unwrapped(cx, item), unwrapped(cx, best));
        let wins = compare(cx, op, item.clone(), so_far.clone())?;
        let wins = truth(cx, wins)?;
        let winner = select_either(cx, wins, item.clone(), so_far.clone())?;
        best = narrow_extreme(cx, is_max, winner, [&item, &so_far]);
    }
    Ok(best)
}

fn arithmetic_in(
    cx: &mut Context,
    op: Operator,
    [a, b]: [Number; 2],
    dtype: DType,
    rules: Rules,
) -> Result<Operand> {
    let x = cx.builder.cast(a, dtype);
    let arithmetic = match (op, dtype) {
        // Read as signed, the greatest `uint64` would pass for -1.
        (Operator::Pow, DType::Int64) if a.dtype == DType::UInt64 => {
            let result = power(cx, a, b, rules)?;
            return convert(cx, result, &Type::INT);
        }
        (Operator::Pow, _) => return power(cx, x, b, rules),
        (Operator::Add, DType::Bool) => Some(Arithmetic::Or),
        (Operator::Mult, DType::Bool) => Some(Arithmetic::And),
        _ => arithmetic_of(op).filter(|_| has_operator(op, dtype)),
    };
    let Some(arithmetic) = arithmetic else {
        let message = format!("{} is not defined for {} and {}", op.symbol(), a.dtype, b.dtype);
        return Err(cx.error(message).help(match op {
            Operator::BitXor => "a power is written **",
            Operator::BitAnd | Operator::BitOr => {
                "put each comparison in parentheses, as in (a > 0) & (a < 1)"
            }
            _ if dtype.kind() == DTypeKind::Complex => "use .real or abs()",
            _ => "convert it with int()",
        }));
    };
    let y = cx.builder.cast(b, dtype);
    Ok(cx.builder.numeric(Pure::Arithmetic(arithmetic), &[x, y], dtype).into())
}

/// Integers are compared by their true values, whatever their dtypes.
fn compare_numbers(cx: &mut Context, op: CompareOp, a: Number, b: Number) -> Word {
    let operands = match is_integral(a.dtype) && is_integral(b.dtype) {
        true => [a, b],
        false => [a, b].map(|it| cx.builder.cast(it, computable(a.dtype.promote(b.dtype)))),
    };
    cx.builder.numeric(Pure::Compare(op), &operands, DType::Bool).real
}
