//! Destroys instances, and shows their references to the garbage collector.
//!
//! An object here is *dead* if it is an instance of a `cdef class` or of a subclass, its reference
//! count is zero, and it has not been freed. Such an object must not be given to PyO3.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{Borrowed, ffi};

use super::ClassInfo;
use crate::cpython_internals::HAS_GIL;
use crate::cpython_internals::objects::set_reference_count;
use crate::cython::abi::{Arguments, Object, RawObject, api, with_exception_saved};
use crate::cython::calls::methods::Method;
use crate::cython::cpp;
use crate::cython::views::owner;
use hotloop_rt::system::stack_bounds;

/// How many deallocations may be nested before further ones are put off.
const MAX_DEPTH: usize = 50;
/// The same while this much of the stack is free.
const MAX_DEPTH_WITH_ROOM: usize = 4096;
const RESERVE_BYTES: usize = 256 << 10;
/// How many calls of [`run_hooks`] are under way, in all threads. The GIL orders the accesses.
static RUNNING_HOOKS: AtomicUsize = AtomicUsize::new(0);

/// Notes whether a class that can no longer change needs nothing of [`destroy`].
pub fn note_if_trivial(info: &'static ClassInfo, class: &Bound<'_, PyType>) {
    let class = class.as_type_ptr();
    // SAFETY: the type is alive.
    let is_plain = unsafe {
        (*class).tp_finalize.is_none()
            && (*class).tp_weaklistoffset == 0
            && ffi::PyType_IS_GC(class) == 0
    };
    let is_trivial = is_plain
        && info.has_plain_base()
        && info.cpp_fields.is_empty()
        && (info.object_fields.is_empty() && info.view_fields.is_empty())
        && info.with_bases().all(|it| it.hooks.get().is_some());
    // Without a GIL, threads would race for the free instance.
    info.has_trivial_destructor.store(is_trivial && HAS_GIL, Relaxed);
}

/// `tp_dealloc`.
///
/// # Safety
/// The GIL is held, and the object is dead.
pub unsafe extern "C" fn dealloc<const LAYER: usize>(object: RawObject) {
    // SAFETY: a dead object still owns a reference to its type. If its destructor is trivial, its
    // memory came from `PyObject_Malloc` and it owns nothing else.
    unsafe {
        let class = ffi::Py_TYPE(object);
        let Some(info) = ClassInfo::in_layer::<LAYER>(class) else { return };
        let is_exact = (*class).tp_methods.cast_const().cast() == std::ptr::from_ref(info);
        if !is_exact || !info.has_trivial_destructor.load(Relaxed) {
            return destroy::<LAYER>(object, info, is_exact);
        }
        if let Some(hooks @ [_, ..]) = info.special_methods.get().map(|it| &it.deallocs[..]) {
            if RUNNING_HOOKS.load(Relaxed) >= MAX_DEPTH {
                return destroy::<LAYER>(object, info, is_exact);
            } else if !run_hooks(object, hooks) {
                return;
            }
        }
        match info.free_instance.load(Relaxed).is_null() {
            true => info.free_instance.store(object, Relaxed),
            false => ffi::PyObject_Free(object.cast()),
        }
        ffi::Py_DECREF(class.cast());
    }
}

/// Runs the `__dealloc__` methods of a trivial destructor, and says whether the object is still dead.
///
/// # Safety
/// The GIL is held, and the object is dead.
#[inline(always)]
unsafe fn run_hooks(object: RawObject, hooks: &[Method]) -> bool {
    // SAFETY: as in `run_hooks_and_free`.
    unsafe {
        let py = Python::assume_attached();
        let receiver = Borrowed::from_ptr(py, object);
        set_reference_count(object, 1);
        RUNNING_HOOKS.store(RUNNING_HOOKS.load(Relaxed) + 1, Relaxed);
        if PyErr::occurred(py) {
            with_exception_saved(py, || call_each(hooks, receiver))
        } else {
            call_each(hooks, receiver)
        }
        RUNNING_HOOKS.store(RUNNING_HOOKS.load(Relaxed) - 1, Relaxed);
        let is_dead = ffi::Py_REFCNT(object) == 1;
        if is_dead {
            set_reference_count(object, 0);
        }
        is_dead
    }
}

#[inline(always)]
fn call_each(hooks: &[Method], receiver: Object) {
    for hook in hooks {
        if hook.call([receiver]).is_none() {
            api::write_unraisable(receiver.py(), Some(hook.function(receiver.py())));
        }
    }
}

/// Runs `__del__`, clears weak references, runs `__dealloc__` and frees the object. `is_exact`
/// says that its class is not a subclass in Python, which would have run `__del__` already.
///
/// # Safety
/// The GIL is held, the object is dead, and `info` is that of its class.
#[inline(never)]
unsafe fn destroy<const LAYER: usize>(object: RawObject, info: &'static ClassInfo, is_exact: bool) {
    // SAFETY: these are the steps that CPython prescribes for a `tp_dealloc`, in its order. The
    // first stops if `__del__` has resurrected the object.
    unsafe {
        let class = ffi::Py_TYPE(object);
        if is_exact
            && (*class).tp_finalize.is_some()
            && ffi::PyObject_CallFinalizerFromDealloc(object) != 0
        {
            return;
        }
        if ffi::PyType_IS_GC(class) != 0 {
            ffi::PyObject_GC_UnTrack(object.cast());
        }
        if (*class).tp_weaklistoffset > 0 {
            ffi::PyObject_ClearWeakRefs(object);
        }
        match dealloc_hooks(info).next() {
            Some(_) => with_trashcan(object, run_hooks_and_free::<LAYER>),
            None => free::<LAYER>(object, info),
        }
    }
}

pub fn dealloc_hooks(info: &'static ClassInfo) -> impl Iterator<Item = &'static Py<PyAny>> {
    info.all_hooks().filter_map(|hooks| hooks.dealloc.as_ref())
}

/// Calls a hook where an exception can neither be raised nor replace the one that is set.
pub fn call_unraisable<'py>(hook: &Bound<'py, PyAny>, arguments: &[Object<'_, 'py>]) {
    with_exception_saved(hook.py(), || {
        if Arguments::new(hook.py(), arguments).call(hook).is_none() {
            api::write_unraisable(hook.py(), Some(hook.as_borrowed()));
        }
    })
}

/// # Safety
/// The GIL is held, and the object is dead. Neither the collector nor a weak reference knows it.
unsafe fn run_hooks_and_free<const LAYER: usize>(object: RawObject) {
    // SAFETY: no other thread can reach the object. With a count of one it is alive for the hooks,
    // and a reference that they take and drop frees nothing.
    unsafe {
        let (py, Some(info)) =
            (Python::assume_attached(), ClassInfo::in_layer::<LAYER>(ffi::Py_TYPE(object)))
        else {
            return;
        };
        set_reference_count(object, 1);
        for class in info.with_bases() {
            if let Some(hook) = class.hooks.get().and_then(|hooks| hooks.dealloc.as_ref()) {
                call_unraisable(hook.bind(py), &[Borrowed::from_ptr(py, object)]);
            }
            // As in Cython, a class's objects go before the `__dealloc__` of its base runs.
            if let Some(base) = class.base.filter(|base| dealloc_hooks(base).next().is_some()) {
                set_to_none(py, object, &class.object_fields[base.object_fields.len()..]);
            }
        }
        // If a hook has stored `self` somewhere, the object is never freed.
        if ffi::Py_REFCNT(object) == 1 {
            set_reference_count(object, 0);
            free::<LAYER>(object, info);
        }
    }
}

/// Releases the fields, and then the object's memory.
///
/// # Safety
/// As for [`run_hooks_and_free`], and `info` is that of the object's class.
unsafe fn free<const LAYER: usize>(object: RawObject, info: &'static ClassInfo) {
    // SAFETY: the C++ fields are constructed, and nothing uses them afterwards.
    unsafe {
        cpp::destroy_all(&info.cpp_fields, object.cast());
        free_without_cpp_fields::<LAYER>(object, info);
    }
}

/// Frees a new instance whose C++ fields could not be constructed. No hook runs, as it would meet
/// those fields.
///
/// # Safety
/// The GIL is held, and this takes over a reference to the object. `info` is that of its class,
/// and its other fields are filled.
#[cold]
pub unsafe fn abandon<const LAYER: usize>(object: RawObject, info: &ClassInfo) {
    // SAFETY: with the only reference, and untracked, the object is out of all other reach. If a
    // base's `__new__` has stored it somewhere, it is never freed.
    unsafe {
        if ffi::PyObject_GC_IsTracked(object) != 0 {
            ffi::PyObject_GC_UnTrack(object.cast());
        }
        if ffi::Py_REFCNT(object) == 1 {
            set_reference_count(object, 0);
            with_exception_saved(Python::assume_attached(), || {
                free_without_cpp_fields::<LAYER>(object, info)
            });
        }
    }
}

/// # Safety
/// As for [`free`], and no C++ field is constructed.
#[inline(always)]
unsafe fn free_without_cpp_fields<const LAYER: usize>(object: RawObject, info: &ClassInfo) {
    // SAFETY: the fields own their references, and the object owns one to its type.
    unsafe {
        for &offset in &info.object_fields {
            release_field(object.byte_add(offset).cast::<RawObject>().replace(null_mut()));
        }
        info.view_fields.iter().for_each(|offset| owner::release(*object.byte_add(*offset).cast()));
        if !info.has_plain_base() {
            return with_trashcan(object, free_through_base::<LAYER>);
        }
        let class = ffi::Py_TYPE(object);
        (*class).tp_free.into_iter().for_each(|free| free(object.cast()));
        if is_counted(class) {
            ffi::Py_DECREF(class.cast());
        }
    }
}

/// The end of [`free`] for a class whose foreign base has a destructor, as `list` does.
///
/// # Safety
/// As for [`run_hooks_and_free`], and the fields of the `cdef class` have been released.
unsafe fn free_through_base<const LAYER: usize>(object: RawObject) {
    // SAFETY: the object is an instance of the base, whose destructor expects it to be tracked.
    unsafe {
        let class = ffi::Py_TYPE(object);
        let Some(base) = ClassInfo::in_layer::<LAYER>(class).map(ClassInfo::foreign_base) else {
            return;
        };
        if ffi::PyType_IS_GC(base) != 0 {
            ffi::PyObject_GC_Track(object.cast());
        }
        (*base).tp_dealloc.into_iter().for_each(|dealloc| dealloc(object));
        // The destructor of a heap type, as a lower layer's is, releases the class by itself.
        if is_counted(class) && !is_counted(base) && LAYER == 0 {
            ffi::Py_DECREF(class.cast());
        }
    }
}

/// Whether each instance of a type owns a reference to it. A subclass that Cython built is static.
///
/// # Safety
/// The type is alive.
unsafe fn is_counted(class: *mut ffi::PyTypeObject) -> bool {
    // SAFETY: the type is alive.
    unsafe { ffi::PyType_HasFeature(class, ffi::Py_TPFLAGS_HEAPTYPE) != 0 }
}

type Release = unsafe fn(RawObject);

/// Calls `release(object)`, now or a little later. As with CPython's trashcan, an object that lies
/// deep in a chain of deallocations waits for the outermost one, so that a long linked list does
/// not overflow the stack.
///
/// # Safety
/// The GIL is held, and that call is safe now and stays so until it is made.
#[inline]
unsafe fn with_trashcan(object: RawObject, release: Release) {
    thread_local! {
        static DEPTH: Cell<usize> = const { Cell::new(0) };
        static WAITING: RefCell<Vec<(RawObject, Release)>> = const { RefCell::new(Vec::new()) };
    }
    let depth = DEPTH.get();
    // Until the stack runs short, the order is Cython's.
    if depth >= MAX_DEPTH
        && (depth >= MAX_DEPTH_WITH_ROOM || !stack_bounds::has_room(RESERVE_BYTES))
        && WAITING.try_with(|waiting| waiting.borrow_mut().push((object, release))).is_ok()
    {
        return;
    }
    DEPTH.set(depth + 1);
    // SAFETY: the caller answers for this call.
    unsafe { release(object) };
    while depth == 0
        && let Ok(Some((next, release))) = WAITING.try_with(|waiting| waiting.borrow_mut().pop())
    {
        // SAFETY: the caller that put this call off answers for it.
        unsafe { release(next) };
    }
    DEPTH.set(depth);
}

/// `tp_traverse`.
///
/// # Safety
/// The garbage collector calls it, for an object whose type has it.
pub unsafe extern "C" fn traverse<const LAYER: usize>(
    object: RawObject,
    visit: ffi::visitproc,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the object has the fields of its class and of its foreign base, and each object field
    // is null or alive.
    unsafe {
        let class = ffi::Py_TYPE(object);
        let Some(info) = ClassInfo::in_layer::<LAYER>(class) else { return 0 };
        let (base, traverse_base) = (info.foreign_base(), (*info.foreign_base()).tp_traverse);
        // The object's one reference to its type must be visited once, and a heap type does so.
        let base_visits_type = traverse_base.is_some() && (is_counted(base) || LAYER > 0);
        let own_type = (is_counted(class) && !base_visits_type).then_some(class.cast());
        let fields =
            info.object_fields.iter().map(|offset| *object.byte_add(*offset).cast::<RawObject>());
        let mut held = fields.chain(own_type).filter(|it| !it.is_null());
        let stopped =
            held.find_map(|held| Some(visit(held, argument)).filter(|status| *status != 0));
        stopped.or_else(|| Some(traverse_base?(object, visit, argument))).unwrap_or(0)
    }
}

/// Fields become `None` and not null, since compiled code takes them to be objects. The `__dict__`
/// stays.
///
/// # Safety
/// The object has fields at these offsets, each of which is null or owns a reference.
unsafe fn set_to_none(py: Python<'_>, object: RawObject, offsets: &[usize]) {
    // SAFETY: an object keeps its type alive, and each field gives up its reference.
    unsafe {
        let dictionary = (*ffi::Py_TYPE(object)).tp_dictoffset;
        for &offset in offsets.iter().filter(|offset| **offset as isize != dictionary) {
            let none = api::none(py).to_owned().into_ptr();
            release_field(object.byte_add(offset).cast::<RawObject>().replace(none));
        }
    }
}

/// # Safety
/// The GIL is held, and this takes over a reference or null.
#[inline(always)]
unsafe fn release_field(held: RawObject) {
    // SAFETY: the reference is ours to release, now or later.
    unsafe {
        match held.is_null() || ffi::Py_REFCNT(held) > 1 {
            true => ffi::Py_XDECREF(held),
            false => with_trashcan(held, |last| ffi::Py_DECREF(last)),
        }
    }
}

/// `tp_clear`.
pub extern "C" fn clear<const LAYER: usize>(object: Object) -> c_int {
    // SAFETY: an object keeps its type alive.
    let Some(info) = (unsafe { ClassInfo::in_layer::<LAYER>(object.get_type_ptr()) }) else {
        return 0;
    };
    if info.with_bases().any(|info| info.definition.no_gc_clear) {
        return 0;
    }
    // SAFETY: the object has the fields of its class and of its foreign base, and each object field
    // is null or owns a reference.
    unsafe {
        set_to_none(object.py(), object.as_ptr(), &info.object_fields);
        (*info.foreign_base()).tp_clear.map_or(0, |clear| clear(object.as_ptr()))
    }
}
