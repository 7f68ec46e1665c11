//! Makes instances: allocates them, fills their fields, and calls `__cinit__` and `__init__`.

use std::ptr::{fn_addr_eq, null_mut};
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{Borrowed, ffi};
use smallvec::SmallVec;

use super::slots::{Cinit, SpecialMethods};
use super::{ClassInfo, Hooks, destruction, pickling};
use crate::cython::abi::{
    Arguments, Names, Object, Owned, RawObject, Returned, api, as_raw, c_function4, fail, guard,
    into_raw, own,
};
use crate::cython::cpp;

/// `tp_new`.
pub extern "C" fn new<'py, const LAYER: usize>(
    class: Borrowed<'_, 'py, PyType>,
    arguments: Option<Borrowed<'_, 'py, PyTuple>>,
    keywords: Option<Borrowed<'_, 'py, PyDict>>,
) -> Returned<'py> {
    let (py, class) = (class.py(), class.as_type_ptr());
    // SAFETY: the type is alive.
    let info = unsafe { ClassInfo::in_layer::<LAYER>(class) };
    let info = info.or_else(|| fail(py, PyTypeError::new_err("the class is not a cdef class")))?;
    // SAFETY: the class derives from the foreign base, whose `tp_new` may therefore allocate it.
    // Each call returns null or a new instance of the class, whose own fields are zeros.
    let object = unsafe {
        let object = match (*info.foreign_base()).tp_new {
            Some(new) if !info.has_plain_base() => new(class, as_raw(arguments), as_raw(keywords)),
            // That of `object` raises the error that names the abstract methods.
            Some(new) if ffi::PyType_HasFeature(class, ffi::Py_TPFLAGS_IS_ABSTRACT) != 0 => {
                new(class, PyTuple::empty(py).as_ptr(), null_mut())
            }
            _ => (*class).tp_alloc.unwrap_or(ffi::PyType_GenericAlloc)(class, 0),
        };
        let object = own(py, object)?;
        // A base's `__new__` may return an object of another class, which lacks our fields.
        if ffi::PyObject_TypeCheck(object.as_ptr(), class) == 0 {
            return Some(object);
        }
        fill_fields::<LAYER>(info, object)?
    };
    pickling::note_new_instance(&object);
    let arguments = arguments.map_or(&[][..], api::tuple_items);
    // SAFETY: the object is an instance of the class.
    unsafe { call_cinits(info, object.as_borrowed(), arguments, keywords) }.map(|()| object)
}

/// Points the object to the virtual table of `info`'s class. As in C++, an instance has the table
/// of each base while that base initialises it, so no method sees fields that are not ready.
///
/// # Safety
/// The object is an instance of that class or of a subclass.
#[inline(always)]
unsafe fn set_vtable(info: &ClassInfo, object: RawObject) {
    if let Some(offset) = info.definition.vtable_offset {
        // SAFETY: subclasses keep the field at this offset.
        unsafe { *object.byte_add(offset as usize).cast() = info.vtable.as_ptr() };
    }
}

/// Whether the object has the virtual table of a base, because that base's `__cinit__` is running.
pub fn has_base_vtable(object: &Bound<'_, PyAny>) -> bool {
    let Some(info) = ClassInfo::of_instance(object) else { return false };
    info.definition.vtable_offset.is_some_and(|offset| {
        // SAFETY: the object has the fields of its class.
        unsafe {
            *object.as_ptr().byte_add(offset as usize).cast::<*const usize>()
                != info.vtable.as_ptr()
        }
    })
}

/// Gives a new instance its virtual table, its `__dict__`, and `None` in its other object fields.
///
/// # Safety
/// The object is an instance of the class of `info`, whose fields are zeros.
#[inline(always)]
unsafe fn fill_fields<'py, const LAYER: usize>(
    info: &ClassInfo,
    object: Bound<'py, PyAny>,
) -> Option<Bound<'py, PyAny>> {
    let (py, start, mut outcome) = (object.py(), object.as_ptr(), Some(()));
    // SAFETY: the offsets are those of the class's fields, which own nothing yet.
    unsafe {
        set_vtable(info, start);
        for &offset in &info.object_fields {
            let value = match offset as isize == (*object.get_type_ptr()).tp_dictoffset {
                true => own(py, ffi::PyDict_New()),
                false => Some(api::none(py).to_owned()),
            };
            // The other fields are filled even after a failure, since `__dealloc__` will read them.
            outcome = outcome.filter(|()| value.is_some());
            *start.byte_add(offset).cast::<RawObject>() = into_raw(value);
        }
        if !info.cpp_fields.is_empty() && cpp::construct_all(&info.cpp_fields, &object).is_none() {
            destruction::abandon::<LAYER>(object.into_ptr(), info);
            return None;
        }
    }
    outcome.map(|()| object)
}

/// Calls each `__cinit__`, starting with that of the most distant base.
///
/// # Safety
/// As for [`set_vtable`].
unsafe fn call_cinits<'py>(
    info: &ClassInfo,
    object: Object<'_, 'py>,
    arguments: &[Object<'_, 'py>],
    keywords: Option<Borrowed<PyDict>>,
) -> Option<()> {
    // SAFETY: an instance of a class is one of its base too.
    unsafe {
        if let Some(base) = info.base {
            call_cinits(base, object, arguments, keywords)?;
        }
        set_vtable(info, object.as_ptr());
    }
    let Some(Hooks { cinit: Some(cinit), cinit_takes_arguments, .. }) = info.hooks.get() else {
        return Some(());
    };
    let (arguments, keywords) =
        if *cinit_takes_arguments { (arguments, keywords) } else { (&[][..], None) };
    let mut all = SmallVec::<[Object; 8]>::from_slice(&[object]);
    all.extend(arguments.iter().copied());
    // SAFETY: the objects are alive, and the result is a new reference or null.
    let result = unsafe {
        own(
            object.py(),
            ffi::PyObject_VectorcallDict(
                cinit.as_ptr(),
                all.as_ptr().cast(),
                all.len(),
                as_raw(keywords),
            ),
        )
    };
    result.map(drop)
}

/// `tp_vectorcall`: a call of the class itself, which does the work of `__new__` and `__init__`
/// without a tuple of the arguments. A subclass never inherits it.
///
/// # Safety
/// The class is a `cdef class` whose foreign base is `object`. `values`, `count` and `names` are as
/// [`Arguments::from_raw`] needs them.
pub unsafe extern "C" fn construct<'a, 'py>(
    class: Borrowed<'a, 'py, PyType>,
    values: *const Object<'a, 'py>,
    count: usize,
    names: Names<'a, 'py>,
) -> Returned<'py> {
    // SAFETY: the class and the arguments are as these need them.
    unsafe {
        let (info, object) = blank_instance(class)?;
        if let Some(methods) = info.special_methods.get().filter(|it| it.has_initialisers()) {
            let arguments = Arguments::from_raw(class.py(), values, count, names);
            initialise(info, methods, object.as_borrowed(), arguments)?;
        }
        Some(object)
    }
}

/// `class.__new__(class)`. `None` if that must go through `tp_new`, as it need not for a class
/// which [`construct`] can make.
#[inline(always)]
pub fn allocate<'py>(class: Borrowed<'_, 'py, PyType>) -> Option<Returned<'py>> {
    // SAFETY: the type is alive.
    let call = unsafe { (*class.as_type_ptr()).tp_vectorcall };
    // SAFETY: only a class that suits `construct` has it, and the object is its instance.
    call.filter(|it| fn_addr_eq(*it, c_function4(construct))).map(|_| unsafe {
        let (info, object) = blank_instance(class)?;
        pickling::note_new_instance(&object);
        for Cinit { class: owner, method, .. } in &info.special_methods.get()?.cinits {
            set_vtable(owner, object.as_ptr());
            method.call([object.as_borrowed()])?;
        }
        set_vtable(info, object.as_ptr());
        Some(object)
    })
}

/// A new instance with its fields filled, for which no method has run.
///
/// # Safety
/// The class is a `cdef class` whose foreign base is `object`.
#[inline(always)]
unsafe fn blank_instance<'py>(
    class: Borrowed<'_, 'py, PyType>,
) -> Option<(&'static ClassInfo, Owned<'py>)> {
    let (py, class) = (class.py(), class.as_ptr().cast::<ffi::PyTypeObject>());
    // SAFETY: the class has its own `ClassInfo`. Its free instance is memory of the right size that
    // nothing else uses, and there is one only if the GIL orders all accesses to it.
    unsafe {
        let info = &*(*class).tp_methods.cast::<ClassInfo>();
        let mut memory = info.free_instance.load(Relaxed);
        if memory.is_null() {
            memory = ffi::PyType_GenericAlloc(class, 0);
        } else {
            info.free_instance.store(null_mut(), Relaxed);
            memory.cast::<u8>().write_bytes(0, (*class).tp_basicsize as usize);
            ffi::PyObject_Init(memory, class);
        }
        let object = own(py, memory)?;
        Some((info, fill_fields::<0>(info, object)?))
    }
}

/// Calls each `__cinit__` and then `__init__`.
///
/// # Safety
/// The object is an instance of the class of `info`, whose methods these are.
#[inline(always)]
unsafe fn initialise<'py>(
    info: &ClassInfo,
    methods: &SpecialMethods,
    object: Object<'_, 'py>,
    given: Arguments<'_, 'py>,
) -> Option<()> {
    let py = given.py;
    for Cinit { class, method, takes_arguments } in &methods.cinits {
        // SAFETY: `class` is the object's class or one of its bases.
        unsafe { set_vtable(class, object.as_ptr()) };
        if *takes_arguments { method.call_on(object, given) } else { method.call([object]) }?;
    }
    // SAFETY: it is the object's class.
    unsafe { set_vtable(info, object.as_ptr()) };
    let Some(init) = methods.init() else { return Some(()) };
    let result = init.call_on(object, given)?;
    if result.is_none() {
        return Some(());
    }
    guard(py, || {
        Err(PyTypeError::new_err(format!(
            "__init__() should return None, not '{}'",
            api::type_name(&result)
        )))
    })
}
