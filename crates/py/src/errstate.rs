//! Tells whether `np.errstate` asks for more than a warning, at the cost of reading a context variable.

#![allow(unsafe_code)]

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};

/// NumPy's context variable, whose value is immutable, and the value that it has by default.
static VARIABLE: PyOnceLock<Option<[Py<PyAny>; 2]>> = PyOnceLock::new();
/// The last other value that has been asked about, with the answer.
static LAST: Mutex<Option<(Py<PyAny>, bool)>> = Mutex::new(None);

#[cold]
fn find_variable(py: Python<'_>) -> PyResult<[Py<PyAny>; 2]> {
    let variable = py.import("numpy._core.umath")?.getattr("_extobj_contextvar")?;
    let blank = py.import("contextvars")?.call_method0("Context")?;
    let default = blank.call_method1("run", (variable.getattr("get")?,))?;
    Ok([variable.unbind(), default.unbind()])
}

/// Whether some floating-point error is to be raised, logged, printed or passed to a function.
#[inline]
pub fn traps(py: Python<'_>) -> PyResult<bool> {
    let Some([variable, default]) = VARIABLE.get_or_init(py, || find_variable(py).ok()) else {
        return ask(py);
    };
    let mut value = std::ptr::null_mut();
    // SAFETY: the call checks the variable's type, and leaves a new reference or an exception.
    let value = unsafe {
        ffi::PyContextVar_Get(variable.as_ptr(), default.as_ptr(), &mut value);
        Bound::from_owned_ptr_or_err(py, value)?
    };
    if value.is(default) { Ok(false) } else { traps_in(value) }
}

#[cold]
fn traps_in(value: Bound<'_, PyAny>) -> PyResult<bool> {
    let known =
        |last: &Option<(Py<PyAny>, bool)>| Some(last.as_ref().filter(|it| value.is(&it.0))?.1);
    if let Some(answer) = LAST.try_lock().ok().and_then(|last| known(&last)) {
        return Ok(answer);
    }
    let (py, answer) = (value.py(), ask(value.py())?);
    let replaced = LAST.try_lock().ok().and_then(|mut last| last.replace((value.unbind(), answer)));
    replaced.into_iter().for_each(|it| it.0.drop_ref(py));
    Ok(answer)
}

fn ask(py: Python<'_>) -> PyResult<bool> {
    py.import(intern!(py, "hotloop._float_errors"))?.call_method0(intern!(py, "traps"))?.extract()
}
