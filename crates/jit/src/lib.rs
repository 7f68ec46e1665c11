//! Machine code in this process: compiled at once by Cranelift, or loaded from LLVM's object file.
//!
//! Either way the result is a [`Code`] with the module's exports, which have the C calling
//! convention. All but C functions take the context pointer before their own parameters.
//!
//! Code is made for the host alone. The rest of the crate reaches what is specific to the host
//! through the names `architecture` and `system`.

#[cfg(target_arch = "aarch64")]
mod aarch64;
pub mod baseline;
mod code;
mod debugging;
mod image;
#[cfg(target_os = "linux")]
mod linux;
pub mod loader;
mod symbols;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as architecture;
pub use architecture::{UnsupportedCpu, after_jumps, host_targets};
pub use code::Code;
pub use image::Image;
#[cfg(target_os = "linux")]
use linux as system;
pub use system::relocated_constants;
#[cfg(target_arch = "x86_64")]
use x86_64 as architecture;

/// Finds the address of a C function that a module calls by name.
pub type Symbols<'a> = &'a dyn Fn(&str) -> Option<usize>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the module has no entry function")]
    NoEntry,
    #[error("{what} in @{function} should have been lowered before code generation")]
    NotLowered { function: String, what: &'static str },
    #[error("Cranelift failed: {0}")]
    Cranelift(String),
    #[error("there is no C function named `{0}`")]
    UnknownSymbol(String),
    #[error("unusable object file: {0}")]
    BadObject(String),
    #[error("the system refused memory for machine code: {0}")]
    Memory(#[from] std::io::Error),
}
