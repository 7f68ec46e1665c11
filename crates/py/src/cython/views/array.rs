//! The buffer of a plain NumPy array of numbers, read from its struct. NumPy's own export would
//! build a format string and search a cache each time.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::ffi;
use pyo3::prelude::*;

use crate::numpy_layout::NdArray;

/// The format and the size of each of NumPy's first type numbers.
const ELEMENTS: [(&CStr, isize); 13] = [
    (c"?", 1),
    (c"b", 1),
    (c"B", 1),
    (c"h", 2),
    (c"H", 2),
    (c"i", 4),
    (c"I", 4),
    (c"l", 8),
    (c"L", 8),
    (c"q", 8),
    (c"Q", 8),
    (c"f", 4),
    (c"d", 8),
];

/// Whether the object's type is exactly `ndarray`. It goes by the name, so that a module which is
/// given no array never imports NumPy.
fn is_array(object: &Bound<'_, PyAny>) -> bool {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    let class = object.get_type_ptr();
    // SAFETY: an object keeps its type alive, whose name is a C string.
    let has_name = || unsafe {
        ffi::PyType_HasFeature(class, ffi::Py_TPFLAGS_IMMUTABLETYPE) != 0
            && CStr::from_ptr((*class).tp_name) == c"numpy.ndarray"
    };
    if KNOWN.load(Relaxed) == 0 && has_name() {
        KNOWN.store(class.addr(), Relaxed);
    }
    KNOWN.load(Relaxed) == class.addr()
}

/// What the protocol would give for this request, or `None` to ask it. It holds no reference.
/// Its format comes with it.
///
/// # Safety
/// The shape and strides are the array's own, so they are not read after Python code has run.
#[inline(always)]
pub unsafe fn describe(
    object: &Bound<'_, PyAny>,
    request: c_int,
) -> Option<(ffi::Py_buffer, &'static CStr)> {
    if !is_array(object) {
        return None;
    }
    // SAFETY: the object is an array, and outlives this function.
    let array = unsafe { NdArray::from_ptr(object.as_ptr()) };
    let &(format, itemsize) = ELEMENTS.get(array.type_number())?;
    let (shape, wants) = (array.shape(), |flag| request & flag == flag);
    let is_plain = array.is_aligned() && !array.warns_on_write() && !array.is_swapped();
    let suits = (array.is_writable() || !wants(ffi::PyBUF_WRITABLE))
        && (array.is_c_contiguous() || !wants(ffi::PyBUF_C_CONTIGUOUS))
        && (array.is_f_contiguous() || !wants(ffi::PyBUF_F_CONTIGUOUS));
    if !is_plain || !suits || shape.is_empty() {
        return None;
    }
    // NumPy exports a contiguous array as packed, whatever the strides of its short axes are.
    let strides = match array.is_c_contiguous() {
        true if !wants(ffi::PyBUF_F_CONTIGUOUS) => std::ptr::null(),
        _ if array.is_f_contiguous() && shape.iter().any(|length| *length < 2) => return None,
        _ => array.strides().as_ptr(),
    };
    let buffer = ffi::Py_buffer {
        buf: std::ptr::with_exposed_provenance_mut(array.data()),

        len: shape.iter().product::<usize>() as isize * itemsize,
        itemsize,
        readonly: (!array.is_writable()).into(),
        ndim: shape.len() as c_int,
        format: format.as_ptr().cast_mut(),
        shape: shape.as_ptr().cast_mut().cast(),
        strides: strides.cast_mut(),
        ..ffi::Py_buffer::new()
    };
    Some((buffer, format))
}
