//! Gives kernels and functions CPython's `vectorcall` protocol, which PyO3 has no way to ask for.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use hotloop_driver::Order;
use pyo3::prelude::*;
use pyo3::pyclass::boolean_struct::True;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{Borrowed, PyClass, ffi};

use crate::call::{self, Given, Outcome};
use crate::errors;
use crate::keywords::Keywords;
use crate::launcher::Launcher;

/// A native class that holds its own `vectorcall` function, which is [`entry`].
pub trait Callable:
    PyClass<Frozen = True> + Default + Sync + Into<PyClassInitializer<Self>>
{
    fn entry(&self) -> &ffi::vectorcallfunc;

    /// `values` are the positional arguments, and then one for each of `names`.
    fn call<'a, 'py>(
        this: &Bound<'py, Self>,
        values: &'a [Borrowed<'a, 'py, PyAny>],
        names: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Bound<'py, PyAny>>;
}

/// Lets instances of a subclass of `T` be called without a tuple and a dict.
pub fn enable<T: Callable>(class: &Bound<'_, PyType>) -> PyResult<()> {
    let sample = Bound::new(class.py(), T::default())?;
    let offset = ptr::from_ref(sample.get().entry()).addr() - sample.as_ptr().addr();
    // SAFETY: every instance of the class starts with a `T`, which holds `entry` there.
    unsafe {
        let class = class.as_type_ptr();
        (*class).tp_vectorcall_offset = offset as ffi::Py_ssize_t;
        *ptr::addr_of_mut!((*class).tp_flags).cast::<std::ffi::c_ulong>() |=
            ffi::Py_TPFLAGS_HAVE_VECTORCALL;
    }
    Ok(())
}

/// # Safety
/// As for any `vectorcallfunc`, with a `T` for `callable`.
pub unsafe extern "C" fn entry<T: Callable>(
    callable: *mut ffi::PyObject,
    values: *const *mut ffi::PyObject,
    count: usize,
    names: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: the protocol: the GIL is held, `names` is null or a tuple of strings, and `values`
    // holds the positional arguments and then one value for each name, all alive until we return.
    let (this, names, values) = unsafe {
        let py = Python::assume_attached();
        let names =
            Borrowed::from_ptr_or_opt(py, names).map(|names| names.cast_unchecked::<PyTuple>());
        let total = ffi::PyVectorcall_NARGS(count) as usize + names.map_or(0, |names| names.len());
        let values = if total == 0 {
            &[]
        } else {
            slice::from_raw_parts(values.cast::<Borrowed<PyAny>>(), total)
        };
        (Borrowed::from_ptr(py, callable).cast_unchecked::<T>(), names, values)
    };
    match catch_unwind(AssertUnwindSafe(|| T::call(&this, values, names.as_deref()))) {
        Ok(Ok(result)) => return result.into_ptr(),
        // Attaching makes PyO3 release the references that it put off while it thought us detached.
        Ok(Err(error)) => Python::attach(|py| error.restore(py)),
        Err(payload) => Python::attach(|py| errors::from_panic(&*payload).restore(py)),
    }
    ptr::null_mut()
}

impl Callable for Launcher {
    fn entry(&self) -> &ffi::vectorcallfunc {
        &self.entry
    }

    #[inline]
    fn call<'a, 'py>(
        this: &Bound<'py, Self>,
        values: &'a [Borrowed<'a, 'py, PyAny>],
        names: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        call(this, values, names)
    }
}

#[inline]
fn call<'a, 'py>(
    launcher: &Bound<'py, Launcher>,
    values: &'a [Borrowed<'a, 'py, PyAny>],
    names: Option<&Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, definition) = (launcher.py(), launcher.get().definition()?);
    let (positional, named) = values.split_at(values.len() - names.map_or(0, |names| names.len()));
    let mut keywords = Keywords::default();
    if let Some(names) = names {
        for (name, value) in names.iter_borrowed().zip(named) {
            keywords.read(&definition.kernel, &*name.cast::<PyString>()?, *value)?;
        }
    }
    let mut given = Given::new();
    call::gather(&definition.kernel, positional.iter().copied(), &keywords, &mut given)?;
    let needs_adapting = keywords.needs_adapting
        || keywords.mask.is_some_and(|mask| !mask.is_instance_of::<numpy::PyUntypedArray>());
    if !needs_adapting
        && let Outcome::Done(result) =
            call::launch(py, definition, &given, (&keywords, Order::Any), None)?
    {
        return Ok(result);
    }
    adapt(launcher, positional, names, named)
}

/// Hands a call that is not all host arrays and numbers to the class's `_call_adapted`.
#[cold]
#[inline(never)]
fn adapt<'py>(
    launcher: &Bound<'py, Launcher>,
    positional: &[Borrowed<'_, 'py, PyAny>],
    names: Option<&Bound<'py, PyTuple>>,
    named: &[Borrowed<'_, 'py, PyAny>],
) -> PyResult<Bound<'py, PyAny>> {
    let keywords = PyDict::new(launcher.py());
    for (name, value) in names.into_iter().flatten().zip(named) {
        keywords.set_item(name, value)?;
    }
    launcher.call_method1(
        pyo3::intern!(launcher.py(), "_call_adapted"),
        (PyTuple::new(launcher.py(), positional)?, keywords),
    )
}

/// The same call, for `tp_call`.
pub fn call_with_dict<'py, T: Callable>(
    this: &Bound<'py, T>,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    flatten(arguments, keywords, |values, names| T::call(this, values, Some(names)))
}

/// Passes the arguments of a call to `then` as `vectorcall` has them.
pub fn flatten<'py, R>(
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
    then: impl for<'a> FnOnce(&'a [Borrowed<'a, 'py, PyAny>], &Bound<'py, PyTuple>) -> PyResult<R>,
) -> PyResult<R> {
    let (names, named): (Vec<_>, Vec<_>) = keywords.into_iter().flatten().unzip();
    let values: Vec<_> =
        arguments.iter_borrowed().chain(named.iter().map(Bound::as_borrowed)).collect();
    then(&values, &PyTuple::new(arguments.py(), names)?)
}
