//! Finds two iterations of which one writes an address that the other reads or writes.
//!
//! | Evidence | Example | The iterations meet if |
//! |---|---|---|
//! | The address takes few values | `y[k] += x`, `y[j] += x`, `y[i % m] += x` | There are more iterations than values |
//! | An inner loop covers the distance between iterations | `y[i + j] += x` | The inner loop is long enough |
//! | Two addresses are whole iterations apart | `a[i] = a[i - k]` | There are more than `k` iterations |
//! | All iterations read what one writes | `a[i] /= a[k]` | `k` is among the iterations |

use hotloop_ir::{BinaryOp, Builder, CompareOp, For, UnaryOp, Value};

use super::accesses::Access;
use super::conditions::Assumption;
use super::symbols::{Definition, Dependence, Polynomial, Symbols, symbols_of};

/// A loop with more possible conflicts than this is tested for the first ones, and those certain.
const MAX_TESTS: usize = 16;

#[derive(PartialEq)]
pub(super) struct Race {
    conflict: Conflict,
    /// What must hold for the accesses to run at all.
    assumptions: Vec<Assumption>,
}

impl Race {
    /// `None` if the accesses lie in different branches of one fixed condition.
    fn new(conflict: Conflict, accesses: &[&Access]) -> Option<Self> {
        let mut assumptions: Vec<Assumption> = Vec::new();
        for new in accesses.iter().flat_map(|access| &access.conditions.fixed) {
            match assumptions.iter().find(|known| known.0 == new.0) {
                Some(known) if known.1 != new.1 => return None,
                Some(_) => {}
                None => assumptions.push(new.clone()),
            }
        }
        Some(Self { conflict, assumptions })
    }

    /// Whether it happens if its accesses run, unless the loops are very short.
    pub fn is_certain(&self) -> bool {
        self.conflict.is_certain()
    }

    /// The test, before `counted`, of whether it happens.
    pub fn emit(&self, builder: &mut Builder, symbols: &Symbols, counted: &For) -> Value {
        let happens = self.conflict.emit(builder, symbols, counted);
        let runs = all_hold(builder, symbols, &self.assumptions);
        builder.and(happens, runs)
    }
}

/// The test of some assumptions. One that cannot be computed before the loop is taken to hold.
pub(super) fn all_hold(builder: &mut Builder, symbols: &Symbols, all: &[Assumption]) -> Value {
    let (mut hold, zero) = (builder.bool(true), builder.index(0));
    for (condition, truth) in all.iter().map(|assumption| &**assumption) {
        if let Some(condition) = symbols.emit(builder, condition, zero) {
            let op = if *truth { CompareOp::Ne } else { CompareOp::Eq };
            let holds = builder.compare(op, condition, zero);
            hold = builder.and(hold, holds);
        }
    }
    hold
}

/// The number of the loop's last iteration, counting from zero.
pub(super) fn last_iteration(builder: &mut Builder, counted: &For) -> Value {
    let length = builder.sub(counted.end, counted.start);
    let last = builder.binary_with(BinaryOp::Sub, length, 1);
    builder.binary_with(BinaryOp::Div, last, counted.step.into())
}

#[derive(PartialEq)]
enum Conflict {
    /// An address depends on the iteration only through these symbols, and this many iterations
    /// skip the store.
    FewAddresses(Vec<Value>, i64),
    /// Iterations this far apart meet, if an inner loop with this count can take this many steps.
    Apart { iterations: Polynomial, steps: Option<(Polynomial, Polynomial)> },
    /// The iteration with this number writes what the others read.
    Writer(Polynomial),
}

pub(super) fn among(symbols: &Symbols, accesses: &[Access]) -> Vec<Race> {
    let mut found = Vec::new();
    for store in
        accesses.iter().filter(|access| access.stored.is_some() && may_race(symbols, access))
    {
        let affine = AffineAddress::of(symbols, store).filter(|affine| affine.stride != 0.into());
        let overlaps = affine.iter().flat_map(|affine| affine.overlaps(symbols));
        let with_itself = few_addresses(symbols, store).into_iter().chain(overlaps);
        let is_harmless = may_share_with_stores(symbols, accesses, store);
        let with_itself = with_itself.filter(|_| !is_harmless);
        let others = accesses.iter().filter(|other| {
            other.base == store.base
                && !std::ptr::eq(*other, store)
                && may_race(symbols, other)
                && !(is_harmless && other.stored.is_some())
        });
        let with_others = others.filter_map(|other| {
            Race::new(affine.as_ref()?.meets(symbols, store, other)?, &[store, other])
        });
        for race in
            with_itself.filter_map(|conflict| Race::new(conflict, &[store])).chain(with_others)
        {
            if !found.contains(&race) && (found.len() < MAX_TESTS || race.is_certain()) {
                found.push(race);
            }
        }
    }
    found
}

/// Whether it does no harm that `store` meets other stores.
pub(super) fn may_share_with_stores(
    symbols: &Symbols,
    accesses: &[Access],
    store: &Access,
) -> bool {
    let same_base = || accesses.iter().filter(|other| other.base == store.base);
    // A variable that is only assigned, such as a result, keeps one iteration's value.
    let is_variable = matches!(symbols[store.base].definition, Definition::OuterSlot(_))
        && same_base().all(|other| other.stored.is_some());
    // Iterations that all store one constant, as to raise a flag, do not disturb each other.
    let is_flag = store.stored.as_ref().is_some_and(|value| {
        !symbols.dependence(value).has(Dependence::VARYING | Dependence::MEMORY)
    }) && same_base()
        .all(|other| other.stored.is_none() || other.stored == store.stored);
    is_variable || is_flag
}

pub(super) fn may_race(symbols: &Symbols, Access { address, conditions, .. }: &Access) -> bool {
    let dependence = symbols.dependence(address);
    let is_divided = conditions.divide_inner_steps() && dependence.has(Dependence::INNER);
    !(conditions.is_unique
        || conditions.is_locked
        || is_divided
        || dependence.has(Dependence::DATA | Dependence::THREAD))
}

/// The symbols through which a polynomial depends on the iteration.
pub(super) fn moving(symbols: &Symbols, polynomial: &Polynomial) -> Vec<Value> {
    let mut found = symbols_of(polynomial);
    found.retain(|symbol| symbols[*symbol].dependence.has(Dependence::VARYING));
    found
}

fn few_addresses(symbols: &Symbols, store: &Access) -> Option<Conflict> {
    let moving = moving(symbols, &store.address);
    let has_few = moving.iter().all(|symbol| has_few_values(symbols, *symbol));
    // Iterations with one quotient need not all store. Some may be skipped, as for `i // 2`, or have
    // an empty share of an inner loop, as from `i * n // threads`.
    let is_share = |symbol: Value| matches!(&symbols[symbol].definition, Definition::Counter(count) if symbols.dependence(count).has(Dependence::VARYING));
    let is_quotient = |symbol: &Value| {
        matches!(symbols[*symbol].definition, Definition::Binary(BinaryOp::Div, ..))
    };
    let may_skip = moving.iter().any(is_quotient)
        && (store.conditions.is_sparse || symbols_of(&store.address).into_iter().any(is_share));
    (has_few && !may_skip).then_some(Conflict::FewAddresses(moving, store.conditions.skipped))
}

fn has_few_values(symbols: &Symbols, symbol: Value) -> bool {
    let is_fixed = |part: &Polynomial| moving(symbols, part).is_empty();
    let is_in_inner_loop = symbols[symbol].dependence.has(Dependence::INNER);
    match &symbols[symbol].definition {
        Definition::Compare(..) => true,
        Definition::Select(_, a, b) => is_fixed(a) && is_fixed(b),
        Definition::Binary(BinaryOp::Rem, _, divisor) => is_fixed(divisor) && !is_in_inner_loop,
        Definition::Binary(BinaryOp::Div, dividend, divisor) => {
            is_fixed(divisor)
                && !is_in_inner_loop
                && moving(symbols, dividend) == [Symbols::iteration()]
        }
        _ => false,
    }
}

/// The exact quotient, if it can be told from the polynomials alone.
fn divide(dividend: &Polynomial, divisor: &Polynomial) -> Option<Polynomial> {
    let (factors, coefficient) = divisor.terms().last()?;
    let term = |(own, own_coefficient): (&[Value], i64)| {
        let mut rest = own.to_vec();
        for factor in factors {
            rest.remove(rest.iter().position(|own| own == factor)?);
        }
        Some((rest, own_coefficient.checked_div(coefficient)?))
    };
    let quotient: Polynomial = dividend.terms().filter_map(term).collect();
    (quotient.clone() * divisor == *dividend).then_some(quotient)
}

/// An address that is linear in the iteration and in the counters of inner loops.
struct AffineAddress {
    /// The address in the first iteration, at the start of each inner loop.
    first: Polynomial,
    stride: Polynomial,
    /// Each counter, with its coefficient.
    counters: Vec<(Value, Polynomial)>,
}

impl AffineAddress {
    fn of(symbols: &Symbols, access: &Access) -> Option<Self> {
        let (mut address, zero) = (access.address.clone(), Polynomial::from(0));
        // An index that wraps around meets another before it wraps, too.
        if let [only] = moving(symbols, &address)[..]
            && let Definition::Binary(BinaryOp::Rem, dividend, _) = &symbols[only].definition
        {
            address = address.at(only, dividend);
        }
        let stride = address.coefficient_of(Symbols::iteration());
        let (mut first, mut counters) = (address.at(Symbols::iteration(), &zero), Vec::new());
        for symbol in symbols_of(&first) {
            if let Definition::Counter(_) = symbols[symbol].definition {
                counters.push((symbol, first.coefficient_of(symbol)));
                first = first.at(symbol, &zero);
            }
        }
        let is_linear = !symbols.dependence(&first).has(Dependence::VARYING)
            && !symbols.dependence(&stride).has(Dependence::VARYING | Dependence::INNER);
        (is_linear && !access.conditions.is_sparse).then_some(Self { first, stride, counters })
    }

    /// The conflicts of this address with itself.
    fn overlaps<'a>(&'a self, symbols: &'a Symbols) -> impl Iterator<Item = Conflict> + 'a {
        self.counters.iter().filter_map(|(counter, inner_stride)| {
            let Definition::Counter(count) = &symbols[*counter].definition else { return None };
            let (iterations, steps) = match divide(&self.stride, inner_stride) {
                Some(steps) => (1.into(), steps),
                None => (divide(inner_stride, &self.stride)?, 1.into()),
            };
            let spare = (count.clone() - &steps).as_constant();
            let conflict = Conflict::Apart { iterations, steps: Some((count.clone(), steps)) };
            spare.is_none_or(|spare| spare > 0).then_some(conflict)
        })
    }

    /// The conflict between this address, which is that of `store`, and that of `other`.
    fn meets(&self, symbols: &Symbols, store: &Access, other: &Access) -> Option<Conflict> {
        let affine = Self::of(symbols, other)?;
        let iterations = divide(&(affine.first - &self.first), &self.stride)?;
        if affine.stride == self.stride {
            return (iterations != 0.into()).then_some(Conflict::Apart { iterations, steps: None });
        }
        // A conditional store is no evidence. In the Floyd-Warshall algorithm, for example, the
        // iteration that stores to what the others read leaves the value as it was.
        let stored = symbols_of(store.stored.as_ref()?);
        let may_keep = store.conditions.varying > 0
            || matches!(stored[..], [only] if matches!(symbols[only].definition, Definition::Select(..)));
        let is_before = iterations.as_constant().is_some_and(|number| number < 0);
        (affine.stride == 0.into() && !may_keep && !is_before)
            .then_some(Conflict::Writer(iterations))
    }
}

impl Conflict {
    /// Whether it holds unless the loops are very short.
    fn is_certain(&self) -> bool {
        let is_one = |polynomial: &Polynomial| matches!(polynomial.as_constant(), Some(1 | -1));
        match self {
            Self::FewAddresses(moving, _) => moving.is_empty(),
            Self::Apart { iterations, steps } => {
                is_one(iterations) && steps.as_ref().is_none_or(|(_, steps)| is_one(steps))
            }
            Self::Writer(number) => *number == 0.into(),
        }
    }

    /// The test, before `counted`, of whether it holds.
    fn emit(&self, builder: &mut Builder, symbols: &Symbols, counted: &For) -> Value {
        let last = last_iteration(builder, counted);
        // Without a test, a store to few addresses is the likelier to be a race.
        let is_likely = self.is_certain() || matches!(self, Self::FewAddresses(..));
        self.test(builder, symbols, last).unwrap_or_else(|| builder.bool(is_likely))
    }

    /// `last` is the number of the last iteration.
    fn test(&self, builder: &mut Builder, symbols: &Symbols, last: Value) -> Option<Value> {
        let zero = builder.index(0);
        let size = |builder: &mut Builder, polynomial: &Polynomial| {
            symbols.emit(builder, polynomial, zero).map(|value| builder.unary(UnaryOp::Abs, value))
        };
        Some(match self {
            Self::FewAddresses(moving, skipped) => {
                let mut addresses = builder.index(1);
                for symbol in moving {
                    let values = match &symbols[*symbol].definition {
                        Definition::Binary(BinaryOp::Rem, _, divisor) => size(builder, divisor)?,
                        Definition::Binary(..) => {
                            let low = symbols.emit(builder, &(*symbol).into(), zero)?;
                            let high = symbols.emit(builder, &(*symbol).into(), last)?;
                            let span = builder.sub(high, low);
                            let span = builder.unary(UnaryOp::Abs, span);
                            builder.binary_with(BinaryOp::Add, span, 1)
                        }
                        _ => builder.index(2),
                    };
                    addresses = builder.mul(addresses, values);
                }
                let enough = builder.binary_with(BinaryOp::Add, addresses, *skipped);
                builder.ge(last, enough)
            }
            Self::Apart { iterations, steps } => {
                let distance = size(builder, iterations)?;
                let (is_near, is_other) =
                    (builder.le(distance, last), builder.compare_with(CompareOp::Ne, distance, 0));
                let meets = builder.and(is_near, is_other);
                let Some((count, steps)) = steps else { return Some(meets) };
                let (count, steps) = (symbols.emit(builder, count, zero)?, size(builder, steps)?);
                let reaches = builder.lt(steps, count);
                builder.and(meets, reaches)
            }
            Self::Writer(number) => {
                let number = symbols.emit(builder, number, zero)?;
                let (is_after, is_before) = (builder.ge(number, zero), builder.le(number, last));
                builder.and(is_after, is_before)
            }
        })
    }
}
