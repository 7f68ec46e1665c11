//! A [`Listing`] as the plain data that `hotloop._listing` takes.

use hotloop_driver::{Listing, Mark};
use pyo3::prelude::*;
use pyo3::types::PyDict;

pub fn to_python(py: Python<'_>, listing: Listing) -> PyResult<Bound<'_, PyDict>> {
    let name = |mark| match mark {
        Mark::Lanes => "lanes",
        Mark::Threads => "threads",
        Mark::Allocation => "allocation",
        Mark::Gil => "gil",
    };
    let positions =
        listing.positions.into_iter().map(|it| (it.function, it.file, it.line, it.caller));
    let marks = listing.marks.into_iter().map(|(position, mark)| (position, name(mark)));
    let fields = PyDict::new(py);
    fields.set_item("files", listing.files)?;
    fields.set_item("positions", Vec::from_iter(positions))?;
    fields.set_item("marks", Vec::from_iter(marks))?;
    fields.set_item("scalar_loops", listing.scalar_loops)?;
    fields.set_item("assembly", listing.assembly)?;
    Ok(fields)
}
