//! Turns the driver's errors and the runtime's warnings into Python's.

use std::any::Any;
use std::ffi::CString;

use hotloop_driver::{Error, ErrorKind};
use hotloop_rt::warnings;
use pyo3::exceptions::*;
use pyo3::prelude::*;

pyo3::create_exception!(
    hotloop,
    CompileError,
    PyException,
    "A kernel cannot be compiled. The message shows the line, and says what to write instead."
);

#[cold]
pub fn to_python(py: Python<'_>, error: Error) -> PyErr {
    match error {
        Error::Type(message) => PyTypeError::new_err(message),
        Error::Value(message) => PyValueError::new_err(message),
        Error::Overflow(message) => PyOverflowError::new_err(message),
        Error::Memory(message) => PyMemoryError::new_err(message),
        Error::Compile(message) => CompileError::new_err(message),
        Error::Axis { axis, ndim } => {
            let class =
                py.import("numpy.exceptions").and_then(|module| module.getattr("AxisError"));
            class
                .and_then(|class| class.call1((axis, ndim)))
                .map_or_else(|error| error, PyErr::from_value)
        }
        Error::Failed(kind, message) => match kind {
            ErrorKind::Assertion => PyAssertionError::new_err(message),
            ErrorKind::Attribute => PyAttributeError::new_err(message),
            ErrorKind::Index => PyIndexError::new_err(message),
            ErrorKind::Interrupt => PyKeyboardInterrupt::new_err(()),
            ErrorKind::Memory => PyMemoryError::new_err(message),
            ErrorKind::Recursion => PyRecursionError::new_err(message),
            ErrorKind::Key => PyKeyError::new_err(message),
            ErrorKind::Name => PyNameError::new_err(message),
            ErrorKind::Overflow => PyOverflowError::new_err(message),
            ErrorKind::Type => PyTypeError::new_err(message),
            ErrorKind::UnboundLocal => PyUnboundLocalError::new_err(message),
            ErrorKind::Runtime | ErrorKind::Raised => PyRuntimeError::new_err(message),
            ErrorKind::Value => PyValueError::new_err(message),
            ErrorKind::ZeroDivision => PyZeroDivisionError::new_err(message),
        },
        Error::Raised(raised) => crate::function::failure::to_python(py, &raised.failure()),
        Error::Internal(message) => bug(&message),
        Error::Host => PyErr::fetch(py),
    }
}

#[cold]
pub fn from_panic(payload: &(dyn Any + Send)) -> PyErr {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    bug(text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic"))
}

fn bug(message: &str) -> PyErr {
    PySystemError::new_err(format!("this is a bug in hotloop, not in your code: {message}"))
}

/// Issues the warnings that the runtime has queued. It fails if a filter makes them errors.
#[inline]
pub fn issue_warnings(py: Python<'_>) -> PyResult<()> {
    if warnings::pending() { issue_pending(py) } else { Ok(()) }
}

#[cold]
fn issue_pending(py: Python<'_>) -> PyResult<()> {
    warnings::take().into_iter().try_for_each(|message| {
        let message = CString::new(message.replace('\0', ""))?;
        PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &message, 1)
    })
}
