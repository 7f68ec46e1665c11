//! Slots: the words of a frame that own a reference, or hold null.

use std::ptr::null_mut;

use pyo3::ffi;

use super::Object;
use super::gil::Attached;

/// Empties a slot.
pub unsafe extern "C" fn clear(slot: *mut Object) {
    replace(slot, null_mut());
}

/// Puts an owned reference in a slot. The old one goes last, because that can run any code.
pub unsafe extern "C" fn replace(slot: *mut Object, owned: Object) {
    ffi::Py_XDECREF(slot.replace(owned));
}

/// Puts a borrowed reference in a slot.
pub unsafe extern "C" fn assign(slot: *mut Object, borrowed: Object) {
    ffi::Py_XINCREF(borrowed);
    replace(slot, borrowed);
}

/// Moves the reference of `source` to `slot`.
pub unsafe extern "C" fn transfer(slot: *mut Object, source: *mut Object) {
    replace(slot, source.replace(null_mut()));
}

/// Empties a run of slots.
pub unsafe extern "C" fn clear_all(slots: *mut Object, count: usize) {
    (0..count).for_each(|index| clear(slots.add(index)));
}

/// As [`clear_all`], where the GIL may not be held. It is taken only if a slot is in use.
pub unsafe extern "C" fn clear_all_detached(slots: *mut Object, count: usize) {
    if (0..count).any(|index| !slots.add(index).read().is_null()) {
        let _attached = Attached::new();
        clear_all(slots, count);
    }
}
