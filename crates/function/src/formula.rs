//! The type of an array expression that has not been computed.
//!
//! An operation on arrays computes nothing. It extends a [`Formula`], which whatever consumes the
//! expression evaluates for each element. So `np.sum(a * b + 1)` is one loop and allocates nothing.

use hotloop_ir::{CompareOp, DType, MathFn, UnaryOp as Primitive};
use hotloop_syntax::ast::{Operator, UnaryOp};

use crate::{ArrayType, Element, Handle};

/// An array expression, without the values of its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    pub(crate) root: Node,
    /// The type of the array that computing it gives.
    pub(crate) array: ArrayType,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The next operand: an array's element, or anything else as it is.
    Operand,
    /// Kept here so that `x ** 2` is still a product in the function that computes it.
    Constant(DType, u64),
    Apply(Application),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Application {
    pub operation: Operation,
    pub operands: Vec<Node>,
    /// The dtype of the array that this step would give on its own.
    pub element: Element,
    /// Whether Numba would compute it in one loop with the steps around it. Between two such steps
    /// a number keeps the type that the rules for scalars give it, and is not cut down to that dtype.
    pub is_fused: bool,
}

/// A function of scalars that can be applied to each element of arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Binary(Operator),
    Compare(CompareOp),
    Unary(UnaryOp),
    Abs,
    Real(Real),
    Cast(DType),
    Call(Handle),
}

/// A function of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Real {
    Math(MathFn),
    Primitive(Primitive),
    CopySign,
    IsNan,
    IsInf,
    IsFinite,
}

impl Node {
    pub fn size(&self) -> usize {
        let Self::Apply(step) = self else { return 1 };
        1 + step.operands.iter().map(Self::size).sum::<usize>()
    }

    /// The functions that it applies.
    pub fn calls(&self) -> Vec<Handle> {
        let Self::Apply(step) = self else { return Vec::new() };
        let own =
            if let Operation::Call(function) = step.operation { Some(function) } else { None };
        step.operands.iter().flat_map(Self::calls).chain(own).collect()
    }
}

impl Real {
    pub fn arity(self) -> usize {
        match self {
            Self::Math(function) => function.arity(),
            Self::CopySign => 2,
            _ => 1,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Math(function) => function.name(),
            Self::Primitive(op) => op.name(),
            Self::CopySign => "copysign",
            Self::IsNan => "isnan",
            Self::IsInf => "isinf",
            Self::IsFinite => "isfinite",
        }
    }

    /// Whether it is `floor`, `ceil` or `trunc`, which leave an integer as it is.
    pub fn rounds(self) -> bool {
        matches!(self, Self::Primitive(Primitive::Floor | Primitive::Ceil | Primitive::Trunc))
    }
}
