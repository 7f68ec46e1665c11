//! The loads and stores of a loop that is to run in lanes.
//!
//! Every store is put off to the end of its iteration, so that the loop can give up before then
//! and leave no trace. A group of iterations therefore does all its loads and then all its stores,
//! and a test before the loop makes sure that no load or store can tell.

use hotloop_ir::{Block, Builder, CompareOp, Expr, Local, Scalar, Stmt, Value};

use super::nest::{Nest, Test, copy_of};
use super::polynomial::Polynomial;
use crate::control::{rewrite_block, zeroed_locals};
use crate::vectorise::Obstacle;

/// More pairs of places than this take too long to test.
const MAX_PAIRS: usize = 96;

/// How a place moves from one iteration to the next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stride {
    Fixed(i64),
    /// Known only at run time, and likely to be the size of an item.
    Variable,
    /// Known only at run time, and along another axis than the contiguous one.
    Across,
    /// By an index that is data.
    Irregular,
}

/// What to do about [`Stride::Variable`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Policy {
    /// Run in lanes only if it is the size of an item.
    Contiguous,
    /// The same, but it may be zero for a load.
    Broadcast,
    /// Gather and scatter if it is not the size of an item.
    Any,
}

/// All the accesses of one type to one address.
pub(super) struct Place {
    form: Polynomial,
    scalar: Scalar,
    pub stride: Stride,
    /// The positions, among the loop's accesses, of its last load and its first store.
    last_load: Option<usize>,
    first_store: Option<usize>,
    /// The values that are its address.
    addresses: Vec<Value>,
}

impl Place {
    fn size(&self) -> i64 {
        self.scalar.bytes().into()
    }

    fn contiguous(&self, index: Value) -> Polynomial {
        self.form.at(index, &0.into()) + Polynomial::from(index) * self.size()
    }
}

pub(super) struct Accesses(Vec<Place>);

impl Accesses {
    pub fn of(builder: &Builder, nest: &Nest, body: &Block) -> Result<Self, Obstacle> {
        let mut found = Vec::new();
        collect(builder, body, false, &mut found)?;
        let has_stores = found.iter().any(|access| access.2);
        let mut places: Vec<Place> = Vec::new();
        for (position, (address, scalar, is_store)) in found.into_iter().enumerate() {
            let form = nest.form(builder, address);
            let Some(form) = form.filter(|form| !is_store || !nest.depends_on_data(form)) else {
                match (is_store, has_stores) {
                    (true, _) => return Err(Obstacle::IndirectStore),
                    (false, true) => return Err(Obstacle::IndirectLoad),
                    (false, false) => continue,
                }
            };
            let known =
                places.iter().position(|place| place.form == form && place.scalar == scalar);
            let number = known.unwrap_or_else(|| {
                let stride = stride(&form, nest, scalar);
                let (last_load, first_store, addresses) = Default::default();
                places.push(Place { form, scalar, stride, last_load, first_store, addresses });
                places.len() - 1
            });
            let place = &mut places[number];
            place.addresses.push(address);
            match is_store {
                true => _ = place.first_store.get_or_insert(position),
                false => place.last_load = Some(position),
            }
        }
        let stores = places.iter().filter(|place| place.first_store.is_some()).count();
        if stores * places.len() > MAX_PAIRS { Err(Obstacle::ManyArrays) } else { Ok(Self(places)) }
    }

    pub fn place(&self, address: Value, scalar: Scalar) -> Option<&Place> {
        self.0.iter().find(|place| place.scalar == scalar && place.addresses.contains(&address))
    }

    pub fn stored(&self) -> impl Iterator<Item = (Scalar, Stride)> {
        let stored = self.0.iter().filter(|place| place.first_store.is_some());
        stored.map(|place| (place.scalar, place.stride))
    }

    /// Whether the loop relies on an unknown stride, or stores to an array that it also accesses at
    /// an unknown distance.
    pub fn are_doubtful(&self, builder: &Builder, policy: Policy) -> bool {
        self.0.iter().any(|place| {
            let may_meet = |other: &Place| {
                other.form.base(builder) == place.form.base(builder)
                    && (other.form.clone() - &place.form).as_constant().is_none()
            };
            (place.stride == Stride::Variable && policy != Policy::Any)
                || (place.first_store.is_some() && self.0.iter().any(may_meet))
        })
    }

    /// Requires that `width` iterations at a time do what they would do in turn.
    pub fn require_independence(
        &mut self,
        builder: &mut Builder,
        nest: &Nest,
        (width, policy): (i64, Policy),
        test: &mut Test,
    ) -> Result<(), Obstacle> {
        let index = nest.index();
        for place in self.0.iter_mut().filter(|place| place.stride == Stride::Variable) {
            let stride = place.form.slope(index).emit(builder);
            let is_contiguous = builder.compare_with(CompareOp::Eq, stride, place.size());
            if policy == Policy::Broadcast && place.first_store.is_none() {
                let is_repeated = builder.compare_with(CompareOp::Eq, stride, 0);
                let either = builder.or(is_contiguous, is_repeated);
                test.require(builder, either);
            } else if policy != Policy::Any {
                test.require(builder, is_contiguous);
                (place.form, place.stride) = (place.contiguous(index), Stride::Fixed(place.size()));
            }
        }
        for (number, stored) in self.0.iter().enumerate() {
            let Some(first_store) = stored.first_store else { continue };
            for (other_number, other) in self.0.iter().enumerate() {
                // How many iterations after a store the other access must not meet it.
                let distances = match other.first_store {
                    Some(_) if other_number > number => continue,
                    Some(_) => 1 - width..width,
                    None => i64::from(other.last_load < Some(first_store))..width,
                };
                require_apart(builder, nest, [stored, other], distances, test)?;
            }
        }
        Ok(())
    }

    /// Emits `body` with its stores at the end. `wrap` may put the rest in a block.
    pub fn emit(
        &self,
        builder: &mut Builder,
        (index, policy): (Value, Policy),
        body: Block,
        wrap: impl FnOnce(&mut Builder, Block) -> Block,
    ) {
        // For each place that is stored to: whether it has been, and with what.
        let declare = |place: &Place| {
            place.first_store.map(|_| zeroed_locals(builder, &[Scalar::Bool, place.scalar]))
        };
        let pending: Vec<Option<Vec<Local>>> = self.0.iter().map(declare).collect();
        let find = |builder: &Builder, address, value| {
            let wanted = self.place(address, builder.scalar_of(value))?;
            self.0.iter().zip(&pending).find(|(place, _)| std::ptr::eq(*place, wanted))
        };
        let body = builder.block(|builder| {
            rewrite_block(builder, body, &mut |builder, stmt| match stmt {
                Stmt::Store { address, value, .. }
                    if let Some((_, Some(pending))) = find(builder, address, value) =>
                {
                    let yes = builder.bool(true);
                    builder.set(pending[0], yes);
                    builder.set(pending[1], value);
                }
                Stmt::Let(value, Expr::Load { address, .. })
                    if let Some((place, pending)) = find(builder, address, value) =>
                {
                    let loaded = zeroed_locals(builder, &[place.scalar])[0];
                    access(builder, place, (index, policy), |builder, address| {
                        let value = builder.load(place.scalar, address);
                        builder.set(loaded, value);
                    });
                    let mut loaded = builder.get(loaded);
                    if let Some(pending) = pending {
                        let (is_stored, stored) =
                            (builder.get(pending[0]), builder.get(pending[1]));
                        loaded = builder.select(is_stored, stored, loaded);
                    }
                    let copy = copy_of(builder, loaded);
                    builder.push(Stmt::Let(value, copy));
                }
                other => builder.push(other),
            });
        });
        let body = wrap(builder, body);
        builder.extend(body);
        for (place, pending) in self.0.iter().zip(pending) {
            let Some(pending) = pending else { continue };
            let (is_stored, value) = (builder.get(pending[0]), builder.get(pending[1]));
            builder.when(is_stored, |builder| {
                access(builder, place, (index, policy), |builder, to| builder.store(to, value));
            });
        }
    }
}

/// Appends each access's address, its type, and whether it is a store.
fn collect(
    builder: &Builder,
    block: &Block,
    is_in_loop: bool,
    found: &mut Vec<(Value, Scalar, bool)>,
) -> Result<(), Obstacle> {
    block.iter().try_for_each(|stmt| {
        match *stmt {
            Stmt::Store { .. } if is_in_loop => return Err(Obstacle::InnerLoops),
            Stmt::Store { address, value, .. } => {
                found.push((address, builder.scalar_of(value), true))
            }
            Stmt::Let(value, Expr::Load { address, .. }) => {
                found.push((address, builder.scalar_of(value), false));
            }
            _ => {}
        }
        stmt.blocks()
            .try_for_each(|inner| collect(builder, inner, is_in_loop || stmt.is_loop(), found))
    })
}

fn stride(form: &Polynomial, nest: &Nest, scalar: Scalar) -> Stride {
    let slope = form.slope(nest.index());
    let is_other_axis = |(factors, coefficient): (&[Value], i64)| {
        !factors.is_empty() && coefficient == i64::from(scalar.bytes()) && coefficient > 1
    };
    match slope.as_constant() {
        _ if nest.depends_on_data(form) => Stride::Irregular,
        Some(bytes) => Stride::Fixed(bytes),
        None if form.terms().any(is_other_axis) => Stride::Across,
        None => Stride::Variable,
    }
}

/// Calls `access` with the place's address, in a branch for each stride that it may have.
fn access(
    builder: &mut Builder,
    place: &Place,
    (index, policy): (Value, Policy),
    access: impl Fn(&mut Builder, Value),
) {
    let at = |builder: &mut Builder, form: &Polynomial| {
        let address = form.emit_as(builder, Scalar::Ptr);
        access(builder, address);
    };
    if place.stride != Stride::Variable {
        return at(builder, &place.form);
    }
    let stride = place.form.slope(index).emit(builder);
    let condition = builder.compare_with(CompareOp::Eq, stride, place.size());
    let other =
        if policy == Policy::Any { place.form.clone() } else { place.form.at(index, &0.into()) };
    let [then, otherwise] =
        [place.contiguous(index), other].map(|form| builder.block(|builder| at(builder, &form)));
    builder.push(Stmt::If { condition, then, otherwise });
}

/// Requires that what one iteration stores is not what `other` is in one of the iterations that
/// lie `distances` after it.
fn require_apart(
    builder: &mut Builder,
    nest: &Nest,
    [stored, other]: [&Place; 2],
    distances: std::ops::Range<i64>,
    test: &mut Test,
) -> Result<(), Obstacle> {
    let (gap, is_same) = (stored.form.clone() - &other.form, std::ptr::eq(stored, other));
    let meets = |gap: i64| -stored.size() < gap && gap < other.size();
    let modest = |bytes: i64| i32::try_from(bytes).ok().map(i64::from);
    let stride = if let Stride::Fixed(bytes) = stored.stride { modest(bytes) } else { None };
    match (gap.as_constant().and_then(modest), stride) {
        (Some(gap), Some(stride)) => {
            let mut distances = distances.filter(|distance| !is_same || *distance != 0);
            if distances.any(|distance| meets(gap - distance * stride)) {
                return Err(Obstacle::Dependence);
            }
        }
        (Some(gap), None) => {
            if !is_same && distances.contains(&0) && meets(gap) {
                return Err(Obstacle::Dependence);
            }
            let least = gap.abs() + stored.size().max(other.size());
            let stride = stored.form.slope(nest.index());
            require_outside(builder, stride, (1 - least, least - 1), test);
        }
        (None, Some(stride)) if !nest.varies(&gap) => {
            let ends = [distances.start * stride, (distances.end - 1) * stride];
            let (low, high) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
            require_outside(builder, gap, (low - stored.size() + 1, high + other.size() - 1), test);
        }
        _ => {
            let places = [stored, other].map(|place| (&place.form, place.scalar));
            return require_disjoint(builder, nest, places, test);
        }
    }
    Ok(())
}

/// Requires that the spans of memory which two accesses cover in the whole loop are apart.
pub(super) fn require_disjoint(
    builder: &mut Builder,
    nest: &Nest,
    [a, b]: [(&Polynomial, Scalar); 2],
    test: &mut Test,
) -> Result<(), Obstacle> {
    let ([a_first, a_last], [b_first, b_last]) =
        (nest.bounds(builder, a.0), nest.bounds(builder, b.0));
    let rooms =
        [a_first - b_last - i64::from(b.1.bytes()), b_first - a_last - i64::from(a.1.bytes())];
    if rooms.iter().all(|room| room.as_constant().is_some_and(|room| room < 0)) {
        return Err(Obstacle::Dependence);
    }
    let [above, below] = rooms.map(|room| {
        let room = room.emit(builder);
        builder.compare_with(CompareOp::Ge, room, 0)
    });
    let is_apart = builder.or(above, below);
    test.require(builder, is_apart);
    Ok(())
}

/// Requires that `value` is not in `low..=high`.
fn require_outside(
    builder: &mut Builder,
    value: Polynomial,
    (low, high): (i64, i64),
    test: &mut Test,
) {
    let above_low = (value - low).emit_as(builder, Scalar::U64);
    let is_outside = builder.compare_with(CompareOp::Gt, above_low, high - low);
    test.require(builder, is_outside);
}
