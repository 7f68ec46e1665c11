//! Typed memoryviews: their conversions, subscripts and attributes.

use hotloop_ir::ErrorKind;

use super::{Place, coerce, in_c_without_gil, snapshot, unbox, unboxed};
use crate::check::{Context, Nodes, Result, Steps};
use crate::model::types::view::MAX_DIMENSIONS;
use crate::model::types::{Integer, Layout, Type, View};
use crate::typed::{Axis, Expr, Indexing, MemoryOp, Test, ViewOp};

impl From<View> for Type {
    fn from(view: View) -> Self {
        Self::View(view.into())
    }
}

/// Converts to the memoryview type `to`.
pub fn view_as(cx: &Context, value: Expr, to: &Type) -> Result<Expr> {
    match &value.ty {
        _ if value.is_none() => Ok(cx.apply(ViewOp::None, to.clone(), [])),
        from @ Type::View(_) if from.is_like(to) => Ok(cx.retype(value, to)),
        Type::Array(..) => {
            let (mut element, mut shape) = (value.ty.clone(), Vec::new());
            while let Type::Array(inner, length) = element {
                shape.push(cx.index(length.into()));
                element = (*inner).clone();
            }
            view_as(cx, wrap_memory(cx, element, value, shape, Layout::C)?, to)
        }
        Type::Object { .. } => unbox(cx, value, to),
        from => Err(cx.mismatch(from, to)),
    }
}

fn dimensions(cx: &Nodes, count: usize) -> Result<u8> {
    if count > MAX_DIMENSIONS {
        return Err(cx.error(format!("a memoryview has at most {MAX_DIMENSIONS} dimensions")));
    }
    Ok(count as u8)
}

/// A view of memory that something else owns.
pub fn wrap_memory(
    cx: &Context,
    element: Type,
    data: Expr,
    mut shape: Vec<Expr>,
    layout: Layout,
) -> Result<Expr> {
    let ndim = dimensions(cx, shape.len())?;
    cx.size_of(&element)?;
    let ty = View::new(element, ndim, layout).into();
    cx.require_shape(&ty)?;
    shape.insert(0, data);
    Ok(cx.apply(ViewOp::Wrap, ty, shape))
}

/// An index along an axis, and what the directives ask to be done to it.
pub fn axis_index(cx: &Context, index: Expr) -> Result<(Indexing, Expr)> {
    let is_unsigned = matches!(index.ty, Type::Int(integer) if integer.scalar().is_unsigned());
    let indexing = Indexing {
        wraps: cx.directives.wraparound && !is_unsigned,
        is_checked: cx.directives.boundscheck,
    };
    Ok((indexing, coerce(cx, index, &Type::SSIZE_T)?))
}

/// Whether a view must be tested for `None` before it is subscripted. `None` has no elements,
/// so the check of an index catches it, and a slice of it touches no memory.
pub fn checks_view(cx: &Context, gives_element: bool) -> bool {
    cx.directives.nonecheck.unwrap_or(gives_element && !cx.directives.boundscheck)
}

pub fn view_element(cx: &Context, value: Expr, view: &View, indices: Vec<Expr>) -> Result<Place> {
    let (mut indexing, mut operands): (Vec<Indexing>, Vec<_>) =
        indices.into_iter().map(|index| axis_index(cx, index)).collect::<Result<_>>()?;
    indexing.iter_mut().for_each(|it| it.wraps &= view.may_wrap);
    operands.insert(0, value);
    let address = cx.apply(ViewOp::Element(indexing), view.element.clone().pointer(), operands);
    Ok(Place::Memory { ty: view.element.clone(), address, is_const: view.is_const })
}

/// `operands` are the view, and then the indices and the bounds of `axes`.
pub fn view_slice(cx: &Nodes, view: &View, axes: Vec<Axis>, operands: Vec<Expr>) -> Result<Place> {
    // As in Cython, a layout says only which axis has no gaps.
    let fastest = if view.layout == Layout::C { usize::from(view.ndim) - 1 } else { 0 };
    let (mut source, mut ndim, mut layout, mut used) = (0, usize::from(view.ndim), view.layout, 0);
    for axis in &axes {
        let keeps_layout = match *axis {
            Axis::Skip(count) => {
                source += count;
                true
            }
            Axis::New => {
                ndim += 1;
                false
            }
            Axis::Slice(parts) => {
                (source, used) =
                    (source + 1, used + parts.iter().filter(|is_given| **is_given).count());
                !parts[2] || operands[used].constant() == Some(1)
            }
            Axis::Index(_) => {
                (source, ndim, used) = (source + 1, ndim - 1, used + 1);
                source - 1 != fastest
            }
        };
        layout = if keeps_layout { layout } else { Layout::Strided };
    }
    if ndim == 0 {
        let address = cx.apply(ViewOp::Slice(axes), view.element.clone().pointer(), operands);
        return Ok(Place::Memory { ty: view.element.clone(), address, is_const: view.is_const });
    }
    let layout = if ndim == 1 && layout == Layout::Fortran { Layout::C } else { layout };
    let ty = View { ndim: dimensions(cx, ndim)?, layout, ..view.clone() }.into();
    Ok(Place::Slice(cx.apply(ViewOp::Slice(axes), ty, operands)))
}

/// `target[...] = value`: a copy from another view, or one value in every element.
pub fn assign_view(cx: &Context, target: Expr, value: Expr) -> Result<Expr> {
    let Type::View(view) = &target.ty else {
        return Err(cx.error("this is not a memoryview"));
    };
    if view.is_const {
        return Err(cx.error("this memoryview is `const`, and cannot be assigned to"));
    }
    let (op, value) = match &value.ty {
        Type::View(from) if !from.element.is_like(&view.element) => {
            return Err(cx.mismatch(&value.ty, &target.ty));
        }
        Type::View(_) => (ViewOp::Assign, cx.require_shape(&target.ty).map(|()| value)?),
        _ => (ViewOp::Fill, snapshot(cx, coerce(cx, value, &view.element)?)?),
    };
    Ok(cx.perform(op, [value, target]))
}

/// The view whose attribute `name` is about to be used.
pub fn with_attribute(cx: &Context, view: Expr, name: &str) -> Expr {
    if cx.directives.nonecheck != Some(true) {
        return view;
    }
    let message = match name {
        "T" => "Cannot transpose None memoryview slice".into(),
        _ => format!("Cannot access '{name}' attribute of None memoryview slice"),
    };
    cx.check(view, Test::IsNone, ErrorKind::Attribute, message)
}

/// `view.shape[axis]`, `view.strides[axis]` or `view.suboffsets[axis]`.
pub fn axis_entry(cx: &Nodes, value: Expr, view: &View, name: &str, axis: usize) -> Expr {
    match name {
        _ if axis >= view.ndim.into() => cx.index(0).after(vec![value]),
        "shape" => cx.apply(ViewOp::Extent(axis), Type::SSIZE_T, [value]),
        "strides" => cx.apply(ViewOp::Stride(axis), Type::SSIZE_T, [value]),
        _ => cx.index(-1),
    }
}

/// `None` if only the view's Python object has the attribute.
pub fn view_attribute(cx: &Context, value: &Expr, view: &View, name: &str) -> Result<Option<Expr>> {
    let (mut steps, item_bytes) = (Steps::default(), i64::from(cx.size_of(&view.element)?));
    let (value, size) =
        (steps.bind(value.clone()), |value| cx.apply(ViewOp::Size, Type::SSIZE_T, [value]));
    let number = match name {
        "shape" | "strides" | "suboffsets" => {
            let entries =
                (0..MAX_DIMENSIONS).map(|axis| axis_entry(cx, value.clone(), view, name, axis));
            let record = MemoryOp::Record {
                offsets: (0..).step_by(8).take(MAX_DIMENSIONS).collect(),
                is_static: false,
            };
            let ty = Type::Array(Type::SSIZE_T.into(), MAX_DIMENSIONS as u32);
            return Ok(Some(cx.apply(record, ty, Vec::from_iter(entries)).after(steps.0)));
        }
        "T" => {
            let layout = match view.layout {
                Layout::C if view.ndim > 1 => Layout::Fortran,
                Layout::Fortran => Layout::C,
                same => same,
            };
            let ty = View { layout, ..view.clone() }.into();
            return Ok(Some(cx.apply(ViewOp::Transpose, ty, [value]).after(steps.0)));
        }
        "_data" => {
            let first = vec![Indexing { wraps: false, is_checked: false }; view.ndim.into()];
            let operands: Vec<_> =
                [value].into_iter().chain(first.iter().map(|_| cx.index(0))).collect();
            let address =
                cx.apply(ViewOp::Element(first), view.element.clone().pointer(), operands);
            return Ok(Some(
                cx.retype(address, &Type::Int(Integer::Char).pointer()).after(steps.0),
            ));
        }
        "ndim" => cx.index(view.ndim.into()),
        "itemsize" => cx.index(item_bytes),
        "size" => size(value),
        "nbytes" => {
            cx.on_indices(hotloop_lower::Arithmetic::Multiply, [size(value), cx.index(item_bytes)])
        }
        _ => return Ok(None),
    };
    // In Cython these are Python's integers.
    let most = number.constant().map_or(i64::MAX.into(), i128::from);
    Ok(Some(in_c_without_gil(cx, unboxed(cx, number, (0, most).into())).after(steps.0)))
}

/// A method without arguments. `None` if there is none of this name.
pub fn view_method(cx: &Context, value: &Expr, view: &View, name: &str) -> Result<Option<Expr>> {
    let (layout, is_test) = match name {
        "copy" => (Layout::C, false),
        "copy_fortran" => (Layout::Fortran, false),
        "is_c_contig" => (Layout::C, true),
        "is_f_contig" => (Layout::Fortran, true),
        _ => return Ok(None),
    };
    let value = with_attribute(cx, value.clone(), name);
    if is_test {
        return Ok(Some(cx.bint(cx.test(ViewOp::IsDense(layout), [value]))));
    }
    let ty = View { layout, is_const: false, ..view.clone() }.into();
    cx.require_shape(&ty)?;
    Ok(Some(cx.apply(ViewOp::Copy, ty, [value])))
}
