//! Polls for the loops in a kernel's elements.
//!
//! An innermost loop counts in a register of its own and pays in bulk, so its iterations touch no
//! memory, and the count folds away when a short loop is unrolled.

use hotloop_ir::visit::any;
use hotloop_ir::{BinaryOp, Block, Builder, CompareOp, Module, Scalar, Stmt};

use super::spend;

/// How many iterations of an innermost loop cost one unit of the budget. A power of two.
const ITERATIONS_PER_UNIT: i64 = 64;

/// Makes the loop that has this body poll. The loop itself must come next.
pub(super) fn insert(module: &mut Module, builder: &mut Builder, body: &mut Block) {
    let check = if any(body, &mut Stmt::is_loop) {
        builder.block(|builder| spend(module, builder))
    } else {
        spend_in_bulk(module, builder)
    };
    body.splice(0..0, check);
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
