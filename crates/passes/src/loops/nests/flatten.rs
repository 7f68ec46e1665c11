//! If-conversion: turns the short branches of an innermost loop into selects.
//!
//! Arithmetic is defined for every operand, so both sides can be computed. If both store to the same
//! elements, one store takes the selected value. A load keeps its condition as a mask, since its
//! address may be invalid otherwise. The [writer](super::writer) turns that back into plain code.
//!
//! ```text
//! if a == b { t[j] = u[j] + 1 }      x = u[j] where a == b
//! else { t[j] = 0 }            =>    t[j] = select(a == b, x + 1, 0)
//! ```

use hotloop_ir::{Block, Builder, Expr, Stmt, Value};

use super::model::Nest;
use crate::control::is_cheap;
use crate::cost;

/// Both sides of a longer branch would cost more than guessing wrong.
const MAX_OPERATIONS: u32 = 48;

pub(super) fn flatten(builder: &mut Builder, nest: &Nest, body: &[Stmt]) -> Block {
    builder.block(|builder| {
        for stmt in body {
            let (block, mut stores) = (std::slice::from_ref(stmt), Vec::new());
            let is_short = matches!(stmt, Stmt::If { .. })
                && cost::of_block(block).operations <= MAX_OPERATIONS;
            builder.open();
            let is_flat = is_short && predicate(builder, nest, block, None, &mut stores).is_some();
            let flat = builder.close();
            builder.extend(if is_flat { [flat, stores].concat() } else { block.to_vec() });
        }
    })
}

/// Emits a block so that it has an effect only if `condition` holds, and puts off its stores.
fn predicate(
    builder: &mut Builder,
    nest: &Nest,
    block: &[Stmt],
    condition: Option<Value>,
    stores: &mut Vec<Stmt>,
) -> Option<()> {
    for stmt in block {
        match *stmt {
            Stmt::Let(value, Expr::Load { address, mask: None }) if stores.is_empty() => {
                builder.push(Stmt::Let(value, Expr::Load { address, mask: condition }));
            }
            Stmt::Let(_, ref expr) if is_cheap(expr) => builder.push(stmt.clone()),
            Stmt::Var(..) => builder.push(stmt.clone()),
            Stmt::Set(local, value) => {
                let before = builder.get(local);
                let value = builder.select(condition?, value, before);
                builder.set(local, value);
            }
            Stmt::Store { .. } => stores.push(stmt.clone()),
            Stmt::If { condition: test, ref then, ref otherwise } if stores.is_empty() => {
                let mut sides = [Vec::new(), Vec::new()];
                let tests = [test, builder.not(test)];
                for ((branch, test), side) in
                    [then, otherwise].into_iter().zip(tests).zip(&mut sides)
                {
                    let both = condition.map_or(test, |outer| builder.and(outer, test));
                    predicate(builder, nest, branch, Some(both), side)?;
                }
                (sides[0].len() == sides[1].len()).then_some(())?;
                for (a, b) in sides[0].iter().zip(&sides[1]) {
                    let (&Stmt::Store { address, value, .. }, &Stmt::Store { value: other, .. }) =
                        (a, b)
                    else {
                        return None;
                    };
                    (nest.location(builder, a) == nest.location(builder, b)).then_some(())?;
                    let value = builder.select(test, value, other);
                    let origin = builder.function.current_origin();
                    stores.push(Stmt::Store { address, value, mask: None, origin });
                }
            }
            _ => return None,
        }
    }
    Some(())
}
