//! The routines behind the parallel loops of functions and of Cython modules. They give a loop to
//! the [`Scheduler`], number its threads, and remember how long it took.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

use crate::abi::{Context, OwningSites, Stop, cancelling_on_panic};
use crate::crowding;
use crate::schedule::{self, Estimate, Parallelism, Scheduler, Speed, Workload};
use crate::threads::{self, MAX_THREADS};

const ESTIMATE_BITS: u32 = 10;

/// A loop that has not been proved free of races is timed on one part in so many.
const TIMED_PART: usize = 32;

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

/// Which units of a loop may run at once.
#[derive(Default)]
pub struct Stages {
    /// The end of each run of units that do not race. The units after the last end run in order.
    pub ends: Vec<usize>,
    /// Whether more might be proved of a loop that is known to be longer.
    pub is_cut_short: bool,
}

/// Gives the stages of the units from some first one on. It is told how many nanoseconds they should
/// take on one thread, or zero if that is not known.
pub type Planner<'a> = dyn FnMut(usize, f32) -> Stages + 'a;

/// Runs a parallel loop, as `hotloop_ir::Routine::Parallel` describes. It asks for a plan only if the
/// loop may be shared.
///
/// # Safety
/// The task is live code that expects the frame, and may run on several threads at once within a stage.
pub unsafe fn run(
    context: &mut Context,
    code: (Task, *const u64),
    count: usize,
    operations: usize,
    plan: &mut Planner,
    cancelled: i64,
) -> i64 {
    let polls = context.has_host();
    ParallelLoop::new(context, code, count).start(context, cancelled, |each, should_stop| {
        let is_small = operations > 0 && each.is_small(operations);
        (!is_small && count > 1 && may_share())
            .then(|| each.run(Hints { operations, polls }, plan, should_stop))
    })
}

/// See `hotloop_ir::Routine::Share`.
///
/// # Safety
/// `task` is live code that expects `frame`, and may run on several threads at once.
pub unsafe extern "C" fn share(
    context: &mut Context,
    task: Task,
    frame: *const u64,
    count: usize,
    operations: usize,
    grain: usize,
    cancelled: i64,
) -> i64 {
    ParallelLoop::new(context, (task, frame), count).start(
        context,
        cancelled,
        |each, should_stop| {
            (may_share() && !crowding::is_crowded())
                .then(|| each.share(operations as f32, grain, should_stop))
        },
    )
}

fn may_share() -> bool {
    !is_in_loop() && !IS_IN_ORDER.get() && threads::get() > 1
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

/// What the compiler knows of a loop's body.
#[derive(Clone, Copy)]
struct Hints {
    /// A guess at the operations of one unit, or zero if they depend on the data.
    operations: usize,
    polls: bool,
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

impl<'a> ParallelLoop<'a> {
    fn new(context: &Context<'a>, (task, frame): (Task, *const u64), count: usize) -> Self {
        Self {
            task,
            frame,
            count,
            recursive: context.stack_limit != 0,
            owning_sites: context.owning_sites,
        }
    }

    /// Runs the loop by `share`, or here if that declines. It leaves the values of a failure in the
    /// context, and returns its first word.
    fn start(
        &self,
        context: &mut Context,
        cancelled: i64,
        share: impl FnOnce(&Self, &mut dyn FnMut() -> bool) -> Option<Result<(), Stop>>,
    ) -> i64 {
        let outcome = cancelling_on_panic(Err(Stop::Cancelled), || {
            let should_stop = &mut || context.should_stop();
            share(self, should_stop).unwrap_or_else(|| self.part(0..self.count, 0, should_stop))
        });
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

    fn run(
        &self,
        hints: Hints,
        plan: &mut Planner,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        let (mut next, known) = (0, self.estimate().get());
        let mut stages = plan(0, known * self.count as f32);
        // The loop may be longer than was known, and so worth a longer proof.
        if stages.is_cut_short {
            next = self.count.div_ceil(TIMED_PART);
            self.run_in_order(0..next, should_stop)?;
            let measured = self.estimate().get();
            if next < self.count && measured > 2.0 * known {
                stages = plan(next, measured * (self.count - next) as f32);
            }
        }
        for end in stages.ends {
            if end > next {
                self.run_stage(next..end, hints, should_stop)?;
                next = end;
            }
        }
        self.run_in_order(next..self.count, should_stop)
    }

    fn run_in_order(
        &self,
        units: Range<usize>,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        if !units.is_empty() {
            let (began, count) = (Instant::now(), units.len());
            self.part(units, 0, should_stop)?;
            self.estimate().set(began.elapsed().as_nanos() as f32 / count as f32);
        }
        Ok(())
    }

    fn run_stage(
        &self,
        units: Range<usize>,
        Hints { operations, polls }: Hints,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        if units.len() == 1 {
            return self.part(units, 0, should_stop);
        }
        let (threads, is_uneven) = (threads::get(), operations == 0);
        let workload = Workload {
            is_uneven,
            first_piece: if is_uneven { 1 } else { schedule::units_worth_timing(operations) },
            owning_sites: self.owning_sites,
            ..Workload::new(units.len(), Parallelism::Requested { threads, polls })
        };
        let numbers = ThreadNumbers::default();
        let part = |range: Range<usize>, should_stop: &mut dyn FnMut() -> bool| {
            let range = units.start + range.start..units.start + range.end;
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
