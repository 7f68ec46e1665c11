//! The runtime that compiled kernels run on. It knows nothing of the compiler or of Python.
//!
//! The *host* is the program that calls compiled code. The runtime reaches it through a
//! `should_stop` callback, which long work calls now and then.
//!
//! A parallel loop passes through three layers: `schedule` decides how to cut it up, `sharing` runs
//! the tasks and collects their failures, and `pool` has the threads. `work` brings a kernel to the
//! scheduler, and `parallel` a `prange` loop.

pub mod abi;
pub mod cache;
mod crowding;
pub mod cuda;
pub mod debugging;
pub mod fork;
pub mod heap;
pub mod nest;
pub mod optimiser;
pub mod parallel;
pub mod perf_map;
pub mod pool;
pub mod routines;
pub mod schedule;
pub mod settings;
pub mod sharing;
mod spare;
pub mod stand_in;
pub mod system;
pub mod text;
pub mod threads;
pub mod warnings;
pub mod work;
