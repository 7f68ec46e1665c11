//! Arithmetic on the Python integers whose [bounds](crate::typed::bounds) show that they need no
//! object.

use hotloop_ir::{CompareOp, DType, ErrorKind, Scalar};
use hotloop_lower::Arithmetic;
use hotloop_syntax::ast::Operator;

use super::{number_as, plain_operation};
use crate::check::{Context, Nodes, Result};
use crate::model::symbols::Value as Literal;
use crate::model::types::{Integer, Type};
use crate::typed::{Bounds, Expr, NumberOp, Repr, Test};

/// How an operator is computed without objects.
pub struct Plan {
    op: NumberOp,
    dtype: DType,
    result: Bounds,
}

impl Expr {
    /// The bounds of the Python integer that it is or would be boxed as, if that needs no object.
    pub fn bounds(&self) -> Option<Bounds> {
        let of = |dtype: DType| Bounds::from(dtype.part().range());
        let bounds = match (self.repr, self.as_literal()) {
            (Repr::Unboxed(bounds), _) => bounds,
            (_, Some(&Literal::Int(number))) => (number, number).into(),
            _ if self.ty == Type::BINT => (0, 1).into(),
            _ if matches!(self.ty, Type::Int(integer) if integer.is_truth()) => return None,
            _ if !self.ty.is_integer() || self.ty == Type::Int(Integer::Ucs4) => return None,
            // A sum of `int`s is a `long` to Cython, but its value is still an `int`'s.
            (Repr::Promoted(dtype), _)
                if !dtype.part().is_float() && of(dtype).is_within(of(self.ty.dtype()?)) =>
            {
                of(dtype)
            }
            _ => of(self.ty.dtype()?),
        };
        bounds.dtype().map(|_| bounds)
    }
}

/// The bounds of both, if one is a Python integer and neither needs an object.
pub fn unboxed_pair(a: &Expr, b: &Expr) -> Option<[Bounds; 2]> {
    if a.ty.is_object() || b.ty.is_object() { Some([a.bounds()?, b.bounds()?]) } else { None }
}

/// A Python integer that needs no object as a C number, and any other value as it is.
pub fn in_c(cx: &Nodes, value: Expr) -> Expr {
    match (value.as_literal(), value.repr) {
        (Some(literal @ Literal::Int(_)), _) => cx.literal(literal.clone()),
        (_, Repr::Unboxed(bounds)) if bounds.dtype() == Some(DType::Int64) => {
            cx.retype(value, &Type::SSIZE_T)
        }
        (_, Repr::Unboxed(_)) => cx.retype(value, &Type::SIZE_T),
        _ => value,
    }
}

pub fn in_c_without_gil(cx: &Context, value: Expr) -> Expr {
    if cx.has_gil() { value } else { in_c(cx, value) }
}

/// A value that has [bounds](Expr::bounds), as a C integer of this 64-bit dtype or of its own.
pub fn widened(cx: &Nodes, value: Expr, dtype: Option<DType>) -> Expr {
    let dtype = dtype.or_else(|| value.bounds()?.dtype()).unwrap_or(DType::Int64);
    let number = match value.ty {
        Type::BINT => cx.convert(value, &Type::BINT, DType::Bool),
        _ => cx.stored(in_c(cx, value)),
    };
    cx.convert(number, if dtype == DType::Int64 { &Type::SSIZE_T } else { &Type::SIZE_T }, dtype)
}

/// A C integer that lies within `bounds`, as a Python one. A 64-bit dtype must hold them.
pub fn unboxed(cx: &Nodes, number: Expr, bounds: Bounds) -> Expr {
    let number = widened(cx, number, bounds.dtype());
    Expr { repr: Repr::Unboxed(bounds), ..cx.retype(number, &Type::BIG_INTEGER) }
}

/// `None` if the operator needs objects.
pub fn plan_unboxed(
    op: Operator,
    left: &Expr,
    right: &Expr,
    wanted: Option<&Type>,
) -> Option<Plan> {
    let [a, b] = unboxed_pair(left, right)?;
    let (result, shared) =
        (a.after(op, b)?, Bounds::from((a.least.min(b.least), a.most.max(b.most))).dtype());
    // A result that is too large for 64 bits would also fail to become a signed C integer.
    if result.dtype().is_none()
        && matches!(op, Operator::Add | Operator::Sub | Operator::Mult)
        && shared == Some(DType::Int64)
        && matches!(wanted, Some(ty @ Type::Int(own)) if own.scalar().is_signed() && *ty != Type::BINT)
    {
        return Some(Plan {
            op: NumberOp::Checked(plain_operation(op)?),
            dtype: DType::Int64,
            result: Scalar::I64.range().into(),
        });
    }
    let divide = |operation, message| NumberOp::Divide {
        operation,
        by_zero: Some(message),
        checks_overflow: false,
    };
    let (op, dtype) = match (op, plain_operation(op), result.dtype()?) {
        (Operator::RShift, ..) => (NumberOp::Arithmetic(Arithmetic::ShiftRight), a.dtype()?),
        (_, Some(operation), dtype) => (NumberOp::Arithmetic(operation), dtype),
        (Operator::Mod, ..) => (divide(Arithmetic::Modulo, "integer modulo by zero"), shared?),
        _ => (divide(Arithmetic::FloorDivide, "integer division or modulo by zero"), shared?),
    };
    Some(Plan { op, dtype, result })
}

pub fn unboxed_arithmetic(
    cx: &Nodes,
    Plan { op, dtype, result }: Plan,
    left: Expr,
    right: Expr,
) -> Expr {
    let operands = [left, right].map(|side| widened(cx, side, Some(dtype)));
    unboxed(cx, cx.apply(op, operands[0].ty.clone(), operands), result)
}

/// The first if `wins`, which says that it is the lesser or the greater. `None` if that needs
/// objects.
pub fn unboxed_extreme(cx: &Nodes, wins: &Expr, is_least: bool, sides: &[Expr; 2]) -> Option<Expr> {
    let ([a, b], pick) =
        (unboxed_pair(&sides[0], &sides[1])?, if is_least { i128::min } else { i128::max });
    let bounds = Bounds::from((pick(a.least, b.least), pick(a.most, b.most)));
    let [x, y] = sides.clone().map(|side| widened(cx, side, Some(DType::Int64)));
    bounds.dtype().map(|_| {
        unboxed(cx, cx.apply(NumberOp::Select, Type::SSIZE_T, [wins.clone(), x, y]), bounds)
    })
}

/// Converts to the C number `to`. It fails as the object would if it does not fit.
pub fn unboxed_as(cx: &Context, value: Expr, bounds: Bounds, to: &Type) -> Result<Expr> {
    let mut number = in_c(cx, value);
    if let Some(scalar) = to.scalar().filter(|_| to.is_integer()) {
        let ((least, most), name) = (scalar.range(), cx.declarations.type_name(to));
        let too_large = format!("value too large to convert to {name}");
        if bounds.least < least {
            let message = if least == 0 {
                format!("can't convert negative value to {name}")
            } else {
                too_large.clone()
            };
            let is_less = Test::Compares(CompareOp::Lt, least as i64);
            number = cx.check(number, is_less, ErrorKind::Overflow, message);
        }
        if bounds.most > most {
            let is_more = Test::Compares(CompareOp::Gt, most as i64);
            number = cx.check(number, is_more, ErrorKind::Overflow, too_large);
        }
    }
    number_as(cx, number, to)
}
