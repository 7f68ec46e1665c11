//! All that the runtime knows of the operating system and of the processor.
//!
//! The rest of hotloop uses only the names that this file exports. A port adds a folder beside
//! `linux` or `x86_64` that defines the same names.

#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod os;
#[cfg(target_arch = "x86_64")]
#[path = "x86_64/mod.rs"]
mod processor;
#[cfg(target_arch = "aarch64")]
#[path = "aarch64/mod.rs"]
mod processor;
pub mod stack;

pub use os::memory::read_if_mapped;
pub use os::thread::is_main_thread;
pub use os::{affinity, interrupt, stack_bounds};
pub(crate) use os::{
    cgroup, debugger, files, futex, ipc, library, memory, spawn, thread, topology,
};
pub use processor::{CACHE_LINE_BYTES, model_name};
pub(crate) use processor::{CUDA_TARGET, FloatMode, ISA_HELP, ISA_NAMES};
