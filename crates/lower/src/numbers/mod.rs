//! Numbers of any dtype as IR values, with their conversions, comparisons and arithmetic.

mod arithmetic;
mod complex;
mod convert;
mod either_sign;
mod elementary;
pub mod floats;
mod power;

use hotloop_ir::{Builder, CompareOp, DType, DTypeKind, MathFn, Scalar, UnaryOp, Value};

pub use arithmetic::Arithmetic;
pub use complex::ComplexDivision;
pub use convert::FloatToInteger;
pub use either_sign::EitherSign;
pub use elementary::{Elementary, complex_power};
pub use power::integer_power;

/// The dtype whose elements are exactly this scalar. An address has none.
pub const fn dtype_of(scalar: Scalar) -> Option<DType> {
    Some(match scalar {
        Scalar::Bool => DType::Bool,
        Scalar::I8 => DType::Int8,
        Scalar::I16 => DType::Int16,
        Scalar::I32 => DType::Int32,
        Scalar::I64 => DType::Int64,
        Scalar::U8 => DType::UInt8,
        Scalar::U16 => DType::UInt16,
        Scalar::U32 => DType::UInt32,
        Scalar::U64 => DType::UInt64,
        Scalar::F32 => DType::Float32,
        Scalar::F64 => DType::Float64,
        _ => return None,
    })
}

/// A real or complex number. A 16-bit float is held as its bits.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub dtype: DType,
    pub real: Value,
    /// Present exactly when the dtype is complex.
    pub imaginary: Option<Value>,
}

impl Number {
    pub fn new(dtype: DType, parts: &[Value]) -> Self {
        Self { dtype, real: parts[0], imaginary: parts.get(1).copied() }
    }

    pub fn real(dtype: DType, real: Value) -> Self {
        Self { dtype, real, imaginary: None }
    }

    pub fn one(builder: &mut Builder, dtype: DType) -> Self {
        Self::real(DType::Bool, builder.bool(true)).convert(builder, dtype)
    }

    pub fn parts(self) -> Vec<Value> {
        [self.real].into_iter().chain(self.imaginary).collect()
    }

    pub fn load(builder: &mut Builder, dtype: DType, address: Value) -> Self {
        let parts: Vec<_> = (0..dtype.part_count() as i64)
            .map(|part| {
                let address = builder.offset_by(address, part * i64::from(dtype.part().bytes()));
                builder.load(dtype.part(), address)
            })
            .collect();
        Self::new(dtype, &parts)
    }

    pub fn store(self, builder: &mut Builder, address: Value) {
        for (part, value) in (0..).zip(self.parts()) {
            let address = builder.offset_by(address, part * i64::from(self.dtype.part().bytes()));
            builder.store(address, value);
        }
    }

    /// Whether it is not zero.
    pub fn is_true(self, builder: &mut Builder) -> Value {
        if self.dtype.short_float().is_some() {
            return self.convert(builder, DType::Float32).is_true(builder);
        }
        let real = builder.convert(self.real, Scalar::Bool);
        self.imaginary.map_or(real, |imaginary| {
            let imaginary = builder.convert(imaginary, Scalar::Bool);
            builder.or(real, imaginary)
        })
    }

    pub fn is_zero(self, builder: &mut Builder) -> Value {
        let is_true = self.is_true(builder);
        builder.not(is_true)
    }

    /// Not for `bool` and 16-bit floats.
    pub fn negate(self, builder: &mut Builder) -> Self {
        let real = builder.unary(UnaryOp::Neg, self.real);
        let imaginary = self.imaginary.map(|part| builder.unary(UnaryOp::Neg, part));
        Self { dtype: self.dtype, real, imaginary }
    }

    /// `1 / self`, of a float or a complex number.
    pub fn reciprocal(self, builder: &mut Builder) -> Option<Self> {
        let one = Self::one(builder, self.dtype);
        Arithmetic::Divide.apply(builder, one, self)
    }

    /// Not for 16-bit floats. That of a complex number is real.
    pub fn abs(self, builder: &mut Builder) -> Self {
        match (self.imaginary, self.dtype.kind()) {
            (Some(imaginary), _) => Self::real(
                Self::part_dtype(self.dtype),
                builder.math(MathFn::Hypot, &[self.real, imaginary]),
            ),
            (None, DTypeKind::Bool | DTypeKind::Unsigned) => self,
            (None, _) => Self::real(self.dtype, builder.unary(UnaryOp::Abs, self.real)),
        }
    }

    /// The dtype of either half of a complex number, and of any other number itself.
    pub fn part_dtype(dtype: DType) -> DType {
        match dtype {
            DType::Complex64 => DType::Float32,
            DType::Complex128 => DType::Float64,
            other => other,
        }
    }

    /// Both have one dtype, which is not a 16-bit float. Complex numbers are ordered as in NumPy,
    /// by the real part first.
    pub fn compare(self, builder: &mut Builder, op: CompareOp, other: Self) -> Value {
        let (Some(left), Some(right)) = (self.imaginary, other.imaginary) else {
            return builder.compare(op, self.real, other.real);
        };
        let is_tied = builder.eq(self.real, other.real);
        let by_imaginary = builder.compare(op, left, right);
        let by_real = builder.compare(op, self.real, other.real);
        builder.select(is_tied, by_imaginary, by_real)
    }

    /// Compares the values of two integers of any dtypes, even `uint64` with a negative number.
    pub fn compare_integers(self, builder: &mut Builder, op: CompareOp, other: Self) -> Value {
        let is_unsigned = self.dtype == DType::UInt64 || other.dtype == DType::UInt64;
        let wide = if is_unsigned { Scalar::U64 } else { Scalar::I64 };
        let [left, right] = [self, other].map(|side| builder.convert(side.real, wide));
        let plain = builder.compare(op, left, right);
        let signed = [self, other].into_iter().position(|side| side.dtype.part().is_signed());
        let Some(side) = signed.filter(|_| is_unsigned) else { return plain };
        let is_negative = builder.compare_with(CompareOp::Lt, [self, other][side].real, 0);
        let holds_if_negative = builder.bool(match op {
            CompareOp::Eq => false,
            CompareOp::Ne => true,
            CompareOp::Lt | CompareOp::Le => side == 0,
            CompareOp::Gt | CompareOp::Ge => side == 1,
        });
        builder.select(is_negative, holds_if_negative, plain)
    }

    pub fn select(builder: &mut Builder, condition: Value, a: Self, b: Self) -> Self {
        let parts = a.parts().into_iter().zip(b.parts());
        let parts: Vec<_> = parts.map(|(a, b)| builder.select(condition, a, b)).collect();
        Self::new(a.dtype, &parts)
    }
}
