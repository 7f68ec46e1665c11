//! The fields of a `cdef class` as Python sees them: attributes, private access and pickles.

use std::ffi::{CString, c_int, c_void};
use std::ptr::{self, null_mut};

use hotloop_driver::cython::tables::{Access, ClassDefinition, Field, Shape};
use pyo3::exceptions::{PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};
use pyo3::{ffi, intern};

use super::Record;
use crate::cython::function::Function;
use crate::cython::instance::Instance;
use crate::cython::{Object, guard, values};

/// A field that converts.
struct Attribute {
    instance: &'static Instance,
    shape: &'static Shape,
    offset: usize,
}

impl Attribute {
    fn new(record: &Record, field: &Field) -> Option<Self> {
        Some(Self {
            instance: record.instance,
            shape: record.shape(field)?,
            offset: field.offset as usize,
        })
    }

    /// `object` is an instance of the field's class.
    unsafe fn get<'py>(&self, object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        values::read(
            object.py(),
            self.instance,
            self.shape,
            object.as_ptr().byte_add(self.offset).cast(),
        )
    }

    unsafe fn set(&self, object: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        values::assign(
            self.instance,
            self.shape,
            value,
            object.as_ptr().byte_add(self.offset).cast(),
        )
    }
}

unsafe extern "C" fn get(object: Object, attribute: *mut c_void) -> Object {
    let object = Borrowed::from_ptr(Python::assume_attached(), object);
    guard(null_mut(), || (*attribute.cast::<Attribute>()).get(&object).map(Bound::into_ptr))
}

unsafe extern "C" fn set(object: Object, value: Object, attribute: *mut c_void) -> c_int {
    let (py, attribute) = (Python::assume_attached(), &*attribute.cast::<Attribute>());
    let value = match attribute.shape {
        _ if !value.is_null() => value,
        Shape::Object(_) => ffi::Py_None(),
        _ => return guard(-1, || Err(PyNotImplementedError::new_err("__del__"))),
    };
    guard(-1, || {
        attribute.set(&Borrowed::from_ptr(py, object), &Borrowed::from_ptr(py, value)).map(|()| 0)
    })
}

/// The type's `tp_getset`.
pub(super) fn descriptors(record: &Record) -> PyResult<&'static [ffi::PyGetSetDef]> {
    let mut descriptors = Vec::new();
    for field in &record.definition.fields {
        let is_visible = field.access != Access::Private || field.name == "__dict__";
        if let Some(attribute) = Attribute::new(record, field).filter(|_| is_visible) {
            descriptors.push(ffi::PyGetSetDef {
                name: CString::new(&*field.name)?.into_raw(),
                get: Some(get),
                set: (field.access == Access::Public).then_some(set),
                doc: ptr::null(),
                closure: Box::into_raw(Box::new(attribute)).cast(),
            });
        }
    }
    descriptors.push(ffi::PyGetSetDef::default());
    Ok(descriptors.leak())
}

/// The type's `tp_members`, which say where its weak references and its dictionary are.
pub(super) fn members(definition: &ClassDefinition) -> Vec<ffi::PyMemberDef> {
    let member = |field: &Field| {
        let name = match &*field.name {
            "__weakref__" => c"__weaklistoffset__",
            "__dict__" => c"__dictoffset__",
            _ => return None,
        };
        let (type_code, offset) = (ffi::Py_T_PYSSIZET, field.offset as isize);
        Some(ffi::PyMemberDef {
            name: name.as_ptr(),
            type_code,
            offset,
            flags: ffi::Py_READONLY,
            doc: ptr::null(),
        })
    };
    definition.fields.iter().filter_map(member).chain([ffi::PyMemberDef::default()]).collect()
}

fn record_of(object: &Bound<'_, PyAny>) -> Option<&'static Record> {
    // SAFETY: a live object's type.
    unsafe { Record::of(ffi::Py_TYPE(object.as_ptr())) }
}

fn all_fields(record: &'static Record) -> impl Iterator<Item = (&'static Record, &'static Field)> {
    record
        .lineage()
        .flat_map(|record| record.definition.fields.iter().map(move |field| (record, field)))
}

/// An object as typed code sees it, with its private fields and `cdef` methods.
#[pyclass(frozen, module = "hotloop")]
pub struct Private {
    pub object: Py<PyAny>,
}

impl Private {
    fn attribute(&self, py: Python<'_>, name: &str) -> Option<Attribute> {
        let (record, field) =
            all_fields(record_of(self.object.bind(py))?).find(|(_, field)| field.name == name)?;
        Attribute::new(record, field)
    }
}

#[pymethods]
impl Private {
    fn __getattribute__<'py>(&self, name: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        let (py, object, text) = (name.py(), self.object.bind(name.py()), name.to_str()?);
        if let Some(attribute) = self.attribute(py, text) {
            // SAFETY: the field is one of the object's class.
            return unsafe { attribute.get(object) };
        }
        for Record { instance, definition, .. } in
            record_of(object).into_iter().flat_map(Record::lineage)
        {
            let mut rows = definition.private_methods.iter();
            if let Some(&row) =
                rows.find(|row| instance.tables.callables[**row as usize].name == text)
            {
                return Function::create(py, instance, row, None)?
                    .call_method1("__get__", (object,));
            }
        }
        object.getattr(name)
    }

    fn __setattr__(&self, name: &Bound<'_, PyString>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let object = self.object.bind(name.py());
        match self.attribute(name.py(), name.to_str()?) {
            // SAFETY: the field is one of the object's class.
            Some(attribute) => unsafe { attribute.set(object, value) },
            None => object.setattr(name, value),
        }
    }
}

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

#[pyfunction]
pub fn cython_get_fields<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(object.py());
    for (name, attribute) in pickled_of(object)? {
        // SAFETY: the field is one of the object's class.
        fields.set_item(name, unsafe { attribute.get(object)? })?;
    }
    Ok(fields)
}

#[pyfunction]
pub fn cython_set_fields(object: &Bound<'_, PyAny>, values: &Bound<'_, PyDict>) -> PyResult<()> {
    let fields = pickled_of(object)?;
    let changed =
        || PyValueError::new_err("the class's attributes have changed since this was pickled");
    if fields.len() != values.len() {
        return Err(changed());
    }
    // SAFETY: the fields are those of the object's class.
    fields.iter().try_for_each(|(name, attribute)| unsafe {
        attribute.set(object, &values.get_item(name)?.ok_or_else(changed)?)
    })
}

/// Gives a class `__reduce__` and `__setstate__`, unless it or a base pickles in its own way.
pub(super) fn add_pickling(
    record: &Record,
    class: &Bound<'_, PyAny>,
    namespace: &Bound<'_, PyDict>,
) -> PyResult<()> {
    static METHODS: PyOnceLock<Py<PyTuple>> = PyOnceLock::new();
    let (py, plain) = (class.py(), class.py().get_type::<PyAny>());
    let load = || {
        Ok::<_, PyErr>(
            py.import("hotloop._cython.loader")?
                .getattr("PICKLING")?
                .cast_into::<PyTuple>()?
                .unbind(),
        )
    };
    let [reduce, set_state] = METHODS.get_or_try_init(py, load)?.bind(py).as_slice() else {
        return Ok(());
    };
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
