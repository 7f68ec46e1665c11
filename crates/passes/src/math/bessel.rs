//! The modified Bessel functions: a series near zero, and beyond it `e^x/sqrt(x)` times a
//! polynomial in `1/x`.

use super::coefficients::Coefficients;
use super::coefficients::bessel::{I0_FAR, I0_MIDDLE, I0_SERIES, I1_FAR, I1_MIDDLE, I1_SERIES};
use super::exponential::{Reduced, scale};
use hotloop_ir::formula::Real;

/// The function for `size >= 2`.
fn growing<'a>(size: Real<'a>, middle: &Coefficients, far: &Coefficients) -> Real<'a> {
    let u = 1.0 / size;
    let scaled = (u - 0.0625).polynomial(far);
    let factor = scaled.unless(size.lt(8.0), || (u - 0.3125).polynomial(middle)) / size.sqrt();
    let reduced = Reduced::new(size);
    scale(factor.mul_add(reduced.excess(), factor), reduced.n, size)
}

pub fn i0(x: Real) -> Real {
    let (size, z) = (x.abs(), x * x);
    let series = z.polynomial(&I0_SERIES).mul_add(z, 1.0);
    series.unless(size.gt(2.0), || growing(size, &I0_MIDDLE, &I0_FAR))
}

pub fn i1(x: Real) -> Real {
    let (size, z, half) = (x.abs(), x * x, x * 0.5);
    let series = (half * z).mul_add(z.polynomial(&I1_SERIES), half);
    series.unless(size.gt(2.0), || growing(size, &I1_MIDDLE, &I1_FAR).flip(x.sign()))
}
