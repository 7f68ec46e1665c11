//! Strings and bytes where they depend on the interpreter: its objects, its hash function and its
//! version of Unicode. The rest is in [`hotloop_rt::text`].
//!
//! No routine here takes the GIL. Those that have a parameter `is_bytes` then treat every code
//! point beyond ASCII as having no case and no property.

#![allow(unsafe_code)]

pub mod casing;
pub mod literals;
pub mod properties;

use hotloop_rt::text::Text;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use smallvec::{SmallVec, smallvec};

/// The code points of a `str` or a `bytes` where they lie, and the bytes that each takes.
pub fn units_of<'a>(object: &'a Bound<'_, PyAny>) -> PyResult<Option<(&'a [u8], usize)>> {
    if let Ok(text) = object.cast::<PyString>() {
        // SAFETY: PyO3 reads the fields that CPython's own macros do, and a string never changes.
        let data = unsafe { text.data() }?;
        let units = data.as_bytes();
        // SAFETY: the bytes lie in the object, and not in `data`.
        let units = unsafe { std::slice::from_raw_parts(units.as_ptr(), units.len()) };
        return Ok(Some((units, data.value_width_bytes())));
    }
    Ok(object.cast::<PyBytes>().ok().map(|bytes| (bytes.as_bytes(), 1)))
}

pub fn new_string<'py>(py: Python<'py>, text: &Text) -> PyResult<Bound<'py, PyAny>> {
    let (kind, data) = (text.width() as _, text.units().as_ptr().cast());
    // SAFETY: a kind of string is its width, and the call copies that many code points.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyUnicode_FromKindAndData(kind, data, text.len() as _),
        )
    }
}

/// Python's `hash`, but for turning -1 into -2. That is the hash of the code points in their least
/// width.
pub extern "C" fn python_hash(text: &Text) -> i64 {
    // SAFETY: the definition is static, and its function reads only the bytes and a fixed key.
    let hash = |units: &[u8]| unsafe {
        let function = (*ffi::PyHash_GetFuncDef()).hash.filter(|_| !units.is_empty());
        function.map_or(0, |function| function(units.as_ptr().cast(), units.len() as _) as i64)
    };
    let width = text.least_width();
    if width == text.width() {
        return hash(text.units());
    }
    let mut units: SmallVec<[u8; 64]> = smallvec![0; text.len() * width];
    text.write_to(&mut units, width);
    hash(&units)
}
