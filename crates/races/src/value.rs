//! What the interpreter knows of one value over a range of iterations.
//!
//! A value that does not depend on data is always covered: by a form, or by bounds however wide. Only
//! data makes a value opaque, because nothing is recorded of an access at an opaque address.

use hotloop_ir::Scalar;

use crate::form::{Bounds, Facts, Form, Symbols, gcd};

/// The blocks that an iteration allocates get addresses from here on, above all real memory.
const PRIVATE_START: i64 = 1 << 61;
const BLOCK_BITS: u32 = 40;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// An integer, a pointer, or the bits of a constant float. All 64-bit types count as signed.
    Form(Form),
    /// A float between these two. If either is not finite, it may also be NaN.
    Floats(f64, f64),
    Opaque(Origin),
}

/// The little that is known of a value which depends on data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Data,
    /// An address in this private block.
    Within(usize),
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

    /// The address of the private block with this number. It lies in the middle of the block's
    /// addresses, so that approximate offsets do not reach a neighbour.
    pub fn start_of(block: usize) -> i64 {
        PRIVATE_START + ((2 * block as i64 + 1) << BLOCK_BITS)
    }

    /// The private block that a pointer leads into.
    pub fn block(&self, scalar: Scalar) -> Option<usize> {
        match &self.shape {
            Shape::Opaque(Origin::Within(block)) => Some(*block),
            Shape::Form(form) if scalar == Scalar::Ptr && form.constant >= PRIVATE_START => {
                Some(((form.constant - PRIVATE_START) >> (BLOCK_BITS + 1)) as usize)
            }
            _ => None,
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

    /// The choice that this value makes as a condition.
    pub fn choice(&self) -> Choice {
        Choice { is_data: self.is_opaque(), varies: self.varies }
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
    let is_data = choice.is_data || a.is_opaque() || b.is_opaque();
    let is_shared = |it: &Abstract| it.block(scalar).is_none() && it.as_constant() != Some(0);
    match [a, b].map(|it| it.block(scalar)) {
        [Some(first), Some(second)] if first == second && is_data => {
            return opaque(Origin::Within(first));
        }
        _ if is_data => return opaque(Origin::Data),
        [first, second] if first == second => {}
        _ if is_shared(a) || is_shared(b) => return Abstract::any(symbols, scalar, varies),
        _ => return opaque(Origin::Data),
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
fn cover(symbols: &mut Symbols, sides: [(&Form, &Facts); 2]) -> Option<Form> {
    let [(a, _), (b, _)] = sides;
    let terms = a.terms.iter().filter(|term| b.terms.contains(term)).copied().collect();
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
    let blocks = [before, after].map(|it| it.block(scalar));
    let is_own = |it: &Abstract| it.block(scalar).is_some() || it.as_constant() == Some(0);
    if let [Some(first), Some(second)] = blocks
        && first == second
    {
        return Abstract { shape: Shape::Opaque(Origin::Within(first)), varies };
    }
    let is_private = blocks != [None; 2] && is_own(before) && is_own(after);
    if choice.is_data || before.is_opaque() || after.is_opaque() || is_private {
        return Abstract::data(varies);
    }
    symbols.losses.widenings += 1;
    Abstract::any(symbols, scalar, varies)
}

/// Whether `wide`, which [`widen`] has made, covers `other` too.
pub(crate) fn covers(wide: &Abstract, other: &Abstract, scalar: Scalar, choice: Choice) -> bool {
    let fits = match wide.shape {
        Shape::Opaque(Origin::Within(block)) => other.block(scalar) == Some(block),
        Shape::Opaque(origin) => origin == Origin::Data,
        _ => !other.is_opaque() && !choice.is_data,
    };
    fits && (wide.varies || !(other.varies || choice.varies))
}
