//! Typed memoryviews.
//!
//! In compiled code a memoryview is a few words: its [`owner::Owner`], the address of its first
//! element, and a length and a stride for each dimension. Attributes and globals have them as
//! Cython lays them out. [`slice::Slice`] is the same in Rust.
//! [`buffer`] makes one from a Python object, and [`object`] makes a Python object from one.

#![allow(unsafe_code)]

pub mod allocation;
mod array;
pub mod buffer;
pub mod copy;
mod format;
pub mod object;
pub mod owner;
mod slice;
