//! The functions whose results are exact: rounding, extremes, remainders and the float's fields.

use hotloop_ir::MathFn;

use super::logarithm::{Factored, unless_singular};
use hotloop_ir::formula::{Integer, Mask, Real};

pub fn round(x: Real) -> Real {
    // Adding a full half would carry the float just below one half up to 1.
    let almost_half = x.by_precision(0.5f32.next_down().into(), 0.5f64.next_down());
    (x + x.constant(almost_half).copysign(x)).trunc()
}

type Order<'a> = fn(Real<'a>, Real<'a>) -> Mask<'a>;

/// Whichever of the two `wins`, or the one that is a number. Of two zeros it is `y`.
fn extreme<'a>(x: Real<'a>, y: Real<'a>, wins: Order<'a>, holds_out: Order<'a>) -> Real<'a> {
    // The comparison alone passes over a NaN on its left, so a constant belongs on the right.
    if x.known() == Some(0.0) {
        return holds_out(y, x).select(y, x);
    }
    let (x, y) = if x.known().is_some() { (y, x) } else { (x, y) };
    // In this order the second choice stays one instruction: LLVM merges nested ones into four.
    let y = y.is_nan().select(x, y);
    wins(x, y).select(x, y)
}

pub fn fmin<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    extreme(x, y, Real::lt, Real::le)
}

pub fn fmax<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    extreme(x, y, Real::gt, Real::ge)
}

/// [`fmin`] for an `x` that is not NaN. It is two instructions, and only the second waits for `x`.
pub fn fmin_of_number<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    let y = y.lt(f64::INFINITY).select(y, f64::INFINITY);
    x.lt(y).select(x, y)
}

/// The same for [`fmax`].
pub fn fmax_of_number<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    let y = y.gt(f64::NEG_INFINITY).select(y, f64::NEG_INFINITY);
    x.gt(y).select(x, y)
}

/// `size - quotient divisor` for a whole quotient that is off by at most one, and whether the
/// operands are such that this is not exact.
fn leftover<'a>(size: Real<'a>, divisor: Real<'a>, quotient: Real<'a>) -> (Real<'a>, Mask<'a>) {
    let bits = size.fraction_bits() as i32;
    if size.has_fma() {
        let inexact = quotient.ge(2f64.powi(bits - 1)) | divisor.eq(f64::INFINITY);
        return ((-quotient).mul_add(divisor, size), inexact);
    }
    let (high, low) = divisor.halves();
    let overflows = (size + divisor).gt(size.by_precision(1e38, 1e308));
    (size - quotient * high - quotient * low, quotient.ge(2f64.powi(bits / 2)) | overflows)
}

pub fn fmod<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    let (size, divisor) = (x.abs(), y.abs());
    let (rest, inexact) = leftover(size, divisor, (size / divisor).trunc());
    // The division may have rounded up to a whole number.
    let rest = rest + rest.lt(0.0).select(divisor, 0.0);
    rest.flip(x.sign()).unless(inexact, || x.library(MathFn::Fmod, y))
}

pub fn remainder<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    let (size, divisor) = (x.abs(), y.abs());
    let (rest, inexact) = leftover(size, divisor, (size / divisor).rint());
    // The division may have rounded onto a tie, which then went the wrong way.
    let rest = (rest + rest).abs().gt(divisor).select(rest - divisor.copysign(rest), rest);
    rest.flip(x.sign()).unless(inexact, || x.library(MathFn::Remainder, y))
}

pub fn ldexp<'a>(x: Real<'a>, exponent: Real<'a>) -> Real<'a> {
    let beyond_normal = !exponent.abs().lt(f64::from(x.exponent_bias()));
    let regular = x * Integer::nearest(exponent.trunc()).power_of_two();
    regular.unless(beyond_normal, || x.library(MathFn::Ldexp, exponent))
}

pub fn logb(x: Real) -> Real {
    let Factored { k, m } = Factored::finite(x);
    unless_singular(m.lt(1.0).select(k - 1.0, k), x.abs())
}

pub fn nextafter<'a>(x: Real<'a>, toward: Real<'a>) -> Real<'a> {
    let (outward, inward) = ((x.bits() + 1).real(), (x.bits() - 1).real());
    let grows = toward.flip(x.sign()).gt(x.abs());
    let next = x.eq(0.0).select((toward.sign() | 1).real(), grows.select(outward, inward));
    (x.is_nan() | toward.is_nan()).select(x + toward, x.eq(toward).select(toward, next))
}
