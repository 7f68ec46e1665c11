//! Inlines a call: passes the arguments, and lowers the callee's body in their scope.

use hotloop_ir::Span;

use super::call_stack::InlinedCall;
use super::expressions::expression;
use super::initialize::{self, Members};
use super::statements::Body;
use super::{Context, lambdas, recursion, variables};
use crate::emitter::Mode;
use crate::error::{Failure, Fallible, error};
use crate::library;
use crate::memory::term::Term;
use crate::sema::{Candidate, Qualified, Type};
use crate::syntax::ast::CONSTRUCTOR;
use crate::unit::Unit;

/// Calls the function that overload resolution has chosen. A free function ignores `receiver`.
pub fn invoke<'a>(
    cx: &mut Context<'a>,
    callee: &Candidate<'a>,
    receiver: Option<Term<'a>>,
    arguments: &[Term<'a>],
    span: Span,
) -> Fallible<Term<'a>> {
    if cx.emit.mode() == Mode::Unevaluated && !callee.result.ty.is_deduced() {
        return Ok(cx.memory().declval(callee.result, span));
    }
    let overload = callee.overload;
    let this = match (receiver, overload.owner) {
        (Some(object), Some(owner)) => {
            let is_const = overload.written.is_const;
            let place = cx.memory().materialize(object, is_const)?.checked(&mut cx.emit)?;
            Some(Term::at(Type::Record(owner), place, object.span).with_const(is_const))
        }
        _ => None,
    };
    let mut passed = Vec::with_capacity(callee.parameters.len());
    for (position, parameter) in callee.parameters.iter().enumerate() {
        let argument = match (arguments.get(position), overload.default_argument(position)) {
            (Some(argument), _) => *argument,
            (None, Some(default)) => cx.in_scope(callee.scope, |cx| expression(cx, default))?,
            (None, None) => return Err(error("an argument is missing", span)),
        };
        let ty = cx.types().deduce_auto(*parameter, cx.classify(argument));
        passed.push(initialize::copy_initialize(cx, argument, ty)?);
    }
    let result = if cx.calls.contains(callee) && cx.emit.mode() != Mode::Constant {
        recursion::call(cx, callee, this, &passed, span)
    } else {
        inline(cx, callee, this, &passed, span)
    };
    result.map_err(|failure| with_call_note(cx.unit, failure, overload.name(), span))
}

/// Says how the code that failed was reached. An error in the library is blamed on the user's call.
fn with_call_note(unit: &Unit, mut failure: Failure, name: &str, call: Span) -> Failure {
    if call.source == library::SOURCE {
        return failure;
    }
    if failure.span.is_some_and(|span| span.source == library::SOURCE) {
        failure.span = Some(call);
    } else if failure.span != Some(call) {
        let name = if name.contains(' ') { name.into() } else { format!("`{name}`") };
        failure.notes.push(format!("in {name}, called at {}", unit.sources.location(call)));
    }
    failure
}

/// `passed` has a value for each parameter, or for a reference a place.
pub fn inline<'a>(
    cx: &mut Context<'a>,
    callee: &Candidate<'a>,
    this: Option<Term<'a>>,
    passed: &[Term<'a>],
    span: Span,
) -> Fallible<Term<'a>> {
    let (overload, written) = (callee.overload, callee.overload.written);
    let lower = |cx: &mut Context<'a>| {
        let mut body = Body::begin(cx, callee.result);
        for ((parameter, ty), term) in written.parameters.iter().zip(callee.parameters).zip(passed)
        {
            let term = match ty.reference {
                Some(_) => *term,
                None => cx.memory().allocate(parameter.name, *term, ty.is_const)?,
            };
            variables::bind(cx, parameter.name, term, Some(Qualified { ty: term.ty, ..*ty }));
        }
        if let (CONSTRUCTOR, Some(owner), Some(this)) = (overload.name(), overload.owner, this) {
            initialize::members(cx, owner, this, Members::Written(written.member_initializers))?;
        }
        cx.in_new_scope(|cx| body.statements(cx, written.body.unwrap_or_default()))?;
        body.finish(cx, span)
    };
    let scope = cx.model.scopes.new_scope(callee.scope);
    cx.in_scope(scope, |cx| {
        let this = this.map(|object| lambdas::enter(cx, object)).transpose()?.flatten();
        cx.in_call(InlinedCall { callee: Some(*callee), this }, span, lower)
    })
}
