//! The routines behind the parallel loops of functions and of Cython modules. They give a loop to
//! the [`Scheduler`], number its threads, and remember how long it took.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::abi::{Context, OwningSites, Stop, cancelling_on_panic};
use crate::crowding;
use crate::schedule::{self, Estimate, Parallelism, Scheduler, Speed, Workload};
use crate::threads::{self, MAX_THREADS};

const ESTIMATE_BITS: u32 = 10;

/// A shorter loop is not shared unasked. Its arrays fit one core's cache, and the steps of a stencil
/// lose as much in moving them between cores as they gain.
const MIN_SHARED_NANOSECONDS: f32 = 40e3;

/// The time that one unit of each loop took in its last run, by a hash of the address of its code.
/// Loops that collide only get worse estimates.
static ESTIMATES: [Estimate; 1 << ESTIMATE_BITS] = [const { Estimate::new(0.0) }; _];

thread_local! {
    /// This thread's number in the loop that it is running.
    static NUMBER: Cell<Option<usize>> = const { Cell::new(None) };
    /// Whether this thread's loops must not be shared.
    static IS_IN_ORDER: Cell<bool> = const { Cell::new(false) };
}

/// The body of a loop, for the units from `first` up to `end`.
pub type Task = unsafe extern "C" fn(context: *mut (), frame: *const u64, first: usize, end: usize);

/// See `hotloop_ir::Routine::Parallel`.
///
/// # Safety
/// `task` is live code that expects `frame`, and may run on several threads at once.
pub unsafe extern "C" fn run(
    context: &mut Context,
    task: Task,
    frame: *const u64,
    count: usize,
    operations: isize,
    cancelled: i64,
) -> i64 {
    let (recursive, owning_sites) = (context.stack_limit != 0, context.owning_sites);
    let each = ParallelLoop { task, frame, count, recursive, owning_sites };
    let is_in_order = operations < 0 || is_in_loop() || IS_IN_ORDER.get();
    let outcome = cancelling_on_panic(Err(Stop::Cancelled), || {
        if is_in_order || (operations > 0 && each.is_small(operations as usize)) {
            each.part(0..count, 0, &mut || context.should_stop())
        } else {
            each.run(context, operations as usize)
        }
    });
    failure_word(context, outcome, cancelled)
}

/// See `hotloop_ir::Routine::Share`.
///
/// # Safety
/// As for [`run`].
pub unsafe extern "C" fn share(
    context: &mut Context,
    task: Task,
    frame: *const u64,
    count: usize,
    operations: usize,
    grain: usize,
    cancelled: i64,
) -> i64 {
    let (recursive, owning_sites) = (context.stack_limit != 0, context.owning_sites);
    let each = ParallelLoop { task, frame, count, recursive, owning_sites };
    let outcome = cancelling_on_panic(Err(Stop::Cancelled), || {
        let should_stop = &mut || context.should_stop();
        if threads::get() == 1 || is_in_loop() || IS_IN_ORDER.get() || crowding::is_crowded() {
            each.part(0..count, 0, should_stop)
        } else {
            each.share(operations as f32, grain, should_stop)
        }
    });
    failure_word(context, outcome, cancelled)
}

/// Leaves the values of a failure in the context, and returns its first word.
fn failure_word(context: &mut Context, outcome: Result<(), Stop>, cancelled: i64) -> i64 {
    match outcome {
        Ok(()) => 0,
        Err(Stop::Cancelled) => {
            context.cancel();
            cancelled
        }
        Err(Stop::Failed { site, values }) => {
            context.failure[1..].copy_from_slice(&values);
            site as i64 + 1
        }
    }
}

pub extern "C" fn thread_number() -> usize {
    NUMBER.get().unwrap_or(0)
}

/// See `hotloop_ir::Routine::SetThreadNumber`.
pub extern "C" fn set_thread_number(number: i64) -> i64 {
    NUMBER.replace(usize::try_from(number).ok()).map_or(-1, |before| before as i64)
}

pub extern "C" fn thread_count() -> usize {
    threads::get()
}

/// Whether this thread is running iterations of a parallel loop.
pub fn is_in_loop() -> bool {
    NUMBER.get().is_some()
}

/// Says whether this thread's loops must run in order, and returns what held before.
pub extern "C" fn keep_in_order(is_in_order: bool) -> bool {
    IS_IN_ORDER.replace(is_in_order)
}

/// See `hotloop_ir::Routine::LimitThreads`.
pub extern "C" fn limit_threads(limit: i64) -> usize {
    let before = threads::for_this_thread();
    if limit >= 0 {
        threads::set_for_this_thread((limit > 0).then_some(limit as usize));
    }
    before.unwrap_or(0)
}

/// A bit for each thread number that is in use in one loop.
#[derive(Default)]
struct ThreadNumbers([AtomicU64; MAX_THREADS / 64]);

impl ThreadNumbers {
    /// Runs `action` with a free number. No more than `threads` run at once, so there is one.
    fn with_one<R>(&self, threads: usize, action: impl FnOnce(usize) -> R) -> R {
        let locate = |number: usize| (&self.0[number / 64], 1 << (number % 64));
        let claim = |number: &usize| {
            let (word, bit) = locate(*number);
            word.load(Relaxed) & bit == 0 && word.fetch_or(bit, Acquire) & bit == 0
        };
        let number = (0..threads).cycle().find(claim).unwrap_or(0);
        let (outcome, (word, bit)) = (action(number), locate(number));
        word.fetch_and(!bit, Release);
        outcome
    }
}

struct ParallelLoop<'a> {
    task: Task,
    frame: *const u64,
    count: usize,
    recursive: bool,
    owning_sites: OwningSites<'a>,
}

// SAFETY: the caller of `run` vouches that threads may share the task and its frame.
unsafe impl Sync for ParallelLoop<'_> {}

impl ParallelLoop<'_> {
    fn is_small(&self, operations: usize) -> bool {
        schedule::is_small(schedule::guess(self.count as f32 * operations as f32))
    }

    fn estimate(&self) -> &Estimate {
        let hash = (self.task as usize).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &ESTIMATES[hash >> (usize::BITS - ESTIMATE_BITS)]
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
        context.owning_sites = self.owning_sites;
        // SAFETY: the caller of `run` vouches for the task, and the range lies within its count.
        unsafe { (self.task)((&raw mut context).cast(), self.frame, range.start, range.end) };
        NUMBER.set(outer);
        context.outcome()
    }

    /// Runs a loop that the user has not asked to share. Its estimate is kept for one operation, since
    /// the sizes of its inner loops may change from run to run.
    fn share(
        &self,
        operations: f32,
        grain: usize,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        let known = Some(self.estimate().get() * operations).filter(|time| *time > 0.0);
        let ns_per_unit = known.unwrap_or(schedule::guess(operations));
        let is_long = ns_per_unit * self.count as f32 >= MIN_SHARED_NANOSECONDS;
        let parallelism = if is_long { Parallelism::Automatic } else { Parallelism::Serial };
        let workload = Workload { grain, ..Workload::new(self.count, parallelism) };
        let mut scheduler = Scheduler::new(workload, Speed { ns_per_unit, is_provisional: false });
        let part = |range, should_stop: &mut dyn FnMut() -> bool| self.part(range, 0, should_stop);
        let is_shared = scheduler.threads() > 1;
        let mut finish = || scheduler.finish(&part, should_stop);
        let outcome = if is_shared { crowding::watch(finish) } else { finish() };
        self.estimate().set(scheduler.speed.ns_per_unit / operations);
        outcome
    }

    /// `operations` guesses those of one unit, and is zero if they depend on the data.
    fn run(&self, context: &mut Context, operations: usize) -> Result<(), Stop> {
        let (threads, polls) = (threads::get(), context.has_host());
        let should_stop = &mut || context.should_stop();
        if threads == 1 || self.count <= 1 {
            return self.part(0..self.count, 0, should_stop);
        }
        let is_uneven = operations == 0;
        let workload = Workload {
            is_uneven,
            first_piece: if is_uneven { 1 } else { schedule::units_worth_timing(operations) },
            owning_sites: self.owning_sites,
            ..Workload::new(self.count, Parallelism::Requested { threads, polls })
        };
        let numbers = ThreadNumbers::default();
        let part = |range, should_stop: &mut dyn FnMut() -> bool| {
            numbers.with_one(threads, |number| self.part(range, number, should_stop))
        };
        let speed = Speed { ns_per_unit: self.estimate().get(), is_provisional: false };
        let mut scheduler = Scheduler::new(workload, speed);
        let outcome =
            scheduler.probe(&part, should_stop).and_then(|()| scheduler.finish(&part, should_stop));
        self.estimate().set(scheduler.speed.ns_per_unit);
        outcome
    }
}
