//! The ways out of a block: failures, `break`, `continue` and `return`, and what each must undo.
//!
//! A failure is the IR's. Its site either describes an exception that has not been made yet, so
//! that a check needs no GIL, or says that one is set. The handler that first needs the exception
//! makes it and adds the line to its traceback.

use hotloop_ir::{
    self as ir, Block, CompareOp, ErrorKind, Label, Routine, Scalar, Site, Span, Stmt, Value,
};
use hotloop_lower::scopes::{Exit, Route, Scope, Scopes, Step};

use super::Code;
use super::frame::Slot;
use super::parallel::Outcome;
use super::variables::Home;
use crate::typed::Gil;
use crate::unit::PythonUse;

/// The scopes around the code that is being emitted, and the failures so far.
pub struct Exits {
    scopes: Scopes<Target, Crossing>,
    /// The span of the function.
    function: Span,
    failures: usize,
    /// How many of the failures have an exception already set.
    pub raised: usize,
    /// The `except` and `finally` clauses among the scopes, outermost first.
    pub handlers: Vec<Slot>,
}

impl Exits {
    pub fn new(function: Span) -> Self {
        Self { scopes: Scopes::default(), function, failures: 0, raised: 0, handlers: Vec::new() }
    }
}

/// A block that waits for the handler of its failures.
#[must_use]
pub struct Attempt {
    body: Block,
    can_fail: bool,
    /// The slots that it may have left in use.
    slots: (u32, u32),
}

/// Where an exit goes.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// To the end of a block or a loop.
    End(Label),
    /// To the next iteration of a loop.
    Next(Label),
    /// To the end of a block, with the exit's [`number`] in the `i64` at `taken`.
    Intercepted { label: Label, taken: Value },
}

/// What an interception records for an exit. Zero means that none was taken.
fn number(exit: Exit) -> i64 {
    exit as i64 + 1
}

/// What a block must undo, however it is left.
#[derive(Clone, Debug)]
pub enum Cleanup {
    /// Calls this routine with the token, after which the GIL is as it was.
    Gil { routine: Routine, token: Value, outer: Gil },
    /// The end of an `except` or `finally` clause.
    Handler(Slot),
    /// The name of `except ... as name`.
    Unbind(Vec<Home>),
    /// Calls a routine with this argument, to free memory or to put back a setting of the thread.
    Call(Routine, Value),
}

/// What an exit crosses on its way to its target.
#[derive(Clone, Debug)]
pub enum Crossing {
    Cleanup(Cleanup),
    /// The start of a frame, with the top of the one around it.
    Frame(Slot),
    /// An iteration of a `prange`, whose `break` keeps the values of its variables.
    Task(Outcome),
}

impl Code<'_, '_> {
    /// Fails with an exception that is made only when something catches the failure.
    pub fn fail(&mut self, kind: ErrorKind, message: &str) {
        // All places on a line share a site.
        let Span { source, start, .. } = self.span;
        let before = self.unit.sources.text(source).get(..start as usize).unwrap_or_default();
        let line = before.rfind('\n').map_or(0, |newline| newline as u32 + 1);
        let first = self.exits.function;
        let start = if first.source == source && first.start <= start {
            line.max(first.start)
        } else {
            line
        };
        self.fail_at(Site {
            kind,
            message: message.into(),
            span: Some(Span { source, start, end: start }),
        });
    }

    fn fail_at(&mut self, site: Site) {
        self.exits.failures += 1;
        self.exits.raised += usize::from(site.kind == ErrorKind::Raised);
        let site = self.unit.module.add_site(site);
        self.builder.push(Stmt::Fail { site, values: Vec::new() });
    }

    pub fn fail_if(&mut self, condition: Value, kind: ErrorKind, message: &str) {
        if self.builder.constant_of(condition) != Some(0) {
            self.builder.open();
            self.fail(kind, message);
            let then = self.builder.close();
            self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
        }
    }

    /// Fails with the exception that is set.
    pub fn propagate_if(&mut self, condition: Value) {
        self.fail_if(condition, ErrorKind::Raised, "");
    }

    /// Fails with the exception that is set, whose traceback has this function already.
    pub fn propagate_silently(&mut self) {
        self.fail_at(Site { kind: ErrorKind::Raised, message: String::new(), span: None });
    }

    /// In a handler: sets the exception of the failure, and adds its line to the traceback.
    pub fn make_exception(&mut self) {
        let (instance, site) =
            (self.instance(), self.builder.emit(Scalar::U32, ir::Expr::CaughtSite));
        self.routine_anywhere(Routine::FailAt, Routine::FailAtDetached, &[instance, site]);
    }

    pub fn attempt(&mut self, body: impl FnOnce(&mut Self)) -> Attempt {
        let (failures, mark, outer) =
            (self.exits.failures, self.top(), self.frame.stack.begin_block());
        let body = self.block(body);
        Attempt {
            body,
            can_fail: self.exits.failures > failures,
            slots: (mark, self.frame.stack.end_block(outer)),
        }
    }

    /// Emits the attempt, and `handler` if that can fail. The handler is given the range of slots
    /// that it must release.
    pub fn handle(
        &mut self,
        Attempt { body, can_fail, slots }: Attempt,
        handler: impl FnOnce(&mut Self, (u32, u32)),
    ) {
        let whole = match can_fail {
            true => Stmt::Try { body, handler: self.block(|code| handler(code, slots)) },
            false => Stmt::Block { label: self.builder.label(), body },
        };
        self.builder.push(whole);
    }

    /// Emits `body` inside a scope, and returns what the scope has become.
    pub fn within(
        &mut self,
        scope: Scope<Target, Crossing>,
        body: impl FnOnce(&mut Self),
    ) -> Option<Scope<Target, Crossing>> {
        self.exits.scopes.push(scope, self.top());
        body(self);
        self.exits.scopes.pop()
    }

    /// Makes the slots in use last until the innermost scope has been left.
    pub fn keep_slots(&mut self) {
        self.exits.scopes.keep_slots(self.top());
    }

    /// Emits `body`, with `cleanup` on every way out of it.
    pub fn guarded(&mut self, cleanup: Cleanup, body: impl FnOnce(&mut Self)) {
        let inner = self.gil;
        let attempt = self.attempt(|code| {
            let outer = code.exits.handlers.len();
            if let Cleanup::Handler(slots) = cleanup {
                code.exits.handlers.push(slots);
            }
            code.within(Scope::Cleanup(Crossing::Cleanup(cleanup.clone())), body);
            code.exits.handlers.truncate(outer);
            code.clean_up(&cleanup);
        });
        self.handle(attempt, |code, (start, end)| {
            code.gil = inner;
            // An exception made within a handler gets the one being handled as its context.
            let is_handler = matches!(cleanup, Cleanup::Handler(_));
            if is_handler {
                code.make_exception();
            }
            code.clear_slots(start, end);
            code.clean_up(&cleanup);
            if is_handler { code.propagate_silently() } else { code.builder.push(Stmt::Reraise) }
        });
    }

    fn clean_up(&mut self, cleanup: &Cleanup) {
        match *cleanup {
            Cleanup::Gil { routine, token, outer } => {
                self.builder.call_routine(routine, &[token]);
                self.gil = outer;
            }
            Cleanup::Handler(slot) => {
                let (slots, caught) = (self.slot_address(slot), self.slot_value(slot));
                let was_entered = self.builder.compare_with(CompareOp::Ne, caught, 0);
                self.when(was_entered, |code| {
                    code.routine_anywhere(
                        Routine::EndHandler,
                        Routine::EndHandlerDetached,
                        &[slots],
                    );
                });
            }
            Cleanup::Unbind(ref homes) => homes.iter().for_each(|home| home.unbind(self)),
            Cleanup::Call(routine, argument) => _ = self.builder.call_routine(routine, &[argument]),
        }
    }

    /// Memory in which an interception records the exit that was taken.
    pub fn exit_record(&mut self) -> Value {
        let (taken, none) = (self.memory(8), self.builder.index(0));
        self.builder.store(taken, none);
        taken
    }

    /// Emits `body`, whose exits come to its end and set `taken`. [`Self::resume`] continues them.
    pub fn intercepting(&mut self, taken: Value, body: impl FnOnce(&mut Self)) -> Vec<Exit> {
        let mut exits = Vec::new();
        self.labelled(|code, label| {
            let scope = Scope::Interception(Target::Intercepted { label, taken }, Vec::new());
            if let Some(Scope::Interception(_, routed)) = code.within(scope, body) {
                exits = routed;
            }
        });
        exits
    }

    pub fn resume(&mut self, taken: Value, exits: &[Exit]) {
        for exit in exits {
            let recorded = self.builder.load(Scalar::I64, taken);
            let is_taken = self.builder.compare_with(CompareOp::Eq, recorded, number(*exit));
            self.when(is_taken, |code| code.jump(*exit));
        }
    }

    /// Leaves the scopes that `exit` leaves, up to the first that intercepts it.
    pub fn jump(&mut self, exit: Exit) {
        let Route { steps, target } =
            self.exits.scopes.route(exit).expect("the checker has found a loop around it");
        let (gil, mut top) = (self.gil, self.frame.slot(self.top()));
        let leaves_task = steps.iter().any(|step| matches!(step, Step::Run(Crossing::Task(_))));
        for step in steps {
            match step {
                Step::Release(mark) => top = self.clear_below(top, mark),
                Step::Run(Crossing::Cleanup(cleanup)) => self.clean_up(&cleanup),
                Step::Run(Crossing::Frame(outer)) => top = outer,
                Step::Run(Crossing::Task(outcome)) => {
                    if exit == Exit::Break {
                        outcome.claim(self)
                    }
                }
            }
        }
        self.gil = gil;
        let jump = match target {
            Target::End(label) => Stmt::Break(label),
            Target::Next(label) => Stmt::Continue(label),
            Target::Intercepted { label, taken } => {
                let number = self.builder.index(number(exit));
                if leaves_task {
                    // Other tasks read the word meanwhile, which is no race of the user's.
                    let (result, op) = (
                        self.builder.function.new_value(Scalar::I64),
                        hotloop_ir::AtomicOp::Exchange,
                    );
                    self.builder.push(Stmt::Atomic {
                        result,
                        op,
                        address: taken,
                        operands: vec![number],
                    });
                } else {
                    self.builder.store(taken, number);
                }
                Stmt::Break(label)
            }
        };
        self.builder.push(jump);
    }

    /// Emits the body of a loop that has more to do before its next iteration.
    pub fn round(&mut self, body: impl FnOnce(&mut Self)) {
        self.labelled(|code, label| {
            _ = code.within(Scope::Iteration(Target::End(label)), |code| code.scoped(body))
        });
    }

    /// Emits `body` with the GIL, which is taken if need be.
    pub fn with_gil(&mut self, body: impl FnOnce(&mut Self)) {
        if self.gil == Gil::Held {
            return body(self);
        }
        let token = self.take_gil();
        self.with_own_slots(|code| code.switched(Gil::Held, Routine::GiveGil, token, body))
    }

    pub fn take_gil(&mut self) -> Value {
        self.unit.sites.note(self.span, PythonUse::Gil);
        self.builder.routine_result(Routine::TakeGil, &[])
    }

    pub fn without_gil(&mut self, body: impl FnOnce(&mut Self)) {
        let (release, restore) = match self.gil {
            Gil::Released => return body(self),
            Gil::Held => (Routine::PyEvalSaveThread, Routine::PyEvalRestoreThread),
            Gil::Unknown => (Routine::ReleaseGilIfHeld, Routine::RestoreGilIfHeld),
        };
        self.unit.sites.note(self.span, PythonUse::Gil);
        let token = self.builder.routine_result(release, &[]);
        self.switched(Gil::Released, restore, token, body)
    }

    fn switched(
        &mut self,
        inner: Gil,
        routine: Routine,
        token: Value,
        body: impl FnOnce(&mut Self),
    ) {
        let outer = std::mem::replace(&mut self.gil, inner);
        self.guarded(Cleanup::Gil { routine, token, outer }, |code| code.scoped(body))
    }

    /// Whether an exception is set. Asking takes no GIL.
    pub fn has_exception(&mut self) -> Value {
        let answer = match self.gil {
            Gil::Held => self.builder.routine_result(Routine::PyErrOccurred, &[]),
            _ => self.builder.routine_result(Routine::HasException, &[]),
        };
        self.builder.compare_with(CompareOp::Ne, answer, 0)
    }
}
