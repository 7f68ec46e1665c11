//! What compiled code does not do in line with 128-bit integers.

use std::cmp::Ordering;

use super::{Extended, SIGN, format};

/// Two operands, and then a word that says whether they have a sign.
type Operands = [Extended; 4];

fn unpack(values: &Operands) -> (u128, u128, bool) {
    let [a, b, sign, _] =
        values.map(|Extended([low, high])| u128::from(high) << 64 | u128::from(low));
    (a, b, sign as u64 != 0)
}

fn pack(number: u128) -> Extended {
    Extended([number as u64, (number >> 64) as u64])
}

fn word_size() -> Extended {
    format::from_double(2f64.powi(64))
}

pub fn to_extended(values: &Operands) -> Extended {
    let ([low, high], (_, _, is_signed)) = (values[0].0, unpack(values));
    let high =
        if is_signed { format::from_signed(high as i64) } else { super::from_unsigned(high) };
    format::add(format::multiply(high, word_size()), super::from_unsigned(low))
}

pub fn to_double(values: &Operands) -> Extended {
    let (number, _, is_signed) = unpack(values);
    pack(if is_signed { number.cast_signed() as f64 } else { number as f64 }.to_bits().into())
}

pub fn to_single(values: &Operands) -> Extended {
    let (number, _, is_signed) = unpack(values);
    pack(if is_signed { number.cast_signed() as f32 } else { number as f32 }.to_bits().into())
}

pub fn from_extended(values: &Operands) -> Extended {
    let Extended([low, high]) = values[0];
    let size = Extended([low, high & !SIGN]);
    let high = super::to_unsigned(format::divide(size, word_size()));
    let rest = format::subtract(size, format::multiply(super::from_unsigned(high), word_size()));
    let size = u128::from(high) << 64 | u128::from(super::to_unsigned(rest));
    let is_negative = format::compare(values[0], Extended::default()) == Some(Ordering::Less);
    pack(if is_negative { size.wrapping_neg() } else { size })
}

/// Gives the quotient, and leaves the remainder as the second operand.
pub fn divide(values: &mut Operands) -> Extended {
    let (a, b, is_signed) = unpack(values);
    let quotient = match b {
        0 => 0,
        _ if is_signed => a.cast_signed().wrapping_div(b.cast_signed()).cast_unsigned(),
        _ => a / b,
    };
    values[1] = pack(a.wrapping_sub(quotient.wrapping_mul(b)));
    pack(quotient)
}

/// As in Cython, a negative power is zero.
pub fn power(values: &Operands) -> Extended {
    let (mut base, mut exponent, is_signed) = unpack(values);
    let mut result = u128::from(!is_signed || exponent.cast_signed() >= 0);
    while exponent != 0 {
        result = result.wrapping_mul(if exponent & 1 == 1 { base } else { 1 });
        (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
    }
    pack(result)
}

pub fn product_overflows(values: &Operands) -> Extended {
    let (a, b, is_signed) = unpack(values);
    let overflows = match is_signed {
        true => a.cast_signed().checked_mul(b.cast_signed()).is_none(),
        false => a.checked_mul(b).is_none(),
    };
    pack(overflows.into())
}
