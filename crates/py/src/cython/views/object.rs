//! The Python object that a typed memoryview becomes.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use hotloop_driver::cython::tables::{Shape, View};
use hotloop_driver::cython::types::{Layout, view::MAX_DIMENSIONS};
use pyo3::exceptions::{PyAttributeError, PyBufferError, PyIndexError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PySlice, PyTuple};

use super::buffer::Buffer;
use super::owner::Foreign;
use super::owner::{self, Owner};
use super::slice::Slice;
use super::{copy, format};
use crate::cython::convert::{Temporary, from_python, to_python};
use crate::cython::module::Module;

#[pyclass(frozen, sequence, weakref, module = "hotloop", name = "_memoryviewslice")]
pub struct ViewObject {
    module: &'static Module,
    element: &'static Shape,
    /// It is valid for `element`, and holds a reference to its owner.
    slice: UnsafeCell<Slice>,
    is_const: bool,
}

// SAFETY: its owner may be shared. The slice changes only when the user gives an array another
// pointer, which is as much their risk as any use of a pointer.
unsafe impl Send for ViewObject {}
// SAFETY: as above.
unsafe impl Sync for ViewObject {}

impl Drop for ViewObject {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { owner::release(self.slice().owner) };
    }
}

/// The object for a memoryview of compiled code, which keeps its own reference.
///
/// # Safety
/// `value` points to a valid memoryview of this type.
pub unsafe fn create<'py>(
    py: Python<'py>,
    module: &'static Module,
    view: &'static View,
    value: *const u8,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the view is valid, and its first word is its owner.
    let (owner, slice) =
        unsafe { (*value.cast::<*const Owner>(), Slice::read(value, view.ndim.into(), view.form)) };
    if owner.is_null() {
        return Err(PyAttributeError::new_err("Memoryview is not initialized"));
    }
    if !owner::is_present(owner) {
        return Ok(py.None().into_bound(py));
    }
    // SAFETY: the owner of a valid view is alive.
    unsafe { owner::retain(owner) };
    let object =
        ViewObject { module, element: &view.element, slice: slice.into(), is_const: view.is_const };
    Ok(Bound::new(py, object)?.into_any())
}

impl ViewObject {
    /// # Safety
    /// The slice is valid for these elements, and the caller gives up a reference to its owner.
    pub unsafe fn owning(module: &'static Module, element: &'static Shape, slice: Slice) -> Self {
        Self { module, element, slice: slice.into(), is_const: false }
    }

    fn slice(&self) -> &Slice {
        // SAFETY: only `_set_data` writes it, and runs no other code meanwhile.
        unsafe { &*self.slice.get() }
    }

    /// Another view, of some or all of this one's elements.
    fn part(&self, slice: Slice) -> Self {
        // SAFETY: this object holds a reference to the same owner.
        unsafe { owner::retain(slice.owner) };
        Self { slice: slice.into(), ..*self }
    }

    fn copied(&self, py: Python<'_>, layout: Layout) -> PyResult<Self> {
        // SAFETY: the slice is valid for its elements.
        let copy = unsafe { copy::duplicate(self.slice(), self.element, layout)? };
        let slice = copy.owned(py, self.element, self.format().to_owned().into())?;
        Ok(Self { slice: slice.into(), is_const: false, ..*self })
    }

    /// A new reference to the owner, if the memory is a Python object's.
    pub fn share_buffer(&self, py: Python<'_>) -> PyResult<Option<*const Owner>> {
        // SAFETY: this object holds a reference to its owner.
        unsafe { owner::share(py, self.slice().owner, self.slice().ndim) }
    }

    fn foreign(&self, py: Python<'_>) -> PyResult<&Foreign> {
        // SAFETY: this object holds a reference to its owner.
        let foreign = unsafe { owner::foreign(py, self.slice().owner) };
        foreign.ok_or_else(|| {
            PyTypeError::new_err("only a cython.array of C data can have the user's memory")
        })
    }

    fn is_readonly(&self) -> bool {
        // SAFETY: this object holds a reference to its owner.
        self.is_const && unsafe { owner::elements(self.slice().owner) }.1
    }

    fn format(&self) -> &CStr {
        // SAFETY: this object holds a reference to its owner.
        unsafe { owner::elements(self.slice().owner) }.0
    }

    /// What an index selects. It has no dimensions if that is one element.
    fn select(&self, index: &Bound<'_, PyAny>) -> PyResult<Slice> {
        let indices =
            index.cast::<PyTuple>().map_or(std::slice::from_ref(index), |all| all.as_slice());
        let is_ellipsis = |index: &Bound<'_, PyAny>| index.is_instance_of::<PyEllipsis>();
        let used = indices.iter().filter(|index| !index.is_none() && !is_ellipsis(index)).count();
        let whole = self.slice();
        let mut skipped = whole
            .ndim
            .checked_sub(used)
            .ok_or_else(|| PyIndexError::new_err("too many indices"))?;
        let (mut axes, mut data, mut axis) = (Vec::new(), whole.data, 0);
        for index in
            indices.iter().chain([&*index.py().Ellipsis().into_bound(index.py()).as_borrowed()])
        {
            if index.is_none() {
                axes.push((1, 0));
            } else if is_ellipsis(index) {
                axes.extend(
                    (axis..axis + skipped).map(|axis| (whole.shape[axis], whole.strides[axis])),
                );
                axis += std::mem::take(&mut skipped);
            } else {
                let (length, stride) = (whole.shape[axis], whole.strides[axis]);
                let start = if let Ok(range) = index.cast::<PySlice>() {
                    let range = range.indices(length)?;
                    axes.push((range.slicelength as isize, stride.wrapping_mul(range.step)));
                    range.start
                } else {
                    let wrong = |_| {
                        PyTypeError::new_err(format!(
                            "Cannot index with type '{}'",
                            index.get_type()
                        ))
                    };
                    let position: isize = index.extract().map_err(wrong)?;
                    Some(if position < 0 { position + length } else { position })
                        .filter(|position| (0..length).contains(position))
                        .ok_or_else(|| {
                            PyIndexError::new_err(format!(
                                "Out of bounds on buffer access (axis {axis})"
                            ))
                        })?
                };
                (data, axis) = (data.wrapping_offset(start * stride), axis + 1);
            }
        }
        if axes.len() > MAX_DIMENSIONS {
            return Err(PyValueError::new_err("a memoryview has at most 8 dimensions"));
        }
        let mut part = Slice { data, ndim: axes.len(), ..*whole };
        axes.into_iter()
            .enumerate()
            .for_each(|(axis, extent)| (part.shape[axis], part.strides[axis]) = extent);
        Ok(part)
    }
}

#[pymethods]
impl ViewObject {
    /// # Safety
    /// `buffer` points to memory for a `Py_buffer`.
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        buffer: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let (view, wants) = (this.get(), |flag| flags & flag == flag);
        let (is_readonly, format) = (view.is_readonly(), view.format());
        if wants(ffi::PyBUF_WRITABLE) && is_readonly {
            return Err(PyValueError::new_err(
                "Cannot create writable memory view from read-only memoryview",
            ));
        }
        if !wants(ffi::PyBUF_STRIDES) && !view.is_c_contig() {
            return Err(PyBufferError::new_err("the memoryview is not contiguous"));
        }
        let if_wanted = |flag, values: &[isize]| {
            if wants(flag) { values.as_ptr().cast_mut() } else { null_mut() }
        };
        let filled = ffi::Py_buffer {
            buf: view.slice().data.cast(),
            len: view.nbytes(),
            itemsize: view.itemsize(),
            readonly: is_readonly.into(),
            ndim: view.slice().ndim as c_int,
            format: if wants(ffi::PyBUF_FORMAT) { format.as_ptr().cast_mut() } else { null_mut() },
            shape: if_wanted(ffi::PyBUF_ND, &view.slice().shape),
            strides: if_wanted(ffi::PyBUF_STRIDES, &view.slice().strides),
            obj: this.clone().into_ptr(),
            ..ffi::Py_buffer::new()
        };
        // SAFETY: there is room for the struct, which keeps alive the object that it points into.
        unsafe { buffer.write(filled) };
        Ok(())
    }

    fn __len__(&self) -> usize {
        self.slice().shape[0] as usize
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match self.select(index)? {
            // SAFETY: `select` has checked the index, so this is the address of an element.
            Slice { ndim: 0, data, .. } => unsafe {
                to_python::read(index.py(), self.module, self.element, data)
            },
            part => Ok(Bound::new(index.py(), self.part(part))?.into_any()),
        }
    }

    fn __setitem__(&self, index: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        if self.is_readonly() {
            return Err(PyTypeError::new_err("Cannot assign to read-only memoryview"));
        }
        let part = self.select(index)?;
        let array = Buffer::inspect(value)
            .filter(|buffer| part.ndim > 0 && (1..=MAX_DIMENSIONS as c_int).contains(&buffer.ndim));
        let mut scalar = Temporary::new(self.element);
        // SAFETY: `select` has checked the index. The source is a buffer whose format matches our
        // elements, or one such element in the temporary.
        unsafe {
            let source = match &array {
                Some(array) if format::matches(array.format(), array.itemsize, self.element) => {
                    array.slice()
                }
                Some(array) => {
                    return Err(PyValueError::new_err(format::mismatch(
                        array.format(),
                        array.itemsize,
                        self.element,
                    )));
                }
                None => {
                    from_python::write(self.module, self.element, value, scalar.address())?;
                    Slice { data: scalar.address(), ..Slice::EMPTY }
                }
            };
            copy::fill(&part, &source, self.element)
        }
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let base = match this.get().base(this.py())? {
            own if own.is_instance_of::<Self>() => "array".into(),
            exporter => exporter.get_type().name()?.to_string(),
        };
        Ok(format!("<MemoryView of '{base}' at {:p}>", this.as_ptr()))
    }

    /// The object whose buffer it views.
    #[getter]
    fn base<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: this object holds a reference to its owner.
        match unsafe { owner::exporter(py, self.slice().owner)? } {
            Some(exporter) => match exporter.cast_into::<Self>() {
                Ok(inner) => inner.get().base(py),
                Err(other) => Ok(other.into_inner()),
            },
            None => Ok(Bound::new(py, self.part(*self.slice()))?.into_any()),
        }
    }

    /// The address of its `callback_free_data`, for `view.pxd`.
    fn _place_of_free(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.foreign(py)?.free.as_ptr().expose_provenance())
    }

    /// Assigns its `data`, for `view.pxd`.
    fn _set_data(&self, py: Python<'_>, address: usize) -> PyResult<()> {
        let data = std::ptr::with_exposed_provenance_mut(address);
        self.foreign(py)?.data.set(data);
        // SAFETY: the user vouches for the memory, and for that no other thread uses the array.
        unsafe { (*self.slice.get()).data = data };
        Ok(())
    }

    /// Leaves a new array without memory, for `view.pxd`.
    fn _free_data(&self, py: Python<'_>) -> PyResult<()> {
        self.foreign(py)?.release();
        self._set_data(py, 0)
    }

    /// What a `cython.view.array` calls its memoryview.
    #[getter]
    fn memview(&self) -> Self {
        self.part(*self.slice())
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.slice().shape[..self.slice().ndim])
    }

    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.slice().strides[..self.slice().ndim])
    }

    #[getter]
    fn suboffsets<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, vec![-1; self.slice().ndim])
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.slice().ndim
    }

    #[getter]
    fn itemsize(&self) -> isize {
        self.element.size() as isize
    }

    #[getter]
    fn size(&self) -> isize {
        self.slice().count()
    }

    #[getter]
    fn nbytes(&self) -> isize {
        self.size() * self.itemsize()
    }

    #[getter(T)]
    fn transposed(&self) -> Self {
        let mut slice = *self.slice();
        slice.shape[..slice.ndim].reverse();
        slice.strides[..slice.ndim].reverse();
        self.part(slice)
    }

    fn is_c_contig(&self) -> bool {
        self.slice().has_layout(Layout::C, self.itemsize())
    }

    fn is_f_contig(&self) -> bool {
        self.slice().has_layout(Layout::Fortran, self.itemsize())
    }

    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        self.copied(py, Layout::C)
    }

    fn copy_fortran(&self, py: Python<'_>) -> PyResult<Self> {
        self.copied(py, Layout::Fortran)
    }
}
