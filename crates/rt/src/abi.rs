//! How compiled kernels are called, and the routines that they call back.
//!
//! A kernel gets a [`Context`] and a *frame* of 64-bit words: the length of one row; an address
//! and a stride for each *stream* (an operand or a counter that advances along the row); and then
//! whatever else the driver and the code that it generated agree on.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::heap::Block;
use crate::system::stack;

/// Machine code that processes one row.
pub type Entry = unsafe extern "C" fn(context: *mut Context, frame: *const u64);

/// The frame word that holds the length of the row.
pub const ROW_LENGTH: usize = 0;

/// The frame word that holds a stream's address. Its stride follows.
#[inline]
pub const fn stream_word(stream: usize) -> usize {
    1 + 2 * stream
}

/// Units of work between polls. A unit is an iteration of an outer loop or 64 of an inner one.
const POLL_BUDGET: i64 = 1 << 10;

/// Why a kernel stopped early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Failed { site: usize, values: [i64; 2] },
    Cancelled,
}

/// For each site of some code, whether the first value of its failure is a reference to a heap
/// block. A failure that is never reported must release that.
#[derive(Clone, Copy, Default)]
pub struct OwningSites<'a>(Option<&'a [bool]>);

impl<'a> OwningSites<'a> {
    /// # Safety
    /// `sites` is true of the code that this is used for.
    #[inline]
    pub unsafe fn new(sites: &'a [bool]) -> Self {
        Self(Some(sites))
    }

    pub(crate) fn discard(self, stop: Stop) {
        if let Stop::Failed { site, values } = stop
            && self.0.is_some_and(|sites| sites.get(site) == Some(&true))
        {
            // SAFETY: the promise made to `new`, and a failure is discarded or reported once.
            drop(unsafe { Block::from_word(values[0] as u64) });
        }
    }
}

thread_local! {
    /// A panic that was caught in a routine called by compiled code. It resumes once that code has
    /// returned.
    static PANIC: Cell<Option<Box<dyn Any + Send>>> = const { Cell::new(None) };
}

/// Runs `action` for compiled code, through which nothing can unwind. After a panic it gives
/// `cancelled`, and [`Context::outcome`] resumes the panic.
pub(crate) fn cancelling_on_panic<R>(cancelled: R, action: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|payload| {
        PANIC.set(Some(payload));
        cancelled
    })
}

/// One thread's record of a call. Generated code knows the offsets of the public fields.
#[repr(C)]
pub struct Context<'a> {
    pub poll_budget: i64,
    pub stack_limit: usize,
    /// One more than the number of the site that failed, then its values.
    pub failure: [i64; 3],
    is_cancelled: bool,
    /// `None` in the zeroed context that a function with the C calling convention makes for itself.
    should_stop: Option<&'a mut dyn FnMut() -> bool>,
    pub owning_sites: OwningSites<'a>,
}

impl<'a> Context<'a> {
    /// Long loops call `should_stop` now and then. Only `recursive` code needs a stack limit.
    #[inline]
    pub fn new(should_stop: &'a mut dyn FnMut() -> bool, recursive: bool) -> Self {
        let stack_limit = if recursive { stack::limit() } else { 0 };
        Self {
            poll_budget: POLL_BUDGET,
            stack_limit,
            failure: [0; 3],
            is_cancelled: false,
            should_stop: Some(should_stop),
            owning_sites: OwningSites::default(),
        }
    }

    /// Whether there is a `should_stop` to call. Code with the C calling convention has none, and
    /// never polls.
    pub(crate) fn has_host(&self) -> bool {
        self.should_stop.is_some()
    }

    /// Tells the host that the call is long, and returns whether it is cancelled.
    pub(crate) fn should_stop(&mut self) -> bool {
        if !self.is_cancelled
            && self.should_stop.as_mut().is_some_and(|check| cancelling_on_panic(true, check))
        {
            self.cancel();
        }
        self.is_cancelled
    }

    pub(crate) fn cancel(&mut self) {
        (self.is_cancelled, self.poll_budget) = (true, -1);
    }

    /// Runs one row.
    ///
    /// # Safety
    /// `entry` is live code, and `frame` describes live memory in the layout that it expects.
    #[inline]
    pub unsafe fn call(&mut self, entry: Entry, frame: &[u64]) -> Result<(), Stop> {
        // SAFETY: the caller's promise.
        unsafe { self.call_at(entry, frame.as_ptr()) }
    }

    /// The same, for code that may write to its frame.
    ///
    /// # Safety
    /// As for [`Self::call`].
    #[inline]
    pub unsafe fn call_at(&mut self, entry: Entry, frame: *const u64) -> Result<(), Stop> {
        // SAFETY: the caller's promise.
        unsafe { entry(self, frame) };
        self.outcome()
    }

    /// How the entry that was last given this context ended.
    #[inline]
    pub(crate) fn outcome(&self) -> Result<(), Stop> {
        if self.failure[0] == 0 { Ok(()) } else { Err(self.stop()) }
    }

    /// Clears the failure of another program's code, which has these sites and was lent this context.
    pub fn take_stop(&mut self, owning_sites: OwningSites) -> Stop {
        let stop = self.read_failure(owning_sites);
        self.failure[0] = 0;
        stop
    }

    fn read_failure(&self, owning_sites: OwningSites) -> Stop {
        let [site, a, b] = self.failure;
        let failed = Stop::Failed { site: site as usize - 1, values: [a, b] };
        if !self.is_cancelled {
            return failed;
        }
        owning_sites.discard(failed);
        Stop::Cancelled
    }

    #[cold]
    fn stop(&self) -> Stop {
        match self.read_failure(self.owning_sites) {
            Stop::Cancelled => PANIC.take().map_or(Stop::Cancelled, |panic| resume_unwind(panic)),
            failed => failed,
        }
    }
}

/// Called by a loop whose budget is spent, once for each of its lanes.
pub extern "C" fn poll(context: &mut Context) {
    if context.poll_budget < 0 && !context.should_stop() {
        context.poll_budget = POLL_BUDGET;
    }
}

/// See `hotloop_ir::Routine::HandOver`.
///
/// # Safety
/// `entry` is live code, and `frame` is as it expects.
pub unsafe extern "C" fn hand_over(
    context: &mut Context,
    entry: *const u8,
    frame: *const u64,
) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute::<*const u8, Entry>(entry)(context, frame) };
    std::mem::take(&mut context.failure[0])
}

/// Called by a function that has counted some thousand iterations. Returns whether to stop.
pub extern "C" fn spend(context: &mut Context, iterations: u64) -> bool {
    context.poll_budget = context.poll_budget.saturating_sub_unsigned(iterations / 64);
    poll(context);
    context.is_cancelled
}
