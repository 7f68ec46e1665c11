//! Finds the names that nothing defines: no scope around them, no declaration and no builtin.

use std::collections::HashSet;

use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::{Expr, ExprKind, FunctionDef, Stmt, StmtKind};
use hotloop_syntax::deeper;
use hotloop_syntax::scoping::bound_names;

use crate::model::constants::evaluate_constant;
use crate::model::lookup::as_type;
use crate::model::symbols::{Declarations, ScopeId};

/// Builtins of other systems and versions, which Cython leaves to be looked up as the code runs.
const ELSEWHERE: &[&str] = &[
    "BaseExceptionGroup",
    "ExceptionGroup",
    "ImportCycleError",
    "PythonFinalizationError",
    "WindowsError",
    "_",
    "long",
    "sentinel",
];

/// One error for the first use of each such name in `module`.
pub fn undefined_names(
    declarations: &Declarations,
    module: &[Stmt],
    is_builtin: &mut dyn FnMut(&str) -> bool,
) -> Vec<Diagnostic> {
    let scope = &declarations[ScopeId::MAIN];
    if !scope.directives.error_on_unknown_names || scope.python_names.contains("*") {
        return Vec::new();
    }
    let mut finder =
        Finder { declarations, locals: Vec::new(), seen: HashSet::new(), unbound: Vec::new() };
    finder.block(module);
    let help = "if it appears only as the module runs, pass `-X error_on_unknown_names=False`";
    let undefined = finder.unbound.into_iter().filter(|(name, _)| !is_builtin(name));
    undefined
        .map(|(name, span)| {
            Diagnostic::new(format!("`{name}` is not defined"), span).with_help(help)
        })
        .collect()
}

struct Finder<'a> {
    declarations: &'a Declarations,
    /// The names of the functions, classes and comprehensions around this point.
    locals: Vec<&'a str>,
    seen: HashSet<&'a str>,
    /// The first use of each name that can only be a builtin.
    unbound: Vec<(&'a str, Span)>,
}

impl<'a> Finder<'a> {
    fn is_defined(&self, name: &str, written: &Expr) -> bool {
        let declarations = self.declarations;
        // Python and hotloop define special names by themselves, and a private one is renamed.
        name.starts_with("__")
            || name.starts_with('_') && name.contains("__")
            || self.locals.contains(&name)
            || ELSEWHERE.contains(&name)
            || declarations[ScopeId::MAIN].python_names.contains(name)
            || declarations.lookup(ScopeId::MAIN, name).is_some()
            || as_type(declarations, ScopeId::MAIN.into(), written).is_some()
    }

    fn scope(&mut self, parameters: impl Iterator<Item = &'a str>, body: &'a [Stmt]) {
        let outer = self.locals.len();
        self.locals.extend(parameters);
        bound_names(body, &mut |name| self.locals.push(name));
        self.block(body);
        self.locals.truncate(outer);
    }

    fn function(&mut self, function: &'a FunctionDef) {
        self.scope(function.parameters.iter().map(|it| &*it.name), &function.body);
    }

    /// The truth of a test that is known when compiling. The other branch may name anything.
    fn truth(&self, test: &Expr) -> Option<bool> {
        evaluate_constant(self.declarations, ScopeId::MAIN.into(), test).ok().map(|it| it.is_true())
    }

    fn block(&mut self, body: &'a [Stmt]) {
        use StmtKind::{Break, Continue, Raise, Return};
        for statement in body {
            deeper(|| self.statement(statement));
            if matches!(statement.kind, Break | Continue | Raise { .. } | Return(_)) {
                break;
            }
        }
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            // These have annotations and types, which are not evaluated.
            StmtKind::FunctionDef(function) if function.type_params.is_empty() => {
                function.decorator_list.iter().for_each(|it| self.expression(it));
                self.function(function);
            }
            StmtKind::ClassDef(class) if class.type_params.is_empty() => {
                self.scope(std::iter::empty(), &class.body);
            }
            StmtKind::AnnAssign { value, .. } => value.iter().for_each(|it| self.expression(it)),
            StmtKind::FunctionDef(_)
            | StmtKind::ClassDef(_)
            | StmtKind::TypeAlias { .. }
            | StmtKind::CExtern { .. }
            | StmtKind::CEnum(_) => {}
            StmtKind::If { test, body, orelse } if let Some(holds) = self.truth(test) => {
                self.block(if holds { body } else { orelse });
            }
            _ => {
                statement.expressions(|it| self.expression(it));
                statement.blocks(|it| self.block(it));
            }
        }
    }

    fn expression(&mut self, expression: &'a Expr) {
        let outer = self.locals.len();
        match &expression.kind {
            ExprKind::Name(name)
                if !self.is_defined(name, expression) && self.seen.insert(name) =>
            {
                self.unbound.push((name, expression.span));
            }
            ExprKind::Lambda(function) => return self.function(function),
            ExprKind::SizeOf(_) => return,
            ExprKind::Call { .. }
                if self.declarations.special(ScopeId::MAIN, expression).is_some() =>
            {
                return;
            }
            ExprKind::BoolOp { values, .. } if self.truth(&values[0]).is_some() => return,
            ExprKind::IfExp { test, .. } if self.truth(test).is_some() => return,
            ExprKind::GeneratorExp { generators, .. }
            | ExprKind::ListComp { generators, .. }
            | ExprKind::SetComp { generators, .. }
            | ExprKind::DictComp { generators, .. } => {
                for each in generators {
                    each.target.target_names(&mut |name| self.locals.push(name));
                }
            }
            _ => {}
        }
        deeper(|| expression.children(|child| self.expression(child)));
        self.locals.truncate(outer);
    }
}
