//! Describes the kernel of a function under `vectorize` or `guvectorize`.

use hotloop_driver::function::{ArrayType, Element, Type, compile};
use hotloop_driver::{Description, Error, UfuncText, report_float_errors};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors;
use crate::function::{Interpreter, types};
use crate::gil::reattached;

/// What the decorator was told, beside what a definition holds.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Decoration<'py> {
    name: String,
    parameters: Vec<String>,
    layout: Option<String>,
    location: String,
    is_parallel: bool,
    /// Those that have only numbers.
    signatures: Vec<Bound<'py, PyAny>>,
    /// For a loop over the counts of times, the type of each operand's elements. Otherwise none.
    elements: Vec<Bound<'py, PyAny>>,
    /// The address of the word in which the code is to report floating-point exceptions.
    float_errors: Option<usize>,
}

/// `counts` as the function sees it, which is as times if its element is one.
fn as_times(counts: &Type, element: Option<&Type>) -> Type {
    match (counts, element) {
        (Type::Array(array), Some(Type::Time(time))) => {
            Type::Array(ArrayType { element: Element::Time(*time), ..array.clone() })
        }
        (_, Some(time @ Type::Time(_))) => time.clone(),
        _ => counts.clone(),
    }
}

/// Leaves an exception pending, for the launch to raise.
fn to_host(py: Python<'_>, error: PyErr) -> Box<Error> {
    error.restore(py);
    Error::Host.into()
}

pub fn describe(definition: &Bound<'_, PyAny>, decoration: Decoration) -> PyResult<Description> {
    let Decoration {
        name,
        parameters,
        layout,
        location,
        is_parallel,
        signatures,
        elements,
        float_errors,
    } = decoration;
    let py = definition.py();
    // What the code refers to lives as long as the kernel does.
    let kept = PyDict::new(py);
    let elements = elements.iter().map(|element| types::from_python(element, &kept));
    let elements = elements.collect::<PyResult<Vec<_>>>()?;
    let owner = definition.clone().unbind();
    let earlier_loops = move || {
        reattached(|py| {
            // A loop has only numbers, which refer to no object.
            let (kept, loops) = (PyDict::new(py), owner.getattr(py, "loops"));
            let loops = loops.and_then(|loops| {
                loops.bind(py).try_iter()?.map(|it| types::signature(&it?, &kept)).collect()
            });
            loops.map_err(|error| to_host(py, error))
        })
    };
    let is_open = signatures.is_empty() && elements.is_empty();
    let text = UfuncText {
        parameters: &parameters,
        layout: layout.as_deref(),
        signatures: signatures
            .iter()
            .map(|signature| types::signature(signature, &kept))
            .collect::<PyResult<_>>()?,
        location: &location,
        is_parallel,
        earlier_loops: Box::new(earlier_loops),
    };
    let (definition, kept) = (definition.clone().unbind(), kept.unbind());
    let compile = move |parameters: &[Type], result: Option<&Type>| {
        let mut elements = elements.iter();
        let parameters = Vec::from_iter(parameters.iter().map(|it| as_times(it, elements.next())));
        let seen = result.map(|result| as_times(result, elements.next()));
        reattached(|py| {
            let mut host = Interpreter::new(kept.bind(py).clone());
            let compiled = host.handle(definition.bind(py)).and_then(|function| {
                let mut compiled = compile(&mut host, function, &parameters, seen.as_ref())
                    .map_err(|message| host.error(message))?;
                compiled.result = result.cloned().unwrap_or(compiled.result);
                if is_open {
                    definition.call_method1(
                        py,
                        "note_loop",
                        (types::each_to_python(py, &parameters)?,),
                    )?;
                }
                if let Some(flags) = float_errors {
                    report_float_errors(&mut compiled.module, flags);
                }
                Ok(compiled)
            });
            compiled.map_err(|error| to_host(py, error))
        })
    };
    Description::from_function(&name, text, Box::new(compile))
        .map_err(|error| errors::to_python(py, *error))
}
