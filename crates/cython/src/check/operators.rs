//! Operators whose operands are checked together, or only if they can run.

use hotloop_syntax::ast::{self, BoolOp, CmpOp, Constant, ExprKind, Operator};

use super::iterables::{is_stepped_slice, loop_source};
use super::members::named_type;
use super::rules::{after_steps, built, cast, choose, coerce, compare, search, truth_of};
use super::{ExprChecker, Locals, Nodes, Result, Steps};
use crate::model::constants;
use crate::model::symbols::{Symbol, Value as Literal};
use crate::model::types::Type;
use crate::typed::Expr;

/// The value of an expression such as `1U << 40`, if Cython folds it to a Python `int`. It
/// keeps a C type only if a literal ends in `LL`, or both end in `U`.
pub fn fold_with_suffix(
    cx: &Nodes,
    left: &ast::Expr,
    op: Operator,
    right: &ast::Expr,
) -> Option<Expr> {
    let literal = |side: &ast::Expr| match side.kind {
        ExprKind::Constant(Constant::Int(value)) => Some((Literal::Int(value), false)),
        ExprKind::CInteger { value, unsigned, longness: ..2 } => {
            Some((Literal::Int(value.into()), unsigned))
        }
        _ => None,
    };
    let ((a, is_a_unsigned), (b, is_b_unsigned)) = (literal(left)?, literal(right)?);
    let folded = cx.written(constants::binary(op, &a, &b)?);
    (folded.ty.is_object() && !(is_a_unsigned && is_b_unsigned)).then_some(folded)
}

/// The two sides of an operator. `a or b` takes the type of the operator around it, so that
/// each of `a` and `b` is converted straight to that.
pub fn operand_pair(cx: &ExprChecker, left: &ast::Expr, right: &ast::Expr) -> Result<[Expr; 2]> {
    let adapts = |side: &ast::Expr| matches!(side.kind, ExprKind::BoolOp { .. });
    let shared = if (adapts(left) || adapts(right))
        && !cx.is_unevaluated
        && let [Ok(a), Ok(b)] = [cx.type_of(left), cx.type_of(right)]
        && a.is_integer()
        && b.is_integer()
    {
        Some(a.widest(&b).widest(&Type::INT))
    } else {
        None
    };
    let check = |side| cx.expression_for(side, shared.as_ref().filter(|_| adapts(side)));
    Ok([check(left)?, check(right)?])
}

/// `and` or `or`, for the operand that it yields.
pub fn logical(
    cx: &ExprChecker,
    op: BoolOp,
    operands: &[ast::Expr],
    wanted: Option<&Type>,
) -> Result<Expr> {
    let (first, rest) = operands.split_first().ok_or_else(|| cx.error("an operand is missing"))?;
    let (first, mut steps) = (cx.expression(first)?, Steps::default());
    // Each operand that the result can be is converted by itself.
    let converted = |operand: Expr| match wanted {
        Some(&Type::BINT) => cast(cx, operand, &Type::BINT),
        Some(ty)
            if ty.is_number()
                && operand.ty.is_number()
                && ty.is_integer() == operand.ty.is_integer() =>
        {
            coerce(cx, operand, ty)
        }
        _ => Ok(operand),
    };
    if rest.is_empty() {
        return converted(first);
    }
    let first = steps.bind(built(cx, first)?);
    let truth = truth_of(cx, first.clone())?;
    let goes_on = if op == BoolOp::And { truth } else { cx.not(truth) };
    let chosen = choose(cx, goes_on, wanted, || logical(cx, op, rest, wanted), || converted(first));
    after_steps(cx, steps, chosen?)
}

/// A chain of comparisons. With `as_truth` the result is a `bint` even for objects.
pub fn comparison(
    cx: &ExprChecker,
    left: &ast::Expr,
    ops: &[CmpOp],
    others: &[ast::Expr],
    as_truth: bool,
) -> Result<Expr> {
    let ([op], [right]) = (ops, others) else {
        return comparison_chain(cx, cx.expression(left)?, ops, others, as_truth);
    };
    if let Some(holds) = type_comparison(cx, left, *op, right) {
        return Ok(cx.literal(Literal::Bool(holds)));
    }
    if matches!(op, CmpOp::In | CmpOp::NotIn) && is_stepped_slice(cx, right)? {
        let mut steps = Steps::default();
        let item = steps.bind(built(cx, cx.expression(left)?)?);
        let elements = loop_source(cx, right, None, &mut steps)?;
        let found = search(cx, item, elements)?.after(steps.0);
        return Ok(cx.bint(if *op == CmpOp::In { found } else { cx.not(found) }));
    }
    let [left, right] = operand_pair(cx, left, right)?;
    compare(cx, *op, left, right, as_truth)
}

fn comparison_chain(
    cx: &ExprChecker,
    left: Expr,
    ops: &[CmpOp],
    others: &[ast::Expr],
    as_truth: bool,
) -> Result<Expr> {
    let ([op, ops @ ..], [right, others @ ..]) = (ops, others) else { return Ok(left) };
    let (right, mut steps) = (cx.expression(right)?, Steps::default());
    if ops.is_empty() {
        return compare(cx, *op, left, right, as_truth);
    }
    let (left, right) = (steps.bind(left), steps.bind(built(cx, right)?));
    let link = steps.bind(compare(cx, *op, left, right.clone(), as_truth)?);
    let rest = || comparison_chain(cx, right, ops, others, as_truth);
    after_steps(cx, steps, choose(cx, truth_of(cx, link.clone())?, None, rest, || Ok(link))?)
}

/// The answer to `T is U` or `T in F`, where `T` is a fused type.
fn type_comparison(cx: &Locals, left: &ast::Expr, op: CmpOp, right: &ast::Expr) -> Option<bool> {
    let fused = if let Some(Symbol::Type(Type::Fused(id))) = cx.names.symbol(right) {
        Some(*id)
    } else {
        None
    };
    let is_generic = |side| matches!(cx.names.symbol(side), Some(Symbol::Type(ty)) if ty.specialise(&cx.function.specialisation) != *ty);
    if !is_generic(left) && !is_generic(right) && fused.is_none() {
        return None;
    }
    let ty = named_type(cx, left)?;
    let holds = match (op, fused, &right.kind) {
        (CmpOp::In | CmpOp::NotIn, Some(id), _) => {
            cx.declarations[id].members.iter().any(|(_, member)| *member == ty)
        }
        (CmpOp::In | CmpOp::NotIn, _, ExprKind::Tuple(types) | ExprKind::List(types)) => {
            types.iter().any(|one| named_type(cx, one).as_ref() == Some(&ty))
        }
        (CmpOp::Is | CmpOp::IsNot | CmpOp::Eq | CmpOp::NotEq, ..) => named_type(cx, right)? == ty,
        _ => return None,
    };
    Some(holds == matches!(op, CmpOp::Eq | CmpOp::Is | CmpOp::In))
}
