//! The semantic model that all stages share: C types, declarations and constants, and the rules
//! about them that need no function's body. `Declarations` has the data and finds names. Each set of
//! rules is a module of functions that read it.

pub mod builtins;
pub mod constants;
pub mod containers;
pub mod convertible;
pub mod cpp;
pub mod cython_abi;
pub mod cython_c;
pub mod directives;
pub mod extended;
mod fused_order;
pub mod header;
pub mod limits;
pub mod lookup;
pub mod magic;
pub mod object_layout;
pub mod own_records;
pub mod query;
pub mod relations;
pub mod special;
pub mod symbols;
pub mod typedefs;
pub mod types;
