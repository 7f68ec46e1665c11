//! Flattens long `elif` ladders.
//!
//! Each arm of a ladder lies one block deeper than the last. Walks over the IR recurse that deep,
//! and those that look into each branch take time in proportion to its size times its depth.

use crate::{Block, Function, Label, Stmt};

/// Shorter ladders keep their `else`, which the passes can turn into selects.
pub const MAX_NESTED_ARMS: usize = 32;

impl Function {
    /// Rewrites each long ladder as one block, which every arm leaves at its end.
    pub fn flatten_ladders(&mut self) {
        let mut body = std::mem::take(&mut self.body);
        let mut blocks = vec![&mut body];
        while let Some(block) = blocks.pop() {
            for stmt in block {
                if arms(stmt).nth(MAX_NESTED_ARMS).is_some() {
                    let (label, ladder) =
                        (self.new_label(None), std::mem::replace(stmt, Stmt::Rare));
                    *stmt = Stmt::Block { label, body: flatten(ladder, label) };
                }
                blocks.extend(stmt.blocks_mut());
            }
        }
        self.body = body;
    }
}

/// `first`, and each branch that ends the `else` of the one before.
fn arms(first: &Stmt) -> impl Iterator<Item = &Stmt> {
    std::iter::successors(Some(first), |arm| match arm {
        Stmt::If { otherwise, .. } => otherwise.last(),
        _ => None,
    })
}

fn flatten(ladder: Stmt, end: Label) -> Block {
    let mut flat = vec![ladder];
    while let Some(Stmt::If { then, otherwise, .. }) = flat.last_mut()
        && !otherwise.is_empty()
    {
        if !then.last().is_some_and(Stmt::is_exit) {
            then.push(Stmt::Break(end));
        }
        let rest = std::mem::take(otherwise);
        flat.extend(rest);
    }
    flat
}
