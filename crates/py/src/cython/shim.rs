//! Passes the front end's requests to `hotloop._cython.shim`, which runs the C compiler.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hotloop_driver::cython::shim::{Answers, Compiler, Culprit, Failure, Library, Linked, Piece};
use hotloop_rt::cache;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::gil::reattached;

pub struct SystemCompiler {
    /// Gives the `Builder`, whose module is imported only then.
    builder: Py<PyAny>,
    c_code: CCode,
    /// An exception that says nothing about the module, such as `KeyboardInterrupt`.
    interruption: OnceLock<PyErr>,
}

/// The attributes of a `ShimError`.
#[derive(FromPyObject)]
struct Refusal {
    message: String,
    notes: Vec<String>,
    help: Option<String>,
    block: Option<usize>,
    piece: Option<usize>,
    setting: Option<String>,
}

#[derive(FromPyObject)]
enum Answer {
    Record(PyBackedBytes),
    Reason(String),
}

/// What a build knows of the C around a module, as `hotloop._cython.module` describes it.
#[derive(Clone, FromPyObject)]
pub struct CCode {
    has_files: bool,
    is_linked_later: bool,
    headers: Option<PathBuf>,
}

impl SystemCompiler {
    pub fn new(builder: Py<PyAny>, c_code: CCode) -> Self {
        Self { builder, c_code, interruption: OnceLock::new() }
    }

    /// Raises what has interrupted the build, if anything has.
    pub fn finish(self) -> PyResult<()> {
        self.interruption.into_inner().map_or(Ok(()), Err)
    }

    fn call<T: for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr>>(
        &self,
        method: &str,
        files: &[PathBuf],
        preamble: &[String],
        pieces: &[Piece],
    ) -> Result<T, Failure> {
        if self.interruption.get().is_some() {
            return Err(Failure::default());
        }
        let files: Vec<_> = files.iter().map(|file| file.as_os_str()).collect();
        let pieces: Vec<_> =
            pieces.iter().map(|piece| (&piece.name, &piece.alternatives)).collect();
        reattached(|py| {
            let builder = self.builder.bind(py).call0();
            let result = builder
                .and_then(|it| it.call_method1(method, (files, preamble, pieces))?.extract());
            result.map_err(|error| match error.value(py).extract() {
                Ok(Refusal { message, notes, help, block, piece, setting }) => {
                    let culprit = piece.map(Culprit::Piece).or(block.map(Culprit::Preamble));
                    let culprit = culprit.or(setting.map(Culprit::Setting));
                    Failure { culprit, message, notes, help }
                }
                Err(_) => {
                    _ = self.interruption.set(error);
                    Failure::default()
                }
            })
        })
    }
}

impl Compiler for SystemCompiler {
    fn answer(
        &self,
        files: &[PathBuf],
        preamble: &[String],
        probes: &[Piece],
    ) -> Result<Answers, Failure> {
        let answers: BTreeMap<String, Answer> = self.call("answer", files, preamble, probes)?;
        let converted = answers.into_iter().map(|(name, answer)| match answer {
            Answer::Record(bytes) => (name, Ok(bytes.to_vec())),
            Answer::Reason(reason) => (name, Err(reason)),
        });
        Ok(converted.collect())
    }

    fn link(
        &self,
        files: &[PathBuf],
        preamble: &[String],
        wrappers: &[Piece],
    ) -> Result<Linked, Failure> {
        let (contents, run_path, (start, end), bitcode): (PyBackedBytes, _, _, PyBackedBytes) =
            self.call("link", files, preamble, wrappers)?;
        let library = Library { contents: contents.to_vec(), run_path, room: start..end };
        Ok(Linked { library, bitcode: bitcode.to_vec() })
    }

    fn has_c_files(&self) -> bool {
        self.c_code.has_files
    }

    fn is_linked_later(&self) -> bool {
        self.c_code.is_linked_later
    }

    fn headers(&self) -> Option<&Path> {
        self.c_code.headers.as_deref()
    }
}

fn cache_key(py: Python<'_>, key: &str) -> PyResult<cache::Key> {
    Ok(cache::Key::builder().part("shim").part(super::build::stamp(py)?).part(key).finish())
}

/// What the shim's builder has stored under this key.
#[pyfunction]
pub fn cython_cache_load(py: Python<'_>, key: &str) -> PyResult<Option<Vec<u8>>> {
    Ok(cache::load(&cache_key(py, key)?))
}

#[pyfunction]
pub fn cython_cache_store(py: Python<'_>, key: &str, entry: &[u8]) -> PyResult<()> {
    cache_key(py, key).map(|key| cache::store(&key, entry))
}
