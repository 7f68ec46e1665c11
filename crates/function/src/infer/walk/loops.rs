//! `while` and `for`, with `break`, `continue` and `else`.

use hotloop_lower::scopes::{Exit, Scope};
use hotloop_syntax::ast;
use hotloop_syntax::ast::{Expr, ExprKind};

use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::iteration::{as_iterable, begin_iteration, unrolled_items};
use crate::infer::solution::JoinKind;
use crate::infer::walk::Walker;
use crate::infer::walk::closures::{copied_variables, share};
use crate::infer::walk::joins::Join;
use crate::infer::walk::states::State;
use crate::resolve::has_yield;
use crate::resolve::{Changes, Jumps, Location};
use crate::typed::{Header, Label, Operand, Stmt};
use crate::{Internal, Type};

/// Where a `break` or a `continue` leads, and the label of the block or the loop that is there.
#[derive(Clone)]
pub struct Target {
    pub join: Join,
    pub label: Label,
    pub jump: fn(Label) -> Stmt,
}

impl Walker<'_, '_, '_> {
    pub(super) fn join(&self, kind: JoinKind) -> Join {
        Join::new(self.cx, &self.variables, kind)
    }

    /// A target at the end of a new block.
    pub(super) fn target(&mut self, kind: JoinKind) -> Target {
        Target { join: self.join(kind), label: self.cx.builder.new_label(), jump: Stmt::Break }
    }

    pub(super) fn jump(&mut self, exit: Exit) -> Result<()> {
        if exit == Exit::Break {
            self.leave_first_iteration();
        }
        let Some(Target { join, label, jump }) = self.loops.target(exit) else {
            refuse!(self.cx, "this statement must be inside a loop");
        };
        join.arrive_by(self.cx, &mut self.variables, jump(*label))
    }

    /// Runs `walk` inside a loop with these targets of `continue` and `break`. Gives them back,
    /// with the paths that have arrived.
    pub(super) fn in_loop<T>(
        &mut self,
        [next, end]: [Target; 2],
        walk: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, [Target; 2])> {
        self.loops.push(Scope::Loop { end, next }, 0);
        let outcome = walk(self);
        let Some(Scope::Loop { end, next }) = self.loops.pop() else {
            return Err(Error::Consequent);
        };
        Ok((outcome?, [next, end]))
    }

    /// Appends what `repeat` does, then the `else` clause, and makes `break` skip the rest.
    pub(super) fn breakable(
        &mut self,
        body: &[ast::Stmt],
        orelse: &[ast::Stmt],
        repeat: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (end, breaks) = (self.target(JoinKind::AfterLoop), Jumps::of(body).breaks);
        self.nested(|this| {
            if breaks {
                this.cx.builder.begin(Header::Block(end.label));
            }
            // Each iteration sets the target of `continue` for itself.
            let ((), [_, mut end]) = this.in_loop([end.clone(), end], repeat)?;
            this.statements(orelse);
            if breaks {
                end.join.arrive(this.cx, &mut this.variables)?;
                this.variables.path = end.join.merged;
            }
            Ok(())
        })
    }

    /// Appends one iteration, whose end and whose every `continue` lead to `next`.
    pub(super) fn iteration(&mut self, next: Target, body: &[ast::Stmt]) -> Result<Join> {
        *self.loops.target(Exit::Continue).ok_or(Error::Consequent)? = next;
        self.statements(body);
        let mut next = self.loops.target(Exit::Continue).ok_or(Error::Consequent)?.join.clone();
        next.arrive(self.cx, &mut self.variables).map(|()| next)
    }

    fn head(&mut self, changes: &Changes) -> Result<Join> {
        let head = Join::head(self.cx, &mut self.variables, JoinKind::NextIteration, changes)?;
        self.variables.path = Some(head.entry.clone());
        Ok(head)
    }

    pub(super) fn while_statement(
        &mut self,
        whole: &ast::Stmt,
        test: &Expr,
        body: &[ast::Stmt],
        orelse: &[ast::Stmt],
    ) -> Result<()> {
        self.breakable(body, orelse, |this| {
            let first = this.peel();
            let join = this.head(&this.changes(std::slice::from_ref(whole), None))?;
            let (label, mut done) = (this.cx.builder.new_label(), this.join(JoinKind::Exhausted));
            let head = this.nested(|this| {
                this.cx.builder.begin(Header::Loop(label, test.span));
                this.iterations(first, join, |this, join| {
                    let holds = this.lenient_condition(test);
                    let leave = |this: &mut Self| {
                        this.leave_first_iteration();
                        done.arrive_by(this.cx, &mut this.variables, Stmt::Break(label))
                    };
                    this.branch(holds, |_| Ok(()), leave)?;
                    this.iteration(Target { join, label, jump: Stmt::Continue }, body)
                })
            })?;
            let at_head = head.at_head(this.cx, &mut this.variables);
            done.merged.iter_mut().for_each(|states| states.fill_from(&at_head));
            this.variables.path = done.merged;
            Ok(())
        })
    }

    pub(super) fn for_statement(
        &mut self,
        target: &Expr,
        iter: &Expr,
        body: &[ast::Stmt],
        orelse: &[ast::Stmt],
    ) -> Result<()> {
        let (iterable, changes) =
            (self.attempt(|this| this.iterable_expression(iter)), self.changes(body, Some(target)));
        if let Some(iterable) = &iterable {
            self.cx.keep(iterable);
            let copied = copied_variables(self.cx, &iterable.ty);
            if let Some(symbol) = copied.into_iter().find(|it| changes.assigned.contains(it)) {
                return Err(share(self.cx, symbol));
            } else if let Some(items) = unrolled_items(self.cx, iterable) {
                return self.breakable(body, orelse, |this| this.unrolled(target, items, body));
            }
            let header = Location { span: target.span.to(iter.span), ..self.cx.location };
            if matches!(&iterable.ty, Type::Internal(Internal::ParallelRange | Internal::ParallelIndex, bounds) if !bounds.is_empty())
                && self.cx.may_start_threads()
                && matches!(Jumps::of(body), Jumps { breaks: false, returns: false, .. })
                && !has_yield(body)
                && self.at(header, |this| this.parallel_for(target, iterable, body))?
            {
                self.statements(orelse);
                return Ok(());
            }
        }
        self.breakable(body, orelse, |this| {
            let first = this.peel();
            let join = this.head(&changes)?;
            let head = this.nested(|this| {
                let begun = iterable
                    .map(|it| this.at(iter, |this| begin_iteration(this.cx, &it)))
                    .transpose()?;
                let (item, label) = begun.unzip();
                let label = label.unwrap_or_else(|| this.cx.builder.new_label());
                this.iterations(first, join, |this, join| {
                    this.assign_item(target, item.clone());
                    this.iteration(Target { join, label, jump: Stmt::Continue }, body)
                })
            })?;
            this.variables.path = Some(head.at_head(this.cx, &mut this.variables));
            Ok(())
        })
    }

    /// Without an item, or if it does not fit, the target's variables have failed.
    pub(super) fn assign_item(&mut self, target: &Expr, item: Option<Operand>) {
        let assign =
            |item| self.attempt(|this| this.scoped(|this| this.assign(target, item, false)));
        if item.and_then(assign).is_none() {
            self.changes(&[], Some(target))
                .assigned
                .into_iter()
                .for_each(|it| self.variables.set_state(it, State::Failed));
        }
    }

    fn unrolled(&mut self, target: &Expr, items: Vec<Operand>, body: &[ast::Stmt]) -> Result<()> {
        let continues = Jumps::of(body).continues;
        self.each_copy(items, |this, item| {
            if !continues {
                this.assign_item(target, Some(item));
                this.statements(body);
                return Ok(());
            }
            let next = this.target(JoinKind::NextIteration);
            let next = this.nested(|this| {
                this.cx.builder.begin(Header::Block(next.label));
                this.assign_item(target, Some(item));
                this.iteration(next, body)
            });
            next.map(|next| this.variables.path = next.merged)
        })
    }

    /// Walks a copy of something for each item, as long as a path leads on.
    pub(super) fn each_copy(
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

    /// What a loop runs over. A list display is only read, so it is kept off the heap.
    pub(super) fn iterable_expression(&mut self, iter: &Expr) -> Result<Operand> {
        self.at(iter, |this| {
            let operand = match &iter.kind {
                ExprKind::List(_) => this.display_as_tuple(iter)?,
                _ => this.used_once(iter)?,
            };
            as_iterable(this.cx, operand)
        })
    }
}
