//! The layout of a module's state: the memory for its globals, caches and imported addresses.

use std::collections::HashMap;

use crate::unit::tables::{Slot, state};

pub struct StateLayout {
    size: u32,
    /// The words that the loader fills, each with its offset.
    slots: Vec<(u32, Slot)>,
    shared: HashMap<Slot, u32>,
}

impl StateLayout {
    pub fn new() -> Self {
        Self { size: state::HEADER_SIZE, slots: Vec::new(), shared: HashMap::new() }
    }

    /// The offset of zeroed bytes in the state, aligned for any type.
    pub fn scratch(&mut self, bytes: u32) -> u32 {
        let offset =
            self.size.checked_next_multiple_of(if bytes < 16 { 8 } else { state::ALIGNMENT });
        let offset = offset.unwrap_or(u32::MAX);
        self.size = offset.saturating_add(bytes.next_multiple_of(8));
        offset
    }

    /// The offset in the state of a word that holds `slot`.
    pub fn slot(&mut self, slot: Slot) -> u32 {
        if let Some(&offset) = self.shared.get(&slot) {
            return offset;
        }
        let offset = self.new_slot(slot.clone());
        self.shared.insert(slot, offset);
        offset
    }

    /// As [`Self::slot`], but no other use shares the word.
    pub fn new_slot(&mut self, slot: Slot) -> u32 {
        let offset = self.scratch(8);
        self.fill(offset, slot);
        offset
    }

    /// Has the loader fill a word that [`Self::scratch`] gave.
    pub fn fill(&mut self, offset: u32, slot: Slot) {
        self.slots.push((offset, slot));
    }

    /// The size and the slots.
    pub fn finish(self) -> (u32, Vec<(u32, Slot)>) {
        (self.size, self.slots)
    }
}
