//! Attributes and methods of Python objects. Each place in the code remembers where it last found
//! its name, as the interpreter's own instructions do, for as long as the type keeps its version.

use std::ffi::c_int;

use pyo3::ffi;

use super::calls::{call, call_definition};
use super::references::replace;
use super::{Object, new_reference};
use crate::cython::interpreter::{
    _PyType_Lookup, HAS_GIL, SharedKeys, dict_version, has_flag, instance_values,
};

/// A place that keeps missing learns on its first misses, and then on one in 256.
const EAGER_MISSES: u16 = 8;

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Unknown = 0,
    /// `number` is a position among the instance's values.
    Value,
    /// `number` is the offset of a member of `__slots__`.
    Slot,
    /// `found` is a method, and instances have no dictionary.
    Method,
    /// As `Method`, for one that is written in C. `number` is the address of its definition.
    Definition,
    /// `found` is a method that none of the class's `number` shared keys hides.
    UnhiddenMethod,
    /// `found` is in a module's dictionary while that has the version `number`.
    InModule,
}

/// It starts as zeros. The front end reserves its size.
#[repr(C)]
pub struct Cache {
    version: u32,
    misses: u16,
    kind: Kind,
    number: usize,
    /// Borrowed: the version vouches for it.
    found: Object,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Get,
    Set,
    Call,
}

impl Cache {
    #[inline(always)]
    unsafe fn kind_for(&self, object: Object) -> Kind {
        let is_same = HAS_GIL && (*ffi::Py_TYPE(object)).tp_version_tag == self.version;
        if is_same { self.kind } else { Kind::Unknown }
    }

    /// The word of `object` that holds the attribute, if that is known and it has a value.
    #[inline(always)]
    unsafe fn place(&self, object: Object) -> Option<*mut Object> {
        let place = match self.kind_for(object) {
            Kind::Value => instance_values(object)?.add(self.number),
            Kind::Slot => object.byte_add(self.number).cast(),
            _ => return None,
        };
        (!(*place).is_null()).then_some(place)
    }

    /// The attribute, borrowed, if `object` is the module in which it was found.
    #[inline(always)]
    unsafe fn in_module(&self, object: Object) -> Option<Object> {
        (self.kind_for(object) == Kind::InModule && module_version(object) == Some(self.number))
            .then_some(self.found)
    }
}

#[inline(always)]
unsafe fn module_version(module: Object) -> Option<usize> {
    let dict = *module.byte_offset(ffi::PyModule_Type.tp_dictoffset).cast::<Object>();
    dict_version(Some(dict).filter(|dict| !dict.is_null())?).map(|version| version as usize)
}

#[inline(always)]
unsafe fn miss(cache: *mut Cache, object: Object, name: Object, purpose: Use) {
    if HAS_GIL {
        let misses = (*cache).misses.wrapping_add(1);
        (*cache).misses = misses;
        if misses <= EAGER_MISSES || misses.is_multiple_of(256) {
            learn(cache, object, name, purpose);
        }
    }
}

#[cold]
unsafe fn learn(cache: *mut Cache, object: Object, name: Object, purpose: Use) {
    let class = ffi::Py_TYPE(object);
    let member = _PyType_Lookup(class, name);
    let version = (*class).tp_version_tag;
    if version != 0
        && let Some((kind, number, found)) = classify(object, name, member, purpose)
    {
        *cache = Cache { version, misses: (*cache).misses, kind, number, found };
    }
}

/// `member` is what the object's type has under `name`, or null.
unsafe fn classify(
    object: Object,
    name: Object,
    member: Object,
    purpose: Use,
) -> Option<(Kind, usize, Object)> {
    let class = ffi::Py_TYPE(object);
    if ffi::PyModule_CheckExact(object) != 0 && member.is_null() && purpose != Use::Set {
        let version = module_version(object)?;
        let found = ffi::PyDict_GetItem(ffi::PyModule_GetDict(object), name);
        return (!found.is_null()).then_some((Kind::InModule, version, found));
    }
    let plain = &raw const ffi::PyBaseObject_Type;
    let is_ordinary = match purpose {
        Use::Set => std::ptr::fn_addr_eq((*class).tp_setattro?, (*plain).tp_setattro?),
        _ => std::ptr::fn_addr_eq((*class).tp_getattro?, (*plain).tp_getattro?),
    };
    if !is_ordinary {
        return None;
    }
    let keys = SharedKeys::of(class);
    let position = keys.and_then(|keys| keys.position(name));
    if member.is_null() {
        return Some((Kind::Value, position?, member));
    }
    let kind = ffi::Py_TYPE(member);
    let applies =
        || ffi::PyType_IsSubtype(class, (*member.cast::<ffi::PyDescrObject>()).d_type) != 0;
    if kind == &raw mut ffi::PyMemberDescr_Type && applies() {
        let slot = &*(*member.cast::<ffi::PyMemberDescrObject>()).d_member;
        let is_plain = slot.type_code == ffi::Py_T_OBJECT_EX && slot.flags == 0;
        return is_plain.then_some((Kind::Slot, slot.offset as usize, member));
    }
    // An instance's own value hides all but a data descriptor, which a mutable type could become.
    if (*kind).tp_descr_set.is_some() || !has_flag(kind, ffi::Py_TPFLAGS_IMMUTABLETYPE) {
        return None;
    }
    let has_dict = (*class).tp_dictoffset != 0 || has_flag(class, ffi::Py_TPFLAGS_MANAGED_DICT);
    match position {
        Some(position) => Some((Kind::Value, position, member)),
        None if purpose != Use::Call || !has_flag(kind, ffi::Py_TPFLAGS_METHOD_DESCRIPTOR) => None,
        None if has_dict => Some((Kind::UnhiddenMethod, keys?.count, member)),
        None if kind == &raw mut ffi::PyMethodDescr_Type && applies() => {
            let definition = (*member.cast::<ffi::PyMethodDescrObject>()).d_method;
            Some((Kind::Definition, definition.expose_provenance(), member))
        }
        None => Some((Kind::Method, 0, member)),
    }
}

pub unsafe extern "C" fn get_attribute(object: Object, name: Object, cache: *mut Cache) -> Object {
    if let Some(place) = (*cache).place(object) {
        return ffi::Py_NewRef(*place);
    }
    if let Some(found) = (*cache).in_module(object) {
        return ffi::Py_NewRef(found);
    }
    miss(cache, object, name, Use::Get);
    ffi::PyObject_GetAttr(object, name)
}

pub unsafe extern "C" fn set_attribute(
    object: Object,
    name: Object,
    value: Object,
    cache: *mut Cache,
) -> c_int {
    if let Some(place) = (*cache).place(object) {
        replace(place, new_reference(value));
        return 0;
    }
    miss(cache, object, name, Use::Set);
    ffi::PyObject_SetAttr(object, name, value)
}

/// As `PyObject_VectorcallMethod`, where the word before `values` is spare.
pub unsafe extern "C" fn call_method(
    name: Object,
    values: *const Object,
    count: usize,
    keywords: Object,
    cache: *mut Cache,
) -> Object {
    let (object, known) = (*values, &*cache);
    let call_held = |function: Object, skipped: usize| {
        // The call may take it out of where it was found.
        ffi::Py_INCREF(function);
        let result = call(function, values.add(skipped), count - skipped, keywords);
        ffi::Py_DECREF(function);
        result
    };
    match known.kind_for(object) {
        Kind::Definition => {
            let definition = &*std::ptr::with_exposed_provenance(known.number);
            return call_definition(definition, object, values.add(1), count - 1, keywords)
                .unwrap_or_else(|| call_held(known.found, 0));
        }
        Kind::Method => return call_held(known.found, 0),
        Kind::UnhiddenMethod
            if instance_values(object).is_some()
                && SharedKeys::of(ffi::Py_TYPE(object))
                    .is_some_and(|it| it.count == known.number) =>
        {
            return call_held(known.found, 0);
        }
        _ => {}
    }
    if let Some(function) = known.in_module(object).or_else(|| Some(*known.place(object)?)) {
        return call_held(function, 1);
    }
    miss(cache, object, name, Use::Call);
    ffi::PyObject_VectorcallMethod(
        name,
        values,
        count | ffi::PY_VECTORCALL_ARGUMENTS_OFFSET,
        keywords,
    )
}
