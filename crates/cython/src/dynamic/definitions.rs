//! Functions, stubs, classes and properties.

use std::sync::Arc;

use hotloop_ir::{Diagnostic, Sources, Span};

use super::bindings::{bind, convert};
use super::expressions::lower_expression;
use super::parameters::{convert_at_call, lower_default};
use super::scopes::{Local, variables};
use super::statements::{lower_block, lower_inline};
use super::{Result, Translation, runtime_call};
use crate::declare::parameters::checked_result;
use crate::model::query::stub_body;
use crate::model::symbols::Declarations;
use crate::model::types::{Integer, Type};
use crate::pure::spelling;
use crate::unit::entries::class_at;
use hotloop_syntax::ast::*;
use hotloop_syntax::build::{prepend, start_of};
use hotloop_syntax::visit::try_each;

/// Returns whether Python sees the function.
pub(super) fn lower_function(cx: &mut Translation, function: &mut FunctionDef) -> Result<bool> {
    let span = function.span;
    let native = if cx.names.in_function() { None } else { cx.entries.native_at(cx.unit, span)? };
    if native.is_none() && function.c.is_some() {
        return Ok(false);
    }
    lower_decorators(cx, &mut function.decorator_list)?;
    function
        .returns
        .iter_mut()
        .for_each(|annotation| lower_annotation(cx.unit.sources, annotation));
    for (position, parameter) in function.parameters.iter_mut().enumerate() {
        parameter
            .annotation
            .iter_mut()
            .for_each(|annotation| lower_annotation(cx.unit.sources, annotation));
        lower_default(cx, parameter, span)?;
        if parameter.name.is_empty() {
            parameter.name = format!("arg{position}");
        }
    }
    if let Some(row) = native {
        function.body = stub_body(function);
        function.decorator_list.push(runtime_call("function", row, start_of(span)));
        return Ok(true);
    }
    let scope = cx.names.function_scope(function)?;
    cx.within(scope, |cx| {
        let prologue = prologue_of(cx, function)?;
        if function.suspends() {
            convert_at_call(cx, function);
        }
        lower_block(cx, &mut function.body)?;
        if let Some(ty) = checked_result(cx.names.declarations, function) {
            convert_results(cx, &mut function.body, &ty)?;
        }
        prepend(&mut function.body, prologue);
        Ok(true)
    })
}

fn convert_results(cx: &mut Translation, body: &mut [Stmt], ty: &Type) -> Result {
    body.iter_mut().try_for_each(|statement| match &mut statement.kind {
        StmtKind::Return(Some(value)) => convert(cx, ty, value.take()).map(|it| *value = it),
        _ => try_each(|each| statement.blocks_mut(each), |it| convert_results(cx, it, ty)),
    })
}

fn lower_decorators(cx: &mut Translation, decorators: &mut Vec<Expr>) -> Result {
    decorators.retain(|decorator| !cx.names.is_directive(decorator));
    decorators.iter_mut().try_for_each(|decorator| lower_expression(cx, decorator))
}

/// Cython keeps annotations as their text.
pub(super) fn lower_annotation(sources: &Sources, annotation: &mut Expr) {
    let text = spelling::expression(sources, annotation);
    *annotation = Expr::string(text, annotation.span);
}

/// Converts the arguments, and gives declared variables their first values.
fn prologue_of(cx: &mut Translation, function: &FunctionDef) -> Result<Vec<Stmt>> {
    let mut prologue = Vec::new();
    for Parameter { name, accepts_none, span, .. } in &function.parameters {
        let is_nullable = match cx.names.local(name) {
            Some(Local::Typed(ty)) => matches!(ty, Type::Object { .. } | Type::View(_)),
            _ => true,
        };
        if *accepts_none == Some(false) && is_nullable {
            prologue.push(refuse_none(name, *span));
        }
        // A pointer is taken from the argument itself, by an outlined function.
        if !matches!(cx.names.local(name), Some(Local::Typed(Type::Pointer { .. }))) {
            bind(cx, name, *span, &mut prologue)?;
        }
    }
    for CVariable { name, span, .. } in variables(&function.body) {
        let zero = match cx.names.local(name) {
            Some(Local::Typed(ty)) => zero_of(cx.names.declarations, ty, *span),
            _ => Expr::constant(Constant::None, *span),
        };
        prologue.push(Expr::name(name, *span).assign(zero));
    }
    Ok(prologue)
}

/// What a zeroed value of this type is as an object.
fn zero_of(declarations: &Declarations, ty: &Type, span: Span) -> Expr {
    let kind = match ty {
        Type::Int(Integer::Bint) => ExprKind::Constant(Constant::Bool(false)),
        Type::Int(Integer::Ucs4) => ExprKind::Constant(Constant::Str("\0".into())),
        Type::Int(_) | Type::Enum(..) => ExprKind::Constant(Constant::Int(0)),
        Type::Float(_) => ExprKind::Constant(Constant::Float(0.0)),
        Type::Complex(_) => ExprKind::Constant(Constant::Imaginary(0.0)),
        Type::Tuple(items) => {
            ExprKind::Tuple(items.iter().map(|it| zero_of(declarations, it, span)).collect())
        }
        Type::Struct(id) => {
            let fields = declarations[*id].fields.iter();
            ExprKind::Dict(
                fields
                    .map(|it| {
                        (Some(Expr::string(&it.name, span)), zero_of(declarations, &it.ty, span))
                    })
                    .collect(),
            )
        }
        Type::Array(element, length) => {
            let iter = Expr::name("range", span).call([Expr::integer(*length, span)]);
            let each =
                Comprehension { target: Expr::name("_", span), iter, ifs: vec![], is_async: false };
            ExprKind::ListComp {
                elt: Box::new(zero_of(declarations, element, span)),
                generators: vec![each],
            }
        }
        _ => ExprKind::Constant(Constant::None),
    };
    Expr::new(kind, span)
}

pub(super) fn lower_class(cx: &mut Translation, class: &mut ClassDef) -> Result {
    lower_decorators(cx, &mut class.decorator_list)?;
    let span = start_of(class.span);
    if let Some(row) = class_at(cx.unit, class.span) {
        // It is a directive here, and the class cannot be changed afterwards.
        class
            .decorator_list
            .retain(|it| it.as_path().is_none_or(|path| !path.ends_with(&["total_ordering"])));
        let value = runtime_call("extension", row, span);
        // A property named `__doc__` would hide it.
        let text = docstring(&class.body).map(|text| Expr::string(text, span));
        class.keywords = text
            .map(|value| Keyword { arg: Some("doc".into()), value, span })
            .into_iter()
            .collect();
        // The first base is in the tables.
        class.bases.drain(..class.bases.len().min(1));
        class.bases.iter_mut().try_for_each(|base| lower_expression(cx, base))?;
        class.keywords.push(Keyword { arg: Some("metaclass".into()), value, span });
    } else {
        let keywords = class.keywords.iter_mut().map(|keyword| &mut keyword.value);
        class.bases.iter_mut().chain(keywords).try_for_each(|base| lower_expression(cx, base))?;
    }
    cx.within(cx.names.class_scope(class), |cx| lower_block(cx, &mut class.body))
}

/// The old `property name:` block.
pub(super) fn lower_property(
    cx: &mut Translation,
    name: &str,
    body: &mut Vec<Stmt>,
    span: Span,
    out: &mut Vec<Stmt>,
) -> Result {
    let span = start_of(span);
    let documentation = docstring(body).map(|text| Expr::string(text, span));
    // The class may have methods of these very names, so each is defined under the property's.
    let mut methods = [const { None }; 3];
    for mut statement in std::mem::take(body) {
        let StmtKind::FunctionDef(method) = &mut statement.kind else { continue };
        let position = ["__get__", "__set__", "__del__"].iter().position(|it| *it == method.name);
        let unknown = || {
            Diagnostic::new("a property has only `__get__`, `__set__` and `__del__`", method.span)
        };
        let position = position.ok_or_else(unknown)?;
        let held = Expr::name(format!("__hotloop{}", method.name), span);
        Arc::make_mut(method).name = name.into();
        lower_inline(cx, &mut vec![statement], out)?;
        out.push(held.clone().assign(Expr::name(name, span)));
        methods[position] = Some(held);
    }
    let args = methods.iter().cloned().chain([documentation]);
    let args: Vec<_> = args.map(|it| it.unwrap_or(Expr::constant(Constant::None, span))).collect();
    out.push(Expr::name(name, span).assign(Expr::name("property", span).call(args)));
    out.extend(methods.into_iter().flatten().map(Expr::delete));
    Ok(())
}

fn refuse_none(name: &str, span: Span) -> Stmt {
    let message = Expr::string(format!("Argument '{name}' must not be None"), span);
    let exc = Some(Expr::name("TypeError", span).call([message]));
    let (left, none) = (Box::new(Expr::name(name, span)), Expr::constant(Constant::None, span));
    let test =
        Expr::new(ExprKind::Compare { left, ops: vec![CmpOp::Is], comparators: vec![none] }, span);
    let body = vec![Stmt::new(StmtKind::Raise { exc, cause: None }, span)];
    Stmt::new(StmtKind::If { test, body, orelse: Vec::new() }, span)
}
