//! The records that compiled code holds for functions of a declared signature, and calls of them.
//!
//! The caller passes its context and the arguments' words, and gets the result's words after
//! them. A failure crosses from one program to the other as an exception of the interpreter's.
//! A leaf that has optimised code runs in the caller's context, which takes a few nanoseconds.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{ptr, slice};

use hotloop_driver::function::{
    CallFrame, Compiler, Function, FunctionType, Signature, Specialisation, Stopped, Type,
    word_count,
};
use hotloop_rt::abi::{self, Context, Entry};
use hotloop_rt::fork::{Lock, OnceCell};
use hotloop_rt::routines::Callback;
use hotloop_rt::system::stack;
use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;

use super::callback::{carry, with_gil};
use super::{Interpreter, failure, helper, types};
use crate::errors;

/// No program sees a recursion that goes through these calls, so they count their own depth. From
/// the first of these on they make room on the stack, and at the second they raise.
const SHALLOW_DEPTH: usize = 8;
const MAX_DEPTH: usize = 10_000;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

#[repr(C)]
struct FunctionRecord {
    entry: Callback,
    function: Py<PyAny>,
    ty: Arc<FunctionType>,
    parameter_words: usize,
    /// Whether the user had asked for optimised code when the record was made.
    always_optimised: bool,
    specialisation: OnceCell<Arc<Specialisation>>,
    /// See [`Specialisation::as_leaf`].
    leaf: OnceCell<Entry>,
}

/// The address of each record, by that of its function and by its type.
type Records = HashMap<(usize, Arc<FunctionType>), usize>;
static RECORDS: Lock<Option<Records>> = Lock::new(None);

/// The word of `function` as a value of this type. Copies of it are not counted, so the record and
/// the function are never freed.
pub fn record(function: &Bound<'_, PyAny>, ty: &Arc<FunctionType>) -> usize {
    types::pin(function.py(), &Type::tuple(ty.parameters.iter().chain([&ty.result]).cloned()));
    let always_optimised =
        function.getattr("_is_optimized").and_then(|it| it.is_truthy()).unwrap_or(false);
    let new = || {
        let record = FunctionRecord {
            entry,
            function: function.clone().unbind(),
            ty: ty.clone(),
            parameter_words: ty.parameters.iter().map(word_count).sum(),
            always_optimised,
            specialisation: OnceCell::new(),
            leaf: OnceCell::new(),
        };
        ptr::from_ref(Box::leak(Box::new(record))).expose_provenance()
    };
    let key = (function.as_ptr().addr(), ty.clone());
    RECORDS.with(|records| *records.get_or_insert_default().entry(key).or_insert_with(new))
}

/// The same for any object of the user's.
pub fn checked_record(object: &Bound<'_, PyAny>, ty: &Arc<FunctionType>) -> PyResult<usize> {
    let described = types::to_python(object.py(), &Type::Function(ty.clone()))?;
    helper(object.py(), "check_signature")?.call1((object, described))?;
    Ok(record(object, ty))
}

/// The function that a word stands for, or `None` if it is zero.
///
/// # Safety
/// The word is zero, or comes from [`record`].
pub unsafe fn object(py: Python<'_>, word: u64) -> Bound<'_, PyAny> {
    // SAFETY: the caller's promise.
    let record = unsafe { ptr::with_exposed_provenance::<FunctionRecord>(word as usize).as_ref() };
    record.map_or(py.None(), |record| record.function.clone_ref(py)).into_bound(py)
}

/// Why a call has no result: the word of a carried exception, or zero if it was cancelled.
struct Thrown(u64);

impl Thrown {
    fn new(error: impl FnOnce(Python<'_>) -> PyErr) -> Self {
        Self(with_gil(|py| carry(py, error(py))).unwrap_or(0))
    }
}

/// # Safety
/// `record` is a [`FunctionRecord`]. `words` are the caller's context, then the arguments, and then
/// room for the result. The caller does not use its context until this returns.
unsafe extern "C" fn entry(record: *const c_void, words: *mut u64) -> bool {
    // SAFETY: the caller's promise, and the words after the first are the frame that a leaf takes.
    unsafe {
        let record = &*record.cast::<FunctionRecord>();
        let context = ptr::with_exposed_provenance_mut::<Context>(*words as usize);
        if let Some(leaf) = record.leaf.get() {
            leaf(context, words.add(1));
            if (*context).failure[0] == 0 {
                return true;
            }
        }
        record.finish_call(&mut *context, words)
    }
}

impl FunctionRecord {
    /// Reports a leaf's failure if `context` has one, and otherwise makes the call.
    ///
    /// # Safety
    /// As for [`entry`].
    #[inline(never)]
    unsafe fn finish_call(&self, context: &mut Context, words: *mut u64) -> bool {
        // SAFETY: the caller's promise.
        let mut call = || unsafe { self.call(context, words.add(1)) };
        let depth = DEPTH.replace(DEPTH.get() + 1);
        let outcome = catch_unwind(AssertUnwindSafe(|| match depth {
            ..SHALLOW_DEPTH => call(),
            _ => stack::with_ample_room(call),
        }));
        DEPTH.set(depth);
        let outcome =
            outcome.unwrap_or_else(|panic| Err(Thrown::new(|_| errors::from_panic(&*panic))));
        // SAFETY: the caller's promise.
        outcome.map_err(|Thrown(word)| unsafe { words.write(word) }).is_ok()
    }

    /// # Safety
    /// `frame` has the arguments, and then room for the result.
    unsafe fn call(&self, context: &mut Context, frame: *mut u64) -> Result<(), Thrown> {
        let specialisation = self.specialisation.get().map_or_else(|| self.compile(), Ok)?;
        let mut is_cancelled = false;
        let stopped = if context.failure[0] != 0 {
            // SAFETY: a caller has no failure of its own, so this is the leaf's.
            let stopped = unsafe { specialisation.take_failure(context) };
            is_cancelled = matches!(stopped, Stopped::Error(_));
            stopped
        } else if DEPTH.get() > MAX_DEPTH {
            return Err(Thrown::new(|_| {
                PyRecursionError::new_err("maximum recursion depth exceeded")
            }));
        } else {
            if let Some(leaf) = specialisation.as_leaf() {
                self.leaf.get_or_init(|| leaf);
            }
            let mut should_stop = || {
                is_cancelled = abi::spend(context, u64::MAX);
                is_cancelled
            };
            // SAFETY: the caller's promise. The result's references go with it.
            unsafe {
                let mut own =
                    CallFrame::from_slice(slice::from_raw_parts(frame, self.parameter_words));
                match specialisation.call(&mut own, self.always_optimised, &mut should_stop) {
                    Ok(result) => {
                        frame.add(self.parameter_words).copy_from(result.as_ptr(), result.len());
                        return Ok(());
                    }
                    Err(stopped) => stopped,
                }
            }
        };
        Err(match stopped {
            Stopped::Failed(failed) => Thrown::new(|py| failure::to_python(py, &failed)),
            Stopped::Error(_) if is_cancelled => Thrown(0),
            Stopped::Error(error) => Thrown::new(|py| errors::to_python(py, *error)),
        })
    }

    #[cold]
    fn compile(&self) -> Result<&Arc<Specialisation>, Thrown> {
        let FunctionType { parameters, result } = (*self.ty).clone();
        let signature = Signature { parameters, result: Some(result) };
        let compile = |py: Python<'_>| {
            let mut host = Interpreter::new(types::kept_for_ever(py).clone());
            let function = host.handle(self.function.bind(py))?;
            let compiler = &mut Compiler { host: &mut host, function };
            Function::default().specialise(&signature, compiler).map_err(|error| match *error {
                hotloop_driver::Error::Compile(message) => host.error(message),
                error => errors::to_python(py, error),
            })
        };
        let compiled = with_gil(|py| compile(py).map_err(|error| Thrown(carry(py, error))));
        let compiled = compiled.unwrap_or(Err(Thrown(0)))?;
        Ok(self.specialisation.get_or_init(|| compiled))
    }
}
