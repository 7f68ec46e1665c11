//! Makes open-ended code interruptible, and stops runaway recursion before the stack runs out.
//!
//! Code spends from a budget in the context, and *polls* when that is gone: it asks the runtime for
//! more, and fails if the call has been cancelled. A poll touches no memory of the program's, so it
//! changes nothing in a call that runs to its end.
//!
//! ```text
//! loop {               loop {
//!   work         =>      budget -= 1
//! }                      if budget < 0 { call hotloop_poll; if cancelled { fail } }
//!                        work
//!                      }
//! ```
//!
//! The loops of functions count in a register first ([`fuel`]). The loops in a kernel's elements
//! cannot share one, since they run in lanes, and go to the context themselves ([`elements`]).

mod elements;
pub mod fuel;

use hotloop_ir::{
    BinaryOp, Builder, CallGraph, CompareOp, ErrorKind, Expr, Module, Routine, Scalar, Site,
    SiteId, Stmt, Value, context,
};

/// The failure of a call that is cancelled.
pub(crate) fn cancellation(module: &mut Module) -> SiteId {
    site(module, ErrorKind::Interrupt, "the call was cancelled")
}

/// The first word of that failure, as a routine returns it.
pub(crate) fn cancellation_word(module: &mut Module) -> i64 {
    cancellation(module).index() as i64 + 1
}

fn site(module: &mut Module, kind: ErrorKind, message: &str) -> SiteId {
    module.add_site(Site { kind, message: message.into(), span: None })
}

/// Makes each recursive function poll as it starts, and fail if the stack is nearly full. It runs
/// after inlining.
pub fn check_recursion(module: &mut Module) {
    let mut recursive = CallGraph::new(module).recursive().into_iter();
    module.rewrite_functions(|module, function| {
        if recursive.next() != Some(true) {
            return function;
        }
        let (mut builder, body) = Builder::resume(function);
        spend(module, &mut builder);
        let context = builder.emit(Scalar::Ptr, Expr::Context);
        let address = builder.offset_by(context, context::STACK_LIMIT);
        let limit = builder.load(Scalar::U64, address);
        let here = builder.slot(0);
        let here = builder.convert(here, Scalar::U64);
        let is_too_deep = builder.lt(here, limit);
        let site = site(module, ErrorKind::Recursion, "maximum recursion depth exceeded");
        fail_if(&mut builder, is_too_deep, site);
        builder.extend(body);
        builder.finish()
    });
}

/// Spends one unit of the budget.
fn spend(module: &mut Module, builder: &mut Builder) {
    let context = builder.emit(Scalar::Ptr, Expr::Context);
    let address = builder.offset_by(context, context::POLL_BUDGET);
    let budget = builder.load(Scalar::I64, address);
    let budget = builder.binary_with(BinaryOp::Sub, budget, 1);
    builder.store(address, budget);
    let is_spent = builder.compare_with(CompareOp::Lt, budget, 0);
    builder.when(is_spent, |builder| {
        builder.push(Stmt::Rare);
        // The answer comes through memory: the result of a call would differ from lane to lane.
        builder.call_routine(Routine::Poll, &[context]);
        let budget = builder.load(Scalar::I64, address);
        let is_cancelled = builder.compare_with(CompareOp::Lt, budget, 0);
        fail_if(builder, is_cancelled, cancellation(module));
    });
}

fn fail_if(builder: &mut Builder, condition: Value, site: SiteId) {
    builder.when(condition, |builder| builder.push(Stmt::Fail { site, values: Vec::new() }));
}
