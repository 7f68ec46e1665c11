//! Calls from compiled code back into the interpreter, as for `print`. They may come on any thread.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hotloop_driver::function::{Handle, Type, TypeCode, convert, owner_words, word_count};
use hotloop_rt::fork::{Lock, PerProcess};
use hotloop_rt::heap::Block;
use hotloop_rt::routines::Callback;
use hotloop_rt::system::{self, interrupt};
use hotloop_rt::{parallel, sharing};
use pyo3::exceptions::PyException;
use pyo3::ffi;
use pyo3::ffi::PyGILState_STATE::{PyGILState_LOCKED, PyGILState_UNLOCKED};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyList, PyTuple};

use super::read::{Origins, Reader};
use super::{helper, types};
use crate::classify::NumPy;
use crate::{errors, gil};

#[repr(C)]
struct CallbackRecord {
    entry: Callback,
    call: PythonCall,
}

#[derive(PartialEq)]
pub enum Callee {
    /// A function of the library, by its name, and the names of its last arguments.
    Library { name: String, keywords: Vec<String> },
    /// The function for an `objmode` block, which the calling code keeps alive.
    Block(Handle),
}

#[derive(PartialEq)]
pub struct PythonCall {
    pub callee: Callee,
    pub arguments: Vec<Type>,
    pub result: Type,
}

static RECORDS: Lock<Vec<&'static CallbackRecord>> = Lock::new(Vec::new());

/// How many threads of parallel loops are in the interpreter, or waiting to get in.
static WORKERS_INSIDE: PerProcess<AtomicUsize> = PerProcess::new();

/// The address of the record of `call`. Equal calls share one, which is never freed.
pub fn record(py: Python<'_>, call: PythonCall) -> usize {
    call.arguments.iter().for_each(|ty| types::pin(py, ty));
    let record = RECORDS.with(|records| {
        records.iter().copied().find(|known| known.call == call).unwrap_or_else(|| {
            let record = &*Box::leak(Box::new(CallbackRecord { entry, call }));
            records.push(record);
            record
        })
    });
    std::ptr::from_ref(record).expose_provenance()
}

/// Whether a thread of some parallel loop needs the GIL.
pub fn is_gil_wanted() -> bool {
    WORKERS_INSIDE.peek().is_some_and(|count| count.load(Relaxed) > 0)
}

/// A pair of `PyGILState_Ensure` and `PyGILState_Release`, which works on any thread. PyO3's own
/// `attach` would not do, since it does not know that a long call has released the GIL.
#[derive(Clone, Copy)]
struct GilScope {
    was_held: bool,
    is_counted: bool,
}

impl GilScope {
    fn begin() -> Self {
        let is_counted = parallel::is_in_loop() && !gil::is_held();
        if is_counted {
            WORKERS_INSIDE.get().fetch_add(1, Relaxed);
        }
        // SAFETY: any thread may make this call.
        Self { was_held: unsafe { ffi::PyGILState_Ensure() } == PyGILState_LOCKED, is_counted }
    }

    /// # Safety
    /// This is the thread's latest scope that has not ended.
    unsafe fn end(self) {
        // SAFETY: the caller's promise.
        unsafe {
            ffi::PyGILState_Release(if self.was_held {
                PyGILState_LOCKED
            } else {
                PyGILState_UNLOCKED
            })
        };
        if self.is_counted {
            // A child that was forked during the scope counts from zero.
            _ = WORKERS_INSIDE.get().fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        }
    }
}

/// Runs `action` with the GIL, for a C caller: a panic ends here, and gives `None`. An exception
/// that is already set, such as that of Ctrl-C, is put aside meanwhile.
pub fn with_gil<R>(action: impl FnOnce(Python<'_>) -> R) -> Option<R> {
    let scope = GilScope::begin();
    let attached = |py: Python<'_>| {
        let (pending, result) = (PyErr::take(py), action(py));
        pending.into_iter().for_each(|error| error.restore(py));
        result
    };
    // SAFETY: the scope holds the GIL, and `py` is not used after it ends.
    let py = unsafe { Python::assume_attached() };
    let result = catch_unwind(AssertUnwindSafe(|| gil::attached(py, attached))).ok();
    // SAFETY: the scopes of `action` have ended.
    unsafe { scope.end() };
    result
}

/// The word of a block that holds `error`, which the call's failure carries to its caller.
pub fn carry(py: Python<'_>, error: PyErr) -> u64 {
    // Python runs a signal's handler in whatever code it has reached, which may be a callback's.
    let is_signalled = interrupt::flag().load(Relaxed) && system::is_main_thread();
    if is_signalled || !error.is_instance_of::<PyException>(py) {
        sharing::fail_urgently();
    }
    let exception = NonNull::new(error.into_value(py).into_ptr().cast());
    exception.and_then(Block::foreign).map_or(0, Block::into_word)
}

/// The exception in a block that [`carry`] made.
pub fn raised(py: Python<'_>, block: &Block) -> Option<PyErr> {
    // SAFETY: a foreign block holds a reference to its object.
    let exception = unsafe { Bound::from_borrowed_ptr(py, block.object()?.as_ptr().cast()) };
    Some(PyErr::from_value(exception))
}

/// Takes the GIL before a call of Python's C API.
pub extern "C" fn enter_python() -> u64 {
    let scope = GilScope::begin();
    u64::from(scope.was_held) | u64::from(scope.is_counted) << 1
}

/// Takes the exception that the call has set, if any, and restores the GIL.
///
/// # Safety
/// `saved` is from this thread's latest [`enter_python`].
pub unsafe extern "C" fn leave_python(saved: u64) -> u64 {
    // SAFETY: the caller's promise, so the GIL is held until the scope ends.
    unsafe {
        let fetch = || gil::attached(Python::assume_attached(), |py| carry(py, PyErr::fetch(py)));
        let exception =
            if ffi::PyErr_Occurred().is_null() { 0 } else { catch_unwind(fetch).unwrap_or(0) };
        GilScope { was_held: saved & 1 != 0, is_counted: saved & 2 != 0 }.end();
        exception
    }
}

/// # Safety
/// `record` is a [`CallbackRecord`], and `words` are those that it describes: at least one.
unsafe extern "C" fn entry(record: *const c_void, words: *mut u64) -> bool {
    let outcome = with_gil(|py| {
        // SAFETY: the caller's promise.
        let run =
            AssertUnwindSafe(|| unsafe { (*record.cast::<CallbackRecord>()).call.run(py, words) });
        let outcome = catch_unwind(run).unwrap_or_else(|panic| Err(errors::from_panic(&*panic)));
        outcome.map_err(|error| carry(py, error))
    });
    let Err(exception) = outcome.unwrap_or(Err(0)) else { return true };
    // SAFETY: the caller's promise.
    unsafe { words.write(exception) };
    false
}

impl PythonCall {
    /// # Safety
    /// `words` hold the arguments, and have room for the result.
    unsafe fn run(&self, py: Python<'_>, words: *mut u64) -> PyResult<()> {
        let mut origins = Origins::new(py, NumPy::get(py)?);
        match self.callee {
            Callee::Block(_) => origins.made().lent_copies = Some(PyList::empty(py)),
            Callee::Library { .. } => origins.is_for_text.set(self.result.is_text()),
        }
        // SAFETY: the caller's promise.
        let arguments = unsafe {
            let given = slice::from_raw_parts(words, self.arguments.iter().map(word_count).sum());
            origins.values(&self.arguments, given)?
        };
        let mut reader = Reader::new(py, origins.numpy);
        // The reader's words refer to this object until they have references of their own.
        let _result = match &self.callee {
            Callee::Library { name, keywords } => {
                self.call_library(name, keywords, &arguments, &mut reader)?
            }
            Callee::Block(function) => {
                let outcome = types::object(py, *function).call1(arguments);
                let copies = origins.made().lent_copies.take();
                if let Some(copies) = copies.filter(|copies| !copies.is_empty()) {
                    py.import("hotloop._functions.objmode")?
                        .call_method1("copy_back", (copies,))?;
                }
                outcome.and_then(|result| reader.read_as(&result, &self.result).map(|()| result))?
            }
        };
        // SAFETY: the reader holds each owner, of which the result gets its own reference.
        unsafe {
            for owner in owner_words(&self.result) {
                Block::share(reader.words[owner]).map(Block::into_word);
            }
            words.copy_from(reader.words.as_ptr(), reader.words.len());
        }
        Ok(())
    }

    /// Gives the function's result, which it has read into `reader`.
    fn call_library<'py>(
        &self,
        name: &str,
        keywords: &[String],
        arguments: &Bound<'py, PyTuple>,
        reader: &mut Reader<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, positional) = (arguments.py(), arguments.len() - keywords.len());
        let named = keywords.iter().zip(arguments.iter().skip(positional)).into_py_dict(py)?;
        let function = helper(py, "library_value")?.call1((name,))?;
        let result = function.call(arguments.get_slice(0, positional), Some(&named))?;
        if self.result == Type::None {
            return Ok(result);
        }
        // An empty list has no type to be read by.
        let is_empty = result.cast::<PyList>().is_ok_and(|list| list.is_empty());
        let result = if is_empty { py.None().into_bound(py) } else { result };
        reader.read(result.as_borrowed())?;
        reader.lend(0)?;
        convert(&TypeCode::decode(&reader.key), slice::from_ref(&self.result), &mut reader.words)
            .map_err(|error| errors::to_python(py, *error))?;
        Ok(result)
    }
}
