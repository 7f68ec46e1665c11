//! The data model: the choices that the C standard leaves to the platform.
//!
//! These are the choices of Linux on x86-64 and on 64-bit Arm. Both are LP64, and align every scalar
//! to its size.

use hotloop_ir::Scalar;

use super::NumberType;

/// Plain `char`, which is a type apart from `signed char` and `unsigned char`.
pub const CHAR: Scalar = if cfg!(target_arch = "aarch64") { Scalar::U8 } else { Scalar::I8 };

pub const LONG: Scalar = Scalar::I64;

/// The IR has no wider float. Snippets compute `long double` as `double`, as CUDA does, and Cython
/// modules keep it in memory.
pub const LONG_DOUBLE: Scalar = Scalar::F64;

/// The sign of a module's `long double`, in the second of its two words. It has the 80 bits of the
/// x87 unit on x86-64, and IEEE's 128 on Arm.
pub const LONG_DOUBLE_SIGN: u64 = if cfg!(target_arch = "x86_64") { 1 << 15 } else { 1 << 63 };

/// `size_t`.
pub const SIZE: NumberType = NumberType::UnsignedLong;

/// `ptrdiff_t` and `ssize_t`.
pub const PTRDIFF: NumberType = NumberType::Long;
