//! Prefetches the rows that an inner loop will reach, where lanes run down neighbouring columns.
//!
//! Each step of such a loop reads a few cache lines of another row. The processor does not foresee
//! that if rows lie a page or more apart, so the loop would wait for memory at every step.
//!
//! ```text
//! for j in 0..m in lanes {             for j in 0..m in lanes {
//!   for i in 0..n {              =>      for i in 0..n {
//!     use a[i, j]                          prefetch a[i + 12, j]; use a[i, j]
//! ```

use hotloop_ir::{Block, Builder, Expr, Scalar, Stmt};

use super::indices::Indices;
use crate::control::rewrite_block;
use crate::cost;

/// This many rows are on their way at a time.
const DISTANCE: i64 = 12;
const LINE_BYTES: i64 = 64;
/// A longer body leaves the memory enough time by itself.
const MAX_OPERATIONS: u32 = 24;

/// Rewrites the body of the loop that `indices` describes.
pub(super) fn insert(builder: &mut Builder, indices: &Indices, body: Block) -> Block {
    let rewrite = &mut |builder: &mut Builder, mut stmt: Stmt| {
        if let Stmt::For(inner) = &mut stmt
            && let cost::Cost { operations: ..=MAX_OPERATIONS, is_open_ended: false } =
                cost::of_block(&inner.body)
        {
            builder.open();
            for stmt in std::mem::take(&mut inner.body) {
                if let Stmt::Let(value, Expr::Load { address, .. }) = stmt
                    && let Some(affine) = indices.affine(builder, address)
                    && let row = affine.coefficient_of(inner.index)
                    && row.as_constant().is_none()
                    && affine.coefficient_of(indices.index()).as_constant()
                        == Some(builder.scalar_of(value).bytes().into())
                {
                    // The lanes before these have read the line in which they start.
                    let ahead = (row * DISTANCE + LINE_BYTES - 1).emit_as(builder, Scalar::I64);
                    let later = builder.offset(address, ahead);
                    builder.push(Stmt::Prefetch(later));
                }
                builder.push(stmt);
            }
            inner.body = builder.close();
        }
        builder.push(stmt);
    };
    builder.block(|builder| rewrite_block(builder, body, rewrite))
}
