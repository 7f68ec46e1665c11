//! Runs the iterations of independent loops in the lanes of vectors.
//!
//! The body is treated as a program per lane, as ISPC does. No iteration of such a loop reads what
//! another writes, so they may advance together. Each lane computes exactly what the scalar loop
//! would, and a lane that is masked off touches no memory.
//!
//! ```text
//! for i in 0..n independent {        for i in 0..n step 8 {
//!   x = a[i]                           x = a[i..i + 8]
//!   if x > 0 { b[i] = x * k }  =>      mask = x > 0
//! }                                    if any(mask) { b[i..i + 8] = x * splat(k) where mask }
//!                                    }
//!                                    the same for the last iterations, under a mask
//! ```
//!
//! [`uniformity`] finds what is the same in every lane, which stays scalar. [`masks`] turns the
//! remaining branches and exits into masks, and [`values`] and [`memory`] widen the rest.

mod masks;
mod memory;
pub mod serial;
mod speculation;
mod uniformity;
mod values;
mod width;

use hotloop_ir::{
    BinaryOp, Block, Builder, Expr, For, Module, Scalar, Schedule, Span, Stmt, Target, Type, Value,
};

use crate::control::{continues_to_breaks, rewrite_block};
use crate::cost;
use crate::loops::nests::Remark;
use speculation::Scratch;
use uniformity::Uniformity;
use values::Widener;
pub use width::Obstacle;

/// The analysis is quadratic in the worst case, and a body this long would be refused after it.
const MAX_ANALYSED_OPERATIONS: u32 = 20_000;

/// A body this short takes twice the usual lanes if that covers its whole loop. The accumulators of
/// a float64 sum then read their block of memory in one pass, and not in two passes with gaps.
const SINGLE_PASS_OPERATIONS: u32 = 40;

/// What became of one loop.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Vectorised {
        /// Lanes in one register.
        lanes: u32,
        /// Registers that advance together, to hide latency.
        interleave: u32,
    },
    Scalar(Obstacle, Option<Span>),
    /// What became of the nest that starts at this loop.
    Nest(Remark, Option<Span>),
}

/// Vectorises the outermost independent loops. Failures, handlers and cleanups must have been lowered.
pub fn run(module: &mut Module, target: &Target) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    module.rewrite_functions(|_, function| {
        let is_independent =
            |stmt: &Stmt| matches!(stmt, Stmt::For(each) if each.schedule == Schedule::Independent);
        if !hotloop_ir::visit::any(&function.body, &mut |stmt| is_independent(stmt)) {
            return function;
        }
        let (mut builder, body) = Builder::resume(function);
        let mut context = Scratch::default();
        context.extend(&body, false);
        find_loops(&mut builder, body, target, &context, &mut outcomes);
        builder.finish()
    });
    outcomes
}

fn find_loops(
    builder: &mut Builder,
    block: Block,
    target: &Target,
    context: &Scratch,
    outcomes: &mut Vec<Outcome>,
) {
    for mut stmt in block {
        match stmt {
            Stmt::For(counted) if counted.schedule == Schedule::Independent => {
                outcomes.push(vectorise(builder, counted, target, context));
            }
            _ => {
                for inner in stmt.blocks_mut() {
                    *inner = builder
                        .block(|b| find_loops(b, std::mem::take(inner), target, context, outcomes));
                }
                builder.push(stmt);
            }
        }
    }
}

fn vectorise(
    builder: &mut Builder,
    mut counted: For,
    target: &Target,
    context: &Scratch,
) -> Outcome {
    let operations = cost::of_block(&counted.body).operations;
    if operations > MAX_ANALYSED_OPERATIONS {
        builder.push(Stmt::For(counted));
        return Outcome::Scalar(Obstacle::LargeBody, None);
    }
    let body = builder.block(|builder| rewrite_block(builder, counted.body, &mut plain_loop));
    counted.body = continues_to_breaks(builder, body, counted.label);
    let uniformity = Uniformity::of(&builder.function, &counted);
    let (lanes, interleave) = match width::choose(&builder.function, &counted, &uniformity, target)
    {
        Ok(width) => width,
        Err((obstacle, span)) => {
            builder.push(Stmt::For(counted));
            return Outcome::Scalar(obstacle, span);
        }
    };
    let (start, end, whole) = (counted.start, counted.end, lanes * interleave);
    let count = builder.sub(end, start);
    match builder.constant_of(count).map(|count| count as i64) {
        Some(..=0) => {}
        // A loop would keep LLVM from holding in registers the slots that it indexes.
        Some(1) => builder.extend(vec![
            Stmt::Let(counted.index, Expr::Bitcast(start)),
            Stmt::Block { label: counted.label, body: counted.body },
        ]),
        Some(count) if count.count_ones() == 1 => {
            let is_single_pass =
                count == 2 * i64::from(whole) && operations <= SINGLE_PASS_OPERATIONS;
            let lanes = if is_single_pass { count } else { count.min(whole.into()) } as u32;
            let group = |builder: &mut Builder, first| {
                Widener::new(builder, &uniformity, target, lanes, None).body(&counted, first);
            };
            // LLVM would take long to find out that a loop runs once.
            if count == i64::from(lanes) {
                group(builder, start);
            } else {
                builder.counted(Schedule::Serial, (start, end), lanes, group);
            }
        }
        _ => {
            // The main loop runs whole groups speculatively, and a masked loop does the rest.
            let zero = builder.index(0);
            let count = builder.max(count, zero);
            let covered = builder.binary_with(BinaryOp::And, count, -i64::from(whole));
            let middle = builder.add(start, covered);
            let (reached, bail_out) = (builder.var(start), builder.label());
            let speculative =
                For { body: speculation::body(&counted.body, bail_out, context), ..counted };
            let speculative_uniformity = Uniformity::of(&builder.function, &speculative);
            let body = builder.block(|builder| {
                builder.counted(Schedule::Serial, (start, middle), whole, |builder, first| {
                    builder.set(reached, first);
                    let mut widener =
                        Widener::new(builder, &speculative_uniformity, target, whole, None);
                    widener.bail_out = Some(bail_out);
                    widener.body(&speculative, first);
                });
                builder.set(reached, middle);
            });
            builder.push(Stmt::Block { label: bail_out, body });
            let reached = builder.get(reached);
            builder.counted(Schedule::Serial, (reached, end), lanes, |builder, first| {
                let mask = tail_mask(builder, first, end, lanes);
                Widener::new(builder, &uniformity, target, lanes, Some(mask)).body(&counted, first);
            });
        }
    }
    Outcome::Vectorised { lanes, interleave }
}

/// The lanes whose index is below `end`.
fn tail_mask(builder: &mut Builder, first: Value, end: Value, lanes: u32) -> Value {
    let ty = Type::new(Scalar::I32, lanes);
    let (remaining, most) = (builder.sub(end, first), builder.index(lanes.into()));
    let remaining = builder.min(remaining, most);
    let remaining = builder.convert(remaining, Scalar::I32);
    let (lane, remaining) =
        (builder.emit(ty, Expr::Iota), builder.emit(ty, Expr::Splat(remaining)));
    builder.lt(lane, remaining)
}

/// Rewrites an inner loop as a `Loop` without `Continue`, the one kind that masks must handle.
fn plain_loop(builder: &mut Builder, stmt: Stmt) {
    let (label, body) = match stmt {
        Stmt::Loop { label, body } => (label, continues_to_breaks(builder, body, label)),
        Stmt::For(For { label, index, start, end, step, body, .. }) => {
            let counter = builder.var(start);
            let body = builder.block(|builder| {
                builder.push(Stmt::Let(index, Expr::Get(counter)));
                let is_done = builder.ge(index, end);
                builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
                let body = continues_to_breaks(builder, body, label);
                builder.extend(body);
                let next = builder.binary_with(BinaryOp::Add, index, step.into());
                builder.set(counter, next);
            });
            (label, body)
        }
        other => return builder.push(other),
    };
    builder.push(Stmt::Loop { label, body });
}
