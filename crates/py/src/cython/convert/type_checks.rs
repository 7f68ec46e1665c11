//! Checks an object against a declared Python type, with Cython's rules and messages.

use hotloop_driver::cython::tables::{Instance, Shape};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::cython::abi::api::{self, type_name};
use crate::cython::module::Module;

/// A builtin type that declarations often name. It is static, so it is never freed.
pub struct BuiltinType {
    pub object: *mut ffi::PyTypeObject,
    accepts_subclasses: bool,
}

impl BuiltinType {
    pub fn named(name: &str) -> Option<Self> {
        let (object, accepts_subclasses) = match name {
            "bool" => (&raw mut ffi::PyBool_Type, false),
            "bytearray" => (&raw mut ffi::PyByteArray_Type, false),
            "bytes" => (&raw mut ffi::PyBytes_Type, false),
            "complex" => (&raw mut ffi::PyComplex_Type, true),
            "dict" => (&raw mut ffi::PyDict_Type, false),
            "float" => (&raw mut ffi::PyFloat_Type, true),
            "frozenset" => (&raw mut ffi::PyFrozenSet_Type, false),
            "int" => (&raw mut ffi::PyLong_Type, true),
            "list" => (&raw mut ffi::PyList_Type, false),
            "set" => (&raw mut ffi::PySet_Type, false),
            "slice" => (&raw mut ffi::PySlice_Type, true),
            "str" => (&raw mut ffi::PyUnicode_Type, false),
            "tuple" => (&raw mut ffi::PyTuple_Type, false),
            "type" => (&raw mut ffi::PyType_Type, true),
            _ => return None,
        };
        Some(Self { object, accepts_subclasses })
    }

    fn has_instance(&self, object: &Bound<'_, PyAny>) -> bool {
        // SAFETY: the object and the type are alive.
        unsafe { ffi::PyObject_TypeCheck(object.as_ptr(), self.object) != 0 }
    }

    fn accepts(&self, object: &Bound<'_, PyAny>) -> bool {
        object.get_type_ptr() == self.object || self.accepts_subclasses && self.has_instance(object)
    }
}

#[inline]
pub fn is_instance(
    module: &'static Module,
    class: &Instance,
    object: &Bound<'_, PyAny>,
) -> PyResult<bool> {
    let py = object.py();
    match class {
        Instance::Any => Ok(true),
        Instance::Class(row) => Ok(api::has_type(object, module.class(py, *row)?.object.bind(py))),
        Instance::Builtin(name) => match BuiltinType::named(name) {
            Some(class) => Ok(class.accepts(object)),
            None => object.is_instance(&py.import("builtins")?.getattr(name)?),
        },
    }
}

/// Whether `class` is `int` or `float`, and `object` is a number that is converted to one.
pub fn is_coercible_number(class: &Instance, object: &Bound<'_, PyAny>) -> bool {
    matches!(class, Instance::Builtin(name) if matches!(&**name, "int" | "float"))
        && api::PyNumber_Check(object.as_borrowed()) != 0
}

/// Checks a value that is assigned to a variable of this class, which may always be `None`.
#[inline]
pub fn check_assignment(
    module: &'static Module,
    class: &Instance,
    object: &Bound<'_, PyAny>,
) -> PyResult<()> {
    if matches!(class, Instance::Any) || object.is_none() || is_instance(module, class, object)? {
        return Ok(());
    }
    Err(wrong_class(module, class, object))
}

#[cold]
fn wrong_class(module: &'static Module, class: &Instance, object: &Bound<'_, PyAny>) -> PyErr {
    let (expected, given) = (declared_name(object.py(), module, class), type_name(object));
    PyTypeError::new_err(match class {
        Instance::Builtin(_) => format!("Expected {expected}, got {given}"),
        _ => format!("Cannot convert {given} to {expected}"),
    })
}

/// Checks that an argument is `None` only if it may be, and is of its parameter's class if there is
/// one. Any number passes for an `int` or a `float` object, since the function converts it.
pub fn check_argument(
    module: &'static Module,
    name: &str,
    shape: &Shape,
    accepts_none: bool,
    value: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let fits = match shape {
        Shape::Object(_) | Shape::View(_) if value.is_none() => accepts_none,
        Shape::Object(class) => {
            is_instance(module, class, value)? || is_coercible_number(class, value)
        }
        _ => true,
    };
    Err(PyTypeError::new_err(match shape {
        _ if fits => return Ok(()),
        Shape::Object(class) if *class != Instance::Any => format!(
            "Argument '{name}' has incorrect type (expected {}, got {})",
            declared_name(value.py(), module, class),
            type_name(value)
        ),
        _ => format!("Argument '{name}' must not be None"),
    }))
}

/// Adds a note to the error of an annotated parameter, if it has refused a subclass of its type.
pub fn explain_annotation(error: &PyErr, shape: &Shape, value: &Bound<'_, PyAny>) {
    if let Shape::Object(Instance::Builtin(name)) = shape
        && BuiltinType::named(name).is_some_and(|class| class.has_instance(value))
    {
        _ = error.value(value.py()).call_method1("add_note", (NO_SUBCLASSES,));
    }
}

const NO_SUBCLASSES: &str = "Cython is deliberately stricter than PEP-484: a builtin type admits no \
    subclass. To make annotations mere hints, set the directive `annotation_typing` to False.";

fn declared_name(py: Python<'_>, module: &'static Module, class: &Instance) -> String {
    match class {
        Instance::Any => "object".into(),
        Instance::Builtin(name) => name.clone(),
        Instance::Class(row) => match module.class(py, *row) {
            Ok(class) => api::class_name(class.object.bind(py)),
            Err(_) => module.tables.classes[*row as usize].name.clone(),
        },
    }
}
