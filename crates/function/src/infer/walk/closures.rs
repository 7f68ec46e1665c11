//! Inner functions, and the variables that they capture.
//!
//! A closure copies the variables that it uses each time that its name is read, which costs nothing
//! and lets them change their types. That is right unless the closure is stored, and is used after
//! an original has been assigned again. A pass that finds such a use [shares](share) the variable:
//! from the next pass on it lies in a cell on the heap, and has one type throughout. So does a
//! variable that an inner function declares `nonlocal`.

use std::sync::Arc;

use hotloop_syntax::ast::{Expr, ExprKind, NodeId};

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::calls::call;
use crate::infer::walk::cells::check_unshared;
use crate::infer::walk::expressions::expression;
use crate::infer::walk::flow::Flow;
use crate::infer::walk::states::{State, States};
use crate::resolve::Symbol;
use crate::typed::{Operand, Origin};
use crate::types::Closure;
use crate::{Internal, Type};

/// This function's own variables of which closures and generators in a value have copies.
pub fn copied_variables(cx: &Context, ty: &Type) -> Vec<Symbol> {
    let (closure, members) = match ty {
        Type::Internal(Internal::Closure(closure), members) => (Some(closure), &members[..]),
        Type::Internal(Internal::Unstarted(id), arguments) | Type::Generator(id, arguments) => {
            (cx.variants.generators.get(*id).1.closure.as_ref(), &arguments[..])
        }
        _ => (None, ty.inner()),
    };
    let Source { resolution, scope, .. } = &**cx.source();
    let captured = closure.filter(|it| resolution.function(it.function).is_some());
    let is_copy = |(symbol, ty): &(&Symbol, &Type)| {
        resolution.variable(**symbol).function == scope.id
            && !matches!(ty, Type::Internal(Internal::Nonlocal(_), _))
    };
    let own = captured.iter().flat_map(|it| it.captured.iter().rev().zip(members.iter().rev()));
    let inner = members.iter().flat_map(|member| copied_variables(cx, member));
    own.filter(is_copy).map(|(symbol, _)| *symbol).chain(inner).collect()
}

/// Marks the variables whose closures would miss an assignment to `assigned`.
pub fn invalidate_closures(cx: &mut Context, states: &mut States, assigned: Symbol) {
    if !cx.source().resolution.variable(assigned).is_captured || states.binding(assigned).is_none()
    {
        return;
    }
    for (symbol, binding) in states.bindings() {
        let Operand { ty, origin, .. } = &binding.value;
        if !copied_variables(cx, ty).contains(&assigned) {
            continue;
        } else if *origin == Origin::Shared
            || matches!(ty, Type::Internal(Internal::Nonlocal(_), _))
        {
            // Other functions can reach this closure, so it may be used with no read here.
            share(cx, assigned);
        } else {
            states.set(symbol, State::Stale(assigned));
        }
    }
}

/// Puts a variable in a cell from the next pass on. Gives the error for what this pass cannot type.
pub fn share(cx: &mut Context, symbol: Symbol) -> Error {
    let span = cx.location.span;
    cx.solution().share(symbol, span);
    Error::Consequent
}

/// An inner function under its decorators. Only `stencil` has a meaning there.
pub fn decorated(flow: &mut Flow, closure: Operand, decorators: &[Expr]) -> Result<Operand> {
    let Some((decorator, others)) = decorators.split_first() else { return Ok(closure) };
    let called = if let ExprKind::Call { func, .. } = &decorator.kind { func } else { decorator };
    if !others.is_empty() || expression(flow, called)?.ty != Operand::library("hotloop.stencil").ty
    {
        refuse!(flow.cx, "an inner function cannot be decorated"; "it is compiled as it is");
    }
    let (decorator, kernel) =
        (expression(flow, decorator)?, close(flow, closure, &mut Vec::new())?);
    call(flow.cx, decorator, [kernel].into())
}

/// An inner function with its defaults. It captures nothing until it is read.
pub fn open_closure(flow: &mut Flow, function: NodeId) -> Result<Operand> {
    let scope = flow.source.resolution.function(function).ok_or(Error::Consequent)?;
    let globals = flow.cx.globals();
    flow.cx.variants.loader.define_inner(flow.source, globals, scope.clone());
    let defaults = scope.tree.parameters.iter().filter_map(|parameter| parameter.default.as_ref());
    let defaults = defaults.map(|default| expression(flow, default)).collect::<Result<Vec<_>>>()?;
    Ok(Operand::internal(
        Internal::Closure(Closure { function, captured: Arc::default(), is_recursive: false }),
        &defaults,
    ))
}

/// Adds to one of this function's own closures the variables that it reads. `closing` are the
/// closures that capture this one.
pub fn close(flow: &mut Flow, value: Operand, closing: &mut Vec<NodeId>) -> Result<Operand> {
    let resolution = &flow.source.resolution;
    let scope = match &value.ty {
        Type::Internal(Internal::Closure(it), _) if it.captured.is_empty() && !it.is_recursive => {
            resolution.function(it.function)
        }
        _ => None,
    };
    let Some(scope) = scope.filter(|scope| scope.parent == Some(flow.source.scope.id)) else {
        return Ok(value);
    };
    if closing.contains(&scope.id) {
        refuse!(
            flow.cx, "the inner function {} cannot be recursive in this way", scope.tree.name;
            "let it call itself directly and have no defaults, or move it to the top level"
        );
    }
    closing.push(scope.id);
    let (mut members, mut captured, mut is_recursive) = (value.members(), Vec::new(), false);
    for &symbol in &scope.captures {
        if flow.variables.state(symbol).is_none() {
            // It can get a value only later, so a copy would never have one.
            if resolution.variable(symbol).function == flow.source.scope.id {
                return Err(share(flow.cx, symbol));
            }
            continue;
        }
        let (variable, copy) = (resolution.variable(symbol), flow.variables.read(flow.cx, symbol)?);
        if variable.cell.is_some() {
            check_unshared(flow.cx, &variable.name, &copy)?;
        }
        if scope.symbol == Some(symbol) && copy.ty == value.ty && value.ty.members().is_empty() {
            is_recursive = true;
        } else {
            members.push(close(flow, copy, closing)?);
            captured.push(symbol);
        }
    }
    closing.pop();
    Ok(Operand::internal(
        Internal::Closure(Closure { function: scope.id, captured: captured.into(), is_recursive }),
        &members,
    ))
}
