//! The routines that generated code calls without the module having named them as C functions.

use hotloop_ir::{MathFn, Scalar, ShortFloat, evaluate};

use crate::{Error, Symbols, architecture};

/// Cranelift cannot convert `float16`, so the baseline calls these.
pub(crate) const WIDEN_HALF: &str = "hotloop_widen_half";
pub(crate) const NARROW_HALF: &str = "hotloop_narrow_half";

pub(crate) fn resolve(symbols: Symbols, name: &str) -> Result<usize, Error> {
    symbols(name).or_else(|| builtin(name)).ok_or_else(|| Error::UnknownSymbol(name.into()))
}

/// The address of a library routine, or of one that a code generator falls back on.
fn builtin(name: &str) -> Option<usize> {
    if let Some(function) = name.strip_prefix("hotloop.") {
        return Some(MathFn::from_name(function)?.routine()? as usize);
    }
    let address = match name {
        "memcpy" => libc::memcpy as *const (),
        "memmove" => libc::memmove as *const (),
        "memset" => libc::memset as *const (),
        "memcmp" | "bcmp" => libc::memcmp as *const (),
        "strlen" => libc::strlen as *const (),
        "fma" => fma as *const (),
        "fmaf" => fmaf as *const (),
        WIDEN_HALF => widen_half as *const (),
        NARROW_HALF => narrow_half as *const (),
        _ => return architecture::helper(name),
    };
    Some(address as usize)
}

extern "C" fn fma(a: f64, b: f64, c: f64) -> f64 {
    libm::fma(a, b, c)
}

extern "C" fn fmaf(a: f32, b: f32, c: f32) -> f32 {
    libm::fmaf(a, b, c)
}

extern "C" fn widen_half(bits: u16) -> f32 {
    evaluate::widen(ShortFloat::Half, bits)
}

extern "C" fn narrow_half(value: f32) -> u16 {
    evaluate::narrow(ShortFloat::Half, Scalar::F32, value.to_bits().into())
}
