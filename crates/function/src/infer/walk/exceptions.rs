//! `raise`, `assert` and `try`.

use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast;
use hotloop_syntax::ast::{ExceptHandler, Expr, ExprKind, StmtKind};
use hotloop_syntax::visit::{walk_expressions, walk_statements};

use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::containers::check_storable;
use crate::infer::operations::interpreter::for_python;
use crate::infer::solution::JoinKind;
use crate::infer::walk::Walker;
use crate::infer::walk::joins::Join;
use crate::infer::walk::loops::Target;
use crate::infer::walk::states::{State, States};
use crate::resolve::{Jumps, Symbol, has_yield};
use crate::typed::{Block, Handler, Header, Operand, Stmt};
use crate::{Internal, Raise, Static, Type};

/// An `except` clause that is being walked.
#[derive(Clone, Copy)]
pub struct Clause {
    /// The variable that follows its `as`.
    caught: Option<Symbol>,
    /// Whether it has a `yield`. It then runs after its handler, which a generator cannot reenter.
    yields: bool,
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

impl Walker<'_, '_, '_> {
    fn exception_class(&mut self, expr: &Expr) -> Result<Static> {
        let base = Static::Library("builtins.BaseException".into());
        match self.expression(expr)?.ty {
            Type::Static(class @ Static::Exception(_)) => Ok(class),
            Type::Static(class @ Static::Library(_))
                if self.cx.variants.host.is_subclass(&class, &base) =>
            {
                Ok(class)
            }
            other => refuse!(self.cx, "expected an exception class, not {other}";
                "write it as in `raise ValueError(\"message\", value)`"
            ),
        }
    }

    pub(super) fn raise_statement(&mut self, exception: Option<&Expr>) -> Result<()> {
        let caught = self.clause.and_then(|clause| clause.caught);
        let is_new = |it: &&Expr| caught.is_none() || self.source.resolution.symbol(it) != caught;
        let Some(exception) = exception.filter(is_new) else {
            if self.clause.is_none() {
                refuse!(self.cx, "a bare raise must be inside an except clause");
            } else if self.clause.is_some_and(|clause| clause.yields) {
                refuse!(
                    self.cx, "an except clause that yields cannot raise its exception again";
                    "raise a new one"
                );
            }
            self.cx.builder.push(Stmt::Reraise);
            self.variables.path = None;
            return Ok(());
        };
        let (class, arguments) = match &exception.kind {
            ExprKind::Call { keywords, .. } if !keywords.is_empty() => {
                refuse!(self.cx, "an exception takes only positional arguments in compiled code")
            }
            ExprKind::Call { func, args, .. } => (&**func, &args[..]),
            _ => (exception, &[][..]),
        };
        let class = self.exception_class(class)?;
        self.raise(class, arguments)
    }

    pub(super) fn assert(&mut self, test: &Expr, message: Option<&Expr>) -> Result<()> {
        if !self.cx.source().definition.has_asserts {
            return Ok(());
        }
        let holds = self.condition(test)?;
        let class = Static::Library("builtins.AssertionError".into());
        let arguments = message.map_or(&[][..], std::slice::from_ref);
        self.branch(holds, |_| Ok(()), |this| this.scoped(|this| this.raise(class, arguments)))
    }

    fn raise(&mut self, class: Static, arguments: &[Expr]) -> Result<()> {
        let arguments = self.operands(|this| this.lazy_items(arguments))?;
        let arguments = Operand::tuple(&for_python(self.cx, arguments)?);
        check_storable(self.cx, &arguments.ty)?;
        let (raise, span) = (Raise::new(class, arguments.ty.clone()), self.cx.failure_span());
        self.cx.builder.push(Stmt::Raise { raise, arguments, span });
        self.variables.path = None;
        Ok(())
    }

    pub(super) fn try_statement(
        &mut self,
        whole: &ast::Stmt,
        body: &[ast::Stmt],
        handlers: &[ExceptHandler],
        orelse: &[ast::Stmt],
        cleanup: &[ast::Stmt],
    ) -> Result<()> {
        let walk = |this: &mut Self| this.try_except(body, handlers, orelse);
        if cleanup.is_empty() {
            return walk(self);
        } else if let Jumps { breaks, continues, returns } = Jumps::of(cleanup)
            && (breaks || continues || returns)
        {
            refuse!(self.cx, "a finally clause cannot return, break or continue in compiled code");
        } else if has_yield(std::slice::from_ref(whole)) {
            refuse!(
                self.cx, "a compiled generator cannot yield inside a try statement with finally";
                "clean up in the code that uses the generator"
            );
        }
        let (whole, assigned) = (std::slice::from_ref(whole), self.changes(cleanup, None).assigned);
        let walk = |this: &mut Self| this.with_cleanup(whole, walk, cleanup);
        // Past the statement, a variable is as the body left it unless the cleanup assigns it.
        let go_on = |this: &mut Self, cleaned: &States| {
            for &symbol in &assigned {
                let state = match cleaned.get(symbol) {
                    Some(State::Bound(it)) => this
                        .variables
                        .unknown(this.cx, symbol, &it.value.ty, it.bound_flag.is_none())
                        .into(),
                    other => other.cloned().unwrap_or(State::Failed),
                };
                this.variables.set_state(symbol, state);
            }
        };
        // A jump must not convert those variables for its loop before the cleanup has run.
        let jumps = Jumps::of(whole);
        let is_crossed = !assigned.is_empty() && (jumps.breaks || jumps.continues);
        let cleaned = if is_crossed { self.with_detour(walk, go_on) } else { walk(self) }?;
        go_on(self, &cleaned);
        Ok(())
    }

    /// Runs `walk`, and makes each `break` and `continue` in it reach its loop by way of `detour`,
    /// which is outside the statements of `walk` and is given what that returned.
    fn with_detour<T>(
        &mut self,
        walk: impl FnOnce(&mut Self) -> Result<T>,
        detour: impl Fn(&mut Self, &T),
    ) -> Result<T> {
        let (past, targets) = (
            self.cx.builder.new_label(),
            [false, true].map(|is_break| self.target(JoinKind::Detour { is_break })),
        );
        let ((mut body, outcome), targets) = self.in_loop(targets, |this| this.block(walk))?;
        let at_end = self.variables.path.take();
        body.extend(at_end.is_some().then_some(Stmt::Break(past)));
        for (target, exit) in targets.into_iter().zip([Exit::Continue, Exit::Break]) {
            self.variables.path = target.join.merged;
            if self.variables.is_reached() {
                detour(self, &outcome);
                body = vec![Stmt::Nested(Header::Block(target.label), body)];
                body.extend(self.block(|this| this.jump(exit))?.0);
            }
        }
        self.cx.builder.push(Stmt::Nested(Header::Block(past), body));
        self.variables.path = at_end;
        Ok(outcome)
    }

    /// The block of `body`, which `walk` appends, and the variables after it fails at any point.
    fn guarded(
        &mut self,
        body: &[ast::Stmt],
        kind: JoinKind,
        walk: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<(Block, States)> {
        let changes = self.changes(body, None);
        let head = Join::head(self.cx, &mut self.variables, kind, &changes)?;
        self.variables.handlers.push(head.point);
        let block = self.block(walk);
        self.variables.handlers.pop();
        Ok((block?.0, head.at_head(self.cx, &mut self.variables)))
    }

    /// Gives the variables at the end of the cleanup, and leaves those at the end of the body.
    fn with_cleanup(
        &mut self,
        body: &[ast::Stmt],
        walk: impl FnOnce(&mut Self) -> Result<()>,
        cleanup: &[ast::Stmt],
    ) -> Result<States> {
        let mut after = self.join(JoinKind::AfterCleanup);
        let (mut body, at_cleanup) = self.guarded(body, JoinKind::Cleanup, walk)?;
        let at_end = self.variables.path.replace(at_cleanup);
        let (cleanup, ()) = self.block(|this| this.try_except(cleanup, &[], &[]))?;
        let Some(cleaned) = std::mem::replace(&mut self.variables.path, at_end) else {
            refuse!(self.cx, "a finally clause that always raises cannot be compiled");
        };
        self.cx.append(&mut body, |cx| after.arrive(cx, &mut self.variables))?;
        self.cx.builder.push(Stmt::Finally { body, cleanup });
        self.variables.path = after.merged;
        Ok(cleaned)
    }

    /// With no clauses, it is the body alone.
    fn try_except(
        &mut self,
        body: &[ast::Stmt],
        clauses: &[ExceptHandler],
        orelse: &[ast::Stmt],
    ) -> Result<()> {
        if clauses.is_empty() {
            self.statements(body);
            return Ok(());
        }
        let (mut after, mut at_else) =
            (self.target(JoinKind::AfterHandlers), self.join(JoinKind::Else));
        self.nested(|this| {
            this.cx.builder.begin(Header::Block(after.label));
            // A clause that yields follows a block of its own, which its handler only leaves.
            let mut exits = Vec::new();
            for clause in clauses {
                exits.push(has_yield(&clause.body).then(|| {
                    let (depth, label) = (this.cx.builder.depth(), this.cx.builder.new_label());
                    this.cx.builder.begin(Header::Block(label));
                    (depth, label)
                }));
            }
            let (mut body, at_handler) =
                this.guarded(body, JoinKind::Handlers, |this| this.try_except(body, &[], &[]))?;
            this.cx.append(&mut body, |cx| at_else.arrive(cx, &mut this.variables))?;
            let mut handlers = Vec::new();
            for (clause, exit) in clauses.iter().zip(&exits) {
                this.variables.path = Some(at_handler.clone());
                let mut handler = this.handler(clause)?;
                handler.body = match exit {
                    Some((_, label)) => vec![Stmt::Break(*label)],
                    None => this.block(|this| this.except_clause(clause, &mut after))?.0,
                };
                handlers.push(handler);
            }
            this.cx.builder.push(Stmt::Try { body, handlers });
            this.variables.path = at_else.merged;
            this.statements(orelse);
            let after_else = exits.iter().any(Option::is_some).then_some(Stmt::Break(after.label));
            after.join.arrive(this.cx, &mut this.variables)?;
            this.cx.builder.extend(after_else.into_iter().collect());
            for (clause, exit) in clauses.iter().zip(exits).rev() {
                let Some((depth, _)) = exit else { continue };
                this.cx.builder.end(depth);
                this.variables.path = Some(at_handler.clone());
                this.except_clause(clause, &mut after)?;
            }
            Ok::<_, Error>(())
        })?;
        self.variables.path = after.join.merged;
        Ok(())
    }

    /// What a clause catches, with no body yet.
    fn handler(&mut self, clause: &ExceptHandler) -> Result<Handler> {
        let (_, classes): (_, Vec<_>) = self.block(|this| match &clause.class {
            Some(classes) => {
                classes.as_elements().iter().map(|it| this.exception_class(it)).collect()
            }
            None => Ok(vec![Static::Library("builtins.BaseException".into())]),
        })?;
        if needs_value(clause) {
            self.cx.location.span = clause.span;
            refuse!(
                self.cx, "a caught exception can only be raised again in compiled code";
                "leave out `as`, and tell the cases apart by their classes"
            );
        }
        let question = [
            Type::Internal(Internal::Exception, [Type::INT].into()),
            Type::tuple(classes.iter().cloned().map(Type::Static)),
        ];
        let isinstance = self
            .cx
            .ask(|host| host.callback("builtins.isinstance", &question, &[], &Type::BOOL))?;
        Ok(Handler { classes, isinstance, body: Vec::new(), span: self.cx.failure_span() })
    }

    fn except_clause(&mut self, clause: &ExceptHandler, after: &mut Target) -> Result<()> {
        // Python unbinds the name when the clause ends, and until then nothing here reads it.
        let caught = clause.name.as_ref().and_then(|name| self.source.scope.symbol_named(name));
        caught.map(|symbol| self.variables.unbind(self.cx, symbol)).transpose()?;
        let outer = self.clause.replace(Clause { caught, yields: has_yield(&clause.body) });
        self.statements(&clause.body);
        self.clause = outer;
        after.join.arrive_by(self.cx, &mut self.variables, Stmt::Break(after.label))
    }
}
