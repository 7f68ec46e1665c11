//! Builds a module, and checks whether an earlier build is still up to date.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Instant;

use hotloop_driver::cython::data_file::{self, DataFile, Product};
use hotloop_driver::cython::finder::{Finder, Folder, Gathered, Undecodable};
use hotloop_driver::cython::shim::{Compiler, Shim};
use hotloop_driver::cython::{
    self as driver, Built, Extras, Instances, Interpreter, PythonUse, Recipe,
};
use hotloop_rt::system::stack;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict};

use super::libraries::Libraries;
use super::shim::{CCode, SystemCompiler};
use crate::errors::{self, CompileError};
use crate::gil::reattached;

/// `Py_TPFLAGS_BASETYPE`.
const CAN_BE_EXTENDED: u64 = 1 << 10;
/// `Py_TPFLAGS_IMMUTABLETYPE`, which no `class` statement sets.
const IS_WRITTEN_IN_C: u64 = 1 << 8;

/// What to build, as `hotloop._cython.module` describes it.
#[derive(FromPyObject)]
pub struct BuildRequest {
    name: String,
    root: PathBuf,
    path: PathBuf,
    folders: Vec<(PathBuf, Option<PathBuf>)>,
    directives: Vec<(String, String)>,
    libraries: Vec<Vec<String>>,
    is_optimised: bool,
    constants: String,
    /// `None` if declarations are trusted.
    shim_builder: Option<Py<PyAny>>,
    c_code: CCode,
}

impl BuildRequest {
    fn into_finder(self) -> Finder {
        let Self {
            name, root, path, folders, directives, libraries, is_optimised, constants, ..
        } = self;
        let (search, trusts_declarations) = (Vec::new(), self.shim_builder.is_none());
        let recipe = Recipe {
            name,
            path,
            search,
            directives,
            libraries,
            is_optimised,
            constants,
            trusts_declarations,
        };
        let folders = folders.into_iter().map(|(path, relative)| Folder { path, relative });
        Finder::on_disk(recipe, root, folders.collect(), decode)
    }
}

/// Reads a source as Python reads its own.
fn decode(bytes: &[u8]) -> Result<String, Undecodable> {
    // Python would take the directive `c_string_encoding=...` for the name of the file's encoding.
    if let Ok(text) = str::from_utf8(bytes)
        && text
            .lines()
            .take(2)
            .find(|it| it.contains("coding"))
            .is_some_and(|it| it.contains("c_string_encoding"))
    {
        return Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"));
    }
    reattached(|py| {
        let text =
            || py.import("importlib.util")?.call_method1("decode_source", (bytes,))?.extract();
        text().map_err(|error: PyErr| {
            let error = error.value(py);
            let start = error.getattr("start").and_then(|start| start.extract::<usize>()).ok();
            let before = start.and_then(|start| bytes.get(..start));
            let line = before.map(|before| before.split(|byte| *byte == b'\n').count());
            Undecodable { line, reason: error.to_string() }
        })
    })
}

/// The driver's result as Python's.
pub fn checked<T>(py: Python<'_>, result: hotloop_driver::Result<T>) -> PyResult<T> {
    result.map_err(|error| errors::to_python(py, *error))
}

/// Names the interpreter's bytecode and ABI.
pub fn python_version(py: Python<'_>) -> PyResult<&'static str> {
    static VERSION: PyOnceLock<String> = PyOnceLock::new();
    let make = || -> PyResult<_> {
        let (version, flags) = (py.version_info(), py.import("sys")?.getattr("abiflags")?);
        let suffix = version.suffix.unwrap_or_default();
        Ok(format!("{}.{}{suffix}{flags}", version.major, version.minor))
    };
    VERSION.get_or_try_init(py, make).map(String::as_str)
}

/// Identifies the CPU, the Python and the hotloop whose builds can run in this process.
pub fn stamp(py: Python<'_>) -> PyResult<&'static str> {
    static STAMP: PyOnceLock<String> = PyOnceLock::new();
    let make = || checked(py, data_file::stamp(python_version(py)?));
    STAMP.get_or_try_init(py, make).map(String::as_str)
}

/// The size of the instances of a type that is written in C, if a `cdef class` can extend it.
fn instances(module: &str, name: &str) -> Option<Instances> {
    reattached(|py| {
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
    sources: Gathered,
    shim: Shim,
    report: Bound<'py, PyDict>,
}

/// Compiles without the GIL, apart from what Python's own compiler does. The recipe's libraries
/// may lie relative to `root`.
pub fn compile<'py>(
    py: Python<'py>,
    finder: Finder,
    root: &Path,
    c_compiler: &dyn Compiler,
    extras: Extras,
) -> PyResult<Output<'py>> {
    let libraries =
        Libraries::open(&finder.recipe().libraries, root).map_err(CompileError::new_err)?;
    let has_symbol = |name: &str| libraries.address(name).is_some();
    let interpreter = Interpreter {
        has_symbol: &has_symbol,
        has_builtin: &|name| {
            reattached(|py| py.import("builtins").and_then(|it| it.hasattr(name)).unwrap_or(false))
        },
        object_header: size_of::<pyo3::ffi::PyObject>() as u32,
        instances: &instances,
        c_compiler,
    };
    let mut should_stop =
        || reattached(|py| py.check_signals().map_err(|error| error.restore(py)).is_err());
    let build = || driver::build(finder, &interpreter, extras, &mut should_stop);
    let outcome = py.detach(|| {
        catch_unwind(AssertUnwindSafe(build)).map_err(|payload| errors::from_panic(&*payload))
    });
    let Built {
        tables,
        code,
        dynamic,
        sources,
        shim,
        mut phases,
        sizes,
        python_uses,
        scalar_loops,
        listing,
        stubs,
        nests,
    } = checked(py, outcome?)?;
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
    let product = Product {
        tables,
        code: &code,
        python: python.cast::<PyBytes>()?.as_bytes(),
        has_includes: dynamic.files.len() > 1,
        lookups: sources.lookups.clone(),
    };

    let report = PyDict::new(py);
    let phases: Vec<_> = phases.iter().map(|(name, time)| (name, time.as_secs_f64())).collect();
    let need =
        |(file, line, need)| (file, line, if need == PythonUse::Gil { "gil" } else { "object" });
    report.set_item("phases", phases)?;
    report.set_item(
        "files",
        sources.paths.keys().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>(),
    )?;
    report.set_item("listing", listing.map(|it| crate::listing::to_python(py, it)).transpose()?)?;
    report.set_item("stubs", stubs)?;
    report.set_item("functions", sizes)?;
    report.set_item("tables", checked(py, product.sizes())?)?;
    report.set_item("scalar_loops", scalar_loops)?;
    report.set_item("nests", nests)?;
    report.set_item("python_uses", python_uses.into_iter().map(need).collect::<Vec<_>>())?;
    Ok(Output { product: checked(py, product.write())?, sources, shim, report })
}

/// Returns the data file and the report.
#[pyfunction]
pub fn cython_build(
    py: Python<'_>,
    request: BuildRequest,
    listing: bool,
    stubs: bool,
) -> PyResult<(Bound<'_, PyBytes>, Bound<'_, PyDict>)> {
    let root = request.root.clone();
    let builder = request.shim_builder.as_ref().map_or_else(|| py.None(), |it| it.clone_ref(py));
    let c_compiler = SystemCompiler::new(builder, request.c_code.clone());
    let output = compile(py, request.into_finder(), &root, &c_compiler, Extras { listing, stubs });
    c_compiler.finish()?;
    let Output { product, sources, shim, report } = output?;
    let data = checked(py, DataFile::write(sources, shim, &product, python_version(py)?))?;
    Ok((PyBytes::new(py, &data), report))
}

#[pyfunction]
pub fn cython_is_current(py: Python<'_>, data: &[u8], request: BuildRequest) -> PyResult<bool> {
    let stamp = stamp(py)?;
    Ok(DataFile::read(data).is_ok_and(|file| file.is_current(request.into_finder(), stamp)))
}

#[pyfunction]
pub fn cython_statement_lines(py: Python<'_>, name: &str, text: &str) -> PyResult<BTreeSet<u32>> {
    checked(py, driver::statement_lines(name, text))
}

/// Whether a module needed the C compiler, and so serves only this platform.
#[pyfunction]
pub fn cython_has_shim(data: &[u8]) -> bool {
    DataFile::read(data).is_ok_and(|file| file.shim.is_some())
}
