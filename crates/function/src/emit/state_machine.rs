//! Turns the code of a generator into a function that goes on from where it last yielded.
//!
//! The IR has no `goto`, so the function *rewinds*: it enters the same loops and branches again, and
//! skips every statement until it meets the yield whose number is its state. This works on IR, and
//! not on the typed tree, since only here are loop counters and owning slots ordinary locals.
//!
//! ```text
//! n = size                         state, i = frame.state, frame.i
//! for i in 0, n {                  if state == 0 { n = size;  frame.n = n;  i = 0 }
//!   x = i * i                      loop {
//!   yield x                =>        if state == 0 { if i >= frame.n { break };  x = i * i;  ... }
//!   work                             if state == 0 { save i and state 1;  return true, x }
//! }                                  state = 0
//!                                    work
//!                                  }
//! ```
//!
//! A *run* is a sequence of statements with no yield in it. A value that another run reads is stored
//! in the frame when it is computed. A local that several runs use is loaded on entry and saved on
//! exit, so that inner loops keep it in a register. The frame owns what the owning slots hold, and
//! so dropping a suspended generator needs no code of its own.

use hotloop_ir::visit::{walk, walk_mut};
use hotloop_ir::{
    BinaryOp, Block, Builder, CompareOp, ErrorKind, Expr, For, Label, Local, Scalar, Stmt, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Code;
use crate::{BLOCK_HEADER, Type, with_room};

/// The states other than those of the yields, which count from 1. A new frame's is zero.
const FINISHED: i64 = -1;
const RUNNING: i64 = -2;

/// Where a frame has its state.
const STATE: i64 = BLOCK_HEADER + 8;

/// A frame is a block of cells, each of an owner and a plain word. So it can have any number of
/// both, and a word's place is known before the frame's size is.
pub struct FrameLayout {
    owners: i64,
    plain_words: i64,
    /// Where each part of the generator's arguments lies.
    pub arguments: Vec<i64>,
}

impl FrameLayout {
    pub fn new(arguments: &Type) -> Self {
        let mut layout = Self { owners: 0, plain_words: 1, arguments: Vec::new() };
        layout.arguments = arguments.parts().iter().map(|part| layout.add(part.is_owner)).collect();
        layout
    }

    /// Gives the offset of a further word.
    fn add(&mut self, is_owner: bool) -> i64 {
        let (count, first) = match is_owner {
            true => (&mut self.owners, BLOCK_HEADER),
            false => (&mut self.plain_words, STATE),
        };
        *count += 1;
        first + 16 * (*count - 1)
    }

    /// A new frame, whose words are all zero.
    pub fn allocate(&self, code: &mut Code) -> Value {
        let owner_and_word = Type::Cells(Type::None.into());
        let count = code.builder.index(self.owners.max(self.plain_words));
        code.allocate_cells(&owner_and_word, count)
    }
}

/// The yields of a generator whose code is being emitted.
pub struct Suspensions {
    /// The parts of the item that is being yielded.
    item: Vec<Local>,
    /// The state for each yield, by the label of the empty block that marks it.
    states: FxHashMap<Label, i64>,
}

impl Suspensions {
    pub fn new(builder: &mut Builder, item: &Type) -> Self {
        let item = item.scalars().into_iter().map(|it| builder.function.new_local(it)).collect();
        Self { item, states: FxHashMap::default() }
    }

    /// Appends a yield of `parts`, whose owners come with a reference.
    pub fn suspend(&mut self, builder: &mut Builder, parts: &[Value]) {
        self.item.iter().zip(parts).for_each(|(local, part)| builder.set(*local, *part));
        let label = builder.label();
        self.states.insert(label, self.states.len() as i64 + 1);
        builder.push(Stmt::Block { label, body: Vec::new() });
    }

    /// Appends the return of a generator that has no more items.
    pub fn finish(&self, builder: &mut Builder) {
        let mut results = vec![builder.bool(false)];
        for local in &self.item {
            results.push(builder.constant(builder.function.local_type(*local), 0));
        }
        builder.push(Stmt::Return(results));
    }

    /// The state of the last yield in `statement`, if it has any.
    fn last_in(&self, statement: &Stmt) -> Option<i64> {
        let mut last = None;
        walk(std::slice::from_ref(statement), &mut |inner| {
            last = last.max(inner.label().and_then(|label| self.states.get(&label).copied()));
        });
        last
    }
}

/// Appends the body of a function that takes a frame, and gives whether there is an item and then
/// its parts. `body` reads the generator's `arguments`, and nothing defines those.
pub fn emit_resumable(
    code: &mut Code,
    layout: &mut FrameLayout,
    arguments: &[Value],
    suspensions: &Suspensions,
    body: Block,
    restarts: bool,
) {
    let frame = code.builder.parameter(Scalar::Ptr);
    let address = code.builder.offset_by(frame, STATE);
    let state = code.builder.load(Scalar::I64, address);
    let is_running = code.builder.compare_with(CompareOp::Eq, state, RUNNING);
    code.fail_if(is_running, ErrorKind::Value, "generator already executing", &[]);
    let builder = &mut code.builder;
    let is_finished = builder.compare_with(CompareOp::Eq, state, FINISHED);
    builder.when(is_finished, |builder| suspensions.finish(builder));
    let (running, no) = (builder.index(RUNNING), builder.bool(false));
    builder.store(address, running);
    for local in &suspensions.item {
        let zero = builder.constant(builder.function.local_type(*local), 0);
        builder.push(Stmt::Var(*local, zero));
    }
    let mut constants = FxHashMap::default();
    walk(&body, &mut |statement| {
        if let Stmt::Let(value, expr @ (Expr::Const(_) | Expr::Symbol(_))) = statement {
            constants.insert(*value, expr.clone());
        }
    });
    let rewriter = Rewriter {
        state: builder.var(state),
        is_suspending: builder.var(no),
        homes: arguments.iter().copied().zip(layout.arguments.iter().copied()).collect(),
        builder,
        layout,
        suspensions,
        frame,
        constants,
        used_later: FxHashSet::default(),
        saved: Vec::new(),
        owning: FxHashSet::default(),
    };
    rewriter.function(body, if restarts { 0 } else { FINISHED });
}

/// Takes the statements from last to first, and so meets every use before its definition.
struct Rewriter<'a> {
    builder: &'a mut Builder,
    layout: &'a mut FrameLayout,
    suspensions: &'a Suspensions,
    frame: Value,
    /// The yield that is being looked for or has just been reached, and otherwise zero.
    state: Local,
    is_suspending: Local,
    /// These are computed again where they are needed, so that passes can see them.
    constants: FxHashMap<Value, Expr>,
    /// Where the frame has each value that some run reads and does not define.
    homes: FxHashMap<Value, i64>,
    /// The locals that the runs so far mention.
    used_later: FxHashSet<Local>,
    /// The locals that last from one call to the next.
    saved: Vec<Local>,
    owning: FxHashSet<Local>,
}

impl Rewriter<'_> {
    /// `ended` is the state after a return or an exception.
    fn function(mut self, body: Block, ended: i64) {
        let mut body = self.block(body);
        let Self { builder, layout, frame, .. } = self;
        body.extend(builder.block(|builder| self.suspensions.finish(builder)));
        let mut addresses = Vec::new();
        for local in &self.saved {
            let address = builder.offset_by(frame, layout.add(self.owning.contains(local)));
            let value = builder.load(builder.function.local_type(*local), address);
            builder.push(Stmt::Var(*local, value));
            addresses.push(address);
        }
        let cleanup = builder.block(|builder| {
            for (local, address) in self.saved.iter().zip(addresses) {
                let value = builder.get(*local);
                builder.store(address, value);
            }
            let (goes_on, state) = (builder.get(self.is_suspending), builder.get(self.state));
            let (ended, address) = (builder.index(ended), builder.offset_by(frame, STATE));
            let state = builder.select(goes_on, state, ended);
            builder.store(address, state);
        });
        builder.push(Stmt::Finally { body, cleanup });
    }

    fn block(&mut self, block: Block) -> Block {
        self.builder.open();
        for statement in block {
            match (self.suspensions.last_in(&statement), statement) {
                (Some(_), Stmt::For(counted)) => as_open_loop(self.builder, counted),
                (_, other) => self.builder.push(other),
            }
        }
        let (mut rest, mut pieces) = (self.builder.close(), Vec::new());
        // Only what comes before some yield of this block is ever skipped.
        let mut may_be_skipped = false;
        while let Some(last) = rest.pop() {
            let state = self.suspensions.last_in(&last);
            let piece = if state.is_some() {
                with_room(|| self.yielding(last))
            } else {
                let before = rest.iter().rposition(|it| self.suspensions.last_in(it).is_some());
                let run = rest.drain(before.map_or(0, |at| at + 1)..).chain([last]).collect();
                self.run(run)
            };
            pieces.push(if may_be_skipped { self.up_to(state.unwrap_or(0), piece) } else { piece });
            may_be_skipped |= state.is_some();
        }
        pieces.into_iter().rev().flatten().collect()
    }

    /// Runs `then` unless the function is rewinding to a yield after that with the state `last`.
    fn up_to(&mut self, last: i64, then: Block) -> Block {
        self.builder.block(|builder| {
            let state = builder.get(self.state);
            let condition = builder.compare_with(CompareOp::Le, state, last);
            builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
        })
    }

    /// A yield, or a statement with one inside. A branch finds its old condition in the frame.
    fn yielding(&mut self, mut statement: Stmt) -> Block {
        if let Some(state) = statement.label().and_then(|it| self.suspensions.states.get(&it)) {
            return self.suspension(*state);
        }
        if let Stmt::Finally { cleanup, .. } = &mut statement {
            self.skip_when_suspending(cleanup);
        }
        for inner in statement.blocks_mut() {
            *inner = self.block(std::mem::take(inner));
        }
        self.builder.open();
        statement.operands_mut(|operand| *operand = self.reload(*operand));
        self.builder.push(statement);
        self.builder.close()
    }

    fn suspension(&mut self, state: i64) -> Block {
        let leave = self.builder.block(|builder| {
            let (state, yes) = (builder.index(state), builder.bool(true));
            builder.set(self.state, state);
            builder.set(self.is_suspending, yes);
            let item = self.suspensions.item.iter().map(|local| builder.get(*local));
            let results = [yes].into_iter().chain(item).collect();
            builder.push(Stmt::Return(results));
        });
        let mut block = self.up_to(0, leave);
        block.extend(self.builder.block(|builder| {
            let zero = builder.index(0);
            builder.set(self.state, zero);
        }));
        block
    }

    /// A `finally` clause cannot lie around a yield, so this cleanup is that of a region: it reads
    /// each owning slot and releases it. It must leave them null, since the frame releases them too.
    fn skip_when_suspending(&mut self, cleanup: &mut Block) {
        let mut slots = Vec::new();
        walk(cleanup, &mut |statement| {
            if let Stmt::Let(_, Expr::Get(slot)) = statement {
                slots.push(*slot);
            }
        });
        self.owning.extend(&slots);
        let release = std::mem::take(cleanup);
        *cleanup = self.builder.block(|builder| {
            let is_suspending = builder.get(self.is_suspending);
            let is_leaving = builder.not(is_suspending);
            builder.when(is_leaving, |builder| {
                builder.extend(release);
                let null = builder.constant(Scalar::Ptr, 0);
                slots.iter().for_each(|slot| builder.set(*slot, null));
            });
        });
    }

    fn run(&mut self, mut run: Block) -> Block {
        for statement in &mut run {
            if let Stmt::Var(local, value) = *statement
                && self.used_later.contains(&local)
            {
                self.saved.push(local);
                *statement = Stmt::Set(local, value);
            }
        }
        let (mut names, mut wanted) = (FxHashMap::default(), Vec::new());
        self.builder.open();
        walk_mut(&mut run, &mut |statement| {
            self.used_later.extend(statement.local_mut().copied());
            statement.operands_mut(|operand| {
                *operand = *names.entry(*operand).or_insert_with(|| self.reload(*operand));
            });
            statement.definitions(|value| {
                names.insert(*value, *value);
                wanted.extend(self.homes.get(value).map(|home| (*value, *home)));
            });
        });
        self.builder.extend(run);
        for (value, home) in wanted {
            let address = self.builder.offset_by(self.frame, home);
            self.builder.store(address, value);
        }
        self.builder.close()
    }

    /// Appends what gets a value that an earlier run has computed.
    fn reload(&mut self, value: Value) -> Value {
        let ty = self.builder.type_of(value);
        if let Some(expr) = self.constants.get(&value) {
            return self.builder.emit(ty, expr.clone());
        }
        let home = *self.homes.entry(value).or_insert_with(|| self.layout.add(false));
        let address = self.builder.offset_by(self.frame, home);
        self.builder.load(ty, address)
    }
}

/// Appends a counted loop as one whose counter is a local, which can be saved.
fn as_open_loop(builder: &mut Builder, counted: For) {
    let For { label, index, start, end, step, body, .. } = counted;
    let counter = builder.var(start);
    let body = builder.block(|builder| {
        builder.push(Stmt::Let(index, Expr::Get(counter)));
        let is_done = builder.ge(index, end);
        builder.when(is_done, |builder| builder.push(Stmt::Break(label)));
        let next = builder.binary_with(BinaryOp::Add, index, step.into());
        builder.set(counter, next);
        builder.extend(body);
    });
    builder.push(Stmt::Loop { label, body });
}
