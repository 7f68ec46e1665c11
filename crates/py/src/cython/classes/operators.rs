//! The binary operators of a `cdef class`, which ask `__add__` and `__radd__` as Cython's do.
//!
//! Cython gives each class that defines either method a slot function of its own, which
//! [`Operator::apply`] stands for. Our classes share one function for each slot, so Python calls it
//! only once when both operands have it, and [`dispatch`] orders the two classes as Python would.

use std::mem::{offset_of, transmute};

use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, PyNumberMethods, PyTypeObject};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

use super::ClassInfo;
use crate::cython::abi::{Object, Returned, api, c_function3, guard, or_raise, own};
use crate::cython::calls::methods::{self, Method};

/// A slot of `PyNumberMethods`.
struct NumberSlot {
    /// The method and its reflection.
    names: [&'static str; 2],
    offset: usize,
    /// Our function for it.
    function: *const (),
}

macro_rules! slots {
    ($($index:literal $name:literal $field:ident $function:ident,)*) => {
        const SLOTS: [NumberSlot; COUNT] = [$(NumberSlot {
            names: [concat!("__", $name, "__"), concat!("__r", $name, "__")],
            offset: offset_of!(PyNumberMethods, $field),
            function: $function::<$index> as *const (),
        },)*];
    };
}

const COUNT: usize = 14;
/// The one slot that takes a third operand.
const POWER: usize = 0;

slots! {
    0 "pow" nb_power ternary,
    1 "add" nb_add binary,
    2 "sub" nb_subtract binary,
    3 "mul" nb_multiply binary,
    4 "truediv" nb_true_divide binary,
    5 "floordiv" nb_floor_divide binary,
    6 "mod" nb_remainder binary,
    7 "divmod" nb_divmod binary,
    8 "matmul" nb_matrix_multiply binary,
    9 "lshift" nb_lshift binary,
    10 "rshift" nb_rshift binary,
    11 "and" nb_and binary,
    12 "xor" nb_xor binary,
    13 "or" nb_or binary,
}

/// For each of [`SLOTS`], what a class itself defines.
#[derive(Default)]
pub struct Operators([Option<&'static Operator>; COUNT]);

/// The methods that one class has for one slot. It has at least one.
struct Operator {
    class: Py<PyType>,
    index: usize,
    forward: Option<Method>,
    reflected: Option<Method>,
    /// `c_api_binop_methods`: `forward` gets the operands as they stand, whichever is the instance.
    is_c_api: bool,
}

/// The left operand, the right one, and the modulus of `pow` or else `None`.
type Operands<'a, 'py> = [Object<'a, 'py>; 3];

#[inline(always)]
fn not_implemented(py: Python<'_>) -> Returned<'_> {
    Some(py.NotImplemented().into_bound(py))
}

/// `result`, unless that is `NotImplemented`.
#[inline(always)]
fn or_try<'py>(result: Returned<'py>, next: impl FnOnce() -> Returned<'py>) -> Returned<'py> {
    // SAFETY: this only takes the address of `NotImplemented`.
    if result.as_ref()?.as_ptr() == unsafe { ffi::Py_NotImplemented() } { next() } else { result }
}

impl Operator {
    #[inline(always)]
    fn apply<'py>(&self, operands: Operands<'_, 'py>) -> Returned<'py> {
        let ([left, right, _], py) = (operands, operands[0].py());
        let is_instance = |operand: Object| api::has_type(&operand, self.class.bind(py));
        if self.is_c_api {
            return self.try_forward(operands);
        }
        if self.forward.is_none() && is_instance(left) && is_instance(right) {
            return or_try(self.try_reflected(operands), || self.try_base(operands));
        }
        let reflected =
            || if is_instance(right) { self.try_reflected(operands) } else { not_implemented(py) };
        // In `pow(2, 3, instance)` Cython takes operands of one type to be instances. The method
        // raises `TypeError` unless it can do without one.
        let is_forward = is_instance(left) || left.get_type_ptr() == right.get_type_ptr();
        if is_forward { or_try(self.try_forward(operands), reflected) } else { reflected() }
    }

    #[inline(always)]
    fn try_forward<'py>(&self, operands: Operands<'_, 'py>) -> Returned<'py> {
        match &self.forward {
            Some(method) => call(method, SLOTS[POWER].names[0], operands),
            None => self.try_base(operands),
        }
    }

    fn try_reflected<'py>(&self, operands: Operands<'_, 'py>) -> Returned<'py> {
        let [left, right, modulus] = operands;
        match &self.reflected {
            Some(method) => call(method, SLOTS[POWER].names[1], [right, left, modulus]),
            None => self.try_base(operands),
        }
    }

    #[inline(never)]
    fn try_base<'py>(&self, operands: Operands<'_, 'py>) -> Returned<'py> {
        let (py, [left, right, modulus]) = (operands[0].py(), operands.map(Object::as_ptr));
        // SAFETY: a `cdef class` has a base, which it keeps alive. The function in a slot has that
        // slot's signature, takes operands of any type, and returns a new reference or null.
        unsafe {
            let base = (*self.class.bind(py).as_type_ptr()).tp_base;
            if let Some(inherited) = operator_of(base, self.index) {
                return inherited.apply(operands);
            }
            match slot_function(base, self.index) {
                function if function.is_null() => not_implemented(py),
                function if self.index == POWER => own(
                    py,
                    transmute::<*const (), ffi::ternaryfunc>(function)(left, right, modulus),
                ),
                function => own(py, transmute::<*const (), ffi::binaryfunc>(function)(left, right)),
            }
        }
    }
}

/// A modulus of `None` is left out: a method that has a third parameter has that as its default.
/// `power` names the method if it is given a modulus.
#[inline(always)]
fn call<'py>(method: &Method, power: &str, operands: Operands<'_, 'py>) -> Returned<'py> {
    match operands {
        [receiver, other, modulus] if modulus.is_none() => method.call([receiver, other]),
        _ => call_with_modulus(method, power, operands),
    }
}

#[inline(never)]
fn call_with_modulus<'py>(
    method: &Method,
    power: &str,
    operands: Operands<'_, 'py>,
) -> Returned<'py> {
    guard(operands[0].py(), || require_modulus(operands[0], power).map(|()| method.call(operands)))
}

#[inline(never)]
fn require_modulus(receiver: Object, name: &str) -> PyResult<()> {
    let code = receiver.get_type().getattr(name).and_then(|it| it.getattr("__code__"));
    if !code.and_then(|code| code.getattr("co_argcount")?.eq(2)).unwrap_or(false) {
        return Ok(());
    }
    let class = api::type_name(&receiver);
    Err(PyTypeError::new_err(format!("{class}.{name}() takes 3 arguments but 2 were given")))
}

/// Python's own slot would drop the modulus, which only C code can give.
extern "C" fn power_in_place<'py>(
    left: Object<'_, 'py>,
    right: Object<'_, 'py>,
    modulus: Object<'_, 'py>,
) -> Returned<'py> {
    let (py, name) = (left.py(), intern!(left.py(), "__ipow__"));
    guard(py, || match modulus.is_none() {
        true => left.call_method1(name, (right,)).map(Some),
        false => require_modulus(left, "__ipow__")
            .and_then(|()| left.call_method1(name, (right, modulus)).map(Some)),
    })
}

/// What a type has in a slot, or null.
///
/// # Safety
/// The type is alive.
#[inline(always)]
unsafe fn slot_function(class: *mut PyTypeObject, index: usize) -> *const () {
    // SAFETY: a type's table of number slots is null or complete.
    unsafe {
        let numbers = (*class).tp_as_number;
        if numbers.is_null() {
            std::ptr::null()
        } else {
            *numbers.byte_add(SLOTS[index].offset).cast()
        }
    }
}

/// The operator that a type's slot stands for, if it has our function there.
///
/// # Safety
/// The type is alive.
#[inline(always)]
unsafe fn operator_of(class: *mut PyTypeObject, index: usize) -> Option<&'static Operator> {
    // SAFETY: the type is alive.
    unsafe {
        (slot_function(class, index) == SLOTS[index].function)
            .then(|| ClassInfo::of(class)?.operator(index))?
    }
}

impl ClassInfo {
    #[inline(always)]
    fn operator(&'static self, index: usize) -> Option<&'static Operator> {
        self.with_ancestors().find_map(|info| info.operators.get()?.0[index])
    }
}

/// Tries the operators of both operands. That of a subclass comes first, even on the right.
#[inline(always)]
fn dispatch<'py>(index: usize, operands: Operands<'_, 'py>) -> Returned<'py> {
    let (py, [left, right, modulus]) = (operands[0].py(), operands.map(|it| it.get_type_ptr()));
    // SAFETY: the operands keep their types alive, and no Python code runs here.
    let (first, second) = unsafe {
        match (
            operator_of(left, index),
            if left == right { None } else { operator_of(right, index) },
        ) {
            (Some(a), Some(b)) if std::ptr::eq(a, b) => (a, None),
            (Some(a), Some(b)) if ffi::PyType_IsSubtype(right, left) != 0 => (b, Some(a)),
            (Some(a), b) => (a, b),
            (None, b) => match b.or_else(|| operator_of(modulus, index)) {
                Some(only) => (only, None),
                None => return not_implemented(py),
            },
        }
    };
    or_try(first.apply(operands), || try_other(second, operands))
}

#[inline(never)]
fn try_other<'py>(other: Option<&Operator>, operands: Operands<'_, 'py>) -> Returned<'py> {
    other.map_or_else(|| not_implemented(operands[0].py()), |it| it.apply(operands))
}

extern "C" fn binary<'py, const INDEX: usize>(
    left: Object<'_, 'py>,
    right: Object<'_, 'py>,
) -> Returned<'py> {
    dispatch(INDEX, [left, right, api::none(left.py())])
}

extern "C" fn ternary<'py, const INDEX: usize>(
    left: Object<'_, 'py>,
    right: Object<'_, 'py>,
    modulus: Object<'_, 'py>,
) -> Returned<'py> {
    dispatch(INDEX, [left, right, modulus])
}

/// Stands for `__radd__` in a class that defines only `__add__`, or the other way round. A type
/// that is written in C has both, and a subclass in Python reaches the slot through them.
#[pyclass(frozen, module = "hotloop", name = "operator_wrapper")]
struct Wrapper {
    operator: &'static Operator,
    is_reflected: bool,
}

#[pymethods]
impl Wrapper {
    #[pyo3(signature = (receiver, other, modulus=None, /))]
    fn __call__<'py>(
        &self,
        receiver: &Bound<'py, PyAny>,
        other: &Bound<'py, PyAny>,
        modulus: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (left, right) = if self.is_reflected { (other, receiver) } else { (receiver, other) };
        let modulus = modulus.map_or(api::none(left.py()), Bound::as_borrowed);
        or_raise(left.py(), self.operator.apply([left.as_borrowed(), right.as_borrowed(), modulus]))
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        receiver: Bound<'py, PyAny>,
        _class: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        methods::bind(this.into_any(), &receiver)
    }
}

/// Sets the slots of a class that has been given the attributes in `namespace`.
pub fn install(
    info: &'static ClassInfo,
    class: &Bound<'_, PyType>,
    namespace: &Bound<'_, PyDict>,
) -> PyResult<()> {
    let (mut defined, mut is_left_to_python) = (Operators::default(), [false; COUNT]);
    let is_c_api = info.definition.c_api_binop_methods;
    for (index, NumberSlot { names, .. }) in SLOTS.iter().enumerate() {
        let written = [namespace.get_item(names[0])?, namespace.get_item(names[1])?];
        is_left_to_python[index] = written.iter().flatten().any(|it| Method::new(it).is_none());
        if is_left_to_python[index] || written.iter().all(Option::is_none) {
            continue;
        }
        let [forward, reflected] = written.each_ref().map(|it| it.as_ref().and_then(Method::new));
        let operator =
            Operator { class: class.clone().unbind(), index, forward, reflected, is_c_api };
        let operator = &*Box::leak(Box::new(operator));
        defined.0[index] = Some(operator);
        if let Some(missing) = written.iter().position(Option::is_none) {
            class.setattr(names[missing], Wrapper { operator, is_reflected: missing == 1 })?;
        }
    }
    _ = info.operators.set(defined);
    let has_power_in_place = namespace.contains("__ipow__")?;
    let class = class.as_type_ptr();
    // SAFETY: a `cdef class` is a heap type, so it has its own tables of slots. Each function
    // suits its slot.
    unsafe {
        for (index, NumberSlot { offset, function, .. }) in SLOTS.iter().enumerate() {
            // A class that Cython built may override the operator of a lower layer.
            let is_defined =
                |it: &ClassInfo| it.operators.get().is_some_and(|it| it.0[index].is_some());
            if !is_left_to_python[index] && info.with_bases().any(is_defined) {
                *(*class).tp_as_number.byte_add(*offset).cast() = *function;
            }
        }
        if has_power_in_place {
            (*(*class).tp_as_number).nb_inplace_power = Some(c_function3(power_in_place));
        }
        // Setting `__add__` or `__mul__` has cleared what a base such as `list` falls back on.
        if let Some(inherited) = (*info.foreign_base()).tp_as_sequence.as_ref() {
            let sequence = &mut *(*class).tp_as_sequence;
            (sequence.sq_concat, sequence.sq_repeat) = (inherited.sq_concat, inherited.sq_repeat);
        }
    }
    Ok(())
}
