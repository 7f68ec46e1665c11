//! Starts and ends the C++ values that are globals, or fields of a `cdef class`.
#![allow(unsafe_code)]

use std::ffi::c_int;

use hotloop_driver::cython::tables::{Address, Field};
use pyo3::prelude::*;

use super::module::Module;

/// A constructor or a destructor in a shim. It gives a negative status if it has raised.
pub type Wrapper = unsafe extern "C" fn(*mut u8) -> c_int;

fn wrapper_named(py: Python<'_>, module: &Module, symbol: &str) -> PyResult<Wrapper> {
    let address = module.address(py, &Address::Symbol(symbol.into()))?;
    // SAFETY: the tables name only wrappers of this type, which the shim defines.
    Ok(unsafe { std::mem::transmute::<usize, Wrapper>(address) })
}

/// Constructs the global at this offset in the module's state.
pub fn construct_global(
    py: Python<'_>,
    module: &Module,
    offset: u32,
    constructor: &str,
) -> PyResult<()> {
    let (construct, address) =
        (wrapper_named(py, module, constructor)?, module.address(py, &Address::State(offset))?);
    // SAFETY: the state has room there for the class that the wrapper constructs.
    let status = unsafe { construct(std::ptr::with_exposed_provenance_mut(address)) };
    if status < 0 { Err(PyErr::fetch(py)) } else { Ok(()) }
}

/// A field of a C++ class, or of an array of one.
#[derive(Clone, Copy)]
pub struct CppField {
    offset: usize,
    construct: Wrapper,
    destroy: Wrapper,
}

impl CppField {
    pub fn of(py: Python<'_>, module: &Module, field: &Field) -> PyResult<Option<Self>> {
        let Some([constructor, destructor]) = &field.lifetime else { return Ok(None) };
        let [construct, destroy] =
            [constructor, destructor].map(|it| wrapper_named(py, module, it));
        Ok(Some(Self { offset: field.offset as usize, construct: construct?, destroy: destroy? }))
    }
}

/// Constructs the fields in order. If one raises, those before it are destroyed again.
///
/// # Safety
/// The object has these fields, and none is constructed.
pub unsafe fn construct_all(fields: &[CppField], object: &Bound<'_, PyAny>) -> Option<()> {
    let start = object.as_ptr().cast::<u8>();
    // SAFETY: each offset is that of a field for which its functions were made.
    unsafe {
        let Some(failed) = fields.iter().position(|it| (it.construct)(start.add(it.offset)) < 0)
        else {
            return Some(());
        };
        destroy_all(&fields[..failed], start);
    }
    None
}

/// # Safety
/// The object at `start` has these fields, which are constructed and are not used again.
pub unsafe fn destroy_all(fields: &[CppField], start: *mut u8) {
    // SAFETY: each offset is that of a field for which its functions were made.
    fields.iter().rev().for_each(|it| _ = unsafe { (it.destroy)(start.add(it.offset)) });
}
