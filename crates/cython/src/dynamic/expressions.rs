//! Expressions: C's names become constants or calls of accessors.

use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};

use super::bindings::{accessor, convert, convert_for, setter_of};
use super::scopes::{Local, Names};
use super::support;
use super::{Result, Translation, in_python, runtime, runtime_call};
use crate::model::lookup::{as_type, resolve_type};
use crate::model::magic::Magic;
use crate::model::query::{any_part, old_dict_iteration};
use crate::model::symbols::{FunctionId, FunctionKind, ScopeId, Symbol, Value};
use crate::model::types::{Integer, ObjectClass, Type};
use crate::unit::entries::Access;
use crate::used_at;
use hotloop_syntax::ast::*;
use hotloop_syntax::deeper;
use hotloop_syntax::visit::try_each;

fn refuse<T>(what: &str, span: Span) -> Result<T> {
    Err(in_python(Diagnostic::new(format!("{what} cannot be used here"), span)))
}

pub(super) fn literal(value: &Value, span: Span) -> Result<Expr> {
    let written = value.written(span);
    if any_part(&written, |part| matches!(part.kind, ExprKind::Null)) {
        return refuse("`NULL`", span);
    }
    Ok(written)
}

pub(super) fn lower_expression(cx: &mut Translation, expression: &mut Expr) -> Result {
    let lowered = deeper(|| replacement(cx, expression))?;
    if let Some(Expr { kind, .. }) = lowered {
        expression.kind = kind;
    }
    Ok(())
}

/// Lowers what a loop runs over, so that it yields items of their declared type.
pub(super) fn lower_iterable(cx: &mut Translation, iterable: &mut Expr) -> Result {
    let (item, span) = (cx.names.converted_item(iterable), iterable.span);
    if let Some((mapping, method)) = old_dict_iteration(iterable) {
        *iterable =
            support("old_dict_iterable", span).call([mapping.clone(), Expr::string(method, span)]);
    }
    lower_expression(cx, iterable)?;
    if let Some(item) = item {
        let convert = accessor(cx, Access::Convert(&item), span)?;
        *iterable = runtime("map", span).call([convert, iterable.take()]);
    }
    Ok(())
}

/// Lowers what is inside `expression`, and returns what takes its place, if anything does.
fn replacement(cx: &mut Translation, expression: &mut Expr) -> Result<Option<Expr>> {
    let span = expression.span;
    if let Some(symbol) = cx.names.symbol(expression)
        && let Some(value) = value_of(cx, &symbol, span)?
    {
        return Ok(Some(value));
    }
    let named = if let ExprKind::NamedExpr { target, .. } = &expression.kind {
        target
    } else {
        &*expression
    };
    if let Some(name) = named.as_name()
        && let Some(Local::Framed { .. }) = cx.names.local(name)
    {
        return refuse(&format!("the C variable `{name}`"), span);
    }
    match &mut expression.kind {
        ExprKind::Name(name) if name == "__debug__" => return Ok(Some(cx.debug(span))),
        ExprKind::Attribute { value, attr } => {
            let is_private = cx.names.is_private(value, attr);
            lower_expression(cx, value)?;
            if is_private {
                cx.entries.expose_method(attr);
                **value = runtime("private", span).call([value.take()]);
            }
            return Ok(None);
        }
        ExprKind::Call { func, args, keywords } => match cx.names.symbol(func) {
            Some(Symbol::Special(name)) => return special_call(cx, &name, args, span).map(Some),
            Some(Symbol::Type(ty @ Type::Struct(id))) => {
                let names =
                    cx.names.declarations[id].fields.iter().map(|field| Some(field.name.clone()));
                let given =
                    names.zip(args.drain(..)).map(|(arg, value)| Keyword { arg, value, span });
                keywords.splice(..0, given);
                **func = Expr::name("dict", span);
                lower_expression(cx, expression)?;
                return convert(cx, &ty, expression.take()).map(Some);
            }
            _ => {}
        },
        ExprKind::Subscript { value, slice } => {
            if let Some(Symbol::Function(ids)) = cx.names.symbol(value) {
                return specialisation(cx, &ids, slice, value).map(Some);
            }
        }
        ExprKind::NamedExpr { target, value } => {
            lower_expression(cx, value)?;
            if setter_of(cx, target)?.is_some() {
                return refuse("`:=` on a C global", span);
            }
            **value = convert_for(cx, target.as_name().unwrap_or_default(), value.take())?;
            return Ok(None);
        }
        ExprKind::Lambda(function) => {
            let function = Arc::make_mut(function);
            let mut defaults = function.parameters.iter_mut().flat_map(|it| &mut it.default);
            defaults.try_for_each(|default| lower_expression(cx, default))?;
            let scope = cx.names.function_scope(function)?;
            return cx.within(scope, |cx| lambda_body(cx, function)).map(|()| None);
        }
        ExprKind::ListComp { generators, .. }
        | ExprKind::SetComp { generators, .. }
        | ExprKind::DictComp { generators, .. }
        | ExprKind::GeneratorExp { generators, .. } => {
            // The first iterable is evaluated outside the comprehension's scope.
            let scope = cx.names.comprehension_scope(generators);
            let mut outermost = generators[0].iter.take();
            lower_iterable(cx, &mut outermost)?;
            let mut outermost = Some(outermost);
            cx.within(scope, |cx| {
                try_each(
                    |each| expression.children_mut(each),
                    |child| match outermost.take() {
                        Some(first) => {
                            *child = first;
                            Ok(())
                        }
                        None => lower_expression(cx, child),
                    },
                )
            })?;
            return Ok(None);
        }
        ExprKind::Cast { target, operand, checked } => {
            lower_expression(cx, operand)?;
            return cast(cx, target, operand.take(), *checked).map(Some);
        }
        ExprKind::SizeOf(operand) => return size_of(&cx.names, operand).map(Some),
        ExprKind::CInteger { value, .. } => return Ok(Some(Expr::integer(*value, span))),
        ExprKind::CCharacter(byte) => return Ok(Some(Expr::integer(*byte, span))),
        ExprKind::AddressOf(_) => return refuse("an address", span),
        ExprKind::New(_) => return refuse("`new`", span),
        ExprKind::Null => return refuse("`NULL`", span),
        ExprKind::Type(written) => {
            let ty = resolve_type(cx.names.declarations, ScopeId::MAIN.into(), written)?;
            return value_of(cx, &Symbol::Type(ty), span);
        }
        _ => {}
    }
    try_each(|each| expression.children_mut(each), |child| lower_expression(cx, child))
        .map(|()| None)
}

fn lambda_body(cx: &mut Translation, function: &mut FunctionDef) -> Result {
    let StmtKind::Return(Some(value)) = &mut function.body[0].kind else { return Ok(()) };
    lower_expression(cx, value)?;
    // A lambda has no statements, so its arguments are converted in `(x := ..., value)[-1]`.
    let mut steps = Vec::new();
    for Parameter { name, span, .. } in function.parameters.iter().filter(|it| it.c_type.is_some())
    {
        let target = Box::new(Expr::name(name, *span));
        let value = Box::new(convert_for(cx, name, (*target).clone())?);
        steps.push(Expr::new(ExprKind::NamedExpr { target, value }, *span));
    }
    if !steps.is_empty() {
        let span = value.span;
        steps.push(value.take());
        *value = Expr::new(ExprKind::Tuple(steps), span).subscript(Expr::integer(-1, span));
    }
    Ok(())
}

/// Lowers an attribute or an item that is assigned or deleted.
pub(super) fn stored_into(cx: &mut Translation, target: &mut Expr) -> Result {
    let mut container = &*target;
    while let ExprKind::Attribute { value, .. } | ExprKind::Subscript { value, .. } =
        &container.kind
    {
        container = value;
        if let Some(Symbol::Variable(id)) = cx.names.symbol(container)
            && matches!(
                cx.names.declarations[id].ty,
                Type::Array(..) | Type::Struct(_) | Type::Pointer { .. }
            )
        {
            // Python would change a copy.
            return refuse("an assignment to part of a C global", target.span);
        }
    }
    match cx.names.symbol(target) {
        Some(Symbol::Variable(_) | Symbol::Constant(..)) => {
            Err(Diagnostic::new("this C name cannot be changed in this way", target.span))
        }
        _ if target.as_name().is_some() => Ok(()),
        _ => lower_expression(cx, target),
    }
}

/// What stands for a C symbol, or nothing if Python finds it under its own name.
fn value_of(cx: &mut Translation, symbol: &Symbol, span: Span) -> Result<Option<Expr>> {
    let declarations = cx.names.declarations;
    Ok(Some(match symbol {
        Symbol::Module(_) => return Ok(None),
        Symbol::Broken(error) => return Err(used_at(error, span)),
        Symbol::Overloads(_) => return refuse("a C++ function", span),
        Symbol::Special(name) => return refuse(&format!("`cython.{name}`"), span),
        Symbol::Constant(value, Some(ty @ Type::Enum(id, _))) if declarations[*id].is_visible => {
            convert(cx, ty, literal(value, span)?)?
        }
        Symbol::Constant(value, _) => literal(value, span)?,
        Symbol::Variable(id) => accessor(cx, Access::Get(*id), span)?.call([]),
        Symbol::Function(ids) => {
            let is_ours = |id: FunctionId| {
                declarations[id].scope == ScopeId::MAIN
                    && declarations[id].kind != FunctionKind::Cdef
            };
            if ids.first().copied().is_some_and(is_ours) {
                return Ok(None);
            }
            accessor(cx, Access::Call(ids), span)?
        }
        Symbol::Type(Type::Object { class: ObjectClass::Class(id), .. }) => {
            // A class exists before its statement has run, and so before it has its name.
            let class = &declarations[*id];
            let is_named = class.scope == ScopeId::MAIN
                && class.extern_module.is_none()
                && !class.directives.internal;
            if is_named && cx.names.in_function() {
                Expr::name(&class.name, span)
            } else {
                runtime_call("type", cx.unit.types.class_row(cx.unit.declarations, *id), span)
            }
        }
        Symbol::Type(Type::Object { class: ObjectClass::Builtin(class), .. }) => {
            Expr::name(class.name(), span)
        }
        Symbol::Type(Type::Enum(id, _)) if declarations[*id].is_visible => {
            let visible = &declarations[*id];
            if visible.scope == ScopeId::MAIN {
                return Ok(Some(Expr::name(&visible.name, span)));
            }
            let importlib = Expr::name("__import__", span).call([Expr::string("importlib", span)]);
            let home = Expr::string(&declarations[visible.scope].name, span);
            importlib.attribute("import_module").call([home]).attribute(&visible.name)
        }
        // As the index of a fused function, a type is known by its name.
        Symbol::Type(ty) => Expr::string(declarations.type_name(ty), span),
    }))
}

/// `function[types]`.
fn specialisation(
    cx: &mut Translation,
    ids: &[FunctionId],
    index: &Expr,
    function: &mut Expr,
) -> Result<Expr> {
    let declarations = cx.names.declarations;
    let types: Option<Vec<_>> = index
        .as_elements()
        .iter()
        .map(|it| as_type(declarations, ScopeId::MAIN.into(), it))
        .collect();
    let chosen = types.and_then(|types| {
        ids.iter().find(|id| declarations[**id].specialisation.iter().map(|it| &it.ty).eq(&types))
    });
    let mut index = index.clone();
    match chosen {
        Some(id) => {
            let bindings = declarations[*id].specialisation.iter();
            let names = bindings.map(|it| &*declarations[it.fused].members[it.choice].0);
            index = Expr::string(names.collect::<Vec<_>>().join("|"), index.span);
        }
        None => lower_expression(cx, &mut index)?,
    }
    lower_expression(cx, function)?;
    Ok(function.take().subscript(index))
}

/// A call of a function of the `cython` module.
fn special_call(cx: &mut Translation, name: &str, args: &mut [Expr], span: Span) -> Result<Expr> {
    let magic = Magic::named(name);
    if let (Some(Magic::TypeOf), [operand]) = (magic, &*args) {
        let ty = declared_type(&cx.names, operand).filter(|ty| *ty != Type::OBJECT);
        let name = ty.map_or("Python object".to_owned(), |ty| cx.names.declarations.type_name(&ty));
        return Ok(Expr::string(name, span));
    }
    args.iter_mut().try_for_each(|arg| lower_expression(cx, arg))?;
    match magic {
        Some(Magic::Prange) => Ok(Expr::name("range", span).call(args)),
        Some(Magic::ThreadId) => Ok(Expr::integer(0, span)),
        _ => refuse(&format!("`cython.{name}`"), span),
    }
}

fn declared_type(names: &Names, variable: &Expr) -> Option<Type> {
    match (variable.as_name().and_then(|name| names.local(name)), names.symbol(variable)) {
        (Some(Local::Typed(ty)), _) => Some(ty.clone()),
        (_, Some(Symbol::Variable(id))) => Some(names.declarations[id].ty.clone()),
        _ => None,
    }
}

fn size_of(names: &Names, operand: &Expr) -> Result<Expr> {
    match declared_type(names, operand)
        .or_else(|| as_type(names.declarations, ScopeId::MAIN.into(), operand))
    {
        Some(ty) => Ok(Expr::integer(names.declarations.size_of(&ty), operand.span)),
        None => refuse("the size of an expression", operand.span),
    }
}

fn cast(cx: &mut Translation, target: &CType, operand: Expr, checked: bool) -> Result<Expr> {
    let span = operand.span;
    match cx.names.declared(target)? {
        Local::Typed(Type::Object { .. }) if !checked => Ok(operand),
        Local::Typed(ty @ Type::Int(integer))
            if !matches!(integer, Integer::Bint | Integer::Ucs4) =>
        {
            convert(cx, &ty, Expr::name("int", span).call([operand]))
        }
        Local::Typed(ty) => convert(cx, &ty, operand),
        _ => Ok(operand),
    }
}
