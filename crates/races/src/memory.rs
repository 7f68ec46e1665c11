//! The memory that an iteration allocates for itself. No other iteration can race for it, but an
//! index may pass through it, as through a struct, a tuple or a variable whose address is taken.
//!
//! A value that is stored at a known offset is remembered as a *cell*. What a loop fills in counts as
//! data, of which it is only remembered whether it varies between iterations.

use hotloop_ir::Scalar;

use crate::form::{Facts, Symbols};
use crate::value::{Abstract, Choice, join};

/// A block with more cells than this is an array, and is forgotten.
const MAX_CELLS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cell {
    pub offset: i64,
    pub scalar: Scalar,
    pub value: Abstract,
}

impl Cell {
    fn overlaps(&self, offset: i64, bytes: i64) -> bool {
        self.offset < offset.saturating_add(bytes)
            && offset < self.offset + i64::from(self.scalar.bytes())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PrivateBlock {
    pub number: usize,
    pub cells: Vec<Cell>,
    pub rest: Rest,
    /// How many stores it has had, which tells whether two paths have treated it alike.
    stores: usize,
}

/// What a block holds outside its cells, from the most that can be known to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rest {
    #[default]
    Nothing,
    SameData,
    VaryingData,
    /// Code that the interpreter does not see may write to it at any time.
    Escaped,
}

impl PrivateBlock {
    pub fn new(number: usize, rest: Rest) -> Self {
        Self { number, rest, ..Self::default() }
    }

    fn offset(&self, address: &Abstract) -> Option<i64> {
        Some(address.as_constant()? - Abstract::start_of(self.number))
    }

    pub fn varies(&self) -> bool {
        self.rest >= Rest::VaryingData || self.cells.iter().any(|cell| cell.value.varies)
    }

    pub fn load(
        &self,
        symbols: &mut Symbols,
        facts: &Facts,
        address: &Abstract,
        scalar: Scalar,
    ) -> Abstract {
        let found = match self.offset(address) {
            Some(offset) => {
                let cell = self.cells.iter().find(|it| it.offset == offset && it.scalar == scalar);
                cell.map(|it| it.value.clone())
            }
            None if self.rest == Rest::Nothing
                && self.cells.iter().all(|it| it.scalar == scalar) =>
            {
                let values = self.cells.iter().map(|it| it.value.clone());
                values.reduce(|a, b| {
                    join(symbols, [(&a, facts), (&b, facts)], scalar, address.choice())
                })
            }
            None => None,
        };
        let mut value = found.unwrap_or_else(|| Abstract::data(self.varies()));
        value.varies |= address.varies;
        value
    }

    pub fn store(&mut self, address: &Abstract, scalar: Scalar, value: &Abstract) {
        match self.offset(address).filter(|_| self.cells.len() < MAX_CELLS) {
            Some(offset) if self.rest != Rest::Escaped => {
                self.forget(|cell| {
                    cell.overlaps(offset, scalar.bytes().into())
                        && (cell.offset, cell.scalar) != (offset, scalar)
                });
                self.cells.retain(|cell| cell.offset != offset);
                let value = Abstract { varies: value.varies || address.varies, ..value.clone() };
                self.cells.push(Cell { offset, scalar, value });
                self.stores += 1;
            }
            _ => self.overwrite(value.varies || address.varies),
        }
    }

    /// The cells among `bytes` bytes from `address`, at their offsets from there.
    pub fn cells_from(&self, address: &Abstract, bytes: i64) -> Vec<Cell> {
        let Some(start) = self.offset(address) else { return Vec::new() };
        let moved = self.cells.iter().map(|it| Cell { offset: it.offset - start, ..it.clone() });
        moved
            .filter(|it| it.offset >= 0 && it.offset + i64::from(it.scalar.bytes()) <= bytes)
            .collect()
    }

    /// Stores data in `bytes` bytes from `address`.
    pub fn fill(&mut self, address: &Abstract, bytes: Option<i64>, varies: bool) {
        let stretch = self.offset(address).zip(bytes);
        self.forget(|cell| stretch.is_none_or(|(offset, bytes)| cell.overlaps(offset, bytes)));
        self.raise(varies || address.varies);
        self.stores += 1;
    }

    fn overwrite(&mut self, varies: bool) {
        self.fill(&Abstract::data(varies), None, varies);
    }

    pub fn escape(&mut self) {
        self.cells.clear();
        self.rest = Rest::Escaped;
    }

    fn raise(&mut self, varies: bool) {
        self.rest = self.rest.max(if varies { Rest::VaryingData } else { Rest::SameData });
    }

    /// Turns some cells into data.
    fn forget(&mut self, is_lost: impl Fn(&Cell) -> bool) {
        let lost = self.cells.iter().filter(|cell| is_lost(cell));
        if let Some(varies) = lost.map(|cell| cell.value.varies).reduce(|a, b| a || b) {
            self.raise(varies);
            self.cells.retain(|cell| !is_lost(cell));
        }
    }

    /// The cell at the place of another block's `cell`.
    pub fn counterpart(&self, cell: &Cell) -> Option<&Cell> {
        self.cells.iter().find(|it| (it.offset, it.scalar) == (cell.offset, cell.scalar))
    }

    /// Merges all but the values of the cells, with the block as it is on another path. A cell that
    /// only one path has written is kept if the other has left garbage there.
    pub fn join_layout(&mut self, other: &Self, choice: Choice) {
        let is_garbage = |block: &Self, cell: &Cell| {
            block.rest == Rest::Nothing
                && !block
                    .cells
                    .iter()
                    .any(|it| it.overlaps(cell.offset, cell.scalar.bytes().into()))
        };
        let (mut adopted, mut lost) = (Vec::new(), None);
        for cell in other.cells.iter().filter(|cell| self.counterpart(cell).is_none()) {
            match is_garbage(self, cell) {
                true => adopted.push(cell.clone()),
                false => lost = lost.max(Some(cell.value.varies)),
            }
        }
        self.forget(|cell| other.counterpart(cell).is_none() && !is_garbage(other, cell));
        self.cells.extend(adopted);
        self.rest = self.rest.max(other.rest);
        lost.into_iter().for_each(|varies| self.raise(varies));
        if self.stores != other.stores && self.rest != Rest::Nothing {
            self.raise(choice.varies);
        }
        self.stores = self.stores.max(other.stores);
    }
}
