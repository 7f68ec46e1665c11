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
    /// Whether it is no loop's index, but a value that has passed a bounds check.
    is_data: bool,
}

pub(super) struct Nest<'a> {
    outer: &'a Definitions,
    inner: Definitions,
    inside: FxHashSet<Value>,
    affine_values: FxHashMap<Value, Polynomial>,
    /// The range of the loop's own index, then those of inner loops whose bounds never change.
    pub ranges: Vec<Range>,
    /// Whether a loop whose bounds change, as in a triangle, gets a range that covers them all.
    takes_hulls: bool,
}

impl<'a> Nest<'a> {
    /// Statements must then be shown to [`Self::record`] in order.
    pub fn new(builder: &Builder, outer: &'a Definitions, counted: &For) -> Self {
        let (inner, mut inside, affine_values, ranges): (_, FxHashSet<_>, _, _) =
            Default::default();
        inside.insert(counted.index);
        walk(&counted.body, &mut |stmt| stmt.definitions(|value| _ = inside.insert(*value)));
        let mut nest = Self { outer, inner, inside, affine_values, ranges, takes_hulls: false };
        nest.enter(builder, counted);
        nest
    }

    pub fn with_hulls(builder: &Builder, outer: &'a Definitions, counted: &For) -> Self {
        Self { takes_hulls: true, ..Self::new(builder, outer, counted) }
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
            self.ranges.push(Range { index, first: 0.into(), last: length - 1, is_data: true });
            self.affine_values.insert(index, index.into());
        }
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
        let expr = self.definition(value).filter(|_| depth > 0 && scalar.bytes() == 8);
        let affine = expr.and_then(|expr| self.derive(builder, scalar, expr, depth - 1));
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
            Stmt::For(counted) => self.enter(builder, counted),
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

    fn enter(&mut self, builder: &Builder, counted: &For) {
        let fixed = |value, sign| self.extreme(self.affine(builder, value)?, sign);
        if let (Some(first), Some(end)) = (fixed(counted.start, -1), fixed(counted.end, 1)) {
            self.ranges.push(Range { index: counted.index, first, last: end - 1, is_data: false });
            self.affine_values.insert(counted.index, counted.index.into());
        }
    }

    /// The greatest value of a loop's bound if `sign` is 1, and the least if it is -1.
    fn extreme(&self, bound: Polynomial, sign: i64) -> Option<Polynomial> {
        self.ranges_in(&bound).try_fold(bound.clone(), |extreme, range| {
            let coefficient = bound.coefficient_of(range.index).as_constant()?;
            let end = if coefficient.signum() == sign { &range.last } else { &range.first };
            (self.takes_hulls && !range.is_data).then(|| extreme.at(range.index, end))
        })
    }

    /// The least and the greatest value of `affine`, if no loop is empty and nothing overflows.
    pub fn bounds(&self, builder: &mut Builder, affine: &Polynomial) -> [Polynomial; 2] {
        let (mut lowest, mut highest) = (affine.clone(), affine.clone());
        for range in self.ranges_in(affine) {
            let coefficient = affine.coefficient_of(range.index);
            let falls = coefficient.as_constant().is_some_and(|coefficient| coefficient < 0);
            let (low, high) =
                if falls { (&range.last, &range.first) } else { (&range.first, &range.last) };
            (lowest, highest) = (lowest.at(range.index, low), highest.at(range.index, high));
            if coefficient.as_constant().is_none() {
                let distance = (coefficient * (range.last.clone() - &range.first)).emit(builder);
                let zero = builder.index(0);
                let backwards = builder.min(distance, zero);
                (lowest, highest) = (lowest + backwards, highest - backwards);
            }
        }
        [lowest, highest]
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
