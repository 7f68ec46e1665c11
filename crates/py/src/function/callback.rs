//! Calls from compiled code back into the interpreter, as for `print`. They may come on any thread.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;
use std::thread::{self, ThreadId};

use hotloop_driver::function::{Token, Type, convert, owner_words, word_count};
use hotloop_rt::fork::Lock;
use hotloop_rt::heap::Block;
use hotloop_rt::routines::Callback;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyList};

use super::read::{Origins, Reader};
use super::{helper, types};
use crate::classify::NumPy;
use crate::errors;

#[repr(C)]
struct Record {
    entry: Callback,
    call: Call,
}

/// A library function with the types of its arguments, the last of which have names.
#[derive(PartialEq)]
pub struct Call {
    pub function: String,
    pub arguments: Vec<Type>,
    pub keywords: Vec<String>,
    pub result: Type,
}

static RECORDS: Lock<Vec<&'static Record>> = Lock::new(Vec::new());

/// The exception of each thread's last failed callback, until the call that made it has ended.
static RAISED: Lock<Vec<(ThreadId, PyErr)>> = Lock::new(Vec::new());

/// The address of the record of `call`. Equal calls share one, which is never freed.
pub fn record(py: Python<'_>, call: Call) -> usize {
    call.arguments.iter().for_each(|ty| types::pin(py, ty));
    let record = RECORDS.with(|records| {
        records.iter().copied().find(|known| known.call == call).unwrap_or_else(|| {
            let record = &*Box::leak(Box::new(Record { entry, call }));
            records.push(record);
            record
        })
    });
    std::ptr::from_ref(record).expose_provenance()
}

/// The exception of a callback that failed on this thread, or else on a worker.
pub fn take_raised() -> Option<PyErr> {
    take_own().or_else(|| RAISED.with(|raised| raised.pop()).map(|raised| raised.1))
}

fn take_own() -> Option<PyErr> {
    let this = thread::current().id();
    RAISED.with(|all| all.iter().position(|raised| raised.0 == this).map(|at| all.remove(at).1))
}

/// Takes the GIL first, because PyO3 does not know that a long call has released it.
pub fn with_gil<R>(action: impl FnOnce(Python<'_>) -> R) -> R {
    // SAFETY: the two calls are a pair, and any thread may make them.
    unsafe {
        let state = ffi::PyGILState_Ensure();
        let result = Python::attach(action);
        ffi::PyGILState_Release(state);
        result
    }
}

unsafe extern "C" fn entry(record: *const c_void, words: *mut u64) -> bool {
    with_gil(|py| {
        // SAFETY: compiled code passes a `Record` and the words that it describes.
        let run = AssertUnwindSafe(|| unsafe { (*record.cast::<Record>()).call.run(py, words) });
        let outcome = catch_unwind(run).unwrap_or_else(|panic| Err(errors::from_panic(&*panic)));
        let Err(error) = outcome else { return true };
        drop(take_own());
        RAISED.with(|raised| raised.push((thread::current().id(), error)));
        false
    })
}

impl Call {
    /// # Safety
    /// `words` hold the arguments, and have room for the result.
    unsafe fn run(&self, py: Python<'_>, words: *mut u64) -> PyResult<()> {
        // SAFETY: the caller's promise.
        let arguments = unsafe {
            let given = slice::from_raw_parts(words, self.arguments.iter().map(word_count).sum());
            Origins::new(py, NumPy::get(py)?).values(&self.arguments, given)?
        };
        let positional = arguments.len() - self.keywords.len();
        let named = self.keywords.iter().zip(arguments.iter().skip(positional)).into_py_dict(py)?;
        let function = helper(py, "library_value")?.call1((&self.function,))?;
        let result = function.call(arguments.get_slice(0, positional), Some(&named))?;
        if self.result == Type::None {
            return Ok(());
        }
        // An empty list has no type to be read by.
        let is_empty = result.cast::<PyList>().is_ok_and(|list| list.is_empty());
        let result = if is_empty { py.None().into_bound(py) } else { result };
        let mut reader = Reader::new(py, NumPy::get(py)?);
        reader.read(result.as_borrowed())?;
        reader.lend(0)?;
        convert(&Token::decode(&reader.key), slice::from_ref(&self.result), &mut reader.words)
            .map_err(|error| errors::to_python(py, *error))?;
        // SAFETY: the reader holds each owner, of which the result gets its own reference.
        unsafe {
            for owner in owner_words(&self.result) {
                Block::share(reader.words[owner]).map(Block::into_word);
            }
            words.copy_from(reader.words.as_ptr(), reader.words.len());
        }
        Ok(())
    }
}
