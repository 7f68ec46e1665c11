//! Floats of either precision: arithmetic, comparisons, polynomials and branches.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::{BinaryOp, CompareOp, Expr, MathFn, Scalar, UnaryOp, Value};

use super::{Bits, Coefficients, Mask, Node};

/// An `f32` or an `f64` of the function being built.
#[derive(Clone, Copy)]
pub struct Real<'a>(pub(super) Node<'a>);

/// A [`Real`], or a number that takes the precision of the `Real` beside it.
pub trait Operand<'a>: Copy {
    fn beside(self, other: Real<'a>) -> Real<'a>;
}

impl<'a> Operand<'a> for Real<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Real<'a>) -> Real<'a> {
        other.constant(self)
    }
}

macro_rules! arithmetic {
    ($($op:ident $method:ident),*) => {$(
        impl<'a, T: Operand<'a>> $op<T> for Real<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                Self(self.0.binary(BinaryOp::$op, other.beside(self).0))
            }
        }

        impl<'a> $op<Real<'a>> for f64 {
            type Output = Real<'a>;

            fn $method(self, other: Real<'a>) -> Real<'a> {
                other.constant(self).$method(other)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Real<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.unary(UnaryOp::Neg))
    }
}

macro_rules! unary {
    ($($method:ident $op:ident),*) => {$(
        pub fn $method(self) -> Self {
            Self(self.0.unary(UnaryOp::$op))
        }
    )*};
}

macro_rules! comparisons {
    ($($method:ident $op:ident),*) => {$(
        pub fn $method(self, other: impl Operand<'a>) -> Mask<'a> {
            Mask(self.0.compare(CompareOp::$op, other.beside(self).0))
        }
    )*};
}

/// What is known while the formula is written.
impl<'a> Real<'a> {
    pub fn value(self) -> Value {
        self.0.value
    }

    /// The number, if it is a constant.
    pub fn known(self) -> Option<f64> {
        self.0.known().map(|bits| self.0.scalar().to_float(bits))
    }

    pub fn is_single(self) -> bool {
        self.0.scalar() == Scalar::F32
    }

    pub fn has_fma(self) -> bool {
        self.0.emitter.options.fma
    }

    pub fn is_fast(self) -> bool {
        self.0.emitter.options.fast
    }

    /// Whether a few ULP will do. Double precision is otherwise held below 1.5.
    pub fn is_relaxed(self) -> bool {
        self.is_single() || self.is_fast()
    }

    pub fn by_precision<T>(self, single: T, double: T) -> T {
        if self.is_single() { single } else { double }
    }

    pub fn by_mode<T>(self, default: T, fast: T) -> T {
        if self.is_fast() { fast } else { default }
    }

    /// The number of bits below the exponent.
    pub fn fraction_bits(self) -> u32 {
        self.by_precision(23, 52)
    }

    pub fn exponent_bias(self) -> i32 {
        self.by_precision(127, 1023)
    }

    pub fn least_normal(self) -> f64 {
        self.by_precision(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    /// The bits of `number` in this precision.
    pub fn bits_of(self, number: f64) -> u64 {
        self.0.scalar().float_bits(number)
    }

    pub fn constant(self, number: f64) -> Self {
        Self(self.0.emit(self.0.scalar(), Expr::Const(self.bits_of(number))))
    }

    /// The first `N` parts of a constant.
    pub fn parts<const N: usize>(self, constant: &Coefficients) -> [f64; N] {
        let parts = self.by_precision(constant.single, constant.double);
        std::array::from_fn(|index| parts.get(index).copied().unwrap_or(0.0))
    }
}

impl<'a> Real<'a> {
    unary!(abs Abs, sqrt Sqrt, trunc Trunc, rint Rint);
    comparisons!(eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);

    pub fn is_nan(self) -> Mask<'a> {
        self.ne(self)
    }

    pub fn is_infinite(self) -> Mask<'a> {
        self.abs().eq(f64::INFINITY)
    }

    pub fn is_finite(self) -> Mask<'a> {
        self.abs().lt(f64::INFINITY)
    }

    /// A math function of this, which a later pass expands.
    pub fn of(self, function: MathFn) -> Self {
        Self(self.0.derive(|builder| builder.math(function, &[self.value()])))
    }

    /// The same for a function of two arguments.
    pub fn with(self, function: MathFn, second: Self) -> Self {
        Self(self.0.derive(|builder| builder.math(function, &[self.value(), second.value()])))
    }

    /// Whether this is anything but a number in `low..high`, both positive, in one comparison.
    pub fn is_outside(self, low: f64, high: f64) -> Mask<'a> {
        let (low, high) = (self.bits_of(low), self.bits_of(high));
        // Some vector units compare only signed integers, so the range is moved to start
        // at the least of those.
        let sign = self.bits_of(-0.0);
        (self.bits() + (sign - low)).signed_gt(sign + (high - low) - 1)
    }

    /// The lesser of the two. A NaN in `self` is kept.
    pub fn at_most(self, limit: impl Operand<'a>) -> Self {
        let limit = limit.beside(self);
        limit.lt(self).select(limit, self)
    }

    /// The greater of the two. A NaN in `self` is kept.
    pub fn at_least(self, limit: impl Operand<'a>) -> Self {
        let limit = limit.beside(self);
        limit.gt(self).select(limit, self)
    }

    pub fn bits(self) -> Bits<'a> {
        Bits(self.0.bitcast(self.0.scalar().unsigned()))
    }

    /// The sign bit alone.
    pub fn sign(self) -> Bits<'a> {
        self.bits() & self.bits_of(-0.0)
    }

    /// Negates where `sign`, which has no other bit, is set.
    pub fn flip(self, sign: Bits<'a>) -> Self {
        (self.bits() ^ sign).real()
    }

    pub fn copysign(self, sign: Self) -> Self {
        Self(self.0.binary(BinaryOp::CopySign, sign.0))
    }

    /// `self * factor + addend`, rounded once or twice, whichever is quicker.
    pub fn mul_add(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Self {
        let (factor, addend) = (factor.beside(self), addend.beside(self));
        if !self.has_fma() {
            return self * factor + addend;
        }
        Self(self.0.emit(self.0.scalar(), Expr::Fma(self.value(), factor.value(), addend.value())))
    }

    pub fn polynomial(self, coefficients: &Coefficients) -> Self {
        /// Up to here, the processor hides the latency of Horner's rule behind other elements.
        const LONGEST_CHAIN: usize = 5;
        match self.by_precision(coefficients.single, coefficients.double) {
            // The first term is added last, since it decides the rounding error.
            [first, rest @ ..] if !rest.is_empty() => {
                self.in_chains(rest, LONGEST_CHAIN).mul_add(self, *first)
            }
            short => self.in_chains(short, LONGEST_CHAIN),
        }
    }

    /// The ratio of two polynomials. A precision that needs no divisor has just 1 there.
    pub fn rational(self, above: &Coefficients, below: &Coefficients) -> Self {
        let (above, below) = (self.polynomial(above), self.polynomial(below));
        if below.known() == Some(1.0) { above } else { above / below }
    }

    /// Horner's rule, on the even and the odd terms apart while there are many. Each split halves
    /// the latency for one more multiplication, and gains less than the split before it.
    fn in_chains(self, coefficients: &[f64], longest: usize) -> Self {
        if coefficients.len() > longest {
            let square = self * self;
            let [even, odd] = [0, 1].map(|start| {
                let terms: Vec<_> = coefficients[start..].iter().copied().step_by(2).collect();
                square.in_chains(&terms, longest + 2)
            });
            return odd.mul_add(self, even);
        }
        let terms = coefficients.iter().rev().map(|coefficient| self.constant(*coefficient));
        terms.reduce(|sum, term| sum.mul_add(self, term)).unwrap_or_else(|| self.constant(0.0))
    }

    /// `compute()` where `condition` holds, in a branch: see [`Mask::replace`].
    pub fn unless(self, condition: Mask<'a>, compute: impl FnOnce() -> Self) -> Self {
        let [result] = condition.replace([self], || [compute()]);
        result
    }

    pub fn to_double(self) -> Self {
        Self(self.0.convert(Scalar::F64))
    }

    pub fn to_precision_of(self, other: Self) -> Self {
        Self(self.0.convert(other.0.scalar()))
    }

    /// Calls the scalar library, one lane at a time. A function of one argument ignores `second`.
    pub fn library(self, function: MathFn, second: Self) -> Self {
        let call = Expr::Library(function, self.to_double().value(), second.to_double().value());
        Self(self.0.emit(Scalar::F64, call)).to_precision_of(self)
    }
}
