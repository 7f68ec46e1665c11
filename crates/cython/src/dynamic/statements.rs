//! Statements: C declarations go, and assignments to names with C types gain conversions.

use std::sync::Arc;

use super::bindings::{bind, convert_for, lower_target, move_to_c_globals, setter_of};
use super::definitions::{lower_annotation, lower_class, lower_function, lower_property};
use super::expressions::{lower_expression, lower_iterable, stored_into};
use super::scopes::Local;
use super::{Result, Translation, runtime_call};
use crate::model::directives::check_lock;
use crate::model::symbols::Construct;
use crate::model::symbols::{ScopeId, Symbol};
use crate::unit::entries::enum_at;
use hotloop_syntax::ast::*;
use hotloop_syntax::deeper;
use hotloop_syntax::visit::try_each;

pub(super) fn lower_block(cx: &mut Translation, body: &mut Vec<Stmt>) -> Result {
    let first = body.first().map(|statement| statement.span);
    for statement in std::mem::take(body) {
        deeper(|| lower_statement(cx, statement, body))?;
    }
    body.extend(first.filter(|_| body.is_empty()).map(|span| Stmt::new(StmtKind::Pass, span)));
    Ok(())
}

fn lower_statement(cx: &mut Translation, mut statement: Stmt, out: &mut Vec<Stmt>) -> Result {
    let span = statement.span;
    if cx.names.scopes.is_empty()
        && !matches!(statement.kind, StmtKind::FunctionDef(_))
        && let Some(row) = cx.entries.native_at(cx.unit, span)?
    {
        out.push(runtime_call("run", row, span).into_statement());
        return Ok(());
    }
    let mut after = Vec::new();
    match &mut statement.kind {
        StmtKind::FunctionDef(function) => {
            if !lower_function(cx, Arc::make_mut(function))? {
                return Ok(());
            }
        }
        StmtKind::ClassDef(class) if class.body.is_empty() => return Ok(()),
        StmtKind::ClassDef(class) => {
            let declarations = cx.names.declarations;
            if matches!(declarations.constructs.get(&class.span), Some(Construct::Class(id)) if declarations[*id].directives.internal)
            {
                after.push(Expr::name(&class.name, span).delete());
            }
            lower_class(cx, Arc::make_mut(class))?
        }
        StmtKind::Property { name, body } => return lower_property(cx, name, body, span, out),
        StmtKind::CVariables(variables) => {
            for CVariable { name, value, span, .. } in std::mem::take(variables) {
                if let Some(value) = value {
                    lower_statement(cx, Expr::name(name, span).assign(value), out)?;
                }
            }
            return Ok(());
        }
        StmtKind::CEnum(written) => {
            for item in written.items.iter().filter(|_| written.is_public) {
                let name = Expr::name(&item.name, item.span);
                if let Some(Symbol::Constant(value, _)) = cx.names.symbol(&name) {
                    out.push(name.assign(value.written(item.span)));
                }
            }
            let row = enum_at(cx.unit, span);
            out.extend(row.map(|row| runtime_call("enumeration", row, span).into_statement()));
            return Ok(());
        }
        StmtKind::CTypedef { .. }
        | StmtKind::CFused { .. }
        | StmtKind::CStruct(_)
        | StmtKind::CppClass(_) => {
            return Ok(());
        }
        StmtKind::CImport(_) | StmtKind::CImportFrom { .. } => return Ok(()),
        StmtKind::CompileTimeDef { .. } => return Ok(()),
        StmtKind::CExtern { body, .. } => {
            let is_visible =
                |it: &Stmt| matches!(it.kind, StmtKind::FunctionDef(_) | StmtKind::CEnum(_));
            return body
                .drain(..)
                .filter(is_visible)
                .try_for_each(|it| lower_statement(cx, it, out));
        }
        StmtKind::Gil { body, .. } => return lower_inline(cx, body, out),
        StmtKind::With { items, body, .. } => {
            for item in items.iter() {
                check_lock(cx.names.declarations, ScopeId::MAIN, &item.context_expr)?;
            }
            items.retain(|item| !cx.names.is_directive(&item.context_expr));
            if items.is_empty() {
                return lower_inline(cx, body, out);
            }
            let mut first = Vec::new();
            for WithItem { context_expr, optional_vars } in items {
                lower_expression(cx, context_expr)?;
                optional_vars
                    .iter_mut()
                    .try_for_each(|target| lower_target(cx, target, &mut first))?;
            }
            lower_block(cx, body)?;
            body.splice(..0, first);
        }
        StmtKind::For { target, iter, body, orelse, .. } => {
            let mut first = Vec::new();
            cx.names.infer(target, iter);
            lower_iterable(cx, iter)?;
            lower_target(cx, target, &mut first)?;
            lower_block(cx, body)?;
            lower_block(cx, orelse)?;
            body.splice(..0, first);
        }
        StmtKind::ForFrom(header) => {
            let iter = header.as_range();
            let ForFrom { target, body, orelse, .. } = (**header).clone();
            let kind = StmtKind::For { target, iter, body, orelse, is_async: false };
            return lower_statement(cx, Stmt::new(kind, span), out);
        }
        StmtKind::Assign { targets, value } => {
            targets.iter().for_each(|target| cx.names.infer(target, value));
            lower_expression(cx, value)?;
            if let [Expr { kind: ExprKind::Name(name), .. }] = &targets[..]
                && let Some(Local::Typed(_)) = cx.names.local(name)
            {
                *value = convert_for(cx, name, value.take())?;
            } else {
                targets.iter_mut().try_for_each(|target| lower_target(cx, target, &mut after))?;
            }
        }
        StmtKind::AugAssign { target, value, .. } => {
            lower_expression(cx, value)?;
            let is_c_global = setter_of(cx, target)?.is_some();
            let current = is_c_global.then(|| target.clone());
            lower_target(cx, target, &mut after)?;
            if let Some(mut current) = current {
                lower_expression(cx, &mut current)?;
                out.push(target.clone().assign(current));
            }
        }
        StmtKind::AnnAssign { target, annotation, value, .. } => {
            lower_annotation(cx.unit.sources, annotation);
            if let Some(value) = value {
                lower_expression(cx, value)?;
                lower_target(cx, target, &mut after)?;
            }
        }
        StmtKind::Match { .. } => {
            try_each(|each| statement.expressions_mut(each), |it| lower_expression(cx, it))?;
            try_each(|each| statement.blocks_mut(each), |it| lower_block(cx, it))?;
            if let StmtKind::Match { cases, .. } = &mut statement.kind {
                name_classes(cases, out, &mut after);
            }
        }
        StmtKind::Assert { .. } => {
            try_each(|each| statement.expressions_mut(each), |it| lower_expression(cx, it))?;
            let (test, body) = (cx.debug(span), vec![statement]);
            statement = Stmt::new(StmtKind::If { test, body, orelse: Vec::new() }, span);
        }
        StmtKind::Delete(targets) => {
            targets.iter_mut().try_for_each(|target| stored_into(cx, target))?;
        }
        // All is the present by now but for annotations, which are strings already.
        StmtKind::ImportFrom { module: Some(module), .. } if module == "__future__" => {
            return Ok(());
        }
        StmtKind::ImportFrom { names, .. } if names.iter().any(|alias| alias.name == "*") => {
            after.extend(move_to_c_globals(cx, span)?);
        }
        StmtKind::Import(aliases) | StmtKind::ImportFrom { names: aliases, .. } => {
            for alias in
                aliases.iter_mut().filter(|it| it.asname.is_some() || !it.name.contains('.'))
            {
                let renamed = bind(cx, alias.bound_name(), alias.span, &mut after)?;
                alias.asname = renamed.or(alias.asname.take());
            }
        }
        _ => {
            try_each(|each| statement.expressions_mut(each), |it| lower_expression(cx, it))?;
            try_each(|each| statement.blocks_mut(each), |it| lower_block(cx, it))?;
        }
    }
    // A definition keeps its name, so a C global of that name takes it from there.
    let defined = match &statement.kind {
        StmtKind::FunctionDef(function) => Some(&function.name),
        StmtKind::ClassDef(class) => Some(&class.name),
        _ => None,
    };
    if let Some(name) = defined.map(|name| Expr::name(name, span))
        && let Some(setter) = setter_of(cx, &name)?
    {
        after.extend([setter.call([name.clone()]).into_statement(), name.delete()]);
    }
    out.push(statement);
    out.append(&mut after);
    Ok(())
}

/// A class pattern takes only a dotted name, so each class that has become more gets a variable.
fn name_classes(cases: &mut [MatchCase], before: &mut Vec<Stmt>, after: &mut Vec<Stmt>) {
    let mut pending: Vec<_> = cases.iter_mut().map(|case| &mut case.pattern).collect();
    while let Some(Pattern { kind, span }) = pending.pop() {
        match kind {
            PatternKind::Class { cls, patterns, keywords } => {
                if cls.as_path().is_none() {
                    let name = Expr::name(format!(".class{}", span.start), *span);
                    before.push(name.clone().assign(std::mem::replace(cls, name.clone())));
                    after.push(name.delete());
                }
                pending.extend(patterns.iter_mut().chain(keywords.iter_mut().map(|it| &mut it.1)));
            }
            PatternKind::Sequence(all)
            | PatternKind::Or(all)
            | PatternKind::Mapping { patterns: all, .. } => pending.extend(all),
            PatternKind::As { pattern, .. } => pending.extend(pattern.as_deref_mut()),
            PatternKind::Value(_) | PatternKind::Singleton(_) | PatternKind::Star(_) => {}
        }
    }
}

pub(super) fn lower_inline(
    cx: &mut Translation,
    body: &mut Vec<Stmt>,
    out: &mut Vec<Stmt>,
) -> Result {
    lower_block(cx, body)?;
    out.append(body);
    Ok(())
}
