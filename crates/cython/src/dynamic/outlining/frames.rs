//! The frame of a function: where it keeps the variables that no object can stand for.

use std::collections::HashSet;

use hotloop_syntax::ast::{Expr, ExprKind, FunctionDef, Stmt};
use hotloop_syntax::build::start_of;
use hotloop_syntax::visit::walk_expressions;

use super::analysis::Surroundings;
use crate::dynamic::Result;
use crate::dynamic::scopes::{Local, Scope, variables};
use crate::model::types::Type;

/// Moves variables into the frame. Returns the statement that makes it, if there is one, and
/// the parameters to be copied there.
pub(super) fn lay_out_frame(
    around: &Surroundings,
    function: &FunctionDef,
    scope: &mut Scope,
) -> Result<(Vec<Stmt>, Vec<Expr>)> {
    let mut addressed = HashSet::new();
    walk_expressions(&function.body, &mut |expression| {
        if let ExprKind::AddressOf(operand) = &expression.kind {
            addressed.extend(operand.as_name());
        }
    });
    let declared = variables(&function.body).into_iter().map(|it| (&it.name, &it.c_type));
    let parameters =
        function.parameters.iter().filter_map(|it| Some((&it.name, it.c_type.as_ref()?)));
    let framed =
        parameters.chain(declared).filter_map(|(name, written)| match scope.names.get(name)? {
            Local::Typed(Type::Object { .. } | Type::View(_)) => None,
            Local::Typed(ty @ (Type::Pointer { .. } | Type::Struct(_) | Type::Array(..))) => {
                Some((name.clone(), written.clone(), ty.clone()))
            }
            Local::Typed(ty) => {
                addressed.contains(&**name).then(|| (name.clone(), written.clone(), ty.clone()))
            }
            _ => None,
        });
    let framed: Vec<_> = framed.collect();
    if framed.is_empty() {
        return Ok(Default::default());
    }
    let (offsets, size) = around.declarations.lay_out(framed.iter().map(|(.., ty)| ty), 0);
    let frame = format!("__hotloop_frame{}__", around.names.scopes.len());
    let mut arrivals = Vec::new();
    for ((name, written, _), offset) in framed.into_iter().zip(offsets) {
        if let Some(parameter) = function.parameters.iter().find(|it| it.name == name) {
            arrivals.push(Expr::name(&name, parameter.span));
        }
        scope.names.insert(name, Local::framed(frame.clone(), offset, written));
    }
    let span = start_of(function.span);
    let memory = Expr::name("bytearray", span).call([Expr::integer(size, span)]);
    Ok((vec![Expr::name(frame, span).assign(memory)], arrivals))
}

/// Replaces the names of such variables by their places.
pub(super) fn use_frames(around: &Surroundings, body: &mut [Stmt]) {
    for statement in body {
        statement.expressions_mut(|expression| use_frame(around, expression));
        statement.blocks_mut(|block| use_frames(around, block));
    }
}

fn use_frame(around: &Surroundings, expression: &mut Expr) {
    match expression.as_name().and_then(|name| around.names.local(name)) {
        Some(Local::Framed { place, .. }) => expression.kind = place.kind.clone(),
        _ => expression.children_mut(|child| use_frame(around, child)),
    }
}
