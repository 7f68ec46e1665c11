//! What the languages share on their way to IR: C's types, numbers, views and ranges.
//!
//! Each language has its own rules for types and its own errors. So everything here computes in the
//! type that it is given, and a check yields a condition for the language to fail on.

pub mod binding;
pub mod c;
mod numbers;
pub mod prange;
mod range;
pub mod references;
pub mod scopes;
pub mod slots;
pub mod state_machine;
mod view;

pub use numbers::{
    Arithmetic, ComplexDivision, EitherSign, Elementary, FloatToInteger, Number, complex_power,
    dtype_of, floats, integer_power,
};
pub use range::Range;
pub use view::{Layout, Slice, View};
