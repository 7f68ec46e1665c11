//! The reference counts of a compiled function's variables and temporaries.

use std::cell::Cell;
use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::gil::GilGuard;
use crate::cython::abi::{Object, Owned, RawObject, api, array, into_raw, own};
use crate::cython::cpp::Wrapper;
use crate::cython::views::owner::{self, Owner};
use hotloop_driver::cython::tables::DESTRUCTOR_BIT;

const OWNER_BIT: usize = 1;

/// A word of a compiled function's frame. It is empty (null), or owns a reference to an object, or
/// has its low bit set and owns a reference to a memoryview's [`Owner`]. With [`DESTRUCTOR_BIT`] it
/// owns a C++ value, and points to its destructor and its address.
#[repr(transparent)]
#[derive(Default)]
pub struct OwningSlot(Cell<RawObject>);

impl OwningSlot {
    #[inline(always)]
    pub fn holds_object(&self) -> bool {
        !self.0.get().is_null() && self.0.get().addr() & (OWNER_BIT | DESTRUCTOR_BIT) == 0
    }

    #[inline(always)]
    fn holds_cpp_value(&self) -> bool {
        self.0.get().addr() & DESTRUCTOR_BIT != 0
    }

    /// A new reference to its object, if it has one.
    #[inline(always)]
    pub fn get<'py>(&self, py: Python<'py>) -> Option<Owned<'py>> {
        // SAFETY: the slot keeps its object alive.
        self.holds_object().then(|| unsafe { own(py, ffi::Py_NewRef(self.0.get())) })?
    }

    /// Moves its object out, if it has one.
    #[inline(always)]
    pub fn take<'py>(&self, py: Python<'py>) -> Option<Owned<'py>> {
        // SAFETY: the slot gives up its reference.
        self.holds_object().then(|| unsafe { own(py, self.0.replace(null_mut())) })?
    }

    /// Shows its object to the garbage collector.
    pub fn traverse(&self, visit: &PyVisit) -> Result<(), PyTraverseError> {
        // SAFETY: the word is a reference to an object, which is what a `Py` is too.
        visit.call(self.holds_object().then(|| unsafe { &*self.0.as_ptr().cast::<Py<PyAny>>() }))
    }

    /// Stores an object or nothing, and releases what the slot held.
    #[inline(always)]
    pub fn set(&self, _py: Python<'_>, object: Option<Owned>) {
        // SAFETY: the GIL is held, and the word is null or an owned reference.
        unsafe { self.replace(into_raw(object)) }
    }

    /// Stores an object in a slot that is known to be empty. Anything else in it would leak.
    #[inline(always)]
    pub fn fill(&self, object: Owned) {
        self.0.set(object.into_ptr());
    }

    /// The address of its word, for a function of the C API.
    pub fn as_ptr(&self) -> *mut RawObject {
        self.0.as_ptr()
    }

    /// The old value is released last, because that can run any code.
    ///
    /// # Safety
    /// `word` is a value that a slot may hold, and the caller gives up its reference. The GIL is
    /// held if the slot holds an object.
    #[inline(always)]
    unsafe fn replace(&self, word: RawObject) {
        let old = self.0.replace(word);
        // SAFETY: the slot owned this reference, and the low bit says what it refers to.
        unsafe {
            match old.addr() & (OWNER_BIT | DESTRUCTOR_BIT) {
                0 => ffi::Py_XDECREF(old),
                DESTRUCTOR_BIT => {
                    let record = old.byte_sub(DESTRUCTOR_BIT);
                    (*record.cast::<Wrapper>())(*record.cast::<*mut u8>().add(1));
                }
                _ => owner::release(old.map_addr(|address| address - OWNER_BIT).cast()),
            }
        }
    }
}

/// Empties a slot.
///
/// # Safety
/// The GIL is held if the slot holds an object.
#[inline]
pub unsafe extern "C" fn clear(slot: &OwningSlot) {
    // SAFETY: a slot may be null, and the caller answers for the GIL.
    unsafe { slot.replace(null_mut()) }
}

/// Gives a slot its own reference to an object, or empties it.
///
/// # Safety
/// The GIL is held.
pub unsafe extern "C" fn assign(slot: &OwningSlot, object: Option<Object>) {
    // SAFETY: the GIL is held, and the word is null or a new reference.
    unsafe { slot.replace(into_raw(object.map(Object::to_owned))) }
}

/// Moves the reference of `source` to `slot`.
///
/// # Safety
/// The GIL is held if `slot` holds an object.
pub unsafe extern "C" fn transfer(slot: &OwningSlot, source: &OwningSlot) {
    // SAFETY: the source gives up its reference, and the caller answers for the GIL.
    unsafe { slot.replace(source.0.replace(null_mut())) }
}

pub extern "C" fn reference_count(object: Object) -> isize {
    // SAFETY: the object is alive.
    unsafe { ffi::Py_REFCNT(object.as_ptr()) }
}

/// Gives a slot its own reference to the owner of a memoryview.
///
/// # Safety
/// `owner` is the first word of a valid memoryview. The GIL is held if the slot holds an object.
pub unsafe extern "C" fn assign_owner(slot: &OwningSlot, owner: *const Owner) {
    // SAFETY: the owner is alive, and the slot takes over the reference that is added here.
    unsafe {
        owner::retain(owner);
        slot.replace(owner.cast_mut().map_addr(|address| address | OWNER_BIT).cast());
    }
}

/// # Safety
/// `slots` points to `count` slots. The GIL is held if any of them holds an object.
#[inline(always)]
pub unsafe extern "C" fn clear_all(slots: *const OwningSlot, count: usize) {
    // SAFETY: there are this many slots, and the GIL is held if one has an object.
    unsafe {
        let slots = array(slots, count);
        // The order shows only once something is destroyed.
        for (at, slot) in slots.iter().enumerate() {
            match slot.0.get() {
                word if word.is_null() => {}
                word if slot.holds_object() && ffi::Py_REFCNT(word) > 1 => {
                    ffi::Py_DECREF(slot.0.replace(null_mut()))
                }
                _ => return clear_in_order(&slots[at..]),
            }
        }
    }
}

/// # Safety
/// As for [`clear_all`].
#[inline(never)]
unsafe fn clear_in_order(slots: &[OwningSlot]) {
    // SAFETY: the GIL is held if a slot has an object.
    unsafe { in_order_of_release(slots).for_each(|slot| clear(slot)) }
}

/// C++ values go first, the last made first, since they may point into each other or into objects.
/// Their slots come again, empty, among the others.
pub fn in_order_of_release(slots: &[OwningSlot]) -> impl Iterator<Item = &OwningSlot> {
    slots.iter().rev().filter(|slot| slot.holds_cpp_value()).chain(slots)
}

/// As [`clear_all`], but it takes the GIL by itself if a slot holds an object.
///
/// # Safety
/// `slots` points to `count` slots.
pub unsafe extern "C" fn clear_all_detached(slots: *const OwningSlot, count: usize) {
    // SAFETY: there are that many slots, and the guard holds the GIL if one of them needs it.
    unsafe {
        let _gil = array(slots, count).iter().any(OwningSlot::holds_object).then(GilGuard::acquire);
        clear_all(slots, count);
    }
}

/// Empties the slots of `count` operands, and moves their result from the next slot to the first.
///
/// # Safety
/// The GIL is held, and `slots` points to `count + 1` slots.
pub unsafe extern "C" fn collapse(slots: *const OwningSlot, count: usize) {
    // SAFETY: the GIL is held, and both slots lie within the array.
    unsafe {
        clear_all(slots, count);
        (*slots).0.set((*slots.add(count)).0.replace(null_mut()));
    }
}

/// Empties a frame as its function returns. The first slot has the result, or is empty for `None`.
///
/// # Safety
/// The GIL is held for `'py`. `slots` points to `count` slots, which are not used again. There is
/// at least one, and the first does not hold a memoryview's owner.
pub unsafe extern "C" fn leave<'py>(slots: *const OwningSlot, count: usize) -> Owned<'py> {
    // SAFETY: the GIL is held, and the result takes over the reference of the first slot.
    unsafe {
        let py = Python::assume_attached();
        clear_all(slots.add(1), count - 1);
        own(py, (*slots).0.get()).unwrap_or_else(|| api::none(py).to_owned())
    }
}
