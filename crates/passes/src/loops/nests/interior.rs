//! Finds the *interior* of a loop: the iterations in which its tests for the boundary of a grid all
//! have their usual outcome.
//!
//! Such a test compares the loop's index, give or take the indices of inner loops, with something near
//! one of its ends. It may decide a branch, a clamp, a remainder or the wraparound of a negative index.
//!
//! | Written | Usually | From | Up to |
//! |---|---|---|---|
//! | `a[(j + 1) % n]` | `a[j + 1]` | | `n - 1` |
//! | `a[j - 1]` | No wraparound | 1 | |
//! | `a[max(j + k, 0)]`, for `k` from `-w` | `a[j + k]` | `w` | |
//! | `for k in max(j - w, 0)..j + 1` | `for d in -w..1`, with `k = j + d` | `w` | |
//!
//! The last is a *window*: an inner loop that only reads, and whose bounds slide with the index. Once it
//! counts from that index, it is the same loop in every lane.
//!
//! What is near an end is guessed from typical sizes. A wrong guess only leaves the interior short.

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{BinaryOp, Block, Builder, CompareOp, Expr, For, Scalar, Stmt, UnaryOp, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::control::{ends_in_failure, rewrite_block};
use crate::loops::indices::{Definitions, Indices, copy_of};
use crate::loops::wraparound::wraparound;
use crate::loops::{height, profit};
use crate::polynomial::Polynomial;

/// The typical length of an axis, and the typical value of any other unknown, such as a window's radius.
const LONG: i64 = 1000;
const SHORT: i64 = 2;
/// A boundary takes at most one part in so many of a typical loop.
const BOUNDARY_PARTS: i64 = 8;
/// With every unknown below the first of a pair in magnitude, a number that must stay below the second
/// can still be a sum of many. The tests are then comparisons of plain integers.
const WIDE: Magnitudes = Magnitudes { unknown: 1 << 40, number: 1 << 60 };
const NARROW: Magnitudes = Magnitudes { unknown: 1 << 25, number: 1 << 31 };

#[derive(Clone, Copy)]
struct Magnitudes {
    unknown: i64,
    number: i64,
}

/// A value from outside the loop, and the magnitude that it must be below.
pub(super) type Unknown = (Value, i64);

/// One end of the iterations of a loop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Start,
    End,
}

/// What a test decides.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Wraparound,
    /// An index that is clamped, or taken modulo a length.
    Index,
    Other,
}

/// What a value is throughout the interior.
enum Usual {
    Truth(bool),
    Number(Polynomial),
}

/// An inner loop whose index is `shift` plus a number within `bounds`.
struct Window {
    shift: Polynomial,
    bounds: [Polynomial; 2],
}

pub(super) struct Interior {
    /// The loop's own start and end.
    whole: [Polynomial; 2],
    /// It starts at the greatest of the first list, and ends at the least of the second.
    limits: [Vec<Polynomial>; 2],
    pub unknowns: Vec<Unknown>,
    usual: FxHashMap<Value, Usual>,
    /// By the indices of their loops.
    windows: FxHashMap<Value, Window>,
    /// Whether some test keeps the loop from being optimised as it stands.
    pub is_needed: bool,
}

impl Interior {
    /// `loop_indices` has those of all the function's loops.
    pub fn of(
        builder: &Builder,
        definitions: &Definitions,
        loop_indices: &FxHashSet<Value>,
        counted: &For,
    ) -> Option<Self> {
        let indices = Indices::without_overflow(builder, definitions, counted);
        let [first, last] = indices.ranges.first()?.limits.clone();
        let whole = [first, last + 1];
        let limits = whole.clone().map(|limit| vec![limit]);
        let (unknowns, usual, windows) = Default::default();
        let interior = Self { whole, limits, unknowns, usual, windows, is_needed: false };
        let uses = Uses::of(builder, definitions, &indices, counted);
        let mut analysis = Analysis { builder, indices, loop_indices, uses, interior };
        analysis.interior.unknowns = analysis.unknowns_in(&[&counted.index.into()], Scalar::I64)?;
        let mut used = vec![counted.start, counted.end];
        walk(&counted.body, &mut |stmt| stmt.operands(|operand| used.push(*operand)));
        used.retain(|value| analysis.indices.is_invariant(*value));
        analysis.require_no_overflow(used)?;
        walk(&counted.body, &mut |stmt| analysis.statement(stmt));
        Some(analysis.interior)
    }

    /// How many iterations lie outside it at one end, if that is constant.
    pub fn width(&self, side: Side) -> Option<i64> {
        let [limit] = &self.limits[side as usize][..] else { return None };
        side.inwards(&self.whole[side as usize], limit).as_constant()
    }

    pub fn is_whole(&self) -> bool {
        [Side::Start, Side::End].iter().all(|side| self.width(*side) == Some(0))
    }

    /// Each of these is at least zero if the interior does not end before it starts.
    pub fn rooms(&self) -> impl Iterator<Item = Polynomial> {
        let [starts, ends] = &self.limits;
        starts.iter().flat_map(|start| ends.iter().map(move |end| end.clone() - start))
    }

    pub fn emit_bounds(&self, builder: &mut Builder) -> [Value; 2] {
        [Side::Start, Side::End].map(|side| {
            let limits = &self.limits[side as usize];
            let first = limits[0].emit(builder);
            limits[1..].iter().fold(first, |bound, limit| {
                let limit = limit.emit(builder);
                match side {
                    Side::Start => builder.max(bound, limit),
                    Side::End => builder.min(bound, limit),
                }
            })
        })
    }

    /// The loop's body as it is in the interior.
    pub fn simplified(&self, builder: &mut Builder, body: Block) -> Block {
        builder.block(|builder| {
            rewrite_block(builder, body, &mut |builder, stmt| match stmt {
                Stmt::Let(value, _) if let Some(usual) = self.usual.get(&value) => {
                    let usual = match usual {
                        Usual::Truth(truth) => builder.bool(*truth),
                        Usual::Number(number) => number.emit_as(builder, builder.scalar_of(value)),
                    };
                    let copy = copy_of(builder, usual);
                    builder.push(Stmt::Let(value, copy));
                }
                Stmt::For(inner) if let Some(window) = self.windows.get(&inner.index) => {
                    let [start, end] = window.bounds.each_ref().map(|bound| bound.emit(builder));
                    let index = builder.function.new_value(Scalar::I64);
                    let body = builder.block(|builder| {
                        let shift = window.shift.emit(builder);
                        builder.push(Stmt::Let(
                            inner.index,
                            Expr::Binary(BinaryOp::Add, shift, index),
                        ));
                        builder.extend(inner.body);
                    });
                    builder.push(Stmt::For(For { index, start, end, body, ..inner }));
                }
                other => builder.push(other),
            });
        })
    }

    fn narrow(&mut self, side: Side, limit: Polynomial) {
        let limits = &mut self.limits[side as usize];
        let gain = |known: &Polynomial| side.inwards(known, &limit).as_constant();
        if !limits.iter().any(|known| gain(known).is_some_and(|gain| gain <= 0)) {
            limits.retain(|known| gain(known).is_none());
            limits.push(limit);
        }
    }
}

impl Side {
    /// How much further from this end `to` lies than `from`.
    fn inwards(self, from: &Polynomial, to: &Polynomial) -> Polynomial {
        (to.clone() - from) * if self == Self::Start { 1 } else { -1 }
    }
}

/// How a loop's body uses its comparisons and unknowns.
#[derive(Default)]
struct Uses {
    purposes: FxHashMap<Value, Purpose>,
    /// The unknowns that are likely to be the lengths of axes.
    lengths: FxHashSet<Value>,
    has_branches: bool,
    is_innermost: bool,
}

impl Uses {
    fn of(builder: &Builder, definitions: &Definitions, indices: &Indices, counted: &For) -> Self {
        let mut uses = Self { is_innermost: height(&counted.body) == 0, ..Self::default() };
        let range = &indices.ranges[0];
        uses.lengths.extend(rising_unknowns(&(range.last.clone() - &range.first)));
        let bounds_loop = |value: Value| {
            let is_bound = |it: &For| it.start == value || it.end == value;
            any(&counted.body, &mut |stmt| matches!(stmt, Stmt::For(it) if is_bound(it)))
        };
        walk(&counted.body, &mut |stmt| match *stmt {
            Stmt::Let(value, ref expr @ Expr::Select(condition, ..)) => {
                if wraparound(builder, |it| definitions.get(&it), expr).is_some() {
                    uses.purposes.entry(condition).or_insert(Purpose::Wraparound);
                } else if is_index(builder, value) && !bounds_loop(value) {
                    uses.purposes.insert(condition, Purpose::Index);
                }
            }
            Stmt::Let(_, Expr::Binary(BinaryOp::Rem, _, length)) => uses
                .lengths
                .extend(indices.affine(builder, length).iter().flat_map(rising_unknowns)),
            Stmt::Let(_, Expr::Compare(CompareOp::Ge, _, length))
                if builder.scalar_of(length) == Scalar::U64 =>
            {
                uses.lengths
                    .extend(indices.affine(builder, length).iter().flat_map(rising_unknowns))
            }
            Stmt::If { ref then, .. } => uses.has_branches |= !ends_in_failure(then),
            _ => {}
        });
        uses
    }
}

fn is_index(builder: &Builder, value: Value) -> bool {
    matches!(builder.scalar_of(value), Scalar::I32 | Scalar::I64)
}

/// The values that a polynomial rises with.
fn rising_unknowns(polynomial: &Polynomial) -> Vec<Value> {
    polynomial.terms().filter(|term| term.1 > 0).flat_map(|term| term.0).copied().collect()
}

/// A limit on the loop's index that makes one inequality hold.
struct Limit {
    side: Side,
    at: Polynomial,
    /// Whether it leaves out some iterations of a typical loop.
    cuts: bool,
    has_inner_indices: bool,
}

struct Analysis<'a> {
    builder: &'a Builder,
    indices: Indices<'a>,
    loop_indices: &'a FxHashSet<Value>,
    uses: Uses,
    interior: Interior,
}

impl Analysis<'_> {
    /// Covers each `i32` that is widened on the way to these values from outside.
    fn require_no_overflow(&mut self, mut waiting: Vec<Value>) -> Option<()> {
        let mut seen = FxHashSet::default();
        while let Some(value) = waiting.pop() {
            let is_new = self.builder.scalar_of(value).is_integer() && seen.insert(value);
            match self.indices.definition(value).filter(|_| is_new) {
                Some(&Expr::Convert(narrow)) if self.builder.scalar_of(narrow) == Scalar::I32 => {
                    let number = self.indices.widened(self.builder, narrow)?;
                    if number != narrow.into() {
                        self.require(self.unknowns_in(&[&number], Scalar::I32)?);
                    }
                    waiting.push(narrow);
                }
                Some(expr) => expr.operands(|operand| waiting.push(*operand)),
                None => {}
            }
        }
        Some(())
    }

    fn require(&mut self, unknowns: Vec<Unknown>) {
        for unknown in unknowns {
            if !self.interior.unknowns.contains(&unknown) {
                self.interior.unknowns.push(unknown);
            }
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        self.indices.record(self.builder, stmt);
        if let Stmt::For(inner) = stmt {
            self.note_window(inner);
        }
        let Stmt::Let(value, ref expr) = *stmt else { return };
        let Some(usual) = self.usual(value, expr) else { return };
        if let Usual::Number(number) = &usual {
            self.indices.equate(value, number.clone());
        }
        self.interior.usual.insert(value, usual);
    }

    fn note_window(&mut self, inner: &For) -> Option<()> {
        let range = self.indices.ranges.iter().find(|it| it.index == inner.index && it.is_exact)?;
        let (index, [first, last]) = (self.indices.index(), range.limits.clone());
        let factor = first.coefficient_of(index).as_constant().filter(|factor| *factor != 0)?;
        let varying = profit::varying(inner.index, &inner.body);
        let stores_along =
            |it: &Stmt| matches!(it, Stmt::Store { address, .. } if varying.contains(address));
        if last.coefficient_of(index) != factor.into()
            || any(&inner.body, &mut |it| stores_along(it))
        {
            return None;
        }
        let unknowns = self.unknowns_in(&[&first, &last], Scalar::I64)?;
        self.require(unknowns);
        let shift = Polynomial::from(index) * factor;
        let bounds = [first - &shift, last + 1 - &shift];
        self.interior.windows.insert(inner.index, Window { shift, bounds });
        self.interior.is_needed = true;
        Some(())
    }

    fn number(&self, value: Value) -> Option<Polynomial> {
        self.indices.affine(self.builder, value).filter(|_| is_index(self.builder, value))
    }

    fn truth(&self, value: Value) -> Option<bool> {
        match self.interior.usual.get(&value)? {
            Usual::Truth(truth) => Some(*truth),
            Usual::Number(_) => None,
        }
    }

    fn usual(&mut self, value: Value, expr: &Expr) -> Option<Usual> {
        match *expr {
            Expr::Compare(CompareOp::Lt, signs, zero)
                if self.builder.constant_of(zero) == Some(0) && self.have_one_sign(signs) =>
            {
                Some(Usual::Truth(false))
            }
            Expr::Compare(op, a, b) => {
                let purpose = self.uses.purposes.get(&value).copied().unwrap_or(Purpose::Other);
                self.comparison(op, [a, b], purpose).map(Usual::Truth)
            }
            Expr::Select(condition, a, b) => {
                self.number(if self.truth(condition)? { a } else { b }).map(Usual::Number)
            }
            Expr::Unary(UnaryOp::Not, a) => Some(Usual::Truth(!self.truth(a)?)),
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b)
                if self.builder.scalar_of(value) == Scalar::Bool =>
            {
                let (decisive, truths) = (op == BinaryOp::Or, [a, b].map(|it| self.truth(it)));
                let is_decided = truths.contains(&Some(decisive));
                (is_decided || !truths.contains(&None))
                    .then_some(Usual::Truth(is_decided == decisive))
            }
            Expr::Binary(BinaryOp::Rem, a, b) => self.remainder(a, self.number(b)?),
            Expr::Binary(BinaryOp::And, a, mask) => {
                let modulus = self.builder.constant_of(mask)?.checked_add(1)?;
                let modulus = i64::try_from(modulus).ok().filter(|it| it.count_ones() == 1)?;
                self.remainder(a, modulus.into())
            }
            Expr::Convert(a)
                if [a, value].map(|it| self.builder.scalar_of(it))
                    == [Scalar::I32, Scalar::I64] =>
            {
                let number = self.number(a)?;
                self.require(self.unknowns_in(&[&number], Scalar::I32)?);
                Some(Usual::Number(number))
            }
            _ => None,
        }
    }

    /// Whether this is the `xor` of a remainder that is not negative with its divisor. Python's `%`
    /// tests its sign.
    fn have_one_sign(&self, signs: Value) -> bool {
        matches!(self.indices.definition(signs), Some(&Expr::Binary(BinaryOp::Xor, rest, by))
            if self.interior.usual.contains_key(&rest)
                && matches!(self.indices.definition(rest),
                    Some(&Expr::Binary(BinaryOp::Rem, _, divisor)) if divisor == by))
    }

    fn comparison(&mut self, op: CompareOp, [a, b]: [Value; 2], purpose: Purpose) -> Option<bool> {
        let (scalar, a, b) = (self.builder.scalar_of(a), self.number(a)?, self.number(b)?);
        let unknowns = self.unknowns_in(&[&a, &b], scalar)?;
        let (above, below) = (a.clone() - &b, b - a);
        // Either outcome, and what is at least zero if the comparison has it.
        let cases = match op {
            CompareOp::Lt => [(true, below - 1), (false, above)],
            CompareOp::Le => [(true, below), (false, above - 1)],
            CompareOp::Gt => [(true, above - 1), (false, below)],
            CompareOp::Ge => [(true, above), (false, below - 1)],
            CompareOp::Eq => [(false, above - 1), (false, below - 1)],
            CompareOp::Ne => [(true, above - 1), (true, below - 1)],
        };
        let (outcome, limit) = cases.iter().find_map(|it| Some((it.0, self.limit(&it.1)?)))?;
        // The guard of a loop deals with an index that never wraps around.
        if purpose == Purpose::Wraparound && (outcome || !limit.cuts) {
            return None;
        }
        self.adopt([limit], unknowns, purpose);
        Some(outcome)
    }

    /// It is the dividend itself, or one modulus less as in `(i - 1 + n) % n`.
    fn remainder(&mut self, dividend: Value, modulus: Polynomial) -> Option<Usual> {
        let (scalar, dividend) = (self.builder.scalar_of(dividend), self.number(dividend)?);
        let unknowns = self.unknowns_in(&[&dividend, &modulus], scalar)?;
        let (limits, rest) =
            [dividend.clone(), dividend - &modulus].into_iter().find_map(|rest| {
                Some(([self.limit(&rest)?, self.limit(&(modulus.clone() - &rest - 1))?], rest))
            })?;
        self.adopt(limits, unknowns, Purpose::Index);
        Some(Usual::Number(rest))
    }

    fn adopt(
        &mut self,
        limits: impl IntoIterator<Item = Limit>,
        unknowns: Vec<Unknown>,
        purpose: Purpose,
    ) {
        let interior = &mut self.interior;
        for Limit { side, at, cuts, has_inner_indices } in limits {
            let is_fixed =
                side.inwards(&interior.whole[side as usize], &at).as_constant().is_some();
            interior.is_needed |= cuts
                && match purpose {
                    Purpose::Index => true,
                    Purpose::Wraparound => is_fixed || interior.whole[0] == 0.into(),
                    Purpose::Other => {
                        self.uses.has_branches
                            && (has_inner_indices || (is_fixed && self.uses.is_innermost))
                    }
                };
            interior.narrow(side, at);
        }
        self.require(unknowns);
    }

    /// The limit within which `room` is at least zero for all inner indices, if it lies near an end.
    fn limit(&self, room: &Polynomial) -> Option<Limit> {
        let (index, mut least, mut radii) = (self.indices.index(), room.clone(), Vec::new());
        let mut widths = Vec::new();
        for range in self.indices.ranges[1..].iter().rev() {
            let factor = least.coefficient_of(range.index).as_constant()?;
            if factor != 0 {
                least = least.at(range.index, &range.limits[usize::from(factor < 0)]);
                let width = range.limits[1].clone() - &range.limits[0];
                radii.extend(rising_unknowns(&width));
                widths.push(width);
            }
        }
        let (side, at) = match least.coefficient_of(index).as_constant()? {
            1 => (Side::Start, Polynomial::from(index) - &least),
            -1 => (Side::End, least + index + 1),
            _ => return None,
        };
        let typical = |polynomial: &Polynomial| {
            let size = |it| match self.uses.lengths.contains(it) && !radii.contains(it) {
                true => LONG,
                false => SHORT,
            };
            let term = |(factors, times): (_, i64)| {
                <[Value]>::iter(factors).map(size).fold(times, i64::saturating_mul)
            };
            polynomial.terms().map(term).fold(0, i64::saturating_add)
        };
        let whole = &self.interior.whole;
        let (cut, count) =
            (side.inwards(&whole[side as usize], &at), typical(&(whole[1].clone() - &whole[0])));
        // A limit that moves with an outer loop is a diagonal.
        let moves = cut.terms().flat_map(|term| term.0).any(|it| self.loop_indices.contains(it));
        let (cut, most) = (typical(&cut), count / BOUNDARY_PARTS);
        let has_inner_indices = self.indices.ranges_in(room).any(|range| range.index != index);
        let are_short = widths.iter().all(|width| (0..=most).contains(&typical(width)));
        (!moves && are_short && most > 1 && (-most..=most).contains(&cut)).then_some(Limit {
            side,
            at,
            cuts: cut > 0,
            has_inner_indices,
        })
    }

    /// The unknowns that some numbers depend on, with limits that keep those within a type.
    fn unknowns_in(&self, numbers: &[&Polynomial], scalar: Scalar) -> Option<Vec<Unknown>> {
        let (most, mut found) = (if scalar == Scalar::I32 { NARROW } else { WIDE }, Vec::new());
        let mut magnitudes = numbers.iter().map(|it| self.magnitude(it, most.unknown, &mut found));
        magnitudes.all(|magnitude| magnitude < most.number as f64).then_some(found)
    }

    fn magnitude(&self, number: &Polynomial, most: i64, unknowns: &mut Vec<Unknown>) -> f64 {
        let mut of_factor =
            |factor: &Value| match self.indices.ranges.iter().find(|it| it.index == *factor) {
                Some(range) => {
                    range.limits.iter().map(|it| self.magnitude(it, most, unknowns)).sum()
                }
                None => {
                    unknowns.push((*factor, most));
                    most as f64
                }
            };
        let of_term = |(factors, coefficient): (&[Value], i64)| {
            factors.iter().map(&mut of_factor).product::<f64>() * (coefficient as f64).abs()
        };
        number.terms().map(of_term).sum()
    }
}
