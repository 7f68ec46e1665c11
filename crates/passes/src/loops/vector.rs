//! Puts before a serial loop a copy that is fit to run in lanes, which `vectorise::serial` widens.
//!
//! The copy is entered only if its guard shows the iterations to be independent and in bounds. It
//! never fails or takes a slow path: it bails out before the iteration has had an effect, and the
//! original loop does whatever is left. That is also how the original comes to run the last few
//! iterations.
//!
//! ```text
//! for i in 0..n {                    for i in 0..n {
//!   if a[i] < 0 { fail }               if a[i] < 0 { bail out }
//!   total += a[i]              =>      reduce total, a[i]
//! }                                    reached = i + 1
//!                                    }
//!                                    for i in reached..n { the original body }
//! ```

use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{
    BinaryOp, Block, Builder, CompareOp, Expr, For, Label, Local, ReduceOp, Scalar, Stmt, Target,
    Value,
};

use super::accesses::{Accesses, Policy};
use super::carried::{self, Induction};
use super::guard::Guard;
use super::indices::{Definitions, Indices};
use super::liveness::{Liveness, Role};
use super::prefetch;
use super::profit::{Candidate, Width};
use super::unchecked::Unchecked;
use super::{extremes, narrow_totals};
use crate::control::{continues_to_breaks, ends_in_failure, is_slow_call, leaves_early};
use crate::vectorise::Obstacle;
use crate::vectorise::serial::Plan;

/// LLVM fully unrolls a loop of up to this many iterations, which suits a cheap body better.
const UNROLLED: i64 = 16;

/// From this many iterations on, a reduction is quicker in lanes of its own than gathered across rows.
const LONG_REDUCTION: i64 = 12;

/// A copy that has been emitted, and is still scalar.
pub(super) struct VectorCopy {
    pub label: Label,
    pub plan: Plan,
    /// Whether the guard may well fail in a correct program, and leave everything to the original.
    pub may_be_skipped: bool,
    /// See [`Width::is_costly`].
    is_costly: bool,
}

pub(super) struct Versioner<'a> {
    pub builder: &'a mut Builder,
    pub definitions: &'a Definitions,
    pub liveness: &'a Liveness,
    pub target: &'a Target,
    /// Whether short code matters more than speed, since a nest's own code does the long runs.
    pub is_frugal: bool,
}

/// What becomes of the locals from outside that a loop sets.
#[derive(Default)]
struct Locals {
    private: Vec<Local>,
    reductions: Vec<(ReduceOp, Local)>,
    /// Whether the original loop must run the last iteration, for the values that it leaves.
    leaves_last: bool,
}

impl Versioner<'_> {
    /// Emits the copy, and returns the index at which the original loop is to start.
    /// `is_search` says that the original may end before it reads what later iterations would.
    pub fn emit(
        &mut self,
        original: &For,
        is_search: bool,
    ) -> Result<(Value, VectorCopy), Obstacle> {
        if original.step != 1 {
            return Err(Obstacle::Stepped);
        }
        if leaves_early(original) {
            return Err(Obstacle::EarlyExit);
        }
        refuse_effects(&original.body)?;
        let reached = self.builder.function.new_local(Scalar::I64);
        self.builder.open();
        let copy = self.copy(original, reached, is_search);
        let then = self.builder.close();
        let copy = copy?;
        let builder = &mut *self.builder;
        builder.push(Stmt::Var(reached, original.start));
        let count = builder.sub(original.end, original.start);
        let least = if copy.is_costly { 3 } else { copy.plan.lanes.clamp(4, 8) };
        let is_long = builder.compare_with(CompareOp::Ge, count, least.into());
        let is_forward = builder.lt(original.start, original.end);
        let condition = builder.and(is_long, is_forward);
        builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
        Ok((builder.get(reached), copy))
    }

    fn copy(
        &mut self,
        original: &For,
        reached: Local,
        is_search: bool,
    ) -> Result<VectorCopy, Obstacle> {
        let builder = &mut *self.builder;
        let is_in_source = builder.function.label_span(original.label).is_some();
        let Unchecked { mut counted, indices, inductions, promoted, mut guard } =
            Unchecked::new(builder, self.definitions, original, true);
        if any(&counted.body, &mut |stmt| matches!(stmt, Stmt::Fail { .. })) {
            return Err(Obstacle::EarlyExit);
        }
        let (mut locals, mut ordered) = (Locals::default(), Vec::new());
        for local in carried::assigned(&counted.body) {
            let is_promoted = promoted.iter().any(|item| item.local == Some(local));
            match if is_promoted {
                Role::Carried
            } else {
                self.liveness.role(original.label, local)
            } {
                _ if inductions.iter().any(|induction| induction.local == local) => {}
                Role::Private => {}
                Role::LiveOut if carried::is_always_set(&counted, local) => {
                    locals.leaves_last = true
                }
                Role::LiveOut | Role::LiveOnFailure => return Err(Obstacle::LastValue),
                Role::Carried => {
                    let found = carried::reduction(builder, &counted.body, local);
                    let (op, reorders) = found.ok_or(Obstacle::Carried)?;
                    let is_bool = builder.function.local_type(local).scalar == Scalar::Bool;
                    if is_bool && !matches!(op, ReduceOp::And | ReduceOp::Or) {
                        return Err(Obstacle::Carried);
                    }
                    let is_float = builder.function.local_type(local).scalar.is_float();
                    // A minimum or a maximum needs no order: see `extremes`.
                    if is_float && !reorders && matches!(op, ReduceOp::Add | ReduceOp::Mul) {
                        ordered.push(local);
                    }
                    locals.reductions.push((op, local));
                    continue;
                }
            }
            locals.private.push(local);
        }
        let mut accesses = Accesses::of(builder, &indices, &counted.body)?;
        let narrow_totals =
            narrow_totals::narrow(builder, &mut counted.body, &mut locals.reductions);
        let totals = locals.reductions.iter().map(|(_, total)| builder.function.local_type(*total));
        let widest = totals.map(|ty| ty.scalar.bytes()).max();
        let mut width = Candidate {
            builder,
            indices: &indices,
            accesses: &accesses,
            ordered_reductions: ordered.len() as u32,
            widest_total: widest,
        }
        .width(&counted.body, self.target)?;
        // The accumulators may take half of the registers. Several totals hide each other's latency.
        let unordered = (locals.reductions.len() - ordered.len()).next_power_of_two() as u32;
        width.interleave =
            width.interleave.min(self.target.vector_registers / 2 / unordered).max(1);
        let masks_sum = ordered.is_empty()
            && !width.has_gathers
            && only_sums_floats(builder, &counted.body, &locals);
        if self.is_frugal {
            width.interleave = 1;
        }
        let count = (indices.ranges[0].last.clone() - &indices.ranges[0].first + 1).as_constant();
        if count.is_some_and(|count| count <= if width.is_costly { 3 } else { UNROLLED }) {
            return Err(Obstacle::Short);
        }
        let policy = match (width.is_costly && !is_search, is_in_source || is_search) {
            (true, _) => Policy::Any,
            (false, true) => Policy::Contiguous,
            (false, false) => Policy::Broadcast,
        };
        let may_be_skipped = is_in_source && accesses.may_fail_guard(builder, policy);
        let whole = i64::from(width.lanes * width.interleave);
        accesses.require_independence(builder, &indices, whole, policy, &mut guard)?;
        if width.has_gathers {
            require_short_reductions(builder, &indices, &counted.body, &mut guard)?;
        }
        let Guard(condition) = guard;
        let mut end = builder.binary_with(BinaryOp::Sub, counted.end, locals.leaves_last.into());
        if is_search {
            end = accesses.end_within_pages(builder, &counted, end)?;
        }

        let (body, label, index) =
            (std::mem::take(&mut counted.body), counted.label, counted.index);
        counted.body = builder.block(|builder| {
            let body = prefetch::insert(builder, &indices, body);
            let (body, terms) = make_private(builder, body, &locals);
            accesses.emit(builder, index, policy, body, |builder, body| {
                let mut body = continues_to_breaks(builder, body, label);
                for ((op, _), term) in locals.reductions.iter().zip(&terms) {
                    extremes::prepare(builder, &mut body, *op, *term, label);
                }
                body
            });
            for ((op, total), term) in locals.reductions.iter().zip(terms) {
                let term = builder.get(term);
                builder.push(Stmt::Reduce(*op, *total, term));
            }
            let next = builder.binary_with(BinaryOp::Add, index, 1);
            builder.set(reached, next);
        });
        builder.when(condition, |builder| {
            narrow_totals::emit(builder, For { end, ..counted }, &narrow_totals, reached);
            promoted.iter().for_each(|item| item.write_back(builder));
            let reached = builder.get(reached);
            for induction in &inductions {
                let value = Induction::at(induction, builder, original.start, reached);
                builder.set(induction.local, value);
            }
        });
        let Width { lanes, interleave, is_costly, .. } = width;
        let plan = Plan { reached, lanes, interleave, masks_tail: is_costly || masks_sum, ordered };
        Ok(VectorCopy { label, plan, may_be_skipped, is_costly })
    }
}

/// Leaves the nest to its inner loops if one of those is a long reduction whose terms have no order.
fn require_short_reductions(
    builder: &mut Builder,
    indices: &Indices,
    body: &Block,
    guard: &mut Guard,
) -> Result<(), Obstacle> {
    let mut outcome = Ok(());
    walk(body, &mut |stmt| {
        let Stmt::For(inner) = stmt else { return };
        let has_no_order = |local: &Local| {
            let is_float = builder.function.local_type(*local).scalar.is_float();
            carried::reduction(builder, &inner.body, *local).is_some_and(|it| it.1 || !is_float)
        };
        let totals = carried::assigned(&inner.body);
        if totals.is_empty()
            || !totals.iter().all(has_no_order)
            || any(&inner.body, &mut Stmt::is_loop)
        {
            return;
        }
        // The length of a triangle's rows changes from one lane to the next.
        let Some(range) = indices.ranges.iter().find(|range| range.index == inner.index) else {
            if !any(&inner.body, &mut |it| *it == Stmt::Break(inner.label)) {
                outcome = Err(Obstacle::Scattered);
            }
            return;
        };
        if !any(&inner.body, &mut Stmt::is_exit) {
            let count = (range.last.clone() - &range.first + 1).emit(builder);
            let is_short = builder.compare_with(CompareOp::Lt, count, LONG_REDUCTION);
            guard.require(builder, is_short);
        }
    });
    outcome
}

/// Whether a loop does nothing but add up formulas of the floats that it loads. A scalar loop over the
/// last few would wait for each addition, so they are quicker in one masked register.
fn only_sums_floats(builder: &Builder, body: &Block, locals: &Locals) -> bool {
    let is_sum = |(op, total): &(ReduceOp, Local)| {
        *op == ReduceOp::Add && builder.function.local_type(*total).scalar.is_float()
    };
    let is_plain = |stmt: &Stmt| match stmt {
        Stmt::Let(value, Expr::Load { .. }) => builder.scalar_of(*value).is_float(),
        _ => matches!(stmt, Stmt::Let(..) | Stmt::Var(..) | Stmt::Set(..) | Stmt::Reduce(..)),
    };
    !locals.reductions.is_empty()
        && locals.reductions.iter().all(is_sum)
        && body.iter().all(is_plain)
}

/// Refuses what cannot be done twice, or for several iterations at once.
pub(super) fn refuse_effects(block: &Block) -> Result<(), Obstacle> {
    block.iter().try_for_each(|stmt| match stmt {
        Stmt::Call { .. } | Stmt::Atomic { .. } => Err(Obstacle::Call),
        Stmt::Try { .. } | Stmt::Finally { .. } | Stmt::Reraise => Err(Obstacle::Cleanup),
        Stmt::Let(_, Expr::Slot(_)) => Err(Obstacle::Call),
        Stmt::If { .. } => {
            let bails_out = |branch: &Block| ends_in_failure(branch) || is_slow_call(branch);
            stmt.blocks().filter(|branch| !bails_out(branch)).try_for_each(refuse_effects)
        }
        _ => stmt.blocks().try_for_each(refuse_effects),
    })
}

/// Privatises `locals`: each iteration declares its own copy of each. Returns the rewritten body,
/// and the copies that collect the iteration's term of each reduction.
fn make_private(builder: &mut Builder, mut body: Block, locals: &Locals) -> (Block, Vec<Local>) {
    let private = locals.private.iter().map(|local| (*local, None));
    let all = locals.reductions.iter().map(|(op, local)| (*local, Some(*op))).chain(private);
    let declare = |(outer, op): (Local, Option<ReduceOp>)| {
        let scalar = builder.function.local_type(outer).scalar;
        let first = builder.constant(scalar, op.map_or(0, |op| op.identity(scalar)));
        (outer, builder.var(first))
    };
    let renamed: Vec<_> = all.map(declare).collect();
    walk_mut(&mut body, &mut |stmt| {
        if let Some(local) = stmt.local_mut()
            && let Some((_, own)) = renamed.iter().find(|pair| pair.0 == *local)
        {
            *local = *own;
        }
    });
    (body, renamed.into_iter().map(|pair| pair.1).take(locals.reductions.len()).collect())
}
