//! Which bytes of a private block hold data, so that a table's other rows are not taken for data.
//!
//! ```text
//! for j in range(10): t[j, 0] = x[i, j]      =>     8 bytes at each of 0, 16, ... 144
//! ```

use crate::form::{Bounds, Facts, Form, Symbols, gcd};

/// A block remembers no more places than this.
const MAX_PLACES: usize = 16;

/// `width` bytes at each of the addresses `starts.low`, `starts.low + step` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    starts: Bounds,
    step: i128,
    width: i128,
    /// Whether the access reaches all of those, and not only some.
    is_exact: bool,
}

impl Place {
    pub fn of(symbols: &Symbols, facts: &Facts, address: &Form, width: i64) -> Self {
        let mut axes = facts.axes(symbols, address, 0);
        axes.retain(|axis| !axis.bounds.is_point());
        axes.sort_by_key(|axis| axis.stride.unsigned_abs());
        let step = i128::from(axes.iter().fold(0, |all, it| gcd(all, it.stride.unsigned_abs())));
        let (mut width, mut reach, mut is_exact) = (i128::from(width), step, true);
        for axis in axes {
            let stride = i128::from(axis.stride).abs();
            is_exact &= stride <= reach.max(width);
            reach = reach.saturating_add(stride.saturating_mul(axis.bounds.high - axis.bounds.low));
        }
        let mut starts = facts.bounds(symbols, address);
        if step <= width {
            width = width.saturating_add(starts.high.saturating_sub(starts.low));
            starts = Bounds::point(starts.low);
        }
        Self { starts, step: if starts.is_point() { 0 } else { step }, width, is_exact }
    }

    fn end(self) -> i128 {
        self.starts.high.saturating_add(self.width)
    }

    /// How far the items of `other` start after its own, modulo the step that both have.
    fn phase(self, other: Self) -> Option<(i128, i128)> {
        let step = i128::from(gcd(self.step as u64, other.step as u64));
        Some((other.starts.low.saturating_sub(self.starts.low).checked_rem_euclid(step)?, step))
    }

    fn contains(self, other: Self) -> bool {
        let fits = |(phase, step)| step == self.step && phase <= self.width - other.width;
        self.starts.low <= other.starts.low
            && other.end() <= self.end()
            && (self.step == 0 || self.phase(other).is_some_and(fits))
    }

    fn overlaps(self, other: Self) -> bool {
        let meets = |(phase, step)| phase < self.width || step - phase < other.width;
        self.starts.low < other.end()
            && other.starts.low < self.end()
            && self.phase(other).is_none_or(meets)
    }

    /// One place for both, if they are unbroken stretches that touch.
    fn joined(self, other: Self) -> Option<Self> {
        let (low, end) = (self.starts.low.min(other.starts.low), self.end().max(other.end()));
        let width = end.saturating_sub(low);
        (self.step == 0 && other.step == 0 && width <= self.width.saturating_add(other.width))
            .then_some(Self { starts: Bounds::point(low), width, ..self })
    }
}

/// The places whose last store was of data. One that is missing here may hold data too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct DataPlaces(Vec<Place>);

impl DataPlaces {
    pub fn contains(&self, place: Place) -> bool {
        self.0.iter().any(|it| it.contains(place))
    }

    pub fn add(&mut self, mut place: Place) {
        if place.is_exact && !self.contains(place) && self.0.len() < MAX_PLACES {
            self.0.retain(|it| place.joined(*it).map(|both| place = both).is_none());
            self.0.push(place);
        }
    }

    pub fn remove(&mut self, place: Place) {
        self.0.retain(|it| !it.overlaps(place));
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|place| self.add(*place));
    }
}

/// All the places that may have been written under a branch on data, or at an index that is data.
#[derive(Clone, Debug, Default)]
pub(crate) struct SteeredPlaces {
    places: Vec<Place>,
    is_everywhere: bool,
}

impl SteeredPlaces {
    pub fn overlaps(&self, place: Place) -> bool {
        self.is_everywhere || self.places.iter().any(|it| it.overlaps(place))
    }

    /// `None` is a place that is not known.
    pub fn add(&mut self, place: Option<Place>) {
        match place {
            Some(place) if self.places.contains(&place) => {}
            Some(place) if self.places.len() < MAX_PLACES => self.places.push(place),
            _ => self.is_everywhere = true,
        }
    }

    pub fn join(&mut self, other: &Self) {
        self.is_everywhere |= other.is_everywhere;
        other.places.iter().for_each(|place| self.add(Some(*place)));
    }
}
