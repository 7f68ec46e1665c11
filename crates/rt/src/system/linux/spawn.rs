//! Starts a process that the user's program cannot mistake for a child of its own.
//!
//! This is the double fork of a daemon. An intermediate process starts it and exits, so the system
//! adopts it: `wait` never sees it and it leaves no zombie. The intermediate process shares this
//! one's memory, as after `vfork`, so starting costs the same however large the program is and runs
//! no `fork` handler. It has no exit signal, which hides it from `wait` and `SIGCHLD` handlers too.

#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::{io, mem, ptr};

pub type ProcessId = libc::pid_t;

/// How many descriptors the new process is given, numbered from 2.
const SHARED: usize = 4;
const FIRST_UNUSED: c_int = 2 + SHARED as c_int;
const STACK_BYTES: usize = 64 << 10;

pub(super) fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// All that the intermediate process needs, made beforehand because it must not allocate.
struct SpawnArguments {
    arguments: Vec<*mut c_char>,
    environment: Vec<*mut c_char>,
    shared: [c_int; SHARED],
    outcome: SharedOutcome,
}

/// Where the intermediate process leaves its result. valgrind and QEMU turn `vfork` into `fork`, so
/// this has to be a shared mapping.
struct SharedOutcome(*mut io::Result<ProcessId>);

impl SharedOutcome {
    const BYTES: usize = size_of::<io::Result<ProcessId>>();

    fn new() -> io::Result<Self> {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping touches nothing that exists.
        let page = unsafe { libc::mmap(ptr::null_mut(), Self::BYTES, access, flags, -1, 0) };
        if page == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let shared = Self(page.cast());
        shared.set(Err(io::ErrorKind::Interrupted.into()));
        Ok(shared)
    }

    /// An error must be a bare kind or number, which owns no memory.
    fn set(&self, outcome: io::Result<ProcessId>) {
        // SAFETY: the page is mapped, and its two users take turns.
        unsafe { self.0.write(outcome) };
    }

    fn take(self) -> io::Result<ProcessId> {
        // SAFETY: `new` has written a value, and nothing reads it again.
        unsafe { self.0.read() }
    }
}

impl Drop for SharedOutcome {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this, and no reference points into it.
        unsafe { libc::munmap(self.0.cast(), Self::BYTES) };
    }
}

/// Runs `program` in a session of its own, with `shared` as its descriptors from 2 up, the null
/// device as 0 and 1, and no others.
pub fn detached(
    program: &Path,
    arguments: &[OsString],
    shared: [BorrowedFd; SHARED],
) -> io::Result<ProcessId> {
    let arguments = c_strings([program.into()].into_iter().chain(arguments.iter().cloned()))?;
    let assignment = |(name, value)| OsString::from_iter([name, "=".into(), value]);
    let environment = c_strings(std::env::vars_os().map(assignment))?;
    let mut spawn = SpawnArguments {
        arguments: pointers(&arguments),
        environment: pointers(&environment),
        shared: shared.map(|descriptor| descriptor.as_raw_fd()),
        outcome: SharedOutcome::new()?,
    };
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    // SAFETY: `CLONE_VFORK` suspends this thread until the intermediate process has exited, so
    // `spawn`, the stack and this thread's `errno` are its alone. With signals blocked, it runs
    // none of the program's handlers. All zeros is a valid signal set.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let mut clone = |exit_signal| {
            let flags = libc::CLONE_VM | libc::CLONE_VFORK | exit_signal;
            check(libc::clone(intermediate, top.cast(), flags, (&raw mut spawn).cast()))
        };
        // QEMU emulates only a child that has the usual signal.
        let started = clone(0).or_else(|_| clone(libc::SIGCHLD));
        if let Ok(process) = started {
            libc::waitpid(process, ptr::null_mut(), libc::__WALL);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        started?;
    }
    spawn.outcome.take()
}

extern "C" fn intermediate(spawn: *mut c_void) -> c_int {
    // SAFETY: `detached` passes its `SpawnArguments`, and is suspended while this runs.
    let spawn = unsafe { &mut *spawn.cast::<SpawnArguments>() };
    spawn.outcome.set(arrange_descriptors(spawn.shared).and_then(|()| start(spawn)));
    0
}

/// Runs in the intermediate process, whose table of descriptors is a copy.
fn arrange_descriptors(mut shared: [c_int; SHARED]) -> io::Result<()> {
    // SAFETY: these calls change only that copy, which nothing else uses. The path is a C string.
    unsafe {
        // Out of the way first, since any of them may have a number that another is to get.
        for descriptor in &mut shared {
            *descriptor = check(libc::fcntl(*descriptor, libc::F_DUPFD_CLOEXEC, FIRST_UNUSED))?;
        }
        for (number, descriptor) in (2..).zip(shared) {
            check(libc::dup2(descriptor, number))?;
        }
        for number in [0, 1] {
            libc::close(number);
            check(libc::open(c"/dev/null".as_ptr(), libc::O_RDWR))?;
        }
        // Before Linux 5.9 this fails, and the script closes them.
        libc::syscall(libc::SYS_close_range, FIRST_UNUSED, c_int::MAX, 0);
    }
    Ok(())
}

/// Runs in the intermediate process.
fn start(spawn: &SpawnArguments) -> io::Result<ProcessId> {
    let mut process = 0;
    // SAFETY: both lists are of live C strings and end with null, and the attributes are initialised
    // before use. None of these calls allocates or takes a lock that this thread holds.
    let error = unsafe {
        libc::setsid();
        let (mut attributes, mut none) = (mem::zeroed(), mem::zeroed());
        libc::sigemptyset(&mut none);
        libc::posix_spawnattr_init(&mut attributes);
        libc::posix_spawnattr_setsigmask(&mut attributes, &none);
        libc::posix_spawnattr_setflags(&mut attributes, libc::POSIX_SPAWN_SETSIGMASK as _);
        let (arguments, environment) = (spawn.arguments.as_ptr(), spawn.environment.as_ptr());
        libc::posix_spawn(
            &mut process,
            *arguments,
            ptr::null(),
            &attributes,
            arguments,
            environment,
        )
    };
    if error == 0 { Ok(process) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// The first process of a container adopts every orphan, so there the ended process is ours to reap.
pub fn reap_if_adopted(process: ProcessId) {
    if std::process::id() == 1 {
        // SAFETY: a null status is allowed.
        unsafe { libc::waitpid(process, ptr::null_mut(), libc::WNOHANG) };
    }
}

fn c_strings(strings: impl Iterator<Item = OsString>) -> io::Result<Vec<CString>> {
    strings.map(|string| Ok(CString::new(string.into_vec())?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}
