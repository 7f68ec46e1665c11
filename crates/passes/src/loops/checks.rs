//! Takes bounds checks and the wraparound of negative indices out of a copy of a loop, in return for
//! facts that its guard establishes.
//!
//! An affine index has its least and greatest values at the ends of the loop. If both are in range,
//! and computing them did not overflow, the index is in range in every iteration. The length that an
//! index is checked against is taken not to be negative.
//!
//! ```text
//! for i in 0..n {                           guard: 0 <= k && k + n - 1 < len
//!   j = i + k < 0 ? i + k + len : i + k
//!   if j is not in 0..len { fail }    =>    for i in 0..n {
//!   use a[j]                                  use a[i + k]
//! }                                         }
//! ```

use hotloop_ir::visit::any;
use hotloop_ir::{
    Block, Builder, CompareOp, Expr, For, Label, Local, Scalar, Stmt, UnaryOp, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::guard::Guard;
use super::indices::Indices;
use super::promotion::{self, Promoted};
use super::wraparound::wraparound;
use crate::control::{ends_in_failure, is_slow_call};
use crate::hoist;
use crate::polynomial::Polynomial;

#[derive(PartialEq)]
enum Fact {
    /// In every iteration the expression is at least zero, and below the limit if there is one.
    Within(Polynomial, Option<Polynomial>),
    /// A condition from outside the loop is false.
    Never(Value),
}

impl Fact {
    fn require(&self, builder: &mut Builder, indices: &Indices, guard: &mut Guard) {
        match self {
            Self::Never(condition) => {
                let holds = builder.not(*condition);
                guard.require(builder, holds);
            }
            Self::Within(affine, limit) => {
                let [lowest, highest] = indices.exact_bounds(builder, affine, guard);
                let zero = builder.index(0);
                guard.compare(builder, CompareOp::Ge, lowest, zero);
                if let Some(limit) = limit {
                    let limit = limit.emit(builder);
                    guard.compare(builder, CompareOp::Lt, highest, limit);
                }
            }
        }
    }

    /// Whether the loop's own bounds imply it, as in `for i in range(len(a))`.
    fn is_implied(&self, indices: &Indices) -> bool {
        let Self::Within(affine, limit) = self else { return false };
        let small = |affine: Polynomial| affine.as_constant().and_then(|at| i32::try_from(at).ok());
        indices.ranges_in(affine).any(|range| {
            let beyond = |limit: &Polynomial| small(affine.at(range.index, &range.last) - limit);
            affine.coefficient_of(range.index) == 1.into()
                && small(affine.at(range.index, &range.first)).is_some_and(|first| first >= 0)
                && limit.as_ref().is_none_or(|limit| beyond(limit).is_some_and(|by| by < 0))
        })
    }
}

/// What a [`Eliminator`] may do beyond removing the checks that the loop's bounds imply.
#[derive(Clone, Copy, Default)]
pub(super) struct Permissions {
    /// Rely on facts that the guard establishes.
    pub assumes: bool,
    /// Bail out where the loop would fail or take a slow path, and put off the stores to promoted
    /// scalars until after the loop.
    pub bails_out: bool,
    /// Promote scalars: see [`promotion`].
    pub promotes: bool,
    /// See [`Indices::with_hulls`].
    pub takes_hulls: bool,
    /// Under a *flag*, a condition that never changes, require a fact only if that branch is taken.
    /// The copy must then not move an access out of its branch.
    pub follows_flags: bool,
    /// Leave inner loops as they are.
    pub skips_loops: bool,
}

/// How the conditions around a statement may keep its indices in range. A fact about all iterations may
/// then well be false.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Restriction {
    /// They are about data.
    #[default]
    None,
    /// They leave out single iterations, as `if i != 0` does.
    Points,
    /// They may leave out any, as `if i < k` does.
    Range,
}

/// Rewrites a loop's body, and collects what must precede the loop.
pub(super) struct Eliminator<'a, 'b> {
    builder: &'a mut Builder,
    indices: &'a mut Indices<'b>,
    permissions: Permissions,
    /// Whether the flags around the current statement let it run, if there are any.
    is_enabled: Option<Value>,
    /// The loop's label, if it is to bail out where it would fail.
    bail_out: Option<Label>,
    /// The loop's stores, if scalars may be promoted.
    stored: Option<Vec<(Value, Value)>>,
    /// Whether a load from an address that never changes is sure to be valid, given the facts.
    may_read_early: bool,
    /// The addresses that were stored to before they could be promoted.
    passed: Vec<Value>,
    is_entered: Value,
    /// How many blocks lie around the current statement, the loop's body among them.
    depth: usize,
    facts: Vec<Fact>,
    /// What a branch on each of the loop's own Boolean locals amounts to, as after `a and b`.
    conditions: FxHashMap<Local, Restriction>,
    /// The `i64` that the loop has made of each unsigned integer, for use in addresses.
    widened: FxHashMap<Value, Value>,
    pub promoted: Vec<Promoted>,
    pub preheader: Block,
    pub guard: Guard,
}

impl<'a, 'b> Eliminator<'a, 'b> {
    pub fn new(
        builder: &'a mut Builder,
        indices: &'a mut Indices<'b>,
        counted: &For,
        permissions: Permissions,
    ) -> Self {
        let Permissions { bails_out, promotes, .. } = permissions;
        Self {
            indices,
            permissions,
            is_enabled: None,
            bail_out: bails_out.then_some(counted.label),
            stored: promotion::stores(&counted.body).filter(|_| promotes),
            may_read_early: true,
            passed: Vec::new(),
            is_entered: builder.lt(counted.start, counted.end),
            depth: 0,
            facts: Vec::new(),
            conditions: FxHashMap::default(),
            widened: FxHashMap::default(),
            promoted: Vec::new(),
            preheader: Vec::new(),
            guard: Guard::new(builder),
            builder,
        }
    }

    /// Rewrites the loop's body.
    pub fn body(&mut self, body: Block) -> Block {
        self.block(body, Restriction::None)
    }

    fn block(&mut self, block: Block, mut restriction: Restriction) -> Block {
        self.builder.open();
        self.depth += 1;
        for stmt in block {
            let own = match &stmt {
                Stmt::If { condition, then, .. } if !self.stops(then) => {
                    self.restriction(*condition)
                }
                _ => Restriction::None,
            };
            let leaves = any(std::slice::from_ref(&stmt), &mut |inner| {
                matches!(inner, Stmt::Break(_) | Stmt::Continue(_) | Stmt::Return(_))
            });
            let is_followed = self.followed_flag(&stmt).is_some();
            self.statement(stmt, if is_followed { restriction } else { restriction.max(own) });
            if leaves {
                restriction = restriction.max(own);
            }
            self.may_read_early &= !leaves;
        }
        self.depth -= 1;
        self.builder.close()
    }

    /// Whether this copy of the loop goes no further once it takes the branch.
    fn stops(&self, branch: &[Stmt]) -> bool {
        ends_in_failure(branch) || (self.bail_out.is_some() && is_slow_call(branch))
    }

    fn before_loop<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        self.builder.open();
        let result = emit(self);
        self.preheader.extend(self.builder.close());
        result
    }

    fn statement(&mut self, mut stmt: Stmt, restriction: Restriction) {
        match stmt {
            Stmt::Let(value, Expr::Load { address, .. })
                if let Some(item) = self.promote(address, self.builder.scalar_of(value)) =>
            {
                let Promoted { first, local, .. } = self.promoted[item];
                stmt = Stmt::Let(
                    value,
                    local.map_or(Expr::Select(self.is_entered, first, first), Expr::Get),
                );
            }
            Stmt::Let(value, Expr::Convert(from))
                if self.builder.scalar_of(value) == Scalar::I64
                    && matches!(
                        self.builder.scalar_of(from),
                        Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64
                    ) =>
            {
                self.widened.insert(from, value);
            }
            Stmt::Var(local, value) if self.builder.scalar_of(value) == Scalar::Bool => {
                self.conditions.insert(local, self.restriction(value));
            }
            Stmt::Set(local, value) if let Some(&known) = self.conditions.get(&local) => {
                self.conditions.insert(local, known.max(restriction).max(self.restriction(value)));
            }
            Stmt::Store { address, value, .. } => {
                let is_it = |item: &&Promoted| {
                    item.address == address
                        && self.builder.type_of(item.first) == self.builder.type_of(value)
                };
                self.passed.push(address);
                if let Some(local) = self.promoted.iter().find(is_it).and_then(|item| item.local) {
                    self.builder.set(local, value);
                    if self.bail_out.is_some() {
                        return;
                    }
                }
            }
            _ => {}
        }
        match stmt {
            Stmt::If { condition, then, otherwise }
                if let Some(bits) = self.builder.constant_of(condition) =>
            {
                let taken = self.block(if bits != 0 { then } else { otherwise }, restriction);
                return self.builder.extend(taken);
            }
            Stmt::Let(value, ref expr) if self.is_invariant(expr) => {
                self.indices.hoist(value, expr);
                return self.before_loop(|this| this.builder.push(stmt));
            }
            Stmt::Let(value, ref expr)
                if let Some(affine) = self.simpler(value, expr, restriction) =>
            {
                return self.indices.define(self.builder, value, affine);
            }
            Stmt::If { condition, then, otherwise } if self.stops(&then) => {
                if !self.is_never(condition, restriction) {
                    let then = self.bail_out.map_or(then, |label| vec![Stmt::Break(label)]);
                    self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
                }
                let rest = self.block(otherwise, restriction);
                return self.builder.extend(rest);
            }
            Stmt::If { condition, then, otherwise }
                if let Some(label) = self.bail_out.filter(|_| self.stops(&otherwise)) =>
            {
                let fails = self.builder.not(condition);
                self.builder.when(fails, |builder| builder.push(Stmt::Break(label)));
                let rest = self.block(then, restriction);
                return self.builder.extend(rest);
            }
            _ => {}
        }
        self.indices.record(self.builder, &stmt);
        if self.permissions.skips_loops && stmt.is_loop() {
            return self.builder.push(stmt);
        }
        let (may_read_early, is_sure) = (self.may_read_early, matches!(stmt, Stmt::Block { .. }));
        let flag = self.followed_flag(&stmt);
        for (arm, inner) in stmt.blocks_mut().enumerate() {
            self.may_read_early = may_read_early && is_sure;
            *inner = match flag {
                Some(flag) => self.under_flag(flag, arm == 0, std::mem::take(inner), restriction),
                None => self.block(std::mem::take(inner), restriction),
            };
        }
        self.may_read_early = may_read_early;
        self.builder.push(stmt);
    }

    /// The condition of a branch, if it is a flag that facts may depend on.
    fn followed_flag(&self, stmt: &Stmt) -> Option<Value> {
        let &Stmt::If { condition, .. } = stmt else { return None };
        (self.permissions.follows_flags && self.indices.is_invariant(condition))
            .then_some(condition)
    }

    /// Rewrites a block that runs only if `flag` has this `value`.
    fn under_flag(
        &mut self,
        flag: Value,
        value: bool,
        block: Block,
        restriction: Restriction,
    ) -> Block {
        let (outer, known) = (self.is_enabled, self.facts.len());
        self.is_enabled = Some(self.before_loop(|this| {
            let is_taken = if value { flag } else { this.builder.not(flag) };
            outer.map_or(is_taken, |outer| this.builder.and(outer, is_taken))
        }));
        let block = self.block(block, restriction);
        self.facts.truncate(known);
        self.is_enabled = outer;
        block
    }

    fn is_invariant(&self, expr: &Expr) -> bool {
        let mut is_invariant = hoist::may_move(expr);
        expr.operands(|operand| is_invariant &= self.indices.is_invariant(*operand));
        is_invariant
    }

    /// The position in [`Self::promoted`] of the scalar at `address`, if it is or can be promoted.
    fn promote(&mut self, address: Value, scalar: Scalar) -> Option<usize> {
        let is_it = |item: &Promoted| {
            item.address == address && self.builder.scalar_of(item.first) == scalar
        };
        if let Some(known) = self.promoted.iter().position(is_it) {
            return Some(known);
        }
        let stored = self.stored.as_ref()?;
        let is_stored = stored.iter().any(|store| store.0 == address);
        // A float that is merely read costs less to load again than to test for overlap.
        let pays = is_stored || stored.is_empty() || !scalar.is_float();
        let is_possible = self.may_read_early
            && self.indices.is_invariant(address)
            && !self.passed.contains(&address);
        (pays && is_possible).then(|| {
            let item = self.before_loop(|this| {
                let condition = this.builder.and(this.guard.0, this.is_entered);
                Promoted::read(this.builder, condition, address, scalar, is_stored)
            });
            self.promoted.push(item);
            self.promoted.len() - 1
        })
    }

    fn restriction(&self, condition: Value) -> Restriction {
        let (mut pending, mut seen) = (vec![condition], FxHashSet::default());
        let mut found = Restriction::None;
        while let Some(part) = pending.pop().filter(|_| found != Restriction::Range) {
            found = found.max(match self.indices.definition(part) {
                _ if !seen.insert(part) || self.builder.constant_of(part).is_some() => continue,
                _ if self.indices.is_invariant(part) => Restriction::Range,
                Some(&Expr::Compare(op, a, b)) => self.restriction_by(op, [a, b]),
                Some(
                    expr @ (Expr::Unary(UnaryOp::Not, _) | Expr::Binary(..) | Expr::Select(..)),
                ) => {
                    expr.operands(|operand| pending.push(*operand));
                    continue;
                }
                Some(Expr::Load { .. } | Expr::Convert(_) | Expr::ConvertOrLeast(_)) => continue,
                Some(Expr::Get(local)) if let Some(known) = self.conditions.get(local) => *known,
                _ => Restriction::Range,
            });
        }
        found
    }

    fn restriction_by(&self, op: CompareOp, compared: [Value; 2]) -> Restriction {
        let is_index = |affine: &Polynomial| matches!(affine.terms().next(), Some(([_], 1)));
        let [Some(a), Some(b)] = compared.map(|it| self.indices.affine(self.builder, it)) else {
            return Restriction::None;
        };
        match op {
            // `i != j` is about the diagonal, and `i != n - 1` about a boundary.
            CompareOp::Eq | CompareOp::Ne if is_index(&a) && is_index(&b) => Restriction::None,
            CompareOp::Eq | CompareOp::Ne => Restriction::Points,
            _ => Restriction::Range,
        }
    }

    /// Whether a fact is likely to hold in the iterations that a condition leaves out. Such a
    /// condition mostly protects neighbours such as `a[i - 1]`, and not `a[i]`.
    fn is_likely(&self, fact: &Fact, restriction: Restriction) -> bool {
        let Fact::Within(affine, _) = fact else { return restriction == Restriction::None };
        let is_plain = self.indices.ranges.iter().any(|range| *affine == range.index.into());
        let is_in_use =
            |known: &Fact| matches!(known, Fact::Within(other, Some(_)) if other == affine);
        let has_no_offset = affine.terms().all(|(factors, sign)| !factors.is_empty() && sign > 0);
        match restriction {
            Restriction::None => true,
            Restriction::Points if has_no_offset => true,
            _ => is_plain || self.facts.iter().any(is_in_use),
        }
    }

    /// Adds `fact` to the guard if it is needed and likely to hold. Returns whether it may be
    /// relied on.
    fn assume(&mut self, fact: Fact, restriction: Restriction) -> bool {
        if matches!(&fact, Fact::Within(affine, _) if self.indices.depends_on_data(affine)) {
            return false;
        }
        if fact.is_implied(self.indices) || self.facts.contains(&fact) {
            return true;
        }
        let is_likely = self.permissions.assumes && self.is_likely(&fact, restriction);
        if is_likely {
            self.before_loop(|Self { builder, indices, guard, is_enabled, .. }| {
                let Some(is_enabled) = *is_enabled else {
                    return fact.require(builder, indices, guard);
                };
                let (mut own, is_skipped) = (Guard::new(builder), builder.not(is_enabled));
                fact.require(builder, indices, &mut own);
                let is_safe = builder.or(is_skipped, own.0);
                guard.require(builder, is_safe);
            });
            self.facts.push(fact);
        }
        is_likely
    }

    /// The affine expression that a wrapped index or a widened integer equals, if a fact can be
    /// assumed that makes it so.
    fn simpler(
        &mut self,
        value: Value,
        expr: &Expr,
        restriction: Restriction,
    ) -> Option<Polynomial> {
        let varying = |this: &Self, value| {
            this.indices.affine(this.builder, value).filter(|affine| {
                this.indices.varies(affine) && !this.indices.depends_on_data(affine)
            })
        };
        if let Expr::Convert(narrow) = *expr {
            let (from, to) = (self.builder.scalar_of(narrow), self.builder.scalar_of(value));
            let affine =
                varying(self, narrow).filter(|_| to.is_integer() && to.bytes() > from.bytes())?;
            let (least, most) = from.range();
            let count = (most - least + 1) as i64;
            let fits = Fact::Within(affine.clone() - least as i64, Some(count.into()));
            return self.assume(fits, Restriction::None).then_some(affine);
        }
        if let Expr::Select(condition, a, b) = *expr
            && let Some(bits) = self.builder.constant_of(condition)
        {
            return varying(self, if bits != 0 { a } else { b });
        }
        let (index, _) = wraparound(self.builder, |value| self.indices.definition(value), expr)?;
        let affine = varying(self, index)?;
        if !self.assume(Fact::Within(affine.clone(), None), restriction) {
            let label = self.bail_out?;
            let unsigned = self.builder.convert(index, Scalar::U64);
            let is_negative = self.builder.compare_with(CompareOp::Ge, unsigned, i64::MIN);
            self.builder.when(is_negative, |builder| builder.push(Stmt::Break(label)));
        }
        Some(affine)
    }

    /// Whether the condition of a failure is false, if need be by assuming a fact.
    fn is_never(&mut self, condition: Value, restriction: Restriction) -> bool {
        if self.indices.is_invariant(condition) {
            let is_bounds_check = matches!(
                self.indices.definition(condition),
                Some(Expr::Compare(CompareOp::Ge, ..))
            );
            self.may_read_early |= is_bounds_check && self.is_enabled.is_none();
            return self.assume(Fact::Never(condition), Restriction::None);
        }
        let Some(&Expr::Compare(CompareOp::Ge, index, length)) = self.indices.definition(condition)
        else {
            return false;
        };
        let limit =
            self.indices.affine(self.builder, length).filter(|limit| !self.indices.varies(limit));
        let Some(limit) = limit.filter(|_| self.builder.scalar_of(index) == Scalar::U64) else {
            return false;
        };
        match (self.indices.affine(self.builder, index), self.indices.definition(index)) {
            (Some(affine), _) => {
                return self.assume(Fact::Within(affine, Some(limit)), restriction);
            }
            // The index is data. Its wrapped value is used only after this check, so it is in range.
            (None, Some(&Expr::Convert(signed)))
                if let Some(expr) = self.indices.definition(signed)
                    && let Some((_, wraps_at)) =
                        wraparound(self.builder, |value| self.indices.definition(value), expr)
                    && self.indices.affine(self.builder, wraps_at).as_ref() == Some(&limit) =>
            {
                self.indices.bound(signed, limit);
            }
            // An unsigned index has no such value. All that follows the check is sure to have passed it
            // only if it lies in no other statement.
            (None, Some(&Expr::Convert(unsigned)))
                if self.depth == 1
                    && let Some(widened) = self.widened.get(&unsigned).copied() =>
            {
                self.indices.bound(widened, limit);
            }
            _ => {}
        }
        false
    }
}
