//! The types that a definition gives its parameters and its result.

use hotloop_syntax::ast::{self, CType, Constant, ExprKind, FunctionDef, ParameterKind};
use hotloop_syntax::scoping::{Mentions, bindings};

use super::Result;
use super::functions::Home;
use super::variables::check_complete;
use crate::directives::Directives;
use crate::model::builtins::Builtin;
use crate::model::lookup::{generic_type, parameter_type};
use crate::model::symbols::{Declarations, ScopeId};
use crate::model::types::{ObjectClass, Type};

/// The type that `@cython.locals` gives a parameter of a prototype.
pub(super) fn type_among_locals(
    declarations: &Declarations,
    scope: ScopeId,
    definition: &FunctionDef,
    parameter: &ast::Parameter,
) -> Option<CType> {
    definition.decorator_list.iter().filter(|_| parameter.c_type.is_none()).find_map(|decorator| {
        let ExprKind::Call { keywords, .. } = &decorator.kind else { return None };
        declarations.special(scope, decorator).filter(|name| &**name == "locals")?;
        CType::from_expression(
            &keywords.iter().find(|it| it.arg.as_ref() == Some(&parameter.name))?.value,
        )
    })
}

/// A parameter's type, and whether Python may pass `None`.
pub(super) fn parameter(
    declarations: &Declarations,
    home: Home,
    written: &ast::Parameter,
    prototype: bool,
) -> Result<(Type, bool)> {
    let (ty, accepts_none) =
        written_parameter(declarations, home.scope, &home.directives, written, prototype)?;
    if !prototype {
        check_complete(declarations, &ty, written.span)?;
    }
    Ok((ty, accepts_none))
}

fn written_parameter(
    declarations: &Declarations,
    scope: ScopeId,
    directives: &Directives,
    written: &ast::Parameter,
    prototype: bool,
) -> Result<(Type, bool)> {
    let default = written.default.as_ref().map(|default| &default.kind);
    let defaults_to_none = matches!(default, Some(ExprKind::Constant(Constant::None)));
    let (ty, accepts_none) = match written.kind {
        ParameterKind::VarPositional => (Type::TUPLE, false),
        ParameterKind::VarKeyword => (Type::DICT, false),
        _ => {
            let ty = match parameter_type(declarations, scope.into(), written, prototype)? {
                // No C value is `None`, so `Optional` makes it the object that it converts to.
                ty if written.accepts_none != Some(true) => ty,
                Type::Tuple(_) => Type::TUPLE,
                Type::Int(integer) if integer.is_truth() => Type::builtin(Builtin::Bool),
                ty => ty,
            };
            let allowed =
                directives.allow_none_for_extension_args || defaults_to_none || ty == Type::OBJECT;
            (ty, allowed)
        }
    };
    Ok((ty, written.accepts_none.unwrap_or(accepts_none)))
}

/// The type of a parameter of an inner function, and whether Python may pass `None`.
pub(crate) fn def_parameter(
    declarations: &Declarations,
    scope: ScopeId,
    directives: &Directives,
    definition: &FunctionDef,
    written: &ast::Parameter,
) -> Result<(Type, bool)> {
    match written.kind {
        ParameterKind::VarPositional | ParameterKind::VarKeyword
            if is_assigned(&written.name, definition) =>
        {
            Ok((Type::OBJECT, true))
        }
        _ => written_parameter(declarations, scope, directives, written, false).map(
            |(ty, accepts_none)| (if ty.needs_cpp() { Type::OBJECT } else { ty }, accepts_none),
        ),
    }
}

/// The Python type that the annotation of a `def` makes its results have.
pub(crate) fn checked_result(
    declarations: &Declarations,
    definition: &FunctionDef,
) -> Option<Type> {
    match generic_type(declarations, ScopeId::MAIN.into(), definition.result_type.as_ref()?) {
        Ok(Type::Object { class, .. }) if class != ObjectClass::Any && !definition.yields() => {
            Some(Type::object(class))
        }
        _ => None,
    }
}

pub(super) fn is_assigned(name: &str, definition: &FunctionDef) -> bool {
    bindings(&definition.body).iter().any(|binding| binding.name == name)
        || Mentions::of(&definition.body).assigned.contains(name)
}
