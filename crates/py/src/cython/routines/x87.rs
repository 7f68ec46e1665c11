//! C's `long double` on x86-64, which is the 80-bit format of the x87 unit.
//!
//! Neither back end knows that unit. Compiled code holds such a number as two words, and calls
//! [`compute`] for each operation. None of this needs the GIL.

use std::arch::{asm, naked_asm};
use std::cmp::Ordering;

use hotloop_driver::cython::extended::{Operation, order};

/// A `long double` as it lies in memory: the significand, and then the sign and the exponent. The
/// last six bytes are padding.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Extended([u64; 2]);

/// Runs instructions that leave the unit's stack empty. Each operand is given by its address.
macro_rules! x87 {
    ($($line:literal),+; $($name:ident = $address:expr),+) => {
        // SAFETY: the instructions touch only these operands, each within its size.
        unsafe {
            asm!(
                $($line,)+ $($name = in(reg) $address,)+
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        }
    };
}

/// Defines functions that load a value of one type and store it as another.
macro_rules! conversions {
    ($($name:ident: $from:ty => $to:ty, $load:literal, $store:literal;)*) => {$(
        pub fn $name(value: $from) -> $to {
            let mut result = <$to>::default();
            x87!($load, $store; from = &raw const value, to = &raw mut result);
            result
        }
    )*};
}

conversions! {
    from_double: f64 => Extended, "fld qword ptr [{from}]", "fstp tbyte ptr [{to}]";
    from_signed: i64 => Extended, "fild qword ptr [{from}]", "fstp tbyte ptr [{to}]";
    to_double: Extended => f64, "fld tbyte ptr [{from}]", "fstp qword ptr [{to}]";
    to_single: Extended => f32, "fld tbyte ptr [{from}]", "fstp dword ptr [{to}]";
    to_signed: Extended => i64, "fld tbyte ptr [{from}]", "fisttp qword ptr [{to}]";
}

macro_rules! arithmetic {
    ($($name:ident: $instruction:literal,)*) => {$(
        fn $name(a: Extended, b: Extended) -> Extended {
            let mut result = Extended::default();
            x87!(
                "fld tbyte ptr [{b}]", "fld tbyte ptr [{a}]", $instruction,
                "fstp tbyte ptr [{to}]", "fstp st(0)";
                a = &raw const a, b = &raw const b, to = &raw mut result
            );
            result
        }
    )*};
}

arithmetic! {
    add: "fadd st(0), st(1)",
    subtract: "fsub st(0), st(1)",
    multiply: "fmul st(0), st(1)",
    divide: "fdiv st(0), st(1)",
}

fn compare(a: Extended, b: Extended) -> Option<Ordering> {
    let mut flags = [0u8; 3];
    x87!(
        "fld tbyte ptr [{b}]", "fld tbyte ptr [{a}]", "fucomip st(0), st(1)", "fstp st(0)",
        "setp byte ptr [{to}]", "sete byte ptr [{to} + 1]", "setb byte ptr [{to} + 2]";
        a = &raw const a, b = &raw const b, to = &raw mut flags
    );
    match flags {
        [1, _, _] => None,
        [_, 1, _] => Some(Ordering::Equal),
        [_, _, 1] => Some(Ordering::Less),
        _ => Some(Ordering::Greater),
    }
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

// Rust has no way to write the signatures of these, so only `call` uses them.
unsafe extern "C" {
    fn cpowl();
    fn floorl();
    fn fmodl();
    fn hypotl();
    fn powl();
    fn truncl();
    /// The product and the quotient of two complex numbers, as gcc computes them.
    fn __mulxc3();
    fn __divxc3();
}

/// Calls a function of up to four `long double`s, and puts its result in place of the first. A
/// complex argument or result counts as two.
///
/// # Safety
/// The function has such a signature, and its result is complex exactly if `is_complex`.
unsafe fn call(function: unsafe extern "C" fn(), values: &mut [Extended; 4], is_complex: bool) {
    // SAFETY: the arguments go on the stack, which stays aligned, and the caller removes them. So
    // the function may ignore the last ones. Its result is taken off the x87 stack.
    unsafe {
        asm!(
            "sub rsp, 64",
            "movups xmm0, [r12]", "movups [rsp], xmm0",
            "movups xmm0, [r12 + 16]", "movups [rsp + 16], xmm0",
            "movups xmm0, [r12 + 32]", "movups [rsp + 32], xmm0",
            "movups xmm0, [r12 + 48]", "movups [rsp + 48], xmm0",
            "call {function}",
            "add rsp, 64",
            "fstp tbyte ptr [r12]",
            "test r13, r13",
            "jz 2f",
            "fstp tbyte ptr [r12 + 16]",
            "2:",
            function = in(reg) function,
            in("r12") values.as_mut_ptr(),
            in("r13") u64::from(is_complex),
            clobber_abi("C"),
        )
    }
}

/// Python's `a % b`, given C's remainder.
fn modulo(remainder: Extended, divisor: Extended) -> Extended {
    const SIGN: u64 = 1 << 15;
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
        ComplexMultiply => library(__mulxc3, true),
        ComplexDivide => library(__divxc3, true),
        ComplexPower => library(cpowl, true),
    };
}

/// Stores the `long double` that a C function has just returned, or the next part of a complex one.
///
/// # Safety
/// The x87 stack holds such a number, and `place` has room for it.
#[unsafe(naked)]
pub unsafe extern "C" fn take_result(place: *mut Extended) {
    naked_asm!("fstp tbyte ptr [rdi]", "ret")
}

/// The reverse of [`take_result`].
///
/// # Safety
/// `place` holds a number, and the caller returns to C with nothing else between.
#[unsafe(naked)]
pub unsafe extern "C" fn give_result(place: *const Extended) {
    naked_asm!("fld tbyte ptr [rdi]", "ret")
}
