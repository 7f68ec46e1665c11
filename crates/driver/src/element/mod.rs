//! A kernel's *element functions*: the scalar IR functions that compute one element, or one step of
//! a reduction. `hotloop_ir::element` gives their calling convention.

pub(crate) mod convert;
pub(crate) mod no_identity;

use hotloop_ir::element::{Argument, Arguments, MapBody, ReduceBody, Signature};
use hotloop_ir::{Builder, DType, FunctionId, Module, Scalar, Stmt, Value};
use hotloop_lower::FloatToInteger;

pub(crate) enum Body {
    Map(MapBody),
    Reduce(ReduceBody),
}

impl Body {
    pub fn written_inputs(&self) -> &[usize] {
        match self {
            Self::Map(body) => &body.written_inputs,
            Self::Reduce(body) => &body.written_inputs,
        }
    }

    /// The module and its element functions, with those that run for every element first, and the
    /// one that writes the outputs last.
    pub fn parts(&mut self) -> (&mut Module, Vec<FunctionId>) {
        match self {
            Self::Map(body) => (&mut body.module, vec![body.element]),
            Self::Reduce(body) => (&mut body.module, vec![body.map, body.combine, body.finish]),
        }
    }
}

/// How an operand lies in memory, which a ufunc lets differ from the type that its code sees.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Storage {
    pub dtype: DType,
    pub swapped: bool,
    /// What a cast to or from it gives for a float that no integer can hold.
    pub rule: FloatToInteger,
}

impl Storage {
    /// That of an operand which needs no cast.
    pub fn native(dtype: DType) -> Self {
        Self { dtype, swapped: false, rule: FloatToInteger::Llvm }
    }
}

/// Adds an element function that also takes `extra`, and returns what `build` gives.
pub(crate) fn add_element_function(
    module: &mut Module,
    signature: &Signature,
    extra: &[Scalar],
    build: impl FnOnce(&mut Builder, Vec<Argument>, Vec<Value>) -> Vec<Value>,
) -> FunctionId {
    let mut b = Builder::new("element");
    let operands = Arguments::declare(&mut b, signature).operands;
    let extra = extra.iter().map(|scalar| b.parameter(*scalar)).collect();
    let results = build(&mut b, operands, extra);
    b.function.results = results.iter().map(|value| b.scalar_of(*value)).collect();
    b.push(Stmt::Return(results));
    module.add_function(b.finish())
}
