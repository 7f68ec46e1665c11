//! Unroll-and-jam: runs a few iterations of an outer loop, its *rows*, through one inner loop.
//!
//! A recurrence waits for its last result in every step, and several of them hide each other's
//! latency. If each row needs the one above, as in edit distance or Gauss-Seidel, the rows advance as
//! a *wavefront*: each lags the one above by the *skew*, and takes its neighbours from registers.
//!
//! ```text
//! for i in 0..n {              for i in 0..n step 4 {
//!   before(i)                    for r in i..i + 4 { before(r); the first steps of r }
//!   for j in range(i) {   =>     for j in the steps that all four have {
//!     step(i, j)                   step(i, j); step(i + 1, j - skew); ...
//!   }                            }
//!   after(i)                     for r in i..i + 4 { the last steps of r; after(r) }
//! }                            }
//! ```
//!
//! Loops inside the step are fused too. Each row keeps its own order. It is legal if nothing that now
//! runs before a part of an earlier row [depends](super::dependence) on that part.

use hotloop_ir::visit::any;
use hotloop_ir::{BinaryOp, Builder, For, Local, Stmt, Value};

use super::arrays::Location;
use super::dependence::{Direction, Pair};
use super::model::Nest;
use super::phases::Phases;
use super::wavefront::{Front, HISTORY};
use super::writer::{Instance, Mode, Writer};
use crate::control::leaves_early;
use crate::failure::can_fail;
use crate::polynomial::Polynomial;

const MAX_SKEW: i64 = 2;
/// A group with fewer steps in common gains less than it costs to start and end.
const MIN_STEPS: i64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Jam {
    /// Of the inner loop, in the outer one's body.
    pub position: usize,
    pub rows: u32,
    pub skew: i64,
    /// Whether a row may need another of its group.
    pub is_wavefront: bool,
    /// Whether each row has a lane: see [`super::wavefront`].
    pub is_in_lanes: bool,
}

impl Jam {
    /// The legal jam with the least skew.
    pub fn find(
        builder: &Builder,
        nest: &Nest,
        outer: &For,
        position: usize,
        rows: u32,
        is_in_lanes: bool,
    ) -> Option<Self> {
        let inner = Phases::new(builder, &outer.body, position)?.inner;
        if inner.step != 1 || leaves_early(inner) || !can_fuse(nest, &inner.body, outer.index) {
            return None;
        }
        // A row may fail after its inner loop, if the later rows have had no effect by then.
        let has_effect = &mut |stmt: &Stmt| matches!(stmt, Stmt::Store { .. } | Stmt::Fail { .. });
        if can_fail(&outer.body) && any(&outer.body[..=position], has_effect) {
            return None;
        }
        let accesses = nest.accesses(builder, outer);
        let in_one_group = Pair::all(nest, &accesses).map(|pair| {
            let room = pair.distance(outer.index) * -1 + i64::from(rows - 1);
            pair.along(outer.index, Direction::Later).given(room)
        });
        let pairs = Vec::from_iter(in_one_group.filter(Pair::may_meet));
        let most = if any(&inner.body, &mut Stmt::is_loop) { 0 } else { MAX_SKEW };
        let mut jams = (i64::from(is_in_lanes)..=most).map(|skew| Self {
            position,
            rows,
            skew,
            is_wavefront: !pairs.is_empty(),
            is_in_lanes,
        });
        jams.find(|jam| {
            pairs.iter().all(|pair| jam.keeps_order(nest, outer, inner, pair) == Some(true))
        })
    }

    /// Whether a source still runs before its sink, which is in a later row of its group.
    fn keeps_order(self, nest: &Nest, outer: &For, inner: &For, pair: &Pair) -> Option<bool> {
        use std::cmp::Ordering::{Equal, Greater, Less};
        let [first, last] = &nest.range(inner.index)?.limits;
        let lag = pair.distance(outer.index) * self.skew;
        // A row's first step directly follows its prologue.
        let after_first = || pair.given(Polynomial::from(inner.index) - first - 1);
        let [source, sink] = [pair.source, pair.sink].map(|it| it.positions[0].cmp(&self.position));
        Some(match (source, sink) {
            (Less, _) | (_, Greater) => true,
            (Greater, Less) => false,
            (Equal, Less) => !after_first().may_meet(),
            // No row runs ahead of the last step of another before that one is done.
            (Greater, Equal) => {
                !pair.given(last.clone() - pair.in_sink(&inner.index.into()) - lag).may_meet()
            }
            (Equal, Equal) => {
                let distance = pair.distance(inner.index) + lag;
                // In lanes, all rows run one statement before any runs the next.
                let is_in_turn = !self.is_in_lanes
                    || (!pair.source.is_store && pair.source.positions[1] < pair.sink.positions[1])
                    || !after_first().directed(distance.clone(), Direction::Same).may_meet();
                is_in_turn && keeps_order_within(&after_first(), inner, distance, 1)
            }
        })
    }
}

/// The same within a fused loop, which is number `level` of the loops around both accesses.
fn keeps_order_within(pair: &Pair, fused: &For, distance: Polynomial, level: usize) -> bool {
    if pair.directed(distance.clone(), Direction::Earlier).may_meet() {
        return false;
    }
    let pair = pair.directed(distance, Direction::Same);
    let [source, sink] = [pair.source, pair.sink].map(|access| access.positions[level]);
    match fused.body.get(sink..=source).unwrap_or_default() {
        [Stmt::For(inner)] => {
            keeps_order_within(&pair, inner, pair.distance(inner.index), level + 1)
        }
        between => !between.iter().any(Stmt::is_loop) || !pair.may_meet(),
    }
}

/// Whether every loop in a block runs alike for all rows.
fn can_fuse(nest: &Nest, block: &[Stmt], row: Value) -> bool {
    block.iter().all(|stmt| match stmt {
        Stmt::For(inner) => {
            !nest.is_bounded_by(inner, row)
                && !leaves_early(inner)
                && can_fuse(nest, &inner.body, row)
        }
        _ => !any(std::slice::from_ref(stmt), &mut Stmt::is_loop),
    })
}

/// Writes a block for several instances, with one copy of each loop in it.
pub(super) fn write_fused(writer: &mut Writer, instances: &mut [Instance], block: &[Stmt]) {
    for run in block.split_inclusive(Stmt::is_loop) {
        let (straight, inner) = match run {
            [straight @ .., Stmt::For(inner)] => (straight, Some(inner)),
            _ => (run, None),
        };
        instances.iter_mut().for_each(|instance| writer.block(instance, straight));
        let Some(inner) = inner else { continue };
        let bounds = writer.bounds(&instances[0], inner);
        writer.counted(bounds, 1, |writer, index| {
            let each = instances.iter().map(|it| it.with(writer.builder, inner.index, index));
            let mut each = Vec::from_iter(each);
            write_fused(writer, &mut each, &inner.body);
        });
    }
}

pub(super) fn write(writer: &mut Writer, around: &Instance, outer: &For, jam: Jam) {
    let Stmt::For(inner) = &outer.body[jam.position] else { return };
    let least = 2 * MIN_STEPS + jam.skew * i64::from(jam.rows);
    writer.unless_short(around, outer, (&[inner], least), |writer| {
        write_groups(writer, around, outer, jam)
    });
}

fn write_groups(writer: &mut Writer, around: &Instance, outer: &For, jam: Jam) {
    let Some(mut phases) = Phases::new(writer.builder, &outer.body, jam.position) else { return };
    phases.reserve(writer.builder, jam.rows);
    let [start, end] = writer.bounds(around, outer);
    let (label, next) = (writer.builder.label(), writer.builder.var(start));
    let body = writer.afresh(|writer| {
        let top = writer.builder.get(next);
        let is_done = writer.builder.ge(top, end);
        writer.builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
        writer.poll_for(outer, jam.rows.into());
        let bottom = Group { jam, around, outer, phases: &phases, top }.write(writer, [start, end]);
        writer.builder.set(next, bottom);
    });
    writer.builder.push(Stmt::Loop { label, body });
}

/// The rows from `top` on.
struct Group<'a> {
    jam: Jam,
    around: &'a Instance,
    outer: &'a For,
    phases: &'a Phases<'a>,
    top: Value,
}

impl Group<'_> {
    fn row(&self, builder: &mut Builder, number: impl Into<Polynomial>) -> Instance {
        self.around.with(builder, self.outer.index, number.into() + self.top)
    }

    /// Runs a whole group if it has steps in common, and otherwise one row. Returns the next row.
    fn write(&self, writer: &mut Writer, [start, end]: [Value; 2]) -> Value {
        let (Jam { rows, skew, .. }, phases) = (self.jam, self.phases);
        let [low, high] = self.common_steps(writer);
        let builder = &mut *writer.builder;
        let [zero, one, all] = [0, 1, rows.into()].map(|number| builder.index(number));
        let bottom = builder.add(self.top, all);
        let least = builder.binary_with(BinaryOp::Add, low, MIN_STEPS);
        let (has_rows, has_steps) = (builder.le(bottom, end), builder.le(least, high));
        let mut is_jammed = builder.and(has_rows, has_steps);
        if self.jam.is_in_lanes {
            let has_row_above = builder.lt(start, self.top);
            is_jammed = builder.and(is_jammed, has_row_above);
        }
        let count = builder.select(is_jammed, all, one);
        for (is_head, cut) in [(true, low), (false, high)] {
            writer.counted([zero, count], 1, |writer, number| {
                let mut row = self.row(writer.builder, number);
                match is_head {
                    true => writer.block(&mut row, phases.prologue),
                    false => phases.restore(writer, &mut row, &number.into()),
                }
                let [start, end] = writer.bounds(&row, phases.inner);
                let cut = (Polynomial::from(number) * -skew + cut).emit(writer.builder);
                let cut = writer.builder.select(is_jammed, cut, start);
                writer.counted(
                    if is_head { [start, cut] } else { [cut, end] },
                    1,
                    |writer, index| {
                        writer.in_mode(Mode::Scalar, |writer| {
                            writer.iteration(&row, phases.inner, index)
                        });
                    },
                );
                match is_head {
                    true => phases.save(writer.builder, &row, &number.into()),
                    false => writer.block(&mut row, phases.epilogue),
                }
            });
            if is_head {
                writer.when(is_jammed, |writer| {
                    writer.in_mode(Mode::Scalar, |writer| self.write_common(writer, [low, high]));
                });
            }
        }
        writer.builder.add(self.top, count)
    }

    /// The steps of the top row in which every row has a step, other than its first. Lanes need a
    /// margin, so that all that they read ahead of time is an element that some row stores.
    fn common_steps(&self, writer: &mut Writer) -> [Value; 2] {
        let [before, after] = if self.jam.is_in_lanes { [HISTORY, self.jam.skew] } else { [1, 0] };
        let mut bounds = |number: u32| {
            let mut row = self.row(writer.builder, i64::from(number));
            self.phases.recompute(writer, &mut row);
            let lag = self.jam.skew * i64::from(number);
            let [start, end] = writer.bounds(&row, self.phases.inner);
            [(start, lag + before), (end, lag - after)]
                .map(|it| writer.builder.binary_with(BinaryOp::Add, it.0, it.1))
        };
        let (top, others) = (bounds(0), Vec::from_iter((1..self.jam.rows).map(bounds)));
        let builder = &mut *writer.builder;
        others
            .iter()
            .fold(top, |all, own| [builder.max(all[0], own[0]), builder.min(all[1], own[1])])
    }

    fn write_common(&self, writer: &mut Writer, [low, high]: [Value; 2]) {
        if self.jam.is_in_lanes
            && let Some(front) = Front::new(writer.builder, writer.nest, self.outer, self.jam)
        {
            return front.write(writer, self.around, self.phases, self.top, [low, high]);
        }
        let (inner, numbers) = (self.phases.inner, 0..i64::from(self.jam.rows));
        let rows = Vec::from_iter(numbers.clone().map(|number| {
            let mut row = self.row(writer.builder, number);
            self.phases.restore(writer, &mut row, &number.into());
            row
        }));
        let step = |writer: &mut Writer, at: Value| {
            let each = rows.iter().zip(0..).map(|(row, number)| {
                row.with(writer.builder, inner.index, Polynomial::from(at) - self.jam.skew * number)
            });
            let mut each = Vec::from_iter(each);
            write_fused(writer, &mut each, &inner.body);
            each
        };
        // A trial shows which loads find an element that the step before had at hand.
        let mut passed: Vec<Location> = Vec::new();
        writer.afresh(|writer| {
            let each = step(writer, low);
            let loads = inner.body.iter().filter(|stmt| matches!(stmt, Stmt::Let(..)));
            let loads =
                Vec::from_iter(loads.filter_map(|it| writer.nest.location(writer.builder, it)));
            for location in each.iter().flat_map(|row| loads.iter().map(|it| row.location(it))) {
                let is_at_hand =
                    writer.value_at(&location.at(low, &(Polynomial::from(low) + 1))).is_some();
                let is_stored = writer.nest.arrays.all[location.array].is_stored;
                passed.extend(
                    (is_at_hand && is_stored && !passed.contains(&location)).then_some(location),
                );
            }
        });
        // The step before `low` has run, so these addresses are valid.
        let locals: Vec<Local> = Vec::from_iter(passed.iter().map(|location| {
            let value = writer.load(location.clone(), None);
            writer.builder.var(value)
        }));
        writer.counted([low, high], 1, |writer, index| {
            for (location, local) in passed.iter().zip(&locals) {
                writer.known.push((location.at(low, &index.into()), writer.builder.get(*local)));
            }
            step(writer, index);
            for (location, local) in passed.iter().zip(&locals) {
                let value = writer.load(location.at(low, &(Polynomial::from(index) + 1)), None);
                writer.builder.set(*local, value);
            }
        });
        for (row, number) in rows.iter().zip(numbers) {
            self.phases.update(writer.builder, row, &number.into());
        }
    }
}
