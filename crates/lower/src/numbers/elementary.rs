//! The elementary functions of complex numbers, in the precision of their argument.
//!
//! Branch cuts, signed zeros, infinities and NaN follow Annex G of the C standard, as NumPy's do.
//! The inverse functions use the formulas of Kahan's "Branch Cuts for Complex Elementary Functions".

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, LOG10_E};

use hotloop_ir::formula::{Emitter, Mask, Options, Real};
use hotloop_ir::{Builder, MathFn as F, Value};

use super::ComplexDivision;

/// The real and the imaginary part.
type Complex<'a> = [Real<'a>; 2];

/// A function of one complex number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Elementary(usize);

type Formula = fn(Complex) -> Complex;

/// Each function, under its name in C.
const FORMULAS: [(&str, Formula); 20] = [
    ("sqrt", sqrt),
    ("exp", exp),
    ("exp2", exp2),
    ("expm1", expm1),
    ("log", log),
    ("log2", |z| log(z).map(|part| part * LOG2_E)),
    ("log10", |z| log(z).map(|part| part * LOG10_E)),
    ("log1p", log1p),
    ("sinh", sinh),
    ("cosh", cosh),
    ("tanh", tanh),
    ("sin", |z| over_i(sinh(times_i(z)))),
    ("cos", |z| cosh(times_i(z))),
    ("tan", |z| over_i(tanh(times_i(z)))),
    ("asin", asin),
    ("acos", acos),
    ("atan", |z| swapped(atanh(swapped(z)))),
    ("asinh", |z| swapped(asin(swapped(z)))),
    ("acosh", acosh),
    ("atanh", atanh),
];

impl Elementary {
    pub fn named(name: &str) -> Option<Self> {
        FORMULAS.iter().position(|row| row.0 == name).map(Self)
    }

    pub fn apply(self, builder: &mut Builder, z: [Value; 2]) -> [Value; 2] {
        let emitter = Emitter::new(builder, EXACT_FMA);
        FORMULAS[self.0].1(z.map(|part| emitter.real(part))).map(Real::value)
    }
}

impl std::fmt::Debug for Elementary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(FORMULAS[self.0].0)
    }
}

/// The formulas need their few fused operations to round once, on any CPU.
const EXACT_FMA: Options = Options { fma: true, fast: false };

/// `base ** exponent`. A small whole exponent is applied by multiplying, so that (-1)² is exactly 1.
pub fn complex_power(
    builder: &mut Builder,
    division: ComplexDivision,
    [base, exponent]: [[Value; 2]; 2],
) -> [Value; 2] {
    let emitter = Emitter::new(builder, EXACT_FMA);
    let [z, w] = [base, exponent].map(|parts| parts.map(|part| emitter.real(part)));
    let [zero, one, nan] = [0.0, 1.0, f64::NAN].map(|number| z[0].constant(number));
    let is_whole = w[1].eq(0.0) & w[0].abs().lt(100.0) & w[0].eq(w[0].trunc());
    let by_squaring = || {
        let power = whole_power(z, w[0].abs());
        let operands = [[one, zero], power].map(|parts| parts.map(Real::value));
        let inverse = || {
            let parts = emitter.with(|builder| division.apply(builder, operands[0], operands[1]));
            parts.map(|part| emitter.real(part))
        };
        w[0].lt(0.0).choose(inverse, || power)
    };
    let power = is_whole.choose(by_squaring, || exp(product(w, log(z))));
    let of_zero = w[0].gt(0.0).select(zero, nan);
    let power = select(is_zero(z), [of_zero; 2], power);
    select(is_zero(w), [one, zero], power).map(Real::value)
}

/// For an exponent from 1 to 127. It never multiplies by 1, which would turn an infinity into NaN.
fn whole_power<'a>(mut square: Complex<'a>, exponent: Real<'a>) -> Complex<'a> {
    let (mut power, mut rest, mut has_begun) = (square, exponent, exponent.lt(0.0));
    for _ in 0..7 {
        let half = (rest * 0.5).trunc();
        let is_odd = rest.ne(half + half);
        power = select(is_odd, select(has_begun, product(power, square), square), power);
        (square, rest, has_begun) = (product(square, square), half, has_begun | is_odd);
    }
    power
}

fn select<'a>(condition: Mask<'a>, a: Complex<'a>, b: Complex<'a>) -> Complex<'a> {
    [0, 1].map(|part| condition.select(a[part], b[part]))
}

fn is_zero([x, y]: Complex) -> Mask {
    x.eq(0.0) & y.eq(0.0)
}

fn product<'a>([a, b]: Complex<'a>, [c, d]: Complex<'a>) -> Complex<'a> {
    [a * c - b * d, a * d + b * c]
}

fn times_i([x, y]: Complex) -> Complex {
    [-y, x]
}

fn over_i([x, y]: Complex) -> Complex {
    [y, -x]
}

fn swapped([x, y]: Complex) -> Complex {
    [y, x]
}

fn polar<'a>(length: Real<'a>, angle: Real<'a>) -> Complex<'a> {
    [length * angle.of(F::Cos), length * angle.of(F::Sin)]
}

fn larger_size([x, y]: Complex) -> Real {
    x.abs().with(F::Fmax, y.abs())
}

/// One of three numbers, as `size` is huge, tiny or neither.
fn by_size(size: Real, [huge, tiny, usual]: [f64; 3]) -> Real {
    let rest = size.lt(2f64.powi(-100)).select(tiny, size.constant(usual));
    size.gt(2f64.powi(100)).select(huge, rest)
}

fn sqrt([x, y]: Complex) -> Complex {
    // Powers of four move the parts away from overflow and from subnormals at no cost in accuracy.
    let size = larger_size([x, y]);
    let scale = by_size(size, [2f64.powi(-4), 2f64.powi(100), 1.0]);
    let root = (((x * scale).abs() + (x * scale).with(F::Hypot, y * scale)) / 2.0).sqrt();
    let large = root * by_size(size, [4.0, 2f64.powi(-50), 1.0]);
    let small = large.eq(0.0).select(0.0, y.abs() / (2.0 * large));
    let [large, small] = [large, small].map(|part| y.is_infinite().select(f64::INFINITY, part));
    select(x.lt(0.0), [small, large.copysign(y)], [large, small.copysign(y)])
}

/// `factors * exp(x) * scale`, which may be finite when `exp(x)` is not.
fn scaled_exp<'a>(x: Real<'a>, factors: Complex<'a>, scale: f64) -> Complex<'a> {
    let is_large = x.gt(x.by_precision(88.0, 709.0));
    let power = is_large.select(x / 4.0, x).of(F::Exp);
    factors.map(|factor| {
        let part = power * scale * factor;
        factor.eq(0.0).select(factor, is_large.select(part * power * power * power, part))
    })
}

fn exp([x, y]: Complex) -> Complex {
    let without_angle = [x.lt(0.0).select(0.0, x), x.lt(0.0).select(0.0, x.constant(f64::NAN))];
    let usual = scaled_exp(x, [y.of(F::Cos), y.of(F::Sin)], 1.0);
    select(x.is_infinite() & !y.is_finite(), without_angle, usual)
}

fn exp2([x, y]: Complex) -> Complex {
    let finite = || {
        // What rounding takes from the angle is made up for by a second turn.
        let angle = y * LN_2;
        let ln_2_rest = y.by_precision(LN_2 - f64::from(LN_2 as f32), 2.319_046_813_846_299_6e-17);
        let rest = y.mul_add(ln_2_rest, y.mul_add(LN_2, -angle));
        let x = x.at_least(-4000.0).at_most(4000.0);
        let whole = x.rint();
        let turned = product(polar((x - whole).of(F::Exp2), angle), polar(x.constant(1.0), rest));
        let [real, imaginary] = turned.map(|part| part.with(F::Ldexp, whole));
        [real, y.eq(0.0).select(y, imaginary)]
    };
    (x.is_finite() & y.is_finite()).choose(finite, || exp([x * LN_2, y * LN_2]))
}

fn expm1([x, y]: Complex) -> Complex {
    let large = || {
        let [real, imaginary] = exp([x, y]);
        [real - 1.0, imaginary]
    };
    x.gt(40.0).choose(large, || {
        let sine = (y / 2.0).of(F::Sin);
        [x.of(F::Expm1) * y.of(F::Cos) - 2.0 * sine * sine, x.of(F::Exp) * y.of(F::Sin)]
    })
}

fn log_of_length([x, y]: Complex) -> Real {
    let (large, small) = (larger_size([x, y]), x.abs().with(F::Fmin, y.abs()));
    let scale = by_size(large, [2f64.powi(-4), 2f64.powi(100), 1.0]);
    let length = (x * scale).with(F::Hypot, y * scale);
    // Near the unit circle the logarithm is small, and the length has lost the digits that count.
    let [logarithm] = (length.gt(0.71) & length.lt(1.73) & scale.eq(1.0)).choose(
        || [small.mul_add(small, (large - 1.0) * (large + 1.0)).of(F::Log1p) / 2.0],
        || [length.of(F::Log) + by_size(large, [4.0 * LN_2, -100.0 * LN_2, 0.0])],
    );
    logarithm
}

fn log([x, y]: Complex) -> Complex {
    [log_of_length([x, y]), y.with(F::Atan2, x)]
}

fn log1p([x, y]: Complex) -> Complex {
    let [real] = (x.abs().lt(0.25) & y.abs().lt(0.25))
        .choose(|| [(x * (x + 2.0) + y * y).of(F::Log1p) / 2.0], || [log_of_length([x + 1.0, y])]);
    [real, y.with(F::Atan2, x + 1.0)]
}

fn sign(x: Real) -> Real {
    x.constant(1.0).copysign(x)
}

fn sinh([x, y]: Complex) -> Complex {
    let (cosine, sine) = (y.of(F::Cos), y.of(F::Sin));
    let usual = x.abs().gt(20.0).choose(
        || scaled_exp(x.abs(), [sign(x) * cosine, sine], 0.5),
        || [x.of(F::Sinh) * cosine, sine.eq(0.0).select(sine, x.of(F::Cosh) * sine)],
    );
    select(!y.is_finite() & (x.eq(0.0) | x.is_infinite()), [x, x.constant(f64::NAN)], usual)
}

fn cosh([x, y]: Complex) -> Complex {
    let (cosine, sine) = (y.of(F::Cos), y.of(F::Sin));
    let keeps_zero = x.is_nan() & sine.eq(0.0);
    let usual = x.abs().gt(20.0).choose(
        || scaled_exp(x.abs(), [cosine, sign(x) * sine], 0.5),
        || [x.of(F::Cosh) * cosine, keeps_zero.select(sine, x.of(F::Sinh) * sine)],
    );
    let (size, nan) = (x.abs(), x.constant(f64::NAN));
    let without_angle = select(x.eq(0.0), [nan, size], [size, nan]);
    select(!y.is_finite() & (x.eq(0.0) | x.is_infinite()), without_angle, usual)
}

fn tanh([x, y]: Complex) -> Complex {
    let far = || {
        let fade = (-x.abs()).of(F::Exp);
        [sign(x), 4.0 * y.of(F::Sin) * y.of(F::Cos) * fade * fade]
    };
    let usual = (x.abs().gt(20.0) & y.is_finite()).choose(far, || {
        let (t, s) = (y.of(F::Tan), x.of(F::Sinh));
        let beta = 1.0 + t * t;
        let scale = 1.0 + beta * s * s;
        let real = beta * (1.0 + s * s).sqrt() * s / scale;
        [x.eq(0.0).select(x, real), y.eq(0.0).select(y, t / scale)]
    });
    select(x.is_infinite() & !y.is_finite(), [sign(x), x.constant(0.0)], usual)
}

/// Whether 1 is lost beside `z`, so that the inverse cosine is -i log(2z), and products of parts
/// could overflow.
fn is_far(z: Complex) -> Mask {
    larger_size(z).gt(2f64.powi(40))
}

fn asin([x, y]: Complex) -> Complex {
    let far = || [x.with(F::Atan2, y.abs()), log_of_length([x, y]) + LN_2];
    let [real, imaginary] = is_far([x, y]).choose(far, || {
        let ([a, b], [c, d]) = (sqrt([1.0 - x, -y]), sqrt([1.0 + x, y]));
        [x.eq(0.0).select(x, x.with(F::Atan2, a * c - b * d)), (a * d - b * c).of(F::Asinh)]
    });
    [real, imaginary.copysign(y)]
}

fn acos([x, y]: Complex) -> Complex {
    let far = || [y.abs().with(F::Atan2, x), log_of_length([x, y]) + LN_2];
    let [real, imaginary] = is_far([x, y]).choose(far, || {
        let ([a, b], [c, d]) = (sqrt([1.0 - x, -y]), sqrt([1.0 + x, y]));
        [x.eq(0.0).select(FRAC_PI_2, 2.0 * a.with(F::Atan2, c)), (c * b - d * a).of(F::Asinh)]
    });
    [real, imaginary.copysign(-y)]
}

fn acosh(z: Complex) -> Complex {
    let [real, imaginary] = acos(z);
    [imaginary.abs(), real.copysign(z[1])]
}

fn atanh([signed, y]: Complex) -> Complex {
    let x = signed.abs();
    // Far out the function is 1/z, and a quarter turn.
    let far = || {
        let length = (x / 2.0).with(F::Hypot, y / 2.0);
        let [real, turn] =
            [x, y].map(|part| length.is_infinite().select(0.0, part / 4.0 / length / length));
        let imaginary = y.is_nan().select(y, y.constant(FRAC_PI_2).copysign(y) - turn);
        [real, (x.is_nan() & !y.is_infinite()).select(x, imaginary)]
    };
    let [real, imaginary] = is_far([x, y]).choose(far, || {
        // At the pole, the square of a tiny y would vanish.
        let [real] = (x.eq(1.0) & y.abs().lt(2f64.powi(-40))).choose(
            || [(LN_2 - y.abs().of(F::Log)) / 2.0],
            || [(4.0 * x / ((1.0 - x) * (1.0 - x) + y * y)).of(F::Log1p) / 4.0],
        );
        let angle = (2.0 * y).with(F::Atan2, (1.0 - x) * (1.0 + x) - y * y) / 2.0;
        [x.eq(0.0).select(x, real), (x.eq(1.0) & y.eq(0.0)).select(y, angle)]
    });
    [real.copysign(signed), imaginary]
}
