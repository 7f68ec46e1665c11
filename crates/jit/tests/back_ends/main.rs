//! Both CPU back ends against the interpreter, for each instruction set.
//!
//! The optimised tier needs llvmlite in the interpreter that `HOTLOOP_TEST_PYTHON` names, by default
//! the workspace's `.venv/bin/python`.

#![allow(unsafe_code)]

mod harness;
mod loader;
mod operations;
mod programs;
#[cfg(target_arch = "x86_64")]
mod quality;
mod threads;
