//! The fields and methods of a class, through a value or a pointer.

use std::sync::Arc;

use super::containers;
use super::invoke::{Invoke, spell_type};
use super::overloads::{Given, choose, is_const};
use super::values::read;
use crate::check::rules::{Place, to_pointer};
use crate::check::{Context, Result};
use crate::headers::Reply;
use crate::headers::cpp::{Form, Invocation, Mode, Outcome, Question};
use crate::model::cpp::definitions::own_field_name;
use crate::model::cpp::layout::ask_cpp;
use crate::model::cpp::members::{ancestors_of, class_field, methods_named};
use crate::model::cpp::spelling::spell_argument;
use crate::model::cpp::standard::cpp_converts;
use crate::model::cpp::{Argument, CppType, Overload};
use crate::model::types::Type;
use crate::typed::{Call, Callee, Expr, Kind, Op};

/// The object that a value is or points to, if that is of a class.
pub(super) fn receiver(cx: &Context, value: &Expr) -> Result<Option<(Expr, Arc<CppType>)>> {
    Ok(match &value.ty {
        Type::Cpp(class) => Some((value.clone(), class.clone())),
        ty if value.is_address()
            && let Some(whole @ Type::Cpp(class)) = ty.pointee() =>
        {
            let is_const = matches!(ty, Type::Pointer { is_const: true, .. });
            Some((read(cx, whole, to_pointer(cx, value.clone())?, is_const), class.clone()))
        }
        _ => None,
    })
}

/// `value.name`. `None` if the value is no class, or if Python must look the attribute up.
pub fn field(cx: &Context, value: &Expr, name: &str) -> Result<Option<Place>> {
    let Some((object, class)) = receiver(cx, value)? else { return Ok(None) };
    let declarations = cx.declarations;
    let Some((written, declared)) = class_field(declarations, &class, name)? else {
        let owner = declarations.type_name(&object.ty);
        return match methods_named(declarations, &class, name)?.is_empty() {
            true if value.ty == object.ty && cpp_converts(declarations, &object.ty) => Ok(None),
            true => Err(cx.error(format!("`{owner}` has no member `{name}`"))),
            false => Err(cx.error(format!("the method `{name}` of `{owner}` can only be called"))),
        };
    };
    let c_name = written.c_name.as_deref().unwrap_or(name).trim();
    let is_own = ancestors_of(declarations, &class)?.iter().any(|(it, _)| {
        declarations[it.class].is_own && declarations[it.class].members.contains_key(name)
    });
    let c_name = if is_own { own_field_name(name) } else { c_name.into() };
    let (object, path) = original(cx, object);
    field_named(cx, object, &format!("{path}{c_name}"), declared, is_own && path.is_empty())
        .map(Some)
}

/// A field whose header gives it another class is read as a converted copy, but its own members
/// must be those of the original. So this gives the object that has the field, and the way from there
/// to a member, such as `handler.`. Any other object is its own original.
fn original(cx: &Context, object: Expr) -> (Expr, String) {
    if let Kind::Apply(Op::Call(Call { callee: Callee::Cpp(call), .. }), operands) = &object.kind
        && let Invocation { expression, outcome: Outcome::Converted(_), .. } = &call.invocation
        && let (Form::Field(name), [address]) = (&expression.form, &operands[..])
        && let Some(owner) = address.ty.pointee()
    {
        let is_const = expression.operands[0].mode == Mode::Const;
        return (read(cx, owner, address.clone(), is_const), format!("{name}."));
    }
    (object, String::new())
}

/// The field with this name in C++. With `is_exact`, it is known to have its declared type.
pub(super) fn field_named(
    cx: &Context,
    object: Expr,
    name: &str,
    declared: Argument,
    is_exact: bool,
) -> Result<Place> {
    let class = spell_type(cx, &object.ty)?;
    let spelled = spell_argument(cx.declarations, &declared).filter(|_| !is_exact);
    let question = Question::Field { class, name: name.into(), declared: spelled };
    let offset = match &declared.ty {
        Type::Reference { .. } => None,
        _ => match ask_cpp(cx.declarations, &question, cx.span)? {
            Reply::Known(fact) => fact.number.checked_sub(1).and_then(|it| u32::try_from(it).ok()),
            Reply::Pending => Some(0),
            Reply::Rejected(_) => None,
        },
    };
    match offset {
        Some(offset) => {
            let is_const = is_const(&object) && !declared.ty.is_object();
            Ok(Place::Memory {
                address: cx.field(object, &declared.ty, offset),
                ty: declared.ty,
                is_const,
            })
        }
        // It is a bit field, is static, lies in a virtual base, or has another type. An integer is
        // read and assigned in the shim, since a bit field has no address.
        None if declared.ty.is_integer() => {
            Invoke::new(Form::Field(name.into()), declared).on(cx, [object])?.place(cx)
        }
        None => Invoke::new(Form::Field(name.into()), reference_to(declared))
            .on(cx, [object])?
            .place(cx),
    }
}

/// What a header's name of a class type gives, if that is no variable. A member of an enum is none.
pub fn named_value(cx: &Context, name: &str, ty: &Type) -> Option<Place> {
    let named = Invoke::new(Form::Name(name.trim().into()), ty.clone());
    named.place(cx).ok().filter(|place| matches!(place, Place::Cpp(_)))
}

/// The type of an lvalue of this type.
pub(super) fn reference_to(target: Argument) -> Argument {
    if matches!(target.ty, Type::Reference { .. } | Type::Object { .. }) {
        return target;
    }
    let ty = Type::Reference { target: target.ty.into(), is_const: false, is_rvalue: false };
    Argument { ty, is_const: false, spelled: target.spelled.map(|it| format!("{it} &").into()) }
}

/// Calls one of these methods. With `owner`, it calls that class's own, whatever overrides it.
pub(super) fn call_method(
    cx: &Context,
    object: Expr,
    methods: &[Overload],
    given: Given,
    owner: Option<&str>,
) -> Result<Place> {
    let name = &methods[0].definition.name;
    let (object, path) = original(cx, object);
    if given.keywords.is_empty()
        && path.is_empty()
        && let Some(place) = containers::method(cx, &object, methods[0].c_name(), given.values)?
    {
        return Ok(place);
    }
    let chosen = choose(cx, name, methods, Given { is_const: is_const(&object), ..given })?;
    let name = owner.into_iter().chain([chosen.overload.c_name()]).collect::<Vec<_>>().join("::");
    let form = Form::Method { name: path + &name, template: chosen.template.clone() };
    chosen.invoke(cx, form, chosen.result(cx)?, Some(object), given.values)?.place(cx)
}
