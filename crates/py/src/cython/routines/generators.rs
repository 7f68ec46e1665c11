//! The generators whose bodies are machine code.
//!
//! A [`Generator`] owns a frame, which its module's resume function reads and writes. This file has
//! the rest of Python's protocol: `send`, `throw`, `close`, and the delegation of `yield from`.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::Cell;
use std::ffi::{CString, c_int};
use std::mem::offset_of;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, PoisonError};

use super::references::in_order_of_release;
use hotloop_driver::cython::tables::generator_frame::{self, FINISHED};
use pyo3::exceptions::{
    PyBaseException, PyGeneratorExit, PyMemoryError, PyRuntimeError, PyStopIteration, PyTypeError,
    PyValueError,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTraceback, PyTuple, PyType};
use pyo3::{Borrowed, PyTraverseError, PyVisit, ffi, intern};

use super::references::OwningSlot;
use crate::cython::abi::{
    Object, Owned, RawObject, Returned, api, array, as_raw, c_function1, fail, guard, or_raise,
    own, with_exception_saved,
};

/// The start of a frame: see [`generator_frame`].
#[repr(C)]
pub struct Header {
    state: Cell<i64>,
    sent: Cell<RawObject>,
    item: OwningSlot,
    /// What `yield from` has offered, and then the iterator of that.
    delegate: OwningSlot,
}

const _: () = {
    assert!(offset_of!(Header, state) == generator_frame::STATE as usize);
    assert!(offset_of!(Header, sent) == generator_frame::SENT as usize);
    assert!(offset_of!(Header, item) == generator_frame::ITEM as usize);
    assert!(offset_of!(Header, delegate) == generator_frame::ITERABLE as usize);
    assert!(size_of::<Header>() == generator_frame::SLOTS as usize);
};

/// The state of a generator that has run only its prologue.
const UNSTARTED: i64 = 1;

type Resume = unsafe extern "C" fn(frame: *const Header) -> RawObject;

/// How a generator or its delegate has stopped.
enum Step<'py> {
    Yielded(Owned<'py>),
    Returned(Owned<'py>),
    /// The exception is set.
    Raised,
}

/// The memory of a generator, and the code that runs on it.
struct Frame {
    header: NonNull<Header>,
    layout: Layout,
    owning_slots: usize,
    resume: Resume,
    /// Whether a `StopIteration` that leaves the body becomes a `RuntimeError`.
    converts_stop: bool,
}

// SAFETY: `Generator::is_running` lets one thread at a time use a frame.
unsafe impl Send for Frame {}
// SAFETY: as above.
unsafe impl Sync for Frame {}

impl Frame {
    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the memory lives as long as `self`, and every field of a header is a cell.
        unsafe { self.header.as_ref() }
    }

    #[inline(always)]
    fn is_finished(&self) -> bool {
        self.header().state.get() == FINISHED
    }

    /// The slots that own references. A body that has ended has given them up.
    fn slots(&self) -> impl Iterator<Item = &OwningSlot> {
        self.own_slots().iter().chain([&self.header().delegate])
    }

    fn own_slots(&self) -> &[OwningSlot] {
        let count = if self.is_finished() { 0 } else { self.owning_slots };
        // SAFETY: this many slots follow the header.
        unsafe { array(self.header.add(1).cast::<OwningSlot>().as_ptr(), count) }
    }

    /// Ends the generator without running any more of its body.
    fn clear(&self, py: Python<'_>) {
        let slots = in_order_of_release(self.own_slots()).chain([&self.header().delegate]);
        self.header().state.set(FINISHED);
        slots.for_each(|slot| slot.set(py, None));
    }

    /// Runs the body, whose yield gives `sent`. With `None` it raises the exception that is set.
    #[inline(always)]
    fn run<'py>(&self, py: Python<'py>, sent: Option<Object<'_, 'py>>) -> Step<'py> {
        match sent {
            _ if !self.is_finished() => {}
            Some(_) => return Step::Returned(api::none(py).to_owned()),
            None => return Step::Raised,
        }
        self.run_to_yield(py, sent).unwrap_or_else(|| self.start_delegating(py))
    }

    /// `None` means that the body has come to a `yield from`.
    #[inline(always)]
    fn run_to_yield<'py>(&self, py: Python<'py>, sent: Option<Object>) -> Option<Step<'py>> {
        let header = self.header();
        header.sent.set(as_raw(sent));
        // SAFETY: the GIL is held, the frame is the function's own, and it is suspended.
        let result = unsafe { own(py, (self.resume)(self.header.as_ptr())) };
        match (header.item.take(py), result) {
            (Some(item), _) => Some(Step::Yielded(item)),
            (_, Some(result)) => Some(Step::Returned(result)),
            _ if header.delegate.holds_object() => None,
            _ => Some(self.failure(py)),
        }
    }

    #[cold]
    fn failure<'py>(&self, py: Python<'py>) -> Step<'py> {
        let error = PyErr::fetch(py);
        if !self.converts_stop || !error.is_instance_of::<PyStopIteration>(py) {
            return raised(py, error);
        }
        let replacement = PyRuntimeError::new_err("generator raised StopIteration");
        replacement.set_context(py, Some(error.clone_ref(py)));
        replacement.set_cause(py, Some(error));
        raised(py, replacement)
    }

    /// Goes on until some `yield from` has an item, or the body has one of its own.
    #[inline(never)]
    fn start_delegating<'py>(&self, py: Python<'py>) -> Step<'py> {
        let slot = &self.header().delegate;
        loop {
            let iterator = slot.take(py).and_then(|it| api::PyObject_GetIter(it.as_borrowed()));
            let sent = match iterator.as_ref().map(|it| send_to(it, api::none(py))) {
                Some(yielded @ Step::Yielded(_)) => {
                    slot.set(py, iterator);
                    return yielded;
                }
                Some(Step::Returned(result)) => Some(result),
                Some(Step::Raised) | None => None,
            };
            drop(iterator);
            if let Some(step) = self.run_to_yield(py, sent.as_ref().map(Bound::as_borrowed)) {
                return step;
            }
        }
    }

    /// Passes on the delegate's item, or else lets the body go on with its outcome.
    fn after_delegate<'py>(&self, py: Python<'py>, step: Step<'py>) -> Step<'py> {
        let sent = match step {
            Step::Yielded(_) => return step,
            Step::Returned(result) => Some(result),
            Step::Raised => None,
        };
        self.header().delegate.set(py, None);
        self.run(py, sent.as_ref().map(Bound::as_borrowed))
    }

    #[inline(always)]
    fn send<'py>(&self, py: Python<'py>, value: Object<'_, 'py>) -> Step<'py> {
        match self.header().delegate.get(py) {
            None => self.run(py, Some(value)),
            Some(delegate) => self.after_delegate(py, send_to(&delegate, value)),
        }
    }

    fn throw<'py>(&self, py: Python<'py>, error: PyErr) -> Step<'py> {
        let step = match self.header().delegate.get(py) {
            Some(delegate) => throw_into(&delegate, error),
            None => raised(py, error),
        };
        self.after_delegate(py, step)
    }

    /// Gives what the body returns as it ends.
    fn close<'py>(&self, py: Python<'py>) -> PyResult<Owned<'py>> {
        let none = api::none(py).to_owned();
        if matches!(self.header().state.get(), FINISHED | UNSTARTED) {
            self.clear(py);
            return Ok(none);
        }
        match self.throw(py, PyGeneratorExit::new_err(())) {
            Step::Yielded(_) => Err(PyRuntimeError::new_err("generator ignored GeneratorExit")),
            Step::Returned(result) => Ok(if cfg!(Py_3_13) { result } else { none }),
            Step::Raised if api::catch_exception::<PyGeneratorExit>(py) => Ok(none),
            Step::Raised if api::catch_exception::<PyStopIteration>(py) => Ok(none),
            Step::Raised => Err(PyErr::fetch(py)),
        }
    }

    /// Closes a generator that nothing refers to any more.
    fn finalise(&self, py: Python<'_>) {
        if self.is_finished() {
            return;
        }
        with_exception_saved(py, || {
            if guard(py, || self.close(py).map(Some)).is_none() {
                api::write_unraisable(py, None);
            }
            self.clear(py);
        });
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        // SAFETY: only a thread that holds the GIL makes or deallocates a generator. The memory was
        // allocated with this layout, and owns nothing once it has been finalised.
        unsafe {
            self.finalise(Python::assume_attached());
            dealloc(self.header.as_ptr().cast(), self.layout);
        }
    }
}

fn raised(py: Python<'_>, error: PyErr) -> Step<'_> {
    fail::<()>(py, error);
    Step::Raised
}

fn send_to<'py>(iterator: &Owned<'py>, value: Object) -> Step<'py> {
    let mut result = null_mut();
    // SAFETY: the GIL is held, and the call leaves a new reference in `result` unless it raises.
    unsafe {
        if ffi::Py_EnterRecursiveCall(c" in yield from".as_ptr()) != 0 {
            return Step::Raised;
        }
        let outcome = ffi::PyIter_Send(iterator.as_ptr(), value.as_ptr(), &mut result);
        ffi::Py_LeaveRecursiveCall();
        match (outcome, own(iterator.py(), result)) {
            (ffi::PySendResult::PYGEN_NEXT, Some(item)) => Step::Yielded(item),
            (_, result) => result.map_or(Step::Raised, Step::Returned),
        }
    }
}

fn throw_into<'py>(iterator: &Owned<'py>, error: PyErr) -> Step<'py> {
    let py = iterator.py();
    let is_exit = error.is_instance_of::<PyGeneratorExit>(py);
    let name = if is_exit { intern!(py, "close") } else { intern!(py, "throw") };
    let outcome = match iterator.getattr_opt(name) {
        Ok(Some(close)) if is_exit => close.call0().and(Err(error)),
        Ok(Some(throw)) => match throw.call1((error.into_value(py),)) {
            Err(stop) if stop.is_instance_of::<PyStopIteration>(py) => {
                stop.value(py).getattr(intern!(py, "value")).map(Step::Returned)
            }
            other => other.map(Step::Yielded),
        },
        Ok(None) => Err(error),
        Err(other) => Err(other),
    };
    outcome.unwrap_or_else(|error| raised(py, error))
}

impl<'py> Step<'py> {
    /// As the result of `send` or `throw`.
    fn into_result(self, py: Python<'py>) -> PyResult<Owned<'py>> {
        match self {
            Self::Yielded(item) => Ok(item),
            Self::Returned(result) if result.is_none() => Err(PyStopIteration::new_err(())),
            Self::Returned(result) => {
                Err(PyErr::from_value(py.get_type::<PyStopIteration>().call1((result,))?))
            }
            Self::Raised => Err(PyErr::fetch(py)),
        }
    }
}

#[pyclass(frozen, weakref, module = "hotloop", name = "generator")]
pub struct Generator {
    frame: Frame,
    /// Whoever sets it may use the frame.
    is_running: AtomicBool,
    /// The tuple of `__name__` and `__qualname__`.
    names: Mutex<Py<PyTuple>>,
}

impl Generator {
    /// `None` if the generator is running.
    #[inline(always)]
    fn with_frame<T>(&self, action: impl FnOnce(&Frame) -> T) -> Option<T> {
        if self.is_running.swap(true, Ordering::Acquire) {
            return None;
        }
        let result = action(&self.frame);
        self.is_running.store(false, Ordering::Release);
        Some(result)
    }

    fn names<'py>(&self, py: Python<'py>) -> Bound<'py, PyTuple> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner).bind(py).clone()
    }

    fn rename(&self, position: usize, name: Bound<'_, PyString>) -> PyResult<()> {
        let (py, old) = (name.py(), self.names(name.py()));
        let mut names = old.as_slice().to_vec();
        names[position] = name.into_any();
        let names = PyTuple::new(py, names)?.unbind();
        *self.names.lock().unwrap_or_else(PoisonError::into_inner) = names;
        Ok(())
    }
}

fn already_running() -> PyErr {
    PyValueError::new_err("generator already executing")
}

/// `tp_iternext`, which needs no exception to say that there are no more items.
extern "C" fn next_item<'py>(this: Borrowed<'_, 'py, Generator>) -> Returned<'py> {
    let py = this.py();
    guard(py, || match this.get().with_frame(|frame| frame.send(py, api::none(py))) {
        None => Err(already_running()),
        Some(Step::Yielded(item)) => Ok(Some(item)),
        Some(Step::Raised) => Ok(None),
        Some(Step::Returned(result)) if result.is_none() => Ok(None),
        Some(returned) => returned.into_result(py).map(Some),
    })
}

/// `tp_finalize`, which the collector calls before it breaks a cycle.
extern "C" fn finalise(this: Borrowed<'_, '_, Generator>) {
    this.get().with_frame(|frame| frame.finalise(this.py()));
}

/// Makes a generator, and runs its prologue on the words at `arguments`.
///
/// # Safety
/// `resume` is a resume function, whose frame has this many bytes and owning slots, and whose
/// arguments these are.
pub unsafe extern "C" fn start_generator<'py>(
    resume: *const (),
    bytes: usize,
    owning_slots: usize,
    names: Borrowed<'_, 'py, PyTuple>,
    converts_stop: c_int,
    arguments: RawObject,
) -> Returned<'py> {
    let py = names.py();
    guard(py, || {
        let no_room = || PyMemoryError::new_err("no room for the variables of a generator");
        let layout = Layout::from_size_align(bytes, generator_frame::ALIGNMENT as usize);
        let layout = layout.map_err(|_| no_room())?;
        // SAFETY: a frame is never empty, and starts as zeros. The first call of the function takes
        // the address of its arguments, and either yields no item or fails.
        let frame = unsafe {
            let frame = Frame {
                header: NonNull::new(alloc_zeroed(layout)).ok_or_else(no_room)?.cast(),
                layout,
                owning_slots,
                resume: std::mem::transmute::<*const (), Resume>(resume),
                converts_stop: converts_stop != 0,
            };
            frame.header().sent.set(arguments);
            (frame.resume)(frame.header.as_ptr());
            frame
        };
        if frame.header().state.get() != UNSTARTED {
            frame.clear(py);
            return Ok(None);
        }
        let (is_running, names) = (AtomicBool::new(false), Mutex::new(names.to_owned().unbind()));
        let generator = Bound::new(py, Generator { frame, is_running, names })?;
        static INSTALLED: Once = Once::new();
        // SAFETY: the type has no other instance yet, and both functions suit their slots.
        INSTALLED.call_once(|| unsafe {
            let class = generator.get_type_ptr();
            (*class).tp_iternext = Some(c_function1(next_item));
            (*class).tp_finalize = Some(c_function1(finalise));
        });
        Ok(Some(generator.into_any()))
    })
}

#[pymethods]
impl Generator {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Owned<'py>> {
        self.send(api::none(py).to_owned())
    }

    #[pyo3(signature = (value, /))]
    fn send<'py>(&self, value: Bound<'py, PyAny>) -> PyResult<Owned<'py>> {
        let (py, too_soon) = (value.py(), "can't send non-None value to a just-started generator");
        let step = self.with_frame(|frame| match frame.header().state.get() {
            UNSTARTED if !value.is_none() => raised(py, PyTypeError::new_err(too_soon)),
            _ => frame.send(py, value.as_borrowed()),
        });
        step.ok_or_else(already_running)?.into_result(py)
    }

    #[pyo3(signature = (exception, value=None, traceback=None, /))]
    fn throw<'py>(
        &self,
        exception: Bound<'py, PyAny>,
        value: Option<Bound<'py, PyAny>>,
        traceback: Option<Bound<'py, PyTraceback>>,
    ) -> PyResult<Owned<'py>> {
        let py = exception.py();
        let error = match (exception.cast::<PyType>(), value) {
            (Ok(class), value) if class.is_subclass_of::<PyBaseException>()? => {
                PyErr::from_type(class.clone(), value.map_or_else(|| py.None(), Bound::unbind))
            }
            (_, None) if exception.is_instance_of::<PyBaseException>() => {
                PyErr::from_value(exception)
            }
            _ => {
                let message = "throw() takes an exception, or an exception class and its value";
                return Err(PyTypeError::new_err(message));
            }
        };
        if traceback.is_some() {
            error.set_traceback(py, traceback);
        }
        self.with_frame(|frame| frame.throw(py, error)).ok_or_else(already_running)?.into_result(py)
    }

    fn close<'py>(&self, py: Python<'py>) -> PyResult<Owned<'py>> {
        self.with_frame(|frame| frame.close(py)).ok_or_else(already_running)?
    }

    /// While it runs, what it holds counts as reachable from outside.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let all = |frame: &Frame| frame.slots().try_for_each(|slot| slot.traverse(&visit));
        self.with_frame(all).unwrap_or(Ok(()))
    }

    fn __clear__(&self, py: Python<'_>) {
        self.with_frame(|frame| frame.clear(py));
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let name = this.get().names(this.py()).get_item(1)?;
        Ok(format!("<generator object {name} at {:p}>", this.as_ptr()))
    }

    #[getter(__name__)]
    fn name<'py>(&self, py: Python<'py>) -> PyResult<Owned<'py>> {
        self.names(py).get_item(0)
    }

    #[setter(__name__)]
    fn set_name(&self, name: Bound<'_, PyString>) -> PyResult<()> {
        self.rename(0, name)
    }

    #[getter(__qualname__)]
    fn qualified_name<'py>(&self, py: Python<'py>) -> PyResult<Owned<'py>> {
        self.names(py).get_item(1)
    }

    #[setter(__qualname__)]
    fn set_qualified_name(&self, name: Bound<'_, PyString>) -> PyResult<()> {
        self.rename(1, name)
    }

    #[getter]
    fn gi_running(&self) -> bool {
        self.is_running.load(Ordering::Relaxed)
    }

    #[getter]
    fn gi_suspended(&self) -> bool {
        self.with_frame(|frame| frame.header().state.get() > UNSTARTED).unwrap_or(false)
    }

    #[getter]
    fn gi_yieldfrom<'py>(&self, py: Python<'py>) -> Option<Owned<'py>> {
        self.with_frame(|frame| frame.header().delegate.get(py)).flatten()
    }

    /// It has only a name.
    #[getter]
    fn gi_code<'py>(&self, py: Python<'py>) -> PyResult<Owned<'py>> {
        let name = CString::new(self.name(py)?.to_string())?;
        // SAFETY: the GIL is held, both names are C strings, and the result is a new reference or null.
        or_raise(py, unsafe {
            own(py, ffi::PyCode_NewEmpty(c"".as_ptr(), name.as_ptr(), 1).cast())
        })
    }

    /// An empty frame until the generator has ended, which is how `inspect` tells.
    #[getter]
    fn gi_frame<'py>(&self, py: Python<'py>) -> PyResult<Option<Owned<'py>>> {
        if self.with_frame(Frame::is_finished) == Some(true) {
            return Ok(None);
        }
        let (code, globals) = (self.gi_code(py)?, PyDict::new(py));
        // SAFETY: the GIL is held, the frame takes its own references, and it is new or null.
        let frame = unsafe {
            let thread = ffi::PyThreadState_Get();
            own(
                py,
                ffi::PyFrame_New(thread, code.as_ptr().cast(), globals.as_ptr(), null_mut()).cast(),
            )
        };
        or_raise(py, frame).map(Some)
    }
}
