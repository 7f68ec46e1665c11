//! Finds the outlined functions of what runs outside any function: class bodies, default values,
//! decorators, and the statements of the module that are not machine code.
//!
//! ```text
//! cdef unsigned MASK              cdef outlined(): return ~MASK
//! class K:                  =>    class K:
//!     keep = ~MASK, MASK              keep = outlined(), MASK
//! ```
//!
//! Such code runs once, so only what C computes differently from Python is worth compiling.

use std::sync::Arc;

use super::super::Result;
use super::Outliner;
use crate::directives::Target;
use crate::model::lookup::resolve_type;
use crate::model::symbols::{Construct, ScopeId, Symbol};
use crate::model::types::Type;
use hotloop_syntax::ast::*;
use hotloop_syntax::deeper;
use hotloop_syntax::visit::try_each;

/// Visits the statements of the module, or of a class outside any function.
pub(super) fn top_level(outliner: &mut Outliner, body: &mut [Stmt]) -> Result {
    for statement in body {
        let outer = outliner.around.directives;
        deeper(|| top_level_statement(outliner, statement))?;
        outliner.around.directives = outer;
    }
    Ok(())
}

fn top_level_statement(outliner: &mut Outliner, statement: &mut Stmt) -> Result {
    use StmtKind::*;
    let place = outliner.around.declarations.constructs.get(&statement.span);
    match &mut statement.kind {
        FunctionDef(function) if function.c.as_ref().is_some_and(|c| !c.overridable) => {}
        FunctionDef(function) => function_header(outliner, Arc::make_mut(function))?,
        _ if matches!(place, Some(Construct::Native(_))) => return Ok(()),
        Assign { targets, value } => {
            outliner.expression(value, false)?;
            targets.iter_mut().try_for_each(|target| subscripts(outliner, target))?;
        }
        AugAssign { target, value, .. } | AnnAssign { target, value: Some(value), .. } => {
            outliner.expression(value, false)?;
            subscripts(outliner, target)?;
        }
        If { test, .. } | While { test, .. } => outliner.expression(test, true)?,
        For { iter: value, .. } | Match { subject: value, .. } => {
            outliner.expression(value, false)?
        }
        With { items, .. } => {
            outliner.around.direct(items.iter().map(|item| &item.context_expr), Target::Block)?;
            items
                .iter_mut()
                .try_for_each(|item| value_or_directive(outliner, &mut item.context_expr))?;
        }
        ClassDef(_) | Expr(_) | Assert { .. } | Raise { .. } => {
            try_each(|each| statement.expressions_mut(each), |it| value_or_directive(outliner, it))?
        }
        _ => {}
    }
    outliner.definition(statement)?;
    try_each(|each| statement.blocks_mut(each), |block| top_level(outliner, block))
}

/// Visits an expression in a place where a directive may stand instead.
fn value_or_directive(outliner: &mut Outliner, expression: &mut Expr) -> Result {
    if outliner.around.names.is_directive(expression) {
        return Ok(());
    }
    outliner.expression(expression, false)
}

fn subscripts(outliner: &mut Outliner, target: &mut Expr) -> Result {
    match &mut target.kind {
        ExprKind::Subscript { value, slice } => {
            subscripts(outliner, value)?;
            outliner.expression(slice, false)
        }
        _ => Ok(()),
    }
}

/// Visits the decorators and the defaults. The function's directives hold for its defaults.
fn function_header(outliner: &mut Outliner, function: &mut FunctionDef) -> Result {
    function
        .decorator_list
        .iter_mut()
        .try_for_each(|decorator| value_or_directive(outliner, decorator))?;
    let outer = outliner.around.directives;
    outliner.around.direct(&function.decorator_list, Target::Function)?;
    for Parameter { default, c_type, .. } in &mut function.parameters {
        let Some(default) = default else { continue };
        // A C number goes into a C parameter by C's conversion, which wraps.
        if let Some(written) = c_type
            && let Ok(Type::Int(_) | Type::Float(_)) =
                resolve_type(outliner.around.declarations, ScopeId::MAIN.into(), written)
            && outliner.around.involves_c(default)
            && outliner.around.can_stand_alone(default)
            && (!outliner.around.stays_python(default)
                || matches!(outliner.around.names.symbol(default), Some(Symbol::Variable(_))))
        {
            let (span, target) = (default.span, Box::new(written.clone()));
            let operand = Box::new(default.take());
            *default = Expr::new(ExprKind::Cast { target, operand, checked: false }, span);
        }
        outliner.expression(default, false)?;
    }
    outliner.around.directives = outer;
    Ok(())
}
