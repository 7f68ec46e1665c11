//! Outlines the body of each parallel loop as a *task*: a function that the runtime calls for ranges
//! of iterations, on several threads.
//!
//! The loop's schedule promises that its iterations are independent but for reductions, and the
//! runtime has that proved before it shares them (`races.rs`). The task gets the values that
//! the body uses through a frame on the caller's stack.
//!
//! ```text
//! for i in 0..n parallel {           func task(frame, first, end) {
//!   a[i] = x                   =>      a, x = load frame
//! }                                    for i in first..end { a[i] = x }
//!                                    }
//!                                    store frame, a, x
//!                                    call hotloop_parallel(task, frame, n)
//! ```
//!
//! The order of a reduction depends on the trip count alone, so its bits do not depend on the
//! threads. The iterations are cut into at most [`MAX_CHUNKS`] chunks, whose totals the caller folds.
//! If the body has no loops or calls, iteration `k` of a chunk folds its floats into accumulator
//! `k % ACCUMULATORS`, so that it can run in lanes. The accumulators are then folded pairwise, and so
//! are the chunks' totals of such a sum.

use hotloop_ir::visit::{any, walk_mut};
use hotloop_ir::{
    BinaryOp, Block, Builder, CompareOp, Expr, For, Function, Label, Linkage, Local, Module,
    ReduceOp, Routine, Scalar, Schedule, Span, Stmt, Value,
};
use rustc_hash::FxHashMap;

use crate::captures::{Captures, Constants, store_all, word};
use crate::control::{element, rewrite_block};
use crate::copy::Renaming;
use crate::{cost, poll, races};

const MAX_CHUNKS: i64 = 256;
const ACCUMULATORS: i64 = 256;
/// The fewest iterations in a chunk of a body without loops or calls. Beside that many, setting
/// up the accumulators costs little.
const MIN_SIMPLE_CHUNK: i64 = 2048;

/// Also turns every `Stmt::Reduce` into an assignment. If `flattens`, a parallel loop within another
/// becomes a plain one here. Otherwise the runtime finds out, and numbers its thread afresh.
///
/// Returns the loops that run in order because their iterations would race.
pub fn lower(module: &mut Module, flattens: bool) -> Vec<Span> {
    let mut races = races::find(module);
    // Tasks are appended to the module, so this loop lowers them too.
    let mut index = 0;
    while let Some(function) = module.functions.get_mut(index) {
        let is_concerned = |stmt: &Stmt| matches!(stmt, Stmt::Reduce(..)) || is_parallel(stmt);
        if any(&function.body, &mut |stmt| is_concerned(stmt)) {
            let (builder, body) = Builder::resume(std::mem::take(function));
            let (constants, inspections) =
                (Constants::default(), races.inspections.remove(&index).unwrap_or_default());
            let mut outliner = Outliner { module, builder, flattens, constants, inspections };
            outliner.block(body);
            module.functions[index] = outliner.builder.finish();
        }
        index += 1;
    }
    races.certain
}

fn is_parallel(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(For { schedule: Schedule::Parallel, .. }))
}

fn update(builder: &mut Builder, op: ReduceOp, local: Local, value: Value) {
    let total = builder.get(local);
    let total = builder.fold(op, total, value);
    builder.function.mark_fast_if(total, builder.function.is_fast_total(local));
    builder.set(local, total);
}

fn update_at(builder: &mut Builder, op: ReduceOp, address: Value, value: Value) {
    let total = builder.load(builder.type_of(value), address);
    let total = builder.fold(op, total, value);
    builder.store(address, total);
}

/// How the iterations of a loop with reductions are cut up.
#[derive(Clone, Copy)]
struct Chunks {
    size: Value,
    /// For each reduction, room for [`MAX_CHUNKS`] words.
    totals: Value,
}

impl Chunks {
    fn total(self, builder: &mut Builder, reduction: usize, chunk: Value) -> Value {
        let first = builder.offset_by(self.totals, 8 * MAX_CHUNKS * reduction as i64);
        element(builder, first, chunk, 8)
    }
}

struct Outliner<'a> {
    module: &'a mut Module,
    builder: Builder,
    flattens: bool,
    constants: Constants,
    inspections: FxHashMap<Label, races::Inspection>,
}

impl Outliner<'_> {
    fn block(&mut self, block: Block) {
        for mut stmt in block {
            match stmt {
                Stmt::For(counted) if counted.schedule == Schedule::Parallel => {
                    let condition = self.builder.lt(counted.start, counted.end);
                    self.builder.open();
                    self.outline(counted);
                    let then = self.builder.close();
                    self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
                }
                Stmt::Reduce(op, local, value) => update(&mut self.builder, op, local, value),
                _ => {
                    self.constants.note(&stmt);
                    for inner in stmt.blocks_mut() {
                        self.builder.open();
                        self.block(std::mem::take(inner));
                        *inner = self.builder.close();
                    }
                    self.builder.push(stmt);
                }
            }
        }
    }

    fn outline(&mut self, mut counted: For) {
        if self.flattens {
            walk_mut(&mut counted.body, &mut |stmt| match stmt {
                Stmt::For(inner) if inner.schedule == Schedule::Parallel => {
                    inner.schedule = Schedule::Serial
                }
                _ => {}
            });
        }
        let (captures, cost) =
            (Captures::of(&counted.body, Some(counted.index)), cost::of_block(&counted.body));
        let is_simple = !cost.is_open_ended;
        let builder = &mut self.builder;
        let count = builder.sub(counted.end, counted.start);
        let count = divide_up(builder, count, counted.step.into());
        let mut operations =
            builder.index(if is_simple { cost.operations.max(1).into() } else { 0 });
        let (mut units, mut chunks) = (count, None);
        if !captures.reductions.is_empty() {
            let least = builder.index(if is_simple { MIN_SIMPLE_CHUNK } else { 1 });
            let size = divide_up(builder, count, MAX_CHUNKS);
            let size = builder.max(size, least);
            let last = builder.binary_with(BinaryOp::Sub, count, 1);
            let last = builder.div(last, size);
            units = builder.binary_with(BinaryOp::Add, last, 1);
            let in_chunk = builder.min(size, count);
            operations = builder.mul(operations, in_chunk);
            let totals = builder.slot((8 * MAX_CHUNKS as usize * captures.reductions.len()) as u32);
            chunks = Some(Chunks { size, totals });
        }
        let inspection = match self.inspections.get(&counted.label) {
            Some(inspection) => {
                let chunk = chunks.map_or_else(|| builder.index(1), |chunks| chunks.size);
                inspection.emit(builder, count, chunk)
            }
            None => builder.constant(Scalar::Ptr, 0),
        };
        let name = format!("{}.task{}", builder.function.name, self.module.functions.len());
        let constant = |value| self.constants.get(value).cloned();
        let mut task = TaskBuilder::new(name, &mut self.builder, &constant);
        task.body(&counted, &captures, count, chunks, is_simple);
        let (task, passed) = (task.builder.finish(), task.passed);
        self.call(task, &passed, [units, operations, inspection]);
        let Some(chunks) = chunks else { return };
        let builder = &mut self.builder;
        let zero = builder.index(0);
        for (number, &(op, local)) in captures.reductions.iter().enumerate() {
            let ty = builder.function.local_type(local);
            if is_simple && ty.scalar.is_float() && op == ReduceOp::Add {
                let first = chunks.total(builder, number, zero);
                let total = fold_by_halves(builder, op, ty.scalar, (first, 8), units);
                update(builder, op, local, total);
                continue;
            }
            builder.counted(Schedule::Serial, (zero, units), 1, |builder, chunk| {
                let address = chunks.total(builder, number, chunk);
                let total = builder.load(ty, address);
                update(builder, op, local, total);
            });
        }
    }

    fn call(
        &mut self,
        task: Function,
        passed: &[Value],
        [units, operations, inspection]: [Value; 3],
    ) {
        let (task, cancelled) =
            (self.module.add_function(task), poll::cancellation_word(self.module));
        let builder = &mut self.builder;
        let frame = frame_of(builder, passed);
        let context = builder.emit(Scalar::Ptr, Expr::Context);
        let task = builder.emit(Scalar::Ptr, Expr::FunctionAddress(task));
        let cancelled = builder.index(cancelled);
        let arguments = [context, task, frame, units, operations, inspection, cancelled];
        builder.call_routine(Routine::Parallel, &arguments);
    }
}

fn frame_of(builder: &mut Builder, passed: &[Value]) -> Value {
    let frame = builder.slot(8 * passed.len().max(1) as u32);
    store_all(builder, frame, 0, passed);
    frame
}

/// Moves a block into a task, in which `units` stand for the range to run. The task returns the last
/// values of `results`. It emits the task's frame, and returns that too.
pub(crate) fn outline(
    builder: &mut Builder,
    name: String,
    recomputed: &dyn Fn(Value) -> Option<Expr>,
    block: &[Stmt],
    units: [Value; 2],
    results: &[Local],
) -> (Function, Value) {
    let mut task = TaskBuilder::new(name, builder, recomputed);
    task.renaming.values.extend(units.into_iter().zip([task.units.0, task.units.1]));
    task.capture_all(&Captures::of(block, None));
    let TaskBuilder { builder: mut own, mut renaming, passed, .. } = task;
    let body = renaming.copy(block, Some(&builder.function), &mut own.function);
    own.extend(body);
    let values = Vec::from_iter(results.iter().map(|local| own.get(renaming.locals[local])));
    own.function.results = values.iter().map(|value| own.scalar_of(*value)).collect();
    own.push(Stmt::Return(values));
    (own.finish(), frame_of(builder, &passed))
}

/// `count / divisor`, rounded up. `count` must be positive.
fn divide_up(builder: &mut Builder, count: Value, divisor: i64) -> Value {
    let last = builder.binary_with(BinaryOp::Sub, count, 1);
    let last = builder.binary_with(BinaryOp::Div, last, divisor);
    builder.binary_with(BinaryOp::Add, last, 1)
}

struct TaskBuilder<'a> {
    builder: Builder,
    caller: &'a mut Builder,
    /// The definition of each value that the task is to compute again.
    recomputed: &'a dyn Fn(Value) -> Option<Expr>,
    renaming: Renaming,
    frame: Value,
    units: (Value, Value),
    /// The caller's values, as they lie in the frame.
    passed: Vec<Value>,
}

impl<'a> TaskBuilder<'a> {
    fn new(
        name: String,
        caller: &'a mut Builder,
        recomputed: &'a dyn Fn(Value) -> Option<Expr>,
    ) -> Self {
        let mut builder = Builder::new(name);
        (builder.function.linkage, builder.function.has_constant_frame) = (Linkage::Entry, true);
        let frame = builder.parameter(Scalar::Ptr);
        let units = (builder.parameter(Scalar::I64), builder.parameter(Scalar::I64));
        let (renaming, passed) = Default::default();
        Self { builder, caller, recomputed, renaming, frame, units, passed }
    }

    /// The task's name for a value of the caller's.
    fn capture(&mut self, value: Value) -> Value {
        if let Some(known) = self.renaming.values.get(&value) {
            return *known;
        }
        let ty = self.caller.type_of(value);
        let constant = self.caller.constant_of(value).map(Expr::Const);
        let own = if let Some(mut expr) = constant.or_else(|| (self.recomputed)(value)) {
            expr.operands_mut(|operand| *operand = self.capture(*operand));
            self.builder.emit(ty, expr)
        } else {
            let address = word(&mut self.builder, self.frame, self.passed.len());
            self.passed.push(value);
            self.builder.load(ty, address)
        };
        self.renaming.values.insert(value, own);
        own
    }

    fn capture_all(&mut self, captures: &Captures) {
        captures.values.iter().for_each(|value| _ = self.capture(*value));
        for local in &captures.locals {
            let value = self.caller.get(*local);
            let value = self.capture(value);
            self.renaming.locals.insert(*local, self.builder.var(value));
        }
    }

    fn body(
        &mut self,
        counted: &For,
        captures: &Captures,
        count: Value,
        chunks: Option<Chunks>,
        is_simple: bool,
    ) {
        self.capture_all(captures);
        let start = self.capture(counted.start);
        let Some(chunks) = chunks else {
            let each = self.iterations(counted, start, self.units);
            return self.builder.push(Stmt::For(each));
        };
        let [count, size, totals] = [count, chunks.size, chunks.totals].map(|v| self.capture(v));
        let (label, chunk) = (self.builder.label(), self.builder.function.new_value(Scalar::I64));
        self.builder.open();
        let first = self.builder.mul(chunk, size);
        let end = bounded_end(&mut self.builder, first, size, count);
        let totals_of_chunk = self.chunk(counted, start, (first, end), captures, is_simple);
        for (number, total) in totals_of_chunk.into_iter().enumerate() {
            let address = Chunks { size, totals }.total(&mut self.builder, number, chunk);
            self.builder.store(address, total);
        }
        let (body, (start, end), schedule) = (self.builder.close(), self.units, Schedule::Serial);
        self.builder.push(Stmt::For(For {
            label,
            index: chunk,
            start,
            end,
            step: 1,
            schedule,
            body,
        }));
    }

    /// A serial copy of the loop for a `range` of its iterations, which are numbered from `start`.
    fn iterations(&mut self, counted: &For, start: Value, range: (Value, Value)) -> For {
        let builder = &mut self.builder;
        let [start, end] = [range.0, range.1].map(|number| {
            let distance = builder.binary_with(BinaryOp::Mul, number, counted.step.into());
            builder.add(start, distance)
        });
        let label = builder.function.new_label(self.caller.function.label_span(counted.label));
        let index = builder.function.new_value(Scalar::I64);
        self.renaming.labels.insert(counted.label, label);
        self.renaming.values.insert(counted.index, index);
        let body =
            self.renaming.copy(&counted.body, Some(&self.caller.function), &mut builder.function);
        For { label, index, start, end, step: counted.step, schedule: Schedule::Serial, body }
    }

    /// Emits one chunk, and returns its total for each reduction.
    fn chunk(
        &mut self,
        counted: &For,
        start: Value,
        (first, end): (Value, Value),
        captures: &Captures,
        is_simple: bool,
    ) -> Vec<Value> {
        let builder = &mut self.builder;
        let (zero, most) = (builder.index(0), builder.index(ACCUMULATORS));
        let length = builder.sub(end, first);
        let used = builder.min(length, most);
        let mut totals = Vec::new();
        for (op, outer) in &captures.reductions {
            let scalar = self.caller.function.local_type(*outer).scalar;
            let identity = builder.constant(scalar, op.identity(scalar));
            let local = builder.var(identity);
            self.renaming.locals.insert(*outer, local);
            let is_spread = is_simple && counted.step == 1 && scalar.is_float();
            let spread = is_spread.then(|| builder.slot(ACCUMULATORS as u32 * scalar.bytes()));
            if let Some(spread) = spread {
                builder.counted(Schedule::Serial, (zero, used), 1, |builder, lane| {
                    let address = element(builder, spread, lane, scalar.bytes());
                    builder.store(address, identity);
                });
            }
            totals.push((*op, local, spread));
        }
        if totals.iter().all(|total| total.2.is_none()) {
            let each = self.iterations(counted, start, (first, end));
            self.builder.push(Stmt::For(each));
        } else {
            let (label, strip) = (builder.label(), builder.function.new_value(Scalar::I64));
            builder.open();
            let strip_end = bounded_end(builder, strip, most, end);
            let mut each = self.iterations(counted, start, (strip, strip_end));
            spread_reductions(&mut self.builder, &mut each, &totals);
            self.builder.push(Stmt::For(each));
            let (body, step, schedule) =
                (self.builder.close(), ACCUMULATORS as u32, Schedule::Serial);
            let strips = For { label, index: strip, start: first, end, step, schedule, body };
            self.builder.push(Stmt::For(strips));
        }
        let builder = &mut self.builder;
        let finish = |(op, local, spread)| match spread {
            Some(spread) => {
                let scalar = builder.function.local_type(local).scalar;
                fold_by_halves(builder, op, scalar, (spread, scalar.bytes()), used)
            }
            None => builder.get(local),
        };
        totals.into_iter().map(finish).collect()
    }
}

/// `min(first + length, end)`, where the sum might overflow.
fn bounded_end(builder: &mut Builder, first: Value, length: Value, end: Value) -> Value {
    let left = builder.sub(end, first);
    let length = builder.min(left, length);
    builder.add(first, length)
}

/// Sends the updates of each local that has accumulators to the one for their iteration.
fn spread_reductions(
    builder: &mut Builder,
    strip: &mut For,
    totals: &[(ReduceOp, Local, Option<Value>)],
) {
    let spread_of = |local| totals.iter().find(|total| total.1 == local)?.2;
    let body = std::mem::take(&mut strip.body);
    strip.body = builder.block(|builder| {
        rewrite_block(builder, body, &mut |builder, stmt| match stmt {
            Stmt::Reduce(op, local, value) if let Some(spread) = spread_of(local) => {
                let lane = builder.sub(strip.index, strip.start);
                let address = element(builder, spread, lane, builder.scalar_of(value).bytes());
                update_at(builder, op, address, value);
            }
            other => builder.push(other),
        });
    });
}

/// Folds the upper half of the `used` accumulators into the lower, until one is left.
fn fold_by_halves(
    builder: &mut Builder,
    op: ReduceOp,
    scalar: Scalar,
    (accumulators, stride): (Value, u32),
    used: Value,
) -> Value {
    let (label, left) = (builder.label(), builder.var(used));
    let body = builder.block(|builder| {
        let count = builder.get(left);
        let is_done = builder.compare_with(CompareOp::Le, count, 1);
        builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
        let pairs = builder.binary_with(BinaryOp::Shr, count, 1);
        let (kept, zero) = (builder.sub(count, pairs), builder.index(0));
        let upper = element(builder, accumulators, kept, stride);
        builder.counted(Schedule::Serial, (zero, pairs), 1, |builder, lane| {
            let [near, far] =
                [accumulators, upper].map(|half| element(builder, half, lane, stride));
            let value = builder.load(scalar, far);
            update_at(builder, op, near, value);
        });
        builder.set(left, kept);
    });
    builder.push(Stmt::Loop { label, body });
    builder.load(scalar, accumulators)
}
