//! Cython's rules for types: which are numbers, which are alike, and what two have in common.

use hotloop_ir::{DType, Scalar};
use hotloop_lower::dtype_of;

use crate::model::builtins::Builtin;
use crate::model::cpp::members::{common_base, inheritance_distance};
use crate::model::symbols::Declarations;
use crate::model::types::{Exceptions, Float, Integer, Layout, ObjectClass, Type, View};

impl Type {
    /// An object that is known to be an `int`: a variable that could overflow any C integer.
    pub(crate) const BIG_INTEGER: Self = Self::builtin(Builtin::Int);

    pub(crate) fn is_any_integer(&self) -> bool {
        self.is_integer() || *self == Self::BIG_INTEGER
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Int128 { .. } | Self::Enum(..))
    }

    /// Whether it is an integer that can be negative.
    pub(crate) fn is_signed(&self) -> bool {
        *self == Self::Int128 { is_signed: true } || self.scalar().is_some_and(Scalar::is_signed)
    }

    pub(crate) fn is_real(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float(_))
    }

    pub(crate) fn is_number(&self) -> bool {
        self.is_real() || matches!(self, Self::Complex(_) | Self::SoftComplex)
    }

    pub(crate) fn dtype(&self) -> Option<DType> {
        Some(match self {
            Self::Complex(Float::Single) => DType::Complex64,
            Self::Complex(Float::Double) | Self::SoftComplex => DType::Complex128,
            _ => dtype_of(self.scalar()?)?,
        })
    }

    /// What a pointer points to, or an array holds.
    pub(crate) fn pointee(&self) -> Option<&Self> {
        match self {
            Self::Pointer { target, .. } | Self::Array(target, _) => Some(target),
            _ => None,
        }
    }

    /// An array as the pointer to its first element, and any other type as it is.
    pub(crate) fn decayed(&self) -> Self {
        match self {
            Self::Array(element, _) => (**element).clone().pointer(),
            _ => self.clone(),
        }
    }

    /// Where an integer stands in Cython's order. An enum is below all others.
    pub(crate) fn rank(&self) -> u8 {
        use Integer::*;
        match self {
            Self::Int(loose @ Loose { .. }) => Self::Int(loose.as_declared()).rank(),
            Self::Int(Bool | Char | SignedChar | UnsignedChar) => 1,
            Self::Int(Short | UnsignedShort) => 2,
            Self::Int(Bint | Int | UnsignedInt) => 3,
            Self::Int(Ucs4) => 4,
            Self::Int(Long | UnsignedLong) => 5,
            Self::Int(SsizeT | SizeT | HashT) => 6,
            Self::Int(PtrdiffT) => 7,
            Self::Int(LongLong | UnsignedLongLong) => 8,
            Self::Int128 { .. } => 9,
            _ => 0,
        }
    }

    /// The wider of two numbers, as Cython sees it. C may differ: see
    /// [`crate::typed::Repr::Promoted`].
    pub(crate) fn widest(&self, other: &Self) -> Self {
        let precision = |ty: &Self| match ty {
            Self::Float(part) | Self::Complex(part) => Some(*part),
            Self::SoftComplex => Some(Float::Double),
            _ => None,
        };
        // A typedef beats the type that it is declared as.
        let order = |ty: &&Self| match ty {
            Self::Int(loose @ Integer::Loose { .. }) => {
                (ty.rank(), loose.as_declared().scalar().is_unsigned(), true)
            }
            Self::Int128 { is_signed } => (ty.rank(), !is_signed, false),
            _ => (ty.rank(), ty.scalar().is_some_and(Scalar::is_unsigned), false),
        };
        match (self, other, precision(self).max(precision(other))) {
            _ if self == other => self.clone(),
            (Self::Complex(_), _, Some(part)) | (_, Self::Complex(_), Some(part)) => {
                Self::Complex(part)
            }
            (Self::SoftComplex, ..) | (_, Self::SoftComplex, _) => Self::SoftComplex,
            (.., Some(part)) => Self::Float(part),
            (Self::Enum(..), Self::Enum(..), _) => Self::INT,
            // Of two that tie, the second wins.
            _ => std::cmp::max_by_key(self, other, order).clone(),
        }
    }

    /// Whether values of the two types are the same bits with the same meaning.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let all_alike = |a: &[Self], b: &[Self]| {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_like(b))
        };
        match (self, other) {
            (Self::Pointer { target: a, .. }, Self::Pointer { target: b, .. }) => a.is_like(b),
            (Self::Reference { target: a, .. }, Self::Reference { target: b, .. }) => a.is_like(b),
            (Self::Cpp(a), Self::Cpp(b)) => {
                let mut arguments = a.arguments.iter().zip(&b.arguments);
                a.class == b.class
                    && a.outer == b.outer
                    && a.arguments.len() == b.arguments.len()
                    && arguments.all(|(a, b)| a.ty.is_like(&b.ty))
            }
            (Self::Array(a, m), Self::Array(b, n)) => m == n && a.is_like(b),
            (Self::Tuple(a), Self::Tuple(b)) => all_alike(a, b),
            (Self::View(a), Self::View(b)) => a.conforms_to(b),
            (Self::Object { .. }, Self::Object { .. }) => true,
            (Self::Function(a), Self::Function(b)) => {
                let reports_alike = match (&a.exceptions, &b.exceptions) {
                    (Exceptions::Never, Exceptions::MaybeValue(_)) => true,
                    (Exceptions::Value(a), Exceptions::MaybeValue(b)) => a == b,
                    (a, b) => a == b || *b == Exceptions::Check,
                };
                all_alike(&a.parameters, &b.parameters)
                    && a.result.is_like(&b.result)
                    && (a.has_mode, a.optional) == (b.has_mode, b.optional)
                    && (a.nogil || !b.nogil)
                    && reports_alike
            }
            (Self::Enum(..), _) | (_, Self::Enum(..))
                if self.is_integer() && other.is_integer() =>
            {
                self.scalar().map(Scalar::bytes) == other.scalar().map(Scalar::bytes)
            }
            _ if self.is_integer() && other.is_integer() => self.scalar() == other.scalar(),
            _ => self == other,
        }
    }

    /// Whether a pointer or an array of this type may be assigned to the pointer type `to`.
    pub(crate) fn points_like(&self, to: &Self) -> bool {
        let (Some(source), Self::Pointer { target, .. }) = (self.pointee(), to) else {
            return false;
        };
        source.is_like(target)
            || [source, target].contains(&&Self::Void)
            || (self.decayed().is_string() && to.is_string())
    }
}

impl View {
    pub(crate) fn conforms_to(&self, other: &Self) -> bool {
        let same_layout =
            self.layout == other.layout || (self.ndim == 1 && self.layout != Layout::Strided);
        self.ndim == other.ndim
            && self.element.is_like(&other.element)
            && (same_layout || other.layout == Layout::Strided)
            && (other.is_const || !self.is_const)
    }
}

/// Whether every object of the class `from` is one of `to`.
pub(crate) fn is_within(declarations: &Declarations, from: ObjectClass, to: ObjectClass) -> bool {
    from == to
        || to == ObjectClass::Any
        || from != ObjectClass::Any && is_within(declarations, base_of(declarations, from), to)
}

fn base_of(declarations: &Declarations, class: ObjectClass) -> ObjectClass {
    match class {
        ObjectClass::Class(id) => declarations[id].base,
        ObjectClass::Builtin(it) => it.base().map_or(ObjectClass::Any, ObjectClass::Builtin),
        ObjectClass::Any => ObjectClass::Any,
    }
}

/// The type of something that is now one and now the other.
pub(crate) fn spanning_type(declarations: &Declarations, a: &Type, b: &Type) -> Type {
    match (a, b) {
        _ if a == b => a.clone(),
        (Type::Cpp(x), Type::Cpp(y)) if inheritance_distance(declarations, y, x).is_some() => {
            a.clone()
        }
        (Type::Cpp(x), Type::Cpp(y)) if inheritance_distance(declarations, x, y).is_some() => {
            b.clone()
        }
        (Type::Pointer { target: x, .. }, Type::Pointer { target: y, .. })
            if x.holds_class()
                && let ty @ Type::Cpp(_) = spanning_type(declarations, x, y) =>
        {
            ty.pointer()
        }
        (Type::Pointer { target: x, .. }, Type::Pointer { target: y, .. })
            if let (Type::Cpp(x), Type::Cpp(y)) = (&**x, &**y)
                && let Some(base) = common_base(declarations, x, y) =>
        {
            Type::Cpp(base).pointer()
        }
        // A truth value must still turn into `True` or `False`.
        _ if [a, b].contains(&&Type::BINT) => Type::OBJECT,
        _ if a.is_number() && b.is_number() => a.widest(b),
        _ if a.is_any_integer() && b.is_any_integer() => Type::BIG_INTEGER,
        (Type::Object { class: a, .. }, Type::Object { class: b, .. }) => {
            let mut class = *a;
            while !is_within(declarations, *b, class) {
                class = base_of(declarations, class);
            }
            Type::object(class)
        }
        (Type::View(a), Type::View(b)) => {
            let layout = if a.layout == b.layout { a.layout } else { Layout::Strided };
            let both = View { layout, is_const: a.is_const || b.is_const, ..(**a).clone() };
            if b.conforms_to(&both) { Type::View(both.into()) } else { Type::OBJECT }
        }
        _ if a.decayed().is_like(&b.decayed()) => a.decayed(),
        _ if a.pointee().is_some() && b.pointee().is_some() => Type::Void.pointer(),
        _ => Type::OBJECT,
    }
}
