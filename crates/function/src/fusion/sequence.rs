//! The statements of a block in a row, without the scopes of temporaries that group them.

use crate::typed::{Block, Header, Stmt, Word};
use crate::with_room;

pub struct Sequence {
    /// Each starts with one statement, and may get others around it or lose it.
    pub slots: Vec<Block>,
    outline: Vec<Entry>,
}

enum Entry {
    Slot,
    Scope { falls_through: bool, entries: Vec<Entry> },
}

impl Sequence {
    pub fn new(block: Block) -> Self {
        let mut slots = Vec::new();
        Self { outline: flatten(block, &mut slots), slots }
    }

    pub fn into_block(self) -> Block {
        rebuild(self.outline, &mut self.slots.into_iter())
    }
}

fn flatten(block: Block, slots: &mut Vec<Block>) -> Vec<Entry> {
    let entry = |statement| match statement {
        Stmt::Nested(Header::Temporaries { falls_through }, body) => {
            Entry::Scope { falls_through, entries: flatten(body, slots) }
        }
        other => {
            slots.push(vec![other]);
            Entry::Slot
        }
    };
    block.into_iter().map(entry).collect()
}

fn rebuild(entries: Vec<Entry>, slots: &mut std::vec::IntoIter<Block>) -> Block {
    let mut block = Vec::new();
    for entry in entries {
        match entry {
            Entry::Slot => block.extend(slots.next().into_iter().flatten()),
            Entry::Scope { falls_through, entries } => block
                .push(Stmt::Nested(Header::Temporaries { falls_through }, rebuild(entries, slots))),
        }
    }
    block
}

/// The statements of a block as a sequence has them.
pub fn flattened(block: &[Stmt]) -> Vec<&Stmt> {
    let mut all = Vec::new();
    for statement in block {
        match statement {
            Stmt::Nested(Header::Temporaries { .. }, body) => all.extend(flattened(body)),
            other => all.push(other),
        }
    }
    all
}

/// Calls `rewrite` on the sequence of each block, inner ones first. It also gets the words that a
/// branch takes as that block's result.
pub fn rewrite_each(
    block: &mut Block,
    result: &[Word],
    rewrite: &mut impl FnMut(&mut Sequence, &[Word]),
) {
    let mut sequence = Sequence::new(std::mem::take(block));
    for statement in sequence.slots.iter_mut().flatten() {
        with_room(|| match statement {
            Stmt::If { arms, .. } => {
                arms.iter_mut().for_each(|it| rewrite_each(&mut it.body, &it.result.words, rewrite))
            }
            _ => statement.blocks_mut(|inner| rewrite_each(inner, &[], rewrite)),
        });
    }
    rewrite(&mut sequence, result);
    *block = sequence.into_block();
}
