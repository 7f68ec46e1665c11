//! Index-set splitting for the boundaries of a grid: runs the first and last iterations of a loop apart
//! from its [interior](super::interior), whose indices are then linear.
//!
//! The same iterations run in the same order. One general copy of the loop serves both ends, and does
//! everything if the grid is too small to have an interior. Within the interior, a narrow boundary of an
//! innermost loop is unrolled, so that the nest can be planned as a whole.
//!
//! ```text
//! for i in 0..n {                          the nest as written, for i in 0..1
//!   for j in 0..m {                        for i in 1..n {
//!     use a[i - 1, (j + 1) % m]     =>       for j in 0..m - 1 { use a[i - 1, j + 1] }
//!   }                                        use a[i - 1, m % m]
//! }                                        }
//! ```

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{Block, Builder, CompareOp, For, Function, Label, Module, Schedule, Stmt, Value};
use rustc_hash::FxHashSet;

use super::interior::{Interior, Side, Unknown};
use super::model::refuse_hindrances;
use crate::control::leaves_early;
use crate::copy::Renaming;
use crate::cost;
use crate::loops::guard::Guard;
use crate::loops::height;
use crate::loops::indices::Definitions;
use crate::loops::unchecked::prune;
use crate::loops::unroll::iterations;
use crate::poll::fuel;
use crate::polynomial::Polynomial;

/// A longer nest is not copied.
const MAX_OPERATIONS: u32 = 1200;
/// The most operations in the unrolled iterations of both boundaries.
const MAX_UNROLLED_OPERATIONS: i64 = 400;

/// What has been done to a function.
#[derive(Default)]
pub(super) struct Splits {
    /// The outermost loops that were split.
    pub interiors: Vec<Label>,
    /// The general copies, which run few iterations.
    pub boundaries: Vec<Label>,
}

/// `module` is `None` if this kind of code does not poll.
pub(super) fn split(function: Function, module: Option<&mut Module>) -> (Function, Splits) {
    let (mut definitions, mut loop_indices) = (Definitions::default(), FxHashSet::default());
    walk(&function.body, &mut |stmt| match stmt {
        Stmt::Let(value, expr) => _ = definitions.insert(*value, expr.clone()),
        Stmt::For(counted) => _ = loop_indices.insert(counted.index),
        _ => {}
    });
    let (builder, body) = Builder::resume(function);
    let splits = Splits::default();
    let mut splitter = Splitter { builder, module, definitions, loop_indices, splits };
    splitter.block(body, None);
    (splitter.builder.finish(), splitter.splits)
}

/// What a loop tests before its interior, for itself and for the loops inside it.
#[derive(Default)]
struct Conditions {
    /// The values that the loop defines, which no condition may use.
    inside: FxHashSet<Value>,
    unknowns: Vec<Unknown>,
    /// Each must be at least zero.
    rooms: Vec<Polynomial>,
}

impl Conditions {
    fn before(counted: &For) -> Self {
        let mut inside = FxHashSet::from_iter([counted.index]);
        walk(&counted.body, &mut |stmt| stmt.definitions(|value| _ = inside.insert(*value)));
        Self { inside, ..Self::default() }
    }

    fn can_cover(&self, interior: &Interior) -> bool {
        interior.unknowns.iter().all(|(value, _)| !self.inside.contains(value))
    }

    fn cover(&mut self, interior: &Interior) {
        self.unknowns.extend(&interior.unknowns);
        self.rooms.extend(interior.rooms());
    }

    fn emit(self, builder: &mut Builder) -> Value {
        let mut guard = Guard::new(builder);
        for (value, most) in self.unknowns {
            guard.below(builder, Polynomial::from(value) + most, 2 * most);
        }
        for room in self.rooms {
            let (room, zero) = (room.emit(builder), builder.index(0));
            guard.compare(builder, CompareOp::Ge, room, zero);
        }
        guard.0
    }
}

struct Splitter<'a> {
    builder: Builder,
    module: Option<&'a mut Module>,
    definitions: Definitions,
    loop_indices: FxHashSet<Value>,
    splits: Splits,
}

impl Splitter<'_> {
    /// `outer` belongs to the loop in whose interior the block lies.
    fn block(&mut self, block: Block, mut outer: Option<&mut Conditions>) {
        let joined = (0..block.len()).map(|at| fuel::joined(&block[..at], &block[at]));
        for (joined, mut stmt) in Vec::from_iter(joined).into_iter().zip(block) {
            let counted =
                if let Stmt::For(counted) = &stmt { Some(counted) } else { joined.as_ref() };
            match counted {
                Some(counted) if counted.schedule != Schedule::Serial => self.builder.push(stmt),
                Some(counted) if let Some((counted, interior)) = self.worth_splitting(counted) => {
                    match outer.as_deref_mut() {
                        Some(outer) => self.split(counted, &interior, Some(outer)),
                        None => self.split_outermost(counted, &interior),
                    }
                }
                _ => {
                    for inner in fuel::interruptible_blocks(&mut stmt) {
                        self.builder.open();
                        self.block(std::mem::take(inner), outer.as_deref_mut());
                        *inner = self.builder.close();
                    }
                    self.builder.push(stmt);
                }
            }
        }
    }

    fn interior(&self, counted: &For) -> Option<Interior> {
        let is_fit = counted.step == 1
            && self.builder.function.label_span(counted.label).is_some()
            && !leaves_early(counted);
        is_fit
            .then(|| Interior::of(&self.builder, &self.definitions, &self.loop_indices, counted))?
    }

    /// Gives the loop without its polls.
    fn worth_splitting(&self, counted: &For) -> Option<(For, Interior)> {
        if cost::of_block(&counted.body).operations > MAX_OPERATIONS {
            return None;
        }
        refuse_hindrances(&counted.body).ok()?;
        let mut counted = counted.clone();
        fuel::remove(&mut counted.body);
        // The time then goes to a loop that no plan can take.
        if any(&counted.body, &mut |stmt| matches!(stmt, Stmt::Loop { .. })) {
            return None;
        }
        prune(&mut counted.body, &mut FxHashSet::default());
        let interior = self.interior(&counted)?;
        // A loop with no boundary of its own can still test for the one inside it.
        let is_outer_of_two = height(&counted.body) == 1;
        let serves = |inner: &For, own: &Interior| {
            let is_plain =
                own.is_whole() || (is_outer_of_two && unrolled_widths(inner, own).is_some());
            !interior.is_whole() || (is_plain && Conditions::before(&counted).can_cover(own))
        };
        let is_needed = interior.is_needed
            || any(&counted.body, &mut |stmt| {
                matches!(stmt, Stmt::For(inner)
                    if self.interior(inner).is_some_and(|own| own.is_needed && serves(inner, &own)))
            });
        is_needed.then_some((counted, interior))
    }

    fn split_outermost(&mut self, counted: For, interior: &Interior) {
        self.splits.interiors.push(counted.label);
        self.builder.open();
        self.split(counted, interior, None);
        let block = self.builder.close();
        match &mut self.module {
            Some(module) => fuel::insert_in(module, &mut self.builder, block),
            None => self.builder.extend(block),
        }
    }

    fn split(&mut self, counted: For, interior: &Interior, outer: Option<&mut Conditions>) {
        let Some(outer) = outer.filter(|outer| outer.can_cover(interior)) else {
            let mut own = Conditions::before(&counted);
            let inner = self.narrowed(&counted, interior, &mut own);
            let has_interior = own.emit(&mut self.builder);
            return self.between_boundaries(counted, inner, has_interior);
        };
        let inner = self.narrowed(&counted, interior, outer);
        let Some([before, after]) = unrolled_widths(&counted, interior) else {
            let always = self.builder.bool(true);
            return self.between_boundaries(counted, inner, always);
        };
        let end = inner.end;
        iterations(&mut self.builder, &counted, counted.start, before);
        self.builder.push(Stmt::For(inner));
        iterations(&mut self.builder, &counted, end, after);
    }

    /// Emits the bounds of the interior, and returns the loop over it.
    fn narrowed(&mut self, counted: &For, interior: &Interior, conditions: &mut Conditions) -> For {
        conditions.cover(interior);
        let [start, end] = interior.emit_bounds(&mut self.builder);
        let body = interior.simplified(&mut self.builder, counted.body.clone());
        self.builder.open();
        self.block(body, Some(conditions));
        For { start, end, body: self.builder.close(), ..*counted }
    }

    /// Emits a loop of two rounds. The first runs one boundary and `inner`, and the second the other.
    fn between_boundaries(&mut self, counted: For, inner: For, has_interior: Value) {
        let builder = &mut self.builder;
        let first_end = builder.select(has_interior, inner.start, counted.end);
        let [start, end, is_inner_left] =
            [counted.start, first_end, has_interior].map(|value| builder.var(value));
        let (label, last_end, last_start) = (builder.label(), counted.end, inner.end);
        let body = builder.block(|builder| {
            let general = For { start: builder.get(start), end: builder.get(end), ..counted };
            let copy = Renaming::default().copy(&[Stmt::For(general)], None, &mut builder.function);
            self.splits.boundaries.extend(copy.first().and_then(Stmt::label));
            builder.extend(copy);
            let is_left = builder.get(is_inner_left);
            let is_done = builder.not(is_left);
            builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
            builder.push(Stmt::For(inner));
            let no = builder.bool(false);
            builder.set(is_inner_left, no);
            builder.set(start, last_start);
            builder.set(end, last_end);
        });
        builder.push(Stmt::Loop { label, body });
    }
}

/// The iterations in each boundary, if they are few enough to be unrolled.
fn unrolled_widths(counted: &For, interior: &Interior) -> Option<[i64; 2]> {
    let widths = [interior.width(Side::Start)?, interior.width(Side::End)?];
    let cost = cost::of_block(&counted.body);
    let is_plain = !cost.is_open_ended || interior.is_whole();
    let operations = (widths[0] + widths[1]).saturating_mul(cost.operations.into());
    (is_plain && operations <= MAX_UNROLLED_OPERATIONS).then_some(widths)
}
