//! The constants of the expansions. `tools/coefficients` derives every file beside this one.
//!
//! The error in each comment is the relative error that the approximation, with its coefficients
//! rounded, adds to the function in single and in double precision.

#![allow(clippy::approx_constant)]

#[rustfmt::skip]
pub mod bessel;
#[rustfmt::skip]
pub mod error;
#[rustfmt::skip]
pub mod exponential;
#[rustfmt::skip]
pub mod gamma;
#[rustfmt::skip]
pub mod logarithm;
#[rustfmt::skip]
pub mod trigonometric;

pub use hotloop_ir::formula::Coefficients;
