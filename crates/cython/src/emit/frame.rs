//! The frame, which owns the references of a function, and its stack memory.
//!
//! A frame is a stack of [owning slots](hotloop_lower::slots) in memory. Each is null or owns one
//! reference: to an object, or, with its low bit set, to the owner of a buffer. Variables lie at
//! the bottom and temporaries above them.

use hotloop_ir::{BinaryOp, Block, Builder, Expr, Routine, Scalar, Stmt, Value};
use hotloop_lower::scopes::Scope;
use hotloop_lower::slots::SlotStack;

use super::Code;
use super::exits::Crossing;
use crate::typed::Gil;

/// Up to this many slots are zeroed by single stores.
const INLINE_SLOTS: u32 = 8;

/// The frame of a function, or of one iteration of a parallel loop.
pub struct Frame {
    slots: Value,
    /// Words that carry arguments and results of one routine at a time.
    scratch: Value,
    scratch_words: u32,
    /// The declarations of C values that need an address.
    memory: Block,
    pub stack: SlotStack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    base: Value,
    pub index: u32,
}

/// What is known of a slot before an assignment to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occupancy {
    Empty,
    SeldomFull,
    Unknown,
}

impl Slot {
    /// A word outside any frame that owns a reference.
    pub fn at(address: Value) -> Self {
        Self { base: address, index: 0 }
    }
}

impl Frame {
    pub fn new(builder: &mut Builder) -> Self {
        let [slots, scratch] = [(); 2].map(|()| builder.function.new_value(Scalar::Ptr));
        Self { slots, scratch, scratch_words: 0, memory: Vec::new(), stack: SlotStack::default() }
    }

    pub fn slot(&self, index: u32) -> Slot {
        Slot { base: self.slots, index }
    }

    /// The first of `count` new slots, which are null.
    pub fn reserve(&mut self, count: u32) -> Slot {
        let first = self.stack.reserve(count);
        self.slot(first)
    }

    /// The number of slots in use.
    pub fn top(&self) -> u32 {
        self.stack.top()
    }

    /// Frees the slots from `mark` up.
    fn pop_to(&mut self, mark: u32) {
        self.stack.truncate(mark);
        self.stack.forget_owners();
    }

    /// Notes that the topmost slot has been given `object`. Routines change slots through their
    /// addresses, so only the latest such note is trusted.
    fn note_topmost(&mut self, object: Value) {
        self.stack.forget_owners();
        self.stack.set_owner(self.top() - 1, Some(object));
    }

    /// Whether `object` is the topmost temporary, and that lies at or above `mark`.
    fn is_topmost(&self, object: Value, mark: u32) -> bool {
        self.top() > mark && self.stack.owner(self.top() - 1) == Some(object)
    }
}

impl Code<'_, '_> {
    pub fn top(&self) -> u32 {
        self.frame.top()
    }

    /// Emits `body` inside a frame of its own, whose slots it must release.
    pub fn framed(&mut self, body: impl FnOnce(&mut Self)) {
        let (memory, body) = self.inner_frame(body);
        self.builder.extend(memory);
        self.builder.extend(body);
    }

    /// As [`Self::framed`], for a block that seldom runs, so that no other path pays for its slots.
    /// Its C values last as long as the outer frame's.
    pub fn with_own_slots(&mut self, body: impl FnOnce(&mut Self)) {
        let (memory, body) = self.inner_frame(body);
        self.frame.memory.extend(memory);
        self.builder.extend(body);
    }

    /// The declarations of a new frame's memory, and its code.
    fn inner_frame(&mut self, body: impl FnOnce(&mut Self)) -> (Block, Block) {
        let outer = std::mem::replace(&mut self.frame, Frame::new(&mut self.builder));
        let scope = Scope::Cleanup(Crossing::Frame(outer.slot(outer.top())));
        let body = self.block(|code| _ = code.within(scope, body));
        let frame = std::mem::replace(&mut self.frame, outer);
        let whole = self.block(|code| {
            for (value, words) in
                [(frame.slots, frame.stack.high()), (frame.scratch, frame.scratch_words)]
            {
                if words > 0 {
                    code.builder.push(Stmt::Let(value, Expr::Slot(8 * words)));
                }
            }
            code.zero(frame.slots, 8 * frame.stack.high());
            code.builder.extend(body);
        });
        (frame.memory, whole)
    }

    /// Lets the addresses of the frame's memory escape. It is then up to date at each call, and so
    /// holds the latest values when a `longjmp` comes back.
    pub fn expose_frame(&mut self) {
        let declared =
            self.frame.memory.iter().filter_map(|it| {
                if let Stmt::Let(address, _) = it { Some(*address) } else { None }
            });
        let slots = (self.frame.stack.high() > 0).then_some(self.frame.slots);
        let addresses = Vec::from_iter(declared.chain(slots));
        let offset = self.unit.state.scratch(8 * addresses.len() as u32);
        let list = self.state_address(offset);
        self.store_words(list, &addresses);
    }

    /// Zeroes whole words.
    pub fn zero(&mut self, address: Value, bytes: u32) {
        if bytes > 8 * INLINE_SLOTS {
            let (byte, count) =
                (self.builder.int(Scalar::I32, 0), self.builder.int(Scalar::U64, bytes.into()));
            self.builder.call_routine(Routine::Memset, &[address, byte, count]);
            return;
        }
        for offset in (0..bytes).step_by(8) {
            let (word, null) = (self.builder.offset_by(address, offset.into()), self.null());
            self.builder.store(word, null);
        }
    }

    /// Stack memory that lasts as long as the frame.
    pub fn memory(&mut self, bytes: u32) -> Value {
        let address = self.builder.function.new_value(Scalar::Ptr);
        self.frame.memory.push(Stmt::Let(address, Expr::Slot(bytes.max(1).next_multiple_of(8))));
        address
    }

    /// Memory that lasts until the next use of it.
    pub fn scratch(&mut self, words: u32) -> Value {
        self.frame.scratch_words = self.frame.scratch_words.max(words).max(1);
        self.frame.scratch
    }

    /// Puts words side by side in scratch memory, after `gap` unused ones.
    pub fn word_array(&mut self, gap: u32, words: &[Value]) -> Value {
        let scratch = self.scratch(gap + words.len() as u32);
        let first = self.builder.offset_by(scratch, 8 * i64::from(gap));
        self.store_words(first, words);
        first
    }

    pub fn slot_address(&mut self, slot: Slot) -> Value {
        self.builder.offset_by(slot.base, 8 * i64::from(slot.index))
    }

    pub fn slot_value(&mut self, slot: Slot) -> Value {
        self.load_at(Scalar::Ptr, slot.base, 8 * slot.index)
    }

    /// Emits the release of the slots from `start` up to `end`.
    pub fn clear_slots(&mut self, start: u32, end: u32) {
        self.clear_below(self.frame.slot(end), start);
    }

    /// Emits the release of the slots from `start` up to `end`, in the frame of the latter.
    pub fn clear_below(&mut self, end: Slot, start: u32) -> Slot {
        let first = Slot { index: start, ..end };
        if start < end.index {
            let (address, count) =
                (self.slot_address(first), self.builder.index((end.index - start).into()));
            match self.gil {
                Gil::Held if end.index == start + 1 => {
                    _ = self.builder.call_routine(Routine::Clear, &[address])
                }
                _ => self.routine_anywhere(
                    Routine::ClearAll,
                    Routine::ClearAllDetached,
                    &[address, count],
                ),
            }
        }
        first
    }

    /// Assigns `object` to a slot that holds what `before` says. It takes over the topmost temporary,
    /// if that is the object and lies at or above `mark`.
    pub fn assign_slot(&mut self, slot: Slot, before: Occupancy, object: Value, mark: u32) {
        let (top, to) = (self.frame.top(), self.slot_address(slot));
        let from = self
            .frame
            .is_topmost(object, mark)
            .then(|| self.slot_address(self.frame.slot(top - 1)));
        match (from, before) {
            (Some(from), Occupancy::Unknown) => {
                _ = self.builder.call_routine(Routine::Transfer, &[to, from])
            }
            (Some(from), _) => {
                let null = self.null();
                self.builder.store(from, null);
                self.replace_in_line(to, before, object);
            }
            (None, _)
                if before == Occupancy::Unknown || self.builder.constant_of(object).is_some() =>
            {
                self.api_void(Routine::Assign, &[to, object])
            }
            (None, _) => {
                self.use_objects();
                self.add_reference(object);
                self.replace_in_line(to, before, object);
            }
        }
        if from.is_some() {
            self.frame.pop_to(top - 1);
        }
    }

    /// Gives a reference to a slot, so that the usual path makes no call.
    fn replace_in_line(&mut self, slot: Value, before: Occupancy, object: Value) {
        if before == Occupancy::Empty {
            return self.builder.store(slot, object);
        }
        let (old, null) = (self.builder.load(Scalar::Ptr, slot), self.null());
        self.builder.store(slot, object);
        let condition = self.builder.ne(old, null);
        self.builder.when(condition, |builder| {
            builder.push(Stmt::Rare);
            builder.call_routine(Routine::PyDecRef, &[old]);
        });
    }

    /// The object that a routine has put in the topmost slot.
    pub fn topmost(&mut self) -> Value {
        let object = self.slot_value(self.frame.slot(self.frame.top() - 1));
        self.frame.note_topmost(object);
        object
    }

    /// Runs `emit`, then releases the temporaries that it made.
    pub fn scoped<T>(&mut self, emit: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.frame.top();
        let result = emit(self);
        self.clear_slots(mark, self.frame.top());
        self.frame.pop_to(mark);
        result
    }

    /// If `object` is the topmost temporary, releases the others from `mark` up: its operands.
    pub fn release_operands(&mut self, mark: u32, object: Value) {
        let top = self.frame.top();
        if self.frame.is_topmost(object, mark + 1) {
            let first = self.slot_address(self.frame.slot(mark));
            let count = self.builder.index((top - mark - 1).into());
            self.builder.call_routine(Routine::Collapse, &[first, count]);
            self.frame.pop_to(mark + 1);
            self.frame.note_topmost(object);
        }
    }

    /// Gives a new reference, or null, to a new temporary.
    pub fn adopt(&mut self, object: Value) {
        let slot = self.frame.reserve(1);
        let address = self.slot_address(slot);
        self.builder.store(address, object);
        self.frame.note_topmost(object);
    }

    /// Gives a new reference to a buffer's owner to a new temporary.
    pub fn adopt_owner(&mut self, owner: Value) {
        let bits = self.builder.convert(owner, Scalar::I64);
        let marked = self.builder.binary_with(BinaryOp::Or, bits, 1);
        let marked = self.builder.convert(marked, Scalar::Ptr);
        self.adopt(marked);
    }

    pub fn add_reference(&mut self, object: Value) {
        if self.unit.declarations.is_free_threaded() {
            self.builder.call_routine(Routine::PyIncRef, &[object]);
        } else {
            // As in the stable ABI of Python 3.11, which later versions honour.
            let count = self.builder.load(Scalar::I64, object);
            let count = self.builder.binary_with(BinaryOp::Add, count, 1);
            self.builder.store(object, count);
        }
    }

    /// Keeps a borrowed object alive for the rest of the statement.
    pub fn hold(&mut self, object: Value) {
        if self.frame.stack.find(object).is_none() {
            self.use_objects();
            self.add_reference(object);
            self.adopt(object);
        }
    }
}
