//! Building, indexing, iterating over and unpacking Python's containers.

use std::ffi::c_int;
use std::ptr::null_mut;

use pyo3::ffi;

use super::references::replace;
use super::{Object, fail, new_reference, own, status, text_of, type_name};
use crate::cython::interpreter::{HAS_GIL, short_integer, tuple_items};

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
    let class = ffi::Py_TYPE(container);
    if (class == &raw mut ffi::PyList_Type || class == &raw mut ffi::PyTuple_Type)
        && let Some(index) = short_integer(key)
    {
        return get_item_at(container, index as isize);
    }
    let subscript = (*class).tp_as_mapping.as_ref().and_then(|mapping| mapping.mp_subscript);
    subscript.unwrap_or(ffi::PyObject_GetItem)(container, key)
}

pub unsafe extern "C" fn set_item(container: Object, key: Object, value: Object) -> c_int {
    if ffi::PyDict_CheckExact(container) != 0 {
        return ffi::PyDict_SetItem(container, key, value);
    }
    match short_integer(key).filter(|_| ffi::PyList_CheckExact(container) != 0) {
        Some(index) => set_item_at(container, index as isize, value),
        None => ffi::PyObject_SetItem(container, key, value),
    }
}

pub unsafe extern "C" fn contains(container: Object, item: Object) -> c_int {
    let methods = (*ffi::Py_TYPE(container)).tp_as_sequence.as_ref();
    methods.and_then(|it| it.sq_contains).unwrap_or(ffi::PySequence_Contains)(container, item)
}

/// `container[index]` for a C integer.
pub unsafe extern "C" fn get_item_at(container: Object, index: isize) -> Object {
    if ffi::PyList_CheckExact(container) != 0
        && let Some(position) = position(index, ffi::PyList_GET_SIZE(container))
    {
        // Without a GIL, another thread may drop the item before we have our reference.
        return match cfg!(Py_GIL_DISABLED) {
            true => ffi::compat::PyList_GetItemRef(container, position),
            false => new_reference(ffi::PyList_GET_ITEM(container, position)),
        };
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

/// The items of an exact tuple, or of an exact list that no other thread can change.
#[inline(always)]
unsafe fn items_of<'a>(object: Object) -> Option<&'a [Object]> {
    if HAS_GIL && ffi::PyList_CheckExact(object) != 0 {
        let first = (*object.cast::<ffi::PyListObject>()).ob_item;
        let length = ffi::PyList_GET_SIZE(object) as usize;
        return Some(if length == 0 { &[] } else { std::slice::from_raw_parts(first, length) });
    }
    (ffi::PyTuple_CheckExact(object) != 0).then(|| tuple_items(object))
}

/// What [`next_item`] runs through: an iterator, unless the object needs none.
pub unsafe extern "C" fn iterate(object: Object) -> Object {
    if items_of(object).is_some() { new_reference(object) } else { ffi::PyObject_GetIter(object) }
}

/// Puts the next item in an empty slot: 1, or 0 at the end. `taken` starts as zero.
pub unsafe extern "C" fn next_item(source: Object, slot: *mut Object, taken: &mut usize) -> c_int {
    let Some(items) = items_of(source) else { return advance(source, slot) };
    let Some(&item) = items.get(*taken) else { return 0 };
    (*slot, *taken) = (ffi::Py_NewRef(item), *taken + 1);
    1
}

/// As [`next_item`], for an iterator.
#[inline(never)]
unsafe fn advance(iterator: Object, slot: *mut Object) -> c_int {
    *slot = (*ffi::Py_TYPE(iterator)).tp_iternext.unwrap_or(ffi::PyIter_Next)(iterator);
    if !(*slot).is_null() {
        return 1;
    }
    if ffi::PyErr_ExceptionMatches(ffi::PyExc_StopIteration) != 0 {
        ffi::PyErr_Clear();
    }
    -c_int::from(!ffi::PyErr_Occurred().is_null())
}

/// Unpacks into `count` empty slots. The one at `starred`, unless that is negative, gets a list.
pub unsafe extern "C" fn unpack(
    iterable: Object,
    slots: *mut Object,
    count: isize,
    starred: isize,
) -> c_int {
    match items_of(iterable) {
        Some(items) if starred < 0 && items.len() == count as usize => {
            items.iter().enumerate().for_each(|(at, item)| *slots.add(at) = ffi::Py_NewRef(*item));
            0
        }
        _ => unpack_iterable(iterable, slots, count, starred),
    }
}

#[inline(never)]
unsafe fn unpack_iterable(
    iterable: Object,
    slots: *mut Object,
    count: isize,
    starred: isize,
) -> c_int {
    let too_few = |found: isize| {
        let plural = if found == 1 { "" } else { "s" };
        fail(ffi::PyExc_ValueError, &format!("need more than {found} value{plural} to unpack"))
    };
    let Some(iterator) = own(ffi::PyObject_GetIter(iterable)) else { return -1 };
    for index in 0..if starred < 0 { count } else { starred } {
        match advance(iterator.as_ptr(), slots.offset(index)) {
            1 => {}
            0 => return too_few(index),
            _ => return -1,
        }
    }
    if starred < 0 {
        let mut extra = null_mut();
        let found = advance(iterator.as_ptr(), &mut extra);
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
