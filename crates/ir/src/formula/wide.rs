//! Numbers carried as the sum of two floats, for the steps whose rounding error would show.

use super::{Mask, Operand, Real};

/// The unevaluated sum `high + low`, where `low` is much the smaller.
#[derive(Clone, Copy)]
pub struct Wide<'a> {
    pub high: Real<'a>,
    pub low: Real<'a>,
}

impl<'a> Real<'a> {
    /// The upper half of the significand and the rest, whose products with other halves are exact.
    pub fn halves(self) -> (Self, Self) {
        let high = (self.bits() & (u64::MAX << self.by_precision(12, 27))).real();
        (high, self - high)
    }

    /// `self * factor + addend` without rounding the product, for an addend that cancels most of
    /// it. Where there is no FMA this takes about a dozen operations.
    pub fn residual(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Self {
        if self.has_fma() {
            return self.mul_add(factor, addend);
        }
        let product = Wide::product(self, factor);
        (product.high + addend) + product.low
    }
}

impl<'a> Wide<'a> {
    /// Exact if `large` has no bit below the last place of `small`, as when it is the larger.
    pub fn sum(large: Real<'a>, small: Real<'a>) -> Self {
        let high = large + small;
        Self { high, low: (large - high) + small }
    }

    /// Exact, whichever is the larger.
    pub fn unordered_sum(a: Real<'a>, b: Real<'a>) -> Self {
        let high = a + b;
        let share = high - a;
        Self { high, low: (a - (high - share)) + (b - share) }
    }

    pub fn product(a: Real<'a>, b: impl Operand<'a>) -> Self {
        let b = b.beside(a);
        let high = a * b;
        if a.has_fma() {
            return Self { high, low: a.mul_add(b, -high) };
        }
        let ((a1, a0), (b1, b0)) = (a.halves(), b.halves());
        Self { high, low: (a1 * b1 - high) + a1 * b0 + a0 * b1 + a0 * b0 }
    }

    /// `a * b + addend`, where the addend is zero or outweighs the product.
    pub fn mul_add(a: Real<'a>, b: impl Operand<'a>, addend: impl Operand<'a>) -> Self {
        let addend = addend.beside(a);
        let high = a.mul_add(b, addend);
        Self { high, low: a.residual(b, addend - high) }
    }

    pub fn select(condition: Mask<'a>, then: Self, otherwise: Self) -> Self {
        Self {
            high: condition.select(then.high, otherwise.high),
            low: condition.select(then.low, otherwise.low),
        }
    }

    pub fn round(self) -> Real<'a> {
        self.high + self.low
    }

    /// The same number with `low` below the last place of `high`.
    pub fn normalise(self) -> Self {
        Self::sum(self.high, self.low)
    }

    /// Adds something as small as `low`.
    pub fn nudge(self, small: impl Operand<'a>) -> Self {
        Self { low: self.low + small, ..self }
    }

    pub fn times(self, factor: Real<'a>) -> Self {
        let product = Self::product(self.high, factor);
        Self { low: self.low.mul_add(factor, product.low), ..product }
    }

    pub fn times_wide(self, factor: Self) -> Self {
        let product = self.times(factor.high);
        Self { low: self.high.mul_add(factor.low, product.low), ..product }
    }

    /// The quotient by a normalised divisor, with one division.
    pub fn over(self, divisor: Self) -> Self {
        let inverse = 1.0 / divisor.high;
        let high = self.high * inverse;
        let remainder = (-high).residual(divisor.high, self.high) + self.low;
        Self { high, low: (-high).mul_add(divisor.low, remainder) * inverse }
    }

    /// The square root of a normalised number.
    pub fn sqrt(self) -> Self {
        let high = self.high.sqrt();
        let remainder = (-high).residual(high, self.high) + self.low;
        Self { high, low: remainder / (high + high).at_least(high.least_normal()) }
    }
}

impl<'a> From<Real<'a>> for Wide<'a> {
    /// Adding a negative zero changes nothing, so the simplifier may drop it.
    fn from(high: Real<'a>) -> Self {
        Self { high, low: high.constant(-0.0) }
    }
}
