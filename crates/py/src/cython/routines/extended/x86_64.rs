//! C's `long double` on x86-64, which is the 80-bit format of the x87 unit.
//!
//! In memory the significand comes first, then the sign and the exponent, and six bytes of padding.

use std::arch::{asm, naked_asm};
use std::cmp::Ordering;

use super::Extended;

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
        pub fn $name(a: Extended, b: Extended) -> Extended {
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

pub fn compare(a: Extended, b: Extended) -> Option<Ordering> {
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

// Rust has no way to write the signatures of these, so only `call` uses them.
unsafe extern "C" {
    /// The product and the quotient of two complex numbers, as gcc computes them.
    #[link_name = "__mulxc3"]
    pub fn multiply_complex();
    #[link_name = "__divxc3"]
    pub fn divide_complex();
}

/// Calls a function of up to four `long double`s, and puts its result in place of the first. A
/// complex argument or result counts as two.
///
/// # Safety
/// The function has such a signature, and its result is complex exactly if `is_complex`.
pub unsafe fn call(function: unsafe extern "C" fn(), values: &mut [Extended; 4], is_complex: bool) {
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
