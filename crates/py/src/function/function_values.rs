//! The records that compiled code holds for functions of a declared signature, and calls of them.
//!
//! The caller passes its context and the arguments' words, and gets the result's words in their
//! place. A failure crosses from one program to the other as an exception of the interpreter's.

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
use hotloop_rt::abi::{self, Context};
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
    specialisation: OnceCell<Arc<Specialisation>>,
}

/// The address of each record, by that of its function and by its type.
type Records = HashMap<(usize, Arc<FunctionType>), usize>;
static RECORDS: Lock<Option<Records>> = Lock::new(None);

/// The word of `function` as a value of this type. Copies of it are not counted, so the record and
/// the function are never freed.
pub fn record(function: &Bound<'_, PyAny>, ty: &Arc<FunctionType>) -> usize {
    types::pin(function.py(), &Type::tuple(ty.parameters.iter().chain([&ty.result]).cloned()));
    let new = || {
        let record = FunctionRecord {
            entry,
            function: function.clone().unbind(),
            ty: ty.clone(),
            parameter_words: ty.parameters.iter().map(word_count).sum(),
            specialisation: OnceCell::new(),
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
/// `record` is a [`FunctionRecord`]. `words` are the caller's context and then the arguments, and
/// have room for the result.
unsafe extern "C" fn entry(record: *const c_void, words: *mut u64) -> bool {
    // SAFETY: the caller's promise.
    let call = || unsafe { (*record.cast::<FunctionRecord>()).call(words) };
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let outcome = catch_unwind(AssertUnwindSafe(|| match depth {
        ..SHALLOW_DEPTH => call(),
        SHALLOW_DEPTH..MAX_DEPTH => stack::with_ample_room(call),
        _ => Err(Thrown::new(|_| PyRecursionError::new_err("maximum recursion depth exceeded"))),
    }));
    DEPTH.set(depth);
    let outcome = outcome.unwrap_or_else(|panic| Err(Thrown::new(|_| errors::from_panic(&*panic))));
    // SAFETY: the caller's promise.
    outcome.map_err(|Thrown(word)| unsafe { words.write(word) }).is_ok()
}

impl FunctionRecord {
    /// # Safety
    /// As for [`entry`].
    unsafe fn call(&self, words: *mut u64) -> Result<(), Thrown> {
        let specialisation = self.specialisation.get().map_or_else(|| self.compile(), Ok)?;
        // SAFETY: the caller's promise. The caller does not use its context until this returns.
        let (context, arguments) = unsafe {
            let context = &mut *ptr::with_exposed_provenance_mut::<Context>(*words as usize);
            (context, slice::from_raw_parts(words.add(1), self.parameter_words))
        };
        let (mut frame, mut is_cancelled) = (CallFrame::from_slice(arguments), false);
        let mut should_stop = || {
            is_cancelled = abi::spend(context, u64::MAX);
            is_cancelled
        };
        // SAFETY: the frame holds the parameters.
        match unsafe { specialisation.call(&mut frame, false, &mut should_stop) } {
            Ok(result) => {
                // SAFETY: there is room for the result, and its references go with it.
                unsafe { words.copy_from(result.as_ptr(), result.len()) };
                Ok(())
            }
            Err(Stopped::Failed(failed)) => Err(Thrown::new(|py| failure::to_python(py, &failed))),
            Err(Stopped::Error(_)) if is_cancelled => Err(Thrown(0)),
            Err(Stopped::Error(error)) => Err(Thrown::new(|py| errors::to_python(py, *error))),
        }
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
