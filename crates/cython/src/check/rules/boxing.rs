//! Conversions between C values and Python objects. Common numbers take a short cut, and the rest
//! is left to the run-time description of the type.

use hotloop_ir::{BinaryOp, CompareOp, ErrorKind, Routine, Scalar};

use super::{Result, Rules, Steps};
use crate::directives::StringType;
use crate::model::builtins::Builtin;
use crate::model::symbols::Value as Literal;
use crate::model::types::{Integer, ObjectClass, Type};
use crate::typed::{Coercion, Expr, Kind, MemoryOp, NumberOp, ObjectOp, Repr};
use crate::unit::tables::{Constant, Slot};

impl Type {
    /// Whether it is an integer whose Python form is something other than a plain `int`.
    pub(crate) fn boxes_specially(&self) -> bool {
        matches!(self, Self::Int(Integer::Bint | Integer::Ucs4) | Self::Enum(..))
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

impl Rules<'_> {
    pub fn static_object(&self, slot: Slot) -> Expr {
        self.apply(ObjectOp::Static(slot), Type::OBJECT, [])
    }

    pub fn constant_object(&self, constant: Constant) -> Expr {
        self.static_object(Slot::Constant(constant))
    }

    pub fn string(&self, text: &str) -> Expr {
        self.constant_object(Constant::Str(text.into()))
    }

    pub fn builtin(&self, name: &str) -> Expr {
        self.static_object(Slot::Builtin(name.into()))
    }

    pub fn class_object(&self, class: ObjectClass) -> Expr {
        self.apply(ObjectOp::Class(class), Type::TYPE, [])
    }

    /// A borrowed object that stays alive while other code runs. Without the GIL, none does.
    pub fn held(&self, object: Expr) -> Expr {
        if self.has_gil() {
            self.apply(ObjectOp::Hold, object.ty.clone(), [object])
        } else {
            object
        }
    }

    /// Builds a display, so that every use of the result means one object.
    pub fn built(&self, value: Expr) -> Result<Expr> {
        if matches!(value.kind, Kind::Display(_)) && self.has_gil() {
            self.object(value)
        } else {
            Ok(value)
        }
    }

    pub fn objects(&self, values: impl IntoIterator<Item = Expr>) -> Result<Vec<Expr>> {
        values.into_iter().map(|value| self.object(value)).collect()
    }

    pub fn require_shape(&self, ty: &Type) -> Result<()> {
        if self.declarations.is_convertible(ty) {
            Ok(())
        } else {
            Err(self.declarations.unconvertible(ty, self.span))
        }
    }

    /// `value` as a Python object. That keeps its type if it has an object's.
    pub fn object(&self, value: Expr) -> Result<Expr> {
        let ty = if value.ty.is_object() { value.ty.clone() } else { Type::OBJECT };
        if let Some(constant) = as_constant(&value) {
            return Ok(Expr { ty, ..self.constant_object(constant) });
        }
        let (routine, wide) = match (value.ty.clone(), value.repr) {
            _ if value.is_reference() => return Ok(value),
            _ if let Kind::Display(items) = value.kind => {
                let routine =
                    if ty == Type::LIST { Routine::BuildList } else { Routine::BuildTuple };
                return Ok(self.apply(ObjectOp::Gather(routine), ty, self.objects(items)?));
            }
            _ if let Kind::Functions(functions) = value.kind => {
                return self.function_object(*functions);
            }
            (_, Repr::Run(_)) => return self.run_object(value),
            (_, Repr::Unboxed(_)) => return Ok(Expr { ty, ..self.object(self.in_c(value))? }),
            (Type::SoftComplex, _) => return self.soft_object(value),
            (Type::Void, _) => return Err(self.error("a `void` function gives no value")),
            (Type::BINT, _) => {
                let [yes, no] =
                    [true, false].map(|flag| self.constant_object(Constant::Bool(flag)));
                return Ok(self.apply(NumberOp::Select, ty, [self.truth(value)?, yes, no]));
            }
            (array @ Type::Array(..), _) if array.decayed().is_string() => {
                return self.object(self.pointer(value)?);
            }
            (Type::Float(_), _) => (Routine::PyFloatFromDouble, Type::DOUBLE),
            (_, Repr::Promoted(_) | Repr::Suffixed(_)) => return self.object(self.stored(value)),
            (Type::Int(integer), _) if integer.scalar() == Scalar::U64 => {
                (Routine::PyLongFromSizeT, Type::SIZE_T)
            }
            (Type::Int(Integer::Ucs4), _) => (Routine::PyUnicodeFromOrdinal, Type::INT),
            (Type::Int(_), _) => (Routine::PyLongFromLong, Type::LONG),
            (other, _) => {
                return self
                    .require_shape(&other)
                    .map(|()| self.apply(Coercion::ToObject, ty, [value]));
            }
        };
        Ok(self.apply(routine, ty, [self.number_as(value, &wide)?]))
    }

    /// A soft complex number as a `float` if it is real, and else as a `complex`.
    fn soft_object(&self, value: Expr) -> Result<Expr> {
        let mut steps = Steps::default();
        let number = steps.bind(value);
        let [real, imaginary] =
            [0, 1].map(|part| self.apply(NumberOp::Part(part), Type::DOUBLE, [number.clone()]));
        let complex = self.retype(number, &Type::Complex(crate::model::types::Float::Double));
        Ok(self.conditional(self.truth(imaginary)?, [complex, real], &Type::OBJECT)?.after(steps.0))
    }

    /// `value` as an object of type `to`: it is checked to be `None` or of that class.
    pub(super) fn instance_of(&self, value: Expr, to: &Type) -> Result<Expr> {
        let Type::Object { class, .. } = *to else { return Err(self.mismatch(&value.ty, to)) };
        let object = match (to.builtin_class(), &value.ty) {
            (Some(Builtin::Bytes), Type::Int(integer)) => {
                let number = if integer.scalar().bytes() == 1 {
                    value
                } else {
                    self.check_byte(
                        value,
                        ErrorKind::Overflow,
                        "value too large to pack into a byte",
                    )?
                };
                let char = Type::Int(Integer::Char);
                let byte = self.apply(
                    MemoryOp::Copy,
                    char.clone().pointer(),
                    [self.number_as(number, &char)?],
                );
                self.apply(Routine::PyBytesFromStringAndSize, to.clone(), [byte, self.index(1)])
            }
            (Some(Builtin::Bool), ty) if ty.is_number() => {
                self.object(self.bint(self.truth(value)?))?
            }
            (Some(Builtin::ByteArray), ty) if ty.decayed().is_string() => {
                self.string_from(StringType::ByteArray, value)?
            }
            (Some(Builtin::Bytes), ty) if ty.decayed().is_string() => {
                self.string_from(StringType::Bytes, value)?
            }
            (Some(Builtin::Str), ty) if ty.decayed().is_string() => {
                self.string_from(StringType::Str, value)?
            }
            (Some(Builtin::Tuple), Type::Array(..)) => {
                self.apply(Routine::PySequenceTuple, to.clone(), [self.object(value)?])
            }
            (builtin, from) => {
                let is_known = value.is_none()
                    || class == ObjectClass::Any
                    || builtin == Some(Builtin::Int)
                        && from.is_integer()
                        && !from.boxes_specially()
                    || matches!(from, Type::Object { class: from, .. } if self.declarations.is_within(*from, class));
                let object = self.object(value)?;
                if is_known { object } else { self.apply(Coercion::Downcast, to.clone(), [object]) }
            }
        };
        Ok(self.retype(object, to))
    }

    /// The Python string with the bytes of a C string or of a slice of one.
    pub(super) fn string_from(&self, class: StringType, text: Expr) -> Result<Expr> {
        let mut steps = Steps::default();
        let text = steps.bind(text);
        let mut arguments = vec![self.pointer(text.clone())?, self.length(text)?];
        let routine = match class {
            StringType::Bytes => Routine::PyBytesFromStringAndSize,
            StringType::ByteArray => Routine::PyByteArrayFromStringAndSize,
            StringType::Str => {
                let codec = self.directives.c_string_encoding.codec().unwrap_or("utf8");
                arguments.extend([
                    self.apply(
                        MemoryOp::Text(codec.into()),
                        Type::Int(Integer::Char).pointer(),
                        [],
                    ),
                    self.null(),
                ]);
                Routine::PyUnicodeDecode
            }
        };
        Ok(self.apply(routine, Type::OBJECT, arguments).after(steps.0))
    }

    /// `len(value)`.
    pub fn length(&self, value: Expr) -> Result<Expr> {
        let known = |length: usize, value: Expr| self.index(length as i64).after(vec![value]);
        Ok(match &value.ty {
            Type::View(_) => self.apply(crate::typed::ViewOp::Extent(0), Type::SSIZE_T, [value]),
            _ if value.is_run() => self.apply(MemoryOp::RunLength, Type::SSIZE_T, [value]),
            ty if ty.decayed().is_string() => {
                self.apply(MemoryOp::TextLength, Type::SSIZE_T, [self.pointer(value)?])
            }
            Type::Array(_, length) => known(*length as usize, value),
            Type::Tuple(items) => known(items.len(), value),
            _ if value.is_sequence() => {
                self.sequence_length(value, "object of type 'NoneType' has no len()")
            }
            _ => self.apply(Routine::PyObjectSize, Type::SSIZE_T, [self.object(value)?]),
        })
    }

    /// `complaint` is the `TypeError` for `None`.
    pub fn sequence_length(&self, sequence: Expr, complaint: &str) -> Expr {
        self.apply(
            ObjectOp::Length,
            Type::SSIZE_T,
            [self.check(sequence, crate::typed::Test::IsNone, ErrorKind::Type, complaint)],
        )
    }

    /// Converts an object to a C value. A `float`, or an `int` that fits, takes a short cut.
    pub(super) fn unbox(&self, value: Expr, to: &Type) -> Result<Expr> {
        let (is_reference, mut object, mut steps) =
            (value.is_reference(), self.object(value)?, Steps::default());
        self.size_of(to)?;
        self.require_shape(to)?;
        let general =
            |object: Expr, to: &Type| self.apply(Coercion::FromObject, to.clone(), [object]);
        let unboxed = match to {
            Type::Float(_) if is_reference => {
                steps.pin(&mut object);
                let sides = [
                    self.apply(ObjectOp::FloatValue, Type::DOUBLE, [object.clone()]),
                    general(object.clone(), &Type::DOUBLE),
                ];
                self.number_as(
                    self.conditional(self.test(ObjectOp::IsFloat, [object]), sides, &Type::DOUBLE)?,
                    to,
                )?
            }
            Type::Int(integer) if is_reference && !to.boxes_specially() => {
                steps.pin(&mut object);
                let number =
                    steps.bind(self.apply(ObjectOp::SmallInteger, Type::LONG, [object.clone()]));
                let (least, most) = integer.scalar().range();
                let limits = [
                    (CompareOp::Ge, least.max(i128::from(i64::MIN) + 1)),
                    (CompareOp::Le, most.min(i64::MAX.into())),
                ];
                let tests = limits.map(|(op, limit)| {
                    self.test(
                        NumberOp::Compare(op),
                        [number.clone(), self.constant(Type::LONG, limit as i64)],
                    )
                });
                self.conditional(
                    self.test(NumberOp::Binary(BinaryOp::And), tests),
                    [self.number_as(number, to)?, general(object, to)],
                    to,
                )?
            }
            _ => general(object, to),
        };
        Ok(unboxed.after(steps.0))
    }
}
