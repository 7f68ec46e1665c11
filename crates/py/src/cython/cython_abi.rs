//! Shares functions, variables and classes with modules that Cython built.
//!
//! Such a module finds functions and variables in the dict `__pyx_capi__`, and a class's virtual
//! table in its attribute `__pyx_vtable__`. Each is a capsule.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr::{null, with_exposed_provenance_mut};
use std::slice;

use hotloop_driver::cython::Code;
use hotloop_driver::cython::tables::{self, Slot, trampoline};
use pyo3::exceptions::{PyImportError, PyMemoryError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

use super::classes::Class;
use super::libraries::open_capsule;
use super::module::Module;

const VTABLE: &str = "__pyx_vtable__";

fn capsule<'py>(
    py: Python<'py>,
    address: usize,
    name: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let name = name.map(CString::new).transpose()?.map_or(null(), |name| name.into_raw());
    // SAFETY: the GIL is held, the name is never freed, and the result is a new reference or null.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(with_exposed_provenance_mut(address), name, None),
        )
    }
}

/// Gives the module its `__pyx_capi__`, if it has anything to put there.
pub fn export_capsules(py: Python<'_>, module: &Module) -> PyResult<()> {
    let table = PyDict::new(py);
    for export in &module.tables.exports {
        if let Some(name) = &export.capsule {
            let address = module.address(py, &export.address)?;
            table.set_item(&export.name, capsule(py, address, Some(name))?)?;
        }
    }
    if table.is_empty() { Ok(()) } else { module.globals.bind(py).set_item("__pyx_capi__", table) }
}

/// Makes the module's trampolines, and fills their slots.
pub fn make_trampolines(py: Python<'_>, module: &Module) -> PyResult<()> {
    let (mut bytes, mut starts) = (Vec::new(), Vec::new());
    for (offset, slot) in &module.tables.slots {
        if let Slot::Trampoline { for_c, own } = slot {
            let for_c = for_c.as_ref().map_or(Ok(0), |name| module.symbol(py, name))?;
            starts.push((*offset, bytes.len()));
            let words = trampoline::words(for_c, module.symbol(py, own)?);
            bytes.extend(words.into_iter().flat_map(u64::to_le_bytes));
        }
    }
    if !bytes.is_empty() {
        let code = Code::from_bytes(&bytes).map_err(|it| PyMemoryError::new_err(it.to_string()))?;
        let first = Box::leak(Box::new(code)).entry().expose_provenance();
        starts.into_iter().for_each(|(offset, start)| module.set_word(offset, first + start));
    }
    Ok(())
}

/// Publishes the virtual table of a class that the module defines. Cython refuses a class that has
/// `None` there, which also hides the table of its base.
pub fn export_vtable(py: Python<'_>, row: &tables::Class, class: &Class) -> PyResult<()> {
    match class.vtable {
        [] => Ok(()),
        _ if !row.suits_c => class.object.setattr(py, VTABLE, py.None()),
        table => {
            class.object.setattr(py, VTABLE, capsule(py, table.as_ptr().expose_provenance(), None)?)
        }
    }
}

/// The class for a row, from a module that hotloop did not build.
pub fn import_class(other: &Bound<'_, PyModule>, row: &tables::Class) -> PyResult<Class> {
    let refuse = |reason: &str| {
        let module = other.name().map_or(String::new(), |it| it.to_string());
        PyImportError::new_err(format!("cannot cimport {} from {module}: {reason}", row.name))
    };
    if !row.suits_c {
        return Err(refuse(
            "it is not known how C passes a struct to one of its methods, so hotloop must build that module too",
        ));
    }
    let class = other.getattr(&row.name)?.cast_into::<PyType>()?;
    if class.getattr("__basicsize__")?.ne(row.size)? {
        return Err(refuse(
            "its size differs from that in the `.pxd` file; build both modules again",
        ));
    }
    let mut vtable = &[][..];
    if row.slots > 0 {
        let (_, table) = open_capsule(&class.getattr(VTABLE)?)?;
        // SAFETY: the table is static, and has the slots that the class's `.pxd` file declares.
        vtable = unsafe {
            slice::from_raw_parts(with_exposed_provenance_mut(table), row.slots as usize)
        };
    }
    Ok(Class { object: class.unbind(), info: None, vtable })
}
