//! The routines that compiled Cython functions call, where Python's C API has no single call.
//!
//! Their signatures are their contracts with the compiler, in the types of [`super::abi`]. A result
//! of -1 or `None` means that an exception is set.

#![allow(unsafe_code)]

mod attributes;
mod calls;
mod containers;
mod events;
mod exceptions;
pub mod extended;
mod generators;
pub mod gil;
mod mutex;
mod names;
mod numbers;
mod references;
mod strings;
mod variadic;

use hotloop_driver::cython::tables::{MAIN_STACK_LIMIT, observers};
use hotloop_driver::routines::{Addresses, CType, Routine, Scalar, routine_addresses};
use hotloop_rt::system::stack_bounds::MAIN_LIMIT;
use pyo3::{Borrowed, Bound, ffi};

/// Lets this crate tell the table of routines how C passes PyO3's types.
enum WithPyO3 {}

impl<T> CType<WithPyO3> for Borrowed<'_, '_, T> {
    const SCALAR: Option<Scalar> = Some(Scalar::Ptr);
}

impl<T> CType<WithPyO3> for Bound<'_, T> {
    const SCALAR: Option<Scalar> = Some(Scalar::Ptr);
}

// The dynamic linker finds these, so the only use of their addresses is to check the signatures.
const _: [Addresses; 2] = [routine_addresses!(cpython), routine_addresses!(libc)];

/// The address of something here that compiled code knows by this symbol.
pub fn address(symbol: &str) -> Option<usize> {
    use super::calls::{function, methods};
    use super::views::{allocation, copy, owner};
    use super::{convert, libraries};
    match symbol {
        MAIN_STACK_LIMIT => Some(MAIN_LIMIT.as_ptr().expose_provenance()),
        observers::SYMBOL => Some(events::OBSERVERS.as_ptr().expose_provenance()),
        _ => Routine::from_symbol(symbol)
            .and_then(routine_addresses!(cython, WithPyO3))
            .or_else(|| variadic::address(symbol)),
    }
}
