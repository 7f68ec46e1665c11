//! The memory that an iteration allocates for itself. No other iteration can race for it, but an
//! index may pass through it, as through a struct, a list, a string or a table that a loop fills in.
//!
//! A value that is stored at a known offset is remembered as a *cell*. Any other load gets its value
//! from the block's [`Contents`]. A pointer that may lead into several blocks names the statements that
//! have allocated them, and what is done through it is done to all of their blocks.

use hotloop_ir::{Scalar, context};

use crate::contents::Contents;
use crate::form::{Facts, Symbols};
use crate::places::{DataPlaces, Place, SteeredPlaces};
use crate::value::{Abstract, BlockId, Choice, Sites, covers, join, widen};

/// A block with more cells than this is an array, and its cells are forgotten.
const MAX_CELLS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
struct Cell {
    offset: i64,
    scalar: Scalar,
    value: Abstract,
}

impl Cell {
    fn overlaps(&self, offset: i64, bytes: i64) -> bool {
        self.offset < offset.saturating_add(bytes)
            && offset < self.offset + i64::from(self.scalar.bytes())
    }
}

/// What a block holds outside its cells, from the most that can be known to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rest {
    Nothing,
    Zeros,
    /// Any of its contents.
    Mixed,
    /// Code that the interpreter does not see may write to it at any time.
    Escaped,
}

#[derive(Clone, Debug)]
struct Block {
    id: BlockId,
    cells: Vec<Cell>,
    rest: Rest,
    /// All that it has ever held, in cells too.
    contents: Contents,
    data_places: DataPlaces,
    steered: SteeredPlaces,
    /// Whether it starts with the runtime's own words.
    has_header: bool,
    /// Tells its last store from all others, and so whether two paths have treated it alike.
    version: usize,
}

impl Block {
    fn offset(&self, address: &Abstract) -> Option<i64> {
        Some(address.as_constant()? - self.id.start()).filter(|_| !self.id.is_summary())
    }

    /// The `bytes` bytes from `address`, if that is known to lead into this block.
    fn place(
        &self,
        symbols: &Symbols,
        facts: &Facts,
        address: &Abstract,
        bytes: i64,
    ) -> Option<Place> {
        let form = address.form().filter(|_| address.block(Scalar::Ptr) == Some(self.id))?;
        Some(Place::of(symbols, facts, form, bytes))
    }

    /// Notes whether what has been stored at a place is data.
    fn mark(&mut self, place: Option<Place>, is_data: bool) {
        match place {
            Some(place) if is_data => self.data_places.add(place),
            Some(place) => self.data_places.remove(place),
            None if is_data => {}
            None => self.data_places = DataPlaces::default(),
        }
    }

    fn counterpart(&self, cell: &Cell) -> Option<&Cell> {
        self.cells.iter().find(|it| (it.offset, it.scalar) == (cell.offset, cell.scalar))
    }

    fn is_unwritten(&self, offset: i64, scalar: Scalar) -> bool {
        !self.cells.iter().any(|it| it.overlaps(offset, scalar.bytes().into()))
    }

    /// What its cells say of a load.
    fn recall(
        &self,
        symbols: &mut Symbols,
        facts: &Facts,
        address: &Abstract,
        scalar: Scalar,
    ) -> Option<Abstract> {
        let Some(offset) = self.offset(address) else {
            let is_table = self.rest == Rest::Nothing
                && self
                    .cells
                    .iter()
                    .all(|it| it.scalar == scalar && it.value.sites(scalar).is_none());
            // The address decides whether it gives data, if only some cells hold that.
            let is_alike = |it: &Cell| it.value.is_data() == self.cells[0].value.is_data();
            let is_table = is_table && self.cells.iter().all(is_alike);
            let values = self.cells.iter().filter(|_| is_table).map(|it| it.value.clone());
            return values.reduce(|a, b| {
                join(symbols, [(&a, facts), (&b, facts)], scalar, address.choice())
            });
        };
        match self.cells.iter().find(|it| it.offset == offset && it.scalar == scalar) {
            Some(cell) => Some(cell.value.clone()),
            None if self.has_header && offset <= context::BLOCK_SIZE_OFFSET => {
                Some(Abstract::data(true))
            }
            None => (self.rest == Rest::Zeros && self.is_unwritten(offset, scalar))
                .then(|| Abstract::of(0, false)),
        }
    }

    fn set_cell(&mut self, cell: Cell) {
        let Cell { offset, scalar, .. } = cell;
        self.cells.retain(|it| (it.offset, it.scalar) != (offset, scalar));
        self.forget(|it| it.overlaps(offset, scalar.bytes().into()));
        match self.rest != Rest::Escaped && self.cells.len() < MAX_CELLS {
            true => self.cells.push(cell),
            false => self.rest = self.rest.max(Rest::Mixed),
        }
    }

    /// Notes that `bytes` bytes from `address` have been given some of its contents.
    fn overwrite(&mut self, address: &Abstract, bytes: Option<i64>) {
        let stretch = self.offset(address).zip(bytes);
        self.forget(|cell| stretch.is_none_or(|(offset, bytes)| cell.overlaps(offset, bytes)));
        self.rest = self.rest.max(Rest::Mixed);
    }

    fn forget(&mut self, is_lost: impl Fn(&Cell) -> bool) {
        if self.cells.iter().any(&is_lost) {
            self.rest = self.rest.max(Rest::Mixed);
            self.cells.retain(|cell| !is_lost(cell));
        }
    }

    /// Merges all but the values of the cells, with the block as it is on another path. A cell that
    /// only one path has written is kept if the other has left garbage there.
    fn join_layout(&mut self, symbols: &mut Symbols, other: &Self, choice: Choice) {
        let is_garbage = |block: &Self, cell: &Cell| {
            block.rest == Rest::Nothing && block.is_unwritten(cell.offset, cell.scalar)
        };
        let theirs = other.cells.iter().filter(|cell| self.counterpart(cell).is_none());
        let (adopted, lost): (Vec<_>, Vec<_>) =
            theirs.cloned().partition(|it| is_garbage(self, it));
        self.forget(|cell| other.counterpart(cell).is_none() && !is_garbage(other, cell));
        self.cells.extend(adopted);
        let least = if lost.is_empty() { Rest::Nothing } else { Rest::Mixed };
        self.rest = self.rest.max(other.rest).max(least);
        self.contents.join(symbols, &other.contents);
        self.contents.choice |= choice;
        self.data_places.join(&other.data_places);
        self.steered.join(&other.steered);
        self.version = symbols.new_version();
    }
}

/// Gives each block of a run a name of its own.
#[derive(Default)]
pub(crate) struct Allocations {
    count: usize,
    sites: Vec<usize>,
}

impl Allocations {
    pub fn next(&mut self, site: usize) -> BlockId {
        let known = self.sites.iter().position(|it| *it == site);
        let position = known.unwrap_or_else(|| {
            self.sites.push(site);
            self.sites.len() - 1
        });
        self.count += 1;
        BlockId::new(self.count, position)
    }
}

/// How a new block starts.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub is_zeroed: bool,
    pub has_header: bool,
}

/// A copy's source.
pub(crate) struct Stretch {
    pub contents: Contents,
    /// At their offsets from its start.
    cells: Vec<Cell>,
}

impl From<Contents> for Stretch {
    fn from(contents: Contents) -> Self {
        Self { contents, cells: Vec::new() }
    }
}

/// What a loop's invariant remembers of its blocks.
#[derive(Default)]
pub(crate) struct Widenings {
    cells: Vec<(BlockId, i64)>,
    /// How often the contents of each block have grown.
    growths: Vec<BlockId>,
}

impl Widenings {
    pub fn has_cells(&self) -> bool {
        !self.cells.is_empty()
    }
}

/// The blocks that exist on a path.
#[derive(Clone, Debug, Default)]
pub(crate) struct PrivateMemory {
    blocks: Vec<Block>,
}

impl PrivateMemory {
    /// Contents that grow more often than this in one loop lose their bounds.
    const MAX_GROWTHS: usize = 3;

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn allocate(&mut self, id: BlockId, Start { is_zeroed, has_header }: Start) -> Abstract {
        let (rest, contents) = match is_zeroed {
            true => (Rest::Zeros, Contents::zeros()),
            false => (Rest::Nothing, Contents::default()),
        };
        let (cells, data_places, steered, version) = Default::default();
        self.blocks.push(Block {
            id,
            cells,
            rest,
            contents,
            data_places,
            steered,
            has_header,
            version,
        });
        Abstract::of(id.start(), false)
    }

    fn position(&self, id: BlockId) -> Option<usize> {
        self.blocks.iter().rposition(|it| it.id == id)
    }

    /// The one block that a pointer is known to lead into.
    fn only(&self, pointer: &Abstract) -> Option<usize> {
        self.position(pointer.block(Scalar::Ptr)?)
    }

    /// All that it may lead into.
    fn targets(&self, pointer: &Abstract) -> Vec<usize> {
        let all = || self.of_sites(pointer.sites(Scalar::Ptr).unwrap_or_default());
        self.only(pointer).map_or_else(all, |position| vec![position])
    }

    fn of_sites(&self, sites: Sites) -> Vec<usize> {
        (0..self.blocks.len()).filter(|at| sites.has(self.blocks[*at].id)).collect()
    }

    /// These blocks, and all that their pointers lead to.
    fn reached(&self, mut found: Vec<usize>) -> Vec<usize> {
        let (mut followed, mut next) = (Sites::default(), 0);
        while let Some(position) = found.get(next) {
            let new = self.blocks[*position].contents.sites.without(followed);
            if !new.is_empty() {
                followed |= new;
                found.extend(self.of_sites(new));
            }
            next += 1;
        }
        found
    }

    fn contents_of(&self, symbols: &Symbols, positions: &[usize]) -> Contents {
        let mut all = Contents::default();
        positions.iter().for_each(|at| all.join(symbols, &self.blocks[*at].contents));
        all
    }

    pub fn load(
        &mut self,
        symbols: &mut Symbols,
        facts: &Facts,
        address: &Abstract,
        scalar: Scalar,
    ) -> Abstract {
        let only = self.only(address).map(|at| &self.blocks[at]);
        if let Some(value) = only.and_then(|it| it.recall(symbols, facts, address, scalar)) {
            return Abstract { varies: value.varies || address.varies, ..value };
        }
        let mut contents = self.contents_of(symbols, &self.targets(address));
        let is_data_there = only.and_then(|block| {
            let place = block.place(symbols, facts, address, scalar.bytes().into())?;
            contents.choice.is_data &= scalar == Scalar::Ptr || block.steered.overlaps(place);
            Some(block.data_places.contains(place))
        });
        let value = contents.load(symbols, scalar, address.choice(), is_data_there);
        if scalar == Scalar::Ptr && value.sites(scalar).is_none() {
            self.escape_blocks(symbols, self.of_sites(contents.sites));
        }
        value
    }

    pub fn store(
        &mut self,
        symbols: &mut Symbols,
        facts: &Facts,
        address: &Abstract,
        (scalar, value): (Scalar, &Abstract),
    ) {
        for position in self.targets(address) {
            let block = &mut self.blocks[position];
            block.contents.add(symbols, facts, scalar, value);
            block
                .mark(block.place(symbols, facts, address, scalar.bytes().into()), value.is_data());
            block.contents.choice |= address.choice();
            block.version = symbols.new_version();
            let value = Abstract { varies: value.varies || address.varies, ..value.clone() };
            match block.offset(address).filter(|_| address.block(Scalar::Ptr) == Some(block.id)) {
                Some(offset) => block.set_cell(Cell { offset, scalar, value: value.clone() }),
                None => {
                    // Step by step, the loop around this might give each value a cell.
                    let is_index = !(scalar.is_float() || value.is_opaque() || address.is_opaque());
                    symbols.losses.approximations += usize::from(is_index);
                    block.overwrite(address, None);
                }
            }
            if block.rest == Rest::Escaped {
                self.escape(symbols, &value, scalar);
            }
        }
    }

    /// Notes that data decides what lies in `bytes` bytes from a private address.
    pub fn steer(&mut self, symbols: &Symbols, facts: &Facts, address: &Abstract, bytes: i64) {
        for position in self.targets(address) {
            let block = &mut self.blocks[position];
            let place = block.place(symbols, facts, address, bytes);
            block.steered.add(place);
        }
    }

    /// What a copy of `bytes` bytes from a private address takes.
    pub fn stretch(&self, symbols: &Symbols, address: &Abstract, bytes: Option<i64>) -> Stretch {
        let mut stretch = Stretch::from(self.contents_of(symbols, &self.targets(address)));
        stretch.contents.choice |= address.choice();
        if let Some(block) = self.only(address).map(|at| &self.blocks[at])
            && let Some((start, bytes)) = block.offset(address).zip(bytes)
        {
            let moved =
                block.cells.iter().map(|it| Cell { offset: it.offset - start, ..it.clone() });
            let fits =
                |it: &Cell| it.offset >= 0 && it.offset + i64::from(it.scalar.bytes()) <= bytes;
            stretch.cells = moved.filter(fits).collect();
        }
        stretch
    }

    /// Copies `source` to `bytes` bytes from a private address. There are no more than `most`.
    pub fn fill(
        &mut self,
        symbols: &mut Symbols,
        facts: &Facts,
        address: &Abstract,
        (bytes, most): (Option<i64>, i64),
        source: &Stretch,
    ) {
        let only = self.only(address);
        for position in self.targets(address) {
            let block = &mut self.blocks[position];
            block.overwrite(address, bytes.filter(|_| only.is_some()));
            block.contents.join(symbols, &source.contents);
            block.mark(block.place(symbols, facts, address, most), source.contents.is_data());
            block.contents.choice |= address.choice();
            block.version = symbols.new_version();
            if let Some(start) = only.and(block.offset(address)) {
                for cell in &source.cells {
                    let varies = cell.value.varies || address.varies;
                    let value = Abstract { varies, ..cell.value.clone() };
                    block.set_cell(Cell { offset: start + cell.offset, value, ..*cell });
                }
            }
            if block.rest == Rest::Escaped {
                self.escape_blocks(symbols, self.of_sites(source.contents.sites));
            }
        }
    }

    /// What a result depends on, if it is computed from all that a private pointer leads to.
    pub fn influence(&self, pointer: &Abstract) -> Choice {
        let mut all = pointer.choice();
        for position in self.reached(self.targets(pointer)) {
            all |= self.blocks[position].contents.influence();
        }
        all
    }

    /// Lets `contents` lie anywhere in all that a private pointer leads to.
    pub fn scribble(&mut self, symbols: &mut Symbols, pointer: &Abstract, contents: &Contents) {
        for position in self.reached(self.targets(pointer)) {
            let block = &mut self.blocks[position];
            block.overwrite(pointer, None);
            block.contents.rework(symbols, contents);
            block.steered.add(None);
            block.version = symbols.new_version();
        }
    }

    /// Whether a private pointer leads neither to data nor to shared memory.
    pub fn is_self_contained(&self, pointer: &Abstract) -> bool {
        let leads_outside = |at: &usize| self.blocks[*at].contents.leads_outside();
        !self.influence(pointer).is_data
            && !self.reached(self.targets(pointer)).iter().any(leads_outside)
    }

    /// Says that a function which has no data may write to all that a private pointer leads to, now or later.
    pub fn hand_over(&mut self, symbols: &mut Symbols, pointer: &Abstract) {
        self.scribble(
            symbols,
            pointer,
            &Contents::unknown(Choice { is_data: false, varies: true }),
        );
        for position in self.reached(self.targets(pointer)) {
            self.blocks[position].rest = Rest::Escaped;
        }
    }

    /// Says that a pointer is no longer followed.
    pub fn escape(&mut self, symbols: &mut Symbols, value: &Abstract, scalar: Scalar) {
        if value.sites(scalar).is_some_and(|sites| !sites.is_empty()) {
            self.escape_blocks(symbols, self.targets(value));
        }
    }

    fn escape_blocks(&mut self, symbols: &mut Symbols, positions: Vec<usize>) {
        for position in self.reached(positions) {
            let block = &mut self.blocks[position];
            (block.rest, block.contents) = (Rest::Escaped, Contents::data(true));
            block.contents.choice = Choice::VARYING_DATA;
            block.steered.add(None);
            block.cells.clear();
            block.version = symbols.new_version();
        }
    }

    /// Lets the blocks of `sources` escape, unless `merged` is still a private pointer.
    pub fn escape_lost(
        &mut self,
        symbols: &mut Symbols,
        sources: [&Abstract; 2],
        merged: &Abstract,
        scalar: Scalar,
    ) {
        if merged.sites(scalar).is_none() {
            sources.into_iter().for_each(|source| self.escape(symbols, source, scalar));
        }
    }

    /// Takes in another path. `facts` are those of this path and of that one.
    pub fn join(
        &mut self,
        symbols: &mut Symbols,
        other: &Self,
        facts: [&Facts; 2],
        choice: Choice,
    ) {
        let mut merges = Vec::new();
        for theirs in &other.blocks {
            let Some(position) = self.position(theirs.id) else {
                self.blocks.push(theirs.clone());
                continue;
            };
            let own = &mut self.blocks[position];
            if own.version == theirs.version {
                continue;
            }
            for cell in &mut own.cells {
                if let Some(their) = theirs.counterpart(cell).filter(|it| it.value != cell.value) {
                    let sides = [(&cell.value, facts[0]), (&their.value, facts[1])];
                    let merged = join(symbols, sides, cell.scalar, choice);
                    let before = std::mem::replace(&mut cell.value, merged);
                    merges.push(([before, their.value.clone()], cell.clone()));
                }
            }
            own.join_layout(symbols, theirs, choice);
        }
        for (sources, cell) in merges {
            self.escape_lost(symbols, sources.each_ref(), &cell.value, cell.scalar);
        }
    }

    /// Weakens the memory at a loop's head so that it covers that at the `end` of the body. `count` is
    /// what decides how often the loop runs, and `live` has the sites that the head's variables point
    /// to. Returns whether anything has changed.
    pub fn admit(
        &mut self,
        symbols: &mut Symbols,
        end: &Self,
        (count, mut live): (Choice, Sites),
        widenings: &mut Widenings,
    ) -> bool {
        let (mut has_changed, mut merges) = (false, Vec::new());
        let mut grows = |symbols: &mut Symbols, block: &mut Block, before: &Contents| {
            if block.contents != *before {
                widenings.growths.push(block.id);
                if widenings.growths.iter().filter(|it| **it == block.id).count()
                    > Self::MAX_GROWTHS
                {
                    block.contents.widen(symbols);
                }
            }
            block.contents != *before
        };
        for own in &mut self.blocks {
            let after = end.position(own.id).map(|at| &end.blocks[at]);
            if let Some(after) = after.filter(|it| it.version != own.version) {
                let before = own.clone();
                own.join_layout(symbols, after, count);
                // The body may have overwritten the data that was there before the loop.
                own.data_places.clone_from(&after.data_places);
                has_changed |= (before.rest, before.cells.len()) != (own.rest, own.cells.len());
                has_changed |= grows(symbols, own, &before.contents);
                for cell in &mut own.cells {
                    let Some(Cell { value, .. }) = after.counterpart(cell) else { continue };
                    let place = (own.id, cell.offset);
                    let holds = match widenings.cells.contains(&place) {
                        true => covers(&cell.value, value, cell.scalar, count),
                        // A new cell is in terms of the iteration that wrote it.
                        false => {
                            cell.value == *value
                                && (before.cells.contains(cell) || value.as_constant().is_some())
                        }
                    };
                    if !holds {
                        let wide = widen(symbols, [&cell.value, value], cell.scalar, count);
                        let before = std::mem::replace(&mut cell.value, wide);
                        merges.push(([before, value.clone()], cell.clone()));
                        widenings.cells.push(place);
                        has_changed = true;
                    }
                }
            }
            live |= own.contents.sites;
        }
        // The blocks that the body has allocated, and that outlast it, go into one for each site.
        let mut lasting = end.reached(end.of_sites(live));
        lasting.retain(|at| self.position(end.blocks[*at].id).is_none());
        for new in lasting.into_iter().map(|at| &end.blocks[at]) {
            let id = new.id.summary();
            let position = self.position(id).unwrap_or_else(|| {
                self.allocate(id, Start { is_zeroed: false, has_header: new.has_header });
                self.blocks.len() - 1
            });
            let summary = &mut self.blocks[position];
            let before = (summary.rest, summary.contents.clone());
            summary.rest = summary.rest.max(new.rest).max(Rest::Mixed);
            summary.contents.join(symbols, &new.contents);
            summary.contents.choice |= count;
            summary.version = symbols.new_version();
            has_changed |= grows(symbols, summary, &before.1) || summary.rest != before.0;
        }
        for (sources, cell) in merges {
            self.escape_lost(symbols, sources.each_ref(), &cell.value, cell.scalar);
        }
        has_changed
    }
}
