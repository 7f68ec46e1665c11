//! The fields of a `cdef class` as Python reads and writes them.

use std::ffi::{CString, c_int};
use std::ptr;

use hotloop_driver::cython::tables::{Access, ClassDefinition, Field, Shape};
use pyo3::exceptions::{PyNotImplementedError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;

use super::ClassInfo;
use crate::cython::abi::{Object, Owned, Returned, api, c_function2, c_function3, guard};
use crate::cython::convert::fast::FastConversion;
use crate::cython::convert::{self, to_python};

/// A field whose type converts to and from Python objects.
pub struct FieldAccessor {
    /// The class that declares it.
    owner: &'static ClassInfo,
    pub shape: &'static Shape,
    fast: FastConversion,
    offset: usize,
}

impl FieldAccessor {
    pub fn new(owner: &'static ClassInfo, field: &Field) -> Option<Self> {
        let shape = owner.shape(field)?;
        let fast = FastConversion::new(owner.module, shape, true);
        Some(Self { owner, shape, fast, offset: field.offset as usize })
    }

    /// The address of the field in an object, after a check that the object has it.
    fn locate(&self, object: &Bound<'_, PyAny>) -> PyResult<*mut u8> {
        let is_owner = |info: &ClassInfo| ptr::eq(info, self.owner);
        match ClassInfo::of_instance(object).is_some_and(|info| info.with_ancestors().any(is_owner))
        {
            true => Ok(object.as_ptr().wrapping_byte_add(self.offset).cast()),
            false => Err(PyTypeError::new_err(format!(
                "'{}' object lacks the field",
                api::type_name(object)
            ))),
        }
    }

    pub fn get<'py>(&self, object: &Bound<'py, PyAny>) -> PyResult<Owned<'py>> {
        // SAFETY: the object has the field, which always holds a valid value.
        unsafe { to_python::read(object.py(), self.owner.module, self.shape, self.locate(object)?) }
    }

    pub fn set(&self, object: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        // SAFETY: the object has the field, which owns a valid value.
        unsafe { convert::assign(self.owner.module, self.shape, value, self.locate(object)?) }
    }
}

/// The getter of a field's descriptor.
///
/// # Safety
/// The object is an instance of the field's class, which CPython checks before it calls a getter.
unsafe extern "C" fn get<'py>(object: Object<'_, 'py>, field: &FieldAccessor) -> Returned<'py> {
    // SAFETY: the object has the field, which is aligned and always holds a valid value.
    unsafe {
        let value = object.as_ptr().byte_add(field.offset).cast::<u8>();
        // On a free-threaded build, a thread that sets the field could free what this one reads.
        field.fast.read_number(object.py(), value).unwrap_or_else(|| {
            with_critical_section(&object, || match field.shape {
                Shape::Object(_) if let Some(held) = *value.cast::<Option<Object>>() => {
                    Some(held.to_owned())
                }
                shape => convert::to_object(field.owner.module, shape, value),
            })
        })
    }
}

/// The setter of a field's descriptor. A missing value means `del`.
///
/// # Safety
/// The object is an instance of the field's class, which CPython checks before it calls a setter.
unsafe extern "C" fn set(object: Object, value: Option<Object>, field: &FieldAccessor) -> c_int {
    // SAFETY: the object has the field, which is aligned.
    with_critical_section(&object, || unsafe {
        let out = object.as_ptr().byte_add(field.offset).cast();
        match value.and_then(|value| field.fast.write_number(value, out)) {
            Some(()) => 0,
            None => set_or_delete(object, value, field),
        }
    })
}

/// As in Cython, deleting a field that holds an object sets it to `None`.
///
/// # Safety
/// The object is an instance of the field's class.
#[inline(never)]
unsafe fn set_or_delete(object: Object, value: Option<Object>, field: &FieldAccessor) -> c_int {
    let py = object.py();
    guard(py, || {
        let value = match (&value, field.shape) {
            (Some(value), _) => value.as_borrowed(),
            (None, Shape::Object(_)) => api::none(py),
            (None, _) => return Err(PyNotImplementedError::new_err("__del__")),
        };
        // SAFETY: the object has the field, which owns a valid value.
        unsafe {
            convert::assign(
                field.owner.module,
                field.shape,
                &value,
                object.as_ptr().byte_add(field.offset).cast(),
            )?
        };
        Ok(0)
    })
}

/// The type's `tp_getset`, which is never freed.
pub fn descriptors(info: &'static ClassInfo) -> PyResult<&'static [ffi::PyGetSetDef]> {
    let mut descriptors = Vec::new();
    for field in &info.definition.fields {
        let is_visible = field.access != Access::Private || field.name == "__dict__";
        if let Some(accessor) = FieldAccessor::new(info, field).filter(|_| is_visible) {
            let doc = field.doc.as_deref().map(CString::new).transpose()?;
            descriptors.push(ffi::PyGetSetDef {
                name: CString::new(&*field.python_name)?.into_raw(),
                get: Some(c_function2(get)),
                set: (field.access == Access::Public).then(|| c_function3(set)),
                doc: doc.map_or(ptr::null(), |doc| doc.into_raw()),
                closure: Box::into_raw(Box::new(accessor)).cast(),
            });
        }
    }
    descriptors.push(ffi::PyGetSetDef::default());
    Ok(descriptors.leak())
}

/// The type's `tp_members`, which say where its weak references and its dictionary are.
pub fn members(definition: &ClassDefinition) -> Vec<ffi::PyMemberDef> {
    let member = |field: &Field| {
        let name = match &*field.name {
            "__weakref__" => c"__weaklistoffset__",
            "__dict__" => c"__dictoffset__",
            _ => return None,
        };
        Some(ffi::PyMemberDef {
            name: name.as_ptr(),
            type_code: ffi::Py_T_PYSSIZET,
            offset: field.offset as isize,
            flags: ffi::Py_READONLY,
            doc: ptr::null(),
        })
    };
    definition.fields.iter().filter_map(member).chain([ffi::PyMemberDef::default()]).collect()
}
