//! Shares functions, variables and classes with modules that Cython built.
//!
//! Such a module finds functions and variables in the dict `__pyx_capi__`, and a class's virtual
//! table in its attribute `__pyx_vtable__`. Each is a capsule.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr::{null, with_exposed_provenance_mut};

use pyo3::exceptions::PyImportError;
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
    let (table, names) = (PyDict::new(py), &module.tables.capsules);
    for export in &module.tables.exports {
        if let Ok(at) = names.binary_search_by(|(name, _)| name.cmp(&export.name)) {
            let address = module.address(py, &export.address)?;
            table.set_item(&export.name, capsule(py, address, Some(&names[at].1))?)?;
        }
    }
    if table.is_empty() { Ok(()) } else { module.globals.bind(py).set_item("__pyx_capi__", table) }
}

/// The size of the instances of a row of the module's classes, if Cython lays them out as we do.
fn shared_size(module: &Module, row: u32) -> Option<u32> {
    module.tables.shared_classes.iter().find(|it| it.0 == row).map(|it| it.1)
}

/// Publishes the virtual table of a class that the module defines. Cython refuses a class that has
/// `None` there, which also hides the table of its base.
pub fn export_vtable(py: Python<'_>, module: &Module, row: u32, class: &Class) -> PyResult<()> {
    match class.info.map(|info| &info.vtable).filter(|vtable| !vtable.is_empty()) {
        Some(vtable) if shared_size(module, row).is_some() => {
            let table = capsule(py, vtable.as_ptr().expose_provenance(), None)?;
            class.object.setattr(py, VTABLE, table)
        }
        Some(_) => class.object.setattr(py, VTABLE, py.None()),
        None => Ok(()),
    }
}

/// The class `name` of a module that hotloop did not build, for a row of `module`'s classes.
pub fn import_class(
    other: &Bound<'_, PyModule>,
    name: &str,
    module: &Module,
    row: u32,
) -> PyResult<Class> {
    let refuse = |reason: &str| {
        PyImportError::new_err(format!(
            "cannot cimport {name} from {}: {reason}",
            other.name().map_or(String::new(), |it| it.to_string())
        ))
    };
    let size = shared_size(module, row).ok_or_else(|| {
        refuse("it has a memoryview attribute, or a C method that Cython calls in another way, so hotloop must build that module too")
    })?;
    let class = other.getattr(name)?.cast_into::<PyType>()?;
    if class.getattr("__basicsize__")?.ne(size)? {
        return Err(refuse(
            "its size differs from that in the `.pxd` file; build both modules again",
        ));
    }
    Ok(Class { object: class.unbind(), info: None })
}

/// The entry at `index` in the virtual table of a class that [`import_class`] has given.
pub fn foreign_method(class: &Bound<'_, PyType>, index: u32) -> PyResult<usize> {
    let (_, table) = open_capsule(&class.getattr(VTABLE)?)?;
    // SAFETY: the table has the methods that the class's `.pxd` file declares.
    Ok(unsafe { *with_exposed_provenance_mut::<usize>(table).add(index as usize) })
}
