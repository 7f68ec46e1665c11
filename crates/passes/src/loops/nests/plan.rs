//! Chooses how each loop of a nest runs, by trying every legal way and asking the [cost model](super::cost).
//!
//! For each loop, outermost first, it tries the order as written and the interchanges. Within an
//! order it tries each [`Step`] at that loop, and leaving the loop alone with the best plans inside.

use hotloop_ir::visit::any;
use hotloop_ir::{Builder, For, Label, ReduceOp, Stmt, Target, Value};
use rustc_hash::FxHashMap;

use super::cost::{Model, Way};
use super::dependence::{Carries, carries};
use super::flatten::flatten;
use super::interchange::{only_inner, sink};
use super::jam::Jam;
use super::lanes::Width;
use super::model::{Nest, carries_only_totals};
use super::tiles::{Product, can_tile};
use super::wavefront::Front;
use super::{Remark, totals};
use crate::control::leaves_early;
use crate::cost;
use crate::failure::can_fail;
use crate::loops::carried::{assigned, reduction};
use crate::loops::height;
use crate::loops::narrow::Narrower;
use crate::loops::profit::{MAX_OPERATIONS, MIN_GAIN};

/// The most levels inside a loop that has a step or is moved.
const MAX_HEIGHT: usize = 3;
/// An innermost loop with a longer body gains little from losing its own guard.
const MAX_GUARDLESS_OPERATIONS: u32 = 100;
/// How many rows are jammed, by the most operations in a step.
const JAMS: [(u32, u32); 2] = [(32, 4), (100, 2)];
/// What is expected to be left of a nest's time if threads can share it.
const SHARED_TIME: f32 = 0.6;

/// What is done to one loop, and to those inside it that the step covers.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Lanes(Width),
    Jam(Jam),
    Blocks(Width),
    Tiles(Product),
}

impl Step {
    pub fn remark(self, counted: &For) -> Remark {
        match self {
            Self::Lanes(width) if height(&counted.body) == 0 => Remark::Lanes(width.whole()),
            Self::Lanes(width) => Remark::LanesAcross(width.whole()),
            Self::Jam(jam) if jam.is_in_lanes => Remark::WavefrontInLanes(jam.rows),
            Self::Jam(jam) if jam.is_wavefront => Remark::Wavefront(jam.rows),
            Self::Jam(jam) => Remark::Jammed(jam.rows),
            Self::Blocks(_) => Remark::Blocked,
            Self::Tiles(product) => {
                Remark::Tiled { rows: product.rows, columns: product.width.whole() }
            }
        }
    }
}

pub(super) struct Plan {
    /// The loop after interchanges and other rewrites of its statements.
    pub root: For,
    /// By the loops' indices.
    pub steps: FxHashMap<Value, Step>,
    /// The loops that have moved inwards.
    pub sunk: Vec<Label>,
    time: f32,
}

impl Plan {
    fn new(root: For, step: Option<Step>, time: f32) -> Self {
        let steps = step.map(|step| (root.index, step)).into_iter().collect();
        Self { root, steps, sunk: Vec::new(), time }
    }

    /// Takes `other` instead if it is clearly quicker.
    fn offer(&mut self, other: Option<Self>) {
        if let Some(other) = other.filter(|other| other.time * MIN_GAIN < self.time) {
            *self = other;
        }
    }
}

/// Whether a loop's iterations can run in any order, or at once.
pub(super) fn is_independent(builder: &Builder, nest: &Nest, counted: &For) -> bool {
    !leaves_early(counted)
        && !can_fail(&counted.body)
        && assigned(&counted.body).is_empty()
        && carries(builder, nest, counted) == Carries::No
}

pub(super) struct Planner<'a> {
    pub builder: &'a mut Builder,
    pub nest: &'a Nest,
    pub target: &'a Target,
}

impl Planner<'_> {
    fn model(&self) -> Model<'_> {
        Model { builder: self.builder, nest: self.nest, target: self.target }
    }

    fn time(&self, counted: &For, way: Way) -> f32 {
        self.model().time(counted, way, &FxHashMap::default())
    }

    /// `may_share` says that threads can take the outermost loop, if it is independent.
    pub fn best(&mut self, counted: &For, may_share: bool) -> Plan {
        // Threads are a reason to keep an order, but not to walk down columns.
        let may_share = may_share && is_independent(self.builder, self.nest, counted);
        let discounted = |this: &Self, mut plan: Plan| {
            if may_share && is_independent(this.builder, this.nest, &plan.root) {
                plan.time *= SHARED_TIME;
            }
            plan
        };
        let plan = self.in_order(counted, true);
        let mut best = discounted(self, plan);
        if height(&counted.body) > MAX_HEIGHT {
            return best;
        }
        let own = sink(self.builder, self.nest, counted).map(|moved| (moved, counted.label));
        // Moving the second loop can make a product of the first and the third.
        let second = only_inner(self.builder, self.nest, counted).and_then(|inner| {
            let body = vec![Stmt::For(sink(self.builder, self.nest, &inner)?)];
            Some((For { body, ..*counted }, inner.label))
        });
        for (moved, label) in own.into_iter().chain(second) {
            let mut plan = self.in_order(&moved, false);
            plan.sunk.push(label);
            best.offer(Some(discounted(self, plan)));
        }
        best
    }

    /// The best plan that leaves this loop outermost.
    fn in_order(&mut self, counted: &For, may_reorder: bool) -> Plan {
        let levels = height(&counted.body);
        if levels == 0 {
            return self.innermost(counted);
        }
        let mut best = self.alone(counted, may_reorder, None);
        let is_short = cost::of_block(&counted.body).operations <= MAX_OPERATIONS;
        if levels > MAX_HEIGHT || !is_short || counted.step != 1 || leaves_early(counted) {
            return best;
        }
        let body = totals::promote(self.builder, self.nest, counted.body.clone());
        let promoted = For { body, ..*counted };
        if is_independent(self.builder, self.nest, counted) {
            best.offer(self.across(&promoted));
            best.offer(self.tiled(counted));
        }
        if carries_only_totals(self.builder, counted) {
            for position in 0..promoted.body.len() {
                best.offer(self.jammed(&promoted, position));
                best.offer(self.wavefront(&promoted, position));
            }
        }
        best
    }

    /// No step at this loop, and the best plans inside, except for the loop whose index and
    /// time `skipped` gives.
    fn alone(&mut self, counted: &For, may_reorder: bool, skipped: Option<(Value, f32)>) -> Plan {
        let (mut plan, mut times) =
            (Plan::new(counted.clone(), None, 0.0), FxHashMap::from_iter(skipped));
        let mut body = std::mem::take(&mut plan.root.body);
        self.plan_inside(&mut body, may_reorder, &mut plan, &mut times);
        plan.root.body = body;
        plan.time = self.model().time(&plan.root, Way::Scalar, &times);
        plan
    }

    fn plan_inside(
        &mut self,
        block: &mut [Stmt],
        may_reorder: bool,
        plan: &mut Plan,
        times: &mut FxHashMap<Value, f32>,
    ) {
        for stmt in block {
            match stmt {
                Stmt::For(inner) if times.contains_key(&inner.index) => {}
                Stmt::For(inner) => {
                    let own = if may_reorder {
                        self.best(inner, false)
                    } else {
                        self.in_order(inner, false)
                    };
                    times.insert(own.root.index, own.time);
                    plan.steps.extend(own.steps);
                    plan.sunk.extend(own.sunk);
                    *inner = own.root;
                }
                _ => {
                    stmt.blocks_mut().for_each(|it| self.plan_inside(it, may_reorder, plan, times))
                }
            }
        }
    }

    fn flattened(&mut self, counted: &For) -> For {
        For { body: flatten(self.builder, self.nest, &counted.body), ..*counted }
    }

    /// An innermost loop as lanes would run it.
    fn for_lanes(&mut self, counted: &For) -> (For, Width) {
        let flat = self.flattened(counted);
        let narrow = For { body: Narrower::default().rewrite(self.builder, flat.body), ..flat };
        let width = Width::of(self.builder, self.nest, self.target, &narrow);
        (narrow, width)
    }

    /// Without a step, the pass over single loops runs one in lanes where its own guard allows.
    fn innermost(&mut self, counted: &For) -> Plan {
        let mut alone = Plan::new(counted.clone(), None, self.time(counted, Way::Scalar));
        let (locals, carries) =
            (assigned(&counted.body), carries(self.builder, self.nest, counted));
        let has_no_order = |local: &_| {
            let is_float = self.builder.function.local_type(*local).scalar.is_float();
            reduction(self.builder, &counted.body, *local).is_some_and(|(op, is_fast)| {
                !is_float || is_fast || matches!(op, ReduceOp::Min | ReduceOp::Max)
            })
        };
        if counted.step != 1
            || leaves_early(counted)
            || carries == Carries::Yes
            || !locals.iter().all(has_no_order)
        {
            return alone;
        }
        let (narrow, width) = self.for_lanes(counted);
        let time = self.time(&narrow, Way::Lanes(width));
        let is_short = cost::of_block(&narrow.body).operations <= MAX_GUARDLESS_OPERATIONS;
        let is_proven = is_short && is_independent(self.builder, self.nest, counted);
        alone.offer(Some(match is_proven {
            true => Plan::new(narrow, Some(Step::Lanes(width)), time),
            false => Plan::new(counted.clone(), None, time),
        }));
        alone
    }

    /// Lanes across an independent loop that holds others.
    fn across(&mut self, counted: &For) -> Option<Plan> {
        let diverges = any(
            &counted.body,
            &mut |stmt| matches!(stmt, Stmt::For(inner) if self.nest.is_bounded_by(inner, counted.index)),
        );
        let width = Width::of(self.builder, self.nest, self.target, counted);
        let time = self.time(counted, Way::Lanes(width));
        (!diverges).then(|| Plan::new(counted.clone(), Some(Step::Lanes(width)), time))
    }

    fn tiled(&mut self, rows: &For) -> Option<Plan> {
        let nest = self.nest;
        let mut columns = only_inner(self.builder, nest, rows)?;
        if !can_tile(nest, rows, &columns) || !is_independent(self.builder, nest, &columns) {
            return None;
        }
        let (step, way) = if height(&columns.body) == 0 {
            let width;
            (columns, width) = self.for_lanes(&columns);
            (Step::Blocks(width), Way::Blocks(width))
        } else {
            columns.body = totals::promote(self.builder, nest, columns.body);
            for stmt in &mut columns.body {
                if let Stmt::For(inner) = stmt {
                    *inner = self.flattened(inner);
                }
            }
            let product = Product::find(self.builder, nest, self.target, rows, &columns)?;
            (Step::Tiles(product), Way::Product(product.width, product.rows))
        };
        let time = self.model().count(rows) * self.time(&columns, way);
        Some(Plan::new(For { body: vec![Stmt::For(columns)], ..*rows }, Some(step), time))
    }

    fn jammed(&mut self, outer: &For, position: usize) -> Option<Plan> {
        let Stmt::For(inner) = &outer.body[position] else { return None };
        let inner = if height(&inner.body) == 0 { self.flattened(inner) } else { inner.clone() };
        let operations = self.nest.operations(&inner.body);
        let (_, rows) = JAMS.into_iter().find(|(most, _)| operations <= *most)?;
        let (index, only) = (inner.index, For { body: vec![Stmt::For(inner.clone())], ..*outer });
        let time = self.time(&only, Way::Jammed(rows)) / self.model().count(outer);
        let mut outer = outer.clone();
        outer.body[position] = Stmt::For(inner);
        let jam = Jam::find(self.builder, self.nest, &outer, position, rows, false)?;
        Some(self.with_jam(&outer, jam, (index, time)))
    }

    fn with_jam(&mut self, outer: &For, jam: Jam, inner: (Value, f32)) -> Plan {
        let mut plan = self.alone(outer, false, Some(inner));
        plan.steps.insert(outer.index, Step::Jam(jam));
        plan
    }

    fn wavefront(&mut self, outer: &For, position: usize) -> Option<Plan> {
        let Stmt::For(inner) = &outer.body[position] else { return None };
        if height(&inner.body) > 0 || self.nest.operations(&inner.body) > JAMS[1].0 {
            return None;
        }
        let (inner, width) = self.for_lanes(inner);
        let rows = self.target.vector_bytes / 4;
        let width =
            Width { lanes: width.lanes.min(rows), registers: (rows / width.lanes).max(1), ..width };
        let (index, steps) = (inner.index, self.model().count(&inner));
        let only = For { body: vec![Stmt::For(inner.clone())], ..*outer };
        let mut outer = outer.clone();
        outer.body[position] = Stmt::For(inner);
        let jam = Jam::find(self.builder, self.nest, &outer, position, rows, true)
            .filter(|it| it.is_wavefront)?;
        let accesses = Front::new(self.builder, self.nest, &outer, jam)?.access_time(
            self.builder,
            self.nest,
            self.target,
        );
        let time =
            self.time(&only, Way::Wavefront(width)) / self.model().count(&outer) + accesses * steps;
        Some(self.with_jam(&outer, jam, (index, time)))
    }
}
