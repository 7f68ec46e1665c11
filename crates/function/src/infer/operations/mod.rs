//! The typing rules of operators, conversions and calls.
//!
//! Each is a function from operands to an operand. It checks their types, appends the typed
//! operations that it stands for, and knows nothing of syntax or of variables.

pub mod arrays;
pub mod attributes;
pub mod branches;
pub mod calls;
pub mod containers;
pub mod convert;
pub mod function_values;
pub mod generators;
pub mod instances;
pub mod interpreter;
pub mod invoke;
pub mod iteration;
pub mod library;
pub mod mixed_signs;
pub mod numbers;
pub mod operators;
pub mod powers;
pub mod stencils;
pub mod structs;
pub mod subscripts;
pub mod text;
pub mod times;
