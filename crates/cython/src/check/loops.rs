//! `while` and `for` loops.

use hotloop_syntax::ast::{self, CmpOp, ExprKind, ForFrom, NodeId, Operator};
use hotloop_syntax::scoping::bindings;

use super::assignments::{assign, wanted_by};
use super::calls::Arguments;
use super::iterables::loop_source;
use super::parallel::parallel_loop;
use super::rules::{binary, choose, coerce, compare_as_truth};
use super::{ExprChecker, Result, Steps, StmtChecker};
use crate::model::magic::Magic;
use crate::model::symbols::Value as Literal;
use crate::model::types::{Integer, Type};
use crate::typed::{Block, Expr, Loop, Source, Stmt, StmtKind, VariableOp};

fn binds(body: &[ast::Stmt], target: &ast::Expr) -> bool {
    bindings(body).iter().any(|binding| Some(binding.name) == target.as_name())
}

fn plain_loop(
    cx: &StmtChecker,
    source: Source,
    body: &[ast::Stmt],
    orelse: &[ast::Stmt],
) -> StmtKind {
    let body = StmtChecker { in_loop: true, ..*cx }.statements(body);
    StmtKind::Loop(
        Loop { source, item: None, ordinal: None, body, orelse: cx.statements(orelse) }.into(),
    )
}

pub fn while_loop(
    cx: &StmtChecker,
    test: &ast::Expr,
    body: &[ast::Stmt],
    orelse: &[ast::Stmt],
) -> StmtKind {
    plain_loop(cx, Source::While { test: cx.test_of(test), step: None }, body, orelse)
}

/// `blocks` are the body and the `else` clause.
pub fn for_loop(
    cx: &StmtChecker,
    node: NodeId,
    target: &ast::Expr,
    iterable: &ast::Expr,
    blocks: [&[ast::Stmt]; 2],
) -> Result<Stmt> {
    if cx.names.magic_call(iterable) == Some(Magic::Prange) {
        return parallel_loop(cx, node, target, Arguments::of(iterable), blocks);
    }
    let mut steps = Steps::default();
    let iteration =
        loop_source(cx, iterable, loop_type(cx, target, iterable).as_ref(), &mut steps)?;
    let mut repeated = iteration.repeat(cx, |item| loop_body(cx, target, item, blocks[0]))?;
    if let StmtKind::Loop(it) = &mut repeated {
        it.orelse = cx.statements(blocks[1]);
    }
    Ok(cx.prepared(steps, repeated))
}

/// The type of a loop's variable if it is decided, or a C tuple of those of several, in which
/// `void` stands for one that is not.
fn loop_type(cx: &ExprChecker, target: &ast::Expr, iterable: &ast::Expr) -> Option<Type> {
    let ExprKind::Tuple(targets) = &target.kind else {
        let is_character =
            cx.names.variable(target).is_some_and(|id| cx.names[id].usage.is_only_character);
        let character =
            || (is_character && runs_over_text(cx, iterable)).then_some(Type::Int(Integer::Ucs4));
        return wanted_by(cx, target, iterable).or_else(character);
    };
    Some(Type::Tuple(
        targets.iter().map(|one| loop_type(cx, one, iterable).unwrap_or(Type::Void)).collect(),
    ))
}

/// Whether it is a `str`, within any calls of `enumerate` and `reversed`.
fn runs_over_text(cx: &ExprChecker, iterable: &ast::Expr) -> bool {
    match &iterable.kind {
        ExprKind::Call { func, args, .. }
            if let (Some("enumerate" | "reversed"), [inner]) =
                (cx.names.builtin(func), &args[..]) =>
        {
            runs_over_text(cx, inner)
        }
        _ => cx.type_of(iterable).is_ok_and(|ty| ty == Type::STR),
    }
}

/// Assigns the item, and runs the body. If that leaves the variable alone, what is known of the
/// loop's index is known of the variable.
pub fn loop_body(
    cx: &StmtChecker,
    target: &ast::Expr,
    item: Expr,
    body: &[ast::Stmt],
) -> Result<Block> {
    let inner = StmtChecker { in_loop: true, ..*cx };
    if let Some(variable) = cx.names.variable(target)
        && let Some(ty) = cx.known_type(variable)
        && (ty.is_number() || matches!(ty, Type::Pointer { .. }))
        && !cx.is_reduction(variable)
        && cx.cpp_place(variable).is_none()
        && !cx.names[variable].usage.is_partly_assigned
        && !binds(body, target)
    {
        return Ok(vec![cx.statement(StmtKind::Pinned {
            variable,
            value: coerce(cx, item, &ty)?,
            body: inner.statements(body),
        })]);
    }
    let assignment = cx.evaluate(assign(cx, target, item, VariableOp::Take)?);
    Ok([assignment].into_iter().chain(inner.statements(body)).collect())
}

/// C's `for`: the variable ends one step past the last value, and the body may change it.
pub fn for_from_loop(cx: &StmtChecker, header: &ForFrom) -> Result<Stmt> {
    let ForFrom { target, start, start_op, stop_op, stop, step, body, orelse } = header;
    let rises = matches!(stop_op, CmpOp::Lt | CmpOp::LtE);
    let op = if rises { Operator::Add } else { Operator::Sub };
    let types: Vec<_> = [start, stop]
        .into_iter()
        .chain(step)
        .map(|bound| cx.type_of(bound))
        .collect::<Result<_>>()?;
    let own =
        if types.iter().any(|ty| matches!(ty, Type::Float(_))) { Type::DOUBLE } else { Type::LONG };
    let ty = wanted_by(cx, target, start).filter(|ty| !ty.is_object()).unwrap_or(own);
    let (one, mut steps) = (cx.literal(Literal::Int(1)), Steps::default());
    let (mut first, stop) = (steps.bind(cx.expression_as(start, &ty)?), cx.expression(stop)?);
    let stop =
        steps.bind(if stop.ty.is_object() { coerce(cx, stop, &ty)? } else { cx.stored(stop) });
    let step = match step {
        Some(step) => {
            steps.bind(cx.expression_as(step, if ty.is_number() { &ty } else { &Type::LONG })?)
        }
        None => one.clone(),
    };
    if matches!(start_op, CmpOp::Lt | CmpOp::Gt) {
        first = binary(cx, op, first, one, false, None)?;
    }
    // An unsigned variable that counts down to zero is tested in a signed type.
    let counter = cx.variables.borrow_mut().add(if ty.is_integer() && !ty.is_int128() {
        Type::LONG
    } else {
        ty.clone()
    });
    cx.declare(counter, &mut steps)?;
    steps.push(cx.write_variable(counter, first, VariableOp::Assign)?);

    let (now, mut each) = (cx.read_variable(counter)?, Steps::default());
    let (goes_on, mut shown) =
        (each.bind(compare_as_truth(cx, *stop_op, now.clone(), stop)?), now.clone());
    // Cython stops an unsigned variable that counts down one step sooner.
    if !rises && matches!(ty, Type::Int(integer) if integer.scalar().is_unsigned()) {
        let before = || binary(cx, Operator::Add, now.clone(), step.clone(), false, None);
        shown = choose(cx, goes_on.clone(), None, || Ok(shown), before)?;
    }
    each.push(cx.scoped(assign(cx, target, shown, VariableOp::Assign)?));
    let now = if binds(body, target) { cx.expression_as(target, &ty)? } else { now };
    let next = binary(cx, op, now, step, false, None)?;
    let step = Some(cx.write_variable(counter, next, VariableOp::Assign)?);
    let source = Source::While { test: goes_on.after(each.0), step };
    Ok(cx.prepared(steps, plain_loop(cx, source, body, orelse)))
}
