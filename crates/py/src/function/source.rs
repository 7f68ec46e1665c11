//! The text of a source file, which all the functions in it share.

use std::sync::Arc;

use hotloop_driver::function::{LineTable, extent};
use hotloop_rt::system::stack;
use pyo3::prelude::*;

use crate::errors::CompileError;

#[pyclass(frozen, module = "hotloop._hotloop")]
pub struct SourceText {
    /// The file's name, as messages give it.
    pub file: String,
    /// It has no byte-order mark, and only `\n` ends its lines.
    pub text: Arc<str>,
    /// A decompiled text has these.
    pub lines: Option<LineTable>,
}

#[pymethods]
impl SourceText {
    #[new]
    fn new(file: String, text: &str, lines: Vec<(u32, u32)>) -> Self {
        Self { file, text: text.into(), lines: (!lines.is_empty()).then(|| lines.into()) }
    }

    /// The text that the compiler would read for the function that starts at this byte.
    fn function_at(&self, offset: usize) -> PyResult<&str> {
        let bytes = stack::with_ample_room(|| extent(&self.file, self.text.clone(), offset));
        Ok(self.text.get(bytes.map_err(CompileError::new_err)?).unwrap_or_default())
    }
}
