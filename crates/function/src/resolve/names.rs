//! The walk that gives each name its variable, by Python's rules of scope.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use hotloop_syntax::ast::{Comprehension, Expr, ExprKind, FunctionDef, NodeId, Stmt, StmtKind};
use hotloop_syntax::scoping::bound_names;
use hotloop_syntax::visit::{walk_expressions, walk_statements};
use rustc_hash::FxHashMap;

use super::generators::{function_of, has_yield};
use super::{FunctionScope, Location, Resolution, Symbol, Variable};
use crate::with_room;

/// Resolves a decorated function and all that is written inside it. Gives its own scope too.
pub fn resolve(tree: &Arc<FunctionDef>) -> (Resolution, Rc<FunctionScope>) {
    let mut resolver = Resolver::default();
    let scope = resolver.function(NodeId::fresh(), tree, None);
    (resolver.resolution, scope)
}

/// A function that the walk is inside.
struct Enclosing {
    scope: FunctionScope,
    /// The names that it declares `global`.
    globals: Vec<String>,
    /// The variables of the comprehensions that the walk is inside, outermost first.
    comprehension: Vec<Symbol>,
}

#[derive(Default)]
struct Resolver {
    resolution: Resolution,
    stack: Vec<Enclosing>,
}

impl Resolver {
    fn declare(&mut self, name: &str, function: NodeId, has_one_binding: bool) -> Symbol {
        self.resolution.variables.push(Variable {
            name: name.into(),
            function,
            has_one_binding,
            is_walrus_target: false,
            is_captured: false,
            cell: None,
        });
        Symbol(self.resolution.variables.len() - 1)
    }

    /// Finds the innermost variable called `name`. Each function between here and there captures
    /// it.
    fn look_up(&mut self, name: &str) -> Option<Symbol> {
        for depth in (0..self.stack.len()).rev() {
            let Enclosing { scope, globals, comprehension } = &self.stack[depth];
            let is_it = |symbol: &Symbol| *self.resolution.variable(*symbol).name == *name;
            let found = comprehension.iter().copied().rfind(is_it).or(scope.symbol_named(name));
            match found {
                Some(symbol) => {
                    let variable = &mut self.resolution.variables[symbol.0];
                    for inner in &mut self.stack[depth + 1..] {
                        variable.is_captured = true;
                        inner.scope.captures.insert(symbol);
                        inner.scope.names.insert(variable.name.clone(), symbol);
                    }
                    return Some(symbol);
                }
                None if globals.iter().any(|global| global == name) => return None,
                None => {}
            }
        }
        None
    }

    fn function(
        &mut self,
        id: NodeId,
        tree: &Arc<FunctionDef>,
        symbol: Option<Symbol>,
    ) -> Rc<FunctionScope> {
        let (depth, first) = (self.stack.len(), self.resolution.variables.len());
        let scope = FunctionScope {
            id,
            tree: tree.clone(),
            parent: self.stack.last().map(|outer| outer.scope.id),
            is_generator: has_yield(&tree.body),
            symbol,
            captures: BTreeSet::new(),
            cells: Vec::new(),
            names: FxHashMap::default(),
        };
        self.stack.push(Enclosing { scope, globals: Vec::new(), comprehension: Vec::new() });
        let mut bound: Vec<&str> = tree.parameters.iter().map(|it| &*it.name).collect();
        bound_names(&tree.body, &mut |name| bound.push(name));
        walk_statements(&tree.body, &mut |statement| self.declaration(statement, &bound));
        for name in bound {
            match self.stack[depth].scope.symbol_named(name) {
                Some(known) => self.resolution.variables[known.0].has_one_binding = false,
                None => {
                    let symbol = self.declare(name, id, true);
                    let name = self.resolution.variable(symbol).name.clone();
                    self.stack[depth].scope.names.insert(name, symbol);
                }
            }
        }
        walk_statements(&tree.body, &mut |statement| {
            statement.expressions(|expr| self.expression(expr));
            if let StmtKind::FunctionDef(inner) = &statement.kind {
                let symbol = self.look_up(&inner.name);
                with_room(|| self.function(statement.id, inner, symbol));
            }
        });
        let mut scope = self.stack.remove(depth).scope;
        let declared = (first..).map(Symbol).zip(&self.resolution.variables[first..]);
        let cells = declared.filter(|(_, it)| it.function == id && it.cell.is_some());
        scope.cells = cells.map(|(symbol, _)| symbol).collect();
        let scope = Rc::new(scope);
        self.resolution.functions.insert(id, scope.clone());
        scope
    }

    /// Obeys a `global` or `nonlocal` statement of a function that binds the names `bound`.
    fn declaration(&mut self, statement: &Stmt, bound: &[&str]) {
        let (StmtKind::Global(names) | StmtKind::Nonlocal(names)) = &statement.kind else { return };
        if let (StmtKind::Global(_), Some(function)) = (&statement.kind, self.stack.last_mut()) {
            function.globals.extend_from_slice(names);
        }
        for name in names {
            if let Some(symbol) = self.look_up(name) {
                let site = Location { node: NodeId::fresh(), span: statement.span };
                self.resolution.variables[symbol.0].cell.get_or_insert(site);
            } else if bound.contains(&name.as_str()) {
                self.resolution.outer_assignments.entry(statement.id).or_insert(name.clone());
            }
        }
    }

    fn expression(&mut self, expr: &Expr) {
        with_room(|| match &expr.kind {
            ExprKind::Name(name) => {
                let symbol = self.look_up(name);
                self.resolution.symbols.extend(symbol.map(|symbol| (expr.id, symbol)));
            }
            ExprKind::ListComp { elt, generators } | ExprKind::SetComp { elt, generators } => {
                self.comprehension(&[elt], generators)
            }
            // This one is unrolled where it stands, so that its items can differ in type.
            ExprKind::Call { func, args, .. }
                if func.as_name() == Some("tuple")
                    && let [Expr { kind: ExprKind::GeneratorExp { elt, generators }, .. }] =
                        &args[..] =>
            {
                self.expression(func);
                self.comprehension(&[elt], generators)
            }
            ExprKind::GeneratorExp { elt, generators } => {
                self.expression(&generators[0].iter);
                let inner = Arc::new(function_of(elt, generators, expr.span));
                walk_expressions(&inner.body, &mut |part| {
                    if let ExprKind::NamedExpr { .. } = part.kind {
                        self.resolution.nested_walruses.insert(part.id);
                    }
                });
                self.function(expr.id, &inner, None);
            }
            ExprKind::DictComp { key, value, generators } => {
                self.comprehension(&[key, value], generators)
            }
            ExprKind::Lambda(inner) => {
                expr.children(|default| self.expression(default));
                self.function(expr.id, inner, None);
            }
            ExprKind::NamedExpr { target, .. } => {
                expr.children(|child| self.expression(child));
                if self.stack.last().is_some_and(|function| !function.comprehension.is_empty()) {
                    self.resolution.nested_walruses.insert(expr.id);
                } else if let Some(symbol) = self.resolution.symbol(target) {
                    self.resolution.variables[symbol.0].is_walrus_target = true;
                }
            }
            _ => expr.children(|child| self.expression(child)),
        })
    }

    fn comprehension(&mut self, row: &[&Expr], generators: &[Comprehension]) {
        let depth = self.stack.len() - 1;
        let (function, outer) = (self.stack[depth].scope.id, self.stack[depth].comprehension.len());
        for Comprehension { target, iter, ifs, .. } in generators {
            self.expression(iter);
            target.target_names(&mut |name| {
                let symbol = self.declare(name, function, false);
                self.stack[depth].comprehension.push(symbol);
            });
            [target].into_iter().chain(ifs).for_each(|expr| self.expression(expr));
        }
        row.iter().for_each(|expr| self.expression(expr));
        self.stack[depth].comprehension.truncate(outer);
    }
}
