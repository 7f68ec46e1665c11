//! Chooses the specialisation of a fused function that suits the arguments of a call.

use hotloop_driver::cython::tables::{self, Callable, Dispatch, Shape, Variant};
use hotloop_driver::cython::types::Integer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyTuple};
use smallvec::SmallVec;

use crate::cython::abi::Object;
use crate::cython::convert::type_checks;
use crate::cython::module::Module;
use crate::cython::views::buffer::Buffer;

/// The position of the variant with the highest score. If several have it, the first wins.
pub fn choose(
    module: &'static Module,
    callable: &'static Callable,
    values: &[Object],
) -> PyResult<usize> {
    let mut totals: SmallVec<[Option<u32>; 16]> =
        callable.variants.iter().map(|_| Some(0)).collect();
    for &Dispatch { position, ref turns } in &callable.dispatch {
        let Some(&value) = values.get(position as usize) else { continue };
        let buffer = Buffer::inspect(&value);
        for ((total, variant), &turn) in totals.iter_mut().zip(&callable.variants).zip(turns) {
            if let Some(sum) = *total {
                let shape = shape_of(module, variant, position);
                *total = score(module, shape, &value, buffer.as_ref(), turn)?.map(|it| sum + it);
            }
        }
    }
    let best = totals
        .iter()
        .enumerate()
        .rev()
        .max_by_key(|(_, total)| **total)
        .filter(|(_, total)| total.is_some());
    best.map(|(at, _)| at).ok_or_else(|| PyTypeError::new_err("No matching signature found"))
}

fn shape_of(module: &'static Module, variant: &Variant, position: u32) -> &'static Shape {
    let buffer = variant.buffers.iter().find(|(at, _)| *at == position);
    module.shape(buffer.map_or(variant.arguments[position as usize].shape, |(_, shape)| *shape))
}

/// How well a shape suits a value, or `None` if it does not.
/// Of the shapes that take a number, that with the earliest `turn` wins.
fn score(
    module: &'static Module,
    shape: &Shape,
    value: &Bound<'_, PyAny>,
    buffer: Option<&Buffer>,
    turn: u32,
) -> PyResult<Option<u32>> {
    let (is_int, priority) = (value.is_instance_of::<PyInt>(), u32::from(u16::MAX) - turn);
    let (suits, rank) = match shape {
        Shape::Object(tables::Instance::Any) => (true, 0),
        Shape::Object(class) => (type_checks::is_instance(module, class, value)?, 1),
        Shape::Int(Integer::Bint) | Shape::Truth(_) => (value.is_instance_of::<PyBool>(), priority),
        Shape::Enum(..) => (is_int, 1),
        Shape::Int(_) | Shape::Int128 { .. } => (is_int, priority),
        Shape::Float(_) => (value.is_instance_of::<PyFloat>(), priority),
        Shape::Complex(_) => (value.is_instance_of::<PyComplex>(), priority),
        Shape::String => {
            (value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>(), 1)
        }
        Shape::Record(_) => {
            (value.is_instance_of::<PyDict>() || value.is_instance_of::<PyTuple>(), 1)
        }
        Shape::View(_) if value.is_none() => (true, 1),
        Shape::View(view) => return Ok(buffer.and_then(|buffer| buffer.score(view))),
        Shape::Void | Shape::Array(..) | Shape::Opaque => (false, 0),
    };
    Ok(suits.then_some(rank))
}
