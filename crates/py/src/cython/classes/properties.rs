//! Turns a `property` of compiled functions into a getset descriptor, as Cython does. That is
//! quicker to reach.

use std::ffi::{CString, c_int};
use std::ptr;

use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use pyo3::{ffi, intern};

use crate::cython::abi::{Object, Returned, c_function2, c_function3, fail, status};
use crate::cython::calls::function::Function;
use crate::cython::calls::methods::Method;

struct Property {
    getter: Method,
    setter: Option<Method>,
    deleter: Option<Method>,
}

extern "C" fn get<'py>(object: Object<'_, 'py>, property: &Property) -> Returned<'py> {
    property.getter.call([object])
}

/// A missing value means `del`.
extern "C" fn set<'py>(
    object: Object<'_, 'py>,
    value: Option<Object<'_, 'py>>,
    property: &Property,
) -> c_int {
    match (value, &property.setter, &property.deleter) {
        (Some(value), Some(setter), _) => status(setter.call([object, value])),
        (None, _, Some(deleter)) => status(deleter.call([object])),
        _ => fail(
            object.py(),
            PyNotImplementedError::new_err(value.map_or("__del__", |_| "__set__")),
        ),
    }
}

/// What `class` should hold in place of `value`, if that is such a property.
pub fn descriptor<'py>(
    class: &Bound<'py, PyType>,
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
    let is_compiled = parts.iter().all(|part| part.is_none() || part.is_instance_of::<Function>());
    let ([Some(getter), setter, deleter], true) = (parts.each_ref().map(Method::new), is_compiled)
    else {
        return Ok(None);
    };
    let documentation = value.getattr(intern!(py, "__doc__"))?;
    let documentation = documentation.extract::<&str>().ok().and_then(|it| CString::new(it).ok());
    let definition = Box::leak(Box::new(ffi::PyGetSetDef {
        name: CString::new(name.to_str()?)?.into_raw(),
        get: Some(c_function2(get)),
        set: (setter.is_some() || deleter.is_some()).then(|| c_function3(set)),
        doc: documentation.map_or(ptr::null(), |text| text.into_raw()),
        closure: Box::into_raw(Box::new(Property { getter, setter, deleter })).cast(),
    }));
    // SAFETY: the definition is never freed, and its closure is what its functions expect. The
    // result is a new reference or null.
    unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyDescr_NewGetSet(class.as_type_ptr(), definition))
            .map(Some)
    }
}
