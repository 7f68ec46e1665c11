//! Advice to the kernel about memory, and questions about it.

#![allow(unsafe_code)]

use std::ffi::c_void;

pub fn page_bytes() -> usize {
    // SAFETY: this only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Asks for transparent huge pages. The kernel is free to refuse.
///
/// # Safety
/// `allocation` is a live allocation of `bytes`, which is more than a page.
pub unsafe fn advise_huge_pages(allocation: *mut c_void, bytes: usize) {
    let skipped = allocation.align_offset(page_bytes());
    // SAFETY: the range starts inside the allocation, and the advice changes no contents.
    unsafe { libc::madvise(allocation.add(skipped), bytes - skipped, libc::MADV_HUGEPAGE) };
}

/// Reads a little-endian number of up to 8 bytes, unless that would fault.
pub fn read_if_mapped(address: u64, bytes: u32) -> Option<u64> {
    // The kernel copies the new signal mask before it rejects the invalid request, so the error
    // tells whether that word can be read.
    let is_readable = |address: u64| {
        // SAFETY: the request fails either way, and changes nothing.
        let result = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address & !7, 0, 8) };
        result == -1 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
    };
    let (last, page) =
        (address.checked_add(u64::from(bytes.clamp(1, 8)) - 1)?, page_bytes() as u64);
    if !is_readable(address) || (last / page != address / page && !is_readable(last)) {
        return None;
    }
    // SAFETY: the kernel has just read this page. It is the caller's data, which stays mapped.
    let byte =
        |at: u64| unsafe { std::ptr::with_exposed_provenance::<u8>(at as usize).read_volatile() };
    Some((address..=last).rev().fold(0, |number, at| number << 8 | u64::from(byte(at))))
}
