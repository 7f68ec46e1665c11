//! The native base class of compiled functions, whose `vectorcall` is the path of every call.

#![allow(unsafe_code)]

use std::sync::Arc;

use hotloop_driver::function::{Compiler, DispatchEntry, Function, Specialisation, Stopped};
use hotloop_driver::{Error, Tier};
use hotloop_rt::fork::OnceCell;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{Borrowed, ffi};

use super::call_guard::CallGuard;
use super::generators::GeneratorLocks;
use super::parameters::Parameters;
use super::read::Reader;
use super::{Interpreter, container, export, failure, types};
use crate::classify::NumPy;
use crate::errors;
use crate::gil::{self, Gil, guards_containers};
use crate::report::Report;
use crate::vectorcall::{self, Callable};

/// A subclass has the attributes `_definition`, and `_kept`: a dict for what the code refers to.
#[pyclass(frozen, subclass, module = "hotloop._hotloop")]
pub struct Dispatcher {
    entry: ffi::vectorcallfunc,
    function: Function,
    options: OnceCell<CallOptions>,
}

/// How the function is called, as its definition says.
#[derive(FromPyObject)]
struct CallOptions {
    parameters: Parameters,
    nogil: bool,
}

impl CallOptions {
    fn parameter_names(&self) -> Vec<String> {
        self.parameters.names.iter().map(ToString::to_string).collect()
    }
}

impl Default for Dispatcher {
    fn default() -> Self {
        let entry = vectorcall::entry::<Self>;
        Self { entry, function: Function::default(), options: OnceCell::new() }
    }
}

impl Callable for Dispatcher {
    fn entry(&self) -> &ffi::vectorcallfunc {
        &self.entry
    }

    #[inline]
    fn call<'a, 'py>(
        this: &Bound<'py, Self>,
        values: &'a [Borrowed<'a, 'py, PyAny>],
        names: Option<&Bound<'py, PyTuple>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, options) = (this.py(), call_options(this)?);
        let mut reader = Reader::new(py, NumPy::get(py)?);
        let specialisation = &*prepare(this, options, values, names, &mut reader)?.specialisation;
        let (effects, always_optimised) =
            (&specialisation.effects, this.get().function.is_always_optimised());
        if effects.needs_gil() {
            let mut gil = Gil::new(py);
            let awaited = specialisation
                .await_code(&reader.words, always_optimised, &mut || gil.should_stop());
            awaited.map_err(|error| errors::to_python(gil.take(), *error))?;
        }
        let locks = match effects.foreign_calls.generator {
            true => Some(GeneratorLocks::acquire(&reader.origins, values, effects)?),
            false => None,
        };
        let outcome =
            container::exclusively(py, guards_containers(effects, options.nogil), || {
                let (mut guard, words) =
                    (CallGuard::new(py, effects, options.nogil), &mut reader.words);
                guard.start(words)?;
                // SAFETY: the dispatch entry converted the words to the parameters' types, and the caller and the
                // reader keep what they refer to alive.
                PyResult::Ok(unsafe {
                    specialisation.call(words, always_optimised, &mut || guard.should_stop())
                })
            })?;
        drop(locks);
        let mut result = match outcome {
            // SAFETY: the words are the call's result.
            Ok(words) => unsafe {
                let result = reader.origins.value(&specialisation.result, words);
                specialisation.release(words);
                result
            },
            Err(Stopped::Failed(failure)) => Err(failure::to_python(py, &failure)),
            Err(Stopped::Error(error)) => Err(errors::to_python(py, *error)),
        };
        if reader.origins.made.is_some() {
            let written = reader.origins.write_back(effects.changes_lists);
            result = result.and_then(|result| written.map(|()| result));
        }
        result.and_then(|result| errors::issue_warnings(py).map(|()| result))
    }
}

#[inline]
fn call_options<'a>(this: &'a Bound<'_, Dispatcher>) -> PyResult<&'a CallOptions> {
    #[cold]
    fn load<'a>(this: &'a Bound<'_, Dispatcher>) -> PyResult<&'a CallOptions> {
        let options = this.getattr("_definition")?.extract()?;
        Ok(this.get().options.get_or_init(|| options))
    }
    this.get().options.get().map_or_else(|| load(this), Ok)
}

/// Reads the arguments into `reader`, finds or compiles their code, and converts them to its
/// parameter types.
#[inline(always)]
fn prepare<'a, 'py>(
    this: &'a Bound<'py, Dispatcher>,
    options: &CallOptions,
    values: &[Borrowed<'_, 'py, PyAny>],
    names: Option<&Bound<'py, PyTuple>>,
    reader: &mut Reader<'py>,
) -> PyResult<&'a DispatchEntry> {
    let function = &this.get().function;
    reader.key.push(function.epoch());
    options.parameters.bind(values, names, reader)?;
    let entry = match function.entry(&reader.key) {
        Some(entry) => entry,
        None => compile(this, |compiler| function.add_entry(&reader.key, compiler))?,
    };
    if entry.specialisation.effects.keeps_arrays {
        reader.lend(0)?;
    }
    entry.convert(&mut reader.words).map_err(|error| errors::to_python(this.py(), *error))?;
    Ok(entry)
}

fn kept<'py>(this: &Bound<'py, Dispatcher>) -> PyResult<Bound<'py, PyDict>> {
    Ok(this.getattr("_kept")?.cast_into()?)
}

fn specialise(
    this: &Bound<'_, Dispatcher>,
    signature: &Bound<'_, PyAny>,
) -> PyResult<Arc<Specialisation>> {
    let signature = types::signature(signature, &kept(this)?)?;
    compile(this, |compiler| this.get().function.specialise(&signature, compiler))
}

#[cold]
#[inline(never)]
fn compile<R>(
    this: &Bound<'_, Dispatcher>,
    action: impl FnOnce(&mut Compiler) -> hotloop_driver::Result<R>,
) -> PyResult<R> {
    gil::attached(this.py(), |_| {
        let mut host = Interpreter::new(kept(this)?);
        let function = host.handle(this)?;
        action(&mut Compiler { host: &mut host, function }).map_err(|error| match *error {
            Error::Compile(message) => host.error(message),
            error => errors::to_python(this.py(), error),
        })
    })
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        vectorcall::call_with_dict(this, arguments, keywords)
    }

    #[classmethod]
    fn _enable_vectorcall(class: &Bound<'_, PyType>) -> PyResult<()> {
        vectorcall::enable::<Self>(class)
    }

    fn _compile(this: &Bound<'_, Self>, signature: &Bound<'_, PyAny>) -> PyResult<()> {
        specialise(this, signature).map(drop)
    }

    /// The address of a C function that runs the code for a signature.
    fn _export(this: &Bound<'_, Self>, signature: &Bound<'_, PyAny>) -> PyResult<usize> {
        export::address(this, specialise(this, signature)?)
    }

    /// The parameters' types and the result's, for each time that it has been compiled.
    fn _compiled<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Vec<(Bound<'py, PyTuple>, Bound<'py, PyAny>)>> {
        let each = self.function.specialisations().into_iter().map(|known| {
            Ok((
                types::each_to_python(py, &known.parameters)?,
                types::to_python(py, &known.result)?,
            ))
        });
        each.collect()
    }

    fn _share_code(&self, other: &Self) {
        self.function.share_code(&other.function);
    }

    fn _forget(&self) {
        self.function.forget();
    }

    fn _reset_dispatch(&self) {
        self.function.reset_dispatch();
    }

    fn _optimize(&self) {
        self.function.optimise_always();
    }

    #[getter]
    fn _is_optimized(&self) -> bool {
        self.function.is_always_optimised()
    }

    /// Describes the optimised code for a signature.
    fn _explain_signature(
        this: &Bound<'_, Self>,
        signature: &Bound<'_, PyAny>,
    ) -> PyResult<Report> {
        let names = call_options(this)?.parameter_names();
        Ok(Report(specialise(this, signature)?.report_of_tier(&names, Tier::Optimised)))
    }

    fn _explain<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Report> {
        let (py, options) = (this.py(), call_options(this)?);
        let parameters = options.parameter_names();
        vectorcall::flatten(arguments, Some(keywords), |values, names| {
            let mut reader = Reader::new(py, NumPy::get(py)?);
            let entry = prepare(this, options, values, Some(names), &mut reader)?;
            let (mut gil, always_optimised) =
                (Gil::new(py), this.get().function.is_always_optimised());
            let report = entry.specialisation.report(
                &parameters,
                &reader.words,
                always_optimised,
                &mut || gil.should_stop(),
            );
            report.map(Report).map_err(|error| errors::to_python(gil.take(), *error))
        })
    }
}
