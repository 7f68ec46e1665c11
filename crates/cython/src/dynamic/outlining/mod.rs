//! Gives generators, coroutines and closures C's semantics, by moving the parts of them that
//! involve C into *outlined functions*, which become machine code.
//!
//! An outlined function is the largest statement or expression that neither suspends nor defines
//! anything. It takes the variables that it mentions and returns those that it assigns. Variables
//! that no object can stand for live in a *frame*, a `bytearray` that each call of the function
//! makes.
//!
//! Class bodies, default values and the rest of the top level get outlined functions too: see
//! [`top_level`].

mod analysis;
mod cutting;
mod frames;
mod top_level;

use std::collections::HashMap;
use std::sync::Arc;

use hotloop_ir::Span;

use self::analysis::{Enclosing, Surroundings};
use self::cutting::Cutter;
use self::top_level::top_level;
use super::Result;
use super::scopes::{Local, Scope};
use crate::directives::Target;
use crate::model::symbols::Capture;
use crate::model::symbols::{Declarations, Declared, Function, ScopeId, Symbol};
use crate::unit::InterpretedClosure;
use hotloop_syntax::ast::*;
use hotloop_syntax::build::{prepend, start_of};
use hotloop_syntax::deeper;
use hotloop_syntax::scoping::bound_names;
use hotloop_syntax::visit::try_each;

/// Rewrites the parts of `module` that are not machine code, and declares their outlined functions.
pub fn outline(declarations: &mut Declarations, module: &mut [Stmt]) -> Result {
    let mut outliner = Outliner::new(declarations);
    outliner.around.outer_function.name = "<module>".into();
    top_level(&mut outliner, module)?;
    let outlining = outliner.cutter.functions;
    declare(declarations, outlining);
    Ok(())
}

/// As [`outline`], for closures.
pub fn outline_closures(
    declarations: &mut Declarations,
    closures: &mut [InterpretedClosure],
) -> Result {
    // Outlined functions spell the type of a captured variable by a name that is made for it.
    let mut spellings = HashMap::new();
    for Capture { ty, .. } in closures.iter().flat_map(|closure| &closure.captures) {
        let name = format!("__hotloop_type{}__", spellings.len());
        let name = spellings.entry(ty.clone()).or_insert(name);
        declarations[ScopeId::MAIN].symbols.insert(name.clone(), Symbol::Type(ty.clone()));
    }
    let mut outliner = Outliner::new(declarations);
    // One that only names a C function is there because machine code cannot make its object.
    let is_name = |closure: &InterpretedClosure| matches!(&closure.body[0].kind, StmtKind::Return(Some(value)) if value.as_path().is_some());
    for closure in closures.iter_mut().filter(|closure| !is_name(closure)) {
        let home = &declarations[closure.function];
        let span = closure.span(home);
        let scope = closure.scope(|ty| CType::named(&spellings[ty], span));
        let parameters =
            closure.captures.iter().map(|it| Parameter::new(it.parameter(), None, span));
        let mut function = FunctionDef::new(
            &home.name,
            parameters.collect(),
            std::mem::take(&mut closure.body),
            span,
        );
        outliner.around.directives = home.directives;
        outliner.around.classes.clone_from(&home.enclosing);
        outliner.around.specialisation.clone_from(&home.specialisation);
        outliner.body(&mut function, scope, Vec::new(), Vec::new())?;
        closure.body = function.body;
    }
    let outlining = outliner.cutter.functions;
    declare(declarations, outlining);
    Ok(())
}

fn declare(declarations: &mut Declarations, outlining: Vec<Function>) {
    for outlined in outlining {
        let name = outlined_name(declarations.functions.len());
        let symbol = Symbol::Function([outlined.add_to(declarations)].into());
        declarations[ScopeId::MAIN].symbols.insert(name, symbol);
    }
}

/// `position` is the outlined function's among all functions.
fn outlined_name(position: usize) -> String {
    format!("__hotloop_outlined{position}__")
}

/// Walks the code, and replaces what involves C by calls.
struct Outliner<'a> {
    around: Surroundings<'a>,
    cutter: Cutter,
}

/// Where a value waits between Python and an outlined function.
fn held(span: Span) -> Expr {
    Expr::name("__hotloop_value__", span)
}

impl<'a> Outliner<'a> {
    fn new(declarations: &'a Declarations) -> Self {
        Self { around: Surroundings::new(declarations), cutter: Cutter::default() }
    }

    /// Visits the body of a function or a class, if `statement` defines one.
    fn definition(&mut self, statement: &mut Stmt) -> Result {
        let outer = self.around.directives;
        match &mut statement.kind {
            StmtKind::FunctionDef(function)
                if function.c.is_none()
                    && !self.around.declarations.constructs.contains_key(&function.span) =>
            {
                self.around.direct(&function.decorator_list, Target::Function)?;
                self.function(Arc::make_mut(function))?;
            }
            StmtKind::ClassDef(class) => {
                self.around.direct(&class.decorator_list, Target::Class)?;
                self.around.names.scopes.push(self.around.names.class_scope(class));
                self.around.classes.push(class.name.clone());
                let body = &mut Arc::make_mut(class).body;
                if self.around.names.in_function() {
                    self.block(body)?
                } else {
                    top_level(self, body)?
                }
                self.around.classes.pop();
                self.around.names.scopes.pop();
            }
            _ => {}
        }
        self.around.directives = outer;
        Ok(())
    }

    fn function(&mut self, function: &mut FunctionDef) -> Result {
        let mut scope = self.around.names.function_scope(function)?;
        let (prologue, arrivals) = frames::lay_out_frame(&self.around, function, &mut scope)?;
        self.body(function, scope, prologue, arrivals)
    }

    fn body(
        &mut self,
        function: &mut FunctionDef,
        scope: Scope,
        mut prologue: Vec<Stmt>,
        arrivals: Vec<Expr>,
    ) -> Result {
        let outer = std::mem::replace(&mut self.around.outer_function, Enclosing::new(function));
        self.around.names.scopes.push(scope);
        for name in arrivals {
            prologue.push(held(name.span).assign(name.clone()));
            self.statement(name.clone().assign(held(name.span)), &mut prologue)?;
        }
        self.block(&mut function.body)?;
        let scope = self.around.names.scopes.pop().unwrap_or_default();
        let span = start_of(function.span);
        for name in std::mem::replace(&mut self.around.outer_function, outer).passed {
            match scope.names.get(&name) {
                _ if function.parameters.iter().any(|parameter| parameter.name == name) => {}
                Some(Local::Plain | Local::Inferred) => {
                    prologue
                        .push(Expr::name(name, span).assign(Expr::constant(Constant::None, span)));
                }
                _ => {}
            }
        }
        prepend(&mut function.body, prologue);
        Ok(())
    }

    fn block(&mut self, body: &mut Vec<Stmt>) -> Result {
        for statement in std::mem::take(body) {
            deeper(|| self.statement(statement, body))?;
        }
        Ok(())
    }

    fn statement(&mut self, mut statement: Stmt, out: &mut Vec<Stmt>) -> Result {
        let span = statement.span;
        match &mut statement.kind {
            StmtKind::CVariables(variables) => {
                let values = variables.iter_mut().filter_map(|variable| {
                    Some(Expr::name(&variable.name, variable.span).assign(variable.value.take()?))
                });
                let assignments: Vec<_> = values.collect();
                variables.retain(|variable| !self.around.is_framed(&variable.name));
                out.push(statement);
                return assignments.into_iter().try_for_each(|it| self.statement(it, out));
            }
            StmtKind::Nonlocal(names) => {
                names.retain(|name| !self.around.is_framed(name));
                if names.is_empty() {
                    statement.kind = StmtKind::Pass;
                }
            }
            StmtKind::FunctionDef(_) | StmtKind::ClassDef(_) => self.definition(&mut statement)?,
            _ => {}
        }
        if self.around.is_outlined(&statement) {
            out.push(self.cutter.cut_statement(&mut self.around, statement));
            return Ok(());
        }
        let saved = (
            self.around.directives,
            self.around.outer_function.is_guarded,
            self.around.outer_function.is_in_loop,
        );
        let (mut after, mut untyped) = (None, Vec::new());
        match &mut statement.kind {
            StmtKind::Assign { targets, value } => {
                self.expression(value, false)?;
                if targets.iter().any(|target| self.around.stores_to_c(target)) {
                    let targets = std::mem::replace(targets, vec![held(span)]);
                    after = Some(Stmt::new(StmtKind::Assign { targets, value: held(span) }, span));
                }
            }
            StmtKind::AugAssign { target, op, value } => {
                self.expression(value, false)?;
                if self.around.stores_to_c(target) {
                    let kind =
                        StmtKind::AugAssign { target: target.take(), op: *op, value: held(span) };
                    (statement, after) =
                        (held(span).assign(value.take()), Some(Stmt::new(kind, span)));
                }
            }
            StmtKind::For { target, iter, body, orelse, .. } => {
                untyped = self.type_loop_variables(target, iter, [body, orelse]);
                self.expression(iter, false)?;
                if self.around.stores_to_c(target) {
                    body.insert(0, std::mem::replace(target, held(span)).assign(held(span)));
                }
            }
            StmtKind::If { test, .. } | StmtKind::While { test, .. } => {
                self.expression(test, true)?
            }
            StmtKind::With { items, .. } => {
                self.around.direct(items.iter().map(|item| &item.context_expr), Target::Block)?;
                items.retain(|item| !self.around.names.is_directive(&item.context_expr));
                items
                    .iter_mut()
                    .try_for_each(|item| self.expression(&mut item.context_expr, false))?;
            }
            // These hold targets and patterns, which are no values.
            StmtKind::Delete(_) | StmtKind::AnnAssign { .. } | StmtKind::Gil { .. } => {}
            StmtKind::Match { subject, .. } => self.expression(subject, false)?,
            StmtKind::ForFrom(header) => {
                let ForFrom { start, stop, step, .. } = &mut **header;
                [start, stop]
                    .into_iter()
                    .chain(step)
                    .try_for_each(|it| self.expression(it, false))?;
            }
            _ => try_each(|each| statement.expressions_mut(each), |it| self.expression(it, false))?,
        }
        self.around.outer_function.is_guarded |=
            matches!(statement.kind, StmtKind::Try { .. } | StmtKind::With { .. });
        self.around.outer_function.is_in_loop |= statement.is_loop();
        try_each(|each| statement.blocks_mut(each), |block| self.block(block))?;
        (
            self.around.directives,
            self.around.outer_function.is_guarded,
            self.around.outer_function.is_in_loop,
        ) = saved;
        if let Some(scope) = self.around.names.scopes.last_mut() {
            scope.names.extend(untyped.into_iter().map(|name| (name, Local::Plain)));
        }
        out.push(statement);
        out.extend(after.map(|it| {
            if self.around.is_outlined(&it) {
                self.cutter.cut_statement(&mut self.around, it)
            } else {
                it
            }
        }));
        Ok(())
    }

    /// Gives the undeclared variables of a loop the types of its items, unless its blocks assign to
    /// them too. Returns their names.
    fn type_loop_variables(
        &mut self,
        target: &Expr,
        iter: &Expr,
        blocks: [&[Stmt]; 2],
    ) -> Vec<String> {
        let mut typed = self.around.names.loop_variables(target, iter);
        typed.extend(self.around.byte_variable(target, iter));
        for block in blocks {
            bound_names(block, &mut |bound| typed.retain(|(name, _)| name != bound));
        }
        let Some(scope) = self.around.names.scopes.last_mut() else { return Vec::new() };
        typed.retain(|(name, _)| matches!(scope.names.get(name), Some(Local::Plain)));
        scope.names.extend(typed.clone());
        typed.into_iter().map(|(name, _)| name).collect()
    }

    /// `is_test` says that only the truth of the value matters, so it may be a pointer.
    fn expression(&mut self, expression: &mut Expr, is_test: bool) -> Result {
        if !self.around.involves_c(expression) {
            return Ok(());
        }
        if self.around.can_stand_alone(expression) && !self.around.stays_python(expression) {
            *expression = self.cutter.cut_expression(&mut self.around, expression.take(), is_test);
            return Ok(());
        }
        let depth = self.around.names.scopes.len();
        match &mut expression.kind {
            ExprKind::Lambda(function) => {
                let mut defaults =
                    Arc::make_mut(function).parameters.iter_mut().flat_map(|it| &mut it.default);
                defaults.try_for_each(|default| self.expression(default, false))?;
                self.around.names.scopes.push(self.around.names.function_scope(function)?);
                if let StmtKind::Return(Some(value)) = &mut Arc::make_mut(function).body[0].kind {
                    self.expression(value, false)?;
                }
            }
            ExprKind::GeneratorExp { elt, generators }
            | ExprKind::ListComp { elt, generators }
            | ExprKind::SetComp { elt, generators }
            | ExprKind::DictComp { value: elt, generators, .. } => {
                for at in 0..generators.len() {
                    let mut scope = self.around.names.comprehension_scope(&generators[at..=at]);
                    scope.names.extend(
                        self.around.byte_variable(&generators[at].target, &generators[at].iter),
                    );
                    self.expression(&mut generators[at].iter, false)?;
                    self.around.names.scopes.push(scope);
                    generators[at]
                        .ifs
                        .iter_mut()
                        .try_for_each(|test| self.expression(test, true))?;
                }
                self.expression(elt, false)?;
                if let ExprKind::DictComp { key, .. } = &mut expression.kind {
                    self.expression(key, false)?;
                }
            }
            ExprKind::NamedExpr { value, .. } => self.expression(value, false)?,
            ExprKind::Call { func, args, keywords } => {
                // A C function or method is no value, so it stays where it is called.
                let is_framed = |path: Vec<&str>| self.around.is_framed(path[0]);
                if func.as_path().is_none_or(is_framed) {
                    self.expression(func, false)?;
                }
                let keywords = keywords.iter_mut().map(|keyword| &mut keyword.value);
                args.iter_mut().chain(keywords).try_for_each(|arg| self.expression(arg, false))?;
            }
            _ => deeper(|| {
                try_each(|each| expression.children_mut(each), |it| self.expression(it, false))
            })?,
        }
        self.around.names.scopes.truncate(depth);
        Ok(())
    }
}
