//! The layouts that Cython modules cannot do without: the reference count, and the fields that
//! generated code reads where C would use a macro such as `PyFloat_AS_DOUBLE`.
//!
//! No call can take their place, so no module is loaded unless [`layouts_hold`].

use hotloop_driver::cython::object_layout::{self, Member};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{
    IntoPyDict, PyByteArray, PyBytes, PyFloat, PyList, PySet, PyString, PyTuple, PyType,
};

/// Sets the reference count of an object that is being deallocated.
///
/// # Safety
/// The GIL is held, the object has not been freed yet, and no other thread has a reference to it.
pub unsafe fn set_reference_count(object: *mut ffi::PyObject, count: u32) {
    #[cfg(not(Py_GIL_DISABLED))]
    // SAFETY: the count is the first word, or its low half with no flags in the other.
    unsafe {
        *object.cast::<isize>() = count as isize;
    }
    #[cfg(Py_GIL_DISABLED)]
    {
        use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
        unsafe extern "C" {
            safe fn PyThread_get_thread_ident() -> std::ffi::c_ulong;
        }
        // The count becomes this thread's local one. With a shared count of zero, a thread that
        // still has the address from a container cannot take a reference.
        let owner = if count == 0 { 0 } else { PyThread_get_thread_ident() as usize };
        // SAFETY: the object's memory is valid, and every thread accesses these fields atomically.
        unsafe {
            AtomicUsize::from_ptr(&raw mut (*object).ob_tid).store(owner, Relaxed);
            (*object).ob_ref_local.store(count, Relaxed);
            (*object).ob_ref_shared.store(0, Relaxed);
        }
    }
}

/// Checks these layouts on real objects.
pub fn layouts_hold(py: Python<'_>) -> PyResult<bool> {
    let float = PyFloat::new(py, 1.5);
    let (bytes, array) = (PyBytes::new(py, b"abc"), PyByteArray::new(py, b"abc"));
    let (list, tuple) = (PyList::new(py, [&float; 3])?, PyTuple::new(py, [&float; 3])?);
    let (text, class) = (PyString::new(py, "abc"), py.get_type::<PyType>());
    // SAFETY: the GIL is held, and the result is a new reference or null.
    let cell = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyCell_New(float.as_ptr()))? };
    let address = |object: &Bound<'_, PyAny>, member: Member| {
        let offset = member.offset(size_of::<ffi::PyObject>() as u32);
        object.as_ptr().wrapping_byte_add(offset as usize).cast::<usize>()
    };
    // SAFETY: each member is read from an object that is larger than its offset in every version.
    let word = |object: &Bound<'_, PyAny>, member| unsafe { address(object, member).read() };
    let sequences = [bytes.as_any(), &array, &list, &tuple, &text];
    Ok(count_is_in_place(&PyList::empty(py))
        && word(&float, object_layout::TYPE) == py.get_type::<PyFloat>().as_ptr().addr()
        && word(&float, object_layout::FLOAT_VALUE) as u64 == 1.5f64.to_bits()
        && word(&cell, object_layout::CELL_CONTENTS) == float.as_ptr().addr()
        && sequences.iter().all(|sequence| word(sequence, object_layout::LENGTH) == 3)
        && word([(1, 1), (2, 2)].into_py_dict(py)?.as_any(), object_layout::LENGTH) == 2
        && word(PySet::new(py, [1, 2])?.as_any(), object_layout::SET_LENGTH) == 2
        && address(&bytes, object_layout::BYTES).addr() == bytes.as_bytes().as_ptr().addr()
        && word(&array, object_layout::BYTEARRAY_START) == array.data().addr()
        && class.getattr("__flags__")?.eq(word(&class, object_layout::TYPE_FLAGS))?
        && class.getattr("__dictoffset__")?.eq(word(&class, object_layout::DICT_OFFSET))?
        && object_layout::IMMUTABLE_TYPE as u64 == ffi::Py_TPFLAGS_IMMUTABLETYPE)
}

/// Whether CPython counts a second reference to a new object where [`set_reference_count`] writes.
fn count_is_in_place(new: &Bound<'_, PyAny>) -> bool {
    let object = new.as_ptr();
    // SAFETY: the GIL is held, the object is alive, and the added reference is dropped again.
    unsafe {
        ffi::Py_IncRef(object);
        #[cfg(not(Py_GIL_DISABLED))]
        let count = *object.cast::<isize>();
        #[cfg(Py_GIL_DISABLED)]
        let count = (*object).ob_ref_local.load(std::sync::atomic::Ordering::Relaxed);
        ffi::Py_DecRef(object);
        count == 2
    }
}
