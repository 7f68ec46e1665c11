//! `assert`, `try` and `with`. A caught exception lies in two slots, with the one that was being
//! handled before.

use hotloop_ir::{self as ir, CompareOp, Routine, Scalar, Value};

use super::exits::Cleanup;
use super::frame::Slot;
use super::ops::objects::is_none;
use super::{Code, Emitter};
use crate::typed::{Clause, Expr, Handlers, Kind, Op, Stmt, Temporary, Try, VariableOp, With};
use crate::unit::tables;

/// What a `finally` records, beside the numbers of exits, when its body has raised.
const RAISED: i64 = -1;

/// Emits `body`, which with `must_ask` runs only if `assert` statements do.
fn if_asserting(code: &mut Code, must_ask: bool, body: impl FnOnce(&mut Code)) {
    if !must_ask {
        return body(code);
    }
    let debug = code.loaded(tables::Slot::Builtin("__debug__".into()));
    let yes = code.constant_object(tables::Constant::Bool(true));
    let is_enabled = code.builder.eq(debug, yes);
    code.when(is_enabled, |code| body(code));
}

/// Catches the failure into `caught`, once the slots from `start` to `end` are released. An
/// interception's record, if there is one, then says so.
fn begin_handler(code: &mut Code, caught: Slot, (start, end): (u32, u32), record: Option<Value>) {
    code.make_exception();
    code.clear_slots(start, end);
    let slots = code.slot_address(caught);
    code.routine_anywhere(Routine::BeginHandler, Routine::BeginHandlerDetached, &[slots]);
    if let Some(taken) = record {
        let raised = code.builder.index(RAISED);
        code.builder.store(taken, raised);
    }
}

fn compare_exit(code: &mut Code, taken: Value, op: CompareOp) -> Value {
    let number = code.builder.load(Scalar::I64, taken);
    code.builder.compare_with(op, number, RAISED)
}

/// Fails with the exception that was caught.
fn pass_on(code: &mut Code, caught: Slot) {
    let slots = code.slot_address(caught);
    code.builder.call_routine(Routine::ResumeException, &[slots]);
    code.propagate_silently();
}

impl Emitter<'_> {
    /// With `python -O` the test does not run. One that has no effect runs all the same, so that
    /// the usual path does not ask.
    pub(super) fn assertion(&mut self, code: &mut Code, test: &Expr, failure: &[Stmt]) {
        let mut holds = code.builder.bool(true);
        let evaluation = code.block(|code| holds = self.word(code, test));
        let has_effects = test
            .any(&|it| matches!(it.kind, Kind::Apply(Op::Variable(VariableOp::Assign, _), _)))
            || ir::visit::any(&evaluation, &mut |it| {
                matches!(it, ir::Stmt::Call { .. } | ir::Stmt::Fail { .. })
            });
        if_asserting(code, has_effects, |code| {
            code.builder.extend(evaluation);
            let fails = code.builder.not(holds);
            code.when(fails, |code| {
                code.builder.push(ir::Stmt::Rare);
                if_asserting(code, !has_effects, |code| self.statements(code, failure));
            });
        });
    }

    pub(super) fn try_finally(&mut self, code: &mut Code, body: &[Stmt], last: &[Stmt]) {
        let (caught, taken) = (code.frame.reserve(2), code.exit_record());
        let exits = code.intercepting(taken, |code| {
            let attempt = code.attempt(|code| self.statements(code, body));
            code.handle(attempt, |code, slots| begin_handler(code, caught, slots, Some(taken)));
        });
        code.guarded(Cleanup::Handler(caught), |code| {
            self.statements(code, last);
            let has_raised = compare_exit(code, taken, CompareOp::Eq);
            code.when(has_raised, |code| pass_on(code, caught));
        });
        code.frame.stack.truncate(caught.index);
        code.resume(taken, &exits);
    }

    pub(super) fn try_except(
        &mut self,
        code: &mut Code,
        Try { body, exception, handlers, orelse }: &Try,
    ) {
        code.use_objects();
        let caught = code.frame.reserve(2);
        code.labelled(|code, done| {
            // The clauses lie outside the IR's handler, since a generator can be resumed in them.
            let mut can_fail = false;
            code.labelled(|code, failed| {
                let attempt = code.attempt(|code| self.statements(code, body));
                code.handle(attempt, |code, slots| {
                    can_fail = true;
                    begin_handler(code, caught, slots, None);
                    code.builder.push(ir::Stmt::Break(failed));
                });
                self.statements(code, orelse);
                code.builder.push(ir::Stmt::Break(done));
            });
            if can_fail {
                code.guarded(Cleanup::Handler(caught), |code| {
                    self.handlers(code, handlers, *exception, caught)
                });
            }
        });
        // Every way out of a handler empties its slots.
        code.frame.stack.truncate(caught.index);
    }

    fn handlers(
        &mut self,
        code: &mut Code,
        handlers: &Handlers,
        exception: Temporary,
        caught: Slot,
    ) {
        self.temporaries.insert(exception, code.slot_value(caught).into());
        match handlers {
            Handlers::Except(clauses) => code.labelled(|code, handled| {
                for clause in clauses {
                    let matches = self.word(code, &clause.test);
                    code.when(matches, |code| {
                        self.clause(code, clause);
                        code.builder.push(ir::Stmt::Break(handled));
                    });
                }
                pass_on(code, caught);
            }),
            Handlers::Star { start, clauses, failed, outcome } => code.scoped(|code| {
                self.expression(code, start);
                let raised = code.frame.reserve(2);
                for clause in clauses {
                    let matches = self.word(code, &clause.test);
                    code.when(matches, |code| {
                        let attempt = code.attempt(|code| self.clause(code, clause));
                        code.handle(attempt, |code, slots| {
                            begin_handler(code, raised, slots, None);
                            self.temporaries.insert(exception, code.slot_value(raised).into());
                            code.guarded(Cleanup::Handler(raised), |code| {
                                _ = code.scoped(|code| self.expression(code, failed))
                            });
                        });
                    });
                }
                let outcome = self.expression(code, outcome);
                let is_handled = is_none(code, &outcome);
                let is_left = code.builder.not(is_handled);
                code.when(is_left, |code| {
                    let address = code.slot_address(caught);
                    code.api_void(Routine::Assign, &[address, outcome.word()]);
                    pass_on(code, caught);
                });
            }),
        }
    }

    fn clause(&mut self, code: &mut Code, Clause { binding, unbinds, body, .. }: &Clause) {
        if let Some(binding) = binding {
            code.scoped(|code| self.expression(code, binding));
        }
        match unbinds {
            Some(id) => code.guarded(Cleanup::Unbind(self.variables.homes(*id)), |code| {
                self.statements(code, body)
            }),
            None => self.statements(code, body),
        }
    }

    pub(super) fn context_manager(&mut self, code: &mut Code, with: &With) {
        let (exit, caught, taken) =
            (code.frame.reserve(1), code.frame.reserve(2), code.exit_record());
        self.temporaries.insert(with.exit, code.slot_address(exit).into());
        with.enter.iter().for_each(|step| _ = self.expression(code, step));
        let exits = code.intercepting(taken, |code| {
            let attempt = code.attempt(|code| self.statements(code, &with.body));
            code.handle(attempt, |code, slots| {
                begin_handler(code, caught, slots, Some(taken));
                code.guarded(Cleanup::Handler(caught), |code| {
                    let arguments = [code.slot_value(exit), code.slot_value(caught)];
                    let is_swallowed = code.api_test(Routine::ExitContext, &arguments);
                    let goes_on = code.builder.not(is_swallowed);
                    code.when(goes_on, |code| pass_on(code, caught));
                });
            });
        });
        let is_clean = compare_exit(code, taken, CompareOp::Ne);
        code.when(is_clean, |code| {
            let arguments = [code.slot_value(exit), code.null()];
            code.api_status(Routine::ExitContext, &arguments);
        });
        code.resume(taken, &exits);
    }
}
