//! Statements: the dispatch on their kind, `if`, `import`, `match` and blocks of directives.

use hotloop_ir::Routine;
use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast::{
    self, Alias, Constant, ExprKind, MatchCase, NodeId, StmtKind as Syntax, WithItem,
};
use hotloop_syntax::scoping::Mentions;

use super::rules::{Place, Rules, SUBJECT, Steps};
use super::targets::Target;
use super::{Checker, Purpose, Result};
use crate::directives;
use crate::model::magic::Magic;
use crate::model::symbols::Value as Literal;
use crate::model::types::Type;
use crate::typed::{Block, Expr, Gil, ObjectOp, Stmt, StmtKind};
use crate::unit::tables;

/// The variable in which a pattern's closure says whether it matched. No program can spell it.
const MATCHED: &str = ".matched";

impl Checker<'_> {
    pub(super) fn statements(&self, body: &[ast::Stmt]) -> Block {
        let mut block = Vec::new();
        for statement in body {
            if self.purpose != Purpose::Inference || self.names.definitions.contains(&statement.id)
            {
                self.recover(self.at(statement.span).add_statement(statement, &mut block));
            }
        }
        block
    }

    fn add_statement(&self, statement: &ast::Stmt, block: &mut Block) -> Result<()> {
        let node = statement.id;
        let kind = match &statement.kind {
            Syntax::Expr(ast::Expr { kind: ExprKind::Constant(_), .. })
            | Syntax::Pass
            | Syntax::Global(_)
            | Syntax::AnnAssign { value: None, .. } => return Ok(()),
            // Python 2's statement takes the GIL by itself.
            Syntax::Expr(call @ ast::Expr { kind: ExprKind::Call { func, .. }, .. })
                if self.directives.is_python2() && self.names.builtin(func) == Some("print") =>
            {
                self.with_gil(|_| self.under(Gil::Held).expression(call))?.kind
            }
            Syntax::Expr(value) => StmtKind::Evaluate(self.expression(value)?),
            Syntax::Assign { targets, value } => {
                StmtKind::Evaluate(self.assignment(targets, value)?)
            }
            Syntax::AnnAssign { target, value: Some(value), .. } => {
                StmtKind::Evaluate(self.assignment(std::slice::from_ref(target), value)?)
            }
            Syntax::AugAssign { target, op, value } => {
                StmtKind::Evaluate(self.augmented_assignment(target, *op, value)?)
            }
            Syntax::CVariables(variables) => {
                for (variable, source) in
                    variables.iter().filter_map(|it| Some((it, it.value.as_ref()?)))
                {
                    let this = self.at(variable.span);
                    let target = this.named_target(node, &variable.name);
                    let value = this.assigned_value(source, this.type_of_target(&target))?;
                    block.push(this.evaluate(this.write_target(target, value)?));
                }
                return Ok(());
            }
            Syntax::Delete(targets) => StmtKind::Evaluate(self.deletion(targets)?),
            Syntax::Return(value) => {
                let ty = &self.function.signature.result;
                let value =
                    value.as_ref().map(|value| self.expression_for(value, Some(ty))).transpose()?;
                self.returned(
                    value.or_else(|| ty.is_object().then(|| self.literal(Literal::None))),
                )?
            }
            Syntax::Break | Syntax::Continue if !self.in_loop => {
                return Err(self.error("`break` and `continue` must be inside a loop"));
            }
            Syntax::Break => StmtKind::Jump(Exit::Break),
            Syntax::Continue => StmtKind::Jump(Exit::Continue),
            Syntax::If { test, body, orelse } => {
                let test = self.test_of(test);
                let branch = |body, is_dead| {
                    if test.known_truth() == Some(is_dead) {
                        Vec::new()
                    } else {
                        self.statements(body)
                    }
                };
                StmtKind::If { then: branch(body, false), otherwise: branch(orelse, true), test }
            }
            Syntax::While { test, body, orelse } => self.while_loop(test, body, orelse),
            Syntax::For { target, iter, body, orelse, is_async: false } => {
                self.for_loop(node, target, iter, [body, orelse])?.kind
            }
            Syntax::ForFrom(header) => self.for_from_loop(header)?.kind,
            Syntax::Raise { exc, cause } => self.raise(exc.as_ref(), cause.as_ref())?,
            Syntax::Assert { test, msg } => self.assertion(test, msg.as_ref())?,
            Syntax::Try { body, handlers, orelse, finalbody, is_star } => {
                let body = if handlers.is_empty() {
                    self.statements(body)
                } else {
                    vec![self.try_except(node, [body, orelse], handlers, *is_star)?]
                };
                if finalbody.is_empty() {
                    block.extend(body);
                    return Ok(());
                }
                StmtKind::Finally { body, last: self.statements(finalbody) }
            }
            Syntax::With { items, body, is_async: false } => {
                return self.with_statement(node, items, body).map(|body| block.extend(body));
            }
            Syntax::Gil { acquire, condition, body } => {
                return self
                    .gil_statement(*acquire, condition.as_ref(), body)
                    .map(|body| block.extend(body));
            }
            Syntax::CompileTimeIf { test, body, orelse } => {
                let holds =
                    self.declarations.evaluate(self.function.environment(), test)?.is_true();
                block.extend(self.statements(if holds { body } else { orelse }));
                return Ok(());
            }
            Syntax::Match { subject, cases } => self.match_statement(node, subject, cases)?.kind,
            Syntax::Import(names) => StmtKind::Evaluate(self.sequence(Steps(
                names.iter().map(|alias| self.import(node, alias)).collect::<Result<_>>()?,
            ))),
            Syntax::ImportFrom { module, names, level } => StmtKind::Evaluate(self.import_from(
                node,
                module.as_deref().unwrap_or(""),
                names,
                *level,
            )?),
            Syntax::FunctionDef(function) if function.c.is_none() => {
                self.definition(statement, &function.name)?
            }
            Syntax::ClassDef(class) if class.c.is_none() => {
                self.definition(statement, &class.name)?
            }
            Syntax::TypeAlias { name, .. } => self.definition(statement, name)?,
            Syntax::For { .. } | Syntax::With { .. } => {
                return Err(self.error("this statement needs an `async def`"));
            }
            Syntax::Nonlocal(_) => {
                return Err(self.error("`nonlocal` needs a function around this one"));
            }
            Syntax::Unsupported(what) => return Err(self.error(format!("{what} is not supported"))),
            _ => return Err(self.error("this declaration is not allowed inside a function")),
        };
        block.push(self.statement(kind));
        Ok(())
    }

    /// The condition of a statement. If it has an error, the blocks are checked all the same: they
    /// may assign the very variables that it lacks the types of.
    pub(super) fn test_of(&self, test: &ast::Expr) -> Expr {
        self.recover(self.condition(test)).unwrap_or_else(|| self.temporary(Type::BINT))
    }

    fn gil_statement(
        &self,
        acquire: bool,
        condition: Option<&ast::Expr>,
        body: &[ast::Stmt],
    ) -> Result<Block> {
        if let Some(condition) = condition
            && !self.constant_condition(condition, "the condition of `with gil` or `with nogil`")?
        {
            return Ok(self.statements(body));
        }
        match (acquire, self.gil) {
            (true, Gil::Held) => Err(self.error("the GIL is already held here")),
            (false, Gil::Released) => Err(self.error("the GIL is already released here")),
            // A `raise` takes the GIL by itself, and only if it must.
            (true, _) if matches!(body, [ast::Stmt { kind: Syntax::Raise { .. }, .. }]) => {
                Ok(self.statements(body))
            }
            _ => Ok(vec![self.statement(StmtKind::Gil {
                acquire,
                body: self.under(Gil::after(acquire)).statements(body),
            })]),
        }
    }

    /// Each item is a directive, `parallel()` or a context manager.
    fn with_statement(
        &self,
        node: NodeId,
        items: &[WithItem],
        body: &[ast::Stmt],
    ) -> Result<Block> {
        let [first, rest @ ..] = items else { return Ok(self.statements(body)) };
        let (named, arguments, keywords) = match &first.context_expr.kind {
            ExprKind::Call { func, args, keywords } => (&**func, &args[..], &keywords[..]),
            _ => (&first.context_expr, &[][..], &[][..]),
        };
        match (self.names.special(named).map(Magic::named), arguments) {
            (None, _) => {
                Ok(vec![self.context_manager(first, || self.with_statement(node, rest, body))?])
            }
            (Some(Some(Magic::Parallel)), []) if rest.is_empty() => {
                Ok(vec![self.parallel_block(node, keywords, body)?])
            }
            (Some(_), _) => {
                let directives = &self.declarations.apply_directives(
                    self.function.scope,
                    *self.directives,
                    [&first.context_expr],
                    directives::Target::Block,
                )?;
                Checker { rules: Rules { directives, ..self.rules }, ..*self }
                    .with_statement(node, rest, body)
            }
        }
    }

    fn import_module(&self, name: &str, members: tables::Constant, level: u32) -> Expr {
        let arguments = [
            self.string(name),
            self.globals(),
            self.null(),
            self.constant_object(members),
            self.constant(Type::INT, level.into()),
        ];
        self.apply(Routine::PyImportImportModuleLevelObject, Type::OBJECT, arguments)
    }

    fn import_member(&self, module: Expr, name: &str) -> Expr {
        self.apply(Routine::ImportFrom, Type::OBJECT, [module, self.string(name)])
    }

    fn import(&self, node: NodeId, alias: &Alias) -> Result<Expr> {
        let below = alias.name.split('.').skip(1).filter(|_| alias.asname.is_some());
        let module = below
            .fold(self.import_module(&alias.name, tables::Constant::None, 0), |outer, name| {
                self.import_member(outer, name)
            });
        self.write_target(self.named_target(node, alias.bound_name()), module)
    }

    fn import_from(&self, node: NodeId, module: &str, names: &[Alias], level: u32) -> Result<Expr> {
        if names.iter().any(|alias| alias.name == "*") {
            return Err(self.error("`import *` is allowed only at the top level of a module"));
        }
        let (members, mut steps) = (
            names.iter().map(|alias| tables::Constant::Str(alias.name.clone())).collect(),
            Steps::default(),
        );
        let module =
            steps.bind(self.import_module(module, tables::Constant::Tuple(members), level));
        for alias in names {
            steps.push(self.write_target(
                self.named_target(node, alias.bound_name()),
                self.import_member(module.clone(), &alias.name),
            )?);
        }
        Ok(self.sequence(steps))
    }

    /// `return name, ...`.
    fn return_all(&self, names: &[&str]) -> ast::Stmt {
        ast::Expr::new(
            ExprKind::Tuple(names.iter().map(|name| ast::Expr::name(*name, self.span)).collect()),
            self.span,
        )
        .into_return()
    }

    fn result_at(&self, results: Expr, position: i128) -> Result<Expr> {
        self.read(Place::Item {
            object: results,
            key: self.literal(Literal::Int(position)),
            ty: None,
        })
    }

    /// A `def`, `class` or `type` statement, which binds `name`.
    fn definition(&self, statement: &ast::Stmt, name: &str) -> Result<StmtKind> {
        let body = vec![statement.clone(), self.return_all(&[name])];
        let results =
            self.closure(statement.id, body, &Mentions::of(std::slice::from_ref(statement)), None)?;
        Ok(StmtKind::Evaluate(
            self.write_target(self.named_target(statement.id, name), self.result_at(results, 0)?)?,
        ))
    }

    /// Python matches each pattern. Guards and bodies stay typed code.
    fn match_statement(
        &self,
        node: NodeId,
        subject: &ast::Expr,
        cases: &[MatchCase],
    ) -> Result<Stmt> {
        let mut steps = Steps::default();
        let subject =
            steps.bind(self.apply(ObjectOp::Hold, Type::OBJECT, [self.object_of(subject)?]));
        let case = |case: &MatchCase| {
            let mut test =
                self.at(case.pattern.span).pattern(node, subject.clone(), &case.pattern)?;
            if let Some(guard) = &case.guard {
                test = self.short_circuit(ast::BoolOp::And, test, || self.condition(guard))?;
            }
            Ok((test, self.statements(&case.body)))
        };
        Ok(self.prepared(steps, StmtKind::Cases(cases.iter().map(case).collect::<Result<_>>()?)))
    }

    /// Whether the pattern matches. If it does, its names have been bound.
    fn pattern(&self, node: NodeId, subject: Expr, pattern: &ast::Pattern) -> Result<Expr> {
        let (span, mut names, mut steps) = (self.span, Vec::new(), Steps::default());
        let set = |name: &str, flag| {
            ast::Expr::name(name, span).assign(ast::Expr::constant(Constant::Bool(flag), span))
        };
        pattern.captures(&mut |captured| names.push(captured));
        let results = [&names[..], &[MATCHED]].concat();
        let only =
            MatchCase { pattern: pattern.clone(), guard: None, body: vec![set(MATCHED, true)] };
        let test = [ast::Stmt::new(
            Syntax::Match { subject: ast::Expr::name(SUBJECT, span), cases: vec![only] },
            span,
        )];
        let body = results
            .iter()
            .map(|result| set(result, false))
            .chain(test.clone())
            .chain([self.return_all(&results)])
            .collect();
        let outcome = steps.bind(self.closure(node, body, &Mentions::of(&test), Some(subject))?);
        let matches = steps.bind(self.truth(self.result_at(outcome.clone(), -1)?)?);
        let take = |(name, position)| {
            let target: Target = self.named_target(node, name);
            Ok(self
                .evaluate(self.write_target(target, self.result_at(outcome.clone(), position)?)?))
        };
        steps.push(self.block(vec![
            self.when(
                matches.clone(),
                names.into_iter().zip(0..).map(take).collect::<Result<_>>()?,
            ),
        ]));
        Ok(self.scoped(matches.after(steps.0)))
    }
}
