//! Arithmetic and comparison of objects, with fast paths for exact ints and floats.

use std::cmp::Ordering;
use std::ffi::c_int;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyInt;

use crate::cpython_internals::integers::compact_int;
use crate::cython::abi::api::{self, exact_float};
use crate::cython::abi::{Object, Returned, own};

/// The value of an object whose type is exactly `int`, if it fits.
#[inline(always)]
fn exact_integer(object: Object) -> Option<i64> {
    compact_int(&object).map(i64::from).or_else(|| {
        let (_, mut overflow) = (api::exact::<PyInt>(object)?, 0);
        let value = api::PyLong_AsLongAndOverflow(object, &mut overflow);
        (overflow == 0).then_some(value)
    })
}

/// The value of an exact `int` that has 64 bits, and `i64::MIN` for any other object.
pub extern "C" fn small_integer(object: Object) -> i64 {
    exact_integer(object).unwrap_or(i64::MIN)
}

/// Defines operators that try two floats, two compact ints, two other ints, and then Python's rule.
macro_rules! arithmetic {
    ($($name:ident, $in_place:ident: $op:tt, $slot:ident, $general:ident, $general_in_place:ident;)*) => {$(
        arithmetic!(@one $name, $op, $slot, $general);
        arithmetic!(@one $in_place, $op, $slot, $general_in_place);
    )*};
    (@one $name:ident, $op:tt, $slot:ident, $general:ident) => {
        pub extern "C" fn $name<'py>(a: Object<'_, 'py>, b: Object) -> Returned<'py> {
            let py = a.py();
            if let (Some(a), Some(b)) = (exact_float(a), exact_float(b)) {
                return api::new_float(py, a $op b);
            }
            if let (Some(a), Some(b)) = (compact_int(&a), compact_int(&b)) {
                return api::new_int(py, i64::from(a) $op i64::from(b));
            }
            if a.is_exact_instance_of::<PyInt>() && b.is_exact_instance_of::<PyInt>() {
                // SAFETY: `int` has number slots, which return a new reference or null.
                unsafe {
                    if let Some(slot) = (*ffi::PyLong_Type.tp_as_number).$slot {
                        return own(py, slot(a.as_ptr(), b.as_ptr()));
                    }
                }
            }
            api::$general(a, b)
        }
    };
}

arithmetic! {
    add, add_in_place: +, nb_add, PyNumber_Add, PyNumber_InPlaceAdd;
    subtract, subtract_in_place: -, nb_subtract, PyNumber_Subtract, PyNumber_InPlaceSubtract;
    multiply, multiply_in_place: *, nb_multiply, PyNumber_Multiply, PyNumber_InPlaceMultiply;
}

pub extern "C" fn power<'py>(a: Object<'_, 'py>, b: Object) -> Returned<'py> {
    api::PyNumber_Power(a, b, api::none(a.py()))
}

pub extern "C" fn power_in_place<'py>(a: Object<'_, 'py>, b: Object) -> Returned<'py> {
    api::PyNumber_InPlacePower(a, b, api::none(a.py()))
}

/// The truth of a comparison. Unlike `PyObject_RichCompareBool`, identity does not imply equality.
///
/// # Safety
/// `op` is one of `Py_LT` to `Py_GE`.
pub unsafe extern "C" fn compare(a: Object, b: Object, op: c_int) -> c_int {
    let order = if let (Some(a), Some(b)) = (exact_float(a), exact_float(b)) {
        a.partial_cmp(&b)
    } else if let (Some(a), Some(b)) = (exact_integer(a), exact_integer(b)) {
        Some(a.cmp(&b))
    } else {
        // SAFETY: the operator is valid, and the result is a new reference or null.
        let result = unsafe { own(a.py(), ffi::PyObject_RichCompare(a.as_ptr(), b.as_ptr(), op)) };
        return result.map_or(-1, |result| api::PyObject_IsTrue(result.as_borrowed()));
    };
    c_int::from(match order {
        Some(Ordering::Less) => matches!(op, ffi::Py_LT | ffi::Py_LE | ffi::Py_NE),
        Some(Ordering::Equal) => matches!(op, ffi::Py_EQ | ffi::Py_LE | ffi::Py_GE),
        Some(Ordering::Greater) => matches!(op, ffi::Py_GT | ffi::Py_GE | ffi::Py_NE),
        None => op == ffi::Py_NE,
    })
}

/// C's `double complex`, which is passed as this struct is.
#[repr(C)]
struct Complex(f64, f64);

unsafe extern "C" {
    safe fn cpow(base: Complex, exponent: Complex) -> Complex;
}

/// Raises the first of two complex numbers to the power of the second, in place. It needs no GIL.
pub extern "C" fn complex_power(parts: &mut [f64; 4]) {
    let [a, b, c, d] = *parts;
    // For `0j ** 0`, C gives NaN and Python one.
    Complex(parts[0], parts[1]) =
        if [c, d] == [0.0; 2] { Complex(1.0, 0.0) } else { cpow(Complex(a, b), Complex(c, d)) };
}

/// One step of `sum`, or with no item its end. From Python 3.12 on, a sum of floats keeps track of
/// its rounding `error`, by Neumaier's method.
pub extern "C" fn add_to_sum<'py>(
    total: Object<'_, 'py>,
    item: Option<Object>,
    error: &mut f64,
) -> Returned<'py> {
    let (py, sum) = (total.py(), api::exact_float(total).filter(|_| cfg!(Py_3_12)));
    match (sum, item.and_then(api::exact_float), item) {
        (Some(sum), Some(term), _) => {
            let (large, small) = if sum.abs() >= term.abs() { (sum, term) } else { (term, sum) };
            *error += (large - (sum + term)) + small;
            api::new_float(py, sum + term)
        }
        (Some(sum), _, None) if *error != 0.0 && error.is_finite() => {
            api::new_float(py, sum + *error)
        }
        (.., Some(item)) => api::PyNumber_Add(total, item),
        (.., None) => Some(total.to_owned()),
    }
}
