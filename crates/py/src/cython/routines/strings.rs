//! Building strings: f-strings, and `+=` on a variable.

use std::ffi::c_int;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::containers::build_tuple;
use super::numbers::add_in_place;
use super::references::OwningSlot;
use crate::cpython_internals::integers::compact_int;
use crate::cython::abi::RawObject;
use crate::cython::abi::{Object, Returned, api, own};

/// One field of an f-string. `conversion` is the letter after `!`, or zero.
pub extern "C" fn format_value<'py>(
    value: Object<'_, 'py>,
    conversion: c_int,
    specification: Option<Object>,
) -> Returned<'py> {
    let text = match u8::try_from(conversion) {
        Ok(b'r') => api::PyObject_Repr(value)?,
        Ok(b's') => api::PyObject_Str(value)?,
        Ok(b'a') => api::PyObject_ASCII(value)?,
        _ if specification.is_none()
            && let Some(number) = compact_int(&value) =>
        {
            return decimal(value.py(), number);
        }
        _ => return api::PyObject_Format(value, specification),
    };
    api::PyObject_Format(text.as_borrowed(), specification)
}

fn decimal(py: Python<'_>, number: i32) -> Returned<'_> {
    let mut text = [b'-'; 11];
    let (mut start, mut rest) = (text.len(), number.unsigned_abs());
    while rest > 0 || start == text.len() {
        start -= 1;
        (text[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    let text = &text[start - usize::from(number < 0)..];
    // SAFETY: the text is ASCII of that length, and the result is a new reference or null.
    unsafe { own(py, ffi::PyUnicode_FromStringAndSize(text.as_ptr().cast(), text.len() as isize)) }
}

/// Joins the parts of an f-string.
///
/// # Safety
/// The GIL is held for `'py`, and `items` points to `count` objects.
pub unsafe extern "C" fn join_strings<'py>(
    items: *const Object<'_, 'py>,
    count: isize,
) -> Returned<'py> {
    // SAFETY: the GIL is held, and there are that many items.
    let parts = unsafe { build_tuple(items, count)? };
    // SAFETY: the GIL is held, and the result is a new reference or null.
    let empty = unsafe { own(parts.py(), ffi::PyUnicode_New(0, 0))? };
    api::PyUnicode_Join(empty.as_borrowed(), parts.as_borrowed())
}

/// `left += right`, where `left` was read from the variable in `slot`. A string that nothing else
/// holds grows where it is, as in Python, so that a loop of these takes linear time.
///
/// # Safety
/// If `left` is borrowed from the slot, the caller does not use it again, since it may have moved.
pub unsafe extern "C" fn add_to_variable<'py>(
    slot: &OwningSlot,
    left: Object<'_, 'py>,
    right: Object,
) -> Returned<'py> {
    let py = left.py();
    let are_strings =
        left.is_exact_instance_of::<PyString>() && right.is_exact_instance_of::<PyString>();
    // SAFETY: the slot's word may be read. If that is `left`, the slot owns a reference to a string,
    // which `PyUnicode_Append` replaces with another or with null.
    unsafe {
        if !are_strings || *slot.as_ptr() != left.as_ptr() || left.is(right) {
            return add_in_place(left, right);
        }
        ffi::PyUnicode_Append(slot.as_ptr(), right.as_ptr());
    }
    slot.get(py).or_else(|| {
        // Memory ran out and the string is gone, but compiled code takes the variable to be bound.
        slot.fill(api::none(py).to_owned());
        None
    })
}

/// The address of the characters of a `str`. It needs no GIL.
///
/// # Safety
/// `text` is a `str` that is alive.
pub unsafe extern "C" fn text_data(text: RawObject) -> *const u8 {
    // SAFETY: the object is a `str`.
    unsafe { ffi::PyUnicode_DATA(text).cast() }
}

/// The number of bytes in each of those characters: 1, 2 or 4.
///
/// # Safety
/// As for [`text_data`].
pub unsafe extern "C" fn text_width(text: RawObject) -> c_int {
    // SAFETY: the object is a `str`.
    unsafe { ffi::PyUnicode_KIND(text) as c_int }
}
