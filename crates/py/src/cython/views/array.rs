//! The buffer of a plain NumPy array of numbers, read from its struct. NumPy's own export would
//! build a format string and search a cache each time.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use numpy::npyffi::{PyArrayObject, flags::*};
use pyo3::ffi;
use pyo3::prelude::*;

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

/// Set on a result of `broadcast_arrays`, which exports itself as read-only.
const WARNS_ON_WRITE: c_int = 1 << 31;

/// By name, so that a module which is given no array never imports NumPy.
unsafe fn is_array_type(class: *mut ffi::PyTypeObject) -> bool {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    if KNOWN.load(Relaxed) == 0
        && ffi::PyType_HasFeature(class, ffi::Py_TPFLAGS_IMMUTABLETYPE) != 0
        && CStr::from_ptr((*class).tp_name) == c"numpy.ndarray"
    {
        KNOWN.store(class.addr(), Relaxed);
    }
    KNOWN.load(Relaxed) == class.addr()
}

/// What the protocol would give for this request, or `None` to ask it. Its shape and strides are
/// the array's own, so they must be read before any Python code runs.
#[inline(always)]
pub unsafe fn describe(object: &Bound<'_, PyAny>, request: c_int) -> Option<ffi::Py_buffer> {
    if !is_array_type(object.get_type_ptr()) {
        return None;
    }
    let array = &(*object.as_ptr().cast::<PyArrayObject>()).fields;
    let element = &(*array.descr).fields;
    let &(format, itemsize) = ELEMENTS.get(element.type_num as usize)?;
    let (is, wants) = (|flag| array.flags & flag != 0, |flag| request & flag == flag);
    let is_plain = is(NPY_ARRAY_ALIGNED) && !is(WARNS_ON_WRITE) && element.byteorder as u8 != b'>';
    let suits = (is(NPY_ARRAY_WRITEABLE) || !wants(ffi::PyBUF_WRITABLE))
        && (is(NPY_ARRAY_C_CONTIGUOUS) || !wants(ffi::PyBUF_C_CONTIGUOUS))
        && (is(NPY_ARRAY_F_CONTIGUOUS) || !wants(ffi::PyBUF_F_CONTIGUOUS));
    if !is_plain || !suits || array.nd == 0 {
        return None;
    }
    let shape = std::slice::from_raw_parts(array.dimensions, array.nd as usize);
    // NumPy exports a contiguous array as packed, whatever the strides of its short axes are.
    let strides = match is(NPY_ARRAY_C_CONTIGUOUS) {
        true if !wants(ffi::PyBUF_F_CONTIGUOUS) => std::ptr::null_mut(),
        _ if is(NPY_ARRAY_F_CONTIGUOUS) && shape.iter().any(|length| *length < 2) => return None,
        _ => array.strides,
    };
    Some(ffi::Py_buffer {
        buf: array.data.cast(),
        obj: object.clone().into_ptr(),
        len: shape.iter().product::<isize>() * itemsize,
        itemsize,
        readonly: (!is(NPY_ARRAY_WRITEABLE)).into(),
        ndim: array.nd,
        format: format.as_ptr().cast_mut(),
        shape: array.dimensions,
        strides,
        ..ffi::Py_buffer::new()
    })
}
