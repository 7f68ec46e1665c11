//! Complex arithmetic on pairs of IR values, with the real part first.
//!
//! Each language stands in for another system, and keeps that system's results:
//!
//! | | Functions | Cython | Snippets |
//! |---|---|---|---|
//! | `a / b` | [`ComplexDivision::Direct`] | [`ComplexDivision::Direct`] | [`ComplexDivision::ByReciprocal`] |
//! | `a ** n` | [`integer_power`](super::integer_power) | [`integer_power`](super::integer_power) | [`complex_power`](super::complex_power) |
//! | `a ** b`, `exp`, `log` and the rest | [`Elementary`](super::Elementary), in double precision | The C library | [`Elementary`](super::Elementary) |

use hotloop_ir::{Builder, Scalar, UnaryOp, Value};

/// The textbook product. Unlike C's, it does not recover an infinity from two NaN parts.
pub(super) fn product(builder: &mut Builder, x: [Value; 2], y: [Value; 2]) -> [Value; 2] {
    let [rr, ii, ri, ir] = [(0, 0), (1, 1), (0, 1), (1, 0)].map(|(a, b)| builder.mul(x[a], y[b]));
    [builder.sub(rr, ii), builder.add(ri, ir)]
}

/// How a complex quotient is rounded. Both ways use Smith's method, which divides through by the
/// divisor's larger part so that nothing overflows early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComplexDivision {
    /// Divides each part by the denominator, as CPython does.
    Direct,
    /// Multiplies each part by the reciprocal of the denominator, as NumPy does.
    ByReciprocal,
}

impl ComplexDivision {
    /// `x / y`, where all four parts are floats of one type. A zero divisor gives infinity or NaN.
    pub fn apply(self, builder: &mut Builder, x: [Value; 2], y: [Value; 2]) -> [Value; 2] {
        let sizes = y.map(|part| builder.unary(UnaryOp::Abs, part));
        let is_wide = builder.ge(sizes[0], sizes[1]);
        let [[large, small], [first, second]] =
            [y, x].map(|[a, b]| [builder.select(is_wide, a, b), builder.select(is_wide, b, a)]);
        // If `large` is zero, the divisor's real part is zero or NaN, and serves as the ratio.
        let (is_nonzero, ratio) = (builder.convert(large, Scalar::Bool), builder.div(small, large));
        let ratio = builder.select(is_nonzero, ratio, sizes[0]);
        let [scaled_small, scaled_first, scaled_second] =
            [small, first, second].map(|value| builder.mul(value, ratio));
        let denominator = builder.add(large, scaled_small);
        let real = builder.add(first, scaled_second);
        let (wide, tall) = (builder.sub(second, scaled_first), builder.sub(scaled_first, second));
        let numerator = [real, builder.select(is_wide, wide, tall)];
        match self {
            Self::Direct => numerator.map(|part| builder.div(part, denominator)),
            Self::ByReciprocal => {
                // NumPy treats any zero divisor as a real, positive zero.
                let [zero, one] = [0.0, 1.0].map(|it| builder.float(builder.type_of(large), it));
                let is_zero = builder.eq(denominator, zero);
                let denominator = builder.select(is_zero, zero, denominator);
                let scale = builder.div(one, denominator);
                [0, 1].map(|part| {
                    let part = builder.select(is_zero, x[part], numerator[part]);
                    builder.mul(part, scale)
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ComplexDivision::{ByReciprocal, Direct};
    use super::*;

    fn divide(method: ComplexDivision, x: [f64; 2], y: [f64; 2]) -> [f64; 2] {
        let builder = &mut Builder::new("divide");
        let [x, y] = [x, y].map(|parts| parts.map(|part| builder.float(Scalar::F64, part)));
        method.apply(builder, x, y).map(|part| f64::from_bits(builder.constant_of(part).unwrap()))
    }

    /// The first result is CPython's, and the second NumPy's.
    #[test]
    fn the_two_divisions_round_differently() {
        assert_eq!(divide(Direct, [3.0, 0.0], [10.0, 0.0]), [0.3, 0.0]);
        assert_eq!(divide(ByReciprocal, [3.0, 0.0], [10.0, 0.0]), [0.30000000000000004, 0.0]);
    }

    #[test]
    fn division_handles_extreme_divisors() {
        let huge = 2f64.powi(1000);
        for method in [Direct, ByReciprocal] {
            assert_eq!(divide(method, [huge, 3.0 * huge], [huge, huge]), [2.0, 1.0]);
            assert_eq!(divide(method, [huge, 3.0 * huge], [0.0, huge]), [3.0, -1.0]);
            assert_eq!(divide(method, [1.0, -1.0], [0.0; 2]), [f64::INFINITY, f64::NEG_INFINITY]);
            assert!(divide(method, [1.0, 1.0], [f64::NAN, 0.0]).iter().all(|part| part.is_nan()));
        }
    }
}
