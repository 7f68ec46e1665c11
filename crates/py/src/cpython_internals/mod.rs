//! All that hotloop knows of CPython's private data structures and functions.
//!
//! A [`Shortcut`] reads such a structure because the public API would cost more than the work
//! itself. Each is compiled only for the versions whose layout we know, and stays off until
//! [`run_self_tests`] has checked it on real objects. While it is off its functions find nothing,
//! and their callers use the public API.
//!
//! Structs that PyO3 declares from CPython's public headers, such as `PyTypeObject`, are not
//! private in this sense, and other modules read them freely.

#![allow(unsafe_code)]

pub mod dicts;
pub mod frames;
pub mod instances;
pub mod integers;
pub mod objects;
pub mod threads;
pub mod types;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

/// Whether this build of Python has a GIL. Without one, threads would race on any cache.
pub const HAS_GIL: bool = !cfg!(Py_GIL_DISABLED);

/// The `x` of Python 3.x.
const MINOR_VERSION: u8 =
    11 + cfg!(Py_3_12) as u8 + cfg!(Py_3_13) as u8 + cfg!(Py_3_14) as u8 + cfg!(Py_3_15) as u8;

#[derive(Clone, Copy, Debug)]
enum Shortcut {
    CompactInts,
    DictVersions,
    FrameLines,
    InlineValues,
    PendingException,
    TypeVersions,
}

/// Says whether a layout holds. An error counts as "no".
type SelfTest = fn(Python<'_>) -> PyResult<bool>;

const SELF_TESTS: [(Shortcut, SelfTest); 6] = [
    (Shortcut::CompactInts, integers::self_test),
    (Shortcut::DictVersions, dicts::self_test),
    (Shortcut::FrameLines, frames::self_test),
    (Shortcut::InlineValues, instances::self_test),
    (Shortcut::PendingException, threads::self_test),
    (Shortcut::TypeVersions, types::self_test),
];

static IS_ON: [AtomicBool; SELF_TESTS.len()] = [const { AtomicBool::new(false) }; _];

impl Shortcut {
    #[inline(always)]
    fn is_on(self) -> bool {
        IS_ON[self as usize].load(Relaxed)
    }
}

/// Turns on each shortcut whose layout holds.
fn run_self_tests(py: Python<'_>) {
    for (shortcut, holds) in SELF_TESTS {
        IS_ON[shortcut as usize].store(holds(py).unwrap_or(false), Relaxed);
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    run_self_tests(module.py());
    module.add_function(wrap_pyfunction!(_layout_shortcuts, module)?)
}

/// For tests: whether each shortcut is on. With `enable=False` it first turns all off, and with
/// `enable=True` it runs the self-tests again.
#[pyfunction]
#[pyo3(signature = (*, enable=None))]
fn _layout_shortcuts(py: Python<'_>, enable: Option<bool>) -> BTreeMap<String, bool> {
    match enable {
        Some(true) => run_self_tests(py),
        Some(false) => IS_ON.iter().for_each(|flag| flag.store(false, Relaxed)),
        None => {}
    }
    SELF_TESTS.iter().map(|(shortcut, _)| (format!("{shortcut:?}"), shortcut.is_on())).collect()
}

/// A new class for a self-test, as `class Sample: pass` would make it.
fn sample_class(py: Python<'_>) -> PyResult<Bound<'_, PyType>> {
    Ok(py.get_type::<PyType>().call1(("Sample", (), PyDict::new(py)))?.cast_into()?)
}
