//! `raise` and `assert`.

use hotloop_syntax::ast::{Expr, ExprKind};

use crate::infer::error::{Result, refuse};
use crate::infer::operations::containers::check_storable;
use crate::infer::operations::interpreter::for_python;
use crate::infer::walk::expressions::{condition, expression, lazy_items};
use crate::infer::walk::flow::Flow;
use crate::infer::walk::try_blocks::Clause;
use crate::typed::{Operand, Stmt};
use crate::{Raise, Static, Type};

pub fn exception_class(flow: &mut Flow, expr: &Expr) -> Result<Static> {
    let base = Static::Library("builtins.BaseException".into());
    match expression(flow, expr)?.ty {
        Type::Static(class @ Static::Exception(_)) => Ok(class),
        Type::Static(class @ Static::Library(_))
            if flow.cx.variants.host.is_subclass(&class, &base) =>
        {
            Ok(class)
        }
        other => refuse!(flow.cx, "expected an exception class, not {other}";
            "write it as in `raise ValueError(\"message\", value)`"
        ),
    }
}

pub fn raise_statement(
    flow: &mut Flow,
    clause: Option<Clause>,
    exception: Option<&Expr>,
) -> Result<()> {
    let caught = clause.and_then(|clause| clause.caught);
    let is_new = |it: &&Expr| caught.is_none() || flow.source.resolution.symbol(it) != caught;
    let Some(exception) = exception.filter(is_new) else {
        if clause.is_none() {
            refuse!(flow.cx, "a bare raise must be inside an except clause");
        } else if clause.is_some_and(|clause| clause.yields) {
            refuse!(
                flow.cx, "an except clause that yields cannot raise its exception again";
                "raise a new one"
            );
        }
        flow.cx.builder.push(Stmt::Reraise);
        flow.variables.path = None;
        return Ok(());
    };
    let (class, arguments) = match &exception.kind {
        ExprKind::Call { keywords, .. } if !keywords.is_empty() => {
            refuse!(flow.cx, "an exception takes only positional arguments in compiled code")
        }
        ExprKind::Call { func, args, .. } => (&**func, &args[..]),
        _ => (exception, &[][..]),
    };
    let class = exception_class(flow, class)?;
    raise(flow, class, arguments)
}

pub fn assert_statement(flow: &mut Flow, test: &Expr, message: Option<&Expr>) -> Result<()> {
    if !flow.cx.source().definition.has_asserts {
        return Ok(());
    }
    let holds = condition(flow, test)?;
    let class = Static::Library("builtins.AssertionError".into());
    let arguments = message.map_or(&[][..], std::slice::from_ref);
    flow.branch(holds, |_| Ok(()), |flow| flow.scoped(|flow| raise(flow, class, arguments)))
}

fn raise(flow: &mut Flow, class: Static, arguments: &[Expr]) -> Result<()> {
    let arguments = flow.operands(|flow| lazy_items(flow, arguments))?;
    let arguments = Operand::tuple(&for_python(flow.cx, arguments)?);
    check_storable(flow.cx, &arguments.ty)?;
    let (raise, span) = (Raise::new(class, arguments.ty.clone()), flow.cx.failure_span());
    flow.cx.builder.push(Stmt::Raise { raise, arguments, span });
    flow.variables.path = None;
    Ok(())
}
