//! A generator holds the GIL whenever it yields, so a block that yields releases it piece by piece.
//!
//! ```text
//! with nogil:                      for i in range(n):
//!     for i in range(n):               with nogil: wait(i)
//!         wait(i)                      yield i
//!         with gil: yield i
//! ```

use hotloop_syntax::ast::{Constant, Expr, ExprKind, Stmt, StmtKind, UnaryOp};
use hotloop_syntax::deeper;

use crate::model::query::{any_expression, any_part};

fn yields(body: &[Stmt]) -> bool {
    any_expression(body, |it: &Expr| matches!(it.kind, ExprKind::Yield(_) | ExprKind::YieldFrom(_)))
}

/// The variable that takes the truth of a condition out of its `with nogil`.
const CONDITION: &str = ".condition";

fn released(body: Vec<Stmt>) -> Option<Stmt> {
    let span = body.first()?.span;
    Some(Stmt::new(StmtKind::Gil { acquire: false, condition: None, body }, span))
}

/// `body` runs with the GIL.
pub(super) fn take_gil_for_yields(body: &mut Vec<Stmt>) {
    for mut statement in std::mem::take(body) {
        match &mut statement.kind {
            StmtKind::Gil { acquire: false, condition: None, body: inner } if yields(inner) => {
                deeper(|| release_between_yields(inner));
                body.append(inner);
                continue;
            }
            StmtKind::Gil { .. } => {}
            _ => statement.blocks_mut(|block| deeper(|| take_gil_for_yields(block))),
        }
        body.push(statement);
    }
}

/// `body` is written to run without the GIL, and is changed to start and end with it.
fn release_between_yields(body: &mut Vec<Stmt>) {
    let mut run = Vec::new();
    for mut statement in std::mem::take(body) {
        if !yields(std::slice::from_ref(&statement)) {
            run.push(statement);
            continue;
        }
        let condition = match &mut statement.kind {
            StmtKind::If { test, .. } => take_condition(test),
            StmtKind::While { test, orelse, .. } if orelse.is_empty() => take_condition(test),
            _ => None,
        };
        match (&mut statement.kind, condition) {
            (StmtKind::While { test, body, .. }, Some(condition)) => {
                let (span, goes_on) = (test.span, test.take());
                *test = Expr::new(ExprKind::Constant(Constant::Bool(true)), span);
                let orelse = vec![Stmt::new(StmtKind::Break, span)];
                let choice = StmtKind::If { test: goes_on, body: std::mem::take(body), orelse };
                *body = vec![condition, Stmt::new(choice, span)];
            }
            (_, condition) => run.extend(condition),
        }
        body.extend(released(std::mem::take(&mut run)));
        if let StmtKind::Gil { acquire: true, condition: None, body: inner } = &mut statement.kind {
            deeper(|| take_gil_for_yields(inner));
            body.append(inner);
        } else {
            statement.blocks_mut(|block| deeper(|| release_between_yields(block)));
            body.push(statement);
        }
    }
    body.extend(released(run));
}

/// If a condition makes a call, which may wait for another thread, this puts [`CONDITION`] in its
/// place and gives the assignment to that.
fn take_condition(test: &mut Expr) -> Option<Stmt> {
    let (span, is_call) = (test.span, |it: &Expr| matches!(it.kind, ExprKind::Call { .. }));
    any_part(test, is_call).then(|| {
        let negated = |operand: Expr| {
            Expr::new(ExprKind::UnaryOp { op: UnaryOp::Not, operand: operand.into() }, span)
        };
        let value = negated(negated(std::mem::replace(test, Expr::name(CONDITION, span))));
        Stmt::new(StmtKind::Assign { targets: vec![Expr::name(CONDITION, span)], value }, span)
    })
}
