//! A property of machine code becomes an attribute of the type, as in Cython, which is quicker to
//! reach than a `property` object.

use std::ffi::{CString, c_int, c_void};
use std::ptr::{self, null_mut};

use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{ffi, intern};

use crate::cython::function::{Function, Method};
use crate::cython::{Object, guard};

struct Accessors {
    get: Method,
    set: Option<Method>,
    delete: Option<Method>,
}

unsafe extern "C" fn get(object: Object, accessors: *mut c_void) -> Object {
    (*accessors.cast::<Accessors>()).get.call(&object, 1, null_mut())
}

unsafe extern "C" fn set(object: Object, value: Object, accessors: *mut c_void) -> c_int {
    let accessors = &*accessors.cast::<Accessors>();
    let (method, count, name) = match value.is_null() {
        true => (&accessors.delete, 1, "__del__"),
        false => (&accessors.set, 2, "__set__"),
    };
    let Some(method) = method else {
        return guard(-1, || Err(PyNotImplementedError::new_err(name)));
    };
    let result = method.call([object, value].as_ptr(), count, null_mut());
    Bound::from_owned_ptr_or_opt(Python::assume_attached(), result).map_or(-1, |_| 0)
}

/// What `class` should hold in place of `value`, if that is such a property.
pub(super) fn descriptor<'py>(
    class: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    value: &Bound<'py, PyAny>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = class.py();
    if value.get_type_ptr() != &raw mut ffi::PyProperty_Type {
        return Ok(None);
    }
    let parts = [intern!(py, "fget"), intern!(py, "fset"), intern!(py, "fdel")];
    let [getter, setter, deleter] = parts.map(|part| value.getattr(part));
    let parts = [getter?, setter?, deleter?];
    let is_native = parts.iter().all(|part| part.is_none() || part.is_instance_of::<Function>());
    let ([Some(getter), setter, deleter], true) = (parts.each_ref().map(Method::new), is_native)
    else {
        return Ok(None);
    };
    let documentation = value.getattr(intern!(py, "__doc__"))?;
    let documentation = documentation.extract::<&str>().ok().and_then(|it| CString::new(it).ok());
    let definition = Box::leak(Box::new(ffi::PyGetSetDef {
        name: CString::new(name.to_str()?)?.into_raw(),
        get: Some(get),
        set: (setter.is_some() || deleter.is_some()).then_some(set),
        doc: documentation.map_or(ptr::null(), |text| text.into_raw()),
        closure: Box::into_raw(Box::new(Accessors { get: getter, set: setter, delete: deleter }))
            .cast(),
    }));
    // SAFETY: `class` is a type, and the definition lasts for ever.
    unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyDescr_NewGetSet(class.as_ptr().cast(), definition))
    }
    .map(Some)
}
