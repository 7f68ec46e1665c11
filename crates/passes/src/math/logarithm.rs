//! The logarithms. Each writes its argument as `2^k (1 + f)` with `1 + f` near 1, and adds
//! `k log(2)` to `log(1 + f)`.
//!
//! Single precision takes that from a polynomial in `f`. Double precision would need twenty terms,
//! so it divides once and uses the series in `s = f/(2 + f)`, which is odd and converges faster.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2 as ROUNDED_LN_2};

use super::coefficients::Coefficients;
use super::coefficients::exponential::LN_2;
use super::coefficients::logarithm::{
    LOG_DIRECT, LOG_DIRECT_FAST, LOG_QUOTIENT, LOG_WIDE, LOG_WIDE_FAST, LOG_WIDE_SLOPE,
    LOG1P_DIRECT, LOG1P_QUOTIENT, LOG2_E, LOG10_2, LOG10_E, TWELFTH,
};
use hotloop_ir::formula::{Bits, Mask, Real, Wide};

/// A positive number as `2^k m`.
#[derive(Clone, Copy)]
pub struct Factored<'a> {
    pub k: Real<'a>,
    pub m: Real<'a>,
}

impl<'a> Factored<'a> {
    /// Factors a positive normal number so that `least <= m < 2 least`. Also returns what divides
    /// a float by `2^k` when subtracted from its bits.
    fn above(least: f64, x: Real<'a>) -> (Self, Bits<'a>) {
        let offset = x.bits() - x.bits_of(least);
        let step = offset & (u64::MAX << x.fraction_bits());
        (Self { k: offset.signed_exponent(), m: (x.bits() - step).real() }, step)
    }

    /// Factors a positive normal number around 1.
    pub fn normal(x: Real<'a>) -> Self {
        Self::above(FRAC_1_SQRT_2, x).0
    }

    /// Factors the magnitude of any finite number but zero, at a greater cost.
    pub fn finite(x: Real<'a>) -> Self {
        const LIFT: i32 = 60;
        let x = x.abs();
        let subnormal = x.lt(x.least_normal());
        let Self { k, m } = Self::normal(subnormal.select(x * 2f64.powi(LIFT), x));
        Self { k: subnormal.select(k - f64::from(LIFT), k), m }
    }

    /// Factors anything. Where the logarithm is infinite or NaN, `k` is that and `m` is finite.
    fn any(x: Real<'a>) -> Self {
        let Self { k, m } = Self::normal(x);
        let [k, m] = is_irregular(x).replace([k, m], || {
            let Self { k, m } = Self::finite(x);
            [unless_singular(k, x), m]
        });
        Self { k, m }
    }

    /// The logarithm, with about eleven bits more than working precision (six in fast mode).
    /// The low part reaches `2^-12` of the high part (`2^-6`).
    pub fn wide_log(self) -> Wide<'a> {
        let Self { k, m } = self;
        // log(m) = s + s^3/12 + s^5/80 + ..., where s = f/(1 + f/2).
        let f = m - 1.0;
        let s = f / m.mul_add(0.5, 0.5);
        let remainder = (-s).residual(f * 0.5, f - s);
        let square = Wide::product(s, s);
        let z = square.high;
        let series = if m.is_fast() {
            let correction = remainder * s.mul_add(-0.5, 1.0);
            Wide { high: s, low: (s * z).mul_add(z.polynomial(&LOG_WIDE_FAST), correction) }
        } else {
            let [twelfth, twelfth_low] = m.parts(&TWELFTH);
            let cube = square.times(s);
            let head = Wide::mul_add(cube.high, twelfth, s);
            let low = cube.low.mul_add(twelfth, head.low);
            let low = remainder.mul_add(s.polynomial(&LOG_WIDE_SLOPE), low);
            let rest = z.polynomial(&LOG_WIDE).mul_add(z, twelfth_low);
            Wide { high: head.high, low: cube.high.mul_add(rest, low) }
        };
        let [high, low] = m.parts(&LN_2);
        Wide::sum(k * high, series.high).nudge(k.mul_add(low, series.low))
    }
}

/// Whether `x` is anything but a positive normal number.
pub fn is_irregular(x: Real) -> Mask {
    x.is_outside(x.least_normal(), f64::INFINITY)
}

/// `regular` if `x` is positive and finite, and otherwise its logarithm.
pub fn unless_singular<'a>(regular: Real<'a>, x: Real<'a>) -> Real<'a> {
    let undefined = x.eq(0.0).select(x.constant(f64::NEG_INFINITY), f64::NAN);
    x.gt(0.0).select(x.lt(f64::INFINITY).select(regular, x), undefined)
}

/// `log(1 + f) - f`, as two factors, so that the caller can add to their product.
struct Tail<'a>(Real<'a>, Real<'a>);

impl<'a> Tail<'a> {
    fn new(f: Real<'a>, direct: &Coefficients, quotient: &Coefficients) -> Self {
        if f.is_single() {
            return Self(f * f, f.polynomial(direct));
        }
        // 2 s = f - s f, which leaves the rounding of `s` in a term of second order.
        let s = f / (f + 2.0);
        let z = s * s;
        Self(s, z.polynomial(quotient).mul_add(z, -f))
    }

    /// For the `m - 1` of a [`Factored`].
    fn centred(f: Real<'a>) -> Self {
        Self::new(f, f.by_mode(&LOG_DIRECT, &LOG_DIRECT_FAST), &LOG_QUOTIENT)
    }

    fn plus(&self, addend: Real<'a>) -> Real<'a> {
        self.0.mul_add(self.1, addend)
    }

    /// `k log(2) + log(1 + f)`.
    fn log(&self, k: Real<'a>, f: Real<'a>) -> Real<'a> {
        if f.is_fast() || f.has_fma() {
            return k.mul_add(ROUNDED_LN_2, self.plus(f));
        }
        // The last sum is exact where it cancels.
        let [high, low] = f.parts(&LN_2);
        k * high + (f + self.plus(k * low))
    }
}

pub fn log(x: Real) -> Real {
    let Factored { k, m } = Factored::any(x);
    let f = m - 1.0;
    Tail::centred(f).log(k, f)
}

pub fn log2(x: Real) -> Real {
    if !x.is_relaxed() {
        return in_base(x, [1.0, 0.0], x.parts(&LOG2_E));
    }
    let Factored { k, m } = Factored::any(x);
    let (f, [log2_e]) = (m - 1.0, x.parts(&LOG2_E));
    Tail::centred(f).plus(f).mul_add(log2_e, k)
}

pub fn log10(x: Real) -> Real {
    if !x.is_relaxed() {
        return in_base(x, x.parts(&LOG10_2), x.parts(&LOG10_E));
    }
    let Factored { k, m } = Factored::any(x);
    let (f, [high, low], [log10_e]) = (m - 1.0, x.parts(&LOG10_2), x.parts(&LOG10_E));
    k.mul_add(high, Tail::centred(f).plus(f).mul_add(log10_e, k * low))
}

/// The logarithm in a base, given those of 2 and of e in two parts each.
fn in_base(x: Real, of_two: [f64; 2], of_e: [f64; 2]) -> Real {
    let Factored { k, m } = Factored::any(x);
    let f = m - 1.0;
    let whole = if of_two[0] == 1.0 { k } else { k * of_two[0] };
    let head = Wide::mul_add(f, of_e[0], whole);
    let low = if of_two[1] == 0.0 { head.low } else { k.mul_add(of_two[1], head.low) };
    let tail = Tail::centred(f);
    let low = (tail.0 * tail.1).mul_add(of_e[0], f.mul_add(of_e[1], low));
    // An infinite `k` makes the low part NaN, which this replaces with a number.
    head.high + low.lt(1.0).select(low, 1.0)
}

/// `log(1 + x)` for a finite `x > -1`, with `k` and `f` passed through `patch`. Zero loses its
/// sign.
fn log1p_with<'a>(x: Real<'a>, patch: impl FnOnce([Real<'a>; 2]) -> [Real<'a>; 2]) -> Real<'a> {
    // With `m` from 3/4, `f = x 2^-k - (1 - 2^-k)` is exact until `k` is too large for it to
    // matter. The power is formed doubled, to reach the largest `k`.
    let (Factored { k, .. }, step) = Factored::above(0.75, x + 1.0);
    let scaled = |value: Real<'a>| (value.bits() - step).real();
    let [k, f] = patch([k, scaled(x) + scaled(x.constant(2.0)).mul_add(0.5, -1.0)]);
    Tail::new(f, &LOG1P_DIRECT, &LOG1P_QUOTIENT).log(k, f)
}

pub fn log1p(x: Real) -> Real {
    let sum = x + 1.0;
    let singular = || [unless_singular(sum, sum), x.constant(0.0)];
    let result = log1p_with(x, |regular| is_irregular(sum).replace(regular, singular));
    (result.bits() | x.sign()).real()
}

/// `log(1 + x)` for a finite `x >= 0`.
pub fn log1p_of_positive(x: Real) -> Real {
    log1p_with(x, |regular| regular)
}

/// The logarithm of a normalised number from 1 to about the root of the largest.
pub fn log_of_wide(x: Wide) -> Real {
    let (Factored { k, m }, step) = Factored::above(FRAC_1_SQRT_2, x.high);
    let inverse_power = (step.constant(m.bits_of(1.0)) - step).real();
    let Wide { high: f, low: rest } = Wide::sum(m - 1.0, x.low * inverse_power);
    let [high, low] = f.parts(&LN_2);
    k.mul_add(high, f + Tail::centred(f).plus(k.mul_add(low, (-f).mul_add(rest, rest))))
}
