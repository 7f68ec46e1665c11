//! Transforms whole nests of loops, and shares them among threads without `prange`.
//!
//! One guard before a nest proves that its indices are in range, and that its arrays are what the analysis took
//! them to be. The nest then runs in another order, in a function of its own. Every such order gives
//! each variable and element the same operations in the same order, so the bits stay. Otherwise the
//! nest runs as written, so exceptions and the stores before them stay too. A check that remains, such
//! as that of a divisor, keeps its place among the stores.
//!
//! ```text
//! for i in 0..n {                    if n * m is large && the guard holds {
//!   for j in 0..m {                    call hotloop_share(planned, frame, n)
//!     b[j, i] = a[i, j]        =>    } else {
//!   }                                  the nest as written
//! }                                  }
//! ```
//!
//! | Stage | Modules |
//! |---|---|
//! | Prepare | [`boundaries`] runs the edges of a grid apart from its [`interior`] |
//! | Describe | [`model`] has the loops and their bounds, [`arrays`] the subscripts and what may overlap |
//! | Analyse | [`dependence`], over [`inequalities`] |
//! | Choose | [`plan`], by [`cost`]. It rewrites trial copies with [`interchange`], [`totals`] and [`flatten`]. |
//! | Write | [`writer`], with [`lanes`], [`jam`], [`wavefront`] and [`tiles`], which cut bodies into [`phases`]; then [`task`] |

mod arrays;
mod boundaries;
mod cost;
mod dependence;
mod flatten;
mod inequalities;
mod interchange;
mod interior;
mod jam;
mod lanes;
mod model;
mod phases;
mod plan;
mod remarks;
mod task;
mod tiles;
mod totals;
mod wavefront;
mod writer;

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{
    BinaryOp, Block, Builder, Callee, CompareOp, Expr, For, Function, Label, Module, Routine,
    Scalar, Schedule, Stmt, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accesses::Stride;
use super::guard::Guard;
use super::indices::{Definitions, Indices};
use super::liveness::Liveness;
use super::wraparound::wraparound;
use super::{height, prepared};
use crate::failure::can_fail;
use crate::pipeline::{Kind, Options};
use crate::poll::fuel::interruptible_blocks;
use crate::polynomial::Polynomial;
use crate::vectorise::Outcome;
use model::Nest;
use plan::{Plan, Planner, Step, is_independent};
pub use remarks::{Hindrance, Remark};
use task::{Sharing, Task};
use writer::{Instance, Writer};

/// A nest of fewer operations takes less time than its guard and its call.
const MIN_PLANNED: i64 = 600;
/// A loop of fewer takes less time than threads need to join in.
const MIN_SHARED: i64 = 200_000;
/// A loop whose neighbouring iterations store to neighbouring memory is cut only at multiples of this
/// many, so that a task fills its vectors and shares few cache lines with another.
const CONTIGUOUS_GRAIN: i64 = 64;

/// What the pass over single loops needs to know of this one's work, by the numbers of functions.
#[derive(Default)]
pub struct Done {
    /// The functions that plans were written to.
    pub(super) planned: FxHashSet<usize>,
    /// The nests as written that run at a boundary, or where the guard of such a plan fails.
    pub(super) fallbacks: FxHashSet<(usize, Label)>,
}

pub fn run(module: &mut Module, options: Options, outcomes: &mut Vec<Outcome>) -> Done {
    let (mut done, tasks) = (Done::default(), parallel_tasks(module));
    for number in 0..module.functions.len() {
        // A kernel's elements and a `prange` loop's iterations would find no thread free.
        let may_share = options.kind != Kind::Kernel && !tasks.contains(&number);
        let function = &module.functions[number];
        let is_wanted = |each: &For| match may_share {
            true => stores(&each.body) || function.label_span(each.label).is_some(),
            false => function.label_span(each.label).is_some() || is_nest_in_source(function, each),
        };
        if !any(&function.body, &mut |stmt| matches!(stmt, Stmt::For(each) if is_wanted(each))) {
            continue;
        }
        let function = prepared(std::mem::take(&mut module.functions[number]));
        let polled = (options.kind != Kind::Library).then_some(&mut *module);
        let (mut function, splits) = boundaries::split(function, polled);
        if !splits.interiors.is_empty() {
            function = prepared(function);
        }
        let remark = |label| Outcome::Nest(Remark::Split, function.label_span(label));
        outcomes.extend(splits.interiors.into_iter().map(remark));
        done.fallbacks.extend(splits.boundaries.into_iter().map(|label| (number, label)));
        let liveness = Liveness::of(&function);
        let (builder, body) = Builder::resume(function);
        let ((definitions, recomputed, rising), done) = (Default::default(), &mut done);
        let mut pass = Pass {
            module,
            number,
            options,
            builder,
            liveness,
            definitions,
            recomputed,
            rising,
            outcomes,
            done,
        };
        pass.block(body, 0, may_share);
        module.functions[number] = pass.builder.finish();
    }
    done
}

/// The numbers of the functions that `prange` loops have become.
fn parallel_tasks(module: &Module) -> FxHashSet<usize> {
    let mut tasks = FxHashSet::default();
    for function in &module.functions {
        let mut addresses = FxHashMap::default();
        walk(&function.body, &mut |stmt| match stmt {
            Stmt::Let(value, Expr::FunctionAddress(task)) => {
                _ = addresses.insert(*value, task.index())
            }
            Stmt::Call { callee: Callee::Routine(Routine::Parallel), arguments, .. } => {
                tasks.extend(arguments.iter().filter_map(|argument| addresses.get(argument)));
            }
            _ => {}
        });
    }
    tasks
}

/// Whether a loop holds one that somebody wrote. A gufunc's loop over elements does, and those of an
/// array statement do not.
fn is_nest_in_source(function: &Function, counted: &For) -> bool {
    let has_span = |label| function.label_span(label).is_some();
    height(&counted.body) > 0
        && (has_span(counted.label)
            || any(&counted.body, &mut |it| it.label().is_some_and(has_span)))
}

fn stores(block: &[Stmt]) -> bool {
    any(block, &mut |stmt| matches!(stmt, Stmt::Store { .. }))
}

struct Pass<'a> {
    module: &'a mut Module,
    /// That of the function.
    number: usize,
    options: Options,
    builder: Builder,
    liveness: Liveness,
    definitions: Definitions,
    /// Those of them that a task computes again.
    recomputed: Definitions,
    /// The indices that are never negative.
    rising: FxHashSet<Value>,
    outcomes: &'a mut Vec<Outcome>,
    done: &'a mut Done,
}

/// A nest that is to be transformed, shared, or both.
struct Choice {
    nest: Nest,
    /// The statements of its guard, and their result.
    guard: (Block, Value),
    plan: Option<Plan>,
    /// Whether threads can share it as it is written.
    is_shared: bool,
}

impl Pass<'_> {
    /// `depth` counts the loops around the block.
    fn block(&mut self, block: Block, depth: usize, may_share: bool) {
        for mut stmt in block {
            self.drop_wraparound(&mut stmt);
            match &stmt {
                Stmt::Let(value, expr) => {
                    self.definitions.insert(*value, expr.clone());
                    if task::is_recomputed(&self.builder, *value, expr) {
                        self.recomputed.insert(*value, expr.clone());
                    }
                }
                Stmt::For(counted)
                    if counted.schedule != Schedule::Serial
                        || self.done.fallbacks.contains(&(self.number, counted.label)) =>
                {
                    self.builder.push(stmt);
                    continue;
                }
                Stmt::For(counted) if stores(&counted.body) => {
                    // A loop deep inside others is seldom long, and would pay for the call each time.
                    let levels = height(&counted.body);
                    match self.nest(counted, depth, may_share && depth <= 1 + levels) {
                        Ok(true) => continue,
                        Err(hindrance) if levels > 0 => {
                            self.remark(counted.label, Remark::AsWritten(hindrance))
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
            let has_inner_loops = |stmt: &Stmt| stmt.blocks().any(|inner| height(inner) > 0);
            let was_outer = matches!(stmt, Stmt::For(_)) && has_inner_loops(&stmt);
            self.descend(&mut stmt, depth, may_share);
            // A loop whose inner loops have all become calls has nothing more to gain or report.
            let emptied = stmt.label().filter(|_| was_outer && !has_inner_loops(&stmt));
            self.done.fallbacks.extend(emptied.map(|label| (self.number, label)));
            self.builder.push(stmt);
        }
    }

    /// Notes the index of a loop that counts up from a constant, and drops its wraparound. An inner
    /// nest can then tell that a subscript and a bound are the same number.
    fn drop_wraparound(&mut self, stmt: &mut Stmt) {
        match stmt {
            Stmt::For(counted)
                if self.builder.constant_of(counted.start).is_some_and(|it| it as i64 >= 0) =>
            {
                self.rising.insert(counted.index);
            }
            Stmt::Let(_, expr)
                if let Some((index, _)) =
                    wraparound(&self.builder, |it| self.definitions.get(&it), expr)
                    && self.rising.contains(&index) =>
            {
                *expr = Expr::Bitcast(index);
            }
            _ => {}
        }
    }

    fn descend(&mut self, stmt: &mut Stmt, depth: usize, may_share: bool) {
        let depth = depth + usize::from(stmt.is_loop());
        for inner in interruptible_blocks(stmt) {
            self.builder.open();
            self.block(std::mem::take(inner), depth, may_share);
            *inner = self.builder.close();
        }
    }

    fn remark(&mut self, label: Label, remark: Remark) {
        let span = self.builder.function.label_span(label);
        self.outcomes.push(Outcome::Nest(remark, span));
    }

    /// Emits the nest and returns true, or emits nothing.
    fn nest(&mut self, original: &For, depth: usize, may_share: bool) -> Result<bool, Hindrance> {
        if !may_share && !is_nest_in_source(&self.builder.function, original) {
            return Ok(false);
        }
        model::refuse_hindrances(&original.body)?;
        let tidied = model::tidy(&mut self.builder, &self.liveness, original);
        let Some(choice) = self.choose(&tidied, may_share)? else { return Ok(false) };
        self.builder.open();
        let is_emitted = self.emit(original, &tidied, choice, depth, may_share);
        let then = self.builder.close();
        if is_emitted {
            let condition = self.builder.lt(original.start, original.end);
            self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
        }
        Ok(is_emitted)
    }

    fn choose(&mut self, tidied: &For, may_share: bool) -> Result<Option<Choice>, Hindrance> {
        let builder = &mut self.builder;
        builder.open();
        let described = Nest::of(builder, &self.definitions, tidied);
        let test = builder.close();
        let (mut nest, Guard(holds)) = described?;
        // Cython's `double[:]` is mostly contiguous. A function would have been told if it were.
        nest.arrays.guess_adjacent_axes(if self.options.kind == Kind::Library { 1 } else { 2 });
        let is_independent = is_independent(builder, &nest, &nest.root);
        let is_in_source = is_nest_in_source(&builder.function, tidied);
        let mut planner = Planner { builder, nest: &nest, target: self.options.target };
        let plan = (height(&tidied.body) > 0 && nest.is_regular() && tidied.step == 1)
            .then(|| planner.best(&nest.root, may_share));
        let plan = plan.filter(|plan| match plan.steps.get(&plan.root.index) {
            Some(step) => is_in_source || matches!(step, Step::Blocks(_)),
            None if plan.root.index != nest.root.index => is_in_source,
            // If the outermost loop has to run in order, those inside are better off on their own.
            None => is_in_source && is_independent && plan.steps.len() + plan.sunk.len() > 0,
        });
        match (plan, is_independent && may_share) {
            (None, false) if is_independent => Ok(None),
            (None, false) => Err(sequential_cause(&nest)),
            (plan, is_shared) => Ok(Some(Choice { nest, guard: (test, holds), plan, is_shared })),
        }
    }

    /// Returns false if the nest is too short for its guard.
    fn emit(
        &mut self,
        original: &For,
        tidied: &For,
        choice: Choice,
        depth: usize,
        may_share: bool,
    ) -> bool {
        let Choice { nest, guard: (test, holds), plan, mut is_shared } = choice;
        let builder = &mut self.builder;
        // The guard's values do not exist unless the nest is long, so this needs ranges of its own.
        let mut indices = Indices::with_hulls(builder, &self.definitions, tidied);
        walk(&tidied.body, &mut |stmt| indices.record(builder, stmt));
        let range_of = |index| indices.ranges.iter().find(|range| range.index == index);
        let operations = cost::work(builder, &range_of, &tidied.body).emit(builder);
        let count = builder.sub(original.end, original.start);
        let total = builder.mul(count, operations);
        let is_long = builder.compare_with(CompareOp::Ge, total, MIN_SHARED);
        let is_tried = builder.compare_with(
            CompareOp::Ge,
            total,
            if plan.is_some() { MIN_PLANNED } else { MIN_SHARED },
        );
        if builder.constant_of(is_tried) == Some(0) {
            return false;
        }
        let (no, yes) = (builder.bool(false), builder.bool(true));
        let (is_proven, is_left) = (builder.var(no), builder.var(yes));
        builder.open();
        builder.extend(test);
        let condition = builder.and(holds, is_long);
        builder.set(is_proven, condition);
        if let Some(plan) = &plan {
            let (task, needs) = self.write(&nest, plan);
            let mut guard = Guard(holds);
            for condition in &needs.conditions {
                let value = condition.emit(&mut self.builder);
                let holds = self.builder.compare_with(CompareOp::Ge, value, 0);
                guard.require(&mut self.builder, holds);
            }
            // A gather takes as long however few of its lanes are in use.
            if let Some(Step::Lanes(width)) = plan.steps.get(&plan.root.index)
                && width.has_gathers
            {
                let half = self.builder.index(i64::from(width.lanes / 2));
                guard.compare(&mut self.builder, CompareOp::Gt, task.count, half);
            }
            self.builder.open();
            self.call_plan(&nest, plan, task, may_share.then_some(is_long));
            self.builder.set(is_left, no);
            let then = self.builder.close();
            self.builder.push(Stmt::If { condition: guard.0, then, otherwise: Vec::new() });
            is_shared &= needs.guesses_strides;
            self.done.fallbacks.insert((self.number, original.label));
        }
        let then = self.builder.close();
        self.builder.push(Stmt::If { condition: is_tried, then, otherwise: Vec::new() });

        self.builder.open();
        if is_shared {
            let (condition, grain) =
                (self.builder.get(is_proven), grain(&mut self.builder, &nest, &nest.root));
            let mut written = Stmt::For(original.clone());
            if plan.is_none() {
                self.remark(original.label, Remark::Shared);
                self.descend(&mut written, 0, false);
            }
            self.builder.open();
            self.call_as_written(written, Sharing { condition, operations, grain }, plan.is_some());
            let then = self.builder.close();
            // A row of a few elements takes less time than a call. A library is built ahead of time, and can afford a copy for those.
            if self.options.kind == Kind::Library && depth > 0 && height(&original.body) == 0 {
                let otherwise = vec![Stmt::For(original.clone())];
                self.builder.push(Stmt::If { condition, then, otherwise });
            } else {
                self.builder.extend(then);
            }
        } else {
            self.builder.push(Stmt::For(original.clone()));
        }
        let (then, condition) = (self.builder.close(), self.builder.get(is_left));
        self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
        true
    }

    fn write(&mut self, nest: &Nest, plan: &Plan) -> (Task, writer::Needs) {
        let builder = &mut self.builder;
        let [first, last] = nest.limits(&plan.root).cloned().unwrap_or_default();
        let count = (last - &first + 1).emit(builder);
        let units = [(); 2].map(|()| builder.function.new_value(Scalar::I64));
        builder.open();
        let bounds = units.map(|unit| (first.clone() + unit).emit(builder));
        let module = (self.options.kind != Kind::Library).then_some(&mut *self.module);
        let mut writer = Writer::new(builder, module, nest, plan, bounds);
        writer.nested(&Instance::default(), &plan.root);
        let needs = writer.needs;
        (Task { body: builder.close(), units, count, totals: nest.totals.clone() }, needs)
    }

    /// `is_long` is the condition for threads, unless none may be used.
    fn call_plan(&mut self, nest: &Nest, plan: &Plan, task: Task, is_long: Option<Value>) {
        let is_independent = is_independent(&self.builder, nest, &plan.root);
        let sharing = is_long.filter(|_| is_independent).map(|condition| {
            let operations = cost::work(&self.builder, &|index| nest.range(index), &plan.root.body);
            let own = match plan.steps.get(&plan.root.index) {
                Some(Step::Lanes(width)) => self.builder.index(width.whole().into()),
                Some(Step::Jam(jam)) => self.builder.index(jam.rows.into()),
                Some(Step::Blocks(_) | Step::Tiles(_)) => {
                    tiles::grain(&mut self.builder, task.count)
                }
                None => self.builder.index(1),
            };
            let least = grain(&mut self.builder, nest, &plan.root);
            let grain = self.builder.max(own, least);
            Sharing { condition, operations: operations.emit(&mut self.builder), grain }
        });
        match (&sharing, is_long) {
            (Some(_), _) => self.remark(plan.root.label, Remark::Shared),
            (None, Some(_)) => {
                self.remark(plan.root.label, Remark::Unshared(sequential_cause(nest)))
            }
            (None, None) => {}
        }
        plan.sunk.iter().for_each(|label| self.remark(*label, Remark::Interchanged));
        walk(&[Stmt::For(plan.root.clone())], &mut |stmt| {
            if let Stmt::For(counted) = stmt
                && let Some(step) = plan.steps.get(&counted.index)
            {
                self.remark(counted.label, step.remark(counted));
            }
        });
        let function = task.call(self.module, &mut self.builder, &self.recomputed, sharing);
        self.done.planned.insert(function.index());
    }

    /// The loop's code exists once, whether threads run it or not.
    fn call_as_written(&mut self, written: Stmt, sharing: Sharing, is_fallback: bool) {
        let (Stmt::For(counted), builder) = (written, &mut self.builder) else { return };
        let step = i64::from(counted.step);
        let count = (Polynomial::from(counted.end) - counted.start + (step - 1)).emit(builder);
        let count = builder.binary_with(BinaryOp::Div, count, step);
        let units = [(); 2].map(|()| builder.function.new_value(Scalar::I64));
        let body = builder.block(|builder| {
            let [start, end] =
                units.map(|unit| (Polynomial::from(unit) * step + counted.start).emit(builder));
            builder.push(Stmt::For(For { start, end, ..counted }));
        });
        let task = Task { body, units, count, totals: Vec::new() };
        let function = task.call(self.module, builder, &self.recomputed, Some(sharing));
        let moved = self.module.function(function).body.iter().find_map(Stmt::label);
        if let Some(label) = moved.filter(|_| is_fallback) {
            self.done.fallbacks.insert((function.index(), label));
        }
    }
}

fn sequential_cause(nest: &Nest) -> Hindrance {
    match () {
        () if can_fail(&nest.root.body) => Hindrance::MayFail,
        () if nest.totals.is_empty() => Hindrance::Dependence,
        () => Hindrance::Carried,
    }
}

fn grain(builder: &mut Builder, nest: &Nest, root: &For) -> Value {
    let stores = nest.accesses(builder, root).into_iter().filter(|access| access.is_store);
    let mut stored = stores.map(|access| &nest.arrays.locations[access.location]);
    let is_contiguous =
        stored.any(|it| nest.arrays.stride(it, root.index) == Stride::Fixed(it.size()));
    builder.index(if is_contiguous { CONTIGUOUS_GRAIN } else { 1 })
}
