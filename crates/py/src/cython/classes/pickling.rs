//! The `__reduce__` and `__setstate__` of every `cdef class` that has none of its own.

use std::ffi::CStr;
use std::ptr::null_mut;

use hotloop_driver::cython::tables::Shape;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};
use pyo3::{IntoPyObjectExt, ffi, intern};

use super::Record;
use super::fields::{Attribute, all_fields, record_of};
use crate::cython::{Object, guard};

/// The fields that a pickle holds, in order of name, or why there can be none.
fn pickled(record: &'static Record) -> Result<Vec<(&'static str, Attribute)>, String> {
    if record.lineage().any(|record| record.hooks.get().is_some_and(|hooks| hooks.cinit.is_some()))
    {
        return Err("no default __reduce__ due to non-trivial __cinit__".into());
    }
    let mut fields = Vec::new();
    for (owner, field) in
        all_fields(record).filter(|(_, field)| !matches!(&*field.name, "__weakref__" | "__dict__"))
    {
        let name = &*field.name;
        match Attribute::new(owner, field) {
            Some(Attribute { shape: Shape::Record(_), .. })
                if record.definition.auto_pickle != Some(true) =>
            {
                return Err(format!(
                    "Pickling of struct members such as self.{name} must be explicitly requested with @auto_pickle(True)"
                ));
            }
            Some(attribute) if !matches!(attribute.shape, Shape::String { .. }) => {
                fields.push((name, attribute))
            }
            _ => {
                return Err(format!(
                    "self.{name} cannot be converted to a Python object for pickling"
                ));
            }
        }
    }
    fields.sort_by_key(|(name, _)| *name);
    Ok(fields)
}

fn pickled_of(object: &Bound<'_, PyAny>) -> PyResult<Vec<(&'static str, Attribute)>> {
    record_of(object).map_or(Ok(Vec::new()), pickled).map_err(PyTypeError::new_err)
}

unsafe extern "C" fn reduce(object: Object, _: Object) -> Object {
    let py = Python::assume_attached();
    let object = Borrowed::from_ptr(py, object);
    guard(null_mut(), || {
        let fields = PyDict::new(py);
        for (name, attribute) in pickled_of(&object)? {
            fields.set_item(name, attribute.get(&object)?)?;
        }
        let create = py.import("copyreg")?.getattr("__newobj__")?;
        let state = (fields, object.getattr_opt("__dict__")?);
        Ok((create, (object.get_type(),), state).into_py_any(py)?.into_ptr())
    })
}

unsafe extern "C" fn set_state(object: Object, state: Object) -> Object {
    let py = Python::assume_attached();
    let (object, state) = (Borrowed::from_ptr(py, object), Borrowed::from_ptr(py, state));
    let changed =
        || PyValueError::new_err("the class's attributes have changed since this was pickled");
    guard(null_mut(), || {
        let (values, others): (Bound<'_, PyDict>, Bound<'_, PyAny>) = state.extract()?;
        let fields = pickled_of(&object)?;
        if fields.len() != values.len() {
            return Err(changed());
        }
        for (name, attribute) in fields {
            attribute.set(&object, &values.get_item(name)?.ok_or_else(changed)?)?;
        }
        if others.is_truthy()? {
            object.getattr("__dict__")?.call_method1("update", (others,))?;
        }
        Ok(py.None().into_ptr())
    })
}

/// A method that any class can hold.
fn method(
    py: Python<'_>,
    name: &'static CStr,
    function: ffi::PyCFunction,
    ml_flags: std::ffi::c_int,
) -> PyResult<Py<PyAny>> {
    let definition = Box::leak(Box::new(ffi::PyMethodDef {
        ml_name: name.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunction: function },
        ml_flags,
        ml_doc: std::ptr::null(),
    }));
    // SAFETY: the definition lasts for ever, and both functions take any object.
    unsafe {
        let method = ffi::PyDescr_NewMethod(&raw mut ffi::PyBaseObject_Type, definition);
        Bound::from_owned_ptr_or_err(py, method).map(Bound::unbind)
    }
}

/// Gives a class `__reduce__` and `__setstate__`, unless it or a base pickles in its own way.
pub(super) fn add_pickling(
    record: &Record,
    class: &Bound<'_, PyAny>,
    namespace: &Bound<'_, PyDict>,
) -> PyResult<()> {
    static METHODS: PyOnceLock<[Py<PyAny>; 2]> = PyOnceLock::new();
    let (py, plain) = (class.py(), class.py().get_type::<PyAny>());
    let make = || -> PyResult<_> {
        let reduce = method(py, c"__reduce__", reduce, ffi::METH_NOARGS)?;
        Ok([reduce, method(py, c"__setstate__", set_state, ffi::METH_O)?])
    };
    let [reduce, set_state] = METHODS.get_or_try_init(py, make)?;
    let is_default = |name: &Bound<'_, PyString>| -> PyResult<bool> {
        Ok(match (class.getattr_opt(name)?, plain.getattr_opt(name)?) {
            (Some(own), default) => {
                own.is(reduce) || default.is_some_and(|default| own.is(default))
            }
            (None, _) => true,
        })
    };
    let [reduce_name, reduce_ex, get_state] =
        [intern!(py, "__reduce__"), intern!(py, "__reduce_ex__"), intern!(py, "__getstate__")];
    if !is_default(reduce_name)? || !is_default(reduce_ex)? {
        return Ok(());
    }
    if !is_default(get_state)? || record.definition.auto_pickle == Some(false) {
        return class.setattr(reduce_name, plain.getattr(reduce_name)?);
    }
    class.setattr(reduce_name, reduce)?;
    if !namespace.contains("__setstate__")? {
        class.setattr(intern!(py, "__setstate__"), set_state)?;
    }
    Ok(())
}
