//! Building, indexing, iterating over and unpacking Python's containers.

use std::ffi::c_int;
use std::ptr::null_mut;

use pyo3::ffi;

use super::numbers::as_integer;
use super::references::replace;
use super::{Object, fail, new_reference, own, status, text_of, type_name};

pub unsafe extern "C" fn build_tuple(items: *const Object, count: isize) -> Object {
    let tuple = ffi::PyTuple_New(count);
    for index in (0..count).filter(|_| !tuple.is_null()) {
        ffi::PyTuple_SET_ITEM(tuple, index, new_reference(*items.offset(index)));
    }
    tuple
}

pub unsafe extern "C" fn build_list(items: *const Object, count: isize) -> Object {
    let list = ffi::PyList_New(count);
    for index in (0..count).filter(|_| !list.is_null()) {
        ffi::PyList_SET_ITEM(list, index, new_reference(*items.offset(index)));
    }
    list
}

pub unsafe extern "C" fn join_strings(items: *const Object, count: isize) -> Object {
    let Some(parts) = own(build_tuple(items, count)) else { return null_mut() };
    let Some(empty) = own(ffi::PyUnicode_New(0, 0)) else { return null_mut() };
    ffi::PyUnicode_Join(empty.as_ptr(), parts.as_ptr())
}

/// `[*iterable]` onto the end of a list.
pub unsafe extern "C" fn extend_list(list: Object, iterable: Object) -> c_int {
    status(own(ffi::PySequence_InPlaceConcat(list, iterable)).map(drop))
}

/// `**mapping` into the keywords of a call.
pub unsafe extern "C" fn merge_keywords(keywords: Object, mapping: Object) -> c_int {
    if !is_mapping(mapping) {
        let message = format!("argument after ** must be a mapping, not {}", type_name(mapping));
        return fail(ffi::PyExc_TypeError, &message);
    }
    let Some(keys) = own(ffi::PyMapping_Keys(mapping)) else { return -1 };
    status((0..ffi::PyList_GET_SIZE(keys.as_ptr())).try_for_each(|index| {
        let key = ffi::PyList_GET_ITEM(keys.as_ptr(), index);
        let value = own(ffi::PyObject_GetItem(mapping, key))?;
        (add_keyword(keywords, key, value.as_ptr()) == 0).then_some(())
    }))
}

pub unsafe extern "C" fn add_keyword(keywords: Object, name: Object, value: Object) -> c_int {
    match ffi::PyDict_Contains(keywords, name) {
        0 => ffi::PyDict_SetItem(keywords, name, value),
        1 => {
            let message = format!("got multiple values for keyword argument '{}'", text_of(name));
            fail(ffi::PyExc_TypeError, &message)
        }
        _ => -1,
    }
}

/// The position that `index` names in a sequence of this length.
fn position(index: isize, length: isize) -> Option<isize> {
    let position = if index < 0 { index + length } else { index };
    (0..length).contains(&position).then_some(position)
}

/// `container.append(item)`, where `name` is that method's.
pub unsafe extern "C" fn append(container: Object, item: Object, name: Object) -> Object {
    if ffi::PyList_CheckExact(container) == 0 {
        return ffi::PyObject_VectorcallMethod(name, [container, item].as_ptr(), 2, null_mut());
    }
    if ffi::PyList_Append(container, item) == 0 {
        new_reference(ffi::Py_None())
    } else {
        null_mut()
    }
}

/// `{**mapping}` into a dict.
pub unsafe extern "C" fn update_dict(dict: Object, mapping: Object) -> c_int {
    if !is_mapping(mapping) {
        return fail(
            ffi::PyExc_TypeError,
            &format!("'{}' object is not a mapping", type_name(mapping)),
        );
    }
    ffi::PyDict_Update(dict, mapping)
}

unsafe fn is_mapping(object: Object) -> bool {
    ffi::PyDict_Check(object) != 0 || ffi::PyObject_HasAttrString(object, c"keys".as_ptr()) != 0
}

pub unsafe extern "C" fn get_item(container: Object, key: Object) -> Object {
    let is_sequence =
        ffi::PyList_CheckExact(container) != 0 || ffi::PyTuple_CheckExact(container) != 0;
    match is_sequence.then(|| as_integer(key)).flatten() {
        Some(index) => get_item_at(container, index as isize),
        None => ffi::PyObject_GetItem(container, key),
    }
}

/// `container[index]` for a C integer.
pub unsafe extern "C" fn get_item_at(container: Object, index: isize) -> Object {
    if ffi::PyList_CheckExact(container) != 0
        && let Some(position) = position(index, ffi::PyList_GET_SIZE(container))
    {
        return new_reference(ffi::PyList_GET_ITEM(container, position));
    }
    if ffi::PyTuple_CheckExact(container) != 0
        && let Some(position) = position(index, ffi::PyTuple_GET_SIZE(container))
    {
        return new_reference(ffi::PyTuple_GET_ITEM(container, position));
    }
    own(ffi::PyLong_FromSsize_t(index))
        .map_or(null_mut(), |key| ffi::PyObject_GetItem(container, key.as_ptr()))
}

pub unsafe extern "C" fn set_item_at(container: Object, index: isize, value: Object) -> c_int {
    if ffi::PyList_CheckExact(container) != 0
        && let Some(position) = position(index, ffi::PyList_GET_SIZE(container))
    {
        return ffi::PyList_SetItem(container, position, new_reference(value));
    }
    own(ffi::PyLong_FromSsize_t(index))
        .map_or(-1, |key| ffi::PyObject_SetItem(container, key.as_ptr(), value))
}

/// Puts an iterator's next item in a slot: 1, or 0 at the end.
pub unsafe extern "C" fn next_item(iterator: Object, slot: *mut Object) -> c_int {
    let item = ffi::PyIter_Next(iterator);
    if item.is_null() {
        return -c_int::from(!ffi::PyErr_Occurred().is_null());
    }
    replace(slot, item);
    1
}

/// Unpacks into `count` slots. The one at `starred`, unless that is negative, gets a list.
pub unsafe extern "C" fn unpack(
    iterable: Object,
    slots: *mut Object,
    count: isize,
    starred: isize,
) -> c_int {
    let is_tuple = ffi::PyTuple_CheckExact(iterable) != 0;
    if starred < 0 && is_tuple && ffi::PyTuple_GET_SIZE(iterable) == count {
        for index in 0..count {
            replace(slots.offset(index), new_reference(ffi::PyTuple_GET_ITEM(iterable, index)));
        }
        return 0;
    }
    let too_few = |found: isize| {
        let plural = if found == 1 { "" } else { "s" };
        fail(ffi::PyExc_ValueError, &format!("need more than {found} value{plural} to unpack"))
    };
    let Some(iterator) = own(ffi::PyObject_GetIter(iterable)) else { return -1 };
    for index in 0..if starred < 0 { count } else { starred } {
        match next_item(iterator.as_ptr(), slots.offset(index)) {
            1 => {}
            0 => return too_few(index),
            _ => return -1,
        }
    }
    if starred < 0 {
        let mut extra = null_mut();
        let found = next_item(iterator.as_ptr(), &mut extra);
        ffi::Py_XDECREF(extra);
        let message = || format!("too many values to unpack (expected {count})");
        return if found == 1 { fail(ffi::PyExc_ValueError, &message()) } else { found };
    }
    let Some(rest) = own(ffi::PySequence_List(iterator.as_ptr())) else { return -1 };
    let (length, after) = (ffi::PyList_GET_SIZE(rest.as_ptr()), count - starred - 1);
    if length < after {
        return too_few(starred + length);
    }
    for index in 0..after {
        let item = ffi::PyList_GET_ITEM(rest.as_ptr(), length - after + index);
        replace(slots.offset(starred + 1 + index), new_reference(item));
    }
    let result = ffi::PyList_SetSlice(rest.as_ptr(), length - after, length, null_mut());
    replace(slots.offset(starred), rest.into_ptr());
    result
}
