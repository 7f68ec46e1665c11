//! Conversions between numbers.
//!
//! All three languages convert as a C cast does: integers wrap, floats round to the nearest, and a
//! complex number gives up its imaginary part. They differ only where C leaves the result
//! undefined, which [`FloatToInteger`] decides.

use hotloop_ir::{BinaryOp, Builder, DType, DTypeKind, Expr, Scalar, ShortFloat, Value};

use super::Number;

/// What NaN, or a float that an integer type cannot hold, converts to. Programs rely on it, so each
/// language gives what the compiler that it stands in for gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatToInteger {
    /// LLVM's code for x86-64, which Numba runs. It converts to the narrower of `i32` and `i64` that
    /// holds the whole target type, gets that type's least value on overflow, and drops upper bits.
    Llvm,
    /// gcc's code for x86-64, which Cython modules run. It differs from LLVM's in that a float from
    /// 2⁶⁴ on gives a `uint64` of zero.
    Gcc,
    /// NVIDIA's GPUs, which snippets are written for. The result saturates. NaN gives zero from
    /// `float` to 32 bits, and otherwise only the top bit. A type narrower than `int` gets the low
    /// bits of the `int`, or of the `unsigned` if it has no sign.
    Cuda,
}

impl FloatToInteger {
    fn apply(self, builder: &mut Builder, float: Value, to: Scalar) -> Value {
        match self {
            Self::Cuda => truncate_as_ptx(builder, float, to),
            Self::Gcc if to == Scalar::U64 => {
                let whole = truncate_as_x86(builder, float, to);
                let limit = builder.float(builder.type_of(float), 2f64.powi(64));
                let (is_beyond, zero) = (builder.ge(float, limit), builder.int(to, 0));
                builder.select(is_beyond, zero, whole)
            }
            Self::Llvm | Self::Gcc => truncate_as_x86(builder, float, to),
        }
    }
}

/// PTX's `cvt.rzi`.
fn truncate_as_ptx(builder: &mut Builder, float: Value, to: Scalar) -> Value {
    let from = builder.scalar_of(float);
    let wide =
        if matches!(to, Scalar::U8 | Scalar::U16) { Scalar::U32 } else { crate::c::promoted(to) };
    let top_bit = 1u64 << (wide.bytes() * 8 - 1);
    // The low bits of an `int` with only its top bit set are zero as well.
    let whole = if to != wide || (from == Scalar::F32 && to.bytes() == 4) {
        builder.convert(float, wide)
    } else if to.range().0 < 0 {
        // This is right for NaN and for negative overflow, and is one instruction on x86-64.
        let whole = builder.convert_or_least(float, to);
        let limit = builder.float(from, top_bit as f64);
        let (is_beyond, most) = (builder.ge(float, limit), builder.constant(to, top_bit - 1));
        builder.select(is_beyond, most, whole)
    } else {
        let (whole, is_nan) = (builder.convert(float, to), builder.ne(float, float));
        let for_nan = builder.constant(to, top_bit);
        builder.select(is_nan, for_nan, whole)
    };
    builder.convert(whole, to)
}

fn truncate_as_x86(builder: &mut Builder, float: Value, to: Scalar) -> Value {
    let wide = if to.range().1 <= i32::MAX.into() { Scalar::I32 } else { Scalar::I64 };
    let mut whole = builder.convert_or_least(float, wide);
    if to == Scalar::U64 {
        // From 2⁶³ on `whole` is the top bit alone, and the other bits are those of the excess.
        let top_bit = builder.float(builder.type_of(float), 2f64.powi(63));
        let excess = builder.sub(float, top_bit);
        let excess = builder.convert_or_least(excess, wide);
        let sign = builder.binary_with(BinaryOp::Shr, whole, 63);
        let other_bits = builder.and(excess, sign);
        whole = builder.or(whole, other_bits);
    }
    builder.convert(whole, to)
}

/// The bits of the 16-bit float nearest to `value`. It goes through `float` where that cannot round
/// twice, since hardware narrows a `float` in one instruction.
fn narrow(builder: &mut Builder, value: Value, format: ShortFloat) -> Value {
    let source = builder.scalar_of(value);
    // Every integer that `float` rounds is too large for a half, but not for a `bfloat16`.
    let is_exact = source == Scalar::F32 || (format == ShortFloat::Half && !source.is_float());
    let wide = builder.convert(value, if is_exact { Scalar::F32 } else { Scalar::F64 });
    builder.emit(Scalar::U16, Expr::Narrow(format, wide))
}

impl Number {
    /// [`Self::cast`] by the rule of [`FloatToInteger::Llvm`].
    pub fn convert(self, builder: &mut Builder, to: DType) -> Self {
        self.cast(builder, to, FloatToInteger::Llvm)
    }

    /// This number as a `to`.
    pub fn cast(self, builder: &mut Builder, to: DType, rule: FloatToInteger) -> Self {
        if self.dtype == to {
            return self;
        }
        if let Some(format) = self.dtype.short_float() {
            let wide = builder.emit(Scalar::F32, Expr::Widen(format, self.real));
            return Self::real(DType::Float32, wide).cast(builder, to, rule);
        }
        if let Some(format) = to.short_float() {
            return Self::real(to, narrow(builder, self.real, format));
        }
        if to == DType::Bool {
            return Self::real(to, self.is_true(builder));
        }
        if self.dtype.part().is_float() && to.part().is_integer() {
            return Self::real(to, rule.apply(builder, self.real, to.part()));
        }
        let imaginary = (to.kind() == DTypeKind::Complex).then(|| match self.imaginary {
            Some(imaginary) => builder.convert(imaginary, to.part()),
            None => builder.constant(to.part(), 0),
        });
        Self { dtype: to, real: builder.convert(self.real, to.part()), imaginary }
    }
}

#[cfg(test)]
mod tests {
    use super::FloatToInteger::{Cuda, Gcc, Llvm};
    use super::*;

    /// The bits of the result, which the builder folds.
    fn cast(from: DType, bits: u64, to: DType, rule: FloatToInteger) -> Option<u64> {
        let builder = &mut Builder::new("cast");
        let number = Number::real(from, builder.constant(from.part(), bits));
        let result = number.cast(builder, to, rule);
        builder.constant_of(result.real)
    }

    #[test]
    fn a_float_out_of_range_follows_the_rule() {
        for (value, to, expected) in [
            (-2.9, DType::Int8, [0xFE; 3]),
            (-2.9, DType::UInt16, [0xFFFE, 0xFFFE, 0]),
            (300.0, DType::UInt8, [44; 3]),
            (1e10, DType::Int16, [0, 0, 0xFFFF]),
            (1e10, DType::Int32, [1 << 31, 1 << 31, (1 << 31) - 1]),
            (-1.0, DType::UInt32, [0xFFFF_FFFF, 0xFFFF_FFFF, 0]),
            (1e19, DType::UInt64, [10_000_000_000_000_000_000; 3]),
            (1e20, DType::UInt64, [1 << 63, 0, u64::MAX]),
        ] {
            let results =
                [Llvm, Gcc, Cuda].map(|rule| cast(DType::Float64, f64::to_bits(value), to, rule));
            assert_eq!(results, expected.map(Some), "{value} as {to}");
        }
    }

    /// Each number lies just above a tie, which rounding to `float` first would make exact.
    #[test]
    fn a_short_float_is_rounded_once() {
        let double = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(cast(DType::Float64, double.to_bits(), DType::Float16, Llvm), Some(0x3C01));
        assert_eq!(cast(DType::Int32, 1 << 30 | 1 << 22 | 1, DType::BFloat16, Llvm), Some(0x4E81));
    }
}
