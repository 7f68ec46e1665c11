//! Computes the addresses of a few iterations before a parallel loop, and tests whether they meet.
//!
//! ```text
//! for i in prange(n):
//!     y[int(i * scale)] += x[i]      # on one thread if scale < 1, since iterations 0 and 1 meet
//! ```
//!
//! This serves the indices that `conflicts` cannot solve for: those that are not linear in the
//! iteration, and pairs that move at different speeds. The sample is the first four iterations, two
//! in the middle and the last two. Testing all of them would take as long as many loops do.

use hotloop_ir::{BinaryOp, Builder, CompareOp, For, Schedule, UnaryOp, Value};

use super::accesses::Access;
use super::conflicts::{all_hold, last_iteration, may_race, may_share_with_stores, moving};
use super::symbols::{Definition, Dependence, Polynomial, Symbols, symbols_of};

const SAMPLES: i64 = 8;
/// A loop with more pairs of accesses than this is tested for the first ones.
const MAX_PAIRS: usize = 8;

/// The pairs of a store and an access through the same pointer, which may be the store itself.
pub(super) fn pairs(symbols: &Symbols, accesses: &[Access]) -> Vec<[Access; 2]> {
    let is_sampled = |access: &&Access| {
        may_race(symbols, access) && !symbols.dependence(&access.address).has(Dependence::MEMORY)
    };
    let mut found: Vec<[Access; 2]> = Vec::new();
    for store in accesses.iter().filter(is_sampled).filter(|it| it.stored.is_some()) {
        let is_harmless = may_share_with_stores(symbols, accesses, store);
        for other in accesses.iter().filter(is_sampled).filter(|it| it.base == store.base) {
            let is_solved = match [store, other].map(|it| stride(symbols, &it.address)) {
                [Some(a), Some(b)] => a == b || a == 0.into() || b == 0.into(),
                _ => false,
            };
            let is_known = found.iter().any(|[a, b]| {
                let known = [&a.address, &b.address];
                known == [&store.address, &other.address]
                    || known == [&other.address, &store.address]
            });
            // Data may keep two accesses apart, as when only the smaller of two partners swaps.
            let may_part = store.conditions.is_decided_by_data && store.address != other.address;
            if !(is_solved || is_known || may_part || (is_harmless && other.stored.is_some()))
                && found.len() < MAX_PAIRS
            {
                found.push([store.clone(), other.clone()]);
            }
        }
    }
    found
}

/// How far an address moves in each iteration, if that is always the same.
fn stride(symbols: &Symbols, address: &Polynomial) -> Option<Polynomial> {
    let stride = address.coefficient_of(Symbols::iteration());
    let is_linear = moving(symbols, address).iter().all(|it| *it == Symbols::iteration())
        && !symbols.dependence(&stride).has(Dependence::VARYING | Dependence::INNER);
    is_linear.then_some(stride)
}

/// The test, before `counted`, of whether two sampled iterations meet in one of the pairs.
pub(super) fn emit(
    builder: &mut Builder,
    symbols: &Symbols,
    pairs: &[[Access; 2]],
    counted: &For,
) -> Value {
    let never = builder.bool(false);
    if pairs.is_empty() {
        return never;
    }
    let (last, found) = (last_iteration(builder, counted), builder.var(never));
    each_sample(builder, last, |builder, first| {
        let stores =
            Vec::from_iter(pairs.iter().map(|it| Run::of(builder, symbols, &it[0], first)));
        each_sample(builder, last, |builder, second| {
            let are_two = builder.ne(first, second);
            for (store, [_, other]) in stores.iter().zip(pairs) {
                if let (Some(store), Some(other)) =
                    (store, Run::of(builder, symbols, other, second))
                {
                    let meets = store.meets(builder, &other);
                    let meets = builder.and(meets, are_two);
                    builder.when(meets, |builder| builder.set(found, meets));
                }
            }
        });
    });
    builder.get(found)
}

/// A loop that gives `build` the number of each sampled iteration. It is empty if `last` is below 1.
fn each_sample(builder: &mut Builder, last: Value, build: impl FnOnce(&mut Builder, Value)) {
    let [zero, most] = [0, SAMPLES].map(|number| builder.index(number));
    let count = builder.binary_with(BinaryOp::Add, last, 1);
    let (samples, is_short) = (builder.min(count, most), builder.le(count, most));
    let middle = builder.binary_with(BinaryOp::Shr, count, 1);
    let shifts = [builder.binary_with(BinaryOp::Sub, middle, 4), builder.sub(count, most)];
    builder.counted(Schedule::Serial, (zero, samples), 1, |builder, sample| {
        let [is_early, is_middle] =
            [4, 6].map(|it| builder.compare_with(CompareOp::Lt, sample, it));
        let (stays, shift) =
            (builder.or(is_short, is_early), builder.select(is_middle, shifts[0], shifts[1]));
        let shift = builder.select(stays, zero, shift);
        let iteration = builder.add(sample, shift);
        build(builder, iteration);
    });
}

/// Addresses that one access takes in one iteration: from `first` to `last`, `step` apart.
/// They are those of its innermost loop, in the first step of any other.
struct Run {
    is_active: Value,
    first: Value,
    last: Value,
    step: Value,
}

impl Run {
    /// `None` if the address or a condition cannot be computed before the loop.
    fn of(
        builder: &mut Builder,
        symbols: &Symbols,
        Access { address, conditions, .. }: &Access,
        iteration: Value,
    ) -> Option<Self> {
        let emit = |builder: &mut Builder, polynomial: &Polynomial| {
            symbols.emit_first_step(builder, polynomial, iteration)
        };
        let (first, zero) = (emit(builder, address)?, builder.index(0));
        let mut run = Self {
            is_active: all_hold(builder, symbols, &conditions.fixed),
            first,
            last: first,
            step: zero,
        };
        let mut is_straight = true;
        for (condition, truth) in conditions.computed.iter().map(|it| &**it) {
            is_straight &= !symbols.dependence(condition).has(Dependence::INNER);
            let (op, value) =
                (if *truth { CompareOp::Ne } else { CompareOp::Eq }, emit(builder, condition)?);
            let holds = builder.compare(op, value, zero);
            run.is_active = builder.and(run.is_active, holds);
        }
        let is_counter = |it: &Value| matches!(symbols[*it].definition, Definition::Counter(_));
        let inner = |it: &Polynomial| {
            Vec::from_iter(
                symbols_of(it)
                    .into_iter()
                    .filter(|it| symbols[*it].dependence.has(Dependence::INNER)),
            )
        };
        is_straight &= inner(address).iter().all(is_counter);
        for counter in &conditions.counters {
            let Definition::Counter(count) = &symbols[*counter].definition else { continue };
            let (coefficient, count) = (address.coefficient_of(*counter), emit(builder, count));
            // A count that comes from data is taken to be at least one.
            let Some(count) = count else { continue };
            let runs = builder.gt(count, zero);
            run.is_active = builder.and(run.is_active, runs);
            if is_straight && coefficient != 0.into() && inner(&coefficient).is_empty() {
                let (step, steps) =
                    (emit(builder, &coefficient)?, builder.binary_with(BinaryOp::Sub, count, 1));
                let distance = builder.mul(step, steps);
                let end = builder.add(first, distance);
                (run.first, run.last) = (builder.min(first, end), builder.max(first, end));
                run.step = builder.unary(UnaryOp::Abs, step);
            }
        }
        Some(run)
    }

    fn holds(&self, builder: &mut Builder, address: Value) -> Value {
        let (offset, one) = (builder.sub(address, self.first), builder.index(1));
        let step = builder.max(self.step, one);
        let between = builder.binary(BinaryOp::Rem, offset, step);
        let sides = (builder.le(self.first, address), builder.le(address, self.last));
        let (is_inside, is_step) =
            (builder.and(sides.0, sides.1), builder.compare_with(CompareOp::Eq, between, 0));
        builder.and(is_inside, is_step)
    }

    /// Runs with one step share an address exactly if one holds the other's first.
    /// With different steps they may also meet later, which this misses.
    fn meets(&self, builder: &mut Builder, other: &Self) -> Value {
        let either = (self.holds(builder, other.first), other.holds(builder, self.first));
        let (shares, run) =
            (builder.or(either.0, either.1), builder.and(self.is_active, other.is_active));
        builder.and(shares, run)
    }
}
