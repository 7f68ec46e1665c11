//! Matches the arguments of a call to a function's parameters, with Cython's messages.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ptr::null_mut;

use hotloop_driver::cython::tables::{Callable, ParameterKind};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use smallvec::SmallVec;

use super::Object;

/// A callable's parameters, arranged for matching.
pub struct Parameters {
    callable: &'static Callable,
    names: Vec<Py<PyString>>,
    /// How many can be given by position.
    positional: usize,
    /// Whether those are all that it has.
    pub is_plain: bool,
}

/// One object for each parameter. Only an optional parameter of a C function may have none.
#[derive(Default)]
pub struct Matched<'py> {
    pub values: SmallVec<[Object; 12]>,
    /// Keeps alive what the caller did not pass.
    made: SmallVec<[Bound<'py, PyAny>; 4]>,
}

impl Parameters {
    pub fn new(py: Python<'_>, callable: &'static Callable) -> Self {
        use ParameterKind::{PositionalOnly, PositionalOrKeyword};
        let parameters = &callable.parameters;
        let positional = parameters
            .iter()
            .take_while(|it| matches!(it.kind, PositionalOnly | PositionalOrKeyword))
            .count();
        let names = parameters.iter().map(|it| PyString::intern(py, &it.name).unbind()).collect();
        Self { callable, names, positional, is_plain: positional == parameters.len() }
    }

    fn position_of(&self, kind: &ParameterKind) -> Option<usize> {
        self.callable.parameters.iter().position(|parameter| parameter.kind == *kind)
    }

    /// `values` ends with one value for each of `keywords`. Defaults are those of `stub`.
    pub unsafe fn bind<'py>(
        &self,
        py: Python<'py>,
        values: &[Object],
        keywords: Option<Borrowed<'_, 'py, PyTuple>>,
        stub: Option<&Py<PyAny>>,
        matched: &mut Matched<'py>,
    ) -> PyResult<()> {
        let (given, named) =
            values.split_at(values.len() - keywords.map_or(0, |names| names.len()));
        let (fixed, extra) = given.split_at(given.len().min(self.positional));
        matched.values.extend_from_slice(fixed);
        matched.values.resize(self.names.len(), null_mut());
        let defaults = stub.and_then(|stub| {
            Borrowed::from_ptr_or_opt(py, ffi::PyFunction_GetDefaults(stub.as_ptr()))
        });
        let defaults = defaults.as_ref().and_then(|defaults| defaults.cast::<PyTuple>().ok());
        let defaults = defaults.as_deref().map_or(&[][..], |defaults| defaults.as_slice());
        let mut surplus = None;
        if !self.is_plain {
            if let Some(at) = self.position_of(&ParameterKind::VarPositional) {
                matched.keep(
                    at,
                    PyTuple::new(py, extra.iter().map(|value| Borrowed::from_ptr(py, *value)))?
                        .into_any(),
                );
            }
            if let Some(at) = self.position_of(&ParameterKind::VarKeyword) {
                matched.keep(at, surplus.insert(PyDict::new(py)).clone().into_any());
            }
        }
        if !extra.is_empty() && self.position_of(&ParameterKind::VarPositional).is_none() {
            return Err(self.wrong_count(defaults.len(), given.len()));
        }
        for (name, &value) in keywords.iter().flat_map(|names| names.as_slice()).zip(named) {
            match (self.keyword(name)?, &surplus) {
                (Some(at), _) if matched.values[at].is_null() => matched.values[at] = value,
                (Some(_), _) => {
                    return Err(
                        self.error(&format!("got multiple values for keyword argument '{name}'"))
                    );
                }
                (None, Some(surplus)) => surplus.set_item(name, Borrowed::from_ptr(py, value))?,
                (None, None) => {
                    return Err(self.error(&format!("got an unexpected keyword argument '{name}'")));
                }
            }
        }
        for (at, parameter) in self.callable.parameters.iter().enumerate().skip(fixed.len()) {
            if !matched.values[at].is_null() {
                continue;
            }
            let default = match (at < self.positional, stub) {
                (true, _) => (at + defaults.len())
                    .checked_sub(self.positional)
                    .map(|at| defaults[at].clone()),
                (false, Some(stub)) => {
                    Borrowed::from_ptr_or_opt(py, ffi::PyFunction_GetKwDefaults(stub.as_ptr()))
                        .and_then(|defaults| defaults.get_item(&self.names[at]).ok())
                }
                (false, None) => None,
            };
            match default {
                Some(default) => matched.keep(at, default),
                None if parameter.is_optional
                    && matched.values[at..].iter().all(|value| value.is_null()) =>
                {
                    break;
                }
                None if at < self.positional => return Err(self.wrong_count(defaults.len(), at)),
                None => {
                    return Err(
                        self.error(&format!("needs keyword-only argument {}", parameter.name))
                    );
                }
            }
        }
        Ok(())
    }

    /// The parameter that this keyword names.
    fn keyword(&self, name: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        use ParameterKind::{KeywordOnly, PositionalOrKeyword};
        let parameters = &self.callable.parameters;
        let found = match self.names.iter().position(|known| known.is(name)) {
            Some(at) => Some(at),
            None => {
                let name = name.cast::<PyString>()?.to_string_lossy();
                parameters.iter().position(|parameter| parameter.name == name)
            }
        };
        Ok(found.filter(|at| matches!(parameters[*at].kind, PositionalOrKeyword | KeywordOnly)))
    }

    #[cold]
    fn error(&self, problem: &str) -> PyErr {
        PyTypeError::new_err(format!("{}() {problem}", self.callable.name))
    }

    #[cold]
    fn wrong_count(&self, defaults: usize, given: usize) -> PyErr {
        // Cython does not count `self`.
        let is_method = usize::from(self.callable.is_method && given > 0);
        let most = self.positional.saturating_sub(is_method);
        let (least, given) = (most.saturating_sub(defaults), given - is_method);
        let (bound, count) = match given < least {
            _ if least == most && self.position_of(&ParameterKind::VarPositional).is_none() => {
                ("exactly", most)
            }
            true => ("at least", least),
            false => ("at most", most),
        };
        let plural = if count == 1 { "" } else { "s" };
        self.error(&format!("takes {bound} {count} positional argument{plural} ({given} given)"))
    }
}

impl<'py> Matched<'py> {
    fn keep(&mut self, at: usize, value: Bound<'py, PyAny>) {
        self.values[at] = value.as_ptr();
        self.made.push(value);
    }
}
