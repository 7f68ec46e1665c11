//! The hyperbolic functions and their inverses, built on the exponential and the logarithm.

use std::f64::consts::LOG2_E;

use hotloop_ir::MathFn;

use super::coefficients::Coefficients;
use super::coefficients::exponential::{
    COSH, EXP2, EXP2_FAST, SINH, TANH, TANH_FAST, TANH_FAST_BELOW,
};
use super::exponential::{Reduced, near_overflow};
use super::logarithm::{log_of_wide, log1p_of_positive};
use hotloop_ir::formula::{Integer, Real, Wide};

/// From here `tanh` is far enough above 1/2 that `1 - 2/(e^2x + 1)` loses nothing.
const TANH_POLYNOMIAL_BELOW: f64 = 0.625;

/// `sinh` or `cosh` of `size = n ln(2) + r` by the addition theorem, which needs no division.
fn by_addition(function: MathFn, size: Real) -> Real {
    let Reduced { n, r, exact } = Reduced::new(size);
    let half = size.constant(0.5);
    let (rising, falling) = (n.scale(half), (half.bits() - n.exponent_step()).real());
    let falling = if function == MathFn::Sinh { -falling } else { falling };
    // The function and its derivative at `n ln(2)`.
    let (value, coefficient) = (Wide::sum(rising, falling), rising - falling);
    let z = r * r;
    let (even, odd) = (z * z.polynomial(&COSH), z.polynomial(&SINH));
    let regular = if size.is_fast() || (size.is_single() && size.has_fma()) {
        let sinh = (r * z).mul_add(odd, r);
        value.high + coefficient.mul_add(sinh, value.high * even)
    } else {
        let head = Wide::mul_add(coefficient, exact.high, value.high);
        let tail = coefficient.mul_add((r * z).mul_add(odd, exact.low), head.low + value.low);
        head.high + value.high.mul_add(even, tail)
    };
    regular.unless(size.gt(size.by_precision(86.0, 707.0)), || near_overflow(function, size))
}

pub fn sinh(x: Real) -> Real {
    by_addition(MathFn::Sinh, x.abs()).flip(x.sign())
}

pub fn cosh(x: Real) -> Real {
    by_addition(MathFn::Cosh, x.abs())
}

/// An odd function that is 1 from `limit` on, and below that `x` times a ratio of polynomials.
pub fn saturating<'a>(
    x: Real<'a>,
    limit: f64,
    above: &Coefficients,
    below: &Coefficients,
) -> Real<'a> {
    let size = x.abs();
    let magnitude = (size * (x * x).rational(above, below)).at_most(1.0);
    size.ge(limit).select(1.0, magnitude).flip(x.sign())
}

pub fn tanh(x: Real) -> Real {
    if x.is_fast() && x.is_single() {
        return saturating(x, 9.0, &TANH_FAST, &TANH_FAST_BELOW);
    }
    let size = x.abs();
    // Beyond this the result rounds to 1.
    let bounded = size.at_most(x.by_precision(10.0, 20.0));
    let magnitude = if x.is_fast() {
        let excess = Reduced::roughly(bounded + bounded).expm1();
        excess / (excess + 2.0)
    } else {
        // The formula damps the error of the exponential, which can therefore be a rough one.
        let n = Integer::nearest_product(bounded, 2.0 * LOG2_E);
        let r = bounded.mul_add(2.0 * LOG2_E, -n.real);
        let polynomial = if x.is_single() && x.has_fma() { &EXP2_FAST } else { &EXP2 };
        let power = r.polynomial(polynomial).mul_add(r, 1.0);
        let far = 1.0 - 2.0 / (n.scale(power) + 1.0);
        let z = x * x;
        let near = (size * z).mul_add(z.polynomial(&TANH), size);
        // Scaling loses a NaN, so that must take the polynomial.
        size.ge(TANH_POLYNOMIAL_BELOW).select(far, near)
    };
    magnitude.flip(x.sign())
}

/// Where squares start to come near overflow.
fn square_limit(x: Real) -> f64 {
    x.by_precision(1e18, 1e150)
}

pub fn asinh(x: Real) -> Real {
    let size = x.abs();
    let regular = if x.is_relaxed() {
        log1p_of_positive(size.mul_add(size / (size.mul_add(size, 1.0).sqrt() + 1.0), size))
    } else {
        let square = Wide::product(size, size);
        let root = Wide::unordered_sum(square.high, x.constant(1.0)).nudge(square.low).sqrt();
        log_of_wide(Wide::sum(root.high, size).nudge(root.low))
    };
    let magnitude = regular.unless(!size.lt(square_limit(x)), || {
        size.unless(size.lt(f64::INFINITY), || size.library(MathFn::Asinh, size))
    });
    magnitude.flip(x.sign())
}

pub fn acosh(x: Real) -> Real {
    let regular = if x.is_relaxed() {
        let excess = x - 1.0;
        log1p_of_positive(excess + excess.mul_add(excess, excess + excess).sqrt())
    } else {
        let square = Wide::product(x, x);
        let root = Wide::sum(square.high, x.constant(-1.0)).nudge(square.low).normalise().sqrt();
        log_of_wide(Wide::sum(x, root.high).nudge(root.low))
    };
    regular.unless(x.is_outside(1.0, square_limit(x)), || {
        x.constant(f64::NAN).unless(x.gt(1.0), || x.library(MathFn::Acosh, x))
    })
}

pub fn atanh(x: Real) -> Real {
    let (size, one) = (x.abs(), x.constant(1.0));
    let doubled = if x.is_relaxed() {
        log1p_of_positive((size + size) / (1.0 - size))
    } else {
        let ratio = Wide::from(size + size).over(Wide::sum(one, -size));
        log_of_wide(Wide::unordered_sum(one, ratio.high).nudge(ratio.low))
    };
    let singular = || size.eq(1.0).select(x.constant(f64::INFINITY), f64::NAN);
    (doubled * 0.5).unless(!size.lt(1.0), singular).flip(x.sign())
}
