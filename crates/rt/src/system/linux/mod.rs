//! What the runtime asks of Linux and its C library, with one module for each subject.

pub mod affinity;
pub mod cgroup;
pub mod debugger;
pub mod files;
mod fork_handlers;
pub mod futex;
pub mod interrupt;
pub mod ipc;
pub mod library;
pub mod memory;
pub mod spawn;
pub mod stack_bounds;
pub mod thread;
pub mod topology;
