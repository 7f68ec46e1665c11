//! Runs a `cfunc` for its C caller, who may be on any thread and may not hold the GIL.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::slice;
use std::sync::Arc;

use hotloop_driver::function::{self, Frame, Specialisation, Stopped, word_count};
use hotloop_rt::routines::Callback;
use pyo3::prelude::*;

use super::{callback, failure};
use crate::errors;

#[repr(C)]
struct Record {
    entry: Callback,
    specialisation: Arc<Specialisation>,
    parameter_words: usize,
    /// It keeps what the code refers to, and is named when an exception has to be dropped.
    function: Py<PyAny>,
}

/// The address of a C function that stays valid for the life of the process.
pub fn address(
    function: &Bound<'_, PyAny>,
    specialisation: Arc<Specialisation>,
) -> PyResult<usize> {
    let (py, function) = (function.py(), function.clone().unbind());
    let parameter_words = specialisation.parameters.iter().map(word_count).sum();
    let record = Box::leak(Box::new(Record { entry, specialisation, parameter_words, function }));
    function::export(&record.specialisation, std::ptr::from_ref(record).expose_provenance())
        .map_err(|error| errors::to_python(py, *error))
}

/// C cannot be told of an exception, so that goes to `sys.unraisablehook`, and the result is zero.
unsafe extern "C" fn entry(record: *const c_void, words: *mut u64) -> bool {
    // SAFETY: the exported code passes its `Record`, and the parameters in at least one word.
    unsafe {
        let record = &*record.cast::<Record>();
        let mut frame = Frame::from_slice(slice::from_raw_parts(words, record.parameter_words));
        let outcome = record.specialisation.call(&mut frame, false, &mut || false);
        *words = outcome.as_ref().ok().and_then(|result| result.first().copied()).unwrap_or(0);
        let Err(stopped) = outcome else { return true };
        callback::with_gil(|py| {
            let error = match stopped {
                Stopped::Failed(failure) => failure::to_python(py, &failure),
                Stopped::Error(error) => errors::to_python(py, *error),
            };
            error.write_unraisable(py, Some(record.function.bind(py)));
        });
        false
    }
}
