//! `while` and `for` loops.

use hotloop_ir::{self as ir, BinaryOp, DType, For, Label, Local, Routine, Value};
use hotloop_lower::scopes::Scope;
use hotloop_lower::{Number, Range};

use super::exits::Target;
use super::ops::objects::sequence_length;
use super::{Code, Emitter};
use crate::typed::{Expr, Kind, Loop, Schedule, Source};

/// The start and the end of a loop's indices.
pub type Ends = (Value, Value);

/// A loop over `ends`, in steps of one.
pub fn over(
    label: Label,
    index: Value,
    ends: Ends,
    schedule: ir::Schedule,
    body: ir::Block,
) -> ir::Stmt {
    ir::Stmt::For(For { label, index, start: ends.0, end: ends.1, step: 1, schedule, body })
}

/// The body of the loop `label`. `exit` is where `break` goes, if not simply to the loop's end.
fn iteration(
    code: &mut Code,
    label: Label,
    exit: Option<Label>,
    body: impl FnOnce(&mut Code),
) -> ir::Block {
    let scope = Scope::Loop { end: Target::End(exit.unwrap_or(label)), next: Target::Next(label) };
    code.block(|code| _ = code.within(scope, |code| code.scoped(|code| body(code))))
}

/// A loop that `body` must leave, by the label that it is given.
fn endless(code: &mut Code, exit: Option<Label>, body: impl FnOnce(&mut Code, Label)) {
    let label = code.builder.function.new_label(Some(code.span));
    let body = iteration(code, label, exit, |code| body(code, label));
    code.builder.push(ir::Stmt::Loop { label, body });
}

fn leave_unless(code: &mut Code, goes_on: Value, label: Label) {
    let ends = code.builder.not(goes_on);
    code.when(ends, |code| code.builder.push(ir::Stmt::Break(label)));
}

pub fn counted(
    code: &mut Code,
    ends: Ends,
    exit: Option<Label>,
    body: impl FnOnce(&mut Code, Value),
) {
    let (label, index) = code.loop_header();
    let body = iteration(code, label, exit, |code| body(code, index));
    code.builder.push(over(label, index, ends, ir::Schedule::Serial, body));
}

fn counter(code: &mut Code) -> Local {
    let zero = code.builder.index(0);
    code.builder.var(zero)
}

/// The value of a counter, which is then increased.
fn count(code: &mut Code, counter: Local) -> Value {
    let number = code.builder.get(counter);
    let next = code.builder.binary_with(BinaryOp::Add, number, 1);
    code.builder.set(counter, next);
    number
}

impl Emitter<'_> {
    pub(super) fn repeat(&mut self, code: &mut Code, repeated: &Loop) {
        if repeated.orelse.is_empty() {
            return self.iterations(code, repeated, None);
        }
        code.labelled(|code, exit| {
            self.iterations(code, repeated, Some(exit));
            self.statements(code, &repeated.orelse);
        });
    }

    fn iterations(&mut self, code: &mut Code, repeated: &Loop, exit: Option<Label>) {
        let taken = repeated.ordinal.map(|_| counter(code));
        match &repeated.source {
            Source::While { test, step } => endless(code, exit, |code, label| {
                self.lines.repeat(code);
                let goes_on = self.word(code, test);
                leave_unless(code, goes_on, label);
                self.count_item(code, repeated, taken);
                let Some(step) = step else { return self.statements(code, &repeated.body) };
                code.round(|code| self.statements(code, &repeated.body));
                self.expression(code, step);
            }),
            Source::Range { bounds, is_reversed, schedule } => {
                let range = self.range(code, bounds, *is_reversed);
                let ends = range.bounds(&mut code.builder);
                let visit = |this: &mut Self, code: &mut Code, index| {
                    let number = range.at(&mut code.builder, index);
                    let dtype =
                        repeated.item.as_ref().and_then(Expr::dtype).unwrap_or(DType::Int64);
                    let item = code
                        .indices
                        .convert(&mut code.builder, Number::real(DType::Int64, number), dtype)
                        .real;
                    code.indices.enter(&code.builder, range, number, item);
                    this.visit(code, repeated, item, taken);
                };
                match schedule {
                    Schedule::Serial => {
                        counted(code, ends, exit, |code, index| visit(self, code, index))
                    }
                    Schedule::Shared { chunk } => {
                        self.share(code, ends, chunk.as_ref(), exit, visit)
                    }
                    Schedule::Parallel(parallel) => {
                        self.parallel_loop(code, ends, parallel, exit, visit)
                    }
                }
            }
            Source::Iterator(iterable) => {
                let iterable = self.word(code, iterable);
                let (source, position) =
                    (code.api_object(Routine::Iterate, &[iterable]), code.memory(8));
                code.zero(position, 8);
                endless(code, exit, |code, label| {
                    let slot = code.frame.reserve(1);
                    let address = code.slot_address(slot);
                    let goes_on = code.api_test(Routine::NextItem, &[source, address, position]);
                    leave_unless(code, goes_on, label);
                    let item = code.topmost();
                    self.visit(code, repeated, item, taken);
                });
            }
            Source::Growing(length) => {
                let position = counter(code);
                endless(code, exit, |code, label| {
                    let (index, length) = (count(code, position), self.word(code, length));
                    let goes_on = code.builder.lt(index, length);
                    leave_unless(code, goes_on, label);
                    self.visit(code, repeated, index, taken);
                });
            }
            Source::Bytes(array) => {
                let (array, position) = (self.word(code, array), counter(code));
                endless(code, exit, |code, label| {
                    let index = count(code, position);
                    let length = sequence_length(code, array, crate::typed::NOT_ITERABLE);
                    let goes_on = code.builder.lt(index, length);
                    leave_unless(code, goes_on, label);
                    self.visit(code, repeated, index, taken);
                });
            }
        }
    }

    fn range(&mut self, code: &mut Code, bounds: &[Expr; 3], is_reversed: bool) -> Range {
        let [start, stop, step] = bounds.each_ref().map(|bound| self.word(code, bound));
        let (range, builder) = (Range { start, stop, step }, &mut code.builder);
        if !is_reversed {
            return range;
        }
        let count = range.count(builder);
        let last = builder.binary_with(BinaryOp::Sub, count, 1);
        Range {
            start: range.item(builder, last),
            stop: builder.sub(start, step),
            step: builder.unary(ir::UnaryOp::Neg, step),
        }
    }

    fn count_item(&mut self, code: &mut Code, repeated: &Loop, taken: Option<Local>) {
        self.temporaries.extend(
            repeated.ordinal.zip(taken).map(|(name, taken)| (name, count(code, taken).into())),
        );
    }

    /// The body, for one item. `taken` counts the items.
    fn visit(&mut self, code: &mut Code, repeated: &Loop, item: Value, taken: Option<Local>) {
        self.lines.repeat(code);
        if let Some(Expr { kind: Kind::Temporary(name), .. }) = repeated.item {
            self.temporaries.insert(name, item.into());
        }
        self.count_item(code, repeated, taken);
        self.statements(code, &repeated.body);
    }
}
