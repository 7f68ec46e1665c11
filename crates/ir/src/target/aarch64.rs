//! The target of 64-bit Arm on Linux.

use super::x86_64::SSE4;
use super::{Architecture, Costs, Target};

/// No cost was measured on Arm. They are those of x86-64 with vectors of this size, except where Arm
/// has an instruction for an operation, or lacks one.
pub const NEON: Target = Target {
    name: "neon",
    triple: "aarch64-unknown-linux-gnu",
    architecture: Architecture::Aarch64,
    vector_bytes: 16,
    vector_registers: 32,
    has_fma: true,
    has_half_conversions: true,
    has_long_conversions: true,
    has_mask_registers: false,
    narrowest_masked_lane: None,
    costs: Costs {
        long_multiplication: 8.0,
        long_arithmetic_shift: 1.0,
        float_to_long: 1.0,
        long_to_float: 1.0,
        ..SSE4.costs
    },
};
