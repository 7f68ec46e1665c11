//! Copying between memoryviews: `.copy()` and `a[...] = b`.

use std::borrow::Cow;
use std::ffi::{CStr, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use hotloop_driver::cython::tables::Shape;
use hotloop_driver::cython::types::{Layout, view::Form};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;

use super::format;
use super::owner::{Elements, Memory};
use super::slice::Slice;
use crate::cython::abi::{RawObject, fail};
use crate::cython::routines::gil::GilGuard;
use crate::errors::from_panic;

/// As [`crate::cython::abi::guard`], but it takes the GIL only to set an exception.
fn guard_detached(action: impl FnOnce() -> PyResult<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|panic| Err(from_panic(&*panic))) {
        Ok(()) => 0,
        Err(error) => fail(GilGuard::acquire().py(), error),
    }
}

/// Makes `to` a view of new memory, in the layout of `shape`, with the elements of `from`.
///
/// # Safety
/// The GIL is held, and `shape` is that of a memoryview. `from` points to a valid one with the same elements and
/// dimensions, and `to` is aligned and has room for another.
pub unsafe extern "C" fn copy(shape: &Shape, from: *const u8, to: *mut u8) -> c_int {
    let Shape::View(view) = shape else { return -1 };
    // SAFETY: the GIL is held, the source is valid, and the copy has as many dimensions.
    guard_detached(|| unsafe {
        let from = Slice::read(from, view.ndim.into(), Form::Compact);
        let copy = duplicate(&from, &view.element, view.layout)?;
        let format = format::of_element(&view.element);
        copy.owned(Python::assume_attached(), &view.element, format)?.write(to, Form::Compact);
        Ok(())
    })
}

/// `to[...] = from`. It needs no GIL.
///
/// # Safety
/// `shape` is that of a memoryview, and `to` points to a valid one that may be written. `from`
/// points to a valid one with the same elements and `from_ndim` dimensions.
pub unsafe extern "C" fn assign(
    shape: &Shape,
    to: *const u8,
    from: *const u8,
    from_ndim: u32,
) -> c_int {
    let Shape::View(view) = shape else { return -1 };
    // SAFETY: both views are valid for these elements.
    guard_detached(|| unsafe {
        fill(
            &Slice::read(to, view.ndim.into(), Form::Compact),
            &Slice::read(from, from_ndim as usize, Form::Compact),
            &view.element,
        )
    })
}

/// New memory, and a view of it that has no owner yet.
pub struct Allocation {
    elements: Elements,
    slice: Slice,
}

impl Allocation {
    /// The view, which holds a reference to a new owner.
    pub fn owned(
        self,
        py: Python<'_>,
        element: &Shape,
        format: Cow<'static, CStr>,
    ) -> PyResult<Slice> {
        let memory = Memory::Allocated { _elements: self.elements, format };
        Ok(Slice {
            owner: memory.into_owner(py, element.size() as isize, self.slice.ndim)?,
            ..self.slice
        })
    }
}

/// A copy in new memory.
///
/// # Safety
/// `from` is valid for these elements.
pub unsafe fn duplicate(from: &Slice, element: &Shape, layout: Layout) -> PyResult<Allocation> {
    let to = zeros(from, element, layout)?;
    // SAFETY: the new memory has the same shape, and zeros are valid for any element.
    unsafe { transfer(&to.slice, from, element) };
    Ok(to)
}

/// New memory in the shape of `from`.
fn zeros(from: &Slice, element: &Shape, layout: Layout) -> PyResult<Allocation> {
    let (count, mut words) = (from.count() as usize, Vec::new());
    let length = count.saturating_mul(element.size() as usize).div_ceil(8);
    words
        .try_reserve_exact(length)
        .map_err(|_| PyMemoryError::new_err("unable to allocate array data."))?;
    words.resize(length, 0u64);
    let objects = if matches!(element, Shape::Object(_)) { count } else { 0 };
    let mut words = words.into_boxed_slice();
    let mut slice = Slice { owner: std::ptr::null(), data: words.as_mut_ptr().cast(), ..*from };
    slice.pack(layout, element.size() as isize);
    Ok(Allocation { elements: Elements { words, objects }, slice })
}

/// Copies `from`, broadcast to the shape of `to`, as if through a temporary.
///
/// # Safety
/// Both are valid for these elements, and `to` may be written.
pub unsafe fn fill(to: &Slice, from: &Slice, element: &Shape) -> PyResult<()> {
    let ndim = to.ndim.max(from.ndim);
    let (to, mut source) = (to.with_dimensions(ndim), from.with_dimensions(ndim));
    for axis in 0..ndim {
        match (to.shape[axis], source.shape[axis]) {
            (wanted, given) if wanted == given => {}
            (wanted, 1) => (source.shape[axis], source.strides[axis]) = (wanted, 0),
            (wanted, given) => {
                return Err(PyValueError::new_err(format!(
                    "got differing extents in dimension {axis} (got {wanted} and {given})"
                )));
            }
        }
    }
    let (written, read) = (to.extent(element), source.extent(element));
    // SAFETY: the two have one shape, and a source that overlaps `to` is copied elsewhere first.
    unsafe {
        if written.start < read.end && read.start < written.end {
            let temporary = duplicate(&source, element, Layout::C)?;
            transfer(&to, &temporary.slice, element);
        } else {
            transfer(&to, &source, element);
        }
    }
    Ok(())
}

/// Copies every element.
///
/// # Safety
/// Both are valid for these elements, have one shape and do not overlap, and `to` may be written.
unsafe fn transfer(to: &Slice, from: &Slice, element: &Shape) {
    let size = element.size() as usize;
    let both =
        |layout| to.has_layout(layout, size as isize) && from.has_layout(layout, size as isize);
    let first = (to.data, from.data);
    // SAFETY: each pair of addresses is that of two separate elements of `size` bytes. An element
    // that is an object is null or owns a reference.
    unsafe {
        match size {
            _ if to.count() == 0 => {}
            _ if matches!(element, Shape::Object(_)) => {
                let _gil = GilGuard::acquire();
                for_each_pair(to, from, 0, first, &|to, from| {
                    let object = from.cast::<RawObject>().read_unaligned();
                    ffi::Py_XINCREF(object);
                    let old = to.cast::<RawObject>().read_unaligned();
                    to.cast::<RawObject>().write_unaligned(object);
                    ffi::Py_XDECREF(old);
                });
            }
            _ if both(Layout::C) || both(Layout::Fortran) => {
                from.data.copy_to_nonoverlapping(to.data, to.count() as usize * size)
            }
            4 => for_each_pair(to, from, 0, first, &|to, from| from.copy_to_nonoverlapping(to, 4)),
            8 => for_each_pair(to, from, 0, first, &|to, from| from.copy_to_nonoverlapping(to, 8)),
            _ => {
                for_each_pair(to, from, 0, first, &|to, from| from.copy_to_nonoverlapping(to, size))
            }
        }
    }
}

/// Calls `act` with the addresses of corresponding elements, for all indices from `axis` on.
/// `first` is the pair for which those indices are zero.
fn for_each_pair(
    to: &Slice,
    from: &Slice,
    axis: usize,
    first: (*mut u8, *mut u8),
    act: &impl Fn(*mut u8, *mut u8),
) {
    if axis == to.ndim {
        return act(first.0, first.1);
    }
    let pairs = (0..to.shape[axis]).map(|at| {
        (
            first.0.wrapping_offset(at * to.strides[axis]),
            first.1.wrapping_offset(at * from.strides[axis]),
        )
    });
    match axis + 1 == to.ndim {
        true => pairs.for_each(|(target, source)| act(target, source)),
        false => pairs.for_each(|first| for_each_pair(to, from, axis + 1, first, act)),
    }
}
