//! What the runtime knows of x86-64 processors.

mod float_mode;

use std::arch::x86_64::__cpuid;

pub use float_mode::FloatMode;

pub const CACHE_LINE_BYTES: usize = 64;

/// The folder for this platform under a CUDA toolkit's `targets`.
pub const CUDA_TARGET: &str = "x86_64-linux";

/// The values of `HOTLOOP_ISA`. All but the first, which is the default, name a target of the compiler.
pub const ISA_NAMES: &[&str] = &["native", "avx2", "sse4"];
pub const ISA_HELP: &str = "native, avx2 or sse4";

/// The processor's own name for itself, such as `AMD EPYC 7763 64-Core Processor`.
pub fn model_name() -> String {
    const BRAND_LEAVES: [u32; 3] = [0x8000_0002, 0x8000_0003, 0x8000_0004];
    if __cpuid(0x8000_0000).eax < BRAND_LEAVES[2] {
        return "unknown x86-64 CPU".to_owned();
    }
    let bytes: Vec<u8> = BRAND_LEAVES
        .into_iter()
        .map(__cpuid)
        .flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx])
        .flat_map(u32::to_le_bytes)
        .take_while(|&byte| byte != 0)
        .collect();
    String::from_utf8_lossy(&bytes).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_name_is_the_kernels() {
        let name = model_name();
        assert!(!name.is_empty());
        assert!(std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(&name));
    }
}
