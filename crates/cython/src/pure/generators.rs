//! A generator holds the GIL whenever it yields, so it keeps the GIL in a block that yields.
//!
//! ```text
//! with nogil:                      for i in range(n):
//!     for i in range(n):               yield i
//!         with gil: yield i
//! ```

use hotloop_syntax::ast::{Expr, ExprKind, Stmt, StmtKind};
use hotloop_syntax::deeper;

use crate::model::query::any_expression;

fn yields(body: &[Stmt]) -> bool {
    any_expression(body, |it: &Expr| matches!(it.kind, ExprKind::Yield(_) | ExprKind::YieldFrom(_)))
}

/// `body` runs with the GIL.
pub(super) fn keep_gil_for_yields(body: &mut Vec<Stmt>) {
    rewrite(body, false)
}

/// If `was_released`, the program takes the GIL to be released here, though it is held.
fn rewrite(body: &mut Vec<Stmt>, was_released: bool) {
    for mut statement in std::mem::take(body) {
        match &mut statement.kind {
            StmtKind::Gil { acquire, condition: None, body: inner }
                if *acquire && was_released || !*acquire && yields(inner) =>
            {
                deeper(|| rewrite(inner, !*acquire));
                body.append(inner);
                continue;
            }
            StmtKind::Gil { .. } => {}
            _ => statement.blocks_mut(|block| deeper(|| rewrite(block, was_released))),
        }
        body.push(statement);
    }
}
