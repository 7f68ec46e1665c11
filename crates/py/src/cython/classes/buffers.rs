//! The buffer protocol of a class that defines `__getbuffer__`.

use std::ffi::c_int;
use std::ptr::null_mut;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use super::destruction::call_unraisable;
use super::{ClassInfo, Hooks};
use crate::cython::abi::{Object, api, c_function2, c_function3, guard, with_exception_saved};

pub fn install(info: &'static ClassInfo, class: &Bound<'_, PyType>) -> PyResult<()> {
    if info.all_hooks().all(|hooks| hooks.get_buffer.is_none()) {
        return Ok(());
    }
    let (get, release) = (c_function3(get_buffer), c_function2(release_buffer));
    #[cfg(Py_3_12)]
    // SAFETY: each function has the signature of the slot that its name stands for.
    unsafe {
        add_slot_wrapper(class, "__buffer__", get as _)?;
        add_slot_wrapper(class, "__release_buffer__", release as _)?;
    }
    // SAFETY: a `cdef class` is a heap type, so it has its own table of buffer slots.
    unsafe {
        let slots = (*class.as_type_ptr()).tp_as_buffer;
        ((*slots).bf_getbuffer, (*slots).bf_releasebuffer) = (Some(get), Some(release));
    }
    Ok(())
}

/// Gives a class the method that stands for a buffer slot, as Python does for a slot that a type has
/// from the start. From Python 3.12 on, a subclass inherits the slot only through that method.
///
/// # Safety
/// `function` has the signature of the slot for which `bytearray` has a method of this name.
#[cfg(Py_3_12)]
unsafe fn add_slot_wrapper(
    class: &Bound<'_, PyType>,
    name: &str,
    function: *mut std::ffi::c_void,
) -> PyResult<()> {
    unsafe extern "C" {
        fn PyDescr_NewWrapper(
            class: *mut ffi::PyTypeObject,
            slot: *mut ffi::wrapperbase,
            function: *mut std::ffi::c_void,
        ) -> *mut ffi::PyObject;
    }
    if class.getattr("__dict__")?.contains(name)? {
        return Ok(());
    }
    let model = class.py().get_type::<pyo3::types::PyByteArray>().getattr(name)?;
    // SAFETY: the model is a slot wrapper, whose description of its slot is static. The result is a
    // new reference or null.
    let wrapper = unsafe {
        let slot = (*model.as_ptr().cast::<ffi::PyWrapperDescrObject>()).d_base;
        Bound::from_owned_ptr_or_err(
            class.py(),
            PyDescr_NewWrapper(class.as_type_ptr(), slot, function),
        )?
    };
    class.setattr(name, wrapper)
}

/// The first hook of some kind that the object's class has or inherits.
fn find_hook(object: Object, pick: fn(&Hooks) -> &Option<Py<PyAny>>) -> Option<&'static Py<PyAny>> {
    let find = |info: &'static ClassInfo| {
        info.with_ancestors().find_map(|it| pick(it.hooks.get()?).as_ref())
    };
    ClassInfo::of_instance(&object).and_then(find).or_else(|| {
        // A Python class can also inherit the slots from a base that has no fields and is not its
        // first. The order is missing while the garbage collector destroys the class.
        // SAFETY: this field of a type is null or a tuple.
        let order = unsafe {
            Bound::from_borrowed_ptr_or_opt(object.py(), (*object.get_type_ptr()).tp_mro)?
        };
        order
            .cast::<PyTuple>()
            .ok()?
            .iter()
            .find_map(|base| find(ClassInfo::of_type(base.cast().ok()?)?))
    })
}

/// # Safety
/// `buffer` points to memory for a `Py_buffer`.
unsafe extern "C" fn get_buffer(
    object: Object,
    buffer: *mut ffi::Py_buffer,
    flags: c_int,
) -> c_int {
    let (py, none) = (object.py(), api::none(object.py()));
    // SAFETY: there is room for the struct. Compiled code takes `obj` to own a reference.
    unsafe {
        buffer.write(ffi::Py_buffer { obj: none.to_owned().into_ptr(), ..ffi::Py_buffer::new() })
    };
    let status = guard(py, || {
        let hook = find_hook(object, |hooks| &hooks.get_buffer);
        let hook = hook.ok_or_else(|| PyBufferError::new_err("the class has no __getbuffer__"))?;
        hook.bind(py).call1((object, buffer.expose_provenance(), flags)).map(|_| 0)
    });
    // SAFETY: `obj` is still null or an owned reference.
    unsafe {
        if status != 0 || (*buffer).obj == none.as_ptr() {
            ffi::Py_XDECREF((&raw mut (*buffer).obj).replace(null_mut()));
        }
    }
    status
}

/// # Safety
/// `buffer` is one that [`get_buffer`] has filled for this object.
unsafe extern "C" fn release_buffer(object: Object, buffer: *mut ffi::Py_buffer) {
    let py = object.py();
    if let Some(hook) = find_hook(object, |hooks| &hooks.release_buffer)
        && let Some(address) = with_exception_saved(py, || {
            api::new_unsigned_int(py, buffer.expose_provenance() as u64)
        })
    {
        call_unraisable(hook.bind(py), &[object, address.as_borrowed()]);
    }
}
