//! Makes open-ended code interruptible, and stops runaway recursion before the stack runs out.
//!
//! Loops spend from a budget in the context, and ask the runtime for more when it is gone. An
//! innermost loop counts in a register and pays in bulk, so its iterations touch no memory, and
//! the count folds away when a short loop is unrolled.

use hotloop_ir::visit::any;
use hotloop_ir::{
    BinaryOp, Block, Builder, CallGraph, Callee, CompareOp, ErrorKind, Expr, Module, Scalar,
    Schedule, Site, Stmt, Value, context,
};

use crate::control::rewrite_block;

/// How many iterations of an innermost loop cost one unit of the budget. A power of two.
const ITERATIONS_PER_UNIT: i64 = 64;

/// Runs after inlining. Counted loops that stand for no loop of the user's are left alone, since
/// the runtime bounds them.
pub fn insert(module: &mut Module) {
    let mut recursive = CallGraph::new(module).recursive().into_iter();
    module.rewrite_functions(|module, function| {
        let (mut builder, body) = Builder::resume(function);
        if recursive.next() == Some(true) {
            spend(module, &mut builder);
            check_stack(module, &mut builder);
        }
        rewrite_block(&mut builder, body, &mut |builder, mut stmt| {
            let (body, may_count) = match &mut stmt {
                Stmt::Loop { body, .. } => (body, true),
                Stmt::For(counted) if builder.function.label_span(counted.label).is_some() => {
                    (&mut counted.body, counted.schedule == Schedule::Serial)
                }
                _ => return builder.push(stmt),
            };
            let has_loops =
                any(body, &mut |inner| matches!(inner, Stmt::Loop { .. } | Stmt::For(_)));
            let check = if may_count && !has_loops {
                spend_in_bulk(module, builder)
            } else {
                builder.block(|builder| spend(module, builder))
            };
            body.splice(0..0, check);
            builder.push(stmt);
        });
        builder.finish()
    });
}

/// Declares a counter, and returns the statements that advance it.
fn spend_in_bulk(module: &mut Module, builder: &mut Builder) -> Block {
    let zero = builder.int(Scalar::U32, 0);
    let counter = builder.var(zero);
    builder.block(|builder| {
        let count = builder.get(counter);
        let count = builder.binary_with(BinaryOp::Add, count, 1);
        builder.set(counter, count);
        let within_unit = builder.binary_with(BinaryOp::And, count, ITERATIONS_PER_UNIT - 1);
        let is_due = builder.compare_with(CompareOp::Eq, within_unit, 0);
        builder.when(is_due, |builder| spend(module, builder));
    })
}

fn spend(module: &mut Module, builder: &mut Builder) {
    let poll = module.add_external(context::POLL, &[Scalar::Ptr], None);
    let context = builder.emit(Scalar::Ptr, Expr::Context);
    let address = builder.offset_by(context, context::POLL_BUDGET);
    let budget = builder.load(Scalar::I64, address);
    let budget = builder.binary_with(BinaryOp::Sub, budget, 1);
    builder.store(address, budget);
    let is_spent = builder.compare_with(CompareOp::Lt, budget, 0);
    builder.when(is_spent, |builder| {
        builder.push(Stmt::Rare);
        // The answer comes through memory: the result of a call would differ from lane to lane.
        builder.call(Callee::External(poll), vec![context], &[]);
        let budget = builder.load(Scalar::I64, address);
        let is_cancelled = builder.compare_with(CompareOp::Lt, budget, 0);
        fail_if(module, builder, is_cancelled, ErrorKind::Interrupt, "the call was cancelled");
    });
}

fn check_stack(module: &mut Module, builder: &mut Builder) {
    let context = builder.emit(Scalar::Ptr, Expr::Context);
    let address = builder.offset_by(context, context::STACK_LIMIT);
    let limit = builder.load(Scalar::U64, address);
    let here = builder.slot(1);
    let here = builder.convert(here, Scalar::U64);
    let is_too_deep = builder.lt(here, limit);
    fail_if(module, builder, is_too_deep, ErrorKind::Recursion, "maximum recursion depth exceeded");
}

fn fail_if(
    module: &mut Module,
    builder: &mut Builder,
    condition: Value,
    kind: ErrorKind,
    message: &str,
) {
    let site = module.add_site(Site { kind, message: message.into(), span: None });
    builder.when(condition, |builder| builder.push(Stmt::Fail { site, values: Vec::new() }));
}
