//! Makes a Python object from a C value.

use std::ffi::{CStr, c_int};

use hotloop_driver::cython::tables::{CStrings, RecordKind, Shape, StringType};
use hotloop_driver::cython::types::{Float, Integer};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyComplex, PyDict, PyList, PyTuple};

use crate::cython::abi::{Object, Owned, api, or_raise};
use crate::cython::module::Module;
use crate::cython::routines::extended;
use crate::cython::views;

/// A new reference to an object with this value. The C value keeps whatever it owns.
///
/// # Safety
/// `value` points to a valid value of this shape. It need be aligned only for a memoryview.
#[inline]
pub unsafe fn read<'py>(
    py: Python<'py>,
    module: &'static Module,
    shape: &'static Shape,
    value: *const u8,
) -> PyResult<Owned<'py>> {
    // SAFETY: each arm reads the type that its shape describes.
    unsafe {
        match shape {
            Shape::Object(_) => {
                Ok(get::<Option<Object>>(value).unwrap_or(api::none(py)).to_owned())
            }
            Shape::Float(Float::Double) => get::<f64>(value).into_bound_py_any(py),
            Shape::Int(integer) => read_integer(py, *integer, value),
            Shape::Void => Ok(api::none(py).to_owned()),
            _ => read_uncommon(py, module, shape, value),
        }
    }
}

/// The shapes for which [`read`] has no code in line.
///
/// # Safety
/// `value` points to a valid value of this shape, and is aligned if that is a memoryview.
#[inline(never)]
unsafe fn read_uncommon<'py>(
    py: Python<'py>,
    module: &'static Module,
    shape: &'static Shape,
    value: *const u8,
) -> PyResult<Owned<'py>> {
    let string = |bytes| new_string(py, bytes, &module.tables.c_strings);
    // SAFETY: each arm reads the type that its shape describes, and the elements and fields of a
    // valid value are valid.
    unsafe {
        let part = |shape, offset: u32| read(py, module, shape, value.add(offset as usize));
        match shape {
            Shape::Truth(bytes) => {
                (0..*bytes).any(|at| *value.add(at.into()) != 0).into_bound_py_any(py)
            }
            Shape::Int128 { is_signed: true } => get::<i128>(value).into_bound_py_any(py),
            Shape::Int128 { is_signed: false } => get::<u128>(value).into_bound_py_any(py),
            Shape::Float(Float::Extended) => extended::to_double(get(value)).into_bound_py_any(py),
            Shape::Float(_) => get::<f32>(value).into_bound_py_any(py),
            Shape::Complex(precision) => {
                let [real, imaginary] = match precision {
                    Float::Single => get::<[f32; 2]>(value).map(f64::from),
                    Float::Double => get(value),
                    Float::Extended => get::<[_; 2]>(value).map(extended::to_double),
                };
                Ok(PyComplex::from_doubles(py, real, imaginary).into_any())
            }
            Shape::Enum(integer, Some(row))
                if !module.tables.enums[*row as usize].name.is_empty() =>
            {
                module.enum_class(py, *row)?.call1((read_integer(py, *integer, value)?,))
            }
            Shape::Enum(integer, _) => read_integer(py, *integer, value),
            Shape::String if get::<usize>(value) == 0 => {
                Err(PyValueError::new_err("a null pointer is not a string"))
            }
            Shape::String => string(CStr::from_ptr(get(value)).to_bytes()),
            Shape::Array(element, length)
                if matches!(**element, Shape::Int(Integer::Char | Integer::UnsignedChar)) =>
            {
                let bytes = std::slice::from_raw_parts(value, *length as usize);
                string(bytes.split(|byte| *byte == 0).next().unwrap_or_default())
            }
            Shape::Array(element, length) => {
                let items = (0..*length).map(|at| part(element, at * element.size()));
                Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
            Shape::Record(record) if record.kind == RecordKind::Tuple => {
                let items = record.fields.iter().map(|(_, offset, shape)| part(shape, *offset));
                Ok(PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
            Shape::Record(record) => {
                let fields = PyDict::new(py);
                for (name, offset, shape) in &record.fields {
                    fields.set_item(name, part(shape, *offset)?)?;
                }
                Ok(fields.into_any())
            }
            Shape::View(view) => views::object::create(py, module, view, value),
            _ => Err(PyTypeError::new_err("this C type cannot become a Python object")),
        }
    }
}

/// # Safety
/// `value` points to an integer of this type.
#[inline]
unsafe fn read_integer(py: Python<'_>, integer: Integer, value: *const u8) -> PyResult<Owned<'_>> {
    let scalar = integer.scalar();
    // SAFETY: each arm reads as many bytes as the integer has.
    let bits = unsafe {
        match scalar.bytes() {
            1 => get::<u8>(value).into(),
            2 => get::<u16>(value).into(),
            4 => get::<u32>(value).into(),
            _ => get::<u64>(value),
        }
    };
    match integer {
        Integer::Bint | Integer::Bool => (bits != 0).into_bound_py_any(py),
        Integer::Ucs4 => or_raise(py, api::new_character(py, bits as c_int)),
        _ if scalar.is_signed() => (scalar.to_integer(bits) as i64).into_bound_py_any(py),
        _ => bits.into_bound_py_any(py),
    }
}

/// # Safety
/// `value` points to a valid `T`.
unsafe fn get<T>(value: *const u8) -> T {
    // SAFETY: the value is valid, and the read needs no alignment.
    unsafe { value.cast::<T>().read_unaligned() }
}

fn new_string<'py>(py: Python<'py>, bytes: &[u8], strings: &CStrings) -> PyResult<Owned<'py>> {
    match strings.class {
        StringType::Bytes => Ok(PyBytes::new(py, bytes).into_any()),
        StringType::ByteArray => Ok(PyByteArray::new(py, bytes).into_any()),
        StringType::Str => PyBytes::new(py, bytes).call_method1("decode", (&strings.codec,)),
    }
}
