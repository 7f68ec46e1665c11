//! The addresses that one load or store takes over a range of iterations.

use smallvec::SmallVec;

use crate::form::{Axis, Bounds, Facts, Form, Relation, Symbols};

/// No real address is this large. The addresses from here on stand for places that are unknown, but
/// the same in every iteration.
pub(crate) const END_OF_MEMORY: i64 = 1 << 58;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    Read,
    Write,
    /// A store of this constant. Such stores do not disturb each other, as when they raise a flag.
    Flag(i64),
    /// A store under a lock, or by one thread only.
    Guarded,
}

impl Mode {
    pub fn conflicts_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Guarded, _) | (_, Self::Guarded) => false,
            _ => self == Self::Write || self != other,
        }
    }
}

/// `bytes` bytes from each of `start + Σ stride × symbol`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Region {
    /// Tells the statement, and the calls that lead to it, from others.
    pub site: usize,
    pub mode: Mode,
    pub start: i64,
    pub bytes: i64,
    /// All the digits come first, in order, even those that do not move the address.
    pub axes: SmallVec<[Axis; 4]>,
    pub relations: Vec<Relation>,
    /// The first and the last byte.
    pub hull: Bounds,
}

impl Region {
    pub fn new(
        symbols: &Symbols,
        facts: &Facts,
        (site, mode): (usize, Mode),
        address: &Form,
        bytes: i64,
    ) -> Self {
        let (mut start, mut bytes) = (address.constant, bytes.min(END_OF_MEMORY));
        let mut axes = facts.axes(symbols, address, symbols.digits);
        let add = |sum: Bounds, axis: &Axis| sum.plus(axis.bounds, axis.stride);
        let mut hull = axes.iter().fold(Bounds::point(start.into()), add);
        let limit = i128::from(END_OF_MEMORY);
        if !Bounds::new(-limit, 2 * limit).contains(hull) {
            (start, bytes, hull) = (0, END_OF_MEMORY, Bounds::point(0));
            axes.clear();
        }
        hull.high += i128::from(bytes) - 1;
        for digit in 0..symbols.digits {
            if axes.get(digit).is_none_or(|axis| axis.symbol != Some(digit)) {
                let bounds = facts.bounds_of(symbols, digit);
                axes.insert(digit, Axis { symbol: Some(digit), stride: 0, bounds });
            }
        }
        let has = |symbol| axes.iter().any(|axis| axis.symbol == Some(symbol));
        let relations =
            facts.relations.iter().filter(|it| has(it.left) && has(it.right)).copied().collect();
        Self { site, mode, start, bytes, axes, relations, hull }
    }

    /// A few bytes at a known address.
    pub fn at(address: i64, bytes: i64) -> Self {
        let hull = Bounds::new(address.into(), i128::from(address) + i128::from(bytes) - 1);
        let (axes, relations) = Default::default();
        Self { site: 0, mode: Mode::Read, start: address, bytes, axes, relations, hull }
    }

    /// The region as runs of adjacent bytes.
    pub fn runs(&self) -> Runs {
        let moving = self.axes.iter().filter(|axis| axis.stride != 0 && !axis.bounds.is_point());
        let count = |axis: &Axis| (axis.bounds.high - axis.bounds.low + 1) as i64;
        let mut axes: SmallVec<[(i64, i64); 4]> =
            moving.map(|axis| (axis.stride.abs(), count(axis))).collect();
        axes.sort_unstable();
        let mut length = self.bytes;
        axes.retain(|(stride, count)| {
            let is_adjacent = *stride <= length;
            length += if is_adjacent { *stride * (*count - 1) } else { 0 };
            !is_adjacent
        });
        Runs { first: self.hull.low as i64, length, axes }
    }
}

pub(crate) struct Runs {
    first: i64,
    pub length: i64,
    /// The stride and the count of each axis along which the runs repeat.
    axes: SmallVec<[(i64, i64); 4]>,
}

impl Runs {
    pub fn count(&self) -> i64 {
        self.axes.iter().fold(1, |product, axis| product.saturating_mul(axis.1))
    }

    pub fn starts(&self) -> impl Iterator<Item = i64> {
        (0..self.count()).map(|number| {
            let step = |(start, left): (i64, i64), (stride, count): &(i64, i64)| {
                (start + left % count * stride, left / count)
            };
            self.axes.iter().fold((self.first, number), step).0
        })
    }
}
