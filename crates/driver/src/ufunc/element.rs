//! Wraps a compiled Python function as the element functions that a kernel loop calls.

use hotloop_ir::element::{Argument, ArrayView, Form, MapBody, ReduceBody, Signature};
use hotloop_ir::{BinaryOp, Builder, Callee, DType, FunctionId, Routine, Scalar, Value};
use hotloop_passes::{inline, pipeline};

use super::{Effects, Regrouping};
use crate::element::{Storage, add_element_function, convert, no_identity};
use crate::function::{ArrayType, Compiled, Element, Layout, Type};
use crate::routines::drop_calls;

/// `parameters` are the types that `compiled` takes.
pub(super) fn map(
    compiled: &Compiled,
    parameters: &[Type],
    signature: &Signature,
) -> (MapBody, Effects) {
    let mut module = compiled.module.clone();
    let mut element = add_element_function(&mut module, signature, &[], |b, operands, _| {
        let pairs = operands.into_iter().zip(parameters);
        let arguments = pairs.flat_map(|(operand, ty)| parts(b, operand, ty)).collect();
        call(b, compiled, arguments)
    });
    let effects = Effects::of(&module, element, signature);
    if !effects.uses_heap {
        // Without heap blocks there is no reference to count, and neither vector lanes nor GPUs
        // could make these calls.
        drop_calls(&mut module, &[Routine::Retain, Routine::Release]);
    }
    let has_core = |form| matches!(form, Form::Array { ndim: 1.., .. });
    if !effects.needs_one_lane() && !signature.operands.iter().any(|own| has_core(own.form)) {
        // The vectoriser needs all calls inlined anyway, and only then can the cost of an element
        // be estimated.
        pipeline::set_entry(&mut module, element);
        inline::run(&mut module, inline::Inlining::Everything);
        element = FunctionId::new(0);
        module.functions[0].linkage = Default::default();
    }
    // A function may write a read-only input's copy, so the launch goes by `effects` instead.
    (MapBody { module, element, written_inputs: Vec::new(), warnings: Vec::new() }, effects)
}

/// A partial result is whether it has taken in an item yet, and then its value. So the function
/// needs no identity, and sees no value that the user did not give.
pub(super) fn tree(
    compiled: &Compiled,
    dtype: DType,
    signature: &Signature,
) -> (ReduceBody, Effects) {
    let mut module = compiled.module.clone();
    let accumulator = [vec![Scalar::Bool], vec![dtype.part(); dtype.part_count()]].concat();
    let join = |b: &mut Builder, left: &[Value], right: &[Value]| {
        no_identity::join(b, [left, right], |b, both| call(b, compiled, both))
    };
    // The flagged partial result for operand `first`. The next operand says whether it counts.
    let item = |operands: &[Argument], first: usize| match &operands[first..] {
        [Argument::Element(value), Argument::Element(counts), ..] => [&counts[..], value].concat(),
        _ => Vec::new(),
    };
    let identity = add_element_function(&mut module, signature, &[], |b, _, _| {
        accumulator.iter().map(|part| b.constant(*part, 0)).collect()
    });
    let is_seeded = Regrouping::of(compiled, dtype) == Regrouping::Seeded;
    let map = add_element_function(&mut module, signature, &[], |b, operands, _| {
        let own = item(&operands, 0);
        match is_seeded {
            true => [&own[..1], &join(b, &item(&operands, 2), &own)[1..]].concat(),
            false => own,
        }
    });
    let combine =
        add_element_function(&mut module, signature, &accumulator.repeat(2), |b, _, both| {
            let (left, right) = both.split_at(accumulator.len());
            join(b, left, right)
        });
    let finish =
        add_element_function(&mut module, signature, &accumulator, |b, operands, total| {
            join(b, &item(&operands, 2), &total).split_off(1)
        });
    let effects = Effects::of(&module, combine, signature);
    let (written_inputs, warnings) = Default::default();
    (
        ReduceBody {
            module,
            accumulator,
            identity,
            map,
            combine,
            finish,
            written_inputs,
            warnings,
        },
        effects,
    )
}

fn call(b: &mut Builder, compiled: &Compiled, arguments: Vec<Value>) -> Vec<Value> {
    let results = &compiled.module.function(compiled.function).results;
    b.call(Callee::Function(compiled.function), arguments, results)
}

/// An operand as a value of type `ty`.
fn parts(b: &mut Builder, operand: Argument, ty: &Type) -> Vec<Value> {
    match (operand, ty) {
        (Argument::Element(parts), _) => parts,
        (Argument::Array(view), Type::Array(array)) => array_parts(b, view, array),
        // Another signature declares this scalar as an array.
        (Argument::Array(view), _) => {
            let dtype = super::dtype_of(ty).unwrap_or(DType::Bool);
            convert::load(b, view.data, Storage::native(dtype), dtype)
        }
    }
}

fn array_parts(b: &mut Builder, view: ArrayView, array: &ArrayType) -> Vec<Value> {
    let ArrayView { data, mut shape, mut strides } = view;
    // A scalar is seen as an array of one element.
    shape.resize(array.ndim, b.index(1));
    if array.layout == Layout::C || strides.len() < array.ndim {
        // NumPy leaves the stride of an axis of length 1 arbitrary.
        let mut stride = b.index(Element::bytes(&array.element) as i64);
        strides.clear();
        for extent in shape.iter().rev() {
            strides.insert(0, stride);
            stride = b.binary(BinaryOp::Mul, stride, *extent);
        }
    }
    // The memory outlives the call, so it needs no owner.
    [vec![b.constant(Scalar::Ptr, 0), data], shape, strides].concat()
}
