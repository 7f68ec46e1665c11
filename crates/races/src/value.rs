//! What the interpreter knows of one value over a range of iterations.
//!
//! A value that does not depend on data is always covered: by a form, or by bounds however wide. Only
//! data makes a number opaque, because nothing is recorded of an access at such an address.

use hotloop_ir::Scalar;

use crate::form::{Bounds, Facts, Form, Symbols, gcd};

/// The blocks that an iteration allocates get addresses from here on, above all real memory.
const PRIVATE_START: i64 = 1 << 61;
const BLOCK_BITS: u32 = 34;
const SITES: usize = u64::BITS as usize;

/// Names a private block, and the statement that has allocated it, which is its *site*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockId(usize);

impl BlockId {
    /// `serial` counts from one.
    pub fn new(serial: usize, site: usize) -> Self {
        Self(serial * SITES + site % SITES)
    }

    /// The block that stands for all that earlier iterations of a loop have allocated at its site.
    pub fn summary(self) -> Self {
        Self(self.0 % SITES)
    }

    pub fn is_summary(self) -> bool {
        self == self.summary()
    }

    /// Its address. That lies in the middle of the block's addresses, so that approximate offsets do
    /// not reach a neighbour.
    pub fn start(self) -> i64 {
        PRIVATE_START + ((2 * self.0 as i64 + 1) << BLOCK_BITS)
    }
}

/// A set of sites. If there are many, several share a bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sites(u64);

impl Sites {
    fn of(block: BlockId) -> Self {
        Self(1 << block.summary().0)
    }

    pub fn has(self, block: BlockId) -> bool {
        Self::of(block).without(self).is_empty()
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl std::ops::BitOrAssign for Sites {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// An integer, a pointer, or the bits of a constant float. All 64-bit types count as signed.
    Form(Form),
    /// A float between these two. If either is not finite, it may also be NaN.
    Floats(f64, f64),
    Opaque(Origin),
}

/// The little that is known of a value which has no form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Data,
    /// Null, or an address in a private block from one of these sites.
    Private {
        sites: Sites,
        is_data: bool,
    },
    /// An address that has been lost in private memory. It does not depend on data, and may be shared.
    Stray,
    /// The thread's number.
    Thread,
    /// A condition that has this truth on no thread but the one with this number.
    OneThread(bool, i64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Abstract {
    pub shape: Shape,
    /// Whether it may differ between two iterations that are at the same point of the body.
    pub varies: bool,
}

/// What decides between the paths that meet somewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Choice {
    pub is_data: bool,
    pub varies: bool,
}

impl Choice {
    pub const VARYING_DATA: Self = Self { is_data: true, varies: true };
}

impl std::ops::BitOrAssign for Choice {
    fn bitor_assign(&mut self, other: Self) {
        self.is_data |= other.is_data;
        self.varies |= other.varies;
    }
}

/// The values that a form of this type can take.
pub(crate) fn range_of(scalar: Scalar) -> Bounds {
    let (low, high) = scalar.range();
    if scalar.bytes() == 8 { Bounds::WORD } else { Bounds::new(low, high) }
}

impl Abstract {
    pub fn of(form: impl Into<Form>, varies: bool) -> Self {
        Self { shape: Shape::Form(form.into()), varies }
    }

    pub const fn data(varies: bool) -> Self {
        Self { shape: Shape::Opaque(Origin::Data), varies }
    }

    pub fn from_bits(scalar: Scalar, bits: u64, varies: bool) -> Self {
        Self::of(scalar.to_integer(scalar.truncate(bits)) as i64, varies)
    }

    /// Any value of the type, which does not depend on data.
    pub fn any(symbols: &mut Symbols, scalar: Scalar, varies: bool) -> Self {
        if !scalar.is_float() {
            return Self::of(symbols.approximate(range_of(scalar)), varies);
        }
        symbols.losses.approximations += 1;
        Self { shape: Shape::Floats(f64::NEG_INFINITY, f64::INFINITY), varies }
    }

    /// The one private block that a pointer leads into.
    pub fn block(&self, scalar: Scalar) -> Option<BlockId> {
        let form =
            self.form().filter(|it| scalar == Scalar::Ptr && it.constant >= PRIVATE_START)?;
        Some(BlockId(((form.constant - PRIVATE_START) >> (BLOCK_BITS + 1)) as usize))
    }

    /// For a pointer that is null or private, the sites of the blocks that it may lead into.
    pub fn sites(&self, scalar: Scalar) -> Option<Sites> {
        match self.shape {
            Shape::Opaque(Origin::Private { sites, .. }) => Some(sites),
            _ if scalar == Scalar::Ptr && self.as_constant() == Some(0) => Some(Sites::default()),
            _ => self.block(scalar).map(Sites::of),
        }
    }

    pub fn form(&self) -> Option<&Form> {
        if let Shape::Form(form) = &self.shape { Some(form) } else { None }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.form()?.as_constant()
    }

    pub fn is_opaque(&self) -> bool {
        matches!(self.shape, Shape::Opaque(_))
    }

    pub fn is_data(&self) -> bool {
        match self.shape {
            Shape::Opaque(Origin::Private { is_data, .. }) => is_data,
            Shape::Opaque(origin) => origin != Origin::Stray,
            _ => false,
        }
    }

    fn is_stray(&self) -> bool {
        self.shape == Shape::Opaque(Origin::Stray)
    }

    /// The choice that this value makes, as a condition or an address.
    pub fn choice(&self) -> Choice {
        Choice { is_data: self.is_data(), varies: self.varies }
    }

    /// The bounds of a float, if they are finite.
    pub fn floats(&self, scalar: Scalar) -> Option<[f64; 2]> {
        let ends = match &self.shape {
            Shape::Form(form) => [scalar.to_float(form.constant as u64); 2],
            Shape::Floats(low, high) => [*low, *high],
            Shape::Opaque(_) => return None,
        };
        ends.iter().all(|end| end.is_finite()).then_some(ends)
    }
}

/// The sites of two pointers, if both are null or private and not both are null.
fn sites_of(pointers: [&Abstract; 2], scalar: Scalar) -> Option<Sites> {
    let mut sites = pointers[0].sites(scalar)?;
    sites |= pointers[1].sites(scalar)?;
    Some(sites).filter(|it| !it.is_empty())
}

/// Merges the values of two paths. The caller lets a private block escape if the result no longer
/// points to it.
pub(crate) fn join(
    symbols: &mut Symbols,
    sides: [(&Abstract, &Facts); 2],
    scalar: Scalar,
    choice: Choice,
) -> Abstract {
    let [(a, _), (b, _)] = sides;
    if a.shape == b.shape && !a.is_opaque() {
        return Abstract { shape: a.shape.clone(), varies: a.varies || b.varies };
    }
    let varies = a.varies || b.varies || choice.varies;
    let opaque = |origin| Abstract { shape: Shape::Opaque(origin), varies };
    for (condition, other) in [(a, b), (b, a)] {
        if let Shape::Opaque(origin @ Origin::OneThread(truth, _)) = condition.shape
            && other.as_constant() == Some((!truth).into())
        {
            return opaque(origin);
        }
    }
    let is_data = choice.is_data || a.is_data() || b.is_data();
    let blocks = [a, b].map(|it| it.block(scalar));
    match sites_of([a, b], scalar) {
        Some(_) if !is_data && blocks[0].is_some() && blocks[0] == blocks[1] => {}
        Some(sites) => return opaque(Origin::Private { sites, is_data }),
        None if is_data => return opaque(Origin::Data),
        None if a.is_stray() || b.is_stray() => return opaque(Origin::Stray),
        None if blocks != [None; 2] => return Abstract::any(symbols, scalar, varies),
        None => {}
    }
    let shape = match (a.form(), b.form()) {
        _ if scalar.is_float() => a.floats(scalar).zip(b.floats(scalar)).map(|(a, b)| {
            symbols.losses.approximations += 1;
            Shape::Floats(a[0].min(b[0]), a[1].max(b[1]))
        }),
        (Some(a), Some(b)) => cover(symbols, [(a, sides[0].1), (b, sides[1].1)]).map(Shape::Form),
        _ => None,
    };
    shape.map_or_else(|| Abstract::any(symbols, scalar, varies), |shape| Abstract { shape, varies })
}

/// A form for both: the terms that they share, and one new symbol for the rest.
///
/// A symbol whose own value decides between them goes into the rest, as when a negative index wraps. A
/// later check can then bound the result, which it could not do for a sum of two symbols.
fn cover(symbols: &mut Symbols, sides: [(&Form, &Facts); 2]) -> Option<Form> {
    let [(a, first), (b, second)] = sides;
    let decides = |symbol| {
        symbol >= symbols.digits
            && first.bounds_of(symbols, symbol) != second.bounds_of(symbols, symbol)
            && first.relations.iter().all(|it| it.left != symbol && it.right != symbol)
    };
    let terms = a.terms.iter().filter(|term| b.terms.contains(term) && !decides(term.0));
    let terms = terms.copied().collect();
    let shared = Form { constant: a.constant, terms };
    let rests = [a.minus(&shared)?, b.minus(&shared)?];
    let numbers = rests.iter().flat_map(|rest| rest.terms.iter().map(|term| term.1));
    let step = numbers.chain([rests[1].constant]).fold(0, |all, it| gcd(all, it.unsigned_abs()));
    let step = i64::try_from(step).ok().filter(|step| *step > 0)?;
    let whole = sides[0].1.bounds(symbols, &rests[0]).hull(sides[1].1.bounds(symbols, &rests[1]));
    let steps = Bounds::new(whole.low / i128::from(step), whole.high / i128::from(step));
    shared.plus(&Bounds::WORD.contains(steps).then(|| symbols.approximate(steps))?, step)
}

/// A value that covers `before`, `after` and all that a loop or a recursion can go on to make of them.
pub(crate) fn widen(
    symbols: &mut Symbols,
    [before, after]: [&Abstract; 2],
    scalar: Scalar,
    choice: Choice,
) -> Abstract {
    let varies = before.varies || after.varies || choice.varies;
    let is_data = choice.is_data || before.is_data() || after.is_data();
    let origin = match sites_of([before, after], scalar) {
        Some(sites) => Some(Origin::Private { sites, is_data }),
        None if is_data => Some(Origin::Data),
        None => (before.is_opaque() || after.is_opaque()).then_some(Origin::Stray),
    };
    if let Some(origin) = origin {
        return Abstract { shape: Shape::Opaque(origin), varies };
    }
    symbols.losses.widenings += 1;
    Abstract::any(symbols, scalar, varies)
}

/// Whether `wide`, which [`widen`] has made, covers `other` too.
pub(crate) fn covers(wide: &Abstract, other: &Abstract, scalar: Scalar, choice: Choice) -> bool {
    let adds_data = choice.is_data || other.is_data();
    let fits = match wide.shape {
        Shape::Opaque(Origin::Private { sites, is_data }) => {
            other.sites(scalar).is_some_and(|it| it.without(sites).is_empty())
                && (is_data || !adds_data)
        }
        Shape::Opaque(Origin::Stray) => !adds_data,
        Shape::Opaque(origin) => origin == Origin::Data,
        _ => !adds_data,
    };
    fits && (wide.varies || !(other.varies || choice.varies))
}
