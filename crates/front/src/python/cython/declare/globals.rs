//! The names that a module's Python code binds among its globals.

use std::collections::HashSet;

use crate::python::syntax::ast::{Expr, ExprKind, Stmt, StmtKind};
use crate::python::syntax::visit::{walk_expressions, walk_statements};

pub(super) fn bound_names(module: &[Stmt]) -> HashSet<String> {
    let mut names = HashSet::new();
    walk_statements(module, &mut |statement| match &statement.kind {
        StmtKind::Assign { targets, .. } => {
            targets.iter().for_each(|it| add_target(it, &mut names))
        }
        StmtKind::AugAssign { target, .. }
        | StmtKind::AnnAssign { target, .. }
        | StmtKind::For { target, .. } => {
            add_target(target, &mut names);
        }
        StmtKind::With { items, .. } => {
            items
                .iter()
                .flat_map(|item| &item.optional_vars)
                .for_each(|it| add_target(it, &mut names));
        }
        StmtKind::FunctionDef(function) if function.c.as_ref().is_none_or(|c| c.overridable) => {
            names.insert(function.name.clone());
        }
        StmtKind::ClassDef(class) => _ = names.insert(class.name.clone()),
        StmtKind::Import(aliases) | StmtKind::ImportFrom { names: aliases, .. } => {
            let bound = aliases
                .iter()
                .flat_map(|alias| alias.asname.as_deref().or(alias.name.split('.').next()));
            names.extend(bound.map(str::to_owned));
        }
        _ => {}
    });
    walk_expressions(module, &mut |expression| {
        if let ExprKind::NamedExpr { target, .. } = &expression.kind {
            add_target(target, &mut names);
        }
    });
    add_declared_global(module, &mut names);
    names
}

fn add_target(target: &Expr, names: &mut HashSet<String>) {
    match &target.kind {
        ExprKind::Name(name) => _ = names.insert(name.clone()),
        ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
            target.children(|it| add_target(it, names))
        }
        _ => {}
    }
}

fn add_declared_global(body: &[Stmt], names: &mut HashSet<String>) {
    walk_statements(body, &mut |statement| match &statement.kind {
        StmtKind::Global(declared) => names.extend(declared.iter().cloned()),
        StmtKind::FunctionDef(function) => add_declared_global(&function.body, names),
        StmtKind::ClassDef(class) => add_declared_global(&class.body, names),
        _ => {}
    });
}
