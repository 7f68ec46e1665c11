//! The conversions that nearly every call needs, chosen once for a [`Shape`] and done in line.
//!
//! A C value is the low bytes of a word. Flags stand in for an enum, which would become a jump
//! through a table: that costs as much as the conversion.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use hotloop_driver::cython::tables::{self, Shape};
use hotloop_driver::cython::types::{Float, Integer};
use pyo3::ffi;

use super::instance::Instance;
use super::interpreter::{one_digit, short_integer};
use super::{Object, values};

/// The default takes nothing, and so leaves all to [`values`].
#[derive(Clone, Copy, Default)]
pub struct Shortcut {
    /// The address of the exact type that it takes, which is never freed.
    class: usize,
    is_real: bool,
    is_integer: bool,
    is_bool: bool,
    is_unsigned: bool,
    /// A number of four bytes, not eight.
    is_narrow: bool,
    takes_anything: bool,
    takes_none: bool,
}

impl Shortcut {
    pub fn new(instance: &Instance, shape: &Shape, takes_none: bool) -> Self {
        let of = |class: *mut ffi::PyTypeObject| Self { class: class.addr(), ..Self::default() };
        match shape {
            Shape::Float(float) => Self {
                is_real: true,
                is_narrow: *float == Float::Single,
                ..of(&raw mut ffi::PyFloat_Type)
            },
            Shape::Int(integer) if *integer != Integer::Ucs4 && shape.size() >= 4 => {
                let is_bool = *integer == Integer::Bint;
                Self {
                    is_integer: true,
                    is_bool,
                    is_unsigned: !integer.scalar().is_signed(),
                    is_narrow: shape.size() == 4,
                    ..of(if is_bool {
                        &raw mut ffi::PyBool_Type
                    } else {
                        &raw mut ffi::PyLong_Type
                    })
                }
            }
            Shape::Object(class) => {
                let exact = match class {
                    tables::Instance::Any => None,
                    tables::Instance::Builtin(name) => values::builtin_type(name).map(|it| it.0),
                    tables::Instance::Class(row) => {
                        instance.classes[*row as usize].get().map(|it| it.object.as_ptr().cast())
                    }
                };
                let takes_anything = takes_none && *class == tables::Instance::Any;
                Self { takes_anything, takes_none, ..exact.map(of).unwrap_or_default() }
            }
            _ => Self::default(),
        }
    }

    pub fn is_number(&self) -> bool {
        self.is_real || self.is_integer
    }

    /// What [`values::write`] would store, if this is a common case. It runs no Python code.
    #[inline(always)]
    pub unsafe fn unbox(&self, object: Object) -> Option<u64> {
        let real = |value: f64| match self.is_narrow {
            true => {
                // Or both widths are computed, and the call waits for the conversion.
                std::hint::cold_path();
                (value as f32).to_bits().into()
            }
            false => value.to_bits(),
        };
        let pointer = object.expose_provenance() as u64;
        if ffi::Py_TYPE(object).addr() != self.class {
            if self.is_real {
                return short_integer(object).map(|value| real(value.into()));
            }
            let is_taken = self.takes_anything || (self.takes_none && object == ffi::Py_None());
            return is_taken.then_some(pointer);
        }
        if self.is_real {
            return Some(real(ffi::PyFloat_AS_DOUBLE(object)));
        }
        if self.is_integer {
            let value = one_digit(object).filter(|value| *value >= 0 || !self.is_unsigned)?;
            return Some(i64::from(value) as u64);
        }
        Some(pointer)
    }

    /// As [`Self::unbox`], for a number whose place is no larger than it is.
    #[inline(always)]
    pub unsafe fn store(&self, object: Object, place: *mut u8) -> Option<()> {
        let word = self.unbox(object).filter(|_| self.is_number())?;
        if self.is_narrow {
            *place.cast() = word as u32
        } else {
            *place.cast() = word
        }
        Some(())
    }

    /// As [`values::read`], for a number. Null means that an exception is set.
    #[inline(always)]
    pub unsafe fn read(&self, value: *const u8) -> Option<Object> {
        if self.is_real {
            let real = if self.is_narrow { (*value.cast::<f32>()).into() } else { *value.cast() };
            return Some(ffi::PyFloat_FromDouble(real));
        }
        self.is_integer.then(|| match (self.is_narrow, self.is_unsigned) {
            _ if self.is_bool => ffi::PyBool_FromLong((*value.cast::<i32>()).into()),
            (true, false) => ffi::PyLong_FromLong((*value.cast::<i32>()).into()),
            (true, true) => ffi::PyLong_FromLong((*value.cast::<u32>()).into()),
            (false, false) => ffi::PyLong_FromLong(*value.cast()),
            (false, true) => ffi::PyLong_FromUnsignedLong(*value.cast()),
        })
    }
}
