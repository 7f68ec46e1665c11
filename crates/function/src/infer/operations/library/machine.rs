//! The intrinsics that reach single instructions of the IR, and raw memory. The code that hotloop
//! writes for a user's `@intrinsic` is made of them. `hotloop/_prelude/intrinsics.py` documents
//! each.

use hotloop_ir::{AtomicOp, BinaryOp, DType, DTypeKind, Scalar, UnaryOp};

use crate::infer::context::Context;
use crate::infer::effects::note_write;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::convert::convert;
use crate::typed::{Op, Operand, Origin, Pure};
use crate::{ArrayType, Element, Layout, Type};

/// `None` if there is no such intrinsic here.
pub fn machine_intrinsic(
    cx: &mut Context,
    name: &str,
    given: &[Operand],
) -> Result<Option<Operand>> {
    Ok(Some(match (name, given) {
        ("operation", [op, first, rest @ ..]) if let Some(op) = op.constant_text() => {
            operation(cx, &op, first, rest)?
        }
        ("mul_high" | "leading_zeros", [first, rest @ ..]) => operation(cx, name, first, rest)?,
        ("fma", [first, _, _]) => {
            let operands = convert_all(cx, given, &first.ty)?;
            cx.builder.pure(Pure::Fma, operands, first.ty.clone())
        }
        ("atomic", [op, cell, values @ ..]) if let Some(op) = op.constant_text() => {
            atomic(cx, &op, cell, values)?
        }
        ("prefetch", [array]) if matches!(array.ty, Type::Array(_)) => {
            cx.op(Op::Prefetch, [array.clone()], Type::None)
        }
        ("at_address", [address]) => {
            let address = convert(cx, address.clone(), &Type::UINT)?;
            let ty = Type::Array(ArrayType::new(Element::Number(DType::UInt8), 0, Layout::C));
            let view = cx.op(Op::AtAddress, [address], ty);
            Operand { is_stable: true, origin: Origin::Unknown, ..view }
        }
        _ => return Ok(None),
    }))
}

/// The IR's type for a real number. The IR has no arithmetic on short floats.
fn scalar_of(ty: &Type) -> Option<Scalar> {
    let is_real = |dtype: &DType| match dtype.kind() {
        DTypeKind::Complex => false,
        DTypeKind::Float => dtype.bytes() > 2,
        _ => true,
    };
    ty.dtype().filter(is_real).map(DType::part)
}

fn convert_all(cx: &mut Context, values: &[Operand], ty: &Type) -> Result<Vec<Operand>> {
    values.iter().map(|value| convert(cx, value.clone(), ty)).collect()
}

fn operation(cx: &mut Context, name: &str, first: &Operand, rest: &[Operand]) -> Result<Operand> {
    let op = scalar_of(&first.ty).and_then(|scalar| match rest {
        [] => UnaryOp::from_name(name).filter(|op| op.accepts(scalar)).map(Pure::Unary),
        [_] => BinaryOp::from_name(name).filter(|op| op.accepts(scalar)).map(Pure::Binary),
        _ => None,
    });
    let Some(op) = op else { refuse!(cx, "hotloop has no instruction {name} on {}", first.ty) };
    let operands = [vec![first.clone()], convert_all(cx, rest, &first.ty)?].concat();
    Ok(cx.builder.pure(op, operands, first.ty.clone()))
}

fn atomic(cx: &mut Context, name: &str, cell: &Operand, values: &[Operand]) -> Result<Operand> {
    let ty = match &cell.ty {
        Type::Array(ArrayType { element: Element::Number(dtype), .. }) => Type::Number(*dtype),
        other => refuse!(cx, "expected an array of numbers, not {other}"),
    };
    let fits = |op: &AtomicOp| {
        op.arity() == values.len() && scalar_of(&ty).is_some_and(|scalar| op.accepts(scalar))
    };
    let Some(op) = AtomicOp::from_name(name).filter(fits) else {
        refuse!(cx, "hotloop has no atomic {name} on {ty}");
    };
    note_write(cx, cell.origin);
    let operands = [vec![cell.clone()], convert_all(cx, values, &ty)?].concat();
    Ok(cx.op(Op::Atomic(op), operands, ty))
}
