//! What the runtime knows of 64-bit Arm processors.

mod float_mode;

pub use float_mode::FloatMode;

/// Apple's cores have lines of this size, and others of half of it.
pub const CACHE_LINE_BYTES: usize = 128;

/// The folder for this platform under a CUDA toolkit's `targets`.
pub const CUDA_TARGET: &str = "sbsa-linux";

/// The values of `HOTLOOP_ISA`. All but the first, which is the default, name a target of the compiler.
pub const ISA_NAMES: &[&str] = &["native", "neon"];
pub const ISA_HELP: &str = "native or neon";

/// These processors have no names for themselves, only the numbers of a maker and a design.
pub fn model_name() -> String {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let number = |key| {
        let line = text.lines().find(|line| line.starts_with(key));
        line.and_then(|line| line.split_once(": ")).map_or("unknown", |it| it.1)
    };
    format!("Arm (implementer {}, part {})", number("CPU implementer"), number("CPU part"))
}
