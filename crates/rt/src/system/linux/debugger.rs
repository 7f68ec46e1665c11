//! Finding a debugger, and loading libraries that it can read.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Other tracers, such as `strace`, have no use for lines.
const DEBUGGERS: [&str; 2] = ["gdb", "lldb"];

pub fn is_attached() -> bool {
    let tracer = || {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let id = status.lines().find_map(|line| line.strip_prefix("TracerPid:"))?.trim();
        fs::read_to_string(format!("/proc/{id}/comm")).ok()
    };
    tracer().is_some_and(|name| DEBUGGERS.iter().any(|debugger| name.starts_with(debugger)))
}

/// A path that leads another process to these bytes too, for as long as this one runs.
pub fn file_in_memory(bytes: &[u8]) -> io::Result<PathBuf> {
    // SAFETY: the name is a C string.
    let mut file = match unsafe { libc::memfd_create(c"hotloop".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => return Err(io::Error::last_os_error()),
        // SAFETY: a new descriptor has no other owner.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(bytes)?;
    Ok(format!("/proc/{}/fd/{}", std::process::id(), file.into_raw_fd()).into())
}

/// Loads a library that has no initialisers, and returns its address.
pub fn load_library(path: &Path) -> io::Result<usize> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut record = std::ptr::null::<usize>();
    // SAFETY: the path is a C string, and so is the message after a failure. The loader's record
    // of a library, `struct link_map`, starts with its address.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        if handle.is_null()
            || libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut record).cast()) != 0
        {
            return Err(io::Error::other(CStr::from_ptr(libc::dlerror()).to_string_lossy()));
        }
        Ok(*record)
    }
}
