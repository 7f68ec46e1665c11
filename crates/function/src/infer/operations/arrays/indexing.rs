//! Subscripts of arrays: integers, slices, new axes and the ellipsis.

use hotloop_ir::DType;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::arrays::advanced::{Advanced, advanced_index, gather, scatter};
use crate::infer::operations::arrays::assignment::assign_elements;
use crate::infer::operations::arrays::expression::array_like;
use crate::infer::operations::arrays::views::{load_lazily, part_type, store};
use crate::infer::operations::convert::force;
use crate::infer::operations::iteration::length_of;
use crate::infer::operations::subscripts::{checked_position, checked_slice, slice_positions};
use crate::typed::{Op, Operand, Word};
use crate::{Element, Internal, Layout, Type};

/// What an index leaves of one axis of the array.
#[derive(Clone, Copy, PartialEq)]
enum Left {
    Nothing,
    Run,
    Whole,
    Scattered,
}

/// A dense array stays dense if, from its slowest axis on, indices are followed by at most one run
/// and then by whole axes.
fn layout_after(layout: Layout, left: &[Left]) -> Layout {
    let mut kept = layout
        .axes(left.len())
        .rev()
        .map(|axis| left[axis])
        .skip_while(|left| *left == Left::Nothing);
    let is_dense = kept.next() != Some(Left::Scattered) && kept.all(|left| left == Left::Whole);
    if is_dense { layout } else { Layout::Any }
}

pub fn is_mask(operand: &Operand) -> bool {
    operand.array().is_some_and(|ty| ty.element == Element::Number(DType::Bool))
}

/// One index for each axis or mask, beside new axes.
fn spelled_out(cx: &mut Context, array: &Operand, index: &Operand) -> Result<(Vec<Operand>, bool)> {
    let is_tuple = matches!(index.ty, Type::Tuple(..)) && !index.ty.is_frozen_list();
    let items = if is_tuple { index.members() } else { vec![index.clone()] };
    let mut items = items
        .into_iter()
        .map(|item| {
            let item = array_like(cx, item)?;
            force(cx, item)
        })
        .collect::<Result<Vec<_>>>()?;
    let is_ellipsis = |item: &Operand| matches!(item.ty, Type::Internal(Internal::Ellipsis, _));
    let axes_of = |item: &Operand| match item.ty {
        _ if is_mask(item) => item.shape().len(),
        Type::None => 0,
        _ => usize::from(!is_ellipsis(item)),
    };
    let (used, ndim) = (items.iter().map(axes_of).sum::<usize>(), array.shape().len());
    if used > ndim {
        refuse!(cx, "{} has {ndim} dimensions, but {used} indices are given", array.ty);
    } else if items.iter().filter(|item| is_ellipsis(item)).count() > 1 {
        refuse!(cx, "an index can have only one ellipsis");
    }
    let ellipsis = items.iter().position(is_ellipsis);
    let whole = Operand::compose(&[Operand::none(), Operand::none(), Operand::none()], Type::Slice);
    let gap = ellipsis.map_or(items.len()..items.len(), |at| at..at + 1);
    items.splice(gap, vec![whole; ndim - used]);
    Ok((items, ellipsis.is_some()))
}

/// What a subscript picks.
pub enum Selection {
    /// As a view with no dimensions.
    Element(Operand),
    View(Operand),
    Advanced(Box<Advanced>),
}

impl Selection {
    pub fn new(cx: &mut Context, array: &Operand, index: &Operand) -> Result<Self> {
        let (items, has_ellipsis) = spelled_out(cx, array, index)?;
        let (mut operands, mut left, mut arrays) = (vec![array.clone()], Vec::new(), Vec::new());
        // The extents of the view, where they are known without it.
        let mut shape = Vec::new();
        for item in &items {
            let extents = &array.shape()[left.len()..];
            match &item.ty {
                Type::None => {
                    operands.push(item.clone());
                    shape.push(Some(Word::ONE));
                }
                Type::Slice(_) => {
                    let slice = checked_slice(cx, item)?;
                    let kept = match slice.ty.members() {
                        [Type::None, Type::None, Type::None] => Left::Whole,
                        [.., Type::None] => Left::Run,
                        _ => Left::Scattered,
                    };
                    shape.push(if kept == Left::Whole {
                        Some(extents[0])
                    } else {
                        constant_length(cx, &slice, extents[0])?
                    });
                    operands.push(slice);
                    left.push(kept);
                }
                Type::Array(ty) => {
                    arrays.push((shape.len(), item.clone()));
                    for extent in &extents[..if is_mask(item) { ty.ndim } else { 1 }] {
                        operands.push(Operand::compose(
                            &[(); 3].map(|()| Operand::none()),
                            Type::Slice,
                        ));
                        shape.push(Some(*extent));
                        left.push(Left::Whole);
                    }
                }
                _ => {
                    let message = format!(
                        "index {{0}} is out of bounds for axis {} with size {{1}}",
                        left.len()
                    );
                    operands.push(Operand::int(checked_position(
                        cx,
                        item.clone(),
                        extents[0],
                        &message,
                    )?));
                    left.push(Left::Nothing);
                }
            }
        }
        let layout = layout_after(array.array().ok_or(Error::Consequent)?.layout, &left);
        let view = cx.op(Op::Subscript, operands, part_type(array, shape.len(), layout));
        let shape: Vec<_> =
            shape.iter().zip(view.shape()).map(|(known, own)| known.unwrap_or(*own)).collect();
        let view = view.with_shape(&shape).within(array);
        if arrays.is_empty() {
            return Ok(if shape.is_empty() && !has_ellipsis {
                Self::Element(view)
            } else {
                Self::View(view)
            });
        }
        // As in NumPy, integers count among the index arrays when it comes to where their axes go.
        let is_basic = |item: &&Operand| matches!(item.ty, Type::None | Type::Slice(_));
        let mut after = items.iter().skip_while(is_basic).skip_while(|item| !is_basic(item));
        let position = if after.all(|item| is_basic(&item)) { arrays[0].0 } else { 0 };
        let mut advanced = advanced_index(cx, view, arrays, position)?;
        advanced.is_stored_array = match &index.ty {
            Type::Tuple(_, members) => matches!(members[..], [Type::Array(_)]),
            other => matches!(other, Type::Array(_)),
        };
        Ok(Self::Advanced(Box::new(advanced)))
    }

    pub fn read(&self, cx: &mut Context) -> Result<Operand> {
        match self {
            Self::Element(view) => Ok(load_lazily(cx, view)),
            Self::View(view) => Ok(view.clone()),
            Self::Advanced(advanced) => gather(cx, advanced),
        }
    }

    pub fn write(&self, cx: &mut Context, value: Operand) -> Result<()> {
        match self {
            Self::Element(view) => store(cx, view, value),
            Self::View(view) => assign_elements(cx, view, value),
            Self::Advanced(advanced) => scatter(cx, advanced, value),
        }
    }
}

/// How many of `extent` items a slice picks, if both are constant.
fn constant_length(cx: &mut Context, slice: &Operand, extent: Word) -> Result<Option<Word>> {
    if extent.bits().is_none() || slice.as_constant().is_none() {
        return Ok(None);
    }
    let positions = slice_positions(cx, slice, extent)?;
    length_of(cx, &positions).map(Some)
}
