//! The exponentials. Each writes its result as `2^n e^r` with `|r| <= ln(2)/2`, takes `e^r` from a
//! polynomial and adds `n` to its exponent.

use std::f64::consts::{LN_2 as ROUNDED_LN_2, LOG2_E};

use hotloop_ir::MathFn;

use super::coefficients::exponential::{EXP, EXP_FAST, EXP2, EXP2_FAST, EXPM1, LN_2, LN_10};
use hotloop_ir::formula::{Integer, Mask, Real, Wide};

/// An argument as `n ln(2) + r`.
#[derive(Clone, Copy)]
pub struct Reduced<'a> {
    pub n: Integer<'a>,
    pub r: Real<'a>,
    /// `r` before it was rounded.
    pub exact: Wide<'a>,
}

impl<'a> Reduced<'a> {
    pub fn new(x: Real<'a>) -> Self {
        let [high, low] = x.parts(&LN_2);
        let n = Integer::nearest_product(x, LOG2_E);
        let head = n.real.mul_add(-high, x);
        Self { n, r: n.real.mul_add(-low, head), exact: Wide { high: head, low: n.real * -low } }
    }

    /// For a result that matters only while `n` is small, so that one part of `ln(2)` is enough.
    pub fn roughly(x: Real<'a>) -> Self {
        if !x.has_fma() {
            return Self::new(x);
        }
        let n = Integer::nearest_product(x, LOG2_E);
        let r = n.real.mul_add(-ROUNDED_LN_2, x);
        Self { n, r, exact: r.into() }
    }

    /// `estimate` is `x` to about working precision.
    pub fn from_wide(x: Wide<'a>, estimate: Real<'a>) -> Self {
        let [high, low] = estimate.parts(&LN_2);
        let n = Integer::nearest_product(estimate, LOG2_E);
        let exact = Wide { high: n.real.mul_add(-high, x.high), low: n.real.mul_add(-low, x.low) };
        Self { n, r: exact.round(), exact }
    }

    /// `e^r`, to about 1 ULP by default.
    pub fn exp(self) -> Real<'a> {
        let r = self.r;
        let coefficient =
            if r.is_fast() { r.polynomial(&EXP_FAST) } else { r.polynomial(&EXP).mul_add(r, 1.0) };
        coefficient.mul_add(r, 1.0)
    }

    /// `e^r - 1`, with an error that is small beside `e^r`.
    pub fn excess(self) -> Real<'a> {
        let Self { r, exact, .. } = self;
        exact.high + (r * r).mul_add(r.polynomial(&EXP), exact.low)
    }

    /// `e^r`, within half an ULP before its last rounding, so that exact results come out exact.
    pub fn faithful_exp(self) -> Real<'a> {
        self.excess() + 1.0
    }

    /// `2^n e^r - 1` to about 2 ULP, for a normal `2^n`.
    pub fn expm1(self) -> Real<'a> {
        let Self { n, r, .. } = self;
        let scale = n.power_of_two();
        (r * r).mul_add(r.polynomial(&EXPM1), r).mul_add(scale, scale - 1.0)
    }
}

/// Whether `e^x` may be anything but a normal number, with some room to spare.
pub fn is_extreme(x: Real) -> Mask {
    !x.abs().le(x.by_precision(86.0, 707.0))
}

/// `2^n significand`, where that is about `e^x` and may overflow, underflow or be NaN. For use
/// where `x` is far from zero. If it is very far, the other arguments may hold anything.
pub fn scale_extreme<'a>(significand: Real<'a>, n: Integer<'a>, x: Real<'a>) -> Real<'a> {
    let room = x.by_precision(2f64.powi(64), 2f64.powi(512));
    let negative = x.lt(0.0);
    let factor = negative.select(x.constant(1.0 / room), room);
    // The exponent field wraps, and comes back when the factor is taken out of it.
    let rest = (n.scale(significand).bits() - factor.bits() + x.bits_of(1.0)).real();
    let limit = negative.select(0.0, x + f64::INFINITY);
    x.abs().lt(x.by_precision(120.0, 900.0)).select(rest, limit) * factor
}

/// `2^n significand`, where that is about `e^x`.
pub fn scale<'a>(significand: Real<'a>, n: Integer<'a>, x: Real<'a>) -> Real<'a> {
    n.scale(significand).unless(is_extreme(x), || scale_extreme(significand, n, x))
}

pub fn exp(x: Real) -> Real {
    let reduced = Reduced::new(x);
    scale(reduced.exp(), reduced.n, x)
}

pub fn exp2(x: Real) -> Real {
    let n = Integer::nearest(x);
    let r = x - n.real;
    let significand = r.polynomial(x.by_mode(&EXP2, &EXP2_FAST)).mul_add(r, 1.0);
    let extreme = !x.abs().le(f64::from(x.exponent_bias() - 3));
    n.scale(significand).unless(extreme, || scale_extreme(significand, n, x * ROUNDED_LN_2))
}

pub fn exp10(x: Real) -> Real {
    let [high, low] = x.parts(&LN_10).map(|part| x.constant(part));
    let power = Wide { high, low }.times(x);
    let reduced = Reduced::from_wide(power, power.high);
    scale(reduced.faithful_exp(), reduced.n, power.high)
}

pub fn expm1(x: Real) -> Real {
    // Below this the result rounds to -1.
    let reduced = Reduced::new(x.at_least(x.by_precision(-20.0, -40.0)));
    let result = if x.is_relaxed() {
        reduced.expm1()
    } else {
        // The subtraction of 1 is exact where it cancels, which leaves one rounding that counts.
        let Reduced { n, r, exact } = reduced;
        let tail = (r * r).mul_add(r.polynomial(&EXPM1), exact.low);
        let power = Wide::sum(x.constant(1.0), exact.high).nudge(tail);
        let scale = n.power_of_two();
        power.low.mul_add(scale, power.high.mul_add(scale, -1.0))
    };
    let large = x.gt(x.by_precision(88.0, 709.0));
    result.copysign(x).unless(large, || near_overflow(MathFn::Expm1, x))
}

/// A function that grows like `e^|x|` and has the sign of `x`, from where its formula overflows.
/// Only the sliver in which the result may still be finite goes to the library.
pub fn near_overflow(function: MathFn, x: Real) -> Real {
    let finite = x.abs().lt(x.by_precision(90.0, 711.0));
    (x * f64::INFINITY).unless(finite, || x.library(function, x))
}
