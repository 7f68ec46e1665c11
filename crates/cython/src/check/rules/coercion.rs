//! Conversions: those that an assignment makes, and casts.

use crate::check::cpp;
use crate::model::convertible::is_convertible;
use crate::model::cpp::standard::is_text_class;
use hotloop_ir::{CompareOp, DType, ErrorKind, Span};

use super::{
    c_operand, check_pointee, function_pointer, header_record, held, in_c, instance_of,
    operand_dtype, to_object, unbox, unboxed_as, view_as,
};
use crate::check::{Context, Nodes, Result, Steps};
use crate::directives::Encoding;
use crate::model::builtins::Builtin;
use crate::model::object_layout;
use crate::model::symbols::{Origin, Value as Literal};
use crate::model::types::{Integer, ObjectClass, Type};
use crate::typed::{Coercion, Expr, Kind, MemoryOp, ObjectOp, Repr, Test};

/// Converts as an assignment does. The result is concrete, and held as its type says.
pub fn coerce(cx: &Context, value: Expr, to: &Type) -> Result<Expr> {
    let value = match value.kind {
        Kind::Literal(_) if !to.is_object() => in_c(cx, value),
        _ if to.is_real() => cx.hardened(value),
        _ => value,
    };
    if cpp::concerns(to)
        && let Some(converted) = cpp::coerce(cx, &value, to)?
    {
        return Ok(converted);
    }
    let from = value.ty.clone();
    let takes_text = to.is_string() || to.pointee() == Some(&Type::Void);
    let text = |bytes| cx.apply(MemoryOp::Text(bytes), to.clone(), []);
    Ok(match (&value.kind, to) {
        (_, Type::Object { .. }) => instance_of(cx, value, to)?,
        (_, Type::View(_)) => view_as(cx, value, to)?,
        (Kind::Functions(functions), Type::Pointer { .. }) => function_pointer(cx, functions, to)?,
        (Kind::Display(items), _) if !to.is_number() => aggregate(cx, items.clone(), &from, to)?,
        (Kind::Literal(Literal::Null), Type::Pointer { .. }) => cx.constant(to.clone(), 0),
        (Kind::Literal(Literal::Str(written)), _) if takes_text => {
            text(encoded(&cx.at(value.span), written)?)
        }
        (Kind::Literal(Literal::Bytes(bytes)), _) if takes_text => text(bytes.clone()),
        (Kind::Literal(text @ (Literal::Bytes(_) | Literal::Str(_))), _)
            if let Some(Type::Int(element)) = to.pointee() =>
        {
            code_array(&cx.at(value.span), text, *element, to)?
        }
        (_, Type::Int(Integer::Bool)) if from != *to => number_as(cx, truth_of(cx, value)?, to)?,
        _ if *to != Type::BINT
            && let Some(code) = character_code(cx, &value, to) =>
        {
            coerce(cx, code, to)?
        }
        _ if from == *to
            && value.repr == Repr::Plain
            && value.is_concrete()
            && to.scalar().is_some() =>
        {
            value
        }
        (_, &Type::BINT)
            if from == Type::BINT
                || from.is_integer() && operand_dtype(&value, &Type::LONG).bytes() <= 4 =>
        {
            number_as(cx, value, to)?
        }
        (_, &Type::BINT) if from.is_integer() && !from.is_extended() => {
            let whole = c_operand(cx, value, &Type::LONG);
            cx.apply(Coercion::ToBint, Type::BINT, [whole])
        }
        (_, &Type::BINT) => number_as(cx, truth_of(cx, value)?, to)?,
        _ if to.is_number()
            && !to.is_int128()
            && let Repr::Unboxed(bounds) = value.repr =>
        {
            unboxed_as(cx, value, bounds, to)?
        }
        _ if from.is_object() => unbox(cx, value, to)?,
        _ if from.is_number() && to.is_number() => {
            let is_whole =
                matches!(value.as_literal(), Some(Literal::Float(number)) if number.fract() == 0.0);
            if (to.is_integer() && !from.is_integer() && !is_whole)
                || (to.is_real() && !from.is_real())
            {
                let help = match from.is_real() {
                    true => "cast it, if that is meant, or divide with `//`",
                    false => "take its `.real` or its `abs()`",
                };
                return Err(cx.mismatch(&from, to).with_help(help));
            }
            number_as(cx, value, to)?
        }
        _ if !value.is_concrete() => return Err(cx.mismatch(&from, to)),
        _ if from.points_like(to) || from.is_aggregate() && from.is_like(to) => {
            cx.retype(value, to)
        }
        (_, Type::Array(..)) if !from.is_aggregate() && from.points_like(&to.decayed()) => {
            cx.retype(value, to)
        }
        (_, Type::Tuple(_)) if matches!(from, Type::Tuple(_)) => {
            let mut steps = Steps::default();
            let items = items_of(cx, value, &mut steps).unwrap_or_default();
            aggregate(cx, items, &from, to)?.after(steps.0)
        }
        _ => return Err(cx.mismatch(&from, to)),
    })
}

/// `<to?>value`, where `to` is a type of object.
pub fn checked_cast(cx: &Context, value: Expr, to: &Type) -> Result<Expr> {
    let object = coerce(cx, value, to)?;
    if *to == Type::OBJECT {
        return Ok(object);
    }
    let module = match *to {
        Type::Object { class: ObjectClass::Class(id), .. } => {
            let class = &cx.declarations[id];
            format!(
                "{}.",
                class.extern_module.as_ref().unwrap_or(&cx.declarations[class.scope].name)
            )
        }
        _ => String::new(),
    };
    let message = format!("Cannot convert NoneType to {module}{}", cx.declarations.type_name(to));
    Ok(cx.check(object, Test::IsNone, ErrorKind::Type, message))
}

/// `<to>value`.
pub fn cast(cx: &Context, value: Expr, to: &Type) -> Result<Expr> {
    if (cpp::concerns(to) || cpp::concerns(&value.ty))
        && let Some(converted) = cpp::cast(cx, &value, to)?
    {
        return Ok(converted);
    }
    let value =
        if value.as_literal().is_some() && !to.is_object() { in_c(cx, value) } else { value };
    let (from, is_pointer) = (value.ty.clone(), matches!(to, Type::Pointer { .. }));
    let bits = match &value.kind {
        Kind::Literal(Literal::Null) if to.is_object() => cx.null(),
        _ if to.is_object()
            && value.is_concrete()
            && matches!(from, Type::Pointer { .. })
            && !value.is_run()
            && !from.is_string() =>
        {
            held(cx, cx.retype(value, to))
        }
        _ if to.is_object()
            && (from.is_number()
                || from.is_string()
                || is_text_class(cx.declarations, &from)
                || matches!(from, Type::Array(..))) =>
        {
            coerce(cx, value, to)?
        }
        _ if to.is_object() => to_object(cx, value)?,
        _ if matches!(to, Type::Int(integer) if integer.is_truth()) && from != *to => {
            number_as(cx, truth_of(cx, value)?, to)?
        }
        _ if *to == Type::Void => return Ok(cx.sequence(Steps(vec![value]))),
        _ if from.is_number() && to.is_number() => number_as(cx, value, to)?,
        _ if (value.is_reference() || value.is_none()) && is_pointer && !to.is_string() => {
            to_object(cx, value)?
        }
        // Cython drops a cast of an object to a struct that no object converts to.
        _ if from.is_object()
            && matches!(to, Type::Struct(_))
            && !is_convertible(cx.declarations, to) =>
        {
            return Ok(value);
        }
        _ if from.is_integer() && is_pointer => {
            cx.apply(Coercion::Convert, to.clone(), [number_as(cx, value, &Type::SSIZE_T)?])
        }
        Kind::Functions(functions) if is_pointer => match functions.candidates[..] {
            [only] => {
                check_pointee(
                    cx,
                    &cx.declarations[only.function].signature,
                    only.dispatch.is_some(),
                )?;
                cx.apply(
                    MemoryOp::Function(only),
                    to.clone(),
                    Vec::from_iter(functions.receiver.clone()),
                )
            }
            _ => coerce(cx, value, to)?,
        },
        _ if value.is_address() && is_pointer => to_pointer(cx, value)?,
        _ if value.is_address() && to.is_integer() => {
            number_as(cx, cx.apply(Coercion::Convert, Type::SIZE_T, [to_pointer(cx, value)?]), to)?
        }
        _ => return coerce(cx, value, to),
    };
    Ok(cx.retype(bits, to))
}

/// The address that a pointer or an array stands for.
pub fn to_pointer(cx: &Context, value: Expr) -> Result<Expr> {
    let ty = value.ty.decayed();
    coerce(cx, value, &ty)
}

/// The truth of a value, as a condition. Cython first puts a `bint` in an `int`, though its header
/// may give it more bits.
pub fn truth_of(cx: &Context, value: Expr) -> Result<Expr> {
    let is_wide = value.ty == Type::BINT && value.dtype().is_some_and(|it| it.bytes() > 4);
    truth_in_c(cx, if is_wide { cx.stored(value) } else { value })
}

/// As [`truth_of`], where Cython's C tests the value itself, as `not` does.
pub fn truth_in_c(cx: &Context, value: Expr) -> Result<Expr> {
    Ok(match &value.kind {
        Kind::Literal(literal) => cx.flag(literal.is_true()),
        Kind::Display(items) => cx.flag(!items.is_empty()).after(items.clone()),
        Kind::Apply(crate::typed::Op::Coerce(Coercion::Convert), operands)
            if value.ty == Type::BINT && operands[0].dtype() == Some(DType::Bool) =>
        {
            operands[0].clone()
        }
        _ if value.ty.is_number() || matches!(value.repr, Repr::Unboxed(_)) => {
            cx.convert(value, &Type::BINT, DType::Bool)
        }
        _ if let Some(truth) = cpp::truth_of(cx, &value)? => truth,
        _ if value.is_sequence() => cx.test(ObjectOp::HasItems(object_layout::LENGTH), [value]),
        _ if value.is_reference()
            && let Some(class @ (Builtin::Dict | Builtin::FrozenSet | Builtin::Set)) =
                value.ty.builtin_class() =>
        {
            let count = if class == Builtin::Dict {
                object_layout::LENGTH
            } else {
                object_layout::SET_LENGTH
            };
            cx.test(ObjectOp::HasItems(count), [value])
        }
        _ if value.is_address() => {
            let null = cx.constant(value.ty.decayed(), 0);
            cx.test(CompareOp::Ne, [to_pointer(cx, value)?, null])
        }
        _ => cx.test(hotloop_ir::Routine::PyObjectIsTrue, [to_object(cx, value)?]),
    })
}

/// A literal of one character as the number that it stands for beside, or in, a `ty`.
pub fn character_code(cx: &Nodes, value: &Expr, ty: &Type) -> Option<Expr> {
    let code = value.as_character().filter(|_| matches!(ty, Type::Int(_)))?;
    // A character constant has the value of a `char`, which may be signed.
    let is_char =
        matches!(value.as_literal(), Some(Literal::Bytes(_))) && *ty != Type::Int(Integer::Ucs4);
    Some(if is_char {
        cx.constant(Type::Int(Integer::Char), code as i64)
    } else {
        cx.literal(Literal::Int(code))
    })
}

/// The bytes of a `str` literal that is used as a `char *`. An escape such as `\xe9` is one
/// byte.
fn encoded(cx: &Context, text: &str) -> Result<Vec<u8>> {
    let Span { source, start, end } = cx.span;
    let written = cx.sources.text(source).get(start as usize..end as usize);
    let bytes: Option<Vec<u8>> = text.chars().map(|one| u8::try_from(one).ok()).collect();
    match (bytes, cx.directives.c_string_encoding) {
        (Some(bytes), _) if text.is_ascii() || written.is_some_and(str::is_ascii) => Ok(bytes),
        (_, Encoding::Unset | Encoding::Utf8) => Ok(text.into()),
        _ => Err(cx
            .error("only UTF-8 can make a `char *` of this text")
            .with_help("write its bytes, as in `b\"\\xe9\"`")),
    }
}

/// A string literal as the array `to`, or as what that pointer type points to. Zeros follow it.
fn code_array(cx: &Context, text: &Literal, element: Integer, to: &Type) -> Result<Expr> {
    let size = element.scalar().bytes() as usize;
    let codes: Vec<u64> = match text {
        Literal::Str(text) if size > 1 => text.chars().map(u64::from).collect(),
        Literal::Str(text) => encoded(cx, text)?.into_iter().map(u64::from).collect(),
        Literal::Bytes(bytes) => bytes.iter().copied().map(u64::from).collect(),
        _ => Vec::new(),
    };
    let length = if let Type::Array(_, length) = to { *length as usize } else { codes.len() + 1 };
    if codes.len() > length {
        return Err(
            cx.error(format!("`{}` is too short for this text", cx.declarations.type_name(to)))
        );
    }
    let padded = codes.into_iter().chain(std::iter::repeat(0)).take(length);
    let bytes = padded.flat_map(|code| code.to_le_bytes().into_iter().take(size));
    Ok(cx.apply(MemoryOp::Text(bytes.collect()), to.clone(), []))
}

/// The items of a display or a C tuple, which can be used once each after `steps`.
pub fn items_of(cx: &Context, value: Expr, steps: &mut Steps) -> Option<Vec<Expr>> {
    if let Kind::Display(items) = value.kind {
        return Some(items);
    }
    let Type::Tuple(types) = value.ty.clone() else { return None };
    let (tuple, offsets) = (steps.bind(value), cx.declarations.lay_out(types.iter(), 0).0);
    let load = |(ty, offset): (&Type, u32)| cx.load(ty, cx.field(tuple.clone(), ty, offset));
    Some(types.iter().zip(offsets).map(load).collect())
}

/// A C array, tuple or struct from the items of a display. A pointer gets an array.
fn aggregate(cx: &Context, items: Vec<Expr>, from: &Type, to: &Type) -> Result<Expr> {
    let members: Vec<(Type, u32)> = match to {
        Type::Pointer { target, .. } => {
            let length = items.len() as u32;
            let array = aggregate(cx, items, from, &Type::Array(target.clone(), length))?;
            return coerce(cx, array, to);
        }
        Type::Array(element, _) if element.holds_class() => return Err(cx.mismatch(from, to)),
        Type::Array(element, length) => {
            let size = cx.size_of(element)?;
            let count = (*length).min(items.len() as u32 + 1);
            (0..count).map(|index| ((**element).clone(), index * size)).collect()
        }
        Type::Tuple(types) => {
            types.iter().cloned().zip(cx.declarations.lay_out(types.iter(), 0).0).collect()
        }
        Type::Struct(id)
            if let record = &cx.declarations[*id]
                && record.is_partial
                && record.fields.len() == items.len() =>
        {
            return header_record(cx, to, record.fields.iter().zip(items).collect());
        }
        Type::Struct(id) => cx.declarations[*id]
            .fields
            .iter()
            .map(|field| (field.ty.clone(), field.offset))
            .collect(),
        _ => return Err(cx.mismatch(from, to)),
    };
    if members.len() != items.len() {
        let name = cx.declarations.type_name(to);
        return Err(cx.error(format!("`{name}` cannot be made of {} items", items.len())));
    }
    new_record(cx, to, members.into_iter().zip(items))
}

/// A new value of type `ty` with these members, each with its type and offset.
pub fn new_record(
    cx: &Context,
    ty: &Type,
    members: impl IntoIterator<Item = ((Type, u32), Expr)>,
) -> Result<Expr> {
    cx.size_of(ty)?;
    let members =
        members.into_iter().map(|((ty, offset), value)| Ok((offset, coerce(cx, value, &ty)?)));
    let (offsets, values): (_, Vec<_>) = members.collect::<Result<_>>()?;
    // A global pointer may be given its address.
    let is_static = matches!(cx.function.origin, Origin::Statements(_)) && !cx.is_parallel;
    Ok(cx.apply(MemoryOp::Record { offsets, is_static }, ty.clone(), values))
}

/// A C number, cast to another type of number.
pub fn number_as(cx: &Context, value: Expr, to: &Type) -> Result<Expr> {
    let dtype = to.dtype().or(to.is_extended().then_some(DType::Float64));
    let dtype = dtype.ok_or_else(|| cx.mismatch(&value.ty, to))?;
    if !value.ty.is_number() {
        return Err(cx.mismatch(&value.ty, &Type::DOUBLE));
    }
    Ok(cx.convert(value, to, dtype))
}

/// As `Nodes::check`, for a number that must fit an `unsigned char`.
pub fn check_byte(cx: &Context, number: Expr, kind: ErrorKind, message: &str) -> Result<Expr> {
    let unsigned = number_as(cx, number, &Type::SIZE_T)?;
    Ok(cx.check(unsigned, Test::Compares(CompareOp::Ge, 256), kind, message))
}

/// The steps, and then `value`.
pub fn after_steps(cx: &Context, steps: Steps, value: Expr) -> Result<Expr> {
    if steps.0.is_empty() || value.is_concrete() {
        return Ok(value.after(steps.0));
    }
    let ty = value.ty.clone();
    Ok(coerce(cx, value, &ty)?.after(steps.0))
}
