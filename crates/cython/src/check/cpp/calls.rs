//! The syntax of C++ calls: functions, methods, constructors, `new`, and `cython.operator`.

use std::sync::Arc;

use hotloop_syntax::ast::{self, ExprKind, Operator, UnaryOp};

use super::invoke::{Invoke, spell_type};
use super::members::{call_method, field, receiver};
use super::operators::{apply, dereference, required, unary};
use super::overloads::{Chosen, Given, choose, parameters};
use super::values::{categorised, construct};
use crate::check::calls::Arguments;
use crate::check::members::{named_type, target_of};
use crate::check::rules::{Iteration, Place, peek_place, write_place};
use crate::check::targets::address_of;
use crate::check::{Context, ExprChecker, Result, Steps};
use crate::headers::cpp::Form;
use crate::model::cpp::members::{class_field, methods_named, written_argument};
use crate::model::cpp::spelling::spell_cpp;
use crate::model::cpp::{Argument, CONSTRUCTOR, CppType, Generics, Overload};
use crate::model::magic::Magic;
use crate::model::symbols::{CppClassId, Symbol};
use crate::model::types::{Exceptions, Signature, Type};
use crate::typed::{Category, Coercion, Expr, Repr};

/// The checked arguments of a call.
struct Checked<'a> {
    values: Vec<Expr>,
    keywords: Vec<&'a str>,
    template: Vec<Argument>,
    /// What evaluates them, if their order is not that of the parameters.
    steps: Steps,
}

impl<'a> Checked<'a> {
    /// `template` is what stands in brackets after the name.
    fn new(
        cx: &ExprChecker,
        candidates: &[Overload],
        template: &[ast::Expr],
        arguments: Arguments<'a>,
    ) -> Result<Self> {
        if arguments.are_unpacked() {
            return Err(cx.error("a C++ function takes neither `*` nor `**`"));
        }
        let environment = cx.function.environment();
        let template = template.iter().map(|it| written_argument(cx.declarations, environment, it));
        let count = arguments.positional.len() + arguments.keywords.len();
        // Some expressions heed the type that is wanted, if that is known.
        let wanted = match candidates.iter().filter(|it| it.takes(count)).collect::<Vec<_>>()[..] {
            [only] if only.template_parameters().is_empty() => parameters(
                cx,
                only,
                &Generics { class: only.class.clone(), ..Generics::default() },
            )?,
            _ => Vec::new(),
        };
        let mut checked = Self {
            values: Vec::new(),
            keywords: Vec::new(),
            template: template.collect::<Result<_>>()?,
            steps: Steps::default(),
        };
        for (at, written) in arguments.positional.iter().enumerate() {
            checked
                .values
                .push(cx.expression_for(written, wanted.get(at).map(|it| it.ty.referent()))?);
        }
        for keyword in arguments.keywords {
            checked.values.push(cx.expression(&keyword.value)?);
            checked.keywords.extend(keyword.arg.as_deref());
        }
        if checked.keywords.len() > 1 {
            checked.values.iter_mut().for_each(|value| checked.steps.pin(value));
        }
        Ok(checked)
    }

    fn given(&self) -> Given<'_> {
        Given {
            values: &self.values,
            keywords: &self.keywords,
            template: &self.template,
            is_const: false,
        }
    }

    fn finish(self, cx: &Context, place: Place) -> Result<Expr> {
        Ok(peek_place(cx, place)?.after(self.steps.0))
    }
}

/// A call that C++ makes, apart from the plain call of a method. `None` for any other.
pub fn call(cx: &ExprChecker, callee: &ast::Expr, arguments: Arguments) -> Result<Option<Expr>> {
    if let ExprKind::New(written) = &callee.kind {
        return match cx.resolve_type(written)? {
            Type::Cpp(class) => construction(cx, &class, arguments, true).map(Some),
            _ => Err(cx.error("only a C++ class can be made with `new`")),
        };
    } else if !cx.declarations.is_cpp() {
        return Ok(None);
    } else if let Some(Type::Cpp(class)) = named_type(cx, callee) {
        return construction(cx, &class, arguments, false).map(Some);
    }
    let (named, template) = match &callee.kind {
        ExprKind::Subscript { value, slice } => (&**value, slice.as_elements()),
        _ => (callee, &[][..]),
    };
    match (cx.names.symbol(named), &named.kind) {
        (Some(Symbol::Overloads(all)), _) => {
            function_call(cx, all, None, template, arguments).map(Some)
        }
        // The reason why a template has no instance is better than any other.
        (Some(Symbol::Type(Type::Cpp(_))), _)
            if let Some(written) = ast::CType::from_expression(callee) =>
        {
            cx.resolve_type(&written).map(|_| None)
        }
        (None, ExprKind::Attribute { value, attr }) => match named_type(cx, value) {
            Some(Type::Cpp(class)) => static_call(cx, &class, attr, template, arguments).map(Some),
            _ if template.is_empty()
                || cx.names.symbol(value).is_some_and(|it| !matches!(it, Symbol::Variable(_))) =>
            {
                Ok(None)
            }
            _ => {
                match cx.unevaluated(value).ok().map(|it| receiver(cx, &it)).transpose()?.flatten()
                {
                    Some(_) => {
                        templated_call(cx, &cx.expression(value)?, attr, template, arguments)
                    }
                    None => Ok(None),
                }
            }
        },
        _ => Ok(None),
    }
}

/// `value.name(arguments)`, if that is a method of a class.
pub fn method_call(
    cx: &ExprChecker,
    value: &Expr,
    name: &str,
    arguments: Arguments,
) -> Result<Option<Expr>> {
    templated_call(cx, value, name, &[], arguments)
}

fn templated_call(
    cx: &ExprChecker,
    value: &Expr,
    name: &str,
    template: &[ast::Expr],
    arguments: Arguments,
) -> Result<Option<Expr>> {
    let Some((object, class)) = receiver(cx, value)? else { return Ok(None) };
    let methods = methods_named(cx.declarations, &class, name)?;
    if methods.is_empty() {
        return field_call(cx, object, &class, name, arguments);
    }
    let checked = Checked::new(cx, &methods, template, arguments)?;
    let place = call_method(cx, object, &methods, checked.given(), None)?;
    checked.finish(cx, place).map(Some)
}

/// The call of a field that is declared as a function. In C++ it is anything that can be called.
fn field_call(
    cx: &ExprChecker,
    object: Expr,
    class: &Arc<CppType>,
    name: &str,
    arguments: Arguments,
) -> Result<Option<Expr>> {
    let Some((written, Argument { ty: Type::Function(signature), .. })) =
        class_field(cx.declarations, class, name)?
    else {
        return Ok(None);
    };
    let Checked { values, keywords, .. } = Checked::new(cx, &[], &[], arguments)?;
    let count = signature.parameters.len();
    if !keywords.is_empty() || values.len() < count || values.len() > count && !signature.variadic {
        return Err(cx.error(format!("`{name}` takes {count} arguments, by position")));
    }
    let form = Form::method(written.c_name.as_deref().unwrap_or(name).trim());
    let invoke = Invoke::new(form, signature.result.clone()).on(cx, [object])?;
    invoke.called_as(cx, &signature, &values)?.value(cx).map(Some)
}

/// `value(arguments)`, where the value is of a class.
pub fn call_value(cx: &ExprChecker, value: Expr, arguments: Arguments) -> Result<Expr> {
    let checked = Checked::new(cx, &[], &[], arguments)?;
    if !checked.keywords.is_empty() {
        return Err(cx.error("`operator()` takes no keyword arguments"));
    }
    required(cx, Form::Apply, &[&[value], &checked.values[..]].concat())?.value(cx)
}

/// `owner` is the class of static methods.
fn function_call(
    cx: &ExprChecker,
    all: &[Overload],
    owner: Option<&str>,
    template: &[ast::Expr],
    arguments: Arguments,
) -> Result<Expr> {
    let mut checked = Checked::new(cx, all, template, arguments)?;
    let is_move =
        |it: &Overload| matches!(it.c_name(), "cython_std::move" | "std::move") && it.takes(1);
    if checked.values.len() == 1 && checked.values[0].is_concrete() && all.iter().any(is_move) {
        let value = checked.values.remove(0);
        return Ok(match value.repr {
            Repr::Class(_) => value,
            Repr::Plain => {
                categorised(cx.apply(Coercion::Same, value.ty.clone(), [value]), Category::Expiring)
            }
            _ => value,
        });
    }
    let chosen = choose(cx, &all[0].definition.name, all, checked.given())?;
    let own = chosen.overload.c_name();
    let name = owner
        .filter(|_| !own.contains("::"))
        .into_iter()
        .chain([own])
        .collect::<Vec<_>>()
        .join("::");
    let form = Form::Call { name, template: chosen.template.clone() };
    let place = chosen.invoke(cx, form, chosen.result(cx)?, None, &checked.values)?.place(cx)?;
    checked.finish(cx, place)
}

/// `Class.name(arguments)`: a static method, or a base's own method on `this`.
fn static_call(
    cx: &ExprChecker,
    class: &Arc<CppType>,
    name: &str,
    template: &[ast::Expr],
    arguments: Arguments,
) -> Result<Expr> {
    let ty = Type::Cpp(class.clone());
    let (owner, methods) = (spell_type(cx, &ty)?, methods_named(cx.declarations, class, name)?);
    let (statics, others): (Vec<_>, Vec<_>) = methods.into_iter().partition(Overload::is_static);
    if !statics.is_empty() {
        return function_call(cx, &statics, Some(&owner), template, arguments);
    }
    let this =
        cx.names.variable_at(arguments.node, "this").map(|id| cx.read_variable(id)).transpose()?;
    match this.map(|it| receiver(cx, &it)).transpose()?.flatten() {
        Some((object, _)) if !others.is_empty() => {
            let checked = Checked::new(cx, &others, template, arguments)?;
            let place = call_method(cx, object, &others, checked.given(), Some(&owner))?;
            checked.finish(cx, place)
        }
        _ => Err(
            cx.error(format!("`{}` has no static method `{name}`", cx.declarations.type_name(&ty)))
        ),
    }
}

/// `Class(arguments)`, or with `is_new`, `new Class(arguments)`.
fn construction(
    cx: &ExprChecker,
    class: &Arc<CppType>,
    arguments: Arguments,
    is_new: bool,
) -> Result<Expr> {
    let (ty, declared) = (Type::Cpp(class.clone()), &cx.declarations[class.class]);
    if spell_cpp(cx.declarations, &ty).is_none() {
        cx.size_of(&ty)?;
    }
    let constructors = methods_named(cx.declarations, class, CONSTRUCTOR)?;
    let checked = Checked::new(cx, &constructors, &[], arguments)?;
    if declared.is_struct && !is_new {
        let Checked { values, keywords, mut steps, .. } = checked;
        let (record, positional) =
            (steps.bind(construct(cx, &ty, [])?), values.len() - keywords.len());
        if positional > declared.fields.len() {
            return Err(cx.error(format!(
                "`{}` has only {} fields",
                declared.name,
                declared.fields.len()
            )));
        }
        for (name, value) in
            declared.fields.iter().map(String::as_str).take(positional).chain(keywords).zip(values)
        {
            let place = field(cx, &record, name)?
                .ok_or_else(|| cx.error(format!("`{}` has no field `{name}`", declared.name)))?;
            steps.push(write_place(cx, place, value)?);
        }
        return Ok(record.after(steps.0));
    }
    let spelled = spell_type(cx, &ty)?;
    let (form, result) =
        if is_new { (Form::New(spelled), ty.pointer()) } else { (Form::Construct(spelled), ty) };
    let invoke = match constructors.is_empty() && checked.keywords.is_empty() {
        true => Invoke::new(form, result).on(cx, checked.values.clone())?,
        false => {
            let chosen = choose(cx, &declared.name, &constructors, checked.given())?;
            chosen.invoke(cx, form, result.into(), None, &checked.values)?
        }
    };
    checked.finish(cx, Place::Cpp(invoke.into()))
}

/// The address of a function that is named and not called. It has the first of its declarations.
pub fn function_value(cx: &Context, all: &[Overload]) -> Result<Expr> {
    let overload = &all[0];
    let placeholders = vec![cx.constant(Type::INT, 0); overload.definition.parameters.len()];
    let chosen = Chosen::new(cx, overload, Given { values: &placeholders, ..Given::default() })?;
    let chosen = chosen.filter(|_| overload.template_parameters().is_empty());
    let chosen = chosen.ok_or_else(|| cx.error("a function template can only be called"))?;
    let written = overload.definition.c.as_ref().map(|c| &c.signature);
    let signature = Signature {
        result: chosen.result(cx)?.ty,
        exceptions: Exceptions::Never,
        nogil: written.is_some_and(|it| it.nogil),
        variadic: written.is_some_and(|it| it.variadic),
        ..Signature::plain(chosen.parameters.iter().map(|it| it.ty.clone()).collect())
    };
    let ty = Type::Function(signature.into()).pointer();
    // The cast chooses among overloads.
    Invoke::new(Form::Name(format!("({})({})", spell_type(cx, &ty)?, overload.c_name())), ty)
        .read(cx)
}

/// A function of `cython.operator` where it is C++'s. `None` for any other.
pub fn special_call(
    cx: &ExprChecker,
    magic: Magic,
    operands: &[ast::Expr],
) -> Result<Option<Expr>> {
    let is_class = |operand| matches!(cpp_type_of(cx, operand), Some(Type::Cpp(_)));
    let step = |op| if op == Operator::Add { "++" } else { "--" };
    let value = match (magic, operands) {
        (Magic::TypeId, [operand]) => type_info(cx, operand)?,
        (Magic::Dereference, [operand]) if is_class(operand) => {
            peek_place(cx, dereference(cx, cx.expression(operand)?)?)?
        }
        (Magic::PrefixStep(op), [operand]) if is_class(operand) => {
            required(cx, Form::Prefix(step(op)), &[cx.expression(operand)?])?.value(cx)?
        }
        (Magic::PostfixStep(op), [operand]) if is_class(operand) => {
            required(cx, Form::Postfix(step(op)), &[cx.expression(operand)?])?.value(cx)?
        }
        (Magic::Address, [operand]) => address(cx, operand)?,
        (Magic::Comma, [first, second]) => {
            let operands = [cx.expression(first)?, cx.expression(second)?];
            match apply(cx, Form::Infix(",".into()), &operands, false)? {
                Some(invoke) => invoke.value(cx)?,
                None => {
                    let ([first, second], mut steps) = (operands, Steps::default());
                    steps.push(first);
                    crate::check::rules::after_steps(cx, steps, second)?
                }
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}

/// `&operand`, which a class may define.
pub fn address(cx: &ExprChecker, operand: &ast::Expr) -> Result<Expr> {
    if matches!(cpp_type_of(cx, operand), Some(Type::Cpp(_)))
        && let Some(invoke) = apply(cx, Form::Prefix("&"), &[cx.expression(operand)?], false)?
    {
        return invoke.value(cx);
    }
    address_of(cx, target_of(cx, operand)?)
}

/// `typeid(operand)`, of a type or of a value.
fn type_info(cx: &ExprChecker, operand: &ast::Expr) -> Result<Expr> {
    let classes = &cx.declarations.cpp_classes;
    let class = classes.iter().position(|it| it.c_name == "std::type_info").ok_or_else(|| {
        cx.error("`typeid` needs the declaration of its result")
            .with_help("add `from libcpp.typeinfo cimport type_info`")
    })?;
    let target = Type::Cpp(CppType::named(CppClassId(class as u32)).into()).into();
    let result = Type::Reference { target, is_const: true, is_rvalue: false };
    let invoke = match named_type(cx, operand) {
        Some(ty) => Invoke::new(Form::Name(format!("typeid({})", spell_type(cx, &ty)?)), result),
        None => Invoke::new(Form::call("typeid"), result).on(cx, [cx.expression(operand)?])?,
    };
    invoke.value(cx)
}

/// The type of an expression, unless the module is C.
fn cpp_type_of(cx: &ExprChecker, written: &ast::Expr) -> Option<Type> {
    cx.declarations.is_cpp().then(|| cx.type_of(written).ok())?
}

/// `not operand`, if its class declares that operator.
pub fn negation(cx: &ExprChecker, operand: &ast::Expr) -> Result<Option<Expr>> {
    let is_logical = matches!(
        operand.kind,
        ExprKind::UnaryOp { .. } | ExprKind::BoolOp { .. } | ExprKind::Compare { .. }
    );
    match (!is_logical).then(|| cpp_type_of(cx, operand)).flatten() {
        Some(Type::Cpp(class))
            if !methods_named(cx.declarations, &class, "operator!")?.is_empty() =>
        {
            unary(cx, UnaryOp::Not, &cx.expression(operand)?)
        }
        _ => Ok(None),
    }
}

/// `del pointer`, if that points to a class.
pub fn delete(cx: &ExprChecker, pointer: &ast::Expr) -> Result<Option<Expr>> {
    if !matches!(cpp_type_of(cx, pointer), Some(Type::Pointer { target, .. }) if target.holds_class())
    {
        return Ok(None);
    }
    let deletion =
        Invoke::new(Form::Prefix("delete "), Type::Void).on(cx, [cx.expression(pointer)?])?;
    Ok(Some(deletion.perform(cx)))
}

/// The items of `reversed(container)`, if that is of a class.
pub fn reversed(
    cx: &ExprChecker,
    container: &ast::Expr,
    steps: &mut Steps,
) -> Result<Option<Iteration>> {
    match cpp_type_of(cx, container) {
        Some(ty) if super::concerns(&ty) => {
            super::iterate(cx, &cx.expression(container)?, true, steps)
        }
        _ => Ok(None),
    }
}
