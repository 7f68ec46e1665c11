//! Runs a kernel over a nest, on the calling thread or shared with the pool.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::abi::{Context, Entry, ROW_LENGTH, Stop};
use crate::nest::Nest;
use crate::pool;

/// The pool gets this many tasks at a time, since even those that are skipped take a moment each.
const BATCH: usize = 1 << 14;

/// About this many tasks stand for all in the time of a call.
const TIMED_TASKS: usize = 4;

/// A call can last this much longer than its tasks, if it waits for workers to wake.
const WAKING: Duration = Duration::from_micros(200);

/// A kernel with all that it needs to run.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    entry: Entry,
    recursive: bool,
    nest: &'a Nest,
    frame: &'a [u64],
}

impl<'a> Work<'a> {
    /// `frame` is that of the nest's first row, whole.
    ///
    /// # Safety
    /// For `'a`, `entry` is live code, and every row of `nest` that is run is live memory in the
    /// layout that the code expects.
    #[inline]
    pub unsafe fn new(entry: Entry, recursive: bool, nest: &'a Nest, frame: &'a [u64]) -> Self {
        Self { entry, recursive, nest, frame }
    }

    /// Runs some elements on this thread.
    #[inline(always)]
    pub fn run(
        &self,
        range: Range<usize>,
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<(), Stop> {
        let mut context = Context::new(should_stop, self.recursive);
        // SAFETY: each frame is a row of the nest, which `new` vouches for.
        let mut row = |frame: &[u64]| unsafe { context.call(self.entry, frame) };
        if self.nest.extents().len() == 1 && range == (0..self.frame[ROW_LENGTH] as usize) {
            row(self.frame)
        } else {
            self.nest.for_each_row(self.frame, range, row)
        }
    }

    /// Runs `range` in tasks of `chunk` elements on up to `threads` threads, and returns about
    /// how long they took together. Of several failures, the earliest in the range is reported.
    /// `should_stop` is only ever called on this thread.
    pub fn share(
        &self,
        range: Range<usize>,
        (chunk, threads): (usize, usize),
        should_stop: &mut dyn FnMut() -> bool,
    ) -> Result<Duration, Stop> {
        share(range, (chunk, threads), should_stop, &|part, should_stop| {
            self.run(part, should_stop)
        })
    }
}

/// Runs part of a range, and calls its second argument now and then to learn whether to go on.
pub(crate) type Part<'a> =
    dyn Fn(Range<usize>, &mut dyn FnMut() -> bool) -> Result<(), Stop> + Sync + 'a;

/// [`Work::share`], for any kind of work.
pub(crate) fn share(
    range: Range<usize>,
    (chunk, threads): (usize, usize),
    should_stop: &mut dyn FnMut() -> bool,
    run: &Part,
) -> Result<Duration, Stop> {
    let caller = CallerOnly { thread: current_thread(), should_stop: RefCell::new(should_stop) };
    let (cancelled, nanoseconds) = (AtomicBool::new(false), AtomicU64::new(0));
    let (first_failed, failure) = (AtomicUsize::new(usize::MAX), Mutex::new(None));
    let is_cancelled = || {
        if !cancelled.load(Relaxed) && caller.should_stop() {
            cancelled.store(true, Relaxed);
        }
        cancelled.load(Relaxed)
    };
    let tasks = range.len().div_ceil(chunk);
    // Timing every short task would add several percent to it.
    let (every, call_began) = ((tasks / TIMED_TASKS).max(1), Instant::now());
    let run_task = |task: usize| {
        let mut is_pointless = || is_cancelled() || first_failed.load(Relaxed) < task;
        if is_pointless() {
            return;
        }
        let (start, began) =
            (range.start + task * chunk, task.is_multiple_of(every).then(Instant::now));
        let outcome = run(start..range.end.min(start + chunk), &mut is_pointless);
        if let Some(began) = began {
            nanoseconds.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
        }
        if let Err(stop @ Stop::Failed { .. }) = outcome {
            let mut failure = failure.lock().unwrap_or_else(PoisonError::into_inner);
            if task < first_failed.fetch_min(task, Relaxed) {
                *failure = Some(stop);
            }
        }
    };
    let is_going_well =
        |_: &usize| !cancelled.load(Relaxed) && first_failed.load(Relaxed) == usize::MAX;
    for first in (0..tasks).step_by(BATCH).take_while(is_going_well) {
        let batch = BATCH.min(tasks - first);
        pool::run(batch, threads, &|task| run_task(first + task), &mut || _ = is_cancelled());
    }
    match failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
        _ if cancelled.into_inner() => Err(Stop::Cancelled),
        Some(stop) => Err(stop),
        None => {
            let share_timed = tasks.div_ceil(every) as f64 / tasks.max(1) as f64;
            let estimate = (nanoseconds.into_inner() as f64 / share_timed) as u64;
            // The long tasks of an uneven call may be among those that were not timed.
            Ok(Duration::from_nanos(estimate).max(call_began.elapsed().saturating_sub(WAKING)))
        }
    }
}

/// The caller's own check for interruption, which other threads skip.
struct CallerOnly<'a> {
    thread: usize,
    should_stop: RefCell<&'a mut dyn FnMut() -> bool>,
}

// SAFETY: `should_stop` is reached only from the thread that made the value.
unsafe impl Sync for CallerOnly<'_> {}

impl CallerOnly<'_> {
    fn should_stop(&self) -> bool {
        self.thread == current_thread()
            && self.should_stop.try_borrow_mut().is_ok_and(|mut check| check())
    }
}

fn current_thread() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker).addr())
}
