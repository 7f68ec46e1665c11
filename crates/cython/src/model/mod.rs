//! The semantic model that all stages share: C types, declarations and constants, and the rules
//! about them that need no function's body.

pub mod builtins;
pub mod constants;
mod containers;
mod convertible;
pub mod cpp;
pub mod cython_abi;
pub mod cython_c;
mod directives;
pub mod extended;
mod fused_order;
pub mod header;
pub mod limits;
pub mod lookup;
pub mod magic;
pub mod object_layout;
mod own_records;
pub mod query;
mod relations;
pub mod special;
pub mod symbols;
pub mod typedefs;
pub mod types;
