//! Blocks of statements, and the choice of what types each kind.

use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast;
use hotloop_syntax::ast::{Expr, ExprKind, StmtKind};

use crate::Type;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::walk::assignment::{assignment, augmented, delete};
use crate::infer::walk::closures::{decorated, open_closure};
use crate::infer::walk::expressions::{expression, lazy, lenient_condition};
use crate::infer::walk::flow::Flow;
use crate::infer::walk::generators::yield_from;
use crate::infer::walk::loops::{Exits, Loop, jump};
use crate::infer::walk::names::assign_name;
use crate::infer::walk::raising::{assert_statement, raise_statement};
use crate::infer::walk::reductions::{Reduction, contribute};
use crate::infer::walk::results::{fill_optional_results, return_value};
use crate::infer::walk::states::State;
use crate::infer::walk::try_blocks::{Clause, Try};
use crate::infer::walk::with_blocks::with_statement;
use crate::typed::Operand;

/// The statements around the one that is being walked, as far as they bear on it.
#[derive(Clone, Copy, Default)]
pub struct Enclosing<'a> {
    /// Those of the innermost loop.
    pub exits: Option<Exits<'a>>,
    /// Those of the parallel loop.
    pub reductions: &'a [Reduction],
    /// The innermost `except` clause.
    pub clause: Option<Clause>,
}

pub fn statements(flow: &mut Flow, within: Enclosing, body: &[ast::Stmt]) {
    for statement in body {
        if !flow.variables.is_reached() {
            return;
        }
        let walk = |flow: &mut Flow| flow.scoped(|flow| one_statement(flow, within, statement));
        if flow.attempt(|flow| flow.at(statement, walk)).is_some() {
            continue;
        }
        for symbol in flow.changes(std::slice::from_ref(statement), None).assigned {
            flow.variables.set_state(symbol, State::Failed);
        }
        if let StmtKind::Return(_) | StmtKind::Raise { .. } = statement.kind {
            flow.variables.path = None;
        }
    }
}

fn one_statement(flow: &mut Flow, within: Enclosing, statement: &ast::Stmt) -> Result<()> {
    if let Some(outcome) = contribute(flow, within.reductions, statement) {
        return outcome;
    }
    match &statement.kind {
        StmtKind::Assign { targets, value } => assignment(flow, targets, value),
        StmtKind::AnnAssign { target, value: Some(value), .. } => {
            assignment(flow, std::slice::from_ref(target), value)
        }
        StmtKind::AugAssign { target, op, value } => augmented(flow, target, *op, value),
        StmtKind::Expr(Expr { kind: ExprKind::YieldFrom(iterable), .. }) => {
            yield_from(flow, iterable)
        }
        StmtKind::Expr(expr) => expression_statement(flow, expr),
        StmtKind::Return(value) => {
            value.iter().try_for_each(|value| fill_optional_results(flow, value))?;
            let value =
                value.as_ref().map_or(Ok(Operand::none()), |value| expression(flow, value))?;
            return_value(flow, value)
        }
        StmtKind::If { test, body, orelse } => if_statement(flow, within, test, body, orelse),
        StmtKind::While { test, body, orelse } => {
            Loop { within, body, orelse }.while_statement(flow, statement, test)
        }
        StmtKind::For { target, iter, body, orelse, is_async: false } => {
            Loop { within, body, orelse }.for_statement(flow, target, iter)
        }
        StmtKind::Break => jump(flow, within.exits, Exit::Break),
        StmtKind::Continue => jump(flow, within.exits, Exit::Continue),
        StmtKind::Raise { exc, .. } => raise_statement(flow, within.clause, exc.as_ref()),
        StmtKind::Assert { test, msg } => assert_statement(flow, test, msg.as_ref()),
        StmtKind::Try { body, handlers, orelse, finalbody, is_star: false } => {
            Try { within, body, clauses: handlers, orelse }.walk(flow, statement, finalbody)
        }
        StmtKind::FunctionDef(function) => {
            let closure = open_closure(flow, statement.id)?;
            let closure = decorated(flow, closure, &function.decorator_list)?;
            let symbol = flow.source.scope.symbol_named(&function.name);
            assign_name(flow, symbol.ok_or(Error::Consequent)?, closure, false)
        }
        StmtKind::Delete(targets) => targets.iter().try_for_each(|target| delete(flow, target)),
        StmtKind::Pass | StmtKind::AnnAssign { .. } => Ok(()),
        StmtKind::Global(_) | StmtKind::Nonlocal(_) => {
            match flow.source.resolution.outer_assignment(statement) {
                Some(name) => {
                    refuse!(
                        flow.cx, "compiled code cannot assign to the outer variable '{name}'";
                        "return the new value, or keep it in an array"
                    )
                }
                None => Ok(()),
            }
        }
        StmtKind::Import(_) | StmtKind::ImportFrom { .. } => {
            refuse!(flow.cx, "compiled code cannot import"; "import at the top of the module")
        }
        StmtKind::With { items, body, is_async: false } => {
            with_statement(flow, within, statement, items, body)
        }
        StmtKind::Match { .. } => {
            refuse!(flow.cx, "compiled code has no match statement"; "use if")
        }
        _ => {
            refuse!(flow.cx, "this statement cannot be compiled"; "move it out of the function")
        }
    }
}

/// NumPy's functions are also methods, and those named like a list's change no array.
fn expression_statement(flow: &mut Flow, expr: &Expr) -> Result<()> {
    if lazy(flow, expr)?.array().is_some()
        && let ExprKind::Call { func, .. } = &expr.kind
        && let ExprKind::Attribute { value, attr } = &func.kind
        && ["append", "delete", "insert", "resize"].contains(&attr.as_str())
        && !matches!(flow.block(|flow| lazy(flow, value))?.1.ty, Type::Static(_))
    {
        refuse!(flow.cx,
            "an array cannot change its size in place";
            "use a list, or assign the result, as in a = np.{attr}(a, ...)"
        );
    }
    Ok(())
}

fn if_statement(
    flow: &mut Flow,
    within: Enclosing,
    test: &Expr,
    body: &[ast::Stmt],
    orelse: &[ast::Stmt],
) -> Result<()> {
    let condition = lenient_condition(flow, test);
    let [then, otherwise] = [body, orelse].map(|block| {
        move |flow: &mut Flow| {
            statements(flow, within, block);
            Ok(())
        }
    });
    flow.branch(condition, then, otherwise)
}
