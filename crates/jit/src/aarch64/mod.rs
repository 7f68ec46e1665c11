//! All that this crate knows of 64-bit Arm. It exports the same names as `x86_64`.

#![allow(unsafe_code)]

mod link;

use std::ops::Range;

use hotloop_ir::target::{Target, aarch64};
pub(crate) use link::{
    ELF_MACHINE, ELF_MACHINE_NUMBER, MAX_PAGE, PADDING, Relocation, STUB, bypass_stub,
};

/// Every such CPU that runs Linux has NEON, so there is no value of this type.
pub type UnsupportedCpu = std::convert::Infallible;

pub fn host_targets() -> Result<&'static [Target], UnsupportedCpu> {
    Ok(&[aarch64::NEON])
}

pub(crate) fn cranelift_features(_: &Target) -> impl Iterator<Item = &'static str> {
    std::iter::empty()
}

/// The address of a helper that LLVM's code calls on this architecture alone.
pub(crate) fn helper(_: &str) -> Option<usize> {
    None
}

/// A jump through a table takes four instructions here, and is left as it is.
///
/// # Safety
/// It reads nothing, but other architectures need the start of a function.
pub unsafe fn after_jumps(address: usize, _: &Range<usize>) -> usize {
    address
}

/// Makes instructions that were written as data visible to every core's instruction cache.
pub(crate) fn synchronise(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    let Range { start, end } = code.as_ptr_range();
    // SAFETY: the range is mapped and readable.
    unsafe { __clear_cache(start, end) }
}
