//! Indexing by arrays. The prelude gathers and scatters along the first axes, so the indexed axes
//! are moved there, and the result's are moved back.

use hotloop_ir::{CompareOp, ErrorKind};

use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::assignment::{assign_where, copy_of, hazard};
use crate::infer::operations::arrays::expression::array_like;
use crate::infer::operations::arrays::indexing::is_mask;
use crate::infer::operations::arrays::views::{Strided, element_of, transposed};
use crate::infer::operations::branches::choose;
use crate::infer::operations::convert::force;
use crate::infer::operations::library::call_library;
use crate::rules::is_integral;
use crate::typed::{Op, Operand, Word};
use crate::{Layout, Type};

pub struct Advanced {
    original: Operand,
    /// The same with the indexed axes first.
    array: Operand,
    /// One mask, or a tuple of integer arrays.
    indices: Operand,
    /// How many axes the indices give the result, and how many the array keeps.
    ndims: [usize; 2],
    /// Where among the kept axes those of the indices go.
    position: usize,
    /// Whether the whole subscript is an array that existed before it, or a tuple of just that.
    pub is_stored_array: bool,
}

impl Advanced {
    /// Whether one mask picks single numbers.
    fn masks_numbers(&self) -> bool {
        is_mask(&self.indices) && self.ndims[1] == 0 && self.array.element_dtype().is_some()
    }
}

/// `arrays` are the index arrays, each with the first axis of `array` that it applies to.
pub fn advanced_index(
    cx: &mut Context,
    array: Operand,
    arrays: Vec<(usize, Operand)>,
    position: usize,
) -> Result<Advanced> {
    let (mut order, mut indices) = (Vec::new(), Vec::new());
    for (axis, index) in &arrays {
        if !index.array().and_then(|ty| ty.element.dtype()).is_some_and(is_integral) {
            refuse!(cx, "an index array must hold integers or booleans, not {}", index.ty);
        } else if !is_mask(index) {
            order.push(*axis);
            indices.push(index.clone());
            continue;
        }
        for (axis, extent) in (*axis..).zip(index.shape()) {
            let (wanted, message) =
                (array.shape()[axis], "a mask of size {0} does not match an axis of size {1}");
            let differs = cx.builder.compare(CompareOp::Ne, *extent, wanted);
            cx.fail_if(differs, ErrorKind::Index, message, &[*extent, wanted]);
            order.push(axis);
        }
        if arrays.len() > 1 {
            indices
                .extend(call_library(cx, "numpy.nonzero", vec![index.clone()].into())?.members());
        }
    }
    let kept: Vec<_> = (0..array.shape().len()).filter(|axis| !order.contains(axis)).collect();
    let ndims = [indices.iter().map(|index| index.shape().len()).max().unwrap_or(1), kept.len()];
    let indices = if indices.is_empty() { arrays[0].1.clone() } else { Operand::tuple(&indices) };
    Ok(Advanced {
        array: transposed(cx, &array, &[order, kept].concat()),
        original: array,
        indices,
        ndims,
        position,
        is_stored_array: false,
    })
}

pub fn gather(cx: &mut Context, advanced: &Advanced) -> Result<Operand> {
    let Advanced { original, array, indices, ndims: [indexed, kept], position, .. } = advanced;
    if let [places] = &indices.members()[..]
        && *position > 0
        && original.array().is_some_and(|ty| ty.layout == Layout::C || ty.ndim == 2)
    {
        // That needs no second pass to move the axes back.
        let arguments = vec![original.clone(), places.clone(), Operand::from(*position as i64)];
        return call_library(cx, "ndarray._gather_along", arguments.into());
    }
    let name = if is_mask(indices) { "ndarray._compress" } else { "ndarray._gather" };
    let gathered = call_library(cx, name, vec![array.clone(), indices.clone()].into())?;
    if *position == 0 {
        mark(cx, Op::Picked, advanced, &gathered);
        return Ok(gathered);
    }
    let (split, end) = (indexed + position, indexed + kept);
    let order: Vec<_> = (*indexed..split).chain(0..*indexed).chain(split..end).collect();
    let moved = transposed(cx, &gathered, &order);
    let moved = Strided::of(&moved).over(cx, &moved, element_of(&moved), Layout::Any);
    copy_of(cx, &moved)
}

pub fn scatter(cx: &mut Context, advanced: &Advanced, value: Operand) -> Result<()> {
    let Advanced { array, indices, .. } = advanced;
    let value = array_like(cx, value)?;
    let value = force(cx, value)?;
    // NumPy and Numba read a mask while they assign, and every other index before. A mask can be a
    // view of any array of bytes.
    if advanced.is_stored_array
        && advanced.masks_numbers()
        && array.element_dtype().is_some_and(|dtype| dtype.bytes() == 1)
        && let Some(overlaps) = hazard(cx, array, indices)
    {
        let in_runs = |cx: &mut Context| {
            cx.run(Op::Rare, []);
            let arguments = vec![array.clone(), indices.clone(), value.clone()];
            call_library(cx, "ndarray._place_in_runs", arguments.into())
        };
        let at_once =
            |cx: &mut Context| assign(cx, advanced, value.clone()).map(|()| Operand::none());
        return choose(cx, overlaps, in_runs, at_once).map(drop);
    }
    assign(cx, advanced, value)
}

/// Gives the result that copies of the indices and of the value would.
fn assign(cx: &mut Context, advanced: &Advanced, mut value: Operand) -> Result<()> {
    let Advanced { array, indices, ndims: [indexed, kept], position, .. } = advanced;
    if advanced.masks_numbers() && value.ty.is_number() {
        return assign_where(cx, array, indices, value);
    }
    let (split, end) = (indexed + position, indexed + kept);
    if *position > 0 && value.array().is_some() {
        let mut view = Strided::of(&value);
        if view.shape.len() > end {
            refuse!(cx, "{} has more dimensions than the {end} that are assigned to", value.ty);
        }
        for _ in view.shape.len()..end {
            view.shape.insert(0, Word::ONE);
            view.strides.insert(0, Word::ZERO);
        }
        let view = view.permuted((*position..split).chain(0..*position).chain(split..end));
        value = view.over(cx, &value, element_of(&value), Layout::Any);
    }
    let name = if is_mask(indices) { "ndarray._place" } else { "ndarray._scatter" };
    call_library(cx, name, vec![array.clone(), indices.clone(), value.clone()].into())?;
    mark(cx, Op::Placed, advanced, &value);
    Ok(())
}

/// Says what the last call has done, if `fusion` may be able to do without it.
fn mark(cx: &mut Context, op: Op, advanced: &Advanced, vector: &Operand) {
    if advanced.masks_numbers() && vector.shape().len() == 1 && vector.element_dtype().is_some() {
        let operands = vec![advanced.array.clone(), advanced.indices.clone(), vector.clone()];
        cx.builder.op(op, operands, Type::None, Some(cx.location.span));
    }
}
