//! What Python's compiler handles inside a typed function: classes, the patterns of `match`, stubs,
//! and the closures that do not become [machine code](super::inner_functions).

use hotloop_syntax::ast::{self, Constant, ExprKind, MatchCase, NodeId, StmtKind as Syntax};
use hotloop_syntax::scoping::Mentions;

use super::expressions::ExprChecker;
use super::inner_functions::inner_definition;
use super::rules::{Place, SUBJECT, call_closure, read_place, short_circuit, truth_of};
use super::targets::{named_target, write_target};
use super::{Context, Locals, Nodes, Result, Steps, StmtChecker};
use crate::model::symbols::Value as Literal;
use crate::model::symbols::{Capture, Passing};
use crate::model::types::Type;
use crate::resolve::is_private_to_threads;
use crate::typed::{Expr, ObjectOp, Stmt, StmtKind, VariableOp};

/// The variable in which a pattern's closure says whether it matched. No program can spell it.
const MATCHED: &str = ".matched";

/// The result of `body`, which Python's compiler handles. It gets the variables that it
/// mentions: in their cells if they have those, and else by value.
pub fn closure(
    cx: &Locals,
    node: NodeId,
    body: Vec<ast::Stmt>,
    mentions: &Mentions,
    subject: Option<Expr>,
) -> Result<Expr> {
    call_closure(cx, body, captures(cx, node, mentions)?, subject)
}

/// The variables among `mentions`, each with its value or its cell.
pub fn captures(cx: &Locals, node: NodeId, mentions: &Mentions) -> Result<Vec<(Capture, Expr)>> {
    let mut given = Vec::new();
    for &name in &mentions.names {
        let Some(id) = cx
            .names
            .variable_at(node, name)
            .filter(|id| !cx.names[*id].is_inferred() || cx.known_type(*id).is_some())
        else {
            continue;
        };
        let ty = cx.variable_type(id);
        let is_in_cell = cx.variables.borrow().get(id).is_in_cell && cx.known_type(id).is_some();
        if matches!(ty, Type::View(_)) && mentions.assigned.contains(name) {
            return Err(cx.error(format!("the memoryview `{name}` cannot be `nonlocal`")));
        }
        let (passing, value) = if is_in_cell && !(cx.is_parallel && is_private_to_threads(&ty)) {
            let passing = if matches!(ty, Type::Object { .. } | Type::View(_)) {
                Passing::Cell
            } else {
                Passing::Memory
            };
            (passing, cx.on_variable(VariableOp::Cell, id, Type::OBJECT, []))
        } else {
            (Passing::Value, cx.read_variable(id)?)
        };
        given.push((Capture { name: name.into(), ty, passing }, value));
    }
    Ok(given)
}

/// `return name, ...`.
fn return_all(cx: &Nodes, names: &[&str]) -> ast::Stmt {
    let names = names.iter().map(|name| ast::Expr::name(*name, cx.span));
    ast::Expr::new(ExprKind::Tuple(names.collect()), cx.span).into_return()
}

fn result_at(cx: &Context, results: Expr, position: i128) -> Result<Expr> {
    let key = cx.literal(Literal::Int(position));
    read_place(cx, Place::Item { object: results, key, ty: None })
}

/// What Python makes of a definition, which binds `name`.
pub fn defined_by(cx: &Locals, node: NodeId, definition: ast::Stmt, name: &str) -> Result<Expr> {
    let alone = [definition.clone()];
    let body = vec![definition, ast::Expr::name(name, cx.span).into_return()];
    closure(cx, node, body, &Mentions::of(&alone), None)
}

/// A `def`, `class` or `type` statement, which binds `name`.
pub fn definition(cx: &ExprChecker, statement: &ast::Stmt, name: &str) -> Result<StmtKind> {
    let value = match &statement.kind {
        Syntax::FunctionDef(inner) if let Some(value) = inner_definition(cx, statement, inner)? => {
            value
        }
        _ => defined_by(cx, statement.id, statement.clone(), name)?,
    };
    Ok(StmtKind::Evaluate(write_target(cx, named_target(cx, statement.id, name), value)?))
}

/// Python matches each pattern. Guards and bodies stay typed code.
pub fn match_statement(
    cx: &StmtChecker,
    node: NodeId,
    subject: &ast::Expr,
    cases: &[MatchCase],
) -> Result<Stmt> {
    let mut steps = Steps::default();
    let subject = steps.bind(cx.apply(ObjectOp::Hold, Type::OBJECT, [cx.object_of(subject)?]));
    let case = |case: &MatchCase| {
        let mut test =
            pattern_test(&cx.at(case.pattern.span), node, subject.clone(), &case.pattern)?;
        if let Some(guard) = &case.guard {
            test = short_circuit(cx, ast::BoolOp::And, test, || cx.condition(guard))?;
        }
        Ok((test, cx.statements(&case.body)))
    };
    Ok(cx.prepared(steps, StmtKind::Cases(cases.iter().map(case).collect::<Result<_>>()?)))
}

/// Whether the pattern matches. If it does, its names have been bound.
fn pattern_test(cx: &Locals, node: NodeId, subject: Expr, pattern: &ast::Pattern) -> Result<Expr> {
    let (span, mut names, mut steps) = (cx.span, Vec::new(), Steps::default());
    let set = |name: &str, flag| {
        ast::Expr::name(name, span).assign(ast::Expr::constant(Constant::Bool(flag), span))
    };
    pattern.captures(&mut |captured| names.push(captured));
    let results = [&names[..], &[MATCHED]].concat();
    let only = MatchCase { pattern: pattern.clone(), guard: None, body: vec![set(MATCHED, true)] };
    let test = Syntax::Match { subject: ast::Expr::name(SUBJECT, span), cases: vec![only] };
    let test = [ast::Stmt::new(test, span)];
    let body = results
        .iter()
        .map(|result| set(result, false))
        .chain(test.clone())
        .chain([return_all(cx, &results)])
        .collect();
    let outcome = steps.bind(closure(cx, node, body, &Mentions::of(&test), Some(subject))?);
    let matches = steps.bind(truth_of(cx, result_at(cx, outcome.clone(), -1)?)?);
    let take = |(name, position)| {
        let target = named_target(cx, node, name);
        Ok(cx.evaluate(write_target(cx, target, result_at(cx, outcome.clone(), position)?)?))
    };
    steps.push(cx.block(vec![
        cx.when(matches.clone(), names.into_iter().zip(0..).map(take).collect::<Result<_>>()?),
    ]));
    Ok(cx.scoped(matches.after(steps.0)))
}
