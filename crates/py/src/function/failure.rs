//! Turns a failure of compiled code into the exception that Python would have raised.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::{ptr, slice};

use hotloop_driver::function::{Raise, word_count};
use hotloop_driver::{Error, ErrorKind, Failure};
use hotloop_rt::heap::Block;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::read::Origins;
use super::{callback, helper, types};
use crate::classify::NumPy;
use crate::errors;

/// A failure is reported once, since that releases what it holds.
#[cold]
pub fn to_python(py: Python<'_>, failure: &Failure) -> PyErr {
    let Failure { site, values, raise, sources } = failure;
    let plain = || errors::to_python(py, Error::Failed(site.kind, site.format(values)));
    let error = match raise {
        Some(raise) => raised(py, raise, *values).unwrap_or_else(|error| error),
        None if site.kind == ErrorKind::Raised => {
            // SAFETY: such a failure carries one reference to the block of its exception.
            unsafe { Block::from_word(values[0] as u64) }
                .and_then(|block| callback::raised(py, &block))
                .unwrap_or_else(plain)
        }
        None => plain(),
    };
    super::read::collect(py);
    let Some(span) = site.span else { return error };
    let (text, line) = (sources.up_to_line(span), sources.line_number(span));
    match frame(py, sources.name(span.source), text, line) {
        Ok(frame) => {
            error.restore(py);
            // SAFETY: an exception is set, and this is a frame.
            unsafe { ffi::PyTraceBack_Here(frame.as_ptr().cast()) };
            PyErr::fetch(py)
        }
        Err(_) => error,
    }
}

fn raised(py: Python<'_>, raise: &Raise, values: [i64; 2]) -> PyResult<PyErr> {
    let values = values.map(|value| value as u64);
    // SAFETY: the failure carries the arguments, or one reference to a block that has them.
    let arguments = unsafe {
        let block = if raise.is_in_block { Block::from_word(values[0]) } else { None };
        let words = block.as_ref().map_or(&values[..], |block| {
            slice::from_raw_parts(block.contents(), word_count(&raise.arguments))
        });
        Origins::new(py, NumPy::get(py)?).values(raise.arguments.members(), words)?
    };
    Ok(PyErr::from_value(types::static_value(py, &raise.class)?.call1(arguments)?))
}

/// A frame that stands at a line of a file, for a traceback. `text` ends with that line.
fn frame<'py>(py: Python<'py>, file: &str, text: &str, line: usize) -> PyResult<Bound<'py, PyAny>> {
    let (file, function): (Vec<u8>, String) =
        helper(py, "locate")?.call1((file, text))?.extract()?;
    let (file, function, globals) = (CString::new(file)?, CString::new(function)?, PyDict::new(py));
    // SAFETY: the GIL is held, the strings end in a NUL, and the frame takes its own references.
    unsafe {
        let code = ffi::PyCode_NewEmpty(file.as_ptr(), function.as_ptr(), line as _);
        let code = Bound::from_owned_ptr_or_err(py, code.cast())?;
        let thread = ffi::PyThreadState_Get();
        let frame =
            ffi::PyFrame_New(thread, code.as_ptr().cast(), globals.as_ptr(), ptr::null_mut());
        Bound::from_owned_ptr_or_err(py, frame.cast())
    }
}
