//! Turns the loads and stores of a run into regions, and gives the loads their values.
//!
//! A load from one fixed place, such as a field or a global, is carried out. It is noted as a
//! [`Peek`], since the plan holds only while that place keeps its value.

use hotloop_ir::Scalar;
use rustc_hash::FxHashMap;

use crate::form::Symbols;
use crate::region::{END_OF_MEMORY, Mode, Region};
use crate::state::State;
use crate::value::{Abstract, Origin, Shape};

/// Reads up to 8 bytes at an address, or gives `None` if that memory cannot be read.
pub type Reader<'a> = dyn FnMut(u64, u32) -> Option<u64> + 'a;

/// A value that the inspector has read from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peek {
    pub address: u64,
    pub bytes: u32,
    pub bits: Option<u64>,
}

/// The shared memory as one inspection sees it.
pub(crate) struct SharedMemory<'a> {
    read: &'a mut Reader<'a>,
    peeks: FxHashMap<(u64, u32), Option<u64>>,
    /// The places that the loop itself may write, which hold data.
    volatile: Vec<u64>,
}

impl<'a> SharedMemory<'a> {
    pub fn new(read: &'a mut Reader<'a>) -> Self {
        Self { read, peeks: FxHashMap::default(), volatile: Vec::new() }
    }

    fn peek(&mut self, address: u64, bytes: u32) -> Option<u64> {
        if self.volatile.contains(&address) {
            return None;
        }
        *self.peeks.entry((address, bytes)).or_insert_with(|| (self.read)(address, bytes))
    }

    pub fn take_peeks(&mut self) -> Vec<Peek> {
        self.peeks.drain().map(|((address, bytes), bits)| Peek { address, bytes, bits }).collect()
    }

    pub fn make_volatile(&mut self, address: u64) {
        self.volatile.push(address);
    }
}

/// One load, store or copy.
pub(crate) struct Access<'a> {
    pub site: usize,
    pub symbols: &'a mut Symbols,
    pub state: &'a mut State,
    pub regions: &'a mut Vec<Region>,
}

impl Access<'_> {
    pub fn load(
        &mut self,
        memory: &mut SharedMemory,
        address: &Abstract,
        scalar: Scalar,
    ) -> Abstract {
        if let Some(number) = address.block(Scalar::Ptr) {
            let block = self.state.blocks.iter().find(|it| it.number == number);
            let load = block.map(|it| it.load(self.symbols, &self.state.facts, address, scalar));
            return load.unwrap_or(Abstract::data(true));
        }
        self.record(address, scalar.bytes().into(), Mode::Read);
        // A load under a lock can hand out work, as from a shared counter.
        let varies = address.varies || self.state.is_locked;
        let fixed = address.as_constant().filter(|_| !varies);
        let bits = fixed.and_then(|address| memory.peek(address as u64, scalar.bytes()));
        bits.map_or(Abstract::data(varies), |bits| Abstract::from_bits(scalar, bits, false))
    }

    pub fn store(&mut self, address: &Abstract, scalar: Scalar, value: &Abstract) {
        self.state.escape(value, scalar);
        if let Some(number) = address.block(Scalar::Ptr) {
            return self
                .state
                .block(number)
                .into_iter()
                .for_each(|it| it.store(address, scalar, value));
        }
        let constant = value.as_constant().filter(|_| !value.varies);
        self.record(address, scalar.bytes().into(), constant.map_or(Mode::Write, Mode::Flag));
    }

    /// Writes `length` bytes at `target`, from `source` if there is one.
    pub fn copy(&mut self, target: &Abstract, source: Option<&Abstract>, length: &Abstract) {
        let most = length.form().map_or(1, |it| self.state.facts.bounds(self.symbols, it).high);
        let bytes = most.clamp(0, END_OF_MEMORY.into()) as i64;
        let (mut cells, mut varies) =
            (Vec::new(), length.varies || source.is_none_or(|it| it.varies));
        if let Some(source) = source {
            match source.block(Scalar::Ptr).and_then(|number| self.state.block(number)) {
                Some(block) => {
                    cells = block.cells_from(source, length.as_constant().unwrap_or(0));
                    varies |= block.varies();
                }
                None => self.record(source, bytes, Mode::Read),
            }
        }
        let Some(number) = target.block(Scalar::Ptr) else {
            return self.record(target, bytes, Mode::Write);
        };
        let Some(block) = self.state.block(number) else { return };
        block.fill(target, length.as_constant(), varies);
        for (start, cell) in
            target.as_constant().iter().flat_map(|start| cells.iter().map(move |it| (start, it)))
        {
            block.store(
                &Abstract::of(start + cell.offset, target.varies),
                cell.scalar,
                &cell.value,
            );
        }
    }

    fn record(&mut self, address: &Abstract, bytes: i64, mut mode: Mode) {
        let State { facts, guards, is_locked, .. } = &*self.state;
        if *is_locked || guards.is_exclusive {
            if mode == Mode::Read {
                return;
            }
            mode = Mode::Guarded;
        }
        let region = match &address.shape {
            _ if bytes == 0 => return,
            Shape::Form(form) => Region::new(self.symbols, facts, (self.site, mode), form, bytes),
            // Wherever this leads, as in `y[index[j]] += x`, it leads there in every iteration.
            Shape::Opaque(Origin::Data)
                if mode == Mode::Write && !address.varies && !guards.is_picked_by_data =>
            {
                let place = END_OF_MEMORY + (self.site as i64).rem_euclid(END_OF_MEMORY);
                Region::new(self.symbols, facts, (self.site, mode), &place.into(), 1)
            }
            _ => return,
        };
        if self.regions.last() != Some(&region) {
            self.regions.push(region);
        }
    }
}
