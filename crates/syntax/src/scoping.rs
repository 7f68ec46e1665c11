//! Which names a piece of code binds, and which it takes from the scope around it.

use std::collections::BTreeSet;

use hotloop_ir::Span;

use super::ast::*;
use super::visit::{walk_expressions, walk_statements};

/// One place that gives a name a value, or takes it away.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'tree> {
    pub name: &'tree str,
    /// The whole statement, or the `:=` expression.
    pub span: Span,
    /// The operator of an augmented assignment.
    pub operator: Option<Operator>,
}

impl Alias {
    /// The name that importing this binds.
    pub fn bound_name(&self) -> &str {
        self.asname.as_deref().unwrap_or_else(|| self.name.split('.').next().unwrap_or_default())
    }
}

impl Expr {
    /// Calls `visit` on each name that assigning to this target binds.
    pub fn target_names<'tree>(&'tree self, visit: &mut impl FnMut(&'tree str)) {
        match &self.kind {
            ExprKind::Name(name) => visit(name),
            ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
                self.children(|part| part.target_names(visit));
            }
            _ => {}
        }
    }
}

impl Pattern {
    /// Calls `visit` on each name that a match binds.
    pub fn captures<'tree>(&'tree self, visit: &mut impl FnMut(&'tree str)) {
        let (name, inner): (_, Vec<_>) = match &self.kind {
            PatternKind::Value(_) | PatternKind::Singleton(_) => return,
            PatternKind::Sequence(all) => (&None, all.iter().collect()),
            // Every alternative binds the same names.
            PatternKind::Or(all) => (&None, all.iter().take(1).collect()),
            PatternKind::Mapping { patterns, rest, .. } => (rest, patterns.iter().collect()),
            PatternKind::Class { patterns, keywords, .. } => {
                (&None, patterns.iter().chain(keywords.iter().map(|(_, one)| one)).collect())
            }
            PatternKind::Star(name) => (name, Vec::new()),
            PatternKind::As { pattern, name } => (name, pattern.as_deref().into_iter().collect()),
        };
        name.iter().for_each(|name| visit(name));
        inner.into_iter().for_each(|pattern| pattern.captures(visit));
    }
}

/// Every place in `body` that binds a name in its own scope. It takes no notice of `global` and
/// `nonlocal`.
pub fn bindings(body: &[Stmt]) -> Vec<Binding<'_>> {
    use StmtKind::*;
    let mut found = Vec::new();
    walk_statements(body, &mut |statement| {
        let operator = if let AugAssign { op, .. } = statement.kind { Some(op) } else { None };
        let bind = &mut |name| found.push(Binding { name, span: statement.span, operator });
        match &statement.kind {
            FunctionDef(function) => bind(&*function.name),
            ClassDef(class) => bind(&class.name),
            TypeAlias { name, .. } | Property { name, .. } => bind(name),
            Assign { targets, .. } | Delete(targets) => {
                targets.iter().for_each(|target| target.target_names(bind));
            }
            AugAssign { target, .. }
            | AnnAssign { target, value: Some(_), .. }
            | For { target, .. } => {
                target.target_names(bind);
            }
            ForFrom(header) => header.target.target_names(bind),
            With { items, .. } => {
                let targets = items.iter().flat_map(|item| &item.optional_vars);
                targets.for_each(|target| target.target_names(bind));
            }
            Try { handlers, .. } => {
                handlers.iter().filter_map(|handler| handler.name.as_deref()).for_each(bind);
            }
            Match { cases, .. } => cases.iter().for_each(|case| case.pattern.captures(bind)),
            Import(names) | ImportFrom { names, .. } => {
                names.iter().map(Alias::bound_name).for_each(bind)
            }
            CVariables(all) => {
                all.iter().filter(|it| it.value.is_some()).for_each(|it| bind(&it.name))
            }
            _ => {}
        }
    });
    walk_expressions(body, &mut |expression| {
        if let ExprKind::NamedExpr { target, .. } = &expression.kind {
            target.target_names(&mut |name| {
                found.push(Binding { name, span: expression.span, operator: None })
            });
        }
    });
    found
}

/// Calls `visit` on the name of each of the [`bindings`], and of each declaration without a value.
pub fn bound_names<'tree>(body: &'tree [Stmt], visit: &mut impl FnMut(&'tree str)) {
    walk_statements(body, &mut |statement| match &statement.kind {
        StmtKind::AnnAssign { target, value: None, .. } => target.target_names(visit),
        StmtKind::CVariables(all) => {
            all.iter().filter(|it| it.value.is_none()).for_each(|it| visit(&it.name))
        }
        _ => {}
    });
    bindings(body).into_iter().for_each(|binding| visit(binding.name));
}

/// The names that some code uses of its own scope or of those around it.
#[derive(Default)]
pub struct Mentions<'tree> {
    pub names: BTreeSet<&'tree str>,
    /// Those that a function or a generator inside it uses, which may run at any later time.
    pub deferred: BTreeSet<&'tree str>,
    /// Those that such a function declares `nonlocal`.
    pub assigned: BTreeSet<&'tree str>,
}

impl<'tree> Mentions<'tree> {
    pub fn of(body: &'tree [Stmt]) -> Self {
        let mut mentions = Self::default();
        mentions.statements(body);
        mentions
    }

    pub fn of_expression(expression: &'tree Expr) -> Self {
        let mut mentions = Self::default();
        mentions.expression(expression);
        mentions
    }

    /// What a function uses of the scopes around it.
    pub fn around(function: &'tree FunctionDef) -> Self {
        let mut mentions = Self::default();
        mentions.function(function);
        mentions
    }

    fn statements(&mut self, body: &'tree [Stmt]) {
        walk_statements(body, &mut |statement| {
            statement.expressions(|expression| self.expression(expression));
            match &statement.kind {
                StmtKind::FunctionDef(function) => self.function(function),
                StmtKind::ClassDef(class) => self.statements(&class.body),
                StmtKind::Nonlocal(names) => {
                    self.names.extend(names.iter().map(String::as_str));
                    bound_names(body, &mut |bound| {
                        self.assigned.extend(names.iter().find(|it| *it == bound).map(|it| &**it))
                    });
                }
                _ => {}
            }
        });
    }

    fn expression(&mut self, expression: &'tree Expr) {
        match &expression.kind {
            ExprKind::Name(name) => _ = self.names.insert(name),
            ExprKind::Lambda(function) => self.function(function),
            ExprKind::GeneratorExp { generators, .. }
            | ExprKind::ListComp { generators, .. }
            | ExprKind::SetComp { generators, .. }
            | ExprKind::DictComp { generators, .. } => {
                // The first child is the outermost iterable, which is evaluated at once and outside.
                let (mut inner, mut is_first, mut own) = (Self::default(), true, BTreeSet::new());
                expression.children(|child| match std::mem::take(&mut is_first) {
                    true => self.expression(child),
                    false => inner.expression(child),
                });
                generators
                    .iter()
                    .for_each(|it| it.target.target_names(&mut |name| _ = own.insert(name)));
                return self.absorb(&inner, &own);
            }
            _ => {}
        }
        expression.children(|child| self.expression(child));
    }

    fn function(&mut self, function: &'tree FunctionDef) {
        let mut own: BTreeSet<_> = function.parameters.iter().map(|one| &*one.name).collect();
        bound_names(&function.body, &mut |name| _ = own.insert(name));
        walk_statements(&function.body, &mut |statement| match &statement.kind {
            StmtKind::Global(names) => own.extend(names.iter().map(String::as_str)),
            StmtKind::Nonlocal(names) => names.iter().for_each(|name| _ = own.remove(&**name)),
            _ => {}
        });
        self.absorb(&Self::of(&function.body), &own);
    }

    /// Adds what an inner scope uses and is not its `own`.
    fn absorb(&mut self, inner: &Self, own: &BTreeSet<&'tree str>) {
        self.names.extend(inner.names.difference(own));
        self.deferred.extend(inner.names.difference(own));
        self.assigned.extend(inner.assigned.difference(own));
    }
}
