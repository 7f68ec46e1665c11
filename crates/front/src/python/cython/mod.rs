//! Cython modules. Functions with C types become IR, and everything that describes them becomes
//! rows of [`tables`]. The rest of a module is Python, and is left to Python's compiler.

mod constants;
pub mod directives;
pub mod pure;
mod resolve;
mod shapes;
pub mod symbols;
pub mod tables;
pub mod types;
pub mod unit;

pub use resolve::used_at;
