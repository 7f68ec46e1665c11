//! The element types of arrays, and how each is held in IR values.

use crate::{Scalar, ShortFloat};

named_enum! {
    /// An array's element type, under its NumPy name.
    DType {
        Bool = "bool",
        Int8 = "int8",
        Int16 = "int16",
        Int32 = "int32",
        Int64 = "int64",
        UInt8 = "uint8",
        UInt16 = "uint16",
        UInt32 = "uint32",
        UInt64 = "uint64",
        Float16 = "float16",
        BFloat16 = "bfloat16",
        Float32 = "float32",
        Float64 = "float64",
        Complex64 = "complex64",
        Complex128 = "complex128",
    }
}

/// The families of dtypes, in the order in which NumPy's `same_kind` casts may climb.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DTypeKind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

impl DType {
    /// The type of each value that holds an element: the bits of a 16-bit float, either half of
    /// a complex number, and otherwise the element itself.
    #[inline]
    pub const fn part(self) -> Scalar {
        match self {
            Self::Bool => Scalar::Bool,
            Self::Int8 => Scalar::I8,
            Self::Int16 => Scalar::I16,
            Self::Int32 => Scalar::I32,
            Self::Int64 => Scalar::I64,
            Self::UInt8 => Scalar::U8,
            Self::UInt16 | Self::Float16 | Self::BFloat16 => Scalar::U16,
            Self::UInt32 => Scalar::U32,
            Self::UInt64 => Scalar::U64,
            Self::Float32 | Self::Complex64 => Scalar::F32,
            Self::Float64 | Self::Complex128 => Scalar::F64,
        }
    }

    /// How many values hold an element: two for a complex number, real part first.
    #[inline]
    pub const fn part_count(self) -> usize {
        if matches!(self.kind(), DTypeKind::Complex) { 2 } else { 1 }
    }

    #[inline]
    pub const fn bytes(self) -> usize {
        self.part().bytes() as usize * self.part_count()
    }

    #[inline]
    pub const fn kind(self) -> DTypeKind {
        match self {
            Self::Bool => DTypeKind::Bool,
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => DTypeKind::Signed,
            Self::UInt8 | Self::UInt16 | Self::UInt32 | Self::UInt64 => DTypeKind::Unsigned,
            Self::Float16 | Self::BFloat16 | Self::Float32 | Self::Float64 => DTypeKind::Float,
            Self::Complex64 | Self::Complex128 => DTypeKind::Complex,
        }
    }

    /// Whether NumPy calls the cast safe.
    pub fn fits_in(self, to: Self) -> bool {
        use DTypeKind::*;
        let (have, room) = (self.part().bytes(), to.part().bytes());
        match (self.kind(), to.kind()) {
            _ if self == to => true,
            (Bool, _) => true,
            (a, b) if a > b => false,
            // NumPy calls a 64-bit integer safe as a double, though it may round.
            (Unsigned | Signed, Float | Complex) => room > have || room == 8,
            (Float, Complex) => room >= have,
            _ => room > have,
        }
    }

    /// The smallest type that both can safely be cast to.
    pub fn promote(self, other: Self) -> Self {
        let common = Self::ALL.iter().copied().filter(|to| self.fits_in(*to) && other.fits_in(*to));
        common.min_by_key(|to| (to.kind(), to.bytes())).unwrap_or(Self::Complex128)
    }

    pub const fn short_float(self) -> Option<ShortFloat> {
        match self {
            Self::Float16 => Some(ShortFloat::Half),
            Self::BFloat16 => Some(ShortFloat::Brain),
            _ => None,
        }
    }
}
