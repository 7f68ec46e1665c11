//! The native base class of every kind of kernel.

use hotloop_driver::{DType, Description, Kernel, MapText, Order, Phase, ReduceText, Regrouping};
use hotloop_rt::fork::OnceCell;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

use crate::call::{self, Given, Outcome};
use crate::function::types;
use crate::keywords::Keywords;
use crate::report::Report;
use crate::{errors, errstate, ufunc, vectorcall};

/// What a call gives back.
#[derive(Clone, Copy)]
pub enum Returns {
    Nothing,
    First,
    Tuple,
}

pub struct Definition {
    pub kernel: Kernel,
    pub returns: Returns,
    /// Whether it is the ufunc of a Python function. Snippets ignore `np.errstate`, as CuPy does.
    obeys_errstate: bool,
}

#[pyclass(frozen, subclass, module = "hotloop._hotloop")]
pub struct Launcher {
    entry: pyo3::ffi::vectorcallfunc,
    definition: OnceCell<Definition>,
}

impl Default for Launcher {
    fn default() -> Self {
        Self { entry: vectorcall::entry::<Self>, definition: OnceCell::new() }
    }
}

impl Launcher {
    #[inline]
    pub fn definition(&self) -> PyResult<&Definition> {
        self.definition
            .get()
            .ok_or_else(|| PyTypeError::new_err("this kernel's __init__ has not run"))
    }

    /// `returns` defaults to the one output, or a tuple of any other number.
    fn define(
        &self,
        py: Python<'_>,
        description: hotloop_driver::Result<Description>,
        returns: Option<Returns>,
    ) -> PyResult<()> {
        if self.definition.get().is_some() {
            return Err(PyTypeError::new_err("a kernel cannot be defined twice"));
        }
        let description = description.map_err(|error| errors::to_python(py, *error))?;
        let (obeys_errstate, kernel) = (description.is_python_ufunc(), Kernel::new(description));
        let returns = returns.unwrap_or(if kernel.output_count() == 1 {
            Returns::First
        } else {
            Returns::Tuple
        });
        self.definition.get_or_init(|| Definition { kernel, returns, obeys_errstate });
        Ok(())
    }

    /// Reads a call that the Python side has adapted, and passes it to `then`.
    fn with_call<'py, R>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        named: &Bound<'py, PyDict>,
        then: impl for<'a> FnOnce(&Definition, Given<'a, 'py>, &Keywords<'a, 'py>) -> PyResult<R>,
    ) -> PyResult<R> {
        let (definition, named) = (self.definition()?, named.iter().collect::<Vec<_>>());
        let mut keywords = Keywords::default();
        for (name, value) in &named {
            keywords.read(&definition.kernel, name.cast()?, value.as_borrowed())?;
        }
        let mut given = Given::new();
        call::gather(&definition.kernel, arguments.iter_borrowed(), &keywords, &mut given)?;
        then(definition, given, &keywords)
    }
}

/// [`hotloop_driver::Traits`], as a dictionary.
#[derive(IntoPyObject)]
struct Traits {
    dtypes: Vec<&'static str>,
    partial_dtypes: Vec<&'static str>,
    uses_index: [bool; 2],
    uses_extent: bool,
    writes_inputs: bool,
    clears_outputs: bool,
}

fn names(dtypes: Vec<DType>) -> Vec<&'static str> {
    dtypes.into_iter().map(DType::name).collect()
}

/// Nothing is left to adapt, so a foreign argument is an error.
fn finish<'py>(
    outcome: Outcome<'py>,
    definition: &Definition,
    given: &Given,
) -> PyResult<Bound<'py, PyAny>> {
    match outcome {
        Outcome::Done(result) => Ok(result),
        Outcome::Foreign(operand) => Err(call::unsupported(&definition.kernel, operand, given)),
    }
}

impl vectorcall::Callable for Launcher {
    fn entry(&self) -> &pyo3::ffi::vectorcallfunc {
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
        || keywords.mask.is_some_and(|mask| !mask.is_instance_of::<numpy::PyUntypedArray>())
        || (definition.obeys_errstate && errstate::traps(py)?);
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

#[pymethods]
impl Launcher {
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

    /// `code` is the operation, the preamble, `loop_prep` and `after_loop`. `flags` are
    /// `reduce_dims`, `no_return` and `return_tuple`.
    fn _define_elementwise(
        &self,
        py: Python<'_>,
        name: &str,
        lists: [String; 2],
        code: [String; 4],
        options: Vec<String>,
        flags: [bool; 3],
    ) -> PyResult<()> {
        let ([operation, preamble, loop_prep, after_loop], [reduce_dims, no_return, return_tuple]) =
            (&code, flags);
        let text = MapText { operation, preamble, loop_prep, after_loop, options: &options };
        let returns =
            no_return.then_some(Returns::Nothing).or(return_tuple.then_some(Returns::Tuple));
        self.define(
            py,
            Description::elementwise(name, [&lists[0], &lists[1]], text, reduce_dims),
            returns,
        )
    }

    /// `code` is the map, reduce and post-map expressions and the preamble. `accumulator` is the
    /// identity and the type.
    fn _define_reduction(
        &self,
        py: Python<'_>,
        name: &str,
        lists: [String; 2],
        code: [String; 4],
        options: Vec<String>,
        accumulator: [Option<String>; 2],
    ) -> PyResult<()> {
        let [map, reduce, post_map, preamble] = &code;
        let [identity, reduce_type] = accumulator.each_ref().map(Option::as_deref);
        let text = ReduceText {
            map,
            reduce,
            post_map,
            identity,
            reduce_type,
            preamble,
            options: &options,
        };
        self.define(
            py,
            Description::reduction(name, [&lists[0], &lists[1]], text),
            Some(Returns::First),
        )
    }

    fn _define_ufunc(
        &self,
        py: Python<'_>,
        name: &str,
        loops: Vec<(String, String)>,
        preamble: &str,
    ) -> PyResult<()> {
        self.define(py, Description::ufunc(name, &loops, preamble), None)
    }

    fn _define_function(
        &self,
        definition: &Bound<'_, PyAny>,
        decoration: ufunc::Decoration,
    ) -> PyResult<()> {
        self.define(definition.py(), Ok(ufunc::describe(definition, decoration)?), None)
    }

    #[staticmethod]
    fn _traps_float_errors(py: Python<'_>) -> PyResult<bool> {
        errstate::traps(py)
    }

    /// Gives signatures to a function under `vectorize` that has none.
    fn _declare(&self, py: Python<'_>, signatures: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
        // A signature that passes the check has only numbers, which refer to no object.
        let kept = PyDict::new(py);
        let signatures = signatures.iter().map(|signature| types::signature(signature, &kept));
        let declared = self.definition()?.kernel.declare(signatures.collect::<PyResult<_>>()?);
        declared.map_err(|error| errors::to_python(py, *error))
    }

    /// Raises if such a function cannot have this loop.
    fn _check_loop(&self, py: Python<'_>, signature: &Bound<'_, PyAny>) -> PyResult<()> {
        let signature = types::signature(signature, &PyDict::new(py))?;
        let checked = self.definition()?.kernel.check_loop(&signature);
        checked.map_err(|error| errors::to_python(py, *error))
    }

    fn _define_tree(&self, py: Python<'_>, ufunc: &Self) -> PyResult<()> {
        self.define(py, ufunc.definition()?.kernel.tree(), None)
    }

    /// Whether a tree is known to give the fold from the left: without an initial value, and with.
    fn _may_regroup(&self, py: Python<'_>, dtype: &str) -> PyResult<(bool, bool)> {
        let Some(dtype) = DType::from_name(dtype) else { return Ok((false, false)) };
        let found = self.definition()?.kernel.regrouping(dtype);
        let found = found.map_err(|error| errors::to_python(py, *error))?;
        Ok((found == Regrouping::Always, found != Regrouping::Unproved))
    }

    /// The names of the dtypes of each loop of a Python function.
    fn _loops(&self, py: Python<'_>) -> PyResult<Vec<Vec<&'static str>>> {
        let loops = self.definition()?.kernel.function_loops();
        Ok(loops.map_err(|error| errors::to_python(py, *error))?.into_iter().map(names).collect())
    }

    /// Becomes phase 0, 1 or 2 of the reduction `whole`, for arguments like these.
    fn _define_phase(
        &self,
        whole: &Self,
        arguments: &Bound<'_, PyTuple>,
        phase: usize,
    ) -> PyResult<()> {
        let (py, phase) =
            (arguments.py(), [Phase::Start, Phase::Merge, Phase::Finish][phase.min(2)]);
        let kernel = whole.with_call(arguments, &PyDict::new(py), |whole, given, keywords| {
            call::inquire(py, &whole.kernel, &given, keywords, |kernel, arguments, _| {
                kernel.phase(arguments, phase)
            })
        })?;
        self.define(py, Ok(kernel), Some(Returns::First))
    }

    #[getter]
    fn nin(&self) -> PyResult<usize> {
        Ok(self.definition()?.kernel.input_count())
    }

    #[getter]
    fn nout(&self) -> PyResult<usize> {
        Ok(self.definition()?.kernel.output_count())
    }

    #[getter]
    fn nargs(&self) -> PyResult<usize> {
        Ok(self.definition()?.kernel.parameters().len())
    }

    #[getter]
    fn _core_dimensions(&self) -> PyResult<Vec<Option<Vec<String>>>> {
        Ok(self.definition()?.kernel.core_dimensions())
    }

    #[getter]
    fn _is_optimized(&self) -> PyResult<bool> {
        Ok(self.definition()?.kernel.is_always_optimised())
    }

    fn _optimize(&self) -> PyResult<()> {
        self.definition()?.kernel.optimise();
        Ok(())
    }

    /// `serial` runs elements one at a time in C order, with no copies of overlapping inputs.
    /// `offsets` does too, and displaces the first input and the output by that many bytes, which
    /// the caller must have checked.
    #[pyo3(signature = (arguments, keywords, serial=false, offsets=None))]
    fn _launch<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
        serial: bool,
        offsets: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let order = if offsets.is_some() {
            Order::Indexed
        } else if serial {
            Order::Serial
        } else {
            Order::Any
        };
        self.with_call(arguments, keywords, |definition, given, keywords| {
            let given: Given = given
                .iter()
                .copied()
                .chain(offsets.map(|offsets| Some(offsets.as_borrowed())))
                .collect();
            finish(
                call::launch(arguments.py(), definition, &given, (keywords, order), None)?,
                definition,
                &given,
            )
        })
    }

    fn _explain<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Vec<Report>> {
        self.with_call(arguments, keywords, |definition, given, keywords| {
            let mut reports = Vec::new();
            let outcome = call::launch(
                arguments.py(),
                definition,
                &given,
                (keywords, Order::Any),
                Some(&mut reports),
            )?;
            finish(outcome, definition, &given)?;
            Ok(reports.into_iter().map(Report).collect())
        })
    }

    fn _explain_cuda<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<crate::cuda::Report<'py>> {
        self.with_call(arguments, keywords, |Definition { kernel, .. }, given, keywords| {
            crate::cuda::explain(
                arguments.py(),
                kernel,
                &given,
                &call::options(keywords, Order::Any),
            )?
            .map_err(|operand| call::unsupported(kernel, operand, &given))
        })
    }

    /// The name of the dtype that each parameter would be computed in.
    fn _resolve<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Vec<&'static str>> {
        self.with_call(arguments, keywords, |definition, given, keywords| {
            let (py, kernel) = (arguments.py(), &definition.kernel);
            call::inquire(py, kernel, &given, keywords, Kernel::resolve_dtypes).map(names)
        })
    }

    fn _traits<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Traits> {
        self.with_call(arguments, keywords, |definition, given, keywords| {
            let (py, kernel) = (arguments.py(), &definition.kernel);
            let found = call::inquire(py, kernel, &given, keywords, Kernel::traits)?;
            let hotloop_driver::Traits {
                uses_index,
                uses_extent,
                writes_inputs,
                clears_outputs,
                ..
            } = found;
            let (dtypes, partial_dtypes) = (names(found.dtypes), names(found.partial_dtypes));
            Ok(Traits {
                dtypes,
                partial_dtypes,
                uses_index,
                uses_extent,
                writes_inputs,
                clears_outputs,
            })
        })
    }
}
