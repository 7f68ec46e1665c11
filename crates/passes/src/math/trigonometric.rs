//! Sine, cosine and tangent, of radians and of half turns.
//!
//! Where a few ULP will do, the argument is reduced by multiples of `pi`, and one polynomial serves
//! both sine and cosine. Otherwise it is reduced by multiples of `pi/2` into two floats, and the
//! quadrant picks between two polynomials. Huge arguments go to the library.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI};

use hotloop_ir::MathFn;

use super::coefficients::trigonometric::{COS, COT, PI, SIN, SIN_HALF_TURN};
use hotloop_ir::formula::{Bits, Integer, Real, Wide};

/// `regular`, unless three parts of `pi` are too few to reduce `x`.
fn unless_huge<'a>(regular: Real<'a>, function: MathFn, x: Real<'a>) -> Real<'a> {
    let huge = x.abs().gt(x.by_precision(2f64.powi(17), 2f64.powi(30)));
    regular.unless(huge, || x.library(function, x))
}

/// `x - n pi unit`. Needs FMA.
fn subtract_turns<'a>(x: Real<'a>, n: Real<'a>, unit: f64) -> Real<'a> {
    x.parts::<3>(&PI).into_iter().fold(x, |rest, part| n.mul_add(-part * unit, rest))
}

/// `sin(r)` for `|r| <= pi/2`. The cubic term is rounded only once, together with the rest, which
/// keeps single precision within 2 ULP and never above 1.
fn half_turn_sine(r: Real) -> Real {
    let z = r * r;
    let [cubic] = r.parts(&SIN_HALF_TURN);
    let rest = z * z * z.polynomial(&SIN_HALF_TURN.without_first());
    r.mul_add(z.mul_add(cubic, rest), r)
}

fn is_rough(x: Real) -> bool {
    x.is_relaxed() && x.has_fma()
}

/// An angle as `quadrant pi/2 + r`, with `|r| <= pi/4`.
#[derive(Clone, Copy)]
struct Angle<'a> {
    quadrant: Bits<'a>,
    r: Wide<'a>,
}

impl<'a> Angle<'a> {
    fn from_radians(x: Real<'a>) -> Self {
        let [first, second, third] = x.parts(&PI).map(|part| part * -0.5);
        let n = Integer::nearest_product(x, FRAC_2_PI);
        let head = n.real.residual(first, x);
        let step = Wide::product(n.real, second);
        let r = Wide::sum(head, step.high).nudge(n.real.mul_add(third, step.low));
        Self { quadrant: n.low_bits, r }
    }

    fn from_half_turns(x: Real<'a>) -> Self {
        // Dropping whole turns first is exact, and makes infinity NaN.
        let x = (x * 0.5).rint().mul_add(-2.0, x);
        let n = Integer::nearest_product(x, 2.0);
        let [high, low] = x.parts(&PI).map(|part| x.constant(part));
        Self { quadrant: n.low_bits, r: Wide { high, low }.times(n.real.mul_add(-0.5, x)) }
    }

    fn sin(self) -> Real<'a> {
        let Wide { high: r, low } = self.r;
        let z = r * r;
        let sine = r + (r * z).mul_add(z.polynomial(&SIN), low);
        let cosine = z.polynomial(&COS).mul_add(z, -0.5).mul_add(z, -(r * low)) + 1.0;
        let odd = self.quadrant.raise(0).is_negative();
        odd.select(cosine, sine).flip(self.quadrant.raise(1).real().sign())
    }

    fn cos(self) -> Real<'a> {
        Self { quadrant: self.quadrant + 1, ..self }.sin()
    }
}

pub fn sin(x: Real) -> Real {
    let regular = if is_rough(x) {
        // Every part of `pi` is positive, which carries a negative zero through.
        let n = Integer::nearest_product(x, FRAC_1_PI);
        half_turn_sine(subtract_turns(x, n.real, 1.0)).flip(n.low_bits.raise(0))
    } else {
        Angle::from_radians(x.abs()).sin().flip(x.sign())
    };
    unless_huge(regular, MathFn::Sin, x)
}

pub fn cos(x: Real) -> Real {
    let size = x.abs();
    let regular = if is_rough(x) {
        // cos(x) = (-1)^n sin(x - (n - 1/2) pi).
        let n = Integer::nearest(size.mul_add(FRAC_1_PI, 0.5));
        half_turn_sine(subtract_turns(size, n.real - 0.5, 1.0)).flip(n.low_bits.raise(0))
    } else {
        Angle::from_radians(size).cos()
    };
    unless_huge(regular, MathFn::Cos, x)
}

/// With `c = r cot(r)`, the tangent is `r/c` in even quadrants and `-c/r` in odd ones.
pub fn tan(x: Real) -> Real {
    let size = x.abs();
    let (quotient, quadrant) = if is_rough(x) {
        let n = Integer::nearest_product(size, FRAC_2_PI);
        let r = subtract_turns(size, n.real, 0.5);
        let z = r * r;
        let c = z.polynomial(&COT).mul_add(z, 1.0);
        let odd = n.low_bits.raise(0).is_negative();
        (odd.select(c, r) / odd.select(r, c), n.low_bits)
    } else {
        let Angle { quadrant, r } = Angle::from_radians(size);
        let r = r.normalise();
        let z = Wide::product(r.high, r.high);
        let coefficient = z.high.polynomial(&COT);
        let c = Wide::mul_add(z.high, coefficient, 1.0);
        let c = c.nudge((r.high + r.high).mul_add(r.low, z.low) * coefficient);
        let odd = quadrant.raise(0).is_negative();
        (Wide::select(odd, c, r).over(Wide::select(odd, r, c)).round(), quadrant)
    };
    unless_huge(quotient.flip(quadrant.raise(0) ^ x.sign()), MathFn::Tan, x)
}

pub fn sinpi(x: Real) -> Real {
    // Adding zero makes every zero positive, so that it takes the sign of `x`.
    (Angle::from_half_turns(x.abs()).sin() + 0.0).flip(x.sign())
}

pub fn cospi(x: Real) -> Real {
    Angle::from_half_turns(x.abs()).cos() + 0.0
}
