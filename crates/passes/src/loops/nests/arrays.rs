//! Reads arrays back from a nest's addresses, and guards what the analysis takes them to be.
//!
//! What multiplies an index is the stride of an axis. So an address is an origin plus a subscript
//! times a stride for each axis (*delinearisation*). This serves views, flattened indices and C's
//! pointers alike. Axis 0 has a stride of one byte.
//!
//! ```text
//! a + s*i - s + 8*j    =>    array a, strides [1, s], subscripts [8*j, i - 1]
//! ```
//!
//! The analysis compares subscripts, and takes different arrays to be apart. The guard tests both
//! for each array that is stored to: it overlaps neither another array nor itself.

use hotloop_ir::{Builder, CompareOp, Scalar, UnaryOp, Value};

use super::inequalities::gcd;
use crate::loops::accesses::Stride;
use crate::loops::guard::Guard;
use crate::loops::indices::Indices;
use crate::polynomial::Polynomial;

pub(super) struct Array {
    pub origin: Polynomial,
    pub strides: Vec<Polynomial>,
    pub is_stored: bool,
    /// The axis whose stride is unknown, but likely to be the size of an item.
    pub adjacent_axis: Option<usize>,
}

/// An element of an array, as a function of the indices.
#[derive(Clone, PartialEq)]
pub(super) struct Location {
    pub array: usize,
    pub subscripts: Vec<Polynomial>,
    pub scalar: Scalar,
}

impl Location {
    pub fn size(&self) -> i64 {
        self.scalar.bytes().into()
    }

    pub fn mentions(&self, index: Value) -> bool {
        self.subscripts.iter().any(|subscript| subscript.mentions(index))
    }

    pub fn at(&self, index: Value, replacement: &Polynomial) -> Self {
        let subscripts = self.subscripts.iter().map(|it| it.at(index, replacement)).collect();
        Self { subscripts, ..*self }
    }

    /// For each axis, how far it lies after `other`, if that is constant.
    pub fn distances(&self, other: &Self) -> impl Iterator<Item = Option<i64>> {
        let pairs = self.subscripts.iter().zip(&other.subscripts);
        pairs.map(|(own, other)| (own.clone() - other).as_constant())
    }

    /// Whether the two never overlap while the indices have the same values.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let separates = |(axis, distance): (usize, Option<i64>)| match distance {
            Some(bytes) if axis == 0 => bytes <= -self.size() || bytes >= other.size(),
            Some(steps) => steps != 0,
            None => false,
        };
        self.array != other.array || self.distances(other).enumerate().any(separates)
    }
}

/// A load or a store, before arrays are known.
pub(super) struct Address {
    pub affine: Polynomial,
    pub scalar: Scalar,
    pub is_store: bool,
}

#[derive(Default)]
pub(super) struct Arrays {
    pub all: Vec<Array>,
    pub locations: Vec<Location>,
    /// Pairs of locations in one array that only the guard can show apart, such as its two halves.
    pub separated: Vec<[usize; 2]>,
}

/// An axis before its array is known: the values in its stride, and their coefficient.
type Axis = (Vec<Value>, i64);

impl Arrays {
    /// Also returns the number of each address's location.
    pub fn of(builder: &Builder, indices: &Indices, addresses: &[Address]) -> (Self, Vec<usize>) {
        let (mut arrays, mut known_axes) = (Self::default(), Vec::new());
        let mut numbers = Vec::new();
        for address in addresses {
            let base = address.affine.base(builder);
            let known = known_axes.iter().position(|(known, _)| *known == base);
            let known = known.unwrap_or_else(|| {
                let same = addresses.iter().filter(|other| other.affine.base(builder) == base);
                known_axes.push((base, axes(indices, same.map(|other| &other.affine))));
                known_axes.len() - 1
            });
            numbers.push(arrays.add(indices, address, base, &known_axes[known].1));
        }
        (arrays, numbers)
    }

    fn add(
        &mut self,
        indices: &Indices,
        address: &Address,
        base: Option<Value>,
        axes: &[Axis],
    ) -> usize {
        let (mut origin, mut subscripts) = (Vec::new(), vec![Vec::new(); axes.len()]);
        for (factors, coefficient) in address.affine.terms() {
            let (axis, rest) = place(axes, factors);
            // Such a term picks a part of the array along an axis that no index moves on.
            let is_offset = axis == 0
                && !rest.is_empty()
                && (rest.len() > 1
                    || Some(rest[0]) == base
                    || coefficient % i64::from(address.scalar.bytes()) != 0);
            match is_offset && rest.iter().all(|factor| indices.is_invariant(*factor)) {
                true => origin.push((rest, coefficient)),
                false => subscripts[axis].push((rest, coefficient / axes[axis].1)),
            }
        }
        let origin = Polynomial::from_iter(origin);
        let array = self.all.iter().position(|it| it.origin == origin).unwrap_or_else(|| {
            let strides = axes[1..].iter().map(|axis| Polynomial::from_iter([axis.clone()]));
            let strides = [1.into()].into_iter().chain(strides).collect();
            self.all.push(Array { origin, strides, is_stored: false, adjacent_axis: None });
            self.all.len() - 1
        });
        self.all[array].is_stored |= address.is_store;
        let subscripts = subscripts.into_iter().map(Polynomial::from_iter).collect();
        let location = Location { array, subscripts, scalar: address.scalar };
        self.locations.iter().position(|known| *known == location).unwrap_or_else(|| {
            self.locations.push(location);
            self.locations.len() - 1
        })
    }

    pub fn address(&self, location: &Location) -> Polynomial {
        let Array { origin, strides, .. } = &self.all[location.array];
        let steps = strides.iter().zip(&location.subscripts);
        steps.fold(origin.clone(), |sum, (stride, subscript)| sum + stride.clone() * subscript)
    }

    /// Takes the last axis for the adjacent one, in each array that shows no other and has at least
    /// this many. A view's strides are read in order, so that is the axis of the latest value.
    pub fn guess_adjacent_axes(&mut self, least: usize) {
        for (number, array) in self.all.iter_mut().enumerate() {
            let mut own = self.locations.iter().filter(|location| location.array == number);
            let value = |axis: &usize| match Vec::from_iter(array.strides[*axis].terms())[..] {
                [(&[stride], 1)] => Some(stride),
                _ => None,
            };
            let last = (1..array.strides.len()).max_by_key(value).filter(|it| value(it).is_some());
            let shows_none = own.all(|location| location.subscripts[0] == 0.into());
            array.adjacent_axis = last.filter(|_| shows_none && array.strides.len() > least);
        }
    }

    /// How far a location is expected to move when `index` rises by one.
    pub fn stride(&self, location: &Location, index: Value) -> Stride {
        let adjacent = self.all[location.array].adjacent_axis;
        let mut bytes = 0_i64;
        for (axis, subscript) in location.subscripts.iter().enumerate() {
            let steps = subscript.coefficient_of(index).as_constant();
            match steps {
                Some(0) => {}
                Some(steps) if axis == 0 => bytes = steps,
                Some(steps) if Some(axis) == adjacent => {
                    bytes = steps.wrapping_mul(location.size())
                }
                _ => return Stride::Across,
            }
        }
        Stride::Fixed(bytes)
    }

    /// How many pairs of arrays the guard compares.
    pub fn pairs(&self) -> usize {
        self.all.iter().filter(|array| array.is_stored).count() * self.all.len()
    }

    /// Requires that no stored array overlaps itself or another, and fills [`Self::separated`].
    pub fn require_apart(&mut self, builder: &mut Builder, indices: &Indices, guard: &mut Guard) {
        let extent = |location: &Location| Extent::of(builder, indices, location);
        let extents = Vec::from_iter(self.locations.iter().map(extent));
        let mut spans: Vec<[Value; 2]> = Vec::new();
        for (number, array) in self.all.iter().enumerate() {
            let own = self.locations.iter().zip(&extents).filter(|it| it.0.array == number);
            let whole = Extent::around(builder, array, &Vec::from_iter(own.map(|it| it.1)));
            if array.is_stored {
                whole.require_no_overlap(builder, array, guard);
            }
            let span = whole.span(builder, array);
            for (other, other_span) in self.all.iter().zip(&spans) {
                if array.is_stored || other.is_stored {
                    let are_apart = are_apart(builder, span, *other_span);
                    guard.require(builder, are_apart);
                }
            }
            spans.push(span);
        }
        for (second, b) in self.locations.iter().enumerate() {
            for (first, a) in self.locations[..second].iter().enumerate() {
                let is_stored = a.array == b.array && self.all[a.array].is_stored;
                if is_stored && let Some(axis) = symbolic_axis(indices, [a, b]) {
                    let [own, other] = [first, second]
                        .map(|it| extents[it].0[axis].each_ref().map(|limit| limit.emit(builder)));
                    let are_apart = are_apart(builder, own, other);
                    guard.require(builder, are_apart);
                    self.separated.push([first, second]);
                }
            }
        }
    }
}

/// The axes of the addresses that have one base.
fn axes<'a>(indices: &Indices, addresses: impl Iterator<Item = &'a Polynomial>) -> Vec<Axis> {
    let all = Vec::from_iter(indices.ranges.iter().map(|range| range.index));
    let terms = Vec::from_iter(addresses.flat_map(Polynomial::terms));
    let mut axes = vec![(Vec::new(), 1)];
    for (factors, _) in &terms {
        let stride = Vec::from_iter(factors.iter().copied().filter(|it| !all.contains(it)));
        let is_new = axes.iter().all(|axis| axis.0 != stride);
        if stride.len() < factors.len() && is_new {
            axes.push((stride, 0));
        }
    }
    for (factors, coefficient) in terms {
        let axis = place(&axes, factors).0;
        axes[axis].1 = gcd(axes[axis].1, coefficient.checked_abs().unwrap_or(1));
    }
    axes.iter_mut().for_each(|axis| axis.1 = axis.1.max(1));
    axes
}

/// The axis with the longest stride that divides a product, and the quotient.
fn place(axes: &[Axis], factors: &[Value]) -> (usize, Vec<Value>) {
    let quotient = |axis: usize| {
        let mut rest = factors.to_vec();
        for factor in &axes[axis].0 {
            rest.remove(rest.iter().position(|it| it == factor)?);
        }
        Some((axis, rest))
    };
    let best = (0..axes.len()).filter_map(quotient).min_by_key(|(_, rest)| rest.len());
    best.unwrap_or_default()
}

/// An axis that the outermost loop moves on, and where the subscripts differ by a number that no
/// loop's bounds say anything about.
fn symbolic_axis(indices: &Indices, [a, b]: [&Location; 2]) -> Option<usize> {
    a.subscripts.iter().zip(&b.subscripts).position(|(a, b)| {
        let ranges = indices.ranges.iter();
        let gap = ranges.fold(a.clone() - b, |gap, range| gap.at(range.index, &0.into()));
        let is_free = |symbol: &Value| {
            !indices.ranges.iter().flat_map(|range| &range.limits).any(|it| it.mentions(*symbol))
        };
        gap.terms().flat_map(|term| term.0).any(is_free)
            && (a.mentions(indices.index()) || b.mentions(indices.index()))
    })
}

/// Whether two closed intervals have no number in common.
fn are_apart(builder: &mut Builder, a: [Value; 2], b: [Value; 2]) -> Value {
    let (below, above) = (builder.lt(a[1], b[0]), builder.lt(b[1], a[0]));
    builder.or(below, above)
}

/// For each axis, the least and the greatest subscript that the nest touches.
struct Extent(Vec<[Polynomial; 2]>);

impl Extent {
    fn of(builder: &mut Builder, indices: &Indices, location: &Location) -> Self {
        let mut axes =
            Vec::from_iter(location.subscripts.iter().map(|it| indices.bounds(builder, it)));
        axes[0][1] = axes[0][1].clone() + (location.size() - 1);
        Self(axes)
    }

    fn around(builder: &mut Builder, array: &Array, parts: &[&Self]) -> Self {
        let limits = |axis: usize| {
            [false, true].map(|is_highest| {
                let each = parts.iter().map(|part| part.0[axis][usize::from(is_highest)].clone());
                let extreme = each.reduce(|a, b| match (a.clone() - &b).as_constant() {
                    Some(above) if (above > 0) == is_highest => a,
                    Some(_) => b,
                    None => {
                        let (a, b) = (a.emit(builder), b.emit(builder));
                        if is_highest { builder.max(a, b) } else { builder.min(a, b) }.into()
                    }
                });
                extreme.unwrap_or_default()
            })
        };
        Self((0..array.strides.len()).map(limits).collect())
    }

    /// Its first and its last address.
    fn span(&self, builder: &mut Builder, array: &Array) -> [Value; 2] {
        let [mut low, mut high] =
            self.0[0].each_ref().map(|it| (array.origin.clone() + it).emit(builder));
        for (limits, stride) in self.0.iter().zip(&array.strides).skip(1) {
            let [a, b] = limits.each_ref().map(|limit| (stride.clone() * limit).emit(builder));
            let (least, most) = (builder.min(a, b), builder.max(a, b));
            (low, high) = (builder.add(low, least), builder.add(high, most));
        }
        [low, high]
    }

    /// Requires that each stride steps over all that the shorter ones cover.
    fn require_no_overlap(&self, builder: &mut Builder, array: &Array, guard: &mut Guard) {
        let axes = self.0.iter().zip(&array.strides).map(|([low, high], stride)| {
            let (steps, stride) = ((high.clone() - low).emit(builder), stride.emit(builder));
            (steps, builder.unary(UnaryOp::Abs, stride))
        });
        let (axes, zero) = (Vec::from_iter(axes), builder.index(0));
        for (number, &(steps, stride)) in axes.iter().enumerate().skip(1) {
            let mut covered = axes[0].0;
            for (_, &(steps, other)) in axes.iter().enumerate().skip(1).filter(|it| it.0 != number)
            {
                let (is_shorter, reach) = (builder.le(other, stride), builder.mul(steps, other));
                let reach = builder.select(is_shorter, reach, zero);
                covered = builder.add(covered, reach);
            }
            let is_flat = builder.compare_with(CompareOp::Eq, steps, 0);
            let steps_over = builder.lt(covered, stride);
            let holds = builder.or(is_flat, steps_over);
            guard.require(builder, holds);
        }
    }
}
