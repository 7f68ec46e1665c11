//! A compiled generator as an iterator of Python's.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use hotloop_driver::function::{Specialisation, Type};
use hotloop_rt::heap::Block;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::dispatcher::{Dispatcher, run};
use super::read::{Origins, Reader, collect};
use crate::classify::NumPy;

/// The call that has made some generators.
pub struct Creator {
    /// It keeps what the code refers to.
    pub function: Py<Dispatcher>,
    pub specialisation: Arc<Specialisation>,
    /// What the call's unusual arguments were adapted to, such as its random generators.
    pub adapted: Vec<Py<PyAny>>,
}

#[pyclass(frozen, name = "generator", module = "hotloop._hotloop")]
pub struct Generator {
    /// Locked while the generator runs, and `None` once it has ended.
    frame: Mutex<Option<Block>>,
    creator: Arc<Creator>,
    /// Its position among the resumers of the creator's specialisation.
    resumer: usize,
}

/// An object for the generator of the type `ty` whose frame is given.
pub fn wrap<'py>(
    origins: &Origins<'py>,
    ty: &Type,
    frame: Option<Block>,
) -> PyResult<Bound<'py, PyAny>> {
    let found = origins.made.as_ref().and_then(|made| {
        let creator = made.creator.clone()?;
        let mut resumers = creator.specialisation.resumers.iter();
        Some((resumers.position(|it| it.parameters[0] == *ty)?, creator))
    });
    let (resumer, creator) =
        found.ok_or_else(|| PyTypeError::new_err("this generator cannot leave compiled code"))?;
    Ok(Bound::new(origins.py, Generator { frame: Mutex::new(frame), creator, resumer })?.into_any())
}

impl Generator {
    fn lock(&self) -> PyResult<MutexGuard<'_, Option<Block>>> {
        match self.frame.try_lock() {
            Ok(frame) => Ok(frame),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {
                Err(PyValueError::new_err("generator already executing"))
            }
        }
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.frame));
        Python::try_attach(collect);
    }
}

#[pymethods]
impl Generator {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut reader = Reader::new(py, NumPy::get(py)?);
        let mut frame = self.lock()?;
        let Some(block) = &*frame else { return Ok(None) };
        let Creator { function, specialisation, adapted } = &*self.creator;
        let resumer = &specialisation.resumers[self.resumer];
        if specialisation.resumers.len() > 1 || resumer.effects.foreign_calls.generator {
            let made = reader.origins.made();
            made.objects.extend(adapted.iter().map(|object| object.bind(py).clone()));
            made.creator = Some(self.creator.clone());
        }
        reader.words.push(block.word());
        // SAFETY: the one argument is the frame that the resumer takes, and the lock keeps it alive
        // and to this thread. The words are an optional item.
        let item = unsafe {
            run(function.bind(py), resumer, &mut reader, &[], |origins, words| {
                let has_item = words[0] as u8 != 0;
                has_item.then(|| origins.value(&resumer.result.inner()[0], &words[1..])).transpose()
            })
        };
        if let Ok(None) = item {
            *frame = None;
        }
        item
    }

    /// End the generator, and free what it holds.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        drop(self.lock()?.take());
        collect(py);
        Ok(())
    }
}
