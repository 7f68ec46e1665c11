//! What the parameters of a definition need outside its body: defaults, and the conversion of a
//! generator's arguments.

use hotloop_ir::Span;

use super::bindings::convert;
use super::expressions::{literal, lower_expression};
use super::scopes::{Local, Names};
use super::{Result, Translation, runtime};
use crate::model::constants::evaluate_constant;
use crate::model::lookup::resolve_type;
use crate::model::query::any_part;
use crate::model::symbols::{Construct, Declarations, ScopeId, Value, mangle};
use crate::model::types::{Integer, Type};
use hotloop_syntax::ast::*;
use hotloop_syntax::build::start_of;

/// Lowers the default of a parameter of the function at `definition`. One for a C number is
/// converted there and then, as C would.
pub(super) fn lower_default(
    cx: &mut Translation,
    parameter: &mut Parameter,
    definition: Span,
) -> Result {
    let ty = parameter_type(cx.names.declarations, parameter, definition);
    let Some(default) = &mut parameter.default else { return Ok(()) };
    let (span, constant) = (default.span, constant_value(&cx.names, default));
    match (ty, constant) {
        (Some(ty), Some(Value::Null)) if ty.is_string() => *default = runtime("null", span),
        (Some(Type::BINT), Some(value)) => *default = literal(&Value::Bool(value.is_true()), span)?,
        (Some(ty @ (Type::Int(_) | Type::Float(_))), Some(value))
            if ty != Type::Int(Integer::Ucs4)
                && let Some(value) = value.as_code().converted(&ty) =>
        {
            *default = literal(&value, span)?;
        }
        (Some(ty @ (Type::Int(_) | Type::Float(_) | Type::Complex(_))), None) => {
            lower_expression(cx, default)?;
            *default = convert(cx, &ty, default.take())?;
        }
        _ => lower_expression(cx, default)?,
    }
    Ok(())
}

/// The type that a parameter has in every specialisation.
fn parameter_type(
    declarations: &Declarations,
    parameter: &Parameter,
    definition: Span,
) -> Option<Type> {
    let Some(Construct::Native(ids)) = declarations.constructs.get(&definition) else {
        return resolve_type(declarations, ScopeId::MAIN.into(), parameter.c_type.as_ref()?).ok();
    };
    let mut functions = ids.iter().map(|id| &declarations[*id]);
    let first = functions.next()?;
    let at = first.parameters.iter().position(|it| it.name == parameter.name)?;
    let ty = &first.signature.parameters[at];
    functions.all(|other| other.signature.parameters[at] == *ty).then(|| ty.clone())
}

/// The value of a constant expression, in which no name is a local.
fn constant_value(names: &Names, value: &Expr) -> Option<Value> {
    let has_local = any_part(value, |it| it.as_name().is_some_and(|it| names.local(it).is_some()));
    evaluate_constant(names.declarations, ScopeId::MAIN.into(), value).ok().filter(|_| !has_local)
}

/// Makes the call of a generator or coroutine function convert its arguments, since the body
/// starts only at the first step. The function's scope is the current one.
pub(super) fn convert_at_call(cx: &mut Translation, function: &mut FunctionDef) {
    use ParameterKind::{KeywordOnly, PositionalOnly};
    let span = start_of(function.span);
    let class = cx.names.scopes.iter().rev().find_map(|scope| scope.class.clone());
    let mut rows = Vec::new();
    for (parameter, position) in function.parameters.iter().zip(0..) {
        let ty = match cx.names.local(&parameter.name) {
            Some(Local::Typed(ty)) if parameter.c_type.is_some() => ty.clone(),
            _ if parameter.accepts_none == Some(false) => Type::OBJECT,
            _ => continue,
        };
        let Some(shape) = cx.unit.types.shape_row(cx.unit.declarations, &ty) else { continue };
        let row = [
            Value::Str(mangle(class.as_deref().unwrap_or_default(), &parameter.name)),
            if parameter.kind == KeywordOnly { Value::None } else { Value::Int(position) },
            Value::Bool(parameter.kind != PositionalOnly),
            Value::Int(shape.into()),
            Value::Bool(parameter.accepts_none != Some(false)),
        ];
        rows.push(Value::Tuple(row.into()));
    }
    if !rows.is_empty()
        && let Ok(rows) = literal(&Value::Tuple(rows), span)
    {
        function.decorator_list.push(runtime("converting", span).call([rows]));
    }
}
