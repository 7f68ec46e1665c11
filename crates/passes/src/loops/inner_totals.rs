//! Keeps in a register an element that an inner loop updates in place, once an outer loop's guard has
//! shown that different arrays do not overlap.
//!
//! ```text
//! for k in 0..n {                        t = c[i, j]
//!   c[i, j] += a[i, k] * b[k, j]   =>    for k in 0..n { t += a[i, k] * b[k, j] }
//! }                                      c[i, j] = t
//! ```

use hotloop_ir::visit::{any, walk, walk_mut};
use hotloop_ir::{Block, Builder, Expr, For, Scalar, Stmt};

use super::nest::Nest;
use crate::control::rewrite_block;
use crate::polynomial::Polynomial;

/// `body` cannot fail, and all its addresses are affine.
pub(super) fn promote(builder: &mut Builder, nest: &Nest, body: Block) -> Block {
    builder.block(|builder| {
        rewrite_block(builder, body, &mut |builder, stmt| match stmt {
            Stmt::For(inner) => promote_in(builder, nest, inner),
            other => builder.push(other),
        });
    })
}

fn promote_in(builder: &mut Builder, nest: &Nest, mut inner: For) {
    let totals = totals(builder, nest, &inner);
    if totals.is_empty() {
        return builder.push(Stmt::For(inner));
    }
    let is_entered = builder.lt(inner.start, inner.end);
    builder.when(is_entered, |builder| {
        let mut promoted = Vec::new();
        for (affine, scalar) in totals {
            let address = affine.emit_as(builder, Scalar::Ptr);
            let first = builder.load(scalar, address);
            let local = builder.var(first);
            let is_it = |address| nest.affine(builder, address).as_ref() == Some(&affine);
            walk_mut(&mut inner.body, &mut |stmt| match *stmt {
                Stmt::Let(value, Expr::Load { address, .. }) if is_it(address) => {
                    *stmt = Stmt::Let(value, Expr::Get(local))
                }
                Stmt::Store { address, value, .. } if is_it(address) => {
                    *stmt = Stmt::Set(local, value)
                }
                _ => {}
            });
            promoted.push((address, local));
        }
        builder.push(Stmt::For(inner));
        for (address, local) in promoted {
            let last = builder.get(local);
            builder.store(address, last);
        }
    });
}

/// The fixed addresses to which every iteration stores, and whose array the loop uses for nothing else.
fn totals(builder: &Builder, nest: &Nest, inner: &For) -> Vec<(Polynomial, Scalar)> {
    let mut accesses = Vec::new();
    walk(&inner.body, &mut |stmt| match *stmt {
        Stmt::Store { address, value, .. } | Stmt::Let(value, Expr::Load { address, .. }) => {
            accesses.push((nest.affine(builder, address), builder.scalar_of(value)))
        }
        _ => {}
    });
    let jumps = any(&inner.body, &mut |stmt| matches!(stmt, Stmt::Break(_) | Stmt::Continue(_)));
    let mut found = Vec::new();
    for stmt in inner.body.iter().filter(|_| !jumps) {
        let &Stmt::Store { address, value, .. } = stmt else { continue };
        let Some(affine) = nest.affine(builder, address) else { continue };
        let total = (affine.clone(), builder.scalar_of(value));
        let is_alone = accesses.iter().all(|(other, scalar)| {
            other.as_ref().is_some_and(|other| {
                (other, *scalar) == (&affine, total.1)
                    || other.base(builder) != affine.base(builder)
            })
        });
        if is_alone && !affine.mentions(inner.index) && !found.contains(&total) {
            found.push(total);
        }
    }
    found
}
