//! Integers as linear forms, such as `4096 + 80 i + 8 j`, over symbols with known bounds.
//!
//! The first symbols are the *digits* of the iteration's number. There is one unless the loop
//! divides that number: with `i = 5 q + r`, both `i // 5` and `i % 5` are linear. Any other symbol is
//! the counter of an inner loop, or stands for a value of which only the bounds are known.

use smallvec::SmallVec;

pub(crate) type Symbol = usize;

/// The least and the greatest value. They are wide enough that no form overflows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub low: i128,
    pub high: i128,
}

impl Bounds {
    pub const WORD: Self = Self::new(i64::MIN as i128, i64::MAX as i128);

    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub const fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    pub fn is_point(self) -> bool {
        self.low == self.high
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    /// The bounds of `self + factor * other`.
    pub fn plus(self, other: Self, factor: i64) -> Self {
        let [a, b] = [other.low, other.high].map(|end| end.wrapping_mul(factor.into()));
        Self::new(self.low.saturating_add(a.min(b)), self.high.saturating_add(a.max(b)))
    }
}

/// A constant plus multiples of symbols. The terms are in order, and no coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Form {
    pub constant: i64,
    pub terms: SmallVec<[(Symbol, i64); 3]>,
}

impl From<i64> for Form {
    fn from(constant: i64) -> Self {
        Self { constant, terms: SmallVec::new() }
    }
}

impl Form {
    pub fn symbol(symbol: Symbol) -> Self {
        let mut form = Self::default();
        form.terms.push((symbol, 1));
        form
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self + factor * other`, unless a coefficient overflows.
    pub fn plus(&self, other: &Self, factor: i64) -> Option<Self> {
        let constant = self.constant.checked_add(other.constant.checked_mul(factor)?)?;
        let mut terms = self.terms.clone();
        for (symbol, coefficient) in &other.terms {
            let added = coefficient.checked_mul(factor)?;
            match terms.binary_search_by_key(symbol, |term| term.0) {
                Ok(position) => terms[position].1 = terms[position].1.checked_add(added)?,
                Err(position) => terms.insert(position, (*symbol, added)),
            }
        }
        terms.retain(|term| term.1 != 0);
        Some(Self { constant, terms })
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(other, -1)
    }

    pub fn shifted(&self, by: i64) -> Option<Self> {
        self.plus(&by.into(), 1)
    }

    pub fn times(&self, factor: i64) -> Option<Self> {
        Self::default().plus(self, factor)
    }
}

/// A change to the range of iterations that would make an operation exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hint {
    /// Cut the range before this value of the highest digit.
    Cut(i64),
    /// Write a digit as two, of which the lower has this many values.
    Split { digit: Symbol, radix: i64 },
}

/// How often a run has lost precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Losses {
    /// A value or a condition was replaced by its bounds.
    pub approximations: usize,
    /// Nothing at all was kept of a value that a loop or a recursion changes.
    pub widenings: usize,
}

/// The symbols of one run of the interpreter.
pub(crate) struct Symbols {
    bounds: Vec<Bounds>,
    pub digits: usize,
    pub losses: Losses,
    pub hints: Vec<Hint>,
    versions: usize,
}

impl Symbols {
    const MAX_HINTS: usize = 8;

    /// `radices` has the number of values of each digit, from the lowest.
    pub fn new(radices: &[i64]) -> Self {
        let bounds = Vec::from_iter(radices.iter().map(|it| Bounds::new(0, i128::from(*it) - 1)));
        Self {
            bounds,
            digits: radices.len(),
            losses: Losses::default(),
            hints: Vec::new(),
            versions: 0,
        }
    }

    pub fn add(&mut self, bounds: Bounds) -> Symbol {
        self.bounds.push(bounds);
        self.bounds.len() - 1
    }

    pub fn bounds(&self, symbol: Symbol) -> Bounds {
        self.bounds[symbol]
    }

    pub fn set_bounds(&mut self, symbol: Symbol, bounds: Bounds) {
        self.bounds[symbol] = bounds;
    }

    /// A form for some value within `bounds`, which must fit 64 bits.
    pub fn approximate(&mut self, bounds: Bounds) -> Form {
        if bounds.is_point() {
            return (bounds.low as i64).into();
        }
        self.losses.approximations += 1;
        Form::symbol(self.add(bounds))
    }

    /// A number that no other assignment has.
    pub fn new_version(&mut self) -> usize {
        self.versions += 1;
        self.versions
    }

    pub fn hint(&mut self, hint: Hint) {
        if self.hints.len() < Self::MAX_HINTS && !self.hints.contains(&hint) {
            self.hints.push(hint);
        }
    }

    /// Suggests cuts around the iterations for which `facts` hold.
    pub fn hint_at(&mut self, facts: &Facts) {
        let top = self.digits - 1;
        let (whole, part) = (self.bounds[top], facts.bounds_of(self, top));
        for cut in [part.low, part.high + 1] {
            if whole.low < cut && cut <= whole.high {
                self.hint(Hint::Cut(cut as i64));
            }
        }
    }
}

/// `left - right <= most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Relation {
    pub left: Symbol,
    pub right: Symbol,
    pub most: i128,
}

/// One term of a form, or two whose difference a relation bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub symbol: Option<Symbol>,
    pub stride: i64,
    pub bounds: Bounds,
}

/// What the conditions along a path say about the symbols.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    narrowed: Vec<(Symbol, Bounds)>,
    pub relations: Vec<Relation>,
}

impl Facts {
    pub fn bounds_of(&self, symbols: &Symbols, symbol: Symbol) -> Bounds {
        let found = self.narrowed.iter().find(|it| it.0 == symbol);
        found.map_or_else(|| symbols.bounds(symbol), |it| it.1)
    }

    /// The terms of `form`. Symbols below `kept` are not merged with others.
    pub fn axes(&self, symbols: &Symbols, form: &Form, kept: usize) -> SmallVec<[Axis; 4]> {
        let axis = |&(symbol, stride): &(Symbol, i64)| Axis {
            symbol: Some(symbol),
            stride,
            bounds: self.bounds_of(symbols, symbol),
        };
        let mut axes: SmallVec<[Axis; 4]> = form.terms.iter().map(axis).collect();
        for relation in self.relations.iter().filter(|it| it.left.min(it.right) >= kept) {
            let find = |symbol| axes.iter().position(|axis| axis.symbol == Some(symbol));
            if let (Some(left), Some(right)) = (find(relation.left), find(relation.right))
                && axes[left].stride.checked_neg() == Some(axes[right].stride)
            {
                let mut bounds = axes[left].bounds.plus(axes[right].bounds, -1);
                bounds.high = bounds.high.min(relation.most).max(bounds.low);
                axes[left] = Axis { symbol: None, bounds, ..axes[left] };
                axes.remove(right);
            }
        }
        axes
    }

    pub fn bounds(&self, symbols: &Symbols, form: &Form) -> Bounds {
        if self.relations.is_empty() || form.terms.len() < 2 {
            return self.bounds_by_terms(symbols, form);
        }
        let (axes, start) = (self.axes(symbols, form, 0), Bounds::point(form.constant.into()));
        axes.iter().fold(start, |sum, axis| sum.plus(axis.bounds, axis.stride))
    }

    fn bounds_by_terms(&self, symbols: &Symbols, form: &Form) -> Bounds {
        let add =
            |sum: Bounds, term: &(Symbol, i64)| sum.plus(self.bounds_of(symbols, term.0), term.1);
        form.terms.iter().fold(Bounds::point(form.constant.into()), add)
    }

    /// Learns that `form >= 0`. Returns false if that is impossible.
    pub fn assume(&mut self, symbols: &Symbols, form: &Form) -> bool {
        let bounds = self.bounds(symbols, form);
        if bounds.high < 0 || bounds.low >= 0 {
            return bounds.low >= 0;
        }
        // No term can fall further below its greatest value than the whole form can.
        let slack = self.bounds_by_terms(symbols, form).high;
        for &(symbol, coefficient) in &form.terms {
            let before = self.bounds_of(symbols, symbol);
            let room = (slack / i128::from(coefficient).abs()).min(before.high - before.low);
            let after = match coefficient > 0 {
                true => Bounds::new(before.high - room, before.high),
                false => Bounds::new(before.low, before.low + room),
            };
            if after != before {
                self.narrowed.retain(|it| it.0 != symbol);
                self.narrowed.push((symbol, after));
            }
        }
        if let [(a, x), (b, y)] = form.terms[..]
            && x.checked_neg() == Some(y)
        {
            let (left, right) = if x < 0 { (a, b) } else { (b, a) };
            let most = i128::from(form.constant).div_euclid(i128::from(x).abs());
            self.relations.push(Relation { left, right, most });
        }
        true
    }

    /// Keeps what also holds on another path.
    pub fn join(&mut self, other: &Self) {
        self.narrowed.retain_mut(|(symbol, bounds)| {
            let found = other.narrowed.iter().find(|it| it.0 == *symbol);
            found.map(|it| *bounds = bounds.hull(it.1)).is_some()
        });
        self.relations.retain(|relation| other.relations.contains(relation));
    }
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
