//! Lowers failures, handlers and cleanups to plain control flow, so that the vectoriser and the back
//! ends need not know them.
//!
//! A failure becomes a few `i64`s: one more than its site's number, then its values. It travels in
//! locals to a handler, in extra results out of a function, and in the context out of the entry.
//! The IR is structured, so the handler and the cleanups of each failure are the blocks around it,
//! and an exit to them does exactly what the failure did.
//!
//! ```text
//! try {                          block 'done {
//!   if bad { fail 0, i }           block 'failed {
//!   work                   =>        if bad { rare; site = 1; value = i; break 'failed }
//! } catch {                          work
//!   recover                          break 'done
//! }                                }
//!                                  recover
//!                                }
//! ```
//!
//! An iteration of an independent loop that fails just ends. The loop keeps the failure with the
//! lowest index, which is the one that a serial loop would have met, and raises it when it is done.
//! So in vector code a failure is one more exit mask.

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{
    BinaryOp, Block, Builder, CallGraph, Callee, CompareOp, Expr, For, Function, FunctionId, Label,
    Linkage, Local, MAX_FAILURE_VALUES, Module, Routine, Scalar, Schedule, Stmt, Value, context,
};

use rustc_hash::FxHashSet;

use crate::control::{get_all, returns_to_breaks, rewrite_block, set_all, zeroed_locals};

const FAILURE: [Scalar; 1 + MAX_FAILURE_VALUES] = [Scalar::I64; 1 + MAX_FAILURE_VALUES];

/// In the record of an independent loop, where the failed index lies, after the failure itself.
const FAILED_INDEX: i64 = 8 * FAILURE.len() as i64;

/// It must run after inlining, which leaves no call of an export.
pub fn lower(module: &mut Module) {
    let keep_lowest = FunctionId::new(module.functions.len());
    let reported = reported_words(module);
    let (mut own_words, mut needs_keep_lowest) = (reported.iter(), false);
    module.rewrite_functions(|_, function| {
        let (builder, body) = Builder::resume(function);
        let (caught, reported) = (Vec::new(), &reported[..]);
        let mut lowering =
            Rewriter { builder, reported, caught, keep_lowest, needs_keep_lowest: false };
        lowering.function(body, own_words.next().copied().unwrap_or_default());
        needs_keep_lowest |= lowering.needs_keep_lowest;
        lowering.builder.finish()
    });
    if needs_keep_lowest {
        module.add_function(keep_lowest_function());
    }
}

/// For each function, how many words its failures need: none if it cannot fail.
fn reported_words(module: &Module) -> Vec<usize> {
    let (graph, mut words) = (CallGraph::new(module), vec![0; module.functions.len()]);
    for word in 0..FAILURE.len() {
        let needs = |stmt: &Stmt| {
            matches!(stmt, Stmt::Fail { values, .. } if values.len() >= word) || calls_entry(stmt)
        };
        for (words, is_needed) in words.iter_mut().zip(graph.reaches(module, needs)) {
            *words += usize::from(is_needed);
        }
    }
    words
}

/// Whether this runs other code through a routine, which returns the first word of its failure.
fn calls_entry(stmt: &Stmt) -> bool {
    matches!(
        stmt,
        Stmt::Call {
            callee: Callee::Routine(Routine::Parallel | Routine::Share | Routine::HandOver),
            ..
        }
    )
}

/// Whether a failure can start inside `block`.
pub fn can_fail(block: &[Stmt]) -> bool {
    use Stmt::{Call, Fail, Reraise};
    any(block, &mut |stmt| {
        matches!(stmt, Fail { .. } | Reraise | Call { callee: Callee::Function(_), .. })
    })
}

/// `(record, index, failure...)`: stores the failure unless the record has one from before it.
fn keep_lowest_function() -> Function {
    let mut builder = Builder::new("hotloop_keep_lowest");
    let (record, index) = (builder.parameter(Scalar::Ptr), builder.parameter(Scalar::I64));
    let failure = FAILURE.map(|scalar| builder.parameter(scalar));
    let address = builder.offset_by(record, FAILED_INDEX);
    let lowest = builder.load(Scalar::I64, address);
    let is_lower = builder.lt(index, lowest);
    builder.when(is_lower, |builder| {
        builder.store(address, index);
        store_failure(builder, record, &failure);
    });
    builder.finish()
}

fn store_failure(builder: &mut Builder, record: Value, failure: &[Value]) {
    for (offset, value) in (0..).step_by(8).zip(failure) {
        let address = builder.offset_by(record, offset);
        builder.store(address, *value);
    }
}

/// Where failures go: they set these locals and leave this block.
struct Handler {
    label: Label,
    failure: Vec<Local>,
}

impl Handler {
    fn raise(&self, builder: &mut Builder, failure: &[Value]) {
        builder.push(Stmt::Rare);
        set_all(builder, &self.failure, failure);
        builder.push(Stmt::Break(self.label));
    }
}

struct Rewriter<'a> {
    builder: Builder,
    /// For each function, how many extra results hold its failure.
    reported: &'a [usize],
    /// The failures whose handlers enclose the statement being lowered, innermost last.
    caught: Vec<Vec<Value>>,
    keep_lowest: FunctionId,
    needs_keep_lowest: bool,
}

impl Rewriter<'_> {
    fn function(&mut self, body: Block, words: usize) {
        let linkage = self.builder.function.linkage;
        let result_types = self.builder.function.results.clone();
        let mut results = zeroed_locals(&mut self.builder, &result_types);
        let body = vec![returns_to_breaks(&mut self.builder, body, &results)];
        let words = if linkage == Linkage::Private { words } else { 0 };
        let reported = zeroed_locals(&mut self.builder, &FAILURE[..words]);
        self.with_handler(body, |this, failure| {
            if linkage == Linkage::Entry {
                let context = this.builder.emit(Scalar::Ptr, Expr::Context);
                let record = this.builder.offset_by(context, context::FAILURE);
                store_failure(&mut this.builder, record, &failure);
            }
            set_all(&mut this.builder, &reported, &failure);
        });
        self.builder.function.results.extend(&FAILURE[..reported.len()]);
        results.extend(reported);
        let values = get_all(&mut self.builder, &results);
        self.builder.push(Stmt::Return(values));
    }

    /// Lowers `body`, followed by what `handle` appends, which runs only if `body` fails.
    fn with_handler(&mut self, body: Block, handle: impl FnOnce(&mut Self, Vec<Value>)) {
        let done = self.builder.label();
        self.builder.open();
        let failure = zeroed_locals(&mut self.builder, &FAILURE);
        let handler = Handler { label: self.builder.label(), failure };
        let mut body = self.block(body, &handler);
        body.push(Stmt::Break(done));
        self.builder.push(Stmt::Block { label: handler.label, body });
        let failure = get_all(&mut self.builder, &handler.failure);
        handle(self, failure);
        let body = self.builder.close();
        self.builder.push(Stmt::Block { label: done, body });
    }

    fn block(&mut self, block: Block, handler: &Handler) -> Block {
        self.builder.open();
        block.into_iter().for_each(|stmt| self.statement(stmt, handler));
        self.builder.close()
    }

    fn statement(&mut self, mut stmt: Stmt, handler: &Handler) {
        let builder = &mut self.builder;
        match stmt {
            Stmt::Fail { site, values } => {
                let mut failure = vec![builder.index(site.index() as i64 + 1)];
                failure.extend(values);
                handler.raise(builder, &failure);
            }
            Stmt::Reraise => handler.raise(builder, self.caught.last().map_or(&[], Vec::as_slice)),
            Stmt::Let(result, Expr::CaughtSite) if let Some(failure) = self.caught.last() => {
                let site = builder.binary_with(BinaryOp::Sub, failure[0], 1);
                builder.push(Stmt::Let(result, Expr::Convert(site)));
            }
            Stmt::Let(result, Expr::CaughtValue) if let Some(failure) = self.caught.last() => {
                let zero = builder.index(0);
                builder.push(Stmt::Let(result, Expr::Binary(BinaryOp::Or, failure[1], zero)));
            }
            Stmt::Call {
                mut results,
                callee: callee @ Callee::Function(id),
                arguments,
                origin,
            } if self.reported[id.index()] > 0 => {
                let words = FAILURE[..self.reported[id.index()]].iter();
                let failure = Vec::from_iter(words.map(|word| builder.function.new_value(*word)));
                results.extend(&failure);
                builder.push(Stmt::Call { results, callee, arguments, origin });
                let failed = builder.compare_with(CompareOp::Ne, failure[0], 0);
                builder.when(failed, |builder| handler.raise(builder, &failure));
            }
            Stmt::Call { ref results, .. } if calls_entry(&stmt) => {
                let site = results[0];
                builder.push(stmt);
                let failed = builder.compare_with(CompareOp::Ne, site, 0);
                builder.when(failed, |builder| {
                    let record = builder.emit(Scalar::Ptr, Expr::Context);
                    let mut failure = vec![site];
                    for word in 1..FAILURE.len() as i64 {
                        let address = builder.offset_by(record, context::FAILURE + 8 * word);
                        failure.push(builder.load(Scalar::I64, address));
                    }
                    handler.raise(builder, &failure);
                });
            }
            Stmt::Try { body, handler: catch } => self.with_handler(body, |this, failure| {
                this.caught.push(failure);
                catch.into_iter().for_each(|stmt| this.statement(stmt, handler));
                this.caught.pop();
            }),
            Stmt::Finally { body, cleanup } => self.finally(body, cleanup, handler),
            Stmt::For(counted)
                if counted.schedule == Schedule::Independent && can_fail(&counted.body) =>
            {
                self.independent(counted, handler);
            }
            _ => {
                for inner in stmt.blocks_mut() {
                    *inner = self.block(std::mem::take(inner), handler);
                }
                self.builder.push(stmt);
            }
        }
    }

    /// Numbers each way out of `body`, sends them all to `cleanup`, and then resumes the one taken.
    fn finally(&mut self, body: Block, cleanup: Block, handler: &Handler) {
        let body = self.block(body, handler);
        let mut inner_labels = FxHashSet::default();
        walk(&body, &mut |stmt| inner_labels.extend(stmt.label()));
        let (label, taken) =
            (self.builder.label(), zeroed_locals(&mut self.builder, &[Scalar::I64])[0]);
        let mut exits = Vec::new();
        let body = self.builder.block(|builder| {
            rewrite_block(builder, body, &mut |builder, stmt| match stmt {
                Stmt::Break(target) | Stmt::Continue(target) if !inner_labels.contains(&target) => {
                    let position =
                        exits.iter().position(|exit| *exit == stmt).unwrap_or_else(|| {
                            exits.push(stmt);
                            exits.len() - 1
                        });
                    let number = builder.index(position as i64 + 1);
                    builder.set(taken, number);
                    builder.push(Stmt::Break(label));
                }
                other => builder.push(other),
            });
        });
        self.builder.push(Stmt::Block { label, body });
        cleanup.into_iter().for_each(|stmt| self.statement(stmt, handler));
        let taken = self.builder.get(taken);
        for (number, exit) in (1..).zip(exits) {
            let is_taken = self.builder.compare_with(CompareOp::Eq, taken, number);
            self.builder.when(is_taken, |builder| builder.push(exit));
        }
    }

    /// Lets each iteration record its failure and end, and raises the lowest after the loop.
    fn independent(&mut self, counted: For, handler: &Handler) {
        self.needs_keep_lowest = true;
        let record = self.builder.slot(FAILED_INDEX as u32 + 8);
        let failed_index = self.builder.offset_by(record, FAILED_INDEX);
        self.builder.store(failed_index, counted.end);
        self.builder.open();
        self.with_handler(counted.body, |this, failure| {
            let arguments = [vec![record, counted.index], failure].concat();
            this.builder.call(Callee::Function(this.keep_lowest), arguments, &[]);
        });
        let body = self.builder.close();
        self.builder.push(Stmt::For(For { body, ..counted }));
        let lowest = self.builder.load(Scalar::I64, failed_index);
        let failed = self.builder.lt(lowest, counted.end);
        self.builder.when(failed, |builder| {
            let load = |offset| {
                let address = builder.offset_by(record, offset);
                builder.load(Scalar::I64, address)
            };
            let failure: Vec<_> = (0..FAILED_INDEX).step_by(8).map(load).collect();
            handler.raise(builder, &failure);
        });
    }
}
