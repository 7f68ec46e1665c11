//! The syntax of Python and Cython: one tree, and the one parser that makes it.

pub mod ast;
mod declarations;
mod operators;
pub mod visit;
