//! `raise`, `except`, `finally` and `with`.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;
use std::sync::Mutex;

use hotloop_rt::system::stack_bounds;
use pyo3::exceptions::{PyBaseException, PyRecursionError, PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{Borrowed, ffi, intern};

use super::gil::GilGuard;
use super::references::OwningSlot;
use crate::cpython_internals::types::lookup;
use crate::cython::abi::{
    Arguments, Object, Owned, RawObject, Returned, api, fail, guard, into_raw, own, status,
};
use crate::cython::module::Module;

/// Takes the exception out of the thread state, as an instance that carries its traceback.
#[allow(deprecated, reason = "the replacement needs Python 3.12")]
pub(super) fn fetch(py: Python<'_>) -> Option<Owned<'_>> {
    let (mut class, mut value, mut traceback) = (null_mut(), null_mut(), null_mut());
    // SAFETY: the GIL is held, and each of the three is null or a reference that we then own. Once
    // normalised, a value that has a traceback is an exception.
    unsafe {
        ffi::PyErr_Fetch(&mut class, &mut value, &mut traceback);
        ffi::PyErr_NormalizeException(&mut class, &mut value, &mut traceback);
        if let Some(traceback) = own(py, traceback) {
            ffi::PyException_SetTraceback(value, traceback.as_ptr());
        }
        ffi::Py_XDECREF(class);
        own(py, value)
    }
}

/// The reverse of [`fetch`]. It does nothing unless it is given an exception.
#[allow(deprecated, reason = "the replacement needs Python 3.12")]
fn restore(exception: Option<Owned>) {
    let Some(Ok(exception)) = exception.map(Bound::cast_into::<PyBaseException>) else { return };
    let traceback = into_raw(api::PyException_GetTraceback(exception.as_borrowed()));
    // SAFETY: the GIL is held, and the call takes over the three references.
    unsafe { ffi::PyErr_Restore(exception.get_type().into_ptr(), exception.into_ptr(), traceback) }
}

/// The exception that is being handled, which is what `sys.exception()` gives.
fn handled(py: Python<'_>) -> Option<Owned<'_>> {
    // SAFETY: the GIL is held, and the result is a new reference or null.
    unsafe { own(py, ffi::PyErr_GetHandledException()) }
}

/// Sets the exception of a site that has failed, and adds its line to the traceback.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn fail_at(module: &Module, site: u32) {
    // SAFETY: the GIL is held.
    module.raise_at(unsafe { Python::assume_attached() }, site);
}

/// As [`fail_at`], but it takes the GIL by itself.
pub extern "C" fn fail_at_detached(module: &Module, site: u32) {
    module.raise_at(GilGuard::acquire().py(), site);
}

/// Returns `token` if the stack has room for `bytes`. Otherwise it takes the GIL, raises, and
/// returns null. `name` is that of the function whose large frame needs the room, if one does.
///
/// # Safety
/// `name` is null or a C string.
pub unsafe extern "C" fn check_stack(
    bytes: usize,
    token: *const (),
    name: *const c_char,
    is_noexcept: c_int,
) -> *const () {
    if stack_bounds::has_room(bytes) {
        return token;
    }
    let message = match name.is_null() {
        true => "maximum recursion depth exceeded: the thread's stack is full".into(),
        false => format!(
            "the thread's stack has no room for the {} KiB of local variables of {}(); \
             allocate large arrays with NumPy or malloc, or raise threading.stack_size()",
            bytes >> 10,
            // SAFETY: a name that is not null is a C string.
            unsafe { CStr::from_ptr(name) }.to_string_lossy()
        ),
    };
    let gil = GilGuard::acquire();
    fail::<()>(gil.py(), PyRecursionError::new_err(message));
    if is_noexcept != 0 {
        api::write_unraisable(gil.py(), None);
    }
    std::ptr::null()
}

/// What `raise` makes of a class or an instance. `message` is for a value that is neither.
fn instantiate<'py>(
    value: Object<'_, 'py>,
    message: &'static str,
) -> Option<Bound<'py, PyBaseException>> {
    // SAFETY: the object is alive.
    let is_class = unsafe { ffi::PyExceptionClass_Check(value.as_ptr()) != 0 };
    let instance = if is_class { api::PyObject_CallNoArgs(value)? } else { value.to_owned() };
    instance.cast_into().ok().or_else(|| fail(value.py(), PyTypeError::new_err(message)))
}

/// `raise value`, or `raise value from cause`.
pub extern "C" fn raise(value: Object, cause: Option<Object>) {
    let message = "raise: exception class must be a subclass of BaseException";
    let Some(exception) = instantiate(value, message) else { return };
    match cause {
        None => {}
        Some(cause) if cause.is_none() => api::PyException_SetCause(exception.as_borrowed(), None),
        Some(cause) => {
            let message = "exception causes must derive from BaseException";
            let Some(cause) = instantiate(cause, message) else { return };
            api::PyException_SetCause(exception.as_borrowed(), Some(cause.into_any()));
        }
    }
    api::PyErr_SetObject(
        exception.get_type().as_any().as_borrowed(),
        exception.as_any().as_borrowed(),
    );
}

/// A bare `raise`.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn reraise() {
    // SAFETY: the GIL is held.
    let py = unsafe { Python::assume_attached() };
    match handled(py) {
        None => fail(py, PyRuntimeError::new_err("No active exception to reraise")),
        exception => restore(exception),
    }
}

/// The two slots of an `except` or `finally` clause. Each is empty or holds an exception.
#[repr(C)]
pub struct Handler {
    caught: OwningSlot,
    /// The exception that was being handled before.
    previous: OwningSlot,
}

impl Handler {
    fn begin(&self, py: Python<'_>) {
        self.caught.set(py, fetch(py));
        self.enter(py);
    }

    fn enter(&self, py: Python<'_>) {
        self.previous.set(py, handled(py));
        Self::set_handled(py, &self.caught);
    }

    fn end(&self, py: Python<'_>) {
        Self::set_handled(py, &self.previous);
        self.previous.set(py, None);
        self.caught.set(py, None);
    }

    fn set_handled(py: Python<'_>, slot: &OwningSlot) {
        // SAFETY: the GIL is held, and the object is an exception or `None`.
        unsafe {
            let exception =
                if slot.holds_object() { *slot.as_ptr() } else { api::none(py).as_ptr() };
            ffi::PyErr_SetHandledException(exception);
        }
    }
}

/// Enters a handler, which takes the exception that is set.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn begin_handler(handler: &Handler) {
    // SAFETY: the GIL is held.
    handler.begin(unsafe { Python::assume_attached() });
}

/// Leaves a handler, and forgets its exception.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn end_handler(handler: &Handler) {
    // SAFETY: the GIL is held.
    handler.end(unsafe { Python::assume_attached() });
}

/// Before a generator yields in a handler: puts back the exception that was being handled before.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn suspend_handler(handler: &Handler) {
    // SAFETY: the GIL is held.
    let py = unsafe { Python::assume_attached() };
    if handler.caught.holds_object() {
        Handler::set_handled(py, &handler.previous);
        handler.previous.set(py, None);
    }
}

/// The reverse of [`suspend_handler`], for whoever resumes the generator.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn resume_handler(handler: &Handler) {
    if handler.caught.holds_object() {
        // SAFETY: the GIL is held.
        handler.enter(unsafe { Python::assume_attached() });
    }
}

/// As [`begin_handler`], but it takes the GIL by itself, as `finally` in `nogil` code must.
pub extern "C" fn begin_handler_detached(handler: &Handler) {
    handler.begin(GilGuard::acquire().py());
}

/// As [`end_handler`], but it takes the GIL by itself.
pub extern "C" fn end_handler_detached(handler: &Handler) {
    handler.end(GilGuard::acquire().py());
}

/// Sets a handler's exception again. It takes the GIL by itself.
pub extern "C" fn resume_exception(handler: &Handler) {
    restore(handler.caught.get(GilGuard::acquire().py()));
}

/// Reports the exception of a function that cannot pass it on. It takes the GIL by itself.
/// If it `prints`, `sys.excepthook` gets the exception first.
///
/// # Safety
/// `function` is null or an object that stays alive.
pub unsafe extern "C" fn write_unraisable(function: RawObject, prints: c_int) {
    let gil = GilGuard::acquire();
    if let Some(error) = PyErr::take(gil.py()) {
        if prints != 0 {
            // The unraisable hook still reports it, if this fails.
            _ = print_below_top(error.value(gil.py()));
        }
        error.restore(gil.py());
    }
    // SAFETY: the object is alive or null.
    api::write_unraisable(gil.py(), unsafe { Borrowed::from_ptr_or_opt(gil.py(), function) });
}

/// Gives an exception to `sys.excepthook`, without the outermost entry of its traceback.
fn print_below_top(exception: &Bound<'_, PyBaseException>) -> PyResult<()> {
    let (py, whole) = (exception.py(), exception.getattr("__traceback__")?);
    let rest = whole.getattr_opt("tb_next")?;
    exception.setattr("__traceback__", &rest)?;
    let arguments = (exception.get_type(), exception, rest);
    let outcome = py.import("sys").and_then(|sys| sys.call_method1("excepthook", arguments));
    exception.setattr("__traceback__", whole).and(outcome.map(drop))
}

/// A context manager's `__enter__` or `__exit__`, looked up on its type and bound.
fn context_method<'py>(
    manager: Object<'_, 'py>,
    name: &Bound<'py, PyString>,
) -> PyResult<Returned<'py>> {
    let method = lookup(&manager.get_type(), name).ok_or_else(|| {
        let class = api::type_name(&manager);
        PyTypeError::new_err(format!(
            "'{class}' object does not support the context manager protocol"
        ))
    })?;
    Ok(api::bind_descriptor(method, &manager))
}

/// Calls `__enter__`, and leaves the bound `__exit__` in a slot.
pub extern "C" fn enter_context<'py>(manager: Object<'_, 'py>, exit: &OwningSlot) -> Returned<'py> {
    let py = manager.py();
    let enter = guard(py, || context_method(manager, intern!(py, "__enter__")))?;
    if find_exit(manager, exit) < 0 { None } else { api::PyObject_CallNoArgs(enter.as_borrowed()) }
}

/// Leaves the bound `__exit__` in a slot.
pub extern "C" fn find_exit(manager: Object, exit: &OwningSlot) -> c_int {
    let py = manager.py();
    exit.set(py, guard(py, || context_method(manager, intern!(py, "__exit__"))));
    if exit.holds_object() { 0 } else { -1 }
}

/// Calls `__exit__`. It returns 1 if that swallows the exception, and otherwise 0.
pub extern "C" fn exit_context<'py>(
    exit: Object<'_, 'py>,
    exception: Option<Borrowed<'_, 'py, PyBaseException>>,
) -> c_int {
    let (py, none) = (exit.py(), api::none(exit.py()));
    let Some(exception) = exception else {
        return status(Arguments::new(py, &[none; 3]).call(&exit));
    };
    let (class, traceback) =
        (exception.get_type().into_any(), api::PyException_GetTraceback(exception));
    let values =
        [&class, exception.as_any(), traceback.as_ref().unwrap_or(&none)].map(Bound::as_borrowed);
    let result = Arguments::new(py, &values).call(&exit);
    result.map_or(-1, |result| api::PyObject_IsTrue(result.as_borrowed()))
}

/// The exception of the earliest iteration of a parallel loop that has raised so far.
#[repr(C)]
pub struct FirstException {
    exception: OwningSlot,
    iteration: Cell<i64>,
}

/// Takes the exception that is set, and keeps it unless an earlier iteration has left one. It takes
/// the GIL by itself.
pub extern "C" fn keep_first_exception(first: &FirstException, iteration: i64) {
    /// On a free-threaded build, nothing else keeps the loop's threads apart.
    static LOCK: Mutex<()> = Mutex::new(());
    let gil = GilGuard::acquire();
    let mut exception = fetch(gil.py());
    let lock = LOCK.lock();
    let kept = first.exception.get(gil.py());
    if kept.is_none() || iteration < first.iteration.get() {
        first.iteration.set(iteration);
        first.exception.set(gil.py(), exception.take());
    }
    // Releasing the exception that is not kept can run any code, so that comes after this.
    drop(lock);
}

/// Sets the exception that [`keep_first_exception`] has kept. It takes the GIL by itself.
pub extern "C" fn raise_kept_exception(first: &FirstException) {
    let gil = GilGuard::acquire();
    let exception = first.exception.get(gil.py());
    first.exception.set(gil.py(), None);
    restore(exception);
}
