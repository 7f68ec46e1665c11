//! The targets of x86-64 on Linux.

use super::{Architecture, Costs, Target};

/// A microarchitecture level of the x86-64 psABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    V2,
    V3,
    V4,
}

/// A CPU that can run one of these can run all before it.
pub const ALL: &[Target] = &[SSE4, AVX2, AVX512];

pub const SSE4: Target = Target {
    name: "sse4",
    triple: "x86_64-unknown-linux-gnu",
    architecture: Architecture::X86_64(Level::V2),
    vector_bytes: 16,
    vector_registers: 16,
    has_fma: false,
    has_half_conversions: false,
    has_long_conversions: false,
    has_mask_registers: false,
    narrowest_masked_lane: None,
    costs: Costs {
        float_latency: 9.0,
        integer_latency: 3.0,
        division_latency: 39.0,
        strided_lane: 1.75,
        gathered_lane: 3.5,
        unpredictable_branch: 27.0,
        distant_line: 9.0,
        long_multiplication: 6.0,
        long_arithmetic_shift: 3.0,
        float_to_long: 14.0,
        long_to_float: 6.0,
        has_slow_masked_stores: true,
        shuffle_segment_bytes: None,
        max_divergent_lanes: 32,
        cache_line_bytes: 64,
    },
};

pub const AVX2: Target = Target {
    name: "avx2",
    architecture: Architecture::X86_64(Level::V3),
    vector_bytes: 32,
    has_fma: true,
    has_half_conversions: true,
    narrowest_masked_lane: Some(32),
    costs: Costs { shuffle_segment_bytes: Some(16), ..SSE4.costs },
    ..SSE4
};

pub const AVX512: Target = Target {
    name: "avx512",
    architecture: Architecture::X86_64(Level::V4),
    vector_bytes: 64,
    vector_registers: 32,
    has_long_conversions: true,
    has_mask_registers: true,
    narrowest_masked_lane: Some(8),
    costs: Costs {
        long_multiplication: 1.0,
        long_arithmetic_shift: 1.0,
        float_to_long: 1.0,
        long_to_float: 1.0,
        has_slow_masked_stores: false,
        shuffle_segment_bytes: None,
        max_divergent_lanes: 64,
        ..AVX2.costs
    },
    ..AVX2
};
