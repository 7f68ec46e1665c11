//! Loop unrolling. The copies of the body run in the order of the iterations that they stand for, and
//! a `continue` goes to the end of its own copy.
//!
//! ```text
//! for i in 0..2 { use a[i] }    =>    use a[0]; use a[1]
//! ```

use hotloop_ir::{BinaryOp, Builder, For, Function, Schedule, Stmt, Value};

use crate::control::{continues_to_breaks, rewrite_block};
use crate::copy::Renaming;
use crate::cost;

/// How many iterations a partially unrolled loop runs at a time.
const FACTOR: u32 = 4;
/// The limits of full unrolling: on the iterations, and on the operations in all of them.
const MAX_ITERATIONS: i64 = 8;
const MAX_OPERATIONS: u32 = 400;

/// Replaces short loops by their iterations, which makes the loops around them innermost.
pub fn unroll_fully(function: Function) -> Function {
    let (mut builder, body) = Builder::resume(function);
    rewrite_block(&mut builder, body, &mut |builder, stmt| {
        let Stmt::For(counted @ For { schedule: Schedule::Serial, step: 1, .. }) = stmt else {
            return builder.push(stmt);
        };
        let [start, end] = [counted.start, counted.end].map(|bound| builder.constant_of(bound));
        let count = end.zip(start).and_then(|(end, start)| (end as i64).checked_sub(start as i64));
        let cost = cost::of_block(&counted.body);
        match count.filter(|count| (0..=MAX_ITERATIONS).contains(count)) {
            Some(count)
                if !cost.is_open_ended && count as u32 * cost.operations <= MAX_OPERATIONS =>
            {
                let body =
                    builder.block(|builder| iterations(builder, &counted, counted.start, count));
                builder.push(Stmt::Block { label: counted.label, body });
            }
            _ => builder.push(Stmt::For(counted)),
        }
    });
    builder.finish()
}

/// Emits `count` iterations from `first` on.
pub(super) fn iterations(builder: &mut Builder, counted: &For, first: Value, count: i64) {
    for number in 0..count {
        let mut renaming = Renaming::default();
        renaming.values.insert(counted.index, builder.binary_with(BinaryOp::Add, first, number));
        let body = renaming.copy(&counted.body, None, &mut builder.function);
        let body = continues_to_breaks(builder, body, counted.label);
        builder.extend(body);
    }
}

/// Emits a loop over whole groups of iterations, and returns the index of the first iteration
/// that is left. The loop must have a step of one, and must not end early.
pub(super) fn unroll_partially(builder: &mut Builder, counted: &For) -> Value {
    let end = builder.max(counted.end, counted.start);
    let count = builder.sub(end, counted.start);
    let covered = builder.binary_with(BinaryOp::And, count, -i64::from(FACTOR));
    let end = builder.add(counted.start, covered);
    builder.counted(Schedule::Serial, (counted.start, end), FACTOR, |builder, first| {
        iterations(builder, counted, first, FACTOR.into());
    });
    end
}
