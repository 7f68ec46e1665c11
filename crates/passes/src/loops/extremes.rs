//! Prepares a minimum or a maximum of floats for lanes, in which its terms come in another order.

use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{Block, Builder, CompareOp, Expr, Label, Local, ReduceOp, Stmt};

use super::indices::Definitions;

/// Finishes the body of an iteration that leaves its term of a reduction in `term`.
///
/// It bails out if that term is -0. The result depends on the order of the terms only if zeros of both
/// signs tie.
pub(super) fn prepare(
    builder: &mut Builder,
    body: &mut Block,
    op: ReduceOp,
    term: Local,
    bail_out: Label,
) {
    let scalar = builder.function.local_type(term).scalar;
    if !scalar.is_float() || !matches!(op, ReduceOp::Min | ReduceOp::Max) {
        return;
    }
    take_sole_term(body, term);
    body.extend(builder.block(|builder| {
        let term = builder.get(term);
        let bits = builder.bitcast(term, scalar.unsigned());
        let is_negative_zero =
            builder.compare_with(CompareOp::Eq, bits, scalar.float_bits(-0.0) as i64);
        builder.when(is_negative_zero, |builder| builder.push(Stmt::Break(bail_out)));
    }));
}

/// If an iteration has one candidate, makes that its term, with no comparison against an infinity.
/// The reduction passes over a NaN by itself.
fn take_sole_term(body: &mut Block, term: Local) {
    let is_set = |stmt: &Stmt| matches!(stmt, Stmt::Set(local, _) if *local == term);
    let (mut definitions, mut sets) = (Definitions::default(), 0);
    walk(body, &mut |stmt| match stmt {
        Stmt::Let(value, expr) => _ = definitions.insert(*value, expr.clone()),
        _ => sets += usize::from(is_set(stmt)),
    });
    if sets != 1 || any(body, &mut Stmt::is_loop) {
        return;
    }
    walk_mut(body, &mut |stmt| {
        if let Stmt::Set(local, value) = stmt
            && *local == term
            && let Some(&Expr::Select(wins, candidate, before)) = definitions.get(value)
            && definitions.get(&before) == Some(&Expr::Get(term))
            && let Some(&Expr::Compare(_, a, b)) = definitions.get(&wins)
            && ([a, b] == [candidate, before] || [b, a] == [candidate, before])
        {
            *value = candidate;
        }
    });
}
