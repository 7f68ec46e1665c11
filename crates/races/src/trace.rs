//! Turns the loads and stores of a run into regions, and gives the loads their values.
//!
//! A load from one fixed place, such as a field or a global, is carried out. It is noted as a
//! [`Peek`], since the plan holds only while that place keeps its value.

use hotloop_ir::Scalar;
use rustc_hash::FxHashMap;

use crate::contents::Contents;
use crate::form::{Bounds, Form, Symbols};
use crate::memory::Stretch;
use crate::paths::Paths;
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

fn is_private(address: &Abstract) -> bool {
    address.sites(Scalar::Ptr).is_some_and(|sites| !sites.is_empty())
}

/// One load, store or copy.
pub(crate) struct Access<'a> {
    pub site: usize,
    pub symbols: &'a mut Symbols,
    pub state: &'a mut State,
    pub regions: &'a mut Vec<Region>,
}

impl<'a> Access<'a> {
    pub fn new(site: usize, paths: &'a mut Paths, state: &'a mut State) -> Self {
        Self { site, symbols: &mut paths.symbols, state, regions: &mut paths.regions }
    }

    pub fn load(
        &mut self,
        memory: &mut SharedMemory,
        address: &Abstract,
        scalar: Scalar,
    ) -> Abstract {
        if is_private(address) {
            return self.state.memory.load(self.symbols, &self.state.facts, address, scalar);
        }
        self.record(address, scalar.bytes().into(), Mode::Read);
        // A load under a lock can hand out work, as from a shared counter.
        let varies = address.varies || self.state.is_locked;
        let fixed = address.as_constant().filter(|_| !varies);
        let bits = fixed.and_then(|address| memory.peek(address as u64, scalar.bytes()));
        bits.map_or(Abstract::data(varies), |bits| Abstract::from_bits(scalar, bits, false))
    }

    pub fn store(&mut self, address: &Abstract, scalar: Scalar, value: &Abstract) {
        let State { memory, facts, guards, .. } = &mut *self.state;
        if is_private(address) {
            if guards.on_data > 0 || address.is_data() {
                memory.steer(self.symbols, facts, address, scalar.bytes().into());
            }
            return memory.store(self.symbols, facts, address, (scalar, value));
        }
        memory.escape(self.symbols, value, scalar);
        let constant = value.as_constant().filter(|_| !value.varies);
        self.record(address, scalar.bytes().into(), constant.map_or(Mode::Write, Mode::Flag));
    }

    fn most(&self, count: &Abstract) -> i64 {
        let most = count.form().map_or(1, |it| self.state.facts.bounds(self.symbols, it).high);
        most.clamp(0, END_OF_MEMORY.into()) as i64
    }

    pub fn copy(&mut self, target: &Abstract, source: &Abstract, length: &Abstract) {
        let stretch = if is_private(source) {
            self.state.memory.stretch(self.symbols, source, length.as_constant())
        } else {
            self.record(source, self.most(length), Mode::Read);
            Contents::data(source.varies).into()
        };
        self.fill(target, stretch, length);
    }

    /// Writes `length` bytes at `target`.
    pub fn fill(&mut self, target: &Abstract, mut source: Stretch, length: &Abstract) {
        if !is_private(target) {
            return self.record(target, self.most(length), Mode::Write);
        }
        source.contents.choice |= length.choice();
        let bytes = (length.as_constant(), self.most(length));
        let State { memory, facts, guards, .. } = &mut *self.state;
        if guards.on_data > 0 || target.is_data() || source.contents.choice.is_data {
            let most = if length.is_opaque() { END_OF_MEMORY } else { bytes.1 };
            memory.steer(self.symbols, facts, target, most);
        }
        memory.fill(self.symbols, facts, target, bytes, &source);
    }

    /// Reads or writes the items of an array from `start` on. Each axis has a count and a stride.
    pub fn visit(
        &mut self,
        mode: Mode,
        start: &Abstract,
        item: &Abstract,
        axes: [[&Abstract; 2]; 2],
    ) {
        if is_private(start) {
            if mode == Mode::Write {
                self.state.memory.scribble(self.symbols, start, &Contents::unknown(start.choice()));
            }
            return;
        }
        let mut address = start.clone();
        for [count, stride] in axes {
            let most = i128::from(self.most(count));
            if most == 0 {
                return;
            }
            if let Some(form) = address.form().filter(|_| most > 1 && !stride.is_data()) {
                let position = Form::symbol(self.symbols.add(Bounds::new(0, most - 1)));
                self.symbols.losses.approximations += usize::from(count.as_constant().is_none());
                address = match stride.as_constant().and_then(|it| form.plus(&position, it)) {
                    Some(form) => Abstract::of(form, address.varies),
                    None => Abstract::any(self.symbols, Scalar::Ptr, true),
                };
            }
        }
        self.record(&address, self.most(item), mode);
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
            Shape::Opaque(Origin::Stray) if mode != Mode::Read => {
                self.symbols.losses.widenings += 1;
                Region::new(self.symbols, facts, (self.site, mode), &0.into(), END_OF_MEMORY)
            }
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
