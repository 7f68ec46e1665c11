//! Attributes that are not called.

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::arrays::assignment::assign_elements;
use crate::infer::operations::arrays::views::{
    Strided, assign_record_field, record_field, transposed,
};
use crate::infer::operations::branches::each_alternative;
use crate::infer::operations::calls::has_method;
use crate::infer::operations::containers::{assign_field, read_field};
use crate::infer::operations::convert::{as_scalar, force, present, without_enum};
use crate::infer::operations::instances;
use crate::infer::operations::library::{call_library, try_library};
use crate::infer::operations::text::{as_byte_array, is_text};
use crate::rules::part_dtype;
use crate::typed::{Number, Op, Operand, Word};
use crate::{ArrayType, Element, Internal, Layout, Static, Type};

pub fn attribute(cx: &mut Context, whole: Operand, name: &str) -> Result<Operand> {
    let whole = present(cx, whole);
    let whole = if is_text(&whole) { as_byte_array(force(cx, whole)?) } else { whole };
    let whole = if whole.ty.is_either_sign() { as_scalar(cx, whole) } else { whole };
    if let Type::Internal(Internal::Choice, _) = whole.ty {
        return each_alternative(cx, &whole, &|cx, one| attribute(cx, one, name));
    }
    if whole.ty.is_nominal() {
        return instances::attribute(cx, whole, name);
    }
    match known_attribute(cx, &whole, name)? {
        Some(value) => Ok(value),
        None => match &whole.ty {
            Type::Static(Static::Opaque(object)) => {
                let object = cx.variants.host.describe(*object);
                refuse!(cx, "{object} has no attribute '{name}'")
            }
            other => {
                match try_library(cx, &format!("attribute.{name}"), vec![whole.clone()].into())? {
                    Some(value) => Ok(value),
                    None if has_method(cx, &whole, name) => {
                        refuse!(cx, "'{name}' is a method of {other}"; "call it, as in .{name}()")
                    }
                    None if matches!(other, Type::Container(..)) => {
                        refuse!(
                            cx, "{other} has no attribute '{name}'";
                            "use len(), or convert it with np.array"
                        )
                    }
                    None => refuse!(cx, "{other} has no attribute '{name}' in compiled code"),
                }
            }
        },
    }
}

/// `None` for a method, and for what does not exist.
pub fn known_attribute(cx: &mut Context, whole: &Operand, name: &str) -> Result<Option<Operand>> {
    if let Some(array) = whole.array()
        && let Some(value) = array_attribute(cx, whole, array, name)?
    {
        return Ok(Some(value));
    }
    let is_field = whole
        .record_type()
        .is_some_and(|record| record.fields.iter().any(|field| field.name == name));
    let position = |names: &[&str]| names.iter().position(|known| *known == name);
    Ok(match &whole.ty {
        _ if is_field => Some(record_field(cx, whole, name)?),
        Type::Time(_) if name == "dtype" => Some(Operand::class(whole.ty.clone())),
        Type::IntEnum(_) if name == "value" => Some(without_enum(whole.clone())),
        _ if let Some(number) = whole.number() => number_attribute(number, name),
        Type::Tuple(Some(class), _) => class
            .fields
            .iter()
            .position(|field| field == name)
            .map(|at| whole.members().swap_remove(at)),
        Type::Range => position(&["start", "stop", "step"]).map(|at| Operand::int(whole.words[at])),
        Type::Slice(_) => {
            position(&["start", "stop", "step"]).map(|at| whole.members().swap_remove(at))
        }
        Type::Container(..)
            if cx.is_library() && whole.ty.fields().iter().any(|field| field.0 == name) =>
        {
            Some(read_field(cx, whole, name)?)
        }
        Type::Internal(Internal::Flags, _) => flag(cx, &whole.members()[0], name),
        Type::Static(owner) => static_attribute(cx, owner, name)?,
        _ => None,
    })
}

fn static_attribute(cx: &mut Context, owner: &Static, name: &str) -> Result<Option<Operand>> {
    Ok(match (owner, name) {
        (Static::Library(prefix), _) => Some(Operand::library(&format!("{prefix}.{name}"))),
        (Static::Type(_), "type") => Some(owner.clone().into()),
        _ => host_attribute(cx, owner, name)?,
    })
}

fn number_attribute(number: Number, name: &str) -> Option<Operand> {
    let part = part_dtype(number.dtype);
    Some(match name {
        "real" => Number::real(part, number.real).into(),
        "imag" => Number::real(part, number.imaginary.unwrap_or(Word::ZERO)).into(),
        "dtype" => Operand::class(Type::Number(number.dtype)),
        "ndim" => Operand::from(0),
        "size" => Operand::from(1),
        "shape" => Operand::tuple(&[]),
        _ => return None,
    })
}

fn array_attribute(
    cx: &mut Context,
    whole: &Operand,
    array: &ArrayType,
    name: &str,
) -> Result<Option<Operand>> {
    let bytes = array.element.bytes() as i64;
    Ok(Some(match name {
        "shape" => Operand::ints(whole.shape()),
        "ndim" => Operand::from(array.ndim as i64),
        "size" => Operand::int(cx.builder.product(whole.shape())),
        "dtype" => Operand::class(array.element.ty()),
        "itemsize" => Operand::from(bytes),
        "nbytes" => {
            let size = cx.builder.product(whole.shape());
            Operand::int(cx.builder.mul(size, Word::int(bytes)))
        }
        "flat" => Operand::internal(Internal::Flat, std::slice::from_ref(whole)),
        "strides" | "T" | "real" | "imag" | "flags" | "ctypes" => {
            let whole = force(cx, whole.clone())?;
            match name {
                "strides" => Operand::ints(&whole.strides()),
                "T" => transposed(cx, &whole, &(0..array.ndim).rev().collect::<Vec<_>>()),
                "flags" | "ctypes" => Operand::internal(Internal::Flags, &[whole]),
                _ => complex_part(cx, whole, name == "imag")?,
            }
        }
        _ => return Ok(None),
    }))
}

fn complex_part(cx: &mut Context, array: Operand, is_imaginary: bool) -> Result<Operand> {
    let dtype = array.array().and_then(|ty| ty.element.dtype()).ok_or(Error::Consequent)?;
    let part = part_dtype(dtype);
    if part == dtype {
        return if is_imaginary {
            call_library(cx, "numpy.zeros_like", vec![array].into())
        } else {
            Ok(array)
        };
    }
    let offset = Word::int(if is_imaginary { part.bytes() as i64 } else { 0 });
    Ok(Strided { offset, ..Strided::of(&array) }.over(
        cx,
        &array,
        Element::Number(part),
        Layout::Any,
    ))
}

/// An attribute of an array's `flags` or `ctypes`.
fn flag(cx: &mut Context, array: &Operand, name: &str) -> Option<Operand> {
    let ty = array.array()?;
    let layout = match name {
        "data" => return Some(cx.op(Op::Address, [array.clone()], Type::UINT)),
        "writeable" => return Some(Operand::bool(ty.writable)),
        "c_contiguous" | "contiguous" => Layout::C,
        "f_contiguous" => Layout::F,
        _ => return None,
    };
    if ty.layout == layout {
        return Some(Operand::bool(true));
    }
    Some(cx.op(Op::IsDense(layout), [array.clone()], Type::BOOL))
}

pub fn assign_attribute(
    cx: &mut Context,
    whole: Operand,
    name: &str,
    value: Operand,
) -> Result<()> {
    let whole = present(cx, whole);
    match &whole.ty {
        ty if ty.is_nominal() => instances::assign_attribute(cx, whole, name, value),
        Type::Container(..) if cx.is_library() => assign_field(cx, &whole, name, value),
        Type::Array(_) if matches!(name, "real" | "imag") => {
            let part = attribute(cx, whole, name)?;
            assign_elements(cx, &part, value)
        }
        _ if whole.record_type().is_some() => assign_record_field(cx, &whole, name, value),
        Type::Array(_) if name == "shape" => {
            refuse!(cx, "compiled code cannot assign to an array's shape"; "use reshape")
        }
        other => refuse!(cx, "the attribute '{name}' of {other} cannot be assigned to"),
    }
}

pub fn host_attribute(cx: &mut Context, owner: &Static, name: &str) -> Result<Option<Operand>> {
    let globals = cx.globals();
    Ok(cx.ask(|host| host.attribute(globals, owner, name))?.as_ref().map(Operand::from))
}
