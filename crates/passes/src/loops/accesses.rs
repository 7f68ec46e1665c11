//! The loads and stores of a loop that is to run in lanes, and the dependences between them.
//!
//! Every store is put off to the end of its iteration, so that the loop can bail out before then
//! and leave no trace. A later load of the same address gets the pending value. A group of iterations
//! therefore does all its loads and then all its stores. Where that could change a result, the loop
//! is refused if the distance between two accesses is constant, and otherwise the guard tests it.
//! Stores in inner loops cannot be put off, so such a loop is left to [`super::nests`].
//!
//! ```text
//! a[i] = x                     pending = x
//! if bad { bail out }    =>    if bad { bail out }
//! y = a[i]                     y = pending
//!                              a[i] = pending
//! ```

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{BinaryOp, Block, Builder, CompareOp, Expr, For, Local, Scalar, Stmt, Value};

use super::guard::Guard;
use super::indices::{Indices, copy_of};
use crate::control::{rewrite_block, zeroed_locals};
use crate::polynomial::Polynomial;
use crate::vectorise::Obstacle;

/// More pairs of references than this make the guard too slow.
const MAX_PAIRS: usize = 96;

/// No system protects memory in smaller units.
const PAGE_BYTES: i64 = 4096;

/// How an address moves from one iteration to the next.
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

/// A data reference: all the accesses of one type to one address.
pub(super) struct DataRef {
    affine: Polynomial,
    scalar: Scalar,
    pub stride: Stride,
    /// The positions, among the loop's accesses, of its last load and its first store.
    last_load: Option<usize>,
    first_store: Option<usize>,
    /// The values that are its address.
    addresses: Vec<Value>,
}

impl DataRef {
    fn size(&self) -> i64 {
        self.scalar.bytes().into()
    }

    fn contiguous(&self, index: Value) -> Polynomial {
        self.affine.at(index, &0.into()) + Polynomial::from(index) * self.size()
    }
}

pub(super) struct Accesses {
    all: Vec<DataRef>,
    /// Whether some load has no reference, since its address is not affine.
    has_indirect_loads: bool,
}

impl Accesses {
    pub fn of(builder: &Builder, indices: &Indices, body: &Block) -> Result<Self, Obstacle> {
        if any(body, &mut |stmt| stmt.is_loop() && any(std::slice::from_ref(stmt), &mut is_store)) {
            return Err(Obstacle::InnerLoops);
        }
        let mut found = Vec::new();
        walk(body, &mut |stmt| match *stmt {
            Stmt::Store { address, value, .. } | Stmt::Let(value, Expr::Load { address, .. }) => {
                found.push((address, builder.scalar_of(value), is_store(stmt)))
            }
            _ => {}
        });
        let has_stores = found.iter().any(|access| access.2);
        let (mut references, mut has_indirect_loads) = (Vec::<DataRef>::new(), false);
        for (position, (address, scalar, is_store)) in found.into_iter().enumerate() {
            let affine = indices.affine(builder, address);
            let Some(affine) =
                affine.filter(|affine| !is_store || !indices.depends_on_data(affine))
            else {
                match (is_store, has_stores) {
                    (true, _) => return Err(Obstacle::IndirectStore),
                    (false, true) => return Err(Obstacle::IndirectLoad),
                    (false, false) => has_indirect_loads = true,
                }
                continue;
            };
            let known = references
                .iter()
                .position(|reference| reference.affine == affine && reference.scalar == scalar);
            let number = known.unwrap_or_else(|| {
                let stride = stride(&affine, indices, scalar);
                let (last_load, first_store, addresses) = Default::default();
                references.push(DataRef {
                    affine,
                    scalar,
                    stride,
                    last_load,
                    first_store,
                    addresses,
                });
                references.len() - 1
            });
            let reference = &mut references[number];
            reference.addresses.push(address);
            match is_store {
                true => _ = reference.first_store.get_or_insert(position),
                false => reference.last_load = Some(position),
            }
        }
        let stores = references.iter().filter(|reference| reference.first_store.is_some()).count();
        if stores * references.len() > MAX_PAIRS {
            Err(Obstacle::ManyArrays)
        } else {
            Ok(Self { all: references, has_indirect_loads })
        }
    }

    pub fn reference(&self, address: Value, scalar: Scalar) -> Option<&DataRef> {
        self.all
            .iter()
            .find(|reference| reference.scalar == scalar && reference.addresses.contains(&address))
    }

    pub fn stored(&self) -> impl Iterator<Item = (Scalar, Stride)> {
        let stored = self.all.iter().filter(|reference| reference.first_store.is_some());
        stored.map(|reference| (reference.scalar, reference.stride))
    }

    /// Whether the loop relies on an unknown stride, or stores to an array that it also accesses at
    /// an unknown distance.
    pub fn may_fail_guard(&self, builder: &Builder, policy: Policy) -> bool {
        self.all.iter().any(|reference| {
            let may_meet = |other: &DataRef| {
                other.affine.base(builder) == reference.affine.base(builder)
                    && (other.affine.clone() - &reference.affine).as_constant().is_none()
            };
            (reference.stride == Stride::Variable && policy != Policy::Any)
                || (reference.first_store.is_some() && self.all.iter().any(may_meet))
        })
    }

    /// Requires that running `width` iterations at once gives what running them in turn does.
    pub fn require_independence(
        &mut self,
        builder: &mut Builder,
        indices: &Indices,
        width: i64,
        policy: Policy,
        guard: &mut Guard,
    ) -> Result<(), Obstacle> {
        let index = indices.index();
        for reference in
            self.all.iter_mut().filter(|reference| reference.stride == Stride::Variable)
        {
            let stride = reference.affine.coefficient_of(index).emit(builder);
            let is_contiguous = builder.compare_with(CompareOp::Eq, stride, reference.size());
            if policy == Policy::Broadcast && reference.first_store.is_none() {
                let is_repeated = builder.compare_with(CompareOp::Eq, stride, 0);
                let either = builder.or(is_contiguous, is_repeated);
                guard.require(builder, either);
            } else if policy != Policy::Any {
                guard.require(builder, is_contiguous);
                (reference.affine, reference.stride) =
                    (reference.contiguous(index), Stride::Fixed(reference.size()));
            }
        }
        for (number, stored) in self.all.iter().enumerate() {
            let Some(first_store) = stored.first_store else { continue };
            for (other_number, other) in self.all.iter().enumerate() {
                // The dependence distances that running `width` iterations at once would violate.
                let distances = match other.first_store {
                    Some(_) if other_number > number => continue,
                    Some(_) => 1 - width..width,
                    None => i64::from(other.last_load < Some(first_store))..width,
                };
                require_apart(builder, indices, [stored, other], distances, guard)?;
            }
        }
        Ok(())
    }

    /// Lowers `end` so that no load leaves the page that it reads in the first iteration.
    pub fn end_within_pages(
        &self,
        builder: &mut Builder,
        counted: &For,
        mut end: Value,
    ) -> Result<Value, Obstacle> {
        if self.has_indirect_loads {
            return Err(Obstacle::Scattered);
        }
        for reference in
            self.all.iter().filter(|it| it.last_load.is_some() && it.stride != Stride::Fixed(0))
        {
            let Stride::Fixed(bytes @ -32..=32) = reference.stride else {
                return Err(Obstacle::Scattered);
            };
            let first = reference.affine.at(counted.index, &counted.start.into()).emit(builder);
            let mut room = builder.binary_with(BinaryOp::And, first, PAGE_BYTES - 1);
            if bytes > 0 {
                room = (Polynomial::from(PAGE_BYTES - reference.size()) - room).emit(builder);
            }
            let steps = builder.binary_with(BinaryOp::Div, room, bytes.abs());
            let limit = (Polynomial::from(steps) + counted.start + 1).emit(builder);
            end = builder.min(end, limit);
        }
        Ok(end)
    }

    /// Emits `body` with its stores at the end. `wrap` may put the rest in a block.
    pub fn emit(
        &self,
        builder: &mut Builder,
        index: Value,
        policy: Policy,
        body: Block,
        wrap: impl FnOnce(&mut Builder, Block) -> Block,
    ) {
        // For each reference that is stored to: whether it has been, and with what.
        let declare = |reference: &DataRef| {
            let is_put_off = reference.first_store.is_some();
            is_put_off.then(|| zeroed_locals(builder, &[Scalar::Bool, reference.scalar]))
        };
        let pending: Vec<Option<Vec<Local>>> = self.all.iter().map(declare).collect();
        let find = |builder: &Builder, address, value| {
            let wanted = self.reference(address, builder.scalar_of(value))?;
            self.all.iter().zip(&pending).find(|(reference, _)| std::ptr::eq(*reference, wanted))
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
                // An irregular address stays as it is, since narrowing may have replaced its index.
                Stmt::Let(value, Expr::Load { address, .. })
                    if let Some((reference, pending)) = find(builder, address, value)
                        && reference.stride != Stride::Irregular =>
                {
                    let loaded = zeroed_locals(builder, &[reference.scalar])[0];
                    access(builder, reference, index, policy, |builder, address| {
                        let value = builder.load(reference.scalar, address);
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
        for (reference, pending) in self.all.iter().zip(pending) {
            let Some(pending) = pending else { continue };
            let (is_stored, value) = (builder.get(pending[0]), builder.get(pending[1]));
            builder.when(is_stored, |builder| {
                access(builder, reference, index, policy, |builder, to| builder.store(to, value));
            });
        }
    }
}

fn is_store(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Store { .. })
}

fn stride(affine: &Polynomial, indices: &Indices, scalar: Scalar) -> Stride {
    let coefficient = affine.coefficient_of(indices.index());
    let is_other_axis = |(factors, coefficient): (&[Value], i64)| {
        !factors.is_empty() && coefficient == i64::from(scalar.bytes()) && coefficient > 1
    };
    match coefficient.as_constant() {
        _ if indices.depends_on_data(affine) => Stride::Irregular,
        Some(bytes) => Stride::Fixed(bytes),
        None if affine.terms().any(is_other_axis) => Stride::Across,
        None => Stride::Variable,
    }
}

/// Calls `access` with the reference's address, in a branch for each stride that it may have.
fn access(
    builder: &mut Builder,
    reference: &DataRef,
    index: Value,
    policy: Policy,
    access: impl Fn(&mut Builder, Value),
) {
    let at = |builder: &mut Builder, affine: &Polynomial| {
        let address = affine.emit_as(builder, Scalar::Ptr);
        access(builder, address);
    };
    if reference.stride != Stride::Variable {
        return at(builder, &reference.affine);
    }
    let stride = reference.affine.coefficient_of(index).emit(builder);
    let condition = builder.compare_with(CompareOp::Eq, stride, reference.size());
    let other = if policy == Policy::Any {
        reference.affine.clone()
    } else {
        reference.affine.at(index, &0.into())
    };
    let [then, otherwise] = [reference.contiguous(index), other]
        .map(|affine| builder.block(|builder| at(builder, &affine)));
    builder.push(Stmt::If { condition, then, otherwise });
}

/// Requires that `stored` in iteration `i` does not overlap `other` in iteration `i + d`, for each
/// `d` in `distances`.
fn require_apart(
    builder: &mut Builder,
    indices: &Indices,
    [stored, other]: [&DataRef; 2],
    distances: std::ops::Range<i64>,
    guard: &mut Guard,
) -> Result<(), Obstacle> {
    let (gap, is_same) = (stored.affine.clone() - &other.affine, std::ptr::eq(stored, other));
    let meets = |gap: i64| -stored.size() < gap && gap < other.size();
    let small = |bytes: i64| i32::try_from(bytes).ok().map(i64::from);
    let stride = if let Stride::Fixed(bytes) = stored.stride { small(bytes) } else { None };
    match (gap.as_constant().and_then(small), stride) {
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
            let stride = stored.affine.coefficient_of(indices.index());
            require_outside(builder, stride, (1 - least, least - 1), guard);
        }
        (None, Some(stride)) if !indices.varies(&gap) => {
            let ends = [distances.start * stride, (distances.end - 1) * stride];
            let (low, high) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
            require_outside(
                builder,
                gap,
                (low - stored.size() + 1, high + other.size() - 1),
                guard,
            );
        }
        _ => {
            let references = [stored, other].map(|reference| (&reference.affine, reference.scalar));
            return require_disjoint(builder, indices, references, guard);
        }
    }
    Ok(())
}

/// Requires that the spans of memory which two accesses cover in the whole loop are apart.
pub(super) fn require_disjoint(
    builder: &mut Builder,
    indices: &Indices,
    [a, b]: [(&Polynomial, Scalar); 2],
    guard: &mut Guard,
) -> Result<(), Obstacle> {
    let ([a_first, a_last], [b_first, b_last]) =
        (indices.bounds(builder, a.0), indices.bounds(builder, b.0));
    let rooms =
        [a_first - b_last - i64::from(b.1.bytes()), b_first - a_last - i64::from(a.1.bytes())];
    if rooms.iter().all(|room| room.as_constant().is_some_and(|room| room < 0)) {
        return Err(Obstacle::Dependence);
    }
    let [above, below] = rooms.map(|room| {
        let room = room.emit(builder);
        builder.compare_with(CompareOp::Ge, room, 0)
    });
    let are_apart = builder.or(above, below);
    guard.require(builder, are_apart);
    Ok(())
}

/// Requires that `value` is not in `low..=high`.
fn require_outside(
    builder: &mut Builder,
    value: Polynomial,
    (low, high): (i64, i64),
    guard: &mut Guard,
) {
    let above_low = (value - low).emit_as(builder, Scalar::U64);
    let is_outside = builder.compare_with(CompareOp::Gt, above_low, high - low);
    guard.require(builder, is_outside);
}
