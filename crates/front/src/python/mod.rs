//! The front end for Python's syntax: Numba-style functions and Cython modules.

pub mod core;
pub mod cython;
pub mod functions;
pub mod syntax;
