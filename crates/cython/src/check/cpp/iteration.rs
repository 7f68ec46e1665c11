//! Loops over containers.

use hotloop_syntax::ast::CmpOp;

use super::containers::Contiguous;
use super::invoke::Invoke;
use super::members::{call_method, receiver, reference_to};
use super::operators::{dereference, required};
use super::overloads::Given;
use super::values::{by_value, construct};
use crate::check::rules::{
    Iteration, compare_as_truth, displaced, iteration_over, peek_place, truth_of,
};
use crate::check::{Context, Nodes, Result, Steps};
use crate::headers::cpp::Form;
use crate::model::cpp::members::methods_named;
use crate::model::cpp::standard::cpp_converts;
use crate::model::cpp::{Argument, CppType};
use crate::model::types::{Integer, Type};
use crate::passes::order::has_checked_call;
use crate::typed::{Block, Expr, Kind, MemoryOp, Op, Repr, Schedule, Source};

/// The items of a class, or of one that a pointer points to, by its `begin` and its `end`.
pub fn iterate(
    cx: &Context,
    iterable: &Expr,
    is_reversed: bool,
    steps: &mut Steps,
) -> Result<Option<Iteration>> {
    let Some((container, class)) =
        receiver(cx, iterable)?.filter(|_| !matches!(iterable.ty, Type::Array(..)))
    else {
        return Ok(None);
    };
    let names = if is_reversed { ["rbegin", "rend"] } else { ["begin", "end"] };
    let [begin, end] = [
        methods_named(cx.declarations, &class, names[0])?,
        methods_named(cx.declarations, &class, names[1])?,
    ];
    let contiguous = Contiguous::of(cx, &container.ty).filter(|_| !is_reversed);
    if contiguous.is_none() && (begin.is_empty() || end.is_empty()) {
        let (name, [begin, end]) = (cx.declarations.type_name(&container.ty), names);
        return match cpp_converts(cx.declarations, &iterable.ty) {
            true => Ok(None),
            false => {
                Err(cx
                    .error(format!("a loop over `{name}` needs its `{begin}()` and its `{end}()`")))
            }
        };
    }
    let container = Expr { repr: Repr::Plain, ..steps.bind(container) };
    if let Some(layout) = contiguous {
        return over_contiguous(cx, &layout, &container).map(Some);
    }
    let call = |methods| {
        let mut value =
            peek_place(cx, call_method(cx, container.clone(), methods, Given::default(), None)?)?;
        without_gil(&mut value);
        Ok(value)
    };
    let (first, end) = (call(&begin)?, call(&end)?);
    let (now, step, item) = match first.ty.clone() {
        ref ty @ Type::Pointer { target: ref element, .. } => {
            let home = steps.bind(cx.apply(MemoryOp::Copy, ty.clone().pointer(), [first]));
            let now = cx.load(ty, home.clone());
            let step = cx
                .perform(MemoryOp::Store, [displaced(cx, now.clone(), cx.index(1), false)?, home]);
            (now.clone(), step, cx.load(element, now))
        }
        Type::Cpp(_) => {
            let now = Expr { repr: Repr::Plain, ..steps.bind(by_value(cx, first)?) };
            let step = required(cx, Form::Prefix("++"), std::slice::from_ref(&now))?.perform(cx);
            (now.clone(), step, peek_place(cx, dereference(cx, now)?)?)
        }
        _ => return Err(cx.error(format!("`{}()` must give an iterator or a pointer", names[0]))),
    };
    let test = cx.scoped(compare_as_truth(cx, CmpOp::NotEq, now, end)?);
    iteration_over(cx, Source::While { test, step: Some(step) }, Type::Void, |_| Ok(item)).map(Some)
}

/// Cython lets a loop call `begin` and `end` without the GIL, however they are declared.
fn without_gil(value: &mut Expr) {
    match &mut value.kind {
        Kind::Apply(Op::Call(call), _) => {
            std::sync::Arc::make_mut(&mut call.signature).nogil = true
        }
        Kind::Apply(Op::Memory(MemoryOp::Load), operands) => without_gil(&mut operands[0]),
        _ => {}
    }
}

fn over_contiguous(cx: &Context, layout: &Contiguous, container: &Expr) -> Result<Iteration> {
    let mut each = Steps::default();
    let data = each.bind(layout.data(cx, container));
    let source = Source::Growing(layout.size(cx, container)?.after(each.0));
    iteration_over(cx, source, Type::SSIZE_T, |index| {
        Ok(cx.load(&layout.element.ty, displaced(cx, data, index, false)?))
    })
}

/// A loop over a container whose body calls nothing is a counted loop, since nothing can resize it.
pub fn count_if_fixed(cx: &Nodes, source: Source, body: Block) -> (Source, Block) {
    let Source::Growing(length) = source else { return (source, body) };
    let whole = cx.block(body);
    let calls =
        has_checked_call(&whole) || whole.any(&|it| matches!(it.kind, Kind::Apply(Op::Call(_), _)));
    let Kind::Block(body) = whole.kind else { unreachable!("it has just been made") };
    let bounds = |length| [cx.index(0), length, cx.index(1)].into();
    match calls {
        true => (Source::Growing(length), body),
        false => (
            Source::Range {
                bounds: bounds(length),
                is_reversed: false,
                schedule: Schedule::Serial,
            },
            body,
        ),
    }
}

/// The items of a standard container, whichever of its methods are declared. Each has these `parts`,
/// of which the entry of a map has two.
pub(super) fn items(
    cx: &Context,
    container: Expr,
    parts: &[&Argument],
    steps: &mut Steps,
) -> Result<Iteration> {
    let container = Expr { repr: Repr::Plain, ..steps.bind(container) };
    if let Some(layout) = Contiguous::of(cx, &container.ty) {
        return over_contiguous(cx, &layout, &container);
    }
    let class = cx.declarations.cpp.cursor.ok_or_else(|| cx.error("this module is not C++"))?;
    let ty = Type::Cpp(
        CppType { arguments: vec![container.ty.clone().into()], ..CppType::named(class) }.into(),
    );
    let cursor = Expr { repr: Repr::Plain, ..steps.bind(construct(cx, &ty, [container])?) };
    let on_cursor = |form, result: Argument| Invoke::new(form, result).on(cx, [cursor.clone()]);
    let part = |form, ty: &Argument| on_cursor(form, reference_to(ty.clone()))?.value(cx);
    let test = truth_of(
        cx,
        on_cursor(Form::method("has_item"), Type::Int(Integer::Bool).into())?.read(cx)?,
    )?;
    let step = Some(on_cursor(Form::method("advance"), Type::Void.into())?.perform(cx));
    let item = match parts {
        [key, value] => cx.tuple(vec![
            part(Form::Field("at->first".into()), key)?,
            part(Form::Field("at->second".into()), value)?,
        ]),
        _ => part(Form::method("item"), parts[0])?,
    };
    iteration_over(cx, Source::While { test, step }, Type::Void, |_| Ok(item))
}
