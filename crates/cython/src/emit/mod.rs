//! Emission: turns a typed tree into IR, in one walk that decides no type and cannot fail.
//!
//! | Type | Job | Owns |
//! |---|---|---|
//! | [`Code`] | Appends IR, with its failures and cleanups. It knows nothing of the tree. | The builder, the [`frame`], the scopes |
//! | [`variables::Variables`] | Says where each variable lives | Their storage |
//! | [`Emitter`] | Walks expressions and statements | The values of temporaries |
//!
//! The modules in [`ops`] have no state. Each takes the values of an operation's operands, and
//! gives that of its result.

mod code;
mod cpp;
mod events;
mod exceptions;
mod exits;
mod frame;
mod function;
mod generators;
mod indices;
mod loops;
mod ops;
mod parallel;
mod value;
mod variables;

use std::collections::HashMap;

use hotloop_ir::{self as ir, Label, Local, Value};
use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast::BoolOp;

use crate::typed::{Expr, Kind, Op, Stmt, StmtKind, Temporary, VariableOp};
use code::Code;
pub use function::emit;
use value::{Operand, Val};
use variables::{Home, Variables};

struct Emitter<'a> {
    variables: Variables<'a>,
    temporaries: HashMap<Temporary, Val>,
    call: function::Incoming,
    /// Where `return` leaves its value.
    result: Option<Home>,
    threads: parallel::Threads,
    lines: events::Lines,
    /// Set in a generator.
    suspensions: Option<&'a mut generators::Suspensions>,
    /// The answer of the innermost search. If that stops early, where to and with how many slots.
    search: Option<(Local, Option<(Label, u32)>)>,
}

impl Emitter<'_> {
    fn expression(&mut self, code: &mut Code, expression: &Expr) -> Val {
        let (mark, outer) = (code.top(), std::mem::replace(&mut code.span, expression.span));
        let value = self.evaluate(code, expression, mark);
        if expression.is_written && expression.is_reference() {
            code.release_operands(mark, value.word());
        }
        code.span = outer;
        value
    }

    /// The value of a condition, an address, an object or a real number.
    fn word(&mut self, code: &mut Code, expression: &Expr) -> Value {
        self.expression(code, expression).word()
    }

    /// The temporaries from `mark` up belong to this expression.
    fn evaluate(&mut self, code: &mut Code, expression: &Expr, mark: u32) -> Val {
        match &expression.kind {
            Kind::Apply(op, operands) => {
                let operands: Vec<_> = operands
                    .iter()
                    .map(|expr| Operand { value: self.expression(code, expr), expr })
                    .collect();
                match op {
                    // A loop's item is the temporary just below.
                    Op::Variable(op, id) => self.variables.apply(
                        code,
                        (*op, *id),
                        &operands,
                        mark.saturating_sub((*op == VariableOp::Take).into()),
                    ),
                    Op::Context(op) => self.context(code, *op, expression, &operands, mark),
                    Op::Coerce(op) => ops::coercions::emit(code, *op, expression, &operands[0]),
                    Op::Number(op) => ops::numbers::emit(code, *op, expression, &operands),
                    Op::Memory(op) => ops::memory::emit(code, op, expression, &operands),
                    Op::View(op) => ops::views::emit(code, op, expression, &operands),
                    Op::Object(op) => ops::objects::emit(code, op, &operands),
                    Op::Python(routine) => {
                        ops::objects::routine(code, *routine, expression, &operands)
                    }
                    Op::Call(call) => ops::calls::emit(code, call, &operands),
                    Op::Check(check) => ops::check(code, check, &operands[0]),
                }
            }
            Kind::Conditional(parts) => {
                let ([_, yes, no], condition) = (&**parts, self.word(code, &parts[0]));
                if let Some(bits) = code.builder.constant_of(condition) {
                    return self.expression(code, if bits != 0 { yes } else { no });
                }
                let result = Home::new(code, &expression.ty, false);
                let [then, otherwise] =
                    [yes, no].map(|side| code.block(|code| self.assign(code, &result, side)));
                code.builder.push(ir::Stmt::If { condition, then, otherwise });
                result.read(code)
            }
            Kind::ShortCircuit(op, sides) => {
                let first = self.word(code, &sides[0]);
                let goes_on = if *op == BoolOp::And { first } else { code.builder.not(first) };
                if code.builder.constant_of(goes_on) == Some(1) {
                    return self.expression(code, &sides[1]);
                }
                let result = code.builder.var(first);
                code.when(goes_on, |code| {
                    let second = self.word(code, &sides[1]);
                    code.builder.set(result, second);
                });
                code.builder.get(result).into()
            }
            Kind::Sequence(steps) => {
                steps.iter().fold(Val::Void, |_, step| self.expression(code, step))
            }
            Kind::Let(name, value) => {
                let value = self.expression(code, value);
                self.temporaries.insert(*name, value);
                Val::Void
            }
            Kind::Temporary(name) => self.temporaries[name].clone(),
            Kind::Scoped(inner) => code.scoped(|code| self.expression(code, inner)),
            Kind::Block(body) => {
                self.statements(code, body);
                Val::Void
            }
            Kind::Search { body, stops_early } => {
                let no = code.builder.bool(false);
                let (found, outer) = (code.builder.var(no), self.search);
                code.labelled(|code, done| {
                    self.search = Some((found, stops_early.then_some((done, mark))));
                    self.statements(code, body);
                });
                self.search = outer;
                code.builder.get(found).into()
            }
            Kind::Literal(_) | Kind::Display(_) | Kind::Functions(_) => {
                expression.children(&mut |child| {
                    if let crate::typed::Node::Expr(part) = child {
                        self.expression(code, part);
                    }
                });
                Val::Void
            }
        }
    }

    fn assign(&mut self, code: &mut Code, home: &Home, value: &Expr) {
        let (source, mark, value) =
            (cpp::source_of(value), code.top(), self.expression(code, value));
        if let variables::Storage::Memory(address) = home.storage
            && cpp::assign(code, &home.ty, [address, value.word()], source)
        {
            return;
        }
        home.assign(code, &value, mark);
    }

    fn statements(&mut self, code: &mut Code, body: &[Stmt]) {
        for statement in body {
            let outer = std::mem::replace(&mut code.span, statement.span);
            let outer_origin = code.builder.function.current_origin();
            code.builder.function.move_to(statement.span);
            self.lines.reach(code);
            code.scoped(|code| self.statement(code, &statement.kind));
            code.span = outer;
            code.builder.function.follow(outer_origin);
        }
    }

    fn statement(&mut self, code: &mut Code, statement: &StmtKind) {
        match statement {
            StmtKind::Evaluate(value) => _ = self.expression(code, value),
            StmtKind::If { test, then, otherwise } => {
                let condition = self.word(code, test);
                if let Some(bits) = code.builder.constant_of(condition) {
                    return self.statements(code, if bits != 0 { then } else { otherwise });
                }
                let [then, otherwise] =
                    [then, otherwise].map(|body| code.block(|code| self.statements(code, body)));
                code.builder.push(ir::Stmt::If { condition, then, otherwise });
            }
            StmtKind::Loop(repeated) => self.repeatedly(|this| this.repeat(code, repeated)),
            StmtKind::Pinned { variable, value, body } => {
                let value = self.expression(code, value);
                let outer = self.variables.pin(code, *variable, value);
                self.statements(code, body);
                self.variables.replace(*variable, outer);
            }
            StmtKind::Return(value) => {
                if let (Some(value), Some(result)) = (value, self.result.clone()) {
                    self.assign(code, &result, value);
                }
                code.jump(Exit::Return);
            }
            StmtKind::Jump(exit) => code.jump(*exit),
            StmtKind::Fail(kind, message) => code.fail(*kind, message),
            StmtKind::Rare(body) => {
                code.builder.push(ir::Stmt::Rare);
                self.statements(code, body);
            }
            StmtKind::Assert { test, failure } => self.assertion(code, test, failure),
            StmtKind::Gil { acquire: true, body } => {
                code.with_gil(|code| self.statements(code, body))
            }
            StmtKind::Gil { acquire: false, body } => {
                code.without_gil(|code| self.statements(code, body))
            }
            StmtKind::Try(it) => self.try_except(code, it),
            StmtKind::Finally { body, last } => self.try_finally(code, body, last),
            StmtKind::With(it) => self.context_manager(code, it),
            StmtKind::Cases(cases) => code.labelled(|code, done| {
                for (test, body) in cases {
                    let matches = self.word(code, test);
                    code.when(matches, |code| {
                        self.statements(code, body);
                        code.builder.push(ir::Stmt::Break(done));
                    });
                }
            }),
            StmtKind::Found(test) => self.found(code, test),
            StmtKind::Team { threads, phases } => {
                self.repeatedly(|this| this.team(code, threads.as_ref(), phases))
            }
            StmtKind::Alone(body) => self.alone(code, body),
        }
    }

    /// Emits code that may run more than once.
    fn repeatedly(&mut self, emit: impl FnOnce(&mut Self)) {
        self.variables.repetitions += 1;
        emit(self);
        self.variables.repetitions -= 1;
    }

    fn found(&mut self, code: &mut Code, test: &Expr) {
        let holds = self.word(code, test);
        match self.search.expect("the checker puts `Found` only in a search") {
            (found, Some((done, mark))) => code.when(holds, |code| {
                code.builder.set(found, holds);
                code.clear_slots(mark, code.top());
                code.builder.push(ir::Stmt::Break(done));
            }),
            (found, None) => {
                let before = code.builder.get(found);
                let now = code.builder.or(before, holds);
                code.builder.set(found, now);
            }
        }
    }
}
