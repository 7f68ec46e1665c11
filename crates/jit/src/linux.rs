//! Turns memory that was written into memory that can run, on Linux, and finds what cannot change.
//!
//! Some hosts forbid that a mapping becomes executable, as systemd's `MemoryDenyWriteExecute` does.
//! They still allow a new mapping of a file that is executable from the start. So there the bytes
//! go to a file in memory, which is mapped over them: the code may depend on its own address.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};

use memmap2::MmapMut;

const RUNNABLE: libc::c_int = libc::PROT_READ | libc::PROT_EXEC;

/// Makes an anonymous mapping executable where it lies. A later write to it would be a fault.
pub(crate) fn seal(memory: &mut MmapMut) -> io::Result<()> {
    let (start, length) = (memory.as_mut_ptr().cast(), memory.len().max(1));
    // SAFETY: these are the mapping's own pages, and they stay readable.
    if unsafe { libc::mprotect(start, length, RUNNABLE) } == 0 {
        return Ok(());
    }
    let mut file = memory_file()?;
    file.write_all(memory)?;
    let flags = libc::MAP_PRIVATE | libc::MAP_FIXED;
    // SAFETY: this replaces the mapping's own pages by others that hold the same bytes.
    match unsafe { libc::mmap(start, length, RUNNABLE, flags, file.as_raw_fd(), 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"hotloop-code".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: a new descriptor has no other owner.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

/// The words that the dynamic linker has filled and then made read-only, in the library that holds
/// `address`. They include the addresses of the functions that it calls.
pub fn relocated_constants(address: usize) -> Range<usize> {
    struct Search {
        address: usize,
        found: Range<usize>,
    }
    extern "C" fn visit(
        library: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the dynamic linker describes a library, and passes on our own argument.
        let (search, base, segments) = unsafe {
            let libc::dl_phdr_info { dlpi_addr, dlpi_phdr, dlpi_phnum, .. } = *library;
            let segments = std::slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into());
            (&mut *search.cast::<Search>(), dlpi_addr, segments)
        };
        let of_kind = |kind| {
            segments.iter().filter(move |it| it.p_type == kind).map(|it| {
                let start = base.wrapping_add(it.p_vaddr) as usize;
                start..start + it.p_memsz as usize
            })
        };
        let is_found = of_kind(libc::PT_LOAD).any(|it| it.contains(&search.address));
        if is_found {
            search.found = of_kind(libc::PT_GNU_RELRO).next().unwrap_or_default();
        }
        is_found.into()
    }
    let mut search = Search { address, found: 0..0 };
    // SAFETY: `visit` takes this argument, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.found
}
