//! What generated code may assume about the CPU that runs it.
//!
//! A pass or a back end asks a [`Target`] what the CPU can do and what that costs, and never which
//! CPU it is. Each architecture lists its targets in a module of its own, such as [`x86_64`].

pub mod aarch64;
pub mod x86_64;

use std::hash::{Hash, Hasher};

/// The capabilities and costs of one instruction set.
#[derive(Debug, PartialEq)]
pub struct Target {
    /// What settings, reports and the optimiser's process call it. No two targets share a name.
    pub name: &'static str,
    /// The architecture and the operating system, as LLVM and Cranelift spell them.
    pub triple: &'static str,
    /// Selects the module of each back end that knows the instructions.
    pub architecture: Architecture,
    /// The size of a vector register.
    pub vector_bytes: u32,
    pub vector_registers: u32,
    /// Whether a fused multiply-add is an instruction.
    pub has_fma: bool,
    /// Whether instructions convert between `float16` and `f32`.
    pub has_half_conversions: bool,
    /// Whether instructions convert between vectors of floats and of 64-bit integers.
    pub has_long_conversions: bool,
    /// Whether masks have registers of their own. If not, a mask is a vector of integers.
    pub has_mask_registers: bool,
    /// The width in bits of the narrowest lanes that can be loaded and stored under a mask, if any.
    pub narrowest_masked_lane: Option<u32>,
    pub costs: Costs,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Architecture {
    Aarch64,
    X86_64(x86_64::Level),
}

/// What decides between ways to compute the same result.
///
/// Times are in additions, of which a core does about three in a cycle. Those of vector operations
/// are for one register, and a *long* is a 64-bit integer. `tools/measure_costs.py` measures them.
#[derive(Debug, PartialEq)]
pub struct Costs {
    /// How long a float operation delays one that needs its result.
    pub float_latency: f32,
    /// The same for an integer operation, a comparison or a select.
    pub integer_latency: f32,
    /// The same for a division or a square root.
    pub division_latency: f32,
    /// For each lane of a load whose addresses are evenly spaced.
    pub strided_lane: f32,
    /// For each lane of a gather or a scatter.
    pub gathered_lane: f32,
    /// For a branch on data that is true half of the time.
    pub unpredictable_branch: f32,
    /// For each cache line that a walk down a column of a large array fetches.
    pub distant_line: f32,
    pub long_multiplication: f32,
    pub long_arithmetic_shift: f32,
    pub float_to_long: f32,
    pub long_to_float: f32,
    /// Whether a masked store is so slow that it pays to test for a full mask first.
    pub has_slow_masked_stores: bool,
    /// If a register consists of segments that are slow to shuffle between, the size of one.
    pub shuffle_segment_bytes: Option<u32>,
    /// The most lanes that are worth running in a loop whose lanes finish at different times.
    pub max_divergent_lanes: u32,
    pub cache_line_bytes: u32,
}

/// The name determines all the rest.
impl Hash for Target {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
