//! How a function's body uses each name, wherever in the body that is.

use std::collections::{HashMap, HashSet};

use hotloop_syntax::ast::{Expr, ExprKind, Operator, Stmt, StmtKind, UnaryOp};
use hotloop_syntax::scoping::{Mentions, bindings};
use hotloop_syntax::visit::{walk_expressions, walk_statements};

use super::characters::only_characters;
use crate::model::magic::Magic;
use crate::model::symbols::{Declarations, Origin, ScopeId, Symbol};

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The number of places that assign to it.
    pub assignments: u32,
    /// `:=` or an inner function assigns to it, so it can change within an expression.
    pub is_volatile: bool,
    /// An inner function declares it `nonlocal`.
    pub is_nonlocal: bool,
    pub is_addressed: bool,
    /// Its `real` or its `imag` is assigned to.
    pub is_partly_assigned: bool,
    /// By `del`, or by the end of an `except` clause.
    pub is_deleted: bool,
    /// It could overflow if it were inferred to be a C integer.
    pub in_arithmetic: bool,
    /// See [`super::characters`].
    pub is_only_character: bool,
    /// An inner function or a comprehension mentions it.
    pub is_captured: bool,
    /// `cython.typeof` is asked about it.
    pub is_inspected: bool,
    /// Its items are assigned to, so that a buffer must be writable.
    pub is_written_through: bool,
}

impl Usage {
    /// Whether it keeps a value once it has been given one.
    pub fn stays_bound(self) -> bool {
        !self.is_deleted && !self.is_nonlocal
    }
}

#[derive(Default)]
pub(super) struct Usages<'a> {
    names: HashMap<&'a str, Usage>,
    /// Where the names of macros are looked up.
    scope: Option<(&'a Declarations, ScopeId)>,
}

/// The names that `body` uses in arithmetic, where a C integer could overflow.
pub fn names_in_arithmetic(body: &[Stmt]) -> HashSet<&str> {
    let mut usages = Usages::default();
    walk_statements(body, &mut |statement| usages.statement(statement));
    usages
        .names
        .into_iter()
        .filter(|(_, usage)| usage.in_arithmetic)
        .map(|(name, _)| name)
        .collect()
}

impl<'a> Usages<'a> {
    pub fn new(declarations: &'a Declarations, scope: ScopeId, body: &'a [Stmt]) -> Self {
        let mut usages = Self { scope: Some((declarations, scope)), ..Self::default() };
        walk_statements(body, &mut |statement| usages.statement(statement));
        walk_expressions(body, &mut |expression| {
            let ExprKind::Call { args, .. } = &expression.kind else { return };
            let magic = declarations.special(scope, expression).and_then(|it| Magic::named(&it));
            for name in args.iter().filter_map(Expr::as_name) {
                match magic {
                    Some(Magic::TypeOf) => usages.of(name).is_inspected = true,
                    Some(Magic::PrefixStep(_) | Magic::PostfixStep(_)) => {
                        usages.of(name).is_addressed = true
                    }
                    _ => {}
                }
            }
        });
        bindings(body).iter().for_each(|binding| usages.of(binding.name).assignments += 1);
        let mentions = Mentions::of(body);
        mentions.deferred.iter().for_each(|name| usages.of(name).is_captured = true);
        for name in only_characters(body) {
            let usage = usages.of(name);
            usage.is_only_character = usage.assignments == 1 && !usage.is_captured;
        }
        for name in mentions.assigned {
            let usage = usages.of(name);
            (usage.is_nonlocal, usage.is_volatile) = (true, true);
        }
        usages
    }

    pub fn of(&mut self, name: &'a str) -> &mut Usage {
        self.names.entry(name).or_default()
    }

    /// An inner function computes with the types of the variables that it captures.
    fn inner_scope(&mut self, body: &'a [Stmt], free: &Mentions<'a>) {
        let mut inner = Self { scope: self.scope, ..Self::default() };
        walk_statements(body, &mut |statement| inner.statement(statement));
        for (name, usage) in inner.names.into_iter().filter(|(name, _)| free.names.contains(name)) {
            let own = self.of(name);
            own.in_arithmetic |= usage.in_arithmetic;
            own.is_addressed |= usage.is_addressed || usage.is_partly_assigned;
        }
    }

    fn statement(&mut self, statement: &'a Stmt) {
        statement.expressions(|root| self.expression(root, false));
        match &statement.kind {
            StmtKind::AugAssign { target, value, .. } => {
                [target, value].into_iter().for_each(|side| self.expression(side, true));
                self.target(target);
            }
            StmtKind::AnnAssign { target, .. } => self.target(target),
            StmtKind::Assign { targets, .. } => targets.iter().for_each(|one| self.target(one)),
            StmtKind::Delete(targets) => {
                for target in targets {
                    target.target_names(&mut |name| self.of(name).is_deleted = true);
                }
            }
            StmtKind::Try { handlers, .. } => {
                for name in handlers.iter().flat_map(|one| &one.name) {
                    self.of(name).is_deleted = true;
                }
            }
            StmtKind::FunctionDef(inner) => self.inner_scope(&inner.body, &Mentions::around(inner)),
            StmtKind::ClassDef(inner) => self.inner_scope(&inner.body, &Mentions::of(&inner.body)),
            _ => {}
        }
    }

    fn target(&mut self, target: &'a Expr) {
        match &target.kind {
            ExprKind::Subscript { value, .. } if let Some(name) = value.as_name() => {
                self.of(name).is_written_through = true;
            }
            ExprKind::Attribute { value, attr } if let Some(name) = value.as_name() => {
                self.of(name).is_partly_assigned |= attr == "real" || attr == "imag";
            }
            ExprKind::Subscript { value, .. } | ExprKind::Attribute { value, .. } => {
                self.target(value)
            }
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                items.iter().for_each(|one| self.target(one))
            }
            _ => {}
        }
    }

    /// A header's macro gets the address of a variable that it may assign to.
    fn macro_arguments(&mut self, callee: &Expr, arguments: &'a [Expr]) -> Option<()> {
        let (declarations, scope) = self.scope?;
        let Symbol::Function(ids) = declarations.lookup_path(scope, &callee.as_path()?)? else {
            return None;
        };
        let Origin::Header(wrapper) = &declarations[*ids.first()?].origin else { return None };
        let expansion = wrapper.expansion.as_ref()?;
        let places = arguments.iter().enumerate().filter(|(at, _)| expansion.needs(*at).place);
        places.filter_map(|it| it.1.as_name()).for_each(|name| self.of(name).is_addressed = true);
        Some(())
    }

    fn expression(&mut self, expression: &'a Expr, is_arithmetic: bool) {
        let is_arithmetic = match &expression.kind {
            ExprKind::Name(name) if is_arithmetic => {
                self.of(name).in_arithmetic = true;
                return;
            }
            ExprKind::Lambda(inner) => {
                self.inner_scope(&inner.body, &Mentions::around(inner));
                false
            }
            ExprKind::NamedExpr { target, .. } => {
                target.target_names(&mut |name| self.of(name).is_volatile = true);
                false
            }
            ExprKind::AddressOf(operand) => {
                let whole = match &operand.kind {
                    ExprKind::Attribute { value, attr } if attr == "real" || attr == "imag" => {
                        value
                    }
                    _ => operand,
                };
                whole.as_name().into_iter().for_each(|name| self.of(name).is_addressed = true);
                false
            }
            ExprKind::BinOp {
                op: Operator::BitAnd | Operator::BitOr | Operator::BitXor, ..
            } => is_arithmetic,
            ExprKind::BinOp { .. } | ExprKind::UnaryOp { op: UnaryOp::USub, .. } => true,
            ExprKind::Call { func, args, .. } => {
                self.macro_arguments(func, args);
                is_arithmetic || func.as_name() == Some("abs")
            }
            ExprKind::UnaryOp { .. } => is_arithmetic,
            _ => false,
        };
        expression.children(|child| self.expression(child, is_arithmetic));
    }
}
