//! Shows the calls and lines of machine code to profilers and tracers.
//!
//! Each event is a real call of a Python function that is named after the place in the source, and
//! that `hotloop._cython.events` makes. So every tool sees it, on every version of Python.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hotloop_driver::cython::tables::observers::{PROFILER, TRACER};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};

use super::gil::GilGuard;
use crate::cython::abi::with_exception_saved;
use crate::cython::module::Module;
use crate::gil::attached;

/// Who was listening when a module with one of these directives was last called from Python.
pub static OBSERVERS: AtomicU32 = AtomicU32::new(0);

/// Runs `action` on the module that makes the events. What it raises must not change the program,
/// but Ctrl-C must still arrive.
fn with_events(py: Python<'_>, action: impl FnOnce(&Bound<'_, PyModule>) -> PyResult<()>) {
    static EVENTS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    attached(py, |py| {
        let events =
            EVENTS.get_or_try_init(py, || py.import("hotloop._cython.events").map(Bound::unbind));
        match events.and_then(|events| action(events.bind(py))) {
            // SAFETY: any thread may call this.
            Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => unsafe {
                ffi::PyErr_SetInterrupt()
            },
            _ => {}
        }
    })
}

/// Brings [`OBSERVERS`] up to date.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn find_observers() {
    // SAFETY: the GIL is held.
    let py = unsafe { Python::assume_attached() };
    with_exception_saved(py, || {
        with_events(py, |events| {
            let mut found = 0;
            for (observer, name) in
                [(PROFILER, intern!(py, "PROFILERS")), (TRACER, intern!(py, "TRACERS"))]
            {
                for ask in events.getattr(name)?.try_iter()? {
                    found |= if ask?.call0()?.is_none() { 0 } else { observer };
                }
            }
            OBSERVERS.store(found, Relaxed);
            Ok(())
        })
    })
}

/// The function of this name makes a Python function for a site, unless it has done so before.
fn function_for<'py>(
    events: &Bound<'py, PyModule>,
    maker: &str,
    module: &Module,
    site: u32,
) -> PyResult<Bound<'py, PyAny>> {
    let key = (std::ptr::from_ref(module).addr(), site, maker);
    let made = events.getattr(intern!(events.py(), "MADE"))?;
    made.get_item(key).or_else(|_| {
        let function = events.getattr(maker)?.call1(module.describe_site(events.py(), site))?;
        made.set_item(key, &function).map(|()| function)
    })
}

/// Tells the tracer of this thread that a site's line starts. It takes the GIL by itself.
pub extern "C" fn trace_line(module: &Module, site: u32) {
    // SAFETY: any thread may ask. One that Python does not know has no tracer.
    if !unsafe { ffi::PyGILState_GetThisThreadState() }.is_null() {
        let gil = GilGuard::acquire();
        with_exception_saved(gil.py(), || {
            with_events(gil.py(), |events| {
                function_for(events, "line", module, site)?.call0().map(drop)
            })
        })
    }
}

/// Machine code that waits to be called from a Python frame. It is no builtin function, which a
/// profiler would list too.
#[pyclass(frozen, unsendable, module = "hotloop")]
struct Body {
    call: Cell<Option<(unsafe extern "C" fn(*mut u64), *mut u64)>>,
    /// What it has raised, which must not pass through that frame.
    error: Cell<Option<PyErr>>,
}

#[pymethods]
impl Body {
    fn __call__(&self, py: Python<'_>) {
        if let Some((code, frame)) = self.call.take() {
            // SAFETY: `call_profiled` has these from its caller, and takes them back before it returns.
            unsafe { code(frame) };
            let raised = super::exceptions::fetch(py);
            self.error.set(raised.map(PyErr::from_value));
        }
    }
}

/// Calls `code(frame)` once, inside a Python frame that is named after the site.
///
/// # Safety
/// The GIL is held, and that call is safe.
pub unsafe extern "C" fn call_profiled(
    module: &Module,
    site: u32,
    code: *const (),
    frame: *mut u64,
) {
    // SAFETY: the GIL is held, and the code has this signature.
    let (py, code) = unsafe {
        (
            Python::assume_attached(),
            std::mem::transmute::<*const (), unsafe extern "C" fn(*mut u64)>(code),
        )
    };
    let (mut has_run, mut raised) = (false, None);
    if !PyErr::occurred(py) {
        with_events(py, |events| {
            let caller = function_for(events, "caller", module, site)?;
            let body = Body { call: Cell::new(Some((code, frame))), error: Cell::new(None) };
            let body = Bound::new(events.py(), body)?;
            let outcome = caller.call1((&body,));
            let body = body.borrow();
            has_run = body.call.take().is_none();
            raised = body.error.take();
            outcome.map(drop)
        });
    }
    if let Some(error) = raised {
        error.restore(py);
    } else if !has_run {
        // SAFETY: the caller vouches for this call.
        unsafe { code(frame) };
    }
}
