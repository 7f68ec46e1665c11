//! Describes the kernel of a function under `vectorize` or `guvectorize`.

use hotloop_driver::function::{Type, compile};
use hotloop_driver::{Description, Error, UfuncText};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors;
use crate::function::{Interpreter, types};
use crate::gil::reattached;

/// What the decorator was told, beside what a definition holds.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Decoration {
    name: String,
    parameters: Vec<String>,
    layout: Option<String>,
    location: String,
    is_parallel: bool,
}

pub fn describe(definition: &Bound<'_, PyAny>, decoration: Decoration) -> PyResult<Description> {
    let (py, Decoration { name, parameters, layout, location, is_parallel }) =
        (definition.py(), decoration);
    // What the code refers to lives as long as the kernel does.
    let kept = PyDict::new(py);
    let signatures = definition.getattr("signatures")?.try_iter()?;
    let text = UfuncText {
        parameters: &parameters,
        layout: layout.as_deref(),
        signatures: signatures
            .map(|signature| types::signature(&signature?, &kept))
            .collect::<PyResult<_>>()?,
        location: &location,
        is_parallel,
    };
    let (definition, kept) = (definition.clone().unbind(), kept.unbind());
    let compile = move |parameters: &[Type], result: Option<&Type>| {
        reattached(|py| {
            let mut host = Interpreter::new(kept.bind(py).clone());
            let compiled = host.handle(definition.bind(py)).and_then(|function| {
                compile(&mut host, function, parameters, result)
                    .map_err(|message| host.error(message))
            });
            compiled.map_err(|error| {
                error.restore(py);
                Error::Host.into()
            })
        })
    };
    Description::from_function(&name, text, Box::new(compile))
        .map_err(|error| errors::to_python(py, *error))
}
