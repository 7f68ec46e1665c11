//! Slots: the words of a frame. Each is null, owns a reference to an object, or has its low bit
//! set and owns a reference to a buffer's owner.

use std::ptr::null_mut;

use pyo3::ffi;

use super::gil::Attached;
use super::{Object, new_reference};
use crate::cython::views::{self, Owner};

const OWNER_BIT: usize = 1;

/// Puts a reference in a slot. The old one goes last, because that can run any code.
#[inline(always)]
pub unsafe fn replace(slot: *mut Object, owned: Object) {
    let old = slot.replace(owned);
    if old.addr() & OWNER_BIT == 0 {
        ffi::Py_XDECREF(old);
    } else {
        views::release(old.map_addr(|address| address - OWNER_BIT).cast());
    }
}

#[inline]
pub unsafe extern "C" fn clear(slot: *mut Object) {
    replace(slot, null_mut());
}

pub unsafe extern "C" fn assign(slot: *mut Object, borrowed: Object) {
    replace(slot, new_reference(borrowed));
}

/// Moves the reference of `source` to `slot`.
pub unsafe extern "C" fn transfer(slot: *mut Object, source: *mut Object) {
    replace(slot, source.replace(null_mut()));
}

pub unsafe extern "C" fn reference_count(object: Object) -> isize {
    ffi::Py_REFCNT(object)
}

/// Needs no GIL.
pub unsafe extern "C" fn assign_owner(slot: *mut Object, owner: *const Owner) {
    views::retain(owner);
    replace(slot, owner.cast_mut().map_addr(|address| address | OWNER_BIT).cast());
}

pub unsafe extern "C" fn clear_all(slots: *mut Object, count: usize) {
    (0..count).for_each(|index| clear(slots.add(index)));
}

/// As [`clear_all`], where the GIL may not be held. It is taken only if a slot has an object.
pub unsafe extern "C" fn clear_all_detached(slots: *mut Object, count: usize) {
    let is_object = |word: Object| !word.is_null() && word.addr() & OWNER_BIT == 0;
    let _attached = (0..count).any(|index| is_object(*slots.add(index))).then(Attached::new);
    clear_all(slots, count);
}

/// Empties the slots of `count` operands, and moves their result from the next slot to the first.
pub unsafe extern "C" fn collapse(slots: *mut Object, count: usize) {
    clear_all(slots, count);
    *slots = slots.add(count).replace(null_mut());
}

/// Empties a whole frame but for its first slot, which holds the result or null for `None`.
pub unsafe extern "C" fn leave(slots: *mut Object, count: usize) -> Object {
    clear_all(slots.add(1), count - 1);
    if (*slots).is_null() { new_reference(ffi::Py_None()) } else { *slots }
}
