//! Reading and assigning a name, which may be a global, a variable or a variable in a cell.

use hotloop_syntax::ast::Expr;

use crate::infer::error::{Result, refuse};
use crate::infer::operations::convert::convert;
use crate::infer::walk::cells::{assign_nonlocal, read_nonlocal};
use crate::infer::walk::closures::{close, invalidate_closures};
use crate::infer::walk::flow::Flow;
use crate::resolve::Symbol;
use crate::typed::Operand;
use crate::{Internal, Type};

pub fn read_name(flow: &mut Flow, expr: &Expr, name: &str) -> Result<Operand> {
    let Some(symbol) = flow.source.resolution.symbol(expr) else {
        let globals = flow.cx.globals();
        return match flow.cx.ask(|host| host.global(globals, name))? {
            Some(constant) => Ok(Operand::from(&constant)),
            None => refuse!(flow.cx, "the name '{name}' is not defined"),
        };
    };
    read_variable(flow, symbol)
}

pub fn read_variable(flow: &mut Flow, symbol: Symbol) -> Result<Operand> {
    let (variable, mut value) =
        (flow.source.resolution.variable(symbol), flow.variables.read(flow.cx, symbol)?);
    if flow.variables.cell(symbol).is_some() {
        value = read_nonlocal(flow.cx, &variable.name, &value)?;
    } else if let Type::Internal(Internal::Relative, _) = value.ty {
        value = value.members().swap_remove(0);
    } else if variable.is_walrus_target {
        flow.cx.keep(&value);
    }
    close(flow, value, &mut Vec::new())
}

/// With `may_move`, the variable may take a temporary's reference for its own.
pub fn assign_name(
    flow: &mut Flow,
    symbol: Symbol,
    mut value: Operand,
    may_move: bool,
) -> Result<()> {
    let variable = flow.source.resolution.variable(symbol);
    if let Some((_, ty)) =
        flow.source.definition.options.locals.iter().find(|given| *given.0 == *variable.name)
    {
        value = convert(flow.cx, value, ty)?;
    }
    if let Some(site) = flow.variables.cell(symbol) {
        let value = close(flow, value, &mut Vec::new())?;
        let cell = flow.variables.read(flow.cx, symbol)?;
        return assign_nonlocal(flow.cx, &variable.name, site.node, &cell, value);
    }
    // Where paths meet it may become one of several, which its name's readers cannot close.
    if let Type::Internal(Internal::Closure(closure), _) = &value.ty
        && (!variable.has_one_binding && flow.cx.builder.depth() > 0)
        && let Some(scope) = flow.source.resolution.function(closure.function)
        && !scope.captures.contains(&symbol)
    {
        value = close(flow, value, &mut Vec::new())?;
    }
    flow.variables.path.iter_mut().for_each(|path| invalidate_closures(flow.cx, path, symbol));
    let is_final = variable.has_one_binding && !flow.variables.is_in_loop && !flow.cx.is_parallel;
    flow.variables.bind(flow.cx, symbol, value, is_final, may_move)
}
