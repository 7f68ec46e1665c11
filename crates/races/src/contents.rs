//! What a private block may hold, wherever in it that lies.
//!
//! This answers a load whose offset is not known, or whose cell has been forgotten. Integers keep their
//! part that is linear in the iteration's number, so a table of an iteration's own indices stays apart
//! from those of the others.
//!
//! ```text
//! for j in range(10): t[j] = 10 * i + j      =>     t holds 10 i + (0, 1, ... 9)
//! ```

use hotloop_ir::Scalar;

use crate::form::{Bounds, Facts, Form, Symbols, gcd};
use crate::value::{Abstract, Choice, Origin, Shape, Sites, range_of};

/// Integers of one size: a multiple of each digit, plus one of `bounds.low`, `bounds.low + step` and so on.
#[derive(Clone, Debug, PartialEq)]
struct Progression {
    bytes: u32,
    digits: Form,
    bounds: Bounds,
    step: u64,
}

impl Progression {
    fn of(symbols: &Symbols, facts: &Facts, form: &Form, bytes: u32) -> Self {
        let (digits, terms) = form.terms.iter().copied().partition(|term| term.0 < symbols.digits);
        let rest = Form { constant: form.constant, terms };
        let step = rest.terms.iter().fold(0, |all, term| gcd(all, term.1.unsigned_abs()));
        let digits = Form { constant: 0, terms: digits };
        Self { bytes, digits, bounds: facts.bounds(symbols, &rest), step }
    }

    /// The same without the terms that `other` lacks.
    fn sharing(&self, symbols: &Symbols, other: &Self) -> Self {
        let mut own = self.clone();
        own.digits.terms.retain(|term| {
            let is_shared = other.digits.terms.contains(term);
            if !is_shared {
                own.bounds = own.bounds.plus(symbols.bounds(term.0), term.1);
                own.step = gcd(own.step, term.1.unsigned_abs());
            }
            is_shared
        });
        own
    }

    fn join(&self, symbols: &Symbols, other: &Self) -> Option<Self> {
        let (a, b) = (self.sharing(symbols, other), other.sharing(symbols, self));
        let gap = u64::try_from(a.bounds.low.abs_diff(b.bounds.low)).ok()?;
        let (bounds, step) = (a.bounds.hull(b.bounds), gcd(gcd(a.step, b.step), gap));
        (a.bytes == b.bytes).then_some(Self { bounds, step, ..a })
    }

    /// A form for any one of them.
    fn member(&self, symbols: &mut Symbols, scalar: Scalar) -> Option<Form> {
        let whole = self.digits.terms.iter();
        let whole = whole.fold(self.bounds, |sum, term| sum.plus(symbols.bounds(term.0), term.1));
        if self.bytes != scalar.bytes() || !range_of(scalar).contains(whole) {
            return None;
        }
        let (Bounds { low, high }, step) = (self.bounds, i64::try_from(self.step.max(1)).ok()?);
        let steps = Bounds::new(0, i64::try_from((high - low) / i128::from(step)).ok()?.into());
        self.digits.shifted(low.try_into().ok()?)?.plus(&symbols.approximate(steps), step)
    }
}

/// What has been stored of one class of types, from the most that can be known to the least.
#[derive(Clone, Debug, Default, PartialEq)]
enum Values {
    #[default]
    None,
    Among(Progression),
    /// Any that do not depend on data. Of pointers, some lead to shared memory.
    Computed,
    Data,
    /// Some are data, and some are not.
    Mixed,
}

impl Values {
    fn join(&mut self, symbols: &Symbols, other: &Self) {
        *self = match (&*self, other) {
            (_, Self::None) | (Self::Data, Self::Data) => return,
            (Self::None, _) => other.clone(),
            (Self::Data | Self::Mixed, _) | (_, Self::Data | Self::Mixed) => Self::Mixed,
            (Self::Among(a), Self::Among(b)) => {
                a.join(symbols, b).map_or(Self::Computed, Self::Among)
            }
            _ => Self::Computed,
        };
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Contents {
    integers: Values,
    floats: Values,
    /// Those that are neither null nor private.
    pointers: Values,
    /// The private blocks that its pointers lead into.
    pub sites: Sites,
    is_zeroed: bool,
    /// What has decided which values lie where.
    pub choice: Choice,
}

impl Contents {
    pub fn zeros() -> Self {
        Self { is_zeroed: true, ..Self::default() }
    }

    /// Numbers of which it is only known what they depend on.
    pub fn unknown(choice: Choice) -> Self {
        Self { integers: Values::Computed, floats: Values::Computed, choice, ..Self::default() }
    }

    /// Anything at all that is read from shared memory.
    pub fn data(varies: bool) -> Self {
        let [integers, floats, pointers] = [const { Values::Data }; 3];
        let choice = Choice { is_data: false, varies };
        Self { integers, floats, pointers, choice, ..Self::default() }
    }

    /// Whether all its numbers are data.
    pub fn is_data(&self) -> bool {
        let classes = [&self.integers, &self.floats];
        classes.contains(&&Values::Data)
            && classes.iter().all(|it| matches!(it, Values::None | Values::Data))
    }

    /// Takes in numbers that may have been computed from its own, so that data stays data.
    pub fn rework(&mut self, symbols: &Symbols, results: &Self) {
        let were_data = [&self.integers, &self.floats].map(|it| *it == Values::Data);
        self.join(symbols, results);
        for (class, was_data) in [&mut self.integers, &mut self.floats].into_iter().zip(were_data) {
            if was_data {
                *class = Values::Data;
            }
        }
    }

    pub fn add(&mut self, symbols: &Symbols, facts: &Facts, scalar: Scalar, value: &Abstract) {
        self.choice.varies |= value.varies;
        if let Some(sites) = value.sites(scalar) {
            self.sites |= sites;
            self.choice.is_data |= value.is_data();
            return;
        }
        let new = match value.form() {
            _ if value.is_data() => Values::Data,
            Some(form) if scalar != Scalar::Ptr && !scalar.is_float() => {
                Values::Among(Progression::of(symbols, facts, form, scalar.bytes()))
            }
            _ => Values::Computed,
        };
        let class = match scalar {
            Scalar::Ptr => &mut self.pointers,
            _ if scalar.is_float() => &mut self.floats,
            _ => &mut self.integers,
        };
        class.join(symbols, &new);
    }

    pub fn join(&mut self, symbols: &Symbols, other: &Self) {
        self.integers.join(symbols, &other.integers);
        self.floats.join(symbols, &other.floats);
        self.pointers.join(symbols, &other.pointers);
        self.sites |= other.sites;
        self.is_zeroed |= other.is_zeroed;
        self.choice |= other.choice;
    }

    /// Gives up the bounds, which a loop might go on widening.
    pub fn widen(&mut self, symbols: &mut Symbols) {
        if let Values::Among(_) = self.integers {
            self.integers = Values::Computed;
            symbols.losses.widenings += 1;
        }
    }

    /// Whether it may hold a pointer to shared memory.
    pub fn leads_outside(&self) -> bool {
        self.pointers != Values::None
    }

    /// What a result depends on, if it is computed from all of this. A pointer to a shared place that
    /// changes leads to data.
    pub fn influence(&self) -> Choice {
        let has_data = [&self.integers, &self.floats, &self.pointers].contains(&&Values::Data);
        let moves = self.leads_outside() && self.choice.varies;
        Choice { is_data: self.choice.is_data || has_data || moves, ..self.choice }
    }

    /// Any one of its values. `place` is what decides which. `is_data_there` says whether the place is
    /// among those that hold data, if its address is known. A value that may not be data is any number.
    pub fn load(
        &self,
        symbols: &mut Symbols,
        scalar: Scalar,
        mut place: Choice,
        is_data_there: Option<bool>,
    ) -> Abstract {
        place |= self.choice;
        let Choice { is_data, varies } = place;
        let opaque = |origin| Abstract { shape: Shape::Opaque(origin), varies };
        let (own, other) = match scalar {
            Scalar::Ptr => {
                return match self.pointers {
                    Values::None if !self.sites.is_empty() => {
                        opaque(Origin::Private { sites: self.sites, is_data })
                    }
                    Values::Computed if !is_data => opaque(Origin::Stray),
                    // Each iteration has blocks of its own.
                    _ => Abstract::data(varies || !self.sites.is_empty()),
                };
            }
            _ if scalar.is_float() => (&self.floats, &self.integers),
            _ => (&self.integers, &self.floats),
        };
        let mut values = own.clone();
        match (own, other) {
            // The bits of one class are read as the other.
            (Values::None, Values::Among(_) | Values::Computed) => values = Values::Computed,
            (Values::None, Values::Data | Values::Mixed) => values = other.clone(),
            (Values::Data, _) => {}
            _ if self.is_zeroed => {
                let zero = Progression::of(symbols, &Facts::default(), &0.into(), scalar.bytes());
                values.join(symbols, &Values::Among(zero));
            }
            _ => {}
        }
        match values {
            _ if is_data => Abstract::data(varies),
            Values::Data if !self.is_zeroed || is_data_there.is_none() => Abstract::data(varies),
            Values::Data | Values::Mixed if is_data_there == Some(true) => Abstract::data(varies),
            Values::Among(all) if let Some(form) = all.member(symbols, scalar) => {
                Abstract::of(form, varies)
            }
            _ => Abstract::any(symbols, scalar, varies),
        }
    }
}
