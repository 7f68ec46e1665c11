//! Files in memory and sockets, through which two processes exchange data.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::time::Duration;
use std::{io, ptr};

use super::memory::page_bytes;
use super::spawn::check;

/// Sends one byte, and never raises `SIGPIPE`. A failure is harmless: either the socket is full of
/// earlier notifications, or the other end has gone.
pub fn notify(socket: &UnixStream) {
    // SAFETY: the buffer holds the one byte that is sent.
    unsafe { libc::send(socket.as_raw_fd(), b"!".as_ptr().cast(), 1, libc::MSG_NOSIGNAL) };
}

pub fn has_hung_up(socket: &UnixStream) -> bool {
    poll(socket, libc::POLLRDHUP, Duration::ZERO)
}

/// It also returns after `time`, or when a signal arrives.
pub fn wait_until_readable(socket: &UnixStream, time: Duration) {
    poll(socket, libc::POLLIN, time);
}

fn poll(socket: &UnixStream, events: libc::c_short, time: Duration) -> bool {
    let mut entry = libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 };
    let milliseconds = time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX);
    // SAFETY: the pointer is to the one entry that the count promises.
    unsafe { libc::poll(&mut entry, 1, milliseconds) };
    entry.revents != 0
}

/// A device and an inode.
pub type Identity = (u64, u64);

/// Which file a descriptor refers to, or `None` if it is closed.
pub fn identity(descriptor: BorrowedFd) -> Option<Identity> {
    // SAFETY: all zeros is a valid `stat`, and `fstat` writes one.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(descriptor.as_raw_fd(), &mut status) == 0)
            .then_some((status.st_dev, status.st_ino))
    }
}

/// An anonymous file that lives in memory.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is a C string, and a new descriptor has no other owner.
    let file = unsafe {
        OwnedFd::from_raw_fd(check(libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC))?)
    };
    Ok(clear_of_stdio(file)?.into())
}

/// Moves a descriptor above 2. If the program has closed a standard stream, a new descriptor takes
/// its number, and would receive the program's output.
pub fn clear_of_stdio(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    if descriptor.as_raw_fd() > 2 { Ok(descriptor) } else { descriptor.try_clone() }
}

/// Takes a POSIX write lock on the whole file. A forked child does not inherit such a lock.
pub fn lock(file: &File) -> io::Result<()> {
    let whole = libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    // SAFETY: `F_SETLK` reads one `flock`.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLK, &whole) }).map(drop)
}

/// The number at the start of a file, which another process stores.
pub struct Counter(AtomicPtr<u64>);

impl Counter {
    pub fn map(file: &File) -> io::Result<Self> {
        let (access, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping, wherever the system likes, disturbs no other.
        let page = unsafe {
            libc::mmap(ptr::null_mut(), page_bytes(), access, libc::MAP_SHARED, descriptor, 0)
        };
        if page == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self(AtomicPtr::new(page.cast())))
    }

    #[inline]
    pub fn get(&self) -> u64 {
        // SAFETY: the page is aligned, lies within the file, is mapped as long as this lives, and is
        // written only by aligned 8-byte stores.
        unsafe { AtomicU64::from_ptr(self.0.load(Relaxed)) }.load(Acquire)
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: `map` mapped this, and no reference points into it.
        unsafe { libc::munmap(self.0.get_mut().cast(), page_bytes()) };
    }
}

/// Gives the pages of a range of the file back to the system. The file keeps its length.
pub fn free(file: &File, start: u64, end: u64) {
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    if end > start {
        // SAFETY: the call touches only the file, and no mapped part of it.
        unsafe { libc::fallocate(file.as_raw_fd(), mode, start as i64, (end - start) as i64) };
    }
}
