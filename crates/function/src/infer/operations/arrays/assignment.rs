//! Loops over elements, and the assignment of an array or an array expression to an array.

use hotloop_ir::Schedule;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result};
use crate::infer::operations::arrays::expression::{Expression, array_like, check_stretch};
use crate::infer::operations::arrays::views::{
    allocate, element_of, first_axis_item, part_type, require_writable, store, view_at,
};
use crate::infer::operations::branches::choose;
use crate::infer::operations::convert::force;
use crate::infer::variants::Mode;
use crate::typed::{Elements, Header, Label, Op, Operand, Origin, Stmt, Word};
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
    let (views, all) =
        cx.builder.new_value(Type::tuple(arrays.iter().map(|it| part_type(it, 0, Layout::C))));
    let each =
        all.members().into_iter().zip(&arrays).map(|(view, array)| view.within(array)).collect();
    let (label, span, shape) = (cx.builder.new_label(), cx.location.span, Operand::ints(shape));
    cx.builder.begin(Header::Elements(Elements {
        label,
        span,
        shape,
        layout,
        arrays,
        views,
        schedule,
    }));
    (each, label)
}

/// A new array with the elements of an array expression or of an array.
pub fn materialise(cx: &mut Context, operand: &Operand) -> Result<Operand> {
    let is_fortran = operand.array().is_some_and(|ty| ty.layout == Layout::F);
    let layout = if is_fortran { Layout::F } else { Layout::C };
    let array = allocate(cx, Op::Allocate, element_of(operand), operand.shape(), layout);
    fill(cx, &array, &Expression::of(operand)).map(|()| array)
}

fn has_texts(leaf: &Operand) -> bool {
    leaf.ty.is_text() || matches!(element_of(leaf), Element::Chars(_))
}

fn fill(cx: &mut Context, target: &Operand, value: &Expression) -> Result<()> {
    let ArrayType { element, layout, .. } = target.array().ok_or(Error::Consequent)?;
    let schedule = match element {
        Element::Record(_) | Element::Chars(_) => Schedule::Serial,
        _ if value.leaves.iter().any(has_texts) => Schedule::Serial,
        _ if cx.may_start_threads() => Schedule::Parallel,
        _ if value.root.has_call() => Schedule::Serial,
        _ => Schedule::Independent,
    };
    let (depth, arrays) = (cx.builder.depth(), [vec![target.clone()], value.arrays()].concat());
    let (views, _) = begin_elements(cx, target.shape(), *layout, arrays, schedule);
    let outcome = value.evaluate(cx, &views[1..]).and_then(|element| store(cx, &views[0], element));
    cx.builder.end(depth);
    outcome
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
    let Expression { root, leaves } = Expression::of(&value);
    let leaves =
        leaves.into_iter().map(|leaf| apart_from(cx, target, leaf)).collect::<Result<_>>()?;
    fill(cx, target, &Expression { root, leaves })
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

/// `operand`, or a copy of it if writing to `target` could change what is still to be read.
fn apart_from(cx: &mut Context, target: &Operand, operand: Operand) -> Result<Operand> {
    let origins = [target.origin, operand.origin];
    let are_apart = origins[0] != origins[1] && !origins.contains(&Origin::Unknown);
    if operand.array().is_none() || operand.words == target.words || are_apart {
        return Ok(operand);
    }
    let is_hazard = cx.op(Op::MayOverlap, [target.clone(), operand.clone()], Type::BOOL).words[0];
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
