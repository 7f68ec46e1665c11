//! Statements. In a constant expression they are executed rather than emitted.

use hotloop_ir::{CompareOp, Label, MAX_NESTED_ARMS, Scalar, Span, Stmt, Value};

use super::convert::{builtin_operand, to_scalar};
use super::expressions::{self, expression};
use super::returns::Returns;
use super::{Context, variables};
use crate::emitter::Mode;
use crate::error::{Fallible, error};
use crate::memory::term::Term;
use crate::sema::resolve::declarations;
use crate::sema::{Evaluator, Qualified};
use crate::syntax::ast::{self, Declaration, Expr, Initializer, Region, Section, StmtKind};

/// How a statement ends. In emitted code, all but `Next` mean only that its end is unreachable.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Next,
    Break,
    Continue,
    Return,
    Goto,
}

/// What `break` and `continue` do inside one loop or switch.
struct JumpTarget {
    exit: Label,
    /// `None` in a switch.
    next: Option<Stmt>,
    is_used: bool,
}

/// Lowers the body of one inlined function, or the kernel's own code. Control flow stays inside a
/// body, so this owns everything that a statement can jump to.
pub struct Body<'a> {
    /// The loops and switches around the current statement, outermost first.
    jump_targets: Vec<JumpTarget>,
    /// The regions around it by their numbers, each with whether a jump leaves it.
    regions: Vec<(usize, Label, bool)>,
    returns: Returns<'a>,
}

impl<'a> Body<'a> {
    pub fn begin(cx: &mut Context<'a>, result: Qualified<'a>) -> Self {
        Self { jump_targets: Vec::new(), regions: Vec::new(), returns: Returns::begin(cx, result) }
    }

    /// The value of the call at `span`.
    pub fn finish(self, cx: &mut Context<'a>, span: Span) -> Fallible<Term<'a>> {
        self.returns.finish(cx, span)
    }

    /// Statements that can never run are not lowered.
    pub fn statements(&mut self, cx: &mut Context<'a>, all: &'a [ast::Stmt<'a>]) -> Fallible<Flow> {
        for statement in all {
            let flow = self.statement(cx, statement)?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn scoped_statement(
        &mut self,
        cx: &mut Context<'a>,
        statement: &'a ast::Stmt<'a>,
    ) -> Fallible<Flow> {
        cx.in_new_scope(|cx| self.statement(cx, statement))
    }

    fn statement(&mut self, cx: &mut Context<'a>, statement: &'a ast::Stmt<'a>) -> Fallible<Flow> {
        let span = statement.span;
        cx.emit.charge(1, span)?;
        cx.emit.move_to(span);
        match statement.kind {
            StmtKind::Expr(expr) => expression(cx, expr).map(|_| Flow::Next),
            StmtKind::Declare(all) => declare_locals(cx, all).map(|()| Flow::Next),
            StmtKind::Block(all) => cx.in_new_scope(|cx| self.statements(cx, all)),
            StmtKind::If { .. } if arms(statement).nth(MAX_NESTED_ARMS).is_some() => {
                self.ladder(cx, statement)
            }
            StmtKind::If { constexpr, condition, then, otherwise } => {
                self.if_statement(cx, constexpr, condition, then, otherwise)
            }
            StmtKind::Loop(repeated) if cx.emit.mode() == Mode::Constant => {
                cx.in_new_scope(|cx| self.run_loop(cx, repeated))
            }
            StmtKind::Loop(repeated) => cx.in_new_scope(|cx| self.emit_loop(cx, repeated, span)),
            StmtKind::Switch(value, sections) => {
                cx.in_new_scope(|cx| self.switch(cx, value, sections))
            }
            StmtKind::Break => self.jump(cx, Flow::Break, span),
            StmtKind::Continue => self.jump(cx, Flow::Continue, span),
            StmtKind::Return(value) => self.returns.lower(cx, value, span).map(|()| Flow::Return),
            StmtKind::Region(region) => self.region(cx, region, span),
            StmtKind::Leave(number) | StmtKind::Repeat(number)
                if cx.emit.mode() != Mode::Constant
                    && let Some((_, label, is_left)) =
                        self.regions.iter_mut().rfind(|it| it.0 == number) =>
            {
                let leaves = matches!(statement.kind, StmtKind::Leave(_));
                *is_left |= leaves;
                cx.ir().push(if leaves { Stmt::Break(*label) } else { Stmt::Continue(*label) });
                Ok(Flow::Goto)
            }
            StmtKind::Leave(_) | StmtKind::Repeat(_) | StmtKind::Label(_) | StmtKind::Goto(_) => {
                Err(error("`goto` cannot be used in a constant expression", span))
            }
        }
    }

    fn region(&mut self, cx: &mut Context<'a>, region: Region<'a>, span: Span) -> Fallible<Flow> {
        if cx.emit.mode() == Mode::Constant {
            return cx.in_new_scope(|cx| self.statements(cx, region.body));
        }
        let user_span =
            Some(span).filter(|span| region.is_loop && cx.emit.user_span(*span) == Some(*span));
        let label = cx.ir().function.new_label(user_span);
        self.regions.push((region.number, label, false));
        if region.is_loop {
            cx.emit.open_loop()
        } else {
            cx.emit.open()
        }
        let flow = cx.in_new_scope(|cx| self.statements(cx, region.body))?;
        let statement = if region.is_loop {
            cx.ir().extend(Vec::from_iter((flow == Flow::Next).then_some(Stmt::Break(label))));
            Stmt::Loop { label, body: cx.emit.close_loop() }
        } else {
            Stmt::Block { label, body: cx.emit.close() }
        };
        cx.ir().push(statement);
        Ok(if self.regions.pop().is_some_and(|it| it.2) { Flow::Next } else { flow })
    }

    fn if_statement(
        &mut self,
        cx: &mut Context<'a>,
        constexpr: bool,
        test: &'a Expr<'a>,
        then: &'a ast::Stmt<'a>,
        otherwise: Option<&'a ast::Stmt<'a>>,
    ) -> Fallible<Flow> {
        let then = Some(then);
        let mut branch = |cx: &mut Context<'a>, taken: Option<_>| {
            taken.map_or(Ok(Flow::Next), |taken| self.scoped_statement(cx, taken))
        };
        let condition = if_condition(cx, constexpr, test)?;
        if let Some(holds) = cx.emit.known_condition(condition, test.span)? {
            return branch(cx, if holds { then } else { otherwise });
        }
        let (then, first) = cx.in_region(|cx| branch(cx, then))?;
        let (otherwise, second) = cx.in_region(|cx| branch(cx, otherwise))?;
        cx.ir().push(Stmt::If { condition, then, otherwise });
        Ok(if first == Flow::Next { first } else { second })
    }

    /// A long `else if` ladder, as one block that each arm leaves at its end.
    fn ladder(&mut self, cx: &mut Context<'a>, first: &'a ast::Stmt<'a>) -> Fallible<Flow> {
        let (label, mut last_flow) = (cx.ir().label(), Flow::Next);
        let (mut has_branches, mut reaches_end) = (false, false);
        cx.emit.open();
        for arm in arms(first) {
            let StmtKind::If { constexpr, condition: test, then, .. } = arm.kind else {
                last_flow = self.scoped_statement(cx, arm)?;
                break;
            };
            let condition = if_condition(cx, constexpr, test)?;
            match cx.emit.known_condition(condition, test.span)? {
                Some(false) => {}
                Some(true) => {
                    last_flow = self.scoped_statement(cx, then)?;
                    break;
                }
                None => {
                    let (mut then, flow) = cx.in_region(|cx| self.scoped_statement(cx, then))?;
                    then.extend((flow == Flow::Next).then_some(Stmt::Break(label)));
                    (has_branches, reaches_end) = (true, reaches_end || flow == Flow::Next);
                    cx.ir().push(Stmt::If { condition, then, otherwise: Vec::new() });
                }
            }
        }
        if has_branches {
            let body = cx.emit.close();
            cx.ir().push(Stmt::Block { label, body });
        } else {
            cx.emit.splice();
        }
        Ok(if reaches_end { Flow::Next } else { last_flow })
    }

    fn jump(&mut self, cx: &mut Context<'a>, flow: Flow, span: Span) -> Fallible<Flow> {
        if cx.emit.mode() == Mode::Constant {
            return Ok(flow);
        }
        let exit = self.jump_targets.iter_mut().rev().find_map(|jump| {
            let exit =
                if flow == Flow::Break { Stmt::Break(jump.exit) } else { jump.next.clone()? };
            jump.is_used |= Some(&exit) == jump.next.as_ref();
            Some(exit)
        });
        let exit = exit.ok_or_else(|| error("this is not inside a loop", span))?;
        cx.ir().push(exit);
        Ok(flow)
    }

    /// Lowers a body in which `break` leaves `exit` and `continue` is `next`. Says if `next` was used.
    fn with_jump(
        &mut self,
        cx: &mut Context<'a>,
        exit: Label,
        next: Option<Stmt>,
        body: impl FnOnce(&mut Self, &mut Context<'a>) -> Fallible<Flow>,
    ) -> Fallible<(Flow, bool)> {
        self.jump_targets.push(JumpTarget { exit, next, is_used: false });
        let flow = body(self, cx)?;
        let jump = self.jump_targets.pop();
        Ok((flow, jump.is_some_and(|jump| jump.is_used)))
    }

    /// Lowers a body whose `continue` goes to its end, and whose `break` goes there too unless
    /// there is an `exit`. Says whether the end can be reached.
    pub fn continuable(
        &mut self,
        cx: &mut Context<'a>,
        exit: Option<Label>,
        body: impl FnOnce(&mut Self, &mut Context<'a>) -> Fallible<Flow>,
    ) -> Fallible<bool> {
        let label = cx.ir().label();
        cx.emit.open();
        let (flow, is_used) =
            self.with_jump(cx, exit.unwrap_or(label), Some(Stmt::Break(label)), body)?;
        if is_used {
            let body = cx.emit.close();
            cx.ir().push(Stmt::Block { label, body });
        } else {
            cx.emit.splice();
        }
        Ok(is_used || flow == Flow::Next)
    }

    /// A loop is inside a block of its own, so that its counter lives no longer than it does.
    fn emit_loop(
        &mut self,
        cx: &mut Context<'a>,
        repeated: &'a ast::Loop<'a>,
        span: Span,
    ) -> Fallible<Flow> {
        let user_span = Some(span).filter(|span| cx.emit.user_span(*span) == Some(*span));
        let (outer, label) = (cx.ir().label(), cx.ir().function.new_label(user_span));
        cx.emit.open();
        if let Some(start) = &repeated.start {
            self.statement(cx, start)?;
        }
        cx.emit.open_loop();
        let mut repeats = !repeated.tests_first || leave_unless(cx, repeated.condition, label)?;
        repeats = repeats
            && self.continuable(cx, Some(label), |body, cx| {
                body.scoped_statement(cx, &repeated.body)
            })?;
        if let (true, Some(step)) = (repeats, repeated.step) {
            expression(cx, step)?;
        }
        repeats = repeats && (repeated.tests_first || leave_unless(cx, repeated.condition, label)?);
        let body = cx.emit.close_loop();
        // `do { ... } while (0)`, as in macros, is no loop.
        cx.ir().push(if repeats {
            Stmt::Loop { label, body }
        } else {
            Stmt::Block { label, body }
        });
        if matches!(repeated.start, Some(ast::Stmt { kind: StmtKind::Declare(_), .. })) {
            let body = cx.emit.close();
            cx.ir().push(Stmt::Block { label: outer, body });
        } else {
            cx.emit.splice();
        }
        Ok(Flow::Next)
    }

    fn run_loop(&mut self, cx: &mut Context<'a>, repeated: &'a ast::Loop<'a>) -> Fallible<Flow> {
        if let Some(start) = &repeated.start {
            self.statement(cx, start)?;
        }
        let mut tests = repeated.tests_first;
        loop {
            if let (true, Some(test)) = (std::mem::replace(&mut tests, true), repeated.condition) {
                let holds = expressions::condition(cx, test)?;
                if cx.emit.known_condition(holds, test.span)? == Some(false) {
                    return Ok(Flow::Next);
                }
            }
            match self.scoped_statement(cx, &repeated.body)? {
                Flow::Break => return Ok(Flow::Next),
                flow @ (Flow::Return | Flow::Goto) => return Ok(flow),
                Flow::Next | Flow::Continue => {}
            }
            if let Some(step) = repeated.step {
                expression(cx, step)?;
            }
        }
    }

    /// Emits one `if` for each section, which runs if the switch is entered at it or before it.
    fn switch(
        &mut self,
        cx: &mut Context<'a>,
        value: &'a Expr<'a>,
        sections: &'a [Section<'a>],
    ) -> Fallible<Flow> {
        let entry = switch_entry(cx, value, sections)?;
        // A variable declared with no value can be used by later sections.
        for statement in
            sections.iter().flat_map(|section| section.body).filter(|s| is_bare_declaration(s))
        {
            self.statement(cx, statement)?;
        }
        let label = cx.ir().label();
        cx.emit.open();
        let (flow, _) = self.with_jump(cx, label, None, |body, cx| {
            for (position, section) in sections.iter().enumerate() {
                let condition = cx.ir().compare_with(CompareOp::Le, entry, position as i64);
                match cx.emit.known_condition(condition, value.span)? {
                    Some(false) => {}
                    Some(true) => match body.section(cx, section)? {
                        Flow::Next => {}
                        flow => return Ok(flow),
                    },
                    None => {
                        let (then, _) = cx.in_region(|cx| body.section(cx, section))?;
                        cx.ir().push(Stmt::If { condition, then, otherwise: Vec::new() });
                    }
                }
            }
            Ok(Flow::Next)
        })?;
        if cx.emit.mode() == Mode::Constant {
            cx.emit.splice();
            return Ok(if flow == Flow::Break { Flow::Next } else { flow });
        }
        let body = cx.emit.close();
        cx.ir().push(Stmt::Block { label, body });
        Ok(Flow::Next)
    }

    fn section(&mut self, cx: &mut Context<'a>, section: &Section<'a>) -> Fallible<Flow> {
        cx.in_new_scope(|cx| {
            let statements =
                section.body.iter().filter(|statement| !is_bare_declaration(statement));
            let mut flows = statements.map(|statement| self.statement(cx, statement));
            flows.find(|flow| *flow != Ok(Flow::Next)).unwrap_or(Ok(Flow::Next))
        })
    }
}

fn declare_locals<'a>(cx: &mut Context<'a>, all: &'a [Declaration<'a>]) -> Fallible<()> {
    all.iter().try_for_each(|declaration| match declaration {
        Declaration::Variable(variable) => variables::declare_local(cx, variable),
        _ => declarations::declare(cx, cx.scope, declaration),
    })
}

fn if_condition<'a>(cx: &mut Context<'a>, constexpr: bool, test: &'a Expr<'a>) -> Fallible<Value> {
    if !constexpr {
        return expressions::condition(cx, test);
    }
    let holds = cx.constant_condition(cx.scope, test)?;
    Ok(cx.ir().bool(holds))
}

/// Leaves the loop if its condition is false. Says whether the condition can be true.
fn leave_unless<'a>(
    cx: &mut Context<'a>,
    test: Option<&'a Expr<'a>>,
    label: Label,
) -> Fallible<bool> {
    let Some(test) = test else { return Ok(true) };
    let holds = expressions::condition(cx, test)?;
    if let Some(bits) = cx.emit.constant_of(holds) {
        return Ok(bits != 0);
    }
    let fails = cx.ir().not(holds);
    cx.ir().when(fails, |ir| ir.push(Stmt::Break(label)));
    Ok(true)
}

/// The position of the section at which a switch is entered; past the last if there is none.
fn switch_entry<'a>(
    cx: &mut Context<'a>,
    value: &'a Expr<'a>,
    sections: &'a [Section<'a>],
) -> Fallible<Value> {
    let term = expression(cx, value).and_then(|term| builtin_operand(cx, term))?;
    let scalar = term.ty.promoted().filter(|scalar| scalar.is_integer());
    let scalar = scalar.ok_or_else(|| error("a `switch` needs an integer", value.span))?;
    let value = to_scalar(cx, term, scalar)?;
    let default = sections.iter().position(|section| section.labels.iter().any(Option::is_none));
    let mut entry = cx.ir().int(Scalar::I32, default.unwrap_or(sections.len()) as i64);
    let mut seen = std::collections::HashSet::new();
    for (position, section) in sections.iter().enumerate() {
        for label in section.labels.iter().flatten() {
            let wanted = cx.constant_integer(cx.scope, label)?;
            if !seen.insert(scalar.truncate(wanted as u64)) {
                return Err(error(format!("there is already a `case {wanted}`"), label.span));
            }
            let ir = cx.ir();
            let (matches, here) = (
                ir.compare_with(CompareOp::Eq, value, wanted),
                ir.int(Scalar::I32, position as i64),
            );
            entry = ir.select(matches, here, entry);
        }
    }
    Ok(entry)
}

/// `first`, and the `else` of each `if` that follows from it.
fn arms<'a>(first: &'a ast::Stmt<'a>) -> impl Iterator<Item = &'a ast::Stmt<'a>> {
    std::iter::successors(Some(first), |arm| match arm.kind {
        StmtKind::If { otherwise, .. } => otherwise,
        _ => None,
    })
}

fn is_bare_declaration(statement: &ast::Stmt) -> bool {
    let is_bare = |declaration: &Declaration| match declaration {
        Declaration::Variable(variable) => matches!(variable.initializer, Initializer::None),
        _ => true,
    };
    matches!(statement.kind, StmtKind::Declare(all) if all.iter().all(is_bare))
}
