//! `hotloop._hotloop`: the only crate that knows Python. The package's classes derive from
//! [`launcher::Launcher`], whose `vectorcall` is the one path of every call.

mod call;
mod caller;
mod classify;
mod cpython_internals;
mod cuda;
mod cython;
mod errors;
mod errstate;
mod function;
mod gil;
mod keywords;
mod launcher;
mod listing;
mod numpy_layout;
mod python_ast;
mod report;
mod runtime;
mod ufunc;
mod vectorcall;

use pyo3::prelude::*;

#[pymodule]
fn _hotloop(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("CompileError", module.py().get_type::<errors::CompileError>())?;
    module.add_class::<launcher::Launcher>()?;
    module.add_class::<report::Report>()?;
    cpython_internals::register(module)?;
    cuda::register(module)?;
    cython::register(module)?;
    function::register(module)?;
    python_ast::register(module)?;
    runtime::register(module)
}

/// An empty module that needs the GIL, so that a free-threaded Python turns that on to import it.
#[pymodule(gil_used = true)]
fn _needs_gil(_module: &Bound<'_, PyModule>) -> PyResult<()> {
    Ok(())
}
