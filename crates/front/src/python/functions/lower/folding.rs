//! Arithmetic on literals alone. CPython does it before Numba sees the function, so it has Python's
//! rules: `2**-53` is a float, and `(1 << 64) - 1` does not wrap on the way.

use crate::python::syntax::ast::{Constant, Expr, ExprKind, Operator, UnaryOp};

#[derive(Clone, Copy)]
enum Folded {
    Int(i128),
    /// An integer beyond `i128`, roughly.
    Huge(f64),
    Float(f64),
}

impl Folded {
    fn float(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Huge(value) | Self::Float(value) => value,
        }
    }
}

/// The value of an expression of literals, unless it would raise.
pub(super) fn fold(expr: &Expr) -> Option<Constant> {
    Some(match value_of(expr)? {
        Folded::Int(value) => Constant::Int(value),
        Folded::Huge(_) => Constant::Int(i128::MAX),
        Folded::Float(value) => Constant::Float(value),
    })
}

fn value_of(expr: &Expr) -> Option<Folded> {
    match &expr.kind {
        ExprKind::Constant(Constant::Int(value)) => Some(Folded::Int(*value)),
        ExprKind::Constant(Constant::Float(value)) => Some(Folded::Float(*value)),
        ExprKind::UnaryOp { op, operand } => match (op, value_of(operand)?) {
            (UnaryOp::USub, Folded::Int(value)) => value.checked_neg().map(Folded::Int),
            (UnaryOp::USub, Folded::Float(value)) => Some(Folded::Float(-value)),
            (UnaryOp::Invert, Folded::Int(value)) => Some(Folded::Int(!value)),
            (UnaryOp::UAdd, value) => Some(value),
            _ => None,
        },
        // A long chain leans left, and its right operand usually settles the matter at once.
        ExprKind::BinOp { left, op, right } => {
            let right = value_of(right)?;
            binary(*op, value_of(left)?, right)
        }
        _ => None,
    }
}

fn binary(op: Operator, left: Folded, right: Folded) -> Option<Folded> {
    let (x, y) = (left.float(), right.float());
    let rough = match op {
        Operator::Add => Some(x + y),
        Operator::Sub => Some(x - y),
        Operator::Mult => Some(x * y),
        Operator::Div => Some(x / y),
        Operator::Pow => Some(x.powf(y)),
        _ => None,
    };
    let is_float = matches!((left, right), (Folded::Float(_), _) | (_, Folded::Float(_)));
    if is_float || op == Operator::Div || (op == Operator::Pow && y < 0.0) {
        return rough.filter(|value| value.is_finite()).map(Folded::Float);
    }
    let (Folded::Int(a), Folded::Int(b)) = (left, right) else { return rough.map(Folded::Huge) };
    let exact = match op {
        Operator::Add => a.checked_add(b),
        Operator::Sub => a.checked_sub(b),
        Operator::Mult => a.checked_mul(b),
        Operator::Pow => a.checked_pow(b.try_into().ok()?),
        Operator::LShift if b >= 0 => {
            let factor = binary(Operator::Pow, Folded::Int(2), right)?;
            return binary(Operator::Mult, left, factor);
        }
        Operator::RShift if b >= 0 => Some(a >> b.min(127)),
        Operator::FloorDiv if b > 0 => Some(a.div_euclid(b)),
        Operator::Mod if b > 0 => Some(a.rem_euclid(b)),
        Operator::BitAnd => Some(a & b),
        Operator::BitOr => Some(a | b),
        Operator::BitXor => Some(a ^ b),
        _ => None,
    };
    exact.map(Folded::Int).or(rough.map(Folded::Huge))
}
