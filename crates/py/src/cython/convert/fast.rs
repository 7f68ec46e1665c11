//! The conversions that nearly every call needs, chosen once for a [`Shape`] and done in line.

use hotloop_driver::cython::tables::{Instance, Shape};
use hotloop_driver::cython::types::{Float, Integer};
use pyo3::ffi;
use pyo3::prelude::*;

use super::type_checks::BuiltinType;
use crate::cpython_internals::integers::{compact_int, compact_value};
use crate::cython::abi::{Object, Returned, api};
use crate::cython::module::Module;

/// Converts the common values of one shape, and leaves the others to [`super::from_python`] and
/// [`super::to_python`]. The default converts nothing.
///
/// It has flags and not an enum, because a `match` would become a jump through a table, which costs
/// as much as the conversion.
#[derive(Clone, Copy, Default)]
pub struct FastConversion {
    /// The address of the exact type that it takes, which is never freed. That is `float` if
    /// `is_real`, and `int` or `bool` if `is_integer`.
    class: usize,
    is_real: bool,
    is_integer: bool,
    is_bool: bool,
    is_unsigned: bool,
    /// The number has four bytes, not eight.
    is_narrow: bool,
    takes_anything: bool,
    takes_none: bool,
    takes_subclasses: bool,
}

impl FastConversion {
    pub fn new(module: &Module, shape: &Shape, takes_none: bool) -> Self {
        let of = |class: *mut ffi::PyTypeObject| Self {
            class: class.expose_provenance(),
            ..Self::default()
        };
        match shape {
            Shape::Float(float @ (Float::Single | Float::Double)) => Self {
                is_real: true,
                is_narrow: *float == Float::Single,
                ..of(&raw mut ffi::PyFloat_Type)
            },
            Shape::Int(integer) if *integer != Integer::Ucs4 && shape.size() >= 4 => {
                let is_bool = integer.is_truth();
                let class =
                    if is_bool { &raw mut ffi::PyBool_Type } else { &raw mut ffi::PyLong_Type };
                Self {
                    is_integer: true,
                    is_bool,
                    is_unsigned: !integer.scalar().is_signed(),
                    is_narrow: shape.size() == 4,
                    ..of(class)
                }
            }
            Shape::Object(class) => {
                let exact = match class {
                    Instance::Any => None,
                    Instance::Builtin(name) => BuiltinType::named(name).map(|it| it.object),
                    Instance::Class(row) => {
                        module.classes[*row as usize].get().map(|it| it.object.as_ptr().cast())
                    }
                };
                let takes_anything = takes_none && *class == Instance::Any;
                let takes_subclasses = exact.is_some() && matches!(class, Instance::Class(_));
                Self {
                    takes_anything,
                    takes_none,
                    takes_subclasses,
                    ..exact.map(of).unwrap_or_default()
                }
            }
            _ => Self::default(),
        }
    }

    pub fn is_number(&self) -> bool {
        self.is_real || self.is_integer
    }

    /// A word whose low bytes are the C value, if this is a common case. It runs no Python code.
    #[inline(always)]
    pub fn unbox(&self, object: Object) -> Option<u64> {
        let real = |value: f64| match self.is_narrow {
            true => {
                // Without this hint both widths are computed, and a `double` waits for the rounding.
                std::hint::cold_path();
                (value as f32).to_bits().into()
            }
            false => value.to_bits(),
        };
        let pointer = object.as_ptr().expose_provenance() as u64;
        if object.get_type_ptr().addr() != self.class {
            if self.is_real {
                return compact_int(&object).map(|value| real(value.into()));
            }
            // SAFETY: both types are alive.
            let is_subclass = || unsafe {
                ffi::PyType_IsSubtype(
                    object.get_type_ptr(),
                    std::ptr::with_exposed_provenance_mut(self.class),
                ) != 0
            };
            return (self.takes_anything
                || (self.takes_none && object.is_none())
                || (self.takes_subclasses && is_subclass()))
            .then_some(pointer);
        }
        if self.is_real {
            // SAFETY: the object's type is `class`, which is `float`.
            return Some(real(unsafe { ffi::PyFloat_AS_DOUBLE(object.as_ptr()) }));
        }
        if self.is_integer {
            // SAFETY: the object's type is `class`, which is `int` or its subclass `bool`.
            let value = compact_value(&*unsafe { object.cast_unchecked() })?;
            return (value >= 0 || !self.is_unsigned).then_some(i64::from(value) as u64);
        }
        Some(pointer)
    }

    /// Stores a number, if this is a common case.
    ///
    /// # Safety
    /// `out` is aligned and has room for a value of the shape that this was made for.
    #[inline(always)]
    pub unsafe fn write_number(&self, object: Object, out: *mut u8) -> Option<()> {
        let word = self.unbox(object).filter(|_| self.is_number())?;
        // SAFETY: `is_narrow` tells the size of the value.
        unsafe { if self.is_narrow { *out.cast() = word as u32 } else { *out.cast() = word } };
        Some(())
    }

    /// The object for a C value, or `None` if that is not a common kind of number.
    ///
    /// # Safety
    /// `value` points to an aligned value of the shape that this was made for.
    #[inline(always)]
    pub unsafe fn read_number<'py>(
        &self,
        py: Python<'py>,
        value: *const u8,
    ) -> Option<Returned<'py>> {
        // SAFETY: the flags tell the type of the value.
        unsafe {
            if self.is_real {
                let real =
                    if self.is_narrow { (*value.cast::<f32>()).into() } else { *value.cast() };
                return Some(api::new_float(py, real));
            }
            self.is_integer.then(|| match (self.is_narrow, self.is_unsigned) {
                _ if self.is_bool => api::new_bool(py, (*value.cast::<i32>()).into()),
                (true, false) => api::new_int(py, (*value.cast::<i32>()).into()),
                (true, true) => api::new_int(py, (*value.cast::<u32>()).into()),
                (false, false) => api::new_int(py, *value.cast()),
                (false, true) => api::new_unsigned_int(py, *value.cast()),
            })
        }
    }
}
