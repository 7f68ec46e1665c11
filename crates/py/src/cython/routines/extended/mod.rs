//! C's `long double`, whose format is the architecture's.
//!
//! Neither back end knows it. Compiled code holds such a number as two words, and calls [`compute`]
//! for each operation. None of this needs the GIL.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod format;
mod integers;

use std::cmp::Ordering;

pub use format::*;
use hotloop_driver::cython::extended::{Operation, SIGN, order};

/// A `long double` as it lies in memory.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Extended([u64; 2]);

// Rust has no way to write the signatures of these, so only `call` uses them.
unsafe extern "C" {
    fn cpowl();
    fn floorl();
    fn fmodl();
    fn hypotl();
    fn powl();
    fn truncl();
}

fn from_unsigned(number: u64) -> Extended {
    let wrapped = from_signed(number as i64);
    if (number as i64) < 0 { add(wrapped, from_double(2f64.powi(64))) } else { wrapped }
}

fn to_unsigned(number: Extended) -> u64 {
    let half = from_double(2f64.powi(63));
    match compare(number, half) {
        Some(Ordering::Less) | None => to_signed(number) as u64,
        _ => to_signed(subtract(number, half)) as u64 ^ 1 << 63,
    }
}

/// Python's `a % b`, given C's remainder.
fn modulo(remainder: Extended, divisor: Extended) -> Extended {
    let sign = |number: Extended| number.0[1] & SIGN;
    match compare(remainder, Extended::default()) {
        Some(Ordering::Equal) => Extended([0, sign(divisor)]),
        _ if sign(remainder) != sign(divisor) => add(remainder, divisor),
        _ => remainder,
    }
}

/// Takes the operands from the start of `values`, and leaves the result there. An operand or a
/// result of another type is the first word.
pub extern "C" fn compute(operation: u32, values: &mut [Extended; 4]) {
    use Operation::*;
    let ([a, b, ..], word) = (*values, |bits: u64| Extended([bits, 0]));
    let mut library = |function, is_complex| {
        // SAFETY: each use below says what kind of result its function has.
        unsafe { call(function, values, is_complex) };
        values[0]
    };
    values[0] = match Operation::ALL[operation as usize] {
        FromSigned => from_signed(a.0[0] as i64),
        FromUnsigned => from_unsigned(a.0[0]),
        FromDouble => from_double(f64::from_bits(a.0[0])),
        ToSigned => word(to_signed(a) as u64),
        ToUnsigned => word(to_unsigned(a)),
        ToDouble => word(to_double(a).to_bits()),
        ToSingle => word(to_single(a).to_bits().into()),
        Compare => word(order(compare(a, b))),
        Add => add(a, b),
        Subtract => subtract(a, b),
        Multiply => multiply(a, b),
        Divide => divide(a, b),
        Remainder => library(fmodl, false),
        Modulo => modulo(library(fmodl, false), b),
        Power => library(powl, false),
        Floor => library(floorl, false),
        Truncate => library(truncl, false),
        Hypotenuse => library(hypotl, false),
        ComplexMultiply => library(multiply_complex, true),
        ComplexDivide => library(divide_complex, true),
        ComplexPower => library(cpowl, true),
        IntegerToExtended => integers::to_extended(values),
        IntegerToDouble => integers::to_double(values),
        IntegerToSingle => integers::to_single(values),
        ExtendedToInteger => integers::from_extended(values),
        IntegerDivide => integers::divide(values),
        IntegerPower => integers::power(values),
        ProductOverflows => integers::product_overflows(values),
    };
}
