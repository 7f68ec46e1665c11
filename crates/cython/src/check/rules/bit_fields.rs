//! Arithmetic on bit fields that are wider than an `int`.
//!
//! gcc gives such a field an integer type of its very width, and computes in that type unless the
//! other operand is wider. We compute in 64 bits, and wrap the operands and the result.
//!
//! ```text
//! unsigned long a : 40          s.a * 2 is (s.a * 2) % 2**40, and s.a * 2L is a long
//! ```

use hotloop_ir::{BinaryOp, DType};

use super::operand_dtype;
use crate::check::Nodes;
use crate::model::types::Type;
use crate::typed::{Expr, NumberOp, Repr, Width};

/// The width in which C computes with these operands of an operation of type `ty`, if it is that
/// of a bit field.
pub fn shared_width(operands: &[&Expr], ty: &Type) -> Option<Width> {
    let mut widest = None;
    for operand in operands {
        match (operand.repr, operand_dtype(operand, ty).part()) {
            _ if ty.is_extended() || !ty.is_integer() => return None,
            (Repr::BitField(width), _) => widest = widest.max(Some(width)),
            (_, scalar) if scalar.is_float() || scalar.bytes() > 4 => return None,
            _ => {}
        }
    }
    widest
}

/// An integer after C's conversion to the width, if there is one.
pub fn in_width(cx: &Nodes, value: Expr, width: Option<Width>) -> Expr {
    let Some(width) = width else { return value };
    let (ty, dtype) =
        (value.ty.clone(), if width.is_unsigned { DType::UInt64 } else { DType::Int64 });
    let compute = |op, operands: Vec<_>| cx.compute(op, ty.clone(), dtype, operands);
    let spare = compute(NumberOp::Constant(64 - u64::from(width.bits)), Vec::new());
    let wrapped = [BinaryOp::Shl, BinaryOp::Shr]
        .into_iter()
        .fold(cx.convert(value, &ty, dtype), |number, op| {
            compute(NumberOp::Binary(op), vec![number, spare.clone()])
        });
    Expr { repr: Repr::BitField(width), ..cx.convert(wrapped, &ty, DType::Int64) }
}
