//! The inverse trigonometric functions. Each is a multiple of `pi/4` plus an odd polynomial of a
//! reduced argument.

use super::coefficients::trigonometric::{ASIN, ATAN, ATAN_OCTANT, ATAN_OCTANT_FAST, QUARTER_PI};
use hotloop_ir::formula::Real;

/// Double precision reduces ratios from here to 1 around `pi/4`. The angle is then above 1/2, so
/// the errors of the reduced ratio are small beside its last place.
const DIAGONAL_FROM: f64 = 0.55;

/// The angle of the point `(x, y)` with `x, y >= 0`, or if `mirror` is negative, of `(-x, y)`. The
/// sum of `x` and `y` must be positive and, unless one of them is infinite, finite.
fn angle<'a>(y: Real<'a>, x: Real<'a>, mirror: Option<Real<'a>>) -> Real<'a> {
    // Between them, these two keep a NaN from either side.
    let (mut near, mut far) = (y.at_most(x), x.at_least(y));
    let steep = y.gt(x);
    let mut eighths = steep.select(2.0, y.constant(0.0));
    let polynomial = if y.is_single() {
        y.by_mode(&ATAN_OCTANT, &ATAN_OCTANT_FAST)
    } else {
        let diagonal = (near * (1.0 / DIAGONAL_FROM)).ge(far);
        (near, far) = (near - diagonal.select(far, 0.0), far + diagonal.select(near, 0.0));
        eighths = diagonal.select(1.0, eighths);
        &ATAN
    };
    let mut t = (near / far).flip(steep.select(-0.0, y.constant(0.0)).bits());
    if let Some(mirror) = mirror {
        eighths = mirror.bits().is_negative().select(4.0 - eighths, eighths);
        t = t.flip(mirror.sign());
    }
    let z = t * t;
    let [high, low] = t.parts(&QUARTER_PI);
    let rest = if t.is_fast() {
        (t * z).mul_add(z.polynomial(polynomial), t)
    } else {
        t + (t * z).mul_add(z.polynomial(polynomial), eighths * low)
    };
    eighths.mul_add(high, rest)
}

pub fn atan(x: Real) -> Real {
    angle(x.abs(), x.constant(1.0), None).flip(x.sign())
}

pub fn atan2<'a>(y: Real<'a>, x: Real<'a>) -> Real<'a> {
    let (rise, run) = (y.abs(), x.abs());
    let sum = rise + run;
    let [rise, run] = sum.is_outside(x.least_normal(), f64::INFINITY).replace([rise, run], || {
        // Moves the point along its ray, or from the origin along the axis, to where it is safe.
        let infinite = rise.eq(f64::INFINITY) & run.eq(f64::INFINITY);
        let factor = sum.lt(1.0).select(1.0, x.constant(0.5));
        [infinite.select(1.0, rise * factor), (infinite | sum.eq(0.0)).select(1.0, run * factor)]
    });
    angle(rise, run, Some(x)).flip(y.sign())
}

/// `eighths pi/4 + asin(t)` if `z` is `t^2`, and `eighths pi/4 + 2 asin(t/2)` if it is `t^2/4`.
fn arc<'a>(eighths: Real<'a>, t: Real<'a>, z: Real<'a>) -> Real<'a> {
    let [high, low] = t.parts(&QUARTER_PI);
    let (head, coefficient) = (eighths.mul_add(high, t), z.polynomial(&ASIN));
    if t.is_fast() {
        return (t * z).mul_add(coefficient, head);
    }
    let low = match t.is_single() {
        true => eighths * low,
        false => eighths.mul_add(low, eighths.mul_add(high, -head) + t),
    };
    head + (t * z).mul_add(coefficient, low)
}

/// The chord `t` and the `z` of [`arc`] for which `acos(size) = 2 asin(t/2)`.
fn chord(size: Real) -> (Real, Real) {
    (size.mul_add(-2.0, 2.0).sqrt(), size.mul_add(-0.5, 0.5))
}

pub fn asin(x: Real) -> Real {
    let size = x.abs();
    let (outer, (t, z)) = (size.gt(0.5), chord(size));
    let eighths = outer.select(2.0, x.constant(0.0));
    arc(eighths, outer.select(-t, size), z.at_most(x * x)).flip(x.sign())
}

pub fn acos(x: Real) -> Real {
    let size = x.abs();
    let (outer, (t, z)) = (size.gt(0.5), chord(size));
    let eighths = outer.select(x.lt(0.0).select(4.0, x.constant(0.0)), 2.0);
    arc(eighths, outer.select(t.flip(x.sign()), -x), z.at_most(x * x))
}
