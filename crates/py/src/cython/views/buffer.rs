//! Acquires the buffer of a Python object, and checks it against a memoryview's type.

use std::ffi::{CStr, c_int};

use hotloop_driver::cython::tables::View;
use hotloop_driver::cython::types::Layout;
use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;

use super::object::ViewObject;
use super::owner::{self, Memory};
use super::slice::Slice;
use super::{array, format};
use crate::cython::abi::{api, or_raise};
use hotloop_driver::cython::types::view::Form;

/// A buffer that has been acquired with its format, shape and strides. It is boxed because it may
/// point into itself.
pub struct Buffer(Box<ffi::Py_buffer>);

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the buffer has been acquired. Only code that holds the GIL has one, or an owner
        // that Python destroys.
        unsafe { ffi::PyBuffer_Release(&mut *self.0) };
    }
}

impl std::ops::Deref for Buffer {
    type Target = ffi::Py_buffer;

    fn deref(&self) -> &ffi::Py_buffer {
        &self.0
    }
}

impl Buffer {
    /// `None` means that an exception is set.
    fn get(object: &Bound<'_, PyAny>, flags: c_int) -> Option<Self> {
        // SAFETY: each user of a buffer reads its shape and strides before it runs Python code.
        if let Some((buffer, _)) = unsafe { array::describe(object, flags) } {
            return Some(Self(Box::new(ffi::Py_buffer {
                obj: object.clone().into_ptr(),
                ..buffer
            })));
        }
        let mut buffer = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is alive, and the box has room for the struct.
        let status = unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *buffer, flags) };
        (status == 0).then(|| Self(buffer))
    }

    /// The object's buffer, for reading, if it has one. It leaves no exception set.
    pub fn inspect(object: &Bound<'_, PyAny>) -> Option<Self> {
        if api::PyObject_CheckBuffer(object.as_borrowed()) == 0 {
            return None;
        }
        let buffer = Self::get(object, ffi::PyBUF_RECORDS_RO);
        api::clear_exception(object.py());
        buffer
    }

    /// The format that the exporter gave, if it gave one.
    pub fn given_format(&self) -> Option<&CStr> {
        // SAFETY: the format is null or a C string, which lasts until the buffer is released.
        (!self.format.is_null()).then(|| unsafe { CStr::from_ptr(self.format) })
    }

    pub fn format(&self) -> &[u8] {
        self.given_format().map_or(b"B", CStr::to_bytes)
    }

    /// Its elements, without an owner. It panics if there are more dimensions than a view may have.
    #[inline]
    pub fn slice(&self) -> Slice {
        let mut slice = Slice { data: self.buf.cast(), ndim: self.ndim as usize, ..Slice::EMPTY };
        for axis in 0..slice.ndim {
            // SAFETY: the shape has an entry for each dimension, and so have the strides if any.
            unsafe {
                slice.shape[axis] = *self.shape.add(axis);
                slice.strides[axis] =
                    if self.strides.is_null() { 0 } else { *self.strides.add(axis) };
            }
        }
        if self.strides.is_null() {
            slice.pack(Layout::C, self.itemsize);
        }
        slice
    }

    /// How well it suits a view, or `None` if its elements or dimensions do not.
    pub fn score(&self, view: &View) -> Option<u32> {
        let suits = self.ndim == c_int::from(view.ndim)
            && format::matches(self.format(), self.itemsize, &view.element);
        suits.then(|| match self.slice().has_layout(view.layout, self.itemsize) {
            true => 2 + u32::from(view.layout != Layout::Strided),
            false => 1,
        })
    }
}

/// What a view asks of the buffer protocol.
#[inline(always)]
fn request(view: &View) -> c_int {
    let layout = match view.layout {
        Layout::Strided => ffi::PyBUF_STRIDES,
        Layout::C => ffi::PyBUF_C_CONTIGUOUS,
        Layout::Fortran => ffi::PyBUF_F_CONTIGUOUS,
    };
    layout | ffi::PyBUF_FORMAT | if view.is_const { 0 } else { ffi::PyBUF_WRITABLE }
}

/// Stores a view of `object`, which may be `None`. It holds a reference to its owner.
///
/// # Safety
/// `out` is aligned and has room for the view.
pub unsafe fn acquire_into(view: &View, object: &Bound<'_, PyAny>, out: *mut u8) -> PyResult<()> {
    // SAFETY: the shape and the strides have an entry for each dimension, and are read at once. The
    // format is static, and `out` has room for all the words of a compact view.
    unsafe {
        let array = array::describe(object, request(view)).filter(|_| view.form == Form::Compact);
        let Some((buffer, format)) = array.filter(|(buffer, format)| {
            buffer.ndim == c_int::from(view.ndim)
                && format::matches(format.to_bytes(), buffer.itemsize, &view.element)
        }) else {
            return acquire(view, object).map(|slice| slice.write(out, view.form));
        };
        let (ndim, words, mut packed) =
            (usize::from(view.ndim), out.cast::<isize>(), buffer.itemsize);
        for axis in (0..ndim).rev() {
            let length = *buffer.shape.add(axis);
            let stride = if buffer.strides.is_null() { packed } else { *buffer.strides.add(axis) };
            (*words.add(2 + axis), *words.add(2 + ndim + axis)) = (length, stride);
            packed = packed.saturating_mul(length);
        }
        let memory = Memory::Array {
            array: object.clone().into_ptr(),
            format,
            is_readonly: buffer.readonly != 0,
        };
        (*words.cast(), *words.add(1).cast()) =
            (memory.into_owner(object.py(), buffer.itemsize, ndim)?, buffer.buf);
    }
    Ok(())
}

/// A view of any object that has a buffer. The result holds a reference to its owner.
#[inline(never)]
pub fn acquire(view: &View, object: &Bound<'_, PyAny>) -> PyResult<Slice> {
    if object.is_none() {
        return Ok(Slice { owner: owner::none(), ndim: view.ndim.into(), ..Slice::EMPTY });
    }
    let buffer = or_raise(object.py(), Buffer::get(object, request(view)))?;
    if buffer.ndim != c_int::from(view.ndim) {
        let (expected, given) = (view.ndim, buffer.ndim);
        return Err(PyValueError::new_err(format!(
            "Buffer has wrong number of dimensions (expected {expected}, got {given})"
        )));
    }
    // SAFETY: the suboffsets, if there are any, have an entry for each dimension.
    let is_indirect = |axis: u8| unsafe { *buffer.suboffsets.add(axis.into()) >= 0 };
    if !buffer.suboffsets.is_null() && (0..view.ndim).any(is_indirect) {
        return Err(PyValueError::new_err("Buffer not compatible with direct access."));
    }
    let suits = match view.is_cast {
        true => buffer.itemsize == view.element.size() as isize,
        false => format::matches(buffer.format(), buffer.itemsize, &view.element),
    };
    if !suits {
        return Err(PyValueError::new_err(format::mismatch_with(
            buffer.format(),
            buffer.itemsize,
            view,
        )));
    }
    let mut slice = buffer.slice();
    if !slice.has_layout(view.layout, buffer.itemsize) {
        let order = if view.layout == Layout::C { "C" } else { "fortran" };
        return Err(PyValueError::new_err(format!("Buffer not {order} contiguous.")));
    }
    // A view of a view shares its owner. A chain of owners would grow with each call that takes and
    // returns a view, and dropping it would overflow the stack.
    let (py, itemsize) = (object.py(), buffer.itemsize);
    let ours = api::exact::<ViewObject>(object.as_borrowed());
    slice.owner = match ours.map_or(Ok(None), |it| it.get().share_buffer(py))? {
        Some(shared) => shared,
        None => Memory::Buffer(buffer).into_owner(py, itemsize, slice.ndim)?,
    };
    Ok(slice)
}
