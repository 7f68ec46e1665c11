//! One program of a launch, as `explain` shows it.

use hotloop_driver::Tier;
use pyo3::prelude::*;

use crate::errors;
use crate::gil::Gil;

#[pyclass(frozen, module = "hotloop._hotloop")]
pub struct Report(pub hotloop_driver::Report);

#[pymethods]
impl Report {
    #[getter]
    fn types(&self) -> Vec<(String, String)> {
        self.0.types.clone()
    }

    #[getter]
    fn elements(&self) -> usize {
        self.0.elements
    }

    #[getter]
    fn threads(&self) -> usize {
        self.0.threads
    }

    #[getter]
    fn is_optimized(&self) -> bool {
        self.0.tier == Tier::Optimised
    }

    /// The name of the instruction set, and the bits of its vector registers.
    #[getter]
    fn isa(&self) -> (&'static str, u32) {
        (self.0.target.name, 8 * self.0.target.vector_bytes)
    }

    #[getter]
    fn width(&self) -> (u32, u32) {
        self.0.width
    }

    #[getter]
    fn scalar_loops(&self) -> Vec<String> {
        self.0.scalar_loops.clone()
    }

    #[getter]
    fn racing_loops(&self) -> Vec<String> {
        self.0.racing_loops.clone()
    }

    #[getter]
    fn nests(&self) -> Vec<String> {
        self.0.nests.iter().map(|(remark, place)| format!("{remark}: {place}")).collect()
    }

    fn ir(&self) -> String {
        self.0.ir()
    }

    fn llvm(&self, py: Python<'_>) -> PyResult<String> {
        self.0.llvm().map_err(|error| errors::to_python(py, *error))
    }

    fn listing<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyDict>> {
        let mut gil = Gil::new(py);
        let listing = self.0.listing(&mut || gil.should_stop());
        let py = gil.take();
        crate::listing::to_python(py, listing.map_err(|error| errors::to_python(py, *error))?)
    }

    fn assembly(&self, py: Python<'_>) -> PyResult<String> {
        let mut gil = Gil::new(py);
        let assembly = self.0.assembly(&mut || gil.should_stop());
        assembly.map_err(|error| errors::to_python(gil.take(), *error))
    }
}
