//! What must be known of a function's names before its first statement is lowered.

use std::collections::{HashMap, HashSet};

use hotloop_ir::Span;

use crate::python::cython::symbols::{Declarations, Function, Origin};
use crate::python::syntax::ast::{
    Alias, CType, Expr, ExprKind, Operator, Pattern, PatternKind, Stmt, StmtKind, UnaryOp,
};
use crate::python::syntax::visit::{walk_expressions, walk_statements};

/// One place that gives a name a value, or takes it away.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    pub name: &'a str,
    pub span: Span,
    /// The operator of an augmented assignment.
    pub operator: Option<Operator>,
}

#[derive(Default)]
pub struct Survey<'a> {
    pub body: &'a [Stmt],
    /// The local variables other than parameters, in order of appearance.
    pub locals: Vec<&'a str>,
    pub declared: HashMap<&'a str, &'a CType>,
    /// The last place that binds each name.
    pub last_bound: HashMap<&'a str, Span>,
    pub addressed: HashSet<&'a str>,
    /// By `del`, or by the end of an `except` clause.
    pub deleted: HashSet<&'a str>,
    /// Those in arithmetic, which could overflow if they were inferred to be C integers.
    pub in_arithmetic: HashSet<&'a str>,
    /// Those whose items are assigned to, so that a buffer must be writable.
    pub written_through: HashSet<&'a str>,
    /// A name that is declared with a C type twice.
    pub redeclared: Option<(&'a str, Span)>,
}

impl<'a> Survey<'a> {
    pub fn of(declarations: &Declarations, function: &'a Function) -> Self {
        let (body, has_locals) = match &function.origin {
            Origin::Defined(definition) => (&definition.body[..], true),
            Origin::Statements(body) => (&body[..], false),
            Origin::Extern(_) | Origin::Imported => (&[][..], false),
        };
        let mut survey = Self { body, ..Self::default() };
        let mut known: HashSet<_> = function.parameters.iter().map(|one| &*one.name).collect();
        let mut candidates = Vec::new();
        walk_statements(body, &mut |statement| {
            statement.expressions(|root| survey.expression(root, false));
            match &statement.kind {
                StmtKind::Global(names) => known.extend(names.iter().map(String::as_str)),
                StmtKind::CVariables(variables) => {
                    for variable in variables {
                        candidates.push(&*variable.name);

                        if survey.declared.insert(&variable.name, &variable.c_type).is_some() {
                            survey.redeclared = Some((&variable.name, variable.span));
                        }
                    }
                }
                StmtKind::AnnAssign { target, .. } => {
                    candidates.extend(target.as_name());
                    survey.target(target);
                }
                StmtKind::Assign { targets, .. } => {
                    targets.iter().for_each(|one| survey.target(one))
                }
                StmtKind::AugAssign { target, value, .. } => {
                    survey.target(target);
                    [target, value].into_iter().for_each(|side| survey.expression(side, true));
                }
                StmtKind::Delete(targets) => {
                    for target in targets {
                        target_names(target, &mut |name, _| _ = survey.deleted.insert(name));
                    }
                }
                StmtKind::Try { handlers, .. } => {
                    survey.deleted.extend(handlers.iter().filter_map(|one| one.name.as_deref()));
                }
                _ => {}
            }
        });
        walk_expressions(body, &mut |expression| {
            if let ExprKind::Call { args, .. } = &expression.kind
                && declarations
                    .special(function.scope, expression)
                    .is_some_and(|name| name.ends_with("crement"))
            {
                survey.addressed.extend(args.iter().filter_map(Expr::as_name));
            }
        });
        for Binding { name, span, .. } in bindings(body) {
            candidates.push(name);
            let last = survey.last_bound.entry(name).or_insert(span);
            *last = if span.start > last.start { span } else { *last };
        }
        survey.locals =
            candidates.into_iter().filter(|name| has_locals && known.insert(name)).collect();
        survey
    }

    fn target(&mut self, target: &'a Expr) {
        match &target.kind {
            ExprKind::Subscript { value, .. } if let Some(name) = value.as_name() => {
                self.written_through.insert(name);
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

    fn expression(&mut self, expression: &'a Expr, is_arithmetic: bool) {
        let is_arithmetic = match &expression.kind {
            ExprKind::Name(name) if is_arithmetic => {
                self.in_arithmetic.insert(name);
                return;
            }
            ExprKind::AddressOf(operand) => {
                let whole = match &operand.kind {
                    ExprKind::Attribute { value, attr } if attr == "real" || attr == "imag" => {
                        value
                    }
                    _ => operand,
                };
                self.addressed.extend(whole.as_name());
                false
            }
            ExprKind::BinOp {
                op: Operator::BitAnd | Operator::BitOr | Operator::BitXor, ..
            } => is_arithmetic,
            ExprKind::BinOp { .. } | ExprKind::UnaryOp { op: UnaryOp::USub, .. } => true,
            ExprKind::Call { func, .. } => is_arithmetic || func.as_name() == Some("abs"),
            ExprKind::UnaryOp { .. } => is_arithmetic,
            _ => false,
        };
        expression.children(|child| self.expression(child, is_arithmetic));
    }
}

/// Every place in `body` that binds a name of the function's own scope.
pub fn bindings(body: &[Stmt]) -> Vec<Binding<'_>> {
    let (mut found, mut augmented) = (Vec::new(), Vec::new());
    let mut bind = |name, span| found.push(Binding { name, span, operator: None });
    walk_statements(body, &mut |statement| {
        let span = statement.span;
        match &statement.kind {
            StmtKind::Assign { targets, .. } | StmtKind::Delete(targets) => {
                targets.iter().for_each(|target| target_names(target, &mut bind));
            }
            StmtKind::AugAssign { target, op, .. } => {
                augmented.extend(target.as_name().map(|name| Binding {
                    name,
                    span,
                    operator: Some(*op),
                }));
            }
            StmtKind::AnnAssign { target, value: Some(_), .. } | StmtKind::For { target, .. } => {
                target_names(target, &mut bind);
            }
            StmtKind::ForFrom(header) => target_names(&header.target, &mut bind),
            StmtKind::With { items, .. } => {
                let targets = items.iter().filter_map(|item| item.optional_vars.as_ref());
                targets.for_each(|target| target_names(target, &mut bind));
            }
            StmtKind::Try { handlers, .. } => {
                let named =
                    handlers.iter().filter_map(|one| Some((one.name.as_deref()?, one.span)));
                named.for_each(|(name, span)| bind(name, span));
            }
            StmtKind::Import(names) | StmtKind::ImportFrom { names, .. } => {
                names.iter().for_each(|alias| bind(bound_name(alias), span));
            }
            StmtKind::Match { cases, .. } => {
                cases.iter().for_each(|case| captures(&case.pattern, &mut |name| bind(name, span)));
            }
            StmtKind::FunctionDef(function) => bind(&function.name, span),
            StmtKind::ClassDef(class) => bind(&class.name, span),
            StmtKind::TypeAlias { name, .. } => bind(name, span),
            StmtKind::CVariables(variables) => {
                let initialised = variables.iter().filter(|variable| variable.value.is_some());
                initialised.for_each(|variable| bind(&variable.name, variable.span));
            }
            _ => {}
        }
    });
    walk_expressions(body, &mut |expression| {
        if let ExprKind::NamedExpr { target, .. } = &expression.kind {
            target_names(target, &mut bind);
        }
    });
    found.extend(augmented);
    found
}

/// The name that an import binds.
pub fn bound_name(alias: &Alias) -> &str {
    alias.asname.as_deref().unwrap_or_else(|| alias.name.split('.').next().unwrap_or_default())
}

pub fn target_names<'a>(target: &'a Expr, visit: &mut impl FnMut(&'a str, Span)) {
    match &target.kind {
        ExprKind::Name(name) => visit(name, target.span),
        ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
            target.children(|inner| target_names(inner, visit));
        }
        _ => {}
    }
}

/// The names that a pattern binds.
pub fn captures<'a>(pattern: &'a Pattern, visit: &mut impl FnMut(&'a str)) {
    let (inner, name): (Vec<_>, _) = match &pattern.kind {
        PatternKind::Value(_) | PatternKind::Singleton(_) => return,
        PatternKind::Sequence(all) => (all.iter().collect(), &None),
        // Every alternative binds the same names.
        PatternKind::Or(all) => (all.iter().take(1).collect(), &None),
        PatternKind::Mapping { patterns, rest, .. } => (patterns.iter().collect(), rest),
        PatternKind::Class { patterns, keywords, .. } => {
            (patterns.iter().chain(keywords.iter().map(|(_, one)| one)).collect(), &None)
        }
        PatternKind::Star(name) => (Vec::new(), name),
        PatternKind::As { pattern, name } => (pattern.as_deref().into_iter().collect(), name),
    };
    inner.into_iter().for_each(|one| captures(one, visit));
    name.as_deref().into_iter().for_each(visit);
}
