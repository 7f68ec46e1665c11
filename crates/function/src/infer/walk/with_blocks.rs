//! `with` statements. Only a few context managers can be compiled, and [`super::objmode`] has the main one.

use hotloop_syntax::ast;
use hotloop_syntax::ast::{ExprKind, Keyword, WithItem};

use crate::infer::error::{Result, refuse};
use crate::infer::walk::expressions::expression;
use crate::infer::walk::flow::Flow;
use crate::infer::walk::objmode::objmode_block;
use crate::infer::walk::statements::{Enclosing, statements};
use crate::{Static, Type};

pub fn with_statement(
    flow: &mut Flow,
    within: Enclosing,
    statement: &ast::Stmt,
    items: &[WithItem],
    body: &[ast::Stmt],
) -> Result<()> {
    let [WithItem { context_expr: context, optional_vars }, rest @ ..] = items else {
        statements(flow, within, body);
        return Ok(());
    };
    let (manager, arguments, keywords) = match &context.kind {
        ExprKind::Call { func, args, keywords } => (&**func, &args[..], &keywords[..]),
        _ => (context, &[][..], &[][..]),
    };
    flow.cx.location.span = context.span;
    let manager = expression(flow, manager)?;
    let name = if let Type::Static(Static::Library(name)) = &manager.ty { name } else { "" };
    match (name, arguments) {
        ("hotloop.objmode", _) if !rest.is_empty() => {
            refuse!(flow.cx, "objmode must come last"; "write another with statement inside it")
        }
        ("hotloop.objmode" | "numpy.errstate", _) if optional_vars.is_some() => {
            refuse!(flow.cx, "this context manager gives no value"; "leave out `as`")
        }
        ("hotloop.objmode", []) => return objmode_block(flow, statement, keywords, body),
        ("hotloop.objmode", _) => refuse!(flow.cx, "objmode takes only keyword arguments"),
        ("numpy.errstate", []) => require_no_traps(flow, keywords)?,
        // The scheduler sizes its tasks by measuring them.
        ("hotloop.parallel_chunksize", [size]) => _ = expression(flow, size)?,
        _ => refuse!(flow.cx, "compiled code cannot use this context manager";
            "put it around the call, or inside a `with objmode():` block"
        ),
    }
    with_statement(flow, within, statement, rest, body)
}

/// Compiled code never looks at the floating-point flags, so it can only ignore them.
fn require_no_traps(flow: &mut Flow, settings: &[Keyword]) -> Result<()> {
    for setting in settings {
        let action = expression(flow, &setting.value)?.constant_text();
        if !matches!(action.as_deref(), Some("ignore" | "warn")) {
            refuse!(flow.cx, "errstate in compiled code takes only \"ignore\" and \"warn\"";
                "test the results with np.isfinite"
            );
        }
    }
    Ok(())
}
