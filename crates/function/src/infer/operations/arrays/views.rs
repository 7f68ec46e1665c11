//! New arrays, views of arrays and records, and their elements.
//!
//! An element is reached in two steps: an operation gives a view with no dimensions, and that is
//! loaded or stored.

use hotloop_ir::DType;
use hotloop_lower::Arithmetic;

use crate::infer::context::Context;
use crate::infer::effects::note_write;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::assignment::assign_elements;
use crate::infer::operations::convert::{as_scalar, convert, force, unwrapped};
use crate::infer::operations::text::elements::{copy_stored, store_text, stored_text};
use crate::typed::{Op, Operand, Origin, Word};
use crate::{ArrayType, Element, Layout, Type};

fn is_writable(base: &Operand) -> bool {
    !matches!(base.ty, Type::Array(ArrayType { writable: false, .. }) | Type::Record(_, false))
}

/// The type of an array that is about to be written to.
pub fn require_writable(cx: &mut Context, array: &Operand) -> Result<ArrayType> {
    note_write(cx, array.origin);
    match &array.ty {
        Type::Array(ty) if ty.writable => Ok(ty.clone()),
        Type::Array(_) => refuse!(cx, "this array is read-only, as every global array is";
            "pass a writable array as an argument, or work on a copy"
        ),
        other => refuse!(cx, "expected an array to write to, not {other}"),
    }
}

pub fn record_field(cx: &mut Context, base: &Operand, name: &str) -> Result<Operand> {
    let field = field_view(cx, base, name)?;
    Ok(if base.array().is_some() { field } else { as_scalar(cx, field) })
}

pub fn assign_record_field(
    cx: &mut Context,
    base: &Operand,
    name: &str,
    value: Operand,
) -> Result<()> {
    let field = field_view(cx, base, name)?;
    assign_elements(cx, &field, value)
}

/// The indices at a position in C order.
pub fn unravel(cx: &mut Context, shape: &[Word], mut position: Word) -> Vec<Word> {
    let mut indices = shape.to_vec();
    for axis in (1..shape.len()).rev() {
        indices[axis] = cx.builder.arithmetic(Arithmetic::Remainder, position, shape[axis]);
        position = cx.builder.arithmetic(Arithmetic::Divide, position, shape[axis]);
    }
    indices.iter_mut().take(1).for_each(|first| *first = position);
    indices
}

/// The type of a view into the memory of `base`.
fn view_type(base: &Operand, element: Element, ndim: usize, layout: Layout) -> Type {
    Type::Array(ArrayType { writable: is_writable(base), ..ArrayType::new(element, ndim, layout) })
}

pub fn element_of(array: &Operand) -> Element {
    array.array().map_or(Element::Number(DType::UInt8), |ty| ty.element.clone())
}

/// The type of a view of some of the elements of `array`.
pub fn part_type(array: &Operand, ndim: usize, layout: Layout) -> Type {
    let mut part = view_type(array, element_of(array), ndim, layout);
    if let (Type::Array(part), Type::Array(whole)) = (&mut part, &array.ty)
        && ndim > 0
    {
        part.exporter = whole.exporter;
    }
    part
}

/// The geometry of a view, in bytes.
pub struct Strided {
    pub offset: Word,
    pub shape: Vec<Word>,
    pub strides: Vec<Word>,
}

impl Strided {
    pub fn of(array: &Operand) -> Self {
        Self { offset: Word::ZERO, shape: array.shape().into(), strides: array.strides() }
    }

    /// Axis `k` of the result is axis `order[k]` of this.
    pub fn permuted(&self, order: impl Iterator<Item = usize>) -> Self {
        let (shape, strides) = order.map(|axis| (self.shape[axis], self.strides[axis])).unzip();
        Self { offset: self.offset, shape, strides }
    }

    /// The view in the memory of `base`, which is an array or a record.
    pub fn over(
        self,
        cx: &mut Context,
        base: &Operand,
        element: Element,
        layout: Layout,
    ) -> Operand {
        let operands = [
            base.clone(),
            Operand::int(self.offset),
            Operand::ints(&self.shape),
            Operand::ints(&self.strides),
        ];
        let ty = view_type(base, element, self.shape.len(), layout);
        cx.op(Op::Strided, operands, ty).with_shape(&self.shape).within(base)
    }
}

pub fn transposed(cx: &mut Context, array: &Operand, order: &[usize]) -> Operand {
    if order.is_sorted() {
        return array.clone();
    }
    let layout = match array.array().filter(|_| order.iter().rev().is_sorted()).map(|ty| ty.layout)
    {
        Some(Layout::C) => Layout::F,
        Some(Layout::F) => Layout::C,
        _ => Layout::Any,
    };
    Strided::of(array).permuted(order.iter().copied()).over(cx, array, element_of(array), layout)
}

/// A new array, whose extents are not negative. `op` says where it lies.
pub fn allocate(
    cx: &mut Context,
    op: Op,
    element: Element,
    shape: &[Word],
    layout: Layout,
) -> Operand {
    let ty = Type::Array(ArrayType::new(element, shape.len(), layout));
    Operand { origin: Origin::Fresh, ..cx.op(op, [Operand::ints(shape)], ty).with_shape(shape) }
}

/// The view at these positions on the first axes, which are in range.
pub fn view_at(cx: &mut Context, array: &Operand, positions: &[Word]) -> Operand {
    let is_dense = array.array().is_some_and(|ty| ty.layout == Layout::C);
    let shape = &array.shape()[positions.len()..];
    let ty = part_type(array, shape.len(), if is_dense { Layout::C } else { Layout::Any });
    let operands = [array.clone()].into_iter().chain(positions.iter().copied().map(Operand::int));
    cx.op(Op::Subscript, Vec::from_iter(operands), ty).with_shape(shape).within(array)
}

/// `array[position]`, for a position that is in range.
pub fn first_axis_item(cx: &mut Context, array: &Operand, position: Word) -> Operand {
    let view = view_at(cx, array, &[position]);
    unwrapped(cx, view)
}

pub fn element_at_offset(cx: &mut Context, array: &Operand, offset: Word) -> Operand {
    Strided { offset, shape: Vec::new(), strides: Vec::new() }.over(
        cx,
        array,
        element_of(array),
        Layout::C,
    )
}

/// The view of an array's element at a position in C order.
pub fn flat_element(cx: &mut Context, array: &Operand, position: Word) -> Operand {
    if let Some(ty) = array.array().filter(|ty| ty.layout == Layout::C) {
        let offset = cx.builder.mul(position, Word::int(ty.element.bytes() as i64));
        return element_at_offset(cx, array, offset);
    }
    let indices = unravel(cx, array.shape(), position);
    view_at(cx, array, &indices)
}

/// The element in a view with no dimensions. A record is not read, but referred to.
pub fn load(cx: &mut Context, view: &Operand) -> Operand {
    match element_of(view) {
        Element::Chars(chars) => {
            let stored = stored_text(cx, view, chars);
            copy_stored(cx, &stored)
        }
        element @ (Element::Number(_) | Element::Time(_)) => {
            cx.op(Op::Load, [view.clone()], element.ty())
        }
        Element::Record(record) => {
            cx.op(Op::Load, [view.clone()], Type::Record(record, is_writable(view))).within(view)
        }
    }
}

/// As `load`, but a string is copied only once it is forced.
pub fn load_lazily(cx: &mut Context, view: &Operand) -> Operand {
    match element_of(view) {
        Element::Chars(chars) => stored_text(cx, view, chars),
        _ => load(cx, view),
    }
}

pub fn store(cx: &mut Context, view: &Operand, value: Operand) -> Result<()> {
    if let Element::Chars(chars) = element_of(view) {
        let value = unwrapped(cx, value);
        return store_text(cx, view, chars, value);
    }
    let (element, value) = (element_of(view), force(cx, value)?);
    let value = unwrapped(cx, value);
    match (&element, &value.ty) {
        (Element::Number(_) | Element::Time(_), ty)
            if ty.is_number() || matches!(ty, Type::Time(_)) =>
        {
            let value = convert(cx, value, &element.ty())?;
            cx.run(Op::Store, [view.clone(), value]);
        }
        (Element::Record(record), Type::Record(other, _)) if record == other => {
            cx.run(Op::Store, [view.clone(), value])
        }
        (Element::Record(record), Type::Number(_) | Type::IntEnum(_) | Type::Tuple(..)) => {
            let (whole, count) = (load(cx, view), record.fields.len());
            let items = if value.number().is_none() { value.members() } else { vec![value; count] };
            if items.len() != count {
                refuse!(cx, "{} has {count} fields, not {}", whole.ty, items.len());
            }
            for (field, item) in record.fields.iter().zip(items) {
                assign_record_field(cx, &whole, &field.name, item)?;
            }
        }
        (_, other) => refuse!(cx, "{other} cannot be stored as one {}", element.ty()),
    }
    Ok(())
}

/// One field of a record or of a structured array, as an array.
fn field_view(cx: &mut Context, base: &Operand, name: &str) -> Result<Operand> {
    let Some(field) =
        base.record_type().and_then(|it| it.fields.iter().find(|field| field.name == name))
    else {
        refuse!(cx, "{} has no field '{name}'", base.ty);
    };
    let mut view = Strided { offset: Word::int(field.offset as i64), ..Strided::of(base) };
    for (axis, extent) in field.shape.iter().enumerate() {
        let stride = field.element.bytes() * field.shape[axis + 1..].iter().product::<usize>();
        view.shape.push(Word::int(*extent as i64));
        view.strides.push(Word::int(stride as i64));
    }
    Ok(view.over(
        cx,
        base,
        field.element.clone(),
        if base.array().is_some() { Layout::Any } else { Layout::C },
    ))
}
