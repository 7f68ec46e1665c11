//! Runs the parallel loops of compiled functions.
//!
//! What a loop costs is known only by running it. So one that is not expected to be long starts on
//! the calling thread, in growing pieces, and is shared once the rest looks worth it. If a single
//! piece turns out long, a thread of its own hands the rest to the pool meanwhile.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::{Duration, Instant};

use crate::abi::{Context, Stop};
use crate::system::stack;
use crate::{pool, threads, work};

// Expected times on one thread, in nanoseconds.
/// Below this a loop just runs. Above it, spinning workers are worth their cache misses.
const SMALL: f32 = 10e3;
/// Above this it pays to wake sleeping workers.
const WORTH_WAKING: f32 = 100e3;
/// The bounds of one task: it must dwarf the cost of claiming it, and end soon after Ctrl-C.
const TASK: Range<f32> = 2.5e3..2e6;
/// A first guess at one operation.
const OPERATION: f32 = 0.1;

/// Several tasks for each thread let uneven iterations even out.
const TASKS_PER_THREAD: usize = 16;

/// How often a caller that waits for a helper looks for Ctrl-C.
const WAIT_SLICE: Duration = Duration::from_millis(10);

/// What a unit of each loop took last time, as the bits of an `f32`, by a hash of its address.
/// Loops that collide only get worse guesses.
static PACES: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

thread_local! {
    /// This thread's number in the loop that it is running.
    static NUMBER: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The body of a loop, for the units from `first` up to `end`.
pub type Task = unsafe extern "C" fn(*mut Context, frame: *const u64, first: usize, end: usize);

/// See `PARALLEL` in `hotloop_ir::context`.
///
/// # Safety
/// `task` is live code that expects `frame`, and may run on several threads at once.
pub unsafe extern "C" fn run(
    context: &mut Context,
    task: Task,
    frame: *const u64,
    count: usize,
    operations: usize,
    cancelled: i64,
) -> i64 {
    let each = Loop { task, frame, count, recursive: context.stack_limit != 0 };
    let outcome = if NUMBER.get().is_some() || (operations > 0 && each.is_small(operations)) {
        each.part(0..count, 0, &mut || context.should_stop())
    } else {
        each.run(context, operations)
    };
    match outcome {
        Ok(()) => 0,
        Err(Stop::Cancelled) => cancelled,
        Err(Stop::Failed { site, values }) => {
            context.failure[1..].copy_from_slice(&values);
            site as i64 + 1
        }
    }
}

pub extern "C" fn thread_number() -> usize {
    NUMBER.get().unwrap_or(0)
}

pub extern "C" fn limit_threads(limit: i64) -> usize {
    threads::set_for_this_thread((limit > 0).then_some(limit as usize)).unwrap_or(0)
}

struct Loop {
    task: Task,
    frame: *const u64,
    count: usize,
    recursive: bool,
}

// SAFETY: the caller of `run` vouches that threads may share the task and its frame.
unsafe impl Sync for Loop {}

impl Loop {
    fn is_small(&self, operations: usize) -> bool {
        self.count as f32 * operations as f32 * OPERATION < SMALL
    }

    fn pace(&self) -> &AtomicU32 {
        &PACES[(self.task as usize).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54]
    }

    fn record(&self, units: usize, took: Duration) -> f32 {
        let pace = took.as_nanos().max(1) as f32 / units as f32;
        self.pace().store(pace.to_bits(), Relaxed);
        pace
    }

    /// Runs some units here, as thread `number`.
    fn part(
        &self,
        range: Range<usize>,
        number: usize,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        let outer = NUMBER.replace(Some(number));
        let mut context = Context::new(should_stop, self.recursive);
        // SAFETY: the caller of `run` vouches for the task, and the range lies within its count.
        unsafe { (self.task)(&mut context, self.frame, range.start, range.end) };
        NUMBER.set(outer);
        context.outcome()
    }

    fn run(&self, context: &mut Context, operations: usize) -> Result<(), Stop> {
        let (threads, has_host) = (threads::get(), context.has_host());
        let should_stop = &mut || context.should_stop();
        if threads == 1 || self.count <= 1 {
            return self.part(0..self.count, 0, should_stop);
        }
        let worth_sharing = if pool::is_hot() { SMALL } else { WORTH_WAKING };
        let (mut done, mut pace) = (0, f32::from_bits(self.pace().load(Relaxed)));
        // Code that never polls cannot say that a piece is long, so a few of them are all shared.
        if !has_host && operations == 0 && self.count <= threads * TASKS_PER_THREAD {
            pace = pace.max(worth_sharing);
        }
        let (mut began, mut untimed, is_new) = (Instant::now(), 0, pace == 0.0);
        let first_piece = (TASK.start / OPERATION) as usize / operations.max(1);
        while pace * ((self.count - done) as f32) < worth_sharing {
            let end = if operations == 0 { 8 * done } else { first_piece.max(8 * done) };
            let end = end.clamp(1, self.count);
            if self.probe(done..end, threads, should_stop)? {
                self.record(self.count - untimed, began.elapsed() * threads as u32);
                return Ok(());
            }
            let took = began.elapsed();
            // The first unit ever also pages in its code, and what that calls.
            if is_new && end == 1 && (took.as_nanos() as f32) < worth_sharing {
                (began, untimed, done) = (Instant::now(), end, end);
                continue;
            }
            // A very short time says more about the clock and the caches than about the code.
            let is_reliable = took.as_nanos() as f32 >= TASK.start;
            (done, pace) = (end, self.record(end - untimed, took) * f32::from(is_reliable));
            if done == self.count {
                return Ok(());
            }
        }
        // A task may need the GIL, which the host gives up when it hears that the call is long.
        if should_stop() {
            return Err(Stop::Cancelled);
        }
        self.share(done, pace, 0..threads, should_stop)
    }

    /// Runs a piece here. Returns whether it was so long that the rest was run meanwhile.
    fn probe(
        &self,
        piece: Range<usize>,
        threads: usize,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<bool, Stop> {
        let (rest, caller) = (piece.end, thread::current());
        let (give_up, is_done) = (AtomicBool::new(false), AtomicBool::new(false));
        let help = || {
            let outcome = stack::with_ample_room(|| {
                self.share(rest, TASK.start, 1..threads, &mut || give_up.load(Relaxed))
            });
            is_done.store(true, Release);
            caller.unpark();
            outcome
        };
        thread::scope(|scope| {
            let (mut helper, mut first_poll) = (None, None);
            let outcome = self.part(piece, 0, &mut || {
                let waited = first_poll.get_or_insert_with(Instant::now).elapsed();
                if helper.is_none() && rest < self.count && waited.as_nanos() as f32 > TASK.end {
                    let builder = thread::Builder::new().stack_size(pool::STACK_BYTES);
                    helper = builder.spawn_scoped(scope, help).ok();
                }
                should_stop()
            });
            let Some(helper) = helper else { return outcome.map(|()| false) };
            while !is_done.load(Acquire) && !helper.is_finished() {
                give_up.store(outcome.is_err() || should_stop(), Relaxed);
                thread::park_timeout(WAIT_SLICE);
            }
            outcome.and(helper.join().unwrap_or(Err(Stop::Cancelled))).map(|()| true)
        })
    }

    /// Runs the units from `first` on, on as many threads as there are `numbers`.
    fn share(
        &self,
        first: usize,
        pace: f32,
        numbers: Range<usize>,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        let (units, threads) = (self.count - first, numbers.len());
        let expected = pace * units as f32;
        let wanted = (threads * TASKS_PER_THREAD) as f32;
        let tasks = wanted.min(expected / TASK.start).max(expected / TASK.end) as usize;
        let taken = Vec::from_iter(numbers.clone().map(|_| AtomicBool::new(false)));
        let part = |range, should_stop: &mut dyn FnMut() -> bool| {
            // No more than `threads` tasks run at once, so one of the numbers is free.
            let mut turns = (0..threads).cycle();
            let free = turns.find(|turn| !taken[*turn].swap(true, Acquire)).unwrap_or(0);
            let outcome = self.part(range, numbers.start + free, should_stop);
            taken[free].store(false, Release);
            outcome
        };
        let chunk = units.div_ceil(tasks.max(threads));
        let took = work::share(first..self.count, (chunk, threads), should_stop, &part)?;
        self.record(units, took);
        Ok(())
    }
}
