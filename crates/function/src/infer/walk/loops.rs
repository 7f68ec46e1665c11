//! `while` and `for`, with `break`, `continue` and `else`.

use std::cell::RefCell;

use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast;
use hotloop_syntax::ast::Expr;

use crate::infer::error::{Result, refuse};
use crate::infer::operations::iteration::{begin_iteration, unrolled_items};
use crate::infer::solution::JoinKind;
use crate::infer::walk::assignment::assign_item;
use crate::infer::walk::closures::{copied_variables, share};
use crate::infer::walk::expressions::{iterable_expression, lenient_condition};
use crate::infer::walk::flow::Flow;
use crate::infer::walk::joins::Join;
use crate::infer::walk::parallel::ParallelLoop;
use crate::infer::walk::peeling::{FirstIteration, Peeled, iterations, leave_first_iteration};
use crate::infer::walk::statements::{Enclosing, statements};
use crate::resolve::{Changes, Jumps, Location, has_yield};
use crate::typed::{Header, Label, Operand, Stmt};
use crate::{Internal, Type};

/// A place that jumps lead to, with what the paths that have arrived agree on.
pub struct Target {
    join: RefCell<Join>,
    /// That of the block or the loop that is there.
    pub label: Label,
    jump: fn(Label) -> Stmt,
}

impl Target {
    /// The end of a new block.
    pub fn after_block(flow: &mut Flow, kind: JoinKind) -> Self {
        Self { join: flow.join(kind).into(), label: flow.cx.builder.new_label(), jump: Stmt::Break }
    }

    /// The head of the loop that has this label.
    pub fn next_iteration(join: Join, label: Label) -> Self {
        Self { join: join.into(), label, jump: Stmt::Continue }
    }

    /// Ends the current path, which gets here with no jump.
    pub fn arrive(&self, flow: &mut Flow) -> Result<()> {
        self.join.borrow_mut().arrive(flow.cx, &mut flow.variables)
    }

    /// Ends the current path with a jump to here.
    pub fn jump(&self, flow: &mut Flow) -> Result<()> {
        self.join.borrow_mut().arrive_by(flow.cx, &mut flow.variables, (self.jump)(self.label))
    }

    pub fn into_join(self) -> Join {
        self.join.into_inner()
    }
}

/// Where the jumps in a loop's body lead.
#[derive(Clone, Copy)]
pub struct Exits<'a> {
    /// An unrolled body with no `continue` needs none.
    pub next: Option<&'a Target>,
    pub end: &'a Target,
    /// In a peeled first iteration, the variables whose types it changes.
    pub peeled: &'a [Peeled],
}

/// A `break` or a `continue`.
pub fn jump(flow: &mut Flow, exits: Option<Exits>, exit: Exit) -> Result<()> {
    match exits {
        Some(Exits { end, peeled, .. }) if exit == Exit::Break => {
            leave_first_iteration(flow, peeled);
            end.jump(flow)
        }
        Some(Exits { next: Some(next), .. }) => next.jump(flow),
        _ => refuse!(flow.cx, "this statement must be inside a loop"),
    }
}

/// Makes the current place the head of a loop that makes these changes.
fn begin_head(flow: &mut Flow, changes: &Changes) -> Result<Join> {
    let head = Join::head(flow.cx, &mut flow.variables, JoinKind::NextIteration, changes)?;
    flow.variables.path = Some(head.entry.clone());
    Ok(head)
}

/// The parts that `while` and `for` statements have in common.
#[derive(Clone, Copy)]
pub struct Loop<'a> {
    pub within: Enclosing<'a>,
    pub body: &'a [ast::Stmt],
    pub orelse: &'a [ast::Stmt],
}

impl Loop<'_> {
    pub fn while_statement(self, flow: &mut Flow, whole: &ast::Stmt, test: &Expr) -> Result<()> {
        self.breakable(flow, |flow, end| {
            let first = FirstIteration::new(flow);
            let join = begin_head(flow, &flow.changes(std::slice::from_ref(whole), None))?;
            let (label, mut done) = (flow.cx.builder.new_label(), flow.join(JoinKind::Exhausted));
            let head = flow.nested(|flow| {
                flow.cx.builder.begin(Header::Loop(label, test.span));
                iterations(flow, first, join, |flow, join, peeled| {
                    let holds = lenient_condition(flow, test);
                    let leave = |flow: &mut Flow| {
                        leave_first_iteration(flow, peeled);
                        done.arrive_by(flow.cx, &mut flow.variables, Stmt::Break(label))
                    };
                    flow.branch(holds, |_| Ok(()), leave)?;
                    self.iteration(flow, Target::next_iteration(join, label), end, peeled)
                })
            })?;
            let at_head = head.at_head(flow.cx, &mut flow.variables);
            done.merged.iter_mut().for_each(|states| states.fill_from(&at_head));
            flow.variables.path = done.merged;
            Ok(())
        })
    }

    pub fn for_statement(self, flow: &mut Flow, target: &Expr, iter: &Expr) -> Result<()> {
        let iterable = flow.attempt(|flow| iterable_expression(flow, iter));
        let changes = flow.changes(self.body, Some(target));
        if let Some(iterable) = &iterable {
            flow.cx.keep(iterable);
            let copied = copied_variables(flow.cx, &iterable.ty);
            if let Some(symbol) = copied.into_iter().find(|it| changes.assigned.contains(it)) {
                return Err(share(flow.cx, symbol));
            } else if let Some(items) = unrolled_items(flow.cx, iterable) {
                return self.breakable(flow, |flow, end| self.unrolled(flow, target, items, end));
            }
            let header = Location { span: target.span.to(iter.span), ..flow.cx.location };
            if matches!(&iterable.ty, Type::Internal(Internal::ParallelRange | Internal::ParallelIndex, bounds) if !bounds.is_empty())
                && flow.cx.may_start_threads()
                && matches!(Jumps::of(self.body), Jumps { breaks: false, returns: false, .. })
                && !has_yield(self.body)
                && let Some(parallel) =
                    flow.at(header, |flow| ParallelLoop::new(flow, target, self.body))?
            {
                flow.at(header, |flow| parallel.walk(flow, self, target, iterable))?;
                statements(flow, self.within, self.orelse);
                return Ok(());
            }
        }
        self.breakable(flow, |flow, end| {
            let first = FirstIteration::new(flow);
            let join = begin_head(flow, &changes)?;
            let head = flow.nested(|flow| {
                let begun = iterable
                    .map(|it| flow.at(iter, |flow| begin_iteration(flow.cx, &it)))
                    .transpose()?;
                let (item, label) = begun.unzip();
                let label = label.unwrap_or_else(|| flow.cx.builder.new_label());
                iterations(flow, first, join, |flow, join, peeled| {
                    assign_item(flow, target, item.clone());
                    self.iteration(flow, Target::next_iteration(join, label), end, peeled)
                })
            })?;
            flow.variables.path = Some(head.at_head(flow.cx, &mut flow.variables));
            Ok(())
        })
    }

    /// Appends what `repeat` does, and then the `else` clause. `repeat` is given the target of
    /// `break`, which skips both.
    pub fn breakable(
        self,
        flow: &mut Flow,
        repeat: impl FnOnce(&mut Flow, &Target) -> Result<()>,
    ) -> Result<()> {
        let (end, breaks) =
            (Target::after_block(flow, JoinKind::AfterLoop), Jumps::of(self.body).breaks);
        flow.nested(|flow| {
            if breaks {
                flow.cx.builder.begin(Header::Block(end.label));
            }
            let was_in_loop = std::mem::replace(&mut flow.variables.is_in_loop, true);
            let outcome = repeat(flow, &end);
            flow.variables.is_in_loop = was_in_loop;
            outcome?;
            statements(flow, self.within, self.orelse);
            if breaks {
                end.arrive(flow)?;
                flow.variables.path = end.into_join().merged;
            }
            Ok(())
        })
    }

    /// Appends one iteration, whose end and whose every `continue` lead to `next`.
    pub fn iteration(
        self,
        flow: &mut Flow,
        next: Target,
        end: &Target,
        peeled: &[Peeled],
    ) -> Result<Join> {
        self.walk_body(flow, Exits { next: Some(&next), end, peeled });
        next.arrive(flow).map(|()| next.into_join())
    }

    fn walk_body(self, flow: &mut Flow, exits: Exits) {
        statements(flow, Enclosing { exits: Some(exits), ..self.within }, self.body);
    }

    fn unrolled(
        self,
        flow: &mut Flow,
        target: &Expr,
        items: Vec<Operand>,
        end: &Target,
    ) -> Result<()> {
        let continues = Jumps::of(self.body).continues;
        flow.each_copy(items, |flow, item| {
            if !continues {
                assign_item(flow, target, Some(item));
                self.walk_body(flow, Exits { next: None, end, peeled: &[] });
                return Ok(());
            }
            let next = Target::after_block(flow, JoinKind::NextIteration);
            let next = flow.nested(|flow| {
                flow.cx.builder.begin(Header::Block(next.label));
                assign_item(flow, target, Some(item));
                self.iteration(flow, next, end, &[])
            });
            next.map(|next| flow.variables.path = next.merged)
        })
    }
}
