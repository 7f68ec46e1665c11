//! Loads a data file into a module: links its code, walks its tables, and runs its top level.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hotloop_driver::cython::data_file::{DataFile, Product, StoredShim, platform, unpack};
use hotloop_driver::cython::finder::Finder;
use hotloop_driver::cython::load;
use hotloop_driver::cython::tables::{Slot, state};
use hotloop_rt::cache;
use memmap2::{Mmap, MmapOptions};
use pyo3::exceptions::{PyImportError, PyOSError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use super::build::{self, checked};
use super::handle::Handle;
use super::libraries::Libraries;
use super::link::{external, initialise};
use super::module::Module;
use super::source_files::{Location, SourceFiles};
use crate::cpython_internals::objects::layouts_hold;

/// What a built module's `NAME.py` calls: runs the data file beside it in its globals.
///
/// Modules that earlier versions built call it by this name, so the name must stay. It is written
/// in Rust because a loader in Python would cost two more imports.
#[pyfunction]
pub fn cython_load(globals: &Bound<'_, PyDict>) -> PyResult<()> {
    let (py, item) = (globals.py(), |name| globals.as_any().get_item(name));
    let loader = item("__file__")?.extract::<PathBuf>()?;
    let path = loader.with_extension("hotloop");
    let importer = globals.get_item("__loader__")?.filter(|importer| !importer.is_none());
    let (file_loader, importer) = match importer {
        Some(it) if it.get_type().name()? == "SourceFileLoader" => (Some(it.unbind()), None),
        other => (None, other),
    };
    let data = || -> PyResult<Box<dyn AsRef<[u8]>>> {
        match importer.map(|it| it.getattr_opt("get_data")).transpose()?.flatten() {
            Some(get_data) => {
                Ok(Box::new(get_data.call1((path.as_os_str(),))?.extract::<PyBackedBytes>()?))
            }
            None => match map(&path) {
                Ok(mapped) => Ok(Box::new(mapped)),
                Err(error) => Err(PyOSError::new_err(format!("{}: {error}", path.display()))),
            },
        }
    };
    match data() {
        Err(error) if error.is_instance_of::<PyOSError>(py) => {
            let name = item("__name__")?;
            let refusal =
                PyImportError::new_err(format!("cannot load {name}: {}", error.value(py)));
            refusal.value(py).setattr("name", name)?;
            Err(refusal)
        }
        data => execute(
            (*data?).as_ref(),
            globals,
            Location::Loader(loader, file_loader),
            HashMap::new(),
        ),
    }
}

/// Maps a file into memory. Reading it would cost a page fault for each page of the copy.
#[allow(unsafe_code)]
fn map(path: &Path) -> io::Result<Mmap> {
    // SAFETY: a build replaces the file and never writes into it, and it is only read while
    // loading.
    unsafe { MmapOptions::new().populate().map(&File::open(path)?) }
}

/// Runs a module that has no loader. `root` is the folder that it was built in.
#[pyfunction]
pub fn cython_execute(data: &[u8], globals: &Bound<'_, PyDict>, root: PathBuf) -> PyResult<()> {
    execute(data, globals, Location::Root(root), HashMap::new())
}

/// What the extension modules of `hotloop-cython` call, with the data file and the addresses of the
/// wrappers that each holds. They outlive this version of hotloop, so the name must stay.
#[pyfunction]
pub fn cython_load_extension(
    data: &[u8],
    globals: &Bound<'_, PyDict>,
    wrappers: HashMap<String, usize>,
) -> PyResult<()> {
    let path = globals.as_any().get_item("__file__")?.extract::<PathBuf>()?;
    execute(data, globals, Location::Loader(path, None), wrappers)
}

/// Runs the module in `data` in the dictionary `globals`, building it again if it was built for
/// another CPU, Python or hotloop.
fn execute(
    data: &[u8],
    globals: &Bound<'_, PyDict>,
    location: Location,
    wrappers: HashMap<String, usize>,
) -> PyResult<()> {
    let py = globals.py();
    let name = globals.as_any().get_item("__name__")?.to_string();
    let refuse = |reason: String| PyImportError::new_err(format!("cannot load {name}: {reason}"));
    let as_import_error = |error: PyErr| refuse(error.value(py).to_string());
    static IS_SUPPORTED: PyOnceLock<bool> = PyOnceLock::new();
    if !*IS_SUPPORTED.get_or_try_init(py, || layouts_hold(py))? {
        return Err(refuse("the objects of this Python are not laid out as CPython's are".into()));
    }
    let file = checked(py, DataFile::read(data)).map_err(as_import_error)?;
    let sources = SourceFiles::new(py, &file, location)?;
    let root = &sources.get().root;
    if let Some(shim) = &file.shim
        && let here = platform(build::python_version(py)?)
        && shim.platform != here
    {
        let built_for = shim.platform;
        return Err(refuse(format!(
            "its C was compiled for {built_for}, and this is {here}; build it again from its sources"
        )));
    }
    let rebuilt = rebuild_if_foreign(py, &file, root)?;
    let product = checked(py, Product::read(rebuilt.as_deref().unwrap_or(file.product)))?;
    if product.tables.cimports_numpy {
        py.import("hotloop._hosts")?.call_method0("check_numpy")?;
    }

    let tables = product.tables;
    let mut libraries = open_libraries(&file, root).map_err(&refuse)?;
    libraries.linked = wrappers;
    if file.shim.is_some() {
        libraries.start_shim(py)?;
    }
    let state = vec![0u128; (tables.state_size as usize).div_ceil(state::ALIGNMENT as usize)]
        .leak()
        .as_mut_ptr()
        .expose_provenance();
    let resolve = |name: &str| {
        if name == state::SYMBOL { Some(state) } else { external(py, &libraries, name) }
    };
    let code = checked(py, load(&name, product.code, &resolve)).map_err(as_import_error)?;
    let closures = tables.slots.iter().filter(|(_, slot)| matches!(slot, Slot::Closure(_)));
    let builtins = py.import("builtins")?;
    let module = Box::leak(Box::new(Module {
        globals: globals.clone().unbind(),
        builtins: builtins.dict().unbind(),
        classes: tables.classes.iter().map(|_| OnceLock::new()).collect(),
        enums: tables.enums.iter().map(|_| OnceLock::new()).collect(),
        accessors: PyOnceLock::new(),
        closures: closures.map(|(offset, _)| *offset).collect(),
        frames: OnceLock::new(),
        name,
        tables,
        state,
        code,
        libraries,
        sources,
    }));
    // From here on a module that cimports this one can reach it, even if this one cimports that.
    globals.set_item("__hotloop__", Handle { module })?;
    initialise(py, module)?;
    let code = pyo3::marshal::loads(py, product.python)?;
    module.sources.get().rename(&code, product.has_includes, module.tables.traces_lines)?;
    builtins.call_method1("exec", (code, globals)).map(drop)
}

fn open_libraries(file: &DataFile, root: &Path) -> Result<Libraries, String> {
    let mut libraries = Libraries::open(&file.recipe.libraries, root)?;
    let library = file.shim.as_ref().map(StoredShim::library).filter(|it| !it.contents.is_empty());
    if let Some(library) = library {
        let root = std::path::absolute(root.join(".")).map_err(|error| error.to_string())?;
        let unsearchable = library.unsearchable(&root);
        let contents = library.placed_at(&root).ok_or("the paths of its libraries are too long")?;
        libraries.add_from_memory(&contents).map_err(|reason| match unsearchable {
            Some(folder) => {
                format!("{reason}; {} is not searched, since it has a colon", folder.display())
            }
            None => reason,
        })?;
    }
    Ok(libraries)
}

/// The product for this process, from the cache or a new build, unless the file has that already.
fn rebuild_if_foreign(py: Python<'_>, file: &DataFile, root: &Path) -> PyResult<Option<Vec<u8>>> {
    let stamp = build::stamp(py)?;
    if file.stamp == stamp {
        return Ok(None);
    }
    let key = checked(py, file.cache_key(stamp))?;
    if let Some(product) = cache::load(&key) {
        return Ok(Some(product));
    }
    let finder = Finder::carried(file.recipe.clone(), checked(py, unpack(file.sources))?);
    let shim = checked(py, file.shim.as_ref().map(StoredShim::facts).transpose())?;
    let product =
        build::compile(py, finder, root, &shim.unwrap_or_default(), Default::default())?.product;
    cache::store(&key, &product);
    Ok(Some(product))
}
