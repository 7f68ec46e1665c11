//! Decides how many threads run a loop, and in which tasks. It serves kernels, and the parallel
//! loops of functions and of Cython modules.
//!
//! A loop is a range of *units*, such as elements or iterations. Every decision follows from the
//! time that the remaining units are expected to take on one thread. That starts as a guess or as
//! an earlier call's measurement, and a [`Scheduler`] takes a loop through two steps:
//!
//! 1. [`Scheduler::probe`] runs and times growing pieces on the calling thread, until the rest
//!    looks worth sharing. A loop whose cost is known well enough can skip this step.
//! 2. [`Scheduler::finish`] cuts the rest into tasks and shares them with the pool.
//!
//! Each step is given the code to run, so the caller can change tier between them.
//!
//! ```
//! use hotloop_rt::schedule::{Parallelism, Scheduler, Speed, Workload};
//!
//! let workload = Workload::new(1000, Parallelism::Automatic);
//! let mut scheduler = Scheduler::new(workload, Speed::UNKNOWN);
//! let part = |_units, _should_stop: &mut dyn FnMut() -> bool| Ok(());
//! scheduler.probe(&part, &mut || false).unwrap();
//! scheduler.finish(&part, &mut || false).unwrap();
//! assert_eq!(scheduler.remaining(), 0);
//! ```

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use crate::abi::{OwningSites, Stop};
use crate::fork::OnceCell;
use crate::sharing::{Part, Sharing, Split};
use crate::{pool, settings, threads};

// Expected times on one thread, in nanoseconds.

/// Below this a loop just runs. Above it, workers that are spinning are worth their cache misses.
const SMALL: f32 = 10e3;
/// Above this the host is told that the call is long, so that it can release the GIL.
const LONG: f32 = 40e3;
/// Above this it pays to wake workers that are asleep.
const WORTH_WAKING: f32 = 100e3;
/// Above this it costs next to nothing to ask the system whether the process has gained CPUs.
const WORTH_RECOUNTING: f32 = 4e6;
/// A task must dwarf the cost of claiming it. A time shorter than this also says more about the
/// clock and the caches than about the code.
const MIN_TASK: f32 = 2.5e3;
/// Code without inner loops does not poll, so Ctrl-C is noticed only between its tasks.
const MAX_TASK: f32 = 500e3;
/// A first guess at one operation of the IR, in a loop that is likely to be vectorised.
const OPERATION: f32 = 0.1;

/// If one piece of a requested loop lasts this long, the pool starts on the rest meanwhile. It is
/// well above the time that a first call spends on page faults.
const PATIENCE: Duration = Duration::from_millis(2);

/// Several tasks for each thread make up for a thread that is late or slow. Units that differ in
/// cost need more of them to even out.
const TASKS_PER_THREAD: usize = 8;
const UNEVEN_TASKS_PER_THREAD: usize = 16;

/// A multiple of every vector width, so that no task has a masked tail.
pub const VECTOR_GRAIN: usize = 64;

/// Whether a loop that is expected to take this long should just run, with no scheduler.
#[inline]
pub fn is_small(nanoseconds: f32) -> bool {
    nanoseconds < SMALL
}

/// How many units of this many operations each make a piece that is long enough to time.
pub fn units_worth_timing(operations: usize) -> usize {
    (MIN_TASK / OPERATION) as usize / operations
}

/// A guess at the nanoseconds that this many operations take.
pub fn guess(operations: f32) -> f32 {
    operations * OPERATION
}

/// Who decides that a loop is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parallelism {
    /// The units must run in order, on the calling thread.
    Serial,
    /// The runtime does, as for a kernel. The loop gets only as many threads as it can keep busy.
    Automatic,
    /// The user has, with `prange`. The first iterations of such a loop may say little about the
    /// others, so it gets all of `threads` once it is shared at all. Its workers may need the GIL,
    /// so the host is told before and after they run.
    Requested {
        threads: usize,
        /// Whether the code calls `should_stop` now and then while it runs.
        polls: bool,
    },
}

/// What is known of a loop before it runs.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub units: usize,
    pub parallelism: Parallelism,
    /// Whether the cost of a unit depends on the data.
    pub is_uneven: bool,
    /// A task is a multiple of this many units, if there are enough.
    pub grain: usize,
    /// The units in the first piece that [`Scheduler::probe`] times.
    pub first_piece: usize,
    pub owning_sites: OwningSites<'a>,
}

impl Workload<'_> {
    /// Units of equal cost, which can be cut anywhere.
    pub fn new(units: usize, parallelism: Parallelism) -> Self {
        let owning_sites = OwningSites::default();
        Self { units, parallelism, is_uneven: false, grain: 1, first_piece: 1, owning_sites }
    }

    fn tasks_per_thread(&self) -> usize {
        if self.is_uneven { UNEVEN_TASKS_PER_THREAD } else { TASKS_PER_THREAD }
    }

    /// Cuts `units` that are `expected` to take so many nanoseconds into tasks for `threads`.
    fn split(&self, units: usize, expected: f32, threads: usize) -> Split {
        let wanted = if threads == 1 { 1 } else { threads * self.tasks_per_thread() };
        let tasks = (wanted as f32).min(expected / MIN_TASK).max(expected / MAX_TASK) as usize;
        let share = units.div_ceil(threads).max(1);
        let grain = match self.grain {
            // A power of two, halved until every thread can have two tasks.
            grain @ ..=VECTOR_GRAIN => 1 << grain.min(share.div_ceil(2)).ilog2(),
            // A larger grain asks for long runs of memory, which matter more than a second task.
            grain if share < 2 * grain => share.next_multiple_of(VECTOR_GRAIN / 8),
            grain => grain,
        };
        let task_units = units.div_ceil(tasks.max(threads)).max(1).next_multiple_of(grain);
        Split { threads, task_units }
    }
}

/// How fast the code of a loop is believed to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speed {
    /// Zero if nothing is known.
    pub ns_per_unit: f32,
    /// Whether much faster code is likely to take its place, so that it is too soon to start the
    /// pool's threads for it.
    pub is_provisional: bool,
}

impl Speed {
    pub const UNKNOWN: Self = Self { ns_per_unit: 0.0, is_provisional: false };
}

/// A time in nanoseconds that is kept from one call for the next. Of racing writes, any may win.
#[derive(Default)]
pub struct Estimate(AtomicU32);

impl Estimate {
    pub const fn new(nanoseconds: f32) -> Self {
        Self(AtomicU32::new(nanoseconds.to_bits()))
    }

    #[inline]
    pub fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Relaxed))
    }

    #[inline]
    pub fn set(&self, nanoseconds: f32) {
        self.0.store(nanoseconds.to_bits(), Relaxed);
    }
}

/// One run of a loop. Its methods call `should_stop` only on the calling thread. Of several
/// failures, they report that of the earliest unit.
pub struct Scheduler<'a> {
    workload: Workload<'a>,
    /// Each step replaces this with what it has measured. A caller that changes the code between
    /// steps replaces it too.
    pub speed: Speed,
    /// The units before this one have run.
    next: usize,
}

impl<'a> Scheduler<'a> {
    #[inline]
    pub fn new(workload: Workload<'a>, speed: Speed) -> Self {
        Self { workload, speed, next: 0 }
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.workload.units - self.next
    }

    /// The nanoseconds that the remaining units should take on one thread.
    #[inline]
    pub fn expected(&self) -> f32 {
        self.speed.ns_per_unit * self.remaining() as f32
    }

    /// Runs the next `units` on this thread, without timing them.
    pub fn run_here(
        &mut self,
        units: usize,
        part: &Part,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        part(self.take(units), should_stop)
    }

    /// Runs growing pieces on this thread, until the rest looks worth sharing or nothing is left.
    /// A loop that is expected to be long already is left as it is.
    pub fn probe(
        &mut self,
        part: &Part,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        // An estimate of `trusted` or more is not checked. The probe ends at one of `enough`.
        let (trusted, enough) = match self.workload.parallelism {
            Parallelism::Requested { .. } if pool::is_hot() => (SMALL, SMALL),
            Parallelism::Requested { .. } => (WORTH_WAKING, WORTH_WAKING),
            // `threads` weighs the cost of waking the pool afterwards.
            Parallelism::Serial | Parallelism::Automatic => (WORTH_WAKING, SMALL),
        };
        // Code that never polls cannot report that a piece is long. If there are few units, one of
        // them may be most of the loop, so all are shared.
        if let Parallelism::Requested { threads, polls: false } = self.workload.parallelism
            && self.workload.is_uneven
            && self.remaining() <= threads * self.workload.tasks_per_thread()
        {
            self.speed.ns_per_unit = self.speed.ns_per_unit.max(trusted);
        }
        if self.expected() >= trusted {
            return Ok(());
        }
        let (is_first_run, mut units) = (self.speed.ns_per_unit == 0.0, self.workload.first_piece);
        let (mut began, mut first_timed) = (Instant::now(), self.next);
        while self.remaining() > 0 {
            let piece = self.take(units.max(1));
            if let Some(threads) = self.run_piece(piece, part, should_stop)? {
                self.next = self.workload.units;
                self.measure(self.next - first_timed, began.elapsed() * threads as u32);
                return tell_host(should_stop);
            }
            let took = began.elapsed();
            let nanoseconds = took.as_nanos() as f32;
            if is_first_run && self.next == 1 && nanoseconds < trusted {
                // The first unit ever also pages in its code, so its time is left out.
                (began, first_timed) = (Instant::now(), self.next);
            } else {
                self.measure(self.next - first_timed, took);
                if nanoseconds >= MIN_TASK && self.expected() >= enough {
                    break;
                }
            }
            // Large steps keep a cheap loop in few pieces. Near a time that can be measured,
            // smaller ones leave more of the loop to be shared.
            let growth = if nanoseconds < MIN_TASK / 4.0 { 8 } else { 4 };
            units = self.next.saturating_mul(growth - 1);
        }
        Ok(())
    }

    /// Runs all remaining units, on as many threads as they are worth.
    pub fn finish(
        &mut self,
        part: &Part,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        let (units, expected) = (self.remaining(), self.expected());
        if units == 0 {
            return Ok(());
        }
        let is_requested = matches!(self.workload.parallelism, Parallelism::Requested { .. });
        if is_requested || expected >= LONG {
            tell_host(should_stop)?;
        }
        let (split, rest) =
            (self.workload.split(units, expected, self.threads()), self.take(units));
        let took = match self.workload.parallelism {
            Parallelism::Serial => run_in_order(rest, split.task_units, part, should_stop)?,
            _ => Sharing::new(should_stop, self.workload.owning_sites).run(rest, split, part)?,
        };
        self.measure(units, took);
        if is_requested {
            return tell_host(should_stop);
        }
        LAST_END.store(now(), Relaxed);
        Ok(())
    }

    /// How many threads [`Self::finish`] would use.
    pub fn threads(&self) -> usize {
        let expected = self.expected();
        // In a run of calls, waking the pool once pays for itself even if each call is short.
        let is_pool_cheap = || {
            let may_start = pool::workers() > 0 || (!self.speed.is_provisional && expected >= LONG);
            (may_start && follows_closely()) || pool::is_hot()
        };
        match self.workload.parallelism {
            Parallelism::Requested { threads, .. } => threads,
            Parallelism::Automatic if is_worth_sharing(expected, is_pool_cheap) => {
                let allowed = match threads::get() {
                    1 if expected >= WORTH_RECOUNTING => threads::refresh(),
                    allowed => allowed,
                };
                allowed.min(threads_kept_busy(self.workload.units, expected))
            }
            Parallelism::Automatic | Parallelism::Serial => 1,
        }
    }

    /// The next `units`, or as many as are left.
    fn take(&mut self, units: usize) -> Range<usize> {
        let first = self.next;
        self.next += units.min(self.remaining());
        first..self.next
    }

    fn measure(&mut self, units: usize, took: Duration) {
        self.speed.ns_per_unit = took.as_nanos().max(1) as f32 / units as f32;
    }

    /// Runs a piece on this thread. If it was so long that the pool ran all the remaining units
    /// meanwhile, returns on how many threads.
    fn run_piece(
        &self,
        piece: Range<usize>,
        part: &Part,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<Option<usize>, Stop> {
        let Parallelism::Requested { threads, .. } = self.workload.parallelism else {
            return part(piece, should_stop).map(|()| None);
        };
        let rest = self.next..self.workload.units;
        let split = self.workload.split(rest.len(), MIN_TASK * rest.len() as f32, threads);
        let sharing = Sharing::new(should_stop, self.workload.owning_sites);
        Ok(sharing.run_if_long(piece, PATIENCE, rest, split, part)?.then_some(threads))
    }
}

fn is_worth_sharing(expected: f32, is_pool_cheap: impl FnOnce() -> bool) -> bool {
    expected >= WORTH_WAKING || (expected >= SMALL && is_pool_cheap())
}

/// The smallest loop that is shared gets two threads, and no thread gets less work than those.
fn threads_kept_busy(units: usize, expected: f32) -> usize {
    ((2.0 * expected / SMALL) as usize).min(units).max(1)
}

/// Lets the host release or take back the GIL, and look for Ctrl-C.
fn tell_host(should_stop: &mut dyn FnMut() -> bool) -> Result<(), Stop> {
    if should_stop() { Err(Stop::Cancelled) } else { Ok(()) }
}

/// Runs one task after another on this thread, and returns how long they took.
fn run_in_order(
    range: Range<usize>,
    task_units: usize,
    part: &Part,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<Duration, Stop> {
    let began = Instant::now();
    for start in range.clone().step_by(task_units) {
        if start > range.start {
            tell_host(should_stop)?;
        }
        part(start..range.end.min(start + task_units), should_stop)?;
    }
    Ok(began.elapsed())
}

/// The value of [`now`] when the last loop that the user did not ask to share was finished.
static LAST_END: AtomicU64 = AtomicU64::new(0);

/// The nanoseconds since this was first called.
pub(crate) fn now() -> u64 {
    static EPOCH: OnceCell<Instant> = OnceCell::new();
    EPOCH.get_or_init(Instant::now).elapsed().as_nanos() as u64
}

/// Whether workers would still be spinning, had the last loop used them.
fn follows_closely() -> bool {
    let last = LAST_END.load(Relaxed);
    last != 0 && u128::from(now().saturating_sub(last)) < settings::get().spin.as_nanos() / 2
}

#[cfg(test)]
mod tests;
