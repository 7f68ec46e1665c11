//! What compiled code asks the runtime to do with `long double`s and 128-bit integers, for which
//! the IR has no type.

pub use hotloop_lower::c::model::LONG_DOUBLE_SIGN as SIGN;

use std::cmp::Ordering;

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Compiled code names one by its position.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Operation {
            $($(#[$doc])* $name,)*
        }

        impl Operation {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

operations! {
    FromSigned,
    FromUnsigned,
    FromDouble,
    ToSigned,
    ToUnsigned,
    ToDouble,
    ToSingle,
    /// Gives the [`order`] of its operands.
    Compare,
    Add,
    Subtract,
    Multiply,
    Divide,
    /// It has the sign of the dividend, as in C.
    Remainder,
    /// It has the sign of the divisor, as in Python.
    Modulo,
    Power,
    Floor,
    Truncate,
    Hypotenuse,
    ComplexMultiply,
    ComplexDivide,
    ComplexPower,
/// The rest take 128-bit integers, and the word after two of those says whether they have a sign.
IntegerToExtended,
IntegerToDouble,
IntegerToSingle,
ExtendedToInteger,
/// Gives the quotient, rounded toward zero, and then the remainder.
IntegerDivide,
IntegerPower,
/// Gives whether the product does not fit.
ProductOverflows,
}

/// One bit for each outcome of a comparison, so that an operator is a mask.
pub const fn order(outcome: Option<Ordering>) -> u64 {
    match outcome {
        Some(Ordering::Less) => 1,
        Some(Ordering::Equal) => 2,
        Some(Ordering::Greater) => 4,
        None => 8,
    }
}
