//! Gives a reduction of small integers a narrow total, so that it keeps the lanes of its terms.
//!
//! The loop runs in strips that are too short for that total to overflow. After each, the narrow
//! total is folded into the real one.
//!
//! ```text
//! for i in 0..n {                    for each strip of 32704 iterations {
//!   count += a[i] == 0         =>      part: i16 = 0; for i in the strip { part += a[i] == 0 }
//! }                                    count += part
//!                                    }
//! ```

use hotloop_ir::{
    BinaryOp, Block, Builder, CompareOp, Expr, For, Local, ReduceOp, Scalar, Schedule, Stmt,
};

use super::narrow::Narrower;
use crate::control::rewrite_block;

/// A strip is a multiple of the most lanes that run together, and long enough to pay for its fold.
const STRIP_MULTIPLE: i128 = 64;
const MIN_STRIP: i128 = 2048;
const MAX_STRIP: i128 = 1 << 30;

pub(super) struct NarrowTotal {
    op: ReduceOp,
    wide: Local,
    narrow: Local,
    strip: u32,
}

/// Narrows the body of a vector copy, and each of its reductions that can be.
pub(super) fn narrow(
    builder: &mut Builder,
    body: &mut Block,
    reductions: &mut [(ReduceOp, Local)],
) -> Vec<NarrowTotal> {
    // From a total of zero, one iteration leaves its term.
    let mut trial = Narrower::default();
    reductions.iter().for_each(|(_, total)| trial.start_at(*total, 0));
    trial.rewrite(builder, body.clone());
    let (mut narrower, mut found) = (Narrower::default(), Vec::new());
    for (op, total) in reductions {
        let bytes = builder.function.local_type(*total).scalar.bytes();
        let Some((low, high)) = trial.interval_of(*total) else { continue };
        let strip_for = |scalar: Scalar| {
            let room = scalar.range().1
                / high.max(-low).saturating_add(1 - i128::from(*op == ReduceOp::Add)).max(1);
            let strip = match op {
                ReduceOp::Add => room.min(MAX_STRIP) / STRIP_MULTIPLE * STRIP_MULTIPLE,
                ReduceOp::Min | ReduceOp::Max if room > 0 => MAX_STRIP,
                _ => 0,
            };
            (strip >= MIN_STRIP && scalar.bytes() < bytes).then_some((scalar, strip as u32))
        };
        let is_signed = builder.function.local_type(*total).scalar.is_signed();
        let chosen = [Scalar::I16, Scalar::I32].into_iter().find_map(strip_for);
        let Some((scalar, strip)) = chosen.filter(|_| is_signed || *op == ReduceOp::Add) else {
            continue;
        };
        let narrow = builder.function.new_local(scalar);
        narrower.start_at(narrow, scalar.to_integer(op.identity(scalar)));
        *body = substituted(builder, std::mem::take(body), *total, narrow);
        found.push(NarrowTotal { op: *op, wide: std::mem::replace(total, narrow), narrow, strip });
    }
    *body = narrower.rewrite(builder, std::mem::take(body));
    found
}

fn substituted(builder: &mut Builder, body: Block, wide: Local, narrow: Local) -> Block {
    builder.block(|builder| {
        rewrite_block(builder, body, &mut |builder, stmt| match stmt {
            Stmt::Let(value, Expr::Get(local)) if local == wide => {
                let part = builder.get(narrow);
                builder.push(Stmt::Let(value, Expr::Convert(part)));
            }
            Stmt::Set(local, value) if local == wide => {
                let part = builder.convert(value, builder.function.local_type(narrow).scalar);
                builder.set(narrow, part);
            }
            other => builder.push(other),
        });
    })
}

/// Emits a vector copy, in strips if it has narrow totals. `reached` says how far it got.
pub(super) fn emit(builder: &mut Builder, copy: For, totals: &[NarrowTotal], reached: Local) {
    let Some(step) = totals.iter().map(|total| total.strip).min() else {
        return builder.push(Stmt::For(copy));
    };
    let (label, start, bounds) =
        (builder.label(), builder.function.new_value(Scalar::I64), (copy.start, copy.end));
    let body = builder.block(|builder| {
        let identities = Vec::from_iter(totals.iter().map(|total| {
            let scalar = builder.function.local_type(total.narrow).scalar;
            let identity = builder.constant(scalar, total.op.identity(scalar));
            builder.push(Stmt::Var(total.narrow, identity));
            identity
        }));
        let end = builder.binary_with(BinaryOp::Add, start, step.into());
        let end = builder.min(end, copy.end);
        builder.push(Stmt::For(For { start, end, ..copy }));
        for (&NarrowTotal { op, wide, narrow, .. }, identity) in totals.iter().zip(identities) {
            let (before, part) = (builder.get(wide), builder.get(narrow));
            let (has_terms, part) =
                (builder.ne(part, identity), builder.convert(part, builder.scalar_of(before)));
            let after = builder.fold(op, before, part);
            let after = builder.select(has_terms, after, before);
            builder.set(wide, after);
        }
        let reached = builder.get(reached);
        let has_stopped = builder.compare(CompareOp::Lt, reached, end);
        builder.when(has_stopped, |builder| builder.push(Stmt::Break(label)));
    });
    let (end, schedule) = (bounds.1, Schedule::Serial);
    builder.push(Stmt::For(For {
        label,
        index: start,
        start: bounds.0,
        end,
        step,
        schedule,
        body,
    }));
}
