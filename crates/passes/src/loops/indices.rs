//! What is known about the integers and addresses of one loop and the loops inside it.
//!
//! An *affine expression* is a polynomial that is linear in the loop indices. Its coefficients are
//! polynomials in values from outside the loop, as in `a + stride*i + 8`. It equals the value that it
//! stands for modulo the range of that value's type.

use hotloop_ir::visit::walk;
use hotloop_ir::{BinaryOp, Builder, CompareOp, Expr, For, Scalar, Stmt, UnaryOp, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::guard::Guard;
use crate::polynomial::Polynomial;

/// How far the definitions of outer values are followed.
const MAX_DEPTH: u32 = 8;
/// The same from an `i32` that is widened.
const NARROW_DEPTH: u32 = 4;
const MAX_AFFINE_SIZE: usize = 48;

/// With counts and coefficients below this, a few of their products can be added without overflow.
const NO_OVERFLOW: i64 = 1 << 30;

pub(super) type Definitions = FxHashMap<Value, Expr>;

/// The first and the last value of an index.
#[derive(Clone)]
pub(super) struct Range {
    pub index: Value,
    pub first: Polynomial,
    pub last: Polynomial,
    /// The same for one run of its loop, in terms of the indices of the loops around that.
    pub limits: [Polynomial; 2],
    /// Whether the loop runs over all within those limits. One that starts at `max(0, k)` does not.
    pub is_exact: bool,
    /// Whether it is no loop's index, but a value that has passed a bounds check.
    is_data: bool,
}

pub(super) struct Indices<'a> {
    outer: &'a Definitions,
    inner: Definitions,
    inside: FxHashSet<Value>,
    affine_values: FxHashMap<Value, Polynomial>,
    /// The range of the loop's own index, then those of inner loops whose bounds never change.
    pub ranges: Vec<Range>,
    /// Whether a loop whose bounds change, as in a triangle, gets a range that covers them all.
    takes_hulls: bool,
    /// The values from outside whose definitions are not followed.
    opaque: FxHashSet<Value>,
    /// Whether the `i32` arithmetic before the loop is followed, as if it never overflowed.
    follows_narrow: bool,
}

impl<'a> Indices<'a> {
    /// Statements must then be shown to [`Self::record`] in order.
    pub fn new(builder: &Builder, outer: &'a Definitions, counted: &For) -> Self {
        let mut indices = Self::outside(outer, counted);
        indices.enter(builder, counted);
        indices
    }

    /// For a whole nest. What multiplies an index stays one symbol, by which its axis is known.
    pub fn with_hulls(builder: &Builder, outer: &'a Definitions, counted: &For) -> Self {
        let mut indices = Self { takes_hulls: true, ..Self::outside(outer, counted) };
        walk(&counted.body, &mut |stmt| {
            if let Stmt::Let(_, Expr::Binary(BinaryOp::Mul, a, b)) = *stmt
                && indices.is_invariant(a) != indices.is_invariant(b)
            {
                indices.opaque.insert(if indices.is_invariant(a) { a } else { b });
            }
        });
        indices.enter(builder, counted);
        indices
    }

    /// The same, for a caller that tests that each `i32` from outside which is widened has not overflowed.
    pub fn without_overflow(builder: &Builder, outer: &'a Definitions, counted: &For) -> Self {
        let mut indices =
            Self { takes_hulls: true, follows_narrow: true, ..Self::outside(outer, counted) };
        indices.enter(builder, counted);
        indices
    }

    fn outside(outer: &'a Definitions, counted: &For) -> Self {
        let mut inside = FxHashSet::from_iter([counted.index]);
        walk(&counted.body, &mut |stmt| stmt.definitions(|value| _ = inside.insert(*value)));
        let (inner, affine_values, ranges, takes_hulls, opaque, follows_narrow) =
            Default::default();
        Self { outer, inner, inside, affine_values, ranges, takes_hulls, opaque, follows_narrow }
    }

    pub fn index(&self) -> Value {
        self.ranges[0].index
    }

    pub fn is_invariant(&self, value: Value) -> bool {
        !self.inside.contains(&value)
    }

    pub fn definition(&self, value: Value) -> Option<&Expr> {
        self.inner.get(&value).or_else(|| self.outer.get(&value))
    }

    /// The ranges of the indices that `affine` depends on.
    pub fn ranges_in<'b>(&'b self, affine: &'b Polynomial) -> impl Iterator<Item = &'b Range> {
        self.ranges.iter().filter(|range| affine.mentions(range.index))
    }

    pub fn varies(&self, affine: &Polynomial) -> bool {
        self.ranges_in(affine).next().is_some()
    }

    pub fn depends_on_data(&self, affine: &Polynomial) -> bool {
        self.ranges_in(affine).any(|range| range.is_data)
    }

    /// Notes that from here on `index`, an `i64`, is known to lie below `length`.
    pub fn bound(&mut self, index: Value, length: Polynomial) {
        if self.ranges.iter().all(|range| range.index != index) {
            let (first, last) = (Polynomial::from(0), length - 1);
            let limits = [first.clone(), last.clone()];
            self.ranges.push(Range { index, first, last, limits, is_exact: false, is_data: true });
            self.affine_values.insert(index, index.into());
        }
    }

    /// Notes that a value equals an affine expression, which its definition does not show.
    pub fn equate(&mut self, value: Value, affine: Polynomial) {
        self.affine_values.insert(value, affine);
    }

    /// Notes that a value is now defined before the loop.
    pub fn hoist(&mut self, value: Value, expr: &Expr) {
        self.inside.remove(&value);
        self.inner.insert(value, expr.clone());
    }

    /// The affine expression that `value` equals, if it has one.
    pub fn affine(&self, builder: &Builder, value: Value) -> Option<Polynomial> {
        self.affine_within(builder, value, MAX_DEPTH)
    }

    /// What an `i32` from outside is taken to be once it is widened: see [`Self::without_overflow`].
    pub fn widened(&self, builder: &Builder, narrow: Value) -> Option<Polynomial> {
        self.affine_within(builder, narrow, NARROW_DEPTH)
    }

    fn affine_within(&self, builder: &Builder, value: Value, depth: u32) -> Option<Polynomial> {
        let scalar = builder.scalar_of(value);
        if !scalar.is_integer() && scalar != Scalar::Ptr {
            return None;
        }
        if let Some(bits) = builder.constant_of(value) {
            return Some((scalar.to_integer(bits) as i64).into());
        }
        if !self.is_invariant(value) {
            return self.affine_values.get(&value).cloned();
        }
        let is_wide = scalar.bytes() == 8 || (self.follows_narrow && scalar == Scalar::I32);
        let is_followed = depth > 0 && is_wide && !self.opaque.contains(&value);
        let affine = self.definition(value).filter(|_| is_followed).and_then(|expr| match *expr {
            Expr::Convert(a) if self.follows_narrow && builder.scalar_of(a) == Scalar::I32 => {
                (scalar.is_integer() && depth > NARROW_DEPTH).then(|| self.widened(builder, a))?
            }
            _ => self.derive(builder, scalar, expr, depth - 1),
        });
        Some(affine.unwrap_or_else(|| value.into()))
    }

    fn derive(&self, builder: &Builder, to: Scalar, expr: &Expr, depth: u32) -> Option<Polynomial> {
        let affine = |value: Value| self.affine_within(builder, value, depth);
        let derived = match *expr {
            Expr::Offset(a, b) | Expr::Binary(BinaryOp::Add, a, b) => affine(a)? + affine(b)?,
            Expr::Binary(BinaryOp::Sub, a, b) => affine(a)? - affine(b)?,
            Expr::Binary(BinaryOp::Mul, a, b) => {
                let (a, b) = (affine(a)?, affine(b)?);
                (!self.varies(&a) || !self.varies(&b)).then(|| a * b)?
            }
            Expr::Binary(BinaryOp::Shl, a, b) => {
                affine(a)? * (1 << builder.constant_of(b).filter(|count| *count < 32)?)
            }
            Expr::Select(_, a, b) if a == b => affine(a)?,
            Expr::Unary(UnaryOp::Neg, a) => affine(a)? * -1,
            Expr::Convert(a) | Expr::Bitcast(a)
                if to.bytes() <= builder.scalar_of(a).bytes() && !to.is_float() =>
            {
                affine(a)?
            }
            _ => return None,
        };
        (derived.size() <= MAX_AFFINE_SIZE).then_some(derived)
    }

    /// Records a statement of the loop, but not the blocks inside it.
    pub fn record(&mut self, builder: &Builder, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value, expr) => {
                let affine = self.derive(builder, builder.scalar_of(*value), expr, MAX_DEPTH);
                self.affine_values.extend(affine.map(|affine| (*value, affine)));
                self.inner.insert(*value, expr.clone());
            }
            Stmt::For(counted) => _ = self.enter(builder, counted),
            _ => {}
        }
    }

    /// Emits a definition of `value` from its affine expression.
    pub fn define(&mut self, builder: &mut Builder, value: Value, affine: Polynomial) {
        let computed = affine.emit_as(builder, builder.scalar_of(value));
        let copy = copy_of(builder, computed);
        builder.push(Stmt::Let(value, copy));
        self.inside.insert(value);
        self.affine_values.insert(value, affine);
    }

    fn enter(&mut self, builder: &Builder, counted: &For) -> Option<()> {
        let exact = [
            self.affine(builder, counted.start),
            self.affine(builder, counted.end).or_else(|| self.count(builder, counted)),
        ];
        let is_exact = exact.iter().all(Option::is_some);
        let [start, end] = exact;
        let start = start.or_else(|| self.relaxed(builder, counted.start, -1))?;
        let end = end.or_else(|| self.relaxed(builder, counted.end, 1))?;
        let limits = [start, end - 1];
        let (first, last) = (self.extreme(&limits[0], -1)?, self.extreme(&limits[1], 1)?);
        let index = counted.index;
        self.ranges.push(Range { index, first, last, limits, is_exact, is_data: false });
        self.affine_values.insert(index, index.into());
        Some(())
    }

    /// The two values that `bound` chooses between, and the comparison that decides.
    fn choice(&self, bound: Value) -> Option<([Value; 2], CompareOp, [Value; 2])> {
        let &Expr::Select(condition, a, b) = self.definition(bound)? else { return None };
        let &Expr::Compare(op, left, right) = self.definition(condition)? else { return None };
        self.takes_hulls.then_some(([a, b], op, [left, right]))
    }

    /// `high - low`, if the loop counts from 0 to `low < high ? high - low : 0`, as one over a
    /// falling range does.
    fn count(&self, builder: &Builder, counted: &For) -> Option<Polynomial> {
        let ([count, otherwise], op, [low, high]) = self.choice(counted.end)?;
        let count = self.affine(builder, count)?;
        let is_count = op == CompareOp::Lt
            && [counted.start, otherwise].iter().all(|it| builder.constant_of(*it) == Some(0))
            && count == self.affine(builder, high)? - self.affine(builder, low)?;
        is_count.then_some(count)
    }

    /// An upper limit of a minimum if `sign` is 1, and a lower limit of a maximum if it is -1.
    fn relaxed(&self, builder: &Builder, bound: Value, sign: i64) -> Option<Polynomial> {
        let ([a, b], op, compared) = self.choice(bound)?;
        let takes_left = compared == [a, b];
        let is_minimum = match op {
            _ if !takes_left && compared != [b, a] => return None,
            CompareOp::Lt | CompareOp::Le => takes_left,
            CompareOp::Gt | CompareOp::Ge => !takes_left,
            CompareOp::Eq | CompareOp::Ne => return None,
        };
        let limits = [a, b].into_iter().filter_map(|side| self.affine(builder, side));
        limits.min_by_key(|limit| self.varies(limit)).filter(|_| is_minimum == (sign > 0))
    }

    /// The greatest value of a loop's bound if `sign` is 1, and the least if it is -1.
    fn extreme(&self, bound: &Polynomial, sign: i64) -> Option<Polynomial> {
        self.ranges_in(bound).try_fold(bound.clone(), |extreme, range| {
            let coefficient = bound.coefficient_of(range.index).as_constant()?;
            let end = if coefficient.signum() == sign { &range.last } else { &range.first };
            (self.takes_hulls && !range.is_data).then(|| extreme.at(range.index, end))
        })
    }

    /// The least and the greatest value of `affine`, if no loop is empty and nothing overflows.
    pub fn bounds(&self, builder: &mut Builder, affine: &Polynomial) -> [Polynomial; 2] {
        [false, true].map(|is_highest| {
            // Inner indices go first, since their limits may bring in outer ones.
            self.ranges.iter().rev().fold(affine.clone(), |extreme, range| {
                let coefficient = extreme.coefficient_of(range.index);
                if let Some(factor) = coefficient.as_constant() {
                    let limit = &range.limits[usize::from((factor > 0) == is_highest)];
                    return if factor == 0 { extreme } else { extreme.at(range.index, limit) };
                }
                let distance = (coefficient * (range.last.clone() - &range.first)).emit(builder);
                let zero = builder.index(0);
                let backwards = builder.min(distance, zero);
                match is_highest {
                    true => extreme.at(range.index, &range.last) - backwards,
                    false => extreme.at(range.index, &range.first) + backwards,
                }
            })
        })
    }

    /// Emits the bounds of `affine`, and requires that computing them did not overflow. The caller
    /// must require that they are not negative.
    pub fn exact_bounds(
        &self,
        builder: &mut Builder,
        affine: &Polynomial,
        guard: &mut Guard,
    ) -> [Value; 2] {
        let [lowest, highest] = self.bounds(builder, affine).map(|bound| bound.emit(builder));
        guard.compare(builder, CompareOp::Le, lowest, highest);
        let coefficients = Vec::from_iter(
            self.ranges_in(affine).map(|range| (range, affine.coefficient_of(range.index))),
        );
        // With one index and a coefficient of 1 or -1, an overflow would have failed that comparison.
        if !matches!(&coefficients[..], [(_, coefficient)] if matches!(coefficient.as_constant(), Some(-1 | 1)))
        {
            for (range, coefficient) in coefficients {
                guard.below(builder, range.last.clone() - &range.first, NO_OVERFLOW);
                guard.below(builder, coefficient + NO_OVERFLOW / 2, NO_OVERFLOW);
            }
        }
        [lowest, highest]
    }
}

/// An expression that yields `value`. The simplifier removes it.
pub(super) fn copy_of(builder: &mut Builder, value: Value) -> Expr {
    let always = builder.bool(true);
    Expr::Select(always, value, value)
}
