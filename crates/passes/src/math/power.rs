//! Powers and roots.
//!
//! `pow` is `exp(y log(x))` with the logarithm and the product in two floats each, since the
//! exponential multiplies their error by up to 709. Constant exponents become multiplications.

use hotloop_ir::MathFn;

use super::coefficients::Coefficients;
use super::coefficients::exponential::{EXP_FAST, LN_2};
use super::coefficients::logarithm::{CBRT_EVEN, CBRT_ODD, INVERSE_CBRT, LOG_WIDE_FAST};
use super::exponential::{Reduced, exp2, is_extreme, scale_extreme};
use super::logarithm::{Factored, is_irregular, unless_singular};
use hotloop_ir::formula::{Integer, Real, Wide};

/// Beyond this exponent, repeated multiplication saves little.
const LARGEST_UNROLLED: f64 = 32.0;

pub fn is_unrolled(y: f64) -> bool {
    y.abs() <= LARGEST_UNROLLED && (2.0 * y).fract() == 0.0
}

pub fn pow<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    match (x.known(), y.known()) {
        (_, Some(y)) if is_unrolled(y) => unrolled(x, y),
        (Some(2.0), _) => exp2(y),
        (Some(base), _) if base > 0.0 && base.is_finite() && base != 1.0 => {
            let power = Factored::finite(x).wide_log().normalise().times(y);
            let reduced = Reduced::from_wide(power, power.high);
            let result = super::exponential::scale(reduced.faithful_exp(), reduced.n, power.high);
            y.eq(2.0).select(x * x, result)
        }
        _ => general(x, y),
    }
}

/// A power as `2^n significand`.
struct Power<'a> {
    /// That product, if it is a normal number.
    regular: Real<'a>,
    n: Integer<'a>,
    significand: Real<'a>,
    /// About its logarithm.
    estimate: Real<'a>,
}

fn faithful_power<'a>(x: Factored<'a>, y: Real<'a>) -> Power<'a> {
    let log = x.wide_log();
    let estimate = log.round() * y;
    let reduced = Reduced::from_wide(log.times(y), estimate);
    let (n, significand) = (reduced.n, reduced.faithful_exp());
    Power { regular: n.scale(significand), n, significand, estimate }
}

/// The logarithm has six bits more than working precision. A serial loop often waits for one power
/// before it can start the next, so this has short chains of dependent steps: `n` comes from the
/// first terms of the series while the others are still being summed.
fn fast_power<'a>(Factored { k, m }: Factored<'a>, y: Real<'a>) -> Power<'a> {
    // log(m) = s + s z P(z), where s = f/(1 + f/2) and z = s^2.
    let (f, [high, low]) = (m - 1.0, m.parts(&LN_2));
    let s = f / m.mul_add(0.5, 0.5);
    let (z, remainder) = (s * s, (-s).residual(f * 0.5, f - s));
    let head =
        Wide::sum(k * high, s).nudge(remainder.mul_add(s.mul_add(-0.5, 1.0), k * low)).times(y);
    let (factor, [first, second]) = (y * s * z, m.parts(&LOG_WIDE_FAST));
    let estimate = factor.mul_add(z.mul_add(second, first), head.high);
    let low = (factor * z).mul_add(in_pairs(z, &LOG_WIDE_FAST.without_first()), head.low);
    let Reduced { n, exact, .. } = Reduced::from_wide(Wide { low, ..head }, estimate);
    // The first term is added where most of it cancels, so that the sum is hardly rounded.
    let r = factor.mul_add(first, exact.high) + exact.low;
    let significand = in_pairs(r, &EXP_FAST).mul_add(r, 1.0);
    Power { regular: significand * n.power_of_two(), n, significand, estimate }
}

/// A polynomial by Estrin's scheme, whose depth is the logarithm of its degree.
fn in_pairs<'a>(x: Real<'a>, coefficients: &Coefficients) -> Real<'a> {
    let coefficients = x.by_precision(coefficients.single, coefficients.double);
    let (mut terms, mut power) = (Vec::from_iter(coefficients.iter().map(|it| x.constant(*it))), x);
    while terms.len() > 1 {
        let join =
            |pair: &[Real<'a>]| pair.get(1).map_or(pair[0], |high| high.mul_add(power, pair[0]));
        (terms, power) = (terms.chunks(2).map(join).collect(), power * power);
    }
    terms[0]
}

fn general<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    let irregular = is_irregular(x);
    let Factored { k, m } = Factored::normal(x);
    let [k, m] = irregular.replace([k, m], || {
        let Factored { k, m } = Factored::finite(x);
        [k, m]
    });
    let Power { regular, n, estimate, significand } = if x.is_fast() {
        fast_power(Factored { k, m }, y)
    } else {
        faithful_power(Factored { k, m }, y)
    };
    let result = regular.unless(irregular | is_extreme(estimate), || {
        let size = x.abs();
        // With an infinite factor only the sign of the logarithm counts, and `size - 1` has it.
        let is_finite = size.gt(0.0) & size.lt(f64::INFINITY) & y.abs().lt(f64::INFINITY);
        let power = is_finite.select(estimate, unless_singular(size - 1.0, size) * y);
        let extreme = scale_extreme(significand, n, power);
        let magnitude = is_extreme(power).select(extreme, regular);
        // These make the power zero times infinity or NaN, and C defines them all as 1.
        let one = y.eq(0.0) | x.eq(1.0) | (size.eq(1.0) & y.abs().eq(f64::INFINITY));
        let magnitude = one.select(1.0, magnitude);
        let (whole, half) = (y.trunc().eq(y), y * 0.5);
        let signed = (whole & half.trunc().ne(half)).select(magnitude.copysign(x), magnitude);
        (!whole & x.lt(0.0) & size.lt(f64::INFINITY)).select(f64::NAN, signed)
    });
    // Users expect a square to equal the product, also when the 2 arrives at run time.
    y.eq(2.0).select(x * x, result)
}

/// `x^y` for a multiple of one half.
fn unrolled(x: Real, y: f64) -> Real {
    let (count, has_root) = (y.abs() as u32, y.fract() != 0.0);
    // Unlike the root, a fractional power of -0 or of minus infinity is that of its magnitude.
    let x = if has_root { x.eq(f64::NEG_INFINITY).select(f64::INFINITY, x + 0.0) } else { x };
    if y == 0.0 {
        return x.constant(1.0);
    }
    // These round so few times that they stay within 2 ULP, and overflow only with their result.
    if [-1.0, -0.5, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0].contains(&y) {
        return plain_power(x, y);
    }
    if x.is_fast() && (-3.0..=6.0).contains(&y) {
        // Inverting first keeps the product from overflowing where the result is subnormal.
        return plain_power(if y < 0.0 { 1.0 / x } else { x }, y.abs());
    }
    if x.is_single() {
        return plain_power(x.to_double(), y).to_precision_of(x);
    }
    let root = has_root.then(|| Wide::from(x).sqrt());
    let power = multiply_out(Wide::from(x), count, root, Wide::times_wide).unwrap_or(x.into());
    let result = if y < 0.0 { Wide::from(x.constant(1.0)).over(power) } else { power };
    // Low parts are lost near the ends of the range. NaN needs no help.
    let size = power.high.abs();
    result.round().unless(size.lt(1e-280) | size.gt(1e280), || {
        let inexact = x.ne(0.0) & x.abs().lt(f64::INFINITY);
        let limit = if y < 0.0 { 1.0 / power.high } else { power.high };
        limit.unless(inexact, || x.library(MathFn::Pow, x.constant(y)))
    })
}

fn plain_power(x: Real, y: f64) -> Real {
    let root = (y.fract() != 0.0).then(|| x.sqrt());
    let power = multiply_out(x, y.abs() as u32, root, |a, b| a * b).unwrap_or(x);
    if y < 0.0 { 1.0 / power } else { power }
}

/// `factor base^count` by repeated squaring. `None` stands for 1.
fn multiply_out<T: Copy>(
    base: T,
    count: u32,
    factor: Option<T>,
    times: fn(T, T) -> T,
) -> Option<T> {
    let factor = match count % 2 {
        0 => factor,
        _ => Some(factor.map_or(base, |factor| times(factor, base))),
    };
    if count < 2 { factor } else { multiply_out(times(base, base), count / 2, factor, times) }
}

pub fn rsqrt(x: Real) -> Real {
    1.0 / x.sqrt()
}

pub fn cbrt(x: Real) -> Real {
    let size = x.abs();
    let root = |Factored { k, m }| {
        // The root of 2^(3 n + j) m is 2^n times that of a = 2^j m, where j is -1, 0 or 1.
        let n = Integer::nearest_product(k, 1.0 / 3.0);
        let j = n.real.mul_add(-3.0, k);
        let a = Integer::nearest(j).scale(m);
        let ([even], [odd]) = (x.parts(&CBRT_EVEN), x.parts(&CBRT_ODD));
        // Newton's method for the inverse root needs no division.
        let mut inverse = m.polynomial(&INVERSE_CBRT) * j.mul_add(even, odd).mul_add(j, 1.0);
        if !x.is_single() {
            let miss = (-a * inverse).mul_add(inverse * inverse, 1.0);
            inverse = (inverse * miss).mul_add(miss.mul_add(2.0 / 9.0, 1.0 / 3.0), inverse);
        }
        let coefficient = inverse * inverse;
        let y = a * coefficient;
        n.scale((-y).residual(y * y, a).mul_add(coefficient * (1.0 / 3.0), y))
    };
    let magnitude = root(Factored::normal(size)).unless(is_irregular(size), || {
        size.unless(size.gt(0.0) & size.lt(1.0), || size.library(MathFn::Cbrt, size))
    });
    magnitude.flip(x.sign())
}

pub fn hypot<'a>(x: Real<'a>, y: Real<'a>) -> Real<'a> {
    let squares = |x: Real<'a>, y: Real<'a>| x.mul_add(x, y * y);
    let sum = squares(x, y);
    let least = x.least_normal() * 2f64.powi(x.fraction_bits() as i32);
    let lift = x.by_precision(2f64.powi(90), 2f64.powi(600));
    sum.sqrt().unless(sum.is_outside(least, f64::INFINITY), || {
        let small = sum.lt(1.0);
        let factor = |lift: f64| small.select(x.constant(lift), 1.0 / lift);
        let length = squares(x * factor(lift), y * factor(lift)).sqrt() * factor(1.0 / lift);
        // An infinite side wins over a NaN.
        (x.abs().eq(f64::INFINITY) | y.abs().eq(f64::INFINITY)).select(f64::INFINITY, length)
    })
}
