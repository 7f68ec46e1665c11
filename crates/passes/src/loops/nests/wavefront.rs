//! Runs the common steps of a [jammed](super::jam) group of rows with one row in each lane.
//!
//! The skew is large enough that no row needs what another stores in the same step. What a row, or the
//! one above it, stored in the last few steps is still in registers. For the row above they are
//! shifted by a lane, and the top row's value comes from memory.
//!
//! ```text
//! for j in 1..m {                              for t in the common steps {
//!   d[i, j] = f(d[i, j - 1],          =>         up = shift(last, d[top - 1, t])
//!               d[i - 1, j], b[j])               last = f(last, up, b[t - 7..t + 1])
//! }                                              scatter last to the anti-diagonal
//!                                              }
//! ```
//!
//! The lowest row is in lane 0, so that the lanes' columns rise. The vectoriser knows no values that
//! cross lanes, so this writes vector code itself, for a step that has no branch and one store.

use hotloop_ir::{Builder, Expr, For, Local, Scalar, Stmt, Target, Type, Value};
use rustc_hash::FxHashMap;

use super::arrays::Location;
use super::jam::Jam;
use super::model::Nest;
use super::phases::{Phases, Saved};
use super::writer::{Instance, Writer};
use crate::loops::carried::{assigned, reduction};
use crate::polynomial::Polynomial;

/// How many steps' stores are kept in registers.
pub(super) const HISTORY: i64 = 3;

/// Where a load finds its element in the registers.
#[derive(Clone, Copy)]
struct Source {
    steps_ago: i64,
    is_from_above: bool,
}

/// The loops of a wavefront, and its one store.
pub(super) struct Front<'a> {
    outer: &'a For,
    inner: &'a For,
    stored: &'a Location,
    jam: Jam,
}

impl<'a> Front<'a> {
    /// `None` unless the jammed loop is fit for lanes.
    pub fn new(builder: &Builder, nest: &'a Nest, outer: &'a For, jam: Jam) -> Option<Self> {
        let phases = Phases::new(builder, &outer.body, jam.position)?;
        let inner = phases.inner;
        let mut stores = inner.body.iter().filter(|stmt| matches!(stmt, Stmt::Store { .. }));
        let (Some(store), None) = (stores.next(), stores.next()) else { return None };
        let front = Self { outer, inner, stored: nest.location(builder, store)?, jam };
        let can_widen = |stmt: &Stmt| match (stmt, nest.location(builder, stmt)) {
            (_, Some(location)) if location.scalar == Scalar::Bool => false,
            // A group starts below a row that has run, so a stored element's address is valid.
            (Stmt::Let(_, Expr::Load { mask: Some(_), .. }), Some(location)) => {
                front.source(location).is_some() && !nest.is_bounded_by(inner, outer.index)
            }
            (Stmt::Let(_, expr), _) => {
                !matches!(expr, Expr::Math(..) | Expr::Library(..) | Expr::Lookup(..))
            }
            _ => matches!(stmt, Stmt::Var(..) | Stmt::Set(..) | Stmt::Store { .. }),
        };
        let is_fit = inner.body.iter().chain(phases.recomputed.iter().copied()).all(can_widen)
            && phases.saved.iter().all(|saved| saved.1 != Scalar::Bool)
            && assigned(&outer.body)
                .iter()
                .all(|it| builder.function.local_type(*it).scalar != Scalar::Bool)
            && front.stored.mentions(inner.index);
        is_fit.then_some(front)
    }

    /// The latest store of the same row or the one above that a load meets. The jam is legal, so no
    /// other row has stored there since.
    fn source(&self, loaded: &Location) -> Option<Source> {
        let both =
            |steps_ago| [false, true].map(|is_from_above| Source { steps_ago, is_from_above });
        (1..=HISTORY).flat_map(both).find(|source| {
            let rows = i64::from(source.is_from_above);
            let (row, column) = (self.outer.index, self.inner.index);
            let earlier = self.stored.at(row, &(Polynomial::from(row) - rows));
            let columns = source.steps_ago - self.jam.skew * rows;
            earlier.at(column, &(Polynomial::from(column) - columns)) == *loaded
        })
    }

    /// The bytes from one lane's element to the next one's.
    fn lane_stride(&self, nest: &Nest, location: &Location) -> Polynomial {
        let address = nest.arrays.address(location);
        address.coefficient_of(self.inner.index) * self.jam.skew
            - address.coefficient_of(self.outer.index)
    }

    fn is_constant(&self, nest: &Nest, location: &Location) -> bool {
        !location.mentions(self.inner.index) && !nest.arrays.all[location.array].is_stored
    }

    /// The time that the loads and the store of one row's step take.
    pub fn access_time(&self, builder: &Builder, nest: &Nest, target: &Target) -> f32 {
        let time = |stmt: &Stmt| {
            let location = nest.location(builder, stmt)?;
            let is_store = matches!(stmt, Stmt::Store { .. });
            let is_whole = self.lane_stride(nest, location) == location.size().into()
                || (!is_store
                    && (self.source(location).is_some() || self.is_constant(nest, location)));
            Some(if is_whole {
                2.0 / self.jam.rows as f32
            } else {
                target.costs.strided_lane * 1.5
            })
        };
        self.inner.body.iter().filter_map(time).sum()
    }

    /// Runs the steps within `bounds` of the group that starts at row `top`. Each of its rows has run
    /// [`HISTORY`] steps before those.
    pub fn write(
        &self,
        writer: &mut Writer,
        around: &Instance,
        phases: &Phases,
        top: Value,
        bounds: [Value; 2],
    ) {
        let (values, locals) = Default::default();
        let mut lanes = Lanes { front: self, around, top, values, locals };
        let (builder, nest, rows) = (&mut *writer.builder, writer.nest, self.jam.rows);
        let row = lanes.ramp(builder, Polynomial::from(top) + i64::from(rows - 1), -1);
        lanes.values.insert(self.outer.index, row);
        phases.recomputed.iter().for_each(|stmt| lanes.arithmetic(builder, stmt));
        let reversed = |builder: &mut Builder, vector| {
            builder.emit(
                builder.type_of(vector),
                Expr::Shuffle(vector, vector, (0..rows).rev().collect()),
            )
        };
        for (&(saved, scalar), slot) in phases.saved.iter().zip(&phases.slots) {
            let loaded = builder.load(Type::new(scalar, rows), *slot);
            let loaded = reversed(builder, loaded);
            match saved {
                Saved::Value(value) => _ = lanes.values.insert(value, loaded),
                Saved::Local(local) => _ = lanes.locals.insert(local, builder.var(loaded)),
            }
        }
        let totals = assigned(&self.outer.body).into_iter();
        let totals = Vec::from_iter(
            totals.filter_map(|it| Some((reduction(builder, &self.outer.body, it)?.0, it))),
        );
        for (op, total) in &totals {
            let scalar = builder.function.local_type(*total).scalar;
            let identity = builder.constant(Type::new(scalar, rows), op.identity(scalar));
            lanes.locals.insert(*total, builder.var(identity));
        }
        let history = Vec::from_iter((1..=HISTORY).map(|steps_ago| {
            let stored =
                lanes.load(builder, nest, self.stored, Polynomial::from(bounds[0]) - steps_ago);
            builder.var(stored)
        }));
        for stmt in &self.inner.body {
            if let (Stmt::Let(value, _), Some(location)) = (stmt, nest.location(builder, stmt))
                && self.is_constant(nest, location)
            {
                let loaded = lanes.load(builder, nest, location, bounds[0].into());
                lanes.values.insert(*value, loaded);
            }
        }
        writer.counted(bounds, 1, |writer, step| lanes.step(writer.builder, nest, step, &history));

        let builder = &mut *writer.builder;
        for ((saved, _), slot) in phases.saved.iter().zip(&phases.slots) {
            if let Saved::Local(local) = saved {
                let last = builder.get(lanes.locals[local]);
                let last = reversed(builder, last);
                builder.store(*slot, last);
            }
        }
        for (op, total) in totals {
            let (terms, total) = (builder.get(lanes.locals[&total]), around.local(total));
            for lane in 0..rows {
                let term =
                    builder.emit(builder.scalar_of(terms), Expr::Shuffle(terms, terms, vec![lane]));
                let before = builder.get(total);
                let after = builder.fold(op, before, term);
                builder.set(total, after);
            }
        }
    }
}

/// The vectors that stand for the values and locals of a group's rows.
struct Lanes<'a> {
    front: &'a Front<'a>,
    around: &'a Instance,
    top: Value,
    values: FxHashMap<Value, Value>,
    locals: FxHashMap<Local, Local>,
}

impl Lanes<'_> {
    fn wide(&self, scalar: Scalar) -> Type {
        Type::new(scalar, self.front.jam.rows)
    }

    fn splat(&self, builder: &mut Builder, scalar: Value) -> Value {
        builder.emit(self.wide(builder.scalar_of(scalar)), Expr::Splat(scalar))
    }

    fn vector(&self, builder: &mut Builder, value: Value) -> Value {
        self.values
            .get(&value)
            .copied()
            .unwrap_or_else(|| self.splat(builder, self.around.value(value)))
    }

    /// 0, `stride`, twice that and so on.
    fn multiples(&self, builder: &mut Builder, stride: Polynomial) -> Value {
        let (lane, stride) =
            (builder.emit(self.wide(Scalar::I64), Expr::Iota), stride.emit(builder));
        let stride = self.splat(builder, stride);
        builder.mul(lane, stride)
    }

    fn ramp(&self, builder: &mut Builder, first: Polynomial, stride: i64) -> Value {
        let (first, distances) = (first.emit(builder), self.multiples(builder, stride.into()));
        let first = self.splat(builder, first);
        builder.add(first, distances)
    }

    /// The address of a location for row `number` of the group, at a step.
    fn address(
        &self,
        builder: &mut Builder,
        nest: &Nest,
        location: &Location,
        number: u32,
        step: Polynomial,
    ) -> Value {
        let (Front { outer, inner, jam, .. }, number) = (self.front, i64::from(number));
        let location =
            self.around.location(location).at(outer.index, &(Polynomial::from(self.top) + number));
        nest.arrays
            .address(&location.at(inner.index, &(step - jam.skew * number)))
            .emit_as(builder, Scalar::Ptr)
    }

    /// One address if the lanes' elements are adjacent, and otherwise a vector of them.
    fn addresses(
        &self,
        builder: &mut Builder,
        nest: &Nest,
        location: &Location,
        step: Polynomial,
    ) -> Value {
        let first = self.address(builder, nest, location, self.front.jam.rows - 1, step);
        let stride = self.front.lane_stride(nest, location);
        if stride == location.size().into() {
            return first;
        }
        let (first, distances) = (self.splat(builder, first), self.multiples(builder, stride));
        builder.offset(first, distances)
    }

    fn load(
        &self,
        builder: &mut Builder,
        nest: &Nest,
        location: &Location,
        step: Polynomial,
    ) -> Value {
        let addresses = self.addresses(builder, nest, location, step);
        builder.load(self.wide(location.scalar), addresses)
    }

    fn arithmetic(&mut self, builder: &mut Builder, stmt: &Stmt) {
        match *stmt {
            Stmt::Let(value, Expr::Get(local)) => {
                let held = builder
                    .get(self.locals.get(&local).copied().unwrap_or(self.around.local(local)));
                let is_vector = builder.type_of(held).is_vector();
                self.values.insert(value, if is_vector { held } else { self.splat(builder, held) });
            }
            Stmt::Let(value, ref expr) => {
                let mut expr = expr.clone();
                expr.operands_mut(|operand| *operand = self.vector(builder, *operand));
                let vector = builder.emit(self.wide(builder.scalar_of(value)), expr);
                self.values.insert(value, vector);
            }
            Stmt::Var(local, value) => {
                let value = self.vector(builder, value);
                self.locals.insert(local, builder.var(value));
            }
            Stmt::Set(local, value) => {
                let value = self.vector(builder, value);
                builder.set(self.locals[&local], value);
            }
            _ => {}
        }
    }

    fn step(&mut self, builder: &mut Builder, nest: &Nest, step: Value, history: &[Local]) {
        let Front { inner, stored, jam, .. } = *self.front;
        let first = Polynomial::from(step) - jam.skew * i64::from(jam.rows - 1);
        self.values.insert(inner.index, self.ramp(builder, first, jam.skew));
        let earlier = Vec::from_iter(history.iter().map(|local| builder.get(*local)));
        let mut latest = None;
        for stmt in &inner.body {
            match (stmt, nest.location(builder, stmt)) {
                (&Stmt::Store { value, .. }, _) => {
                    let value = self.vector(builder, value);
                    let addresses = self.addresses(builder, nest, stored, step.into());
                    builder.store(addresses, value);
                    latest = Some(value);
                }
                (_, Some(location)) if self.front.is_constant(nest, location) => {}
                (&Stmt::Let(value, _), Some(location)) => {
                    let loaded = match (
                        latest.filter(|_| location == stored),
                        self.front.source(location),
                    ) {
                        (Some(latest), _) => latest,
                        (None, None) => self.load(builder, nest, location, step.into()),
                        (None, Some(Source { steps_ago, is_from_above: false })) => {
                            earlier[steps_ago as usize - 1]
                        }
                        (None, Some(Source { steps_ago, is_from_above: true })) => {
                            let address = self.address(builder, nest, location, 0, step.into());
                            let (above, top) = (
                                earlier[steps_ago as usize - 1],
                                builder.load(location.scalar, address),
                            );
                            let shifted = Expr::Shuffle(
                                above,
                                self.splat(builder, top),
                                (1..=jam.rows).collect(),
                            );
                            builder.emit(self.wide(location.scalar), shifted)
                        }
                    };
                    self.values.insert(value, loaded);
                }
                _ => self.arithmetic(builder, stmt),
            }
        }
        crate::control::set_all(
            builder,
            history,
            &Vec::from_iter(latest.into_iter().chain(earlier)),
        );
    }
}
