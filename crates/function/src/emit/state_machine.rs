//! The frame of a generator, and the function that resumes it as a
//! [state machine](hotloop_lower::state_machine).
//!
//! The frame owns what the owning slots hold, so dropping a suspended generator needs no code of its
//! own.

use hotloop_ir::visit::{walk, walk_mut};
use hotloop_ir::{Block, Builder, CompareOp, ErrorKind, Expr, Local, Scalar, Stmt, Value};
use hotloop_lower::state_machine::{Resumption, StateMachine, Yields};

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
    /// Whether the code is being left by a yield.
    is_suspending: Local,
    yields: Yields,
}

impl Suspensions {
    pub fn new(builder: &mut Builder, item: &Type) -> Self {
        let item = item.scalars().into_iter().map(|it| builder.function.new_local(it)).collect();
        let is_suspending = builder.function.new_local(Scalar::Bool);
        Self { item, is_suspending, yields: Yields::default() }
    }

    /// Appends a yield of `parts`, whose owners come with a reference.
    pub fn suspend(&mut self, builder: &mut Builder, parts: &[Value]) {
        self.item.iter().zip(parts).for_each(|(local, part)| builder.set(*local, *part));
        let yes = builder.bool(true);
        builder.set(self.is_suspending, yes);
        self.yields.mark(builder);
    }

    /// Appends the return of a generator that has no more items.
    pub fn finish(&self, builder: &mut Builder) {
        let mut results = vec![builder.bool(false)];
        for local in &self.item {
            results.push(builder.constant(builder.function.local_type(*local), 0));
        }
        builder.push(Stmt::Return(results));
    }

    /// Makes a yield skip the cleanups around it, and returns the owning slots that those release.
    ///
    /// A `finally` clause cannot lie around a yield, so each is that of a region: it reads each owning
    /// slot and releases it. It must leave them null, since the frame releases them too.
    fn skip_cleanups(&self, builder: &mut Builder, block: &mut Block) -> Vec<Local> {
        let mut owning = Vec::new();
        walk_mut(block, &mut |statement| {
            let Stmt::Finally { body, cleanup } = statement else { return };
            if !self.yields.are_in(body) {
                return;
            }
            let (first, release) = (owning.len(), std::mem::take(cleanup));
            walk(&release, &mut |statement| {
                if let Stmt::Let(_, Expr::Get(slot)) = statement {
                    owning.push(*slot);
                }
            });
            *cleanup = builder.block(|builder| {
                let is_suspending = builder.get(self.is_suspending);
                let is_leaving = builder.not(is_suspending);
                builder.when(is_leaving, |builder| {
                    builder.extend(release);
                    let null = builder.constant(Scalar::Ptr, 0);
                    owning[first..].iter().for_each(|slot| builder.set(*slot, null));
                });
            });
        });
        owning
    }
}

/// Appends the body of a function that takes a frame, and gives whether there is an item and then
/// its parts. `body` reads the generator's `arguments`, and nothing defines those.
pub fn emit_resumable(
    code: &mut Code,
    layout: &mut FrameLayout,
    arguments: &[Value],
    suspensions: &Suspensions,
    mut body: Block,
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
    let running = builder.index(RUNNING);
    builder.store(address, running);
    for local in suspensions.item.iter().chain([&suspensions.is_suspending]) {
        let zero = builder.constant(builder.function.local_type(*local), 0);
        builder.push(Stmt::Var(*local, zero));
    }
    for (argument, offset) in arguments.iter().zip(&layout.arguments) {
        let address = builder.offset_by(frame, *offset);
        builder.push(Stmt::Let(*argument, Expr::Load { address, mask: None }));
    }

    let owning = suspensions.skip_cleanups(builder, &mut body);
    let (state, suspended) = (builder.var(state), builder.label());
    let around = Resumption { frame, state, suspended, new_word: &mut || layout.add(false) };
    let StateMachine { mut body, saved } =
        with_room(|| StateMachine::new(builder, body, &suspensions.yields, around));
    body.extend(builder.block(|builder| suspensions.finish(builder)));
    let body = builder.block(|builder| {
        builder.push(Stmt::Block { label: suspended, body });
        let yes = builder.bool(true);
        let item = suspensions.item.iter().map(|local| builder.get(*local));
        let results = [yes].into_iter().chain(item).collect();
        builder.push(Stmt::Return(results));
    });

    let mut homes = Vec::new();
    for local in &saved {
        let home = builder.offset_by(frame, layout.add(owning.contains(local)));
        let value = builder.load(builder.function.local_type(*local), home);
        builder.push(Stmt::Var(*local, value));
        homes.push(home);
    }
    let cleanup = builder.block(|builder| {
        for (local, home) in saved.iter().zip(homes) {
            let value = builder.get(*local);
            builder.store(home, value);
        }
        let (goes_on, state) = (builder.get(suspensions.is_suspending), builder.get(state));
        let ended = builder.index(if restarts { 0 } else { FINISHED });
        let state = builder.select(goes_on, state, ended);
        builder.store(address, state);
    });
    builder.push(Stmt::Finally { body, cleanup });
}
