//! Writes the code of a plan, from copies of the nest's statements.
//!
//! Each address is computed again from its location, so a copy may have any expression for an index.
//! A load is left out if an earlier access has the element's value, and no store since can have
//! changed it. That is how the jammed copies of a body come to share their loads.

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{Builder, CompareOp, Expr, For, Local, Module, Scalar, Schedule, Stmt, Value};

use super::arrays::Location;
use super::model::Nest;
use super::plan::{Plan, Step};
use super::{cost, jam, lanes, tiles};
use crate::control::zeroed_locals;
use crate::copy::Renaming;
use crate::poll::fuel;
use crate::polynomial::Polynomial;

/// The most operations in one iteration of a loop whose inner loops do not poll.
const MAX_UNPOLLED: i64 = 1 << 30;

/// One copy of some of the nest's statements: its names, and what its indices stand for.
#[derive(Clone, Default)]
pub(super) struct Instance {
    pub renaming: Renaming,
    indices: Vec<(Value, Polynomial)>,
}

impl Instance {
    /// The same copy in one iteration of a further loop.
    pub fn with(&self, builder: &mut Builder, index: Value, at: impl Into<Polynomial>) -> Self {
        let (mut inner, at) = (self.clone(), at.into());
        inner.renaming.values.insert(index, at.emit(builder));
        inner.indices.push((index, at));
        inner
    }

    pub fn value(&self, value: Value) -> Value {
        self.renaming.values.get(&value).copied().unwrap_or(value)
    }

    pub fn local(&self, local: Local) -> Local {
        self.renaming.locals.get(&local).copied().unwrap_or(local)
    }

    pub fn polynomial(&self, polynomial: &Polynomial) -> Polynomial {
        self.indices.iter().fold(polynomial.clone(), |sum, (index, at)| sum.at(*index, at))
    }

    pub fn location(&self, location: &Location) -> Location {
        self.indices.iter().fold(location.clone(), |location, (index, at)| location.at(*index, at))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Each loop is written as the plan says, and polls.
    Planned,
    /// Loops keep their spans, so that the pass over single loops takes them up.
    Unplanned,
    /// Loops are copied as they are, and do not poll.
    Scalar,
    /// The same, within an independent loop that has this index.
    Lanes(Value),
}

pub(super) struct Writer<'a> {
    pub builder: &'a mut Builder,
    pub nest: &'a Nest,
    /// `None` if this kind of code does not poll.
    module: Option<&'a mut Module>,
    plan: &'a Plan,
    /// The part of the outermost loop that is to run.
    root_bounds: [Value; 2],
    pub mode: Mode,
    /// The elements whose values are at hand.
    pub known: Vec<(Location, Value)>,
    pub needs: Needs,
}

/// What the code relies on beyond the nest's guard. Each polynomial must be at least zero.
#[derive(Default)]
pub(super) struct Needs {
    pub conditions: Vec<Polynomial>,
    /// Whether one says that elements are adjacent, which a strided view fails.
    pub guesses_strides: bool,
}

impl<'a> Writer<'a> {
    pub fn new(
        builder: &'a mut Builder,
        module: Option<&'a mut Module>,
        nest: &'a Nest,
        plan: &'a Plan,
        root_bounds: [Value; 2],
    ) -> Self {
        let (known, needs) = Default::default();
        Self { builder, nest, module, plan, root_bounds, mode: Mode::Planned, known, needs }
    }

    fn require(&mut self, condition: Polynomial) {
        if !self.needs.conditions.contains(&condition) {
            self.needs.conditions.push(condition);
        }
    }

    pub fn poll(&mut self, work: Polynomial) {
        if self.module.is_some() && self.mode == Mode::Planned {
            let (work, one) = (work.emit(self.builder), self.builder.index(1));
            let work = self.builder.max(work, one);
            self.builder.push(Stmt::Poll(work));
        }
    }

    /// Polls for some iterations of a loop whose inner loops will not.
    pub fn poll_for(&mut self, counted: &For, iterations: i64) {
        let work = cost::work(self.builder, &|index| self.nest.range(index), &counted.body);
        if self.module.is_some() {
            self.require(work.clone() * -1 + MAX_UNPOLLED);
        }
        self.poll(work * iterations);
    }

    /// Writes a loop plainly if the given inner loops have fewer than `least` steps in each of its
    /// iterations, and otherwise as `write` does.
    pub fn unless_short(
        &mut self,
        around: &Instance,
        counted: &For,
        (inner, least): (&[&For], i64),
        write: impl FnOnce(&mut Self),
    ) {
        let ranges = inner.iter().filter_map(|it| self.nest.range(it.index));
        let steps =
            ranges.fold(Polynomial::from(1), |all, it| all * (it.last.clone() - &it.first + 1));
        let steps = steps.emit(self.builder);
        let condition = self.builder.compare_with(CompareOp::Ge, steps, least);
        let then = self.afresh(write);
        let otherwise = self.afresh(|writer| {
            let bounds = writer.bounds(around, counted);
            let mut loops = 0;
            walk(&counted.body, &mut |stmt| loops += usize::from(stmt.is_loop()));
            // Short iterations that walk an array are as bounded as an innermost loop's.
            let is_bounded =
                loops == inner.len() && writer.nest.walks_memory(writer.builder, counted);
            if is_bounded {
                writer.poll(Polynomial::from(bounds[1]) - bounds[0]);
            }
            writer.counted(bounds, 1, |writer, index| {
                if !is_bounded {
                    writer.poll_for(counted, 1);
                }
                writer.in_mode(Mode::Scalar, |writer| writer.iteration(around, counted, index));
            });
        });
        self.builder.push(Stmt::If { condition, then, otherwise });
    }

    /// Where a loop starts and ends.
    pub fn bounds(&mut self, instance: &Instance, counted: &For) -> [Value; 2] {
        match self.nest.range(counted.index).filter(|range| range.is_exact) {
            _ if counted.index == self.plan.root.index => self.root_bounds,
            Some(range) => [range.limits[0].clone(), range.limits[1].clone() + 1]
                .map(|bound| instance.polynomial(&bound).emit(self.builder)),
            None => [counted.start, counted.end].map(|bound| instance.value(bound)),
        }
    }

    /// The statements that `write` appends. No value that was at hand is known in or after them.
    pub fn afresh(&mut self, write: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        self.known.clear();
        self.builder.open();
        write(self);
        self.known.clear();
        self.builder.close()
    }

    pub fn in_mode(&mut self, mode: Mode, write: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.mode, mode);
        write(self);
        self.mode = outer;
    }

    pub fn when(&mut self, condition: Value, write: impl FnOnce(&mut Self)) {
        let then = self.afresh(write);
        self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
    }

    /// A serial loop that later passes leave alone. `write` gets its index.
    pub fn counted(&mut self, bounds: [Value; 2], step: u32, write: impl FnOnce(&mut Self, Value)) {
        self.scheduled(Schedule::Serial, bounds, step, write);
    }

    /// One group of lanes. `write` gets the number of the lane.
    pub fn in_lanes(&mut self, count: u32, write: impl FnOnce(&mut Self, Value)) {
        let bounds = [0, count.into()].map(|bound| self.builder.index(bound));
        self.scheduled(Schedule::Independent, bounds, 1, |writer, lane| {
            writer.in_mode(Mode::Lanes(lane), |writer| write(writer, lane));
        });
    }

    fn scheduled(
        &mut self,
        schedule: Schedule,
        [start, end]: [Value; 2],
        step: u32,
        write: impl FnOnce(&mut Self, Value),
    ) {
        let (label, index) = (self.builder.label(), self.builder.function.new_value(Scalar::I64));
        let body = self.afresh(|writer| write(writer, index));
        self.builder.push(Stmt::For(For { label, index, start, end, step, schedule, body }));
    }

    /// The body of `counted`, with `at` for its index.
    pub fn iteration(&mut self, outer: &Instance, counted: &For, at: impl Into<Polynomial>) {
        let mut instance = outer.with(self.builder, counted.index, at);
        self.block(&mut instance, &counted.body);
    }

    pub fn block(&mut self, instance: &mut Instance, block: &[Stmt]) {
        block.iter().for_each(|stmt| self.statement(instance, stmt));
    }

    pub fn statement(&mut self, instance: &mut Instance, stmt: &Stmt) {
        let location = self.nest.location(self.builder, stmt).map(|it| instance.location(it));
        match (stmt, location) {
            (&Stmt::Let(value, Expr::Load { mask, .. }), Some(location)) => {
                let loaded = self.load(location, mask.map(|mask| instance.value(mask)));
                instance.renaming.values.insert(value, loaded);
            }
            (&Stmt::Store { value, .. }, Some(location)) => {
                let (address, value) = (self.address(&location), instance.value(value));
                self.builder.store(address, value);
                self.known.retain(|(other, _)| other.is_apart_from(&location));
                self.known.push((location, value));
            }
            (Stmt::For(counted), _) => self.nested(instance, counted),
            (Stmt::Prefetch(_), _) => {}
            _ => self.copy(instance, stmt),
        }
    }

    fn copy(&mut self, instance: &mut Instance, stmt: &Stmt) {
        let mut emptied = [stmt.clone()];
        emptied[0].blocks_mut().for_each(Vec::clear);
        for mut copy in instance.renaming.copy(&emptied, None, &mut self.builder.function) {
            for (inner, original) in copy.blocks_mut().zip(stmt.blocks()) {
                let mut before = self.known.clone();
                self.builder.open();
                self.block(instance, original);
                *inner = self.builder.close();
                before.retain(|entry| self.known.contains(entry));
                self.known = before;
            }
            self.builder.push(copy);
        }
    }

    pub fn nested(&mut self, instance: &Instance, counted: &For) {
        let step = self.plan.steps.get(&counted.index).filter(|_| self.mode == Mode::Planned);
        let has_steps = any(
            &counted.body,
            &mut |stmt| matches!(stmt, Stmt::For(inner) if self.plan.steps.contains_key(&inner.index)),
        );
        match step {
            Some(Step::Lanes(width)) => lanes::write(self, instance, counted, *width),
            Some(Step::Jam(shape)) => jam::write(self, instance, counted, *shape),
            Some(Step::Tiles(shape)) => tiles::write_product(self, instance, counted, *shape),
            Some(Step::Blocks(width)) => tiles::write_blocks(self, instance, counted, *width),
            None if self.mode != Mode::Planned || has_steps => self.as_it_is(instance, counted),
            None => {
                let block = self.afresh(|writer| {
                    writer.in_mode(Mode::Unplanned, |writer| writer.as_it_is(instance, counted));
                });
                match &mut self.module {
                    Some(module) => fuel::insert_in(module, self.builder, block),
                    None => self.builder.extend(block),
                }
            }
        }
    }

    fn as_it_is(&mut self, outer: &Instance, counted: &For) {
        let [start, end] = self.bounds(outer, counted);
        let span = self
            .builder
            .function
            .label_span(counted.label)
            .filter(|_| self.mode == Mode::Unplanned);
        let label = self.builder.function.new_label(span);
        let (index, mut outer) = (self.builder.function.new_value(Scalar::I64), outer.clone());
        outer.renaming.labels.insert(counted.label, label);
        let body = self.afresh(|writer| {
            if !matches!(counted.body.last(), Some(Stmt::For(_))) {
                writer.poll(1.into());
            }
            writer.iteration(&outer, counted, index);
        });
        self.builder.push(Stmt::For(For { label, index, start, end, body, ..*counted }));
    }

    pub fn address(&mut self, location: &Location) -> Value {
        let mut address = self.nest.arrays.address(location);
        let array = &self.nest.arrays.all[location.array];
        if let (Mode::Lanes(lane), Some(axis)) = (self.mode, array.adjacent_axis)
            && location.subscripts[axis].mentions(lane)
        {
            let excess = array.strides[axis].clone() - location.size();
            address = address - excess.clone() * &location.subscripts[axis];
            self.require(excess.clone());
            self.require(excess * -1);
            self.needs.guesses_strides = true;
        }
        address.emit_as(self.builder, Scalar::Ptr)
    }

    pub fn value_at(&self, location: &Location) -> Option<Value> {
        self.known.iter().find(|entry| entry.0 == *location).map(|entry| entry.1)
    }

    /// Reads no memory of the program's unless `mask` holds.
    pub fn load(&mut self, location: Location, mask: Option<Value>) -> Value {
        if let Some(value) = self.value_at(&location) {
            return value;
        }
        let (address, scalar, builder) =
            (self.address(&location), location.scalar, &mut *self.builder);
        match (mask, self.mode) {
            (None, _) => {
                let value = builder.load(scalar, address);
                self.known.push((location, value));
                value
            }
            (Some(mask), Mode::Lanes(_)) => {
                let loaded = zeroed_locals(builder, &[scalar])[0];
                builder.when(mask, |builder| {
                    let value = builder.load(scalar, address);
                    builder.set(loaded, value);
                });
                builder.get(loaded)
            }
            (Some(mask), _) => {
                let spare = builder.emit(Scalar::Ptr, Expr::Context);
                let address = builder.select(mask, address, spare);
                builder.load(scalar, address)
            }
        }
    }
}
