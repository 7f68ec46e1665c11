//! Finds the arrays whose elements are better computed where they are read, and removes them.
//!
//! A block is taken from its end. So an array's readers are final by the time that it is judged, and
//! one that feeds several steps of a loop is computed once in that loop.

use rustc_hash::FxHashMap;

use super::Functions;
use super::inlay::{Inlay, Sources, Views};
use super::lifetimes::Lifetimes;
use super::memory::{Memory, name_of, pointers};
use super::readers::{Readers, Reads, Repeats};
use super::recipe::Producer;
use super::sequence::rewrite_each;
use super::summary::DIVISION;
use crate::typed::{Block, Function, Header, Op, Role, Stmt, Word, any, walk};

/// Storing an element and loading it again is worth about this many additions.
const STORE_COST: u32 = 9;
/// A loop with more arrays runs out of registers, and a costlier one is slow to compile.
const MAX_ARRAYS: usize = 24;
const MAX_COST: u32 = 500;

pub fn run(function: &mut Function, functions: &mut Functions) {
    let (memory, lifetimes) = (Memory::of(function, functions), Lifetimes::of(function));
    let mut body = std::mem::take(&mut function.body.body);
    let catches = any(&body, |it| matches!(it, Stmt::Try { .. } | Stmt::Finally { .. }));
    let mut fuser = Fuser { function, functions, memory, lifetimes, views: Views::default() };
    rewrite_each(&mut body, &[], &mut |sequence, result| {
        let is_allocation = |it: &Stmt| matches!(it, Stmt::Let { op: Op::Allocate, .. });
        if sequence.slots.iter().flatten().any(is_allocation) {
            if !catches {
                drop_overwritten(&mut sequence.slots);
            }
            fuser.sequence(&mut sequence.slots, result);
        }
    });
    function.body.body = body;
}

/// Drops the assignments to locals that are assigned again before anything can read them.
fn drop_overwritten(slots: &mut [Block]) {
    let mut overwritten = Vec::new();
    for slot in slots.iter_mut().rev() {
        match &slot[..] {
            [Stmt::Set(local, _)] if overwritten.contains(local) => slot.clear(),
            [Stmt::Set(local, value)] if value.array().is_some() => overwritten.push(*local),
            _ => walk(slot, &mut |statement| match statement {
                Stmt::Let { op: Op::Get(read), .. } => overwritten.retain(|local| local != read),
                Stmt::Break(_) | Stmt::Continue(_) => overwritten.clear(),
                _ => {}
            }),
        }
    }
}

/// The last slot of a sequence that uses each array.
#[derive(Default)]
struct LastUses(FxHashMap<Word, usize>);

impl LastUses {
    fn note(&mut self, position: usize, slot: &Block) {
        walk(slot, &mut |statement| {
            if !matches!(statement, Stmt::Own { .. }) {
                statement.operands(|operand| {
                    for pointer in pointers(operand) {
                        let last = self.0.entry(pointer).or_default();
                        *last = position.max(*last);
                    }
                });
            }
        });
    }
}

struct Fuser<'a, 'p> {
    function: &'a mut Function,
    functions: &'a mut Functions<'p>,
    memory: Memory,
    lifetimes: Lifetimes,
    views: Views,
}

impl Fuser<'_, '_> {
    /// `result` has the words that are used after the sequence.
    fn sequence(&mut self, slots: &mut [Block], result: &[Word]) {
        let mut last_uses = LastUses::default();
        slots.iter().enumerate().for_each(|(position, slot)| last_uses.note(position, slot));
        let mut found = Vec::from_iter((0..slots.len()).filter_map(|at| first_fill(slots, at)));
        found.sort_unstable_by_key(|it| std::cmp::Reverse(it.filled));
        for array in found {
            if let Some(last) = self.remove(slots, array, &last_uses, result) {
                for (position, slot) in slots.iter().enumerate().take(last + 1).skip(array.filled) {
                    last_uses.note(position, slot);
                }
            }
        }
    }

    /// Gives the last slot that it has changed, if the array can be removed and that pays.
    fn remove(
        &mut self,
        slots: &mut [Block],
        array: NewArray,
        last_uses: &LastUses,
        result: &[Word],
    ) -> Option<usize> {
        let is_loop = |it: &Stmt| matches!(it, Stmt::Nested(Header::Elements(_), _));
        let position = slots[array.filled].iter().position(is_loop)?;
        let Stmt::Nested(Header::Elements(elements), body) = &slots[array.filled][position] else {
            return None;
        };
        let (target, producer) =
            (&elements.arrays[0], Producer::new(elements, body, self.functions)?);
        let (sources, tables) =
            (self.memory.all(&producer.sources), self.memory.all(&producer.tables));
        let mut readers = Readers::new(target, self.function, self.functions);
        let (mut last, mut count, mut is_stale) = (array.filled, 0, false);
        let is_used_after = |readers: &Readers, position: usize| {
            readers.names.iter().any(|name| last_uses.0.get(name).is_some_and(|it| *it > position))
        };
        while is_used_after(&readers, last) {
            last += 1;
            for statement in &slots[last] {
                let alone = std::slice::from_ref(statement);
                readers.reads.is_any = false;
                count = readers.block(alone, Repeats::Once, count)?;
                let written = self.memory.writes(alone, self.functions);
                // An assignment tests at run time whether it overlaps its sources.
                let is_tested =
                    matches!(statement, Stmt::Nested(Header::Elements(it), _) if it.role.stores());
                let (is_changed, has_changed_table) =
                    (written.may_meet(&sources), written.may_meet(&tables));
                if readers.reads.is_any
                    && (is_stale || has_changed_table || (is_changed && !is_tested))
                {
                    return None;
                }
                is_stale |= is_changed || has_changed_table;
            }
        }
        if result.iter().any(|word| readers.names.contains(word)) || !pays(&producer, readers.reads)
        {
            return None;
        }

        let (name, recipe) = (name_of(target), producer.extract(self.function, self.functions));
        let operands = [&producer.sources[..], &producer.tables].concat();
        let sources =
            FxHashMap::from_iter([(name, Sources { arrays: producer.sources, are_views: false })]);
        slots[array.filled].remove(position);
        for statement in &mut slots[array.allocated] {
            if let Stmt::Let { op: op @ Op::Allocate, .. } = statement {
                *op = Op::Unallocated;
            }
        }
        let Self { function, functions, views, .. } = self;
        let mut inlay = Inlay { function, functions, views, recipe, sources };
        slots[array.filled + 1..=last].iter_mut().for_each(|slot| inlay.block(slot));
        for slot in &slots[array.filled + 1..=last] {
            self.memory.note(self.function, slot, self.functions);
            self.lifetimes.note(self.function, slot);
        }
        self.lifetimes.extend(self.function, slots, array.filled..=last, &operands);
        Some(last)
    }
}

fn pays(producer: &Producer, reads: Reads) -> bool {
    let repeats = reads.count.saturating_sub(1);
    repeats.saturating_mul(producer.cost.saturating_sub(1)) <= STORE_COST
        && !(reads.may_broadcast && producer.cost > 2 * DIVISION + producer.sources.len() as u32)
        && reads.arrays + producer.sources.len() <= MAX_ARRAYS
        && reads.cost.saturating_add(producer.cost) <= MAX_COST
}

/// An array that one loop fills before anything else uses it, with the slots that do each.
#[derive(Clone, Copy)]
struct NewArray {
    allocated: usize,
    filled: usize,
}

/// Finds the loop that fills the array which a slot allocates, and notes in it that its target is new.
fn first_fill(slots: &mut [Block], allocated: usize) -> Option<NewArray> {
    let value = slots[allocated].iter().find_map(|statement| match statement {
        Stmt::Let { value, op: Op::Allocate, .. } => Some(*value),
        _ => None,
    })?;
    let name = Word::Of(value, 1);
    let is_use = |it: &Stmt| !matches!(it, Stmt::Own { .. }) && it.uses(|word| *word == name);
    let filled = (allocated + 1..slots.len()).find(|at| any(&slots[*at], is_use))?;
    let Stmt::Nested(Header::Elements(elements), body) =
        slots[filled].iter_mut().find(|it| is_use(it))?
    else {
        return None;
    };
    let is_whole = matches!(elements.role, Role::Fill | Role::Assign { is_masked: false, .. })
        && elements.arrays.iter().rposition(|array| name_of(array) == name) == Some(0)
        && !any(body, is_use);
    is_whole.then(|| {
        elements.role = Role::Fill;
        NewArray { allocated, filled }
    })
}
