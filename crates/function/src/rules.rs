//! Which type holds the values of two others, and which conversions need no cast.

use std::sync::Arc;

use hotloop_ir::{DType, DTypeKind};
use hotloop_syntax::ast::Operator;

use crate::{ArrayType, Exporter, Internal, Layout, Signature, TimeUnit, Type};

pub(crate) fn is_integral(dtype: DType) -> bool {
    dtype.kind() < DTypeKind::Float
}

/// Numba's safe conversions lead from `uint16` to floats only by way of `int32`.
fn toward_float(dtype: DType) -> DType {
    if dtype == DType::UInt16 { DType::Int32 } else { dtype }
}

/// The type that arithmetic on two scalars computes in, as in Numba: integers widen to 64 bits.
pub(crate) fn scalar_operands(a: DType, b: DType) -> DType {
    match (a.kind(), b.kind()) {
        (DTypeKind::Unsigned, DTypeKind::Unsigned) => DType::UInt64,
        _ if is_integral(a) && is_integral(b) => DType::Int64,
        _ => computable(toward_float(a).promote(toward_float(b))),
    }
}

fn is_bitwise(op: Operator) -> bool {
    matches!(op, Operator::BitAnd | Operator::BitOr | Operator::BitXor)
}

/// Whether numbers of a dtype that an operator computes in have that operator.
pub(crate) fn has_operator(op: Operator, dtype: DType) -> bool {
    use Operator::*;
    match op {
        MatMult => false,
        Add | Sub | Mult | Div | Pow => true,
        FloorDiv | Mod => dtype.kind() != DTypeKind::Complex,
        LShift | RShift | BitAnd | BitOr | BitXor => is_integral(dtype),
    }
}

/// The type that an operator on two scalars computes in.
pub(crate) fn scalar_operator(op: Operator, a: DType, b: DType) -> DType {
    let are_integers = is_integral(a) && is_integral(b);
    match op {
        Operator::Div if are_integers => DType::Float64,
        Operator::LShift | Operator::RShift if are_integers => scalar_operands(a, a),
        Operator::Pow if a.kind() == DTypeKind::Float && is_integral(b) => a,
        _ if is_bitwise(op) && a == DType::Bool && b == DType::Bool => a,
        _ => scalar_operands(a, b),
    }
}

/// The type that an operator on the elements of arrays computes in.
pub(crate) fn ufunc_operator(op: Operator, a: DType, b: DType) -> DType {
    match ufunc_operands(a, b) {
        _ if op == Operator::Div && is_integral(a) && is_integral(b) => {
            ufunc_float(a).promote(ufunc_float(b))
        }
        DType::Bool if !is_bitwise(op) && !matches!(op, Operator::Add | Operator::Mult) => {
            DType::Int8
        }
        dtype => dtype,
    }
}

/// The type that a ufunc computes in. As in Numba, an integer does not widen a float.
pub(crate) fn ufunc_operands(a: DType, b: DType) -> DType {
    computable(match (is_integral(a), is_integral(b)) {
        (true, false) => b,
        (false, true) => a,
        _ => a.promote(b),
    })
}

/// The float type in which a ufunc of floats takes `dtype`.
pub(crate) fn ufunc_float(dtype: DType) -> DType {
    dtype.promote(DType::Float32)
}

/// 16-bit floats are only stored.
pub(crate) fn computable(dtype: DType) -> DType {
    if dtype.short_float().is_some() { DType::Float32 } else { dtype }
}

/// The type of a variable that is `a` on one path and `b` on another.
pub(crate) fn unify(a: &Type, b: &Type) -> Option<Type> {
    let each = |a: &[Type], b: &[Type], unify: fn(&Type, &Type) -> Option<Type>| {
        let items = a.iter().zip(b).map(|(a, b)| unify(a, b));
        items.collect::<Option<Arc<[_]>>>().filter(|_| a.len() == b.len())
    };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Type::Number(a), Type::Number(b)) => match a.promote(*b) {
            common if is_integral(*a) && is_integral(*b) && !is_integral(common) => {
                Type::either_sign()
            }
            common => Type::Number(common),
        },
        (either, Type::Number(other)) | (Type::Number(other), either)
            if either.is_either_sign() =>
        {
            if is_integral(*other) {
                either.clone()
            } else {
                Type::Number(other.promote(DType::Int64))
            }
        }
        (Type::IntEnum(_), other) | (other, Type::IntEnum(_)) if other.is_number() => {
            unify(a.without_enum(), b.without_enum())?
        }
        (Type::Time(a), Type::Time(b)) => Type::Time(a.unify(*b)?),
        (Type::Unknown(_), other) | (other, Type::Unknown(_)) => other.clone(),
        (Type::None, other @ Type::Optional(_)) | (other @ Type::Optional(_), Type::None) => {
            other.clone()
        }
        (Type::None, other) | (other, Type::None) => Type::Optional(Arc::new(other.clone())),
        (Type::Optional(a), Type::Optional(b)) => Type::Optional(Arc::new(unify(a, b)?)),
        (Type::Optional(a), b) | (b, Type::Optional(a)) => Type::Optional(Arc::new(unify(a, b)?)),
        (Type::Array(a), Type::Array(b)) if a.element == b.element && a.ndim == b.ndim => {
            let layout = if a.layout == b.layout { a.layout } else { Layout::Any };
            let exporter = match (a.exporter, b.exporter) {
                (Exporter::Sequence, _) | (_, Exporter::Sequence) => Exporter::Sequence,
                (a, b) => {
                    if a == b {
                        a
                    } else {
                        Exporter::NumPy
                    }
                }
            };
            Type::Array(ArrayType {
                layout,
                writable: a.writable && b.writable,
                exporter,
                ..a.clone()
            })
        }
        (Type::Record(a, _), Type::Record(b, _)) if a == b => Type::Record(a.clone(), false),
        (Type::Tuple(class, a), Type::Tuple(other, b)) => {
            Type::Tuple(class.clone().filter(|_| class == other), each(a, b, unify)?)
        }
        (Type::Slice(a), Type::Slice(b)) => Type::Slice(each(a, b, unify)?),
        (Type::Container(kind, a), Type::Container(other, b)) if kind == other => {
            Type::Container(*kind, each(a, b, complete)?)
        }
        _ if completes(a, b) => a.clone(),
        _ if completes(b, a) => b.clone(),
        (declared @ Type::Function(_), other) | (other, declared @ Type::Function(_)) => {
            distance(other, declared).map(|_| declared.clone())?
        }
        _ if a.alternatives().is_empty() || b.alternatives().is_empty() => return None,
        _ => {
            let new = b.alternatives().iter().filter(|ty| !a.alternatives().contains(ty));
            let all = Vec::from_iter(a.alternatives().iter().chain(new));
            let is_current = |ty: &&Type| !all.iter().any(|other| completes(other, ty));
            let members = [&Type::INT].into_iter().chain(all.iter().copied().filter(is_current));
            let members = members.cloned().collect();
            Type::Internal(Internal::Choice, members)
        }
    })
}

/// Whether `open` is a generator or a closure that is left from a pass before its containers had the
/// item types which they have in `known`.
fn completes(known: &Type, open: &Type) -> bool {
    let is_same_code = match (known, open) {
        (Type::Internal(a @ Internal::Closure(_), _), Type::Internal(b, _)) => a == b,
        _ => matches!((known, open), (Type::Generator(..), Type::Generator(..))),
    };
    is_same_code && open.is_open() && !known.is_open()
}

/// One type from two that differ only in what is unknown. A container cannot be converted, since
/// others may refer to it.
fn complete(a: &Type, b: &Type) -> Option<Type> {
    if a == b || a.is_open() || b.is_open() { unify(a, b) } else { None }
}

pub(crate) fn unify_all<'a>(mut types: impl Iterator<Item = &'a Type>) -> Option<Type> {
    let first = types.next()?.clone();
    types.try_fold(first, |so_far, ty| unify(&so_far, ty))
}

/// How much a conversion changes, if it is allowed at all. One that may lose something outweighs
/// any number of those that cannot.
pub(crate) fn distance(from: &Type, to: &Type) -> Option<u32> {
    const CHANGES_KIND: u32 = 1 << 6;
    const LOSES: u32 = 1 << 14;
    let each = |from: &[Type], to: &[Type]| {
        let distances = from.iter().zip(to).map(|(from, to)| distance(from, to));
        distances.sum::<Option<u32>>().filter(|_| from.len() == to.len())
    };
    match (from, to) {
        _ if from == to => Some(0),
        (Type::Number(from), Type::Number(to)) => {
            if from.kind() == DTypeKind::Complex && to.kind() != DTypeKind::Complex {
                return None;
            }
            let kind = (from.kind() as u32).abs_diff(to.kind() as u32) * CHANGES_KIND;
            let size = from.bytes().abs_diff(to.bytes()) as u32;
            let is_safe = if is_integral(*to) { *from } else { toward_float(*from) }.fits_in(*to);
            Some(1 + kind + size + if is_safe { 0 } else { LOSES })
        }
        (Type::IntEnum(_), _) if !matches!(to, Type::Optional(_)) => {
            Some(distance(&Type::INT, to)? + 1)
        }
        (_, Type::Number(_)) if from.is_either_sign() => Some(distance(&Type::INT, to)? + 1),
        (Type::Number(_), _) if to.is_either_sign() => Some(distance(from, &Type::INT)? + 1),
        (Type::Time(from), Type::Time(to)) if from.kind == to.kind => {
            Some(if from.unify(*to) == Some(*to) { 1 } else { LOSES })
                .filter(|_| to.unit != TimeUnit::Generic)
        }
        (Type::Number(from), Type::Time(_)) if is_integral(*from) => Some(LOSES),
        (Type::Bytes, Type::Array(_)) => Some(distance(&Type::byte_array(), to)? + 1),
        (Type::None, Type::Optional(_)) => Some(1),
        (Type::Optional(from), Type::Optional(to)) => distance(from, to),
        (_, Type::Optional(to)) => Some(distance(from, to)? + 1),
        (Type::Optional(from), _) => Some(distance(from, to)? + LOSES),
        (Type::Array(from), Type::Array(to)) => {
            let fits = (from.element == to.element && from.ndim == to.ndim)
                && (from.layout == to.layout || to.layout == Layout::Any || to.ndim == 0)
                && (from.writable || !to.writable);
            fits.then_some(1)
        }
        (Type::Tuple(_, from), Type::Tuple(None, to)) | (Type::Slice(from), Type::Slice(to)) => {
            each(from, to)
        }
        (Type::Tuple(class, from), Type::Tuple(other, to)) if class == other => each(from, to),
        (Type::Record(from, true), Type::Record(to, false)) if from == to => Some(1),
        (_, Type::Function(_)) => from.alternatives().first().map(|_| 1),
        (_, Type::Internal(Internal::Choice, _)) => (unify(to, from)? == *to).then_some(1),
        (Type::Container(..), Type::Container(..)) => unify(from, to).map(|_| 0),
        _ => None,
    }
}

/// The one of `signatures` that these arguments fit best, if any. Numbers may need converting.
pub fn select<'a>(signatures: &'a [Signature], arguments: &[Type]) -> Option<&'a Signature> {
    let given = Type::tuple(arguments.iter().cloned());
    let rate = |signature: &'a Signature| {
        Some((distance(&given, &Type::tuple(signature.parameters.iter().cloned()))?, signature))
    };
    signatures.iter().filter_map(rate).min_by_key(|rated| rated.0).map(|rated| rated.1)
}

/// The dtype of either half of a complex number, and of any other number itself.
pub(crate) fn part_dtype(dtype: DType) -> DType {
    hotloop_lower::Number::part_dtype(dtype)
}
