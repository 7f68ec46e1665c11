//! Connects a module's `public` names with their symbols in its shim, through which C uses them.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::ptr::with_exposed_provenance;

use hotloop_driver::cython::tables::PUBLIC_SYMBOLS;
use pyo3::prelude::*;

use super::module::Module;

/// The memory that the shim has for a symbol. Without a shim no C is linked with the module.
fn memory_for(module: &Module, symbol: &str) -> PyResult<Option<*mut u8>> {
    let Some(address) = module.libraries.address(PUBLIC_SYMBOLS) else { return Ok(None) };
    let symbol = CString::new(symbol)?;
    // SAFETY: a shim defines the function so.
    let find =
        unsafe { std::mem::transmute::<usize, extern "C" fn(*const c_char) -> *mut u8>(address) };
    Ok(Some(find(symbol.as_ptr())).filter(|memory| !memory.is_null()))
}

/// The address of a variable whose first value lies at this offset in the state.
pub fn place_variable(module: &Module, symbol: &str, offset: u32, size: u32) -> PyResult<usize> {
    let own = module.state + offset as usize;
    let Some(shared) = memory_for(module, symbol)? else { return Ok(own) };
    // SAFETY: both have room for the variable, and no code that uses it has run.
    unsafe { shared.copy_from_nonoverlapping(with_exposed_provenance(own), size as usize) };
    Ok(shared.expose_provenance())
}

/// Points the symbols of functions and classes to them.
pub fn publish(py: Python<'_>, module: &Module) -> PyResult<()> {
    for (symbol, address) in &module.tables.publics {
        if let Some(word) = memory_for(module, symbol)? {
            // SAFETY: the shim has an aligned word for each of these.
            unsafe { word.cast::<usize>().write(module.address(py, address)?) };
        }
    }
    Ok(())
}
