//! Polls for the loops of functions.
//!
//! [`insert`] says where work is done, with `Stmt::Poll`, before loops are optimised. An innermost
//! counted loop pays for all its iterations before it starts, so its body stays fit to vectorise. If
//! it could run for long, it is strip-mined first. [`expand`] then gives each function a local, its
//! *fuel*, from which the polls subtract.
//!
//! ```text
//!                                      poll n
//! for i in 0..n { a[i] = 0 }     =>    for i in 0..n { a[i] = 0 }
//! ```

use hotloop_ir::visit::any;
use hotloop_ir::{
    BinaryOp, Block, Builder, Callee, CompareOp, Effect, Expr, For, Linkage, Local, Module,
    Routine, Scalar, Schedule, Stmt, UnaryOp, Value,
};
use rustc_hash::FxHashSet;

use super::{cancellation, elements, fail_if, spend};
use crate::control::{leaves_early, rewrite_block};
use crate::cost;

/// The iterations between two reports to the runtime.
const FUEL: i64 = 4096;
/// A counted loop that nothing else bounds runs in strips of this many iterations.
const STRIP: i64 = 1 << 16;
/// A loop with a constant count of up to this many iterations is as good as straight code.
const SHORT: i64 = 64;
/// What a call of a foreign function pays. One that is given memory may run for any time, as those
/// of BLAS do, and is always followed by a poll.
const FOREIGN_CALL: i64 = 256;
const FOREIGN_CALL_ON_MEMORY: i64 = 1 << 20;

/// Inserts the polls. In a kernel, the loops over elements get none, since the runtime hands them
/// bounded ranges.
pub fn insert(module: &mut Module, is_kernel: bool) {
    module.rewrite_functions(|module, function| {
        if !any(&function.body, &mut |stmt| stmt.is_loop() || needs_poll_after(stmt)) {
            return function;
        }
        let (mut builder, body) = Builder::resume(function);
        Inserter { module, builder: &mut builder, is_kernel, in_lanes: false }.block(body);
        builder.finish()
    });
}

/// Appends `block`, which is part of a function, with its polls.
pub(crate) fn insert_in(module: &mut Module, builder: &mut Builder, block: Block) {
    Inserter { module, builder, is_kernel: false, in_lanes: false }.block(block);
}

/// Takes the polls out of a block, and joins the strips of each loop again.
pub(crate) fn remove(block: &mut Block) {
    for position in 0..block.len() {
        if let Some(whole) = joined(&block[..position], &block[position]) {
            block[position] = Stmt::For(whole);
        }
        block[position].blocks_mut().for_each(remove);
    }
    block.retain(|stmt| !matches!(stmt, Stmt::Poll(_)));
}

/// The loop that [`in_strips`] made `stmt` from.
pub(crate) fn joined(before: &[Stmt], stmt: &Stmt) -> Option<For> {
    let Stmt::Loop { body, .. } = stmt else { return None };
    let [
        Stmt::Let(start, Expr::Get(next)),
        Stmt::Let(_, Expr::Compare(CompareOp::Ge, _, end)),
        rest @ ..,
        Stmt::For(strip),
    ] = &body[..]
    else {
        return None;
    };
    let is_strip = rest.iter().any(|stmt| {
        matches!(*stmt, Stmt::Poll(count)
            if rest.contains(&Stmt::Let(strip.end, Expr::Binary(BinaryOp::Add, *start, count))))
    });
    let first = before.iter().rev().find_map(|stmt| match stmt {
        Stmt::Var(local, first) if local == next => Some(*first),
        _ => None,
    })?;
    (is_strip && strip.start == *start).then(|| For { start: first, end: *end, ..strip.clone() })
}

/// The blocks of a statement that may poll. A cleanup runs to its end.
pub(crate) fn interruptible_blocks(stmt: &mut Stmt) -> impl Iterator<Item = &mut Block> {
    let count = if matches!(stmt, Stmt::Finally { .. }) { 1 } else { usize::MAX };
    stmt.blocks_mut().take(count)
}

/// Whether this is a call that may take long, and that a poll may follow.
fn needs_poll_after(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Call { callee, .. }
        if callee.has(Effect::MayBlock) && !matches!(callee, Callee::Foreign(_)))
}

struct Inserter<'a> {
    module: &'a mut Module,
    builder: &'a mut Builder,
    is_kernel: bool,
    in_lanes: bool,
}

impl Inserter<'_> {
    /// Returns whether the block polls.
    fn block(&mut self, block: Block) -> bool {
        block.into_iter().fold(false, |polls, stmt| self.statement(stmt) | polls)
    }

    fn statement(&mut self, mut stmt: Stmt) -> bool {
        let in_lanes = self.in_lanes;
        self.in_lanes |= matches!(&stmt, Stmt::For(each) if each.schedule == Schedule::Independent);
        let mut polls_inside = false;
        for inner in interruptible_blocks(&mut stmt) {
            self.builder.open();
            polls_inside |= self.block(std::mem::take(inner));
            *inner = self.builder.close();
        }
        self.in_lanes = in_lanes;
        match stmt {
            Stmt::Call { ref arguments, .. } if !in_lanes && needs_poll_after(&stmt) => {
                let has_memory =
                    arguments.iter().any(|value| self.builder.scalar_of(*value) == Scalar::Ptr);
                let work = self.builder.index(if has_memory {
                    FOREIGN_CALL_ON_MEMORY
                } else {
                    FOREIGN_CALL
                });
                self.builder.extend(vec![stmt, Stmt::Poll(work)]);
                return true;
            }
            Stmt::For(For { label, .. })
                if self.is_kernel && self.builder.function.label_span(label).is_none() => {}
            Stmt::For(For { ref mut body, .. }) if in_lanes => {
                elements::insert(self.module, self.builder, body);
            }
            Stmt::For(counted) => return self.counted(counted, polls_inside),
            Stmt::Loop { ref mut body, .. } if self.is_kernel => {
                elements::insert(self.module, self.builder, body);
            }
            Stmt::Loop { ref body, .. }
                if !polls_inside && let Some(cursor) = cursor(self.builder, body) =>
            {
                let builder = &mut *self.builder;
                let before = builder.get(cursor);
                builder.push(stmt);
                let after = builder.get(cursor);
                let distance = builder.sub(after, before);
                let distance = builder.unary(UnaryOp::Abs, distance);
                let work = builder.binary_with(BinaryOp::Add, distance, 1);
                builder.push(Stmt::Poll(work));
                return true;
            }
            Stmt::Loop { ref mut body, .. } => {
                self.each_iteration(body);
                polls_inside = true;
            }
            _ => {}
        }
        self.builder.push(stmt);
        polls_inside
    }

    fn each_iteration(&mut self, body: &mut Block) {
        let skips =
            |stmt: &&Stmt| any(std::slice::from_ref(stmt), &mut |s| matches!(s, Stmt::Continue(_)));
        if body.iter().take_while(|stmt| !skips(stmt)).any(|stmt| matches!(stmt, Stmt::Poll(_))) {
            return;
        }
        let poll = self.builder.block(|builder| {
            let work = builder.index(1);
            builder.push(Stmt::Poll(work));
        });
        body.splice(0..0, poll);
    }

    /// Whether the size of memory bounds a loop to a short time.
    fn is_soon_over(&self, counted: &For) -> bool {
        walks_memory(self.builder, &counted.body, [counted.index]) && !has_math(&counted.body)
    }

    fn counted(&mut self, mut counted: For, polls_inside: bool) -> bool {
        let constant = |value| self.builder.constant_of(value).map(|bits| bits as i64);
        let count = constant(counted.end).zip(constant(counted.start));
        if count.is_some_and(|(end, start)| end.saturating_sub(start) <= SHORT) {
            self.builder.push(Stmt::For(counted));
            return polls_inside;
        }
        if polls_inside || leaves_early(&counted) || calls(&counted.body) {
            self.each_iteration(&mut counted.body);
            self.builder.push(Stmt::For(counted));
        } else if counted.step > 1 || self.is_soon_over(&counted) {
            let builder = &mut *self.builder;
            let (count, one) = (builder.sub(counted.end, counted.start), builder.index(1));
            let count = builder.max(count, one);
            builder.push(Stmt::Poll(count));
            builder.push(Stmt::For(counted));
        } else {
            in_strips(self.builder, counted);
        }
        true
    }
}

/// Whether each iteration accesses an address that moves with an index, so that the size of
/// memory bounds the loop.
fn walks_memory(builder: &Builder, body: &Block, indices: impl IntoIterator<Item = Value>) -> bool {
    let (mut moving, mut walks) = (FxHashSet::from_iter(indices), false);
    for stmt in body {
        let moves = |value: &Value| moving.contains(value);
        match stmt {
            Stmt::Let(_, Expr::Load { address, .. }) | Stmt::Store { address, .. } => {
                walks |= moves(address)
            }
            Stmt::Let(value, expr) => {
                let follows = match expr {
                    Expr::Offset(a, b)
                    | Expr::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, a, b) => {
                        moves(a) || moves(b)
                    }
                    Expr::Select(_, a, b) => moves(a) && moves(b),
                    Expr::Convert(a) => moves(a) && builder.scalar_of(*value).bytes() == 8,
                    _ => false,
                };
                moving.extend(follows.then_some(*value));
            }
            _ => {}
        }
    }
    walks
}

/// A local that every iteration of a loop moves by a constant, and uses to walk memory. The loop can
/// pay for the distance when it ends.
fn cursor(builder: &Builder, body: &Block) -> Option<Local> {
    if calls(body) || any(body, &mut |stmt| matches!(stmt, Stmt::Continue(_))) {
        return None;
    }
    let definition = |wanted: Value| {
        body.iter().find_map(|stmt| match stmt {
            Stmt::Let(value, expr) if *value == wanted => Some(expr),
            _ => None,
        })
    };
    body.iter().find_map(|stmt| {
        let &Stmt::Set(local, next) = stmt else { return None };
        let &Expr::Binary(BinaryOp::Add | BinaryOp::Sub, current, step) = definition(next)? else {
            return None;
        };
        let is_other_assignment = |other: &Stmt| {
            matches!(other, Stmt::Var(set, _) | Stmt::Set(set, _) if *set == local)
                && !std::ptr::eq(other, stmt)
        };
        let is_cursor = builder.scalar_of(next) == Scalar::I64
            && builder.constant_of(step)? != 0
            && *definition(current)? == Expr::Get(local)
            && !any(body, &mut |other| is_other_assignment(other))
            && walks_memory(builder, body, [current]);
        is_cursor.then_some(local)
    })
}

fn has_math(block: &[Stmt]) -> bool {
    any(
        block,
        &mut |stmt| matches!(stmt, Stmt::Let(_, expr) if cost::of_expr(expr) > cost::DIVISION),
    )
}

/// Whether `block` makes a call other than on its way to a failure.
fn calls(block: &[Stmt]) -> bool {
    !crate::control::ends_in_failure(block)
        && block
            .iter()
            .any(|stmt| matches!(stmt, Stmt::Call { .. }) || stmt.blocks().any(|b| calls(b)))
}

/// Strip-mines a loop, with a poll before each strip.
fn in_strips(builder: &mut Builder, counted: For) {
    let (label, next) = (builder.label(), builder.var(counted.start));
    let body = builder.block(|builder| {
        let start = builder.get(next);
        let is_done = builder.ge(start, counted.end);
        builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
        let left = builder.sub(counted.end, start);
        let (left, most) = (builder.convert(left, Scalar::U64), builder.int(Scalar::U64, STRIP));
        let count = builder.min(left, most);
        let count = builder.convert(count, Scalar::I64);
        let end = builder.add(start, count);
        builder.set(next, end);
        builder.push(Stmt::Poll(count));
        builder.push(Stmt::For(For { start, end, ..counted }));
    });
    builder.push(Stmt::Loop { label, body });
}

/// Replaces each `Stmt::Poll` by a subtraction from the fuel, and a call when that has run out.
pub fn expand(module: &mut Module) {
    module.rewrite_functions(|module, function| {
        if !any(&function.body, &mut |stmt| matches!(stmt, Stmt::Poll(_))) {
            return function;
        }
        let site = cancellation(module);
        let (mut builder, body) = Builder::resume(function);
        // What is left of the fuel at a return goes unreported, so each call pays a little.
        if builder.function.linkage == Linkage::Private {
            spend(module, &mut builder);
        }
        let full = builder.index(FUEL);
        let fuel = builder.var(full);
        rewrite_block(&mut builder, body, &mut |builder, stmt| {
            let Stmt::Poll(work) = stmt else { return builder.push(stmt) };
            let left = builder.get(fuel);
            let left = builder.sub(left, work);
            builder.set(fuel, left);
            let is_empty = builder.compare_with(CompareOp::Lt, left, 0);
            builder.when(is_empty, |builder| {
                builder.push(Stmt::Rare);
                let arguments = [builder.emit(Scalar::Ptr, Expr::Context), builder.sub(full, left)];
                let is_cancelled = builder.routine_result(Routine::Spend, &arguments);
                fail_if(builder, is_cancelled, site);
                builder.set(fuel, full);
            });
        });
        builder.finish()
    });
}
