//! The flow of control through one pass: the tree so far, and the variables on the current path.
//!
//! This is all the state that an expression needs. What a statement must also know of the statements
//! around it is passed down as an [`Enclosing`](super::statements::Enclosing).

use std::ops::ControlFlow;

use hotloop_syntax::ast;
use hotloop_syntax::ast::{BoolOp, Expr};

use crate::infer::context::Context;
use crate::infer::error::Result;
use crate::infer::loader::Source;
use crate::infer::operations::branches::Branch;
use crate::infer::solution::JoinKind;
use crate::infer::walk::joins::{Join, join_branch};
use crate::infer::walk::variables::Variables;
use crate::resolve::{Changes, Location};
use crate::typed::{Block, Operand, Word};
use crate::with_room;

pub struct Flow<'a, 'v, 'h> {
    pub cx: &'a mut Context<'v, 'h>,
    pub source: &'a Source,
    pub variables: Variables,
}

impl Flow<'_, '_, '_> {
    /// Cells are left out, as no path has its own.
    pub fn changes(&self, body: &[ast::Stmt], target: Option<&Expr>) -> Changes {
        let mut changes = self.source.resolution.changes(&self.source.scope, body, target);
        changes.assigned.retain(|symbol| self.variables.cell(*symbol).is_none());
        changes
    }

    /// Runs `walk` with errors and failures pointing at `node`.
    pub fn at<T>(&mut self, node: impl Into<Location>, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.cx.location, node.into());
        let outer_place = self.cx.builder.place.replace(self.cx.location.span);
        let outcome = with_room(|| walk(self));
        (self.cx.location, self.cx.builder.place) = (outer, outer_place);
        outcome
    }

    /// The block of the statements that `walk` appends.
    pub fn block<T>(&mut self, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Block, T)> {
        let depth = self.cx.builder.open();
        let outcome = with_room(|| walk(self));
        let block = self.cx.builder.close(depth);
        Ok((block, outcome?))
    }

    /// Runs `walk`, and then ends the loops and blocks that it has begun.
    pub fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.cx.builder.depth();
        let outcome = walk(self);
        self.cx.builder.end(depth);
        outcome
    }

    /// Runs `walk`, and then releases the temporaries that it has made.
    pub fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let statement = self.cx.builder.begin_statement();
        let outcome = walk(self);
        self.cx.builder.end_statement(statement, self.variables.is_reached());
        outcome
    }

    /// Records the error of `walk`, if it has one, so that the pass can go on and infer more.
    pub fn attempt<T>(&mut self, walk: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let before = self.variables.path.clone();
        let outcome = walk(self).map_err(|error| {
            self.variables.path = before;
            self.cx.record(error);
        });
        outcome.ok()
    }

    /// A two-way branch whose ways may assign variables.
    pub fn choose(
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

    pub fn branch(
        &mut self,
        condition: Word,
        then: impl FnOnce(&mut Self) -> Result<()>,
        otherwise: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let then = |this: &mut Self| then(this).map(|()| Operand::none());
        self.choose(condition, then, |this| otherwise(this).map(|()| Operand::none())).map(drop)
    }

    /// `first and rest`, or `first or rest`. It is constant if either decides it.
    pub fn short_circuit(
        &mut self,
        op: BoolOp,
        first: Word,
        rest: impl FnOnce(&mut Self) -> Result<Word>,
    ) -> Result<Word> {
        let (deciding, mut known) = (op == BoolOp::Or, None);
        let goes_on = if deciding { self.cx.builder.not(first) } else { first };
        let rest = |this: &mut Self| {
            let truth = rest(this)?;
            known = truth.bits();
            Ok(Operand::bool(truth))
        };
        let truth = self.choose(goes_on, rest, |_| Ok(Operand::bool(deciding)))?.words[0];
        Ok(if known == Some(deciding.into()) { Word::from(deciding) } else { truth })
    }

    /// Runs `walk`, which evaluates operands for something that is about to use them.
    pub fn operands<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.cx.waiting.len();
        let outcome = walk(self);
        self.cx.waiting.truncate(outer);
        outcome
    }

    /// Walks a copy of something for each item, as long as a path leads on.
    pub fn each_copy(
        &mut self,
        items: Vec<Operand>,
        mut walk: impl FnMut(&mut Self, Operand) -> Result<()>,
    ) -> Result<()> {
        let outer = self.variables.copy;
        let outcome = items.into_iter().enumerate().try_for_each(|(number, item)| {
            self.variables.copy = self.cx.solution().copy(outer, number);
            self.cx.variants.charge(1)?;
            if self.variables.is_reached() { walk(self, item) } else { Ok(()) }
        });
        self.variables.copy = outer;
        outcome
    }

    pub fn join(&self, kind: JoinKind) -> Join {
        Join::new(self.cx, &self.variables, kind)
    }
}
