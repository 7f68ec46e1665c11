//! Islands: lambdas, generators, inner definitions and patterns, which Python's compiler handles.
//!
//! An island becomes a Python function of the local variables that it mentions. It gets their
//! values, so a closure over a variable that is assigned to later is refused.

use std::collections::BTreeSet;

use hotloop_ir::{self as ir, Diagnostic, Value};

use super::places::Place;
use super::survey::{bindings, captures, target_names};
use super::term::Term;
use super::{Lowering, Result};
use crate::python::cython::symbols::Value as Literal;
use crate::python::cython::unit::{Island, IslandCode};
use crate::python::syntax::ast::{
    Constant, Expr, ExprKind, FunctionDef, MatchCase, Stmt, StmtKind,
};
use crate::python::syntax::visit::{walk_expressions, walk_statements};

/// Variables of a pattern's island. No program can spell them.
const SUBJECT: &str = ".subject";
const MATCHED: &str = ".matched";

/// The names that code reads from the scope around it.
#[derive(Default)]
struct Mentions<'a> {
    names: BTreeSet<&'a str>,
    nonlocal: Option<&'a Stmt>,
}

impl<'a> Mentions<'a> {
    fn expression(&mut self, expression: &'a Expr) {
        match &expression.kind {
            ExprKind::Name(name) => _ = self.names.insert(name),
            ExprKind::Lambda(function) => self.function(function),
            ExprKind::GeneratorExp { generators, .. }
            | ExprKind::ListComp { generators, .. }
            | ExprKind::SetComp { generators, .. }
            | ExprKind::DictComp { generators, .. } => {
                let mut inner = Self::default();
                expression.children(|child| inner.expression(child));
                for generator in generators {
                    target_names(&generator.target, &mut |name, _| _ = inner.names.remove(name));
                }
                self.names.extend(inner.names);
                return generators.iter().take(1).for_each(|first| self.expression(&first.iter));
            }
            _ => {}
        }
        expression.children(|child| self.expression(child));
    }

    fn function(&mut self, function: &'a FunctionDef) {
        let mut inner = Self::default();
        inner.statements(&function.body);
        let own = bindings(&function.body).into_iter().map(|binding| binding.name);
        let own: BTreeSet<_> =
            own.chain(function.parameters.iter().map(|one| &*one.name)).collect();
        self.names.extend(inner.names.difference(&own));
        self.nonlocal = self.nonlocal.or(inner.nonlocal);
    }

    fn statements(&mut self, body: &'a [Stmt]) {
        walk_statements(body, &mut |statement| {
            statement.expressions(|expression| self.expression(expression));
            match &statement.kind {
                StmtKind::FunctionDef(function) => self.function(function),
                StmtKind::ClassDef(class) => self.statements(&class.body),
                StmtKind::Nonlocal(_) => self.nonlocal = Some(statement),
                _ => {}
            }
        });
    }
}

impl Lowering<'_, '_> {
    /// A lambda or a generator that may outlive its statement.
    pub(super) fn expression_island(&mut self, expression: &Expr) -> Result<Term> {
        let mut mentions = Mentions::default();
        mentions.expression(expression);
        self.refuse_late_assignments(&mentions)?;
        self.argument_island(expression)
    }

    /// A lambda or a generator that is taken to be used by the call that it is passed to.
    pub(super) fn argument_island(&mut self, expression: &Expr) -> Result<Term> {
        let mut mentions = Mentions::default();
        mentions.expression(expression);
        self.call_island(IslandCode::Expression(expression.clone()), &mentions, None)
    }

    /// A `def`, `class` or `type` statement, which binds `name`.
    pub(super) fn definition_island(&mut self, statement: &Stmt, name: &str) -> Result<()> {
        let mut mentions = Mentions::default();
        mentions.statements(std::slice::from_ref(statement));
        mentions.names.remove(name);
        self.refuse_late_assignments(&mentions)?;
        let code =
            IslandCode::Statements { body: vec![statement.clone()], results: vec![name.into()] };
        let results = self.call_island(code, &mentions, None)?;
        self.take_results(results, &[name])
    }

    fn refuse_late_assignments(&self, mentions: &Mentions) -> Result<()> {
        let help = "pass it as an argument, or move this code to a `def` function";
        if let Some(statement) = mentions.nonlocal {
            return Err(Diagnostic::new(
                "`nonlocal` is not supported within a `cdef` function",
                statement.span,
            )
            .with_help(help));
        }
        let is_late = |name: &&&str| {
            self.names.contains_key(**name)
                && self.survey.last_bound.get(**name).is_some_and(|last| last.start > self.span.end)
        };
        match mentions.names.iter().find(is_late) {
            Some(name) => Err(self
                .error(format!("this captures `{name}`, which its typed function assigns to later"))
                .with_help(help)),
            None => Ok(()),
        }
    }

    fn call_island(
        &mut self,
        code: IslandCode,
        mentions: &Mentions,
        subject: Option<Term>,
    ) -> Result<Term> {
        let captured =
            mentions.names.iter().filter_map(|name| Some((*name, *self.names.get(*name)?)));
        let (mut parameters, mut values) = (Vec::new(), Vec::new());
        for (name, id) in captured.collect::<Vec<_>>() {
            parameters.push(name.to_owned());
            values.push(self.read_variable(id)?);
        }
        parameters.extend(subject.as_ref().map(|_| SUBJECT.to_owned()));
        values.extend(subject);
        let offset = if self.is_rehearsal {
            0
        } else {
            self.unit.island(Island { code, parameters, function: self.id })
        };
        let function = self.state_word(offset);
        self.call_object(function, &values, &[])
    }

    /// Assigns the leading items of an island's tuple to these names.
    fn take_results(&mut self, results: Term, names: &[&str]) -> Result<()> {
        let results = self.object(results)?;
        names.iter().zip(0..).try_for_each(|(name, position)| {
            let value = self.read(&Place::Item(results, Term::literal(Literal::Int(position))))?;
            let place = self.named_place(name);
            self.write(&place, value)
        })
    }

    /// Python matches each pattern. Guards and bodies stay typed code.
    pub(super) fn match_statement(&mut self, subject: &Expr, cases: &[MatchCase]) -> Result<()> {
        let subject = self.object_of(subject)?;
        self.hold(subject)?;
        self.labelled(|this, done| {
            cases.iter().try_for_each(|case| {
                let matches = this.scoped(|this| {
                    this.at(case.pattern.span, |this| this.match_pattern(subject, case))
                })?;
                this.when(matches, |this| {
                    let passes =
                        case.guard.as_ref().map_or(Ok(matches), |guard| this.condition(guard))?;
                    this.when(passes, |this| {
                        this.statements(&case.body)?;
                        this.builder.push(ir::Stmt::Break(done));
                        Ok(())
                    })
                })
            })
        })
    }

    /// Whether the pattern matches. If it does, its names have been bound.
    fn match_pattern(&mut self, subject: Value, case: &MatchCase) -> Result<Value> {
        let span = self.span;
        let name = |name: &str| Expr { kind: ExprKind::Name(name.into()), span };
        let set = |target: &str, flag| {
            let value = Expr { kind: ExprKind::Constant(Constant::Bool(flag)), span };
            Stmt { kind: StmtKind::Assign { targets: vec![name(target)], value }, span }
        };
        let mut names = Vec::new();
        captures(&case.pattern, &mut |captured| names.push(captured));
        let results: Vec<String> =
            names.iter().chain([&MATCHED]).map(|name| (*name).into()).collect();
        let only = MatchCase {
            pattern: case.pattern.clone(),
            guard: None,
            body: vec![set(MATCHED, true)],
        };
        let test =
            [Stmt { kind: StmtKind::Match { subject: name(SUBJECT), cases: vec![only] }, span }];
        let mut mentions = Mentions::default();
        walk_expressions(&test, &mut |expression| mentions.names.extend(expression.as_name()));
        let body = results.iter().map(|result| set(result, false)).chain(test.clone()).collect();
        let outcome = self.call_island(
            IslandCode::Statements { body, results },
            &mentions,
            Some(Term::object(subject)),
        )?;
        let last = Place::Item(self.object(outcome.clone())?, Term::literal(Literal::Int(-1)));
        let flag = self.read(&last)?;
        let matches = self.truth(&flag)?;
        self.when(matches, |this| this.take_results(outcome, &names))?;
        Ok(matches)
    }
}
