//! Conversions between Python's objects and the strings and containers of the standard library.
//!
//! | C++ | To Python | From Python |
//! |---|---|---|
//! | `string`, `string_view` | As `c_string_type` says | What a `char *` is made from |
//! | `vector`, `list` | `list` | Any iterable |
//! | `set`, `unordered_set` | `set` | Any iterable |
//! | `map`, `unordered_map` | `dict` | Anything with `items()` |
//! | `pair` | `tuple` | Any iterable of two |
//! | `complex` | `complex` | Any number |
//! | A class that is declared as an integer | `int` | Any integer |
//! | A struct with such fields | `dict` | Any mapping |

use hotloop_ir::Routine;

use super::containers::{self, Contiguous};
use super::invoke::{Invoke, spell_type};
use super::iteration::items;
use super::members::{field, field_named};
use super::values::construct;
use crate::check::rules::{
    self, Place, call_method, coerce, iterate, length_of, peek_place, to_objects, to_pointer,
    write_place,
};
use crate::check::{Context, Result, Steps};
use crate::headers::cpp::Form;
use crate::model::convertible::unconvertible_error;
use crate::model::cpp::standard::{cpp_converts, is_text_class, standard_class};
use crate::model::cpp::{Argument, Standard};
use crate::model::symbols::Value as Literal;
use crate::model::types::{Float, Integer, Type};
use crate::typed::{Expr, Kind, MemoryOp, NumberOp, ObjectOp, Repr};

/// Whether it is a standard class that has a length.
pub(super) fn is_container(cx: &Context, ty: &Type) -> bool {
    let standard = ty.as_class().and_then(|class| standard_class(cx.declarations, class));
    standard.is_some_and(|it| {
        !matches!(it, Standard::Pair(..) | Standard::Complex(_) | Standard::Integer)
    })
}

fn characters() -> Type {
    Type::Pointer { target: Type::Int(Integer::Char).into(), is_const: true }
}

/// A `string` as a slice of a `char *`, and any other value as it is.
pub fn text_of(cx: &Context, value: Expr) -> Result<Expr> {
    if !is_text_class(cx.declarations, &value.ty) {
        return Ok(value);
    }
    let mut steps = Steps::default();
    let text = Expr { repr: Repr::Plain, ..steps.bind(value) };
    let parts = match Contiguous::of(cx, &text.ty) {
        Some(layout) => [layout.data(cx, &text), layout.size(cx, &text)?],
        None => {
            let call = |name, ty: Type| {
                Invoke::new(Form::method(name), ty).on(cx, [text.clone()])?.read(cx)
            };
            [
                call("data", characters())?,
                rules::cast(cx, call("size", Type::SSIZE_T)?, &Type::SSIZE_T)?,
            ]
        }
    };
    Ok(Expr { repr: Repr::Run(None), ..cx.apply(MemoryOp::Run, characters(), parts) }
        .after(steps.0))
}

/// A value of a class as a Python object.
pub fn to_object(cx: &Context, value: Expr) -> Result<Expr> {
    let (ty, mut steps) = (value.ty.clone(), Steps::default());
    let class = ty.as_class().filter(|_| cpp_converts(cx.declarations, &ty));
    let class = class.ok_or_else(|| unconvertible_error(cx.declarations, &ty, cx.span))?;
    let (new, add, parts) = match standard_class(cx.declarations, class) {
        Some(Standard::String | Standard::StringView) => {
            return rules::to_object(cx, text_of(cx, value)?);
        }
        Some(Standard::Vector(item) | Standard::List(item)) => {
            (cx.new_list(), Routine::PyListAppend, vec![item])
        }
        Some(Standard::Set(item)) => {
            (cx.apply(Routine::PySetNew, Type::SET, [cx.null()]), Routine::PySetAdd, vec![item])
        }
        Some(Standard::Map(key, item)) => (cx.new_dict(), Routine::PyDictSetItem, vec![key, item]),
        Some(Standard::Pair(first, second)) => {
            let pair = steps.bind(value);
            let part = |(name, ty): (_, &Argument)| {
                peek_place(cx, field_named(cx, pair.clone(), name, ty.clone(), true)?)
            };
            let parts = [("first", first), ("second", second)]
                .map(part)
                .into_iter()
                .collect::<Result<_>>()?;
            return Ok(rules::to_object(cx, cx.tuple(parts))?.after(steps.0));
        }
        Some(Standard::Complex(part)) => {
            let (number, mut parts) = (steps.bind(value), Vec::new());
            for offset in [0, cx.size_of(&part.ty)?] {
                let own = cx.load(&part.ty, cx.field(number.clone(), &part.ty, offset));
                parts.push(rules::number_as(cx, own, &Type::DOUBLE)?);
            }
            let number = cx.apply(NumberOp::Complex, Type::Complex(Float::Double), parts);
            return Ok(rules::to_object(cx, number)?.after(steps.0));
        }
        Some(Standard::Integer) => {
            let mut conversion =
                Invoke::new(Form::call("hotloop::from_integer"), Type::OBJECT).on(cx, [value])?;
            conversion.conduct.nogil = false;
            return conversion.read(cx);
        }
        None => {
            let (record, dict) = (steps.bind(value), steps.bind(cx.new_dict()));
            for name in &cx.declarations[class.class].fields {
                let Some(place) = field(cx, &record, name)? else { continue };
                let item = Place::Item { object: dict.clone(), key: cx.string(name), ty: None };
                steps.push(write_place(cx, item, peek_place(cx, place)?)?);
            }
            return Ok(dict.after(steps.0));
        }
    };
    let (iteration, object) = (items(cx, value, &parts, &mut steps)?, steps.bind(new));
    let repeated =
        iteration.repeat(cx, |item| {
            let parts = match item.kind {
                Kind::Display(parts) => parts,
                _ => vec![item],
            };
            Ok(vec![cx.evaluate(
                cx.perform(add, to_objects(cx, [object.clone()].into_iter().chain(parts))?),
            )])
        })?;
    steps.push(cx.block(vec![cx.statement(repeated)]));
    Ok(object.after(steps.0))
}

/// The two items of an iterable, which can be used once each after `steps`.
fn two_items(cx: &Context, value: Expr, steps: &mut Steps) -> Result<[Expr; 2]> {
    if let Kind::Display(items) = &value.kind
        && let [first, second] = &items[..]
    {
        return Ok([first.clone(), second.clone()]);
    }
    let unpack = ObjectOp::Unpack { count: 2, starred: None };
    let array = steps.bind(cx.apply(unpack, Type::Void.pointer(), [rules::to_object(cx, value)?]));
    Ok([0, 8].map(|offset| cx.load(&Type::OBJECT, cx.field(array.clone(), &Type::Void, offset))))
}

/// The pointer and the length of an object's bytes, or of a slice of a `char *`.
fn text_parts(cx: &Context, value: Expr, steps: &mut Steps) -> Result<[Expr; 2]> {
    Ok(match value.as_literal().cloned() {
        Some(Literal::Bytes(bytes)) => {
            [coerce(cx, value, &characters())?, cx.index(bytes.len() as i64)]
        }
        Some(Literal::Str(_)) => {
            let text = coerce(cx, value, &characters())?;
            let length = match &text.kind {
                Kind::Apply(crate::typed::Op::Memory(MemoryOp::Text(bytes)), _) => {
                    cx.index(bytes.len() as i64)
                }
                _ => length_of(cx, text.clone())?,
            };
            [text, length]
        }
        _ if value.is_run() && value.ty.is_string() => {
            let run = steps.bind(value);
            [cx.retype(to_pointer(cx, run.clone())?, &characters()), length_of(cx, run)?]
        }
        _ => {
            let object = steps.bind(rules::to_object(cx, value)?);
            let length = Invoke::new(Form::call("hotloop::length"), Type::SIZE_T)
                .on(cx, [object.clone()])?;
            [coerce(cx, object, &characters())?, length.read(cx)?]
        }
    })
}

/// Makes room in a vector for as many items as an iterable expects to have.
fn reserve_for(cx: &Context, vector: Expr, iterable: Expr) -> Result<Expr> {
    let mut reserve =
        Invoke::new(Form::call("hotloop::reserve_for"), Type::Void).on(cx, [vector, iterable])?;
    reserve.conduct.nogil = false;
    Ok(reserve.perform(cx))
}

/// A new value of the class `ty`, from an object or from a display of C values.
pub(super) fn from_object(cx: &Context, value: Expr, ty: &Type) -> Result<Expr> {
    let class = ty.as_class().filter(|_| cpp_converts(cx.declarations, ty));
    let class = class.ok_or_else(|| unconvertible_error(cx.declarations, ty, cx.span))?;
    let mut steps = Steps::default();
    let with_parts = |mut invoke: Invoke, values: Vec<Expr>, parts: &[&Argument]| {
        for (value, part) in values.into_iter().zip(parts) {
            invoke = invoke.given(cx, coerce(cx, value, &part.ty)?, part)?;
        }
        Ok(invoke)
    };
    let (method, parts, iterable) = match standard_class(cx.declarations, class) {
        Some(Standard::String | Standard::StringView) => {
            let [text, length] = text_parts(cx, value, &mut steps)?;
            return Ok(
                construct(cx, ty, [text, rules::cast(cx, length, &Type::SIZE_T)?])?.after(steps.0)
            );
        }
        Some(Standard::Vector(item) | Standard::List(item)) => ("push_back", vec![item], value),
        Some(Standard::Set(item)) => ("insert", vec![item], value),
        Some(Standard::Map(key, item)) => {
            ("emplace", vec![key, item], call_method(cx, value, "items", Vec::new(), Vec::new())?)
        }
        Some(Standard::Pair(first, second)) => {
            let pair = Invoke::new(Form::Construct(spell_type(cx, ty)?), ty.clone());
            let pair =
                with_parts(pair, two_items(cx, value, &mut steps)?.into(), &[first, second])?;
            return Ok(pair.read(cx)?.after(steps.0));
        }
        Some(Standard::Complex(part)) => {
            let number = steps.bind(coerce(cx, value, &Type::Complex(Float::Double))?);
            let [real, imaginary] = [0, 1].map(|at| {
                rules::cast(
                    cx,
                    cx.apply(NumberOp::Part(at), Type::DOUBLE, [number.clone()]),
                    &part.ty,
                )
            });
            return Ok(construct(cx, ty, [real?, imaginary?])?.after(steps.0));
        }
        Some(Standard::Integer) => {
            let form = Form::call(format!("hotloop::to_integer<{}>", spell_type(cx, ty)?));
            let mut conversion =
                Invoke::new(form, ty.clone()).on(cx, [rules::to_object(cx, value)?])?;
            conversion.conduct.nogil = false;
            return conversion.read(cx);
        }
        None => {
            let (mapping, record) =
                (steps.bind(rules::to_object(cx, value)?), steps.bind(construct(cx, ty, [])?));
            for name in &cx.declarations[class.class].fields {
                let Some(place) = field(cx, &record, name)? else { continue };
                let item = Place::Item { object: mapping.clone(), key: cx.string(name), ty: None };
                steps.push(cx.scoped(write_place(cx, place, peek_place(cx, item)?)?));
            }
            return Ok(record.after(steps.0));
        }
    };
    let container = steps.bind(construct(cx, ty, [])?);
    let target = Expr { repr: Repr::Plain, ..container.clone() };
    let add = |item: Expr| {
        let mut steps = Steps::default();
        let values =
            if parts.len() == 2 { two_items(cx, item, &mut steps)?.into() } else { vec![item] };
        let addition = match containers::method(cx, &target, method, &values)? {
            Some(inline) => peek_place(cx, inline)?,
            None => with_parts(
                Invoke::new(Form::method(method), Type::Void).on(cx, [target.clone()])?,
                values,
                &parts,
            )?
            .perform(cx),
        };
        Ok(cx.evaluate(addition.after(steps.0)))
    };
    let body = match iterable.kind {
        Kind::Display(items) => items.into_iter().map(add).collect::<Result<_>>()?,
        _ => {
            let object = steps.bind(cx.retype(rules::to_object(cx, iterable)?, &Type::OBJECT));
            if matches!(standard_class(cx.declarations, class), Some(Standard::Vector(_))) {
                steps.push(reserve_for(cx, target.clone(), object.clone())?);
            }
            let iteration = iterate(cx, object, &mut steps)?;
            vec![cx.statement(iteration.repeat(cx, |item| Ok(vec![add(item)?]))?)]
        }
    };
    steps.push(cx.block(body));
    Ok(container.after(steps.0))
}
