//! Shows the calls and lines of machine code to profilers and tracers.
//!
//! While a tool listens, a function runs inside the frame of a Python function that is named after
//! it, and that `hotloop._cython.events` makes. So Python itself tells every tool of the call and of
//! the return. Each line then goes to the tracer of that frame.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hotloop_driver::cython::tables::observers::{
    GIVES_OBJECT, NEVER_RAISES, PROFILER, START, TRACER,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyFrame;
use pyo3::{ffi, intern};

use super::gil::GilGuard;
use crate::cpython_internals::frames::set_line;
use crate::cython::abi::{RawObject, fail, with_exception_saved};
use crate::cython::module::Module;
use crate::gil::{self, attached};

unsafe extern "C" {
    fn PyThreadState_EnterTracing(thread: *mut ffi::PyThreadState);
    fn PyThreadState_LeaveTracing(thread: *mut ffi::PyThreadState);
}

/// Who was listening when a module with one of these directives was last called from Python.
pub static OBSERVERS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// What a tool has raised on hearing of a call. The body raises it as it starts.
    static REFUSAL: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `action` on the module that makes the events.
fn with_events<T>(
    py: Python<'_>,
    action: impl FnOnce(&Bound<'_, PyModule>) -> PyResult<T>,
) -> PyResult<T> {
    static EVENTS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    attached(py, |py| {
        let import = || untraced(py, || py.import("hotloop._cython.events").map(Bound::unbind));
        action(EVENTS.get_or_try_init(py, import)?.bind(py))
    })
}

/// Runs Python code that no tool hears of.
fn untraced<T>(_py: Python<'_>, action: impl FnOnce() -> T) -> T {
    // SAFETY: the GIL is held, and the two calls are paired.
    unsafe {
        let thread = ffi::PyThreadState_Get();
        PyThreadState_EnterTracing(thread);
        let result = action();
        PyThreadState_LeaveTracing(thread);
        result
    }
}

/// A thread that Python does not know has no profiler and no tracer.
fn is_known_thread() -> bool {
    // SAFETY: any thread may ask.
    !unsafe { ffi::PyGILState_GetThisThreadState() }.is_null()
}

fn current_frame(py: Python<'_>) -> Option<Bound<'_, PyFrame>> {
    // SAFETY: the GIL is held, and the result is null or a borrowed frame.
    unsafe {
        Some(
            Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast())?
                .cast_into_unchecked(),
        )
    }
}

/// Brings [`OBSERVERS`] up to date.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn find_observers() {
    // SAFETY: the GIL is held.
    let py = unsafe { Python::assume_attached() };
    with_exception_saved(py, || {
        let found = with_events(py, |events| {
            let mut found = 0;
            for (observer, name) in
                [(PROFILER, intern!(py, "PROFILERS")), (TRACER, intern!(py, "TRACERS"))]
            {
                for ask in events.getattr(name)?.try_iter()? {
                    found |= if ask?.call0()?.is_none() { 0 } else { observer };
                }
            }
            Ok(found)
        });
        match found {
            Ok(found) => OBSERVERS.store(found, Relaxed),
            Err(error) => attached(py, |py| error.write_unraisable(py, None)),
        }
    })
}

/// The function of this name makes a Python function for a site, unless it has done so before.
fn function_for<'py>(
    events: &Bound<'py, PyModule>,
    maker: &str,
    module: &Module,
    site: u32,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, key) = (events.py(), (std::ptr::from_ref(module).addr(), site, maker));
    let made = events.getattr(intern!(py, "MADE"))?;
    made.get_item(key).or_else(|_| {
        let function =
            untraced(py, || events.getattr(maker)?.call1(module.describe_site(py, site)))?;
        made.set_item(key, &function).map(|()| function)
    })
}

/// Tells the tracer of this thread that a site's line starts. It takes the GIL by itself.
pub extern "C" fn trace_line(module: &Module, site: u32) -> c_int {
    if !is_known_thread() {
        return 0;
    }
    let outcome = match REFUSAL.take() {
        Some(error) => Err(error),
        None if site == START => return 0,
        None => {
            let gil = GilGuard::acquire();
            with_exception_saved(gil.py(), || {
                with_events(gil.py(), |it| send_line(it, module, site))
            })
        }
    };
    outcome.map_or_else(|error| fail(GilGuard::acquire().py(), error), |()| 0)
}

/// A tool that cannot be reached through the function's frame hears of the line in a frame of its
/// own.
fn send_line(events: &Bound<'_, PyModule>, module: &Module, site: u32) -> PyResult<()> {
    let py = events.py();
    let (_, name, line) = module.describe_site(py, site);
    if let Some(frame) = current_frame(py)
        && untraced(py, || events.call_method1(intern!(py, "can_trace"), (&frame, name)))?
            .is_truthy()?
        && set_line(&frame, line)
    {
        return untraced(py, || events.call_method1(intern!(py, "send_line"), (frame,))).map(drop);
    }
    function_for(events, "line", module, site)?.call0().map(drop)
}

/// A call of machine code, whose arguments and result lie in a frame of words.
#[derive(Clone, Copy)]
struct Invocation {
    code: unsafe extern "C" fn(*mut u64),
    words: *mut u64,
    gives_object: bool,
    /// Whether its caller has released the GIL.
    is_detached: bool,
}

impl Invocation {
    /// Gives the exception that it has raised.
    ///
    /// # Safety
    /// The call is safe, and has not been made.
    unsafe fn run(self, py: Python<'_>) -> Option<PyErr> {
        // SAFETY: the code gets the GIL in the state in which its caller had it.
        unsafe {
            let thread = self.is_detached.then(|| ffi::PyEval_SaveThread());
            (self.code)(self.words);
            thread.into_iter().for_each(|thread| ffi::PyEval_RestoreThread(thread));
        }
        super::exceptions::fetch(py).map(PyErr::from_value)
    }
}

/// Machine code that waits to be called from a Python frame. It is no builtin function, which a
/// profiler would list too.
#[pyclass(frozen, unsendable, module = "hotloop")]
struct Body {
    call: Cell<Option<Invocation>>,
    /// That of the function's definition.
    line: u32,
    /// What it has raised, which must not pass through that frame.
    error: Cell<Option<PyErr>>,
}

#[pymethods]
impl Body {
    fn __call__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(call) = self.call.take() else { return Ok(None) };
        let frame = current_frame(py);
        frame.iter().for_each(|frame| _ = set_line(frame, self.line));
        // SAFETY: `call_profiled` has the call from its caller, and takes it back before it returns.
        // An object that the code gives is null or alive.
        let result = unsafe {
            self.error.set(call.run(py));
            call.gives_object.then(|| Bound::from_borrowed_ptr_or_opt(py, *call.words.cast()))
        };
        // The frame's own return is no line of the source.
        frame.map(|frame| frame.setattr(intern!(py, "f_trace_lines"), false)).transpose()?;
        Ok(result.flatten())
    }
}

/// Calls `code(words)` once, inside a Python frame that is named after the site. It takes the GIL by
/// itself. If a tool raises an exception when the code has returned, the result is -1, unless
/// `outcome` forbids that.
///
/// # Safety
/// That call is safe, and `outcome` describes its result.
pub unsafe extern "C" fn call_profiled(
    module: &Module,
    site: u32,
    code: *const (),
    words: *mut u64,
    outcome: u32,
) -> c_int {
    // SAFETY: the code has this signature.
    let code = unsafe { std::mem::transmute::<*const (), unsafe extern "C" fn(*mut u64)>(code) };
    if !is_known_thread() || super::gil::has_exception() != 0 {
        // SAFETY: the caller vouches for this call.
        unsafe { code(words) };
        return 0;
    }
    let call = Invocation {
        code,
        words,
        gives_object: outcome == GIVES_OBJECT,
        is_detached: !gil::is_held(),
    };
    let (gil, mut has_run, mut raised) = (GilGuard::acquire(), false, None);
    let py = gil.py();
    let heard = with_events(py, |events| {
        let caller = function_for(events, "caller", module, site)?;
        let line = module.tables.sites[site as usize].line;
        let body = Bound::new(
            events.py(),
            Body { call: Cell::new(Some(call)), line, error: Cell::new(None) },
        )?;
        let heard = caller.call1((&body,));
        (has_run, raised) = (body.borrow().call.take().is_none(), body.borrow().error.take());
        heard.map(drop)
    });
    attached(py, |py| {
        let mut of_tool = heard.err();
        if !has_run {
            REFUSAL.set(of_tool);
            // SAFETY: the caller vouches for this call.
            raised = unsafe { call.run(py) };
            of_tool = REFUSAL.take();
        }
        match (raised, of_tool) {
            (Some(error), _) => error.restore(py),
            (None, Some(error)) if outcome == NEVER_RAISES => error.write_unraisable(py, None),
            (None, Some(error)) => {
                if call.gives_object {
                    // SAFETY: the code has left a reference or null there, which no one else takes.
                    unsafe { ffi::Py_XDECREF(*words.cast::<RawObject>()) };
                }
                return fail(py, error);
            }
            (None, None) => {}
        }
        0
    })
}
