//! `cython.view.array`, which is a memoryview object that owns new memory.

use std::ffi::{CString, c_void};
use std::sync::{LazyLock, Mutex, PoisonError};

use hotloop_driver::cython::tables::{self, Record, RecordKind, Shape};
use hotloop_driver::cython::types::{Float, Integer, Layout, view::MAX_DIMENSIONS};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::object::ViewObject;
use super::owner::Foreign;
use super::owner::Memory;
use super::slice::Slice;
use super::{copy, format};
use crate::cython::abi::{Object, Returned, api, guard};
use crate::cython::module::Module;

/// The elements that Python code can read and write.
static ELEMENTS: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    use Integer::*;
    let integers =
        [SignedChar, UnsignedChar, Short, UnsignedShort, Int, UnsignedInt, Long, UnsignedLong];
    let floats = [Float::Single, Float::Double, Float::Extended]
        .map(|it| [Shape::Float(it), Shape::Complex(it)]);
    let object = Shape::Object(tables::Instance::Any);
    integers.map(Shape::Int).into_iter().chain(floats.concat()).chain([object]).collect()
});

/// The type of the elements of this format. If it is none of [`ELEMENTS`], typed code can still use
/// the elements, but they do not convert to objects.
fn element(format: &[u8], itemsize: u32) -> &'static Shape {
    static OTHERS: Mutex<Vec<&'static Shape>> = Mutex::new(Vec::new());
    if let Some(known) = ELEMENTS.iter().find(|it| format::matches(format, itemsize as isize, it)) {
        return known;
    }
    let mut others = OTHERS.lock().unwrap_or_else(PoisonError::into_inner);
    others.iter().copied().find(|other| other.size() == itemsize).unwrap_or_else(|| {
        let fields = vec![(String::new(), 0, Shape::Opaque)];
        let record =
            Record { name: String::new(), kind: RecordKind::Tuple, size: itemsize, fields };
        let made = &*Box::leak(Box::new(Shape::Record(record)));
        others.push(made);
        made
    })
}

/// A slice with these lengths, all of whose elements lie at one address.
fn broadcast(lengths: &[isize]) -> PyResult<Slice> {
    if !(1..=MAX_DIMENSIONS).contains(&lengths.len()) {
        return Err(PyValueError::new_err("the shape of a cython.array has 1 to 8 lengths"));
    }
    if let Some((axis, length)) = lengths.iter().enumerate().find(|(_, length)| **length <= 0) {
        return Err(PyValueError::new_err(format!("Invalid shape in axis {axis}: {length}.")));
    }
    if lengths.iter().try_fold(1isize, |count, length| count.checked_mul(*length)).is_none() {
        return Err(PyMemoryError::new_err("unable to allocate array data."));
    }
    let mut slice = Slice { ndim: lengths.len(), ..Slice::EMPTY };
    slice.shape[..lengths.len()].copy_from_slice(lengths);
    Ok(slice)
}

/// New memory with the shape of `slice`. It is C's, since `callback_free_data` may pass it to `free`.
fn zeros(
    py: Python<'_>,
    mut slice: Slice,
    itemsize: isize,
    layout: Layout,
    format: CString,
) -> PyResult<Slice> {
    // SAFETY: `calloc` takes any sizes.
    slice.data = unsafe { libc::calloc(slice.count() as usize, itemsize as usize) }.cast();
    if slice.data.is_null() {
        return Err(PyMemoryError::new_err("unable to allocate array data."));
    }
    slice.pack(layout, itemsize);
    let free = Some(libc::free as unsafe extern "C" fn(*mut c_void));
    let memory = Memory::Foreign { memory: Foreign::new(slice.data, free), format: format.into() };
    Ok(Slice { owner: memory.into_owner(py, itemsize, slice.ndim)?, ..slice })
}

/// A new array, of zeros or of `None`.
pub extern "C" fn allocate<'py>(
    module: &'static Module,
    shape: Object<'_, 'py>,
    itemsize: isize,
    format: Object,
    mode: Object,
) -> Returned<'py> {
    let py = shape.py();
    guard(py, || {
        let layout = match &*mode.extract::<String>()? {
            "c" => Layout::C,
            "fortran" => Layout::Fortran,
            other => {
                let message = format!("Invalid mode, expected 'c' or 'fortran', got {other}");
                return Err(PyValueError::new_err(message));
            }
        };
        let format = match format.cast::<PyBytes>() {
            Ok(bytes) => CString::new(bytes.as_bytes())?,
            Err(_) => CString::new(format.extract::<String>()?)?,
        };
        let itemsize = u32::try_from(itemsize).ok().filter(|size| *size > 0);
        let itemsize =
            itemsize.ok_or_else(|| PyValueError::new_err("itemsize <= 0 for cython.array"))?;
        let element = element(format.as_bytes(), itemsize);
        let mut none = api::none(py);
        let blank =
            Slice { data: (&raw mut none).cast(), ..broadcast(&shape.extract::<Vec<_>>()?)? };
        let slice = match element {
            // SAFETY: every element of `blank` is `none`, which is an object.
            Shape::Object(_) => unsafe { copy::duplicate(&blank, element, layout)? }.owned(
                py,
                element,
                format.into(),
            )?,
            _ => zeros(py, blank, itemsize as isize, layout, format)?,
        };
        // SAFETY: the new memory is valid for these elements, and the slice holds a reference.
        let array = unsafe { ViewObject::owning(module, element, slice) };
        Ok(Some(Bound::new(py, array)?.into_any()))
    })
}
