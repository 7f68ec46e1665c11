//! Comparisons, `in`, and the choice between two values.

use crate::check::cpp;
use crate::model::relations::spanning_type;
use hotloop_ir::{CompareOp, ErrorKind, Routine, Scalar};
use hotloop_syntax::ast::{BoolOp, CmpOp};

use super::{
    Iteration, after_steps, built, c_operands, character_code, coerce, has_character, in_c,
    in_c_without_gil, iterate, to_object, to_objects, to_pointer, truth_of, unboxed_pair, widened,
};
use crate::check::{Context, Nodes, Result, Steps};
use crate::model::builtins::Builtin;
use crate::model::constants;
use crate::model::symbols::Value as Literal;
use crate::model::types::{Integer, Type};
use crate::typed::{Expr, Kind, NO_ITEMS, NumberOp, Repr, StmtKind, Test};

/// The IR's operator, and the number that `PyObject_RichCompare` knows it by.
fn ordering(op: CmpOp) -> (CompareOp, i64) {
    match op {
        CmpOp::Lt => (CompareOp::Lt, 0),
        CmpOp::LtE => (CompareOp::Le, 1),
        CmpOp::Eq | CmpOp::Is | CmpOp::In => (CompareOp::Eq, 2),
        CmpOp::NotEq | CmpOp::IsNot | CmpOp::NotIn => (CompareOp::Ne, 3),
        CmpOp::Gt => (CompareOp::Gt, 4),
        CmpOp::GtE => (CompareOp::Ge, 5),
    }
}

/// `first and second`, or `first or second`, of conditions. `second` is not checked if it
/// cannot run.
pub fn short_circuit(
    cx: &Nodes,
    op: BoolOp,
    first: Expr,
    second: impl FnOnce() -> Result<Expr>,
) -> Result<Expr> {
    match first.known_truth() {
        Some(holds) if holds == (op == BoolOp::Or) => Ok(first),
        Some(_) if first.constant().is_some() => second(),
        _ => Ok(Expr { kind: Kind::ShortCircuit(op, [first, second()?].into()), ..cx.flag(false) }),
    }
}

/// The value of one branch or the other. A branch that cannot run is not checked.
pub fn choose(
    cx: &Context,
    condition: Expr,
    wanted: Option<&Type>,
    yes: impl FnOnce() -> Result<Expr>,
    no: impl FnOnce() -> Result<Expr>,
) -> Result<Expr> {
    if let Some(holds) = condition.known_truth() {
        let mut steps = Steps::default();
        steps.push(condition);
        return after_steps(cx, steps, if holds { yes()? } else { no()? });
    }
    let sides = [yes()?, no()?].map(|side| in_c_without_gil(cx, side));
    let ty = common_type(cx, &sides[0], &sides[1], wanted);
    conditional(cx, condition, sides, &ty)
}

pub fn conditional(cx: &Context, condition: Expr, [yes, no]: [Expr; 2], ty: &Type) -> Result<Expr> {
    if ty.as_class().is_some() {
        return cpp::choose(cx, condition, [yes, no], ty);
    }
    cx.size_of(ty)?;
    let parts = [condition, coerce(cx, yes, ty)?, coerce(cx, no, ty)?];
    Ok(cx.node(Kind::Conditional(parts.into()), ty.clone()))
}

/// The type of a value that may be either. If `wanted` is a C type, both are converted to it.
pub fn common_type(cx: &Context, a: &Expr, b: &Expr, wanted: Option<&Type>) -> Type {
    let yields_to = |side: &Expr, other: &Expr| match side.as_literal() {
        Some(Literal::None) => matches!(other.ty, Type::Object { .. } | Type::View(_)),
        Some(Literal::Null) => other.is_address(),
        _ => false,
    };
    let are_numbers = a.ty.is_number() && b.ty.is_number();
    let is_uniform = a.ty == b.ty
        && ![a, b].iter().any(|side| matches!(side.repr, Repr::Promoted(_) | Repr::BitField(_)));
    let own = match spanning_type(cx.declarations, &a.ty, &b.ty) {
        _ if yields_to(a, b) => b.ty.decayed(),
        _ if yields_to(b, a) => a.ty.decayed(),
        Type::Object { .. } if are_numbers && !cx.has_gil() => a.ty.widest(&b.ty),
        ty => ty.decayed(),
    };
    match wanted {
        Some(ty) if are_numbers && ty.is_number() => {
            // An integer literal takes the type that is wanted.
            let [a, b] = [a, b].map(|side| match side.as_literal() {
                Some(Literal::Int(_)) => ty,
                _ => &side.ty,
            });
            if ty.is_real() { a.widest(b) } else { ty.clone() }
        }
        Some(ty) if !are_numbers || ty.is_object() && !is_uniform => ty.clone(),
        _ => own,
    }
}

/// With `as_truth` the result is a `bint` even for objects.
pub fn compare(cx: &Context, op: CmpOp, left: Expr, right: Expr, as_truth: bool) -> Result<Expr> {
    if let Some(result) = cpp::compare(cx, op, &left, &right)? {
        return Ok(result);
    }
    let (order, code) = ordering(op);
    if matches!(op, CmpOp::In | CmpOp::NotIn) {
        let found = contains(cx, left, right)?;
        return Ok(cx.bint(if op == CmpOp::In { found } else { cx.not(found) }));
    }
    if let (Some(a), Some(b)) = (left.as_literal(), right.as_literal())
        && let Some(holds) = constants::compare(op, a, b)
    {
        return Ok(cx.literal(Literal::Bool(holds)));
    }
    let codes = (character_code(cx, &left, &right.ty), character_code(cx, &right, &left.ty));
    let (left, right) = (codes.0.unwrap_or(left), codes.1.unwrap_or(right));
    let is_identity = matches!(op, CmpOp::Is | CmpOp::IsNot);
    // A Python integer compares exactly, which with a `double` takes one that holds it.
    let is_exact = |integer: &Expr, other: &Expr| {
        matches!(other.ty, Type::Float(_))
            && matches!(integer.as_literal(), Some(&Literal::Int(number)) if number as f64 as i128 == number)
    };
    // Python's comparison gives an object, with which any further arithmetic is Python's.
    let gives_object = !as_truth
        && !is_identity
        && cx.has_gil()
        && [&left.ty, &right.ty].contains(&&Type::BIG_INTEGER);
    let is_c = !cx.has_gil() || is_exact(&left, &right) || is_exact(&right, &left);
    let [left, right] = [left, right].map(|side| if is_c { in_c(cx, side) } else { side });
    let (compare, is_equality) =
        (NumberOp::Compare(order), matches!(order, CompareOp::Eq | CompareOp::Ne));
    let beside_none = if left.is_none() { Some(&right) } else { right.is_none().then_some(&left) };
    let holds = match beside_none {
        _ if left.ty.is_number() && right.ty.is_number() => {
            let [left, right] =
                [left, right].map(|side| if is_equality { side } else { cx.hardened(side) });
            let ty = left.ty.widest(&right.ty);
            if !is_equality && !ty.is_real() {
                return Err(cx.error("complex numbers have no order"));
            }
            cx.test(compare, c_operands(cx, left, right, &ty).0)
        }
        _ if !is_identity && unboxed_pair(&left, &right).is_some() => {
            cx.test(compare, [left, right].map(|side| widened(cx, side, None)))
        }
        _ if left.is_address() && right.is_address() => {
            cx.test(compare, [to_pointer(cx, left)?, to_pointer(cx, right)?])
        }
        Some(view) if matches!(view.ty, Type::View(_)) && is_equality => {
            cx.test(compare, [view.clone(), cx.null()])
        }
        Some(number) if is_identity && number.ty.is_number() => {
            cx.flag(op == CmpOp::IsNot).after(vec![number.clone()])
        }
        _ if is_identity => cx.test(compare, to_objects(cx, [left, right])?),
        _ => {
            let operands =
                [to_object(cx, left)?, to_object(cx, right)?, cx.constant(Type::INT, code)];
            if !as_truth {
                return Ok(cx.apply(Routine::PyObjectRichCompare, Type::OBJECT, operands));
            }
            cx.test(Routine::Compare, operands)
        }
    };
    if gives_object { to_object(cx, cx.bint(holds)) } else { Ok(cx.bint(holds)) }
}

/// A comparison as a condition.
pub fn compare_as_truth(cx: &Context, op: CmpOp, left: Expr, right: Expr) -> Result<Expr> {
    truth_of(cx, compare(cx, op, left, right, true)?)
}

/// Whether `item`, which can be used again, equals one of these.
pub fn search(cx: &Context, item: Expr, among: Iteration) -> Result<Expr> {
    let stops_early = item.ty.is_object();
    let search = among.repeat(cx, |element| {
        let is_equal = compare_as_truth(cx, CmpOp::Eq, item, element)?;
        Ok(vec![cx.statement(StmtKind::Found(cx.scoped(is_equal)))])
    })?;
    Ok(Expr {
        kind: Kind::Search { body: vec![cx.statement(search)], stops_early },
        ..cx.flag(false)
    })
}

fn contains(cx: &Context, item: Expr, container: Expr) -> Result<Expr> {
    let mut steps = Steps::default();
    let code = |code: i128| cx.literal(Literal::Int(code));
    let (is_integer, item) = (matches!(item.ty, Type::Int(_)), steps.bind(item));
    let candidates: Vec<_> = match &container.kind {
        Kind::Display(items)
            if !item.ty.is_object() || items.iter().all(|one| one.as_literal().is_some()) =>
        {
            items.iter().map(|one| steps.bind(one.clone())).collect()
        }
        _ if (container.is_run() || matches!(container.ty, Type::Array(..)))
            && !item.ty.is_object() =>
        {
            return Ok(search(cx, item, iterate(cx, container, &mut steps)?)?.after(steps.0));
        }
        Kind::Literal(Literal::Str(text)) if is_integer => {
            text.chars().map(|one| code(u32::from(one).into())).collect()
        }
        _ if item.ty == Type::Int(Integer::Ucs4)
            && container.ty == Type::STR
            && container.is_reference() =>
        {
            return Ok(has_character(cx, container, cx.stored(item)).after(steps.0));
        }
        Kind::Literal(Literal::Bytes(bytes)) if is_integer => {
            let scalar =
                item.ty.scalar().filter(|scalar| scalar.bytes() == 1).unwrap_or(Scalar::U8);
            bytes.iter().map(|byte| code(scalar.to_integer((*byte).into()))).collect()
        }
        _ => {
            let container = match container.ty.builtin_class() {
                Some(Builtin::Dict | Builtin::Set) if container.is_reference() => {
                    cx.check(container, Test::IsNone, ErrorKind::Type, NO_ITEMS)
                }
                _ => container,
            };
            return Ok(cx
                .test(Routine::Contains, to_objects(cx, [container, item])?)
                .after(steps.0));
        }
    };
    let item = steps.bind(built(cx, cx.stored(item))?);
    let found = candidates.into_iter().try_fold(cx.flag(false), |found, candidate| {
        short_circuit(cx, BoolOp::Or, found, || {
            compare_as_truth(cx, CmpOp::Eq, item.clone(), candidate)
        })
    })?;
    Ok(found.after(steps.0))
}
