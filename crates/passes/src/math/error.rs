//! The error functions, the normal distribution and their inverses.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::coefficients::Coefficients;
use super::coefficients::error::{
    ERF, ERF_BELOW, ERF_FAST, ERF_FAST_BELOW, ERFCX, ERFCX_FAST, ERFCX_FAST_BELOW, ERFINV_CENTRE,
    ERFINV_CENTRE_BELOW, ERFINV_TAIL, ERFINV_TAIL_BELOW, NORMAL_TAIL,
};
use super::exponential::{Reduced, scale_extreme};
use super::hyperbolic::saturating;
use super::logarithm::log;
use hotloop_ir::formula::{Real, Wide};

/// `1 - e^-t` keeps its relative accuracy near zero and hides the error of a large `t`, so one
/// formula covers every argument.
pub fn erf(x: Real) -> Real {
    if x.is_fast() {
        return saturating(x, x.by_precision(3.8, 5.9), &ERF_FAST, &ERF_FAST_BELOW);
    }
    let size = x.abs().at_most(x.by_precision(4.0, 6.0));
    let minus_t = (-size).mul_add(size.rational(&ERF, &ERF_BELOW), -size);
    Reduced::roughly(minus_t).expm1().copysign(x)
}

/// A function that falls like `1/x`, as a slowly varying polynomial over `x + offset`.
struct Falling {
    polynomial: &'static Coefficients,
    /// The polynomial's variable maps all positive numbers onto an interval, centred on this.
    pivot: f64,
    /// Chosen so that the polynomial starts level, and hides the rounding of its variable.
    offset: f64,
    at_zero: f64,
}

const SCALED_COMPLEMENT: Falling =
    Falling { polynomial: &ERFCX, pivot: 3.0, offset: 0.875, at_zero: 1.0 };
const SCALED_NORMAL_TAIL: Falling =
    Falling { polynomial: &NORMAL_TAIL, pivot: 4.0, offset: 1.25, at_zero: 0.5 };

impl Falling {
    fn at<'a>(&self, x: Real<'a>) -> Real<'a> {
        let finite = x.at_most(1e30);
        let v = finite / (finite + self.pivot);
        let level = (v - 0.5).polynomial(self.polynomial).mul_add(v, self.offset * self.at_zero);
        level / (x + self.offset)
    }
}

/// `factor e^(rate x^2)`, where `rate` is a power of two and `factor` is from 1/256 to 2.
fn times_gaussian<'a>(factor: Real<'a>, rate: f64, x: Real<'a>) -> Real<'a> {
    let power = Wide::product(x * rate, x);
    let reduced = Reduced::from_wide(power, power.high);
    let significand =
        if x.is_fast() { factor * reduced.exp() } else { factor.mul_add(reduced.excess(), factor) };
    let extreme = !power.high.abs().le(x.by_precision(80.0, 700.0));
    reduced
        .n
        .scale(significand)
        .unless(extreme, || scale_extreme(significand, reduced.n, power.high))
}

/// `erfcx` with one division, from zero until `erfc` underflows.
fn fast_scaled_complement(x: Real) -> Real {
    x.rational(&ERFCX_FAST, &ERFCX_FAST_BELOW)
}

pub fn erfc(x: Real) -> Real {
    let size = x.abs();
    let scaled =
        if x.is_fast() { fast_scaled_complement(size) } else { SCALED_COMPLEMENT.at(size) };
    let tail = times_gaussian(scaled, -1.0, x);
    x.lt(0.0).select(2.0 - tail, tail)
}

pub fn normcdf(x: Real) -> Real {
    let scaled = match x.is_fast() {
        true => fast_scaled_complement(x.abs() * FRAC_1_SQRT_2) * 0.5,
        false => SCALED_NORMAL_TAIL.at(x.abs()),
    };
    let tail = times_gaussian(scaled, -0.5, x);
    x.gt(0.0).select(1.0 - tail, tail)
}

pub fn erfcx(x: Real) -> Real {
    let mirrored = SCALED_COMPLEMENT.at(x.abs());
    mirrored.unless(x.lt(0.0), || times_gaussian(x.constant(2.0), 1.0, x) - mirrored)
}

/// `scale erfinv(x)`, given also `1 - x^2`, which the caller can form without cancellation.
fn inverse<'a>(x: Real<'a>, complement: Real<'a>, scale: f64) -> Real<'a> {
    let w = -log(complement);
    let scaled = |value: Real<'a>| if scale == 1.0 { value } else { value * scale };
    // A straight line is so near that the rounding errors of the ratio vanish.
    let coefficient = w.mul_add(15.0 / 64.0, w.rational(&ERFINV_CENTRE, &ERFINV_CENTRE_BELOW));
    let centre = scaled(x.mul_add(0.875, x * coefficient));
    // One in a thousand uniform numbers lands in the tail.
    centre.unless(w.gt(6.25), || {
        // Adding log((1 + |x|)/2) leaves -log(2 - 2|x|), in which the result is smoother.
        let h = x.abs().mul_add(-0.5, 0.5);
        let s = h.mul_add(0.25, 1.0 / 3.0).mul_add(h, 0.5).mul_add(h, 1.0).mul_add(-h, w).sqrt();
        let shift = (s.sqrt() - 1.5).at_most(4.0).rational(&ERFINV_TAIL, &ERFINV_TAIL_BELOW);
        scaled(s + shift).copysign(x)
    })
}

pub fn erfinv(x: Real) -> Real {
    let complement = if x.has_fma() { (-x).mul_add(x, 1.0) } else { (1.0 - x) * (1.0 + x) };
    inverse(x, complement, 1.0)
}

pub fn erfcinv(y: Real) -> Real {
    inverse(1.0 - y, y * (2.0 - y), 1.0)
}

pub fn normcdfinv(p: Real) -> Real {
    inverse(p.mul_add(2.0, -1.0), p * p.mul_add(-4.0, 4.0), SQRT_2)
}
