//! The directives that change how a function is called: `auto_cpdef`, `always_allow_keywords`,
//! `binding` and `iterable_coroutine`.

use super::names::Names;
use super::{Scope, ScopeKind};
use crate::directives::Directives;
use crate::dynamic::runtime;
use crate::model::query::{any_expression, any_statement};
use crate::model::special::is_special;
use hotloop_syntax::ast::*;
use hotloop_syntax::build::start_of;

fn is_positional(parameter: &Parameter) -> bool {
    matches!(parameter.kind, ParameterKind::PositionalOnly | ParameterKind::PositionalOrKeyword)
}

/// Whether anything in the function may outlive its call, or its call takes more than C's can.
fn needs_python(function: &FunctionDef) -> bool {
    use ExprKind::{GeneratorExp, Lambda};
    use StmtKind::{ClassDef, FunctionDef};
    function.suspends()
        || !function.parameters.iter().all(is_positional)
        || any_statement(&function.body, |it| matches!(it.kind, FunctionDef(_) | ClassDef(_)))
        || any_expression(&function.body, |it| matches!(it.kind, Lambda(_) | GeneratorExp { .. }))
}

/// Makes a `cpdef` function of a `def`, if `auto_cpdef` is on and nothing stands against it.
pub(super) fn promote(
    names: &Names,
    directives: &Directives,
    function: &mut FunctionDef,
    outer: &Scope,
) {
    if directives.auto_cpdef
        && (outer.kind == ScopeKind::Module && !outer.is_nested)
        && function.c.is_none()
        && function.decorator_list.iter().all(|it| names.special(it).is_some())
        && names.is_bound_once(&function.name)
        && !needs_python(function)
    {
        function.c = Some(CFunction { overridable: true, ..CFunction::default() });
    }
}

pub(super) fn adjust_calls(directives: &Directives, function: &mut FunctionDef, outer: &Scope) {
    if function.c.as_ref().is_some_and(|c| !c.overridable) {
        return;
    }
    let is_member = outer.kind == ScopeKind::ExtensionClass;
    let is_static = function.has_decorator("staticmethod");
    let is_exempt = is_member && (is_static || is_special(&function.name));
    // The one argument of a simple function is passed to C on its own, without a keyword.
    if !directives.always_allow_keywords
        && !is_exempt
        && function.parameters.len() == 1 + usize::from(is_member)
        && function.parameters.iter().all(|it| it.default.is_none() && is_positional(it))
    {
        function.parameters.iter_mut().for_each(|it| it.kind = ParameterKind::PositionalOnly);
    }
    // A keyword with the receiver's name is just another keyword. See also `specialise`.
    if is_member
        && !is_static
        && function.suspends()
        && let [receiver, .., last] = &mut function.parameters[..]
        && (receiver.kind, last.kind)
            == (ParameterKind::PositionalOrKeyword, ParameterKind::VarKeyword)
    {
        receiver.kind = ParameterKind::PositionalOnly;
    }
    let span = start_of(function.span);
    let binds = directives.binding || outer.kind == ScopeKind::Class || (is_member && !is_static);
    if !binds {
        function.decorator_list.push(runtime("unbound", span));
    }
    if directives.iterable_coroutine && function.is_async && !function.yields() {
        function.decorator_list.push(runtime("iterable", span));
    }
}
