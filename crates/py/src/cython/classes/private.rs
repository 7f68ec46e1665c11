//! Lets the interpreted code of a module reach what only typed code may see of an instance.

use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use super::ClassInfo;
use super::fields::FieldAccessor;
use crate::cython::calls::function::Function;
use crate::cython::calls::methods;

/// A proxy for an object that also has its private fields and `cdef` methods as attributes.
#[pyclass(frozen, module = "hotloop")]
pub struct PrivateAccess {
    pub object: Py<PyAny>,
}

fn find_field(object: &Bound<'_, PyAny>, name: &str) -> Option<FieldAccessor> {
    let (owner, field) =
        ClassInfo::of_instance(object)?.all_fields().find(|(_, it)| it.name == name)?;
    FieldAccessor::new(owner, field)
}

#[pymethods]
impl PrivateAccess {
    fn __getattribute__<'py>(&self, name: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        let (py, object, text) = (name.py(), self.object.bind(name.py()), name.to_str()?);
        if let Some(field) = find_field(object, text) {
            return field.get(object);
        }
        let class = object.cast::<PyType>().ok().and_then(ClassInfo::of_type);
        let info = class.or_else(|| ClassInfo::of_instance(object));
        for ClassInfo { module, definition, .. } in
            info.into_iter().flat_map(ClassInfo::with_ancestors)
        {
            let mut rows = definition.private_methods.iter();
            if let Some(&row) =
                rows.find(|row| module.tables.callables[**row as usize].name == text)
            {
                let function = Function::compiled(py, module, row, None)?.into_any();
                return if class.is_some() {
                    Ok(function)
                } else {
                    methods::bind(function, object)
                };
            }
        }
        object.getattr(name)
    }

    fn __setattr__(&self, name: &Bound<'_, PyString>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let object = self.object.bind(name.py());
        match find_field(object, name.to_str()?) {
            Some(field) => field.set(object, value),
            None => object.setattr(name, value),
        }
    }
}
