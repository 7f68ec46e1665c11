//! The term that each variable stands for. Scopes hold only a variable's id and type.

use std::collections::HashMap;

use hotloop_ir::Span;

use super::{Context, initialize};
use crate::emitter::Mode;
use crate::error::{Fallible, not_constant};
use crate::memory::term::Term;
use crate::sema::{Binding, Qualified, ScopeId, Type, Variable, VariableId};
use crate::syntax::ast;

#[derive(Default)]
pub struct Variables<'a> {
    locals: Vec<Local<'a>>,
    /// The variables evaluated at compile time, by the scope and the name of their declaration.
    evaluated: HashMap<(ScopeId, &'a str), Term<'a>>,
}

#[derive(Clone, Copy)]
struct Local<'a> {
    term: Term<'a>,
    /// The declaration of a `const` local, to evaluate again if a constant expression uses it.
    declaration: Option<(&'a ast::Variable<'a>, ScopeId)>,
}

fn add<'a>(cx: &mut Context<'a>, local: Local<'a>, declared: Option<Qualified<'a>>) -> Binding<'a> {
    let (id, is_static) = (VariableId(cx.variables.locals.len()), cx.objects.is_static(local.term));
    cx.variables.locals.push(local);
    Binding::Variable(cx.unit.alloc(Variable { id, declared, is_static }))
}

/// Binds a parameter, or a name that the kernel provides, in the current scope.
pub fn bind<'a>(
    cx: &mut Context<'a>,
    name: &'a str,
    term: Term<'a>,
    declared: Option<Qualified<'a>>,
) {
    let binding = add(cx, Local { term, declaration: None }, declared);
    cx.model.scopes.bind(cx.scope, name, binding);
}

pub fn declare_local<'a>(cx: &mut Context<'a>, variable: &'a ast::Variable<'a>) -> Fallible<()> {
    let known = variable.specifiers.is_constexpr.then(|| evaluate(cx, variable, cx.scope).ok());
    let (ty, term) = match known.flatten() {
        Some(term) => (Qualified { is_const: true, ..term.ty.into() }, term),
        None => match initialize::variable(cx, variable)? {
            (ty, place) if ty.reference.is_some() => (ty, place),
            (ty, value) => {
                let is_fixed = ty.is_const || variable.specifiers.is_static;
                let object = cx.memory().allocate(
                    variable.name,
                    value.with_span(variable.span),
                    is_fixed,
                )?;
                (ty, object.with_const(ty.is_const))
            }
        },
    };
    let declaration = term.is_const().then_some((variable, cx.scope));
    let binding = add(cx, Local { term, declaration }, Some(Qualified { ty: term.ty, ..ty }));
    cx.model.scopes.declare(cx.scope, variable.name, binding, variable.span)
}

pub fn term_of<'a>(
    cx: &mut Context<'a>,
    variable: &Variable<'a>,
    span: Span,
) -> Fallible<Term<'a>> {
    let Local { term, declaration } = cx.variables.locals[variable.id.0];
    match declaration {
        Some((written, scope)) if cx.emit.mode() == Mode::Constant && !variable.is_static => {
            evaluate(cx, written, scope).map_err(|_| not_constant(span))
        }
        _ => Ok(term),
    }
}

/// The value of a `const` number with a constant initialiser, which a lambda uses without capturing it.
pub fn constant_of<'a>(cx: &mut Context<'a>, variable: &Variable<'a>) -> Option<Term<'a>> {
    let Local { term, declaration } = cx.variables.locals[variable.id.0];
    let (written, scope) = declaration.filter(|_| matches!(term.ty, Type::Number(..)))?;
    evaluate(cx, written, scope).ok()
}

/// The constant object of a global, a static member or a `const` local.
pub fn evaluate<'a>(
    cx: &mut Context<'a>,
    variable: &'a ast::Variable<'a>,
    scope: ScopeId,
) -> Fallible<Term<'a>> {
    if let Some(known) = cx.variables.evaluated.get(&(scope, variable.name)) {
        return Ok(*known);
    }
    let term = cx.evaluate(scope, Mode::Constant, |cx| {
        let (ty, value) = initialize::variable(cx, variable)?;
        // It cannot be written either way, but deduction must see the type as it is declared.
        Ok(cx.memory().allocate_constant(variable.name, value)?.with_const(ty.is_const))
    })?;
    cx.variables.evaluated.insert((scope, variable.name), term);
    Ok(term)
}
