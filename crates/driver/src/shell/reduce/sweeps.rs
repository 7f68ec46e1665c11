//! The walks that have more accumulators at work than registers hold. They keep them on the stack,
//! and *sweep* over them, adding a few items to each, so that memory is read in a few long runs.

use hotloop_ir::{BinaryOp, Schedule, UnaryOp, Value};

use super::{ACCUMULATORS, LEVELS, Place, Reducer, current, fitting, max_columns, set};
use crate::shell::Shell;

/// How many runs of memory a sweep reads side by side. More would evict each other from the cache
/// where they lie a power of two apart.
const RUNS: usize = 8;

/// Lanes that each take every [`ACCUMULATORS`]th item, from `first_item` up to `items`.
struct Pass<'a> {
    lanes: Value,
    /// Finds a lane's item.
    place: &'a dyn Fn(&mut Shell, Value, Value) -> Place,
    first_item: Value,
    items: Value,
    /// The item that is read first after this pass.
    next_item: Value,
    /// Has rows of `room` partial results. The pass folds the first `level` of them into its own
    /// results, and leaves those in the next row.
    scratch: &'a [Value],
    room: Value,
    level: Value,
}

impl Pass<'_> {
    fn at(&self, shell: &mut Shell, level: Value, lane: Value) -> Value {
        let first = shell.builder.mul(level, self.room);
        shell.builder.add(first, lane)
    }
}

impl Reducer<'_> {
    /// Items follow each other as evenly as columns do, so one pass takes every accumulator of
    /// every column.
    pub(super) fn interleaved(&self, shell: &mut Shell, columns: Value) {
        let (row, zero) = (shell.row(), self.zero);
        let scratch = &self.scratch(shell, ACCUMULATORS * max_columns(self.body));
        let lanes = shell.builder.binary_with(BinaryOp::Mul, columns, ACCUMULATORS as i64);
        shell.counted(Schedule::Serial, row, 1, |shell, position| {
            let items = self.items(shell, position);
            let whole = shell.builder.binary_with(BinaryOp::And, items, -(ACCUMULATORS as i64));
            let pass = Pass {
                lanes,
                place: &|_, lane, group| [position, group, lane],
                first_item: zero,
                items: whole,
                next_item: whole,
                scratch,
                room: zero,
                level: zero,
            };
            self.pass(shell, &pass);
            let rest = shell.builder.sub(items, whole);
            let rest = shell.builder.mul(rest, columns);
            shell.counted(Schedule::Independent, (zero, rest), 1, |shell, lane| {
                let (total, so_far) = (self.start(shell), self.take(shell, scratch, lane));
                set(shell, &total, so_far);
                self.absorb(shell, &total, [position, whole, lane]);
                let total = current(shell, &total);
                self.put(shell, scratch, lane, total);
            });
            let levels = (shell.builder.index(1), shell.builder.index(LEVELS as i64 + 1));
            shell.counted(Schedule::Serial, levels, 1, |shell, level| {
                let half = shell.builder.binary(BinaryOp::Shr, lanes, level);
                self.fold_halves(shell, scratch, half);
            });
            shell.counted(Schedule::Serial, (zero, columns), 1, |shell, column| {
                let total = self.take(shell, scratch, column);
                self.deliver(shell, [position, zero, column], total);
            });
        });
    }

    /// Takes the row in strips, with a pass for each accumulator. In bit-reversed order each meets
    /// its partners as a counter's carry does, so only one for each level of the tree has to wait.
    pub(super) fn across(&self, shell: &mut Shell) {
        let strip = (fitting(self.body, LEVELS + 1) / 64 * 64).max(16);
        let (row, scratch) = (shell.row(), &self.scratch(shell, (LEVELS + 1) * strip));
        let (items, room) = (self.items(shell, self.zero), shell.builder.index(strip as i64));
        shell.counted(Schedule::Serial, row, strip as u32, |shell, start| {
            let remaining = shell.builder.sub(row.1, start);
            let lanes = shell.builder.min(remaining, room);
            let place =
                &|shell: &mut Shell, lane, item| [shell.builder.add(start, lane), item, self.zero];
            let turns = (self.zero, shell.builder.index(ACCUMULATORS as i64));
            shell.counted(Schedule::Serial, turns, 1, |shell, turn| {
                let next_turn = shell.builder.binary_with(BinaryOp::Add, turn, 1);
                let [first_item, next_item] = [turn, next_turn].map(|turn| {
                    let shifted =
                        shell.builder.binary_with(BinaryOp::Shl, turn, 63 - LEVELS as i64);
                    let reversed = shell.builder.unary(UnaryOp::ReverseBits, shifted);
                    shell.builder.binary_with(BinaryOp::Shr, reversed, 1)
                });
                let inverted = shell.builder.not(turn);
                let level = shell.builder.unary(UnaryOp::TrailingZeros, inverted);
                self.pass(
                    shell,
                    &Pass { lanes, place, first_item, items, next_item, scratch, room, level },
                );
            });
            shell.counted(Schedule::Independent, (self.zero, lanes), 1, |shell, lane| {
                let at = shell.builder.binary_with(BinaryOp::Add, lane, (LEVELS * strip) as i64);
                let (total, place) = (self.take(shell, scratch, at), place(shell, lane, self.zero));
                self.deliver(shell, place, total);
            });
        });
    }

    fn pass(&self, shell: &mut Shell, pass: &Pass) {
        let step = ACCUMULATORS as u32;
        let runs = (RUNS / shell.inputs().count().max(1)).max(2) as u32;
        let span = if self.stage.reads_in_order { step } else { runs * step };
        shell.counted(Schedule::Serial, (pass.first_item, pass.items), span, |shell, first| {
            let b = &mut shell.builder;
            let after = b.binary_with(BinaryOp::Add, first, span.into());
            let (end, is_last) = (b.min(after, pass.items), b.ge(after, pass.items));
            let resumes = b.lt(pass.first_item, first);
            let partners = b.select(is_last, pass.level, self.zero);
            let next_sweep = b.select(is_last, pass.next_item, after);
            let onward = b.sub(next_sweep, first);
            self.sweep(shell, pass.lanes, onward, |shell, lane, [lanes_ahead, items_ahead]| {
                let (own, total) = (pass.at(shell, pass.level, lane), self.start(shell));
                shell.when(resumes, |shell| {
                    let so_far = self.take(shell, pass.scratch, own);
                    set(shell, &total, so_far);
                });
                shell.counted(Schedule::Serial, (first, end), step, |shell, item| {
                    let later = (
                        shell.builder.add(lane, lanes_ahead),
                        shell.builder.add(item, items_ahead),
                    );
                    let [now, later] =
                        [(lane, item), later].map(|(lane, item)| (pass.place)(shell, lane, item));
                    self.prefetch(shell, later, self.zero);
                    self.absorb(shell, &total, now);
                });
                shell.counted(Schedule::Serial, (self.zero, partners), 1, |shell, level| {
                    let at = pass.at(shell, level, lane);
                    let both = [self.take(shell, pass.scratch, at), current(shell, &total)];
                    self.combine_into(shell, &total, both);
                });
                let total = current(shell, &total);
                self.put(shell, pass.scratch, own, total);
            });
        });
    }

    /// Visits each lane, and says by how many lanes and items to look ahead. Near its end a sweep
    /// looks to the start of the next, which lies `onward` items on.
    fn sweep(
        &self,
        shell: &mut Shell,
        lanes: Value,
        onward: Value,
        visit: impl Fn(&mut Shell, Value, [Value; 2]),
    ) {
        let b = &mut shell.builder;
        let spare = b.sub(lanes, self.lookahead);
        let spare = b.max(spare, self.zero);
        let bend = b.binary_with(BinaryOp::And, spare, -64);
        let (back, parts) = (b.sub(self.zero, bend), (self.zero, b.index(2)));
        shell.counted(Schedule::Serial, parts, 1, |shell, part| {
            let is_end = shell.builder.lt(self.zero, part);
            let [from, to, lanes_ahead, items_ahead] =
                [(bend, self.zero), (lanes, bend), (back, self.lookahead), (onward, self.zero)]
                    .map(|(at_end, before)| shell.builder.select(is_end, at_end, before));
            shell.counted(Schedule::Independent, (from, to), 1, |shell, lane| {
                visit(shell, lane, [lanes_ahead, items_ahead])
            });
        });
    }
}
