//! All that this crate knows of x86-64. A module for another architecture exports the same names.

mod cpu;
mod jumps;
mod link;
mod probe;

pub use cpu::{UnsupportedCpu, host_targets};
use hotloop_ir::target::x86_64::Level;
use hotloop_ir::target::{Architecture, Target};
pub use jumps::after_jumps;
pub(crate) use link::{
    ELF_MACHINE, ELF_MACHINE_NUMBER, MAX_PAGE, PADDING, Relocation, STUB, bypass_stub,
};

/// The flags that let Cranelift use the instructions of `target`.
pub(crate) fn cranelift_features(target: &Target) -> impl Iterator<Item = &'static str> {
    const V2: &[&str] = &["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"];
    const V3: &[&str] = &["has_avx", "has_avx2", "has_fma", "has_bmi1", "has_bmi2", "has_lzcnt"];
    let further = match target.architecture {
        Architecture::X86_64(Level::V2) | Architecture::Aarch64 => &[],
        // Scalar code has no use for AVX-512.
        Architecture::X86_64(Level::V3 | Level::V4) => V3,
    };
    V2.iter().chain(further).copied()
}

/// The address of a helper that LLVM's code calls on this architecture alone.
pub(crate) fn helper(name: &str) -> Option<usize> {
    (name == "hotloop_probe_stack").then_some(probe::probe_stack as *const () as usize)
}

/// The caches for instructions and for data agree by themselves here.
pub(crate) fn synchronise(_: &[u8]) {}
