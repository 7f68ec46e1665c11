//! Gives a loaded module's code the names of its source files here, so that tracebacks show lines.
//!
//! A data file has only relative paths. A source that is not found by its path gets a name that no
//! file has, and its lines come from the copy in the data file.

use std::path::{Path, PathBuf, absolute};

use hotloop_driver::cython::data_file::{DataFile, unpack};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::build::checked;

/// `sys.monitoring.COVERAGE_ID`.
const COVERAGE_TOOL: u32 = 1;

/// Where a module is loaded from.
pub enum Location {
    /// Its `NAME.py`, with the importer if we may replace that one's `get_source`.
    Loader(PathBuf, Option<Py<PyAny>>),
    /// The folder in which its top-level package was built, just now.
    Root(PathBuf),
}

#[pyclass(frozen, module = "hotloop")]
pub struct SourceFiles {
    /// The folder that stored paths start at.
    pub root: PathBuf,
    loader: Option<PathBuf>,
    /// The stored path of the module's own source.
    main: PathBuf,
    /// Whether tracebacks can ask the importer for that source.
    serves_main: bool,
    packed: Vec<u8>,
}

#[pymethods]
impl SourceFiles {
    /// An importer's `get_source`.
    fn __call__(&self, name: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
        self.text(name.py(), &self.main)
    }
}

impl SourceFiles {
    pub fn new(py: Python<'_>, file: &DataFile, location: Location) -> PyResult<Py<Self>> {
        let main = file.recipe.path.clone();
        let (root, loader, importer) = match location {
            Location::Root(root) => (root, None, None),
            Location::Loader(loader, importer) => {
                let root = loader.ancestors().nth(main.components().count());
                (root.unwrap_or(Path::new("")).into(), Some(loader), importer)
            }
        };
        let (serves_main, packed) = (importer.is_some(), file.sources.into());
        let files = Py::new(py, Self { root, loader, main, serves_main, packed })?;
        importer.iter().try_for_each(|importer| importer.setattr(py, "get_source", &files))?;
        Ok(files)
    }

    /// The name for frames of the file with this stored path.
    pub fn file_name(&self, py: Python<'_>, stored: &Path) -> PathBuf {
        if let Some(path) = self.find(stored) {
            return path;
        }
        let folder = self.loader.as_ref().map(|loader| loader.with_extension("hotloop"));
        let name = folder.as_ref().unwrap_or(&self.root).join(stored);
        if !(self.serves_main && stored == self.main) {
            // Failing costs only the lines of a traceback.
            _ = self.offer_lines(py, stored, &name);
        }
        name
    }

    /// Renames the files of a module's code object, and of the code objects in it.
    pub fn rename(
        &self,
        code: &Bound<'_, PyAny>,
        has_includes: bool,
        traces_lines: bool,
    ) -> PyResult<()> {
        let py = code.py();
        let stored: PathBuf = code.getattr("co_filename")?.extract()?;
        if has_includes {
            self.rename_included(code, &stored, traces_lines)?;
        }
        let mut name = self.file_name(py, &stored);
        if !traces_lines && is_traced(py)? {
            // Tools that measure coverage would try to parse the file as Python. They pass over a
            // name in angle brackets, and so see as little of the module as of Cython's build.
            name = format!("<{}>", name.display()).into();
            self.offer_lines(py, &stored, &name)?;
        }
        // As the import system does for bytecode that has moved. It skips code of other files.
        py.import("_imp")?.call_method1("_fix_co_filename", (code, name.as_os_str())).map(drop)
    }

    fn rename_included(
        &self,
        code: &Bound<'_, PyAny>,
        own: &Path,
        traces_lines: bool,
    ) -> PyResult<()> {
        for constant in code.getattr("co_consts")?.try_iter()? {
            let inner = constant?;
            if !inner.get_type().is(code.get_type()) {
                continue;
            }
            match inner.getattr("co_filename")?.extract::<PathBuf>()? == own {
                true => self.rename_included(&inner, own, traces_lines)?,
                false => self.rename(&inner, true, traces_lines)?,
            }
        }
        Ok(())
    }

    /// Beside the module, or else from the current folder, where Cython's tracebacks look.
    fn find(&self, stored: &Path) -> Option<PathBuf> {
        // The loader has taken the place of a source in pure-Python mode.
        let is_loader = |path: &Path| {
            let loader = self.loader.as_ref().filter(|it| it.file_name() == path.file_name());
            loader.is_some_and(|loader| loader.canonicalize().ok() == path.canonicalize().ok())
        };
        let mut paths = [self.root.join(stored), stored.into()].into_iter().flat_map(absolute);
        paths.find(|path| path.is_file() && !is_loader(path))
    }

    fn text(&self, py: Python<'_>, stored: &Path) -> PyResult<Option<String>> {
        let text = checked(py, unpack(&self.packed))?.remove(stored).flatten();
        // `linecache` would start a new line at a form feed.
        Ok(text.map(|text| text.replace('\x0c', " ")))
    }

    fn offer_lines(&self, py: Python<'_>, stored: &Path, name: &Path) -> PyResult<()> {
        let text = self.text(py, stored)?.unwrap_or_default();
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let name: Bound<'_, PyString> = name.as_os_str().into_pyobject(py)?;
        let entry = (text.len(), py.None(), lines, &name);
        py.import("linecache")?.getattr("cache")?.set_item(&name, entry)
    }
}

fn is_traced(py: Python<'_>) -> PyResult<bool> {
    let sys = py.import("sys")?;
    let tool =
        sys.getattr_opt("monitoring")?.map(|it| it.call_method1("get_tool", (COVERAGE_TOOL,)));
    Ok(!sys.call_method0("gettrace")?.is_none()
        || tool.transpose()?.is_some_and(|it| !it.is_none()))
}
