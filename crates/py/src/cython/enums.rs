//! The Python side of a `cpdef enum`.

use pyo3::prelude::*;

use super::module::Module;
use super::support;

impl Module {
    /// The Python class of a named `cpdef enum`.
    pub fn enum_class<'py>(&self, py: Python<'py>, row: u32) -> PyResult<&Bound<'py, PyAny>> {
        let (cell, row) = (&self.enums[row as usize], &self.tables.enums[row as usize]);
        if let Some(known) = cell.get() {
            return Ok(known.bind(py));
        }
        let class = match &row.module {
            Some(module) => py.import(module)?.getattr(&row.name)?,
            None => support(py)?.call_method1(
                "make_enum",
                (&row.name, &row.members, row.is_scoped, &self.name, &row.doc),
            )?,
        };
        Ok(cell.get_or_init(|| class.unbind()).bind(py))
    }

    /// Puts an enum in the module's dictionary, or its members if it has no name.
    pub fn bind_enum(&self, py: Python<'_>, row: u32) -> PyResult<()> {
        let (globals, declared) = (self.globals.bind(py), &self.tables.enums[row as usize]);
        if declared.name.is_empty() {
            return declared
                .members
                .iter()
                .try_for_each(|(name, value)| globals.set_item(name, value));
        }
        globals.set_item(&declared.name, self.enum_class(py, row)?)
    }
}
