//! `/`, `//`, `%` and `divmod` on C numbers.
//!
//! Where the processor would trap, on an integer that is divided by zero or whose quotient
//! overflows, this raises, even with `cdivision`.

use hotloop_ir::{CompareOp, DType, Routine, UnaryOp};
use hotloop_lower::Arithmetic;
use hotloop_syntax::ast::Operator;

use super::{
    c_operands, coerce, common, in_width, operand_dtype, require_operation, result_type,
    shared_width,
};
use crate::check::{Context, Result, Steps};
use crate::model::types::Type;
use crate::typed::{Expr, NumberOp, Stmt, StmtKind};

/// Whose rules a division follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Division {
    Python,
    /// Integers round toward zero, and a float may be divided by zero.
    C,
}

/// The operation, with the checks that the operator `op` makes on numbers of this dtype.
fn checked(operation: Arithmetic, op: Operator, dtype: DType, rule: Division) -> NumberOp {
    let scalar = dtype.part();
    let by_zero = match op {
        _ if scalar.is_integer() => Some("integer division or modulo by zero"),
        _ if rule == Division::C => None,
        Operator::Mod => Some("float divmod()"),
        _ => Some("float division"),
    };
    NumberOp::Divide {
        operation,
        by_zero,
        checks_overflow: op != Operator::Mod && scalar.is_signed() && scalar.bytes() >= 4,
    }
}

pub fn division(
    cx: &Context,
    op: Operator,
    left: Expr,
    right: Expr,
    rule: Division,
) -> Result<Expr> {
    let mut sides =
        [left, right].map(|side| if op == Operator::Div { side } else { cx.hardened(side) });
    if let Some(other) = sides.iter().rfind(|side| !side.ty.is_number()) {
        return Err(cx.mismatch(&other.ty, &Type::DOUBLE));
    }
    let has_float = sides.iter().any(|side| matches!(side.ty, Type::Float(_)));
    let ty = match result_type(op, &sides[0].ty, &sides[1].ty) {
        ty if op == Operator::Div && rule == Division::Python && !has_float => {
            ty.widest(&Type::DOUBLE)
        }
        ty => ty,
    };
    if rule == Division::Python && sides[1].constant().is_none() {
        sides = sides.map(|side| cx.stored(side));
    }
    let (mut steps, mut warning) = (Steps::default(), None);
    if cx.directives.cdivision_warnings && op != Operator::Div && ty.is_real() {
        sides.iter_mut().for_each(|side| steps.pin(side));
        warning = Some(warn_of_signs(cx, sides.clone())?);
    }
    // Cython calls a function for these, and writes any other as C's operator.
    let is_call = match ty {
        Type::Float(_) => op == Operator::Mod,
        _ => ty.is_signed() && rule == Division::Python,
    };
    // With a positive literal divisor, 32 bits give that function's result sooner.
    let is_positive = sides[1].as_literal().and_then(|it| it.as_integer()).is_some_and(|it| it > 0);
    let [a, b] = sides.each_ref().map(|side| operand_dtype(side, &ty));
    let stays_narrow =
        ty.is_integer() && is_positive && matches!(common(a, b), DType::Int32 | DType::UInt32);
    let own = ty.dtype().unwrap_or(a);
    let width = shared_width(&sides.each_ref(), &ty).filter(|_| !is_call);
    let (operands, dtype) = if is_call && !stays_narrow {
        (sides.map(|side| cx.convert(side, &ty, own)), own)
    } else {
        // A true division casts each operand that has another type, but for a literal.
        let casts =
            |side: &Expr| !is_call && op == Operator::Div && side.ty != ty && !side.is_literal();
        let [left, right] =
            sides.map(|side| if casts(&side) { cx.convert(side, &ty, own) } else { side });
        c_operands(cx, left, right, &ty)
    };
    let operation = match op {
        Operator::Mod if is_call && rule == Division::Python => Arithmetic::Modulo,
        Operator::Mod => Arithmetic::Remainder,
        Operator::FloorDiv if is_call || !ty.is_real() => Arithmetic::FloorDivide,
        _ => Arithmetic::Divide,
    };
    require_operation(cx, operation, op, &ty)?;
    let mut result = cx.compute(checked(operation, op, dtype, rule), ty.clone(), dtype, operands);
    if op == Operator::FloorDiv && !ty.is_integer() {
        result = cx.compute(NumberOp::Unary(UnaryOp::Floor), ty.clone(), dtype, [result]);
        result = cx.convert(result, &ty, DType::Float64);
    } else if is_call {
        result = cx.stored(result);
    }
    if let Some(warning) = warning {
        steps.pin(&mut result);
        steps.push(cx.block(vec![warning]));
    }
    Ok(in_width(cx, result, width).after(steps.0))
}

/// The warning of the directive `cdivision_warnings`.
fn warn_of_signs(cx: &Context, sides: [Expr; 2]) -> Result<Stmt> {
    let are_negative = sides.map(|side| {
        let number = cx.convert(side, &Type::DOUBLE, DType::Float64);
        cx.test(CompareOp::Lt, [number, cx.constant(Type::DOUBLE, 0)])
    });
    let arguments = [
        cx.builtin("RuntimeWarning"),
        cx.c_string("division with oppositely signed operands, C and Python semantics differ"),
        cx.c_string(cx.sources.name(cx.span.source)),
        cx.constant(Type::INT, cx.sources.line_number(cx.span) as i64),
        cx.c_string(&cx.declarations[cx.function.scope].name),
        cx.null(),
    ];
    let warn = cx.with_gil(|cx| Ok(cx.perform(Routine::PyErrWarnExplicit, arguments)))?;
    Ok(cx
        .when(cx.test(CompareOp::Ne, are_negative), vec![cx.statement(StmtKind::Rare(vec![warn]))]))
}

/// `divmod` of two real C numbers, which follows Python's rules whatever the directives say.
pub fn divmod(cx: &Context, left: Expr, right: Expr) -> Result<Expr> {
    let ty = match (&left.ty, &right.ty) {
        (Type::Float(_), _) | (_, Type::Float(_)) => Type::DOUBLE,
        (a, b) => if a.rank() >= b.rank() { a } else { b }.clone(),
    };
    let (mut steps, dtype) = (Steps::default(), ty.dtype().unwrap_or(operand_dtype(&left, &ty)));
    let operands = [left, right].map(|side| steps.bind(cx.convert(side, &ty, dtype)));
    let ops = [
        checked(Arithmetic::FloorDivide, Operator::FloorDiv, dtype, Division::Python),
        NumberOp::Arithmetic(Arithmetic::Modulo),
    ];
    let parts = cx.tuple(ops.map(|op| cx.apply(op, ty.clone(), operands.clone())).into());
    Ok(coerce(cx, parts, &Type::Tuple([ty.clone(), ty].into()))?.after(steps.0))
}
