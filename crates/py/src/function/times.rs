//! NumPy's `datetime64` and `timedelta64` scalars and dtypes.

#![allow(unsafe_code)]

use std::ptr;

use hotloop_driver::function::{TimeKind, TimeType, TimeUnit};
use numpy::npyffi::PY_ARRAY_API;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use super::helper;
use crate::numpy_layout::RawTime;

/// The unit of each value of NumPy's `NPY_DATETIMEUNIT`, one of which is not used.
const UNITS: [Option<TimeUnit>; 15] = {
    use TimeUnit::*;
    [
        Some(Year),
        Some(Month),
        Some(Week),
        None,
        Some(Day),
        Some(Hour),
        Some(Minute),
        Some(Second),
        Some(Millisecond),
        Some(Microsecond),
        Some(Nanosecond),
        Some(Picosecond),
        Some(Femtosecond),
        Some(Attosecond),
        Some(Generic),
    ]
};

/// `None` for a multiple of a unit, such as `10s`.
pub fn time_type(raw: RawTime) -> Option<TimeType> {
    let kind = if raw.is_datetime { TimeKind::Datetime } else { TimeKind::Timedelta };
    let unit = UNITS.get(raw.unit).copied().flatten().filter(|_| raw.multiple == 1)?;
    Some(TimeType { kind, unit })
}

pub fn dtype(py: Python<'_>, ty: TimeType) -> PyResult<Bound<'_, PyAny>> {
    static DTYPES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let dtypes = DTYPES.get_or_init(py, || PyDict::new(py).unbind()).bind(py);
    let key = 2 * ty.unit as usize + ty.kind as usize;
    if let Some(known) = dtypes.get_item(key)? {
        return Ok(known);
    }
    let dtype = helper(py, "numpy_dtype")?.call1((ty.to_string(),))?;
    dtypes.set_item(key, &dtype).map(|()| dtype)
}

pub fn scalar(py: Python<'_>, ty: TimeType, mut count: u64) -> PyResult<Bound<'_, PyAny>> {
    let dtype = dtype(py, ty)?;
    // SAFETY: `numpy.dtype` gave a dtype whose elements are eight bytes, and the call copies those.
    unsafe {
        let (data, dtype) = ((&raw mut count).cast(), dtype.as_ptr().cast());
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Scalar(py, data, dtype, ptr::null_mut()),
        )
    }
}
