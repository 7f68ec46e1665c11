//! Makes structs, and reads and assigns their fields.

use std::sync::Arc;

use hotloop_ir::{DType, ErrorKind};

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::convert::{as_type, convert, force};
use crate::rules::is_integral;
use crate::typed::{Access, Op, Operand, Origin, Pure, Word};
use crate::{FieldState, Static, StructKind, StructType, Type};

/// A mutable struct whose words are all zero.
pub fn new_struct(cx: &mut Context, ty: &Arc<StructType>) -> Operand {
    Operand { origin: Origin::Fresh, ..cx.op(Op::NewStruct, [], Type::Struct(ty.clone())) }
}

/// Raises `AttributeError` if the field has no value and zeros are none either.
pub fn read_field(cx: &mut Context, whole: &Operand, field: usize) -> Result<Operand> {
    let ty = whole.ty.as_struct().ok_or(Error::Consequent)?;
    let declared = &ty.types()[field];
    let stored = cx.op(Op::ReadField(field, Access::Counted), [whole.clone()], ty.stored(declared));
    if let Some(word) = ty.presence_word(field) {
        let pair = [stored.words[word], Word::ZERO].map(|word| {
            let like = if ty.is_reflected() { Type::INT } else { whole.ty.clone() };
            Operand::new(like, vec![word])
        });
        let is_unset = cx.builder.pure(Pure::Identical, pair.into(), Type::BOOL).words[0];
        cx.fail_if(is_unset, ErrorKind::Attribute, &ty.unset_message(field), &[]);
    }
    let value = if ty.is_reflected() { stored.members().swap_remove(1) } else { stored };
    cx.provenance.note_declared(&value);
    Ok(value)
}

/// Converts `value` to the field's type, and stores it.
pub fn write_field(cx: &mut Context, whole: &Operand, field: usize, value: Operand) -> Result<()> {
    let ty = whole.ty.as_struct().ok_or(Error::Consequent)?;
    let (name, declared, value) = (&ty.names()[field], &ty.types()[field], force(cx, value)?);
    if matches!(declared, Type::Static(Static::Opaque(_))) && value.ty != *declared {
        refuse!(cx, "the field '{name}' of {} holds a Python object, which is a constant in compiled code", ty.name;
            "keep a number there, such as an enum member's value"
        );
    }
    let problem = format!("the field '{name}' of {} is {declared}, not {}", ty.name, value.ty);
    if ty.is_reflected() && is_narrowed(&value.ty, declared) {
        return Err(cx.error(problem).help("convert the value, or change the field's annotation"));
    }
    let has_other_layout = matches!((&value.ty, declared), (Type::Array(from), Type::Array(to))
        if (&from.element, from.ndim) == (&to.element, to.ndim) && from.layout != to.layout);
    let mut value = convert(cx, value, declared).map_err(|error| {
        let error = error.edit(|diagnostic| diagnostic.message = problem);
        match has_other_layout {
            true => {
                error.help("assign a copy, or give the field a type such as hotloop.float64[:]")
            }
            false => error,
        }
    })?;
    if ty.is_reflected() {
        value = Operand::tuple(&[Operand::from(FieldState::Assigned as i64), value]);
    }
    // This frees what the field held, as resizing a container frees its items' memory.
    if declared.has_owners() && whole.origin != Origin::Fresh {
        cx.effects.note_resized(&whole.ty);
    }
    cx.run(Op::WriteField(field), [whole.clone(), value]);
    Ok(())
}

/// Whether a conversion would change a number, which an assignment in Python never does.
fn is_narrowed(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Optional(from), _) => is_narrowed(from, to),
        (_, Type::Optional(to)) => is_narrowed(from, to),
        (Type::Number(from), Type::Number(to)) => {
            let are_integers = is_integral(*from) && matches!(to, DType::Int64 | DType::UInt64);
            !are_integers && from.promote(*to) != *to
        }
        _ => from.members().iter().zip(to.members()).any(|(from, to)| is_narrowed(from, to)),
    }
}

/// The intrinsics by which the host builds structs and takes them apart.
pub fn intrinsic(cx: &mut Context, name: &str, given: &[Operand]) -> Result<Option<Operand>> {
    Ok(Some(match (name, given) {
        ("new_struct", [class, members @ ..]) => match as_type(cx, class)? {
            Type::Struct(ty) if ty.is_mutable() && members.is_empty() => new_struct(cx, &ty),
            Type::Struct(ty) if ty.kind == StructKind::Inline => {
                let members = members.iter().map(|member| force(cx, member.clone()));
                let members = Operand::tuple(&members.collect::<Result<Vec<_>>>()?);
                let members = convert(cx, members, &Type::tuple(ty.types().to_vec()))?;
                Operand::new(Type::Struct(ty), members.words.clone()).within(&members)
            }
            other => refuse!(cx, "{other} is not a struct that can be made in this way"),
        },
        ("struct_members", [whole]) => Operand::tuple(&whole.members()),
        ("initialize_field", [whole, position, value])
            if let Some(ty) = whole.ty.as_struct().filter(|ty| ty.is_mutable())
                && let Some(field) = position.constant_int()
                && (0..ty.types().len() as i128).contains(&field) =>
        {
            write_field(cx, whole, field as usize, value.clone()).map(|()| Operand::none())?
        }
        ("identity", [whole]) if whole.ty.as_struct().is_some_and(|ty| ty.is_mutable()) => {
            cx.op(Op::Identity, [whole.clone()], Type::INT)
        }
        _ => return Ok(None),
    }))
}
