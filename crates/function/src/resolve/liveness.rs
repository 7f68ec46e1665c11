//! Which variables a block of statements may read before it assigns them.

use std::collections::BTreeSet;

use hotloop_syntax::ast::{Expr, ExprKind, NodeId, Stmt, StmtKind};
use hotloop_syntax::scoping::bound_names;

use super::{FunctionScope, Resolution, Symbol};
use crate::with_room;

type Symbols = BTreeSet<Symbol>;

/// The variables whose values from before `body` may be used by it, or as one of `used_after`. It
/// errs towards too many.
pub fn live_at_entry(
    resolution: &Resolution,
    scope: &FunctionScope,
    body: &[Stmt],
    used_after: impl Iterator<Item = Symbol>,
) -> Symbols {
    let (mut analysis, mut assigned) =
        (Analysis { resolution, scope, live: Symbols::new() }, Symbols::new());
    analysis.block(body, &mut assigned);
    analysis.live.extend(used_after.filter(|symbol| !assigned.contains(symbol)));
    analysis.live
}

struct Analysis<'a> {
    resolution: &'a Resolution,
    scope: &'a FunctionScope,
    live: Symbols,
}

// Throughout, `assigned` has the variables that every path to this point has assigned.
impl Analysis<'_> {
    fn block(&mut self, body: &[Stmt], assigned: &mut Symbols) {
        body.iter().for_each(|statement| with_room(|| self.statement(statement, assigned)));
    }

    fn statement(&mut self, statement: &Stmt, assigned: &mut Symbols) {
        match &statement.kind {
            StmtKind::Assign { targets, value } => {
                self.read(value, assigned);
                targets.iter().for_each(|target| self.write(target, assigned));
            }
            StmtKind::AnnAssign { target, value: Some(value), .. } => {
                self.read(value, assigned);
                self.write(target, assigned);
            }
            StmtKind::If { test, body, orelse } => {
                self.read(test, assigned);
                let mut otherwise = assigned.clone();
                self.block(body, assigned);
                self.block(orelse, &mut otherwise);
                assigned.retain(|symbol| otherwise.contains(symbol));
            }
            StmtKind::For { target, iter, body, orelse, .. } => {
                self.read(iter, assigned);
                let mut inside = assigned.clone();
                self.write(target, &mut inside);
                self.block(body, &mut inside);
                self.block(orelse, &mut assigned.clone());
            }
            StmtKind::With { items, body, .. } => {
                for item in items {
                    self.read(&item.context_expr, assigned);
                    item.optional_vars.iter().for_each(|target| self.write(target, assigned));
                }
                self.block(body, assigned);
            }
            StmtKind::Import(_) | StmtKind::ImportFrom { .. } | StmtKind::FunctionDef(_) => {
                statement.expressions(|expr| self.read(expr, assigned));
                bound_names(std::slice::from_ref(statement), &mut |name| {
                    assigned.extend(self.scope.symbol_named(name))
                });
                self.capture(statement.id, assigned);
            }
            _ => {
                statement.expressions(|expr| self.read(expr, assigned));
                statement.blocks(|block| self.block(block, &mut assigned.clone()));
            }
        }
    }

    fn write(&mut self, target: &Expr, assigned: &mut Symbols) {
        match &target.kind {
            ExprKind::Name(_) => assigned.extend(self.resolution.symbol(target)),
            ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
                target.children(|item| self.write(item, assigned))
            }
            _ => self.read(target, assigned),
        }
    }

    fn read(&mut self, expr: &Expr, assigned: &Symbols) {
        expr.walk(&mut |part| {
            self.live.extend(self.resolution.symbol(part).filter(|it| !assigned.contains(it)));
            self.capture(part.id, assigned);
        });
    }

    /// An inner function counts as reading what it captures where it is defined.
    fn capture(&mut self, node: NodeId, assigned: &Symbols) {
        if let Some(function) = self.resolution.function(node) {
            self.live.extend(function.captures.difference(assigned));
        }
    }
}
