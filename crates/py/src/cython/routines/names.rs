//! Globals, imports, and what code asks of a type that it names.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;

use pyo3::exceptions::{PyAttributeError, PyImportError, PyNameError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{Borrowed, ffi};

use crate::cpython_internals::dicts::dict_version;
use crate::cython::abi::{Object, RawObject, Returned, api, guard, own};

fn undefined(name: Object) -> PyErr {
    PyNameError::new_err(format!("name '{}' is not defined", *name))
}

/// The inline cache of one use of a global. It starts as zeros, in the module's state. Only a build
/// with a GIL ever writes to it.
#[repr(C)]
pub struct GlobalCache {
    /// Those of the globals and of the builtins.
    versions: Cell<[u64; 2]>,
    /// Null, or borrowed from one of the two for as long as they have those versions.
    found: Cell<RawObject>,
}

/// A global of the module, or else a builtin. `dicts` are the globals and then the builtins.
pub extern "C" fn load_global<'py>(
    dicts: &[Borrowed<'_, 'py, PyDict>; 2],
    name: Object,
    cache: &GlobalCache,
) -> Returned<'py> {
    let py = dicts[0].py();
    let versions = dict_version(&dicts[0]).zip(dict_version(&dicts[1])).map(<[u64; 2]>::from);
    if versions == Some(cache.versions.get()) && !cache.found.get().is_null() {
        // SAFETY: neither dictionary has changed, so one of them still holds the object.
        return unsafe { own(py, ffi::Py_NewRef(cache.found.get())) };
    }
    let mut found = null_mut();
    // SAFETY: the objects are alive. The first call that does not return zero leaves a new
    // reference in `found`, or null if it has failed.
    let found = unsafe {
        let mut get =
            |dict: RawObject| ffi::compat::PyDict_GetItemRef(dict, name.as_ptr(), &mut found);
        if dicts.iter().all(|dict| get(dict.as_ptr()) == 0) {
            return guard(py, || Err(undefined(name)));
        }
        own(py, found)?
    };
    #[cfg(Py_3_15)]
    if crate::cpython_internals::types::is_lazy_import(&found) {
        return guard(py, || {
            let value = found.call_method0("resolve")?;
            dicts[0].set_item(name, &value).map(|()| Some(value))
        });
    }
    if let Some(versions) = versions {
        cache.versions.set(versions);
        cache.found.set(found.as_ptr());
    }
    Some(found)
}

/// `del name`, for a global.
pub extern "C" fn delete_global(globals: Borrowed<PyDict>, name: Object) -> c_int {
    guard(name.py(), || match globals.contains(name)? {
        true => globals.del_item(name).map(|()| 0),
        false => Err(undefined(name)),
    })
}

/// `from module import name`.
pub extern "C" fn import_from<'py>(module: Object<'_, 'py>, name: Object) -> Returned<'py> {
    let (py, found) = (module.py(), api::PyObject_GetAttr(module, name));
    if found.is_some() || !api::catch_exception::<PyAttributeError>(py) {
        return found;
    }
    // In a circular import, a submodule is known before it is an attribute of its package.
    guard(py, || {
        let package = module.cast::<PyModule>().ok().and_then(|module| module.name().ok());
        let dotted = package.map(|it| PyString::new(py, &format!("{it}.{}", *name)).into_any());
        match dotted.and_then(|dotted| api::PyImport_GetModule(dotted.as_borrowed())) {
            None => Err(PyImportError::new_err(format!("cannot import name {}", *name))),
            submodule => Ok(submodule),
        }
    })
}

/// `isinstance` for a type that is known when compiling, so `__instancecheck__` is not asked.
pub extern "C" fn is_instance(object: Object, class: Object) -> c_int {
    match class.cast::<PyType>() {
        Ok(class) => api::has_type(&object, &class).into(),
        // A variable that is declared as `type` may hold `None`, for which Python has an error.
        Err(_) => api::PyObject_IsInstance(object, class),
    }
}

/// `class.__new__(class)`.
pub extern "C" fn allocate<'py>(class: Borrowed<'_, 'py, PyType>) -> Returned<'py> {
    let py = class.py();
    if let Some(object) = crate::cython::classes::allocate(class) {
        return object;
    }
    guard(py, || {
        // SAFETY: the type is alive.
        let new = unsafe { (*class.as_type_ptr()).tp_new };
        let refuse = || format!("cannot create '{}' instances", api::class_name(&class));
        let new = new.ok_or_else(|| PyTypeError::new_err(refuse()))?;
        // SAFETY: the slot is the type's own, and returns a new reference or null.
        Ok(unsafe { own(py, new(class.as_type_ptr(), PyTuple::empty(py).as_ptr(), null_mut())) })
    })
}
