//! Conversions between Python objects and C values. A [`Shape`] describes the C type.
//!
//! A C value is *valid* for its shape if it has [`Shape::size`] initialised bytes and each pointer
//! in it is what the shape says: an object is null or alive, a `char *` is null or a C string, and
//! a memoryview is unassigned, `None`, or a view whose owner is alive.

#![allow(unsafe_code)]

pub mod fast;
pub mod from_python;
pub mod to_python;
pub mod type_checks;

use std::ffi::c_int;

use hotloop_driver::cython::tables::{self, Shape};
use pyo3::ffi;
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::abi::{Object, Owned, RawObject, Returned, api, guard, or_raise};
use super::module::Module;
use super::views::owner::{self, Owner};

/// Zeroed memory for a C value.
pub struct Temporary(SmallVec<[u64; 16]>);

impl Temporary {
    #[inline]
    pub fn new(shape: &Shape) -> Self {
        match (shape.size() as usize).div_ceil(8) {
            ..=16 => Self(SmallVec::from_buf([0; 16])),
            words => Self(SmallVec::from_elem(0, words)),
        }
    }

    #[inline]
    pub fn address(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// [`from_python::write`], for compiled code.
///
/// # Safety
/// `out` has room for a value of this shape.
pub unsafe extern "C" fn from_object(
    module: &'static Module,
    shape: &'static Shape,
    object: Object,
    out: *mut u8,
) -> c_int {
    // SAFETY: `out` has room for the value.
    guard(object.py(), || unsafe { from_python::write(module, shape, &object, out) }.map(|()| 0))
}

/// [`to_python::read`], for compiled code.
///
/// # Safety
/// The GIL is held for `'py`, and `value` points to a valid value of this shape.
#[inline(never)]
pub unsafe extern "C" fn to_object<'py>(
    module: &'static Module,
    shape: &'static Shape,
    value: *const u8,
) -> Returned<'py> {
    // SAFETY: the GIL is held.
    let py = unsafe { Python::assume_attached() };
    // SAFETY: the value is valid.
    guard(py, || unsafe { to_python::read(py, module, shape, value) }.map(Some))
}

/// [`round_trip`], for compiled code.
pub extern "C" fn convert_object<'py>(
    module: &'static Module,
    shape: &'static Shape,
    object: Object<'_, 'py>,
) -> Returned<'py> {
    guard(object.py(), || round_trip(module, shape, &object).map(Some))
}

/// What a variable of this shape reads as, once it has been assigned `object`.
pub fn round_trip<'py>(
    module: &'static Module,
    shape: &'static Shape,
    object: &Bound<'py, PyAny>,
) -> PyResult<Owned<'py>> {
    let (object, mut temporary) = (coerce_number(shape, object)?, Temporary::new(shape));
    // SAFETY: the temporary has room for the value, which is valid while `object` is alive.
    unsafe {
        from_python::write(module, shape, &object, temporary.address())?;
        let result = to_python::read(object.py(), module, shape, temporary.address());
        release(shape, temporary.address());
        result
    }
}

/// Replaces the value of a variable or a field.
///
/// # Safety
/// `variable` points to a valid value of this shape, which owns its object or memoryview.
pub unsafe fn assign(
    module: &'static Module,
    shape: &'static Shape,
    object: &Bound<'_, PyAny>,
    variable: *mut u8,
) -> PyResult<()> {
    // A conversion that fails half-way must leave the old value whole.
    let (object, mut temporary) = (coerce_number(shape, object)?, Temporary::new(shape));
    let other = temporary.address();
    // SAFETY: both have room for the value. After the swap `other` holds the old one, whose
    // reference is released last because that can run any code.
    unsafe {
        from_python::write(module, shape, &object, other)?;
        std::ptr::swap_nonoverlapping(other, variable, shape.size() as usize);
        if matches!(shape, Shape::Object(_)) {
            std::mem::forget(object);
            ffi::Py_XDECREF(*other.cast::<RawObject>());
        }
        release(shape, other);
    }
    Ok(())
}

/// Releases what [`from_python::write`] has acquired, which is the buffer of a memoryview.
///
/// # Safety
/// The GIL is held, and `value` points to a valid value of this shape. If that is a memoryview, it
/// is aligned and owns a reference to its owner.
#[inline]
pub unsafe fn release(shape: &Shape, value: *mut u8) {
    if matches!(shape, Shape::View(_)) {
        // SAFETY: the first word of a memoryview is its owner, and null marks it as unassigned.
        unsafe {
            owner::release_attached(
                Python::assume_attached(),
                value.cast::<*const Owner>().replace(std::ptr::null()),
            )
        };
    }
}

/// A variable that is declared as Python's `int` or `float` takes any number, as exactly that type.
fn coerce_number<'py>(shape: &Shape, object: &Bound<'py, PyAny>) -> PyResult<Owned<'py>> {
    match shape {
        Shape::Object(class @ tables::Instance::Builtin(name))
            if type_checks::is_coercible_number(class, object) =>
        {
            let coerce = if name == "int" { api::PyNumber_Long } else { api::PyNumber_Float };
            or_raise(object.py(), coerce(object.as_borrowed()))
        }
        _ => Ok(object.clone()),
    }
}
