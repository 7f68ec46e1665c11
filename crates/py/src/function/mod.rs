//! Compiled Python functions, where they meet the interpreter.
//!
//! A call goes to a [`dispatcher::Dispatcher`], which binds its arguments (`parameters`), reads them
//! into words (`read`), runs the code and makes objects of the result (`write`) or of the failure.
//! While code is compiled, an [`Interpreter`] answers the compiler's questions, mostly by asking
//! `hotloop._functions.host`.

mod call_guard;
mod callback;
mod claims;
mod container;
mod dispatcher;
mod export;
pub mod failure;
mod function_values;
mod generators;
mod instances;
mod interpreter;
mod iterator;
mod parameters;
mod read;
mod reflect;
mod source;
mod structs;
mod text;
mod times;
pub mod types;
mod write;

use hotloop_driver::function::{Signature, TypeCode, compile};
use hotloop_driver::routines;
use hotloop_rt::heap;
use hotloop_rt::system::stack;
pub use interpreter::Interpreter;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use self::text::{casing, literals, properties};
use crate::classify::NumPy;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    routines::provide(routines::routine_addresses!(function));
    module.add_class::<dispatcher::Dispatcher>()?;
    module.add_class::<container::Container>()?;
    module.add_class::<source::SourceText>()?;
    module.add_class::<structs::FieldDescriptor>()?;
    module.add_class::<structs::Instance>()?;
    module.add_class::<structs::Typed>()?;
    module.add_function(wrap_pyfunction!(type_of, module)?)?;
    module.add_function(wrap_pyfunction!(infer, module)?)?;
    module.add_function(wrap_pyfunction!(casing::load_case_tables, module)?)?;
    module.add_function(wrap_pyfunction!(live_blocks, module)?)
}

/// A function of `hotloop._functions.host`.
fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static HOST: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let host = HOST.get_or_try_init(py, || py.import("hotloop._functions.host").map(Into::into))?;
    host.bind(py).getattr(name)
}

/// The type that `value` has as an argument.
#[pyfunction(name = "typeof")]
fn type_of<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let mut reader = read::Reader::new(value.py(), NumPy::get(value.py())?);
    reader.read(value.as_borrowed())?;
    let described = types::to_python(value.py(), &TypeCode::decode(&reader.key)[0])?;
    if value.is_callable() {
        helper(value.py(), "declared_type")?.call1((value, described))
    } else {
        Ok(described)
    }
}

/// Types a function and its callees for a signature, and makes no machine code. It gives the type of
/// the result.
#[pyfunction]
fn infer<'py>(
    definition: &Bound<'py, PyAny>,
    signature: &Bound<'_, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let kept = PyDict::new(definition.py());
    let Signature { parameters, result } = types::signature(signature, &kept)?;
    let mut host = Interpreter::new(kept);
    let function = host.handle(definition)?;
    let compiled =
        stack::with_ample_room(|| compile(&mut host, function, &parameters, result.as_ref()));
    types::to_python(definition.py(), &compiled.map_err(|message| host.error(message))?.result)
}

/// How many of the heap blocks made since the first call of this are alive.
#[pyfunction]
fn live_blocks(py: Python<'_>) -> usize {
    read::collect(py);
    heap::live_blocks()
}
