//! Loops over elements, and the assignment of an array or an array expression to an array.

use hotloop_ir::Schedule;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result};
use crate::infer::operations::arrays::expression::{Expression, array_like, check_stretch};
use crate::infer::operations::arrays::views::{
    allocate, element_of, first_axis_item, load, part_type, require_writable, store, view_at,
};
use crate::infer::operations::branches::choose;
use crate::infer::operations::convert::{convert, force};
use crate::infer::variants::Mode;
use crate::typed::{Elements, Header, Label, Op, Operand, Origin, Role, Stmt, Word};
use crate::{ArrayType, Element, Layout, Type};

/// Begins a loop over the elements of `arrays`, broadcast to `shape`, in the order of `layout`.
/// Gives a view of the current element of each, and the loop's label.
pub fn begin_elements(
    cx: &mut Context,
    shape: &[Word],
    layout: Layout,
    arrays: Vec<Operand>,
    schedule: Schedule,
) -> (Vec<Operand>, Label) {
    let (views, elements) = loop_over(cx, shape, layout, arrays, schedule);
    let label = elements.label;
    cx.builder.begin(Header::Elements(elements));
    (views, label)
}

/// The header of such a loop, after the views.
fn loop_over(
    cx: &mut Context,
    shape: &[Word],
    layout: Layout,
    arrays: Vec<Operand>,
    schedule: Schedule,
) -> (Vec<Operand>, Elements) {
    let (views, all) =
        cx.builder.new_value(Type::tuple(arrays.iter().map(|it| part_type(it, 0, Layout::C))));
    let each =
        all.members().into_iter().zip(&arrays).map(|(view, array)| view.within(array)).collect();
    let (label, span, shape) = (cx.builder.new_label(), cx.location.span, Operand::ints(shape));
    let (role, window) = (Role::Visit, None);
    (each, Elements { label, span, shape, layout, arrays, views, schedule, role, window })
}

/// A new array with the elements of an array expression or of an array.
pub fn materialise(cx: &mut Context, operand: &Operand) -> Result<Operand> {
    let is_fortran = operand.array().is_some_and(|ty| ty.layout == Layout::F);
    let layout = if is_fortran { Layout::F } else { Layout::C };
    let array = allocate(cx, Op::Allocate, element_of(operand), operand.shape(), layout);
    fill(cx, &array, &Expression::of(operand), Role::Fill).map(|()| array)
}

/// A vector of `count` elements of an array or an array expression, from a position in C order on. With
/// `most`, a copy lies on the stack.
pub fn piece(
    cx: &mut Context,
    whole: &Operand,
    window: [Word; 2],
    most: &[Operand],
) -> Result<Operand> {
    let (ty, count) = (ArrayType::new(element_of(whole), 1, Layout::C), &window[1..]);
    if matches!(&whole.ty, Type::Array(array) if array.layout == Layout::C) {
        let operands = [std::slice::from_ref(whole), &window.map(Operand::int)[..], most].concat();
        return Ok(cx.op(Op::Piece, operands, Type::Array(ty)).with_shape(count).within(whole));
    }
    let op = if most.is_empty() { Op::Allocate } else { Op::OnStack };
    let buffer =
        cx.op(op, [&[Operand::ints(count)], most].concat(), Type::Array(ty)).with_shape(count);
    let value = Expression::of(whole);
    let schedule =
        if is_plain(cx, &buffer, &value)? { Schedule::Elementwise } else { Schedule::Serial };
    let arrays = [vec![buffer.clone()], value.arrays()].concat();
    let (views, elements) = loop_over(cx, whole.shape(), Layout::C, arrays, schedule);
    let elements = Elements { role: Role::Fill, window: Some(Operand::ints(&window)), ..elements };
    store_each(cx, elements, &views, &value).map(|()| Operand { origin: Origin::Fresh, ..buffer })
}

fn has_texts(leaf: &Operand) -> bool {
    leaf.ty.is_text() || matches!(element_of(leaf), Element::Chars(_))
}

/// Whether the elements are numbers or times, and none of the user's functions computes them. Their
/// order cannot show then.
fn is_plain(cx: &mut Context, target: &Operand, value: &Expression) -> Result<bool> {
    let mut is_plain = matches!(element_of(target), Element::Number(_) | Element::Time(_))
        && !value.leaves.iter().any(has_texts);
    for function in value.root.calls() {
        is_plain &= cx.load(function)?.definition.options.is_library;
    }
    Ok(is_plain)
}

/// A loop that is not plain gets no `role`.
fn fill(cx: &mut Context, target: &Operand, value: &Expression, role: Role) -> Result<()> {
    let is_plain = is_plain(cx, target, value)?;
    let ArrayType { element, layout, .. } = target.array().ok_or(Error::Consequent)?;
    let schedule = match element {
        Element::Record(_) | Element::Chars(_) => Schedule::Serial,
        _ if value.leaves.iter().any(has_texts) => Schedule::Serial,
        _ if cx.may_start_threads() => Schedule::Parallel,
        _ if is_plain => Schedule::Elementwise,
        _ => Schedule::Serial,
    };
    let arrays = [vec![target.clone()], value.arrays()].concat();
    let (views, elements) = loop_over(cx, target.shape(), *layout, arrays, schedule);
    let role = if is_plain { role } else { Role::Visit };
    store_each(cx, Elements { role, ..elements }, &views, value)
}

fn store_each(
    cx: &mut Context,
    elements: Elements,
    views: &[Operand],
    value: &Expression,
) -> Result<()> {
    let depth = cx.builder.depth();
    cx.builder.begin(Header::Elements(elements));
    let outcome = value.evaluate(cx, &views[1..]).and_then(|element| store(cx, &views[0], element));
    cx.builder.end(depth);
    outcome
}

/// `target[mask] = number`, for a mask of the target's shape.
pub fn assign_where(
    cx: &mut Context,
    target: &Operand,
    mask: &Operand,
    number: Operand,
) -> Result<()> {
    let ArrayType { element, layout, .. } = require_writable(cx, target)?;
    let number = convert(cx, number, &element.ty())?;
    let arrays = vec![target.clone(), mask.clone().with_shape(target.shape())];
    let (views, elements) = loop_over(cx, target.shape(), layout, arrays, Schedule::Elementwise);
    let depth = cx.builder.depth();
    cx.builder.begin(Header::Elements(Elements { role: Role::assign(true), ..elements }));
    let is_picked = load(cx, &views[1]).words[0];
    let put = |cx: &mut Context| store(cx, &views[0], number).map(|()| Operand::none());
    let outcome = choose(cx, is_picked, put, |_| Ok(Operand::none()));
    cx.builder.end(depth);
    outcome.map(drop)
}

/// `target[...] = value`, with the result that a copy of `value` would give.
pub fn assign_elements(cx: &mut Context, target: &Operand, value: Operand) -> Result<()> {
    let ArrayType { element, ndim, .. } = require_writable(cx, target)?;
    let is_one_record = matches!((&element, &value.ty), (Element::Record(_), Type::Tuple(..)));
    let mut value = if is_one_record { value } else { array_like_unless_short(cx, target, value)? };
    let message = "cannot assign slice from input of different size: \
        an axis of size {0} does not fit one of size {1}";
    while value.shape().len() > ndim {
        value = force(cx, value)?;

        check_stretch(cx, value.shape()[0], Word::ONE, message);
        value = first_axis_item(cx, &value, Word::ZERO);
    }
    for (extent, wanted) in value.shape().iter().rev().zip(target.shape().iter().rev()) {
        check_stretch(cx, *extent, *wanted, message);
    }
    if ndim == 0 {
        return store(cx, target, value);
    }
    let mut value = Expression::of(&value);
    if !is_plain(cx, target, &value)? {
        let leaves = value.leaves.into_iter().map(|leaf| apart_from(cx, target, leaf));
        value.leaves = leaves.collect::<Result<_>>()?;
    }
    fill(cx, target, &value, Role::assign(false))
}

/// As `array_like`, but a tuple of numbers goes on the stack.
fn array_like_unless_short(cx: &mut Context, target: &Operand, value: Operand) -> Result<Operand> {
    let (items, element) = (value.members(), require_writable(cx, target)?.element);
    if !matches!(value.ty, Type::Tuple(..)) || !items.iter().all(|item| item.number().is_some()) {
        return array_like(cx, value);
    }
    let array = allocate(cx, Op::OnStack, element, &[Word::int(items.len() as i64)], Layout::C);
    for (position, item) in (0..).zip(items) {
        let view = view_at(cx, &array, &[Word::int(position)]);
        store(cx, &view, item)?;
    }
    let origin = if target.origin == Origin::Fresh { Origin::Shared } else { Origin::Fresh };
    Ok(Operand { origin, ..array })
}

/// Whether writing to `target` could change what is still to be read of `operand`, unless that is
/// known to be impossible.
pub fn hazard(cx: &mut Context, target: &Operand, operand: &Operand) -> Option<Word> {
    let origins = [target.origin, operand.origin];
    let are_apart = origins[0] != origins[1] && !origins.contains(&Origin::Unknown);
    let may_meet = operand.array().is_some() && operand.words != target.words && !are_apart;
    may_meet.then(|| cx.op(Op::MayOverlap, [target.clone(), operand.clone()], Type::BOOL).words[0])
}

/// `operand`, or a copy of it if writing to `target` could change what is still to be read.
fn apart_from(cx: &mut Context, target: &Operand, operand: Operand) -> Result<Operand> {
    let Some(is_hazard) = hazard(cx, target, &operand) else { return Ok(operand) };
    let copy = |cx: &mut Context| {
        cx.run(Op::Rare, []);
        copy_of(cx, &operand)
    };
    choose(cx, is_hazard, copy, |_| Ok(operand.clone()))
}

/// A copy of an array, made by a function that every copy of its type shares.
pub fn copy_of(cx: &mut Context, array: &Operand) -> Result<Operand> {
    if !cx.variants.copiers.contains_key(&array.ty) {
        let (source, globals) = (cx.source().clone(), cx.globals());
        let mut copier = Context::new(cx.variants, source, globals, Mode::PYTHON, None);
        let original = copier.builder.parameter("array".into(), &array.ty);
        let copy = materialise(&mut copier, &original)?;
        copier.builder.push(Stmt::Return(copy.clone()));
        let function = copier.builder.finish("copy".into(), copy.ty, Vec::new(), false);
        let id = cx.variants.add_function(function);
        cx.variants.copiers.insert(array.ty.clone(), id);
    }
    let id = cx.variants.copiers[&array.ty];
    let ty = cx.variants.functions[id.0].result.clone();
    Ok(Operand { origin: Origin::Fresh, ..cx.op(Op::Call(id), [array.clone()], ty) })
}
