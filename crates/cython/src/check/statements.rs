//! Statements: the dispatch on their kind, `if`, `with gil` and blocks of directives.

use std::cell::RefCell;

use hotloop_ir::Diagnostic;

use super::assignments::{assigned_value, assignment, augmented_assignment, deletion};
use super::closures::{definition, match_statement};
use super::exceptions::{assertion, context_manager, raise, try_except};
use super::imports::{import, import_from};
use super::loops::{for_from_loop, for_loop, while_loop};
use super::parallel::parallel_block;
use super::prologue::returned;
use super::rules::{for_effect, holding};
use super::targets::{named_target, type_of_target, write_target};
use super::{ExprChecker, Result, Steps};
use crate::model::constants::evaluate_constant;
use crate::model::directives::apply_directives;
use crate::model::query::call_parts;
use crate::resolve::Region;
use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast::{self, ExprKind, NodeId, StmtKind as Syntax, WithItem};

use crate::directives;
use crate::model::magic::Magic;
use crate::model::symbols::Value as Literal;
use crate::model::types::Type;
use crate::typed::{Block, Expr, Gil, StmtKind};

#[derive(Clone, Copy)]
pub struct StmtChecker<'a> {
    pub expressions: ExprChecker<'a>,
    pub errors: &'a RefCell<Vec<Diagnostic>>,
    /// Only the statements that assign to undeclared variables matter.
    pub is_inferring: bool,
    pub in_loop: bool,
    /// The `parallel()` block whose members share each `prange` here.
    pub team: Option<&'a Region>,
}

impl StmtChecker<'_> {
    pub fn statements(&self, body: &[ast::Stmt]) -> Block {
        let mut block = Vec::new();
        for statement in body {
            if !self.is_inferring || self.names.definitions.contains(&statement.id) {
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
            Syntax::Expr(value) => {
                StmtKind::Evaluate(for_effect(self, super::cpp::discarded(self.expression(value)?)))
            }
            Syntax::Assign { targets, value } => {
                StmtKind::Evaluate(assignment(self, targets, value)?)
            }
            Syntax::AnnAssign { target, value: Some(value), .. } => {
                StmtKind::Evaluate(assignment(self, std::slice::from_ref(target), value)?)
            }
            Syntax::AugAssign { target, op, value } => {
                StmtKind::Evaluate(augmented_assignment(self, target, *op, value)?)
            }
            Syntax::CVariables(variables) => {
                for (variable, source) in
                    variables.iter().filter_map(|it| Some((it, it.value.as_ref()?)))
                {
                    let this = self.at(variable.span);
                    let target = named_target(&this, node, &variable.name);
                    let value = assigned_value(&this, source, type_of_target(&this, &target))?;
                    block.push(this.evaluate(write_target(&this, target, value)?));
                }
                return Ok(());
            }
            Syntax::Delete(targets) => StmtKind::Evaluate(deletion(self, targets)?),
            Syntax::Return(value) => {
                let ty = &self.function.signature.result;
                let value =
                    value.as_ref().map(|value| self.expression_for(value, Some(ty))).transpose()?;
                let none = || ty.is_object().then(|| self.literal(Literal::None));
                returned(self, value.or_else(none))?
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
            Syntax::While { test, body, orelse } => while_loop(self, test, body, orelse),
            Syntax::For { target, iter, body, orelse, is_async: false } => {
                for_loop(self, node, target, iter, [body, orelse])?.kind
            }
            Syntax::ForFrom(header) => for_from_loop(self, header)?.kind,
            Syntax::Raise { exc, cause } => raise(self, exc.as_ref(), cause.as_ref())?,
            Syntax::Assert { test, msg } => assertion(self, test, msg.as_ref())?,
            Syntax::Try { body, handlers, orelse, finalbody, is_star } => {
                let body = if handlers.is_empty() {
                    self.statements(body)
                } else {
                    vec![try_except(self, node, [body, orelse], handlers, *is_star)?]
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
                    evaluate_constant(self.declarations, self.function.environment(), test)?
                        .is_true();
                block.extend(self.statements(if holds { body } else { orelse }));
                return Ok(());
            }
            Syntax::Match { subject, cases } => match_statement(self, node, subject, cases)?.kind,
            Syntax::Import(names) => StmtKind::Evaluate(self.sequence(Steps(
                names.iter().map(|alias| import(self, node, alias)).collect::<Result<_>>()?,
            ))),
            Syntax::ImportFrom { module, names, level } => {
                let module = module.as_deref().unwrap_or("");
                StmtKind::Evaluate(import_from(self, node, module, names, *level)?)
            }
            Syntax::FunctionDef(function) if function.c.is_none() => {
                definition(self, statement, &function.name)?
            }
            Syntax::ClassDef(class) if class.c.is_none() => {
                definition(self, statement, &class.name)?
            }
            Syntax::TypeAlias { name, .. } => definition(self, statement, name)?,
            Syntax::For { .. } | Syntax::With { .. } => {
                return Err(self.error("this statement needs an `async def`"));
            }
            Syntax::Nonlocal(_) if self.function.enclosure.is_some() => return Ok(()),
            Syntax::Nonlocal(_) => {
                return Err(self.error("`nonlocal` needs a function around this one"));
            }

            _ => return Err(self.error("this declaration is not allowed inside a function")),
        };
        block.push(self.statement(kind));
        Ok(())
    }

    /// The condition of a statement. If it has an error, the blocks are checked all the same: they
    /// may assign the very variables that it lacks the types of.
    pub fn test_of(&self, test: &ast::Expr) -> Expr {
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
        let (named, arguments, keywords) = call_parts(&first.context_expr);
        match (self.names.special(named).map(Magic::named), arguments) {
            (None, _)
                if first.optional_vars.is_none()
                    && self.type_of(&first.context_expr)? == Type::MUTEX =>
            {
                let mutex = self.expression(&first.context_expr)?;
                Ok(vec![holding(self, mutex, self.with_statement(node, rest, body)?)])
            }
            (None, _) => {
                Ok(vec![context_manager(self, first, || self.with_statement(node, rest, body))?])
            }
            (Some(Some(Magic::Parallel)), []) if rest.is_empty() => {
                Ok(vec![parallel_block(self, node, keywords, body)?])
            }
            (Some(_), _) => {
                let directives = &apply_directives(
                    self.declarations,
                    self.function.scope,
                    *self.directives,
                    [&first.context_expr],
                    directives::Target::Block,
                )?;
                self.directed(directives).with_statement(node, rest, body)
            }
        }
    }

    /// Notes an error, so that checking can go on.
    fn recover<T>(&self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.errors.borrow_mut().push(error)).ok()
    }
}
