//! Sets the line that a running frame reports, as CPython itself does while it calls a tracer.

use std::ffi::c_int;
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrame};

use super::Shortcut;

/// The start of a `PyFrameObject`.
#[repr(C)]
struct Frame {
    header: ffi::PyObject,
    back: *mut ffi::PyObject,
    interpreter_frame: *mut (),
    tracer: *mut ffi::PyObject,
    /// Unless it is zero, it outranks the line of the current instruction.
    line: c_int,
}

/// Says whether it could.
pub fn set_line(frame: &Bound<'_, PyFrame>, line: u32) -> bool {
    // SAFETY: the self-test has found the field there, and any number is valid in it.
    let set = || unsafe { (*frame.as_ptr().cast::<Frame>()).line = line as c_int };
    Shortcut::FrameLines.is_on().then(set).is_some()
}

pub(super) fn self_test(py: Python<'_>) -> PyResult<bool> {
    let marker = PyDict::new(py);
    // SAFETY: the GIL is held, and each call returns a new reference or null. The frame is at
    // least as large as `Frame`, and is written only once the field before the line has been found.
    unsafe {
        let code = ffi::PyCode_NewEmpty(c"".as_ptr(), c"".as_ptr(), 1);
        let code = Bound::from_owned_ptr_or_err(py, code.cast())?;
        let thread = ffi::PyThreadState_Get();
        let frame = ffi::PyFrame_New(thread, code.as_ptr().cast(), marker.as_ptr(), null_mut());
        let frame = Bound::from_owned_ptr_or_err(py, frame.cast())?;
        frame.setattr("f_trace", &marker)?;
        let fields = frame.as_ptr().cast::<Frame>();
        if (*fields).tracer != marker.as_ptr() || (*fields).line != 0 {
            return Ok(false);
        }
        (*fields).line = 7;
        frame.getattr("f_lineno")?.eq(7)
    }
}
