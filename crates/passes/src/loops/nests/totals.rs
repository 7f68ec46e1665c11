//! Keeps in a register an element that an inner loop updates in place, or a costly formula of elements
//! that it only reads.
//!
//! That is legal if every iteration stores to it, and no other access of the loop
//! [can meet it](super::dependence). The loop must not fail, so only an interrupt can show the
//! difference: the element then lacks the terms of the run that was cut short.
//!
//! ```text
//! for k in 0..n {                        t = c[i, j]
//!   c[i, j] += a[i, k] * b[k, j]   =>    for k in 0..n { t += a[i, k] * b[k, j] }
//! }                                      c[i, j] = t
//! ```

use hotloop_ir::visit::{any, walk_mut};
use hotloop_ir::{Block, Builder, Expr, For, Stmt, Value};
use rustc_hash::FxHashSet;

use super::arrays::Location;
use super::dependence::Pair;
use super::model::Nest;
use crate::control::{leaves_early, rewrite_block, zeroed_locals};
use crate::{cost, hoist};

/// Promotes the totals of every loop in `body`, innermost first.
pub(super) fn promote(builder: &mut Builder, nest: &Nest, body: Block) -> Block {
    builder.block(|builder| {
        rewrite_block(builder, body, &mut |builder, stmt| match stmt {
            Stmt::For(mut inner) => {
                hoist_formulas(builder, nest, &mut inner);
                promote_in(builder, nest, inner)
            }
            other => builder.push(other),
        });
    })
}

/// Emits the loads that never change in a loop, and what follows from them, if that includes a math
/// function or a division. No later pass knows that those loads can move.
fn hoist_formulas(builder: &mut Builder, nest: &Nest, inner: &mut For) {
    let mut changing = FxHashSet::from_iter([inner.index]);
    let mut is_fixed = |stmt: &Stmt| {
        let mut is_fixed = match (stmt, nest.location(builder, stmt)) {
            (Stmt::Let(..), Some(location)) => !nest.arrays.all[location.array].is_stored,
            (Stmt::Let(_, expr), None) => hoist::may_move(expr),
            _ => false,
        };
        stmt.operands(|operand| is_fixed &= !changing.contains(operand));
        stmt.definitions(|value| changing.extend((!is_fixed).then_some(*value)));
        is_fixed
    };
    // A load after a check or an exit may be invalid.
    let sure =
        inner.body.iter().take_while(|it| !any(std::slice::from_ref(it), &mut Stmt::is_exit));
    let (fixed, rest): (Vec<&Stmt>, Vec<&Stmt>) = sure.partition(|stmt| is_fixed(stmt));
    let is_costly =
        |stmt: &&Stmt| matches!(stmt, Stmt::Let(_, expr) if cost::of_expr(expr) >= cost::DIVISION);
    if nest.is_entered(inner) && fixed.iter().any(is_costly) {
        let after = &inner.body[fixed.len() + rest.len()..];
        builder.extend(fixed.into_iter().cloned().collect());
        inner.body = rest.into_iter().chain(after).cloned().collect();
    }
}

fn promote_in(builder: &mut Builder, nest: &Nest, mut inner: For) {
    let totals = totals(builder, nest, &inner);
    if totals.is_empty() {
        return builder.push(Stmt::For(inner));
    }
    let is_entered = nest.limits(&inner).filter(|_| !nest.is_entered(&inner)).map(|limits| {
        let [first, last] = limits.each_ref().map(|limit| limit.emit(builder));
        builder.le(first, last)
    });
    let if_entered = |builder: &mut Builder, emit: &dyn Fn(&mut Builder)| match is_entered {
        Some(condition) => builder.when(condition, emit),
        None => emit(builder),
    };
    let locals = zeroed_locals(builder, &Vec::from_iter(totals.iter().map(|it| it.1.scalar)));
    for (&(address, total), &local) in totals.iter().zip(&locals) {
        if_entered(builder, &|builder| {
            let first = builder.load(total.scalar, address);
            builder.set(local, first);
        });
        walk_mut(&mut inner.body, &mut |stmt| match *stmt {
            _ if nest.location(builder, stmt) != Some(total) => {}
            Stmt::Store { value, .. } => *stmt = Stmt::Set(local, value),
            Stmt::Let(value, _) => *stmt = Stmt::Let(value, Expr::Get(local)),
            _ => {}
        });
    }
    builder.push(Stmt::For(inner));
    for (&(address, _), &local) in totals.iter().zip(&locals) {
        if_entered(builder, &|builder| {
            let last = builder.get(local);
            builder.store(address, last);
        });
    }
}

/// The address and the location of each element that can be promoted.
fn totals<'a>(builder: &Builder, nest: &'a Nest, inner: &For) -> Vec<(Value, &'a Location)> {
    let mut found: Vec<(Value, &Location)> = Vec::new();
    for stmt in &inner.body {
        if let Stmt::Store { address, .. } = *stmt
            && let Some(total) = nest.location(builder, stmt)
            && !total.mentions(inner.index)
            && found.iter().all(|known| known.1 != total)
        {
            found.push((address, total));
        }
    }
    let is_inexact = nest.limits(inner).is_none() && !nest.is_entered(inner);
    if found.is_empty() || is_inexact || leaves_early(inner) || any(&inner.body, &mut Stmt::is_exit)
    {
        return Vec::new();
    }
    let accesses = nest.accesses(builder, inner);
    for pair in Pair::all(nest, &accesses).filter(|it| it.source.location != it.sink.location) {
        let source = &nest.arrays.locations[pair.source.location];
        found.retain(|total| total.1 != source || !pair.may_meet());
    }
    found
}
