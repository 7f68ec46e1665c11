//! `try` statements, with their `except` and `finally` clauses.

use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast;
use hotloop_syntax::ast::{ExceptHandler, Expr, StmtKind};
use hotloop_syntax::visit::{walk_expressions, walk_statements};

use crate::infer::error::{Error, Result, refuse};
use crate::infer::solution::JoinKind;
use crate::infer::walk::flow::Flow;
use crate::infer::walk::joins::Join;
use crate::infer::walk::loops::{Exits, Target, jump};
use crate::infer::walk::raising::exception_class;
use crate::infer::walk::statements::{Enclosing, statements};
use crate::infer::walk::states::{State, States};
use crate::resolve::{Jumps, Symbol, has_yield};
use crate::typed::{Block, Handler, Header, Stmt};
use crate::{Internal, Static, Type};

/// An `except` clause that is being walked.
#[derive(Clone, Copy)]
pub struct Clause {
    /// The variable that follows its `as`.
    pub caught: Option<Symbol>,
    /// Whether it has a `yield`. It then runs after its handler, which a generator cannot reenter.
    pub yields: bool,
}

/// Whether a clause uses its exception other than as in `raise error` and `raise ... from error`.
fn needs_value(clause: &ExceptHandler) -> bool {
    let is_it = |expr: &Expr| expr.as_name().is_some() && expr.as_name() == clause.name.as_deref();
    let (mut mentions, mut raised) = (0, 0);
    walk_expressions(&clause.body, &mut |expr| mentions += usize::from(is_it(expr)));
    walk_statements(&clause.body, &mut |statement| {
        if let StmtKind::Raise { exc, cause } = &statement.kind {
            raised += exc.iter().chain(cause).filter(|it| is_it(it)).count();
        }
    });
    mentions > raised
}

/// A `try` statement, apart from its `finally` clause.
#[derive(Clone, Copy)]
pub struct Try<'a> {
    pub within: Enclosing<'a>,
    pub body: &'a [ast::Stmt],
    pub clauses: &'a [ExceptHandler],
    pub orelse: &'a [ast::Stmt],
}

impl Try<'_> {
    pub fn walk(self, flow: &mut Flow, whole: &ast::Stmt, cleanup: &[ast::Stmt]) -> Result<()> {
        if cleanup.is_empty() {
            return self.with_clauses(flow);
        } else if let Jumps { breaks, continues, returns } = Jumps::of(cleanup)
            && (breaks || continues || returns)
        {
            refuse!(flow.cx, "a finally clause cannot return, break or continue in compiled code");
        } else if has_yield(std::slice::from_ref(whole)) {
            refuse!(
                flow.cx, "a compiled generator cannot yield inside a try statement with finally";
                "clean up in the code that uses the generator"
            );
        }
        let (whole, assigned) = (std::slice::from_ref(whole), flow.changes(cleanup, None).assigned);
        let walk = |flow: &mut Flow, within: Enclosing| {
            let body = |flow: &mut Flow| Try { within, ..self }.with_clauses(flow);
            with_cleanup(flow, within, whole, body, cleanup)
        };
        // Past the statement, a variable is as the body left it unless the cleanup assigns it.
        let go_on = |flow: &mut Flow, cleaned: &States| {
            for &symbol in &assigned {
                let state = match cleaned.get(symbol) {
                    Some(State::Bound(it)) => flow
                        .variables
                        .unknown(flow.cx, symbol, &it.value.ty, it.bound_flag.is_none())
                        .into(),
                    other => other.cloned().unwrap_or(State::Failed),
                };
                flow.variables.set_state(symbol, state);
            }
        };
        // A jump must not convert those variables for its loop before the cleanup has run.
        let jumps = Jumps::of(whole);
        let is_crossed = !assigned.is_empty() && (jumps.breaks || jumps.continues);
        let cleaned = match is_crossed {
            true => with_detour(flow, self.within, walk, go_on)?,
            false => walk(flow, self.within)?,
        };
        go_on(flow, &cleaned);
        Ok(())
    }

    fn with_clauses(self, flow: &mut Flow) -> Result<()> {
        let Try { within, body, clauses, orelse } = self;
        if clauses.is_empty() {
            statements(flow, within, body);
            return Ok(());
        }
        let (after, mut at_else) =
            (Target::after_block(flow, JoinKind::AfterHandlers), flow.join(JoinKind::Else));
        flow.nested(|flow| {
            flow.cx.builder.begin(Header::Block(after.label));
            // A clause that yields follows a block of its own, which its handler only leaves.
            let mut exits = Vec::new();
            for clause in clauses {
                exits.push(has_yield(&clause.body).then(|| {
                    let (depth, label) = (flow.cx.builder.depth(), flow.cx.builder.new_label());
                    flow.cx.builder.begin(Header::Block(label));
                    (depth, label)
                }));
            }
            let (mut body, at_handler) = guarded(flow, body, JoinKind::Handlers, |flow| {
                statements(flow, within, body);
                Ok(())
            })?;
            flow.cx.append(&mut body, |cx| at_else.arrive(cx, &mut flow.variables))?;
            let mut handlers = Vec::new();
            for (clause, exit) in clauses.iter().zip(&exits) {
                flow.variables.path = Some(at_handler.clone());
                let mut handler = new_handler(flow, clause)?;
                handler.body = match exit {
                    Some((_, label)) => vec![Stmt::Break(*label)],
                    None => flow.block(|flow| self.except_clause(flow, clause, &after))?.0,
                };
                handlers.push(handler);
            }
            flow.cx.builder.push(Stmt::Try { body, handlers });
            flow.variables.path = at_else.merged;
            statements(flow, within, orelse);
            let after_else = exits.iter().any(Option::is_some).then_some(Stmt::Break(after.label));
            after.arrive(flow)?;
            flow.cx.builder.extend(after_else.into_iter().collect());
            for (clause, exit) in clauses.iter().zip(exits).rev() {
                let Some((depth, _)) = exit else { continue };
                flow.cx.builder.end(depth);
                flow.variables.path = Some(at_handler.clone());
                self.except_clause(flow, clause, &after)?;
            }
            Ok::<_, Error>(())
        })?;
        flow.variables.path = after.into_join().merged;
        Ok(())
    }

    fn except_clause(self, flow: &mut Flow, clause: &ExceptHandler, after: &Target) -> Result<()> {
        // Python unbinds the name when the clause ends, and until then nothing here reads it.
        let caught = clause.name.as_ref().and_then(|name| flow.source.scope.symbol_named(name));
        caught.map(|symbol| flow.variables.unbind(flow.cx, symbol)).transpose()?;
        let inner = Some(Clause { caught, yields: has_yield(&clause.body) });
        statements(flow, Enclosing { clause: inner, ..self.within }, &clause.body);
        after.jump(flow)
    }
}

/// Runs `walk`, and makes each `break` and `continue` in it reach its loop by way of `detour`,
/// which is outside the statements of `walk` and is given what that returned.
fn with_detour<T>(
    flow: &mut Flow,
    within: Enclosing,
    walk: impl FnOnce(&mut Flow, Enclosing) -> Result<T>,
    detour: impl Fn(&mut Flow, &T),
) -> Result<T> {
    let (past, targets) = (
        flow.cx.builder.new_label(),
        [false, true].map(|is_break| Target::after_block(flow, JoinKind::Detour { is_break })),
    );
    let exits = Some(Exits { next: Some(&targets[0]), end: &targets[1], peeled: &[] });
    let (mut body, outcome) = flow.block(|flow| walk(flow, Enclosing { exits, ..within }))?;
    let at_end = flow.variables.path.take();
    body.extend(at_end.is_some().then_some(Stmt::Break(past)));
    for (target, exit) in targets.into_iter().zip([Exit::Continue, Exit::Break]) {
        let label = target.label;
        flow.variables.path = target.into_join().merged;
        if flow.variables.is_reached() {
            detour(flow, &outcome);
            body = vec![Stmt::Nested(Header::Block(label), body)];
            body.extend(flow.block(|flow| jump(flow, within.exits, exit))?.0);
        }
    }
    flow.cx.builder.push(Stmt::Nested(Header::Block(past), body));
    flow.variables.path = at_end;
    Ok(outcome)
}

/// The block of `body`, which `walk` appends, and the variables after it fails at any point.
fn guarded(
    flow: &mut Flow,
    body: &[ast::Stmt],
    kind: JoinKind,
    walk: impl FnOnce(&mut Flow) -> Result<()>,
) -> Result<(Block, States)> {
    let changes = flow.changes(body, None);
    let head = Join::head(flow.cx, &mut flow.variables, kind, &changes)?;
    flow.variables.handlers.push(head.point);
    let block = flow.block(walk);
    flow.variables.handlers.pop();
    Ok((block?.0, head.at_head(flow.cx, &mut flow.variables)))
}

/// Gives the variables at the end of the cleanup, and leaves those at the end of the body.
fn with_cleanup(
    flow: &mut Flow,
    within: Enclosing,
    body: &[ast::Stmt],
    walk: impl FnOnce(&mut Flow) -> Result<()>,
    cleanup: &[ast::Stmt],
) -> Result<States> {
    let mut after = flow.join(JoinKind::AfterCleanup);
    let (mut body, at_cleanup) = guarded(flow, body, JoinKind::Cleanup, walk)?;
    let at_end = flow.variables.path.replace(at_cleanup);
    let (cleanup, ()) = flow.block(|flow| {
        statements(flow, within, cleanup);
        Ok(())
    })?;
    let Some(cleaned) = std::mem::replace(&mut flow.variables.path, at_end) else {
        refuse!(flow.cx, "a finally clause that always raises cannot be compiled");
    };
    flow.cx.append(&mut body, |cx| after.arrive(cx, &mut flow.variables))?;
    flow.cx.builder.push(Stmt::Finally { body, cleanup });
    flow.variables.path = after.merged;
    Ok(cleaned)
}

/// What a clause catches, with no body yet.
fn new_handler(flow: &mut Flow, clause: &ExceptHandler) -> Result<Handler> {
    let (_, classes): (_, Vec<_>) = flow.block(|flow| match &clause.class {
        Some(classes) => classes.as_elements().iter().map(|it| exception_class(flow, it)).collect(),
        None => Ok(vec![Static::Library("builtins.BaseException".into())]),
    })?;
    if needs_value(clause) {
        flow.cx.location.span = clause.span;
        refuse!(
            flow.cx, "a caught exception can only be raised again in compiled code";
            "leave out `as`, and tell the cases apart by their classes"
        );
    }
    let question = [
        Type::Internal(Internal::Exception, [Type::INT].into()),
        Type::tuple(classes.iter().cloned().map(Type::Static)),
    ];
    let isinstance =
        flow.cx.ask(|host| host.callback("builtins.isinstance", &question, &[], &Type::BOOL))?;
    Ok(Handler { classes, isinstance, body: Vec::new(), span: flow.cx.failure_span() })
}
