//! Completes a `cdef class` with what the body of its statement has defined.

use std::ffi::c_ulong;

use hotloop_driver::cython::tables::pickling_property;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{ffi, intern};

use super::{Class, ClassInfo, Comparison, Hooks, buffers, operators, pickling, properties, slots};
use crate::cython::abi::Owned;
use crate::cython::calls::function::Function;
use crate::cython::support;

/// The methods for which `add_implied_methods`, in Python, adds or changes others.
const IMPLYING: &[&str] = &[
    "__class_getitem__",
    "__delete__",
    "__delitem__",
    "__get__",
    "__init_subclass__",
    "__ipow__",
    "__long__",
    "__nonzero__",
    "__pow__",
    "__richcmp__",
    "__rpow__",
    "__set__",
    "__setitem__",
];

/// A class that has one of these and no `__hash__` is unhashable.
const COMPARISONS: &[&str] =
    &["__eq__", "__ge__", "__gt__", "__le__", "__lt__", "__ne__", "__richcmp__"];

/// Moves the `namespace` of a class's body into its type, which can then no longer be changed.
pub fn complete(
    class: &'static Class,
    mixins: &Bound<'_, PyTuple>,
    namespace: &Bound<'_, PyDict>,
    doc: Option<Py<PyAny>>,
) -> PyResult<()> {
    let (py, object) = (namespace.py(), class.object.bind(namespace.py()));
    let info = class.info.filter(|info| info.hooks.get().is_none());
    let info = info.ok_or_else(|| PyTypeError::new_err("a cdef class is defined only once"))?;
    if !mixins.is_empty() {
        object.setattr("__bases__", object.getattr("__bases__")?.add(mixins)?)?;
    }
    if let Some(cell) = take(namespace, intern!(py, "__classcell__"))? {
        cell.setattr(py, "cell_contents", object)?;
    }
    _ = info.hooks.set(take_hooks(info, namespace)?);
    let defines = |names: &[&str]| {
        namespace.iter().any(|(name, _)| name.extract::<&str>().is_ok_and(|it| names.contains(&it)))
    };
    if defines(COMPARISONS) && !defines(&["__hash__"]) {
        namespace.set_item("__hash__", py.None())?;
    }
    if defines(IMPLYING) {
        support(py)?.call_method1("add_implied_methods", (namespace, object))?;
    }
    for (name, value) in namespace.iter() {
        let name = name.cast::<PyString>()?;
        let value = match name.to_str()? {
            "__doc__" => shared_with_instances(object, name, value, doc.as_ref())?,
            "__module__" => shared_with_instances(object, name, value, &info.module.name)?,
            _ => value,
        };
        set_attribute(object, name, value)?;
    }
    for (name, value) in namespace.copy()?.iter().filter(|(_, it)| !it.is_instance_of::<Function>())
    {
        if let Some(set_name) = value.get_type().getattr_opt(intern!(py, "__set_name__"))? {
            set_name.call1((value, object, name))?;
        }
    }
    if info.definition.total_ordering {
        support(py)?.call_method1("add_ordering", (object,))?;
    }
    operators::install(info, object, namespace)?;
    pickling::add_pickling(info, object, namespace)?;
    buffers::install(info, object)?;
    // SAFETY: the type is alive, and the flag only makes `setattr` fail.
    unsafe {
        *(&raw mut (*object.as_type_ptr()).tp_flags).cast::<c_ulong>() |=
            ffi::Py_TPFLAGS_IMMUTABLETYPE
    };
    slots::install(info, object)
}

fn take(namespace: &Bound<'_, PyDict>, name: &Bound<'_, PyString>) -> PyResult<Option<Py<PyAny>>> {
    let Some(value) = namespace.get_item(name)? else { return Ok(None) };
    namespace.del_item(name).map(|()| Some(value.unbind()))
}

fn take_hooks(info: &'static ClassInfo, namespace: &Bound<'_, PyDict>) -> PyResult<Hooks> {
    let py = namespace.py();
    let cinit = take(namespace, intern!(py, "__cinit__"))?;
    let count = COMPARISONS.iter().filter(|it| namespace.contains(it).unwrap_or(true)).count();
    let mut field_properties = Vec::new();
    for field in info.definition.fields.iter().filter(|it| it.lifetime.is_some()) {
        let property = take(namespace, &PyString::new(py, &pickling_property(&field.name)))?;
        field_properties.extend(property.map(|it| (&*field.name, it)));
    }
    Ok(Hooks {
        field_properties,
        comparison: match (count, namespace.get_item(intern!(py, "__richcmp__"))?) {
            (0, _) => Comparison::Inherited,
            (1, Some(method)) => Comparison::Rich(method.unbind()),
            _ => Comparison::Separate,
        },
        cinit_takes_arguments: cinit.as_ref().map(|it| parameter_count(it.bind(py))).transpose()?
            != Some(1),
        cinit,
        dealloc: take(namespace, intern!(py, "__dealloc__"))?,
        get_buffer: take(namespace, intern!(py, "__getbuffer__"))?,
        release_buffer: take(namespace, intern!(py, "__releasebuffer__"))?,
    })
}

fn parameter_count(method: &Bound<'_, PyAny>) -> PyResult<usize> {
    if let Some(callable) = method.cast::<Function>().ok().and_then(|it| it.get().callable()) {
        return Ok(callable.parameters.len());
    }
    method
        .py()
        .import("inspect")?
        .call_method1("signature", (method,))?
        .getattr("parameters")?
        .len()
}

fn set_attribute<'py>(
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
    value: Owned<'py>,
) -> PyResult<()> {
    if !matches!(name.to_str()?, "__dict__" | "__name__" | "__qualname__")
        || value.is_instance_of::<PyString>()
    {
        return class.setattr(name, properties::descriptor(class, name, &value)?.unwrap_or(value));
    }
    // This is a property of the instances, which `setattr` would take for the type's own attribute.
    // SAFETY: a `cdef class` is a heap type, so it has a dictionary. It is told of the change.
    unsafe {
        Bound::from_borrowed_ptr(class.py(), (*class.as_type_ptr()).tp_dict)
            .set_item(name, value)?;
        ffi::PyType_Modified(class.as_type_ptr());
    }
    Ok(())
}

/// What a class stores as its `__doc__` or `__module__`, when its body has left `value` there. Its
/// instances may have a property or a field of that name, and the class must still have its `own`.
fn shared_with_instances<'py>(
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
    value: Owned<'py>,
    own: impl IntoPyObject<'py>,
) -> PyResult<Owned<'py>> {
    let field = class.getattr("__dict__")?.get_item(name).ok();
    for descriptor in [Some(&value), field.as_ref()].into_iter().flatten() {
        if !descriptor.is_instance_of::<PyString>()
            && !descriptor.is_none()
            && descriptor.hasattr("__set__")?
        {
            return support(class.py())?.call_method1("SharedName", (own, descriptor));
        }
    }
    Ok(value)
}
