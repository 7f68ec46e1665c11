//! The runtime of Cython modules.
//!
//! Cython generates C for every wrapper, conversion and type. A module that hotloop builds has
//! only three things: machine code for its typed functions, Python bytecode for the rest (its
//! *interpreted code*), and tables that describe both. The code here reads those tables, and is shared
//! by all modules.
//!
//! | Part | Job |
//! |---|---|
//! | [`build`], [`load`], [`link`] | Make a data file, and load one as a [`module::Module`] |
//! | [`handle`] | Lets the interpreted code reach machine code and C variables |
//! | [`calls`] | Calls from Python into machine code |
//! | [`routines`] | Calls from machine code into Python |
//! | [`convert`], [`views`] | Conversions between objects and C values, and typed memoryviews |
//! | [`classes`] | The types of `cdef class` statements |
//! | [`cython_abi`] | What a module shares with those that Cython built |
//! | [`abi`] | The types that make functions safe at the boundary with C |
//!
//! Like any extension module, a loaded module is never unloaded, so its data is `'static`.

mod abi;
mod build;
mod calls;
mod classes;
mod convert;
mod cpp;
mod cython_abi;
mod enums;
mod handle;
mod libraries;
mod link;
mod load;
mod module;
mod public;
mod routines;
mod shim;
mod source_files;
mod traceback;
mod views;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(build::cython_build, module)?)?;
    module.add_function(wrap_pyfunction!(build::cython_is_current, module)?)?;
    module.add_function(wrap_pyfunction!(build::cython_statement_lines, module)?)?;
    module.add_function(wrap_pyfunction!(build::cython_has_shim, module)?)?;
    module.add_function(wrap_pyfunction!(shim::cython_cache_load, module)?)?;
    module.add_function(wrap_pyfunction!(shim::cython_cache_store, module)?)?;
    module.add_function(wrap_pyfunction!(load::cython_load_extension, module)?)?;
    module.add_function(wrap_pyfunction!(load::cython_execute, module)?)?;
    module.add_function(wrap_pyfunction!(load::cython_load, module)?)?;
    module.add_function(wrap_pyfunction!(routines::gil::_gil_acquisitions, module)?)
}

/// The part of the runtime that is written in Python.
fn support(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("hotloop._cython.support")
}
