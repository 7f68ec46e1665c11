//! What a loop runs over. Some calls and slices need no object.

use hotloop_ir::{ErrorKind, Scalar};
use hotloop_syntax::ast::{self, ExprKind};

use super::inference::infers_single;
use super::members::slice_bound;
use super::rules::{
    Iteration, c_range, call_object, characters, elements, in_c, iterate, iteration_over,
};
use super::{ExprChecker, Result, Steps};
use crate::model::builtins::Builtin;
use crate::model::query::old_dict_iteration;
use crate::model::types::{Integer, Type};
use crate::typed::{Expr, Kind, MemoryOp, NO_ITEMS, Op, Test, Text};
use crate::unit::tables::Slot;

/// `wanted` is the type of the loop's variable, if that is decided.
pub fn loop_source(
    cx: &ExprChecker,
    iterable: &ast::Expr,
    wanted: Option<&Type>,
    steps: &mut Steps,
) -> Result<Iteration> {
    match &iterable.kind {
        ExprKind::Call { func, args, keywords }
            if keywords.is_empty() && !crate::resolve::unpacks(args, keywords) =>
        {
            match (cx.names.builtin(func), &args[..]) {
                (Some("range"), [_] | [_, _] | [_, _, _]) => {
                    return range_source(cx, func, args, wanted, steps);
                }
                (Some("enumerate"), [inner]) => {
                    let item =
                        if let Some(Type::Tuple(types)) = wanted { types.get(1) } else { None };
                    return plain_source(cx, inner, item.filter(|ty| **ty != Type::Void), steps)?
                        .enumerated(cx);
                }
                (Some("reversed"), [inner])
                    if let Some(reversed) = super::cpp::reversed(cx, inner, steps)? =>
                {
                    return Ok(reversed);
                }
                (Some("reversed"), [inner]) => {
                    let mark = steps.0.len();
                    if let Some(reversed) = plain_source(cx, inner, wanted, steps)?.reversed(cx) {
                        return Ok(reversed);
                    }
                    steps.0.truncate(mark);
                    if matches!(
                        cx.type_of(inner)?.builtin_class(),
                        Some(Builtin::List | Builtin::Tuple)
                    ) {
                        let sequence = cx.object_of(inner)?;
                        let sequence = cx.check(sequence, Test::IsNone, ErrorKind::Type, NO_ITEMS);
                        let reversed =
                            call_object(cx, cx.object_of(func)?, [sequence], Vec::new())?;
                        return iterate(cx, reversed, steps);
                    }
                }
                _ => {}
            }
        }
        ExprKind::Subscript { value, slice }
            if let ExprKind::Slice { lower, upper, step } = &slice.kind
                && is_stepped_slice(cx, iterable)? =>
        {
            return stepped(cx, value, [lower, upper, step], steps);
        }
        _ => {}
    }
    let mut value = match old_dict_iteration(iterable) {
        Some((mapping, method)) if cx.type_of(mapping)? == Type::OBJECT => {
            let function = cx.static_object(Slot::Support("old_dict_iterable".into()));
            call_object(cx, function, [cx.expression(mapping)?, cx.string(method)], Vec::new())?
        }
        _ => cx.expression(iterable)?,
    };
    if let Some(text) = Text::of(&value.ty)
        && wanted.is_none_or(|ty| ty.is_integer() || *ty == Type::BYTES)
    {
        return characters(cx, text, value, steps);
    }
    // Inference takes a slice of a `char *` for `bytes`.
    if wanted.is_none() && value.is_run() && value.ty.is_string() {
        value.ty = Type::Int(Integer::UnsignedChar).pointer();
    }
    let mut iteration = iterate(cx, value, steps)?;
    // A variable that points to an element's type gets its address.
    if wanted.and_then(Type::pointee) == Some(&iteration.item.ty)
        && let Kind::Apply(Op::Memory(MemoryOp::Load), address) = &mut iteration.item.kind
        && matches!(wanted, Some(Type::Pointer { .. }))
    {
        iteration.item = address.swap_remove(0);
    }
    Ok(if wanted.is_some() || infers_single(cx, iterable) {
        iteration
    } else {
        iteration.in_double_precision()
    })
}

/// Whether it is `pointer[start:stop:step]`.
pub fn is_stepped_slice(cx: &ExprChecker, written: &ast::Expr) -> Result<bool> {
    let ExprKind::Subscript { value, slice } = &written.kind else { return Ok(false) };
    Ok(matches!(slice.kind, ExprKind::Slice { step: Some(_), .. })
        && cx.type_of(value)?.pointee().is_some())
}

/// What `enumerate` or `reversed` runs over. Cython infers no type for its items, so they are
/// Python's numbers: a byte is no `char`, and a `float` has double precision.
fn plain_source(
    cx: &ExprChecker,
    iterable: &ast::Expr,
    wanted: Option<&Type>,
    steps: &mut Steps,
) -> Result<Iteration> {
    let is_text = wanted.is_none()
        && !cx.is_unevaluated
        && cx.type_of(iterable).is_ok_and(|ty| ty.is_sequence());
    let iteration = Iteration {
        conversion: None,
        ..loop_source(cx, iterable, if is_text { Some(&Type::OBJECT) } else { wanted }, steps)?
    };
    Ok(if wanted.is_none() { iteration.in_double_precision() } else { iteration })
}

/// `pointer[start:stop:step]`.
fn stepped(
    cx: &ExprChecker,
    pointer: &ast::Expr,
    [start, stop, step]: [&Option<Box<ast::Expr>>; 3],
    steps: &mut Steps,
) -> Result<Iteration> {
    let pointer = steps.bind(cx.expression(pointer)?);
    let (start, stop) = (slice_bound(cx, start)?, slice_bound(cx, stop)?);
    let step = slice_bound(cx, step)?.unwrap_or_else(|| cx.index(1));
    let length =
        if let Type::Array(_, length) = pointer.ty { Some(i64::from(length)) } else { None };
    let defaults = match step.constant().map(|bits| bits as i64) {
        Some(..0) => [length.map(|length| length - 1), Some(-1)],
        Some(_) => [Some(0), length],
        None => [None; 2],
    };
    let ends = [start, stop]
        .into_iter()
        .zip(defaults)
        .map(|(given, default)| given.or(default.map(|it| cx.index(it))));
    let bounds = ends
        .chain([Some(step)])
        .collect::<Option<_>>()
        .ok_or_else(|| cx.error("this slice needs its start and its end"))?;
    elements(cx, c_range(cx, bounds, None, steps)?.0, pointer)
}

fn range_source(
    cx: &ExprChecker,
    callee: &ast::Expr,
    arguments: &[ast::Expr],
    wanted: Option<&Type>,
    steps: &mut Steps,
) -> Result<Iteration> {
    let wanted = wanted.filter(|ty| ty.is_integer());
    // A Python integer that a `long` is known to hold needs no `range` object.
    let as_bound = |bound: Expr| {
        if bound.bounds().and_then(|it| it.dtype()).is_some_and(|it| it.part() == Scalar::I64) {
            in_c(cx, bound)
        } else {
            bound
        }
    };
    let bounds: Vec<_> = arguments
        .iter()
        .map(|bound| cx.expression_for(bound, wanted).map(as_bound))
        .collect::<Result<_>>()?;
    if wanted.is_none() && !bounds.iter().all(|bound| bound.ty.is_integer()) {
        return iterate(cx, call_object(cx, cx.object_of(callee)?, bounds, Vec::new())?, steps);
    }
    let (source, ty) = c_range(cx, bounds, wanted, steps)?;
    iteration_over(cx, source, ty, Ok)
}
