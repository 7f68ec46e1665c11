//! Takes the branch out of a loop that copies some items to the next free place of an array.
//!
//! Such a branch follows the data, so it is often guessed wrong. Its statements can always run if
//! they have no effect while the condition is false: an access then goes to a spare word on the stack,
//! a local keeps its value, and a check does not fail.
//!
//! ```text
//! if a[i] > 0 {                      keep = a[i] > 0
//!   out[k] = a[i]              =>    store select(keep, &out[k], &spare), a[i]
//!   k += 1                           k = select(keep, k + 1, k)
//! }
//! ```

use hotloop_ir::{Block, Builder, Expr, Scalar, Stmt, Value};

use crate::control::{ends_in_failure, is_cheap};
use crate::cost;

const MAX_OPERATIONS: u32 = 40;

/// Emits what must precede the loop that has this body.
pub(super) fn without_branch(builder: &mut Builder, body: Block) -> Block {
    if !body.iter().any(|stmt| is_compaction(builder, stmt)) {
        return body;
    }
    let spare = builder.slot(8);
    builder.block(|builder| {
        // The loads of this iteration that no store has followed.
        let mut loaded: Vec<(Value, Value)> = Vec::new();
        for stmt in body {
            match stmt {
                Stmt::If { condition, ref then, .. } if is_compaction(builder, &stmt) => {
                    then.iter().for_each(|it| {
                        predicate(builder, it.clone(), condition, spare, &mut loaded)
                    });
                    continue;
                }
                Stmt::Let(value, Expr::Load { address, .. }) => loaded.push((address, value)),
                Stmt::Let(..) | Stmt::Var(..) | Stmt::Set(..) => {}
                _ if is_check(&stmt) => {}
                _ => loaded.clear(),
            }
            builder.push(stmt);
        }
    })
}

fn is_check(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::If { then, otherwise, .. } if ends_in_failure(then) && otherwise.is_empty())
}

/// Whether this is a short branch that stores and sets a counter.
fn is_compaction(builder: &Builder, stmt: &Stmt) -> bool {
    let Stmt::If { then, otherwise, .. } = stmt else { return false };
    let is_plain = |stmt: &Stmt| match stmt {
        Stmt::Let(_, expr) => is_cheap(expr) || matches!(expr, Expr::Load { .. }),
        _ => is_check(stmt) || matches!(stmt, Stmt::Set(..) | Stmt::Store { .. }),
    };
    let counts =
        |stmt: &Stmt| matches!(stmt, Stmt::Set(_, it) if builder.scalar_of(*it).is_integer());
    otherwise.is_empty()
        && then.iter().all(is_plain)
        && then.iter().any(counts)
        && then.iter().any(|stmt| matches!(stmt, Stmt::Store { .. }))
        && cost::of_block(then).operations <= MAX_OPERATIONS
}

fn predicate(
    builder: &mut Builder,
    mut stmt: Stmt,
    condition: Value,
    spare: Value,
    loaded: &mut Vec<(Value, Value)>,
) {
    let type_of = |value: Value| -> Scalar { builder.scalar_of(value) };
    match &mut stmt {
        Stmt::Let(value, expr @ Expr::Load { .. }) => {
            let is_same = |it: &&(Value, Value)| {
                *expr == Expr::Load { address: it.0, mask: None }
                    && type_of(it.1) == type_of(*value)
            };
            match loaded.iter().find(is_same) {
                Some((_, known)) => *expr = Expr::Bitcast(*known),
                None => expr
                    .operands_mut(|address| *address = builder.select(condition, *address, spare)),
            }
        }
        Stmt::Store { address, .. } => {
            *address = builder.select(condition, *address, spare);
            loaded.clear();
        }
        Stmt::Set(local, value) => {
            let before = builder.get(*local);
            *value = builder.select(condition, *value, before);
        }
        // The check's own test stays outside, since it is the predictable one.
        Stmt::If { then, .. } => {
            *then = vec![
                Stmt::Rare,
                Stmt::If { condition, then: std::mem::take(then), otherwise: Vec::new() },
            ];
        }
        _ => {}
    }
    builder.push(stmt);
}
