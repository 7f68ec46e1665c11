//! Lanes for a loop in which something seldom happens: an early exit, a new maximum whose position
//! is kept, or an item that is copied out.
//!
//! Such an *event* becomes a bail-out of the [vector copy](super::vector), so the variables that only
//! events change are constants there. The original loop runs the iterations around the event, and
//! then the copy resumes. If events come often, the original gets ever longer turns.
//!
//! ```text
//! for i in 0..n {                      loop {
//!   if a[i] > best {                     the original loop, for a few iterations
//!     best = a[i]; at = i        =>      for i in next..n in lanes { if a[i] > best { bail out } }
//!   }                                  }
//! }
//! ```
//!
//! Lanes after an event load what the original may never have. Those loads cannot fault, since each
//! turn of the copy stays within the pages that its first iteration reads.

use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{
    BinaryOp, Block, Builder, CompareOp, Expr, For, Local, Scalar, SiteId, Stmt, Value,
};
use rustc_hash::FxHashMap;

use super::carried::{assigned, is_always_set, reduction};
use super::indices::copy_of;
use super::liveness::{Liveness, Role};
use super::profit::varying;
use super::unchecked::prune;
use super::vector::{VectorCopy, Versioner};
use super::{compaction, scalar};
use crate::control::ends_in_failure;
use crate::cost;
use crate::vectorise::Obstacle;

/// The iterations of the original's first turn, in which many searches end, and of its later ones.
const FIRST_TURN: i64 = 24;
const SHORTEST_TURN: i64 = 8;
const LONGEST_TURN: i64 = 4096;
/// A turn of the copy has paid if it ran this many iterations.
const USEFUL_TURN: i64 = 48;
/// A longer body is not worth the compiler's time, for a gain that depends on the data.
const MAX_OPERATIONS: u32 = 80;

/// Emits an innermost loop as turns of itself and of a vector copy, or emits nothing.
pub(super) fn emit(versioner: &mut Versioner, original: &For) -> Result<VectorCopy, Obstacle> {
    let builder = &mut *versioner.builder;
    let (next, turn) = (builder.function.new_value(Scalar::I64), builder.label());
    builder.open();
    let scan = without_events(builder, versioner.liveness, original);
    let copy = scan.and_then(|body| versioner.emit(&For { start: next, body, ..*original }, true));
    let builder = &mut *versioner.builder;
    let in_lanes = builder.close();
    let (reached, copy) = copy?;

    let body = with_branches(original.body.clone());
    let mut body = compaction::without_branch(builder, body);
    walk_mut(&mut body, &mut |stmt| {
        if *stmt == Stmt::Continue(original.label) {
            *stmt = Stmt::Continue(turn);
        }
    });
    let first = builder.index(FIRST_TURN);
    let (position, length) = (builder.var(original.start), builder.var(first));
    let body = builder.block(|builder| {
        let (start, count) = (builder.get(position), builder.get(length));
        let end = builder.add(start, count);
        let end = builder.min(end, original.end);
        scalar::emit_versions(
            builder,
            versioner.definitions,
            For { label: turn, start, end, body, ..*original },
        );
        let is_done = builder.ge(end, original.end);
        builder.when(is_done, |builder| builder.push(Stmt::Break(original.label)));
        builder.push(Stmt::Let(next, Expr::Bitcast(end)));
        builder.extend(in_lanes);
        builder.set(position, reached);
        let covered = builder.sub(reached, next);
        let has_paid = builder.compare_with(CompareOp::Ge, covered, USEFUL_TURN);
        let [shortest, longest] = [SHORTEST_TURN, LONGEST_TURN].map(|it| builder.index(it));
        let doubled = builder.binary_with(BinaryOp::Mul, count, 2);
        let longer = builder.min(doubled, longest);
        let count = builder.select(has_paid, shortest, longer);
        builder.set(length, count);
    });
    builder.push(Stmt::Loop { label: original.label, body });
    Ok(copy)
}

/// Makes a branch of each select that changes a local from which an address is computed, as in
/// `if a[i] > a[at]: at = i`. Otherwise each iteration would wait for the load of the one before.
fn with_branches(mut body: Block) -> Block {
    let mut definitions = FxHashMap::default();
    for position in 0..body.len() {
        match body[position] {
            Stmt::Let(value, ref expr) => _ = definitions.insert(value, expr.clone()),
            Stmt::Set(local, value)
                if let Some(&Expr::Select(condition, new, old)) = definitions.get(&value)
                    && definitions.get(&old) == Some(&Expr::Get(local))
                    && assigned(&body[..position]).iter().all(|it| *it != local) =>
            {
                let derived = varying(old, &body);
                let is_address = |it: &Stmt| matches!(it, Stmt::Let(_, Expr::Load { address, .. }) if derived.contains(address));
                if body.iter().any(is_address) {
                    let then = vec![Stmt::Rare, Stmt::Set(local, new)];
                    body[position] = Stmt::If { condition, then, otherwise: Vec::new() };
                }
            }
            _ => {}
        }
    }
    body
}

/// The body with a failure for each event, which is what a vector copy bails out at.
fn without_events(
    builder: &mut Builder,
    liveness: &Liveness,
    original: &For,
) -> Result<Block, Obstacle> {
    let mut state = assigned(&original.body);
    state.retain(|local| match liveness.role(original.label, *local) {
        Role::Private => false,
        Role::Carried => reduction(builder, &original.body, *local).is_none(),
        Role::LiveOut | Role::LiveOnFailure => !is_always_set(original, *local),
    });
    let mut events = Events { original, state, definitions: FxHashMap::default(), count: 0 };
    let mut body = events.block(builder, &original.body);
    let (changing, mut values) = (assigned(&body), FxHashMap::default());
    for local in events.state.into_iter().filter(|local| !changing.contains(local)) {
        let value = builder.get(local);
        values.insert(local, copy_of(builder, value));
    }
    walk_mut(&mut body, &mut |stmt| {
        if let Stmt::Let(_, expr) = stmt
            && let Expr::Get(local) = expr
            && let Some(value) = values.get(local)
        {
            *expr = value.clone();
        }
    });
    prune(&mut body, &mut Default::default());
    let is_load = &mut |stmt: &Stmt| matches!(stmt, Stmt::Let(_, Expr::Load { .. }));
    let mut is_conditional = false;
    walk(&body, &mut |stmt| is_conditional |= stmt.blocks().any(|it| any(it, is_load)));
    let is_short = cost::of_block(&body).operations <= MAX_OPERATIONS;
    let is_search = events.count > 0 && is_short && any(&body, is_load) && !is_conditional;
    is_search.then_some(body).ok_or(Obstacle::EarlyExit)
}

struct Events<'a> {
    original: &'a For,
    /// The locals that lanes cannot follow.
    state: Vec<Local>,
    definitions: FxHashMap<Value, &'a Expr>,
    count: usize,
}

impl<'a> Events<'a> {
    fn block(&mut self, builder: &mut Builder, block: &'a [Stmt]) -> Block {
        builder.block(|builder| block.iter().for_each(|stmt| self.statement(builder, stmt)))
    }

    fn statement(&mut self, builder: &mut Builder, stmt: &'a Stmt) {
        let mut copy = stmt.clone();
        match stmt {
            Stmt::Let(value, expr) => _ = self.definitions.insert(*value, expr),
            Stmt::Set(local, value)
                if let Some(condition) = self.changes(builder, *local, *value) =>
            {
                let then = self.event();
                return builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
            }
            _ => {}
        }
        for (own, inner) in copy.blocks_mut().zip(stmt.blocks()) {
            let is_event = matches!(stmt, Stmt::If { .. }) && self.is_event(inner);
            *own = if is_event { self.event() } else { self.block(builder, inner) };
        }
        builder.push(copy);
    }

    fn event(&mut self) -> Block {
        self.count += 1;
        vec![Stmt::Fail { site: SiteId::new(0), values: Vec::new() }]
    }

    /// The condition under which a select gives `local` another value than it has.
    fn changes(&self, builder: &mut Builder, local: Local, value: Value) -> Option<Value> {
        let &&Expr::Select(condition, a, b) = self.definitions.get(&value)? else { return None };
        let is_current = |value| self.definitions.get(&value) == Some(&&Expr::Get(local));
        match () {
            () if !self.state.contains(&local) || self.sets(local) > 1 => None,
            () if is_current(b) => Some(condition),
            () => is_current(a).then(|| builder.not(condition)),
        }
    }

    fn sets(&self, local: Local) -> usize {
        let mut count = 0;
        walk(&self.original.body, &mut |it| {
            count += usize::from(matches!(it, Stmt::Set(it, _) if *it == local))
        });
        count
    }

    /// Whether a branch surely ends the loop, makes a call or changes the state.
    fn is_event(&self, branch: &[Stmt]) -> bool {
        let is_eventful = |stmt: &Stmt| match stmt {
            Stmt::Set(local, _) => self.state.contains(local),
            Stmt::Break(label) => !any(&self.original.body, &mut |it| it.label() == Some(*label)),
            Stmt::Continue(label) => *label != self.original.label,
            _ => matches!(stmt, Stmt::Call { .. } | Stmt::Return(_)),
        };
        !ends_in_failure(branch) && branch.iter().any(is_eventful)
    }
}
