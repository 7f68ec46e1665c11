//! What is known about the integers and addresses of one loop and the loops inside it.
//!
//! The *form* of a value is a polynomial in values from outside the loop and in loop indices, and is
//! linear in the indices. It equals the value modulo the range of the value's type.

use hotloop_ir::visit::walk;
use hotloop_ir::{BinaryOp, Builder, CompareOp, Expr, For, Scalar, Stmt, UnaryOp, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::polynomial::Polynomial;

/// How far the definitions of outer values are followed.
const MAX_DEPTH: u32 = 8;
const MAX_FORM_SIZE: usize = 48;

/// With counts and slopes below this, a few of their products can be added without overflow.
const MODEST: i64 = 1 << 30;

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
    forms: FxHashMap<Value, Polynomial>,
    /// The loop's own, and those of inner loops whose bounds never change.
    pub ranges: Vec<Range>,
}

impl<'a> Nest<'a> {
    /// Statements must then be shown to [`Self::learn`] in order.
    pub fn new(builder: &Builder, outer: &'a Definitions, counted: &For) -> Self {
        let (inner, mut inside, forms, ranges): (_, FxHashSet<_>, _, _) = Default::default();
        inside.insert(counted.index);
        walk(&counted.body, &mut |stmt| stmt.definitions(|value| _ = inside.insert(*value)));
        let mut nest = Self { outer, inner, inside, forms, ranges };
        nest.enter(builder, counted);
        nest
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

    /// The ranges of the indices that `form` depends on.
    pub fn ranges_in<'b>(&'b self, form: &'b Polynomial) -> impl Iterator<Item = &'b Range> {
        self.ranges.iter().filter(|range| form.mentions(range.index))
    }

    pub fn varies(&self, form: &Polynomial) -> bool {
        self.ranges_in(form).next().is_some()
    }

    pub fn depends_on_data(&self, form: &Polynomial) -> bool {
        self.ranges_in(form).any(|range| range.is_data)
    }

    /// Notes that from here on `index`, an `i64`, is known to lie below `length`.
    pub fn bound(&mut self, index: Value, length: Polynomial) {
        if self.ranges.iter().all(|range| range.index != index) {
            self.ranges.push(Range { index, first: 0.into(), last: length - 1, is_data: true });
            self.forms.insert(index, index.into());
        }
    }

    /// Notes that a value is now defined before the loop.
    pub fn hoist(&mut self, value: Value, expr: &Expr) {
        self.inside.remove(&value);
        self.inner.insert(value, expr.clone());
    }

    pub fn form(&self, builder: &Builder, value: Value) -> Option<Polynomial> {
        self.form_within(builder, value, MAX_DEPTH)
    }

    fn form_within(&self, builder: &Builder, value: Value, depth: u32) -> Option<Polynomial> {
        let scalar = builder.scalar_of(value);
        if !scalar.is_integer() && scalar != Scalar::Ptr {
            return None;
        }
        if let Some(bits) = builder.constant_of(value) {
            return Some((scalar.to_integer(bits) as i64).into());
        }
        if !self.is_invariant(value) {
            return self.forms.get(&value).cloned();
        }
        let expr = self.definition(value).filter(|_| depth > 0 && scalar.bytes() == 8);
        let form = expr.and_then(|expr| self.derive(builder, scalar, expr, depth - 1));
        Some(form.unwrap_or_else(|| value.into()))
    }

    fn derive(&self, builder: &Builder, to: Scalar, expr: &Expr, depth: u32) -> Option<Polynomial> {
        let form = |value: Value| self.form_within(builder, value, depth);
        let derived = match *expr {
            Expr::Offset(a, b) | Expr::Binary(BinaryOp::Add, a, b) => form(a)? + form(b)?,
            Expr::Binary(BinaryOp::Sub, a, b) => form(a)? - form(b)?,
            Expr::Binary(BinaryOp::Mul, a, b) => {
                let (a, b) = (form(a)?, form(b)?);
                (!self.varies(&a) || !self.varies(&b)).then(|| a * b)?
            }
            Expr::Binary(BinaryOp::Shl, a, b) => {
                form(a)? * (1 << builder.constant_of(b).filter(|count| *count < 32)?)
            }
            Expr::Select(_, a, b) if a == b => form(a)?,
            Expr::Unary(UnaryOp::Neg, a) => form(a)? * -1,
            Expr::Convert(a) | Expr::Bitcast(a)
                if to.bytes() <= builder.scalar_of(a).bytes() && !to.is_float() =>
            {
                form(a)?
            }
            _ => return None,
        };
        (derived.size() <= MAX_FORM_SIZE).then_some(derived)
    }

    /// Takes in a statement of the loop, but not the blocks inside it.
    pub fn learn(&mut self, builder: &Builder, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value, expr) => {
                let form = self.derive(builder, builder.scalar_of(*value), expr, MAX_DEPTH);
                self.forms.extend(form.map(|form| (*value, form)));
                self.inner.insert(*value, expr.clone());
            }
            Stmt::For(counted) => self.enter(builder, counted),
            _ => {}
        }
    }

    /// Emits a definition of `value` from its form.
    pub fn define(&mut self, builder: &mut Builder, value: Value, form: Polynomial) {
        let computed = form.emit_as(builder, builder.scalar_of(value));
        let copy = copy_of(builder, computed);
        builder.push(Stmt::Let(value, copy));
        self.inside.insert(value);
        self.forms.insert(value, form);
    }

    fn enter(&mut self, builder: &Builder, counted: &For) {
        let fixed = |value| self.form(builder, value).filter(|form| !self.varies(form));
        if let (Some(first), Some(end)) = (fixed(counted.start), fixed(counted.end)) {
            self.ranges.push(Range { index: counted.index, first, last: end - 1, is_data: false });
            self.forms.insert(counted.index, counted.index.into());
        }
    }

    /// The least and the greatest value of `form`, if no loop is empty and nothing overflows.
    pub fn bounds(&self, builder: &mut Builder, form: &Polynomial) -> [Polynomial; 2] {
        let (mut lowest, mut highest) = (form.clone(), form.clone());
        for range in self.ranges_in(form) {
            let slope = form.slope(range.index);
            let falls = slope.as_constant().is_some_and(|slope| slope < 0);
            let (low, high) =
                if falls { (&range.last, &range.first) } else { (&range.first, &range.last) };
            (lowest, highest) = (lowest.at(range.index, low), highest.at(range.index, high));
            if slope.as_constant().is_none() {
                let distance = (slope * (range.last.clone() - &range.first)).emit(builder);
                let zero = builder.index(0);
                let backwards = builder.min(distance, zero);
                (lowest, highest) = (lowest + backwards, highest - backwards);
            }
        }
        [lowest, highest]
    }

    /// Requires that the bounds of `form` are true ones, provided that they are not negative.
    pub fn exact_bounds(
        &self,
        builder: &mut Builder,
        form: &Polynomial,
        test: &mut Test,
    ) -> [Value; 2] {
        let [lowest, highest] = self.bounds(builder, form).map(|bound| bound.emit(builder));
        test.compare(builder, CompareOp::Le, lowest, highest);
        let slopes =
            Vec::from_iter(self.ranges_in(form).map(|range| (range, form.slope(range.index))));
        // A single step of one covers no more than the 64 bits that the comparison sees.
        if !matches!(&slopes[..], [(_, slope)] if matches!(slope.as_constant(), Some(-1 | 1))) {
            for (range, slope) in slopes {
                test.below(builder, range.last.clone() - &range.first, MODEST);
                test.below(builder, slope + MODEST / 2, MODEST);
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

/// A conjunction that is being emitted.
pub(super) struct Test(pub Value);

impl Test {
    pub fn new(builder: &mut Builder) -> Self {
        Self(builder.bool(true))
    }

    pub fn require(&mut self, builder: &mut Builder, condition: Value) {
        self.0 = builder.and(self.0, condition);
    }

    pub fn compare(&mut self, builder: &mut Builder, op: CompareOp, a: Value, b: Value) {
        let holds = builder.compare(op, a, b);
        self.require(builder, holds);
    }

    /// Requires `0 <= value < limit`.
    pub fn below(&mut self, builder: &mut Builder, value: Polynomial, limit: i64) {
        let (value, limit) = (value.emit_as(builder, Scalar::U64), builder.int(Scalar::U64, limit));
        self.compare(builder, CompareOp::Lt, value, limit);
    }
}
