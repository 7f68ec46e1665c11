//! The variables and fields of C headers.
//!
//! Cython's C has no cast between a header's number and its use. So a field is computed with as the
//! header has it, though it has its declared type for all that Cython decides.

use super::header_calls::{ask, header_argument};
use super::{Place, call_header, coerce, new_record, number_as, write_place};
use crate::check::{Context, Result, Steps, cpp};
use crate::headers::probes::Question;
use crate::model::header::{Accessors, Pointee, Storage};
use crate::model::symbols::{Field, FunctionId, Origin};
use crate::model::types::{Integer, Signature, Type};
use crate::typed::{Call, Callee, Candidate, Expr, Kind, MemoryOp, Repr};
use crate::unit::convention::convention_of_pointer;

/// A number or a pointer that is not simply memory of its declared type.
#[derive(Clone, Debug)]
pub struct HeaderPlace {
    pub ty: Type,
    /// The address of a converted field, or of the struct of a bit field.
    pub operand: Option<Expr>,
    access: FieldAccess,
}

#[derive(Clone, Debug)]
enum FieldAccess {
    Converted(Type),
    Wrapped(Accessors),
}

/// A field of the struct or the object `base`.
pub fn field_place(cx: &Context, base: Expr, field: &Field, is_const: bool) -> Result<Place> {
    let (ty, offset) = (field.ty.clone(), field.offset);
    pointee_in_c(cx, &base)?;
    let (operand, access) = match &field.storage {
        Storage::Plain => {
            return Ok(Place::Memory { address: cx.field(base, &ty, offset), ty, is_const });
        }
        Storage::Missing(error) => return Err((**error).clone()),
        Storage::Converted(stored) => {
            (cx.field(base, stored, offset), FieldAccess::Converted(stored.clone()))
        }
        Storage::Wrapped(accessors) => {
            (cx.field(base, &Type::Void, 0), FieldAccess::Wrapped(accessors.clone()))
        }
    };
    Ok(Place::Header(HeaderPlace { ty, operand: Some(operand), access }.into()))
}

/// The number that a pointer points to, if a header makes that another than its type says.
pub fn pointee_in_c(cx: &Context, pointer: &Expr) -> Result<Option<Type>> {
    match pointer.repr {
        Repr::PointsTo(Pointee::Number(scalar)) => Ok(Type::of_scalar(scalar)),
        Repr::PointsTo(Pointee::Other) => {
            let name = cx.declarations.type_name(&pointer.ty);
            let error = cx
                .error(format!("this is declared as `{name}`, and its header has another pointer"));
            Err(error.with_help("correct the declaration, or cast the pointer"))
        }
        _ => Ok(None),
    }
}

/// What lies at an address.
pub fn element_place(cx: &Context, ty: Type, address: Expr, is_const: bool) -> Result<Place> {
    Ok(match pointee_in_c(cx, &address)? {
        Some(stored) => {
            let operand = Some(cx.retype(address, &stored.clone().pointer()));
            Place::Header(
                HeaderPlace { ty, operand, access: FieldAccess::Converted(stored) }.into(),
            )
        }
        None => Place::Memory { ty, address, is_const },
    })
}

/// A pointer of type `ty` to what is a `stored` in C.
fn pointing_to(cx: &Context, pointer: Expr, ty: &Type, stored: &Type) -> Expr {
    let repr = match (stored.scalar(), ty.pointee().and_then(Type::scalar)) {
        (found, declared) if found == declared => Repr::Plain,
        (Some(found), _) if stored.is_real() => Repr::PointsTo(Pointee::Number(found)),
        _ => Repr::PointsTo(Pointee::Other),
    };
    Expr { repr, ..cx.retype(pointer, ty) }
}

/// A new struct of a header, with these values in these fields.
pub fn header_record(cx: &Context, ty: &Type, members: Vec<(&Field, Expr)>) -> Result<Expr> {
    let mut steps = Steps::default();
    let record = steps.bind(new_record(cx, ty, [])?);
    for (field, value) in members {
        steps.push(write_place(cx, field_place(cx, record.clone(), field, false)?, value)?);
    }
    Ok(record.after(steps.0))
}

/// Refuses a pointer to a function that C would call in another way than we can. A virtual method
/// has only our own convention.
pub fn check_pointee(cx: &Context, signature: &Signature, is_virtual: bool) -> Result<()> {
    let is_of_header = |ty: &&Type| {
        ty.holds_class() || matches!(ty, Type::Struct(id) if cx.declarations[*id].is_partial)
    };
    let foreign = signature.parameters.iter().chain([&signature.result]).find(is_of_header);
    match (convention_of_pointer(cx.declarations, signature), foreign) {
        (Some(_), _) if is_virtual => {
            Err(cx.error("a virtual method that passes a struct by value has no address"))
        }
        (None, Some(ty)) => {
            let name = cx.declarations.type_name(ty);
            let help = "declare all of its fields, or pass a pointer to it";
            Err(cx
                .error(format!("it is not known how C passes `{name}` through a function pointer"))
                .with_help(help))
        }
        _ => Ok(()),
    }
}

/// An expression that stands alone as a statement. A header's macro without parameters is often
/// declared as a function, and is then evaluated by being named.
pub fn for_effect(cx: &Context, value: Expr) -> Expr {
    match &value.kind {
        Kind::Functions(functions)
            if let [only] = functions.candidates[..]
                && matches!(cx.declarations[only.function].origin, Origin::Header(_)) =>
        {
            cx.apply(MemoryOp::Function(only), value.ty.clone(), [])
        }
        _ => value,
    }
}

/// A variable of a header.
pub fn header_variable(cx: &Context, ty: &Type, accessors: &Accessors) -> Place {
    if let Origin::Header(reader) = &cx.declarations[accessors.read].origin
        && ty.as_class().is_some()
        && reader.prototype.is_empty()
        && let Some(value) = cpp::named_value(cx, &reader.subject, ty)
    {
        return value;
    }
    match accessors.address.filter(|_| ty.is_aggregate() && !ty.is_number()) {
        Some(address) => Place::memory(ty, plain_call(cx, address)),
        None => {
            let access = FieldAccess::Wrapped(accessors.clone());
            Place::Header(HeaderPlace { ty: ty.clone(), operand: None, access }.into())
        }
    }
}

fn plain_call(cx: &Context, function: FunctionId) -> Expr {
    let signature = cx.declarations[function].signature.clone();
    let (ty, callee) =
        (signature.result.clone(), Callee::Function(Candidate { function, dispatch: None }));
    cx.apply(Call { callee, signature, skips_override: false }, ty, [])
}

impl HeaderPlace {
    pub fn read(self, cx: &Context) -> Result<Expr> {
        let operands = Vec::from_iter(self.operand);
        match self.access {
            FieldAccess::Wrapped(Accessors { read, .. }) => call_header(cx, read, operands),
            FieldAccess::Converted(stored) => {
                let value = cx.apply(MemoryOp::Load, stored.clone(), operands);
                match (stored.pointee(), stored.scalar().and_then(|it| self.ty.held_as(it))) {
                    (Some(number), _) => Ok(pointing_to(cx, value, &self.ty, number)),
                    (_, Some(dtype)) => Ok(cx.convert(value, &self.ty, dtype)),
                    _ if stored.is_extended() && stored.is_integer() == self.ty.is_integer() => {
                        Ok(value)
                    }
                    _ => number_as(cx, value, &self.ty),
                }
            }
        }
    }

    pub fn write(self, cx: &Context, value: Expr) -> Result<Expr> {
        match self.access {
            FieldAccess::Wrapped(Accessors { write, .. }) => {
                call_header(cx, write, self.operand.into_iter().chain([value]).collect())
            }
            FieldAccess::Converted(stored) => {
                let value = as_stored(cx, value, &self.ty, &stored)?;
                Ok(cx.apply(
                    MemoryOp::Store,
                    Type::Void,
                    [value].into_iter().chain(self.operand).collect::<Vec<_>>(),
                ))
            }
        }
    }

    pub fn address(self, cx: &Context) -> Result<Expr> {
        match (self.access, self.operand) {
            (FieldAccess::Wrapped(Accessors { address: Some(address), read, .. }), _) => {
                let fact = match &cx.declarations[read].origin {
                    Origin::Header(it) if self.ty.is_real() => {
                        ask(cx, it, Question::Value((**it).clone()))?
                    }
                    _ => None,
                };
                let stored = fact.and_then(|fact| Type::of_fact(&fact)).unwrap_or(self.ty.clone());
                Ok(pointing_to(cx, plain_call(cx, address), &self.ty.pointer(), &stored))
            }
            (FieldAccess::Converted(stored), Some(address)) => {
                Ok(pointing_to(cx, address, &self.ty.pointer(), &stored))
            }
            _ => Err(cx.error("a bit field has no address")),
        }
    }
}

/// What is stored when `value` is assigned to a field that is `declared` as another type.
fn as_stored(cx: &Context, value: Expr, declared: &Type, stored: &Type) -> Result<Expr> {
    let value = header_argument(cx, value, declared)?;
    if stored.pointee().is_some() {
        Ok(value)
    } else if *stored == Type::Int(Integer::Bool) {
        coerce(cx, value, stored)
    } else {
        number_as(cx, value, stored)
    }
}
