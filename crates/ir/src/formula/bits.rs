//! The bits of a float, and the passage between integers and floats.
//!
//! Conversion instructions saturate or are missing on some targets, so integers travel in the low
//! bits of a float instead: adding `1.5 * 2^fraction_bits` rounds a number and leaves it there.

use std::ops::{Add, BitAnd, BitOr, BitXor, Shl, Shr, Sub};

use crate::{BinaryOp, CompareOp, Scalar};

use super::{Mask, Node, Real};

/// An unsigned integer as wide as the float that it came from. Arithmetic wraps.
#[derive(Clone, Copy)]
pub struct Bits<'a>(pub(super) Node<'a>);

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl $trait for Bits<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.0.binary(BinaryOp::$op, other.0))
            }
        }

        impl $trait<u64> for Bits<'_> {
            type Output = Self;

            fn $method(self, other: u64) -> Self {
                self.$method(self.constant(other))
            }
        }
    )*};
}

operators!(
    Add add Add, Sub sub Sub, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
    Shl shl Shl, Shr shr Shr
);

impl<'a> Bits<'a> {
    pub fn constant(self, bits: u64) -> Self {
        let scalar = self.0.scalar();
        Self(self.0.derive(|builder| builder.constant(scalar, bits)))
    }

    fn is_single(self) -> bool {
        self.0.scalar() == Scalar::U32
    }

    /// The float with these bits.
    pub fn real(self) -> Real<'a> {
        Real(self.0.bitcast(if self.is_single() { Scalar::F32 } else { Scalar::F64 }))
    }

    fn signed(self) -> Node<'a> {
        self.0.bitcast(self.0.scalar().signed())
    }

    pub fn signed_gt(self, other: u64) -> Mask<'a> {
        Mask(self.signed().compare(CompareOp::Gt, self.constant(other).signed()))
    }

    /// Whether the top bit is set. A blend instruction needs no comparison for this.
    pub fn is_negative(self) -> Mask<'a> {
        Mask(self.signed().compare(CompareOp::Lt, self.constant(0).signed()))
    }

    /// Moves bit `position` to the sign's place, dropping those above it.
    pub fn raise(self, position: u32) -> Self {
        self << u64::from(self.0.scalar().bits() - 1 - position)
    }

    /// The bits above the fraction, read as a signed integer, as a float.
    pub fn signed_exponent(self) -> Real<'a> {
        let shift = u64::from(self.real().fraction_bits());
        if self.is_single() {
            let exponent = self.signed().binary(BinaryOp::Shr, self.constant(shift).signed());
            return Real(exponent.convert(Scalar::F32));
        }
        // Flipping the sign of the twelve bits adds 2048 to them.
        let shifted = 2f64.powi(52) + 2048.0;
        ((self >> shift) ^ shifted.to_bits()).real() - shifted
    }
}

/// An integer below `2^(fraction_bits - 1)` in size, both as a float and as bits.
#[derive(Clone, Copy)]
pub struct Integer<'a> {
    pub real: Real<'a>,
    /// The integer in two's complement, under bits that mean nothing.
    pub low_bits: Bits<'a>,
}

impl<'a> Integer<'a> {
    fn shifter(x: Real) -> f64 {
        1.5 * 2f64.powi(x.fraction_bits() as i32)
    }

    fn from_shifted(shifted: Real<'a>) -> Self {
        Self { real: shifted - Self::shifter(shifted), low_bits: shifted.bits() }
    }

    pub fn nearest(x: Real<'a>) -> Self {
        Self::from_shifted(x + Self::shifter(x))
    }

    pub fn nearest_product(x: Real<'a>, factor: f64) -> Self {
        Self::from_shifted(x.mul_add(factor, Self::shifter(x)))
    }

    /// What multiplies a float by two to this power when added to its bits.
    pub fn exponent_step(self) -> Bits<'a> {
        self.low_bits << u64::from(self.real.fraction_bits())
    }

    /// `x` times two to this power. Both `x` and the result must be normal.
    pub fn scale(self, x: Real<'a>) -> Real<'a> {
        (x.bits() + self.exponent_step()).real()
    }

    /// Two to this power, which must be normal.
    pub fn power_of_two(self) -> Real<'a> {
        self.scale(self.real.constant(1.0))
    }
}
