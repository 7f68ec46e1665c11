//! Builds a module, and checks whether an earlier build still stands.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Instant;

use hotloop_driver::cython::data_file::{self, DataFile, Product};
use hotloop_driver::cython::{self as driver, Built, Files, Instances, Interpreter, Recipe, Touch};
use hotloop_rt::system::stack;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict};

use super::libraries::Libraries;
use crate::errors::{self, CompileError};

/// `Py_TPFLAGS_BASETYPE`.
const CAN_BE_EXTENDED: u64 = 1 << 10;
/// `Py_TPFLAGS_IMMUTABLETYPE`, which no `class` statement sets.
const IS_WRITTEN_IN_C: u64 = 1 << 8;

/// A [`Recipe`], as Python passes it.
#[derive(FromPyObject)]
pub struct Given(String, PathBuf, Vec<PathBuf>, Vec<(String, String)>, Vec<Vec<String>>, bool);

impl From<Given> for Recipe {
    fn from(Given(name, path, search, directives, libraries, is_optimised): Given) -> Self {
        Self { name, path, search, directives, libraries, is_optimised }
    }
}

/// The driver's result as Python's.
pub fn checked<T>(py: Python<'_>, result: hotloop_driver::Result<T>) -> PyResult<T> {
    result.map_err(|error| errors::to_python(py, *error))
}

/// The stamp of what can run in this process.
pub fn stamp(py: Python<'_>) -> PyResult<&'static str> {
    static STAMP: PyOnceLock<String> = PyOnceLock::new();
    let make = || {
        let sys = py.import("sys")?;
        let (version, flags) = (py.version_info(), sys.getattr("abiflags")?);
        let python = format!(
            "{}.{}{}{flags}",
            version.major,
            version.minor,
            version.suffix.unwrap_or_default()
        );
        checked(py, data_file::stamp(&python))
    };
    STAMP.get_or_try_init(py, make).map(String::as_str)
}

fn instances(module: &str, name: &str) -> Option<Instances> {
    Python::attach(|py| {
        let class = py.import(module).ok()?.getattr(name).ok()?;
        let number = |attribute: &str| class.getattr(attribute).ok()?.extract::<u64>().ok();
        let (size, have_items) = (number("__basicsize__")? as u32, number("__itemsize__")? != 0);
        (number("__flags__")? & (CAN_BE_EXTENDED | IS_WRITTEN_IN_C)
            == CAN_BE_EXTENDED | IS_WRITTEN_IN_C)
            .then_some(Instances { size, have_items })
    })
}

pub struct Output<'py> {
    pub product: Vec<u8>,
    files: Files,
    report: Bound<'py, PyDict>,
}

/// Compiles without the GIL, apart from what Python's own compiler does.
pub fn compile<'py>(
    py: Python<'py>,
    recipe: &Recipe,
    carried: Option<Files>,
) -> PyResult<Output<'py>> {
    let libraries = Libraries::open(&recipe.libraries).map_err(CompileError::new_err)?;
    let has_symbol = |name: &str| libraries.address(name).is_some();
    let interpreter = Interpreter {
        has_symbol: &has_symbol,
        object_header: size_of::<pyo3::ffi::PyObject>() as u32,
        instances: &instances,
    };
    let mut should_stop =
        || Python::attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err());
    let build = || driver::build(recipe, carried, &interpreter, &mut should_stop);
    let outcome = py.detach(|| {
        catch_unwind(AssertUnwindSafe(build)).map_err(|payload| errors::from_panic(&*payload))
    });
    let Built { tables, code, dynamic, files, mut phases, sizes, touches } = checked(py, outcome?)?;
    errors::issue_warnings(py)?;
    let start = Instant::now();
    // Python's tree is many objects and no cycles, which a collector would only visit again and again.
    let gc = py.import("gc")?;
    let was_collecting = gc.call_method0("isenabled")?.is_truthy()?;
    gc.call_method0("disable")?;
    let code_object = stack::with_ample_room(|| crate::python_ast::compile(py, &dynamic));
    if was_collecting {
        gc.call_method0("enable")?;
    }
    let python = py.import("marshal")?.call_method1("dumps", (code_object?,))?;
    phases.push(("Python's compiler", start.elapsed()));
    let product = Product { tables, code: &code, python: python.cast::<PyBytes>()?.as_bytes() };

    let report = PyDict::new(py);
    let phases: Vec<_> = phases.iter().map(|(name, time)| (name, time.as_secs_f64())).collect();
    let touch =
        |(file, line, touch)| (file, line, if touch == Touch::Gil { "gil" } else { "object" });
    report.set_item("phases", phases)?;
    report.set_item("functions", sizes)?;
    report.set_item("tables", checked(py, product.sizes())?)?;
    report.set_item("touches", touches.into_iter().map(touch).collect::<Vec<_>>())?;
    Ok(Output { product: checked(py, product.write())?, files, report })
}

/// Returns the data file, the paths of the sources and the report.
#[pyfunction]
pub fn cython_build(
    py: Python<'_>,
    recipe: Given,
) -> PyResult<(Bound<'_, PyBytes>, Vec<PathBuf>, Bound<'_, PyDict>)> {
    let recipe = Recipe::from(recipe);
    let Output { product, files, report } = compile(py, &recipe, None)?;
    let data = checked(py, DataFile::write(recipe, stamp(py)?, &files, &product))?;
    let sources = files.into_iter().filter_map(|(path, text)| text.and(Some(path)));
    Ok((PyBytes::new(py, &data), sources.collect(), report))
}

#[pyfunction]
pub fn cython_is_current(py: Python<'_>, data: &[u8], recipe: Given) -> PyResult<bool> {
    let stamp = stamp(py)?;
    Ok(DataFile::read(data).is_ok_and(|file| file.is_current(&recipe.into(), stamp)))
}
