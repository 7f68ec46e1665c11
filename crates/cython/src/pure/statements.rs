//! What the `cython` module adds to statements: `compiled`, `nogil`, `gil` and `declare`.

use hotloop_ir::Span;
use hotloop_syntax::ast::*;

use super::names::{Names, Special};
use super::types::TypeReader;
use super::{Result, Scope, ScopeKind};

/// The value of `cython.compiled` or `not cython.compiled`.
pub(super) fn when_compiled(names: &Names, test: &Expr) -> Option<bool> {
    match &test.kind {
        ExprKind::UnaryOp { op: UnaryOp::Not, operand } => Some(!when_compiled(names, operand)?),
        _ => (names.in_cython(test)? == "compiled").then_some(true),
    }
}

/// A `with` statement, nested so that its first `cython.nogil` or `cython.gil` stands alone.
pub(super) fn split_at_gil(
    names: &Names,
    items: &mut Vec<WithItem>,
    body: &mut Vec<Stmt>,
    span: Span,
) -> Option<StmtKind> {
    let (at, acquire, condition) = items.iter().enumerate().find_map(|(at, item)| {
        let state = names.special(&item.context_expr)?;
        let is_state = matches!(&*state.name, "gil" | "nogil");
        is_state.then(|| (at, state.name == "gil", state.args.first().cloned()))
    })?;
    let within = |items: Vec<WithItem>, body| match items.is_empty() {
        true => body,
        false => vec![Stmt::new(StmtKind::With { items, body, is_async: false }, span)],
    };
    let body = within(items.split_off(at + 1), std::mem::take(body));
    items.pop();
    let state = Stmt::new(StmtKind::Gil { acquire, condition, body }, span);
    within(std::mem::take(items), vec![state]).pop().map(|outermost| outermost.kind)
}

/// Declares the `name` of `name = cython.declare(...)`, and returns its first value.
pub(super) fn declare_one(
    types: TypeReader,
    name: &str,
    call: &Special,
    scope: &mut Scope,
    out: &mut Vec<Stmt>,
) -> Result<Option<Expr>> {
    let ([written] | [written, _]) = call.args else { return call.misused("type, value") };
    let visibility = match call.keyword("visibility").map(Expr::as_str) {
        None | Some(Some("private")) => Visibility::Private,
        Some(Some("public")) => Visibility::Public,
        Some(Some("readonly")) => Visibility::Readonly,
        _ => return call.misused("type, visibility=\"public\" or \"readonly\""),
    };
    let variable = CVariable::new(name, types.c_type(written)?, call.span);
    declare(types.names, CVariable { visibility, ..variable }, scope, out);
    Ok(call.args.get(1).or(call.keyword("value")).cloned())
}

pub(super) fn declare(names: &Names, variable: CVariable, scope: &mut Scope, out: &mut Vec<Stmt>) {
    let declares = |statement: &Stmt| match &statement.kind {
        StmtKind::CVariables(all) => all.iter().any(|each| each.name == variable.name),
        _ => false,
    };
    let is_cimported = scope.kind == ScopeKind::Module && names.is_declared(&[&variable.name]);
    if is_cimported || scope.pxd.iter().any(declares) {
        return;
    }
    if scope.kind == ScopeKind::Function {
        scope.hoisted.push(variable);
    } else {
        let span = variable.span;
        out.push(Stmt::new(StmtKind::CVariables(vec![variable]), span));
    }
}
