//! Conversions between C values and Python objects. Common numbers take a short cut, and the rest
//! is left to the run-time description of the type.

use crate::check::cpp;
use crate::model::relations::is_within;
use hotloop_ir::{BinaryOp, CompareOp, ErrorKind, Routine, Scalar};

use super::{
    check_byte, conditional, function_object, in_c, number_as, run_object, to_pointer, truth_in_c,
    truth_of,
};
use crate::check::{Context, Result, Steps};
use crate::directives::StringType;
use crate::model::builtins::Builtin;
use crate::model::symbols::Value as Literal;
use crate::model::types::{Integer, ObjectClass, Type};
use crate::typed::{Coercion, Expr, Kind, MemoryOp, NumberOp, ObjectOp, Repr};
use crate::unit::tables::Constant;

impl Type {
    /// Whether it is an integer whose Python form is something other than a plain `int`.
    pub(crate) fn boxes_specially(&self) -> bool {
        matches!(self, Self::Int(Integer::Ucs4) | Self::Enum(..))
            || matches!(self, Self::Int(integer) if integer.is_truth())
    }
}

/// The Python constant that `value` is, if it is one.
fn as_constant(value: &Expr) -> Option<Constant> {
    Some(match &value.kind {
        Kind::Literal(Literal::None) => Constant::None,
        Kind::Literal(Literal::Bool(flag)) => Constant::Bool(*flag),
        Kind::Literal(Literal::Int(number)) => i64::try_from(*number)
            .map_or_else(|_| Constant::BigInt(number.to_string()), Constant::Int),
        Kind::Literal(Literal::Float(number)) => Constant::Float(number.to_bits()),
        Kind::Literal(Literal::Str(text)) => Constant::Str(text.clone()),
        Kind::Literal(Literal::Bytes(bytes)) => Constant::Bytes(bytes.clone()),
        Kind::Display(items) if value.ty == Type::TUPLE => {
            Constant::Tuple(items.iter().map(as_constant).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// A borrowed object that stays alive while other code runs. Without the GIL, none does.
pub fn held(cx: &Context, object: Expr) -> Expr {
    if cx.has_gil() { cx.apply(ObjectOp::Hold, object.ty.clone(), [object]) } else { object }
}

/// Builds a display, so that every use of the result means one object.
pub fn built(cx: &Context, value: Expr) -> Result<Expr> {
    if matches!(value.kind, Kind::Display(_)) && cx.has_gil() {
        to_object(cx, value)
    } else if value.ty.holds_class() {
        // Nothing may be moved from it then.
        Ok(Expr { repr: Repr::Plain, ..value })
    } else {
        Ok(value)
    }
}

pub fn to_objects(cx: &Context, values: impl IntoIterator<Item = Expr>) -> Result<Vec<Expr>> {
    values.into_iter().map(|value| to_object(cx, value)).collect()
}

/// `value` as a Python object. That keeps its type if it has an object's.
pub fn to_object(cx: &Context, value: Expr) -> Result<Expr> {
    let ty = if value.ty.is_object() { value.ty.clone() } else { Type::OBJECT };
    if let Some(constant) = as_constant(&value) {
        return Ok(Expr { ty, ..cx.constant_object(constant) });
    }
    let (routine, wide) = match (value.ty.clone(), value.repr) {
        _ if value.is_reference() => return Ok(value),
        _ if let Kind::Display(items) = value.kind => {
            let routine = if ty == Type::LIST { Routine::BuildList } else { Routine::BuildTuple };
            return Ok(cx.apply(ObjectOp::Gather(routine), ty, to_objects(cx, items)?));
        }
        _ if let Kind::Functions(functions) = value.kind => {
            return function_object(cx, *functions);
        }
        (_, Repr::Run(_)) => return run_object(cx, value),
        (_, Repr::Unboxed(_)) => return Ok(Expr { ty, ..to_object(cx, in_c(cx, value))? }),
        (Type::Cpp(_), _) => return cpp::to_object(cx, value),
        (Type::SoftComplex, _) => return soft_object(cx, value),
        // As in Cython, the call of a `void` function gives `None`.
        (Type::Void, _) => return Ok(cx.constant_object(Constant::None).after(vec![value])),
        (Type::Int(integer), _) if integer.is_truth() => {
            let [yes, no] = [true, false].map(|flag| cx.constant_object(Constant::Bool(flag)));
            return Ok(cx.apply(NumberOp::Select, ty, [truth_in_c(cx, value)?, yes, no]));
        }
        (array @ Type::Array(..), _) if array.decayed().is_string() => {
            return to_object(cx, to_pointer(cx, value)?);
        }
        (Type::Float(_), _) => (Routine::PyFloatFromDouble, Type::DOUBLE),
        (_, Repr::Promoted(_) | Repr::Suffixed(_) | Repr::BitField(_)) => {
            return to_object(cx, cx.stored(value));
        }
        (Type::Int(integer), _) if integer.scalar() == Scalar::U64 => {
            (Routine::PyLongFromSizeT, Type::SIZE_T)
        }
        (Type::Int(Integer::Ucs4), _) => (Routine::PyUnicodeFromOrdinal, Type::INT),
        (Type::Int(_), _) => (Routine::PyLongFromLong, Type::LONG),
        (other, _) => {
            return cx.require_shape(&other).map(|()| cx.apply(Coercion::ToObject, ty, [value]));
        }
    };
    Ok(cx.apply(routine, ty, [number_as(cx, value, &wide)?]))
}

/// A soft complex number as a `float` if it is real, and else as a `complex`.
fn soft_object(cx: &Context, value: Expr) -> Result<Expr> {
    let mut steps = Steps::default();
    let number = steps.bind(value);
    let [real, imaginary] =
        [0, 1].map(|part| cx.apply(NumberOp::Part(part), Type::DOUBLE, [number.clone()]));
    let complex = cx.retype(number, &Type::Complex(crate::model::types::Float::Double));
    Ok(conditional(cx, truth_of(cx, imaginary)?, [complex, real], &Type::OBJECT)?.after(steps.0))
}

/// `value` as an object of type `to`: it is checked to be `None` or of that class.
pub fn instance_of(cx: &Context, value: Expr, to: &Type) -> Result<Expr> {
    let Type::Object { class, .. } = *to else { return Err(cx.mismatch(&value.ty, to)) };
    let value = cpp::text_of(cx, value)?;
    let object = match (to.builtin_class(), &value.ty) {
        (Some(Builtin::Bytes), Type::Int(integer)) => {
            let number = if integer.scalar().bytes() == 1 {
                value
            } else {
                check_byte(cx, value, ErrorKind::Overflow, "value too large to pack into a byte")?
            };
            let char = Type::Int(Integer::Char);
            let byte =
                cx.apply(MemoryOp::Copy, char.clone().pointer(), [number_as(cx, number, &char)?]);
            cx.apply(Routine::PyBytesFromStringAndSize, to.clone(), [byte, cx.index(1)])
        }
        (Some(Builtin::Bool), ty) if ty.is_number() => {
            to_object(cx, cx.bint(truth_of(cx, value)?))?
        }
        (Some(Builtin::ByteArray), ty) if ty.decayed().is_string() => {
            string_from(cx, StringType::ByteArray, value)?
        }
        (Some(Builtin::Bytes), ty) if ty.decayed().is_string() => {
            string_from(cx, StringType::Bytes, value)?
        }
        (Some(Builtin::Str), ty) if ty.decayed().is_string() => {
            string_from(cx, StringType::Str, value)?
        }
        (Some(Builtin::Tuple), Type::Array(..)) => {
            cx.apply(Routine::PySequenceTuple, to.clone(), [to_object(cx, value)?])
        }
        (builtin, from) => {
            let is_known = value.is_none()
                || class == ObjectClass::Any
                || builtin == Some(Builtin::Int) && from.is_integer() && !from.boxes_specially()
                || matches!(from, Type::Object { class: from, .. } if is_within(cx.declarations, *from, class));
            let object = to_object(cx, value)?;
            if is_known { object } else { cx.apply(Coercion::Downcast, to.clone(), [object]) }
        }
    };
    Ok(cx.retype(object, to))
}

/// The Python string with the bytes of a C string or of a slice of one.
pub fn string_from(cx: &Context, class: StringType, text: Expr) -> Result<Expr> {
    let mut steps = Steps::default();
    let text = steps.bind(text);
    let mut arguments = vec![to_pointer(cx, text.clone())?, length_of(cx, text)?];
    let routine = match class {
        StringType::Bytes => Routine::PyBytesFromStringAndSize,
        StringType::ByteArray => Routine::PyByteArrayFromStringAndSize,
        StringType::Str => {
            let codec = cx.directives.c_string_encoding.codec().unwrap_or("utf8");
            arguments.extend([cx.c_string(codec), cx.null()]);
            Routine::PyUnicodeDecode
        }
    };
    Ok(cx.apply(routine, Type::OBJECT, arguments).after(steps.0))
}

/// `len(value)`.
pub fn length_of(cx: &Context, value: Expr) -> Result<Expr> {
    let known = |length: usize, value: Expr| cx.index(length as i64).after(vec![value]);
    Ok(match &value.ty {
        Type::View(_) => cx.apply(crate::typed::ViewOp::Extent(0), Type::SSIZE_T, [value]),
        _ if let Some(length) = cpp::length(cx, &value)? => length,
        _ if value.is_run() => cx.apply(MemoryOp::RunLength, Type::SSIZE_T, [value]),
        ty if ty.decayed().is_string() => {
            cx.apply(MemoryOp::TextLength, Type::SSIZE_T, [to_pointer(cx, value)?])
        }
        Type::Array(_, length) => known(*length as usize, value),
        Type::Tuple(items) => known(items.len(), value),
        _ if value.is_sequence() => {
            cx.sequence_length(value, "object of type 'NoneType' has no len()")
        }
        _ => cx.apply(Routine::PyObjectSize, Type::SSIZE_T, [to_object(cx, value)?]),
    })
}

/// Converts an object to a C value. A `float`, or an `int` that fits, takes a short cut.
pub fn unbox(cx: &Context, value: Expr, to: &Type) -> Result<Expr> {
    let (is_reference, mut object, mut steps) =
        (value.is_reference(), to_object(cx, value)?, Steps::default());
    cx.size_of(to)?;
    cx.require_shape(to)?;
    let general = |object: Expr, to: &Type| cx.apply(Coercion::FromObject, to.clone(), [object]);
    let unboxed = match to {
        Type::Float(_) if is_reference => {
            steps.pin(&mut object);
            let sides = [
                cx.apply(ObjectOp::FloatValue, Type::DOUBLE, [object.clone()]),
                general(object.clone(), &Type::DOUBLE),
            ];
            let is_float = cx.test(ObjectOp::IsFloat, [object]);
            number_as(cx, conditional(cx, is_float, sides, &Type::DOUBLE)?, to)?
        }
        Type::Int(integer) if is_reference && !to.boxes_specially() => {
            steps.pin(&mut object);
            let number = steps.bind(cx.apply(ObjectOp::SmallInteger, Type::LONG, [object.clone()]));
            let (least, most) = integer.scalar().range();
            let limits = [
                (CompareOp::Ge, least.max(i128::from(i64::MIN) + 1)),
                (CompareOp::Le, most.min(i64::MAX.into())),
            ];
            let tests = limits.map(|(op, limit)| {
                cx.test(op, [number.clone(), cx.constant(Type::LONG, limit as i64)])
            });
            let fits = cx.test(NumberOp::Binary(BinaryOp::And), tests);
            conditional(cx, fits, [number_as(cx, number, to)?, general(object, to)], to)?
        }
        _ => general(object, to),
    };
    Ok(unboxed.after(steps.0))
}
