//! Type slots that call a class's special methods directly, where Python's own would look each up
//! by name.
//!
//! They may, because a complete class never changes. A subclass in Python gets Python's slots
//! again.

use std::ffi::c_int;
use std::ptr::fn_addr_eq;

use hotloop_driver::cython::tables::{Collection, Shape};
use pyo3::exceptions::{PyAttributeError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyString, PyType};
use pyo3::{ffi, intern};

use super::{ClassInfo, Comparison, construction, destruction};
use crate::cpython_internals::integers::compact_int;
use crate::cpython_internals::types::lookup;
use crate::cython::abi::{
    Arguments, Object, Owned, Returned, api, c_function1, c_function2, c_function3, c_function4,
    fail, guard, status,
};
use crate::cython::calls::function::Function;
use crate::cython::calls::methods::Method;

/// A special method, as its position in [`NAMES`].
type Special = usize;

const INIT: Special = 0;
const GET_ITEM: Special = 1;
const SET_ITEM: Special = 2;
const DELETE_ITEM: Special = 3;
const LENGTH: Special = 4;
const NEXT: Special = 5;
/// The first of six, which are in the order of `Py_LT` to `Py_GE`.
const COMPARISONS: Special = 6;
const HASH: Special = 12;
/// The first of those that take only an instance, and whose slots give any object.
const UNARY: Special = 13;

#[rustfmt::skip]
const NAMES: [&str; 21] = [
    "__init__", "__getitem__", "__setitem__", "__delitem__", "__len__", "__next__",
    "__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__", "__hash__",
    "__neg__", "__pos__", "__abs__", "__invert__", "__int__", "__float__", "__index__", "__iter__",
];

pub struct SpecialMethods {
    /// For each of [`NAMES`], the method if it is a plain function.
    methods: [Option<Method>; NAMES.len()],
    /// Each `__cinit__` in the order of their calls.
    pub cinits: Vec<Cinit>,
    /// Each `__dealloc__` likewise, if the class has a trivial destructor.
    pub deallocs: Vec<Method>,
    /// The `__richcmp__` that all six comparisons come from, if there is one.
    rich_comparison: Option<Method>,
}

pub struct Cinit {
    /// The class that defines it.
    pub class: &'static ClassInfo,
    pub method: Method,
    /// Whether it is given the constructor's arguments.
    pub takes_arguments: bool,
}

impl SpecialMethods {
    pub fn init(&self) -> Option<&Method> {
        self.methods[INIT].as_ref()
    }

    pub fn has_initialisers(&self) -> bool {
        self.init().is_some() || !self.cinits.is_empty()
    }
}

/// What the class or a base has for a special method.
fn find<'py>(class: &Bound<'py, PyType>, special: Special) -> Option<Owned<'py>> {
    static INTERNED: PyOnceLock<[Py<PyString>; NAMES.len()]> = PyOnceLock::new();
    let py = class.py();
    let names = INTERNED.get_or_init(py, || NAMES.map(|it| PyString::intern(py, it).unbind()));
    lookup(class, names[special].bind(py))
}

/// Calls a special method of the first of `values`.
#[inline(always)]
fn call<'py, const N: usize>(special: Special, values: [Object<'_, 'py>; N]) -> Returned<'py> {
    // A class inherits our slots from its base, so it may have them before it is complete.
    let methods = ClassInfo::of_instance(&values[0]).and_then(|info| info.special_methods.get());
    match methods.and_then(|it| it.methods.get(special)?.as_ref()) {
        Some(method) => method.call(values),
        None => look_up_and_call(values[0].py(), special, &values),
    }
}

#[inline(never)]
fn look_up_and_call<'py>(
    py: Python<'py>,
    special: Special,
    values: &[Object<'_, 'py>],
) -> Returned<'py> {
    guard(py, || {
        let class = values[0].get_type();
        let method =
            find(&class, special).ok_or_else(|| PyAttributeError::new_err(NAMES[special]))?;
        Ok(api::bind_descriptor(method, &values[0])
            .and_then(|it| Arguments::new(py, &values[1..]).call(&it)))
    })
}

/// Sets the slots of the class of `info`, which has just been completed, and those of its subclasses
/// that have waited for it. Circular imports can run a subclass's body before its base's.
pub fn install(info: &'static ClassInfo, class: &Bound<'_, PyType>) -> PyResult<()> {
    install_own(info, class);
    let (py, name) = (class.py(), intern!(class.py(), "__subclasses__"));
    for heir in py.get_type::<PyType>().call_method1(name, (class,))?.try_iter()? {
        let heir = heir?.cast_into::<PyType>()?;
        if let Some(own) = ClassInfo::of_type(&heir)
            && own.base.is_some_and(|base| std::ptr::eq(base, info))
            && own.special_methods.get().is_none()
        {
            install(own, &heir)?;
        }
    }
    Ok(())
}

fn install_own(info: &'static ClassInfo, class: &Bound<'_, PyType>) {
    // A base that is not complete yet, or that is written in Python, may still change.
    // SAFETY: the items of a method resolution order are types.
    let is_fixed = |base: Owned| unsafe {
        ffi::PyType_HasFeature(base.as_ptr().cast(), ffi::Py_TPFLAGS_IMMUTABLETYPE) != 0
    };
    if !class.mro().iter().all(is_fixed) {
        return;
    }
    let as_method = |function: &Py<PyAny>| Method::new(function.bind(class.py()));
    let deallocs: Option<Vec<_>> = destruction::dealloc_hooks(info).map(as_method).collect();
    let mut comparisons = info.all_hooks().map(|hooks| &hooks.comparison);
    let rich_comparison = match comparisons.find(|it| !matches!(it, Comparison::Inherited)) {
        Some(Comparison::Rich(function)) => as_method(function),
        _ => None,
    };
    let methods: [_; NAMES.len()] =
        std::array::from_fn(|special| Method::new(&find(class, special)?));
    let has = |special: Special| methods[special].is_some();
    // As in Cython, a `sequence` whose methods take C integers is no mapping.
    let is_sequence = info.definition.collection == Some(Collection::Sequence)
        && info.base.is_none()
        && info.has_plain_base();
    let takes_positions = |specials: &[Special]| {
        let methods = Vec::from_iter(specials.iter().filter_map(|it| find(class, *it)));
        let mut compiled =
            methods.iter().filter_map(|it| it.cast::<Function>().ok()?.get().callable()).peekable();
        is_sequence
            && compiled.peek().is_some()
            && compiled.all(|it| {
                let index = it.variants[0].arguments.get(1);
                index.is_some_and(|it| matches!(info.module.shape(it.shape), Shape::Int(_)))
            })
    };
    let (reads_positions, writes_positions) =
        (takes_positions(&[GET_ITEM]), takes_positions(&[SET_ITEM, DELETE_ITEM]));
    let cinits: Option<Vec<_>> = (info.with_bases())
        .filter_map(|owner| {
            let hooks = owner.hooks.get()?;
            let method = Method::new(hooks.cinit.as_ref()?.bind(class.py()));
            let takes_arguments = hooks.cinit_takes_arguments;
            Some(method.map(|method| Cinit { class: owner, method, takes_arguments }))
        })
        .collect();
    // SAFETY: a `cdef class` is a heap type, so it has its own tables of slots. Each function suits
    // its slot, and `construct` is set only for a class that it can make.
    unsafe {
        let class = class.as_type_ptr();
        let has_plain_init = (*class)
            .tp_init
            .zip(ffi::PyBaseObject_Type.tp_init)
            .is_some_and(|(a, b)| fn_addr_eq(a, b));
        let has_own_new =
            (*class).tp_new.is_some_and(|it| fn_addr_eq(it, c_function3(construction::new::<0>)));
        if info.has_plain_base() && has_own_new && cinits.is_some() && (has(INIT) || has_plain_init)
        {
            (*class).tp_vectorcall = Some(c_function4(construction::construct));
        }
        let mapping = &mut *(*class).tp_as_mapping;
        if has(GET_ITEM) {
            mapping.mp_subscript = Some(c_function2(get_item));
        }
        if has(SET_ITEM) || has(DELETE_ITEM) {
            mapping.mp_ass_subscript = Some(c_function3(set_item));
        }
        if has(LENGTH) {
            mapping.mp_length = Some(c_function1(length));
            (*(*class).tp_as_sequence).sq_length = Some(c_function1(length));
        }
        let sequence = &mut *(*class).tp_as_sequence;
        if reads_positions {
            (mapping.mp_subscript, sequence.sq_item) = (None, Some(c_function2(get_item_at)));
        }
        if writes_positions {
            (mapping.mp_ass_subscript, sequence.sq_ass_item) =
                (None, Some(c_function3(set_item_at)));
        }
        if has(NEXT) {
            (*class).tp_iternext = Some(c_function1(unary::<NEXT>));
        }
        if has(HASH) {
            (*class).tp_hash = Some(c_function1(hash));
        }
        let number = &mut *(*class).tp_as_number;
        let slots = [
            (&mut number.nb_negative, c_function1(unary::<UNARY>)),
            (&mut number.nb_positive, c_function1(unary::<{ UNARY + 1 }>)),
            (&mut number.nb_absolute, c_function1(unary::<{ UNARY + 2 }>)),
            (&mut number.nb_invert, c_function1(unary::<{ UNARY + 3 }>)),
            (&mut number.nb_int, c_function1(unary::<{ UNARY + 4 }>)),
            (&mut number.nb_float, c_function1(unary::<{ UNARY + 5 }>)),
            (&mut number.nb_index, c_function1(unary::<{ UNARY + 6 }>)),
            (&mut (*class).tp_iter, c_function1(unary::<{ UNARY + 7 }>)),
        ];
        for ((slot, function), _) in slots.into_iter().zip(UNARY..).filter(|it| has(it.1)) {
            *slot = Some(function);
        }
        if rich_comparison.is_some() {
            (*class).tp_richcompare = Some(c_function3(compare_richly));
        } else if (COMPARISONS..HASH).any(has) {
            (*class).tp_richcompare = Some(c_function3(compare));
        }
    }
    let cinits = cinits.unwrap_or_default().into_iter().rev().collect();
    let (can_be_trivial, deallocs) = (deallocs.is_some(), deallocs.unwrap_or_default());
    _ = info.special_methods.set(SpecialMethods { methods, cinits, deallocs, rich_comparison });
    if can_be_trivial {
        destruction::note_if_trivial(info, class);
    }
}

extern "C" fn get_item<'py>(object: Object<'_, 'py>, key: Object<'_, 'py>) -> Returned<'py> {
    call(GET_ITEM, [object, key])
}

extern "C" fn set_item<'py>(
    object: Object<'_, 'py>,
    key: Object<'_, 'py>,
    value: Option<Object<'_, 'py>>,
) -> c_int {
    status(match value {
        Some(value) => call(SET_ITEM, [object, key, value]),
        None => call(DELETE_ITEM, [object, key]),
    })
}

/// The index that a program gave. Python has added the length to a negative one, and the method
/// will do so too.
fn unwrapped<'py>(object: Object<'_, 'py>, position: isize) -> Returned<'py> {
    let has_length = position < 0 && find(&object.get_type(), LENGTH).is_some();
    let added = if has_length { length(object) } else { 0 };
    (added >= 0).then(|| api::new_int(object.py(), position.saturating_sub(added) as i64))?
}

extern "C" fn get_item_at<'py>(object: Object<'_, 'py>, position: isize) -> Returned<'py> {
    get_item(object, unwrapped(object, position)?.as_borrowed())
}

extern "C" fn set_item_at<'py>(
    object: Object<'_, 'py>,
    position: isize,
    value: Option<Object<'_, 'py>>,
) -> c_int {
    unwrapped(object, position).map_or(-1, |index| set_item(object, index.as_borrowed(), value))
}

extern "C" fn length(object: Object) -> isize {
    let (py, Some(result)) = (object.py(), call(LENGTH, [object])) else { return -1 };
    let length = compact_int(&result).map(|length| length as isize).unwrap_or_else(|| {
        let overflow = py.get_type::<PyOverflowError>().into_any();
        api::PyNumber_AsSsize_t(result.as_borrowed(), overflow.as_borrowed())
    });
    if length >= 0 || PyErr::occurred(py) {
        return length;
    }
    fail(py, PyValueError::new_err("__len__() should return >= 0"))
}

extern "C" fn unary<'py, const SPECIAL: Special>(object: Object<'_, 'py>) -> Returned<'py> {
    call(SPECIAL, [object])
}

extern "C" fn hash(object: Object) -> isize {
    let (py, Some(result)) = (object.py(), call(HASH, [object])) else { return -1 };
    guard(py, || match result.extract::<isize>() {
        _ if !result.is_instance_of::<PyInt>() => {
            Err(PyTypeError::new_err("__hash__ method should return an integer"))
        }
        Ok(hash) => Ok(if hash == -1 { -2 } else { hash }),
        Err(_) => result.hash(),
    })
}

extern "C" fn compare<'py>(
    left: Object<'_, 'py>,
    right: Object<'_, 'py>,
    op: c_int,
) -> Returned<'py> {
    call(COMPARISONS + op as usize, [left, right])
}

extern "C" fn compare_richly<'py>(
    left: Object<'_, 'py>,
    right: Object<'_, 'py>,
    op: c_int,
) -> Returned<'py> {
    let methods = ClassInfo::of_instance(&left).and_then(|info| info.special_methods.get());
    let Some(method) = methods.and_then(|it| it.rich_comparison.as_ref()) else {
        return compare(left, right, op);
    };
    let op = api::new_int(left.py(), op.into())?;
    method.call([left, right, op.as_borrowed()])
}
