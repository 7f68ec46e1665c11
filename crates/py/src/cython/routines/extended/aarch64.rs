//! C's `long double` on 64-bit Arm, which is IEEE's format of 128 bits.
//!
//! No instruction computes with it, so each operation is a function of the C compiler's library.

use std::arch::asm;
use std::cmp::Ordering;

use super::Extended;

// Rust has no way to write the signatures of these, so only `call_with` uses them.
unsafe extern "C" {
    fn __extenddftf2();
    fn __floatditf();
    fn __trunctfdf2();
    fn __trunctfsf2();
    fn __fixtfdi();
    fn __addtf3();
    fn __subtf3();
    fn __multf3();
    fn __divtf3();
    fn __letf2();
    fn __unordtf2();
    /// The product and the quotient of two complex numbers, as gcc computes them.
    #[link_name = "__multc3"]
    pub fn multiply_complex();
    #[link_name = "__divtc3"]
    pub fn divide_complex();
}

/// Calls a function with `values` in the first four vector registers and `integer` in the first
/// general one. Puts the first two back, and returns the last.
///
/// # Safety
/// The function takes no other argument, and follows no address.
unsafe fn call_with(
    function: unsafe extern "C" fn(),
    values: &mut [Extended; 4],
    mut integer: i64,
) -> i64 {
    // SAFETY: the function keeps `x20`, and may ignore the arguments that it does not have.
    unsafe {
        asm!(
            "ldp q0, q1, [x20]",
            "ldp q2, q3, [x20, 32]",
            "blr {function}",
            "stp q0, q1, [x20]",
            function = in(reg) function,
            in("x20") values.as_mut_ptr(),
            inout("x0") integer,
            clobber_abi("C"),
        )
    }
    integer
}

/// Calls a function of up to four `long double`s, and puts its result in place of the first. A
/// complex argument or result counts as two.
///
/// # Safety
/// The function has such a signature.
pub unsafe fn call(
    function: unsafe extern "C" fn(),
    values: &mut [Extended; 4],
    _is_complex: bool,
) {
    // SAFETY: the caller vouches for the function.
    unsafe { call_with(function, values, 0) };
}

/// One of the functions that are declared above, whose result is in either kind of register.
fn helper(
    function: unsafe extern "C" fn(),
    [a, b]: [Extended; 2],
    integer: i64,
) -> (Extended, i64) {
    let mut values = [a, b, a, b];
    // SAFETY: each of them takes only numbers.
    let integer = unsafe { call_with(function, &mut values, integer) };
    (values[0], integer)
}

pub fn from_double(value: f64) -> Extended {
    helper(__extenddftf2, [Extended([value.to_bits(), 0]); 2], 0).0
}

pub fn from_signed(value: i64) -> Extended {
    helper(__floatditf, Default::default(), value).0
}

pub fn to_double(value: Extended) -> f64 {
    f64::from_bits(helper(__trunctfdf2, [value; 2], 0).0.0[0])
}

pub fn to_single(value: Extended) -> f32 {
    f32::from_bits(helper(__trunctfsf2, [value; 2], 0).0.0[0] as u32)
}

pub fn to_signed(value: Extended) -> i64 {
    helper(__fixtfdi, [value; 2], 0).1
}

macro_rules! arithmetic {
    ($($name:ident: $function:ident,)*) => {$(
        pub fn $name(a: Extended, b: Extended) -> Extended {
            helper($function, [a, b], 0).0
        }
    )*};
}

arithmetic! {
    add: __addtf3,
    subtract: __subtf3,
    multiply: __multf3,
    divide: __divtf3,
}

pub fn compare(a: Extended, b: Extended) -> Option<Ordering> {
    let sign = |function| (helper(function, [a, b], 0).1 as i32).cmp(&0);
    sign(__unordtf2).is_eq().then(|| sign(__letf2))
}

/// Stores the `long double` that a C function has just returned.
///
/// # Safety
/// The first vector register holds such a number, and `place` has room for it.
#[unsafe(naked)]
pub unsafe extern "C" fn take_result(place: *mut Extended) {
    std::arch::naked_asm!("str q0, [x0]", "ret")
}

/// The reverse of [`take_result`].
///
/// # Safety
/// `place` holds a number, and the caller returns to C with nothing else between.
#[unsafe(naked)]
pub unsafe extern "C" fn give_result(place: *const Extended) {
    std::arch::naked_asm!("ldr q0, [x0]", "ret")
}
