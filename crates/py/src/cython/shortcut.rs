//! The conversions that nearly every call needs, chosen once for a [`Shape`] and done in line.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use hotloop_driver::cython::tables::{self, Shape};
use hotloop_driver::cython::types::{Float, Integer};
use pyo3::ffi;

use super::instance::Instance;
use super::interpreter::short_integer;
use super::{Object, values};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shortcut {
    /// There is none, so all is left to [`values`].
    Missing,
    Double,
    Single,
    Signed32,
    Signed64,
    Unsigned32,
    Unsigned64,
    Bool,
    AnyObject,
    /// The address of the type, which is never freed.
    Exactly(usize),
}

impl Shortcut {
    pub fn of(instance: &Instance, shape: &Shape) -> Self {
        match shape {
            Shape::Float(Float::Double) => Self::Double,
            Shape::Float(Float::Single) => Self::Single,
            Shape::Int(Integer::Bint) => Self::Bool,
            Shape::Int(Integer::Ucs4) => Self::Missing,
            Shape::Int(integer) => match (integer.scalar().is_signed(), shape.size()) {
                (true, 4) => Self::Signed32,
                (true, 8) => Self::Signed64,
                (false, 4) => Self::Unsigned32,
                (false, 8) => Self::Unsigned64,
                _ => Self::Missing,
            },
            Shape::Object(tables::Instance::Any) => Self::AnyObject,
            Shape::Object(tables::Instance::Builtin(name)) => {
                values::builtin_type(name).map_or(Self::Missing, |(it, _)| Self::Exactly(it.addr()))
            }
            Shape::Object(tables::Instance::Class(row)) => instance.classes[*row as usize]
                .get()
                .map_or(Self::Missing, |class| Self::Exactly(class.object.as_ptr().addr())),
            _ => Self::Missing,
        }
    }

    /// As [`values::write`], if this is a common case. It runs no Python code and cannot fail.
    #[inline(always)]
    pub unsafe fn write(self, object: Object, out: *mut u8) -> Option<()> {
        let real = || match ffi::PyFloat_CheckExact(object) {
            0 => short_integer(object).map(f64::from),
            _ => Some(ffi::PyFloat_AS_DOUBLE(object)),
        };
        let natural = || u32::try_from(short_integer(object)?).ok();
        match self {
            Self::Double => *out.cast() = real()?,
            Self::Single => *out.cast() = real()? as f32,
            Self::Signed32 => *out.cast() = short_integer(object)?,
            Self::Signed64 => *out.cast() = i64::from(short_integer(object)?),
            Self::Unsigned32 => *out.cast() = natural()?,
            Self::Unsigned64 => *out.cast() = u64::from(natural()?),
            Self::Bool if ffi::PyBool_Check(object) != 0 => {
                *out.cast() = i32::from(object == ffi::Py_True());
            }
            Self::AnyObject => *out.cast() = object,
            Self::Exactly(class) if ffi::Py_TYPE(object).addr() == class => *out.cast() = object,
            _ => return None,
        }
        Some(())
    }

    /// As [`values::read`], for a number. Null means that an exception is set.
    #[inline(always)]
    pub unsafe fn read(self, value: *const u8) -> Option<Object> {
        Some(match self {
            Self::Double => ffi::PyFloat_FromDouble(*value.cast()),
            Self::Single => ffi::PyFloat_FromDouble((*value.cast::<f32>()).into()),
            Self::Signed32 => ffi::PyLong_FromLong((*value.cast::<i32>()).into()),
            Self::Signed64 => ffi::PyLong_FromLong(*value.cast()),
            Self::Unsigned32 => ffi::PyLong_FromLong((*value.cast::<u32>()).into()),
            Self::Unsigned64 => ffi::PyLong_FromUnsignedLong(*value.cast()),
            Self::Bool => ffi::PyBool_FromLong((*value.cast::<i32>()).into()),
            Self::Missing | Self::AnyObject | Self::Exactly(_) => return None,
        })
    }
}
