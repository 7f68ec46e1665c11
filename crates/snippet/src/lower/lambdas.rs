//! A lambda is an object of a new struct, with a field for each capture and an `operator()`.
//!
//! A call binds each field to its name as a variable, so the body and the lambdas in it see plain
//! variables, and `this` is the object of the method around.

use hotloop_ir::Span;

use super::convert::{Conversion, convert};
use super::expressions::expression_or_array;
use super::{Context, variables};
use crate::error::Fallible;
use crate::memory::pointers;
use crate::memory::term::Term;
use crate::sema::resolve::declarations;
use crate::sema::{Binding, Qualified, Type};
use crate::syntax::ast::{
    self, CaptureMode, Declaration, Initializer, Lambda, Path, Reference, THIS, TypeExpr,
};

struct Captured<'a> {
    name: &'a str,
    mode: CaptureMode,
    term: Term<'a>,
}

pub fn closure<'a>(cx: &mut Context<'a>, lambda: &'a Lambda<'a>, span: Span) -> Fallible<Term<'a>> {
    let (unit, scope) = (cx.unit, cx.model.scopes.new_scope(cx.scope));
    let mut all = Vec::new();
    for capture in lambda.captures {
        let mut term = expression_or_array(cx, capture.value)?;
        if capture.is_new && capture.mode == CaptureMode::Copy {
            term = cx.memory().decay(term)?;
        }
        all.push(Captured { name: capture.name, mode: capture.mode, term });
    }
    for &name in lambda.mentioned {
        cx.emit.charge(1, span)?;
        let Ok(Some(Binding::Variable(variable))) = cx.model.scopes.lookup(cx.scope, name, span)
        else {
            continue;
        };
        if variable.is_static || all.iter().any(|it| it.name == name) {
            continue;
        }
        if let Some(constant) = variables::constant_of(cx, variable) {
            cx.in_scope(scope, |cx| variables::bind(cx, name, constant, variable.declared));
        } else if let Some(mode) = lambda.default {
            all.push(Captured { name, mode, term: variables::term_of(cx, variable, span)? });
        }
    }
    if let Some(term) = cx
        .calls
        .receiver(span)
        .filter(|_| lambda.default.is_some() && all.iter().all(|it| it.name != THIS))
    {
        all.push(Captured { name: THIS, mode: CaptureMode::Reference, term });
    }

    let (mut members, mut values) = (Vec::new(), Vec::new());
    for Captured { name, mode, term } in all {
        // A `raw` array, an indexer or a function has no storage to refer to.
        let is_reference = mode == CaptureMode::Reference
            && (term.ty.is_record() || !cx.types().leaves(term.ty).is_empty());
        let (ty, stored) = match term.ty {
            ty if is_reference => {
                let referred =
                    Qualified { ty, is_const: term.is_const(), reference: Some(Reference::Lvalue) };
                let place = term.place().map(|place| place.checked(&mut cx.emit)).transpose()?;
                (
                    referred,
                    pointers::address_of(
                        &mut cx.memory(),
                        place.map_or(term, |place| Term::at(ty, place, span)),
                    )?,
                )
            }
            ty @ Type::Record(_) => (ty.into(), convert(cx, term, ty, Conversion::Implicit)?),
            ty => (ty.into(), term),
        };
        values.extend(cx.memory().read(stored)?);
        let type_name = unit.arena.alloc_str(&format!("the type of {name}"));
        cx.model.scopes.bind(scope, type_name, Binding::Type(ty));
        let ty = unit.alloc(TypeExpr::Named(unit.alloc(Path::simple(type_name, span))));
        let (initializer, specifiers) = (Initializer::None, ast::Specifiers::default());
        members.push(Declaration::Variable(unit.alloc(ast::Variable {
            name,
            span,
            ty,
            initializer,
            template: None,
            specifiers,
        })));
    }
    members.push(Declaration::Function(&lambda.function));
    let record = declarations::define_closure(cx, scope, unit.slice(&members), span)?;
    Ok(cx.value(Type::Record(record), &values, span))
}

/// If `object` is a closure, binds its captures in the current scope. Returns what `this` points to
/// in its method.
pub fn enter<'a>(cx: &mut Context<'a>, object: Term<'a>) -> Fallible<Option<Term<'a>>> {
    let Type::Record(id) = object.ty else { return Ok(Some(object)) };
    let record = *cx.types().record(id);
    if !cx.model.scopes.is_closure(record.scope) {
        return Ok(Some(object));
    }
    let mut this = None;
    for field in record.fields {
        let term = cx.memory().field(object, field, object.span)?;
        match field.written.name {
            THIS => this = Some(term),
            name => {
                variables::bind(cx, name, term, Some(Qualified { reference: None, ..field.ty }))
            }
        }
    }
    Ok(this)
}
