//! The target of 64-bit Arm on Linux.

use super::{Architecture, Costs, Target};

/// The costs are estimates from the instructions that each operation takes. None was measured.
pub const NEON: Target = Target {
    name: "neon",
    triple: "aarch64-unknown-linux-gnu",
    architecture: Architecture::Aarch64,
    vector_bytes: 16,
    has_fma: true,
    has_half_conversions: true,
    has_long_conversions: true,
    has_mask_registers: false,
    narrowest_masked_lane: None,
    costs: Costs {
        float_latency: 9.0,
        strided_lane: 1.75,
        gathered_lane: 3.5,
        long_multiplication: 8.0,
        long_arithmetic_shift: 1.0,
        float_to_long: 1.0,
        long_to_float: 1.0,
        has_slow_masked_stores: true,
        shuffle_segment_bytes: None,
        max_divergent_lanes: 32,
        cache_line_bytes: 64,
    },
};
