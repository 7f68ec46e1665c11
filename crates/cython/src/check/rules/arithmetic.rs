//! Unary and binary operators: C's on numbers and pointers, and Python's on everything else.

use crate::check::cpp;
use hotloop_ir::{self as ir, DType, Routine};
use hotloop_lower::Arithmetic;
use hotloop_syntax::ast::{Operator, UnaryOp};

use super::{
    Division, coerce, common, division, in_c_without_gil, in_width, number_as, plan_unboxed,
    pointee_in_c, results, shared_width, to_object, to_objects, to_pointer, unboxed_arithmetic,
};
use crate::check::{Context, Nodes, Result, Steps};
use crate::model::constants;
use crate::model::symbols::Value as Literal;
use crate::model::types::{Integer, Type};
use crate::typed::{Coercion, Expr, Kind, MemoryOp, NumberOp, Repr};

/// The routine of an operator on objects, and that of its in-place form.
fn routines(op: Operator) -> [Routine; 2] {
    match op {
        Operator::Add => [Routine::Add, Routine::AddInPlace],
        Operator::Sub => [Routine::Subtract, Routine::SubtractInPlace],
        Operator::Mult => [Routine::Multiply, Routine::MultiplyInPlace],
        Operator::Pow => [Routine::Power, Routine::PowerInPlace],
        Operator::MatMult => {
            [Routine::PyNumberMatrixMultiply, Routine::PyNumberInPlaceMatrixMultiply]
        }
        Operator::Div => [Routine::PyNumberTrueDivide, Routine::PyNumberInPlaceTrueDivide],
        Operator::FloorDiv => [Routine::PyNumberFloorDivide, Routine::PyNumberInPlaceFloorDivide],
        Operator::Mod => [Routine::PyNumberRemainder, Routine::PyNumberInPlaceRemainder],
        Operator::LShift => [Routine::PyNumberLshift, Routine::PyNumberInPlaceLshift],
        Operator::RShift => [Routine::PyNumberRshift, Routine::PyNumberInPlaceRshift],
        Operator::BitOr => [Routine::PyNumberOr, Routine::PyNumberInPlaceOr],
        Operator::BitXor => [Routine::PyNumberXor, Routine::PyNumberInPlaceXor],
        Operator::BitAnd => [Routine::PyNumberAnd, Routine::PyNumberInPlaceAnd],
    }
}

/// The operation behind each operator that is neither a division nor a power.
pub fn plain_operation(op: Operator) -> Option<Arithmetic> {
    Some(match op {
        Operator::Add => Arithmetic::Add,
        Operator::Sub => Arithmetic::Subtract,
        Operator::Mult => Arithmetic::Multiply,
        Operator::LShift => Arithmetic::ShiftLeft,
        Operator::RShift => Arithmetic::ShiftRight,
        Operator::BitAnd => Arithmetic::And,
        Operator::BitOr => Arithmetic::Or,
        Operator::BitXor => Arithmetic::Xor,
        _ => return None,
    })
}

/// The value of a literal number. A truth value keeps its type in some operations, so it is none.
fn foldable(value: &Expr) -> Option<&Literal> {
    value.as_literal().filter(|literal| matches!(literal, Literal::Int(_) | Literal::Float(_)))
}

/// Cython's type for an operator on two C numbers.
pub fn result_type(op: Operator, left: &Type, right: &Type) -> Type {
    match left.widest(right) {
        Type::BINT if matches!(op, Operator::BitAnd | Operator::BitOr | Operator::BitXor) => {
            Type::BINT
        }
        ty => ty.widest(&Type::INT),
    }
}

/// The base or the exponent of a power.
struct Operand {
    ty: Type,
    constant: Option<f64>,
}

/// Cython's type for a power that will be converted to `wanted`. Without `cpow` it holds Python's
/// value: `i ** j` is a `double`, and `x ** y` is a [`Type::SoftComplex`].
fn power_type(
    base: &Operand,
    exponent: &Operand,
    cpow: Option<bool>,
    wanted: Option<&Type>,
) -> Type {
    let ty = result_type(Operator::Pow, &base.ty, &exponent.ty);
    let is_unsigned = |side: &Operand| {
        matches!(side.ty, Type::Int(_) | Type::Int128 { .. }) && !side.ty.is_signed()
    };
    // Unless the directive is set, a power that goes straight to a real C number is C's.
    let is_c = |goes_to: fn(&Type) -> bool| cpow.unwrap_or_else(|| wanted.is_some_and(goes_to));
    // What may be a negative power of an integer needs a `double`, and a `float` gets one too.
    let may_be_negative = match exponent.constant {
        Some(value) => value < 0.0 && (ty.is_integer() || cpow != Some(true)),
        None => !is_unsigned(exponent) && !is_c(Type::is_integer),
    };
    if exponent.ty.is_integer() {
        return if may_be_negative { ty.widest(&Type::DOUBLE) } else { ty };
    }
    let is_whole = exponent.constant.is_some_and(|it| it.fract() == 0.0);
    let is_positive = is_unsigned(base) || base.constant.is_some_and(|value| value >= 0.0);
    let may_be_complex = ty.is_real() && !is_whole && !is_positive && !is_c(Type::is_real);
    if may_be_complex { Type::SoftComplex } else { ty }
}

impl Operand {
    fn of(value: &Expr) -> Self {
        let constant = match (value.as_literal(), value.repr) {
            (Some(Literal::Float(number)), _) => Some(*number),
            (Some(other), _) => other.as_integer().map(|number| number as f64),
            (_, Repr::Suffixed(_)) => value.constant().map(|bits| bits as f64),
            _ => None,
        };
        Self { ty: value.ty.clone(), constant }
    }
}

/// The result of an operator on literals. It is Python's integer if an operand is.
fn folded_literal(cx: &Nodes, result: Literal, operands: &[&Expr]) -> Expr {
    match result {
        Literal::Int(_) if operands.iter().any(|it| it.ty.is_object()) => {
            cx.node(Kind::Literal(result), Type::BIG_INTEGER)
        }
        _ => cx.written(result),
    }
}

/// The dtype that C gives a number, in an operation to which Cython gives the type `ty`. In one on
/// numbers of two words it tells only of their kind and sign.
pub fn operand_dtype(value: &Expr, ty: &Type) -> DType {
    let is_integer_literal = value.is_literal() && value.ty.is_integer() && value.ty != Type::BINT;
    let dtype = match (value.as_literal(), ty) {
        (_, Type::Int128 { is_signed }) => {
            Some(if *is_signed { DType::Int64 } else { DType::UInt64 })
        }
        _ if ty.is_extended() => Some(DType::Float64),
        _ if !ty.is_real() => ty.dtype(),
        (_, Type::Float(_)) if is_integer_literal => Some(DType::Float64),
        (Some(Literal::Int(0..=0x7FFF_FFFF)), _) => Some(DType::Int32),
        _ => value.dtype(),
    };
    dtype.unwrap_or(DType::Int64)
}

pub fn c_operand(cx: &Nodes, value: Expr, ty: &Type) -> Expr {
    let dtype = operand_dtype(&value, ty);
    held_as(cx, value, ty, dtype)
}

/// An operand of an operation of type `ty`, once C has converted it to `dtype`.
fn held_as(cx: &Nodes, value: Expr, ty: &Type, dtype: DType) -> Expr {
    let is_held = ty.is_real() && !ty.is_extended() && value.dtype() == Some(dtype);
    let ty = if is_held { value.ty.clone() } else { ty.clone() };
    cx.convert(value, &ty, dtype)
}

/// Two operands, and the dtype in which C computes with them.
pub fn c_operands(cx: &Nodes, left: Expr, right: Expr, ty: &Type) -> ([Expr; 2], DType) {
    let dtype = common(operand_dtype(&left, ty), operand_dtype(&right, ty));
    let width = shared_width(&[&left, &right], ty);
    ([left, right].map(|side| in_width(cx, held_as(cx, side, ty, dtype), width)), dtype)
}

/// Any but `not`.
pub fn unary(cx: &Context, op: UnaryOp, operand: Expr) -> Result<Expr> {
    if let Some(result) = cpp::unary(cx, op, &operand)? {
        return Ok(result);
    }
    // Cython leaves `~5` to C, where it is an `int`. The literal `-6` would be a `long`.
    if (op != UnaryOp::Invert || operand.ty.is_object())
        && let Some(folded) = foldable(&operand).and_then(|it| constants::unary(op, it))
    {
        return Ok(folded_literal(cx, folded, &[&operand]));
    }
    if !operand.ty.is_number() {
        let routine = match op {
            UnaryOp::USub => Routine::PyNumberNegative,
            UnaryOp::Invert => Routine::PyNumberInvert,
            _ => Routine::PyNumberPositive,
        };
        let ty = if operand.ty.is_any_integer() { Type::BIG_INTEGER } else { Type::OBJECT };
        return Ok(cx.apply(routine, ty, [to_object(cx, operand)?]));
    }
    let ty = operand.ty.widest(&Type::INT);
    let own = operand_dtype(&operand, &ty);
    let (dtype, width) = (common(own, own), shared_width(&[&operand], &ty));
    let number = cx.convert(operand, &ty, dtype);
    let result = match op {
        UnaryOp::USub => cx.compute(NumberOp::Negate, ty, dtype, [number]),
        UnaryOp::Invert if ty.is_integer() && !dtype.part().is_float() => {
            cx.compute(NumberOp::Unary(ir::UnaryOp::Not), ty, dtype, [number])
        }
        UnaryOp::Invert => return Err(cx.error("`~` needs an integer")),
        _ => number,
    };
    Ok(in_width(cx, result, width))
}

/// `wanted` is the type that the result will be converted to, which some operators heed.
pub fn binary(
    cx: &Context,
    op: Operator,
    left: Expr,
    right: Expr,
    in_place: bool,
    wanted: Option<&Type>,
) -> Result<Expr> {
    if let Some(result) = cpp::binary(cx, op, &left, &right)? {
        return Ok(result);
    }
    let are_integers = left.ty.is_integer() && right.ty.is_integer();
    // Cython never makes `/=` on C integers a true division.
    let is_classic = in_place || cx.directives.has_classic_division();
    let op =
        if op == Operator::Div && is_classic && are_integers { Operator::FloorDiv } else { op };
    if let (Some(a), Some(b)) = (foldable(&left), foldable(&right))
        && !(op == Operator::Div && are_integers && cx.directives.cdivision)
    {
        match constants::binary(op, a, b) {
            Some(folded) => return Ok(folded_literal(cx, folded, &[&left, &right])),
            // It is too large to fold.
            None if are_integers && matches!(op, Operator::LShift | Operator::Pow) => {
                return Ok(Expr {
                    ty: Type::BIG_INTEGER,
                    ..on_objects(cx, op, left, right, false)?
                });
            }
            None => {}
        }
    }
    // Where Cython would need Python, and so refuse, C does the work.
    let [left, right] = [left, right].map(|side| in_c_without_gil(cx, side));
    let is_text = cx.has_gil() && [&left.ty, &right.ty].contains(&&Type::Int(Integer::Ucs4));
    if left.ty.is_number() && right.ty.is_number() && op != Operator::MatMult && !is_text {
        return arithmetic(cx, op, left, right, wanted);
    }
    if let Some(plan) = plan_unboxed(op, &left, &right, wanted) {
        return Ok(unboxed_arithmetic(cx, plan, left, right));
    }
    let is_plain = matches!(op, Operator::Add | Operator::Sub | Operator::Mult | Operator::Div);
    if is_plain
        && matches!(
            (&left.ty, &right.ty),
            (&Type::BIG_INTEGER, Type::Float(_)) | (Type::Float(_), &Type::BIG_INTEGER)
        )
    {
        let (left, right) = (coerce(cx, left, &Type::DOUBLE)?, coerce(cx, right, &Type::DOUBLE)?);
        return match op {
            Operator::Div => division(cx, op, left, right, Division::Python),
            _ => arithmetic(cx, op, left, right, wanted),
        };
    }
    match (op, left.is_address(), right.is_address()) {
        (Operator::Add | Operator::Sub, true, false)
            if in_place || right.ty.is_any_integer() || !left.ty.decayed().is_string() =>
        {
            displaced(cx, left, right, op == Operator::Sub)
        }
        (Operator::Add, false, true) if left.ty.is_any_integer() => {
            let mut steps = Steps::default();
            let count = steps.bind(left);
            Ok(displaced(cx, right, count, false)?.after(steps.0))
        }
        (Operator::Sub, true, true) => distance(cx, left, right),
        _ => on_objects(cx, op, left, right, in_place),
    }
}

fn on_objects(cx: &Context, op: Operator, left: Expr, right: Expr, in_place: bool) -> Result<Expr> {
    let ty = match left.as_literal() {
        Some(Literal::Str(_)) if op == Operator::Mod => Type::STR,
        _ => results::of_operator(op, &left.ty, &right.ty),
    };
    Ok(cx.apply(routines(op)[usize::from(in_place)], ty, to_objects(cx, [left, right])?))
}

/// The size of what a pointer points to. As in GNU C, that of `void` is one.
fn stride_of(cx: &Context, pointer: &Expr) -> Result<i64> {
    pointee_in_c(cx, pointer)?
        .as_ref()
        .or(pointer.ty.pointee())
        .filter(|target| **target != Type::Void)
        .map_or(Ok(1), |target| cx.size_of(target).map(i64::from))
}

/// A pointer plus, or minus, a number of elements.
pub fn displaced(cx: &Context, pointer: Expr, count: Expr, backward: bool) -> Result<Expr> {
    let (ty, stride) = (pointer.ty.decayed(), stride_of(cx, &pointer)?);
    let count = coerce(cx, count, &Type::SSIZE_T)?;
    let element = MemoryOp::Element(if backward { -stride } else { stride });
    let repr = if pointer.is_run() { Repr::Plain } else { pointer.repr };
    Ok(Expr { repr, ..cx.apply(element, ty, [to_pointer(cx, pointer)?, count]) })
}

fn distance(cx: &Context, left: Expr, right: Expr) -> Result<Expr> {
    let stride = cx.index(stride_of(cx, &left)?);
    let ends = [to_pointer(cx, left)?, to_pointer(cx, right)?]
        .map(|end| cx.apply(Coercion::Convert, Type::SSIZE_T, [end]));
    let count =
        cx.on_indices(Arithmetic::Divide, [cx.on_indices(Arithmetic::Subtract, ends), stride]);
    Ok(Expr { ty: Type::Int(Integer::PtrdiffT), ..count })
}

fn arithmetic(
    cx: &Context,
    op: Operator,
    left: Expr,
    right: Expr,
    wanted: Option<&Type>,
) -> Result<Expr> {
    let Some(operation) = plain_operation(op) else {
        if op == Operator::Pow {
            return power(cx, left, right, wanted);
        }
        let rule = if cx.directives.cdivision { Division::C } else { Division::Python };
        return division(cx, op, left, right, rule);
    };
    let ty = result_type(op, &left.ty, &right.ty);
    // A header may give a float for what is declared as an integer.
    let has_float =
        [&left, &right].iter().any(|it| it.dtype().is_some_and(|it| it.part().is_float()));
    require_operation(
        cx,
        operation,
        op,
        if has_float && ty.is_integer() { &Type::DOUBLE } else { &ty },
    )?;
    let can_overflow =
        matches!(op, Operator::Add | Operator::Sub | Operator::Mult | Operator::LShift);
    Ok(if cx.directives.overflowcheck && ty.is_integer() && can_overflow {
        let operands = [number_as(cx, left, &ty)?, number_as(cx, right, &ty)?];
        cx.apply(NumberOp::Checked(operation), ty, operands)
    } else if matches!(op, Operator::LShift | Operator::RShift) {
        let own = operand_dtype(&left, &ty);
        let (dtype, width) = (common(own, own), shared_width(&[&left], &ty));
        let operands = [left, right].map(|side| held_as(cx, side, &ty, dtype));
        in_width(cx, cx.compute(NumberOp::Shift(operation), ty, dtype, operands), width)
    } else {
        let width = shared_width(&[&left, &right], &ty);
        let (operands, dtype) = c_operands(cx, left, right, &ty);
        in_width(cx, cx.compute(NumberOp::Arithmetic(operation), ty, dtype, operands), width)
    })
}

/// Fails unless numbers of type `ty` have the operation, which is written `op`.
pub fn require_operation(
    cx: &Context,
    operation: Arithmetic,
    op: Operator,
    ty: &Type,
) -> Result<()> {
    use Arithmetic::*;
    let is_defined = match operation {
        Add | Subtract | Multiply | Divide => true,
        Remainder | FloorDivide | Modulo | Power => ty.is_real(),
        ShiftLeft | ShiftRight | And | Or | Xor => ty.is_integer(),
    };
    if is_defined {
        return Ok(());
    }
    let name = cx.declarations.type_name(ty);
    Err(cx.error(format!("`{}` is not defined for `{name}`", op.symbol())))
}

fn power(cx: &Context, base: Expr, exponent: Expr, wanted: Option<&Type>) -> Result<Expr> {
    let known = Operand::of(&exponent);
    let ty = power_type(&Operand::of(&base), &known, cx.directives.cpow, wanted);
    let multiplies =
        known.constant == Some(2.0) || matches!(ty, Type::Complex(_)) && exponent.ty.is_integer();
    let (op, exponent_type) = match multiplies {
        _ if ty.is_integer() => (NumberOp::IntegerPower, &ty),
        true if !ty.is_extended() => (NumberOp::IntegerPower, &Type::LONG),
        _ => (NumberOp::Power, &ty),
    };
    let operands = [number_as(cx, base, &ty)?, number_as(cx, exponent, exponent_type)?];
    Ok(cx.apply(op, ty, operands))
}
