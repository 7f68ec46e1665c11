//! The gamma function and its logarithm: Stirling's formula with a fitted correction, in two
//! floats, and the reflection formula for negative arguments.

use super::coefficients::Coefficients;
use super::coefficients::gamma::{
    GAMMA_INVERSE, HALF_LOG_2_OVER_PI, HALF_LOG_TAU, LGAMMA, LGAMMA_BELOW, STIRLING, STIRLING_BELOW,
};
use super::exponential::{Reduced, scale_extreme};
use super::logarithm::{Factored, log};
use super::trigonometric::sinpi;
use hotloop_ir::formula::{Real, Wide};

/// For `size = |x| >= 1/2`: `log(gamma(x))` if `x` is positive, and otherwise
/// `log(size gamma(size)/pi)`, which is `-log|gamma(x) sinpi(x)|`.
fn stirling<'a>(x: Real<'a>, size: Real<'a>) -> Wide<'a> {
    let negative = x.lt(0.0);
    let wide = |constant: &Coefficients| {
        let [high, low] = x.parts(constant).map(|part| x.constant(part));
        Wide { high, low }
    };
    let constant = Wide::select(negative, wide(&HALF_LOG_2_OVER_PI), wide(&HALF_LOG_TAU));
    let log = Factored::normal(size).wide_log().normalise();
    // (size +- 1/2)(log(size) - 1) overflows only with the result.
    let half = negative.select(x.constant(0.5), -0.5);
    let log_less_one = Wide::unordered_sum(log.high, x.constant(-1.0)).nudge(log.low);
    let product = log_less_one.times_wide(Wide::sum(size, half));
    let u = 1.0 / size;
    let correction = (u * u).mul_add(u.rational(&STIRLING, &STIRLING_BELOW), 1.0 / 12.0) * u;
    let offset = Wide::sum(constant.high + half, correction).nudge(constant.low);
    Wide::unordered_sum(product.high, offset.high).nudge(product.low + offset.low)
}

/// `1/gamma(x)` for `|x| <= 1/2` is `x` times one plus this.
fn inverse_excess(x: Real) -> Real {
    x * x.polynomial(&GAMMA_INVERSE)
}

pub fn tgamma(x: Real) -> Real {
    let (size, negative) = (x.abs(), x.lt(0.0));
    // Beyond this the result overflows, or underflows whatever the sine is.
    let log = stirling(x, size.at_most(256.0));
    let power = Wide { high: log.high.flip(x.sign()), low: log.low.flip(x.sign()) };
    let reduced = Reduced::from_wide(power, power.high);
    let significand = reduced.faithful_exp();
    let significand = significand.unless(negative, || significand / sinpi(x).abs());
    // The sine can raise the significand by the precision, so the scaling must leave room.
    let extreme = power.high.abs().gt(x.by_precision(50.0, 400.0));
    let magnitude = reduced
        .n
        .scale(significand)
        .unless(extreme, || scale_extreme(significand, reduced.n, power.high));
    let whole = x.rint().eq(x);
    // A factorial is a whole number, so rounding to one removes the error while it is below 1/2.
    let positive = whole.select(magnitude.rint(), magnitude);
    let regular = positive.unless(!x.ge(0.0), || {
        let half = size * 0.5;
        let signed = (half - half.trunc()).lt(0.5).select(-magnitude, magnitude);
        (whole | x.is_nan()).select(f64::NAN, signed)
    });
    regular.unless(size.lt(0.5), || 1.0 / x.mul_add(inverse_excess(x), x).copysign(x))
}

pub fn lgamma(x: Real) -> Real {
    let size = x.abs();
    let wide = stirling(x, size);
    let large = wide.high.lt(f64::INFINITY).select(wide.round(), size + f64::INFINITY);
    // The factors give the zeros at 1 and 2, where Stirling's formula cancels.
    let positive = large.unless(size.lt(3.0), || {
        let (roots, shift) = ((x - 1.0) * (x - 2.0), (x - 0.5).rational(&LGAMMA, &LGAMMA_BELOW));
        roots.mul_add(shift, roots * 0.5) + 0.0
    });
    positive.unless(x.lt(0.5), || {
        let small = size.lt(0.5);
        let factor = small.select(x.mul_add(inverse_excess(x), x), sinpi(x));
        let result = -log(factor.abs()) - small.select(0.0, large);
        x.rint().eq(x).select(f64::INFINITY, result)
    })
}
