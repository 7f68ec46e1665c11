//! Building strings: f-strings, and `+=` on a variable.

use std::ffi::c_int;
use std::ptr::null_mut;

use pyo3::ffi;

use super::containers::build_tuple;
use super::numbers::add_in_place;
use super::{Object, new_reference, own};
use crate::cython::interpreter::short_integer;

/// One field of an f-string. `conversion` is a letter or 0, and `specification` may be null.
pub unsafe extern "C" fn format_value(
    value: Object,
    conversion: c_int,
    specification: Object,
) -> Object {
    let converted = match u8::try_from(conversion) {
        Ok(b'r') => ffi::PyObject_Repr(value),
        Ok(b's') => ffi::PyObject_Str(value),
        Ok(b'a') => ffi::PyObject_ASCII(value),
        _ if specification.is_null()
            && let Some(number) = short_integer(value) =>
        {
            return decimal(number);
        }
        _ => return ffi::PyObject_Format(value, specification),
    };
    own(converted).map_or(null_mut(), |text| ffi::PyObject_Format(text.as_ptr(), specification))
}

unsafe fn decimal(number: i32) -> Object {
    let mut text = [b'-'; 11];
    let (mut start, mut rest) = (text.len(), number.unsigned_abs());
    while rest > 0 || start == text.len() {
        start -= 1;
        (text[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    let text = &text[start - usize::from(number < 0)..];
    ffi::PyUnicode_FromStringAndSize(text.as_ptr().cast(), text.len() as isize)
}

/// The parts of an f-string, each of which is a `str`.
pub unsafe extern "C" fn join_strings(items: *const Object, count: isize) -> Object {
    let Some(parts) = own(build_tuple(items, count)) else { return null_mut() };
    let Some(empty) = own(ffi::PyUnicode_New(0, 0)) else { return null_mut() };
    ffi::PyUnicode_Join(empty.as_ptr(), parts.as_ptr())
}

/// `left += right`, where `left` was read from the variable in `slot`. A string that nothing else
/// holds grows where it is, as in Python, so that a loop of these takes linear time.
pub unsafe extern "C" fn add_to_variable(slot: *mut Object, left: Object, right: Object) -> Object {
    let are_strings = ffi::PyUnicode_CheckExact(left) != 0 && ffi::PyUnicode_CheckExact(right) != 0;
    if !are_strings || *slot != left || left == right {
        return add_in_place(left, right);
    }
    ffi::PyUnicode_Append(slot, right);
    if (*slot).is_null() {
        // Memory ran out and the string is gone, but code takes the variable to have a value.
        *slot = new_reference(ffi::Py_None());
        return null_mut();
    }
    new_reference(*slot)
}
