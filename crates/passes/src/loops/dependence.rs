//! Tests that no iteration of a nest's outermost loop touches memory that another one writes.
//!
//! Two accesses to different arrays must cover spans of memory that are apart. Two accesses to one
//! array may instead keep to the same *slab*: the row, column or plane that the loop's index picks.
//!
//! ```text
//! for j in 0..n {                    guard: the rows of a are at least n elements apart,
//!   for i in 1..m {                         and b lies outside a
//!     a[i, j] += a[i - 1, j] * b[i]
//! ```
//!
//! Strides are known only at run time, so the guard sorts the other indices then. One whose stride is
//! more than all the slabs span moves along an outer axis, where the slabs repeat. Any other moves
//! within a slab.

use hotloop_ir::{BinaryOp, Builder, CompareOp, Scalar, UnaryOp, Value};

use super::accesses::are_disjoint;
use super::guard::Guard;
use super::nest::Nest;
use crate::polynomial::Polynomial;
use crate::vectorise::Obstacle;

/// The period of the slabs in an array that has no outer axis. No address is this large.
const NO_PERIOD: i64 = 1 << 61;

/// Accesses that are fewer slabs apart than this meet in any loop that is worth a guard.
const NEIGHBOURS: u64 = 4;

/// All the accesses of one type to one address.
#[derive(Clone, Copy)]
pub(super) struct Reference<'a> {
    pub address: &'a Polynomial,
    pub scalar: Scalar,
    pub is_stored: bool,
}

/// Requires that the iterations are independent, or says that they never are.
pub(super) fn require_independent(
    builder: &mut Builder,
    nest: &Nest,
    references: &[Reference],
    guard: &mut Guard,
) -> Result<(), Obstacle> {
    for (number, stored) in references.iter().enumerate().filter(|it| it.1.is_stored) {
        let stride = stored.address.coefficient_of(nest.index());
        for (other_number, other) in references.iter().enumerate() {
            if other.is_stored && other_number > number {
                continue;
            }
            let moves_alike = stored.address.base(builder) == other.address.base(builder)
                && other.address.coefficient_of(nest.index()) == stride;
            let are_apart = if moves_alike {
                keep_to_one_slab(builder, nest, &stride, [stored, other])?
            } else {
                are_disjoint(builder, nest, [stored, other].map(|it| (it.address, it.scalar)))?
            };
            guard.require(builder, are_apart);
        }
    }
    if builder.constant_of(guard.0) == Some(0) { Err(Obstacle::Dependence) } else { Ok(()) }
}

/// Both references move by `stride` in each iteration.
fn keep_to_one_slab(
    builder: &mut Builder,
    nest: &Nest,
    stride: &Polynomial,
    pair: [&Reference; 2],
) -> Result<Value, Obstacle> {
    let at_origin = |it: &Reference| {
        nest.ranges.iter().fold(it.address.clone(), |rest, range| rest.at(range.index, &0.into()))
    };
    let gap = at_origin(pair[0]) - at_origin(pair[1]);
    let slabs_apart = match Vec::from_iter(stride.terms())[..] {
        [(&[factor], _)] => gap.coefficient_of(factor).as_constant(),
        [(&[], bytes)] => gap.as_constant().and_then(|gap| gap.checked_div(bytes)),
        _ => None,
    };
    let is_other_slab =
        slabs_apart.is_some_and(|slabs| (1..NEIGHBOURS).contains(&slabs.unsigned_abs()));
    if *stride == 0.into() || is_other_slab {
        return Err(Obstacle::Dependence);
    }
    let size_of = |builder: &mut Builder, polynomial: &Polynomial| {
        let value = polynomial.emit(builder);
        builder.unary(UnaryOp::Abs, value)
    };
    let (thickness, own) = (size_of(builder, stride), &nest.ranges[0]);
    let steps = (own.last.clone() - &own.first).emit(builder);
    let span = builder.mul(thickness, steps);

    // How far the two addresses can be apart within a slab, and the strides of the outer axes.
    let (mut low, mut width) = (gap.emit(builder), builder.index(0));
    let (mut period, mut outer_strides) = (builder.index(NO_PERIOD), Vec::new());
    for (reference, sign) in pair.into_iter().zip([1, -1]) {
        for range in nest.ranges_in(reference.address).filter(|it| it.index != own.index) {
            let coefficient = reference.address.coefficient_of(range.index) * sign;
            let (size, zero) = (size_of(builder, &coefficient), builder.index(0));
            let is_outer = builder.gt(size, span);
            let [first, last] =
                [&range.first, &range.last].map(|it| (coefficient.clone() * it).emit(builder));
            let (least, distance) = (builder.min(first, last), builder.sub(last, first));
            let distance = builder.unary(UnaryOp::Abs, distance);
            let [least, distance] = [least, distance].map(|it| builder.select(is_outer, zero, it));
            (low, width) = (builder.add(low, least), builder.add(width, distance));
            let shortest = builder.min(period, size);
            period = builder.select(is_outer, shortest, period);
            outer_strides.push(builder.select(is_outer, size, zero));
        }
    }
    let mut holds = Guard::new(builder);
    for outer in outer_strides {
        let (rest, zero) = (builder.binary(BinaryOp::Rem, outer, period), builder.index(0));
        holds.compare(builder, CompareOp::Eq, rest, zero);
    }
    let low = nearest_remainder(builder, low, period);
    let high = builder.add(low, width);
    let [low, high] = [low, high].map(|it| builder.unary(UnaryOp::Abs, it));
    let (furthest, item) = (builder.max(low, high), pair.map(|it| it.scalar.bytes()));
    let reach = builder.binary_with(BinaryOp::Add, furthest, item[0].max(item[1]).into());
    holds.compare(builder, CompareOp::Le, reach, thickness);
    let extent = builder.add(span, reach);
    holds.compare(builder, CompareOp::Le, extent, period);
    // Two parts of one array, such as its halves, need not share slabs.
    let are_apart = are_disjoint(builder, nest, pair.map(|it| (it.address, it.scalar)));
    Ok(match are_apart {
        Ok(are_apart) if pair[0].address != pair[1].address => builder.or(holds.0, are_apart),
        _ => holds.0,
    })
}

/// `value` less the multiple of `period` that is nearest to it.
fn nearest_remainder(builder: &mut Builder, value: Value, period: Value) -> Value {
    let rest = builder.binary(BinaryOp::Rem, value, period);
    let twice = builder.add(rest, rest);
    let periods = builder.div(twice, period);
    let excess = builder.mul(periods, period);
    builder.sub(rest, excess)
}

#[cfg(test)]
mod tests {
    use hotloop_ir::{For, Schedule, Stmt};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::loops::nest::Definitions;

    /// A constant, and the coefficients of the two inner indices.
    type Terms = [i64; 3];

    /// The guard for a store and a load of two bytes each. Everything is constant, so it folds.
    fn guard_holds(counts: [i64; 3], stride: i64, terms: [Terms; 2]) -> bool {
        let (builder, definitions) = (&mut Builder::new("nest"), Definitions::default());
        let (base, start) = (builder.parameter(Scalar::Ptr), builder.index(0));
        let loops = counts.map(|count| {
            let (label, index) = (builder.label(), builder.function.new_value(Scalar::I64));
            let (end, schedule) = (builder.index(count), Schedule::Serial);
            For { label, index, start, end, step: 1, schedule, body: Vec::new() }
        });
        let mut nest = Nest::new(builder, &definitions, &loops[0]);
        loops[1..].iter().for_each(|inner| nest.record(builder, &Stmt::For(inner.clone())));
        let addresses = terms.map(|[constant, a, b]| {
            let moves = loops.iter().zip([stride, a, b]);
            let moves = moves.map(|(each, by)| Polynomial::from(each.index) * by);
            moves.fold(Polynomial::from(base) + constant, |sum, term| sum + term)
        });
        let references = [0, 1].map(|at| Reference {
            address: &addresses[at],
            scalar: Scalar::I16,
            is_stored: at == 0,
        });
        let mut guard = Guard::new(builder);
        require_independent(builder, &nest, &references, &mut guard).is_ok()
    }

    /// Tries every pair of accesses.
    fn iterations_meet(counts: [i64; 3], stride: i64, terms: [Terms; 2]) -> bool {
        let [stores, loads] = terms.map(|[constant, a, b]| {
            let points = (0..counts.iter().product()).map(|n: i64| {
                (n % counts[0], n / counts[0] % counts[1], n / counts[0] / counts[1])
            });
            Vec::from_iter(points.map(|(i, j, k)| (i, constant + stride * i + a * j + b * k)))
        });
        let mut others = stores.iter().chain(&loads);
        others.any(|other| stores.iter().any(|it| it.0 != other.0 && (it.1 - other.1).abs() < 2))
    }

    fn distance() -> impl Strategy<Value = i64> {
        let sizes = prop::sample::select(&[0, 0, 1, 2, 2, 4, 7, 8, 8, 9, 16, 32, 32, 33, 64][..]);
        (sizes, any::<bool>()).prop_map(|(size, falls)| if falls { -size } else { size })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn the_guard_holds_only_if_no_iterations_meet(
            counts in prop::array::uniform3(1..5i64),
            stride in distance(),
            terms in prop::array::uniform2(prop::array::uniform3(distance())),
        ) {
            prop_assert!(!guard_holds(counts, stride, terms) || !iterations_meet(counts, stride, terms));
        }
    }

    #[test]
    fn rows_columns_and_planes_are_independent() {
        for (stride, a, b) in [(2, 8, 32), (8, 2, 32), (32, 8, 2), (-8, 32, -2)] {
            assert!(guard_holds([4; 3], stride, [[0, a, b]; 2]), "{stride}");
        }
        assert!(guard_holds([4; 3], 2, [[0, 8, 32], [-8, 8, 32]]));
    }
}
