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
use super::iterator::Creator;
use super::parameters::Parameters;
use super::read::Origins;
use super::read::Reader;
use super::{Interpreter, container, export, failure, types};
use crate::classify::NumPy;
use crate::errors;
use crate::gil::{self, Gil, guards_containers};
use crate::report::Report;
use crate::vectorcall::{self, Callable};
use hotloop_driver::function::{Handle, Static, Type, TypeCode};

/// Beyond this many variants, those for functions as arguments are left to stand-ins.
const MAX_OWN_VARIANTS: usize = 64;

/// A subclass has the attributes `_definition`, and `_kept`: a dict for what the code refers to.
#[pyclass(frozen, subclass, module = "hotloop._hotloop")]
pub struct Dispatcher {
    entry: ffi::vectorcallfunc,
    function: Function,
    options: OnceCell<CallOptions>,
    /// Its type as an argument.
    code: OnceCell<TypeCode>,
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
        Self {
            entry,
            function: Function::default(),
            options: OnceCell::new(),
            code: OnceCell::new(),
        }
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
        read_arguments(this, options, values, names, &mut reader)?;
        let entry = match this.get().function.entry(&reader.key) {
            Some(entry) => entry,
            None => match stand_in(this, values)? {
                Some(other) => return Self::call(&other, values, names),
                None => match add_entry_unless_by_value(this, &reader.key)? {
                    Some(entry) => entry,
                    None => return Self::call(&for_values(this, values, names)?, values, names),
                },
            },
        };
        convert_arguments(entry, &mut reader)?;
        let specialisation = &entry.specialisation;
        if !specialisation.resumers.is_empty() {
            note_creator(this, specialisation, &mut reader.origins);
        }
        // SAFETY: the words have been converted to the parameters' types, and the caller and the
        // reader keep what they refer to alive. The result's words are of the result's type.
        unsafe {
            run(this, specialisation, &mut reader, values, |origins, words| {
                origins.value(&specialisation.result, words)
            })
        }
    }
}

impl Dispatcher {
    /// Nothing here keeps the function alive. Whoever keeps the code must keep the function too.
    pub(super) fn type_code(this: &Bound<'_, Self>) -> TypeCode {
        let handle = Handle(this.as_ptr().expose_provenance() as u64);
        *this.get().code.get_or_init(|| TypeCode::intern(&Type::Static(Static::Function(handle))))
    }
}

#[cold]
fn note_creator(
    this: &Bound<'_, Dispatcher>,
    specialisation: &Arc<Specialisation>,
    origins: &mut Origins,
) {
    let (made, specialisation) = (origins.made(), specialisation.clone());
    let adapted = made.objects.iter().map(|object| object.clone().unbind()).collect();
    let creator = Creator { function: this.clone().unbind(), specialisation, adapted };
    made.creator = Some(Arc::new(creator));
}

/// Runs some code of the function `this` on the reader's words, which were read from `values`.
///
/// # Safety
/// The words are live values of the specialisation's parameters.
#[inline(always)]
pub(super) unsafe fn run<'py, R>(
    this: &Bound<'py, Dispatcher>,
    specialisation: &Specialisation,
    reader: &mut Reader<'py>,
    values: &[Borrowed<'_, 'py, PyAny>],
    read_result: impl FnOnce(&Origins<'py>, &[u64]) -> PyResult<R>,
) -> PyResult<R> {
    let (py, options) = (this.py(), call_options(this)?);
    let (effects, always_optimised) =
        (&specialisation.effects, this.get().function.is_always_optimised());
    if effects.needs_gil() {
        let mut gil = Gil::new(py);
        let awaited =
            specialisation.await_code(&reader.words, always_optimised, &mut || gil.should_stop());
        awaited.map_err(|error| errors::to_python(gil.take(), *error))?;
    }
    let locks = match effects.foreign_calls.generator {
        true => Some(GeneratorLocks::acquire(&reader.origins, values, effects)?),
        false => None,
    };
    let outcome = container::exclusively(py, guards_containers(effects, options.nogil), || {
        let (mut guard, words) = (CallGuard::new(py, effects, options.nogil), &mut reader.words);
        guard.start(words)?;
        // SAFETY: the caller's promise.
        PyResult::Ok(unsafe {
            specialisation.call(words, always_optimised, &mut || guard.should_stop())
        })
    })?;
    drop(locks);
    let result = match outcome {
        // SAFETY: the words are the call's result.
        Ok(words) => unsafe {
            let result = read_result(&reader.origins, words);
            specialisation.release(words);
            result
        },
        Err(Stopped::Failed(failure)) => Err(failure::to_python(py, &failure)),
        Err(Stopped::Error(error)) => Err(errors::to_python(py, *error)),
    };
    // The value is taken out at once, since copying a whole `PyResult` stalls on its parts.
    let result = match result {
        Ok(result) => result,
        Err(error) => {
            _ = reader.origins.write_back(effects.changes_lists);
            return Err(error);
        }
    };
    if reader.origins.made.is_some() {
        reader.origins.write_back(effects.changes_lists)?;
    }
    errors::issue_warnings(py)?;
    Ok(result)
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

/// Reads the key and the words of a call into `reader`.
#[inline(always)]
fn read_arguments<'py>(
    this: &Bound<'py, Dispatcher>,
    options: &CallOptions,
    values: &[Borrowed<'_, 'py, PyAny>],
    names: Option<&Bound<'py, PyTuple>>,
    reader: &mut Reader<'py>,
) -> PyResult<()> {
    reader.key.push(this.get().function.epoch());
    options.parameters.bind(values, names, reader)?;
    if reader.origins.instances.get().is_some() { reader.fill_instances() } else { Ok(()) }
}

/// Converts the arguments to the parameter types of their code.
#[inline(always)]
fn convert_arguments(entry: &DispatchEntry, reader: &mut Reader) -> PyResult<()> {
    if entry.specialisation.effects.keeps_arrays {
        reader.lend(0)?;
    }
    entry.convert(&mut reader.words).map_err(|error| errors::to_python(reader.origins.py, *error))
}

/// Finds or compiles the code for a key.
#[cold]
fn add_entry<'a>(this: &'a Bound<'_, Dispatcher>, key: &[u32]) -> PyResult<&'a DispatchEntry> {
    let entry = compile(this, |compiler| this.get().function.add_entry(key, compiler))?;
    types::keep(&Type::tuple(TypeCode::decode(&key[1..])), &kept(this)?);
    Ok(entry)
}

/// Gives no entry if the function has to be compiled for the values of some arguments. It may first
/// turn out so here.
#[cold]
fn add_entry_unless_by_value<'a>(
    this: &'a Bound<'_, Dispatcher>,
    key: &[u32],
) -> PyResult<Option<&'a DispatchEntry>> {
    let is_by_value = || this.getattr("_definition")?.getattr("needed_literals")?.is_truthy();
    if is_by_value()? {
        return Ok(None);
    }
    add_entry(this, key)
        .map(Some)
        .or_else(|error| if is_by_value()? { Ok(None) } else { Err(error) })
}

/// The copy of such a function that is compiled for this call's values.
#[cold]
fn for_values<'py>(
    this: &Bound<'py, Dispatcher>,
    values: &[Borrowed<'_, 'py, PyAny>],
    names: Option<&Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, Dispatcher>> {
    let question = (this, PyTuple::new(this.py(), values)?, names);
    let literals = this.py().import("hotloop._functions.literals")?;
    Ok(literals.call_method1("for_values", question)?.cast_into()?)
}

/// The function that should take a call in place of this one. See `hotloop._functions.stand_ins`.
#[cold]
fn stand_in<'py>(
    this: &Bound<'py, Dispatcher>,
    values: &[Borrowed<'_, 'py, PyAny>],
) -> PyResult<Option<Bound<'py, Dispatcher>>> {
    let function = &this.get().function;
    if function.specialisation_count() < MAX_OWN_VARIANTS {
        return Ok(None);
    }
    let question = (this, function.epoch(), PyTuple::new(this.py(), values)?);
    let found = this.py().import("hotloop._functions.stand_ins")?.call_method1("find", question)?;
    Ok(found.cast_into().ok())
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
            read_arguments(this, options, values, Some(names), &mut reader)?;
            let entry = add_entry(this, &reader.key)?;
            convert_arguments(entry, &mut reader)?;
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
