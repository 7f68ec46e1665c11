//! The operators of classes, and casts and `del` where they involve one. A function that gives `None`
//! leaves the operation to C's rules or Python's.

use hotloop_syntax::ast::{CmpOp, Operator, UnaryOp};

use super::invoke::{Invoke, spell_type};
use super::overloads::{Given, best, is_const, no_match};
use super::values::{address_of, cast_pointer, categorised, read};
use super::{containers, objects};
use crate::check::rules::{self, Place, peek_place};
use crate::check::{Context, Result};
use crate::headers::cpp::Form;
use crate::model::cpp::Overload;
use crate::model::cpp::members::{inheritance_distance, is_same_class, methods_named};
use crate::model::cpp::standard::{cpp_converts, is_text_class};
use crate::model::symbols::Symbol;
use crate::model::types::{Integer, Type};
use crate::typed::{Category, Expr};

fn is_class(value: &Expr) -> bool {
    matches!(value.ty, Type::Cpp(_))
}

/// The declarations of an operator for these operands, each with the first that is a parameter.
fn candidates(
    cx: &Context,
    name: &str,
    operands: &[Expr],
    is_member: bool,
) -> Result<Vec<(Overload, usize)>> {
    let (mut found, mut scopes) = (Vec::new(), vec![cx.function.scope]);
    for (at, class) in
        operands.iter().enumerate().filter_map(|(at, it)| Some((at, it.ty.as_class()?)))
    {
        scopes.push(cx.declarations[class.class].scope);
        for method in methods_named(cx.declarations, class, name)? {
            // One with both operands as parameters is only declared within the class.
            match !is_member && operands.len() == 2 && method.definition.parameters.len() == 2 {
                true => found.push((method, 0)),
                false if at == 0 => found.push((method, 1)),
                false => {}
            }
        }
    }
    scopes.dedup();
    for scope in scopes.into_iter().filter(|_| !is_member) {
        if let Some(Symbol::Overloads(all)) = cx.declarations.lookup(scope, name) {
            found.extend(all.iter().map(|it| (it.clone(), 0)));
        }
    }
    Ok(found)
}

/// Applies a declared operator. Unless it `is_required`, there is none where Python could do the work.
pub(super) fn apply(
    cx: &Context,
    form: Form,
    operands: &[Expr],
    is_required: bool,
) -> Result<Option<Invoke>> {
    let (name, is_member) = (form.subject(), matches!(form, Form::Index | Form::Apply));
    // An `int` parameter marks the postfix form.
    let marker = matches!(form, Form::Postfix(_)).then(|| cx.constant(Type::INT, 0));
    let values: Vec<_> = operands.iter().cloned().chain(marker).collect();
    let all = candidates(cx, &name, &values, is_member)?;
    let given = Given { values: &values, is_const: is_const(&values[0]), ..Given::default() };
    let Some((chosen, start)) = best(cx, all.iter().map(|it| (&it.0, it.1)), given, !is_required)?
    else {
        let all: Vec<_> = all.into_iter().map(|it| it.0).collect();
        return if is_required { Err(no_match(cx, &name, &all, operands)) } else { Ok(None) };
    };
    let first = (start == 1).then(|| operands[0].clone());
    let mut invoke = chosen.invoke(cx, form, chosen.result(cx)?, first, &operands[start..])?;
    invoke.conduct.nogil |= operands.iter().all(|it| !it.is_reference());
    Ok(Some(invoke))
}

pub(super) fn required(cx: &Context, form: Form, operands: &[Expr]) -> Result<Invoke> {
    apply(cx, form, operands, true)?.ok_or_else(|| cx.error("this operator is not declared"))
}

/// Whether an operation on these can be Python's, with the classes converted.
fn suits_python(cx: &Context, operands: &[Expr]) -> bool {
    cx.has_gil() && operands.iter().all(|it| !is_class(it) || cpp_converts(cx.declarations, &it.ty))
}

pub fn binary(cx: &Context, op: Operator, left: &Expr, right: &Expr) -> Result<Option<Expr>> {
    if !is_class(left) && !is_class(right) {
        return Ok(None);
    }
    let operands = [left.clone(), right.clone()];
    if operands.iter().any(|it| it.ty.is_object()) && suits_python(cx, &operands) {
        return Ok(None);
    }
    let symbol = if op == Operator::FloorDiv { "/" } else { op.symbol() };
    required(cx, Form::Infix(symbol.into()), &operands)?.value(cx).map(Some)
}

/// `target op= value`, which Cython leaves to C++ whether or not it is declared.
pub fn update(cx: &Context, op: Operator, target: Expr, value: Expr) -> Result<Expr> {
    let form =
        Form::Infix(format!("{}=", if op == Operator::FloorDiv { "/" } else { op.symbol() }));
    let ty = target.ty.clone();
    let operands = [target, value];
    let invoke = match apply(cx, form.clone(), &operands, false)? {
        Some(invoke) => invoke,
        None => {
            let [target, value] = operands;
            let value = if value.ty.is_object() { rules::coerce(cx, value, &ty)? } else { value };
            Invoke::new(form, Type::Void).on(cx, [target, value])?
        }
    };
    Ok(invoke.perform(cx))
}

pub fn unary(cx: &Context, op: UnaryOp, operand: &Expr) -> Result<Option<Expr>> {
    let symbol = match op {
        UnaryOp::UAdd => "+",
        UnaryOp::USub => "-",
        UnaryOp::Invert => "~",
        UnaryOp::Not => "!",
    };
    let invoke = is_class(operand)
        .then(|| required(cx, Form::Prefix(symbol), std::slice::from_ref(operand)));
    invoke.transpose()?.map(|it| it.value(cx)).transpose()
}

pub fn compare(cx: &Context, op: CmpOp, left: &Expr, right: &Expr) -> Result<Option<Expr>> {
    let symbol = match op {
        CmpOp::Eq | CmpOp::Is => "==",
        CmpOp::NotEq | CmpOp::IsNot => "!=",
        CmpOp::Lt => "<",
        CmpOp::LtE => "<=",
        CmpOp::Gt => ">",
        CmpOp::GtE => ">=",
        CmpOp::In | CmpOp::NotIn => return Ok(None),
    };
    if let (Some(Type::Cpp(a)), Some(Type::Cpp(b))) = (left.ty.pointee(), right.ty.pointee())
        && inheritance_distance(cx.declarations, a, b)
            .or(inheritance_distance(cx.declarations, b, a))
            .is_some_and(|it| it > 0)
    {
        let comparison = Invoke::new(Form::Infix(symbol.into()), Type::BINT);
        return comparison.on(cx, [left.clone(), right.clone()])?.value(cx).map(Some);
    } else if !is_class(left) && !is_class(right) {
        return Ok(None);
    }
    let operands = [left.clone(), right.clone()];
    let is_required = !(operands.iter().any(|it| it.ty.is_object()) && suits_python(cx, &operands));
    apply(cx, Form::Infix(symbol.into()), &operands, is_required)?
        .map(|it| it.value(cx))
        .transpose()
}

/// Whether C++ indexes a value of a class. Otherwise Python does, once it has been converted.
pub fn has_index(cx: &Context, value: &Expr) -> Result<bool> {
    let Some(class) = value.ty.as_class().filter(|_| cpp_converts(cx.declarations, &value.ty))
    else {
        return Ok(true);
    };
    Ok(!methods_named(cx.declarations, class, "operator[]")?.is_empty())
}

/// `container[key]`.
pub fn index(cx: &Context, container: &Expr, key: Expr) -> Result<Place> {
    match containers::element(cx, container, &key)? {
        Some(place) => Ok(place),
        None => required(cx, Form::Index, &[container.clone(), key])?.place(cx),
    }
}

/// `*value`.
pub(super) fn dereference(cx: &Context, value: Expr) -> Result<Place> {
    match containers::pointee(cx, &value)? {
        Some(place) => Ok(place),
        None => required(cx, Form::Prefix("*"), &[value])?.place(cx),
    }
}

/// The truth of a class, as a condition.
pub fn truth_of(cx: &Context, value: &Expr) -> Result<Option<Expr>> {
    let Some(class) = value.ty.as_class() else { return Ok(None) };
    if methods_named(cx.declarations, class, "operator bool")?.is_empty() {
        if cpp_converts(cx.declarations, &value.ty) {
            return Ok(None);
        }
        let name = cx.declarations.type_name(&value.ty);
        return Err(cx
            .error(format!("`{name}` has no truth value"))
            .with_help("declare its `operator bool`"));
    }
    let truth =
        Invoke::new(Form::Cast("bool".into()), Type::Int(Integer::Bool)).on(cx, [value.clone()])?;
    rules::truth_of(cx, truth.read(cx)?).map(Some)
}

/// `len(value)`, for a container of the standard library.
pub fn length(cx: &Context, value: &Expr) -> Result<Option<Expr>> {
    if !objects::is_container(cx, &value.ty) {
        return Ok(None);
    }
    let size = match containers::method(cx, value, "size", &[])? {
        Some(size) => peek_place(cx, size)?,
        None => {
            Invoke::new(Form::method("size"), Type::SIZE_T).on(cx, [value.clone()])?.read(cx)?
        }
    };
    rules::cast(cx, size, &Type::SSIZE_T).map(Some)
}

/// `<to>value`.
pub fn cast(cx: &Context, value: &Expr, to: &Type) -> Result<Option<Expr>> {
    if let Some(part) = cast_reference(cx, value, to)? {
        return Ok(Some(part));
    }
    let to = to.referent();
    let points_to_class = |ty: &Type| matches!(ty.pointee(), Some(Type::Cpp(_)));
    Ok(Some(match (&value.ty, to) {
        (_, Type::Pointer { .. })
            if value.is_address() && points_to_class(&value.ty) && points_to_class(to) =>
        {
            cast_pointer(cx, value.clone(), to)?
        }
        (from, Type::Object { .. }) if is_text_class(cx.declarations, from) => {
            rules::coerce(cx, super::objects::text_of(cx, value.clone())?, to)?
        }
        (_, Type::Object { .. } | Type::Void) => return Ok(None),
        (Type::Cpp(from), Type::Cpp(class)) if is_same_class(cx.declarations, from, class) => {
            value.clone()
        }
        (from, Type::Cpp(_))
            if from.is_object() && cpp_converts(cx.declarations, to) || value.is_run() =>
        {
            rules::coerce(cx, value.clone(), to)?
        }
        (Type::Cpp(_), Type::Int(integer)) if integer.is_truth() => return Ok(None),
        (Type::Cpp(_), Type::Pointer { .. }) if cpp_converts(cx.declarations, &value.ty) => {
            return Ok(None);
        }
        (Type::Cpp(_), _) | (_, Type::Cpp(_)) => {
            Invoke::new(Form::Cast(spell_type(cx, to)?), to.clone())
                .on(cx, [value.clone()])?
                .read(cx)?
        }
        _ => return Ok(None),
    }))
}

/// `<Class &>value`, if that is the same object as another class. Between classes that are not
/// declared to be related, only the header knows whether the cast makes a new one.
fn cast_reference(cx: &Context, value: &Expr, to: &Type) -> Result<Option<Expr>> {
    let (Type::Cpp(from), Type::Reference { target, is_const, is_rvalue }) = (&value.ty, to) else {
        return Ok(None);
    };
    let Type::Cpp(class) = &**target else { return Ok(None) };
    let distance = inheritance_distance(cx.declarations, from, class).or(inheritance_distance(
        cx.declarations,
        class,
        from,
    ));
    let binds_temporary = *is_const || *is_rvalue;
    if distance.is_none() && binds_temporary && cast(cx, value, target).is_ok() {
        return Ok(None);
    }
    let address = cast_pointer(cx, address_of(cx, value.clone()), &(**target).clone().pointer())?;
    let part = read(cx, target, address, *is_const);
    Ok(Some(if *is_rvalue { categorised(part, Category::Expiring) } else { part }))
}
