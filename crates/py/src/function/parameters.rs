//! Binds a call's arguments to a function's parameters, as Python does.

use pyo3::Borrowed;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use smallvec::{SmallVec, smallvec};

use super::read::Reader;

/// What `hotloop._functions.definition.Parameters` says.
#[derive(FromPyObject)]
pub struct Parameters {
    function: String,
    /// In the order in which they are written, that of `*args` included.
    pub names: Vec<Py<PyString>>,
    /// For each of them, nothing or its default.
    defaults: Vec<Vec<Py<PyAny>>>,
    positional_only: usize,
    positional: usize,
    has_rest: bool,
}

impl Parameters {
    /// Reads one argument for each parameter.
    #[inline(always)]
    pub fn bind<'py>(
        &self,
        values: &[Borrowed<'_, 'py, PyAny>],
        names: Option<&Bound<'py, PyTuple>>,
        reader: &mut Reader<'py>,
    ) -> PyResult<()> {
        if names.is_none() && values.len() == self.positional && values.len() == self.names.len() {
            values.iter().enumerate().try_for_each(|(position, value)| {
                reader.read(*value).map_err(|error| self.blame(value.py(), position, error))
            })
        } else {
            self.bind_any(values, names, reader)
        }
    }

    #[inline(never)]
    fn bind_any<'py>(
        &self,
        values: &[Borrowed<'_, 'py, PyAny>],
        names: Option<&Bound<'py, PyTuple>>,
        reader: &mut Reader<'py>,
    ) -> PyResult<()> {
        let py = reader.origins.py;
        let (given, named) = values.split_at(values.len() - names.map_or(0, |names| names.len()));
        let (given, rest) = given.split_at(given.len().min(self.positional));
        if !rest.is_empty() && !self.has_rest {
            let (most, count) = (self.positional, given.len() + rest.len());
            return self.refuse(format_args!("takes {most} positional argument(s), not {count}"));
        }
        let mut bound: SmallVec<[_; 16]> = smallvec![None; self.names.len()];
        bound.iter_mut().zip(given).for_each(|(slot, value)| *slot = Some(*value));
        for (name, value) in names.into_iter().flat_map(|names| names.iter_borrowed()).zip(named) {
            let Some(position) = self.position(&name) else {
                return self.refuse(format_args!("got an unexpected keyword argument '{}'", *name));
            };
            if bound[position].replace(*value).is_some() {
                return self.refuse(format_args!("got multiple values for argument '{}'", *name));
            }
        }
        for (position, value) in bound.into_iter().enumerate() {
            let default = || self.defaults[position].first().map(|it| it.bind_borrowed(py));
            match value.or_else(default) {
                Some(value) => reader.read(value),
                None if self.is_rest(position) => reader.tuple(rest.iter().copied()),
                None => {
                    let name = self.names[position].bind(py);
                    return self.refuse(format_args!("is missing the argument '{name}'"));
                }
            }
            .map_err(|error| self.blame(py, position, error))?;
        }
        Ok(())
    }

    fn is_rest(&self, position: usize) -> bool {
        self.has_rest && position == self.positional
    }

    /// Names are nearly always interned, so they are first compared by address.
    fn position(&self, name: &Bound<'_, PyAny>) -> Option<usize> {
        let mut open = (self.positional_only..self.names.len()).filter(|at| !self.is_rest(*at));
        let same = open.clone().find(|at| self.names[*at].is(name));
        same.or_else(|| open.find(|at| name.eq(&self.names[*at]).unwrap_or(false)))
    }

    /// Says which argument could not be read.
    #[cold]
    fn blame(&self, py: Python<'_>, position: usize, error: PyErr) -> PyErr {
        let (name, function) = (self.names[position].bind(py), &self.function);
        _ = error.add_note(py, format!("in the argument '{name}' of {function}()"));
        error
    }

    #[cold]
    fn refuse(&self, reason: std::fmt::Arguments) -> PyResult<()> {
        Err(PyTypeError::new_err(format!("{}() {reason}", self.function)))
    }
}
