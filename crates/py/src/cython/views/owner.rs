//! The owner of a memoryview, which keeps its memory alive.
//!
//! An owner is a Python object with the layout of Cython's `memoryview`, so that a view can pass
//! between our code and Cython's, and either may have made it. The views of an owner have an atomic
//! count, and together hold one reference to it. So code without the GIL copies and slices them
//! freely. In place of an owner, a view that was never assigned has null, and one that is `None`
//! has that object.

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, Ordering};

use hotloop_driver::cython::tables::Shape;
use hotloop_driver::cython::types::view;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use pyo3::{ffi, intern};

use super::buffer::Buffer;
use super::format;
use crate::cython::abi::{Object, RawObject, Returned, api, guard};
use crate::cython::routines::gil::GilGuard;

/// The function that frees memory of the user's, if there is one.
pub type Free = Option<unsafe extern "C" fn(*mut c_void)>;

/// The fields that an owner has, whoever made it. They are the same in every version of Cython 3.
#[repr(C)]
pub struct Owner {
    header: ffi::PyObject,
    methods: &'static [Method; METHOD_COUNT],
    /// Only the methods of Cython's own objects read these.
    unused: [usize; 4],
    views: AtomicI32,
    /// Of ours, it has only the number of dimensions and what the elements are.
    buffer: ffi::Py_buffer,
    flags: c_int,
    holds_objects: c_int,
    /// Null, so that Cython goes by the buffer's format.
    element_type: *const c_void,
}

/// An owner that we have made.
#[repr(C)]
struct OwnOwner {
    shared: Owner,
    memory: Memory,
}

/// What an owner of ours keeps alive.
pub enum Memory {
    /// The memory is that of a Python object.
    Buffer(Buffer),
    /// It is that of a NumPy array, which need only be referred to.
    Array { array: RawObject, format: &'static CStr, is_readonly: bool },
    /// It is the user's, who has cast a pointer to a memoryview or may say how to free it.
    Foreign { memory: Foreign, format: Cow<'static, CStr> },
    /// It is that of another owner, whose buffer has another number of dimensions.
    Shared(*const Owner),
    /// It is our own.
    Allocated { _elements: Elements, format: Cow<'static, CStr> },
}

/// Memory of the user's.
pub struct Foreign {
    pub data: Cell<*mut u8>,
    pub free: Cell<Free>,
}

impl Foreign {
    pub fn new(data: *mut u8, free: Free) -> Self {
        Self { data: data.into(), free: free.into() }
    }

    /// Frees the memory, if there is a function for that, and forgets the function.
    pub fn release(&self) {
        if let Some(free) = self.free.take() {
            // SAFETY: the user named this function for this memory.
            unsafe { free(self.data.get().cast()) }
        }
    }
}

/// Memory of our own. If its elements are references, `objects` counts them.
pub struct Elements {
    pub words: Box<[u64]>,
    pub objects: usize,
}

type Method = for<'py> extern "C" fn(Object<'_, 'py>) -> Returned<'py>;

/// Cython's code calls only one method of a view's owner, which gives its base. Its position in the
/// virtual table depends on the version, so every entry is that one.
const METHOD_COUNT: usize = 16;
static METHODS: [Method; METHOD_COUNT] = [base_for_cython; METHOD_COUNT];

static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();

impl Drop for Memory {
    fn drop(&mut self) {
        match self {
            Self::Foreign { memory, .. } => memory.release(),
            // SAFETY: the reference is ours, and Python destroys an owner with the GIL held.
            Self::Array { array, .. } => unsafe { ffi::Py_DECREF(*array) },
            // SAFETY: it counts as a view of that owner.
            Self::Shared(owner) => unsafe { release(*owner) },
            _ => {}
        }
    }
}

impl Drop for Elements {
    fn drop(&mut self) {
        let _gil = (self.objects > 0).then(GilGuard::acquire);
        for word in self.words.iter().take(self.objects) {
            // SAFETY: the GIL is held, and each element is null or a reference of ours.
            unsafe { ffi::Py_XDECREF(*word as RawObject) };
        }
    }
}

impl Memory {
    /// Makes an owner for elements of this size in this many dimensions, and gives it its first view.
    #[inline]
    pub fn into_owner(
        self,
        py: Python<'_>,
        itemsize: isize,
        ndim: usize,
    ) -> PyResult<*const Owner> {
        let class = CLASS.get_or_try_init(py, || create_class(py))?.as_ptr();
        let (format, is_readonly) = match &self {
            Self::Buffer(buffer) => (buffer.given_format().unwrap_or(c"B"), buffer.readonly != 0),
            Self::Array { format, is_readonly, .. } => (*format, *is_readonly),
            Self::Foreign { format, .. } | Self::Allocated { format, .. } => (&**format, false),
            // SAFETY: it keeps that owner alive.
            Self::Shared(owner) => unsafe { elements(*owner) },
        };
        let (holds_objects, format) = (format == c"O", format.as_ptr().cast_mut());
        // SAFETY: the GIL is held. The memory has room for all the fields, and is an instance of
        // the class once they are written. The format does not move with `self`.
        unsafe {
            let owner = ffi::PyObject_Malloc(size_of::<OwnOwner>()).cast::<OwnOwner>();
            if owner.is_null() {
                return Err(PyMemoryError::new_err(()));
            }
            let shared = Owner {
                header: std::mem::zeroed(),
                methods: &METHODS,
                unused: [0; _],
                views: AtomicI32::new(1),
                buffer: ffi::Py_buffer {
                    itemsize,
                    ndim: ndim as c_int,
                    readonly: is_readonly.into(),
                    format,
                    ..ffi::Py_buffer::new()
                },
                flags: if is_readonly { ffi::PyBUF_RECORDS_RO } else { ffi::PyBUF_RECORDS },
                holds_objects: holds_objects.into(),
                element_type: null(),
            };
            owner.write(OwnOwner { shared, memory: self });
            Ok(ffi::PyObject_Init(owner.cast(), class.cast()).cast())
        }
    }
}

#[cold]
fn create_class(py: Python<'_>) -> PyResult<Py<PyType>> {
    let mut slots = [
        ffi::PyType_Slot { slot: ffi::Py_tp_dealloc, pfunc: dealloc as *mut c_void },
        ffi::PyType_Slot { slot: 0, pfunc: null_mut() },
    ];
    let mut spec = ffi::PyType_Spec {
        name: c"hotloop._memoryview".as_ptr(),
        basicsize: size_of::<OwnOwner>() as c_int,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION) as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the function suits its slot, the list ends in a zeroed entry, and the name is static.
    let class = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpec(&mut spec))? };
    Ok(class.cast_into()?.unbind())
}

/// `tp_dealloc`.
///
/// # Safety
/// The GIL is held, and the object is an owner of ours that has no references left.
unsafe extern "C" fn dealloc(object: RawObject) {
    // SAFETY: `into_owner` has made the object, which owns its memory and a reference to its class.
    unsafe {
        let class = ffi::Py_TYPE(object);
        (&raw mut (*object.cast::<OwnOwner>()).memory).drop_in_place();
        ffi::PyObject_Free(object.cast());
        ffi::Py_DECREF(class.cast());
    }
}

extern "C" fn base_for_cython<'py>(object: Object<'_, 'py>) -> Returned<'py> {
    let py = object.py();
    // SAFETY: only an owner has this method.
    let exporter = unsafe { exporter(py, object.as_ptr().cast()) };
    guard(py, || Ok(Some(exporter?.unwrap_or_else(|| api::none(py).to_owned()))))
}

/// What the owner keeps alive, if it is one of ours.
///
/// # Safety
/// The owner is alive, and stays so while the result is in use.
unsafe fn memory<'a>(py: Python<'_>, owner: *const Owner) -> Option<&'a Memory> {
    // SAFETY: every owner is an object, and only one of ours has that class.
    unsafe {
        let class = ffi::Py_TYPE(owner.cast_mut().cast());
        (CLASS.get(py)?.as_ptr() == class.cast()).then(|| &(*owner.cast::<OwnOwner>()).memory)
    }
}

/// The owner for a further view of `ndim` dimensions, if the memory is that of a Python object. Cython
/// transposes a view by the dimensions of its owner, so those must be the same.
///
/// # Safety
/// The owner is alive.
pub unsafe fn share(
    py: Python<'_>,
    owner: *const Owner,
    ndim: usize,
) -> PyResult<Option<*const Owner>> {
    // SAFETY: the owner is alive, and keeps alive any that it shares.
    unsafe {
        let owner = match memory(py, owner) {
            None | Some(Memory::Buffer(_) | Memory::Array { .. }) => owner,
            Some(Memory::Shared(first)) => *first,
            Some(Memory::Foreign { .. } | Memory::Allocated { .. }) => return Ok(None),
        };
        retain(owner);
        match &(*owner).buffer {
            buffer if buffer.ndim as usize == ndim => Ok(Some(owner)),
            buffer => Memory::Shared(owner).into_owner(py, buffer.itemsize, ndim).map(Some),
        }
    }
}

/// The memory, if it is the user's.
///
/// # Safety
/// The owner is alive, and stays so while the result is in use.
pub unsafe fn foreign<'a>(py: Python<'_>, owner: *const Owner) -> Option<&'a Foreign> {
    // SAFETY: the owner is alive.
    match unsafe { memory(py, owner) } {
        Some(Memory::Foreign { memory, .. }) => Some(memory),
        _ => None,
    }
}

/// The object whose memory it is, if there is one.
///
/// # Safety
/// The owner is alive.
pub unsafe fn exporter(py: Python<'_>, owner: *const Owner) -> PyResult<Option<Bound<'_, PyAny>>> {
    // SAFETY: the owner is alive, and a buffer holds a reference to its object if it has one.
    unsafe {
        match memory(py, owner) {
            Some(Memory::Buffer(buffer)) => Ok(Bound::from_borrowed_ptr_or_opt(py, buffer.obj)),
            Some(Memory::Array { array, .. }) => Ok(Some(Bound::from_borrowed_ptr(py, *array))),
            Some(Memory::Shared(other)) => exporter(py, *other),
            Some(_) => Ok(None),
            None => {
                let object = Bound::from_borrowed_ptr(py, owner.cast_mut().cast());
                object.getattr(intern!(py, "base")).map(Some)
            }
        }
    }
}

/// The format of the elements, and whether they may only be read.
///
/// # Safety
/// The owner is alive, and stays so while the result is in use.
pub unsafe fn elements<'a>(owner: *const Owner) -> (&'a CStr, bool) {
    // SAFETY: an owner's buffer never changes, and its format is null or a C string.
    unsafe {
        let ffi::Py_buffer { format, readonly, .. } = (*owner).buffer;
        (if format.is_null() { c"B" } else { CStr::from_ptr(format) }, readonly != 0)
    }
}

/// What a view that is `None` has in place of an owner.
pub fn none() -> *const Owner {
    // SAFETY: this only takes an address, so it needs no GIL.
    unsafe { ffi::Py_None() }.cast()
}

/// Whether a view's first word points to an owner.
pub fn is_present(owner: *const Owner) -> bool {
    !owner.is_null() && owner != none()
}

/// Counts a further view. It needs no GIL.
///
/// # Safety
/// `owner` is the first word of a valid memoryview.
pub unsafe extern "C" fn retain(owner: *const Owner) {
    // SAFETY: the owner is alive, and the GIL is held for the reference of its first view.
    unsafe {
        if is_present(owner) && (*owner).views.fetch_add(1, Ordering::Relaxed) == 0 {
            let _gil = GilGuard::acquire();
            ffi::Py_INCREF(owner.cast_mut().cast());
        }
    }
}

/// Counts one view fewer. It takes the GIL by itself if it needs that.
///
/// # Safety
/// `owner` is the first word of a valid memoryview, which the caller gives up.
pub unsafe extern "C" fn release(owner: *const Owner) {
    // SAFETY: the owner is alive, and its last view gives up their reference under the GIL.
    unsafe {
        if is_present(owner) && (*owner).views.fetch_sub(1, Ordering::AcqRel) == 1 {
            let _gil = GilGuard::acquire();
            ffi::Py_DECREF(owner.cast_mut().cast());
        }
    }
}

/// As [`release`], where the GIL is known to be held.
///
/// # Safety
/// As for [`release`].
#[inline]
pub unsafe fn release_attached(_py: Python<'_>, owner: *const Owner) {
    // SAFETY: the owner is alive, and its last view gives up their reference.
    unsafe {
        if is_present(owner) && (*owner).views.fetch_sub(1, Ordering::AcqRel) == 1 {
            ffi::Py_DECREF(owner.cast_mut().cast());
        }
    }
}

/// Gives an owner to a view of the user's memory.
///
/// # Safety
/// The GIL is held. `value` points to a memoryview of this shape that is complete but for its
/// owner. Once no view of that memory is left, any thread may call `free` with its address.
pub unsafe extern "C" fn wrap(shape: &Shape, value: *mut u8, free: Free) -> c_int {
    let Shape::View(view) = shape else { return -1 };
    // SAFETY: the GIL is held. The view has both words, and the first owns nothing yet.
    unsafe {
        let py = Python::assume_attached();
        let data = value.add(view::DATA as usize).cast::<*mut u8>().read();
        let memory = Memory::Foreign {
            memory: Foreign::new(data, free),
            format: format::of_element(&view.element),
        };
        guard(py, || {
            let owner = memory.into_owner(py, view.element.size() as isize, view.ndim.into())?;
            value.cast::<*const Owner>().write(owner);
            Ok(0)
        })
    }
}
