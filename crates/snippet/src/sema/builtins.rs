//! The table of builtins: the functions that map onto IR operations. `lower/builtins` emits them.
//! Functions that can be written in the snippet language are in the library instead.

use hotloop_ir::Scalar::{self, F32, F64, I16, I32, I64, U16, U32, U64};
use hotloop_ir::{AtomicOp, BinaryOp, CompareOp, MathFn, ShortFloat, UnaryOp};
use hotloop_lower::Elementary;

use super::{Spelling, Type};
use crate::library;

#[derive(Clone, Copy)]
pub enum Builtin {
    /// A floating-point function, in this precision or else in that of its arguments.
    Real(Real, Option<Scalar>),
    /// An operation on this type, or else on its argument's promoted type.
    Unary(UnaryOp, Option<Scalar>),
    Binary(BinaryOp, Scalar),
    /// Counts bits, and gives an `int`.
    Count(UnaryOp, Scalar),
    /// `min` for `Lt` and `max` for `Gt`, on this type or else on the arguments' common type.
    Extreme(CompareOp, Option<Scalar>),
    /// `__float_as_int` and the like.
    Reinterpret(Type<'static>, Type<'static>),
    /// `__float2int_rn` and the like: the source type, the rounding and the result type.
    Convert(Type<'static>, Option<UnaryOp>, Type<'static>),
    Atomic(Atomic),
    /// A function of complex numbers that are given as their parts.
    Complex(Complex),
    Assert,
}

#[derive(Clone, Copy)]
pub enum Complex {
    Divide,
    Power,
    Elementary(Elementary),
}

#[derive(Clone, Copy)]
pub enum Real {
    Math(MathFn),
    Unary(UnaryOp),
    CopySign,
    Fma,
    IsNan,
    /// Compares the magnitude with infinity.
    Magnitude(CompareOp),
    SignBit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Atomic {
    Direct(AtomicOp),
    Subtract,
    /// Counts up to the operand, then starts again from zero.
    Increment,
    /// Counts down to zero, then starts again from the operand.
    Decrement,
}

/// The floating-point functions that are not a [`MathFn`] of the same name. Every floating-point
/// function also exists as `namef` and `__namef`, for `float`.
const REALS: &[(&str, Real)] = &[
    ("sqrt", Real::Unary(UnaryOp::Sqrt)),
    ("fabs", Real::Unary(UnaryOp::Abs)),
    ("floor", Real::Unary(UnaryOp::Floor)),
    ("ceil", Real::Unary(UnaryOp::Ceil)),
    ("trunc", Real::Unary(UnaryOp::Trunc)),
    ("rint", Real::Unary(UnaryOp::Rint)),
    ("nearbyint", Real::Unary(UnaryOp::Rint)),
    ("scalbn", Real::Math(MathFn::Ldexp)),
    ("scalbln", Real::Math(MathFn::Ldexp)),
    ("copysign", Real::CopySign),
    ("fma", Real::Fma),
    ("isnan", Real::IsNan),
    ("isinf", Real::Magnitude(CompareOp::Eq)),
    ("isfinite", Real::Magnitude(CompareOp::Lt)),
    ("signbit", Real::SignBit),
];

const NAMED: &[(&str, Builtin)] = &[
    ("abs", Builtin::Unary(UnaryOp::Abs, None)),
    ("labs", Builtin::Unary(UnaryOp::Abs, Some(I64))),
    ("llabs", Builtin::Unary(UnaryOp::Abs, Some(I64))),
    ("min", Builtin::Extreme(CompareOp::Lt, None)),
    ("max", Builtin::Extreme(CompareOp::Gt, None)),
    ("umin", Builtin::Extreme(CompareOp::Lt, Some(U32))),
    ("umax", Builtin::Extreme(CompareOp::Gt, Some(U32))),
    ("llmin", Builtin::Extreme(CompareOp::Lt, Some(I64))),
    ("llmax", Builtin::Extreme(CompareOp::Gt, Some(I64))),
    ("ullmin", Builtin::Extreme(CompareOp::Lt, Some(U64))),
    ("ullmax", Builtin::Extreme(CompareOp::Gt, Some(U64))),
    ("assert", Builtin::Assert),
    ("__complex_divide", Builtin::Complex(Complex::Divide)),
    ("__complex_pow", Builtin::Complex(Complex::Power)),
    ("fdividef", Builtin::Binary(BinaryOp::Div, F32)),
    ("__fdividef", Builtin::Binary(BinaryOp::Div, F32)),
    ("__fadd_rn", Builtin::Binary(BinaryOp::Add, F32)),
    ("__fsub_rn", Builtin::Binary(BinaryOp::Sub, F32)),
    ("__fmul_rn", Builtin::Binary(BinaryOp::Mul, F32)),
    ("__fdiv_rn", Builtin::Binary(BinaryOp::Div, F32)),
    ("__dadd_rn", Builtin::Binary(BinaryOp::Add, F64)),
    ("__dsub_rn", Builtin::Binary(BinaryOp::Sub, F64)),
    ("__dmul_rn", Builtin::Binary(BinaryOp::Mul, F64)),
    ("__ddiv_rn", Builtin::Binary(BinaryOp::Div, F64)),
    ("__fsqrt_rn", Builtin::Unary(UnaryOp::Sqrt, Some(F32))),
    ("__dsqrt_rn", Builtin::Unary(UnaryOp::Sqrt, Some(F64))),
    ("__frsqrt_rn", Builtin::Real(Real::Math(MathFn::Rsqrt), Some(F32))),
    ("__fmaf_rn", Builtin::Real(Real::Fma, Some(F32))),
    ("__fma_rn", Builtin::Real(Real::Fma, Some(F64))),
    ("__popc", Builtin::Count(UnaryOp::PopCount, U32)),
    ("__popcll", Builtin::Count(UnaryOp::PopCount, U64)),
    ("__clz", Builtin::Count(UnaryOp::LeadingZeros, U32)),
    ("__clzll", Builtin::Count(UnaryOp::LeadingZeros, U64)),
    ("__builtin_ctz", Builtin::Count(UnaryOp::TrailingZeros, U32)),
    ("__builtin_ctzll", Builtin::Count(UnaryOp::TrailingZeros, U64)),
    ("__brev", Builtin::Unary(UnaryOp::ReverseBits, Some(U32))),
    ("__brevll", Builtin::Unary(UnaryOp::ReverseBits, Some(U64))),
    ("__mulhi", Builtin::Binary(BinaryOp::MulHigh, I32)),
    ("__umulhi", Builtin::Binary(BinaryOp::MulHigh, U32)),
    ("__mul64hi", Builtin::Binary(BinaryOp::MulHigh, I64)),
    ("__umul64hi", Builtin::Binary(BinaryOp::MulHigh, U64)),
    ("atomicAdd", Builtin::Atomic(Atomic::Direct(AtomicOp::Add))),
    ("atomicSub", Builtin::Atomic(Atomic::Subtract)),
    ("atomicMin", Builtin::Atomic(Atomic::Direct(AtomicOp::Min))),
    ("atomicMax", Builtin::Atomic(Atomic::Direct(AtomicOp::Max))),
    ("atomicAnd", Builtin::Atomic(Atomic::Direct(AtomicOp::And))),
    ("atomicOr", Builtin::Atomic(Atomic::Direct(AtomicOp::Or))),
    ("atomicXor", Builtin::Atomic(Atomic::Direct(AtomicOp::Xor))),
    ("atomicExch", Builtin::Atomic(Atomic::Direct(AtomicOp::Exchange))),
    ("atomicCAS", Builtin::Atomic(Atomic::Direct(AtomicOp::CompareExchange))),
    ("atomicInc", Builtin::Atomic(Atomic::Increment)),
    ("atomicDec", Builtin::Atomic(Atomic::Decrement)),
];

/// The types as the names of conversions spell them.
const SPELLED_TYPES: &[(&str, Type<'static>)] = &[
    ("float", Type::number(F32)),
    ("double", Type::number(F64)),
    ("half", Type::ShortFloat(ShortFloat::Half, Spelling::Alternate)),
    ("bfloat16", Type::ShortFloat(ShortFloat::Brain, Spelling::Alternate)),
    ("short", Type::number(I16)),
    ("ushort", Type::number(U16)),
    ("int", Type::number(I32)),
    ("uint", Type::number(U32)),
    ("ll", Type::number(I64)),
    ("longlong", Type::number(I64)),
    ("ull", Type::number(U64)),
];

const ROUNDINGS: &[(&str, UnaryOp)] =
    &[("rn", UnaryOp::Rint), ("rz", UnaryOp::Trunc), ("rd", UnaryOp::Floor), ("ru", UnaryOp::Ceil)];

fn entry<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry)
}

/// Whether a builtin or a library function has this name.
pub fn is_predeclared(name: &str) -> bool {
    find(name).is_some() || library::function(name).is_some()
}

pub fn find(name: &str) -> Option<Builtin> {
    let real = |name| entry(REALS, name).or_else(|| MathFn::from_name(name).map(Real::Math));
    let single = || real(name.trim_start_matches("__").strip_suffix('f')?);
    let elementary = || Elementary::named(name.strip_prefix("__complex_")?);
    let scoped = || name.strip_suffix("_block").or(name.strip_suffix("_system"));
    real(name)
        .map(|function| Builtin::Real(function, None))
        .or_else(|| {
            entry(NAMED, scoped().filter(|name| name.starts_with("atomic")).unwrap_or(name))
        })
        .or_else(|| single().map(|function| Builtin::Real(function, Some(F32))))
        .or_else(|| elementary().map(|it| Builtin::Complex(Complex::Elementary(it))))
        .or_else(|| conversion(name.strip_prefix("__")?))
}

fn conversion(name: &str) -> Option<Builtin> {
    let bytes = |ty| if let Type::Number(scalar, _) = ty { scalar.bytes() } else { 2 };
    if let Some((from, to)) = name.split_once("_as_") {
        let (from, to) = (entry(SPELLED_TYPES, from)?, entry(SPELLED_TYPES, to)?);
        return (bytes(from) == bytes(to)).then_some(Builtin::Reinterpret(from, to));
    }
    let (types, rounding) = name.split_once('_').unwrap_or((name, ""));
    let (from, to) = types.split_once('2')?;
    let (from, to) = (entry(SPELLED_TYPES, from)?, entry(SPELLED_TYPES, to)?);
    if to.is_integral() && !from.is_integral() {
        return Some(Builtin::Convert(from, Some(entry(ROUNDINGS, rounding)?), to));
    }
    // The IR rounds between floats only to the nearest.
    matches!(rounding, "" | "rn").then_some(Builtin::Convert(from, None, to))
}

/// The main spelling of each builtin, for suggestions.
pub fn names() -> impl Iterator<Item = &'static str> {
    let math = MathFn::ALL.iter().map(|function| function.name());
    math.chain(REALS.iter().map(|(name, _)| *name)).chain(NAMED.iter().map(|(name, _)| *name))
}

impl Builtin {
    pub fn arity(self) -> usize {
        match self {
            Self::Real(Real::Math(function), _) => function.arity(),
            Self::Complex(Complex::Elementary(_)) => 2,
            Self::Complex(_) => 4,
            Self::Real(Real::Fma, _) | Self::Atomic(Atomic::Direct(AtomicOp::CompareExchange)) => 3,
            Self::Real(Real::CopySign, _)
            | Self::Binary(..)
            | Self::Extreme(..)
            | Self::Atomic(_) => 2,
            _ => 1,
        }
    }
}

impl Real {
    /// `float` if every argument is, apart from an integer exponent or a Bessel function's order.
    pub fn precision(self, arguments: &[Scalar]) -> Scalar {
        let counted = match (self, arguments) {
            (Self::Math(MathFn::Ldexp), _) | (Self::Math(MathFn::Pow), [_, I32]) => &arguments[..1],
            (Self::Math(MathFn::BesselJn | MathFn::BesselYn), _) => &arguments[1..],
            _ => arguments,
        };
        if counted.iter().all(|scalar| *scalar == F32) { F32 } else { F64 }
    }
}
