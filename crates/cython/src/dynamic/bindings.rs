//! What must happen when a name with a C type is assigned.

use hotloop_ir::Span;

use super::expressions::stored_into;
use super::scopes::Local;
use super::{Result, Translation, in_python, runtime};
use crate::model::convertible::is_convertible;
use crate::model::symbols::{ScopeId, Symbol};
use crate::model::types::Type;
use crate::unit::entries::Access;
use hotloop_syntax::ast::*;
use hotloop_syntax::visit::try_each;

/// Where a value waits on its way into a C global.
fn temporary(name: &str) -> String {
    format!("__hotloop_{name}__")
}

pub(super) fn convert(cx: &mut Translation, ty: &Type, value: Expr) -> Result<Expr> {
    let ty = match ty {
        Type::Object { class, .. } => &Type::object(*class),
        other => other,
    };
    Ok(accessor(cx, Access::Convert(ty), value.span)?.call([value]))
}

/// `value`, converted to the type of the local `name` if that has one.
pub(super) fn convert_for(cx: &mut Translation, name: &str, value: Expr) -> Result<Expr> {
    match cx.names.local(name).cloned() {
        Some(Local::Typed(ty)) => convert(cx, &ty, value),
        _ => Ok(value),
    }
}

/// The callable that stores into `target`, if that is a C global.
pub(super) fn setter_of(cx: &mut Translation, target: &Expr) -> Result<Option<Expr>> {
    match cx.names.symbol(target) {
        Some(Symbol::Variable(id)) => accessor(cx, Access::Set(id), target.span).map(Some),
        _ => Ok(None),
    }
}

/// Adds to `after` what must follow the binding of `name`. A C global is bound under another
/// name first, which is returned.
pub(super) fn bind(
    cx: &mut Translation,
    name: &str,
    span: Span,
    after: &mut Vec<Stmt>,
) -> Result<Option<String>> {
    if let Some(Local::Typed(_)) = cx.names.local(name) {
        let converted = convert_for(cx, name, Expr::name(name, span))?;
        after.push(Expr::name(name, span).assign(converted));
        return Ok(None);
    }
    bind_global(cx, &Expr::name(name, span), after)
}

fn bind_global(
    cx: &mut Translation,
    target: &Expr,
    after: &mut Vec<Stmt>,
) -> Result<Option<String>> {
    let (Some(setter), Some(path)) = (setter_of(cx, target)?, target.as_path()) else {
        return Ok(None);
    };
    let name = temporary(&path.join("_"));
    let held = Expr::name(&name, target.span);
    after.extend([setter.call([held.clone()]).into_statement(), held.delete()]);
    Ok(Some(name))
}

/// What follows `from module import *`, which may have brought values for the module's C globals.
pub(super) fn move_to_c_globals(cx: &mut Translation, span: Span) -> Result<Option<Stmt>> {
    let (declarations, mut setters) = (cx.names.declarations, Vec::new());
    for variable in &declarations.variables {
        let is_own = variable.scope == ScopeId::MAIN
            && variable.symbol.is_none()
            && variable.accessors.is_none();
        if is_own
            && is_convertible(declarations, &variable.ty)
            && let Some(setter) = setter_of(cx, &Expr::name(&variable.name, span))?
        {
            setters.push((Some(Expr::string(&variable.name, span)), setter));
        }
    }
    let call = |setters| runtime("assign_imported", span).call([Expr::new(setters, span)]);
    Ok((!setters.is_empty()).then(|| call(ExprKind::Dict(setters)).into_statement()))
}

/// Lowers the target of an assignment, and adds to `after` what must follow that.
pub(super) fn lower_target(
    cx: &mut Translation,
    target: &mut Expr,
    after: &mut Vec<Stmt>,
) -> Result {
    let renamed = match &target.kind {
        ExprKind::Name(name) => bind(cx, name, target.span, after)?,
        ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
            return try_each(
                |each| target.children_mut(each),
                |part| lower_target(cx, part, after),
            );
        }
        _ if matches!(cx.names.symbol(target), Some(Symbol::Variable(_))) => {
            bind_global(cx, target, after)?
        }
        _ => return stored_into(cx, target),
    };
    if let Some(name) = renamed {
        target.kind = ExprKind::Name(name);
    }
    Ok(())
}

/// The callable through which Python makes this access.
pub(super) fn accessor(cx: &mut Translation, access: Access, span: Span) -> Result<Expr> {
    let row = cx.entries.accessor(cx.unit, access, span).map_err(in_python)?;
    Ok(runtime("c", span).subscript(Expr::integer(row, span)))
}
