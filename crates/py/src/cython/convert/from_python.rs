//! Makes a C value from a Python object, with Cython's rules and messages.

use std::ffi::c_char;

use hotloop_driver::cython::tables::{CStrings, Record, RecordKind, Shape};
use hotloop_driver::cython::types::{Float, Integer};
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyInt, PyMapping, PyString};

use super::type_checks::check_assignment;
use crate::cython::abi::api::{self, type_name};
use crate::cython::abi::{Owned, or_raise, own};
use crate::cython::module::Module;
use crate::cython::routines::extended;
use crate::cython::views::buffer;

/// The default of a `char *` parameter that is written `NULL`.
#[pyclass(frozen, module = "hotloop")]
pub struct Null;

#[pymethods]
impl Null {
    fn __repr__(&self) -> &'static str {
        "NULL"
    }
}

/// Stores `object` at `out` as a C value. An object or a `char *` is borrowed from `object`. A
/// memoryview is owned, and must be given to [`super::release`].
///
/// # Safety
/// `out` has room for a value of this shape. It need be aligned only for a memoryview.
#[inline]
pub unsafe fn write(
    module: &'static Module,
    shape: &'static Shape,
    object: &Bound<'_, PyAny>,
    out: *mut u8,
) -> PyResult<()> {
    // SAFETY: each arm writes a value as large as its shape.
    unsafe {
        match shape {
            Shape::Object(class) => {
                check_assignment(module, class, object)?;
                put(out, object.as_ptr());
            }
            Shape::Float(Float::Double) => put(out, to_double(object)?),
            Shape::Int(integer) | Shape::Enum(integer, _) => {
                let value = to_integer(*integer, object)?;
                match integer.scalar().bytes() {
                    1 => put(out, value as i8),
                    2 => put(out, value as i16),
                    4 => put(out, value as i32),
                    _ => put(out, value),
                }
            }
            _ => write_uncommon(module, shape, object, out)?,
        }
    }
    Ok(())
}

/// The shapes for which [`write`] has no code in line.
///
/// # Safety
/// `out` has room for a value of this shape, and is aligned if that is a memoryview.
#[inline(never)]
unsafe fn write_uncommon(
    module: &'static Module,
    shape: &'static Shape,
    object: &Bound<'_, PyAny>,
    out: *mut u8,
) -> PyResult<()> {
    // SAFETY: each arm writes a value as large as its shape. An element or a field lies within
    // that, and is never a memoryview.
    unsafe {
        let part = |shape, offset: u32, item: &Bound<'_, PyAny>| {
            write(module, shape, item, out.add(offset as usize))
        };
        match shape {
            Shape::Truth(bytes) => {
                let truth = u64::from(object.is_truthy()?).to_le_bytes();
                out.copy_from(truth.as_ptr(), (*bytes).into());
            }
            Shape::Int128 { is_signed } => put(out, to_int128(*is_signed, object)?),
            Shape::Float(Float::Extended) => put(out, extended::from_double(to_double(object)?)),
            Shape::Complex(Float::Extended) => {
                put(out, to_complex(object)?.map(extended::from_double))
            }
            Shape::Float(_) => put(out, to_double(object)? as f32),
            Shape::Complex(Float::Single) => put(out, to_complex(object)?.map(|it| it as f32)),
            Shape::Complex(Float::Double) => put(out, to_complex(object)?),
            Shape::String => put(out, to_string(object, &module.tables.c_strings)?),
            Shape::Array(element, length) => for_each_element(object, *length, |at, item| {
                part(element, at * element.size(), item)
            })?,
            Shape::Record(record) => for_each_field(object, record, part)?,
            Shape::View(view) => buffer::acquire_into(view, object, out)?,
            _ => {
                return Err(PyTypeError::new_err(
                    "this C type cannot be made from a Python object",
                ));
            }
        }
    }
    Ok(())
}

/// # Safety
/// `out` has room for a `T`.
unsafe fn put<T>(out: *mut u8, value: T) {
    // SAFETY: there is room, and the write needs no alignment.
    unsafe { out.cast::<T>().write_unaligned(value) }
}

#[inline]
fn to_double(object: &Bound<'_, PyAny>) -> PyResult<f64> {
    api::exact_float(object.as_borrowed()).map_or_else(|| object.extract(), Ok)
}

fn to_complex(object: &Bound<'_, PyAny>) -> PyResult<[f64; 2]> {
    let ffi::Py_complex { real, imag } = api::PyComplex_AsCComplex(object.as_borrowed());
    if real == -1.0 && PyErr::occurred(object.py()) {
        return Err(PyErr::fetch(object.py()));
    }
    Ok([real, imag])
}

#[inline(always)]
fn range_of(integer: Integer) -> (i128, i128) {
    if integer == Integer::Ucs4 {
        (0, u32::from(char::MAX).into())
    } else {
        integer.scalar().range()
    }
}

/// The bits of the value, which is checked against the range of its type.
#[inline]
fn to_integer(integer: Integer, object: &Bound<'_, PyAny>) -> PyResult<i64> {
    if !integer.is_truth() && object.is_exact_instance_of::<PyInt>() {
        let ((least, most), mut overflow) = (range_of(integer), 0);
        let value = api::PyLong_AsLongAndOverflow(object.as_borrowed(), &mut overflow);
        if overflow == 0 && (least..=most).contains(&value.into()) {
            return Ok(value);
        }
    }
    to_integer_slowly(integer, object).map(|value| value as i64)
}

#[inline(never)]
fn to_integer_slowly(integer: Integer, object: &Bound<'_, PyAny>) -> PyResult<i128> {
    if integer.is_truth() {
        return Ok(object.is_truthy()?.into());
    }
    if integer == Integer::Ucs4 && object.is_instance_of::<PyString>() {
        return match api::PyUnicode_GetLength(object.as_borrowed()) {
            1 => Ok(api::PyUnicode_ReadChar(object.as_borrowed(), 0).into()),
            length => Err(PyValueError::new_err(format!(
                "only single character unicode strings can be converted to Py_UCS4, got length {length}"
            ))),
        };
    }
    // As in Cython, all but `Py_ssize_t` and `Py_hash_t` take whatever has `__int__`, and so a float.
    let number = match matches!(integer, Integer::SsizeT | Integer::HashT)
        || object.is_instance_of::<PyInt>()
    {
        true => or_raise(object.py(), api::PyNumber_Index(object.as_borrowed()))?,
        false => call_int_method(object)?,
    };
    let ((least, most), name) =
        (range_of(integer), integer.name().replace("long long", "PY_LONG_LONG"));
    let is_negative = number.lt(0)?;
    let value = number.extract::<i128>().ok();
    let message = match (value, integer) {
        (Some(value), _) if (least..=most).contains(&value) => return Ok(value),
        _ if least == 0 && is_negative => format!("can't convert negative value to {name}"),
        (_, Integer::SsizeT) => "Python int too large to convert to C ssize_t".into(),
        (Some(value), _) if i64::try_from(value).is_ok() => {
            format!("value too large to convert to {name}")
        }
        _ if least == 0 => "Python int too large to convert to C unsigned long".into(),
        _ => "Python int too large to convert to C long".into(),
    };
    Err(PyOverflowError::new_err(message))
}

/// The bits of the value, which is checked against the range of its type.
fn to_int128(is_signed: bool, object: &Bound<'_, PyAny>) -> PyResult<u128> {
    let number =
        if object.is_instance_of::<PyInt>() { object.clone() } else { call_int_method(object)? };
    let (bits, name) = match is_signed {
        true => (number.extract().map(i128::cast_unsigned), "__int128_t"),
        false => (number.extract(), "__uint128_t"),
    };
    let problem = if !is_signed && number.lt(0)? {
        "can't convert negative value"
    } else {
        "value too large to convert"
    };
    bits.map_err(|_| PyOverflowError::new_err(format!("{problem} to {name}")))
}

/// `object.__int__()`, which must give an `int`.
fn call_int_method<'py>(object: &Bound<'py, PyAny>) -> PyResult<Owned<'py>> {
    let py = object.py();
    // SAFETY: an object keeps its type alive, and the slot returns a new reference or null.
    let number = unsafe {
        let method = (*object.get_type_ptr()).tp_as_number.as_ref().and_then(|it| it.nb_int);
        let method = method.ok_or_else(|| PyTypeError::new_err("an integer is required"))?;
        or_raise(py, own(py, method(object.as_ptr())))?
    };
    if number.is_instance_of::<PyInt>() {
        return Ok(number);
    }
    Err(PyTypeError::new_err(format!("__int__ returned non-int (type {})", type_name(&number))))
}

/// The object's own bytes, which always end in a NUL.
fn to_string(object: &Bound<'_, PyAny>, strings: &CStrings) -> PyResult<*const c_char> {
    let bytes = if let Ok(bytes) = object.cast::<PyBytes>() {
        bytes.as_bytes().as_ptr()
    } else if let Ok(array) = object.cast::<PyByteArray>() {
        array.data()
    } else if let Some(text) = object.cast::<PyString>().ok().filter(|_| strings.takes_str) {
        let bytes = text.to_str()?.as_bytes();
        if strings.codec == "ascii" && !bytes.is_ascii() {
            // This raises the `UnicodeEncodeError`.
            text.call_method1("encode", ("ascii",))?;
        }
        bytes.as_ptr()
    } else if object.is_exact_instance_of::<Null>() {
        std::ptr::null()
    } else {
        return Err(PyTypeError::new_err(format!("expected bytes, {} found", type_name(object))));
    };
    Ok(bytes.cast())
}

/// Gives `store` each index of an array with its item, if the iterable has exactly `length` items.
fn for_each_element(
    iterable: &Bound<'_, PyAny>,
    length: u32,
    store: impl Fn(u32, &Bound<'_, PyAny>) -> PyResult<()>,
) -> PyResult<()> {
    let mismatch = |problem, count: Option<usize>| {
        let got = count.map(|count| format!(", got {count}")).unwrap_or_default();
        PyIndexError::new_err(format!(
            "{problem} values found during array assignment, expected {length}{got}"
        ))
    };
    let mut items = iterable.try_iter()?;
    for at in 0..length {
        store(at, &items.next().ok_or_else(|| mismatch("not enough", Some(at as usize)))??)?;
    }
    match items.next().transpose()? {
        Some(_) => Err(mismatch("too many", None)),
        None => Ok(()),
    }
}

/// Gives `store` the shape, the offset and the value of each field. The values of a C tuple come
/// from a sequence, and those of a struct or a union from a mapping.
fn for_each_field(
    object: &Bound<'_, PyAny>,
    record: &'static Record,
    store: impl Fn(&'static Shape, u32, &Bound<'_, PyAny>) -> PyResult<()>,
) -> PyResult<()> {
    let expected =
        |what: &str| PyTypeError::new_err(format!("Expected {what}, got {}", type_name(object)));
    if record.kind == RecordKind::Tuple {
        let count = record.fields.len();
        let wanted = || format!("a sequence of size {count}");
        if api::PySequence_Check(object.as_borrowed()) == 0 {
            return Err(expected(&wanted()));
        } else if let size = object.len()?
            && size != count
        {
            return Err(PyTypeError::new_err(format!("Expected {}, got size {size}", wanted())));
        }
        let mut fields = record.fields.iter().zip(0usize..);
        return fields
            .try_for_each(|((_, offset, shape), at)| store(shape, *offset, &object.get_item(at)?));
    }
    let mapping = object.cast::<PyMapping>().map_err(|_| expected("a mapping"))?;
    let (is_union, mut stored) = (record.kind == RecordKind::Union, None);
    let refuse = |message| Err(PyValueError::new_err(message));
    for (name, offset, shape) in &record.fields {
        match (mapping.contains(name)?, stored) {
            (true, Some(first)) if is_union => {
                return refuse(format!(
                    "More than one union attribute passed: '{first}' and '{name}'"
                ));
            }
            (true, _) => {
                store(shape, *offset, &mapping.get_item(name)?)?;
                stored = Some(name);
            }
            (false, _) if is_union => {}
            (false, _) => {
                return refuse(format!("No value specified for struct attribute '{name}'"));
            }
        }
    }
    if is_union && stored.is_none() {
        let names = Vec::from_iter(record.fields.iter().map(|field| &*field.0)).join(", ");
        return refuse(format!("No value specified for any of the union attributes ({names})"));
    }
    Ok(())
}
