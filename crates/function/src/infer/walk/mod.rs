//! One pass over a function's syntax tree. It follows the order of evaluation and the flow of
//! control, and leaves the types of operators and calls to [`super::operations`].

mod calls;
mod closures;
mod comprehensions;
mod exceptions;
mod expressions;
mod generators;
mod joins;
mod loops;
mod parallel;
mod peeling;
mod statements;
mod states;
mod subscripts;
mod variables;
mod with_blocks;

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::rc::Rc;

use hotloop_lower::scopes::Scopes;
use hotloop_syntax::ast;
use hotloop_syntax::ast::Expr;

use crate::infer::context::Context;
use crate::infer::effects::Effects;
use crate::infer::error::{Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::branches::Branch;
use crate::infer::operations::convert::convert;
use crate::infer::variants::{Variant, Variants};
use crate::infer::walk::exceptions::Clause;
use crate::infer::walk::joins::join_branch;
use crate::infer::walk::loops::Target;
use crate::infer::walk::parallel::Reduction;
use crate::infer::walk::peeling::Peeled;
use crate::infer::walk::variables::Variables;
use crate::resolve::{Changes, Location};
use crate::typed::{Block, Function, Operand, Origin, Stmt, Word};
use crate::types::Closure;
use crate::{Internal, Type, with_room};

/// Where the walk is, as far as control goes.
pub struct Walker<'a, 'v, 'h> {
    cx: &'a mut Context<'v, 'h>,
    source: &'a Source,
    variables: Variables,
    /// The user's loops around this statement.
    loops: Scopes<Target, Infallible>,
    /// Those of the parallel loop around this statement.
    reductions: Vec<Reduction>,
    peeled: Vec<Peeled>,
    /// The `except` clause around this statement.
    clause: Option<Clause>,
}

/// Types a variant once, by what its solution says so far.
pub fn infer_pass(
    variants: &mut Variants,
    source: &Rc<Source>,
    variant: &Variant,
) -> Result<(Function, Effects)> {
    let mut cx =
        Context::new(variants, source.clone(), variant.globals, variant.mode, variant.call_site);
    let (variables, (loops, reductions, peeled, clause)) =
        (Variables::new(source), Default::default());
    let mut walker = Walker { cx: &mut cx, source, variables, loops, reductions, peeled, clause };
    walker.parameters(variant)?;
    walker.statements(&source.scope.tree.body);
    if walker.variables.is_reached()
        && let Err(error) = walker.return_value(Operand::none())
    {
        walker.cx.record(error.help("a path reaches the end of the function, and returns None"));
    }
    let locals = walker.variables.end_region();
    if let Some(error) = cx.recorded_error() {
        return Err(error.clone());
    }
    let (name, result) =
        (source.scope.tree.name.clone(), cx.solution().result().cloned().unwrap_or(Type::None));
    let function = cx.builder.finish(name, result, locals, variant.mode.fastmath);
    let is_removable = |statement: &Stmt| match statement {
        Stmt::Let { op, .. } => op.is_removable(),
        _ => matches!(statement, Stmt::Set(..) | Stmt::Return(_)),
    };
    cx.effects.is_constant = cx.effects.constants.iter().flatten().all(Option::is_some)
        && function.body.body.iter().all(is_removable);
    Ok((function, cx.effects))
}

impl Walker<'_, '_, '_> {
    fn parameters(&mut self, variant: &Variant) -> Result<()> {
        let (scope, tree) = (&self.source.scope, &self.source.scope.tree);
        let mut symbols: Vec<_> =
            tree.parameters.iter().filter_map(|it| scope.symbol_named(&it.name)).collect();
        symbols.extend(variant.closure.iter().flat_map(|closure| &*closure.captured));
        if tree.is_async {
            refuse!(self.cx, "coroutines cannot be compiled");
        } else if symbols.len() != variant.arguments.len() {
            refuse!(self.cx, "{} does not take {} arguments", tree.name, variant.arguments.len());
        }
        let (mut constants, mut arguments) = (variant.constants.iter(), Vec::new());
        for ((symbol, ty), strength) in
            symbols.iter().zip(&variant.arguments).zip(&variant.strengths)
        {
            let mut argument = self
                .cx
                .builder
                .parameter(self.source.resolution.variable(*symbol).name.clone(), ty);
            (argument.origin, argument.is_stable, argument.strength) =
                (Origin::Shared, true, strength.clone());
            for (word, bits) in argument.words.iter_mut().zip(&mut constants) {
                *word = bits.map_or(*word, Word::Constant);
            }
            let (name, options) = (self.variables.name(*symbol), &self.source.definition.options);
            if let Some((_, value)) = options.literals.iter().find(|it| *it.0 == *name)
                && variant.closure.is_none()
            {
                argument = convert(self.cx, value.into(), ty)?;
            }
            self.cx.provenance.note_declared(&argument);
            arguments.push(argument);
        }
        self.declare_cells()?;
        let captured = arguments.split_off(tree.parameters.len());
        if let (Some(closure @ Closure { is_recursive: true, .. }), Some(own)) =
            (&variant.closure, scope.symbol)
        {
            self.assign_name(
                own,
                Operand::internal(Internal::Closure(closure.clone()), &captured),
                false,
            )?;
        }
        for (symbol, value) in symbols[arguments.len()..].iter().zip(captured) {
            self.variables.bind(self.cx, *symbol, value, true, false)?;
        }
        symbols
            .into_iter()
            .zip(arguments)
            .try_for_each(|(symbol, it)| self.assign_name(symbol, it, false))
    }

    /// Cells are left out, as no path has its own.
    fn changes(&self, body: &[ast::Stmt], target: Option<&Expr>) -> Changes {
        let mut changes = self.source.resolution.changes(&self.source.scope, body, target);
        changes.assigned.retain(|symbol| self.variables.cell(*symbol).is_none());
        changes
    }

    /// Runs `walk` with errors and failures pointing at `node`.
    fn at<T>(&mut self, node: impl Into<Location>, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.cx.location, node.into());
        let outcome = with_room(|| walk(self));
        self.cx.location = outer;
        outcome
    }

    /// The block of the statements that `walk` appends.
    fn block<T>(&mut self, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Block, T)> {
        let depth = self.cx.builder.open();
        let outcome = with_room(|| walk(self));
        let block = self.cx.builder.close(depth);
        Ok((block, outcome?))
    }

    /// Runs `walk`, and then ends the loops and blocks that it has begun.
    fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.cx.builder.depth();
        let outcome = walk(self);
        self.cx.builder.end(depth);
        outcome
    }

    /// Runs `walk`, and then releases the temporaries that it has made.
    fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let statement = self.cx.builder.begin_statement();
        let outcome = walk(self);
        self.cx.builder.end_statement(statement, self.variables.is_reached());
        outcome
    }

    /// Records the error of `walk`, if it has one, so that the pass can go on and infer more.
    fn attempt<T>(&mut self, walk: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let before = self.variables.path.clone();
        let outcome = walk(self).map_err(|error| {
            self.variables.path = before;
            self.cx.record(error);
        });
        outcome.ok()
    }

    /// A two-way branch whose ways may assign variables.
    fn choose(
        &mut self,
        condition: Word,
        then: impl FnOnce(&mut Self) -> Result<Operand>,
        otherwise: impl FnOnce(&mut Self) -> Result<Operand>,
    ) -> Result<Operand> {
        if let Some(bits) = condition.bits() {
            return if bits != 0 { then(self) } else { otherwise(self) };
        }
        let entry = self.variables.path.clone().unwrap_or_default();
        let first = self.block(then);
        let after_then = self.variables.path.replace(entry.clone());
        let second = self.block(otherwise);
        let paths = [after_then, self.variables.path.replace(entry)];
        let mut branch = match Branch::new(self.cx, [first, second])? {
            ControlFlow::Continue(branch) => branch,
            ControlFlow::Break(stand_in) => return Ok(stand_in),
        };
        join_branch(self.cx, &mut self.variables, paths, &mut branch.arms)?;
        Ok(branch.finish(self.cx, condition))
    }

    fn branch(
        &mut self,
        condition: Word,
        then: impl FnOnce(&mut Self) -> Result<()>,
        otherwise: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let then = |this: &mut Self| then(this).map(|()| Operand::none());
        self.choose(condition, then, |this| otherwise(this).map(|()| Operand::none())).map(drop)
    }
}
